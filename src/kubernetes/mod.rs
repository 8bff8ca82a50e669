//! Typed views of the built-in kinds that bookend reads. All of it is pure.

pub mod finalizers;

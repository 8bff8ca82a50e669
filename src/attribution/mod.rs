//! Whose an object, a finalizer or a key is. This gives the evidence, and each command has its own threshold.

pub mod controller;
pub mod domains;
pub mod identity;
pub mod keys;
pub mod managers;
pub mod operator;
pub mod origin;
pub mod users;

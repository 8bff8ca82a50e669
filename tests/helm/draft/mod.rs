//! `bookend draft`, and what `verify` says of its plans.

mod attribution;
mod general;
mod guards;
mod habits;
mod releases;
pub mod trial;

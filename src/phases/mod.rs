//! Prepare, install, teardown and shutdown. Each describes itself as a [`Phase`], and one runner carries it out.

mod certificates;
mod closing;
mod context;
mod handover;
mod hook;
pub mod install;
mod installation;
mod interim;
mod launch;
mod phase;
pub mod prepare;
mod rescue;
mod retry;
mod runner;
pub mod shutdown;
mod skip;
mod stage;
pub mod teardown;

pub use self::{
    closing::{interrupted, preserve},
    context::Context,
    hook::Options,
    launch::Launch,
    phase::Phase,
    runner::Runner,
};

//! The narrowest plan that clears a set of causes. Nothing here talks to the cluster.

mod fixes;
mod frame;
pub mod text;

pub use self::{
    fixes::Rescue,
    frame::{Anchor, CLUSTER_ANCHOR, Frame},
};

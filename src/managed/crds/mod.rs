//! The CRDs that `prepare` applies. None is ever deleted, and none is taken back to an older state.

mod apply;
mod files;
mod lineage;
mod update;

pub use self::{apply::Crds, lineage::Release};

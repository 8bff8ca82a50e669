//! The CRDs that `prepare` applies. None is ever deleted, and none is changed so that an object loses a field.

mod apply;
mod claim;
pub mod conversion;
mod decision;
mod files;
mod lineage;
mod overwrite;
mod retirement;
mod served;
mod serving;
mod update;

pub use self::{
    apply::{Applier, Crds},
    claim::DroppedField,
    lineage::CrdRelease,
    retirement::ReleaseHistory,
};

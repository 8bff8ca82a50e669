//! The CRDs that `prepare` applies. None is ever deleted, and none is changed so that an object loses a field.

mod apply;
mod check;
mod claim;
pub mod conversion;
mod decision;
mod files;
mod lineage;
mod overwrite;
mod retirement;
mod served;
mod serving;
pub mod unrecorded;
mod update;

pub use self::{
    apply::{Applier, Crds},
    check::Check,
    claim::DroppedField,
    lineage::CrdRelease,
    retirement::ReleaseHistory,
    served::wait as wait_until_served,
    update::with_stored_versions,
};

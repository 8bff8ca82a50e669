//! What is known of the cluster's users.

use std::collections::BTreeSet;

use crate::{inventory::snapshot::SnapshotEntry, plan::installers::is_user_tool};

#[derive(Default)]
pub struct Users {
    /// Field managers that are theirs, besides the well-known tools.
    pub managers: Vec<String>,
    /// The Helm releases that are not the one in question, as `NAMESPACE/NAME`.
    pub releases: BTreeSet<String>,
}

impl Users {
    pub fn write_as(&self, manager: &str) -> bool {
        is_user_tool(manager) || self.managers.iter().any(|theirs| theirs == manager)
    }

    pub fn have_release_of(&self, entry: &SnapshotEntry) -> bool {
        entry.traits.release.as_ref().is_some_and(|release| self.releases.contains(release))
    }
}

//! What the user has asked of an uninstall.

use std::time::Duration;

use crate::{cluster::Cluster, helm::program::HelmProgram};

pub struct Uninstall<'a> {
    pub cluster: &'a Cluster,
    pub helm: &'a HelmProgram,
    pub name: &'a str,
    pub purge: bool,
    pub unlock: bool,
    /// For the look, and for each of the two plans.
    pub timeout: Duration,
}

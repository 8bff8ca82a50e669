//! Everything that was read from the cluster. The plan is decided from this alone.

use super::{census::Census, kinds::Crd, operator::Operator, registrations::Registration};
use crate::inspect::release::Release;

pub struct Evidence {
    pub release: Release,
    pub operator: Operator,
    pub crds: Vec<Crd>,
    pub registrations: Vec<Registration>,
    pub census: Census,
}

//! The other programs in the cluster that depend on a kind, as their rights show.

use futures::future::join_all;

use super::{rights::Rights, survey::Survey};
use crate::{
    cluster::Object,
    inventory::reader::BestEffortReader,
    kubernetes::{managed_fields::authors, metadata, rbac::Rbac, workload::Workload},
    plan::{Resource, known},
    report::ObjectRef,
};

/// A workload that is neither the release's, nor one that its operator has made.
pub struct Neighbour {
    pub workload: ObjectRef,
    pub rights: Rights,
}

/// The neighbours that may watch one of `kinds`, by a rule that names its group.
pub async fn find(reader: &BestEffortReader, survey: &Survey, rbac: &Rbac, kinds: &[Resource]) -> Vec<Neighbour> {
    if kinds.is_empty() {
        return Vec::new();
    }
    let Survey { release, identity, .. } = survey;
    let neighbour = |object: Object| {
        let authors = authors(&object);
        let is_ours = match object.helm_release() {
            Some(_) => !release.is_anothers(&object),
            None => !authors.is_empty() && authors.iter().all(|author| identity.managers.contains(author)),
        };
        let is_operand = metadata::owners(&object).any(|it| identity.groups.contains(it.group()));
        let rights = Rights::of(Some(rbac), [&Workload::of(&object).account]);
        (!is_ours && !is_operand && kinds.iter().any(|kind| rights.follows(kind)))
            .then(|| Neighbour { workload: object.reference(), rights })
    };
    let found = join_all(known::WITH_ROLLOUTS.map(|resource| reader.gather(resource, None, neighbour))).await;
    found.into_iter().flatten().flatten().collect()
}

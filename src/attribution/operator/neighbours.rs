//! The other programs in the cluster, with the rights that show what they depend on.

use futures::future::join_all;

use super::{rights::Rights, survey::Survey};
use crate::{
    cluster::{Key, Object},
    helm::release::Source,
    inventory::reader::BestEffortReader,
    kubernetes::{managed_fields::authors, metadata, rbac::Rbac, workload::Workload},
    plan::known,
    report::ObjectRef,
};

/// A workload that outlasts the release, and that its operator has not made.
pub struct Neighbour {
    pub workload: ObjectRef,
    pub account: Key,
    pub rights: Rights,
}

pub async fn find(reader: &BestEffortReader, survey: &Survey, rbac: &Rbac) -> Vec<Neighbour> {
    let Survey { release, identity, .. } = survey;
    let neighbour = |object: Object| {
        let authors = authors(&object);
        let is_ours = match object.helm_release() {
            Some(_) => !release.is_anothers(&object),
            None => !authors.is_empty() && authors.iter().all(|author| identity.managers.contains(author)),
        };
        let is_operand = metadata::owners(&object).any(|it| identity.groups.contains(it.group()));
        let is_kept = release.source_of(&object) == Some(Source::Kept);
        let Workload { object, account, .. } = Workload::of(&object);
        // One that the chart keeps stays, but not the rights that the chart gave it.
        let rights = Rights::of(Some(rbac), (!is_kept).then_some(&account));
        (is_kept || !(is_ours || is_operand)).then_some(Neighbour { workload: object, account, rights })
    };
    let found = join_all(known::WITH_ROLLOUTS.map(|resource| reader.gather(resource, None, neighbour))).await;
    found.into_iter().flatten().flatten().collect()
}

//! The other programs in the cluster, with the rights that show what they depend on.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::{rights::Rights, survey::Survey};
use crate::{
    attribution::managers::{is_distinctive, is_one_of, is_program},
    cluster::{Key, Object},
    helm::release::Source,
    inventory::reader::BestEffortReader,
    kubernetes::{managed_fields::authors, metadata, rbac::Rbac, workload::Workload},
    plan::{Resource, known},
    report::ObjectRef,
};

/// A workload that outlasts the release, and that its operator has not made.
pub struct Neighbour {
    pub workload: ObjectRef,
    pub account: Key,
    pub rights: Rights,
    programs: BTreeSet<String>,
}

impl Neighbour {
    /// Whether it has set a finalizer or a status on an object of `kind`, under a name of its own.
    pub fn is_seen_on(&self, survey: &Survey, kind: &Resource) -> bool {
        let usage = survey.usage(kind).into_iter();
        let mut managers = usage.flat_map(|usage| usage.finalizers.values().flatten().chain(&usage.status_writers));
        self.rights.may_change_some(kind)
            && managers.any(|it| is_program(it) && is_distinctive(it) && is_one_of(it, &self.programs))
    }

    /// Whether it would miss `kind`.
    pub fn uses(&self, survey: &Survey, kind: &Resource) -> bool {
        self.rights.follows(kind) || self.is_seen_on(survey, kind)
    }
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
        let workload = Workload::of(&object);
        let (programs, Workload { object, account, .. }) = (workload.binaries(), workload);
        // One that the chart keeps stays, but not the rights that the chart gave it.
        let rights = Rights::of(Some(rbac), (!is_kept).then_some(&account));
        (is_kept || !(is_ours || is_operand)).then_some(Neighbour { workload: object, account, rights, programs })
    };
    let found = join_all(known::WITH_ROLLOUTS.map(|resource| reader.gather(resource, None, neighbour))).await;
    found.into_iter().flatten().flatten().collect()
}

//! Looks at the stored objects of a CRD that is about to change, for all but the fields that they would lose.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    findings::{Findings, Remedy, Severity},
    validity::{Demands, Validator},
    words,
};
use crate::{
    cluster::{Cluster, Object, crd::Crd},
    engine::pruning,
    kubernetes::managed_fields,
    plan::FieldPath,
    report::{ObjectRef, Problem, words::NAMED},
};

pub fn schema_of<'a>(crd: Crd<'a>, version: &str) -> &'a Value {
    crd.entry(version).map_or(&Value::Null, |entry| &entry["schema"]["openAPIV3Schema"])
}

/// What it takes before `new` can drop the versions of `live` that it lacks.
#[derive(PartialEq, Eq)]
pub enum Versions {
    Nothing,
    Migration,
    /// No migration helps, and `findings` say so.
    Refused,
}

/// `has_own_migration` says that the chart's plan migrates the objects.
pub async fn check_versions(
    cluster: &Cluster,
    live: Crd<'_>,
    new: Crd<'_>,
    has_own_migration: bool,
    findings: &mut Findings,
) -> Versions {
    let dropped: Vec<_> = live.versions().filter(|version| new.entry(version).is_none()).collect();
    if dropped.contains(&live.storage()) {
        refuse_the_storage_version(cluster, live, new, findings).await;
        return Versions::Refused;
    }
    let is_stored = live.stored().any(|version| dropped.contains(&version));
    if dropped.is_empty() || has_own_migration {
        return if is_stored { Versions::Migration } else { Versions::Nothing };
    }
    // Every server-side apply fails on an object whose managedFields name a version that is gone.
    let names_one = |found: &mut bool, object: Object| {
        *found |= managed_fields::writes(&object).any(|write| dropped.contains(&write.version()));
    };
    let objects = pruning::objects_at(cluster, live, live.storage());
    if !is_stored && !cluster.fold(&objects, names_one).await.unwrap_or(false) {
        return Versions::Nothing;
    }
    let readable = pruning::has_objects(cluster, live).await.map_err(Into::into);
    match async { readable.and(pruning::check_migration(cluster, live).await) }.await {
        Ok(()) => _ = findings.migrate.insert(live.name().to_owned(), dropped.join(", ")),
        Err(refusal) => findings.add(Severity::Loss, refusal),
    }
    Versions::Migration
}

async fn refuse_the_storage_version(cluster: &Cluster, live: Crd<'_>, new: Crd<'_>, findings: &mut Findings) {
    let note = |(count, first): &mut (usize, Vec<ObjectRef>), object: Object| {
        *count += 1;
        if first.len() < NAMED {
            first.push(object.reference());
        }
    };
    let objects = cluster.fold(&pruning::objects_at(cluster, live, live.storage()), note).await.ok();
    let problem = Problem::about(live.reference(), words::drops_the_storage_version(live.storage(), objects.as_ref()));
    if objects.is_some_and(|(count, _)| count == 0) {
        findings.refuse(Severity::Failure, problem.advise(words::DELETE_THE_EMPTY_CRD));
        findings.remedies.insert(Remedy::kubectl(words::delete_empty(live.name()), "delete", &live.reference(), &[]));
    } else {
        findings.refuse(Severity::Loss, problem.advise(words::pass_through(live.storage(), new.storage())));
    }
}

#[derive(Default)]
struct Misfits {
    count: usize,
    first: Vec<String>,
    /// The fields that an object has, and that have a rule which cannot be evaluated here.
    doubtful: BTreeSet<FieldPath>,
}

/// Warns of the objects that fit the schema of `live`, and not that of `new`.
pub async fn warn_of_misfits(cluster: &Cluster, live: Crd<'_>, new: Crd<'_>, findings: &mut Findings) {
    // Without a webhook, an object has the same fields at every version.
    let versions = [new.storage(), live.storage()].into_iter().chain(new.served());
    let mut versions = versions.filter(|version| new.serves(version) && (live.serves(version) || !new.has_webhook()));
    let Some(version) = versions.next() else { return };
    let read_at = if live.serves(version) { version } else { live.storage() };
    let (old, schema) = (schema_of(live, read_at), schema_of(new, version));
    let demands = Demands::between(old, schema);
    if !demands.has_evaluated && demands.others.is_empty() {
        return;
    }
    let validator = Validator::default();
    let note = |misfits: &mut Misfits, object: Object| {
        let is_set = |field: &&FieldPath| !misfits.doubtful.contains(field) && !field.find(&object.value).is_empty();
        let doubtful: Vec<_> = demands.others.iter().filter(is_set).cloned().collect();
        misfits.doubtful.extend(doubtful);
        let violations = validator.violations(&object.value, schema);
        if !violations.is_empty()
            && let Some(violation) = violations.difference(&validator.violations(&object.value, old)).next()
        {
            misfits.count += 1;
            if misfits.first.len() < NAMED {
                misfits.first.push(format!("{} ({violation})", object.reference()));
            }
        }
    };
    match cluster.fold(&pruning::objects_at(cluster, live, read_at).whole(), note).await {
        Ok(Misfits { count, first, doubtful }) => {
            if count > 0 {
                cluster.reporter().warn(words::misfits(live.name(), &first, count));
            }
            if !doubtful.is_empty() {
                findings.could_not_check(words::against_rules(live.name(), &doubtful), words::ONLY_THE_SERVER_HAS_CEL);
            }
        }
        Err(error) => findings.could_not_check(words::against_the_schema(live.name()), format!("it {error}")),
    }
}

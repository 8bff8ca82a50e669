//! `migrate`: every object of a custom kind is stored at its storage version, and its CRD says so.
//!
//! The task is on the CRD. Its act rewrites the objects, and trims `status.storedVersions` only if
//! all of them were rewritten under one and the same generation of the CRD.

use std::{cell::RefCell, collections::HashSet, time::Duration};

use futures::{FutureExt, future::LocalBoxFuture};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Definition, Handler, Input};
use crate::{
    cluster::{
        Cluster, Kind, Object, Patch, Query,
        crd::{self, Crd},
        owners,
    },
    engine::{ActionError, Change, Goal, Task, Verdict, Write, converge},
    plan::{FieldPath, On, Right, Segment, known},
    report::{Action, Exit, Failure, Outcome, Problem},
};

/// An API server goes on storing at the old version until it has seen the CRD change.
const SETTLING: SignedDuration = SignedDuration::from_secs(5);

const RIGHTS: &[Right] = &[
    Right::new("get list patch", On::Everywhere),
    Right::new("get list", On::Definition { subresource: None }),
    Right::new("patch", On::Definition { subresource: Some("status") }),
];

pub struct MigrateVerb;

impl Handler for MigrateVerb {
    fn definition(&self) -> Definition {
        Definition { needs_all: false, takes_kinds: true, rights: RIGHTS, ..Definition::PATCHING }
    }

    fn task<'a>(&self, _: Input<'a>, query: Query) -> Task<'a> {
        Task::new(Query::one(Kind::known(known::CRDS), None, query.kind.resource().as_str()), Migrated)
    }

    fn run<'a>(&self, _: Input<'a>, cluster: &'a Cluster, tasks: &'a [Task<'a>]) -> LocalBoxFuture<'a, Outcome> {
        async move {
            for (task, _) in tasks.iter().zip(converge(cluster, tasks).await?).filter(|(_, found)| !found) {
                cluster.reporter().warn(format!("there are no {}, so nothing was migrated", task.query));
            }
            Ok(())
        }
        .boxed_local()
    }
}

struct Migrated;

fn stale(crd: Crd<'_>) -> Vec<&str> {
    crd.stored().filter(|version| *version != crd.storage()).collect()
}

impl Goal for Migrated {
    fn assess(&self, definition: &Object, _: Timestamp) -> Verdict {
        let crd = Crd(&definition.value);
        let (stale, storage) = (stale(crd).join(", "), crd.storage());
        let change = Change::new(Action::Migrated, Write::Custom, format!("may still store objects at {stale}"))
            .with_detail(format!("from {stale} to {storage}"));
        // Even then an object may have been written through an old version, which its owners name.
        if stale.is_empty() { Verdict::Confirm(change) } else { Verdict::Change(change) }
    }

    fn needs_body(&self) -> bool {
        true
    }

    fn act<'a>(
        &'a self,
        cluster: &'a Cluster,
        crd: &'a Object,
        _: &'a Change,
    ) -> LocalBoxFuture<'a, Result<(), ActionError>> {
        async move { migrate(cluster, crd).await.map_err(ActionError::Final) }.boxed_local()
    }
}

async fn migrate(cluster: &Cluster, definition: &Object) -> Outcome {
    let crd = Crd(&definition.value);
    let (storage, is_stale) = (crd.storage(), !stale(crd).is_empty());
    if is_stale {
        tokio::time::sleep(time_to_settle(definition, cluster.now())).await;
        refuse_losses(cluster, definition).await?;
    }
    let goal = Rewritten {
        api_version: crd.api_version(storage),
        created_before: if is_stale { cluster.now() } else { Timestamp::MIN },
        done: RefCell::default(),
    };
    let query = Query::all(crd.kind_at(storage), None).proving_absence();
    converge(cluster, &[Task::new(query, goal)]).await?;
    let trim = async || match cluster.refresh(definition).await? {
        Some(now) if is_stale && now.uid() == definition.uid() && now.generation() == definition.generation() => {
            cluster.patch(&now, "trim", Patch::Status(json!({"storedVersions": [storage]}))).await?;
            cluster.reporter().did(Action::Updated, now.reference(), Some(format!("storedVersions: {storage}")));
            Ok(())
        }
        // Its storage version may have changed and changed back. The next pass starts over.
        _ => Ok(()),
    };
    Ok(cluster.retry(trim).await?)
}

fn time_to_settle(definition: &Object, now: Timestamp) -> Duration {
    let changed = definition.writes_of("/f:spec").last().and_then(|entry| entry["time"].as_str()?.parse().ok());
    let age = changed.map_or(SignedDuration::ZERO, |changed| now.duration_since(changed).max(SignedDuration::ZERO));
    SETTLING.saturating_sub(age).try_into().unwrap_or_default()
}

/// With no conversion webhook, a rewrite drops each field that the storage version's schema lacks.
async fn refuse_losses(cluster: &Cluster, definition: &Object) -> Outcome {
    let crd = Crd(&definition.value);
    let schema = |version| crd.entry(version).map(|entry| &entry["schema"]);
    let storage = crd.storage();
    for old in stale(crd).into_iter().filter(|old| !crd.has_webhook() && schema(old) != schema(storage)) {
        if !crd.served().any(|served| served == old) {
            // Nobody can read such a field any more. A status is the operator's to write again.
            let is_users = |field: &FieldPath| field.segments().first() != Some(&Segment::Key("status".into()));
            let Some(field) = crd.fields_beyond(old, crd, storage).into_iter().find(is_users) else { continue };
            let all = Query::all(crd.kind_at(storage), None).proving_absence();
            if cluster.retry(async || cluster.list(&all).await?.next().await).await?.is_none() {
                continue;
            }
            let message = format!("{storage} has no field {field}, and {old} is not served to show who would lose it");
            let problem = Problem::about(definition.reference(), message);
            return Err(Failure::new(
                Exit::NotDone,
                problem.advise(format!("Serve {old} until the migration is done.")),
            ));
        }
        let note = |losses: &mut Option<Failure>, object: Object| {
            if let Some(field) = crd::pruned(&object.value, crd, storage) {
                let problem =
                    Problem::about(object.reference(), format!("would lose {field}, which {storage} does not have"));
                let advice = "Give the CRD a conversion webhook or the field, or take the field off the object.";
                losses.get_or_insert(Failure::none(Exit::NotDone)).push(problem.advise(advice));
            }
        };
        let query = Query::all(crd.kind_at(old), None).whole();
        cluster.retry(async || cluster.fold(&query, note).await).await?.map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// Any write stores an object at the storage version, even one that changes nothing.
struct Rewritten {
    api_version: String,
    /// A later object was stored at that version from the start.
    created_before: Timestamp,
    /// By UID.
    done: RefCell<HashSet<Box<str>>>,
}

impl Goal for Rewritten {
    fn assess(&self, object: &Object, _: Timestamp) -> Verdict {
        let is_old = object.created().is_none_or(|created| created <= self.created_before);
        let patch = match owners::moved(object, |version| version != self.api_version, &self.api_version) {
            _ if self.done.borrow().contains(object.uid()) => return Verdict::Met,
            Some(entries) => Patch::owners(entries),
            None if is_old => Patch::Merge(json!({})),
            None => return Verdict::Met,
        };
        Verdict::Change(Change::new(Action::Migrated, Write::Patch(patch), "is not migrated"))
    }

    fn act<'a>(
        &'a self,
        cluster: &'a Cluster,
        object: &'a Object,
        change: &'a Change,
    ) -> LocalBoxFuture<'a, Result<(), ActionError>> {
        async move { change.send(cluster, object).await.map(|()| _ = self.done.borrow_mut().insert(object.uid().into())) }
            .boxed_local()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_is_migrated_once_it_stores_only_its_storage_version() {
        for (stored, expected) in [("v1, v2", "migrate from v1 to v2"), ("v2", "confirm")] {
            let yaml = format!(
                "{{spec: {{versions: [{{name: v1}}, {{name: v2, storage: true}}]}}, status: {{storedVersions: [{stored}]}}}}"
            );
            assert_eq!(Migrated.assess(&Object::example(known::CRDS, &yaml), Timestamp::MIN).summary(), expected);
        }
    }

    #[test]
    fn an_object_is_rewritten_if_it_is_old_or_an_owner_names_another_version() {
        let created_before = "2026-01-02T00:00:00Z".parse().unwrap();
        let goal =
            Rewritten { api_version: "a/v2".into(), created_before, done: HashSet::from(["done".into()]).into() };
        for (uid, day, version, expected) in
            [("a", 1, "v2", "migrate"), ("a", 3, "v2", "met"), ("a", 3, "v1", "migrate"), ("done", 1, "v1", "met")]
        {
            let yaml = format!(
                "metadata: {{uid: {uid}, creationTimestamp: '2026-01-0{day}T00:00:00Z', managedFields: [{{apiVersion: a/{version}}}]}}"
            );
            assert_eq!(goal.assess(&Object::example("any", &yaml), Timestamp::MIN).summary(), expected, "{yaml}");
        }
    }
}

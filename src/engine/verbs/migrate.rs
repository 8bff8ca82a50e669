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
    cluster::{Cluster, Kind, Object, Patch, Query, crd::Crd, owners},
    engine::{ActionError, Change, Goal, Task, Verdict, WriteKind, converge, pruning},
    kubernetes::managed_fields,
    plan::{On, Right, known},
    report::{Action, Outcome},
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
        task(query.kind.resource().as_str())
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

/// Migrates the objects of the CRD of this name.
pub fn task(name: &str) -> Task<'static> {
    Task::new(Query::one(Kind::known(known::CRDS), None, name), Migrated)
}

struct Migrated;

impl Goal for Migrated {
    fn assess(&self, definition: &Object, _: Timestamp) -> Verdict {
        let crd = Crd(&definition.value);
        let stale = crd.stale().join(", ");
        let storage = crd.storage();
        let change = Change::new(Action::Migrated, WriteKind::Custom, format!("may still store objects at {stale}"))
            .with_detail(format!("from {stale} to {storage}"));
        // With no stale version, an object's `managedFields` may still name an old one that it was written through.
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
    let storage = crd.storage();
    let is_stale = !crd.stale().is_empty();
    if is_stale {
        tokio::time::sleep(time_to_settle(definition, cluster.now())).await;
        pruning::check_migration(cluster, crd).await?;
    }
    let goal = Rewritten {
        api_version: crd.api_version(storage),
        created_before: if is_stale { cluster.now() } else { Timestamp::MIN },
        done: RefCell::default(),
    };
    let query = pruning::objects_at(cluster, crd, storage);
    converge(cluster, &[Task::new(query, goal)]).await?;
    let trim = async || match cluster.refresh(definition).await? {
        Some(now) if is_stale && now.uid() == definition.uid() && now.generation() == definition.generation() => {
            cluster.patch(&now, "trim", Patch::Status(json!({"storedVersions": [storage]}))).await?;
            cluster.report(Action::Updated, now.reference(), Some(format!("storedVersions: {storage}")));
            Ok(())
        }
        // Its storage version may have changed and changed back. The next pass starts over.
        _ => Ok(()),
    };
    Ok(cluster.retry(trim).await?)
}

/// How long until every API server has seen the last change to `definition`.
pub fn time_to_settle(definition: &Object, now: Timestamp) -> Duration {
    let changed = managed_fields::history(definition, &["f:spec"]).last().and_then(|write| write.time());
    let age = changed.map_or(SignedDuration::ZERO, |changed| now.duration_since(changed).max(SignedDuration::ZERO));
    SETTLING.saturating_sub(age).try_into().unwrap_or_default()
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
        Verdict::Change(Change::new(Action::Migrated, WriteKind::Patch(patch), "is not migrated"))
    }

    fn act<'a>(
        &'a self,
        cluster: &'a Cluster,
        object: &'a Object,
        change: &'a Change,
    ) -> LocalBoxFuture<'a, Result<(), ActionError>> {
        async move {
            change.send(cluster, object).await?;
            self.done.borrow_mut().insert(object.uid().into());
            Ok(())
        }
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

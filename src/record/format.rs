//! The record's format. Every later release has to read what this one stores.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    cluster::Object,
    plan::{DefaultObject, Parent, Plan, Resource, Scope, Selector},
    report::ObjectRef,
};

pub const KEY: &str = "record.json";
const VERSION: u64 = 1;
const SUPERSEDED_KEPT: usize = 64;

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// When a teardown passed its guards. Only `install` clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teardown: Option<Timestamp>,
    /// The `refuseUnless` guards that this teardown has passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed: Option<Passed>,
    /// The latest install or teardown that wrote anything, and its lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    /// Digests of the `where` conditions that an install found to fit the cluster's schemas.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub conditions: BTreeSet<String>,
    /// The UID of the witness that the last install left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installed: Option<Installed>,

    /// The UIDs of the latest workloads that an upgrade deleted. Their pods' shutdown is a restart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub superseded: Vec<String>,
    /// The objects that a `delete` stage is following, by a digest of the query that selected them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub deleting: BTreeMap<String, String>,
    /// The users' labels and annotations of each default that is being replaced, by its reference.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub carried: BTreeMap<String, Carried>,
    /// Until when a sidecar's shutdown or an upgrade may be running its stages, and needs webhooks left disarmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shutdown_until: Option<Timestamp>,
    /// By the name of the CRD.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub conversions: BTreeMap<String, Conversion>,
    /// By the name of the CRD.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub retiring: BTreeMap<String, Retirement>,
    /// The namespaces in which a hook has left a role for the next one. `*` is the cluster.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub handover: BTreeSet<String>,
    /// The Secrets in `certificates` at the latest install, and in each `prepare` since.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub certificates: BTreeSet<String>,
    pub defaults: Vec<Created>,
    pub replaced: Vec<Replaced>,
    /// The finalizers that some revision of the plan put on parents.
    pub finalizers: BTreeSet<Finalizer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<LastReport>,
    /// What a later bookend added, kept for it.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

/// The release as the latest install hook found it.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    /// The UID of the plan's ConfigMap.
    pub config_map: String,
    pub revision: Option<String>,
    /// Its workloads in the plan's namespace, each as `RESOURCE/NAME`.
    pub workloads: BTreeSet<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Carried {
    /// Of the object that they were read from.
    pub uid: String,
    pub metadata: Value,
    /// The rest of it, to put it back if its successor is refused.
    pub body: Value,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Passed {
    /// The mark that they belong to. A stored record may have guards that passed under an earlier one.
    pub teardown: Timestamp,
    /// A digest of each guard, together with its plan.
    pub guards: BTreeSet<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub id: String,
    pub command: String,
    /// When it was asked for, which for a hook is when its Job was created.
    pub asked: Timestamp,
    /// While it has the lock: for how long it may write after each look at the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock_seconds: Option<u64>,
    /// The command of a run that wants the lock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
    /// A moment at which that wish was on the record, so that a later run need not wait afresh.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_since: Option<Timestamp>,
    /// How often it has told a waiting run that it is alive.
    #[serde(default)]
    pub answers: u64,
}

/// An object's address. The resource was the cluster's word, so it is not checked again.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Address {
    resource: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl Address {
    pub fn resource(&self) -> Resource {
        Resource::known(&self.resource)
    }

    pub fn selector(&self) -> Selector {
        Selector {
            resource: self.resource(),
            scope: Some(if self.namespace.is_some() { Scope::Namespaced } else { Scope::Cluster }),
            namespaces: self.namespace.iter().cloned().collect(),
            names: vec![self.name.clone()],
            ..Selector::default()
        }
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef { resource: self.resource(), namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

impl From<ObjectRef> for Address {
    fn from(object: ObjectRef) -> Self {
        Self { resource: object.resource.to_string(), namespace: object.namespace, name: object.name }
    }
}

/// A default, written down before it is created.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Created {
    pub object: Address,
    pub kind: String,
    /// Known once the create has been answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub with_contents: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Replaced {
    pub object: Address,
    pub uid: String,
    pub was: PreviousValue,
    /// Whether it was changed only for the time of an upgrade.
    #[serde(default, rename = "byPrepare", skip_serializing_if = "std::ops::Not::not")]
    pub by_prepare: bool,
}

/// A change to a CRD that makes it depend on this release's conversion webhook.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Conversion {
    /// How the CRD was served until then.
    pub before: Serving,
    /// Its URL, or its Service as `NAMESPACE/NAME`.
    pub webhook: String,
    /// The storage version that it is to have once the webhook answers. It is `None` from then on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<String>,
    /// The Helm revision that brings the webhook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

/// Versions that a CRD serves only until an upgrade that does without them has finished.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Retirement {
    pub versions: Vec<String>,
    /// The Helm revision that does without them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

/// The part of a CRD's spec that decides whether its objects need a conversion webhook.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Serving {
    pub served: Vec<String>,
    pub storage: String,
    pub conversion: Value,
}

/// What an object had before `stop` or `disarm`.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum PreviousValue {
    Replicas(i64),
    /// A DaemonSet without the node selector that stops it.
    Scheduled,
    /// By the name of the webhook.
    FailurePolicies(BTreeMap<String, String>),
}

impl fmt::Display for PreviousValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replicas(replicas) => write!(f, "replicas: {replicas}"),
            Self::Scheduled => f.write_str("its node selector"),
            Self::FailurePolicies(policies) => {
                write!(f, "failurePolicy of {}", policies.keys().cloned().collect::<Vec<_>>().join(", "))
            }
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finalizer {
    pub resource: String,
    pub name: String,
    /// Where the parents could be. Empty is anywhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// What they could be called. Empty is anything.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct LastReport {
    pub at: Timestamp,
    pub done: bool,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has no {KEY}")]
    Empty,
    #[error("it is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("it is damaged: it has no version")]
    NoVersion,
    #[error("it has version {0}, which takes a newer bookend")]
    LaterVersion(u64),
}

impl Finalizer {
    /// Those that `plan` puts on parents.
    pub fn of(plan: &Plan) -> impl Iterator<Item = Self> {
        plan.sidecar.parents.iter().filter(|parent| !parent.retired).map(|Parent { select, finalizer, .. }| Self {
            resource: select.resource.to_string(),
            name: finalizer.clone(),
            namespaces: select.namespaces(&plan.namespace).into_iter().flatten().map(str::to_owned).collect(),
            names: select.names.clone(),
        })
    }
}

impl Created {
    pub fn stands_for(&self, default: &DefaultObject, plan: &Plan) -> bool {
        let object = &default.object;
        (self.object.resource().group(), &*self.kind, &*self.object.name)
            == (object.group(), object.kind(), object.name())
            && self
                .object
                .namespace
                .as_ref()
                .is_none_or(|namespace| namespace == object.namespace().unwrap_or(&plan.namespace))
    }

    /// Whether the plan has dropped it.
    pub fn is_dropped(&self, plan: &Plan) -> bool {
        !plan.defaults.iter().any(|default| self.stands_for(default, plan))
    }

    pub fn selector(&self) -> Selector {
        Selector { with_contents: self.with_contents, ..self.object.selector() }
    }
}

/// A stored record may have a `teardown` that an upgrade set, which it shows by the same time in
/// `upgrade`. No teardown has begun then, and reading it as one would pause the sidecar.
fn drop_upgrade_mark(fields: &mut Map<String, Value>) -> serde_json::Result<()> {
    let Some(upgrade) = fields.remove("upgrade") else { return Ok(()) };
    let time = Option::<Timestamp>::deserialize;
    if time(&upgrade)? == time(fields.get("teardown").unwrap_or(&Value::Null))? {
        fields.remove("teardown");
    }
    Ok(())
}

impl Record {
    pub fn of(config_map: &Object) -> Result<Self, FormatError> {
        Self::decode(config_map.value["data"][KEY].as_str().ok_or(FormatError::Empty)?)
    }

    fn decode(text: &str) -> Result<Self, FormatError> {
        let mut fields: Map<String, Value> = serde_json::from_str(text)?;
        match fields.remove("version").and_then(|version| version.as_u64()) {
            Some(VERSION) => {
                drop_upgrade_mark(&mut fields)?;
                Ok(serde_json::from_value(fields.into())?)
            }
            Some(later) => Err(FormatError::LaterVersion(later)),
            None => Err(FormatError::NoVersion),
        }
    }

    pub fn encode(&self) -> String {
        let mut stamped = self.clone();
        stamped.unknown.insert("version".into(), VERSION.into());
        serde_json::to_string_pretty(&stamped).unwrap_or_default()
    }

    pub fn is_torn_down(&self) -> bool {
        self.teardown.is_some()
    }

    pub fn note_superseded(&mut self, uid: &str) {
        self.superseded.retain(|other| other != uid);
        self.superseded.insert(0, uid.to_owned());
        self.superseded.truncate(SUPERSEDED_KEPT);
    }

    /// Takes that back, for a workload whose deletion was refused.
    pub fn note_spared(&mut self, uid: &str) {
        self.superseded.retain(|other| other != uid);
    }

    /// Marks a teardown as under way, past these guards.
    pub fn mark_teardown(&mut self, now: Timestamp, guards: &BTreeSet<String>) {
        let teardown = *self.teardown.get_or_insert(now);
        let guards = &self.passed_guards() | guards;
        self.passed = (!guards.is_empty()).then_some(Passed { teardown, guards });
    }

    pub fn passed_guards(&self) -> BTreeSet<String> {
        let current = self.passed.as_ref().filter(|passed| Some(passed.teardown) == self.teardown);
        current.map(|passed| passed.guards.clone()).unwrap_or_default()
    }

    /// The CRDs that still wait for their conversion webhook.
    pub fn pending_conversions(&self) -> impl Iterator<Item = (&String, &Conversion)> {
        self.conversions.iter().filter(|(_, conversion)| conversion.pending.is_some())
    }

    /// Whether it knows of nothing that a later run would have to remove or put back.
    pub fn is_spent(&self) -> bool {
        self.defaults.is_empty()
            && self.replaced.is_empty()
            && self.finalizers.is_empty()
            && self.handover.is_empty()
            && self.pending_conversions().next().is_none()
    }

    pub fn is_locked(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.lock_seconds.is_some())
    }

    pub fn note_created(&mut self, created: &Created) {
        match self.defaults.iter_mut().find(|entry| entry.object == created.object) {
            Some(entry) => entry.clone_from(created),
            None => self.defaults.push(created.clone()),
        }
    }

    /// The first value stays: it is the one from before anything interfered.
    pub fn note_replaced(&mut self, new: &Replaced) {
        self.replaced.retain(|old| old.object != new.object || old.uid == new.uid);
        match (self.replaced.iter_mut().find(|old| old.uid == new.uid), &new.was) {
            (Some(Replaced { was: PreviousValue::FailurePolicies(old), .. }), PreviousValue::FailurePolicies(new)) => {
                old.extend(new.clone())
            }
            (Some(_), _) => {}
            (None, _) => self.replaced.push(new.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 stores it. This file must never change.
    const VERSION_1: &str = include_str!("../../tests/fixtures/record-v1.json");

    #[test]
    fn a_version_1_record_opens_whole() {
        let record = Record::decode(VERSION_1).unwrap();
        assert!(record.unknown.is_empty(), "{:?}", record.unknown);
        assert_eq!(record.replaced[0].was, PreviousValue::Replicas(2));
        let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(json(&record.encode()), json(VERSION_1));
    }

    #[test]
    fn a_passed_guard_counts_only_under_the_mark_that_it_passed_for() {
        let (mut record, guards) = (Record::default(), BTreeSet::from(["a".to_owned()]));
        record.mark_teardown(Timestamp::UNIX_EPOCH, &guards);
        assert_eq!(record.passed_guards(), guards);
        record.teardown = Some(Timestamp::MAX);
        assert_eq!(record.passed_guards(), BTreeSet::new());
    }

    #[test]
    fn a_later_addition_is_kept_and_a_later_version_is_refused() {
        assert!(Record::decode(r#"{"version": 1, "novelty": 7}"#).unwrap().encode().contains("\"novelty\": 7"));
        assert!(Record::decode(r#"{"version": 2}"#).unwrap_err().to_string().contains("newer bookend"));
    }

    #[test]
    fn a_stored_mark_of_an_upgrade_is_no_teardown() {
        let (earlier, later) = ("2026-01-01T00:00:00.5Z", "2026-01-02T00:00:00Z");
        for (teardown, upgrade, is_torn_down) in [
            (Some(earlier), Some(earlier), false),
            (None, Some(earlier), false),
            (Some(later), Some(earlier), true),
            (Some(later), None, true),
        ] {
            let stored =
                serde_json::json!({"version": 1, "teardown": teardown, "upgrade": upgrade, "superseded": ["a"]});
            let opened = Record::decode(&stored.to_string()).unwrap();
            for record in [&opened, &Record::decode(&opened.encode()).unwrap()] {
                assert_eq!(record.is_torn_down(), is_torn_down, "{stored}");
                assert!(record.superseded == ["a"] && record.unknown.is_empty(), "{stored}");
            }
        }
    }

    #[test]
    fn a_teardown_counts_after_a_stored_mark_of_an_upgrade() {
        let stored = r#"{"version": 1, "teardown": "1970-01-01T00:00:00Z", "upgrade": "1970-01-01T00:00:00Z"}"#;
        let mut record = Record::decode(stored).unwrap();
        record.mark_teardown(Timestamp::UNIX_EPOCH, &BTreeSet::new());
        assert!(Record::decode(&record.encode()).unwrap().is_torn_down());
    }
}

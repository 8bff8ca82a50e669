//! The rights that each part of a plan needs. Those of a verb are in its own file.

use crate::{
    engine::verbs::delete,
    plan::{On, Right, known},
};

const fn own(verbs: &'static str, resource: &'static str, suffix: &'static str) -> Right {
    Right::new(verbs, On::Own { resource, suffix: Some(suffix) })
}

const fn any(verbs: &'static str, resource: &'static str) -> Right {
    Right::new(verbs, On::Own { resource, suffix: None })
}

const EVENTS_BESIDE: Right = Right::new("create", On::Beside { resource: known::EVENTS }).optional();

/// Every mode reads the plan and the record.
pub const STATE: &[Right] = &[own("get", known::CONFIG_MAPS, "plan"), own("get", known::CONFIG_MAPS, "record")];
pub const RECORD: &[Right] =
    &[own("create patch", known::CONFIG_MAPS, "record"), any("create", known::EVENTS).optional()];
/// Before a first install nothing owns the record, so a hook that fails then removes it.
const UNOWNED_RECORD: Right = own("delete", known::CONFIG_MAPS, "record").optional();
pub const PREPARE: &[Right] = &[UNOWNED_RECORD, own("get", known::CONFIG_MAPS, "unfinished").optional()];
/// For each CRD that `prepare` applies.
pub const CRD: &[Right] = &[
    Right::selected("get create patch"),
    Right::new("get list patch", On::Contents).for_a_check(),
    Right::new("list", On::Selected).for_a_check(),
    Right::new("patch", On::Status).for_a_check(),
];
/// For a default that is a CRD, which `prepare` keeps Helm from deleting.
pub const KEPT_CRD: &[Right] = &[Right::selected("get patch")];
/// For each CRD whose storage version waits for its conversion webhook.
pub const PENDING_CRD: &[Right] =
    &[Right::selected("get list patch"), Right::new("patch", On::Status), Right::new("get list patch", On::Contents)];
/// For each workload that an install waits for, having started it again.
pub const STARTED: &[Right] = &[Right::selected("list watch")];
/// For each CRD that the teardown deletes, to see at install whether the chart has an object of it.
pub const CRD_IN_USE: &[Right] = &[Right::new("list", On::Contents).for_a_check()];
pub const INSTALL: &[Right] = &[
    own("delete", known::CONFIG_MAPS, "record"),
    own("get create patch", known::CONFIG_MAPS, "witness"),
    own("get create patch delete", known::CONFIG_MAPS, "unfinished"),
];
pub const TEARDOWN: &[Right] =
    &[own("get", known::CONFIG_MAPS, "witness"), own("get", known::CONFIG_MAPS, "unfinished"), UNOWNED_RECORD];
/// To see which workloads are the release's own.
pub const OWN_WORKLOADS: &[Right] = &[
    any("list", known::DEPLOYMENTS).for_a_check(),
    any("list", known::STATEFUL_SETS).for_a_check(),
    any("list", known::DAEMON_SETS).for_a_check(),
];
pub const SIDECAR: &[Right] = &[own("list watch", known::CONFIG_MAPS, "record")];
/// To tell a restart from a final shutdown.
pub const SHUTDOWN: &[Right] = &[
    any("get", known::PODS),
    any("get", known::REPLICA_SETS),
    any("get list", known::DEPLOYMENTS),
    any("get list", known::STATEFUL_SETS),
    any("get list", known::DAEMON_SETS),
    Right::new("get", On::OwnNamespace),
];
pub const LEASE: &[Right] = &[own("get list watch create patch", known::LEASES, "sidecar")];
pub const GUARD: &[Right] = &[Right::selected("list")];
/// For a default, or a dependent that the sidecar creates.
pub const CREATE: &[Right] =
    &[Right::selected("get list watch create patch"), Right::new("list", On::Contents).only(known::CRDS).for_a_check()];
/// For a default with `update: replace`, beside those. RBAC cannot limit the dry run of a create to one name.
pub const REPLACE: &[Right] = &[Right::selected("delete"), Right::new("create", On::AnyName).for_a_check()];
pub const PARENT: &[Right] = &[Right::selected("get list watch patch"), EVENTS_BESIDE];
pub const DEPENDENT: &[Right] = delete::RIGHTS;
pub const REFERRER: &[Right] = &[
    Right::selected("list watch"),
    Right::new("get list watch", On::Beside { resource: known::CONFIG_MAPS }),
    EVENTS_BESIDE,
];
pub const WOKEN: &[Right] = &[Right::selected("list watch patch")];
/// For a certificate's Secret. The create is a server-side apply, which RBAC can limit to a name.
pub const ISSUED: &[Right] = &[Right::selected("get create patch")];
/// For what gets a certificate's CA, or is rolled to load it.
pub const EDITED: &[Right] = &[Right::selected("get patch")];
/// For the Secret and the targets of a certificate, in the sidecar.
pub const FOLLOWED: &[Right] = &[Right::selected("list watch")];
/// For a certificate's Secret, in the teardown.
pub const REMOVED: &[Right] = &[Right::selected("get delete")];
/// On a namespace or a CRD, to tell one that is gone from one that only seems so.
pub const PROOF_OF_ABSENCE: &[Right] = &[Right::selected("get")];
pub const PROOF_FOR_A_GROUP: &[Right] = &[Right::selected("get list")];

/// By the names that the chart knows them by.
pub const TABLE: [(&str, &[Right]); 25] = [
    ("state", STATE),
    ("record", RECORD),
    ("prepare", PREPARE),
    ("crd", CRD),
    ("keptCrd", KEPT_CRD),
    ("crdInUse", CRD_IN_USE),
    ("install", INSTALL),
    ("teardown", TEARDOWN),
    ("ownWorkloads", OWN_WORKLOADS),
    ("sidecar", SIDECAR),
    ("shutdown", SHUTDOWN),
    ("lease", LEASE),
    ("guard", GUARD),
    ("create", CREATE),
    ("replace", REPLACE),
    ("parent", PARENT),
    ("dependent", DEPENDENT),
    ("referrer", REFERRER),
    ("woken", WOKEN),
    ("issued", ISSUED),
    ("edited", EDITED),
    ("followed", FOLLOWED),
    ("removed", REMOVED),
    ("proofOfAbsence", PROOF_OF_ABSENCE),
    ("proofForAGroup", PROOF_FOR_A_GROUP),
];

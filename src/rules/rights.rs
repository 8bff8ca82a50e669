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
pub const PREPARE: &[Right] = &[];
/// For each CRD that `prepare` applies.
pub const CRD: &[Right] = &[Right::selected("get create patch")];
pub const INSTALL: &[Right] =
    &[own("delete", known::CONFIG_MAPS, "record"), own("get create patch", known::CONFIG_MAPS, "witness")];
pub const TEARDOWN: &[Right] = &[own("get", known::CONFIG_MAPS, "witness")];
pub const SIDECAR: &[Right] = &[own("list watch", known::CONFIG_MAPS, "record")];
/// To tell a restart from a final shutdown.
pub const SHUTDOWN: &[Right] = &[
    any("get", known::PODS),
    any("get", known::REPLICA_SETS),
    any("get", known::DEPLOYMENTS),
    any("get", known::STATEFUL_SETS),
    any("get", known::DAEMON_SETS),
    Right::new("get", On::OwnNamespace),
];
pub const LEASE: &[Right] = &[own("get list watch create patch", known::LEASES, "sidecar")];
pub const GUARD: &[Right] = &[Right::selected("list")];
/// For a default, or a dependent that the sidecar creates.
pub const CREATE: &[Right] = &[Right::selected("get list watch create patch")];
/// For a default with `update: replace`, beside those.
pub const REPLACE: &[Right] = &[Right::selected("delete")];
pub const PARENT: &[Right] = &[Right::selected("get list watch patch"), EVENTS_BESIDE];
pub const DEPENDENT: &[Right] = delete::RIGHTS;
pub const REFERRER: &[Right] = &[
    Right::selected("list watch"),
    Right::new("get list watch", On::Beside { resource: known::CONFIG_MAPS }),
    EVENTS_BESIDE,
];
pub const WOKEN: &[Right] = &[Right::selected("list watch patch")];
/// On a namespace or a CRD, to tell one that is gone from one that only seems so.
pub const PROOF_OF_ABSENCE: &[Right] = &[Right::selected("get")];
pub const PROOF_FOR_A_GROUP: &[Right] = &[Right::selected("get list")];

/// By the names that the chart knows them by.
pub const TABLE: [(&str, &[Right]); 18] = [
    ("state", STATE),
    ("record", RECORD),
    ("prepare", PREPARE),
    ("crd", CRD),
    ("install", INSTALL),
    ("teardown", TEARDOWN),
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
    ("proofOfAbsence", PROOF_OF_ABSENCE),
    ("proofForAGroup", PROOF_FOR_A_GROUP),
];

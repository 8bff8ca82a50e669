use std::rc::Rc;

use serde_json::json;

use super::*;
use crate::{
    cluster::Api,
    draft::{census::Tally, identity::Identity, operator::Workload, rights::Rights},
    plan::{Resource, Scope},
    report::ObjectRef,
    snapshot::Snapshot,
};

const ROLES: &str = "clusterroles.rbac.authorization.k8s.io";

fn object(resource: &str, manager: &str, yaml: &str) -> Object {
    let mut value: Value = serde_saphyr::from_str(yaml).unwrap();
    value["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": {"f:spec": {}}}]);
    let (api_version, aliases, verbs) = Default::default();
    let kind = if resource == ROLES { "ClusterRole" } else { "Other" }.into();
    Object {
        api: Rc::new(Api {
            resource: Resource::known(resource),
            api_version,
            kind,
            scope: Scope::Cluster,
            aliases,
            verbs,
        }),
        value,
    }
}

fn role(manager: &str, metadata: &str) -> Object {
    object(ROLES, manager, &format!("metadata: {metadata}"))
}

/// The release `blue` in `ops`, whose operator writes as `manager`.
fn evidence() -> Evidence {
    let mut evidence = Evidence {
        before: Some(Snapshot::sketch(&format!("{ROLES}/acme-old"))),
        identity: Identity::example(&["manager"], &[]),
        ..Evidence::default()
    };
    evidence.release.name = "blue".into();
    evidence.operator.rights = Rights::example("[]");
    evidence.operator.accounts.insert(Key::new(Some("ops"), "agent"));
    evidence.operator.workloads.push(Workload {
        object: ObjectRef {
            resource: Resource::known(known::DEPLOYMENTS),
            namespace: Some("ops".into()),
            name: "blue-op".into(),
        },
        labels: [].into(),
        containers: Vec::new(),
        rights: Rights::default(),
        services: Vec::new(),
    });
    evidence
}

fn verdict(evidence: &Evidence, object: &Object) -> &'static str {
    match (Judge { evidence, peers: &["green".to_owned()].into() }).judge(object) {
        Judgement::Unrelated => "unrelated",
        Judgement::Possible(..) => "possible",
        Judgement::Proven(_) => "proven",
    }
}

#[test]
fn proof_takes_a_tie_the_operators_manager_and_a_snapshot_without_the_object() {
    for (manager, metadata, expected) in [
        ("manager", "{name: acme-agent}", "proven"),
        ("manager", "{name: blue-agent}", "proven"),
        ("manager", "{name: x, annotations: {net.acme.io/owner: a}}", "proven"),
        ("manager", "{name: x, labels: {app.kubernetes.io/instance: blue}}", "proven"),
        ("manager", "{name: acme-old}", "possible"),
        ("manager", "{name: another-kubebuilder-operators}", "unrelated"),
        ("acme-backup", "{name: acme-backup}", "unrelated"),
        ("manager", "{name: green-acme-agent}", "unrelated"),
        ("manager", "{name: acme-agent, labels: {app.kubernetes.io/instance: red}}", "unrelated"),
        ("manager", "{name: x, labels: {app.kubernetes.io/instance: acme-backup}}", "unrelated"),
    ] {
        assert_eq!(verdict(&evidence(), &role(manager, metadata)), expected, "{metadata} by {manager}");
    }
}

#[test]
fn what_could_not_be_read_is_no_proof() {
    let mut without_rights = evidence();
    without_rights.operator.rights = Rights::default();
    let unknown = Some(Snapshot::sketch(&format!("? {ROLES}")));
    for evidence in
        [without_rights, Evidence { before: None, ..evidence() }, Evidence { before: unknown, ..evidence() }]
    {
        assert_eq!(verdict(&evidence, &role("manager", "{name: acme-agent}")), "possible");
    }
}

#[test]
fn a_role_is_tied_through_a_binding_to_the_releases_accounts_alone() {
    let ours = "{kind: ServiceAccount, namespace: ops, name: agent}";
    for (subjects, expected) in
        [(ours.to_owned(), "proven"), (format!("{ours}, {{kind: User, name: ann}}"), "unrelated")]
    {
        let yaml =
            format!("{{metadata: {{name: b}}, roleRef: {{kind: ClusterRole, name: r}}, subjects: [{subjects}]}}");
        let mut evidence = evidence();
        let tally = Tally { strays: vec![object(BINDINGS[0], "manager", &yaml)], ..Tally::default() };
        evidence.census.tallies.insert(Resource::known(BINDINGS[0]), tally);
        assert_eq!(verdict(&evidence, &role("manager", "{name: r}")), expected);
    }
}

#[test]
fn a_lease_is_tied_by_its_holder() {
    for (namespace, holder, expected) in [
        ("ops", "blue-op-5d9f7c-abcde_1234", "proven"),
        ("kube-system", "blue-op-5d9f7c-abcde", "proven"),
        ("ops", "blue-operator-5d9f7c-abcde", "unrelated"),
        ("team", "blue-op-5d9f7c-abcde", "unrelated"),
    ] {
        let yaml = format!("{{metadata: {{name: lock, namespace: {namespace}}}, spec: {{holderIdentity: {holder}}}}}");
        assert_eq!(verdict(&evidence(), &object(known::LEASES, "manager", &yaml)), expected, "{holder} in {namespace}");
    }
}

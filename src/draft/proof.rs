//! A draft's threshold for deleting an object that nothing else will remove.
//!
//! Proof is all of these: the object is new since the snapshot, the operator has the right to create
//! it, its field manager may be the operator's, and something ties it to the operator.

use super::doubts::Doubt;
use crate::{
    attribution::{
        managers::is_program,
        operator::{
            survey::Survey,
            ties::{Evidence, Tie, Ties},
        },
    },
    cluster::Object,
    kubernetes::managed_fields::authors,
};

#[derive(Debug, PartialEq)]
pub enum Judgement {
    /// Nothing ties it to the operator, or something gives it to someone else.
    Unrelated,
    /// The operator may have made it.
    Possible(Vec<Tie>, Doubt),
    /// The operator made it, as these ties show.
    Proven(Vec<Tie>),
}

/// What is missing for proof, besides a tie.
fn doubt(survey: &Survey, object: &Object) -> Option<Doubt> {
    let authors = authors(object);
    let has_stranger = authors.iter().any(|author| is_program(author) && !survey.identity.may_write_as(author));
    let doubts = [
        (survey.before.is_none(), Doubt::NoSnapshot),
        (!survey.is_new(object), Doubt::NotNew),
        (!survey.operator.rights.is_known(), Doubt::RightsUnknown),
        (authors.is_empty(), Doubt::NoAuthor),
        (has_stranger, Doubt::OtherAuthor),
    ];
    doubts.into_iter().find(|(holds, _)| *holds).map(|(_, doubt)| doubt)
}

/// Judges an unowned object of the census, which the operator is known to have the right to create.
pub fn judge(ties: &Ties, object: &Object) -> Judgement {
    let survey = ties.survey;
    let before = survey.before.as_ref();
    let is_old =
        before.is_some_and(|it| it.get(object.api.resource.as_str(), object.namespace(), object.name()).is_some());
    match ties.evidence(object, |other| doubt(survey, other).is_none()) {
        Evidence::Ties(ties) => match doubt(survey, object) {
            Some(doubt) => Judgement::Possible(ties, doubt),
            None => Judgement::Proven(ties),
        },
        Evidence::FieldManager if !is_old => Judgement::Possible(Vec::new(), Doubt::NoTie),
        Evidence::FieldManager | Evidence::SomeoneElses | Evidence::None => Judgement::Unrelated,
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        attribution::{
            identity::Identity,
            operator::{census::Usage, rights::Rights, workloads::Component},
        },
        cluster::{Api, Key},
        inventory::snapshot::Snapshot,
        kubernetes::{rbac::BINDINGS, workload::Workload},
        plan::{Resource, Scope, known},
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
    fn survey() -> Survey {
        let mut survey = Survey {
            before: Some(Snapshot::sketch(&format!("{ROLES}/acme-old"))),
            identity: Identity::example(&["manager"], &[]),
            ..Survey::default()
        };
        survey.release.name = "blue".into();
        survey.operator.rights = Rights::example("[]");
        survey.operator.accounts.insert(Key::new(Some("ops"), "agent"));
        survey.operator.components.push(Component {
            workload: Workload::of(&Object::example(known::DEPLOYMENTS, "metadata: {name: blue-op, namespace: ops}")),
            labels: [].into(),
            has_ready_pod: true,
            rights: Rights::default(),
            services: Vec::new(),
        });
        survey
    }

    fn verdict(survey: &Survey, object: &Object) -> &'static str {
        match judge(&Ties { survey, peers: &["green".to_owned()].into() }, object) {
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
            assert_eq!(verdict(&survey(), &role(manager, metadata)), expected, "{metadata} by {manager}");
        }
    }

    #[test]
    fn what_could_not_be_read_is_no_proof() {
        let mut without_rights = survey();
        without_rights.operator.rights = Rights::default();
        let unknown = Some(Snapshot::sketch(&format!("? {ROLES}")));
        for survey in [without_rights, Survey { before: None, ..survey() }, Survey { before: unknown, ..survey() }] {
            assert_eq!(verdict(&survey, &role("manager", "{name: acme-agent}")), "possible");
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
            let mut survey = survey();
            let usage = Usage { unowned: vec![object(BINDINGS[0], "manager", &yaml)], ..Usage::default() };
            survey.census.usages.insert(Resource::known(BINDINGS[0]), usage);
            assert_eq!(verdict(&survey, &role("manager", "{name: r}")), expected);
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
            let yaml =
                format!("{{metadata: {{name: lock, namespace: {namespace}}}, spec: {{holderIdentity: {holder}}}}}");
            assert_eq!(
                verdict(&survey(), &object(known::LEASES, "manager", &yaml)),
                expected,
                "{holder} in {namespace}"
            );
        }
    }
}

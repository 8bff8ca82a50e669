//! Decides whether this release's operator made an object that nothing will remove.
//!
//! Proof is all of these: the object is new since the snapshot, the operator has the right to create
//! it, its field manager may be the operator's, and something ties it to the operator.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{census::STORAGE_CLASSES, evidence::Evidence, operator::service_in, rights::BINDINGS};
use crate::{
    attribution::{
        identity::{has_word, is_generic, is_program},
        managers::{authors, is_distinctive},
    },
    cluster::{Key, Object},
    inventory::reader::{items, text},
    plan::known,
};

const INSTANCE: &str = "app.kubernetes.io/instance";
pub const CSI_DRIVERS: &str = "csidrivers.storage.k8s.io";

#[derive(Debug, PartialEq)]
pub enum Judgement {
    /// Nothing ties it to the operator, or something gives it to someone else.
    Unrelated,
    /// The operator may have made it. The ties are followed by what is missing for proof.
    Possible(Vec<String>, &'static str),
    /// The operator made it, as these ties show.
    Proven(Vec<String>),
}

/// A label or an annotation that says that the object is the operator's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    /// `labels` or `annotations`.
    pub field: &'static str,
    pub key: String,
    /// The label's value, where the key alone is not the operator's.
    pub value: Option<String>,
}

impl Mark {
    pub fn is_on(&self, object: &Object) -> bool {
        let found = object.metadata()[self.field][&self.key].as_str();
        found.is_some() && self.value.as_deref().is_none_or(|value| found == Some(value))
    }
}

pub struct Judge<'a> {
    pub evidence: &'a Evidence,
    /// The release names and namespaces of the other installations in the cluster.
    pub peers: &'a BTreeSet<String>,
}

impl Judge<'_> {
    /// The operator's marks on an object, with the most telling first.
    pub fn marks(&self, object: &Object) -> Vec<Mark> {
        let identity = &self.evidence.identity;
        let entries = |field| object.metadata()[field].as_object().into_iter().flatten().map(move |it| (field, it));
        let by_key = entries("labels")
            .chain(entries("annotations"))
            .filter(|(_, (key, _))| key.contains('/') && identity.has_domain_of(key));
        let by_key = by_key.map(|(field, (key, _))| Mark { field, key: key.clone(), value: None });
        let by_value = entries("labels").filter(|(_, (key, value))| {
            let says_maker = ["managed-by", "created-by", "part-of"].iter().any(|end| key.ends_with(end));
            says_maker && (identity.is_named_in(text(value)) || self.is_a_workload(text(value)))
        });
        let by_value =
            by_value.map(|(field, (key, value))| Mark { field, key: key.clone(), value: Some(text(value).into()) });
        by_key.chain(by_value).collect()
    }

    fn is_a_workload(&self, name: &str) -> bool {
        self.evidence.operator.workloads.iter().any(|workload| workload.object.name == name && !is_generic(name))
    }

    /// What ties the object itself to the operator.
    fn own_ties(&self, object: &Object) -> Vec<String> {
        let Evidence { release, operator, identity, .. } = self.evidence;
        let mut names = operator.workloads.iter().map(|it| &it.object.name).chain([&release.name]);
        let is_named =
            identity.is_named_in(object.name()) || names.any(|it| has_word(object.name(), it) && !is_generic(it));
        let labels = object.metadata()["labels"].as_object().into_iter().flatten();
        let mut labels = labels.map(|(key, value)| (key, text(value)));
        let is_labelled = labels.any(|(key, value)| {
            (key == INSTANCE && value == release.name) || identity.is_named_in(value) || self.is_a_workload(value)
        });
        let subjects = items(&object.value["subjects"]);
        let is_account = |subject: &Value| {
            let namespace = subject["namespace"].as_str().or(object.namespace());
            subject["kind"] == "ServiceAccount"
                && operator.accounts.contains(&Key::new(namespace, text(&subject["name"])))
        };
        let is_owned = object.owners().any(|owner| {
            let group = text(&owner["apiVersion"]).split('/').next().unwrap_or_default();
            self.is_a_workload(text(&owner["name"])) || identity.groups.contains(group)
        });
        let mark = self.marks(object).into_iter().next().map(|mark| format!("marked {}", mark.key));
        let ties = [
            (is_named, "named after the operator"),
            (is_labelled && mark.is_none(), "labelled after the operator"),
            (is_owned, "owned out of the garbage collector's reach"),
            (operator.holds(object), "held by the operator's pod"),
            (operator.rights.names(object), "named in the operator's RBAC"),
            (!subjects.is_empty() && subjects.iter().all(is_account), "bound only to the release's ServiceAccounts"),
            (identity.has_domain_of(text(&object.value["provisioner"])), "for the operator's provisioner"),
        ];
        mark.into_iter().chain(ties.into_iter().filter(|(holds, _)| *holds).map(|(_, tie)| tie.to_owned())).collect()
    }

    /// What ties it to another object that is proven to be the operator's.
    fn ties_through_others(&self, object: &Object) -> Option<String> {
        let proven = |resource| {
            let strays = self.evidence.census.strays(resource).iter();
            strays.filter(|it| matches!(self.weigh(it, self.own_ties(it)), Judgement::Proven(_)))
        };
        let binds_it = |binding: &Object| {
            let role = &binding.value["roleRef"];
            role["kind"] == *object.api.kind
                && role["name"] == object.name()
                && object.namespace().is_none_or(|namespace| binding.namespace() == Some(namespace))
        };
        if object.api.resource == STORAGE_CLASSES {
            let mut drivers = proven(CSI_DRIVERS);
            return drivers
                .any(|driver| object.value["provisioner"] == driver.name())
                .then(|| "for the operator's CSI driver".into());
        }
        let is_role = object.api.resource.group() == "rbac.authorization.k8s.io";
        (is_role && BINDINGS.into_iter().flat_map(proven).any(binds_it))
            .then(|| "the role of the operator's binding".into())
    }

    fn is_someone_elses(&self, object: &Object) -> bool {
        let Evidence { release, operator, identity, .. } = self.evidence;
        let programs: Vec<_> = authors(object).into_iter().filter(|author| is_program(author)).collect();
        let subjects = items(&object.value["subjects"]).iter().map(|subject| text(&subject["namespace"]));
        let mut words = [object.name(), text(&object.value["spec"]["holderIdentity"])].into_iter().chain(subjects);
        let is_home =
            |namespace| operator.workloads.iter().any(|workload| workload.object.namespace.as_deref() == namespace);
        let mut services = items(&object.value["webhooks"]).iter().filter_map(|it| service_in(&it["clientConfig"]));
        let calls_others = services.any(|service| {
            !operator.workloads.iter().any(|workload| workload.object.namespace == service.namespace)
                || self.peers.iter().any(|peer| has_word(&service.name, peer))
        });
        let is_foreign_lease =
            object.api.resource == known::LEASES && !operator.holds(object) && !is_home(object.namespace());
        (!programs.is_empty() && !programs.iter().any(|author| identity.may_write_as(author)))
            || object
                .label(INSTANCE)
                .is_some_and(|it| it != release.name && it != release.chart_name && !self.is_a_workload(it))
            || object.namespace().is_some_and(|namespace| self.peers.contains(namespace))
            || words.any(|text| self.peers.iter().any(|peer| has_word(text, peer)))
            || calls_others
            || (is_foreign_lease && object.namespace() != Some("kube-system"))
    }

    fn weigh(&self, object: &Object, mut ties: Vec<String>) -> Judgement {
        let Evidence { operator, identity, before, .. } = self.evidence;
        let authors = authors(object);
        if self.is_someone_elses(object) {
            return Judgement::Unrelated;
        }
        let is_signed = authors.iter().any(|it| is_distinctive(it) && identity.managers.contains(it));
        let is_old = before
            .as_ref()
            .is_some_and(|it| it.get(object.api.resource.as_str(), object.namespace(), object.name()).is_some());
        let missing = match () {
            () if ties.is_empty() && (!is_signed || is_old) => return Judgement::Unrelated,
            () if ties.is_empty() => {
                ties.push("written by the operator's field manager".into());
                "nothing else ties it to the operator"
            }
            () if before.is_none() => "without --since, nothing shows that it is new",
            () if !self.evidence.is_new(object) => "the snapshot does not show it to be new",
            () if !operator.rights.is_known() => "the operator's rights could not be read",
            () if authors.is_empty() => "it has no field manager",
            () if authors.iter().any(|it| is_program(it) && !identity.may_write_as(it)) => {
                "another program writes it too"
            }
            () => return Judgement::Proven(ties),
        };
        Judgement::Possible(ties, missing)
    }

    /// Judges one of the census's strays, which the operator is known to have the right to create.
    pub fn judge(&self, object: &Object) -> Judgement {
        let mut ties = self.own_ties(object);
        ties.extend(ties.is_empty().then(|| self.ties_through_others(object)).flatten());
        self.weigh(object, ties)
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use serde_json::json;

    use super::*;
    use crate::{
        attribution::identity::Identity,
        cluster::Api,
        draft::{census::Tally, operator::Workload, rights::Rights},
        inventory::snapshot::Snapshot,
        plan::{Resource, Scope},
        report::ObjectRef,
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
            let yaml =
                format!("{{metadata: {{name: lock, namespace: {namespace}}}, spec: {{holderIdentity: {holder}}}}}");
            assert_eq!(
                verdict(&evidence(), &object(known::LEASES, "manager", &yaml)),
                expected,
                "{holder} in {namespace}"
            );
        }
    }
}

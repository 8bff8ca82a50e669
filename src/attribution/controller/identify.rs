//! Weighs the evidence that ties a finalizer to a workload.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{lease::LeaderLease, workload::PossibleController};
use crate::{
    attribution::{
        domains::{domain, is_reserved, project},
        managers::{in_kebab_case, is_distinctive, is_one_of},
    },
    cluster::FIELD_MANAGER,
    kubernetes::{
        finalizers,
        rbac::{CHANGE, Rbac, Rule},
    },
    plan::{Resource, installers::is_user_tool},
};

/// A finalizer, the field managers that set it, and the objects that it is on.
pub struct FinalizerUse<'a> {
    pub finalizer: &'a str,
    pub managers: &'a BTreeSet<String>,
    pub resource: &'a Resource,
    pub namespaces: &'a BTreeSet<String>,
}

/// One reason to take a workload for a finalizer's controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ControllerEvidence {
    /// Its program has the name of the field manager that set the finalizer.
    FieldManager,
    /// It may update the objects, and its role names an API group in the finalizer's domain.
    Rbac,
    /// It holds, or last held, a Lease that goes with the finalizer.
    Lease,
    /// Its role names the objects' custom kind. This is the weakest, and counts only alone.
    Kind,
}

pub struct Candidate<'a> {
    pub workload: &'a PossibleController,
    pub evidence: Vec<ControllerEvidence>,
    /// This is also true where RBAC could not be read.
    pub may_update: bool,
}

impl Candidate<'_> {
    fn strength(&self) -> (usize, bool) {
        let strong = self.evidence.iter().filter(|evidence| **evidence != ControllerEvidence::Kind);
        (strong.count(), self.may_update)
    }
}

impl FinalizerUse<'_> {
    /// Whether its controller is likely to be part of the control plane, which a managed cluster hides.
    pub fn is_of_kubernetes(&self) -> bool {
        is_reserved(self.finalizer) || finalizers::built_in(self.finalizer).is_some()
    }

    /// Kubebuilder names a Lease after the project's domain, and most others name it after the program.
    pub fn goes_with(&self, lease: &LeaderLease) -> bool {
        let name = &lease.object.name;
        let is_its_own = |manager: &str| {
            manager.eq_ignore_ascii_case(name) || in_kebab_case(manager) == *name || is_one_of(manager, &lease.managers)
        };
        self.shares_project_with(name)
            || self.distinctive_managers().any(|manager| is_its_own(manager) && !is_user_tool(manager))
    }

    /// Returns the workloads that have the most evidence. There are several where it cannot tell them apart.
    pub fn likeliest<'a>(
        &self,
        workloads: &'a [PossibleController],
        leases: &[LeaderLease],
        rbac: Option<&Rbac>,
    ) -> Vec<Candidate<'a>> {
        let own_leases = leases.iter().filter(|lease| self.goes_with(lease));
        let leaders: Vec<_> = own_leases.filter_map(|lease| Some(&lease.holder(workloads)?.object)).collect();
        let mut candidates: Vec<_> = workloads
            .iter()
            .map(|workload| self.weigh(workload, leaders.contains(&&workload.object), rbac))
            .filter(|candidate| !candidate.evidence.is_empty())
            .collect();
        let strongest = candidates.iter().map(Candidate::strength).max();
        candidates.retain(|candidate| Some(candidate.strength()) == strongest);
        candidates
    }

    /// Whether nothing rules out a workload that has no evidence, such as an operator that runs as
    /// cluster-admin. A field manager with a common name could be any program, unless a Lease shows
    /// that the one with that name has stopped.
    pub fn could_be(&self, workload: &PossibleController, rbac: &Rbac, has_lapsed_lease: bool) -> bool {
        let could_write_as =
            |manager: &str| is_one_of(manager, &workload.commands) || (!is_distinctive(manager) && !has_lapsed_lease);
        self.programs().any(could_write_as)
            && self.write_rules(workload, rbac).iter().any(|rule| rule.allows(CHANGE, self.resource))
    }

    /// Whether a program of the same name, however common that is, holds `lease` now.
    pub fn could_hold(&self, lease: &LeaderLease) -> bool {
        lease.is_held && self.programs().any(|manager| is_one_of(manager, &lease.managers))
    }

    fn shares_project_with(&self, name: &str) -> bool {
        let domain = domain(self.finalizer);
        domain.contains('.') && project(name) == project(domain)
    }

    /// The field managers that are not a person's tool.
    fn programs(&self) -> impl Iterator<Item = &str> {
        self.managers.iter().map(String::as_str).filter(|manager| !is_user_tool(manager))
    }

    fn distinctive_managers(&self) -> impl Iterator<Item = &str> {
        let managers = self.managers.iter().map(String::as_str);
        managers.filter(|manager| is_distinctive(manager) && !manager.eq_ignore_ascii_case(FIELD_MANAGER))
    }

    /// The rules that let `workload` update anything, in the whole cluster or where the objects are.
    fn write_rules<'r>(&self, workload: &PossibleController, rbac: &'r Rbac) -> Vec<&'r Rule> {
        rbac.grants(&workload.account)
            .filter(|grant| grant.namespace.is_none_or(|namespace| self.namespaces.contains(namespace)))
            .map(|grant| &**grant.rule)
            .filter(|rule| rule.has_verb(CHANGE))
            .collect()
    }

    fn weigh<'a>(&self, workload: &'a PossibleController, is_leader: bool, rbac: Option<&Rbac>) -> Candidate<'a> {
        let rules = rbac.map(|rbac| self.write_rules(workload, rbac)).unwrap_or_default();
        let allows = |rule: &Rule| rule.allows(CHANGE, self.resource);
        let may_update = rbac.is_none() || rules.iter().any(|rule| allows(rule));
        let mut groups = rules.iter().flat_map(|rule| &rule.api_groups);
        let by_rbac = may_update && groups.any(|group| self.shares_project_with(group));
        // An installer applies the finalizers in a manifest, and is their controller only if its role says so too.
        let is_named = |manager: &str| is_one_of(manager, &workload.programs) && (by_rbac || !is_user_tool(manager));
        let by_name = self.distinctive_managers().any(is_named);

        let mut evidence = Vec::new();
        if by_name {
            evidence.push(ControllerEvidence::FieldManager);
        }
        if by_rbac {
            evidence.push(ControllerEvidence::Rbac);
        }
        if is_leader && (may_update || by_name) {
            evidence.push(ControllerEvidence::Lease);
        }
        // A field manager with a name of its own is some other program, and not the kind's controller.
        if evidence.is_empty()
            && self.distinctive_managers().next().is_none()
            && self.resource.builtin_scope().is_none()
            && rules.iter().any(|rule| allows(rule) && rule.names_group(self.resource.group()))
        {
            evidence.push(ControllerEvidence::Kind);
        }
        Candidate { workload, evidence, may_update }
    }
}

#[cfg(test)]
mod tests {
    use super::{ControllerEvidence as By, *};
    use crate::{cluster::Object, plan::known};

    /// Takes each workload as its name and the API group that it may update, and the holder of `x.acme.io`.
    fn likeliest(finalizer: &str, manager: &str, cluster: &[(&str, &str)], holder: &str) -> Vec<(String, Vec<By>)> {
        let mut workloads = Vec::new();
        let mut rules = Vec::new();
        for (name, group) in cluster {
            let pod = format!("{{serviceAccountName: {name}, containers: [{{name: manager}}]}}");
            let yaml = format!("{{metadata: {{name: {name}}}, spec: {{template: {{spec: {pod}}}}}}}");
            workloads.push(PossibleController::of(&Object::example(known::DEPLOYMENTS, &yaml)));
            rules.push(format!("[{{verbs: [patch], apiGroups: ['{group}'], resources: ['*']}}]"));
        }
        let rbac = Rbac::example(workloads.iter().map(|it| &it.account).zip(rules.iter().map(String::as_str)));
        let spec = format!("{{holderIdentity: '{holder}', renewTime: '1970-01-01T00:00:00Z'}}");
        let lease = Object::example(known::LEASES, &format!("{{metadata: {{name: x.acme.io}}, spec: {spec}}}"));
        let lease = LeaderLease::of(&lease, jiff::Timestamp::UNIX_EPOCH).unwrap();
        let usage = FinalizerUse {
            finalizer,
            managers: &[manager.into()].into(),
            resource: &Resource::known("widgets.net.acme.io"),
            namespaces: &BTreeSet::new(),
        };
        let found = usage.likeliest(&workloads, &[lease], Some(&rbac));
        found.into_iter().map(|it| (it.workload.object.name.clone(), it.evidence)).collect()
    }

    #[test]
    fn all_the_evidence_is_counted_and_an_administrator_has_none() {
        let found = likeliest("acme.io/x", "acme", &[("acme", "net.acme.io"), ("admin", "*")], "acme-1-2_uuid");
        assert_eq!(found, [("acme".into(), vec![By::FieldManager, By::Rbac, By::Lease])]);
    }

    #[test]
    fn the_lease_tells_apart_two_workloads_with_the_same_rights() {
        let cluster = [("acme", "net.acme.io"), ("acme-ctl", "net.acme.io")];
        assert_eq!(likeliest("acme.io/x", "manager", &cluster, "").len(), 2);
        assert_eq!(
            likeliest("acme.io/x", "manager", &cluster, "acme-ctl-1-2"),
            [("acme-ctl".into(), vec![By::Rbac, By::Lease])]
        );
    }

    #[test]
    fn a_kinds_own_operator_is_not_blamed_for_the_finalizer_of_another_program() {
        let cluster = [("acme", "net.acme.io")];
        assert_eq!(likeliest("backup.example.com/x", "backup-agent", &cluster, "acme-1-2"), []);
        assert_eq!(likeliest("cleanup", "manager", &cluster, ""), [("acme".into(), vec![By::Kind])]);
    }

    #[test]
    fn an_installer_that_applied_the_finalizer_is_not_its_controller() {
        assert_eq!(likeliest("acme.io/x", "helm-controller", &[("helm-controller", "*")], ""), []);
    }

    #[test]
    fn a_field_manager_in_camel_case_is_found_by_the_name_of_its_workload() {
        let found = likeliest("cleanup", "LookoutOperator", &[("lookout-operator", "*")], "");
        assert_eq!(found, [("lookout-operator".into(), vec![By::FieldManager])]);
    }
}

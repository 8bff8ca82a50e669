//! Weighs the signs that tie a finalizer to a workload. Nothing here talks to the cluster.
//!
//! Kubernetes does not record which controller a finalizer belongs to, so this can only be a guess.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{lease::Lease, rbac::Rbac, workload::Workload};
use crate::{
    attribution::{
        domains::{is_reserved, project},
        managers::is_distinctive,
    },
    cluster::FIELD_MANAGER,
    helm::installers::is_user_tool,
    kubernetes::finalizers,
    plan::Resource,
};

/// A finalizer, and the objects that it is on.
pub struct Clues<'a> {
    pub finalizer: &'a str,
    pub managers: &'a BTreeSet<String>,
    pub resource: &'a Resource,
    pub namespaces: &'a BTreeSet<String>,
    /// The time since one of `managers` wrote to one of the objects, if one has since the deletion began.
    pub idle_seconds: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Sign {
    /// Its program has the name of the field manager that set the finalizer.
    FieldManager,
    /// It may update the objects, and its role names an API group in the finalizer's domain.
    Rbac,
    /// It holds, or last held, a Lease that goes with the finalizer.
    Lease,
    /// Its role names the objects' custom kind. This is the weakest sign, and counts only alone.
    Kind,
}

pub struct Candidate<'a> {
    pub workload: &'a Workload,
    pub signs: Vec<Sign>,
    /// This is also true where RBAC could not be read.
    pub may_update: bool,
}

impl Clues<'_> {
    fn domain(&self) -> &str {
        self.finalizer.split('/').next().unwrap_or_default()
    }

    fn is_in_domain(&self, name: &str) -> bool {
        self.domain().contains('.') && project(name) == project(self.domain())
    }

    /// Whether its controller is likely to be part of the control plane, which a managed cluster hides.
    pub fn is_of_kubernetes(&self) -> bool {
        is_reserved(self.finalizer) || finalizers::built_in(self.finalizer).is_some()
    }

    fn distinctive_managers(&self) -> impl Iterator<Item = String> {
        self.managers.iter().map(|it| it.to_lowercase()).filter(|it| is_distinctive(it) && it != FIELD_MANAGER)
    }

    /// Kubebuilder names a Lease after the project's domain, and most others name it after the program.
    pub fn goes_with(&self, lease: &Lease) -> bool {
        let mut programs = self.distinctive_managers().filter(|manager| !is_user_tool(manager));
        self.is_in_domain(&lease.object.name)
            || programs.any(|it| lease.object.name == it || lease.managers.contains(&it))
    }

    /// Returns the workloads that have the most signs. There are several where the signs cannot tell them apart.
    pub fn best<'a>(&self, workloads: &'a [Workload], leases: &[Lease], rbac: Option<&Rbac>) -> Vec<Candidate<'a>> {
        let ours = leases.iter().filter(|lease| self.goes_with(lease));
        let leaders: Vec<_> = ours.filter_map(|lease| holder_of(lease, workloads)).map(|it| &it.object).collect();
        let mut candidates: Vec<_> =
            workloads.iter().map(|it| self.weigh(it, leaders.contains(&&it.object), rbac)).collect();
        let score = |it: &Candidate| (it.signs.iter().filter(|sign| **sign != Sign::Kind).count(), it.may_update);
        candidates.retain(|candidate| !candidate.signs.is_empty());
        let best = candidates.iter().map(score).max();
        candidates.retain(|candidate| Some(score(candidate)) == best);
        candidates
    }

    /// Whether nothing rules out a workload that has no sign, such as an operator that runs as
    /// cluster-admin. A field manager with a common name could be any program, unless a Lease shows
    /// that the one with that name has stopped.
    pub fn could_be(&self, workload: &Workload, rbac: &Rbac, has_lapsed_lease: bool) -> bool {
        let could_write_as = |manager: &String| {
            workload.commands.contains(&manager.to_lowercase()) || !(is_distinctive(manager) || has_lapsed_lease)
        };
        self.managers.iter().filter(|manager| !is_user_tool(manager)).any(could_write_as)
            && rbac.rules(&workload.account, self.namespaces).iter().any(|rule| rule.allows(self.resource))
    }

    /// Whether a program of the same name, however common that is, holds `lease` now.
    pub fn could_hold(&self, lease: &Lease) -> bool {
        let renews = |manager: &String| !is_user_tool(manager) && lease.managers.contains(&manager.to_lowercase());
        lease.is_held && self.managers.iter().any(renews)
    }

    fn weigh<'a>(&self, workload: &'a Workload, is_leader: bool, rbac: Option<&Rbac>) -> Candidate<'a> {
        let rules = rbac.map(|rbac| rbac.rules(&workload.account, self.namespaces)).unwrap_or_default();
        let may_update = rbac.is_none() || rules.iter().any(|rule| rule.allows(self.resource));
        let by_rbac = may_update && rules.iter().flat_map(|rule| &rule.groups).any(|group| self.is_in_domain(group));
        let by_name =
            self.distinctive_managers().any(|it| workload.programs.contains(&it) && (by_rbac || !is_user_tool(&it)));
        let by_lease = is_leader && (may_update || by_name);
        // A field manager with a name of its own is some other program, and not the kind's controller.
        let by_kind = !(by_rbac || by_name || by_lease)
            && self.distinctive_managers().next().is_none()
            && self.resource.builtin_scope().is_none()
            && rules.iter().any(|rule| rule.singles_out(self.resource));
        let signs =
            [(Sign::FieldManager, by_name), (Sign::Rbac, by_rbac), (Sign::Lease, by_lease), (Sign::Kind, by_kind)];
        Candidate {
            workload,
            signs: signs.into_iter().filter_map(|(sign, holds)| holds.then_some(sign)).collect(),
            may_update,
        }
    }
}

/// A pod's name begins with its workload's. The longest match tells `acme-webhook` from `acme`.
pub fn holder_of<'a>(lease: &Lease, workloads: &'a [Workload]) -> Option<&'a Workload> {
    let is_its_pod =
        |it: &&Workload| lease.holder.strip_prefix(&it.object.name).is_some_and(|rest| rest.starts_with('-'));
    workloads
        .iter()
        .filter(is_its_pod)
        .max_by_key(|it| (it.object.name.len(), it.object.namespace == lease.object.namespace))
}

#[cfg(test)]
mod tests {
    use super::{
        super::rbac::{Grant, Rule, user_name},
        *,
    };
    use crate::{cluster::Key, plan::Labels, report::ObjectRef};

    fn object(name: &str) -> ObjectRef {
        ObjectRef { resource: Resource::known("deployments.apps"), namespace: Some("system".into()), name: name.into() }
    }

    /// Takes each workload as its name and the API group that it may update, and the holder of `x.acme.io`.
    fn best(finalizer: &str, manager: &str, cluster: &[(&str, &str)], holder: &str) -> Vec<(String, Vec<Sign>)> {
        let mut rbac = Rbac::default();
        let workload = |(name, group): &(&str, &str)| {
            let rules = [Rule { groups: vec![(*group).into()], resources: vec!["*".into()] }].into();
            rbac.grant(user_name("system", name), Grant { namespace: None, rules });
            let (account, programs) = (Key::new(Some("system"), name), [(*name).into(), "manager".into()].into());
            Workload {
                object: object(name),
                account,
                programs,
                commands: BTreeSet::new(),
                is_scaled_to_zero: false,
                pods: Labels::default(),
            }
        };
        let workloads: Vec<_> = cluster.iter().map(workload).collect();
        let lease =
            Lease { object: object("x.acme.io"), holder: holder.into(), managers: vec![], age: 0, is_held: true };
        let (managers, resource) = (&[manager.into()].into(), &Resource::known("widgets.net.acme.io"));
        let clues = Clues { finalizer, managers, resource, namespaces: &BTreeSet::new(), idle_seconds: None };
        let best = clues.best(&workloads, &[lease], Some(&rbac));
        best.into_iter().map(|it| (it.workload.object.name.clone(), it.signs)).collect()
    }

    #[test]
    fn all_three_signs_are_counted_and_an_administrator_has_none() {
        let found = best("acme.io/x", "acme", &[("acme", "net.acme.io"), ("admin", "*")], "acme-1-2_uuid");
        assert_eq!(found, [("acme".into(), vec![Sign::FieldManager, Sign::Rbac, Sign::Lease])]);
    }

    #[test]
    fn the_lease_tells_apart_two_workloads_with_the_same_rights() {
        let cluster = [("acme", "net.acme.io"), ("acme-ctl", "net.acme.io")];
        assert_eq!(best("acme.io/x", "manager", &cluster, "").len(), 2);
        assert_eq!(
            best("acme.io/x", "manager", &cluster, "acme-ctl-1-2"),
            [("acme-ctl".into(), vec![Sign::Rbac, Sign::Lease])]
        );
    }

    #[test]
    fn a_kinds_own_operator_is_not_blamed_for_the_finalizer_of_another_program() {
        let cluster = [("acme", "net.acme.io")];
        assert_eq!(best("backup.example.com/x", "backup-agent", &cluster, "acme-1-2"), []);
        assert_eq!(best("cleanup", "manager", &cluster, ""), [("acme".into(), vec![Sign::Kind])]);
    }

    #[test]
    fn an_installer_that_applied_the_finalizer_is_not_its_controller() {
        assert_eq!(best("acme.io/x", "helm-controller", &[("helm-controller", "*")], ""), []);
    }
}

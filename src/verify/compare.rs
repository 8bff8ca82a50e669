//! Compares the cluster with its snapshots. Nothing here reads the cluster.
//!
//! This is `verify`'s threshold: whatever is new is the installation's, unless something shows that it is not.

use std::collections::{BTreeSet, HashSet};

use jiff::SignedDuration;

use super::{
    discrepancy::{Discrepancy, DiscrepancyKind, KeyOn, Worth, keys, keys_beyond},
    ignore::Ignore,
};
use crate::{
    attribution::{
        domains::is_in_project,
        identity::Identity,
        keys::{KeyEvidence::*, KeyFacts, KeyOrigins},
        origin::{Origin, Origins, is_replica, is_system_object},
        users::Users,
    },
    cluster::FIELD_MANAGER,
    helm::records,
    inventory::snapshot::{KeyField, Snapshot, SnapshotEntry},
    plan::{known, names},
};

/// A deletion that is overdue by less than this is taken to be still under way. An empty namespace takes 5 s.
pub const DELETION_ALLOWANCE: SignedDuration = SignedDuration::from_secs(20);

pub struct Comparison<'a> {
    first: &'a Snapshot,
    /// The snapshot from just before the uninstall.
    second: Option<&'a Snapshot>,
    now: &'a Snapshot,
    users: &'a Users,
    identity: &'a Identity,
    ignore: &'a Ignore,
    pub origins: Origins<'a>,
    keys: KeyOrigins<'a>,
}

impl<'a> Comparison<'a> {
    /// All that snapshots show of an installation is the API groups whose CRDs came with it.
    pub fn identity(first: &Snapshot, second: Option<&Snapshot>, now: &Snapshot, users: &Users) -> Identity {
        let crds = second.into_iter().chain([now]).flat_map(|snapshot| snapshot.of_resource(known::CRDS));
        let new = crds.filter(|crd| first.namesake(crd).is_none() && !users.have_release_of(crd));
        Identity::new("", new.filter_map(|crd| Some(crd.name.split_once('.')?.1.to_owned())).collect(), BTreeSet::new())
    }

    pub fn new(
        first: &'a Snapshot,
        second: Option<&'a Snapshot>,
        now: &'a Snapshot,
        users: &'a Users,
        identity: &'a Identity,
        ignore: &'a Ignore,
    ) -> Self {
        let origins = Origins::new(first, now, users);
        let keys = KeyOrigins::new(identity, users, Some(first));
        Self { first, second, now, users, identity, ignore, origins, keys }
    }

    /// Passes every discrepancy to `visit`. They are not collected, since there may be one for each object.
    pub fn for_each(&self, mut visit: impl FnMut(Discrepancy<'a>)) {
        let mut visit = |discrepancy: Discrepancy<'a>| {
            if !discrepancy.key.is_some_and(|key| self.ignore.key(key.name)) {
                visit(discrepancy);
            }
        };
        for entry in self.heeded(self.now) {
            match self.first.same(entry) {
                Some(before) => self.changes(before, entry).into_iter().for_each(&mut visit),
                None => self.arrival(entry).into_iter().for_each(&mut visit),
            }
        }
        let first = self.heeded(self.first).filter(|entry| !self.is_replaced_routinely(entry));
        first.filter_map(|entry| self.loss(entry, Worth::OlderThanInstall)).for_each(&mut visit);
        if let Some(second) = self.second {
            self.users_losses(second, &mut visit);
        }
    }

    /// Whether a deletion is still under way, so that a later look may find less.
    pub fn is_settling(&self) -> bool {
        let is_going = |entry: &SnapshotEntry| match entry.traits.deleting {
            Some(due) => self.now.header.taken.duration_since(due) < DELETION_ALLOWANCE,
            None => self.is_new_with(entry, Origin::Orphan),
        };
        self.heeded(self.now).any(is_going)
    }

    pub fn is_installations(&self, entry: &SnapshotEntry) -> bool {
        self.is_new_with(entry, Origin::Installation)
    }

    fn is_new_with(&self, entry: &SnapshotEntry, origin: Origin) -> bool {
        self.first.same(entry).is_none() && self.origins.of(entry) == origin
    }

    fn heeded(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a SnapshotEntry> {
        snapshot.entries().iter().filter(|entry| !self.ignore.object(entry))
    }

    /// Judges an object that was not in the first snapshot.
    fn arrival(&self, entry: &'a SnapshotEntry) -> Vec<Discrepancy<'a>> {
        let origin = self.origins.of(entry);
        if origin == Origin::Kubernetes {
            return Vec::new();
        }
        if entry.traits.deleting.is_some() {
            return vec![Discrepancy::of(entry, DiscrepancyKind::Terminating)];
        }
        if !self.first.is_complete(entry.resource()) {
            return Vec::new();
        }
        let abandoned =
            keys(entry, KeyField::Finalizer).filter(|key| self.is_installations_key(entry, *key) == Some(true));
        let stuck =
            abandoned.map(|key| Discrepancy { entry, key: Some(key), kind: DiscrepancyKind::FinalizerAbandoned });
        stuck.chain([Discrepancy::of(entry, DiscrepancyKind::New(origin))]).collect()
    }

    /// Judges an object that has been there all along.
    fn changes(&self, before: &'a SnapshotEntry, now: &'a SnapshotEntry) -> Vec<Discrepancy<'a>> {
        if now.traits.deleting.is_some() {
            let is_news = before.traits.deleting.is_none() && !is_system_object(now) && !is_replica(now);
            return if is_news { vec![Discrepancy::of(now, DiscrepancyKind::Terminating)] } else { Vec::new() };
        }
        let added = keys_beyond(now, before).filter_map(|key| {
            let kind =
                if self.is_installations_key(now, key)? { DiscrepancyKind::KeyLeft } else { DiscrepancyKind::KeyAdded };
            Some(Discrepancy { entry: now, key: Some(key), kind })
        });
        let removed = keys_beyond(before, now).filter(|key| !self.facts(*key).has(Kubernetes));
        added
            .chain(removed.map(|key| Discrepancy { entry: now, key: Some(key), kind: DiscrepancyKind::KeyGone }))
            .collect()
    }

    fn facts(&self, key: KeyOn) -> KeyFacts {
        self.keys.facts(key.field, key.name, key.managers)
    }

    /// Returns `None` for a key that Kubernetes adds and removes by itself.
    fn is_installations_key(&self, entry: &SnapshotEntry, key: KeyOn) -> Option<bool> {
        let facts = self.facts(key);
        if facts.has(Kubernetes) {
            return None;
        }
        let is_users_outside_its_domain = facts.has(SetByUser) && !facts.has(InOwnProject);
        Some(match key.field {
            // Users set these under an operator's domain to configure it, and they stay theirs.
            KeyField::Label | KeyField::Annotation => !facts.has(SetByUser),
            // A taint's manager may be another taint's.
            KeyField::Taint => !is_users_outside_its_domain,
            // A finalizer under the operator's domain needs the operator, whoever set it.
            KeyField::Finalizer => {
                let is_older = facts.has_any(&[InUseBefore, SetByOlderProgram]) && !facts.has(UnderOwnGroup);
                !is_users_outside_its_domain && !is_older && !self.is_of_users_operator(entry, key.name)
            }
        })
    }

    /// Whether the finalizer goes with the object's kind, and a user's release has installed that.
    fn is_of_users_operator(&self, entry: &SnapshotEntry, finalizer: &str) -> bool {
        let crd = self.now.get(known::CRDS, None, entry.resource().as_str());
        crd.is_some_and(|crd| self.users.have_release_of(crd) && is_in_project(finalizer, entry.resource().group()))
    }

    fn is_replaced_routinely(&self, entry: &SnapshotEntry) -> bool {
        is_system_object(entry) || is_replica(entry) || self.is_trimmed_history(entry)
    }

    /// Helm drops old revisions of a release as it is upgraded.
    fn is_trimmed_history(&self, entry: &SnapshotEntry) -> bool {
        let release = records::release_of(&entry.name).zip(entry.namespace());
        release.is_some_and(|(name, namespace)| self.users.releases.contains(&format!("{namespace}/{name}")))
    }

    /// Reports an object that is known to be gone, and was not already on its way.
    fn loss(&self, entry: &'a SnapshotEntry, worth: Worth) -> Option<Discrepancy<'a>> {
        let kind = match self.now.namesake(entry) {
            _ if entry.traits.deleting.is_some() => return None,
            Some(found) if found.uid == entry.uid => return None,
            Some(_) => DiscrepancyKind::Replaced(worth),
            None if self.now.is_complete(entry.resource()) => DiscrepancyKind::Gone(worth),
            None => return None,
        };
        Some(Discrepancy::of(entry, kind))
    }

    /// Why an object of `second` would be missed, though no user made it.
    ///
    /// Who wrote it says nothing of whose data it held: an operator may make one for each user's volume.
    fn worth_as_data(&self, second: &Snapshot, origins: &Origins, entry: &SnapshotEntry) -> Option<Worth> {
        if self.is_meant_to_go(entry) || is_system_object(entry) {
            return None;
        }
        if *entry.resource() == known::CLAIMS {
            // A pod owns a claim for scratch space, and a StatefulSet owns those that it is told to delete.
            let is_scratch = origins.owner(entry).is_some_and(|owner| {
                *owner.resource() == known::PODS
                    || (*owner.resource() == known::STATEFUL_SETS && self.is_meant_to_go(owner))
            });
            return (!is_scratch).then_some(Worth::Claim);
        }
        let has_gone = |container: &SnapshotEntry| match self.now.same(container) {
            Some(now) => now.traits.deleting.is_some(),
            None => self.now.is_complete(container.resource()),
        };
        let crd = second.get(known::CRDS, None, entry.resource().as_str());
        if crd.is_some_and(has_gone) {
            return Some(Worth::WentWithCrd);
        }
        let namespace = second.get(known::NAMESPACES, None, entry.namespace()?)?;
        let may_hold_data = (crd.is_some() || *entry.resource() == known::SECRETS) && entry.owners.is_empty();
        (may_hold_data && namespace.traits.release.is_some() && has_gone(namespace)).then_some(Worth::WentWithNamespace)
    }

    /// Whether it is the chart's or a default of the plan, and nobody has asked to keep it.
    fn is_meant_to_go(&self, entry: &SnapshotEntry) -> bool {
        let traits = &entry.traits;
        // An operator may copy the marks of one of those onto all that it makes for it.
        let is_charts = (traits.release.is_some() || traits.is_hook())
            && traits.authors.iter().any(|author| self.users.write_as(author));
        let is_default = traits.labels.contains_key(names::PLAN_LABEL)
            && traits.authors.iter().any(|author| author == FIELD_MANAGER)
            && !traits.annotations.contains_key("bookend.dev/parent");
        (is_charts || is_default) && !traits.is_kept_by_policy() && !traits.is_kept_by_mark()
    }

    /// Reports what users made after the first snapshot and no longer have.
    fn users_losses(&self, second: &'a Snapshot, visit: &mut impl FnMut(Discrepancy<'a>)) {
        let origins = Origins::new(self.first, second, self.users);
        let controllers = controllers(second);
        // Another controller makes such an object for its user, whose own is still there.
        let is_composed = |entry: &SnapshotEntry| {
            let is_charts = |entry: &SnapshotEntry| self.identity.groups.contains(entry.resource().group());
            let is_foreign = |owner: &SnapshotEntry| owner.resource().builtin_scope().is_none() && !is_charts(owner);
            is_charts(entry) && origins.owner(entry).is_some_and(|it| is_foreign(it) && self.now.same(it).is_some())
        };
        let is_users = |entry: &SnapshotEntry| {
            !self.is_trimmed_history(entry)
                && (origins.of(entry) == Origin::User || may_be_users(entry, &controllers) || is_composed(entry))
        };
        for entry in self.heeded(second) {
            let before = self.first.same(entry);
            if before.is_none() {
                let is_users = is_users(entry);
                let worth = if is_users { Some(Worth::Users) } else { self.worth_as_data(second, &origins, entry) };
                if let Some(loss) = worth.and_then(|worth| self.loss(entry, worth)) {
                    visit(loss);
                }
                if !is_users {
                    continue;
                }
            }
            let Some(now) = self.now.same(entry).filter(|now| now.traits.deleting.is_none()) else { continue };
            for key in keys_beyond(entry, now) {
                let is_reported = before.is_some_and(|before| before.traits.keys(key.field).contains_key(key.name));
                if !is_reported && self.is_installations_key(entry, key) == Some(false) {
                    visit(Discrepancy { entry: now, key: Some(key), kind: DiscrepancyKind::KeyGone });
                }
            }
        }
    }
}

/// A user's own client has a field manager that is not known here. Unless that manager acts as one
/// of the `controllers` too, a custom object that it made is taken for a user's.
fn may_be_users(entry: &SnapshotEntry, controllers: &HashSet<&str>) -> bool {
    let traits = &entry.traits;
    entry.resource().builtin_scope().is_none()
        && entry.owners.is_empty()
        && traits.release.is_none()
        && !traits.is_hook()
        && !traits.labels.contains_key(names::PLAN_LABEL)
        && traits.authors.iter().any(|author| !controllers.contains(&**author))
}

/// The field managers that do what only controllers do: set finalizers, hold Leases and make owned objects.
fn controllers(snapshot: &Snapshot) -> HashSet<&str> {
    let entries = || snapshot.entries().iter();
    let made = entries().filter(|entry| entry.traits.authors.len() == 1);
    let made = made.filter(|entry| !entry.owners.is_empty() || *entry.resource() == known::LEASES);
    let finalizing = entries().flat_map(|entry| entry.traits.finalizers.values().flatten());
    made.flat_map(|entry| &entry.traits.authors).chain(finalizing).map(String::as_str).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CRD: &str = "customresourcedefinitions.apiextensions.k8s.io/widgets.acme.io";

    /// Each difference as `VERDICT NAME [KEY]`.
    fn compare_with(first: &str, second: Option<&str>, now: &str, users: &Users, ignore: &Ignore) -> Vec<String> {
        let first = Snapshot::sketch(first);
        let second = second.map(Snapshot::sketch);
        let now = Snapshot::sketch(now);
        let mut found = Vec::new();
        let identity = Comparison::identity(&first, second.as_ref(), &now, users);
        Comparison::new(&first, second.as_ref(), &now, users, &identity, ignore).for_each(|it| {
            let key = it.key.map_or("", |key| key.name);
            found.push(format!("{} {} {key}", it.verdict(), it.entry.name).trim().to_owned());
        });
        found.sort();
        found
    }

    fn compare(first: &str, second: Option<&str>, now: &str) -> Vec<String> {
        compare_with(first, second, now, &Users::default(), &Ignore::default())
    }

    #[test]
    fn a_sidecars_finalizer_is_the_installations_though_another_chart_had_bookend_before() {
        let first = "configmaps/other/record {authors: [bookend]}\nservices/n/web";
        let held = format!("{first} {{finalizers: {{lb.io/hold: [bookend]}}}}");
        assert_eq!(compare(first, Some(&held), first), [""; 0]);
        assert_eq!(compare(first, None, &held), ["leaked web lb.io/hold"]);
    }

    #[test]
    fn what_kubernetes_does_by_itself_is_no_difference() {
        let first = "nodes/a {taints: {node.kubernetes.io/not-ready: [kubelet]}}
        nodes/scaled-down
        replicasets.apps/n/web
        pods/n/web-1 {owners: [web], authors: [kube-controller-manager]}";
        let now = "nodes/a {annotations: {csi.volume.kubernetes.io/nodeid: [kubelet]}}
        nodes/scaled-up
        replicasets.apps/n/web
        pods/n/web-2 {owners: [web], authors: [kube-controller-manager]}
        serviceaccounts/m/default
        leases.coordination.k8s.io/kube-system/apiserver-2 {authors: [kube-apiserver]}";
        assert_eq!(compare(first, None, now), [""; 0]);
    }

    #[test]
    fn a_new_object_is_leaked_unless_it_is_a_users_or_kept_on_purpose() {
        let now = format!(
            "{CRD} {{authors: [helm]}}
        configmaps/n/policy {{release: n/op, annotations: {{helm.sh/resource-policy: []}}}}
        configmaps/n/hook {{authors: [helm], annotations: {{helm.sh/hook: []}}}}
        secrets/n/certs {{authors: [kube-webhook-certgen]}}
        serviceaccounts/n/bare
        widgets.acme.io/n/users {{authors: [kubectl-create, manager]}}
        deployments.apps/n/operand {{owners: [users], authors: [manager]}}
        deployments.apps/n/orphan {{owners: [gone], authors: [manager]}}
        agents.acme.io/on-node {{owners: [node], authors: [manager]}}
        nodes/node"
        );
        let kept = ["kept operand", "kept policy", "kept users", "kept widgets.acme.io"];
        let leaked = ["leaked bare", "leaked certs", "leaked hook", "leaked on-node", "leaked orphan"];
        assert_eq!(compare("nodes/node", None, &now), [&kept[..], &leaked].concat());
    }

    #[test]
    fn a_crd_that_a_plan_has_applied_is_kept_even_with_no_object() {
        let now = format!("{CRD} {{authors: [bookend], annotations: {{helm.sh/resource-policy: [bookend]}}}}");
        assert_eq!(compare("", None, &now), ["kept widgets.acme.io"]);
    }

    #[test]
    fn a_custom_object_in_another_namespace_goes_with_the_users_object_of_its_name() {
        let now = "networks.acme.io/ops/net {authors: [kubectl]}
        attachments.cni.io/team/net {authors: [manager]}
        attachments.cni.io/team/other {authors: [manager]}
        configmaps/team/net {authors: [manager]}";
        assert_eq!(compare("", None, now), ["kept net", "kept net", "leaked net", "leaked other"]);
    }

    #[test]
    fn a_claim_is_kept_unless_it_is_a_template_that_helm_should_have_deleted() {
        let now = "statefulsets.apps/n/my-db {authors: [kubectl]}
        persistentvolumeclaims/n/data-my-db-0 {uid: abc, authors: [kube-controller-manager]}
        persistentvolumes/pvc-abc {authors: [csi-provisioner]}
        persistentvolumeclaims/n/for-a-user {authors: [manager]}
        persistentvolumeclaims/n/charts {authors: [helm], release: n/op}";
        let expected = ["kept data-my-db-0", "kept for-a-user", "kept my-db", "kept pvc-abc", "leaked charts"];
        assert_eq!(compare("", None, now), expected);
    }

    #[test]
    fn what_an_older_program_puts_into_every_namespace_is_kept_and_an_earlier_leak_is_not() {
        let first = "namespaces/a\nnamespaces/b\nnamespaces/kube-public\nnamespaces/kube-system
        configmaps/a/root {authors: [mesh]}\nconfigmaps/b/root {authors: [mesh]}\nconfigmaps/a/lock {authors: [acme]}";
        let now = format!(
            "{first}\nconfigmaps/n/root {{authors: [mesh]}}\nconfigmaps/n/lock {{authors: [acme]}}
            configmaps/m/root {{authors: [acme]}}"
        );
        assert_eq!(compare(first, None, &now), ["kept root", "leaked lock", "leaked root"]);
    }

    #[test]
    fn keys_on_an_old_object_are_leaked_lost_or_a_users() {
        let first = "nodes/a {labels: {team: [kubectl]}}";
        let now = format!(
        "{CRD} {{authors: [helm]}}
        nodes/a {{labels: {{feature.node.kubernetes.io/x: [nfd], acme.io/opt-in: [kubectl]}}, \
         taints: {{acme.io/busy: [kube-controller-manager], acme.io/old: [kubectl]}}, finalizers: {{acme.io/f: [manager]}}}}"
    );
        let expected = [
            "kept a acme.io/opt-in",
            "kept widgets.acme.io",
            "leaked a acme.io/busy",
            "leaked a acme.io/f",
            "leaked a acme.io/old",
            "leaked a feature.node.kubernetes.io/x",
            "lost a team",
        ];
        assert_eq!(compare(first, None, &now), expected);
    }

    #[test]
    fn a_finalizer_is_stuck_unless_its_controller_is_someone_elses() {
        let first = "secrets/n/old {authors: [backup, manager]}";
        let now = format!(
            "{first}
        widgets.acme.io/n/w {{authors: [kubectl], finalizers: {{acme.com/a: [manager], backup.io/b: [backup], \
         mine.io/c: [kubectl], kubernetes.io/pvc-protection: []}}}}"
        );
        assert_eq!(compare(first, None, &now), ["kept w", "stuck w acme.com/a"]);
    }

    #[test]
    fn an_earlier_leak_does_not_vouch_for_the_operator() {
        let first = "configmaps/n/leak {authors: [acme-operator]}";
        let widget = "widgets.acme.io/n/w {authors: [kubectl], finalizers: {acme.io/f: [acme-operator]}}";
        let now = format!("{first}\n{CRD} {{authors: [helm]}}\n{widget}");
        assert_eq!(compare(first, None, &now), ["kept w", "kept widgets.acme.io", "stuck w acme.io/f"]);
    }

    #[test]
    fn what_another_controller_made_for_a_user_is_lost_and_what_the_operator_derived_is_not() {
        let owners = "stacks.kro.run/n/stack {authors: [kubectl]}\npods/n/pod {authors: [kubectl]}";
        let now = format!("{owners}\n{CRD} {{authors: [helm]}}\nwidgets.acme.io/n/stays {{authors: [kubectl]}}");
        let second = format!(
            "{now}
            widgets.acme.io/n/composed {{owners: [stack], authors: [kro]}}
            widgets.acme.io/n/report {{owners: [pod], authors: [manager]}}"
        );
        assert_eq!(compare(owners, Some(&second), &now), ["kept stays", "kept widgets.acme.io", "lost composed"]);
    }

    #[test]
    fn all_that_went_with_its_crd_is_lost_unless_the_chart_meant_it_to_go() {
        let first = "persistentvolumeclaims/team/claim {authors: [kubectl]}";
        let second = format!(
            "{first}\n{CRD} {{release: n/op}}
            widgets.acme.io/n/volume {{authors: [manager], finalizers: {{acme.io/f: [manager]}}}}
            widgets.acme.io/team/owned {{owners: [claim], authors: [manager]}}
            widgets.acme.io/n/charts {{authors: [helm], release: n/op}}
            widgets.acme.io/n/default {{authors: [bookend], labels: {{bookend.dev/plan: []}}}}
            widgets.acme.io/n/copy {{authors: [manager], release: n/op, labels: {{bookend.dev/plan: []}}}}
            widgets.acme.io/n/dependent {{authors: [bookend], labels: {{bookend.dev/plan: []}}, annotations: {{bookend.dev/parent: []}}}}
            widgets.acme.io/n/policy {{authors: [helm], release: n/op, annotations: {{helm.sh/resource-policy: []}}}}"
        );
        let lost = ["lost copy", "lost dependent", "lost owned", "lost policy", "lost volume"];
        assert_eq!(compare(first, Some(&second), first), lost);
    }

    #[test]
    fn a_secret_that_went_with_the_charts_namespace_is_lost() {
        let second = "namespaces/n {release: n/op}
        secrets/n/key {authors: [manager]}
        secrets/n/charts {authors: [helm], release: n/op}
        leases.coordination.k8s.io/n/lock {authors: [manager]}";
        assert_eq!(compare("", Some(second), ""), ["lost key"]);
    }

    #[test]
    fn a_claim_that_the_operator_made_is_lost_unless_it_was_scratch_space() {
        let second = "deployments.apps/n/operator {authors: [helm], release: n/op}
        statefulsets.apps/n/cache {authors: [helm], release: n/op}
        pods/n/pod {authors: [manager]}
        persistentvolumeclaims/n/volume {authors: [manager], owners: [operator]}
        persistentvolumeclaims/n/data-cache-0 {authors: [kube-controller-manager], owners: [cache]}
        persistentvolumeclaims/n/scratch {authors: [kube-controller-manager], owners: [pod]}";
        assert_eq!(compare("", Some(second), ""), ["lost volume"]);
    }

    #[test]
    fn a_deletion_is_stuck_unless_it_began_before_the_install() {
        let deleting = "{deleting: '1960-01-01T00:00:00Z'}";
        let first = format!("namespaces/old {deleting}\nnamespaces/since");
        let now = format!("namespaces/old {deleting}\nnamespaces/since {deleting}\nnamespaces/new {deleting}");
        assert_eq!(compare(&first, None, &now), ["stuck new", "stuck since"]);
    }

    #[test]
    fn only_a_recent_deletion_or_an_orphan_is_waited_for() {
        let is_settling = |now| {
            let first = Snapshot::default();
            let now = Snapshot::sketch(now);
            Comparison::new(&first, None, &now, &Users::default(), &Identity::default(), &Ignore::default())
                .is_settling()
        };
        assert!(is_settling("pods/n/a {deleting: '1970-01-01T00:00:30Z'}") && is_settling("pods/n/a {owners: [gone]}"));
        assert!(!is_settling("pods/n/a {deleting: '1969-12-31T23:00:00Z'}") && !is_settling("pods/n/a"));
    }

    #[test]
    fn the_second_snapshot_shows_what_users_lost_and_nothing_of_the_installations() {
        let second = "widgets.acme.io/n/users {authors: [kubectl], finalizers: {acme.io/f: [manager]}}
        widgets.acme.io/n/by-script {authors: [my-script]}
        widgets.acme.io/n/of-users-release {authors: [helm], release: n/shop}
        widgets.acme.io/n/charts {authors: [helm], release: n/op}
        widgets.acme.io/n/operators {authors: [manager]}
        secrets/n/stripped {authors: [kubectl], finalizers: {mine.io/hold: [kubectl], acme.io/f: [manager]}}";
        let users = Users { releases: ["n/shop".into()].into(), ..Users::default() };
        let found =
            compare_with("", Some(second), "secrets/n/stripped {authors: [kubectl]}", &users, &Ignore::default());
        let lost = ["lost by-script", "lost of-users-release", "lost stripped mine.io/hold", "lost users"];
        assert_eq!(found, [&["kept stripped"][..], &lost].concat());
    }

    #[test]
    fn an_object_that_was_made_again_is_lost_and_a_loss_is_reported_once() {
        let first = "secrets/n/a {authors: [kubectl]}\nsecrets/n/b {authors: [kubectl]}";
        assert_eq!(
            compare(first, Some(first), "secrets/n/a {uid: new, authors: [kubectl]}"),
            ["kept a", "lost a", "lost b"]
        );
    }

    #[test]
    fn what_could_not_be_read_is_neither_lost_nor_leaked() {
        assert_eq!(compare("secrets/n/a\nwidgets.acme.io/n/w", None, "? secrets\n? *.acme.io"), [""; 0]);
        assert_eq!(compare("? secrets", None, "secrets/n/a {authors: [manager]}"), [""; 0]);
    }

    #[test]
    fn owners_in_a_circle_are_no_trap() {
        let now = "configmaps/n/a {owners: [b], authors: [m]}\nconfigmaps/n/b {owners: [a], authors: [m]}";
        assert_eq!(compare("", None, now), ["leaked a", "leaked b"]);
    }

    #[test]
    fn each_kind_of_pattern_ignores_only_what_it_names() {
        let list = |patterns: &[&str]| patterns.iter().map(|it| (*it).to_owned()).collect::<Vec<_>>();
        let ignore = Ignore::new(&list(&["*.acme.io", "secrets/tls-*"]), &list(&["ci-*"]), &list(&["cloud.io/*"]));
        let now =
            "widgets.acme.io/n/w {authors: [m]}\nsecrets/n/tls-a\nsecrets/n/of.acme.io\nsecrets/ci-1/a\nnamespaces/ci-1
        nodes/a {labels: {cloud.io/zone: [m], other: [m]}}";
        assert_eq!(
            compare_with("nodes/a", None, now, &Users::default(), &ignore),
            ["leaked a other", "leaked of.acme.io"]
        );
    }
}

//! Compares the cluster with its snapshots. Nothing here reads the cluster.

use std::collections::{BTreeSet, HashSet};

use jiff::SignedDuration;

use super::ignore::Ignore;
use crate::{
    attribution::{
        domains::{domain, is_bookkeeping_key, is_in_project, is_kubernetes_finalizer, is_under},
        managers::{is_distinctive, is_kubernetes},
        origin::{Origin, Origins, Users, is_replica, is_system_object},
    },
    cluster::FIELD_MANAGER,
    inventory::snapshot::{Entry, Field, RELEASE_RECORD, Snapshot},
    plan::{known, names},
    report::{Difference, Verdict, words},
};

/// A deletion that is overdue by less than this is taken to be still under way. An empty namespace takes 5 s.
const DELETION_ALLOWANCE: SignedDuration = SignedDuration::from_secs(20);

pub struct Comparison<'a> {
    first: &'a Snapshot,
    /// The snapshot from just before the uninstall.
    second: Option<&'a Snapshot>,
    now: &'a Snapshot,
    users: &'a Users,
    ignore: &'a Ignore,
    origins: Origins<'a>,
    /// The API groups whose CRDs came with the installation.
    new_groups: BTreeSet<&'a str>,
    /// The finalizers that were in use before the installation.
    old_finalizers: HashSet<&'a str>,
    /// The field managers that were at work before the installation, where the name tells them apart.
    old_managers: HashSet<&'a str>,
}

fn difference(verdict: Verdict, entry: &Entry, message: impl Into<String>) -> Difference {
    Difference { verdict, object: entry.reference(), field: None, key: None, message: message.into() }
}

fn about_key(verdict: Verdict, entry: &Entry, field: Field, key: &str, rest: &str) -> Difference {
    let message = format!("the {} {key}{rest}", field.noun());
    Difference { field: Some(field.noun()), key: Some(key.to_owned()), ..difference(verdict, entry, message) }
}

fn set_by(managers: &[String]) -> String {
    if managers.is_empty() { String::new() } else { format!(", set by {},", words::few(managers)) }
}

/// Whether Kubernetes adds and removes this key by itself.
fn is_churn(field: Field, key: &str, managers: &[String]) -> bool {
    match field {
        Field::Finalizer => is_kubernetes_finalizer(key),
        // Kubernetes becomes the manager of every taint when it changes one of its own.
        Field::Taint => is_bookkeeping_key(key),
        _ => is_bookkeeping_key(key) || (!managers.is_empty() && managers.iter().all(|it| is_kubernetes(it))),
    }
}

/// The keys that `entry` has and `other` has not.
fn keys_beyond<'e>(entry: &'e Entry, other: &'e Entry) -> impl Iterator<Item = (Field, &'e str, &'e [String])> {
    Field::ALL.into_iter().flat_map(move |field| {
        let keys = entry.traits.keys(field).iter().filter(move |(key, _)| !other.traits.keys(field).contains_key(*key));
        keys.map(move |(key, managers)| (field, key.as_str(), managers.as_slice()))
    })
}

impl<'a> Comparison<'a> {
    pub fn new(
        first: &'a Snapshot,
        second: Option<&'a Snapshot>,
        now: &'a Snapshot,
        users: &'a Users,
        ignore: &'a Ignore,
    ) -> Self {
        let crds = second.into_iter().chain([now]).flat_map(|snapshot| snapshot.of_resource(known::CRDS));
        let new_crds = crds.filter(|crd| first.namesake(crd).is_none() && !users.have_release_of(crd));
        let finalizers = || first.entries().iter().flat_map(|entry| &entry.traits.finalizers);
        let authors = first.entries().iter().flat_map(|entry| &entry.traits.authors);
        let managers = authors.chain(finalizers().flat_map(|(_, managers)| managers));
        let mut old_managers: HashSet<_> = managers.map(String::as_str).collect();
        old_managers.retain(|manager| is_distinctive(manager) && !users.write_as(manager));
        Self {
            origins: Origins::new(first, now, users),
            new_groups: new_crds.filter_map(|crd| Some(crd.name.split_once('.')?.1)).collect(),
            old_finalizers: finalizers().map(|(name, _)| name.as_str()).collect(),
            old_managers,
            first,
            second,
            now,
            users,
            ignore,
        }
    }

    /// Passes every difference to `visit`. They are not collected, since there may be one for each object.
    pub fn for_each(&self, mut visit: impl FnMut(Difference)) {
        let mut visit = |it: Difference| {
            if !it.key.as_ref().is_some_and(|key| self.ignore.key(key)) {
                visit(it);
            }
        };
        for entry in self.heeded(self.now) {
            match self.first.same(entry) {
                Some(before) => self.changes(before, entry).into_iter().for_each(&mut visit),
                None => self.arrival(entry).into_iter().for_each(&mut visit),
            }
        }
        let first = self.heeded(self.first).filter(|entry| !self.is_replaced_routinely(entry));
        first.filter_map(|entry| self.loss(entry, "it was there before the install")).for_each(&mut visit);
        if let Some(second) = self.second {
            self.users_losses(second, &mut visit);
        }
    }

    /// Whether a deletion is still under way, so that a later look may find less.
    pub fn is_settling(&self) -> bool {
        let is_going = |entry: &Entry| match entry.traits.deleting {
            Some(due) => self.now.header.taken.duration_since(due) < DELETION_ALLOWANCE,
            None => self.first.same(entry).is_none() && self.origins.of(entry) == Origin::Orphan,
        };
        self.heeded(self.now).any(is_going)
    }

    fn heeded(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Entry> {
        snapshot.entries().iter().filter(|entry| !self.ignore.object(entry))
    }

    /// Judges an object that was not in the first snapshot.
    fn arrival(&self, entry: &Entry) -> Vec<Difference> {
        let origin = self.origins.of(entry);
        if origin == Origin::Kubernetes {
            return Vec::new();
        }
        if entry.traits.deleting.is_some() {
            return vec![terminating(entry)];
        }
        if !self.first.is_complete(entry.resource()) {
            return Vec::new();
        }
        let held = entry.traits.finalizers.iter().filter(|(name, managers)| self.is_abandoned(entry, name, managers));
        let stuck = held.map(|(name, managers)| {
            let rest = format!("{} has no controller left to remove it", set_by(managers));
            about_key(Verdict::Stuck, entry, Field::Finalizer, name, &rest)
        });
        let (verdict, message) = match (origin, &entry.traits.release) {
            (Origin::User | Origin::Kubernetes, _) => (Verdict::Kept, "a user made it".to_owned()),
            (Origin::Dependent, _) => (Verdict::Kept, "it belongs to a user's object".to_owned()),
            (Origin::Kept(reason), _) => (Verdict::Kept, reason.to_owned()),
            (Origin::Orphan, _) => (Verdict::Leaked, "its owner is gone, and it was not collected".to_owned()),
            (Origin::Installation, Some(release)) => (Verdict::Leaked, format!("it is of the Helm release {release}")),
            (Origin::Installation, None) => (Verdict::Leaked, made_by(entry)),
        };
        stuck.chain([difference(verdict, entry, message)]).collect()
    }

    /// Judges an object that has been there all along.
    fn changes(&self, before: &Entry, now: &Entry) -> Vec<Difference> {
        if now.traits.deleting.is_some() {
            let is_news = before.traits.deleting.is_none() && !is_system_object(now) && !is_replica(now);
            return is_news.then(|| terminating(now)).into_iter().collect();
        }
        let added = keys_beyond(now, before).filter(|(field, key, managers)| !is_churn(*field, key, managers));
        let added = added.map(|(field, key, managers)| {
            let is_leaked = match field {
                Field::Finalizer => self.is_abandoned(now, key, managers),
                _ => !self.is_users_key(field, key, managers),
            };
            let verdict = if is_leaked { Verdict::Leaked } else { Verdict::Kept };
            about_key(verdict, now, field, key, &format!("{} is new", set_by(managers)))
        });
        let removed = keys_beyond(before, now).filter(|(field, key, managers)| !is_churn(*field, key, managers));
        added.chain(removed.map(|(field, key, _)| about_key(Verdict::Lost, now, field, key, " is gone"))).collect()
    }

    /// Users set labels and annotations under an operator's domain to configure it, and those stay theirs.
    /// A finalizer there needs the operator whoever set it, and a taint's manager may be another taint's.
    fn is_users_key(&self, field: Field, key: &str, managers: &[String]) -> bool {
        let goes_by_domain = matches!(field, Field::Finalizer | Field::Taint) && self.is_in_new_domain(key);
        managers.iter().any(|manager| self.users.write_as(manager)) && !goes_by_domain
    }

    fn is_in_new_domain(&self, key: &str) -> bool {
        self.new_groups.iter().any(|group| is_in_project(key, group))
    }

    /// A finalizer counts as abandoned unless something shows that it is not the installation's.
    fn is_abandoned(&self, entry: &Entry, name: &str, managers: &[String]) -> bool {
        // What an earlier installation has leaked makes its field manager an old one too.
        let has_old_manager = managers.iter().any(|it| self.old_managers.contains(&**it));
        let is_of_new_group = self.new_groups.iter().any(|group| is_under(domain(name), group));
        let is_older = (self.old_finalizers.contains(name) || has_old_manager) && !is_of_new_group;
        let is_of_users_release = || {
            let crd = self.now.get(known::CRDS, None, entry.resource().as_str());
            crd.is_some_and(|crd| self.users.have_release_of(crd) && is_in_project(name, entry.resource().group()))
        };
        !is_kubernetes_finalizer(name)
            && !is_older
            && !self.is_users_key(Field::Finalizer, name, managers)
            && !is_of_users_release()
    }

    fn is_replaced_routinely(&self, entry: &Entry) -> bool {
        is_system_object(entry) || is_replica(entry) || self.is_trimmed_history(entry)
    }

    /// Helm drops old revisions of a release as it is upgraded.
    fn is_trimmed_history(&self, entry: &Entry) -> bool {
        let release = entry.name.strip_prefix(RELEASE_RECORD).and_then(|rest| rest.rsplit_once(".v"));
        let release = release.zip(entry.namespace()).map(|((name, _), namespace)| format!("{namespace}/{name}"));
        release.is_some_and(|release| self.users.releases.contains(&release))
    }

    /// Reports an object that is known to be gone, and was not already on its way.
    fn loss(&self, entry: &Entry, reason: &str) -> Option<Difference> {
        let fate = match self.now.namesake(entry) {
            _ if entry.traits.deleting.is_some() => return None,
            Some(found) if found.uid == entry.uid => return None,
            Some(_) => "was deleted and made again",
            None if self.now.is_complete(entry.resource()) => "is gone",
            None => return None,
        };
        Some(difference(Verdict::Lost, entry, format!("{reason}, and {fate}")))
    }

    /// Reports an object of `second` that is gone and may have held data, though no user made it.
    ///
    /// Who wrote it says nothing of whose data it held: an operator may make one for each user's volume.
    fn data_loss(&self, second: &Snapshot, origins: &Origins, entry: &Entry) -> Option<Difference> {
        if self.is_meant_to_go(entry) || is_system_object(entry) {
            return None;
        }
        if *entry.resource() == known::CLAIMS {
            // A pod owns a claim for scratch space, and a StatefulSet owns those that it is told to delete.
            let is_scratch = origins.owner(entry).is_some_and(|owner| {
                *owner.resource() == known::PODS
                    || (*owner.resource() == known::STATEFUL_SETS && self.is_meant_to_go(owner))
            });
            return self.loss(entry, "it may have held a user's data").filter(|_| !is_scratch);
        }
        let has_gone = |container: &Entry| match self.now.same(container) {
            Some(now) => now.traits.deleting.is_some(),
            None => self.now.is_complete(container.resource()),
        };
        let crd = second.get(known::CRDS, None, entry.resource().as_str());
        if crd.is_some_and(has_gone) {
            return self.loss(entry, "it went with its CRD, may have held a user's data");
        }
        let namespace = second.get(known::NAMESPACES, None, entry.namespace()?)?;
        let may_hold_data = (crd.is_some() || *entry.resource() == known::SECRETS) && entry.owners.is_empty();
        if may_hold_data && namespace.traits.release.is_some() && has_gone(namespace) {
            return self.loss(entry, "it went with the chart's namespace, may have held a user's data");
        }
        None
    }

    /// Whether it is the chart's or a default of the plan, and nobody has asked to keep it.
    fn is_meant_to_go(&self, entry: &Entry) -> bool {
        let traits = &entry.traits;
        let has = |annotation: &str| traits.annotations.contains_key(annotation);
        // An operator may copy the marks of one of those onto all that it makes for it.
        let is_charts = (traits.release.is_some() || has("helm.sh/hook"))
            && traits.authors.iter().any(|author| self.users.write_as(author));
        let is_default = traits.labels.contains_key(names::PLAN_LABEL)
            && traits.authors.iter().any(|author| author == FIELD_MANAGER)
            && !has("bookend.dev/parent");
        (is_charts || is_default) && !has("helm.sh/resource-policy") && !has(names::KEEP_ANNOTATION)
    }

    /// Reports what users made after the first snapshot and no longer have.
    fn users_losses(&self, second: &'a Snapshot, visit: &mut impl FnMut(Difference)) {
        let (origins, controllers) = (Origins::new(self.first, second, self.users), controllers(second));
        // A user's own client has a field manager that is not known here. Unless that manager acts
        // as a controller too, a custom object that it made is taken for a user's.
        let may_be_users = |entry: &Entry| {
            let traits = &entry.traits;
            entry.resource().builtin_scope().is_none()
                && entry.owners.is_empty()
                && traits.release.is_none()
                && !traits.annotations.contains_key("helm.sh/hook")
                && !traits.labels.contains_key(names::PLAN_LABEL)
                && traits.authors.iter().any(|author| !controllers.contains(&**author))
        };
        // Another controller makes such an object for its user, whose own is still there.
        let is_composed = |entry: &Entry| {
            let is_charts = |entry: &Entry| self.new_groups.contains(entry.resource().group());
            let is_foreign = |owner: &Entry| owner.resource().builtin_scope().is_none() && !is_charts(owner);
            is_charts(entry) && origins.owner(entry).is_some_and(|it| is_foreign(it) && self.now.same(it).is_some())
        };
        for entry in self.heeded(second) {
            let before = self.first.same(entry);
            let is_users = || origins.of(entry) == Origin::User || may_be_users(entry) || is_composed(entry);
            if before.is_none() && (self.is_trimmed_history(entry) || !is_users()) {
                if let Some(loss) = self.data_loss(second, &origins, entry) {
                    visit(loss);
                }
                continue;
            }
            let Some(now) = self.now.same(entry) else {
                let loss = self.loss(entry, "a user had it before the uninstall");
                loss.filter(|_| before.is_none()).into_iter().for_each(&mut *visit);
                continue;
            };
            for (field, key, managers) in keys_beyond(entry, now) {
                let is_reported = before.is_some_and(|before| before.traits.keys(field).contains_key(key));
                let is_theirs = match field {
                    Field::Finalizer => !self.is_abandoned(entry, key, managers),
                    _ => self.is_users_key(field, key, managers),
                };
                if is_theirs && !is_reported && !is_churn(field, key, managers) && now.traits.deleting.is_none() {
                    visit(about_key(Verdict::Lost, now, field, key, &format!("{} is gone", set_by(managers))));
                }
            }
        }
    }
}

/// The field managers that do what only controllers do: set finalizers, hold Leases and make owned objects.
fn controllers(snapshot: &Snapshot) -> HashSet<&str> {
    let entries = || snapshot.entries().iter();
    let made = entries().filter(|entry| entry.traits.authors.len() == 1);
    let made = made.filter(|entry| !entry.owners.is_empty() || *entry.resource() == known::LEASES);
    let finalizing = entries().flat_map(|entry| entry.traits.finalizers.values().flatten());
    made.flat_map(|entry| &entry.traits.authors).chain(finalizing).map(String::as_str).collect()
}

fn terminating(entry: &Entry) -> Difference {
    let finalizers = entry.traits.finalizers.keys();
    let held = if finalizers.len() == 0 { String::new() } else { format!(", held by {}", words::few(finalizers)) };
    difference(Verdict::Stuck, entry, format!("it is terminating{held}"))
}

fn made_by(entry: &Entry) -> String {
    match entry.traits.authors.as_slice() {
        _ if entry.traits.annotations.contains_key("helm.sh/hook") => "it is a hook, which Helm does not remove".into(),
        [] => "it is new, and nothing shows who made it".into(),
        authors => format!("it is new, and was written by {}", words::few(authors)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CRD: &str = "customresourcedefinitions.apiextensions.k8s.io/widgets.acme.io";

    /// Each difference as `VERDICT NAME [KEY]`.
    fn compare_with(first: &str, second: Option<&str>, now: &str, users: &Users, ignore: &Ignore) -> Vec<String> {
        let (first, second, now) = (Snapshot::sketch(first), second.map(Snapshot::sketch), Snapshot::sketch(now));
        let mut found = Vec::new();
        Comparison::new(&first, second.as_ref(), &now, users, ignore).for_each(|it| {
            found.push(format!("{} {} {}", it.verdict, it.object.name, it.key.unwrap_or_default()).trim().to_owned());
        });
        found.sort();
        found
    }

    fn compare(first: &str, second: Option<&str>, now: &str) -> Vec<String> {
        compare_with(first, second, now, &Users::default(), &Ignore::default())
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
    fn a_custom_object_in_another_namespace_goes_with_the_users_object_of_its_name() {
        let now = "networks.acme.io/ops/net {authors: [kubectl]}
        attachments.cni.io/team/net {authors: [manager]}
        attachments.cni.io/team/other {authors: [manager]}
        configmaps/team/net {authors: [manager]}";
        assert_eq!(compare("", None, now), ["kept net", "kept net", "leaked net", "leaked other"]);
    }

    #[test]
    fn a_claim_goes_by_its_stateful_set_and_a_volume_by_its_claim() {
        let now = "statefulsets.apps/n/my-db {authors: [kubectl]}
        persistentvolumeclaims/n/data-my-db-0 {uid: abc, authors: [kube-controller-manager]}
        persistentvolumes/pvc-abc {authors: [csi-provisioner]}
        persistentvolumeclaims/n/data-op-0 {authors: [kube-controller-manager]}";
        assert_eq!(compare("", None, now), ["kept data-my-db-0", "kept my-db", "kept pvc-abc", "leaked data-op-0"]);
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
            let (first, now) = (Snapshot::default(), Snapshot::sketch(now));
            Comparison::new(&first, None, &now, &Users::default(), &Ignore::default()).is_settling()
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

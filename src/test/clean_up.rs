//! Removes what the ledger proves the run to have made, and says what is left.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{
    check::Version,
    ledger::{Ledger, namespace_of},
    scene::{Scene, entry_of, live},
    words,
};
use crate::{
    cluster::{Backoff, Cluster, Object, Patch, Result, crd::Crd},
    helm::release::Release,
    inventory::snapshot::{KeyField, Snapshot, SnapshotEntry},
    kubernetes::finalizers,
    plan::{Resource, known},
    report::{Action, Exit, Failure, LISTED, NextStep, ObjectRef, Outcome, words::NAMED},
    verify::keys_beyond,
};

/// A short --timeout is meant for the chart. Pods and namespaces take their time whatever it says.
const LEAST_TIME: Duration = Duration::from_secs(120);
/// The next pass tries again.
const RETRY_BUDGET: Duration = Duration::from_secs(2);

/// What one object needs.
#[derive(Debug, PartialEq)]
enum Change {
    Delete,
    /// Takes off keys of the operator's, or the finalizers of an object that is being deleted.
    Strip(Vec<(KeyField, String)>),
    /// Without its webhook, nothing can list or delete the objects of the CRD.
    DropConversion,
}

/// What stands in the way of other writes goes first, then what would write again, and last what holds the rest.
fn rank(resource: &Resource) -> u8 {
    match resource.as_str() {
        _ if resource.group() == "admissionregistration.k8s.io" => 0,
        known::API_SERVICES => 0,
        _ if resource.is_one_of(&known::WORKLOADS) => 1,
        _ if resource.is_one_of(&known::CONTAINERS) => 3,
        _ => 2,
    }
}

/// The keys that the operator has put on an object which is not the run's, with whether that is proven.
fn operators_keys(ledger: &Ledger, entry: &SnapshotEntry) -> Vec<((KeyField, String), bool)> {
    let bare = SnapshotEntry { traits: Default::default(), ..entry.clone() };
    let before = match ledger.first.same(entry) {
        Some(before) => before,
        // Of another's new object, only a finalizer is in anyone's way.
        None if ledger.first.is_complete(entry.resource()) => &bare,
        None => return Vec::new(),
    };
    let is_old = ledger.first.same(entry).is_some();
    let keys = keys_beyond(entry, before).filter(|key| match key.field {
        KeyField::Finalizer => finalizers::built_in(key.name).is_none(),
        KeyField::Taint => is_old && !key.name.starts_with("node.kubernetes.io/"),
        KeyField::Label | KeyField::Annotation => is_old,
    });
    keys.filter(|key| !key.managers.is_empty() && key.managers.iter().all(|it| ledger.is_operators(it)))
        .map(|key| ((key.field, key.name.to_owned()), key.managers.iter().all(|it| ledger.is_only_operators(it))))
        .collect()
}

/// All that can be done now, in its order. It reads nothing.
fn changes<'a>(ledger: &Ledger, now: &'a Snapshot) -> Vec<(&'a SnapshotEntry, Change)> {
    let goes = |entry: &SnapshotEntry| ledger.has_made(entry) && ledger.stranger_in(now, entry).is_none();
    let mut changes = Vec::new();
    for entry in now.entries() {
        let is_unreadable = *entry.resource() == known::CRDS && !now.is_complete(&Resource::known(&entry.name));
        let change = if !ledger.has_made(entry) {
            Change::Strip(
                operators_keys(ledger, entry).into_iter().filter(|(_, proven)| *proven).map(|it| it.0).collect(),
            )
        } else if is_unreadable {
            Change::DropConversion
        } else if entry.traits.deleting.is_some() {
            let abandoned = entry.traits.finalizers.keys().filter(|name| ledger.is_abandoned(now, entry, name));
            Change::Strip(abandoned.map(|name| (KeyField::Finalizer, name.clone())).collect())
        } else {
            // A namespace takes its contents along, but only after a pause.
            let is_urgent = rank(entry.resource()) == 1 || !entry.traits.finalizers.is_empty();
            let goes_anyway = !is_urgent && namespace_of(now, entry).is_some_and(goes);
            if !goes(entry) || goes_anyway || ledger.needs_no_removal(entry) {
                continue;
            }
            Change::Delete
        };
        if change != Change::Strip(Vec::new()) {
            changes.push((entry, change));
        }
    }
    changes.sort_by_key(|(entry, _)| rank(entry.resource()));
    changes
}

fn without(object: &Object, keys: &[(KeyField, String)]) -> Value {
    let is_one = |field, name: &str| keys.iter().any(|key| key.0 == field && key.1 == name);
    let mut patch = json!({});
    for (field, name) in keys {
        match field {
            KeyField::Label => patch["metadata"]["labels"][name] = Value::Null,
            KeyField::Annotation => patch["metadata"]["annotations"][name] = Value::Null,
            KeyField::Finalizer => {
                let others = object.finalizers().into_iter().filter(|it| !is_one(*field, it));
                patch["metadata"]["finalizers"] = others.collect();
            }
            KeyField::Taint => {
                let taints = object.value["spec"]["taints"].as_array().into_iter().flatten();
                let others = taints.filter(|taint| !is_one(*field, taint["key"].as_str().unwrap_or_default()));
                patch["spec"]["taints"] = others.cloned().collect();
            }
        }
    }
    patch
}

/// Returns whether there was anything to do.
async fn make(cluster: &Cluster, entry: &SnapshotEntry, change: &Change) -> Result<bool> {
    let Some(object) = live(cluster, entry).await? else { return Ok(false) };
    let (action, detail) = match change {
        Change::Delete => {
            cluster.delete_in_background(&object).await?;
            (Action::Deleted, None)
        }
        Change::Strip(keys) => {
            cluster.patch(&object, "strip", Patch::Exact(without(&object, keys))).await?;
            let names: Vec<_> = keys.iter().map(|(_, name)| name.as_str()).collect();
            (if object.is_deleting() { Action::Forced } else { Action::Stripped }, Some(names.join(", ")))
        }
        Change::DropConversion if Crd(&object.value).has_webhook() => {
            let none = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
            cluster.patch(&object, "patch", Patch::Merge(none)).await?;
            (Action::Patched, Some("without its conversion webhook".into()))
        }
        // Nobody can have made an object of a kind that is served at no version.
        Change::DropConversion if Crd(&object.value).served().next().is_none() && !object.is_deleting() => {
            cluster.delete_in_background(&object).await?;
            (Action::Deleted, None)
        }
        Change::DropConversion => return Ok(false),
    };
    cluster.report(action, object.reference(), detail);
    Ok(true)
}

/// What the run has made and can still hope to remove.
fn remaining<'a>(ledger: &'a Ledger, now: &'a Snapshot) -> impl Iterator<Item = &'a SnapshotEntry> {
    ledger.made(now).filter(|entry| !ledger.needs_no_removal(entry) && ledger.stranger_in(now, entry).is_none())
}

impl Scene<'_> {
    /// `installed` is the version whose release is sound, if there is one. No signal stops this.
    pub async fn clean_up(&mut self, installed: Option<&Version<'_>>, next: &mut Vec<NextStep>) -> Outcome {
        let reporter = self.cluster.reporter();
        reporter.note(words::cleaning_up(&self.options.names));
        if let Some(version) = installed
            && let Err(failure) = self.uninstall_in_order(version).await
        {
            reporter.warn(failure.to_string());
        }
        let mut errors = BTreeMap::new();
        let now = self.sweep(&mut errors).await.map_err(|mut failure| {
            failure.push(words::unswept(&self.options.names));
            failure
        })?;
        self.say_what_is_left(&now, &errors, next).await
    }

    /// Lets the operator and the chart's hooks undo what they did, which may be outside the cluster too.
    async fn uninstall_in_order(&mut self, version: &Version<'_>) -> Outcome {
        let release = Release::find(&self.waiting(), &self.options.names.release).await?;
        if release.is_none() || self.unready(version).await?.is_some() {
            return Ok(());
        }
        let now = self.look().await?;
        // A finalizer that came with a sample has no controller to wait for.
        let has_controller = |entry: &SnapshotEntry| {
            entry.traits.finalizers.values().flatten().any(|manager| self.ledger.is_operators(manager))
        };
        let is_awaited = self.samples.iter().filter_map(|it| entry_of(&now, it)).any(has_controller);
        let is_running = self.ledger.made(&now).any(|entry| *entry.resource() == known::PODS);
        let can_finish = is_awaited && is_running && !self.is_interrupted() && self.unwritable_sample().await.is_none();
        let limit = if can_finish { self.options.timeout } else { self.options.quiet };
        self.delete_samples(&self.samples, limit).await?;
        self.check_for_strangers(version, &now).await?;
        version.helm.uninstall(&version.rendering, std::future::pending()).await
    }

    /// Goes in passes, since an operator may make more until its pods are gone. Returns the last snapshot.
    async fn sweep(&mut self, errors: &mut BTreeMap<ObjectRef, String>) -> Outcome<Snapshot> {
        let waiting = self.cluster.within(self.options.timeout.max(LEAST_TIME));
        let cluster = &self.cluster.with_retry_budget(RETRY_BUDGET);
        let progress = cluster.reporter().progress();
        loop {
            let now = self.look().await?;
            let changes = changes(&self.ledger, &now);
            let awaited = remaining(&self.ledger, &now).next().map(SnapshotEntry::reference);
            if (changes.is_empty() && awaited.is_none()) || waiting.is_out_of_time() {
                return Ok(now);
            }
            progress.waiting_for(awaited.map(|it| format!("{it} to go")));
            let mut has_changed = false;
            errors.clear();
            for (entry, change) in &changes {
                match make(cluster, entry, change).await {
                    Ok(is_made) => has_changed |= is_made,
                    Err(error) => _ = errors.insert(entry.reference(), error.to_string()),
                }
            }
            if !has_changed {
                self.await_namespaces(&now).await;
            }
        }
    }

    /// Pauses for a few seconds, or until the run's namespaces are gone, which is cheaper to ask than a snapshot.
    async fn await_namespaces(&self, now: &Snapshot) {
        let pause = self.cluster.within(Duration::from_secs(4));
        let mut backoff = Backoff::up_to(Duration::from_millis(500));
        let is_going = |it: &&SnapshotEntry| *it.resource() == known::NAMESPACES && it.traits.deleting.is_some();
        for namespace in self.ledger.made(now).filter(is_going) {
            while matches!(live(self.cluster, namespace).await, Ok(Some(_))) && backoff.pause(&pause).await {}
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }

    async fn say_what_is_left(
        &self,
        now: &Snapshot,
        errors: &BTreeMap<ObjectRef, String>,
        next: &mut Vec<NextStep>,
    ) -> Outcome {
        let (ledger, reporter) = (&self.ledger, self.cluster.reporter());
        let mut unproven: Vec<_> = ledger.unknown(now).map(|entry| entry.reference().to_string()).collect();
        for entry in now.entries().iter().filter(|entry| !ledger.has_made(entry)) {
            let keys = operators_keys(ledger, entry).into_iter().filter(|(_, is_proven)| !is_proven);
            unproven
                .extend(keys.map(|((field, key), _)| format!("the {} {key} on {}", field.noun(), entry.reference())));
        }
        reporter.warn_of_each(unproven.iter().take(LISTED).map(|what| words::unproven(what)));

        let mut failure = Failure::none(Exit::NotDone);
        for entry in ledger.made(now).filter(|entry| !ledger.needs_no_removal(entry)) {
            let object = entry.reference();
            if failure.count() < NAMED {
                let arguments = [vec!["delete".to_owned()], object.arguments()].concat();
                let command = self.cluster.commands().spell("kubectl", &arguments);
                next.push(NextStep { to: words::DELETE_LEFT.into(), command });
            }
            failure.push(match (ledger.stranger_in(now, entry), errors.get(&object)) {
                (Some(stranger), _) => words::spared(object, &stranger.reference()),
                (None, Some(error)) => words::left(object, error),
                (None, None) => words::left(object, "it has not gone in time"),
            });
        }
        for (entry, _) in changes(ledger, now).iter().filter(|(entry, _)| !ledger.has_made(entry)) {
            failure.push(words::left(entry.reference(), "it still has keys that the operator has set"));
        }
        if let Some(stuck) = remaining(ledger, now).find(|entry| entry.traits.deleting.is_some()) {
            self.explain(&stuck.reference()).await;
        }
        failure.into_outcome()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{inventory::snapshot::Uid, test::names::Names};

    const CRD: &str =
        "customresourcedefinitions.apiextensions.k8s.io/widgets.acme.io {authors: [helm], release: n/rel}";
    const DELETING: &str = "deleting: '1970-01-01T00:00:00Z'";

    fn planned(first: &str, now: &str) -> Vec<String> {
        let mut ledger = Ledger::new(Snapshot::sketch(first), Names::of("n", "rel"), Default::default());
        ["n", "team", "sample"].into_iter().for_each(|uid| ledger.add(Uid::of(uid)));
        let now =
            Snapshot::sketch(&format!("namespaces/n\nleases.coordination.k8s.io/n/own {{authors: [acme]}}\n{now}"));
        ledger.observe(&now);
        changes(&ledger, &now).iter().map(|(entry, change)| format!("{} {change:?}", entry.name)).collect()
    }

    #[test]
    fn a_crd_or_a_namespace_stays_while_it_holds_anothers_object() {
        let now = format!("{CRD}\nnamespaces/team\nwidgets.acme.io/team/sample");
        assert_eq!(planned("nodes/a", &now), ["widgets.acme.io Delete", "n Delete", "team Delete"]);
        let shared =
            format!("{now}\nwidgets.acme.io/team/guest {{authors: [kubectl], finalizers: {{a.io/f: [acme]}}}}");
        assert_eq!(
            planned("nodes/a", &shared),
            [r#"guest Strip([(Finalizer, "a.io/f")])"#, "sample Delete", "n Delete"]
        );
    }

    #[test]
    fn an_owner_stays_once_it_has_adopted_an_older_object() {
        let now = "statefulsets.apps/old/db {authors: [helm], release: n/rel}\npersistentvolumeclaims/old/data";
        assert_eq!(planned("persistentvolumeclaims/old/data", now), ["db Delete", "n Delete"]);
        assert_eq!(planned("persistentvolumeclaims/old/data", &format!("{now} {{owners: [db]}}")), ["n Delete"]);
    }

    #[test]
    fn a_crd_whose_objects_cannot_be_listed_is_not_deleted_unseen() {
        let now = format!("{CRD}\n? widgets.acme.io");
        assert_eq!(planned("nodes/a", &now), ["widgets.acme.io DropConversion", "n Delete"]);
    }

    #[test]
    fn no_finalizer_is_forced_whose_controller_is_still_there() {
        let finalizers = "{a.io/f: [acme], b.io/f: [backup], kubernetes.io/pvc-protection: []}";
        let now = format!("persistentvolumeclaims/n/data {{{DELETING}, finalizers: {finalizers}}}");
        let expected = [r#"data Strip([(Finalizer, "a.io/f")])"#, "n Delete"];
        assert_eq!(planned("secrets/m/old {authors: [backup]}", &now), expected);
    }

    #[test]
    fn an_older_object_loses_only_the_keys_that_the_operator_has_added() {
        let now = "nodes/a {labels: {old: [acme], new: [acme], theirs: [kubectl], both: [acme, kubectl]}}";
        assert_eq!(planned("nodes/a {labels: {old: [kubelet]}}", now), [r#"a Strip([(Label, "new")])"#, "n Delete"]);
    }
}

//! How long a restored parent waits for a dependent that the backup tool has yet to bring.
//!
//! Such a tool skips what exists, so a dependent that was made afresh would keep the saved one out.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::ParentRule;
use crate::{
    cluster::{Cluster, Notice, Object, Patch, Result},
    plan::{Manifest, Resource, known, template},
    report::ObjectRef,
};

/// For a dependent that loses nothing by being made afresh.
const SHORT_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Over,
    For(Duration),
    Unlimited,
}

/// The restore of one parent, while it is not known to be finished.
pub struct Restore {
    elapsed: Duration,
    /// The entry's `restoreWait`.
    limit: Option<Duration>,
}

impl Restore {
    pub fn of(rule: &ParentRule, parent: &Object, now: Timestamp) -> Option<Self> {
        let is_restored = rule.lineage(parent).is_some_and(|lineage| lineage.shows_restore(parent));
        // The mark holds the UID, so that it says nothing of the next restored copy.
        let is_finished = parent.annotation(&rule.restored_key()) == Some(parent.uid());
        if !is_restored || is_finished {
            return None;
        }
        let elapsed = parent.created().and_then(|created| now.duration_since(created).try_into().ok());
        Some(Self { elapsed: elapsed.unwrap_or_default(), limit: rule.parent.restore_wait.map(|wait| wait.0) })
    }

    /// What is left of the wait that has a limit.
    pub fn time_left(&self) -> Option<Duration> {
        self.limit.unwrap_or(SHORT_WAIT).checked_sub(self.elapsed)
    }

    /// For the dependent that `manifest` stands for, which is a `resource`.
    pub fn wait_for(&self, manifest: &Manifest, resource: &Resource) -> Wait {
        // Nothing shows whether a custom object stands for data.
        let may_hold_data = resource.is_one_of(&known::DATA_HOLDERS) || resource.is_custom();
        // No backup has an object that is named after the parent's new UID.
        let may_be_saved = !manifest.name().contains(template::UID);
        if self.limit.is_none() && may_hold_data && may_be_saved {
            return Wait::Unlimited;
        }
        self.time_left().map_or(Wait::Over, Wait::For)
    }
}

/// Notes on `parent` that no more is to come, so that a dependent which is deleted later is repaired.
pub async fn finish(cluster: &Cluster, rule: &ParentRule, parent: &Object) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {rule.restored_key(): parent.uid()}}});
    cluster.patch(parent, "mark", Patch::Merge(patch)).await
}

/// Says in the log and on `parent` that it waits for `missing` without a limit, and how to go on.
pub async fn announce(cluster: &Cluster, rule: &ParentRule, parent: &Object, missing: &[ObjectRef]) {
    // An Event is cut short, and the command at its end has to fit.
    let missing = match missing {
        [] => return,
        [only] => only.to_string(),
        [first, rest @ ..] => format!("{first} and {} more", rest.len()),
    };
    let mut arguments = vec!["annotate".to_owned()];
    arguments.extend(parent.reference().arguments());
    arguments.extend(["--overwrite".to_owned(), format!("{}={}", rule.restored_key(), parent.uid())]);
    let message = format!(
        "{} is back from a backup, and waits for {missing}. A restore would skip what is made afresh. \
         If the backup has no more to bring, run: {}",
        parent.reference(),
        cluster.commands().spell("kubectl", &arguments)
    );
    if cluster.reporter().warn(&message) {
        cluster.announce(parent, Notice::Warning, "AwaitingRestore", &message).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_bring_data_back_is_waited_for_without_a_limit() {
        let seconds = Duration::from_secs;
        for (resource, name, limit, elapsed, expected) in [
            ("secrets", "a", None, 86_400, Wait::Unlimited),
            ("persistentvolumeclaims", "a", None, 86_400, Wait::Unlimited),
            ("volumes.acme.io", "a", None, 86_400, Wait::Unlimited),
            ("secrets", "a", Some(100), 70, Wait::For(seconds(30))),
            ("secrets", "a", Some(100), 101, Wait::Over),
            ("secrets", template::UID, None, 61, Wait::Over),
            ("deployments.apps", "a", None, 20, Wait::For(seconds(40))),
            ("deployments.apps", "a", None, 61, Wait::Over),
        ] {
            let manifest = json!({"apiVersion": "v1", "kind": "Any", "metadata": {"name": name}});
            let restore = Restore { elapsed: seconds(elapsed), limit: limit.map(seconds) };
            let wait = restore.wait_for(&Manifest::try_from(manifest).unwrap(), &Resource::known(resource));
            assert_eq!(wait, expected, "{resource}/{name} after {elapsed} s");
        }
    }
}

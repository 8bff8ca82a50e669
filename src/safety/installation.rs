//! How far a release has come, and what is still its own. All of it is pure.

use std::collections::BTreeSet;

use super::{argo_cd, proof};
use crate::{
    cluster::{Bounds, Object},
    record::Installed,
};

/// On the plan's ConfigMap, where the chart has the hooks that show an install to have finished.
const TRACKED_ANNOTATION: &str = "bookend.dev/tracks-install";
/// The key of the marker that says whether an earlier revision has finished.
pub const FINISHED_BEFORE_KEY: &str = "finishedBefore";

/// What the cluster shows. Each object is `None` where it is not there.
#[derive(Default)]
pub struct Installation {
    pub plan: Option<Object>,
    /// The install hook's ServiceAccount, which Helm creates before the plan's ConfigMap.
    pub account: Option<Object>,
    /// What the install hook leaves, and the chart's last hook removes.
    pub marker: Option<Object>,
    pub installed: Option<Installed>,
    /// Those of the plan's namespace.
    pub workloads: Vec<Object>,
}

/// Whether Helm or Argo CD has installed this plan's ConfigMap. Both run hooks, and mark what is theirs.
pub fn has_a_known_installer(plan: &Object) -> bool {
    plan.helm_release().is_some() || proof::is_synced_by_argo_cd(plan)
}

/// Whether the installer of this plan's ConfigMap runs the hooks that show an install to have finished.
pub fn is_tracked(plan: &Object) -> bool {
    plan.annotation(TRACKED_ANNOTATION) == Some("true") && has_a_known_installer(plan)
}

/// Another release may have made it anew, so the UID would not do.
fn address(workload: &Object) -> String {
    format!("{}/{}", workload.api.resource, workload.name())
}

impl Installation {
    fn installed(&self) -> Option<&Installed> {
        let plan = self.plan.as_ref()?;
        self.installed.as_ref().filter(|it| plan.uid() == it.config_map || proof::is_a_copy(plan, &["f:data"]))
    }

    fn finished_before(&self) -> Option<bool> {
        Some(self.marker.as_ref()?.value["data"][FINISHED_BEFORE_KEY].as_str()? == "true")
    }

    pub fn has_ever_finished(&self) -> bool {
        self.installed().is_some() && self.finished_before() != Some(false)
    }

    /// Whether `revision` is not known to have finished.
    pub fn may_have_failed(&self, revision: Option<&str>) -> bool {
        self.installed().is_none_or(|it| it.revision.as_deref() != revision) || self.finished_before().is_some()
    }

    /// The workloads that came with the plan's ConfigMap, and are still of the same installation.
    pub fn own_workloads(&self) -> impl Iterator<Item = &Object> {
        let is_same = |plan: &Object, workload: &Object| {
            if proof::is_synced_by_argo_cd(plan) {
                argo_cd::application(plan).is_some_and(|it| Some(it) == argo_cd::application(workload))
            } else {
                plan.helm_release().is_some_and(|it| Some(it) == workload.helm_release())
            }
        };
        self.workloads.iter().filter(move |workload| self.plan.as_ref().is_some_and(|plan| is_same(plan, workload)))
    }

    /// The workloads to put on the record. If the release has none left, the earlier ones stay there.
    /// It would otherwise pass for a companion release, which may act on another's operator.
    pub fn workloads_to_remember(&self) -> BTreeSet<String> {
        let own: BTreeSet<_> = self.own_workloads().map(address).collect();
        self.installed().filter(|_| own.is_empty()).map_or(own, |installed| installed.workloads.clone())
    }

    /// Why the operator is no longer that of `release`, if it is not.
    pub fn taken_over(&self, release: Option<&str>) -> Option<String> {
        let plan = self.plan.as_ref()?;
        let ours = plan.helm_release().map(|(name, namespace)| (release.unwrap_or(name), namespace))?;
        let was_ours =
            |it: &&Object| self.installed().is_some_and(|installed| installed.workloads.contains(&address(it)));
        [plan].into_iter().chain(self.workloads.iter().filter(was_ours)).find_map(|object| {
            let (name, namespace) = object.helm_release().filter(|theirs| *theirs != ours)?;
            Some(format!("{} has passed to the release {namespace}/{name}", object.reference()))
        })
    }

    /// Whether Argo CD is told to keep the installation, object by object.
    pub fn outlives_its_application(&self) -> bool {
        let mut workloads = self.own_workloads().peekable();
        self.plan.as_ref().is_some_and(Object::outlives_its_application)
            || (workloads.peek().is_some() && workloads.all(Object::outlives_its_application))
    }

    pub fn bounds(&self, namespace: &str) -> Bounds {
        let began = match &self.plan {
            Some(plan) => Some(plan).filter(|plan| is_tracked(plan) && !self.has_ever_finished()),
            None => self.account.as_ref(),
        };
        let has_an_operator =
            self.installed().is_some_and(|it| !it.workloads.is_empty()) || self.own_workloads().next().is_some();
        let release = self.plan.as_ref().and_then(Object::helm_release).filter(|_| has_an_operator);
        Bounds {
            unfinished_since: began.and_then(Object::created),
            release: release.map(|(name, namespace)| (name.into(), namespace.into())),
            namespace: namespace.into(),
            is_argo_cds: self.plan.as_ref().is_some_and(proof::is_synced_by_argo_cd),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_release(uid: &str, release: &str) -> Object {
        let annotations = format!(
            "meta.helm.sh/release-name: {release}, meta.helm.sh/release-namespace: ns, {TRACKED_ANNOTATION}: 'true'"
        );
        let created = "creationTimestamp: '2026-01-01T00:00:00Z'";
        Object::example(
            "any",
            &format!("metadata: {{uid: {uid}, name: {uid}, {created}, annotations: {{{annotations}}}}}"),
        )
    }

    fn installed(config_map: &str) -> Installation {
        let (revision, workloads) = (Some("2".into()), ["any/operator".into()].into());
        let installed = Some(Installed { config_map: config_map.into(), revision, workloads });
        Installation { plan: Some(of_release("plan", "a")), installed, ..Installation::default() }
    }

    #[test]
    fn an_install_has_finished_once_its_hook_has_run_and_its_marker_has_gone() {
        let mut restored = of_release("plan", "a");
        restored.value["metadata"]["labels"] = serde_json::json!({"velero.io/restore-name": "r"});
        let marked = |before: bool| Installation {
            marker: Some(Object::example("any", &format!("data: {{{FINISHED_BEFORE_KEY}: '{before}'}}"))),
            ..installed("plan")
        };
        for (scene, installation, is_bounded, has_finished) in [
            ("no hook has run", Installation { installed: None, ..installed("") }, true, false),
            ("an earlier installation's record", installed("another"), true, false),
            ("a later hook failed", marked(false), true, false),
            ("an upgrade failed", marked(true), false, false),
            ("restored from a backup", Installation { plan: Some(restored), ..installed("another") }, false, true),
            ("all is well", installed("plan"), false, true),
        ] {
            let seen = (installation.bounds("ns").unfinished_since.is_some(), !installation.may_have_failed(Some("2")));
            assert_eq!(seen, (is_bounded, has_finished), "{scene}");
            assert!(installation.may_have_failed(Some("3")));
        }
    }

    #[test]
    fn only_what_was_the_releases_own_can_be_taken_over() {
        for (workload, owner, release, expected) in [
            ("operator", "a", "a", false),
            ("operator", "b", "a", true),
            ("neighbour", "b", "a", false),
            ("operator", "a", "b", true),
        ] {
            let installation = Installation { workloads: vec![of_release(workload, owner)], ..installed("plan") };
            assert_eq!(installation.taken_over(Some(release)).is_some(), expected, "{workload} {owner} {release}");
        }
    }
}

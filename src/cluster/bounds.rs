//! The objects that a run leaves alone, whatever its plan selects. All of it is pure.

use jiff::Timestamp;

use super::Object;
use crate::{
    plan::names::{HELM_POLICY_ANNOTATION, PLAN_LABEL},
    report::Action,
};

const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// By default there are none.
#[derive(Debug, Default)]
pub struct Bounds {
    /// When the release began, if it has never finished installing.
    pub unfinished_since: Option<Timestamp>,
    /// Its name and namespace, if it has an operator of its own. A companion acts on another's objects.
    pub release: Option<(String, String)>,
    /// The plan's namespace.
    pub namespace: String,
    pub is_argo_cds: bool,
}

impl Object {
    /// Whether Argo CD is told to leave it when its Application is deleted. Unlike Helm, it takes only `keep` as written.
    pub fn outlives_its_application(&self) -> bool {
        self.refuses_argo_cd_deletion() || self.annotation(HELM_POLICY_ANNOTATION) == Some("keep")
    }

    fn refuses_argo_cd_deletion(&self) -> bool {
        self.annotation(SYNC_OPTIONS).is_some_and(|options| options.split(',').any(|it| it.trim() == "Delete=false"))
    }
}

impl Bounds {
    /// The warning, if `object` is to be spared `action`. Waiting for it to go counts as deleting it.
    pub fn spare(&self, action: Action, object: &Object) -> Option<String> {
        let resource = &object.api.resource;
        let ends = matches!(action, Action::Deleted | Action::Forced | Action::Stopped);
        if self.unfinished_since.is_some_and(|since| was_there_before(since, action, object)) {
            return Some(format!(
                "{resource} that are older than this release are left alone, since it never finished installing"
            ));
        }
        // Users' own releases have custom objects and Services that a teardown is there to drain.
        let is_plumbing = || !resource.is_custom() && object.namespace().is_none_or(|it| it == self.namespace);
        if let Some((ours, (name, namespace))) = self.release.as_ref().zip(object.helm_release())
            && (name, namespace) != (&*ours.0, &*ours.1)
            && ((ends && is_plumbing()) || matches!(action, Action::Stopped | Action::Disarmed))
        {
            return Some(format!("{} is left alone: it is of the release {namespace}/{name}", object.reference()));
        }
        (self.is_argo_cds && ends && object.refuses_argo_cd_deletion())
            .then(|| format!("{} is left alone: it has the sync option Delete=false", object.reference()))
    }
}

fn was_there_before(since: Timestamp, action: Action, object: &Object) -> bool {
    // Times are cut to the second, and Helm creates much of a release within one.
    let is_installed = object.helm_release().is_some() || object.label(PLAN_LABEL).is_some();
    let is_older = object.created().is_none_or(|created| created < since || (created == since && !is_installed));
    let was_marked = |pointer: &str| {
        let mut times = object.writes_of(pointer).into_iter().filter_map(|it| it["time"].as_str()?.parse().ok());
        times.any(|time: Timestamp| time >= since) && !object.is_deleting()
    };
    match action {
        Action::Deleted | Action::Forced | Action::Stopped | Action::Disarmed | Action::Patched => is_older,
        // The release's operator may have put a finalizer or a label on it.
        Action::Released => is_older && !was_marked("/f:metadata/f:finalizers"),
        Action::Stripped => is_older && !was_marked(""),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDGETS: &str = "widgets.acme.io";

    fn spares(bounds: &Bounds, action: Action, resource: &str, metadata: &str) -> bool {
        bounds.spare(action, &Object::example(resource, &format!("metadata: {{{metadata}}}"))).is_some()
    }

    #[test]
    fn an_unfinished_release_takes_back_only_what_it_may_have_done() {
        let bounds = Bounds { unfinished_since: "2026-01-01T00:00:05Z".parse().ok(), ..Bounds::default() };
        let written = "managedFields: [{time: '2026-01-01T00:00:07Z', fieldsV1: {'f:metadata': {'f:finalizers': {}}}}]";
        for (second, more, action, expected) in [
            (4, "", Action::Deleted, true),
            (5, "", Action::Deleted, true),
            (5, "labels: {bookend.dev/plan: a}", Action::Deleted, false),
            (4, "labels: {bookend.dev/plan: a}", Action::Deleted, true),
            (6, "", Action::Deleted, false),
            (4, written, Action::Patched, true),
            (4, "", Action::Released, true),
            (4, written, Action::Released, false),
            (4, &format!("{written}, deletionTimestamp: x"), Action::Released, true),
            (4, &written.replace("finalizers", "labels"), Action::Released, true),
            (4, &written.replace("finalizers", "labels"), Action::Stripped, false),
            (4, "", Action::Restored, false),
        ] {
            let metadata = format!("creationTimestamp: '2026-01-01T00:00:0{second}Z', {more}");
            assert_eq!(spares(&bounds, action, WIDGETS, &metadata), expected, "{action:?} {metadata}");
        }
    }

    #[test]
    fn another_release_keeps_its_plumbing_and_its_custom_objects_are_drained() {
        let bounds = Bounds { release: Some(("a".into(), "n".into())), namespace: "n".into(), ..Bounds::default() };
        for (resource, namespace, release, action, expected) in [
            ("deployments.apps", "n", "a", Action::Stopped, false),
            ("deployments.apps", "m", "b", Action::Stopped, true),
            ("configmaps", "n", "b", Action::Deleted, true),
            ("services", "m", "b", Action::Deleted, false),
            (WIDGETS, "n", "b", Action::Deleted, false),
        ] {
            let annotations = format!("meta.helm.sh/release-name: {release}, meta.helm.sh/release-namespace: 'n'");
            let metadata = format!("namespace: '{namespace}', annotations: {{{annotations}}}");
            assert_eq!(spares(&bounds, action, resource, &metadata), expected, "{resource} {metadata}");
            assert!(!spares(&Bounds::default(), action, resource, &metadata));
        }
    }

    #[test]
    fn a_webhook_that_argo_cd_keeps_is_still_disarmed() {
        let bounds = Bounds { is_argo_cds: true, ..Bounds::default() };
        let kept = format!("annotations: {{{SYNC_OPTIONS}: 'Prune=false, Delete=false'}}");
        let spared = [Action::Deleted, Action::Disarmed].map(|action| spares(&bounds, action, "any", &kept));
        assert_eq!(spared, [true, false]);
        assert!(!spares(&Bounds::default(), Action::Deleted, "any", &kept));
    }
}

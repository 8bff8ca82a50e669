//! Whether the deletion of an Argo CD Application is meant to take its objects. All of it is pure.
//!
//! Argo CD runs PreDelete hooks first, and only then looks at what would keep the objects.

use jiff::Timestamp;
use serde_json::Value;

use super::proof::{ARGO_HOOK, Proof};
use crate::{
    cluster::Object,
    plan::names::HELM_HOOK,
    report::{Exit, Failure, Outcome, Problem},
};

const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";
const PRE_DELETE: &str = "pre-delete-finalizer.argocd.argoproj.io";
const APPROVED: &str = "argocd.argoproj.io/deletion-approved";

/// The namespace, if it is given, and the name of the Application that `object` belongs to.
pub fn application(object: &Object) -> Option<(Option<&str>, &str)> {
    let tracked = object.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
    let name = tracked.or(object.label("argocd.argoproj.io/instance")).or(object.label("app.kubernetes.io/instance"))?;
    Some(name.split_once('_').map_or((None, name), |(namespace, name)| (Some(namespace), name)))
}

/// The other Application that tracks the plan's ConfigMap now, and not that of `job`.
pub fn successor<'a>(plan: &'a Object, job: &Object) -> Option<&'a str> {
    application(plan).filter(|theirs| application(job).is_some_and(|ours| ours != *theirs)).map(|(_, name)| name)
}

/// What the Applications called `name` show. There is none when Argo CD runs in another cluster.
/// A deletion that has yet to be confirmed is refused, so that Argo CD asks again.
pub fn deletion_of(name: &str, applications: &[Object]) -> Outcome<Proof> {
    if applications.is_empty() {
        return Ok(Proof::Unseen(format!("the Argo CD Application {name} is not in this cluster")));
    }
    let deleting: Vec<_> = applications.iter().filter(|it| it.is_deleting() && has_finalizer(it, PRE_DELETE)).collect();
    if deleting.is_empty() {
        return Ok(Proof::Stays(format!("the Argo CD Application {name} is not being deleted")));
    }
    if deleting.iter().any(|it| keeps_its_objects(it)) {
        return Ok(Proof::NoUninstall("the Argo CD Application is being deleted without its objects".into()));
    }
    if let Some(waiting) = deleting.iter().find(|it| awaits_confirmation(it)) {
        let problem = Problem::about(waiting.reference(), "its deletion has not been confirmed");
        let advice = format!("Confirm it with `argocd app confirm-deletion {}`.", waiting.name());
        return Err(Failure::new(Exit::Refused, problem.advise(advice)));
    }
    Ok(Proof::Uninstall)
}

/// Whether `other` is a PreDelete hook of the same Application as `job`, which Helm would have run first.
pub fn comes_before(other: &Object, job: &Object) -> bool {
    let weight = |it: &Object| {
        let text = it.annotation("argocd.argoproj.io/sync-wave").or(it.annotation("helm.sh/hook-weight"));
        text.and_then(|text| text.trim().parse::<i64>().ok()).unwrap_or_default()
    };
    let has = |key, phase| other.annotation(key).is_some_and(|list| list.split(',').any(|it| it.trim() == phase));
    (has(HELM_HOOK, "pre-delete") || has(ARGO_HOOK, "PreDelete"))
        && application(other) == application(job)
        && weight(other) < weight(job)
}

fn has_finalizer(application: &Object, prefix: &str) -> bool {
    application.finalizers().iter().any(|name| name.starts_with(prefix))
}

fn list<'a>(application: &'a Object, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    application.value.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

fn keeps_its_objects(application: &Object) -> bool {
    !has_finalizer(application, CASCADE)
        || list(application, "/spec/syncPolicy/syncOptions").any(|option| option == "Delete=false")
}

/// Argo CD deletes no CRD with an Application, so it waits for no word on one.
fn awaits_confirmation(application: &Object) -> bool {
    let asks = |it: &Value| it["requiresDeletionConfirmation"] == true && it["kind"] != "CustomResourceDefinition";
    let approved = application.annotation(APPROVED).and_then(|time| time.parse::<Timestamp>().ok());
    list(application, "/status/resources").any(asks) && approved < application.deletion_timestamp()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deleted(changes: &Value) -> Object {
        let metadata = json!({"deletionTimestamp": "2026-01-02T00:00:00Z", "finalizers": [CASCADE, PRE_DELETE]});
        let mut application = json!({"metadata": metadata});
        json_patch::merge(&mut application, changes);
        Object::example("applications.argoproj.io", &application.to_string())
    }

    #[test]
    fn only_a_deletion_that_takes_the_objects_is_an_uninstall() {
        let asking = |kind: &str, approved: &str| {
            let resources = json!([{"kind": kind, "requiresDeletionConfirmation": true}]);
            json!({"metadata": {"annotations": {APPROVED: approved}}, "status": {"resources": resources}})
        };
        for (changes, expected) in [
            (json!({}), "Uninstall"),
            (json!({"metadata": {"deletionTimestamp": null}}), "Stays"),
            (json!({"metadata": {"finalizers": [PRE_DELETE]}}), "NoUninstall"),
            (json!({"spec": {"syncPolicy": {"syncOptions": ["Prune=false"]}}}), "Uninstall"),
            (json!({"spec": {"syncPolicy": {"syncOptions": ["Delete=false"]}}}), "NoUninstall"),
            (asking("Deployment", ""), "Refused"),
            (asking("Deployment", "2026-01-01T00:00:00Z"), "Refused"),
            (asking("Deployment", "2026-01-02T00:00:00Z"), "Uninstall"),
            (asking("CustomResourceDefinition", ""), "Uninstall"),
        ] {
            let verdict = match deletion_of("a", &[deleted(&changes)]) {
                Ok(proof) => format!("{proof:?}"),
                Err(failure) => format!("{:?}", failure.exit),
            };
            assert!(verdict.starts_with(expected), "{changes}: {verdict}");
        }
        assert!(matches!(deletion_of("a", &[]), Ok(Proof::Unseen(_))));
    }
}

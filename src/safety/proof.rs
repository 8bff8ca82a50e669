//! Whether an uninstall started the teardown's Job. All of it is pure.
//!
//! A tool that does not know Helm's hooks creates the Job at install, like any other object. What
//! tells the cases apart is who wrote which object, as the API server notes in `managedFields`.

use crate::{
    cluster::Object,
    kubernetes::{
        conditions,
        managed_fields::{self, Write},
    },
    plan::{
        installers::{Installer, installer, is_helm},
        names::{HELM_HOOK, HELM_RELEASE_ANNOTATION},
    },
};

/// On the plan's ConfigMap: the field managers that create the Job only to uninstall.
pub const UNINSTALLERS_ANNOTATION: &str = "bookend.dev/uninstallers";
/// The key that the witness has when `install` left it, and lacks when it is created as a hook.
pub const WITNESS_KEY: &str = "about";

pub const ARGO_HOOK: &str = "argocd.argoproj.io/hook";

/// What the cluster shows. Each object is `None` where it is not there or cannot be read.
#[derive(Default)]
pub struct JobEvidence {
    pub job: Option<Object>,
    pub install_job: Option<Object>,
    pub plan: Option<Object>,
    pub record: Option<Object>,
    pub witness: Option<Object>,
    /// The UID that the witness had when `install` left it.
    pub witness_uid: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Proof {
    Uninstall,
    /// Its PreDelete phase, which also runs when the objects are meant to stay.
    ArgoCd,
    /// With the reason.
    NoUninstall(String),
    /// The installer means the release to go on, though Helm may be about to delete its objects.
    Stays(String),
    /// The installer's own object would tell, and cannot be seen.
    Unseen(String),
    Unknown(String),
}

/// The field manager that created `job`.
pub fn creator(job: &Object) -> Option<&str> {
    managed_fields::writers(job, &["f:spec", "f:template", "f:spec", "f:containers"]).first().copied()
}

fn wrote_data(manager: &str, config_map: Option<&Object>) -> bool {
    config_map.is_some_and(|it| managed_fields::writers(it, &["f:data"]).contains(&manager))
}

fn wrote_annotation(manager: &str, object: Option<&Object>, key: &str) -> bool {
    object
        .is_some_and(|it| managed_fields::history_of_annotation(it, key).iter().any(|write| write.manager() == manager))
}

/// Whether Argo CD has applied the plan's ConfigMap, in which case Helm's commands are of no use.
pub fn is_synced_by_argo_cd(plan: &Object) -> bool {
    managed_fields::writers(plan, &["f:data"]).into_iter().any(|manager| installer(manager) == Some(Installer::ArgoCd))
}

/// Whether a backup tool has labelled `object`, or put back `managedFields` of `path` from before its time.
pub fn is_a_copy(object: &Object, path: &[&str]) -> bool {
    // On an original, only admission lies between the write's time and the creation, and it takes at most a minute.
    let written = managed_fields::history(object, path).first().and_then(|write| write.time());
    written.zip(object.created()).is_some_and(|(written, created)| created.duration_since(written).as_secs() > 60)
        || object.label("velero.io/restore-name").is_some()
}

/// The creator of the prepare hook's `job`, if it made that along with the release and not before it.
pub fn blind_creator<'a>(job: &'a Object, plan: Option<&Object>) -> Option<&'a str> {
    let is_helms = plan.is_some_and(|plan| plan.annotation(HELM_RELEASE_ANNOTATION).is_some());
    let runs_hooks = |creator: &str| matches!(installer(creator), Some(Installer::ArgoCd | Installer::Helm));
    creator(job).filter(|creator| {
        installer(creator) == Some(Installer::BlindToHooks)
            || job.label("velero.io/restore-name").is_some()
            || (!runs_hooks(creator) && !is_helms && wrote_data(creator, plan))
    })
}

impl JobEvidence {
    pub fn weigh(&self) -> Proof {
        let Some(job) = &self.job else { return Proof::Unknown("its own Job is not there".into()) };
        let Some(creator) = creator(job) else { return Proof::Unknown("its Job does not say who created it".into()) };
        let no = |what: &str| Proof::NoUninstall(format!("this Job was created by {creator}, {what}"));
        let is_hook = job.annotation(HELM_HOOK) == Some("pre-delete");
        if installer(creator) == Some(Installer::ArgoCd) {
            // With any other hook annotation of its own, Argo CD may create the Job in a sync too.
            let is_pre_delete = job.annotation(ARGO_HOOK).map_or(is_hook, |hook| hook == "PreDelete");
            return if is_pre_delete { Proof::ArgoCd } else { no("as part of a sync") };
        }
        if self.is_vouched_for() {
            return Proof::Uninstall;
        }
        if !is_hook || job.annotation(HELM_RELEASE_ANNOTATION).is_some() {
            return no("as an ordinary object");
        }
        if installer(creator) == Some(Installer::BlindToHooks) {
            return no("which does not know Helm hooks");
        }
        if self.is_restored(job, creator) {
            return no("and is a copy from a backup");
        }
        if self.has_kept_the_witness(creator) {
            return no("which has written into an object that Helm would have replaced");
        }
        let witnessed = self.has_replaced_the_witness(creator);
        let with_install = self.has_run_the_install(creator);
        if self.may_be_helm(creator) {
            let has_installed = wrote_annotation(creator, self.plan.as_ref(), HELM_RELEASE_ANNOTATION);
            if has_installed || is_helm(creator) || (witnessed && !with_install) {
                return Proof::Uninstall;
            }
        }
        if !witnessed && with_install {
            return no("along with the objects of an install");
        }
        Proof::Unknown(format!("this Job was created by {creator}, which is not known to be Helm or Argo CD"))
    }

    /// Whether an admin has said that the Job's creator makes it only to uninstall.
    pub fn is_vouched_for(&self) -> bool {
        let named = self.plan.iter().filter_map(|plan| plan.annotation(UNINSTALLERS_ANNOTATION));
        let creator = self.job.as_ref().and_then(creator);
        named.flat_map(|list| list.split(',')).any(|manager| Some(manager.trim()) == creator)
    }

    /// Helm annotates what it installs, and its every server-side apply has the annotation. A first
    /// install that failed may not have got as far as the ConfigMap.
    fn may_be_helm(&self, creator: &str) -> bool {
        let Some(plan) = &self.plan else { return true };
        let applied = |writes: Vec<Write<'_>>| writes.iter().any(|it| it.manager() == creator && it.is_apply());
        let has_applied_data = applied(managed_fields::history(plan, &["f:data"]));
        let has_applied_annotation = applied(managed_fields::history_of_annotation(plan, HELM_RELEASE_ANNOTATION));
        plan.annotation(HELM_RELEASE_ANNOTATION).is_some() && (!has_applied_data || has_applied_annotation)
    }

    /// A backup tool writes the record too.
    fn is_restored(&self, job: &Object, creator: &str) -> bool {
        is_a_copy(job, &["f:spec", "f:template"]) || wrote_data(creator, self.record.as_ref())
    }

    /// A tool that runs hooks deletes an object that has a hook's name before it creates the hook.
    /// Any other leaves that object, or writes into it.
    fn has_replaced_the_witness(&self, creator: &str) -> bool {
        let Some((witness, uid)) = self.witness.as_ref().zip(self.witness_uid.as_ref()) else { return false };
        witness.uid() != uid
            && witness.value["data"][WITNESS_KEY].is_null()
            && wrote_annotation(creator, Some(witness), HELM_HOOK)
    }

    fn has_kept_the_witness(&self, creator: &str) -> bool {
        let kept = self.witness.as_ref().filter(|witness| Some(witness.uid()) == self.witness_uid.as_deref());
        wrote_annotation(creator, kept, HELM_HOOK)
    }

    /// A tool that runs hooks has finished with the install's Job, and left it only if it failed.
    fn has_run_the_install(&self, manager: &str) -> bool {
        self.install_job
            .as_ref()
            .is_some_and(|job| creator(job) == Some(manager) && !conditions::is_true(job, "Failed"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// `writers` are a manager, an operation, and whether it wrote the object's annotations.
    fn object(uid: &str, annotations: Value, writers: &[(&str, &str, bool)]) -> Option<Object> {
        let keys: Value = annotations.as_object().unwrap().keys().map(|key| (format!("f:{key}"), json!({}))).collect();
        let entry = |(manager, operation, annotated): &(&str, &str, bool)| {
            let fields = json!({
                "f:data": {}, "f:spec": {"f:template": {"f:spec": {"f:containers": {}}}},
                "f:metadata": {"f:annotations": annotated.then_some(&keys)},
            });
            json!({"manager": manager, "operation": operation, "fieldsV1": fields})
        };
        let managed: Value = writers.iter().map(entry).collect();
        let metadata = json!({"uid": uid, "annotations": annotations, "managedFields": managed});
        Some(Object::example("any", &json!({"metadata": metadata}).to_string()))
    }

    fn hook(uid: &str, manager: &str) -> Option<Object> {
        object(uid, json!({HELM_HOOK: "pre-delete"}), &[(manager, "Update", true)])
    }

    fn release(writers: &[(&str, &str, bool)]) -> Option<Object> {
        object("", json!({HELM_RELEASE_ANNOTATION: "r"}), writers)
    }

    #[test]
    fn only_positive_evidence_proves_an_uninstall() {
        let helm = ("helm", "Update", true);
        let by = |manager| JobEvidence { job: hook("", manager), plan: release(&[helm]), ..JobEvidence::default() };
        let witnessed = |uid| JobEvidence { witness: hook(uid, "x"), witness_uid: Some("left".into()), ..by("x") };
        let rendered = || object("", json!({}), &[("x", "Apply", true)]);
        let argo =
            |hook| object("", json!({HELM_HOOK: "pre-delete", ARGO_HOOK: hook}), &[("argocd-controller", "", true)]);
        for (scene, evidence, expected) in [
            ("another Helm", by("helm4"), "Uninstall"),
            ("a library", by("terraform-provider-helm_v9"), "Uninstall"),
            ("the installer", JobEvidence { plan: release(&[("x", "Apply", true)]), ..by("x") }, "Uninstall"),
            (
                "a plugin",
                JobEvidence { plan: release(&[("kubectl-x", "Update", true)]), ..by("kubectl-x") },
                "Uninstall",
            ),
            (
                "only the name",
                JobEvidence { witness: hook("left", "helm"), job: hook("", "helm"), ..witnessed("") },
                "NoUninstall",
            ),
            ("a half install", JobEvidence { plan: None, ..by("helm") }, "Uninstall"),
            ("a replaced witness", witnessed("new"), "Uninstall"),
            (
                "vouched for",
                JobEvidence { plan: object("", json!({UNINSTALLERS_ANNOTATION: "w, x"}), &[]), ..by("x") },
                "Uninstall",
            ),
            ("PreDelete", by("argocd-controller"), "ArgoCd"),
            ("a sync", JobEvidence { job: argo("PostSync"), ..by("x") }, "NoUninstall"),
            ("kubectl", by("kubectl-create"), "NoUninstall"),
            ("a patched witness", witnessed("left"), "NoUninstall"),
            ("all at once", JobEvidence { plan: rendered(), install_job: hook("", "x"), ..by("x") }, "NoUninstall"),
            ("no hook", JobEvidence { job: release(&[helm]), ..by("helm") }, "NoUninstall"),
            (
                "a backup",
                JobEvidence { plan: release(&[("x", "Update", true)]), record: rendered(), ..by("x") },
                "NoUninstall",
            ),
            ("a stranger", by("helmet"), "Unknown"),
            ("no Job", JobEvidence { job: None, ..by("helm") }, "Unknown"),
            ("not Helm's release", JobEvidence { plan: rendered(), ..by("helm") }, "Unknown"),
            (
                "applied over Helm's",
                JobEvidence { plan: release(&[helm, ("x", "Apply", false)]), ..witnessed("new") },
                "Unknown",
            ),
            ("a contradiction", JobEvidence { install_job: hook("", "x"), ..witnessed("new") }, "Unknown"),
        ] {
            let proof = format!("{:?}", evidence.weigh());
            assert!(proof.starts_with(expected), "{scene}: {proof}");
        }
    }
}

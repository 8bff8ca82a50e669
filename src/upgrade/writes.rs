//! Sends each of Helm's writes as a dry run, and says what would keep it from landing.

use std::{collections::HashSet, rc::Rc};

use serde_json::Value;

use super::{
    deletions,
    findings::{Findings, Severity},
    holdings::reason_to_keep,
    refusals,
    scene::{Scene, counterpart},
    words,
};
use crate::{
    cluster::{Api, Error, ErrorKind, Object, Result, WriteMethod},
    helm::{
        manifest::Rendered,
        marks,
        writer::{self, Method},
    },
    kubernetes::managed_fields,
    plan::names::HELM_RELEASE_ANNOTATION,
    report::{Exit, Failure, Problem},
};

/// One object that Helm is going to write.
pub struct Write<'a> {
    pub scene: &'a Scene<'a>,
    pub api: &'a Rc<Api>,
    pub object: &'a Rendered,
    /// What Helm has written by then.
    pub earlier: &'a [Rendered],
    pub live: Option<&'a Object>,
}

impl Write<'_> {
    fn old(&self) -> Option<&Rendered> {
        counterpart(&self.scene.old, self.api, self.object)
    }

    /// Helm looks at the owner of an object that is new to its manifest before it runs any hook.
    pub async fn check_owner(&self, findings: &mut Findings) {
        let Self { scene, object, .. } = self;
        let Some(live) = self.live else { return };
        let is_known = self.old().is_some_and(|old| old.api_version == object.api_version);
        if !is_known && !scene.writer.owns(live) && !scene.arguments.has(&["take-ownership"]) {
            findings.refuse(Severity::Obstacle, words::not_ours(live));
            findings.remedies.insert(words::TAKE_OWNERSHIP);
        }
        if self.old().is_some() {
            return;
        }
        // To undo the upgrade, Helm deletes what it has adopted along with what it has made.
        let is_kept_by_chart = marks::is_kept(&Object { api: self.api.clone(), value: object.value() });
        let is_exposed = if scene.is_install() { scene.is_atomic() } else { !deletions::is_kept(live) };
        if is_exposed
            && !is_kept_by_chart
            && let Some(reason) = reason_to_keep(&scene.cluster, live, &HashSet::new()).await
        {
            // An uninstall goes by the manifest alone, and a replace takes the annotation off.
            if scene.is_install() || (scene.is_atomic() && scene.writer.method == Method::Replace) {
                findings.refuse(Severity::Loss, words::lost_if_undone(live.reference(), &reason));
            } else {
                findings.keep.insert(live.reference(), words::adopted(&reason));
            }
        }
    }

    /// Returns what the object would be, or `None` where Helm sends nothing for it.
    pub async fn send(&self, new: &Value) -> Result<Option<Object>> {
        let Scene { cluster, writer, plans, .. } = self.scene;
        let Some(live) = self.live else { return writer.create(cluster, self.api, new).await.map(Some) };
        if plans.have_stages() && plans.forecast(live.clone()).is_none() {
            return self.create_anew(new).await.map(|()| None);
        }
        let outcome = match writer.update(cluster, live, self.old(), new).await {
            Err(error) if self.is_no_conflict(live, &error) => {
                cluster.write_as(writer::FIELD_MANAGER, WriteMethod::Apply { force: true }, live, new).await.map(Some)
            }
            outcome => outcome,
        };
        match outcome {
            // No dry run can hand Helm's fields over, so it keeps those that the real apply removes. A patch does not.
            Err(error)
                if self.scene.is_first_apply() && matches!(error.kind, ErrorKind::Invalid | ErrorKind::Immutable) =>
            {
                if error.message.contains("not declared in schema") {
                    return Err(error);
                }
                writer.send_patch(cluster, live, self.old(), new).await
            }
            outcome => outcome,
        }
    }

    /// For an object that is deleted first. Its name is the last thing that the API server looks at.
    pub async fn create_anew(&self, new: &Value) -> Result<()> {
        let object = Object { api: self.api.clone(), value: new.clone() };
        match self.scene.cluster.write_as(writer::FIELD_MANAGER, WriteMethod::Create, &object, new).await {
            Err(error) if error.kind != ErrorKind::Conflict && !error.message.contains("already allocated") => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Whether the conflicts are only with the installer itself.
    fn is_no_conflict(&self, live: &Object, error: &Error) -> bool {
        let managers = refusals::conflicting_managers(error);
        // Flux applies under a name of its own. Only it can upgrade its releases, so that is the name that counts.
        let installers = managed_fields::history_of_annotation(live, HELM_RELEASE_ANNOTATION);
        let is_installer = |manager: &&str| match *manager {
            writer::FIELD_MANAGER => self.scene.is_first_apply(),
            other => {
                self.scene.is_for_another_installer
                    && installers.iter().any(|it| it.is_apply() && it.manager() == other)
            }
        };
        !managers.is_empty() && managers.iter().all(is_installer)
    }

    /// Turns the API server's refusal into a finding.
    pub fn judge(&self, error: Error, findings: &mut Findings) {
        let Self { scene, object, .. } = self;
        let reference = self.api.reference(Some(&object.namespace), &object.name);
        let is_admission = matches!(error.kind, ErrorKind::Denied(_) | ErrorKind::WebhookDown(_));
        let is_own_namespace = error.kind == ErrorKind::NoNamespace && object.namespace == scene.namespace;
        let doubt = if self.live.is_some_and(|live| scene.plans.select(live))
            || (is_admission && scene.plans.change_admission())
        {
            Some(words::a_stage_may_clear(&error.message))
        } else if is_own_namespace && scene.arguments.has(&["create-namespace"]) {
            Some(words::not_there_yet("Namespace", &object.namespace))
        } else {
            refusals::doubt(&error, self.earlier, &scene.old)
        };
        if let Some(why) = doubt {
            return findings.could_not_check(reference, why);
        }
        let problem = Problem::about(reference, words::refused(&error.message));
        let advice = match &error.kind {
            ErrorKind::Unreachable | ErrorKind::Unauthorized | ErrorKind::OutOfTime | ErrorKind::Busy => {
                return findings.add(Severity::Obstacle, error.into());
            }
            ErrorKind::Forbidden => {
                return findings
                    .add(Severity::Obstacle, Failure::new(Exit::NoAccess, problem.advise(words::WITH_THE_RIGHT)));
            }
            ErrorKind::Immutable => {
                match self.live.filter(|live| scene.writer.owns(live)).and_then(refusals::way_to_replace) {
                    Some(remedy) => {
                        findings.remedies.insert(remedy);
                        words::REPLACE_OR_KEEP_THE_FIELD.into()
                    }
                    None => words::KEEP_THE_FIELD.into(),
                }
            }
            ErrorKind::Conflict if !refusals::conflicting_managers(&error).is_empty() => {
                findings.remedies.insert(words::FORCE_CONFLICTS);
                words::SETTLE_THE_CONFLICT.into()
            }
            kind => words::way_past(kind),
        };
        findings.refuse(Severity::Failure, problem.advise(advice));
    }

    /// What Helm sends for a template.
    pub fn body(&self) -> Value {
        self.scene.writer.marked(self.api, self.object)
    }
}

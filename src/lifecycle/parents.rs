//! A parent's finalizer: putting it on, and taking it off after the dependents.

use serde_json::{Value, json};

use super::{Context, by, dependents};
use crate::{
    cluster::{ErrorKind, FIELD_MANAGER, Object, Patch, Query, Result},
    plan::{Parent, Plan, Selector, names},
    report::{Action, Outcome},
};

/// With a rule's id after it, this annotation says that the rule put on the finalizer in its
/// value. A finalizer's name alone would not tell two releases of one chart apart. An empty value
/// marks a parent whose finalizer is someone else's.
const CLAIM_PREFIX: &str = "bookend.dev/parent-";

/// One entry of `sidecar.parents`.
pub struct Rule {
    pub parent: Parent,
    /// Stays the same across revisions of the plan, for as long as the finalizer does.
    pub id: String,
    claim: String,
}

impl Rule {
    pub fn new(plan: &Plan, parent: &Parent) -> Self {
        let id =
            names::digest(&format!("{}/{}/{}/{}", plan.namespace, plan.name, parent.select.resource, parent.finalizer));
        let id: String = id.chars().take(16).collect();
        Self { parent: parent.clone(), claim: format!("{CLAIM_PREFIX}{id}"), id }
    }

    /// Wider than the selector: a parent that no longer matches still has to be found.
    pub fn queries(&self, plan: &Plan) -> Vec<Query> {
        let (labels, filter) = Default::default();
        Query::covering(&Selector { labels, filter, ..self.parent.select.clone() }, &plan.namespace)
    }

    /// Whether `object` ought to be a parent.
    pub fn selects(&self, plan: &Plan, object: &Object) -> bool {
        !self.parent.retired && !object.is_deleting() && self.parent.select.matches(&object.value, &plan.namespace)
    }

    pub fn has_claimed(&self, object: &Object) -> bool {
        object.annotation(&self.claim).is_some() && object.api.resource == self.parent.select.resource
    }

    pub fn protects(&self, object: &Object) -> bool {
        self.has_claimed(object)
            && object.finalizers().contains(&&*self.parent.finalizer)
            && (self.owns_finalizer(object) || !self.parent.adopt)
    }

    fn owns_finalizer(&self, object: &Object) -> bool {
        object.annotation(&self.claim) == Some(&self.parent.finalizer)
    }

    /// Whether the finalizer is there already, and not by bookend's doing.
    fn finds_foreign_finalizer(&self, object: &Object) -> bool {
        let finalizer = &*self.parent.finalizer;
        !self.parent.adopt
            && object.finalizers().contains(&finalizer)
            && !object.managers_of_finalizer(finalizer).contains(&FIELD_MANAGER)
    }

    fn claiming(&self, object: &Object) -> Value {
        let finalizer = &*self.parent.finalizer;
        let mut finalizers = object.finalizers();
        if !finalizers.contains(&finalizer) {
            finalizers.push(finalizer);
        }
        let claim = if self.finds_foreign_finalizer(object) { "" } else { finalizer };
        json!({"metadata": {"finalizers": finalizers, "annotations": {&self.claim: claim}}})
    }

    /// The finalizer stays for as long as another plan has a claim on it too.
    fn disowning(&self, object: &Object) -> Value {
        let finalizer = &*self.parent.finalizer;
        let mut claims = object.metadata()["annotations"].as_object().into_iter().flatten();
        let shared =
            claims.any(|(key, value)| key.starts_with(CLAIM_PREFIX) && *key != self.claim && value == finalizer);
        let mut finalizers = object.finalizers();
        finalizers.retain(|other| shared || !self.owns_finalizer(object) || *other != finalizer);
        json!({"metadata": {"finalizers": finalizers, "annotations": {&self.claim: null}}})
    }
}

/// Puts the finalizer on, unless `object` has changed since it was found to be selected.
pub async fn claim(cx: &Context, rule: &Rule, object: &Object) -> Result<()> {
    cx.cluster.patch(object, "put the finalizer on", Patch::Exact(rule.claiming(object))).await?;
    if rule.finds_foreign_finalizer(object) {
        let finalizer = &rule.parent.finalizer;
        let set = by(&object.managers_of_finalizer(finalizer));
        cx.reporter().warn(format!(
            "{} already has {finalizer}, set{set}, so it will be left on; `adopt: true` takes it over",
            object.reference()
        ));
    }
    cx.reporter().did(Action::Protected, object.reference(), Some(rule.parent.finalizer.clone()));
    Ok(())
}

/// Takes the finalizer off, unless `object` has changed since it was read.
pub async fn disown(cx: &Context, rule: &Rule, object: &Object) -> Result<()> {
    cx.cluster.patch(object, "release", Patch::Exact(rule.disowning(object))).await?;
    cx.reporter().did(Action::Released, object.reference(), Some(rule.parent.finalizer.clone()));
    Ok(())
}

/// Deletes the dependents of `parent`, and then takes its finalizer off.
pub async fn finalize(cx: &Context, rule: &Rule, parent: &Object) -> Outcome {
    let latest = async || {
        let latest = cx.cluster.refresh(parent).await?;
        Ok(latest.filter(|latest| latest.uid() == parent.uid() && rule.has_claimed(latest)))
    };
    // The templates need all of it, and a list gives only metadata.
    let Some(whole) = cx.retry(latest).await? else { return Ok(()) };
    dependents::remove(cx, rule, &whole).await?;
    let release = async || match latest().await? {
        Some(latest) => disown(cx, rule, &latest).await,
        None => Ok(()),
    };
    match cx.retry(release).await {
        Err(error) if error.kind == ErrorKind::NotServed => Ok(()),
        outcome => Ok(outcome?),
    }
}

//! A parent's finalizer: putting it on, and taking it off after the dependents.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Context, by, dependents, lineage::Lineage};
use crate::{
    cluster::{ErrorKind, FIELD_MANAGER, Object, Patch, Query, Result},
    plan::{Parent, Plan, Resource, names},
    report::{Action, Outcome},
};

/// With a rule's id after it, this annotation says that the rule put on the finalizer in its
/// value. A finalizer's name alone would not tell two releases of one chart apart. An empty value
/// marks a parent whose finalizer is someone else's.
const CLAIM_PREFIX: &str = "bookend.dev/parent-";

const RESTORE_WAIT: Duration = Duration::from_secs(60);

fn rule_id(plan: &Plan, resource: &Resource, finalizer: &str) -> String {
    names::digest(&format!("{}/{}/{resource}/{finalizer}", plan.namespace, plan.name)).chars().take(16).collect()
}

/// Whether a rule other than `id` has put `finalizer` on `object`.
fn has_other_claim(object: &Object, id: &str, finalizer: &str) -> bool {
    let mut annotations = object.metadata()["annotations"].as_object().into_iter().flatten();
    annotations
        .any(|(key, value)| key.strip_prefix(CLAIM_PREFIX).is_some_and(|other| other != id) && value == finalizer)
}

/// Whether `plan` has to leave `finalizer` on `object` for another plan's sake.
///
/// A plan that puts no such finalizer on anything may take it off what is being deleted. That is
/// how a person clears up after a sidecar that is gone for good.
pub fn is_needed_by_another_plan(plan: &Plan, object: &Object, finalizer: &str) -> bool {
    let is_rescue = object.is_deleting() && !plan.sidecar.parents.iter().any(|parent| parent.finalizer == finalizer);
    !is_rescue && has_other_claim(object, &rule_id(plan, &object.api.resource, finalizer), finalizer)
}

/// One entry of `sidecar.parents`.
pub struct Rule {
    pub parent: Parent,
    /// Stays the same across revisions of the plan, for as long as the finalizer does.
    pub id: String,
    claim: String,
}

impl Rule {
    pub fn new(plan: &Plan, parent: &Parent) -> Self {
        let id = rule_id(plan, &parent.select.resource, &parent.finalizer);
        Self { parent: parent.clone(), claim: format!("{CLAIM_PREFIX}{id}"), id }
    }

    /// Wider than the selector: a parent that no longer matches still has to be found.
    pub fn queries(&self, plan: &Plan) -> Vec<Query> {
        let widen = |query| Query { labels: Default::default(), filter: Default::default(), ..query };
        Query::covering(&self.parent.select, &plan.namespace).into_iter().map(widen).collect()
    }

    /// Whether `object` ought to be a parent.
    pub fn selects(&self, plan: &Plan, object: &Object) -> bool {
        !self.parent.retired && !object.is_deleting() && self.parent.select.matches(&object.value, &plan.namespace)
    }

    pub fn has_claimed(&self, object: &Object) -> bool {
        object.annotation(&self.claim).is_some() && object.api.resource == self.parent.select.resource
    }

    /// `None` for an object that this rule has not claimed.
    pub fn lineage(&self, object: &Object) -> Option<Lineage> {
        self.has_claimed(object).then(|| Lineage::of(object, &self.id, &self.claim))
    }

    /// Whether it is a restored parent that has not been selected since. A backup tool may bring
    /// back a status later or never, so not matching is then no sign that it has stopped matching.
    pub fn is_just_restored(&self, object: &Object) -> bool {
        self.lineage(object).is_some_and(|lineage| lineage.is_behind(object) && lineage.shows_restore(object))
    }

    /// How much longer the backup tool has to bring back the dependents of `object`. Such a tool
    /// skips what exists, so a dependent that was made afresh would keep the saved one out.
    pub fn restore_wait(&self, object: &Object, now: Timestamp) -> Option<Duration> {
        self.lineage(object).filter(|lineage| lineage.shows_restore(object))?;
        let until = object.created()?.checked_add(self.parent.restore_wait.map_or(RESTORE_WAIT, |wait| wait.0)).ok()?;
        until.duration_since(now).try_into().ok()
    }

    /// Whether another plan looks after it too, and so probably has the same `select` dependents.
    pub fn is_shared(&self, object: &Object) -> bool {
        has_other_claim(object, &self.id, &self.parent.finalizer)
    }

    pub fn protects(&self, object: &Object) -> bool {
        self.lineage(object).is_some_and(|lineage| !lineage.is_behind(object))
            && object.finalizers().contains(&&*self.parent.finalizer)
            && (self.owns_finalizer(object) || !self.parent.adopt)
    }

    fn owns_finalizer(&self, object: &Object) -> bool {
        object.annotation(&self.claim) == Some(&self.parent.finalizer)
    }

    /// Whether the finalizer is there already, and not by bookend's doing.
    fn finds_foreign_finalizer(&self, object: &Object) -> bool {
        let finalizer = &*self.parent.finalizer;
        // On a restored parent, the backup tool is the field manager of what bookend put on.
        !self.parent.adopt
            && !self.owns_finalizer(object)
            && !self.is_shared(object)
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
        let lineage = self.lineage(object).unwrap_or_default().continued_by(object);
        json!({"metadata": {"finalizers": finalizers, "annotations": {&self.claim: claim, Lineage::key(&self.id): lineage}}})
    }

    /// The finalizer stays for as long as another plan has a claim on it too.
    fn disowning(&self, object: &Object) -> Value {
        let finalizer = &*self.parent.finalizer;
        let shared = self.is_shared(object);
        let mut finalizers = object.finalizers();
        finalizers.retain(|other| shared || !self.owns_finalizer(object) || *other != finalizer);
        json!({"metadata": {"finalizers": finalizers, "annotations": {&self.claim: null, Lineage::key(&self.id): null}}})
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
    if rule.selects(&cx.plan, &whole) {
        cx.leaving.add(&whole);
    }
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

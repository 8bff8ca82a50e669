//! The entries of `sidecar.parents`, and the marks that each puts on a parent.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    rc::Rc,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{index::DependentIndex, lineage::Lineage};
use crate::{
    cluster::{FIELD_MANAGER, Key, Object, Query},
    engine::{
        finalizers::{CLAIM_PREFIX, has_other_claim, rule_id},
        verbs::Trigger,
    },
    kubernetes::managed_fields,
    plan::{Parent, Plan, Selector},
};

/// With a rule's id after it, this marks a deleted parent that the rule has released, and that other finalizers hold.
const RELEASED_PREFIX: &str = "bookend.dev/released-";
/// With a rule's id after it, this marks a restored parent that waits for no more dependents.
const RESTORED_PREFIX: &str = "bookend.dev/restored-";

/// One entry of `sidecar.parents`.
pub struct ParentRule {
    pub parent: Parent,
    pub id: String,
    claim: String,
    /// One for each entry of `dependents`.
    pub(super) indexes: Vec<DependentIndex>,
    /// The deleted parents that have been released, and whose dependents may yet be put back.
    pub(super) released_parents: RefCell<HashMap<Key, ReleasedParent>>,
}

#[derive(Clone)]
pub(super) struct ReleasedParent {
    pub uid: String,
    /// What each `select` entry picks for it, by the entry's position.
    pub selectors: Rc<[(usize, Selector)]>,
    /// When it was first seen gone.
    pub gone: Option<Timestamp>,
}

impl ParentRule {
    pub fn new(plan: &Plan, parent: &Parent) -> Self {
        let id = rule_id(plan, &parent.select.resource, &parent.finalizer);
        let indexes = parent.dependents.iter().map(|_| DependentIndex::default()).collect();
        let released_parents = RefCell::default();
        Self { parent: parent.clone(), claim: format!("{CLAIM_PREFIX}{id}"), id, indexes, released_parents }
    }

    /// Wider than the selector: a parent that no longer matches still has to be found.
    pub fn queries(&self, plan: &Plan) -> Vec<Query> {
        let widen = |query| Query { labels: Default::default(), filter: Default::default(), ..query };
        Query::covering(&self.parent.select, &plan.namespace).into_iter().map(widen).collect()
    }

    /// Where a parent that stays may be. A restored one may not have the status that `where` asks for yet.
    pub(super) fn queries_for_staying(&self, plan: &Plan) -> Vec<Query> {
        let widen = |query| Query { filter: Default::default(), ..query }.whole().proving_absence();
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

    pub(super) fn restored_key(&self) -> String {
        format!("{RESTORED_PREFIX}{}", self.id)
    }

    /// Whether another plan goes on looking after it, and so probably has the same `select` dependents.
    pub fn stays_for_another_plan(&self, object: &Object) -> bool {
        !object.is_deleting() && self.is_shared(object)
    }

    fn is_shared(&self, object: &Object) -> bool {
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
    pub(super) fn finds_foreign_finalizer(&self, object: &Object) -> bool {
        let finalizer = &*self.parent.finalizer;
        // On a restored parent, the backup tool is the field manager of what bookend put on.
        !self.parent.adopt
            && !self.owns_finalizer(object)
            && !self.is_shared(object)
            && object.finalizers().contains(&finalizer)
            && !managed_fields::writers_of_finalizer(object, finalizer).contains(&FIELD_MANAGER)
    }

    pub(super) fn claiming(&self, object: &Object) -> Value {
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
    pub(super) fn disowning(&self, object: &Object) -> Value {
        let finalizer = &*self.parent.finalizer;
        let shared = self.is_shared(object);
        let mut finalizers = object.finalizers();
        finalizers.retain(|other| shared || !self.owns_finalizer(object) || *other != finalizer);
        let released = (object.is_deleting() && self.parent.selectors().count() > 1).then(|| object.uid());
        let annotations = json!({
            &self.claim: null,
            Lineage::key(&self.id): null,
            self.restored_key(): null,
            self.released_key(): released,
        });
        json!({"metadata": {"finalizers": finalizers, "annotations": annotations}})
    }

    pub(super) fn released_keys(&self) -> Vec<Key> {
        self.released_parents.borrow().keys().cloned().collect()
    }

    fn released_key(&self) -> String {
        format!("{RELEASED_PREFIX}{}", self.id)
    }

    /// Whether it was a parent with `select` dependents, and is still on its way out.
    pub fn has_released(&self, object: &Object) -> bool {
        object.is_deleting() && object.annotation(&self.released_key()) == Some(object.uid())
    }
}

/// All the rules of a plan, for one run.
pub struct Parents {
    pub plan: Rc<Plan>,
    pub rules: Vec<ParentRule>,
    pub trigger: Trigger,
    /// The live parents that this run lets go of. They are finalized side by side, so without this
    /// each would leave a shared dependent to the others.
    leaving: RefCell<HashSet<String>>,
    pub(super) all_are_leaving: Cell<bool>,
}

impl Parents {
    pub fn new(plan: Rc<Plan>, trigger: Trigger) -> Self {
        // An upgrade leaves the parents to the sidecar, which goes on.
        let parents = plan.sidecar.parents.iter().filter(|_| !trigger.is_upgrade());
        let rules = parents.map(|parent| ParentRule::new(&plan, parent)).collect();
        Self { plan, rules, trigger, leaving: RefCell::default(), all_are_leaving: Cell::default() }
    }

    /// How many deleted parents with `select` dependents it has released.
    pub fn released_parents(&self) -> usize {
        self.rules.iter().map(|rule| rule.released_parents.borrow().len()).sum()
    }

    /// Notes that no parent will stay, so that no dependent is left for one.
    pub fn let_all_go(&self) {
        self.all_are_leaving.set(true);
    }

    /// Whether `parent` goes on needing its dependents under `rule`.
    pub(super) fn stays(&self, rule: &ParentRule, parent: &Object) -> bool {
        let may_match_yet = self.trigger == Trigger::Upkeep && !parent.is_deleting() && rule.is_just_restored(parent);
        // A teardown never finalizes an unclaimed parent, so a dependent that was left to one would stay for good.
        (rule.selects(&self.plan, parent) || (may_match_yet && !rule.parent.retired))
            && (self.trigger != Trigger::Command || rule.has_claimed(parent))
            && !self.leaving.borrow().contains(parent.uid())
    }

    pub(super) fn let_go(&self, parent: &Object) {
        if !self.all_are_leaving.get() {
            self.leaving.borrow_mut().insert(parent.uid().to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: &str = "a.io/b";

    fn plan(keys: &str) -> Plan {
        Plan::example(&format!(
            "sidecar: {{parents: [{{select: {{resource: pods, labels: {{app: a}}}}, finalizer: {OURS}, {keys}}}]}}"
        ))
    }

    fn rule(plan: &Plan) -> ParentRule {
        ParentRule::new(plan, &plan.sidecar.parents[0])
    }

    fn pod(metadata: &str) -> Object {
        Object::example(
            "pods",
            &format!("metadata: {{name: p, namespace: ops, uid: u, labels: {{app: a}}, {metadata}}}"),
        )
    }

    fn patched(mut object: Object, patch: impl Fn(&Object) -> Value) -> Object {
        let patch = patch(&object);
        json_patch::merge(&mut object.value, &patch);
        object
    }

    #[test]
    fn a_release_takes_off_only_a_finalizer_that_this_plan_alone_put_on_or_adopted() {
        let shared = format!("finalizers: [{OURS}], annotations: {{{CLAIM_PREFIX}other: {OURS}}}");
        for (scene, keys, metadata, left) in [
            ("its own", "", "finalizers: [x.io/y]", &["x.io/y"][..]),
            ("an operator's", "", "finalizers: [a.io/b]", &[OURS]),
            ("an adopted one", "adopt: true", "finalizers: [a.io/b]", &[]),
            ("another plan's too", "adopt: true", &shared, &[OURS]),
        ] {
            let rule = rule(&plan(keys));
            let claimed = patched(pod(metadata), |it| rule.claiming(it));
            assert!(!rule.protects(&pod(metadata)) && rule.protects(&claimed), "{scene}");
            let released = patched(claimed, |it| rule.disowning(it));
            assert_eq!(released.finalizers(), left, "{scene}");
            assert!(!rule.has_claimed(&released), "{scene}");
        }
    }

    #[test]
    fn only_a_deleted_parent_with_select_dependents_is_marked_as_released() {
        let select = "dependents: [{select: {resource: secrets}}]";
        for (keys, metadata, expected) in
            [(select, "deletionTimestamp: x", true), (select, "", false), ("", "deletionTimestamp: x", false)]
        {
            let rule = rule(&plan(keys));
            assert_eq!(
                rule.has_released(&patched(pod(metadata), |it| rule.disowning(it))),
                expected,
                "{keys} {metadata}"
            );
        }
    }

    #[test]
    fn a_parent_holds_a_shared_dependent_only_while_something_will_come_to_release_it() {
        let rule = rule(&plan(""));
        let claimed = |metadata| patched(pod(metadata), |it| rule.claiming(it));
        let restored = || patched(claimed(""), |_| json!({"metadata": {"uid": "new", "labels": null}}));
        let unmatched = patched(claimed(""), |_| json!({"metadata": {"labels": null}}));
        for (scene, trigger, parent, expected) in [
            ("claimed", Trigger::Command, claimed(""), true),
            ("unclaimed in a teardown", Trigger::Command, pod(""), false),
            ("unclaimed under a sidecar", Trigger::Upkeep, pod(""), true),
            ("deleted", Trigger::Upkeep, claimed("deletionTimestamp: x"), false),
            ("no longer selected", Trigger::Upkeep, unmatched, false),
            ("restored, and not selected yet", Trigger::Upkeep, restored(), true),
            ("the same in a teardown", Trigger::Command, restored(), false),
        ] {
            let parents = Parents::new(plan("").into(), trigger);
            assert_eq!(parents.stays(&rule, &parent), expected, "{scene}");
            parents.let_go(&parent);
            assert!(!parents.stays(&rule, &parent), "{scene}");
        }
    }
}

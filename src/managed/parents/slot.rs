//! Creates and repairs one dependent.

use serde_json::json;

use super::{
    ParentRule,
    dependents::deletion,
    link::{self, Disposition, Link, UID_ANNOTATION},
    restore::Restore,
};
use crate::{
    cluster::{Cluster, ErrorKind, Kind, Object, Patch, Query, Result, by_managers},
    engine::{Task, converge, verbs::wait::Gone},
    kubernetes::managed_fields,
    managed::wanted::{Maker, Wanted, maker},
    plan::{Dependent, Manifest, Plan, template},
    report::{Action, Exit, Failure, ObjectRef, Outcome, Problem},
};

/// The UID is known only once the object exists, so it takes a write of its own.
async fn stamp(cluster: &Cluster, dependent: &Object) -> Result<()> {
    if link::has_own_uid(dependent) {
        return Ok(());
    }
    let patch = json!({"metadata": {"annotations": {UID_ANNOTATION: dependent.uid()}}});
    cluster.patch(dependent, "mark", Patch::Merge(patch)).await
}

/// Links `dependent` to the restored `parent`, and changes nothing else of it.
pub async fn inherit(cluster: &Cluster, rule: &ParentRule, parent: &Object, dependent: &Object) -> Result<()> {
    let mut link = Link::new(rule, parent, &dependent.reference());
    link.restored = true;
    let mut metadata = link.metadata();
    json_patch::merge(&mut metadata, &json!({"annotations": {UID_ANNOTATION: dependent.uid()}}));
    cluster.patch(dependent, "adopt", Patch::Exact(json!({"metadata": metadata}))).await?;
    cluster.report(Action::Adopted, dependent.reference(), Some(format!("restored with {}", parent.reference())));
    Ok(())
}

/// One dependent as it should be, and what is in its place.
pub struct Slot {
    wanted: Wanted,
    live: Option<Object>,
    is_shared: bool,
}

impl Slot {
    /// `None` where the kind is not served.
    pub async fn look(
        cluster: &Cluster,
        plan: &Plan,
        rule: &ParentRule,
        manifest: &Manifest,
        parent: &Object,
    ) -> Outcome<Option<Self>> {
        let manifest = template::object(manifest, &parent.value).map_err(|problem| {
            let message = format!("cannot make its dependent {}: {problem}", manifest.kind());
            Failure::new(Exit::NotDone, Problem::about(parent.reference(), message))
        })?;
        let Some(mut wanted) = Wanted::place(cluster, plan, &manifest).await? else { return Ok(None) };
        wanted.stamp(Link::new(rule, parent, &wanted.reference()).metadata());
        let live = wanted.live(cluster).await?;
        let is_shared = live.as_ref().is_some_and(|live| is_shared(plan, rule, &wanted, parent, live));
        Ok(Some(Self { wanted, live, is_shared }))
    }

    pub fn reference(&self) -> ObjectRef {
        self.wanted.reference()
    }

    pub fn is_empty(&self) -> bool {
        self.live.is_none()
    }

    /// Whether another parent has the very same dependent, and is the one that it is repaired for.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn is_right(&self) -> bool {
        let Some(live) = self.live.as_ref().filter(|live| !live.is_deleting()) else { return false };
        self.is_shared || (link::has_own_uid(live) && self.wanted.is_met_by(live))
    }

    /// Takes the dependent one step towards what it should be, and says whether that was the last.
    /// It never touches an object that is another's.
    pub async fn fill(
        &self,
        cluster: &Cluster,
        plan: &Plan,
        rule: &ParentRule,
        entry: &Dependent,
        parent: &Object,
    ) -> Outcome<bool> {
        let Some(live) = &self.live else {
            let created = match self.wanted.create(cluster).await {
                // Another parent or a backup tool was quicker.
                Err(error) if error.kind == ErrorKind::Conflict => {
                    self.wanted.live(cluster).await?.ok_or(error)?;
                    return Ok(false);
                }
                created => created?,
            };
            cluster.report(Action::Created, self.reference(), Some(format!("for {}", parent.reference())));
            stamp(cluster, &created).await?;
            if Restore::of(rule, parent, cluster.now()).is_some() {
                cluster.reporter().warn(format!(
                    "{} was made afresh for the restored {}. A restore that is still running will skip the saved one",
                    created.reference(),
                    parent.reference()
                ));
            }
            return Ok(true);
        };
        let refuse = |reason: String| Err(Failure::new(Exit::NotDone, Problem::about(live.reference(), reason)));
        let by_name = Query::one(Kind::Resource(live.api.resource.clone()), live.namespace(), live.name());
        let action = match occupant(plan, rule, entry, parent, live, self.is_shared) {
            Occupant::Own => Action::Updated,
            Occupant::Adoptable => Action::Adopted,
            Occupant::Inherited => return Ok(inherit(cluster, rule, parent, live).await.map(|()| false)?),
            // A shared one needs filling only when it is being deleted. This parent creates the next one.
            Occupant::Shared => {
                converge(cluster, &[Task::new(by_name, Gone).only(|object| object.uid() == live.uid())]).await?;
                return Ok(false);
            }
            Occupant::OfAnEarlierParent => {
                return refuse(format!(
                    "was restored for an earlier parent, so it is left alone and {} goes without. \
                     Restore that parent, or delete this",
                    parent.reference()
                ));
            }
            Occupant::OfAnotherParent => {
                return refuse(format!("is the dependent of another parent, so {} goes without", parent.reference()));
            }
            Occupant::Foreign => {
                return refuse(format!(
                    "was created{}, so it is left alone and {} goes without",
                    by_managers(&managed_fields::writers(live, &[])),
                    parent.reference()
                ));
            }
        };
        if live.is_deleting() {
            // With the entry's `force`, in case a legacy finalizer holds it.
            let task =
                if live.is_kept() { Task::new(by_name, Gone) } else { Task::new(by_name, deletion(plan, entry, None)) };
            converge(cluster, &[task.only(|object| object.uid() == live.uid())]).await?;
            return Ok(false);
        }
        if self.wanted.apply(cluster, live).await?.is_some() {
            cluster.report(action, self.reference(), Some(format!("for {}", parent.reference())));
        }
        stamp(cluster, live).await?;
        Ok(true)
    }
}

/// Whose the object is that has a dependent's name.
#[derive(Debug, PartialEq)]
enum Occupant {
    Own,
    /// It was made for the object that the parent is a restored copy of.
    Inherited,
    Adoptable,
    Shared,
    /// It is back from a backup, and its parent of the same name is not.
    OfAnEarlierParent,
    OfAnotherParent,
    Foreign,
}

fn occupant(
    plan: &Plan,
    rule: &ParentRule,
    entry: &Dependent,
    parent: &Object,
    live: &Object,
    is_shared: bool,
) -> Occupant {
    if link::belongs(rule, parent.uid(), live) {
        return Occupant::Own;
    }
    if link::is_inherited(rule, parent, live) {
        return Occupant::Inherited;
    }
    match Link::read(live) {
        Some(link) if link.parent() == parent.key() && is_restored_alone(rule, parent, live) => {
            if entry.adopt {
                Occupant::Adoptable
            } else {
                Occupant::OfAnEarlierParent
            }
        }
        Some(_) if is_shared => Occupant::Shared,
        Some(_) => Occupant::OfAnotherParent,
        None if entry.adopt && maker(plan, live) != Maker::AnotherPlan && live.uid() != parent.uid() => {
            Occupant::Adoptable
        }
        None => Occupant::Foreign,
    }
}

/// Whether this plan made `live` for another parent, from the same manifest as is `wanted` for `parent`.
fn is_shared(plan: &Plan, rule: &ParentRule, wanted: &Wanted, parent: &Object, live: &Object) -> bool {
    Link::read(live).is_some()
        && Link::of(rule, live).is_none_or(|link| link.parent() != parent.key())
        && maker(plan, live) == Maker::ThisPlan
        && wanted.was_applied_to(live)
}

fn is_restored_alone(rule: &ParentRule, parent: &Object, dependent: &Object) -> bool {
    Link::of(rule, dependent).is_some()
        && link::disposition(rule, Some(parent), dependent) == Disposition::RestoredAlone
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::names::{PLAN_LABEL, PLAN_NAMESPACE_LABEL};

    #[test]
    fn an_object_in_a_dependents_place_is_taken_only_if_it_is_the_parents_or_may_be_adopted() {
        let plan = Plan::example("sidecar: {parents: [{select: {resource: pods}, finalizer: a.io/b}]}");
        let rule = ParentRule::new(&plan, &plan.sidecar.parents[0]);
        let pod = |name: &str, uid: &str| Object::example("pods", &format!("metadata: {{name: {name}, uid: {uid}}}"));
        let with = |mut object: Object, metadata| {
            json_patch::merge(&mut object.value["metadata"], &metadata);
            object
        };
        let secret = || Object::example("secrets", "metadata: {name: d, uid: d}");
        // A copy from a backup has the UID of its original in the annotation.
        let linked = |parent: Object, stamped: &str| {
            let linked = with(secret(), Link::new(&rule, &parent, &secret().reference()).metadata());
            with(linked, json!({"annotations": {UID_ANNOTATION: stamped}}))
        };
        let another_plans = with(secret(), json!({"labels": {PLAN_LABEL: "other", PLAN_NAMESPACE_LABEL: "ops"}}));
        let parent = pod("p", "now");
        for (scene, live, is_shared, expected, with_adopt) in [
            ("its own", linked(pod("p", "now"), "d"), false, Occupant::Own, Occupant::Own),
            ("a user's", secret(), false, Occupant::Foreign, Occupant::Adoptable),
            ("another plan's", another_plans, false, Occupant::Foreign, Occupant::Foreign),
            ("the parent itself", parent.clone(), false, Occupant::Foreign, Occupant::Foreign),
            ("another's", linked(pod("q", "q"), "d"), false, Occupant::OfAnotherParent, Occupant::OfAnotherParent),
            ("a shared one", linked(pod("q", "q"), "d"), true, Occupant::Shared, Occupant::Shared),
            ("an orphan", linked(pod("p", "then"), "d"), false, Occupant::OfAnotherParent, Occupant::OfAnotherParent),
            ("a copy", linked(pod("p", "then"), "old"), false, Occupant::OfAnEarlierParent, Occupant::Adoptable),
        ] {
            let found = [false, true].map(|adopt| {
                occupant(&plan, &rule, &Dependent { adopt, ..Dependent::default() }, &parent, &live, is_shared)
            });
            assert_eq!(found, [expected, with_adopt], "{scene}");
        }
        let restored =
            with(with(pod("p", "then"), rule.claiming(&pod("p", "then"))["metadata"].take()), json!({"uid": "now"}));
        let found = occupant(&plan, &rule, &Dependent::default(), &restored, &linked(pod("p", "then"), "old"), false);
        assert_eq!(found, Occupant::Inherited);
    }
}

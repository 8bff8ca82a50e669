//! Creates and repairs one dependent.

use serde_json::json;

use super::{
    deletion,
    link::{self, Disposition, Link, UID_ANNOTATION},
};
use crate::{
    cluster::{Kind, Object, Patch, Query, Result},
    lifecycle::{
        Context, Goal, Task, by, converge, keep,
        managed::{Maker, Wanted, maker},
        parents::Rule,
    },
    plan::{Dependent, Manifest, template},
    report::{Action, Exit, Failure, ObjectRef, Outcome, Problem},
};

/// The UID is known only once the object exists, so it takes a write of its own.
async fn stamp(cx: &Context, dependent: &Object) -> Result<()> {
    if link::has_own_uid(dependent) {
        return Ok(());
    }
    let patch = json!({"metadata": {"annotations": {UID_ANNOTATION: dependent.uid()}}});
    cx.cluster.patch(dependent, "mark", Patch::Merge(patch)).await
}

/// Links `dependent` to the restored `parent`, and changes nothing else of it.
pub async fn inherit(cx: &Context, rule: &Rule, parent: &Object, dependent: &Object) -> Result<()> {
    let mut link = Link::new(rule, parent, &dependent.reference());
    link.restored = true;
    let mut metadata = link.metadata();
    json_patch::merge(&mut metadata, &json!({"annotations": {UID_ANNOTATION: dependent.uid()}}));
    cx.cluster.patch(dependent, "adopt", Patch::Exact(json!({"metadata": metadata}))).await?;
    cx.reporter().did(Action::Adopted, dependent.reference(), Some(format!("restored with {}", parent.reference())));
    Ok(())
}

/// One dependent as it should be, and what is in its place.
pub struct Slot {
    wanted: Wanted,
    live: Option<Object>,
}

impl Slot {
    /// `None` where the kind is not served.
    pub async fn look(cx: &Context, rule: &Rule, manifest: &Manifest, parent: &Object) -> Outcome<Option<Self>> {
        let manifest = template::object(manifest, &parent.value).map_err(|problem| {
            let message = format!("cannot make its dependent {}: {problem}", manifest.kind());
            Failure::new(Exit::NotDone, Problem::about(parent.reference(), message))
        })?;
        let Some(mut wanted) = Wanted::place(cx, &manifest).await? else { return Ok(None) };
        wanted.stamp(Link::new(rule, parent, &wanted.reference()).metadata());
        Ok(Some(Self { live: wanted.live(cx).await?, wanted }))
    }

    pub fn reference(&self) -> ObjectRef {
        self.wanted.reference()
    }

    pub fn is_empty(&self) -> bool {
        self.live.is_none()
    }

    pub fn is_right(&self) -> bool {
        self.live
            .as_ref()
            .is_some_and(|live| !live.is_deleting() && link::has_own_uid(live) && self.wanted.is_met_by(live))
    }

    /// Takes the dependent one step towards what it should be, and says whether that was the last.
    /// It never touches an object that is another's.
    pub async fn fill(&self, cx: &Context, rule: &Rule, entry: &Dependent, parent: &Object) -> Outcome<bool> {
        let Some(live) = &self.live else {
            let created = self.wanted.create(cx).await?;
            cx.reporter().did(Action::Created, self.reference(), Some(format!("for {}", parent.reference())));
            stamp(cx, &created).await?;
            return Ok(true);
        };
        let refuse = |reason: String| Err(Failure::new(Exit::NotDone, Problem::about(live.reference(), reason)));
        let action = match Link::read(live) {
            _ if link::belongs(rule, parent.uid(), live) => Action::Updated,
            _ if link::is_inherited(rule, parent, live) => {
                return Ok(inherit(cx, rule, parent, live).await.map(|()| false)?);
            }
            Some(link) if link.parent() == parent.key() && is_stray(rule, parent, live) => {
                if !entry.adopt {
                    return refuse(format!(
                        "was restored for an earlier parent, so it is left alone and {} goes without. \
                         Restore that parent, or delete this",
                        parent.reference()
                    ));
                }
                Action::Adopted
            }
            Some(_) => {
                return refuse(format!("is the dependent of another parent, so {} goes without", parent.reference()));
            }
            None if entry.adopt && maker(&cx.plan, live) != Maker::AnotherPlan && live.uid() != parent.uid() => {
                Action::Adopted
            }
            None => {
                return refuse(format!(
                    "was created{}, so it is left alone and {} goes without",
                    by(&live.managers_of("")),
                    parent.reference()
                ));
            }
        };
        if live.is_deleting() {
            // With the entry's `force`, in case a legacy finalizer holds it.
            let query = Query::one(Kind::Resource(live.api.resource.clone()), live.namespace(), live.name());
            let goal = if keep::is_kept(live) { Goal::Gone } else { deletion(entry, None) };
            converge(cx, &[Task::new(query, goal).only(|object| object.uid() == live.uid())]).await?;
            return Ok(false);
        }
        if self.wanted.apply(cx, live).await?.is_some() {
            cx.reporter().did(action, self.reference(), Some(format!("for {}", parent.reference())));
        }
        stamp(cx, live).await?;
        Ok(true)
    }
}

fn is_stray(rule: &Rule, parent: &Object, dependent: &Object) -> bool {
    Link::of(rule, dependent).is_some() && link::disposition(rule, Some(parent), dependent) == Disposition::Stray
}

//! The default objects: putting one in place, and telling which are this plan's to remove.

use serde_json::{Value, json};

use super::{
    Context, Goal, Task, by,
    managed::{Maker, Wanted, maker},
    record::{Created, Record},
};
use crate::{
    cluster::{Error, ErrorKind, Kind, Object, Patch, Query, Result},
    plan::{DefaultObject, Plan, Scope, Selector, Update},
    report::Action,
};

/// A default as teardown sees it: from the record, the plan, or both.
pub struct Owned {
    /// For its permissions.
    pub selector: Selector,
    query: Query,
    recorded: Option<Created>,
}

impl Created {
    pub fn stands_for(&self, default: &DefaultObject, plan: &Plan) -> bool {
        let object = &default.object;
        (self.object.resource().group(), &*self.kind, &*self.object.name)
            == (object.group(), object.kind(), object.name())
            && self
                .object
                .namespace
                .as_ref()
                .is_none_or(|namespace| namespace == object.namespace().unwrap_or(&plan.namespace))
    }

    /// Whether the plan has dropped it.
    pub fn is_dropped(&self, plan: &Plan) -> bool {
        !plan.defaults.iter().any(|default| self.stands_for(default, plan))
    }

    fn selector(&self) -> Selector {
        let scope = if self.object.namespace.is_some() { Scope::Namespaced } else { Scope::Cluster };
        Selector {
            resource: self.object.resource(),
            scope: Some(scope),
            namespaces: self.object.namespace.iter().cloned().collect(),
            names: vec![self.object.name.clone()],
            with_contents: self.with_contents,
            ..Selector::default()
        }
    }
}

/// The labels are the proof that survives the record. The UID is the one that survives an edit
/// that drops the labels. What was adopted is the plan's by name, whoever created it last.
fn is_ours(plan: &Plan, recorded: Option<&Created>, object: &Object) -> bool {
    match maker(plan, object) {
        Maker::ThisPlan => true,
        Maker::AnotherPlan => false,
        Maker::Unknown => recorded.is_some_and(|entry| entry.adopt || entry.uid.as_deref() == Some(object.uid())),
    }
}

pub fn query(plan: &Plan, default: &DefaultObject) -> Query {
    let object = &default.object;
    Query::one(Kind::of(object), object.namespace().or(Some(&plan.namespace)), object.name())
}

impl Owned {
    /// What `{defaults: true}` stands for. Where the plan and the record differ, the plan is newer.
    pub fn all(plan: &Plan, record: &Record) -> Vec<Self> {
        let planned = plan.defaults.iter().filter(|default| !default.keep).map(|default| {
            let recorded = record.defaults.iter().find(|entry| entry.stands_for(default, plan)).cloned();
            let selector = recorded.as_ref().map_or_else(|| default.selector(), Created::selector);
            Self {
                selector: Selector { with_contents: default.with_contents, ..selector },
                query: query(plan, default),
                recorded,
            }
        });
        let dropped = record.defaults.iter().filter(|entry| !entry.keep && entry.is_dropped(plan)).map(|entry| {
            let Created { object, .. } = entry;
            let query = Query::one(Kind::Resource(object.resource()), object.namespace.as_deref(), &object.name);
            Self { selector: entry.selector(), query, recorded: Some(entry.clone()) }
        });
        planned.chain(dropped).collect()
    }

    pub(super) fn task<'a>(&'a self, plan: &'a Plan, goal: Goal<'a>) -> Task<'a> {
        Task::new(self.query.clone(), goal)
            .only(|object| is_ours(plan, self.recorded.as_ref(), object))
            .mentioning_others()
    }
}

/// What one attempt at a default came to.
pub enum Presence {
    Present(Object),
    /// An object of its name is on its way out.
    Terminating(Object),
    NotServed,
    /// Only in a dry run.
    Absent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Install,
    DryRun,
    /// Create it if it is missing, and otherwise leave it as it is.
    Restore,
}

/// What to do about a default, given what is there.
enum Decision {
    Create,
    Adopt,
    Update,
    Keep,
    NotOurs,
}

fn decide(plan: &Plan, default: &DefaultObject, recorded: Option<&Created>, live: Option<&Object>) -> Decision {
    let Some(live) = live else { return Decision::Create };
    let has_our_uid = recorded.is_some_and(|entry| entry.uid.as_deref() == Some(live.uid()));
    match maker(plan, live) {
        Maker::Unknown if default.adopt && !has_our_uid => Decision::Adopt,
        Maker::Unknown if !has_our_uid => Decision::NotOurs,
        Maker::AnotherPlan => Decision::NotOurs,
        _ if default.update == Update::Apply => Decision::Update,
        _ => Decision::Keep,
    }
}

/// Makes one attempt to put `default` in place. The record has it before the cluster does.
pub async fn ensure(cx: &Context, default: &DefaultObject, intent: Intent) -> Result<Presence> {
    let Some(wanted) = Wanted::place(cx, &default.object).await? else { return Ok(Presence::NotServed) };
    let live = match wanted.live(cx).await? {
        Some(live) if live.is_deleting() => return Ok(Presence::Terminating(live)),
        Some(live) if intent == Intent::Restore => return Ok(Presence::Present(live)),
        live => live,
    };
    let record = cx.record().read().await?.unwrap_or_default();
    let recorded = record.defaults.iter().find(|entry| entry.stands_for(default, &cx.plan));
    let decision = decide(&cx.plan, default, recorded, live.as_ref());
    if let (Decision::NotOurs, Some(live)) = (&decision, &live) {
        let advice = if maker(&cx.plan, live) == Maker::Unknown {
            "`adopt: true` takes it over"
        } else {
            "it is another plan's"
        };
        let created = by(&live.managers_of(""));
        cx.reporter().warn(format!(
            "{} was created{created}, so it is neither changed nor later deleted; {advice}",
            live.reference()
        ));
    }
    if intent == Intent::DryRun {
        preview(cx, &wanted, &decision, live.as_ref());
        return Ok(live.map_or(Presence::Absent, Presence::Present));
    }

    let mut entry = Created {
        object: wanted.reference().into(),
        kind: wanted.api.kind.clone(),
        uid: live.as_ref().map(|live| live.uid().to_owned()),
        adopt: default.adopt,
        keep: default.keep,
        with_contents: default.with_contents,
    };
    let (action, object) = match (decision, live) {
        (Decision::NotOurs, Some(live)) => {
            cx.record().update(|record| record.defaults.retain(|other| other.object != entry.object)).await?;
            return Ok(Presence::Present(live));
        }
        (decision, Some(live)) => {
            // The UID waits for the labels, or a run killed in between would think the adoption done.
            let before =
                Created { uid: entry.uid.clone().filter(|_| !matches!(decision, Decision::Adopt)), ..entry.clone() };
            cx.record().update(|record| record.note_created(&before)).await?;
            change(cx, default, &wanted, &decision, live).await?
        }
        (_, None) => {
            let record = cx.record().update(|record| record.note_created(&entry)).await?;
            // An install has cleared the mark by now, so this is a teardown that began after it.
            if record.teardown.is_some() {
                let (operation, message) = (format!("create {}", wanted.reference()), "a teardown has begun".into());
                return Err(Error { operation, kind: ErrorKind::Denied(None), message });
            }
            let created = wanted.create(cx).await.inspect_err(|error| forget_if_stale(cx, default, error))?;
            (Some(if intent == Intent::Restore { Action::Restored } else { Action::Created }), created)
        }
    };
    action.into_iter().for_each(|action| cx.reporter().did(action, object.reference(), None));
    entry.uid = Some(object.uid().to_owned());
    cx.record().update(|record| record.note_created(&entry)).await?;
    Ok(Presence::Present(object))
}

async fn change(
    cx: &Context,
    default: &DefaultObject,
    wanted: &Wanted,
    decision: &Decision,
    live: Object,
) -> Result<(Option<Action>, Object)> {
    let action = if matches!(decision, Decision::Adopt) { Action::Adopted } else { Action::Updated };
    let changed = match (decision, default.update) {
        (Decision::Adopt, Update::Never) => {
            let labels: Value = cx.plan.labels().into_iter().collect();
            Some(cx.cluster.update(&live, "adopt", Patch::Exact(json!({"metadata": {"labels": labels}}))).await?)
        }
        (Decision::Adopt | Decision::Update, _) => wanted.apply(cx, &live).await?,
        _ => None,
    };
    Ok(changed.map_or((None, live), |object| (Some(action), object)))
}

fn preview(cx: &Context, wanted: &Wanted, decision: &Decision, live: Option<&Object>) {
    let action = match decision {
        Decision::Create => Action::Created,
        Decision::Adopt => Action::Adopted,
        Decision::Update if !live.is_some_and(|live| wanted.is_met_by(live)) => Action::Updated,
        _ => return,
    };
    cx.reporter().would(action, wanted.reference(), None);
}

fn forget_if_stale(cx: &Context, default: &DefaultObject, error: &Error) {
    if matches!(error.kind, ErrorKind::NotServed | ErrorKind::Terminating) {
        cx.cluster.forget(&Kind::of(&default.object));
    }
}

//! The default objects: putting one in place, and telling which are this plan's to remove.

use serde_json::{Value, json};

use super::{
    replace,
    wanted::{Maker, Wanted, maker},
};
use crate::{
    cluster::{Cluster, Error, ErrorKind, Kind, Object, Patch, Query, Result, by_managers},
    engine::Task,
    kubernetes::managed_fields,
    plan::{DefaultObject, Plan, Selector, Update},
    record::{Created, Record, Store},
    report::Action,
};

/// A default as teardown sees it: from the record, the plan, or both.
pub struct Owned {
    /// For its permissions.
    pub selector: Selector,
    query: Query,
    recorded: Option<Created>,
    is_dropped: bool,
}

/// The labels prove it even if the record is lost, and the UID even if an edit has dropped the
/// labels. An adopted object is the plan's by name, whoever created it last.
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
                is_dropped: false,
            }
        });
        let dropped = record.defaults.iter().filter(|entry| !entry.keep && entry.is_dropped(plan)).map(|entry| {
            let Created { object, .. } = entry;
            let query = Query::one(Kind::Resource(object.resource()), object.namespace.as_deref(), &object.name);
            Self { selector: entry.selector(), query, recorded: Some(entry.clone()), is_dropped: true }
        });
        planned.chain(dropped).collect()
    }

    /// The same, less those that the plan has dropped.
    pub fn planned(plan: &Plan, record: &Record) -> Vec<Self> {
        Self::all(plan, record).into_iter().filter(|owned| !owned.is_dropped).collect()
    }

    /// Its entry on the record, if only that still has it.
    pub fn dropped(&self) -> Option<&Created> {
        self.recorded.as_ref().filter(|_| self.is_dropped)
    }

    /// The task that `make` gives, for this default if it is the plan's.
    pub fn task<'a>(&'a self, plan: &'a Plan, make: impl Fn(Query) -> Task<'a>) -> Task<'a> {
        make(self.query.clone()).only(|object| is_ours(plan, self.recorded.as_ref(), object)).mentioning_others()
    }
}

/// What one attempt at a default came to.
pub enum Presence {
    Present(Object),
    /// An object of its name is on its way out.
    Terminating(Object),
    NotServed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Install,

    /// Create it if it is missing, and otherwise leave it as it is.
    Restore,
}

/// What to do about a default, given what is there.
#[derive(Debug, PartialEq)]
enum DefaultDecision {
    Create,
    Adopt,
    Update,
    Keep,
    NotOurs,
}

fn decide(plan: &Plan, default: &DefaultObject, recorded: Option<&Created>, live: Option<&Object>) -> DefaultDecision {
    let Some(live) = live else { return DefaultDecision::Create };
    let has_our_uid = recorded.is_some_and(|entry| entry.uid.as_deref() == Some(live.uid()));
    match maker(plan, live) {
        Maker::Unknown if default.adopt && !has_our_uid => DefaultDecision::Adopt,
        Maker::Unknown if !has_our_uid => DefaultDecision::NotOurs,
        Maker::AnotherPlan => DefaultDecision::NotOurs,
        _ if default.update != Update::Never => DefaultDecision::Update,
        _ => DefaultDecision::Keep,
    }
}

/// Decides, and warns of an object that is not the plan's.
async fn decide_by_record(
    cluster: &Cluster,
    store: &Store,
    plan: &Plan,
    default: &DefaultObject,
    live: Option<&Object>,
) -> Result<DefaultDecision> {
    let record = store.read().await?.unwrap_or_default();
    let recorded = record.defaults.iter().find(|entry| entry.stands_for(default, plan));
    let decision = decide(plan, default, recorded, live);
    if let (DefaultDecision::NotOurs, Some(live)) = (&decision, live) {
        let advice =
            if maker(plan, live) == Maker::Unknown { "`adopt: true` takes it over" } else { "it is another plan's" };
        let created = by_managers(&managed_fields::writers(live, &[]));
        cluster.reporter().warn(format!(
            "{} was created{created}, so it is neither changed nor later deleted; {advice}",
            live.reference()
        ));
    }
    Ok(decision)
}

/// Makes one attempt to put `default` in place. The record has it before the cluster does.
pub async fn ensure(
    cluster: &Cluster,
    store: &Store,
    plan: &Plan,
    default: &DefaultObject,
    intent: Intent,
) -> Result<Presence> {
    let Some(wanted) = Wanted::place(cluster, plan, &default.object).await? else { return Ok(Presence::NotServed) };
    let live = match wanted.live(cluster).await? {
        Some(live) if live.is_deleting() => return Ok(Presence::Terminating(live)),
        Some(live) if intent == Intent::Restore => return Ok(Presence::Present(live)),
        live => live,
    };
    let decision = decide_by_record(cluster, store, plan, default, live.as_ref()).await?;
    let mut entry = Created {
        object: wanted.reference().into(),
        kind: wanted.api.kind.clone(),
        uid: live.as_ref().map(|live| live.uid().to_owned()),
        adopt: default.adopt,
        keep: default.keep,
        with_contents: default.with_contents,
    };
    let (action, object) = match (decision, live) {
        (DefaultDecision::NotOurs, Some(live)) => {
            store.update(|record| record.defaults.retain(|other| other.object != entry.object)).await?;
            return Ok(Presence::Present(live));
        }
        (decision, Some(live)) => {
            // The UID is recorded only after the labels are on. A run that was killed in between would
            // otherwise take the adoption for done, and never label the object.
            let before = Created {
                uid: entry.uid.clone().filter(|_| !matches!(decision, DefaultDecision::Adopt)),
                ..entry.clone()
            };
            store.update(|record| record.note_created(&before)).await?;
            match change(cluster, plan, default, &wanted, &decision, &live).await {
                Err(error) if needs_replacing(default, &error) => {
                    let is_deleted = replace::begin(cluster, store, &wanted, &live, error).await?;
                    return Ok(if is_deleted { Presence::Terminating(live) } else { Presence::Present(live) });
                }
                changed => changed?.map_or((None, live), |(action, object)| (Some(action), object)),
            }
        }
        (_, None) => {
            let record = store.update(|record| record.note_created(&entry)).await?;
            // An install has cleared the mark by now, so this is a teardown that began after it.
            if record.is_torn_down() {
                let operation = format!("create {}", wanted.reference());
                return Err(Error::new(ErrorKind::Overtaken, operation, "a teardown has begun"));
            }
            let created = wanted.create(cluster).await.inspect_err(|error| forget_if_stale(cluster, default, error))?;
            let action = match intent {
                Intent::Restore => Action::Restored,
                _ if replace::is_under_way(&record, &created.reference().to_string()) => Action::Replaced,
                _ => Action::Created,
            };
            (Some(action), created)
        }
    };
    if let Some(action) = action {
        cluster.report(action, object.reference(), None);
    }
    entry.uid = Some(object.uid().to_owned());
    let record = store.update(|record| record.note_created(&entry)).await?;
    replace::finish(cluster, store, &record, &object).await?;
    Ok(Presence::Present(object))
}

/// For a default that cannot be created: puts back the one that it was to replace, if there is one.
pub async fn abandon(cluster: &Cluster, store: &Store, plan: &Plan, default: &DefaultObject) -> Result<()> {
    match Wanted::place(cluster, plan, &default.object).await? {
        Some(wanted) if default.update == Update::Replace => replace::undo(cluster, store, &wanted).await,
        _ => Ok(()),
    }
}

fn needs_replacing(default: &DefaultObject, error: &Error) -> bool {
    default.update == Update::Replace && error.kind == ErrorKind::Immutable
}

async fn change(
    cluster: &Cluster,
    plan: &Plan,
    default: &DefaultObject,
    wanted: &Wanted,
    decision: &DefaultDecision,
    live: &Object,
) -> Result<Option<(Action, Object)>> {
    let action = if matches!(decision, DefaultDecision::Adopt) { Action::Adopted } else { Action::Updated };
    let changed = match (decision, default.update) {
        (DefaultDecision::Adopt, Update::Never) => {
            let labels: Value = plan.labels().into_iter().collect();
            Some(cluster.update(live, "adopt", Patch::Exact(json!({"metadata": {"labels": labels}}))).await?)
        }
        (DefaultDecision::Adopt | DefaultDecision::Update, _) => wanted.apply(cluster, live).await?,
        _ => None,
    };
    Ok(changed.map(|object| (action, object)))
}

/// Says what an install would do about `default`.
pub async fn preview(cluster: &Cluster, store: &Store, plan: &Plan, default: &DefaultObject) -> Result<()> {
    let cluster = &cluster.dry_run();
    let Some(wanted) = Wanted::place(cluster, plan, &default.object).await? else {
        let kind = Kind::of(&default.object);
        cluster.reporter().note(format!("would wait until {kind} is served, then create {}", default.object.name()));
        return Ok(());
    };
    let live = wanted.live(cluster).await?;
    if let Some(old) = live.as_ref().filter(|live| live.is_deleting()) {
        cluster.reporter().note(format!("would wait until {} is gone, then create it", old.reference()));
        return Ok(());
    }
    let decision = decide_by_record(cluster, store, plan, default, live.as_ref()).await?;
    let is_replaced = match live.as_ref().filter(|live| default.update == Update::Replace && !live.is_kept()) {
        Some(live) => wanted.apply(cluster, live).await.is_err_and(|error| needs_replacing(default, &error)),
        None => false,
    };
    let is_met = live.is_some_and(|live| wanted.is_met_by(&live));
    if let Some(action) = expected_action(&decision, is_met, is_replaced) {
        cluster.report(action, wanted.reference(), None);
    }
    Ok(())
}

/// What `decision` comes to. `is_replaced` says that the API server would refuse an update.
fn expected_action(decision: &DefaultDecision, is_met: bool, is_replaced: bool) -> Option<Action> {
    match decision {
        DefaultDecision::Adopt | DefaultDecision::Update if is_replaced => Some(Action::Replaced),
        DefaultDecision::Create => Some(Action::Created),
        DefaultDecision::Adopt => Some(Action::Adopted),
        DefaultDecision::Update if !is_met => Some(Action::Updated),
        DefaultDecision::Update | DefaultDecision::Keep | DefaultDecision::NotOurs => None,
    }
}

fn forget_if_stale(cluster: &Cluster, default: &DefaultObject, error: &Error) {
    if matches!(error.kind, ErrorKind::NotServed | ErrorKind::Terminating) {
        cluster.forget(&Kind::of(&default.object));
    }
}

#[cfg(test)]
mod tests {
    use super::{DefaultDecision::*, *};

    const OBJECT: &str = "object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

    /// `plan` is the one whose labels it has.
    fn live(plan: Option<&str>) -> Object {
        let labels =
            plan.map(|name| json!({"bookend.dev/plan": name, crate::plan::names::PLAN_NAMESPACE_LABEL: "ops"}));
        Object::example("configmaps", &json!({"metadata": {"name": "a", "uid": "live", "labels": labels}}).to_string())
    }

    fn entry(name: &str, more: &str) -> Created {
        let object = format!("{{resource: configmaps, namespace: ops, name: {name}}}");
        serde_saphyr::from_str(&format!("{{object: {object}, kind: ConfigMap, {more}}}")).unwrap()
    }

    #[test]
    fn an_object_that_is_there_is_changed_only_if_it_is_the_plans_or_may_be_adopted() {
        for (keys, recorded, live, expected) in [
            ("", None, None, Create),
            ("", None, Some(live(Some("acme"))), Keep),
            ("update: apply", None, Some(live(Some("acme"))), Update),
            ("update: apply", None, Some(live(None)), NotOurs),
            ("update: apply", Some("uid: live"), Some(live(None)), Update),
            ("update: apply", Some("uid: earlier"), Some(live(None)), NotOurs),
            ("adopt: true", None, Some(live(None)), Adopt),
            ("adopt: true", Some("adopt: true"), Some(live(None)), Adopt),
            ("adopt: true", Some("uid: live"), Some(live(None)), Keep),
            ("adopt: true", Some("uid: live"), Some(live(Some("other"))), NotOurs),
        ] {
            let plan = Plan::example(&format!("defaults: [{{{OBJECT}, {keys}}}]"));
            let entry = recorded.map(|more| entry("a", more));
            assert_eq!(
                decide(&plan, &plan.defaults[0], entry.as_ref(), live.as_ref()),
                expected,
                "{keys} with {recorded:?}"
            );
        }
    }

    #[test]
    fn a_teardown_takes_an_object_only_on_its_labels_its_uid_or_an_adoption() {
        for (labelled_by, recorded, expected) in [
            (Some("acme"), None, true),
            (Some("other"), Some("uid: live, adopt: true"), false),
            (None, None, false),
            (None, Some(""), false),
            (None, Some("uid: earlier"), false),
            (None, Some("uid: live"), true),
            (None, Some("uid: earlier, adopt: true"), true),
        ] {
            let entry = recorded.map(|more| entry("a", more));
            assert_eq!(
                is_ours(&Plan::example("{}"), entry.as_ref(), &live(labelled_by)),
                expected,
                "{labelled_by:?} {recorded:?}"
            );
        }
    }

    #[test]
    fn a_teardown_covers_planned_and_dropped_defaults_and_the_plan_says_which_are_kept() {
        let record = Record {
            defaults: vec![entry("a", "keep: true"), entry("dropped", ""), entry("kept", "keep: true")],
            ..Record::default()
        };
        let names = |owned: Vec<Owned>| Vec::from_iter(owned.into_iter().filter_map(|it| it.query.name));
        for (keep, all, planned) in [(false, &["a", "dropped"][..], &["a"][..]), (true, &["dropped"], &[])] {
            let plan = Plan::example(&format!("defaults: [{{{OBJECT}, keep: {keep}}}]"));
            assert_eq!(names(Owned::all(&plan, &record)), all, "keep: {keep}");
            assert_eq!(names(Owned::planned(&plan, &record)), planned, "keep: {keep}");
        }
    }

    #[test]
    fn a_dry_run_names_only_what_would_change() {
        for (decision, is_met, is_replaced, expected) in [
            (Create, false, false, Some(Action::Created)),
            (Adopt, true, false, Some(Action::Adopted)),
            (Adopt, false, true, Some(Action::Replaced)),
            (Update, false, false, Some(Action::Updated)),
            (Update, false, true, Some(Action::Replaced)),
            (Update, true, false, None),
            (Keep, false, false, None),
            (NotOurs, false, true, None),
        ] {
            assert_eq!(
                expected_action(&decision, is_met, is_replaced),
                expected,
                "{decision:?} {is_met} {is_replaced}"
            );
        }
    }
}

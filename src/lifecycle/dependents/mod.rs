//! A parent's dependents: how they are marked, kept in place and deleted.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Context, Goal, Task, by, converge,
    managed::{Maker, Wanted, maker},
    parents::Rule,
};
use crate::{
    cluster::{Key, Kind, Notice, Object, Query, Result},
    plan::{Dependent, Force, Labels, Manifest, template},
    report::{Action, Exit, Failure, ObjectRef, Outcome, Problem},
};

/// The labels find dependents. The annotation says whose they are.
const RULE_LABEL: &str = "bookend.dev/rule";
const PARENT_UID_LABEL: &str = "bookend.dev/parent-uid";
const LINK_ANNOTATION: &str = "bookend.dev/parent";

/// Ties a dependent to its parent, where an owner reference could not reach or keep the order.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub struct Link {
    rule: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
    pub uid: String,
    /// The dependent's own address, so that a copy of it under another name is not taken for it.
    dependent: String,
}

fn address(object: &ObjectRef) -> String {
    format!("{}/{}/{}", object.resource, object.namespace.as_deref().unwrap_or_default(), object.name)
}

impl Link {
    fn new(rule: &Rule, parent: &Object, dependent: &ObjectRef) -> Self {
        let Key { namespace, name } = parent.key();
        Self { rule: rule.id.clone(), namespace, name, uid: parent.uid().to_owned(), dependent: address(dependent) }
    }

    fn read(object: &Object) -> Option<Self> {
        let link: Self = serde_json::from_str(object.annotation(LINK_ANNOTATION)?).ok()?;
        (link.dependent == address(&object.reference())).then_some(link)
    }

    /// `None` unless `object` is a dependent under `rule`.
    pub fn of(rule: &Rule, object: &Object) -> Option<Self> {
        Self::read(object).filter(|link| link.rule == rule.id)
    }

    pub fn parent(&self) -> Key {
        Key::new(self.namespace.as_deref(), &self.name)
    }
}

/// The `object` entries of `rule`, in order.
pub fn created(rule: &Rule) -> impl DoubleEndedIterator<Item = (&Dependent, &Manifest)> {
    rule.parent.dependents.iter().filter_map(|entry| Some((entry, entry.object.as_ref()?)))
}

/// Where the objects of one `object` entry are: those of one parent, by key and UID, or of all.
pub fn queries(cx: &Context, rule: &Rule, entry: &Dependent, parent: Option<(&Key, &str)>) -> Vec<Query> {
    let Some(manifest) = &entry.object else { return Vec::new() };
    let mut extent = entry.extent(&rule.parent.select);
    if let (Some(template::NAMESPACE), Some((Key { namespace: Some(namespace), .. }, _))) =
        (manifest.namespace(), parent)
    {
        extent.namespaces = vec![namespace.clone()];
    }
    extent.labels =
        Labels::equal_to([(RULE_LABEL, &*rule.id)].into_iter().chain(parent.map(|(_, uid)| (PARENT_UID_LABEL, uid))));
    let by_kind = |query| Query { kind: Kind::of(manifest), scope: None, ..query };
    Query::covering(&extent, &cx.plan.namespace).into_iter().map(by_kind).collect()
}

fn deletion<'a>(entry: &'a Dependent, otherwise: Option<&'a Force>) -> Goal<'a> {
    Goal::Delete { force: entry.force.as_ref().or(otherwise), with_contents: true }
}

/// Deletes whatever dependents are left once no parent is, last entry first.
pub(super) fn sweeps<'a>(cx: &Context, rule: &'a Rule, force: Option<&'a Force>) -> Vec<Task<'a>> {
    let tasks = created(rule).rev().flat_map(|(entry, _)| {
        let task =
            move |query| Task::new(query, deletion(entry, force)).only(move |object| Link::of(rule, object).is_some());
        queries(cx, rule, entry, None).into_iter().map(task)
    });
    tasks.collect()
}

/// Deletes the dependents of the parent `uid` that `doomed` picks, last entry first.
pub async fn prune(cx: &Context, rule: &Rule, parent: &Key, uid: &str, doomed: impl Fn(&Object) -> bool) -> Outcome {
    for (entry, _) in created(rule).rev() {
        let task =
            |query| Task::new(query, deletion(entry, None)).only(|object| belongs(rule, uid, object) && doomed(object));
        converge(cx, &queries(cx, rule, entry, Some((parent, uid))).into_iter().map(task).collect::<Vec<_>>()).await?;
    }
    Ok(())
}

fn belongs(rule: &Rule, uid: &str, object: &Object) -> bool {
    Link::of(rule, object).is_some_and(|link| link.uid == uid)
}

/// The tasks that delete what the entry at `position` stands for under `parent`.
fn removal<'a>(
    cx: &'a Context,
    rule: &'a Rule,
    position: usize,
    entry: &'a Dependent,
    parent: &'a Object,
) -> Vec<Task<'a>> {
    let goal = deletion(entry, None);
    let Some(select) = &entry.select else {
        // One of the same kind that an earlier entry stands for has to wait its turn.
        let earlier = rule.parent.dependents.iter().take(position).filter_map(|earlier| earlier.object.as_ref());
        let is_early = move |object: &Object| {
            earlier.clone().any(|manifest| {
                (manifest.group(), manifest.kind()) == (object.api.resource.group(), &object.api.kind)
                    && template::address(manifest, &parent.value, &cx.plan.namespace).is_some_and(
                        |(namespace, name)| {
                            name == object.name() && object.namespace().is_none_or(|own| own == namespace)
                        },
                    )
            })
        };
        let task = |query| {
            let is_early = is_early.clone();
            Task::new(query, goal).only(move |object| belongs(rule, parent.uid(), object) && !is_early(object))
        };
        return queries(cx, rule, entry, Some((&parent.key(), parent.uid()))).into_iter().map(task).collect();
    };
    match template::selector(select, &parent.value) {
        Ok(selector) => {
            let is_free = |object: &Object| {
                object.uid() != parent.uid() && Link::read(object).is_none_or(|link| link.uid == parent.uid())
            };
            Query::covering(&selector, &cx.plan.namespace)
                .into_iter()
                .map(|query| Task::new(query, goal).only(is_free))
                .collect()
        }
        // Holding the parent for ever would not bring the field back.
        Err(problem) => {
            cx.reporter().warn(format!(
                "{}: cannot tell which {} are its dependents: {problem}",
                parent.reference(),
                select.resource
            ));
            Vec::new()
        }
    }
}

async fn found(cx: &Context, tasks: &[Task<'_>]) -> Result<Vec<ObjectRef>> {
    let mut all = Vec::new();
    for task in tasks {
        let note = |found: &mut Vec<_>, object: Object| found.extend(task.takes(&object).then(|| object.reference()));
        all.extend(cx.cluster.fold(&task.query, note).await?);
    }
    Ok(all)
}

/// Deletes the dependents of `parent` in reverse order, each seen gone before the next.
pub(super) async fn remove(cx: &Context, rule: &Rule, parent: &Object) -> Outcome {
    for (position, entry) in rule.parent.dependents.iter().enumerate().rev() {
        let tasks = removal(cx, rule, position, entry, parent);
        let dependents = cx.retry(async || found(cx, &tasks).await).await?;
        if !dependents.is_empty() {
            converge(cx, &tasks).await?;
        }
        for dependent in dependents {
            cx.cluster.announce(parent, Notice::Normal, "DependentDeleted", &format!("Deleted {dependent}")).await;
        }
    }
    Ok(())
}

/// For a dry run: the dependents that only their parent leads to.
pub(super) async fn preview_selected(cx: &Context, rule: &Rule, parent: &Object) -> Result<()> {
    let Some(parent) = cx.cluster.refresh(parent).await? else { return Ok(()) };
    for (position, entry) in rule.parent.dependents.iter().enumerate().rev().filter(|(_, entry)| entry.select.is_some())
    {
        for dependent in found(cx, &removal(cx, rule, position, entry, &parent)).await? {
            cx.reporter().would(Action::Deleted, dependent, None);
        }
    }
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
        let link = json!(Link::new(rule, parent, &wanted.reference())).to_string();
        wanted.stamp(json!({"labels": {RULE_LABEL: rule.id, PARENT_UID_LABEL: parent.uid()}, "annotations": {LINK_ANNOTATION: link}}));
        Ok(Some(Self { live: wanted.live(cx).await?, wanted }))
    }

    pub fn reference(&self) -> ObjectRef {
        self.wanted.reference()
    }

    pub fn is_empty(&self) -> bool {
        self.live.is_none()
    }

    pub fn is_right(&self) -> bool {
        self.live.as_ref().is_some_and(|live| !live.is_deleting() && self.wanted.is_met_by(live))
    }

    /// Takes the dependent one step towards what it should be, and says whether that was the last.
    /// It never touches an object that is another's.
    pub async fn fill(&self, cx: &Context, rule: &Rule, entry: &Dependent, parent: &Object) -> Outcome<bool> {
        let Some(live) = &self.live else {
            self.wanted.create(cx).await?;
            cx.reporter().did(Action::Created, self.reference(), Some(format!("for {}", parent.reference())));
            return Ok(true);
        };
        let refuse = |reason: String| Err(Failure::new(Exit::NotDone, Problem::about(live.reference(), reason)));
        let action = match Link::read(live) {
            _ if belongs(rule, parent.uid(), live) => Action::Updated,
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
            converge(cx, &[Task::new(query, deletion(entry, None)).only(|object| object.uid() == live.uid())]).await?;
            return Ok(false);
        }
        if self.wanted.apply(cx, live).await?.is_some() {
            cx.reporter().did(action, self.reference(), Some(format!("for {}", parent.reference())));
        }
        Ok(true)
    }
}

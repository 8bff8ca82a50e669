//! A parent's dependents: where they are, and how they are deleted.

mod link;
mod sharing;
mod slot;

use std::{collections::HashSet, rc::Rc};

use self::link::{PARENT_UID_LABEL, RULE_LABEL, belongs};
pub use self::{
    link::{Disposition, Link, disposition, is_restored},
    sharing::Leaving,
    slot::{Slot, inherit},
};
use super::{Context, Goal, Task, converge, parents::Rule};
use crate::{
    cluster::{Key, Kind, Notice, Object, Query, Result},
    plan::{Dependent, Force, Labels, Manifest, Selector, template},
    report::{Action, Outcome},
};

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

/// The tasks that delete what the `object` entry at `position` stands for under `parent`.
fn created_tasks<'a>(
    cx: &'a Context,
    rule: &'a Rule,
    position: usize,
    entry: &'a Dependent,
    parent: &'a Object,
) -> Vec<Task<'a>> {
    // One of the same kind that an earlier entry stands for has to wait its turn.
    let is_early = move |object: &Object| {
        let mut earlier = rule.parent.dependents.iter().take(position).filter_map(|earlier| earlier.object.as_ref());
        earlier.any(|manifest| {
            (manifest.group(), manifest.kind()) == (object.api.resource.group(), &object.api.kind)
                && template::address(manifest, &parent.value, &cx.plan.namespace).is_some_and(|(namespace, name)| {
                    name == object.name() && object.namespace().is_none_or(|own| own == namespace)
                })
        })
    };
    let task = |query| {
        Task::new(query, deletion(entry, None)).only(move |it| belongs(rule, parent.uid(), it) && !is_early(it))
    };
    queries(cx, rule, entry, Some((&parent.key(), parent.uid()))).into_iter().map(task).collect()
}

/// The tasks that delete what `select` picks for `parent`, and for no parent that stays.
async fn selected_tasks<'a>(
    cx: &'a Context,
    rule: &Rule,
    entry: &'a Dependent,
    select: &Selector,
    parent: &'a Object,
) -> Result<Vec<Task<'a>>> {
    let leave = |why: String| {
        cx.reporter().warn(format!("{}: its {} are not deleted: {why}", parent.reference(), select.resource));
        Ok(Vec::new())
    };
    if rule.selects(&cx.plan, parent) && rule.is_shared(parent) {
        return leave("another plan still has it as a parent".into());
    }
    let selector = match template::selector(select, &parent.value) {
        Ok(selector) => selector,
        // Holding the parent for ever would not bring the field back.
        Err(problem) => return leave(format!("cannot tell which are its dependents: {problem}")),
    };
    let tasks = |held: Rc<HashSet<String>>| {
        let task = |query| {
            let held = held.clone();
            Task::new(Query { whole: sharing::needs_body(cx, select), ..query }, deletion(entry, None)).only(
                move |it| {
                    it.uid() != parent.uid()
                        && Link::read(it).is_none_or(|link| link.uid == parent.uid())
                        && !held.contains(it.uid())
                },
            )
        };
        Query::covering(&selector, &cx.plan.namespace).into_iter().map(task).collect::<Vec<_>>()
    };
    if !sharing::is_possible(cx, select) {
        return Ok(tasks(Rc::default()));
    }
    let picked = found(cx, &tasks(Rc::default())).await?;
    // With nothing to ask about, the tasks would take what appears next without asking.
    if picked.is_empty() {
        return Ok(Vec::new());
    }
    Ok(tasks(sharing::held(cx, select, &picked).await?.into()))
}

async fn found(cx: &Context, tasks: &[Task<'_>]) -> Result<Vec<Object>> {
    let mut all = Vec::new();
    for task in tasks {
        let note = |found: &mut Vec<_>, object: Object| found.extend(task.takes(&object).then_some(object));
        all.extend(cx.cluster.fold(&task.query, note).await?);
    }
    Ok(all)
}

/// Deletes the dependents of `parent` in reverse order, each seen gone before the next.
pub(super) async fn remove(cx: &Context, rule: &Rule, parent: &Object) -> Outcome {
    for (position, entry) in rule.parent.dependents.iter().enumerate().rev() {
        let tasks = match &entry.select {
            Some(select) => cx.retry(async || selected_tasks(cx, rule, entry, select, parent).await).await?,
            None => created_tasks(cx, rule, position, entry, parent),
        };
        let dependents = cx.retry(async || found(cx, &tasks).await).await?;
        if !dependents.is_empty() {
            converge(cx, &tasks).await?;
        }
        for dependent in dependents.iter().filter(|it| !tasks.iter().any(|task| task.has_spared(it))) {
            let message = format!("Deleted {}", dependent.reference());
            cx.cluster.announce(parent, Notice::Normal, "DependentDeleted", &message).await;
        }
    }
    Ok(())
}

/// For a dry run: the dependents that only their parent leads to.
pub(super) async fn preview_selected(cx: &Context, rule: &Rule, parent: &Object) -> Result<()> {
    let Some(parent) = cx.cluster.refresh(parent).await? else { return Ok(()) };
    cx.leaving.add(&parent);
    for (entry, select) in rule.parent.dependents.iter().rev().filter_map(|it| Some((it, it.select.as_ref()?))) {
        for task in selected_tasks(cx, rule, entry, select, &parent).await? {
            for dependent in found(cx, std::slice::from_ref(&task)).await? {
                if !task.spares(cx, &dependent).await? {
                    cx.reporter().would(Action::Deleted, dependent.reference(), None);
                }
            }
        }
    }
    Ok(())
}

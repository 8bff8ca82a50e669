//! A parent's dependents: where they are, and how they are deleted.

use std::{collections::HashSet, rc::Rc};

use super::{
    Parents, Rule,
    link::{Link, PARENT_UID_LABEL, RULE_LABEL, belongs},
    sharing,
};
use crate::{
    cluster::{Cluster, Key, Kind, Notice, Object, Query, Result},
    engine::{Task, Verdict, converge, verbs::delete::Deleted},
    plan::{Dependent, Force, Labels, Manifest, Plan, Selector, template},
    report::{Action, Outcome},
};

/// The `object` entries of `rule`, in order.
pub fn created(rule: &Rule) -> impl DoubleEndedIterator<Item = (&Dependent, &Manifest)> {
    rule.parent.dependents.iter().filter_map(|entry| Some((entry, entry.object.as_ref()?)))
}

/// Where the objects of one `object` entry are: those of one parent, by key and UID, or of all.
pub fn queries(plan: &Plan, rule: &Rule, entry: &Dependent, parent: Option<(&Key, &str)>) -> Vec<Query> {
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
    Query::covering(&extent, &plan.namespace).into_iter().map(by_kind).collect()
}

pub(super) fn deletion<'a>(plan: &'a Plan, entry: &'a Dependent, otherwise: Option<&'a Force>) -> Deleted<'a> {
    Deleted::new(plan, entry.force.as_ref().or(otherwise))
}

/// Deletes whatever dependents are left once no parent is, last entry first.
pub fn sweeps<'a>(plan: &'a Plan, rule: &'a Rule, force: Option<&'a Force>) -> Vec<Task<'a>> {
    let tasks = created(rule).rev().flat_map(|(entry, _)| {
        let task = move |query| {
            Task::new(query, deletion(plan, entry, force)).only(move |object| Link::of(rule, object).is_some())
        };
        queries(plan, rule, entry, None).into_iter().map(task)
    });
    tasks.collect()
}

/// Deletes the dependents of the parent `uid` that `doomed` picks, last entry first.
pub async fn prune(
    cluster: &Cluster,
    plan: &Plan,
    rule: &Rule,
    parent: &Key,
    uid: &str,
    doomed: impl Fn(&Object) -> bool,
) -> Outcome {
    for (entry, _) in created(rule).rev() {
        let task = |query| {
            Task::new(query, deletion(plan, entry, None)).only(|object| belongs(rule, uid, object) && doomed(object))
        };
        converge(cluster, &queries(plan, rule, entry, Some((parent, uid))).into_iter().map(task).collect::<Vec<_>>())
            .await?;
    }
    Ok(())
}

/// The tasks that delete what the `object` entry at `position` stands for under `parent`.
fn created_tasks<'a>(
    plan: &'a Plan,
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
                && template::address(manifest, &parent.value, &plan.namespace).is_some_and(|(namespace, name)| {
                    name == object.name() && object.namespace().is_none_or(|own| own == namespace)
                })
        })
    };
    let task = |query| {
        Task::new(query, deletion(plan, entry, None)).only(move |it| belongs(rule, parent.uid(), it) && !is_early(it))
    };
    queries(plan, rule, entry, Some((&parent.key(), parent.uid()))).into_iter().map(task).collect()
}

/// The tasks that delete what `select` picks for `parent`, and for no parent that stays.
async fn selected_tasks<'a>(
    cluster: &Cluster,
    parents: &'a Parents,
    rule: &Rule,
    entry: &'a Dependent,
    select: &Selector,
    parent: &'a Object,
) -> Result<Vec<Task<'a>>> {
    let plan = &*parents.plan;
    let leave = |why: String| {
        cluster.reporter().warn(format!("{}: its {} are not deleted: {why}", parent.reference(), select.resource));
        Ok(Vec::new())
    };
    if rule.stays_for_another_plan(parent) {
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
            Task::new(Query { whole: sharing::needs_body(parents, select), ..query }, deletion(plan, entry, None))
                .following()
                .only(move |it| {
                    it.uid() != parent.uid()
                        && Link::read(it).is_none_or(|link| link.uid == parent.uid())
                        && !held.contains(it.uid())
                })
        };
        Query::covering(&selector, &plan.namespace).into_iter().map(task).collect::<Vec<_>>()
    };
    if !sharing::is_possible(parents, select) {
        return Ok(tasks(Rc::default()));
    }
    let picked = found(cluster, &tasks(Rc::default())).await?;
    // With nothing to ask about, the tasks would take what appears next without asking.
    if picked.is_empty() {
        return Ok(Vec::new());
    }
    Ok(tasks(sharing::held(cluster, parents, select, &picked).await?.into()))
}

async fn found(cluster: &Cluster, tasks: &[Task<'_>]) -> Result<Vec<Object>> {
    let mut all = Vec::new();
    for task in tasks {
        let note = |found: &mut Vec<_>, object: Object| found.extend(task.takes(&object).then_some(object));
        all.extend(cluster.fold(&task.query, note).await?);
    }
    Ok(all)
}

/// Deletes the dependents of `parent` in reverse order, each seen gone before the next.
pub(super) async fn remove(cluster: &Cluster, parents: &Parents, rule: &Rule, parent: &Object) -> Outcome {
    for (position, entry) in rule.parent.dependents.iter().enumerate().rev() {
        let tasks = match &entry.select {
            Some(select) => {
                cluster.retry(async || selected_tasks(cluster, parents, rule, entry, select, parent).await).await?
            }
            None => created_tasks(&parents.plan, rule, position, entry, parent),
        };
        let dependents = cluster.retry(async || found(cluster, &tasks).await).await?;
        if !dependents.is_empty() {
            converge(cluster, &tasks).await?;
        }
        for dependent in dependents.iter().filter(|it| tasks.iter().all(|task| task.removes(cluster, it))) {
            let message = format!("Deleted {}", dependent.reference());
            cluster.announce(parent, Notice::Normal, "DependentDeleted", &message).await;
        }
    }
    Ok(())
}

/// For a dry run: the dependents that only their parent leads to.
pub(super) async fn preview_selected(cluster: &Cluster, parents: &Parents, rule: &Rule, parent: &Object) -> Result<()> {
    let Some(parent) = cluster.refresh(parent).await? else { return Ok(()) };
    parents.let_go(&parent);
    for (entry, select) in rule.parent.dependents.iter().rev().filter_map(|it| Some((it, it.select.as_ref()?))) {
        for task in selected_tasks(cluster, parents, rule, entry, select, &parent).await? {
            for dependent in found(cluster, std::slice::from_ref(&task)).await? {
                task.goal.examine(cluster, &dependent).await?;
                if task.assess(cluster, &dependent) != Verdict::Met {
                    cluster.reporter().would(Action::Deleted, dependent.reference(), None);
                }
            }
        }
    }
    Ok(())
}

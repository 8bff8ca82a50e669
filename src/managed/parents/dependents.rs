//! A parent's dependents: where they are, and how they are deleted.

use std::{collections::HashSet, rc::Rc};

use jiff::{SignedDuration, Timestamp};

use super::{
    ParentRule, Parents, handover, index,
    link::{Link, PARENT_UID_LABEL, RULE_LABEL, belongs, stands_for},
    sharing,
};
use crate::{
    cluster::{Cluster, Key, Kind, Notice, Object, Query, Result},
    engine::{
        Task, Verdict, converge,
        verbs::{Trigger, delete::Deleted},
    },
    plan::{Dependent, Force, Labels, Manifest, Plan, Selector, template},
    report::{Action, Outcome},
};

/// The `object` entries of `rule`, in order.
pub fn created(rule: &ParentRule) -> impl DoubleEndedIterator<Item = (&Dependent, &Manifest)> {
    rule.parent.dependents.iter().filter_map(|entry| Some((entry, entry.object.as_ref()?)))
}

/// Where the objects of one `object` entry are: those of one parent, by key and UID, or of all.
pub fn queries(plan: &Plan, rule: &ParentRule, entry: &Dependent, parent: Option<(&Key, &str)>) -> Vec<Query> {
    let Some(manifest) = &entry.object else { return Vec::new() };
    let mut extent = entry.extent(&rule.parent.select);
    if manifest.namespace() == Some(template::NAMESPACE)
        && let Some((Key { namespace: Some(namespace), .. }, _)) = parent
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
pub fn sweeps<'a>(plan: &'a Plan, rule: &'a ParentRule, force: Option<&'a Force>) -> Vec<Task<'a>> {
    let tasks = created(rule).rev().flat_map(|(entry, _)| {
        let task = move |query| {
            Task::new(query, deletion(plan, entry, force)).only(move |object| Link::of(rule, object).is_some())
        };
        queries(plan, rule, entry, None).into_iter().map(task)
    });
    tasks.collect()
}

/// Deletes the dependents of the parent `uid` that `doomed` picks and no other parent has, last entry first.
pub async fn prune(
    cluster: &Cluster,
    parents: &Parents,
    rule: &ParentRule,
    parent: &Key,
    uid: &str,
    doomed: impl Fn(&Object) -> bool,
) -> Outcome {
    let plan = &*parents.plan;
    for (entry, _) in created(rule).rev() {
        let task = |query| {
            Task::new(query, deletion(plan, entry, None)).only(|object| belongs(rule, uid, object) && doomed(object))
        };
        let tasks: Vec<_> = queries(plan, rule, entry, Some((parent, uid))).into_iter().map(task).collect();
        pass_on_shared(cluster, parents, rule, entry, &tasks).await?;
        converge(cluster, &tasks).await?;
    }
    Ok(())
}

/// Takes the objects of an `object` entry that another parent has too out of the reach of `tasks`.
async fn pass_on_shared(
    cluster: &Cluster,
    parents: &Parents,
    rule: &ParentRule,
    entry: &Dependent,
    tasks: &[Task<'_>],
) -> Result<()> {
    let Some(manifest) = entry.object.as_ref().filter(|it| handover::is_possible(parents, it)) else { return Ok(()) };
    let attempt = async || {
        for dependent in found(cluster, tasks).await? {
            handover::offer(cluster, parents, rule, manifest, &dependent).await?;
        }
        Ok(())
    };
    cluster.retry(attempt).await
}

/// The tasks that delete what the `object` entry at `position` stands for under `parent`.
async fn created_tasks<'a>(
    cluster: &Cluster,
    parents: &'a Parents,
    rule: &'a ParentRule,
    position: usize,
    entry: &'a Dependent,
    parent: &'a Object,
) -> Result<Vec<Task<'a>>> {
    let plan = &*parents.plan;
    // One of the same kind that an earlier entry stands for has to wait its turn.
    let is_early = move |object: &Object| {
        let mut earlier = rule.parent.dependents.iter().take(position).filter_map(|earlier| earlier.object.as_ref());
        earlier.any(|manifest| stands_for(plan, manifest, parent, object))
    };
    let task = |query| {
        Task::new(query, deletion(plan, entry, None)).only(move |it| belongs(rule, parent.uid(), it) && !is_early(it))
    };
    let own = queries(plan, rule, entry, Some((&parent.key(), parent.uid())));
    let own =
        narrowed(cluster, plan, rule, position, own, complete_since(parents.trigger, parent, cluster.now())).await?;
    Ok(own.into_iter().map(task).collect())
}

/// From when on a list has all the dependents of `parent`. The sidecar makes none for one that is
/// being deleted, nor for any during a teardown, which in the end sweeps up what a list has missed.
fn complete_since(trigger: Trigger, parent: &Object, now: Timestamp) -> Timestamp {
    let since = match trigger {
        Trigger::Upkeep => {
            parent.deletion_began().and_then(|began| began.checked_add(SignedDuration::from_secs(2)).ok())
        }
        _ => now.checked_sub(SignedDuration::from_secs(60)).ok(),
    };
    since.unwrap_or(Timestamp::MAX)
}

/// `own`, the queries of one parent for the entry at `position`, in the form that costs least.
async fn narrowed(
    cluster: &Cluster,
    plan: &Plan,
    rule: &ParentRule,
    position: usize,
    own: Vec<Query>,
    since: Timestamp,
) -> Result<Vec<Query>> {
    let Some((entry, index)) = rule.parent.dependents.get(position).zip(rule.indexes.get(position)) else {
        return Ok(own);
    };
    let by_uid = Selector { labels: Labels::equal_to([(PARENT_UID_LABEL, template::UID)]), ..Selector::default() };
    let written = entry.select.as_ref().unwrap_or(&by_uid);
    let identifies = |value: &str| value.contains(template::UID) || value.contains(template::NAME);
    let Some((tie, _)) = index::requirements(&written.labels, &written.filter).find(|(_, value)| identifies(value))
    else {
        return Ok(own);
    };
    let extent = match entry.select {
        Some(_) => Query::covering(&entry.extent(&rule.parent.select), &plan.namespace),
        None => queries(plan, rule, entry, None),
    };
    index.narrow(cluster, extent, &tie, own, since).await
}

/// What the `select` entry picks for `parent`. With `None`, a warning has said why nothing is deleted.
pub(super) fn selector(cluster: &Cluster, rule: &ParentRule, select: &Selector, parent: &Object) -> Option<Selector> {
    let why = match template::selector(select, &parent.value) {
        _ if rule.stays_for_another_plan(parent) => "another plan still has it as a parent".into(),
        Ok(selector) => return Some(selector),
        // Holding the parent for ever would not bring the field back.
        Err(problem) => format!("cannot tell which are its dependents: {problem}"),
    };
    cluster.reporter().warn(format!("{}: its {} are not deleted: {why}", parent.reference(), select.resource));
    None
}

/// The tasks that delete what `selector` picks for the parent `uid`, and for no parent that stays.
pub(super) async fn selected_tasks<'a>(
    cluster: &Cluster,
    parents: &'a Parents,
    rule: &'a ParentRule,
    (position, selector): &(usize, Selector),
    uid: &'a str,
    since: Timestamp,
) -> Result<Vec<Task<'a>>> {
    let plan = &*parents.plan;
    let Some(entry @ Dependent { select: Some(select), .. }) = rule.parent.dependents.get(*position) else {
        return Ok(Vec::new());
    };
    let own = narrowed(cluster, plan, rule, *position, Query::covering(selector, &plan.namespace), since).await?;
    let tasks = |held: Rc<HashSet<String>>| {
        let task = |query| {
            let held = held.clone();
            Task::new(Query { whole: sharing::needs_body(parents, select), ..query }, deletion(plan, entry, None))
                .following()
                .only(move |it| {
                    it.uid() != uid && Link::read(it).is_none_or(|link| link.uid == uid) && !held.contains(it.uid())
                })
        };
        own.iter().cloned().map(task).collect::<Vec<_>>()
    };
    if !sharing::is_possible(parents, select) {
        return Ok(tasks(Rc::default()));
    }
    let picked = found(cluster, &tasks(Rc::default())).await?;
    // A task would also delete an object that appears after this list, and that another parent may have.
    if picked.is_empty() {
        return Ok(Vec::new());
    }
    Ok(tasks(sharing::held(cluster, parents, select, &picked).await?.into()))
}

pub(super) async fn found(cluster: &Cluster, tasks: &[Task<'_>]) -> Result<Vec<Object>> {
    let mut all = Vec::new();
    for task in tasks {
        let note = |found: &mut Vec<_>, object: Object| {
            if task.takes(&object) {
                found.push(object);
            }
        };
        all.extend(cluster.fold(&task.query, note).await?);
    }
    Ok(all)
}

/// Has `tasks` take only `objects`, so that they end though something puts others in their place.
pub(super) fn only_these<'a>(tasks: Vec<Task<'a>>, objects: &[Object]) -> Vec<Task<'a>> {
    let uids: Rc<HashSet<_>> = Rc::new(objects.iter().map(|object| object.uid().to_owned()).collect());
    let narrow = |task: Task<'a>| {
        let uids = uids.clone();
        task.only(move |object| uids.contains(object.uid()))
    };
    tasks.into_iter().map(narrow).collect()
}

async fn tasks<'a>(
    cluster: &Cluster,
    parents: &'a Parents,
    rule: &'a ParentRule,
    (position, entry): (usize, &'a Dependent),
    parent: &'a Object,
) -> Result<Vec<Task<'a>>> {
    let Some(select) = &entry.select else {
        return created_tasks(cluster, parents, rule, position, entry, parent).await;
    };
    let Some(selector) = selector(cluster, rule, select, parent) else { return Ok(Vec::new()) };
    selected_tasks(
        cluster,
        parents,
        rule,
        &(position, selector),
        parent.uid(),
        complete_since(parents.trigger, parent, cluster.now()),
    )
    .await
}

/// Deletes the dependents of `parent` in reverse order, each seen gone before the next.
pub(super) async fn remove(cluster: &Cluster, parents: &Parents, rule: &ParentRule, parent: &Object) -> Outcome {
    // A teardown has its own report, and an Event for each of thousands would only slow it down.
    let is_announced = parents.trigger != Trigger::Command;
    for entry in rule.parent.dependents.iter().enumerate().rev() {
        let mut tasks = cluster.retry(async || tasks(cluster, parents, rule, entry, parent).await).await?;
        pass_on_shared(cluster, parents, rule, entry.1, &tasks).await?;
        // An operator may put these back for as long as it can read the parent. Those go afterwards.
        let may_return = entry.1.select.is_some() && parent.is_deleting();
        if !is_announced && !may_return {
            converge(cluster, &tasks).await?;
            continue;
        }
        let dependents = cluster.retry(async || found(cluster, &tasks).await).await?;
        if may_return {
            tasks = only_these(tasks, &dependents);
        }
        if !dependents.is_empty() {
            converge(cluster, &tasks).await?;
        }
        for dependent in
            dependents.iter().filter(|it| is_announced && tasks.iter().all(|task| task.removes(cluster, it)))
        {
            let message = format!("Deleted {}", dependent.reference());
            cluster.announce(parent, Notice::Normal, "DependentDeleted", &message).await;
        }
    }
    Ok(())
}

/// For a dry run: the dependents that only their parent leads to.
pub(super) async fn preview_selected(
    cluster: &Cluster,
    parents: &Parents,
    rule: &ParentRule,
    parent: &Object,
) -> Result<()> {
    let Some(parent) = cluster.refresh(parent).await? else { return Ok(()) };
    parents.let_go(&parent);
    for entry in rule.parent.dependents.iter().enumerate().rev().filter(|(_, entry)| entry.select.is_some()) {
        for task in tasks(cluster, parents, rule, entry, &parent).await? {
            for dependent in found(cluster, std::slice::from_ref(&task)).await? {
                task.goal.examine(cluster, &dependent).await?;
                if task.assess(cluster, &dependent) != Verdict::Met {
                    cluster.report(Action::Deleted, dependent.reference(), None);
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sidecar_trusts_a_list_only_from_after_the_parents_deletion() {
        let at = |time: &str| format!("2026-01-01T00:{time}Z").parse::<Timestamp>().unwrap();
        let deleted = "deletionTimestamp: '2026-01-01T00:05:00Z'";
        for (trigger, metadata, expected) in [
            (Trigger::Upkeep, deleted, at("05:02")),
            (Trigger::Upkeep, "", Timestamp::MAX),
            (Trigger::Command, "", at("09:00")),
        ] {
            let parent = Object::example("pods", &format!("metadata: {{{metadata}}}"));
            assert_eq!(complete_since(trigger, &parent, at("10:00")), expected, "{trigger:?} {metadata}");
        }
    }

    #[test]
    fn one_parents_dependents_are_looked_for_in_its_namespace_and_under_its_uid() {
        let object =
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a, namespace: '{}'}}}}", template::NAMESPACE);
        let plan = Plan::example(&format!(
            "sidecar: {{parents: [{{select: {{resource: pods, namespaces: ['*']}}, finalizer: a.io/b, dependents: [{{object: {object}}}]}}]}}"
        ));
        let rule = ParentRule::new(&plan, &plan.sidecar.parents[0]);
        let key = Key::new(Some("team"), "p");
        for (parent, namespace, values) in
            [(Some((&key, "u")), Some("team"), vec!["u", &rule.id]), (None, None, vec![&rule.id])]
        {
            let [query] = &queries(&plan, &rule, &rule.parent.dependents[0], parent)[..] else {
                panic!("not one query")
            };
            assert_eq!(query.namespace.as_deref(), namespace);
            let required: HashSet<_> = query.labels.required_values().map(String::as_str).collect();
            assert_eq!(required, values.into_iter().collect());
        }
    }
}

//! Refuses to delete a CRD or a namespace that would take unselected objects along.

use std::{cell::RefCell, collections::HashSet};

use crate::{
    cluster::{Error, ErrorKind, Kind, Object, Query, Result},
    lifecycle::{Context, Goal, Task, stage::Work},
    plan::{Plan, Resource, Scope, known, names},
    report::{Exit, Failure, ObjectRef, Outcome, Problem},
};

/// An object that no stage deletes, though one may delete its owners.
struct Unselected {
    object: ObjectRef,
    uid: String,
    owners: Vec<String>,
}

/// The UIDs of what has been found to be going. A later check needs them: an owner that an
/// earlier stage deleted may still have objects that the garbage collector has yet to take.
#[derive(Default)]
pub struct Contents(RefCell<HashSet<String>>);

impl Contents {
    /// Checks each of `stages`, counting on those before it and on itself to delete what they select.
    pub async fn check(&self, cx: &Context, stages: &[&Work<'_>]) -> Outcome {
        let mut doomed: Vec<&Task<'_>> = Vec::new();
        for work in stages {
            // What a `wait` selects is gone by the time a later stage starts.
            doomed.extend(work.tasks().filter(|task| matches!(task.goal, Goal::Delete { .. } | Goal::Gone)));
            for task in work.tasks().filter(|task| matches!(task.goal, Goal::Delete { with_contents: false, .. })) {
                let outcome = check_task(cx, self, task, &doomed).await;
                outcome.map_err(|failure| failure.in_stage(&work.stage.name))?;
            }
        }
        Ok(())
    }
}

async fn check_task(cx: &Context, known: &Contents, task: &Task<'_>, doomed: &[&Task<'_>]) -> Outcome {
    let resource = match &task.query.kind {
        Kind::Resource(resource) => resource.clone(),
        kind @ Kind::Manifest { kind: name, .. } => Resource::guess(kind.group(), name),
    };
    if !resource.is_one_of(&known::CONTAINERS) {
        return Ok(());
    }
    let mut refusal = Failure::none(Exit::Refused);
    let containers = cx.retry(async || cx.cluster.collect(&task.query).await).await?;
    for container in containers.iter().filter(|container| task.takes(container) && !container.is_deleting()) {
        for object in cx.retry(async || bystanders(cx, known, container, doomed).await).await? {
            let problem = Problem::about(
                object,
                format!("would be lost with {}, and the plan does not select it", container.reference()),
            );
            refusal.push(problem.advise(
                "Move or delete it, select it in a `delete` stage, or accept the loss with `withContents: true`.",
            ));
        }
    }
    refusal.into_outcome()
}

async fn contents(cx: &Context, container: &Object) -> Result<Vec<Query>> {
    if container.api.resource == known::CRDS {
        let kind = Kind::known(container.name());
        return match cx.cluster.api(&kind).await? {
            Some(_) => Ok(vec![Query::all(kind, None)]),
            None => Err(Error {
                operation: format!("see what {} holds", container.reference()),
                kind: ErrorKind::Invalid,
                message:
                    "it serves no version, though it may store objects; `withContents: true` deletes it regardless"
                        .into(),
            }),
        };
    }
    let (apis, unreadable) = cx.cluster.all_apis().await?;
    // What cannot be deleted, such as pod metrics, is a view and not something stored.
    let stored =
        apis.iter().filter(|api| api.scope == Scope::Namespaced && api.offers("delete") && api.kind != "Event");
    let queries = stored.map(|api| Query::all(Kind::Resource(api.resource.clone()), Some(container.name())));
    unreadable.into_iter().next().map_or(Ok(queries.collect()), Err)
}

/// What Kubernetes, OpenShift and bookend put into a namespace themselves.
fn is_furniture(plan: &Plan, object: &Object) -> bool {
    let is_ours = plan.labels().iter().all(|(key, value)| object.label(key) == Some(value));
    match object.api.resource.as_str() {
        "serviceaccounts" if object.name() == "default" => true,
        "configmaps" if ["kube-root-ca.crt", "openshift-service-ca.crt"].contains(&object.name()) => true,
        // They go with their Service, which is judged itself.
        "endpoints" => true,
        "roles.rbac.authorization.k8s.io" | "rolebindings.rbac.authorization.k8s.io" => {
            is_ours && object.annotation("meta.helm.sh/release-name").is_some()
        }
        _ => is_ours && object.label(names::ROLE_LABEL).is_some(),
    }
}

async fn bystanders(
    cx: &Context,
    known: &Contents,
    container: &Object,
    doomed: &[&Task<'_>],
) -> Result<Vec<ObjectRef>> {
    let (mut unselected, mut going) = (Vec::new(), HashSet::new());
    for query in contents(cx, container).await? {
        let whole = doomed.iter().any(|task| task.query.kind == query.kind && task.query.filter.needs_body());
        let sort = |(unselected, going): &mut (Vec<_>, Vec<_>), object: Object| {
            let uid = object.uid().to_owned();
            if object.is_deleting() || is_furniture(&cx.plan, &object) || doomed.iter().any(|task| task.covers(&object))
            {
                return going.push(uid);
            }
            let owners = object.owners().filter_map(|owner| owner["uid"].as_str()).map(str::to_owned).collect();
            unselected.push(Unselected { object: object.reference(), uid, owners });
        };
        let (more_unselected, more_going) = cx.cluster.fold(&Query { whole, ..query }, sort).await?;
        unselected.extend(more_unselected);
        going.extend(more_going);
    }
    if unselected.iter().any(|object| !object.owners.is_empty()) {
        for task in doomed {
            let note =
                |uids: &mut Vec<_>, object: Object| uids.extend(task.takes(&object).then(|| object.uid().to_owned()));
            going.extend(cx.cluster.fold(&task.query, note).await?);
        }
    }
    let mut known = known.0.borrow_mut();
    known.extend(going);
    // That the CRD or namespace owns an object is no consent to losing it.
    known.remove(container.uid());
    Ok(not_collected(unselected, &mut known))
}

/// Leaves out what the garbage collector will take once `going` has gone.
fn not_collected(mut objects: Vec<Unselected>, going: &mut HashSet<String>) -> Vec<ObjectRef> {
    loop {
        let is_collected =
            |object: &mut Unselected| !object.owners.is_empty() && object.owners.iter().all(|uid| going.contains(uid));
        let collected: Vec<_> = objects.extract_if(.., is_collected).map(|object| object.uid).collect();
        if collected.is_empty() {
            return objects.into_iter().map(|object| object.object).collect();
        }
        going.extend(collected);
    }
}

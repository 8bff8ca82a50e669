//! Refuses to delete a CRD or a namespace that would take unselected objects along.

mod platform;

use std::{cell::RefCell, collections::HashSet};

use crate::{
    cluster::{Cluster, Object, Result},
    engine::{StageTasks, Task, cascade},
    kubernetes::{managed_fields, metadata},
    plan::{Plan, Stage, installers::is_user_tool, known, names},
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
    /// Checks those of `stages` that `may_refuse`, counting on those before it and on itself to delete what they select.
    pub async fn check(
        &self,
        cluster: &Cluster,
        plan: &Plan,
        stages: &[&StageTasks<'_>],
        may_refuse: fn(&Stage) -> bool,
    ) -> Outcome {
        let mut doomed: Vec<&Task<'_>> = Vec::new();
        for work in stages {
            // What a `wait` selects is gone by the time a later stage starts.
            doomed.extend(work.iter().filter(|task| task.goal.removes()));
            for task in work.iter().filter(|task| !task.with_contents && may_refuse(work.stage)) {
                let outcome = check_task(cluster, plan, self, task, &doomed).await;
                outcome.map_err(|failure| failure.in_stage(&work.stage.name))?;
            }
        }
        Ok(())
    }
}

async fn check_task(
    cluster: &Cluster,
    plan: &Plan,
    known: &Contents,
    task: &Task<'_>,
    doomed: &[&Task<'_>],
) -> Outcome {
    if !task.query.kind.resource().is_one_of(&known::CONTAINERS) {
        return Ok(());
    }
    let mut refusal = Failure::none(Exit::Refused);
    let containers = cluster.retry(async || cluster.collect(&task.query).await).await?;
    for container in containers.iter().filter(|container| task.takes(container) && !container.is_deleting()) {
        cluster.retry(async || task.goal.examine(cluster, container).await).await?;
        if !task.removes(cluster, container) {
            continue;
        }
        for object in cluster.retry(async || unselected(cluster, plan, known, container, doomed).await).await? {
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

/// What Kubernetes, OpenShift and bookend put into a namespace themselves.
fn is_system_object(plan: &Plan, object: &Object) -> bool {
    let is_ours = plan.has_labelled(&object.value);
    match object.api.resource.as_str() {
        "serviceaccounts" if object.name() == "default" => true,
        "configmaps" if ["kube-root-ca.crt", "openshift-service-ca.crt"].contains(&object.name()) => true,
        // They go with their Service, which is judged itself.
        "endpoints" => true,
        "roles.rbac.authorization.k8s.io" | "rolebindings.rbac.authorization.k8s.io" => {
            is_ours && object.annotation(names::HELM_RELEASE_ANNOTATION).is_some()
        }
        "serviceaccounts" => is_ours && object.label(names::ROLE_LABEL) == Some(names::KEPT),
        _ => is_ours && object.label(names::ROLE_LABEL).is_some(),
    }
}

/// The UIDs of what `object` goes with. The Secrets that are issued for a ServiceAccount may name it only in an annotation.
fn owners(object: &Object) -> Vec<String> {
    let mut owners: Vec<_> = metadata::owners(object).map(|owner| owner.uid).collect();
    if owners.is_empty()
        && object.api.resource == known::SECRETS
        && !managed_fields::writers(object, &[]).into_iter().any(is_user_tool)
    {
        owners.extend(object.annotation("kubernetes.io/service-account.uid"));
    }
    owners.into_iter().map(str::to_owned).collect()
}

/// The objects that deleting `container` would lose.
async fn unselected(
    cluster: &Cluster,
    plan: &Plan,
    known: &Contents,
    container: &Object,
    doomed: &[&Task<'_>],
) -> Result<Vec<ObjectRef>> {
    let queries = cascade::contents(cluster, container).await?;
    // An owner that orphans goes, but takes nothing along.
    let mut going = HashSet::new();
    let mut collecting = HashSet::new();
    let mut add_selected_by = async |task: &Task<'_>| {
        let note = |found: &mut Vec<_>, object: Object| {
            if task.removes(cluster, &object) {
                found.push((object.uid().to_owned(), task.goal.orphans(&object)));
            }
        };
        for (uid, orphans) in cluster.fold(&task.query, note).await? {
            if !orphans {
                collecting.insert(uid.clone());
            }
            going.insert(uid);
        }
        Result::Ok(())
    };
    let mut objects = Vec::new();
    let mut leaving = Vec::new();
    for query in queries {
        let sort = |(objects, leaving): &mut (Vec<_>, Vec<_>), object: Object| {
            let uid = object.uid().to_owned();
            if object.is_deleting() || is_system_object(plan, &object) {
                if !object.orphans() {
                    leaving.push(uid);
                }
            } else {
                objects.push(Unselected { object: object.reference(), uid, owners: owners(&object) });
            }
        };
        let (more_objects, more_leaving) = cluster.fold(&query, sort).await?;
        objects.extend(more_objects);
        leaving.extend(more_leaving);
    }
    let has_owners = objects.iter().any(|object| !object.owners.is_empty());
    let kinds: HashSet<_> = objects.iter().map(|object| object.object.resource.clone()).collect();
    for task in doomed {
        let is_inside =
            async || matches!(cluster.api(&task.query.kind).await, Ok(Some(api)) if kinds.contains(&api.resource));
        if has_owners || task.query.kind.resource().is_whole_group() || is_inside().await {
            add_selected_by(task).await?;
        }
    }
    objects.retain(|object| !going.contains(&object.uid));
    if container.api.resource == known::NAMESPACES && !objects.is_empty() {
        let candidates: Vec<_> = objects.iter().map(|object| &object.object).collect();
        let platforms = platform::find(cluster, container, &candidates).await?;
        objects.retain(|object| !platforms.contains(&object.uid));
        leaving.extend(platforms);
    }
    let mut known = known.0.borrow_mut();
    known.extend(collecting.into_iter().chain(leaving));
    // That the CRD or namespace owns an object is no consent to losing it.
    known.remove(container.uid());
    Ok(not_collected(objects, &mut known))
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

//! What bookend itself changes, before Helm's upgrade and after it.

use serde_json::{Value, json};

use super::{
    check::Checked,
    crds::{Incoming, Source, Turn},
    deletions,
    scene::counterpart,
    words,
};
use crate::{
    cluster::{Cluster, Kind, Patch, crd::Crd},
    engine::{converge, verbs::migrate},
    helm::amend::{self, Amendment},
    managed::crds::{
        self, Check, DroppedField,
        unrecorded::{Change, Effect, Remainder},
    },
    plan::{known, names::HELM_POLICY_ANNOTATION},
    report::{Action, Failure, ObjectRef, Outcome},
};

/// What is left to do about each CRD that has been applied.
pub type Remainders = Vec<(String, Remainder)>;

/// Marks a pending revision as failed, as its Helm would have. Nothing is rolled back.
pub async fn unlock(cluster: &Cluster, checked: &Checked<'_>) -> Outcome {
    let Some(history) = checked.scene.history.as_ref().filter(|_| checked.is_locked()) else { return Ok(()) };
    amend::set_status(cluster, &history.record, "failed", Some(words::UNLOCKED)).await
}

/// Adds a revision that Helm can read, as a copy of the one that it would compare with.
pub async fn mend(cluster: &Cluster, checked: &Checked<'_>) -> Outcome {
    let Some(history) = checked.scene.history.as_ref().filter(|_| !checked.unserved.is_empty()) else { return Ok(()) };
    let current = history.current();
    let amendment = Amendment { description: words::MENDED, ..Amendment::default() };
    amend::add_revision_from(cluster, &history.release(), Some(current.version), &amendment).await?;
    // One that failed stays so, since Helm takes a superseded one for a good one to roll back to.
    if current.is_deployed() {
        amend::set_status(cluster, &history.current_record, "superseded", None).await?;
    }
    Ok(())
}

pub async fn keep(cluster: &Cluster, checked: &Checked<'_>) -> Outcome {
    for (ObjectRef { resource, namespace, name }, reason) in &checked.findings.keep {
        let attempt = async || {
            let live = cluster.get(&Kind::Resource(resource.clone()), namespace.as_deref(), name).await?;
            let Some(live) = live.filter(|live| !deletions::is_kept(live)) else { return Ok(()) };
            let marks = json!({"metadata": {"annotations": {HELM_POLICY_ANNOTATION: "keep"}}});
            cluster.patch(&live, "annotate", Patch::Merge(marks)).await?;
            cluster.report(Action::Patched, live.reference(), Some(words::to_keep(reason)));
            Ok(())
        };
        cluster.retry(attempt).await?;
    }
    Ok(())
}

pub async fn migrate(cluster: &Cluster, checked: &Checked<'_>) -> Outcome {
    for name in checked.findings.migrate.keys() {
        let (outcome, _) = cluster.reporter().condensed(converge(cluster, &[migrate::task(name)])).await;
        outcome?;
        cluster.reporter().note(words::migrated(name));
    }
    Ok(())
}

async fn apply_file(cluster: &Cluster, checked: &Checked<'_>, crd: &Incoming, is_final: bool) -> Outcome<Remainder> {
    let check = checked.crds();
    let Some((crds, wanted)) = check.set_of(crd).zip(check.definition(crd)) else { return Ok(Remainder::default()) };
    let wanted = Crd(&wanted);
    let in_use = if is_final { Vec::new() } else { checked.scene.versions_in_use(wanted.group_kind()) };
    let forecast = |object| Some(checked.scene.after_helm(object));
    Change { crds, wanted, in_use: &in_use }.apply(cluster, Check { forecast: &forecast, ..Check::for_user() }).await
}

/// Sends Helm's own write ahead of it, so that Helm then finds the CRD as it would have made it.
async fn apply_template(cluster: &Cluster, checked: &Checked<'_>, crd: &Incoming) -> Outcome {
    let check = checked.crds();
    let Some(object) = check.template(crd) else { return Ok(()) };
    let scene = &checked.scene;
    let api = cluster.builtin(known::CRDS).await?;
    let mut body = scene.writer.marked(&api, object);
    match cluster.get(&Kind::known(known::CRDS), None, &crd.name).await? {
        None => _ = scene.writer.create(cluster, &api, &body).await?,
        Some(live) => {
            let mut new = body.clone();
            DroppedField::accept(check.dropped, &mut new);
            let forecast = |object| Some(scene.after_helm(object));
            Check { forecast: &forecast, ..Check::for_user() }.change(cluster, Crd(&live.value), Crd(&new)).await?;
            let old = counterpart(&scene.old, &api, object);
            // Helm moves the storage version itself. Until it has, it can still roll back to the old CRD.
            let storage = Crd(&live.value).storage();
            if old.is_some() && Crd(&body).entry(storage).is_some() {
                for entry in body.pointer_mut("/spec/versions").and_then(Value::as_array_mut).into_iter().flatten() {
                    json_patch::merge(entry, &json!({"storage": entry["name"] == storage}));
                }
            }
            scene.writer.update(cluster, &live, old, &body).await?;
        }
    }
    crd.effect.report(cluster, &crd.name);
    crds::wait_until_served(cluster, &crd.name).await
}

/// Notes each CRD in `remainders` as soon as it is applied, since a later one may fail.
pub async fn apply_crds(cluster: &Cluster, checked: &Checked<'_>, remainders: &mut Remainders) -> Outcome {
    for crd in checked.incoming.iter().filter(|crd| crd.turn == Turn::BeforeHelm && crd.effect != Effect::Leaves) {
        match crd.source {
            Source::Template | Source::Hook => apply_template(cluster, checked, crd).await?,
            Source::Folder | Source::Plan(_) => {
                remainders.push((crd.name.clone(), apply_file(cluster, checked, crd, false).await?));
            }
        }
    }
    Ok(())
}

/// Once Helm has succeeded: drops the versions that the old revision needed, and moves storage versions.
pub async fn finish_crds(cluster: &Cluster, checked: &Checked<'_>, remainders: &Remainders) -> Outcome {
    let mut outcomes = Vec::new();
    for crd in checked.incoming.iter().filter(|crd| crd.source == Source::Folder) {
        let remainder = remainders.iter().find(|(name, _)| *name == crd.name).map(|(_, remainder)| remainder);
        let finish = async {
            match remainder {
                Some(remainder) if !remainder.has_postponed => remainder.finish(cluster, &crd.name).await,
                None if crd.turn != Turn::AfterHelm => Ok(()),
                _ => apply_file(cluster, checked, crd, true).await?.finish(cluster, &crd.name).await,
            }
        };
        outcomes.push(finish.await);
    }
    Failure::gather(outcomes)
}

/// Once Helm has failed. A version whose webhook never comes would keep every namespace from being deleted.
/// While the failed revision is the latest, though, Helm may need that version to roll it back.
pub async fn call_off(cluster: &Cluster, remainders: &Remainders, is_as_before: bool) -> Outcome {
    let mut outcomes = Vec::new();
    for (name, remainder) in remainders.iter().filter(|(_, remainder)| remainder.awaits_a_webhook()) {
        if is_as_before {
            outcomes.push(remainder.call_off(cluster, name).await);
        } else {
            cluster.reporter().warn(words::awaits_its_webhook(name));
        }
    }
    Failure::gather(outcomes)
}

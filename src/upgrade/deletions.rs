//! Looks at what Helm would delete, since it has left the chart or is a hook.

use std::collections::HashSet;

use futures::future::join_all;

use super::{
    dependents,
    findings::{Findings, Severity},
    holdings::reason_to_keep,
    scene::{Scene, counterpart},
    words,
};
use crate::{
    cluster::{Object, Result, crd::Crd},
    helm::manifest::Rendered,
    plan::{known, names::HELM_POLICY_ANNOTATION},
};

/// In an upgrade Helm takes no other spelling.
pub fn is_kept(object: &Object) -> bool {
    object.annotation(HELM_POLICY_ANNOTATION) == Some("keep")
}

async fn read(scene: &Scene<'_>, object: &Rendered) -> Result<Option<Object>> {
    let live = scene.cluster.get(&object.exact_kind(), Some(&object.namespace), &object.name).await?;
    Ok(live.filter(|live| !live.is_deleting()).and_then(|live| scene.plans.forecast(live)))
}

/// The live object of `old`, if Helm would delete that.
async fn leaving(scene: &Scene<'_>, old: &Rendered) -> Result<Option<Object>> {
    let Some(api) = scene.cluster.api(&old.exact_kind()).await? else { return Ok(None) };
    if counterpart(&scene.new.objects, &api, old).is_some() {
        return Ok(None);
    }
    Ok(read(scene, old).await?.filter(|live| !is_kept(live)))
}

/// Whether `live` is a CRD or a namespace that the new chart has objects for, or a CRD among its files.
fn is_still_needed(scene: &Scene<'_>, files: &[String], live: &Object) -> bool {
    let (group, kind) = Crd(&live.value).group_kind();
    match live.api.resource.as_str() {
        known::CRDS => files.iter().any(|it| it == live.name()) || scene.new.all().any(|it| it.is(group, kind)),
        known::NAMESPACES => scene.new.all().any(|it| it.namespace == live.name()),
        _ => false,
    }
}

/// `files` are the names of the CRDs that the new chart has outside its templates.
pub async fn check(scene: &Scene<'_>, files: &[String]) -> Findings {
    let mut findings = Findings::default();
    let mut going = Vec::new();
    for found in join_all(scene.old.iter().map(|old| leaving(scene, old))).await {
        match found {
            Ok(live) => going.extend(live),
            Err(error) => findings.add(Severity::Loss, error.into()),
        }
    }
    let ours = (scene.name, scene.namespace.as_str());
    for taken in going.extract_if(.., |live| live.helm_release().is_some_and(|release| release != ours)) {
        findings.keep.insert(taken.reference(), words::taken_over(taken.helm_release().unwrap_or_default()));
    }
    for needed in going.extract_if(.., |live| is_still_needed(scene, files, live)) {
        findings.keep.insert(needed.reference(), words::STILL_NEEDED.into());
    }
    let is_plain = |live: &&Object| !live.api.resource.is_one_of(&[known::CLAIMS, known::VOLUMES]);
    let uids: HashSet<_> = going.iter().filter(is_plain).map(|live| live.uid().to_owned()).collect();
    for live in &going {
        if let Some(reason) = reason_to_keep(&scene.cluster, live, &uids).await {
            findings.keep.insert(live.reference(), reason);
        }
    }
    going.retain(|live| !findings.keep.contains_key(&live.reference()));
    findings.deleted = going.iter().map(Object::reference).collect();
    for hook in scene.new.hooks.iter().filter(|hook| hook.object.is("apps", "StatefulSet")) {
        going.extend(read(scene, &hook.object).await.ok().flatten());
    }
    dependents::check(&scene.cluster, &going, &mut findings).await;
    check_hooks(scene, &mut findings).await;
    findings
}

/// Every delete policy has Helm delete a hook's object, before or after its run, whatever its other annotations say.
async fn check_hooks(scene: &Scene<'_>, findings: &mut Findings) {
    let can_hold_data = |object: &Rendered| {
        ["Namespace", "PersistentVolumeClaim", "PersistentVolume"].iter().any(|kind| object.is("", kind))
    };
    for hook in scene.new.hooks.iter().filter(|hook| can_hold_data(&hook.object)) {
        match read(scene, &hook.object).await {
            Ok(None) => {}
            Ok(Some(live)) => {
                if let Some(reason) = reason_to_keep(&scene.cluster, &live, &HashSet::new()).await {
                    findings.refuse(Severity::Loss, words::replaced_hook(live.reference(), &reason));
                    findings.remedies.insert(words::WITHOUT_HOOKS);
                }
            }
            Err(error) => findings.add(Severity::Loss, error.into()),
        }
    }
}

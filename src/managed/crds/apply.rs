//! Tries the CRDs, applies them, and waits until they are served.

use std::{path::PathBuf, time::Duration};

use serde_json::{Value, json};

use super::{
    files::{self, Manifests},
    lineage::{self, DIGESTS_ANNOTATION, RELEASE_ANNOTATION, Release},
    update,
};
use crate::{
    cluster::{Backoff, Cluster, Kind, Object, Patch, Result, crd::Crd},
    plan::{Resource, known, reflects},
    report::{Action, Exit, Failure, ObjectRef, Outcome, Problem},
};

pub struct Crds {
    manifests: Manifests,
    release: Option<Release>,
}

enum Decision {
    Create(Value),
    /// With the live CRD, and its new metadata and spec.
    Update(Object, Value),
    Keep,
    /// With the sign that the live one is newer.
    Leave(String),
}

fn reference(name: &str) -> ObjectRef {
    ObjectRef { resource: Resource::known(known::CRDS), namespace: None, name: name.to_owned() }
}

impl Crds {
    pub fn read(paths: &[PathBuf], release: Option<Release>) -> Outcome<Self> {
        Ok(Self { manifests: files::read(paths)?, release })
    }

    pub fn names(&self) -> Vec<String> {
        self.manifests.keys().cloned().collect()
    }

    /// One at a time, since each can take megabytes.
    fn each(&self) -> impl Iterator<Item = Value> {
        self.manifests.values().filter_map(|json| serde_json::from_str(json).ok())
    }

    fn decide(&self, live: Option<Object>, wanted: Crd<'_>) -> Decision {
        let (old, release) = (live.as_ref().map(|live| Crd(&live.value)), self.release.as_ref());
        let mut new = wanted.0.clone();
        json_patch::merge(&mut new, &json!({"metadata": {"annotations": lineage::stamp(old, wanted, release)}}));
        let Some(old) = old else { return Decision::Create(new) };
        let new = json!({"metadata": new["metadata"], "spec": update::spec(old, wanted)});
        match (lineage::sign_of_being_newer(old, wanted, release), live) {
            (Some(sign), _) => Decision::Leave(sign),
            (None, Some(live)) if !reflects(&live.value, &new) => Decision::Update(live, new),
            (None, _) => Decision::Keep,
        }
    }

    /// Has the API server check every change, and makes none. A stage is about to migrate `migrating`.
    pub async fn rehearse(&self, cluster: &Cluster, migrating: &[&Resource]) -> Outcome {
        let (dry_run, mut outcomes) = (&cluster.dry_run(), Vec::new());
        for wanted in self.each() {
            let wanted = Crd(&wanted);
            let is_migrating = migrating.iter().any(|resource| **resource == wanted.name());
            let attempt = async || {
                let mut decision = self.decide(read(cluster, wanted).await?, wanted);
                if let Decision::Update(live, new) = &mut decision {
                    let old = Crd(&live.value);
                    if let Some(refusal) = update::refusal(old, wanted, is_migrating) {
                        return Ok(Err(Failure::new(
                            Exit::Refused,
                            Problem { object: Some(live.reference()), ..refusal },
                        )));
                    }
                    // Until the migration, the API server takes no CRD that lacks these.
                    let stored = update::dropped(old, wanted).into_iter().filter_map(|it| old.entry(it)).cloned();
                    new["spec"]["versions"].as_array_mut().into_iter().for_each(|all| all.extend(stored.clone()));
                }
                write(dry_run, decision).await.map(|_| Ok(()))
            };
            outcomes.push(cluster.retry(attempt).await.unwrap_or_else(|error| Err(error.into())));
        }
        Failure::gather(outcomes)
    }

    /// `migrated` are the kinds that some stage of the plan migrates.
    pub async fn apply(&self, cluster: &Cluster, migrated: &[&Resource], dry_run: bool) -> Outcome {
        let (reporter, mut applied) = (cluster.reporter(), Vec::new());
        for manifest in self.each() {
            let wanted = Crd(&manifest);
            let name = wanted.name();
            let attempt = async || match self.decide(read(cluster, wanted).await?, wanted) {
                Decision::Leave(sign) => {
                    warn_of_newer(cluster, name, &sign);
                    Ok(false)
                }
                decision => {
                    if let (Decision::Update(live, _), false) = (&decision, migrated.iter().any(|it| **it == name)) {
                        warn_of_dropped_versions(cluster, Crd(&live.value), wanted);
                    }
                    match decision {
                        Decision::Create(_) if dry_run => reporter.would(Action::Created, reference(name), None),
                        Decision::Update(..) if dry_run => reporter.would(Action::Updated, reference(name), None),
                        _ => write(cluster, decision)
                            .await?
                            .into_iter()
                            .for_each(|it| reporter.did(it, reference(name), None)),
                    }
                    Ok(!dry_run)
                }
            };
            applied.extend(cluster.retry(attempt).await?.then(|| name.to_owned()));
        }
        for name in applied {
            await_service(cluster, &name).await?;
        }
        Ok(())
    }
}

fn warn_of_newer(cluster: &Cluster, name: &str, sign: &str) {
    cluster.reporter().warn(format!(
        "the CRD {name} is left as it is, since it looks newer: {sign}. If it is not, apply the CRD with kubectl, \
         and remove its annotations {RELEASE_ANNOTATION} and {DIGESTS_ANNOTATION}"
    ));
}

fn warn_of_dropped_versions(cluster: &Cluster, live: Crd<'_>, wanted: Crd<'_>) {
    for version in live.served().filter(|version| wanted.entry(version).is_none()) {
        cluster.reporter().warn(format!(
            "{} drops {version}. An object that was written through {version} since its last migration cannot be \
             applied to on the server side until a `migrate` stage has run",
            live.name()
        ));
    }
}

async fn read(cluster: &Cluster, crd: Crd<'_>) -> Result<Option<Object>> {
    cluster.get(&Kind::known(known::CRDS), None, crd.name()).await
}

async fn write(cluster: &Cluster, decision: Decision) -> Result<Option<Action>> {
    match decision {
        Decision::Create(new) => {
            cluster.create(&cluster.builtin(known::CRDS).await?, new).await.map(|_| Some(Action::Created))
        }
        // An apply would leave the fields that Helm wrote when it created the CRD.
        Decision::Update(live, mut new) => {
            new["spec"] = update::replacing(&live.value["spec"], new["spec"].take());
            let updated = cluster.update(&live, "update", Patch::Exact(new)).await?;
            Ok((updated.resource_version() != live.resource_version()).then_some(Action::Updated))
        }
        Decision::Keep | Decision::Leave(_) => Ok(None),
    }
}

/// Discovery cannot be watched, so this polls.
async fn await_service(cluster: &Cluster, name: &str) -> Outcome {
    let (mut backoff, progress) = (Backoff::up_to(Duration::from_millis(500)), cluster.reporter().progress());
    let fail = |what: String| Err(Failure::new(Exit::NotDone, Problem::about(reference(name), what)));
    loop {
        let look = async || {
            let live = cluster.get(&Kind::known(known::CRDS), None, name).await?;
            Ok((live, cluster.versions_of(&Kind::known(name)).await?))
        };
        let (live, apis) = cluster.retry(look).await?;
        let Some(live) = live.filter(|live| !live.is_deleting()) else { return fail("is being deleted".into()) };
        let crd = Crd(&live.value);
        let mut conditions = live.value["status"]["conditions"].as_array().into_iter().flatten();
        if let Some(clash) = conditions.find(|it| it["type"] == "NamesAccepted" && it["status"] == "False") {
            return fail(format!("cannot be served: {}", clash["message"].as_str().unwrap_or_default()));
        }
        let is_discovered = |version| apis.iter().any(|api| api.api_version == crd.api_version(version));
        if live.has_condition("Established") && crd.served().all(is_discovered) && crd.served().count() == apis.len() {
            return Ok(());
        }
        progress.waiting_for(Some(format!("{name} to be served")));
        if !backoff.pause(cluster).await {
            return fail("is not served yet".into());
        }
    }
}

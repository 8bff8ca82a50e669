//! Tries the CRDs, applies them, and waits until they are served.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    path::PathBuf,
};

use futures::future::join_all;
use serde_json::Value;

use super::{
    check::Check,
    claim::{self, DroppedField},
    conversion,
    decision::{self, CrdDecision},
    files::{self, Found},
    lineage::{CrdRelease, RELEASE_ANNOTATION},
    retirement,
    retirement::ReleaseHistory,
    served, update,
};
use crate::{
    cluster::{Cluster, Kind, Object, Patch, Result, crd::Crd},
    engine::pruning::{Audience, Forecast},
    managed::certificates::Authorities,
    plan::{Plan, Resource, known},
    record::{Conversion, Record, Retirement, Store},
    report::{Action, Failure, Outcome, Reporter},
};

pub struct Crds {
    found: Found,
    pub(super) release: Option<CrdRelease>,
    dropped: Vec<DroppedField>,
}

impl Crds {
    pub fn read(paths: &[PathBuf], release: Option<CrdRelease>, dropped: Vec<DroppedField>) -> Outcome<Self> {
        Ok(Self { found: files::read(paths)?, release, dropped })
    }

    /// The same for objects that are at hand. `source` says where they are from.
    pub fn of(
        source: &str,
        objects: impl IntoIterator<Item = Value>,
        release: Option<CrdRelease>,
        dropped: Vec<DroppedField>,
    ) -> Outcome<Self> {
        Ok(Self { found: files::gather(source, objects)?, release, dropped })
    }

    pub fn names(&self) -> Vec<String> {
        self.found.crds.keys().cloned().collect()
    }

    /// Names what else the files hold.
    pub fn warn_of_the_rest(&self, reporter: &Reporter) {
        if !self.found.others.is_empty() {
            let others = self.found.others.join(", ");
            reporter.warn(format!(
                "only the CRDs of these files are applied. If you need the rest, make it a template: {others}"
            ));
        }
    }

    /// One at a time, since each can take megabytes.
    fn each(&self) -> impl Iterator<Item = Value> {
        self.found.crds.keys().filter_map(|name| self.get(name))
    }

    /// The CRD of this name, as it is to be applied.
    pub fn get(&self, name: &str) -> Option<Value> {
        let mut crd = self.found.crds.get(name)?.parse().ok()?;
        json_patch::merge(&mut crd, &claim::marks(name, &self.dropped, true));
        Some(crd)
    }
}

/// One run's work on the CRDs.
pub struct Applier<'a> {
    pub crds: &'a Crds,
    pub plan: &'a Plan,
    pub store: &'a Store,
    /// The Helm revision that they belong to.
    pub revision: Option<&'a str>,
    pub is_rollback: bool,

    /// The UID and generation of each live CRD whose objects need not be looked at again.
    pub cleared: RefCell<HashSet<(String, Option<i64>)>>,
}

/// What is left to do about a CRD once it is served.
struct Applied {
    name: String,
    conversion: Option<Conversion>,
}

pub(super) async fn read(cluster: &Cluster, crd: Crd<'_>) -> Result<Option<Object>> {
    cluster.retry(async || cluster.get(&Kind::known(known::CRDS), None, crd.name()).await).await
}

pub(super) async fn create(cluster: &Cluster, new: Value) -> Result<()> {
    cluster.create(&cluster.builtin(known::CRDS).await?, new).await.map(drop)
}

/// An apply would leave the fields that Helm wrote when it created the CRD.
pub(super) async fn replace(cluster: &Cluster, live: &Object, mut new: Value) -> Result<Object> {
    new["spec"] = update::replacing(&live.value["spec"], new["spec"].take());
    cluster.update(live, "update", Patch::Exact(new)).await
}

pub(super) fn warn_of_later_release(cluster: &Cluster, name: &str, release: &CrdRelease) {
    cluster.reporter().warn(format!(
        "the CRD {name} is left as it is, since it comes from {release}. To go back to this one, \
         remove its annotation {RELEASE_ANNOTATION} and upgrade to this release"
    ));
}

impl Applier<'_> {
    fn decide(&self, live: Option<&Object>, wanted: Crd<'_>) -> CrdDecision {
        decision::decide(live.map(|live| Crd(&live.value)), wanted, self.crds.release.as_ref(), self.is_rollback)
    }

    /// Holds every change against the stored objects, has the API server check it, and makes none.
    /// Stages are about to migrate `migrating`, and to do what `forecast` says.
    pub async fn rehearse(
        &self,
        cluster: &Cluster,
        migrating: &[&Resource],
        forecast: Forecast<'_>,
        history: Option<&ReleaseHistory>,
    ) -> Outcome {
        let mut outcomes = Vec::new();
        for wanted in self.crds.each() {
            let wanted = Crd(&wanted);
            let is_migrating = migrating.iter().any(|resource| **resource == wanted.name());
            let attempt = async || {
                let live = read(cluster, wanted).await?;
                let decision = self.decide(live.as_ref(), wanted);
                if let Some(live) = &live {
                    if let Err(refused) = self.check(cluster, live, wanted, &decision, is_migrating, forecast).await {
                        return Ok(Err(refused));
                    }
                    self.cleared.borrow_mut().insert((live.uid().to_owned(), live.generation()));
                }
                match (decision, &live) {
                    (CrdDecision::Create(new), _) => create(&cluster.dry_run(), new).await?,
                    (CrdDecision::Update { new: Some(new), .. }, Some(live)) => {
                        if let Some(Err(refusal)) = self.postponed(cluster, Crd(&live.value), &new, history).await? {
                            return Ok(Err(refusal));
                        }
                        let new = update::with_stored_versions(Crd(&live.value), new);
                        replace(&cluster.dry_run(), live, new).await?;
                    }
                    _ => {}
                }
                Ok(Ok(()))
            };
            outcomes.push(cluster.retry(attempt).await.unwrap_or_else(|error| Err(error.into())));
        }
        Failure::gather(outcomes)
    }

    async fn check(
        &self,
        cluster: &Cluster,
        live: &Object,
        wanted: Crd<'_>,
        decision: &CrdDecision,
        is_migrating: bool,
        forecast: Forecast<'_>,
    ) -> Outcome {
        let Self { crds, is_rollback, .. } = *self;
        let release = crds.release.as_ref();
        let check = Check { audience: Audience::Maintainer, release, is_rollback, is_migrating, forecast };
        check.decision(cluster, live, wanted, decision).await
    }

    /// Annotates the CRDs that are there, before any stage runs.
    pub async fn claim(&self, cluster: &Cluster) -> Outcome {
        let Crds { found, dropped, .. } = self.crds;
        let kept: BTreeSet<_> = found.crds.keys().map(String::as_str).chain(self.plan.default_crds()).collect();
        for name in &kept | &dropped.iter().map(|field| field.crd.as_str()).collect() {
            let is_kept = kept.contains(name);
            let marks = if self.is_rollback {
                claim::marks_for_rollback(is_kept)
            } else {
                claim::marks(name, dropped, is_kept)
            };
            if !cluster.retry(async || claim::put(cluster, name, &marks).await).await? && !is_kept {
                cluster.reporter().warn(format!("a field of {name} may be dropped, but there is no such CRD"));
            }
        }
        Ok(())
    }

    /// Says what [`Self::apply`] would do.
    pub async fn preview(&self, cluster: &Cluster) -> Outcome {
        for wanted in self.crds.each() {
            let wanted = Crd(&wanted);
            let live = read(cluster, wanted).await?;
            match (self.decide(live.as_ref(), wanted), &live) {
                (CrdDecision::Create(_), _) => cluster.report(Action::Created, wanted.reference(), None),
                (CrdDecision::Update { new: Some(_), .. }, Some(live)) => {
                    self.warn_of_dropped_versions(cluster, Crd(&live.value), wanted);
                    cluster.report(Action::Updated, wanted.reference(), None);
                }
                (CrdDecision::Leave { from: Some(release), .. }, _) => {
                    warn_of_later_release(cluster, wanted.name(), &release);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// There is a `history` only in the hook before a Helm upgrade.
    pub async fn apply(&self, cluster: &Cluster, history: Option<&ReleaseHistory>) -> Outcome {
        let authorities = cluster.retry(async || Authorities::read(cluster, self.plan).await).await?;
        let mut applied = Vec::new();
        for wanted in self.crds.each().map(|crd| authorities.inject(crd)) {
            applied.extend(cluster.retry(async || self.apply_one(cluster, Crd(&wanted), history).await).await??);
        }
        for Applied { name, .. } in &applied {
            served::wait(cluster, name).await?;
        }
        let moves = applied.iter().filter_map(|Applied { name, conversion }| {
            Some(conversion::advance(cluster, self.store, name, conversion.as_ref()?, false))
        });
        Failure::gather(join_all(moves).await)
    }

    /// The outer error is that of a write, which a new attempt may get past.
    async fn apply_one(
        &self,
        cluster: &Cluster,
        wanted: Crd<'_>,
        history: Option<&ReleaseHistory>,
    ) -> Result<Outcome<Option<Applied>>> {
        let live = read(cluster, wanted).await?;
        let name = wanted.name().to_owned();
        let decision = self.decide(live.as_ref(), wanted);
        let conversion = match self.make_way(cluster, live.as_ref(), wanted, &decision).await {
            Ok(conversion) => conversion,
            Err(failure) => return Ok(Err(failure)),
        };
        match (decision, &live) {
            (CrdDecision::Leave { .. }, _) => return Ok(Ok(None)),
            (CrdDecision::Create(new), _) => {
                create(cluster, new).await?;
                cluster.report(Action::Created, wanted.reference(), None);
            }
            (CrdDecision::Update { new: Some(new), .. }, Some(live)) => {
                let old = Crd(&live.value);
                let new = match self.postponed(cluster, old, &new, history).await? {
                    Some(Err(refusal)) => return Ok(Err(refusal)),
                    Some(Ok(interim)) => {
                        self.note_retiring(cluster, &name, retirement::leaving(old, wanted)).await?;
                        if replace(cluster, live, interim).await?.resource_version() != live.resource_version() {
                            cluster.report(Action::Updated, wanted.reference(), None);
                        }
                        return Ok(Ok(Some(Applied { name, conversion })));
                    }
                    None => new,
                };
                self.warn_of_dropped_versions(cluster, old, wanted);
                if replace(cluster, live, new).await?.resource_version() != live.resource_version() {
                    cluster.report(Action::Updated, wanted.reference(), None);
                }
            }
            (CrdDecision::Update { .. }, _) => {}
        }
        if history.is_some_and(|history| history.retiring.contains_key(&name)) {
            self.store.on(cluster).update_for_install(|record| _ = record.retiring.remove(&name)).await?;
        }
        Ok(Ok(Some(Applied { name, conversion })))
    }

    /// What to apply in place of `new`, if that drops a version which the installed release may need.
    async fn postponed(
        &self,
        cluster: &Cluster,
        live: Crd<'_>,
        new: &Value,
        history: Option<&ReleaseHistory>,
    ) -> Result<Option<Outcome<Value>>> {
        let Some(history) = history else { return Ok(None) };
        let is_needed = history.may_need(cluster, self.plan, live, &retirement::leaving(live, Crd(new))).await?;
        Ok(is_needed.then(|| retirement::postponed(live, Crd(new))))
    }

    async fn note_retiring(&self, cluster: &Cluster, name: &str, versions: Vec<String>) -> Result<()> {
        cluster.reporter().note(format!("{name} serves {} until the upgrade after this one", versions.join(", ")));
        let entry = Retirement { versions, revision: self.revision.map(str::to_owned) };
        let note = |record: &mut Record| {
            record.retiring.insert(name.to_owned(), entry.clone());
        };
        self.store.on(cluster).update_for_install(note).await
    }

    /// Does all that comes before the write, and returns the move that is then pending.
    async fn make_way(
        &self,
        cluster: &Cluster,
        live: Option<&Object>,
        wanted: Crd<'_>,
        decision: &CrdDecision,
    ) -> Outcome<Option<Conversion>> {
        let Some(live) = live else { return Ok(None) };
        let name = wanted.name();
        if !self.cleared.borrow().contains(&(live.uid().to_owned(), live.generation())) {
            self.check(cluster, live, wanted, decision, false, &Some).await?;
        }
        match decision {
            CrdDecision::Leave { from, serving } => {
                if let Some(release) = from {
                    warn_of_later_release(cluster, name, release);
                }
                let record = cluster.retry(async || self.store.read_or_do_without().await).await?;
                if let Some(entry) = record.conversions.get(name) {
                    conversion::go_back(cluster, self.store, name, entry, serving).await?;
                }
                Ok(None)
            }
            CrdDecision::Update { conversion: Some(entry), .. } => {
                let entry = Conversion { revision: self.revision.map(str::to_owned), ..entry.clone() };
                conversion::begin(cluster, self.store, name, entry).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    fn warn_of_dropped_versions(&self, cluster: &Cluster, live: Crd<'_>, wanted: Crd<'_>) {
        let mut migrated = self.plan.written_stages().flat_map(|stage| &stage.migrate);
        if migrated.any(|selector| selector.resource == live.name()) {
            return;
        }
        for version in live.served().filter(|version| wanted.entry(version).is_none()) {
            cluster.reporter().warn(format!(
                "{} drops {version}. An object that was written through {version} since its last migration cannot be \
                 applied to on the server side until a `migrate` stage has run",
                live.name()
            ));
        }
    }
}

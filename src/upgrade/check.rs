//! Has Helm render the upgrade, and holds that against the cluster. It changes nothing.

use std::{collections::BTreeSet, time::Duration};

use super::{
    crds::{CrdCheck, Incoming, Source, Turn},
    deletions,
    findings::{Findings, Severity},
    objects::ObjectCheck,
    own_plan::OwnPlans,
    scene::{self, Scene},
    words,
};
use crate::{
    cluster::{Cluster, crd::Crd},
    helm::{
        history::History,
        manifest::{self, Rendered},
        release::Release,
        upgrade::{HelmUpgrade, RECORD_BYTES},
        writer::Writer,
    },
    managed::crds::{Crds, DroppedField, unrecorded::Effect},
    report::{Action, Exit, Failure, ObjectRef, Outcome, Problem},
};

/// Helm's gzip and this one differ by less.
const PACKING_TOLERANCE: usize = RECORD_BYTES / 100;
/// The API server answers some mistakes in an object with a 500, which no retry cures.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Options {
    pub dropped: Vec<DroppedField>,
    pub unlock: bool,
    pub is_dry_run: bool,
    /// For each check, and for the work before Helm's and after it.
    pub timeout: Duration,
}

/// An upgrade that has been checked.
pub struct Checked<'a> {
    pub scene: Scene<'a>,
    pub findings: Findings,
    pub incoming: Vec<Incoming>,
    /// The kinds of the stored manifest that are not served as written.
    pub unserved: BTreeSet<String>,
    folder: Crds,
    dropped: &'a [DroppedField],
}

async fn find(helm: &HelmUpgrade<'_>, cluster: &Cluster) -> Outcome<Option<History>> {
    if let Some(history) = History::read(cluster, helm.name, cluster.default_namespace()).await? {
        return Ok(Some(history));
    }
    match Release::find(cluster, helm.name).await? {
        Some(release) => History::read(cluster, helm.name, &release.storage_namespace).await,
        None => Ok(None),
    }
}

fn present_objects(history: Option<&History>, namespace: &str) -> Outcome<Vec<Rendered>> {
    let Some(history) = history.filter(|history| !history.is_uninstalled()) else { return Ok(Vec::new()) };
    let unreadable = |why| Failure::new(Exit::Refused, Problem::about(history.current_record.reference(), why));
    manifest::objects(&history.current().manifest, namespace).map_err(unreadable)
}

async fn set_the_scene<'a>(
    helm: &'a HelmUpgrade<'a>,
    options: &Options,
    findings: &mut Findings,
) -> Outcome<Scene<'a>> {
    let cluster = helm.cluster.within(options.timeout).with_retry_budget(PATIENCE).dry_run();
    // An earlier check has seen the versions that were served then.
    cluster.forget_all();
    let history = find(helm, &cluster).await?;
    if history.as_ref().is_none_or(History::is_uninstalled) && !helm.arguments.has(&["install"]) {
        return Err(words::not_installed(helm.name, cluster.default_namespace()));
    }
    let namespace = history.as_ref().map(|it| it.latest.namespace.as_str()).filter(|it| !it.is_empty());
    let namespace = namespace.unwrap_or(cluster.default_namespace()).to_owned();
    if let Some(history) = history.as_ref().filter(|it| it.storage_namespace() != namespace && !options.is_dry_run) {
        return Err(words::stored_elsewhere(history));
    }
    let read_the_old = async {
        // Helm is started first, and works meanwhile.
        tokio::task::yield_now().await;
        present_objects(history.as_ref(), &namespace)
    };
    let (new, old) = tokio::try_join!(helm.render(history.as_ref(), &namespace), read_the_old)?;
    Ok(Scene {
        plans: OwnPlans::read(&cluster, helm.name, &new, findings),
        writer: Writer::new(scene::method(helm.arguments, &new), helm.name, &namespace),
        is_for_another_installer: options.is_dry_run,
        arguments: helm.arguments,
        name: helm.name,
        cluster,
        namespace,
        history,
        old,
        new,
    })
}

fn check_the_record(scene: &Scene<'_>, options: &Options, findings: &mut Findings) {
    if let Some(history) = scene.history.as_ref().filter(|it| it.latest.is_pending() && !options.unlock) {
        findings.refuse(Severity::Obstacle, words::pending(scene.name, &history.latest));
        findings.remedies.insert(words::UNLOCK);
    }
    if scene.new.is_applied_on_the_server && scene.arguments.has(&["force", "force-replace"]) {
        findings.refuse(Severity::Failure, Problem::new(words::NO_REPLACING));
        findings.remedies.insert(words::ON_THE_CLIENT);
    }
    match scene.new.record_bytes {
        Some(bytes) if bytes > RECORD_BYTES + PACKING_TOLERANCE => {
            findings.refuse(Severity::Obstacle, words::too_large(bytes));
        }
        Some(bytes) if bytes > RECORD_BYTES - PACKING_TOLERANCE => {
            findings.could_not_check(words::THE_SIZE, words::AT_THE_LIMIT);
        }
        _ => {}
    }
}

/// The kinds for which Helm could not read the stored manifest, even with the new CRDs.
async fn unserved(scene: &Scene<'_>, incoming: &[Incoming]) -> Outcome<BTreeSet<String>> {
    let mut unserved = BTreeSet::new();
    for object in &scene.old {
        let brings_it = |crd: &Incoming| {
            crd.turn == Turn::BeforeHelm && crd.defines(object) && crd.served.iter().any(|it| it == object.version())
        };
        let kind = object.exact_kind();
        if !unserved.contains(&kind.to_string())
            && !incoming.iter().any(brings_it)
            && scene.cluster.api(&kind).await?.is_none_or(|api| api.api_version != object.api_version)
        {
            unserved.insert(kind.to_string());
        }
    }
    Ok(unserved)
}

impl<'a> Checked<'a> {
    pub async fn new(helm: &'a HelmUpgrade<'a>, options: &'a Options) -> Outcome<Self> {
        let mut findings = Findings::default();
        let mut scene = set_the_scene(helm, options, &mut findings).await?;
        let release = format!("{}@{}", scene.new.chart_name, scene.new.chart_version).parse().ok();
        let files = std::mem::take(&mut scene.new.crds_folder);
        let folder = Crds::of("crds/", files.into_iter().map(|it| it.value()), release, options.dropped.clone())?;
        let is_in_chart = |name: &str| {
            folder.names().iter().any(|it| it == name) || scene.new.all().any(|it| it.is_crd() && it.name == name)
        };
        if let Some(field) = options.dropped.iter().find(|field| !is_in_chart(&field.crd)) {
            return Err(words::no_such_crd(&field.crd));
        }
        folder.warn_of_the_rest(scene.cluster.reporter());
        check_the_record(&scene, options, &mut findings);

        let crds = CrdCheck { scene: &scene, folder: &folder, dropped: &options.dropped };
        let incoming = crds.run(&mut findings).await?;
        let objects = ObjectCheck { crds: &crds, incoming: &incoming };
        let sets = scene.plans.0.iter().map(|plan| &plan.crds).chain([&folder]);
        let files: Vec<_> = sets.flat_map(Crds::names).collect();
        let (of_objects, of_deletions) = tokio::join!(objects.run(), deletions::check(&scene, &files));
        findings.merge(of_deletions);
        findings.merge(of_objects);
        let unserved = unserved(&scene, &incoming).await?;
        Ok(Self { scene, findings, incoming, unserved, folder, dropped: &options.dropped })
    }

    pub fn crds(&self) -> CrdCheck<'_> {
        CrdCheck { scene: &self.scene, folder: &self.folder, dropped: self.dropped }
    }

    /// The number of the latest revision.
    pub fn revision(&self) -> Option<u64> {
        self.scene.history.as_ref().map(|history| history.latest.version)
    }

    pub fn is_locked(&self) -> bool {
        self.scene.history.as_ref().is_some_and(|history| history.latest.is_pending())
    }

    /// Whether Helm would fail or destroy something without bookend's steps, even with `crds/` applied.
    pub fn needs_bookend(&self) -> bool {
        let is_sent_ahead = |crd: &Incoming| crd.source != Source::Folder && crd.turn == Turn::BeforeHelm;
        self.is_locked()
            || !self.unserved.is_empty()
            || !self.findings.keep.is_empty()
            || !self.findings.migrate.is_empty()
            || self.incoming.iter().any(is_sent_ahead)
    }

    /// All that bookend would change, in its order, and the CRDs that Helm would.
    pub fn changes(&self) -> Vec<(Action, ObjectRef, String)> {
        let mut changes = Vec::new();
        if let Some(history) = self.scene.history.as_ref() {
            if self.is_locked() {
                changes.push((Action::Patched, history.record.reference(), words::TO_UNLOCK.into()));
            }
            if !self.unserved.is_empty() {
                changes.push((Action::Replaced, history.current_record.reference(), words::to_mend(&self.unserved)));
            }
        }
        for (object, reason) in &self.findings.keep {
            changes.push((Action::Patched, object.clone(), words::to_keep(reason)));
        }
        for (name, versions) in &self.findings.migrate {
            changes.push((Action::Migrated, Crd::named(name), words::to_migrate(versions)));
        }
        for crd in &self.incoming {
            let action = match crd.effect {
                // The plan's own dry run names these.
                _ if matches!(crd.source, Source::Plan(_)) && crd.turn == Turn::Helm => continue,
                Effect::Leaves => continue,
                Effect::Creates => Action::Created,
                Effect::Updates | Effect::Marks => Action::Updated,
            };
            changes.push((action, Crd::named(&crd.name), crd.how().into()));
        }
        changes
    }

    pub fn agreed(&self) -> Agreed {
        Agreed {
            changes: self.changes().into_iter().map(|(action, object, _)| (action, object)).collect(),
            record: self.scene.history.as_ref().map(|history| history.record.resource_version().to_owned()),
            values: self.scene.new.values_digest.clone(),
        }
    }
}

/// What a user is asked about.
#[derive(PartialEq, Eq)]
pub struct Agreed {
    changes: Vec<(Action, ObjectRef)>,
    record: Option<String>,
    values: String,
}

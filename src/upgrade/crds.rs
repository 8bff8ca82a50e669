//! Holds each CRD of the chart against the stored objects, and decides who applies it and when.

use serde_json::Value;

use super::{
    findings::{Findings, Severity},
    scene::Scene,
    stored::{self, Versions},
    words,
    writes::Write,
};
use crate::{
    cluster::{Kind, Object, crd::Crd, schema},
    helm::{history, manifest::Rendered, writer},
    managed::crds::{
        self, Check, Crds, DroppedField,
        unrecorded::{Change, Effect},
    },
    plan::{known, reflects},
    report::{Exit, Failure, Outcome},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Folder,
    /// The `crds.files` of the plan at this position.
    Plan(usize),
    Template,
    Hook,
}

/// Who applies a CRD.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    BeforeHelm,
    /// Helm does, or one of its hooks.
    Helm,
    /// Only a stage of the chart's plan makes it safe.
    AfterHelm,
}

/// A CRD that the upgrade brings.
pub struct Incoming {
    pub name: String,
    pub source: Source,
    pub effect: Effect,
    pub turn: Turn,
    group: String,
    kind: String,
    pub served: Vec<String>,
}

impl Incoming {
    fn new(crd: Crd<'_>, source: Source, effect: Effect, turn: Turn) -> Self {
        let (group, kind) = crd.group_kind();
        let served = crd.served().map(str::to_owned).collect();
        Self { name: crd.name().into(), source, effect, turn, group: group.into(), kind: kind.into(), served }
    }

    pub fn defines(&self, object: &Rendered) -> bool {
        object.is(&self.group, &self.kind)
    }

    /// Who applies it, for a user.
    pub fn how(&self) -> &'static str {
        match (self.turn, self.effect) {
            (_, Effect::Marks) => "only its labels and annotations",
            (Turn::BeforeHelm, _) => "before Helm",
            (Turn::Helm, _) => "by Helm",
            (Turn::AfterHelm, _) => "after Helm",
        }
    }

    pub fn changes(&self) -> bool {
        matches!(self.effect, Effect::Creates | Effect::Updates)
    }
}

pub struct CrdCheck<'a> {
    pub scene: &'a Scene<'a>,
    /// Those of `crds/`.
    pub folder: &'a Crds,
    pub dropped: &'a [DroppedField],
}

/// Whether `new` lacks a field or a served version of `live`.
fn takes_something_away(live: Crd<'_>, new: Crd<'_>) -> bool {
    live.served().any(|it| !new.serves(it) || !schema::at_risk(live.schema(it), new.schema(it)).is_empty())
}

fn lacks_a_right(mut failure: Failure, findings: &mut Findings) {
    failure.problems.iter_mut().for_each(|problem| problem.advice = Some(words::WITH_THE_RIGHT.into()));
    findings.add(Severity::Obstacle, failure);
    findings.remedies.insert(words::WITHOUT_CRDS);
}

impl CrdCheck<'_> {
    /// The CRD as the chart has it.
    pub fn definition(&self, incoming: &Incoming) -> Option<Value> {
        match incoming.source {
            Source::Folder | Source::Plan(_) => self.set_of(incoming)?.get(&incoming.name),
            Source::Template | Source::Hook => self.template(incoming).map(Rendered::value),
        }
    }

    pub fn set_of(&self, incoming: &Incoming) -> Option<&Crds> {
        match incoming.source {
            Source::Folder => Some(self.folder),
            Source::Plan(position) => self.scene.plans.0.get(position).map(|plan| &plan.crds),
            Source::Template | Source::Hook => None,
        }
    }

    pub fn template(&self, incoming: &Incoming) -> Option<&Rendered> {
        self.scene.new.all().find(|object| object.is_crd() && object.name == incoming.name)
    }

    /// One at a time, since each can take megabytes.
    pub async fn run(&self, findings: &mut Findings) -> Outcome<Vec<Incoming>> {
        let scene = self.scene;
        let mut incoming = Vec::new();
        for (position, object) in scene.new.all().enumerate().filter(|(_, object)| object.is_crd()) {
            let source = if position < scene.new.objects.len() { Source::Template } else { Source::Hook };
            incoming.extend(self.of_helm(object, source, findings).await?);
        }
        let plans = scene.plans.0.iter().enumerate().map(|(position, plan)| (Source::Plan(position), &plan.crds));
        for (source, set) in plans.chain([(Source::Folder, self.folder)]) {
            for name in set.names() {
                if let Some(wanted) = set.get(&name).filter(|_| incoming.iter().all(|it: &Incoming| it.name != name)) {
                    match self.of_files(set, Crd(&wanted), source, findings).await {
                        Err(failure) if failure.exit == Exit::NoAccess && source == Source::Folder => {
                            lacks_a_right(failure, findings);
                        }
                        found => incoming.extend(found?),
                    }
                }
            }
        }
        Ok(incoming)
    }

    async fn live(&self, name: &str) -> Outcome<Option<Object>> {
        Ok(self.scene.cluster.get(&Kind::known(known::CRDS), None, name).await?)
    }

    /// Helm looks up the kinds of all templates before it writes anything.
    fn is_needed_first(&self, live: Option<&Object>, new: Crd<'_>) -> bool {
        let (group, kind) = new.group_kind();
        let is_served = |version| live.is_some_and(|live| Crd(&live.value).serves(version));
        let mut objects = self.scene.new.objects.iter().filter(|object| object.is(group, kind));
        objects.any(|object| new.serves(object.version()) && !is_served(object.version()))
    }

    /// For a template or a hook.
    async fn of_helm(&self, object: &Rendered, source: Source, findings: &mut Findings) -> Outcome<Option<Incoming>> {
        let Scene { cluster, plans, .. } = self.scene;
        let api = cluster.builtin(known::CRDS).await?;
        if api.api_version != object.api_version {
            findings.refuse(Severity::Obstacle, words::not_served(object));
            return Ok(None);
        }
        let live = self.live(&object.name).await?;
        let write = Write { scene: self.scene, api: &api, object, earlier: &[], live: live.as_ref() };
        let mut body = if source == Source::Hook { writer::placed(&api, object) } else { write.body() };
        if source == Source::Template {
            write.check_owner(findings).await;
        }
        let is_early = source == Source::Template && self.is_needed_first(live.as_ref(), Crd(&body));
        let turn = if is_early { Turn::BeforeHelm } else { Turn::Helm };
        let mut incoming = Incoming::new(Crd(&body), source, Effect::Updates, turn);
        let Some(live) = &live else {
            if let Err(error) = write.send(&body).await {
                write.judge(error, findings);
            }
            return Ok(Some(Incoming { effect: Effect::Creates, ..incoming }));
        };
        let old = Crd(&live.value);
        if source == Source::Hook && !self.scene.new.is_applied_on_the_server {
            findings.refuse(Severity::Failure, words::hook_exists(live.reference()));
            findings.remedies.insert(words::WITHOUT_HOOKS);
            return Ok(None);
        }
        let has_own_migration = !is_early && plans.migrate(old.name());
        let versions = stored::check_versions(cluster, old, Crd(&body), has_own_migration, findings).await;
        if versions == Versions::Refused {
            return Ok(Some(incoming));
        }
        let is_migrating = versions == Versions::Migration;
        let until_migrated = is_migrating.then(|| crds::with_stored_versions(old, body.clone()));
        // What the CRD will be is best known from the answer, since Helm leaves what others have added.
        match write.send(until_migrated.as_ref().unwrap_or(&body)).await {
            Ok(_) if is_migrating => {}
            Ok(Some(result)) if result.generation() != live.generation() => body = result.value,
            Ok(_) => return Ok(Some(Incoming::new(old, source, Effect::Leaves, Turn::Helm))),
            Err(error) => write.judge(error, findings),
        }
        DroppedField::accept(self.dropped, &mut body);
        let new = Crd(&body);
        let forecast = |object| {
            let object = self.scene.after_helm(object);
            if is_early { Some(object) } else { plans.forecast(object) }
        };
        let check = Check { is_migrating, forecast: &forecast, ..Check::for_user() };
        let (verdict, ()) =
            tokio::join!(check.change(cluster, old, new), stored::warn_of_misfits(cluster, old, new, findings));
        if let Err(refusal) = verdict {
            findings.add(Severity::Loss, refusal);
        }
        let unserved = self.scene.versions_in_use(new.group_kind()).into_iter().find(|it| !new.serves(it));
        if let Some(version) = unserved.filter(|version| old.serves(version)) {
            cluster.reporter().warn(words::no_way_back(new.name(), &version));
        }
        incoming.served = new.served().map(str::to_owned).collect();
        Ok(Some(incoming))
    }

    /// Why a CRD of `crds/` is not this release's to change.
    async fn reason_to_leave(&self, live: &Object, wanted: Crd<'_>) -> Option<String> {
        let Scene { cluster, name, namespace, new, .. } = self.scene;
        let own = (*name, namespace.as_str());
        if let Some(other) = live.helm_release().filter(|release| *release != own)
            && !matches!(history::History::read(cluster, other.0, other.1).await, Ok(None))
        {
            return Some(words::taken_over(other));
        }
        if !takes_something_away(Crd(&live.value), wanted) {
            return None;
        }
        history::later_installation(cluster, own, (&new.chart_name, &new.chart_version)).await
    }

    /// For `crds/`, and for the files of a plan.
    async fn of_files(
        &self,
        crds: &Crds,
        wanted: Crd<'_>,
        source: Source,
        findings: &mut Findings,
    ) -> Outcome<Option<Incoming>> {
        let Scene { cluster, plans, .. } = self.scene;
        let live = self.live(wanted.name()).await?;
        if source != Source::Folder && !self.is_needed_first(live.as_ref(), wanted) {
            // The plan's own dry run has checked it.
            return Ok(Some(Incoming::new(wanted, source, Effect::Updates, Turn::Helm)));
        }
        let change = Change { crds, wanted, in_use: &self.scene.versions_in_use(wanted.group_kind()) };
        let after_helm = |object| Some(self.scene.after_helm(object));
        let mut check = Check { forecast: &after_helm, ..Check::for_user() };
        let incoming = |effect, turn| Ok(Some(Incoming::new(wanted, source, effect, turn)));
        if let Some(live) = &live {
            if change.is_outdated(cluster, live) {
                return Ok(None);
            }
            if let Some(reason) = self.reason_to_leave(live, wanted).await {
                cluster.reporter().warn(words::left(wanted.name(), &reason));
                return Ok(None);
            }
            match stored::check_versions(cluster, Crd(&live.value), wanted, false, findings).await {
                Versions::Refused => return incoming(Effect::Updates, Turn::BeforeHelm),
                versions => check.is_migrating = versions == Versions::Migration,
            }
        }
        let misfits = async {
            if let Some(live) = &live {
                stored::warn_of_misfits(cluster, Crd(&live.value), wanted, findings).await;
            }
        };
        let refusal = match tokio::join!(change.rehearse(cluster, check), misfits).0 {
            Ok(effect) => return incoming(effect, Turn::BeforeHelm),
            Err(failure) if failure.exit == Exit::NoAccess => {
                // bookend would only have marked it.
                let is_as_wanted = |it: &Object| {
                    reflects(&it.value["spec"], &wanted.0["spec"]) && !takes_something_away(Crd(&it.value), wanted)
                };
                return if live.as_ref().is_some_and(is_as_wanted) { Ok(None) } else { Err(failure) };
            }
            Err(refusal) => refusal,
        };
        let forecast = |object| plans.forecast(self.scene.after_helm(object));
        if plans.have_stages()
            && !self.is_needed_first(live.as_ref(), wanted)
            && let Ok(effect) = change.rehearse(cluster, Check { forecast: &forecast, ..check }).await
        {
            return incoming(effect, Turn::AfterHelm);
        }
        findings.add(if refusal.exit == Exit::Refused { Severity::Loss } else { Severity::Failure }, refusal);
        incoming(Effect::Updates, Turn::BeforeHelm)
    }
}

//! Puts the stages in an order that leaves finalizers and webhooks working for as long as they are needed.

use std::{collections::BTreeSet, slice};

use super::{
    finalizers::Finalizers,
    guards::guards,
    keys,
    leftovers::Leftovers,
    names::Namer,
    own_objects, rights, settings, sharing,
    stages::Stages,
    text::Draft,
    unexplained, webhooks,
    words::{self, preface},
};
use crate::{
    attribution::{keys::KeyOrigins, operator::ties::Ties, users::Users},
    plan::{LastInstallation, Plan, Verb},
    plan_writer::{Entry, NotedStage, PlanWriter, parsed},
    report::{ObjectRef, Outcome, Unseen},
};

/// The stages of a teardown, for a caller to put in order.
pub struct Parts {
    pub chart_objects: NotedStage,
    controllers: NotedStage,
    pub disarm: NotedStage,
    conversion: NotedStage,
    pub releases: [NotedStage; 2],
    shared_kinds: NotedStage,
    own_objects: Vec<NotedStage>,
    servers: NotedStage,
    pub leftovers: Vec<NotedStage>,
    /// The objects that `leftovers` delete as they are.
    pub deleted: BTreeSet<ObjectRef>,
    pub keys: Vec<NotedStage>,
    aggregated_roles: NotedStage,
    pub unexplained: Vec<NotedStage>,
    /// What stays, and has no name that a plan for another cluster could give.
    local: BTreeSet<ObjectRef>,
    /// In a plan for one release, what matches while another installation is in the cluster.
    pub peers: Vec<Entry>,
    /// The release names and namespaces of those that are there now.
    pub peer_names: BTreeSet<String>,
}

impl Parts {
    fn of(ties: &Ties, namer: &Namer, origins: &KeyOrigins, finalizers: &Finalizers) -> Self {
        let survey = ties.survey;
        let stages = Stages { survey, finalizers, namer };
        let (controllers, servers) = stages.stops();
        let (own_objects, taken) = own_objects::stages(survey, namer);
        let mut leftovers = Leftovers::find(ties, namer, taken);
        let mut local = std::mem::take(&mut leftovers.local);
        let (leftovers, mentioned) = leftovers.stages();
        let releases = [stages.release_own_kinds(), stages.release_other_kinds()];
        let shared_kinds = stages.release_shared_kinds();
        let keys = keys::stages(survey, origins, namer);
        Self {
            chart_objects: stages.chart_objects(),
            disarm: webhooks::disarm(ties, namer),
            conversion: stages.conversion(),
            aggregated_roles: stages.aggregated_roles(),
            unexplained: unexplained::stages(
                ties,
                namer,
                &[&releases[..], slice::from_ref(&shared_kinds), &keys].concat(),
                &mentioned,
                &mut local,
            ),
            deleted: mentioned.into_iter().filter(|(_, is_sure)| *is_sure).map(|(object, _)| object).collect(),
            local,
            peers: Vec::new(),
            peer_names: ties.peers.clone(),
            controllers,
            releases,
            shared_kinds,
            own_objects,
            servers,
            leftovers,
            keys,
        }
    }

    /// As a pre-delete hook has to run them.
    fn in_order(self) -> Vec<NotedStage> {
        let dead_webhooks = webhooks::disarm_ahead_of(&self.chart_objects, &self.disarm);
        let mut all = vec![dead_webhooks, self.chart_objects, self.controllers, self.disarm, self.conversion];
        all.extend(self.releases);
        all.push(self.shared_kinds);
        all.extend(self.own_objects);
        all.push(self.servers);
        all.extend(self.leftovers);
        all.extend(self.keys);
        all.push(self.aggregated_roles);
        all.extend(self.unexplained);
        all
    }
}

/// Returns the stages, and the finalizers that they go by.
fn parts<'a>(ties: &Ties<'a>, namer: &Namer) -> (Parts, Finalizers<'a>) {
    let survey = ties.survey;
    let users = Users::default();
    let origins = KeyOrigins::new(&survey.identity, &users, survey.before.as_ref());
    let finalizers = Finalizers::of(survey, &origins, &namer.locals);
    (Parts::of(ties, namer, &origins, &finalizers), finalizers)
}

/// The stages for this very release. Each stands alone, with no `installations`.
pub fn literal_parts(ties: &Ties, namer: &Namer) -> Parts {
    let (mut parts, _) = parts(ties, namer);
    for noted in parts.releases.iter_mut().chain(&mut parts.leftovers).chain(&mut parts.keys) {
        let reach = std::mem::take(&mut noted.stage.last_installation);
        noted.skip_if.extend(sharing::others(ties.survey, namer, reach));
    }
    Parts { peers: sharing::others(ties.survey, namer, LastInstallation::InCluster), ..parts }
}

/// The plan's `installations`, which look no further than its stages need. Without any, no stage can go by them.
fn installations(ties: &Ties, namer: &Namer, stages: &mut [NotedStage]) -> Vec<Entry> {
    let reach = stages.iter().filter(|it| !it.entries.is_empty()).map(|it| it.stage.last_installation).max();
    let sure = stages.iter().any(|it| it.is_on() && it.stage.last_installation != LastInstallation::No);
    let selectors = sharing::installations(ties.survey, namer, reach.unwrap_or_default());
    if selectors.is_empty() {
        stages.iter_mut().for_each(|it| it.stage.last_installation = LastInstallation::No);
    }
    let mut note = words::INSTALLATIONS;
    selectors.into_iter().map(|selector| Entry { sure, ..Entry::sure(std::mem::take(&mut note), selector) }).collect()
}

/// Stopping and disarming only clear the way for the other stages.
fn has_work(stages: &[NotedStage]) -> bool {
    stages.iter().any(|stage| stage.is_on() && !matches!(stage.verb, Verb::Stop | Verb::Disarm))
}

pub fn draft(ties: &Ties, namer: &Namer, unseen: &[Unseen]) -> Outcome<Draft> {
    let survey = ties.survey;
    let (mut parts, finalizers) = parts(ties, namer);
    let local = std::mem::take(&mut parts.local);
    let mut stages = parts.in_order();
    if !has_work(&stages) {
        stages.iter_mut().flat_map(|stage| &mut stage.entries).for_each(|entry| entry.sure = false);
    }
    let guards = guards(survey, namer);
    let installations = installations(ties, namer, &mut stages);

    let mut body = PlanWriter::with_templates(namer.templates());
    body.selectors(2, "installations", &installations);
    body.line(2, "teardown:");
    body.selectors(4, "refuseIf", &guards);
    body.stages(4, &stages);
    let body = body.text();
    let warnings = preface::warnings(survey, namer);

    let mut notes = PlanWriter::default();
    for paragraph in preface::paragraphs(survey, &finalizers, namer, &warnings, &local, unseen) {
        notes.comment(0, &paragraph);
    }
    let legends = namer.legends(&body);
    if !legends.is_empty() {
        notes.comment(0, preface::LEGENDS);
    }
    for legend in &legends {
        notes.line(0, legend);
    }
    let draft = Draft {
        warnings,
        notes: notes.text(),
        settings: settings::of(survey),
        plan: format!("plan: |\n{body}"),
        rights: String::new(),
        is_idle: guards.is_empty() && !has_work(&stages),
    };
    let plan = Plan { namespace: survey.release.namespace.clone(), ..parsed(&draft.values())? };
    let mut rights = PlanWriter::default();
    for (heading, rules) in rights::cluster_wide(&plan) {
        rights.comment(0, heading);
        rules.iter().for_each(|rule| rights.item(rule));
    }
    Ok(Draft { rights: rights.text(), ..draft })
}

//! Puts the stages in an order that leaves finalizers and webhooks working for as long as they are needed.

use std::collections::BTreeSet;

use super::{
    finalizers::Finalizers,
    guards::guards,
    keys,
    leftovers::Leftovers,
    names::Namer,
    sharing::{Sharing, peers},
    stages::Stages,
    text::Draft,
    unexplained, webhooks,
    words::preface,
};
use crate::{
    attribution::{keys::KeyOrigins, operator::ties::Ties, users::Users},
    plan_writer::{Entry, NotedStage, PlanWriter},
    report::{ObjectRef, Unseen},
};

/// The stages of a teardown, for a caller to put in order.
pub struct Parts {
    pub chart_objects: NotedStage,
    controllers: NotedStage,
    pub disarm: NotedStage,
    conversion: NotedStage,
    pub releases: [NotedStage; 2],
    servers: NotedStage,
    pub leftovers: Vec<NotedStage>,
    /// The objects that `leftovers` delete as they are.
    pub deleted: BTreeSet<ObjectRef>,
    pub keys: Vec<NotedStage>,
    aggregated_roles: NotedStage,
    pub unexplained: Vec<NotedStage>,
    /// What matches while another installation is in the cluster.
    pub peers: Vec<Entry>,
    /// The release names and namespaces of those that are there now.
    pub peer_names: BTreeSet<String>,
}

impl Parts {
    fn of(ties: &Ties, namer: &Namer, origins: &KeyOrigins, finalizers: &Finalizers) -> Self {
        let survey = ties.survey;
        let stages = Stages { survey, finalizers, namer };
        let (controllers, servers) = stages.stops();
        let (leftovers, mentioned) = Leftovers::find(ties, namer).stages();
        let releases = [stages.release_own_kinds(), stages.release_other_kinds()];
        let keys = keys::stages(survey, origins, namer);
        Self {
            chart_objects: stages.chart_objects(),
            disarm: webhooks::disarm(ties, namer),
            conversion: stages.conversion(),
            aggregated_roles: stages.aggregated_roles(),
            unexplained: unexplained::stages(ties, namer, &[&releases[..], &keys].concat(), &mentioned),
            deleted: mentioned.into_iter().filter(|(_, is_sure)| *is_sure).map(|(object, _)| object).collect(),
            peers: peers(survey, namer, Sharing::Cluster),
            peer_names: ties.peers.clone(),
            controllers,
            releases,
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
        all.push(self.servers);
        all.extend(self.leftovers);
        all.extend(self.keys);
        all.push(self.aggregated_roles);
        all.extend(self.unexplained);
        all
    }
}

/// Returns the stages, and the finalizers that they go by.
pub fn parts<'a>(ties: &Ties<'a>, namer: &Namer) -> (Parts, Finalizers<'a>) {
    let survey = ties.survey;
    let users = Users::default();
    let origins = KeyOrigins::new(&survey.identity, &users, survey.before.as_ref());
    let finalizers = Finalizers::of(survey, &origins);
    (Parts::of(ties, namer, &origins, &finalizers), finalizers)
}

pub fn draft(ties: &Ties, namer: &Namer, unseen: &[Unseen]) -> Draft {
    let survey = ties.survey;
    let (parts, finalizers) = parts(ties, namer);
    let all = parts.in_order();
    let guards = guards(survey, namer);

    let mut body = PlanWriter::with_templates(namer.templates());
    body.line(2, "teardown:");
    body.line(4, "timeout: 4m");
    body.guards(4, "refuseIf", &guards);
    body.stages(4, &all);
    let body = body.text();
    let warnings = preface::warnings(survey, namer);

    let mut notes = PlanWriter::default();
    for paragraph in preface::paragraphs(survey, &finalizers, namer, &warnings, unseen) {
        notes.paragraph(&paragraph);
    }
    let legends = namer.legends(&body);
    if !legends.is_empty() {
        notes.paragraph(preface::LEGENDS);
    }
    for legend in &legends {
        notes.line(0, legend);
    }
    let key = if legends.is_empty() { "plan:" } else { "plan: |" };
    Draft { warnings, notes: notes.text(), plan: format!("{key}\n{body}") }
}

//! Puts the stages in an order that leaves finalizers and webhooks working for as long as they are needed.

use super::{
    finalizers::Finalizers, guards::guards, keys, leftovers::Leftovers, names::Namer, stages::Stages, text::Draft,
    unexplained, webhooks, words::preface,
};
use crate::{
    attribution::{keys::KeyOrigins, operator::ties::Ties, users::Users},
    plan_writer::PlanWriter,
    report::Unseen,
};

pub fn draft(ties: &Ties, namer: &Namer, unseen: &[Unseen]) -> Draft {
    let survey = ties.survey;
    let users = Users::default();
    let origins = KeyOrigins::new(&survey.identity, &users, survey.before.as_ref());
    let finalizers = &Finalizers::of(survey, &origins);
    let stages = Stages { survey, finalizers, namer };
    let (controllers, servers) = stages.stops();
    let (leftovers, mentioned) = Leftovers::find(ties, namer).stages();
    let chart_objects = stages.chart_objects();
    let disarm = webhooks::disarm(ties, namer);
    let mut all = vec![
        webhooks::disarm_ahead_of(&chart_objects, &disarm),
        chart_objects,
        controllers,
        disarm,
        stages.conversion(),
        stages.release_own_kinds(),
        stages.release_other_kinds(),
        servers,
    ];
    all.extend(leftovers);
    all.extend(keys::stages(survey, &origins, namer));
    all.push(stages.aggregated_roles());
    all.extend(unexplained::stages(ties, namer, &all, &mentioned));
    let guards = guards(survey, namer);

    let mut body = PlanWriter::with_templates(namer.templates());
    body.line(2, "teardown:");
    body.line(4, "timeout: 4m");
    body.guards(4, "refuseIf", &guards);
    body.stages(4, &all);
    let body = body.text();
    let warnings = preface::warnings(survey, namer);

    let mut notes = PlanWriter::default();
    for paragraph in preface::paragraphs(survey, finalizers, namer, &warnings, unseen) {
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

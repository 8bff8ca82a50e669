//! Puts the stages in an order that leaves finalizers and webhooks working for as long as they are needed.

use super::{
    finalizers::Finalizers, guards::guards, keys, leftovers::Leftovers, names::Namer, preface, proof::Judge,
    stages::Stages, text::Draft, webhooks,
};
use crate::{plan_writer::PlanWriter, report::Unseen};

pub fn draft(judge: &Judge, namer: &Namer, unseen: &[Unseen]) -> Draft {
    let evidence = judge.evidence;
    let finalizers = &Finalizers::of(evidence);
    let stages = Stages { evidence, finalizers, namer };
    let (controllers, servers) = stages.stops();
    let mut leftovers = Leftovers::find(judge, namer);
    webhooks::leftovers(judge, namer).into_iter().for_each(|(sharing, entry)| leftovers.add(sharing, entry));
    let (chart_objects, disarm) = (stages.chart_objects(), webhooks::disarm(judge, namer));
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
    all.extend(leftovers.stages());
    all.extend(keys::stages(evidence, namer));
    all.push(stages.aggregated_roles());

    let mut body = PlanWriter::default();
    body.line(2, "teardown:");
    body.line(4, "timeout: 4m");
    body.guards(4, "refuseIf", &guards(evidence, namer));
    body.stages(4, &all);
    let (body, warnings) = (body.text(), preface::warnings(evidence, namer));

    let mut notes = PlanWriter::default();
    let paragraphs = preface::paragraphs(evidence, finalizers, namer, unseen);
    warnings.iter().chain(&paragraphs).for_each(|paragraph| notes.paragraph(paragraph));
    let legends = namer.legends(&body);
    if !legends.is_empty() {
        notes.paragraph("The plan is a template, so that it suits every release. In this one:");
        legends.iter().for_each(|legend| notes.line(0, legend));
    }
    let key = if legends.is_empty() { "plan:" } else { "plan: |" };
    Draft { warnings, notes: notes.text(), plan: format!("{key}\n{body}") }
}

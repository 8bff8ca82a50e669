//! `bookend check`: what there is to say of a plan that has proved valid.

use crate::{
    plan::{Mode, Plan},
    report::{Event, Outcome, Reporter},
    rules::Needs,
    safety::fields::{self, Findings},
};

/// The slips in a `where` that show without a cluster.
pub fn conditions(plan: &Plan, reporter: &Reporter) -> Outcome {
    Findings::offline(&fields::of_plan(plan), plan.source["namespace"].as_str()).report(reporter)
}

pub fn describe(plan: &Plan, reporter: &Reporter) {
    let counts = [
        (plan.defaults.len(), "default"),
        (plan.teardown.guards().iter().count(), "guard"),
        (plan.teardown.stages.len(), "stage"),
        (plan.sidecar.parents.len(), "parent"),
        (plan.sidecar.references.len(), "reference"),
    ];
    let counts = counts.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
    reporter.note(format!("the plan is valid: {}", counts.join(", ")));
}

pub fn permissions(plan: &Plan, reporter: &Reporter) {
    for mode in [Mode::Install, Mode::Teardown, Mode::Sidecar] {
        for permission in Needs::of(plan, mode).permissions {
            let resource = permission.resource_path();
            reporter.emit(Event::Permission {
                mode,
                verb: permission.verb,
                resource,
                namespace: permission.namespace,
                name: permission.name,
            });
        }
    }
}

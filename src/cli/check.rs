//! `bookend check`: what there is to say of a plan that has proved valid.

use crate::{
    managed::crds::Crds,
    plan::{Mode, Plan},
    report::{Event, Outcome, Reporter},
    rules::Needs,
    safety::fields::{self, FieldReport},
};

/// The mistakes in a `where` that show without a cluster.
pub fn conditions(plan: &Plan, reporter: &Reporter) -> Outcome {
    FieldReport::offline(
        &Vec::from_iter(fields::of_prepare(plan).chain(fields::of_plan(plan))),
        plan.source["namespace"].as_str(),
    )
    .report(reporter)
}

pub fn describe(plan: &Plan, reporter: &Reporter) {
    let counts = [
        (plan.defaults.len(), "default"),
        (plan.prepare.guards().iter().chain(plan.teardown.guards().iter()).count(), "guard"),
        (plan.written_stages().count(), "stage"),
        (plan.sidecar.parents.len(), "parent"),
        (plan.sidecar.references.len(), "reference"),
    ];
    let certificates = Some((plan.certificates.len(), "certificate")).filter(|(count, _)| *count > 0);
    let phrase = |(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let counts: Vec<_> = counts.into_iter().chain(certificates).map(phrase).collect();
    reporter.note(format!("the plan is valid: {}", counts.join(", ")));
}

pub fn permissions(plan: &Plan, crds: &Crds, reporter: &Reporter) {
    let has_prepare = plan.source["prepare"].is_object()
        || !plan.certificates.is_empty()
        || !crds.names().is_empty()
        || plan.default_crds().next().is_some();
    for mode in [Mode::Prepare, Mode::Install, Mode::Teardown, Mode::Sidecar] {
        if mode == Mode::Prepare && !has_prepare {
            continue;
        }
        let mut needs = Needs::of(plan, mode);
        if mode == Mode::Prepare {
            needs.crds(crds.names());
        }
        for permission in needs.permissions {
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

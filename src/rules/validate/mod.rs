//! The rules that a plan's types cannot express.

mod certificates;
mod findings;
mod phases;
mod selectors;
mod sidecar;
pub mod words;

use self::findings::Findings;
use crate::plan::{Guards, Plan, Violation, names};

pub fn violations(plan: &Plan) -> Vec<Violation> {
    let mut found = Findings::default();
    for (path, name) in [(".name", &plan.name), (".namespace", &plan.namespace)] {
        if !name.is_empty() && !names::is_dns_label(name) {
            found.add(path, format!("`{name}` must be at most 63 lower-case letters, digits and dashes"));
        }
    }
    for (path, timeout) in [
        (".prepare.timeout", plan.prepare.timeout),
        (".install.timeout", plan.install.timeout),
        (".teardown.timeout", plan.teardown.timeout),
        (".sidecar.onShutdown.timeout", plan.sidecar.on_shutdown.timeout),
    ] {
        found.forbid(timeout.0.is_zero(), path, "must be more than zero");
    }
    found.installations(plan);
    found.defaults(plan);
    found.certificates(plan);
    found.phase(".prepare", &plan.prepare.guards(), &plan.prepare.stages);
    found.phase(".install", &Guards::default(), &plan.install.stages);
    found.phase(".teardown", &plan.teardown.guards(), &plan.teardown.stages);
    found.upgrade(plan);
    found.sidecar(plan);
    found.0
}

//! All that `test` says.

use super::names::Names;
use crate::{
    helm::records,
    report::{Exit, Failure, ObjectRef, Problem, words::few},
};

pub const NO_SAMPLES: &str = "with no --samples, nothing shows what the uninstall does to users' objects";
pub const GUARD_REFUSED: &str = "a guard of the plan refuses while the samples exist, so they are deleted first";
pub const NEEDS_BOOKEND: &str =
    "this upgrade is safe with `bookend upgrade`, but `helm upgrade` alone would fail or delete something";
pub const DRAFTED: &str = "the draft is done, and not yet tested. To test it, run this again without --draft";
pub const PASSED: &str = "nothing is stuck, leaked or lost, and the chart installs again";
pub const CHARTS: &str = "an object of the chart";
pub const SAMPLE: &str = "a sample";
pub const DELETE_LEFT: &str = "delete what is left, once nothing of anyone else's depends on it";

pub fn question(chart: &str, names: &Names, context: &str) -> String {
    format!("Install, upgrade and uninstall {chart} on {context}, in the new namespace {}?", names.namespace)
}

pub fn taken(object: ObjectRef, what: &str, release: Option<&str>) -> Problem {
    let whose = release.map_or(String::new(), |release| format!(", and belongs to the Helm release {release}"));
    Problem::about(object, format!("it is {what}, but is there already{whose}"))
        .advise("The test would change or delete it. Use a cluster that does not have it, such as a new one.")
}

pub fn unreadable(resource: &str, reason: &str) -> Problem {
    Problem::new(format!("could not list {resource}: {reason}"))
        .advise("The test has to know what was there before it. Use an account that may list every kind.")
}

pub fn sample_exists(sample: &str) -> Failure {
    let problem = Problem::new(format!("the sample {sample} is there already"))
        .advise("If the chart or its operator makes that object, take it out of the samples.");
    Failure::new(Exit::NotDone, problem)
}

pub fn not_served(sample: &str) -> Failure {
    let problem = Problem::new(format!("the kind of the sample {sample} is not served"))
        .advise("Check its apiVersion and its kind, and that the chart's values turn its CRD on.");
    Failure::new(Exit::NotDone, problem)
}

pub fn unsettled(what: &str) -> Failure {
    let problem = Problem::new(format!("the operator has not settled: time ran out while waiting for {what}"));
    Failure::new(Exit::NotDone, problem.advise("If it only needs longer, raise --timeout."))
}

pub fn rollout(workload: &ObjectRef) -> String {
    format!("{workload} to be ready")
}

pub fn container_waits(pod: ObjectRef, reason: &str, message: Option<&str>) -> Problem {
    let detail = message.map(|message| format!(": {message}")).unwrap_or_default();
    Problem::about(pod, format!("a container is in {reason}{detail}"))
}

pub fn quiet(changed: &ObjectRef) -> String {
    format!("changes to end, such as those of {changed}")
}

pub fn leader(lease: &ObjectRef) -> String {
    format!("a running pod to hold {lease}")
}

pub fn reaction(sample: &ObjectRef) -> String {
    format!("the operator to act on {sample}")
}

pub fn gave_up(what: &str) -> String {
    format!("going on without waiting longer for {what}. To wait longer, raise --settle")
}

pub fn lost_in_upgrade(sample: ObjectRef) -> Problem {
    Problem::about(sample, "lost: it was there before the upgrade, and is gone")
}

pub fn on_purpose(objects: &[ObjectRef]) -> String {
    format!("the plan deletes {} on purpose", few(objects))
}

pub fn endangered(object: ObjectRef) -> Problem {
    Problem::about(object, "this run is not known to have made it, and the uninstall would delete it or stop it")
}

pub fn still_there(samples: &[ObjectRef]) -> Failure {
    Failure::new(Exit::NotDone, Problem::new(format!("{} did not go when deleted", few(samples))))
}

pub fn cleaning_up(names: &Names) -> String {
    format!("removing the release {} in {}, and all else that this run has made", names.release, names.namespace)
}

pub fn spared(container: ObjectRef, content: &ObjectRef) -> Problem {
    let why = match records::release_of(&content.name).zip(content.namespace.as_ref()) {
        Some((release, namespace)) => format!("the release {namespace}/{release} has it too"),
        None => format!("it holds {content}, which this run is not known to have made"),
    };
    left(container, &why)
}

pub fn left(object: ObjectRef, why: &str) -> Problem {
    Problem::about(object, format!("left: {why}"))
}

pub fn unproven(what: &str) -> String {
    format!("left {what}: it is new, but nothing proves that this run made it")
}

pub fn unswept(names: &Names) -> Problem {
    let Names { release, namespace, .. } = names;
    Problem::new(format!("left: perhaps the release {release}, the namespace {namespace}, the samples and the CRDs"))
}

//! The commands that lead on from a run that has failed.

use super::{closing, evidence::Evidence, finalizers, journal::Journal, request::Uninstall, stages, words};
use crate::{
    helm::release::Release,
    report::{Failure, NextStep, ObjectRef, shell},
};

pub async fn after(
    request: &Uninstall<'_>,
    evidence: Option<&Evidence>,
    journal: &Journal,
    failure: &Failure,
) -> Vec<NextStep> {
    let cluster = request.cluster;
    let namespace = cluster.default_namespace();
    if matches!(Journal::read(cluster, request.name).await, Ok(None))
        && matches!(Release::find(cluster, request.name).await, Ok(None))
    {
        return closing::commands(cluster, journal).await;
    }
    let step = |to: &str, program, arguments: &[&str]| NextStep {
        to: to.into(),
        command: cluster.commands().spell(program, arguments),
    };
    let held = failure.problems.first().and_then(|problem| problem.object.as_ref());
    let mut steps = vec![match held.filter(|_| failure.stage.is_some()).map(ObjectRef::arguments) {
        Some(object) => step(
            words::SEE_WHY_HELD,
            "bookend",
            &Vec::from_iter(["why"].into_iter().chain(object.iter().map(String::as_str))),
        ),
        None => step(words::SEE_WHY, "bookend", &["why", "--release", request.name, "-n", namespace]),
    }];
    let waited_for_it = failure.stage.as_deref().is_some_and(stages::waits_for_the_operator)
        && !evidence.zip(held).is_some_and(|(evidence, held)| finalizers::has_only_others(evidence, held));
    for workload in evidence.into_iter().filter(|_| waited_for_it).flat_map(Evidence::controllers) {
        let (address, home) = (format!("{}/{}", workload.resource, workload.name), workload.namespace.as_deref());
        let arguments = ["scale", &address, "--replicas=0", "-n", home.unwrap_or(namespace)];
        steps.push(step(words::STOP_THE_OPERATOR, "kubectl", &arguments));
    }
    let mut again = vec!["uninstall", request.name, "-n", namespace];
    again.extend([("--purge", request.purge), ("--unlock", request.unlock)].iter().filter(|it| it.1).map(|it| it.0));
    let mut again = step(words::TRY_AGAIN, "bookend", &again);
    // They end in what goes to Helm, so they come after the connection's flags.
    again.command = format!("{} {}", again.command, shell(request.helm.flags())).trim_end().to_owned();
    steps.push(again);
    steps
}

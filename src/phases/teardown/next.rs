//! The commands that a teardown ends with when it is not done.

use crate::{
    phases::{
        Context, Options,
        skip::{Skipped, skipping},
    },
    plan::names::SKIP_ANNOTATION,
    report::{Exit, NextStep, Report},
};

/// `revision` is that of the Helm release, if there is one for Helm's commands to act on.
pub(super) fn steps(
    cx: &Context,
    options: &Options,
    revision: Option<&str>,
    report: &Report,
    skipped: &Skipped,
    has_begun: bool,
) -> Vec<NextStep> {
    let (Context { launch, plan, .. }, summary, given) = (cx, &report.summary, options.skip.join(","));
    if summary.outcome == Exit::Done {
        return Vec::new();
    }
    let mut steps: Vec<_> = launch.explain(report).filter(|_| summary.outcome != Exit::Refused).into_iter().collect();
    let skip = summary.stage.as_deref().map(|stage| (skipping(stage, &plan.teardown.guards()), skipped.and(stage)));
    let Some(release) = launch.release.as_deref() else {
        steps.push(launch.with_plan("try again", &options.again("teardown", &given)));
        steps.extend(skip.map(|(to, list)| launch.with_plan(to, &options.again("teardown", &list))));
        steps.extend(has_begun.then(|| launch.with_plan("undo what was stopped and disarmed", &["install"])));
        return steps;
    };
    // Helm goes on to remove the release, and the plan with it.
    if summary.exit_code == 0 {
        return steps;
    }
    steps.extend(revision.map(|_| launch.command("try again", "helm", &["uninstall", release])));
    let to = if revision.is_some() { "try again from here, with your own rights" } else { "try again" };
    steps.push(launch.with_plan(to, &options.again("teardown", &given)));
    if let Some((to, list)) = skip {
        let (name, annotation) = (plan.config_map_name(), format!("{SKIP_ANNOTATION}={list}"));
        steps.push(launch.command(
            format!("{to} on the next try"),
            "kubectl",
            &["annotate", "--overwrite", "configmap", &name, &annotation],
        ));
    }
    match revision {
        // Even a refusal leaves the release `uninstalling`, which only a rollback ends.
        Some(revision) => steps.push(launch.command("get the release back", "helm", &["rollback", release, revision])),
        None => steps.extend(has_begun.then(|| launch.with_plan("undo what was stopped and disarmed", &["install"]))),
    }
    steps
}

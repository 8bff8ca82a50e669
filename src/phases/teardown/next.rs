//! The commands that a teardown ends with when it is not done.

use super::Course;
use crate::{
    lifecycle::Context,
    plan::{GUARDS, names::SKIP_ANNOTATION},
    report::{Exit, NextStep, Report},
};

pub(super) fn steps(cx: &Context, report: &Report, course: &Course) -> Vec<NextStep> {
    let summary = &report.summary;
    if summary.outcome == Exit::Done {
        return Vec::new();
    }
    let mut steps: Vec<_> =
        cx.step_to_explain(report).filter(|_| summary.outcome != Exit::Refused).into_iter().collect();
    let skip = summary.stage.as_deref().map(|stage| {
        (
            if stage == GUARDS { "skip the guards".to_owned() } else { format!("skip the stage {stage}") },
            course.skipped.and(stage),
        )
    });
    let Some(release) = cx.launch.release.as_deref() else {
        steps.push(cx.step_with_plan("try again", &["teardown"]));
        steps.extend(skip.map(|(to, list)| cx.step_with_plan(to, &["teardown", "--skip", &list])));
        steps.extend(course.begun.then(|| cx.step_with_plan("undo what was stopped and disarmed", &["install"])));
        return steps;
    };
    // Helm goes on to remove the release, and the plan with it.
    if summary.exit_code == 0 {
        return steps;
    }
    let revision = cx.launch.revision.as_deref();
    steps.extend(revision.map(|_| cx.step("try again", "helm", &["uninstall", release])));
    let to = if revision.is_some() { "try again from here, with your own rights" } else { "try again" };
    steps.push(cx.step_with_plan(to, &["teardown"]));
    if let Some((to, list)) = skip {
        let (name, annotation) = (cx.plan.config_map_name(), format!("{SKIP_ANNOTATION}={list}"));
        steps.push(cx.step(
            format!("{to} on the next try"),
            "kubectl",
            &["annotate", "--overwrite", "configmap", &name, &annotation],
        ));
    }
    match revision {
        // Even a refusal leaves the release `uninstalling`, which only a rollback ends.
        Some(revision) => steps.extend([
            cx.step("get the release back with Helm 3", "helm", &["rollback", release, revision]),
            cx.step("get the release back with Helm 4", "helm", &["rollback", release, revision, "--force-conflicts"]),
        ]),
        None => {
            steps.extend(course.begun.then(|| cx.step_with_plan("undo what was stopped and disarmed", &["install"])))
        }
    }
    steps
}

//! The commands that a teardown ends with when it is not done. All of it is pure.

use crate::{
    helm::ways::Way,
    phases::{
        Launch, Options,
        skip::{Skipped, skipping},
    },
    plan::{Plan, names::SKIP_ANNOTATION},
    report::{Exit, NextStep, Report},
};

/// How a teardown has ended.
pub struct Ending<'a> {
    pub report: &'a Report,
    pub skipped: &'a Skipped,
    /// That of the Helm release, if there is one for Helm's commands to act on.
    pub revision: Option<&'a str>,
    /// Whether something may have been changed.
    pub has_begun: bool,
}

pub fn steps(launch: &Launch, plan: &Plan, options: &Options, ending: &Ending<'_>) -> Vec<NextStep> {
    let Ending { report, skipped, revision, has_begun } = *ending;
    let summary = &report.summary;
    let mut steps = Vec::new();
    match summary.outcome {
        Exit::Done => return steps,
        Exit::Refused => {}
        _ => steps.extend(launch.explain(report)),
    }
    let again = |to: &str, skip: &str| launch.with_plan(to, &options.again("teardown", skip));
    let undo = || launch.with_plan("undo what was stopped and disarmed", &["install"]);
    let given = options.skip.join(",");
    let skip = summary.stage.as_deref().map(|stage| (skipping(stage, &plan.teardown.guards()), skipped.and(stage)));
    let Some(release) = launch.release.as_deref() else {
        steps.push(again("try again", &given));
        if let Some((to, list)) = skip {
            steps.push(again(&to, &list));
        }
        if has_begun {
            steps.push(undo());
        }
        return steps;
    };
    // Helm goes on to remove the release, and the plan with it.
    if summary.exit_code == 0 {
        return steps;
    }
    if revision.is_some() {
        steps.push(Way::uninstall_again(release, &launch.namespace).spelled(&launch.commands));
        steps.push(again("try again from here, with your own rights", &given));
    } else {
        steps.push(again("try again", &given));
    }
    if let Some((to, list)) = skip {
        let annotation = format!("{SKIP_ANNOTATION}={list}");
        let arguments = ["annotate", "--overwrite", "configmap", &plan.config_map_name(), &annotation];
        steps.push(launch.command(format!("{to} on the next try"), "kubectl", &arguments));
    }
    match revision {
        Some(revision) => {
            steps.push(Way::call_off_uninstall(release, &launch.namespace, revision).spelled(&launch.commands))
        }
        None if has_begun => steps.push(undo()),
        None => {}
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commands(release: Option<&str>, revision: Option<&str>, report: &Report, has_begun: bool) -> Vec<String> {
        let ending = Ending { report, skipped: &Skipped::default(), revision, has_begun };
        let steps = steps(&Launch::example(release), &Plan::example("{}"), &Options::default(), &ending);
        steps.into_iter().map(|step| step.command.replace(" -n ops", "").replace('\'', "")).collect()
    }

    #[test]
    fn the_commands_fit_whoever_installed_the_plan() {
        let failed = Report::example("teardown", Exit::NotDone, Some("s"));
        let annotate = "kubectl annotate --overwrite configmap acme-bookend-plan bookend.dev/skip=s";
        let by_file = ["bookend teardown --plan plan.yaml", "bookend teardown --skip s --plan plan.yaml"];
        for (scene, release, revision, has_begun, expected) in [
            ("a file", None, None, false, by_file.to_vec()),
            ("a file, midway", None, None, true, [&by_file[..], &["bookend install --plan plan.yaml"]].concat()),
            (
                "Helm",
                Some("r"),
                Some("3"),
                true,
                vec!["helm uninstall r", "bookend teardown --release r", annotate, "helm rollback r 3"],
            ),
            (
                "Argo CD",
                Some("r"),
                None,
                true,
                vec!["bookend teardown --release r", annotate, "bookend install --release r"],
            ),
        ] {
            assert_eq!(commands(release, revision, &failed, has_begun), expected, "{scene}");
        }
    }

    #[test]
    fn there_are_none_once_it_is_done_or_helm_goes_on_to_remove_the_plan() {
        let done = Report::example("teardown", Exit::Done, None);
        let mut forgiven = Report::example("teardown", Exit::NotDone, Some("s"));
        forgiven.summary.exit_code = 0;
        assert_eq!(commands(None, None, &done, true), [""; 0]);
        assert_eq!(commands(Some("r"), Some("3"), &forgiven, true), [""; 0]);
    }
}

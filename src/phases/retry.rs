//! How to try a `prepare` or an `install` again, and how to get past what stopped it. All of it is pure.

use super::{Launch, Options, skip::skipping};
use crate::{
    helm::ways,
    plan::Guards,
    report::{Exit, NextStep, Summary},
};

pub fn steps(launch: &Launch, options: &Options, summary: &Summary, guards: &Guards<'_>) -> Vec<NextStep> {
    if matches!(summary.outcome, Exit::Done | Exit::BadInput) {
        return Vec::new();
    }
    let command = summary.command;
    let is_in_job = options.job.is_some();
    let again = launch.with_plan("try again", &options.again(command, &options.skip.join(",")));
    let Some(stage) = summary.stage.as_deref() else {
        // The plan in the cluster is still the old revision's, so no command could repeat this `prepare`.
        return if is_in_job && command == "prepare" { Vec::new() } else { vec![again] };
    };
    let to = skipping(stage, guards);
    let list = options.skip.iter().map(String::as_str).chain([stage]).collect::<Vec<_>>().join(",");
    if is_in_job {
        vec![ways::skip_flag(&to, command, &list)]
    } else {
        vec![again, launch.with_plan(to, &options.again(command, &list))]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Report;

    #[test]
    fn a_hook_gets_a_helm_value_and_a_person_gets_commands() {
        let again = "bookend install --timeout 1m --skip a --plan plan.yaml -n ops";
        let past = "bookend install --timeout 1m --skip 'a,s' --plan plan.yaml -n ops";
        for (command, job, exit, stage, expected) in [
            ("install", None, Exit::NotDone, Some("s"), vec![again, past]),
            ("install", None, Exit::NoAccess, None, vec![again]),
            ("install", Some("j"), Exit::NotDone, None, vec![again]),
            ("prepare", Some("j"), Exit::Refused, Some("s"), vec!["--set 'bookend.prepare.skip={a,s}'"]),
            ("prepare", Some("j"), Exit::NotDone, None, vec![]),
            ("install", None, Exit::BadInput, Some("s"), vec![]),
            ("install", None, Exit::Done, None, vec![]),
        ] {
            let options = Options {
                job: job.map(str::to_owned),
                skip: vec!["a".into()],
                flags: vec!["--timeout".into(), "1m".into()],
                ..Options::default()
            };
            let summary = Report::example(command, exit, stage).summary;
            let steps = steps(&Launch::example(None), &options, &summary, &Guards::default());
            assert_eq!(Vec::from_iter(steps.iter().map(|step| &step.command)), expected, "{command} {job:?} {exit:?}");
        }
    }
}

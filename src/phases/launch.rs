//! How bookend was started, which is what it takes to print a command that does the same.

use crate::{
    cluster::Commands,
    report::{NextStep, Report, shell},
};

#[derive(Clone)]
pub struct Launch {
    /// The Helm release, where a chart manages the plan.
    pub release: Option<String>,
    pub revision: Option<String>,
    /// The plan's namespace.
    pub namespace: String,
    /// The flags that find this plan again.
    pub plan_flags: Vec<String>,
    pub commands: Commands,
}

impl Launch {
    /// Whether this run may be of that Helm revision. A run by hand has none, and stands in for any.
    pub fn may_be_revision(&self, revision: Option<&str>) -> bool {
        self.revision.as_deref().zip(revision).is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// `program` with `arguments`, aimed at this cluster and the plan's namespace.
    pub fn command(&self, to: impl Into<String>, program: &str, arguments: &[&str]) -> NextStep {
        let namespace = if arguments.contains(&"-n") { &[][..] } else { &["-n", &self.namespace] };
        NextStep { to: to.into(), command: self.commands.spell(program, &[arguments, namespace].concat()) }
    }

    /// A bookend command on this same plan.
    pub fn with_plan(&self, to: impl Into<String>, arguments: &[&str]) -> NextStep {
        let flags = self.plan_flags.iter().map(String::as_str);
        self.command(to, "bookend", &arguments.iter().copied().chain(flags).collect::<Vec<_>>())
    }

    /// A bookend command that carries `plan`, since the release's copy may be gone by the time it is read.
    pub fn carrying(&self, to: impl Into<String>, plan: &serde_json::Value, arguments: &[&str]) -> NextStep {
        let release: String =
            self.release.iter().map(|release| format!("BOOKEND_RELEASE={} ", shell([release]))).collect();
        let step = self.command(to, "bookend", arguments);
        NextStep { command: format!("{release}BOOKEND_PLAN={} {}", shell([plan.to_string()]), step.command), ..step }
    }

    /// The command that looks into the first object of a failed run.
    pub fn explain(&self, report: &Report) -> Option<NextStep> {
        let arguments = report.first_problem()?.object.as_ref()?.arguments();
        let arguments: Vec<_> = std::iter::once("why").chain(arguments.iter().map(String::as_str)).collect();
        Some(self.command("see what holds it", "bookend", &arguments))
    }
}

#[cfg(test)]
impl Launch {
    /// A run in the namespace `ops`, of the plan of `release` or else of a file.
    pub fn example(release: Option<&str>) -> Self {
        let flags = release.map_or(["--plan", "plan.yaml"], |release| ["--release", release]);
        Self {
            release: release.map(str::to_owned),
            revision: None,
            namespace: "ops".into(),
            plan_flags: flags.map(str::to_owned).into(),
            commands: Commands::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_of_another_revision_only_if_both_are_known_and_differ() {
        for (ours, theirs, expected) in [
            (Some("2"), Some("2"), true),
            (Some("2"), Some("3"), false),
            (None, Some("3"), true),
            (Some("2"), None, true),
        ] {
            let launch = Launch { revision: ours.map(str::to_owned), ..Launch::example(None) };
            assert_eq!(launch.may_be_revision(theirs), expected, "{ours:?} and {theirs:?}");
        }
    }

    #[test]
    fn a_command_gets_the_plans_namespace_unless_it_names_one() {
        let command = |arguments: &[&str]| Launch::example(None).command("", "kubectl", arguments).command;
        assert_eq!(command(&["get", "pods"]), "kubectl get pods -n ops");
        assert_eq!(command(&["get", "pods", "-n", "team"]), "kubectl get pods -n team");
    }
}

//! The commands that take a release on from an unfinished operation. Nothing here talks to the cluster.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::release;
use crate::{
    cluster::{Commands, Object},
    plan,
    report::{NextStep, shell},
};

#[derive(Debug, PartialEq)]
pub struct Way {
    /// Completes "To ...".
    to: String,
    program: String,
    arguments: Vec<String>,
}

impl Way {
    fn helm(to: &str, arguments: &[&str], namespace: &str) -> Self {
        let arguments = [arguments, &["-n", namespace]].concat().into_iter().map(String::from).collect();
        Self { to: to.to_owned(), program: "helm".into(), arguments }
    }

    pub fn uninstall_again(release: &str, namespace: &str) -> Self {
        Self::helm("try again", &["uninstall", release], namespace)
    }

    /// Even a refused uninstall leaves the release `uninstalling`, which only a rollback to its own revision ends.
    pub fn call_off_uninstall(release: &str, namespace: &str, revision: &str) -> Self {
        Self::helm("get the release back", &["rollback", release, revision], namespace)
    }

    /// `bookend uninstall`, for a release in this `status`. One that Helm has removed has none.
    pub fn bookend_uninstall(to: &str, release: &str, namespace: &str, status: &str) -> Self {
        let arguments = ["uninstall", release, "-n", namespace].map(String::from).into();
        let mut way = Self { to: to.to_owned(), program: "bookend".into(), arguments };
        if status.starts_with("pending") {
            way.to.push_str(", once you are sure that no Helm is working on it");
            way.arguments.push("--unlock".into());
        }
        way
    }

    /// The same, for a run of it that has begun, which goes on only with the `purge` that it had.
    pub fn resume_uninstall(release: &str, namespace: &str, status: &str, purge: bool) -> Self {
        let to = format!("finish the `bookend uninstall` of {release}, unless it is still running");
        let mut way = Self::bookend_uninstall(&to, release, namespace, status);
        if purge {
            way.arguments.push("--purge".into());
        }
        way
    }

    pub fn is_bookend_uninstall(&self) -> bool {
        self.program == "bookend" && self.arguments.first().is_some_and(|command| command == "uninstall")
    }

    pub fn spelled(self, commands: &Commands) -> NextStep {
        NextStep { command: commands.spell(&self.program, &self.arguments), to: self.to }
    }
}

/// The flag with which Helm has the chart's `hook` skip the stages and guards of `list`. `to` says what for.
pub fn skip_flag(to: &str, hook: &str, list: &str) -> NextStep {
    let command = shell(["--set", &format!("bookend.{hook}.skip={{{list}}}")]);
    NextStep { to: format!("{to}, add this to the Helm command"), command }
}

/// A kind as a manifest has it. Helm fails unless it is served at this very version.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WrittenKind {
    pub api_version: String,
    pub kind: String,
}

/// The kinds that Helm has to find before it can act on a release.
#[derive(Default)]
pub struct NeededKinds {
    /// For an upgrade, a rollback or an uninstall.
    pub always: BTreeSet<WrittenKind>,
    /// Those of the delete hooks.
    pub to_uninstall: BTreeSet<WrittenKind>,
}

impl NeededKinds {
    /// Takes the whole record of a revision.
    pub fn of(record: &Object) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Stored {
            manifest: String,
            events: Option<Vec<String>>,
            /// A hook is stored as a manifest with events.
            hooks: Option<Vec<Stored>>,
        }
        let stored: Stored = release::open(record).unwrap_or_default();
        let is_for_delete = |hook: &&Stored| hook.events.iter().flatten().any(|event| event.ends_with("-delete"));
        let hooks = stored.hooks.iter().flatten().filter(is_for_delete);
        Self { always: kinds_in(&stored.manifest), to_uninstall: hooks.flat_map(|it| kinds_in(&it.manifest)).collect() }
    }
}

fn kinds_in(manifest: &str) -> BTreeSet<WrittenKind> {
    let mut objects: Vec<_> = manifest.split("\n---").flat_map(|it| plan::values(it).unwrap_or_default()).collect();
    let mut kinds = BTreeSet::new();
    while let Some(object) = objects.pop() {
        let Ok(written) = WrittenKind::deserialize(&object) else { continue };
        if written.kind.ends_with("List")
            && let Some(items) = object.get("items")
        {
            objects.extend(items.as_array().into_iter().flatten().cloned());
        } else {
            kinds.insert(written);
        }
    }
    kinds
}

/// What stands between Helm and the end of an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    None,
    Hook,
    /// bookend's own teardown hook cannot pull its image.
    TeardownImage,
    /// A delete hook has a kind that is not served.
    UnservedHook,
    /// The manifest has one, so that every command of Helm's fails.
    UnservedManifest,
}

pub struct Situation<'a> {
    pub release: &'a str,
    /// The one that it is installed to.
    pub namespace: &'a str,
    /// The one that has its records, and in which alone Helm's commands find it.
    pub storage_namespace: &'a str,
    pub status: &'a str,
    pub revision: u64,
    /// The last earlier revision that was deployed.
    pub last_good: Option<u64>,
    pub obstacle: Obstacle,
}

impl Situation<'_> {
    /// Returns the ways that can work. `reported` are those of bookend's own hook.
    pub fn ways(&self, reported: Vec<Way>) -> Vec<Way> {
        let uninstall = |to| Way::bookend_uninstall(to, self.release, self.storage_namespace, self.status);
        let mut ways = self.helms_ways(reported);
        match self.obstacle {
            Obstacle::UnservedManifest => ways = vec![uninstall("remove the release")],
            Obstacle::UnservedHook => {
                ways.retain(|way| {
                    *way.arguments != Way::uninstall_again(self.release, self.storage_namespace).arguments
                });
                ways.insert(0, uninstall("remove the release"));
            }
            Obstacle::TeardownImage => ways.insert(0, uninstall("uninstall with the plan run from this machine")),
            // It would run the same hook again.
            Obstacle::Hook if self.status == "uninstalling" => {}
            Obstacle::Hook | Obstacle::None => {
                let is_unfinished = self.status == "failed" || self.status.starts_with("pending");
                if self.status == "uninstalling" || (is_unfinished && self.last_good.is_none()) {
                    ways.push(uninstall("remove it, and leave nothing of its operator stuck"));
                }
            }
        }
        ways
    }

    /// Returns the ways that bookend's own hook `reported`, and then those that Helm offers any release.
    fn helms_ways(&self, mut reported: Vec<Way>) -> Vec<Way> {
        let helm = |to: &str, verb: &str, rest: &[&str]| {
            Way::helm(to, &[&[verb, self.release], rest].concat(), self.storage_namespace)
        };
        let rollback = |to: &str, revision: u64| helm(to, "rollback", &[&revision.to_string()]);
        let mut ways = Vec::new();
        match (self.status, self.last_good) {
            ("uninstalling", _) => {
                ways.push(Way::uninstall_again(self.release, self.storage_namespace));
                ways.push(Way::call_off_uninstall(self.release, self.storage_namespace, &self.revision.to_string()));
                let to = "uninstall with no hooks, and so without their clean-up";
                if self.obstacle != Obstacle::None {
                    ways.push(helm(to, "uninstall", &["--no-hooks"]));
                }
            }
            ("deployed" | "superseded", _) => return ways,
            (status, last_good) => {
                // Helm refuses to upgrade a release that is pending.
                if status == "failed" {
                    ways.push(helm("try again, with your chart and values", "upgrade", &["CHART"]));
                }
                match last_good {
                    Some(revision) => ways.push(rollback("go back to the last good revision", revision)),
                    None => ways.push(helm("remove it, and install it afresh", "uninstall", &[])),
                }
            }
        }
        // A hook knows only the namespace that it runs in.
        for way in reported.iter_mut().filter(|way| way.program == "helm") {
            if let [.., flag, namespace] = &mut way.arguments[..]
                && flag == "-n"
                && namespace == self.namespace
            {
                *namespace = self.storage_namespace.to_owned();
            }
        }
        ways.retain(|way| reported.iter().all(|known| known.arguments != way.arguments));
        reported.extend(ways);
        reported
    }
}

/// Splits bookend's closing report into its findings and the commands that it ends with.
///
/// This reads back the layout of `Report::text`, and a test holds the two together. The pod's termination
/// message is the only channel: a hook that refuses may have no record to write to, and the hook may be of
/// an earlier bookend. A line that does not have that layout stays among the findings, so none is lost.
pub fn split_report(report: &str) -> (Vec<String>, Vec<Way>) {
    let mut findings = Vec::new();
    let mut ways = Vec::new();
    let mut lines = report.lines().peekable();
    while let Some(line) = lines.next() {
        match lines.peek().and_then(|command| way_of(line, command)) {
            Some(way) => {
                ways.push(way);
                lines.next();
            }
            None => findings.push(line.to_owned()),
        }
    }
    (findings, ways)
}

/// The command is split and quoted again, so that a pod cannot make it more than one command.
fn way_of(heading: &str, command: &str) -> Option<Way> {
    let to = heading.strip_prefix("To ")?.strip_suffix(':')?.to_owned();
    let mut words = shlex::split(command)?.into_iter();
    let program = words.next().filter(|program| ["bookend", "helm", "kubectl"].contains(&program.as_str()))?;
    Some(Way { to, program, arguments: words.collect() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Exit, Report};

    fn commands(status: &str, last_good: Option<u64>, report: &str) -> Vec<String> {
        commands_with(Obstacle::Hook, status, last_good, report)
    }

    fn commands_with(obstacle: Obstacle, status: &str, last_good: Option<u64>, report: &str) -> Vec<String> {
        let situation = Situation {
            release: "r",
            namespace: "n",
            storage_namespace: "n",
            status,
            revision: 3,
            last_good,
            obstacle,
        };
        let commands = Commands::default();
        let ways = situation.ways(split_report(report).1).into_iter();
        ways.map(|way| way.spelled(&commands).command.replace(" -n n", "")).collect()
    }

    #[test]
    fn only_commands_that_helm_accepts_in_that_status_are_offered() {
        assert_eq!(commands("pending-install", None, ""), ["helm uninstall r", "bookend uninstall r --unlock"]);
        assert_eq!(commands("pending-upgrade", Some(1), ""), ["helm rollback r 1"]);
        assert_eq!(commands("failed", None, ""), ["helm upgrade r CHART", "helm uninstall r", "bookend uninstall r"]);
        assert!(commands("deployed", Some(2), "").is_empty());
    }

    #[test]
    fn bookend_uninstall_is_offered_where_it_gets_past_the_obstacle() {
        let uninstalling = |obstacle| commands_with(obstacle, "uninstalling", None, "");
        let (back, no_hooks) = ("helm rollback r 3", "helm uninstall r --no-hooks");
        assert_eq!(uninstalling(Obstacle::Hook), ["helm uninstall r", back, no_hooks]);
        assert_eq!(uninstalling(Obstacle::TeardownImage), ["bookend uninstall r", "helm uninstall r", back, no_hooks]);
        assert_eq!(uninstalling(Obstacle::UnservedHook), ["bookend uninstall r", back, no_hooks]);
        let unserved = |status| commands_with(Obstacle::UnservedManifest, status, Some(1), "");
        assert_eq!(unserved("deployed"), ["bookend uninstall r"]);
        assert_eq!(unserved("pending-upgrade"), ["bookend uninstall r --unlock"]);
    }

    #[test]
    fn the_kinds_of_a_manifest_include_those_in_a_list() {
        let manifest = "---\n{apiVersion: v1, kind: List, items: [{apiVersion: x/v1, kind: A}]}\n---\nkind: [\n---\n\
            {apiVersion: x/v2, kind: AllowList}\n---\n{apiVersion: v1, kind: List, items: null}";
        assert_eq!(Vec::from_iter(kinds_in(manifest).into_iter().map(|it| it.kind)), ["A", "AllowList"]);
    }

    #[test]
    fn the_steps_that_a_hook_reports_are_read_back_as_they_were() {
        let steps = [("try again", "helm uninstall r -n n"), ("skip it: once", "kubectl annotate x 'a=b c'")];
        let mut report = Report::example("teardown", Exit::Refused, None);
        report.summary.next = steps.map(|(to, command)| NextStep { to: to.into(), command: command.into() }).into();
        let (findings, ways) = split_report(&report.text());
        let read: Vec<_> = ways.into_iter().map(|way| way.spelled(&Commands::default())).collect();
        assert_eq!(findings, [report.summary.to_string()]);
        assert_eq!(Vec::from_iter(read.iter().map(|step| (&*step.to, &*step.command))), steps);
    }

    #[test]
    fn only_helm_is_sent_to_the_namespace_that_stores_the_release() {
        let situation = Situation {
            release: "r",
            namespace: "n",
            storage_namespace: "flux",
            status: "uninstalling",
            revision: 3,
            last_good: None,
            obstacle: Obstacle::None,
        };
        let report = "To skip:\n  kubectl annotate x -n n\nTo try again:\n  helm uninstall r -n n\n";
        let ways = situation.ways(split_report(report).1).into_iter();
        assert_eq!(
            Vec::from_iter(ways.map(|way| way.spelled(&Commands::default()).command)),
            [
                "kubectl annotate x -n n",
                "helm uninstall r -n flux",
                "helm rollback r 3 -n flux",
                "bookend uninstall r -n flux"
            ]
        );
    }

    #[test]
    fn the_commands_of_a_report_come_first_and_are_not_repeated() {
        let report =
            "refused\nTo skip:\n  kubectl annotate x\nTo try again:\n  helm uninstall r -n n\nTo win:\n  curl x\n";
        assert_eq!(split_report(report).0, ["refused", "To win:", "  curl x"]);
        assert_eq!(
            commands("uninstalling", None, report)[..3],
            ["kubectl annotate x", "helm uninstall r", "helm rollback r 3"]
        );
    }
}

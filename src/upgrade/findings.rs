//! What a check has found: what stands in the way, what has to be done first, and what it could not tell.

use std::collections::{BTreeMap, BTreeSet};

use crate::report::{Event, Exit, Failure, ObjectRef, Outcome, Problem, Reporter, Unseen, words::few};

/// One CRD names this many of its objects, so that it cannot crowd out the other findings.
const OBJECTS_NAMED: usize = 10;

/// The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Data would be lost.
    Loss,
    /// Helm would fail, and might leave the release half upgraded.
    Failure,
    /// Helm would not begin.
    Obstacle,
}

/// A command that clears a refusal.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    Kubectl {
        to: String,
        arguments: Vec<String>,
    },
    /// The same upgrade, with one more flag of bookend's.
    Flag {
        to: &'static str,
        flag: &'static str,
    },
    /// The same upgrade, with one more flag of Helm's.
    HelmFlag {
        to: &'static str,
        flag: &'static str,
    },
}

impl Remedy {
    pub fn kubectl(to: String, verb: &str, object: &ObjectRef, more: &[&str]) -> Self {
        let more = more.iter().map(|word| (*word).to_owned());
        Self::Kubectl { to, arguments: [verb.to_owned()].into_iter().chain(object.arguments()).chain(more).collect() }
    }
}

#[derive(Default)]
pub struct Findings {
    refusals: Vec<(Severity, Failure)>,
    pub remedies: BTreeSet<Remedy>,
    /// What could not be checked, by the reason.
    unchecked: BTreeMap<String, Vec<String>>,
    /// The objects that Helm has to be told to keep, each with the reason.
    pub keep: BTreeMap<ObjectRef, String>,
    /// What Helm deletes all the same.
    pub deleted: Vec<ObjectRef>,
    /// The CRDs whose objects have to be migrated, each with the versions that it drops.
    pub migrate: BTreeMap<String, String>,
}

impl Findings {
    pub fn refuse(&mut self, severity: Severity, problem: Problem) {
        self.refusals.push((severity, Failure::new(Exit::Refused, problem)));
    }

    /// Takes the verdict of another check.
    pub fn add(&mut self, severity: Severity, mut failure: Failure) {
        let unnamed = failure.count().saturating_sub(OBJECTS_NAMED);
        if let Some(last) = failure.problems.get(OBJECTS_NAMED).cloned() {
            let kind = last.object.map_or("objects".into(), |object| object.resource.to_string());
            failure.problems.truncate(OBJECTS_NAMED);
            failure
                .problems
                .push(Problem { advice: last.advice, ..Problem::new(format!("and {unnamed} more {kind}")) });
            failure.unlisted = unnamed - 1;
        }
        // Nothing has been changed, whatever it was that failed.
        if failure.exit == Exit::NotDone {
            failure.exit = Exit::Refused;
        }
        self.refusals.push((severity, failure));
    }

    pub fn could_not_check(&mut self, what: impl ToString, why: impl Into<String>) {
        self.unchecked.entry(why.into()).or_default().push(what.to_string());
    }

    pub fn merge(&mut self, other: Self) {
        self.refusals.extend(other.refusals);
        self.remedies.extend(other.remedies);
        self.keep.extend(other.keep);
        self.deleted.extend(other.deleted);
        self.migrate.extend(other.migrate);
        for (why, what) in other.unchecked {
            self.unchecked.entry(why).or_default().extend(what);
        }
    }

    pub fn report_unchecked(&self, reporter: &Reporter) {
        for (why, what) in &self.unchecked {
            let message = format!("could not check {}, since {why}", few(what));
            reporter.emit(Event::Unseen(Unseen { message, operations: what.clone() }));
        }
    }

    /// Every refusal, the worst first.
    pub fn verdict(&self) -> Outcome {
        let mut refusals = self.refusals.clone();
        refusals.sort_by_key(|(severity, _)| *severity);
        Failure::gather(refusals.into_iter().map(|(_, failure)| Err(failure)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_comes_first_and_many_objects_hide_no_other_refusal() {
        let mut losses = Failure::none(Exit::Refused);
        (0..500).for_each(|number| losses.push(Problem::new(format!("loss {number}"))));
        let mut findings = Findings::default();
        findings.refuse(Severity::Obstacle, Problem::new("pending"));
        findings.add(Severity::Loss, losses);
        let verdict = findings.verdict().unwrap_err();
        let messages: Vec<_> = verdict.problems.iter().map(|problem| problem.message.as_str()).collect();
        assert_eq!((messages[0], &messages[10..]), ("loss 0", &["and 490 more objects", "pending"][..]));
        assert_eq!(verdict.count(), 501);
    }
}

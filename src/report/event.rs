//! The events. Their JSON form is a public interface: add to it, and change nothing.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use super::{Exit, ObjectRef, Problem};
use crate::plan::{Mode, Verb};

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Started {
        command: &'static str,
        plan: String,
        namespace: String,
        context: String,
        dry_run: bool,
    },
    StageStarted {
        stage: String,
        verb: Verb,
        selects: Vec<String>,
    },
    StageSkipped {
        stage: String,
        /// It is there where the stage's own `skipIf` or `skipUnless` decided.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    StageDone {
        stage: String,
        changed: u64,
        seconds: f64,
    },
    /// A step of `test` begins.
    StepStarted {
        step: &'static str,
    },
    Step(super::Step),
    /// Something was done to an object, or would be in a dry run.
    Object {
        action: Action,
        object: ObjectRef,
        #[serde(skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        dry_run: bool,
    },
    Progress {
        done: u64,
        total: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        waiting_for: Option<String>,
    },
    Note {
        message: String,
    },
    Warning {
        message: String,
    },
    Problem(Problem),
    Permission {
        mode: Mode,
        verb: &'static str,
        resource: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<String>,
    },
    Finding(Finding),
    Difference(super::Difference),
    Unseen(Unseen),
    Advice(Advice),
    /// A plan that was asked for, as YAML.
    Plan {
        text: String,
    },
    /// A file of a chart was changed by `draft --write`.
    Edit {
        file: String,
        diff: String,
    },
    /// The last event of every run.
    Summary(Summary),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Created,
    Adopted,
    Updated,
    Restored,
    Deleted,
    Forced,
    Released,
    Stopped,
    Disarmed,
    Patched,
    Stripped,
    Migrated,
    /// A default was deleted and created again.
    Replaced,
    /// A parent was given the finalizer.
    Protected,
    /// A config hash was written.
    Touched,
    /// A new certificate took the place of the one in use.
    Renewed,
    /// Only in a dry run: a stage would wait for the object.
    Awaited,
}

impl Action {
    pub fn infinitive(self) -> &'static str {
        match self {
            Self::Created => "create",
            Self::Adopted => "adopt",
            Self::Updated => "update",
            Self::Restored => "restore",
            Self::Deleted => "delete",
            Self::Forced => "force",
            Self::Released => "release",
            Self::Stopped => "stop",
            Self::Disarmed => "disarm",
            Self::Patched => "patch",
            Self::Stripped => "strip",
            Self::Migrated => "migrate",
            Self::Replaced => "replace",
            Self::Protected => "protect",
            Self::Touched => "touch",
            Self::Renewed => "renew",
            Self::Awaited => "wait for",
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A line of the tree that `why` prints. It is under the last one before it that is less deep.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub depth: usize,
    pub message: String,
    /// Further lines, such as the end of a log.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// `cause`, and the fields that go with it.
    #[serde(flatten)]
    pub facts: serde_json::Value,
    /// The lines that lead up to it on a terminal.
    #[serde(skip)]
    pub branch: String,
    /// What stands before each of its details on a terminal.
    #[serde(skip)]
    pub margin: String,
}

/// Reads that failed for one reason.
#[derive(Clone, Debug, Serialize)]
pub struct Unseen {
    pub message: String,
    pub operations: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    /// If not, it is the last resort.
    pub safest: bool,
    pub action: String,
    pub risk: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip)]
    pub layout: Layout,
}

/// Where a piece of advice stands on a terminal: under a heading of its own, or under a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Section,
    Inline,
    InlineWithRisk,
}

/// A command to run next.
#[derive(Clone, Debug, Serialize)]
pub struct NextStep {
    pub to: String,
    pub command: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub command: &'static str,
    pub outcome: Exit,
    /// Differs from the outcome's own code only under `onFailure: continue`, and for a Job's pod that was deleted.
    pub exit_code: u8,
    pub dry_run: bool,
    pub changed: BTreeMap<Action, u64>,
    /// The count includes problems that were too many to list.
    pub problems: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    pub seconds: f64,
    pub next: Vec<NextStep>,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.outcome {
            Exit::Done => "done",
            Exit::NotDone => "not done",
            Exit::BadInput => "bad input",
            Exit::Refused => "refused",
            Exit::NoAccess => "no access to the cluster",
        };
        write!(f, "{}{}: {outcome}", self.command, if self.dry_run { " (dry run)" } else { "" })?;
        if let Some(stage) = &self.stage {
            write!(f, " at stage {stage}")?;
        }
        write!(f, " after {:.1}s", self.seconds)?;
        let count = |(action, count): (&Action, &u64)| {
            if self.dry_run { format!("{count} to {}", action.infinitive()) } else { format!("{count} {action}") }
        };
        let mut parts: Vec<_> = self.changed.iter().map(count).collect();
        if parts.is_empty() {
            parts.push("nothing changed".into());
        }
        if self.problems > 0 {
            parts.push(format!("{} problem{}", self.problems, if self.problems == 1 { "" } else { "s" }));
        }
        write!(f, "; {}", parts.join(", "))
    }
}

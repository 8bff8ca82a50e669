//! Why a run did not finish, and the exit code that says so.

use std::fmt;

use serde::Serialize;

use super::ObjectRef;

/// A failure lists this many problems, and counts the rest.
pub const LISTED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Exit {
    Done = 0,
    /// Blocked, timed out or interrupted, or leftovers were found.
    NotDone = 1,
    /// A bad plan or bad usage. Nothing was changed.
    BadInput = 2,
    /// A guard refused. Nothing was changed.
    Refused = 3,
    /// The cluster is unreachable or a permission is missing.
    NoAccess = 4,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Problem {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    pub message: String,
    /// What would clear it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// The line of the plan that is at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    #[serde(skip)]
    pub excerpt: Option<String>,
    /// Whether the trouble is that someone keeps undoing a change.
    #[serde(skip)]
    pub is_contested: bool,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn about(object: ObjectRef, message: impl Into<String>) -> Self {
        Self { object: Some(object), ..Self::new(message) }
    }

    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Some(object) => write!(f, "{object}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub exit: Exit,
    pub problems: Vec<Problem>,
    /// Problems beyond those listed.
    pub unlisted: usize,
    pub stage: Option<String>,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    pub fn new(exit: Exit, problem: Problem) -> Self {
        Self { exit, problems: vec![problem], unlisted: 0, stage: None }
    }

    /// Holds no problem yet. [`Self::into_outcome`] tells whether it got one.
    pub fn none(exit: Exit) -> Self {
        Self { exit, problems: Vec::new(), unlisted: 0, stage: None }
    }

    pub fn count(&self) -> usize {
        self.problems.len() + self.unlisted
    }

    pub fn push(&mut self, problem: Problem) {
        if self.problems.len() >= LISTED {
            self.unlisted += 1;
        } else if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.exit = self.exit.max(other.exit);
        self.unlisted += other.unlisted;
        self.stage = self.stage.take().or(other.stage);
        for problem in other.problems {
            self.push(problem);
        }
    }

    /// One failure out of all those among `outcomes`.
    pub fn gather(outcomes: impl IntoIterator<Item = Outcome>) -> Outcome {
        let mut all = Self::none(Exit::NotDone);
        for failure in outcomes.into_iter().filter_map(Result::err) {
            all.merge(failure);
        }
        all.into_outcome()
    }

    /// The same, with the values where there is no failure.
    pub fn collect<T>(outcomes: impl IntoIterator<Item = Outcome<T>>) -> Outcome<Vec<T>> {
        let mut values = Vec::new();
        Self::gather(outcomes.into_iter().map(|outcome| outcome.map(|value| values.push(value)))).map(|()| values)
    }

    pub fn into_outcome(self) -> Outcome {
        if self.count() == 0 { Ok(()) } else { Err(self) }
    }

    pub fn in_stage(self, stage: &str) -> Self {
        Self { stage: Some(stage.to_owned()), ..self }
    }

    /// For a failure that comes after a change, when the codes that promise none are ruled out.
    pub fn midway(self) -> Self {
        Self { exit: if self.exit == Exit::NoAccess { Exit::NoAccess } else { Exit::NotDone }, ..self }
    }
}

/// The first problem, and how many more there are.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problems.first().map_or(Ok(()), |first| first.fmt(f))?;
        if self.count() > 1 { write!(f, " (and {} more)", self.count() - 1) } else { Ok(()) }
    }
}

//! Counts and prints events, and draws up the closing report.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    io::{IsTerminal, Write},
    path::Path,
    rc::Rc,
    time::{Duration, Instant},
};

use super::{
    Action, Event, Exit, Failure, Outcome, Problem, Progress, Step, StepVerdict, Summary,
    escape::{escape, escape_json, truncate},
    progress::Board,
    sample::Sample,
    text,
    text::Text,
    words::NOTHING_TO_DO,
};
use crate::plan::Resource;

/// A warning that is still true is repeated after this long.
const WARNING_INTERVAL: Duration = Duration::from_secs(300);
const WARNINGS_REMEMBERED: usize = 512;
/// The most that the kubelet keeps of a termination message.
const REPORT_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    /// One event a line
    Json,
}

struct ReporterState {
    /// `None` prints JSON.
    text: Option<Text>,
    started: Instant,
    changed: BTreeMap<Action, u64>,
    warnings: u64,
    warned: HashMap<String, Instant>,
    /// What has been counted in place of being printed.
    condensed: Option<BTreeMap<(Action, Resource), Sample>>,
}

#[derive(Clone)]
pub struct Reporter {
    command: &'static str,
    state: Rc<RefCell<ReporterState>>,
    board: Board,
}

/// How a run ended, before it is printed and stored.
pub struct Report {
    pub summary: Summary,
    /// What the summary does not say, and has to outlive the log.
    pub remark: Option<String>,
    problems: Vec<Problem>,
}

impl Reporter {
    pub fn new(command: &'static str, format: Format, verbose: bool) -> Self {
        let text = (format == Format::Text).then(|| Text::new(std::io::stdout().is_terminal(), verbose));
        let state = ReporterState {
            text,
            started: Instant::now(),
            changed: BTreeMap::new(),
            warnings: 0,
            warned: HashMap::new(),
            condensed: None,
        };
        Self { command, state: Rc::new(state.into()), board: Board::default() }
    }

    pub fn command(&self) -> &'static str {
        self.command
    }

    pub fn is_json(&self) -> bool {
        self.state.borrow().text.is_none()
    }

    /// Whether the output is for a person who has not asked for every detail.
    pub fn is_brief(&self) -> bool {
        self.state.borrow().text.as_ref().is_some_and(|text| !text.verbose)
    }

    /// Sends all text but an [`Event::Plan`] to standard error, so that the plan can be piped.
    pub fn reserve_stdout(&self) {
        if let Some(text) = &mut self.state.borrow_mut().text {
            text.aside = true;
        }
    }

    pub fn emit(&self, event: Event) {
        let mut state = self.state.borrow_mut();
        let mut is_printed = true;
        match (&mut state.condensed, &event) {
            (Some(samples), Event::Object { action, object, detail, dry_run }) => {
                if !samples.entry((*action, object.resource.clone())).or_default().add(object, detail, *dry_run) {
                    return;
                }
                is_printed = false;
            }
            (Some(_), Event::StageStarted { .. } | Event::StageDone { .. }) => return,
            (Some(_), Event::Note { message }) if message == NOTHING_TO_DO => return,
            _ => {}
        }
        match &event {
            Event::Object { action, .. } => *state.changed.entry(*action).or_default() += 1,
            Event::Warning { .. } => state.warnings += 1,
            _ => {}
        }
        if !is_printed {
            return;
        }
        match &mut state.text {
            Some(text) => text.print(&event),
            None => {
                let json = serde_json::to_string(&event).unwrap_or_default();
                let _ = writeln!(std::io::stdout().lock(), "{}", escape_json(&json));
            }
        }
    }

    /// Counts the objects that `work` reports by action and kind, unless every detail was asked for.
    pub async fn condensed<T>(&self, work: impl Future<Output = T>) -> (T, BTreeMap<(Action, Resource), Sample>) {
        let samples = self.is_brief().then(BTreeMap::new);
        self.state.borrow_mut().condensed = samples;
        let result = work.await;
        (result, self.state.borrow_mut().condensed.take().unwrap_or_default())
    }

    pub fn note(&self, message: impl Into<String>) {
        self.emit(Event::Note { message: message.into() });
    }

    /// Warns, unless the same was said a moment ago. Returns whether it did.
    pub fn warn(&self, message: impl Into<String>) -> bool {
        let message = message.into();
        {
            let warned = &mut self.state.borrow_mut().warned;
            if warned.get(&message).is_some_and(|at| at.elapsed() < WARNING_INTERVAL) {
                return false;
            }
            if warned.len() >= WARNINGS_REMEMBERED {
                warned.clear();
            }
            warned.insert(message.clone(), Instant::now());
        }
        self.emit(Event::Warning { message });
        true
    }

    pub fn warn_of_each(&self, messages: impl IntoIterator<Item: ToString>) {
        for message in messages {
            self.warn(message.to_string());
        }
    }

    /// Warns of a failure that will be tried again.
    pub fn warn_of(&self, failure: &Failure) -> bool {
        let advice = failure.problems.first().and_then(|problem| problem.advice.as_ref());
        self.warn(advice.map_or_else(|| failure.to_string(), |advice| format!("{failure}. {advice}")))
    }

    pub fn changed(&self) -> BTreeMap<Action, u64> {
        self.state.borrow().changed.clone()
    }

    pub fn changes(&self) -> u64 {
        self.state.borrow().changed.values().sum()
    }

    pub fn warnings(&self) -> u64 {
        self.state.borrow().warnings
    }

    /// Forgets the counts, so that the summary speaks only of what follows.
    pub fn restart(&self) {
        let mut state = self.state.borrow_mut();
        state.changed.clear();
        state.started = Instant::now();
    }

    pub fn progress(&self) -> Progress {
        self.board.join()
    }

    /// Reports progress for as long as it is polled: often on a terminal, and seldom in a log.
    pub async fn heartbeat(&self) -> Infallible {
        let terminal = self.state.borrow().text.as_ref().is_some_and(|text| text.terminal);
        let (mut pause, longest) = if terminal { (100, 100) } else { (2_000, 10_000) };
        loop {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            if let Some(event) = self.board.event() {
                self.emit(event);
                pause = longest.min(pause * 2);
            }
        }
    }

    pub fn conclude(&self, outcome: Outcome) -> Report {
        let failure = outcome.err().unwrap_or(Failure::none(Exit::Done));
        let summary = Summary {
            command: self.command,
            outcome: failure.exit,
            exit_code: failure.exit as u8,
            dry_run: false,
            changed: self.changed(),
            problems: failure.count(),
            stage: failure.stage,
            seconds: seconds(self.state.borrow().started),
            next: Vec::new(),
        };
        Report { summary, remark: None, problems: failure.problems }
    }

    /// Prints the report, leaves it as the container's termination message, and gives the exit code.
    pub fn finish(&self, report: Report, termination_log: Option<&Path>) -> u8 {
        if let Some(Err(error)) = termination_log.map(|path| std::fs::write(path, report.text())) {
            self.warn(format!("could not write the termination message: {error}"));
        }
        if let Some(remark) = report.remark {
            self.note(remark);
        }
        let code = report.summary.exit_code;
        for problem in report.problems {
            self.emit(Event::Problem(problem));
        }
        self.emit(Event::Summary(report.summary));
        code
    }
}

impl Report {
    pub fn with_remark(self, remark: &str) -> Self {
        Self { remark: Some(remark.to_owned()), ..self }
    }

    /// Adds the problems of an earlier check, and keeps the worse of the two outcomes.
    pub fn after(mut self, earlier: Self) -> Self {
        self.summary.outcome = self.summary.outcome.max(earlier.summary.outcome);
        self.summary.exit_code = self.summary.exit_code.max(earlier.summary.exit_code);
        self.summary.problems += earlier.summary.problems;
        self.summary.next.extend(earlier.summary.next);
        self.problems.extend(earlier.problems);
        self
    }

    pub fn into_failure(self) -> Failure {
        let mut failure = Failure { stage: self.summary.stage, ..Failure::none(self.summary.outcome) };
        for problem in self.problems {
            failure.push(problem);
        }
        failure
    }

    /// The whole run as one step of a report for CI.
    pub fn as_step(&self) -> Step {
        let Summary { command, outcome, seconds, problems, .. } = self.summary;
        let verdict = if outcome == Exit::Done { StepVerdict::Passed } else { StepVerdict::Failed };
        let unlisted = problems.saturating_sub(self.problems.len());
        Step { step: command, verdict, seconds, problems: self.problems.clone(), unlisted }
    }

    pub fn first_problem(&self) -> Option<&Problem> {
        self.problems.first()
    }

    /// For where the log cannot go. The problems give way to the summary and the commands.
    pub fn text(&self) -> String {
        let line = |text: &str| format!("{}\n", escape(text));
        let mut ending = text::summary_lines(&self.summary).into_iter().map(|(_, text)| line(&text));
        let mut report = ending.next().unwrap_or_default();
        report.extend(self.remark.as_deref().map(|remark| line(truncate(remark, 1000))));
        let commands: String = ending.collect();
        for problem in &self.problems {
            let advice = problem.advice.as_deref().map(line).filter(|advice| !report.contains(advice));
            let entry = line(truncate(&problem.to_string(), 600)) + &advice.unwrap_or_default();
            if report.len() + entry.len() + commands.len() > REPORT_BYTES {
                break;
            }
            report += &entry;
        }
        truncate(&(report + &commands), REPORT_BYTES).to_owned()
    }
}

/// To the millisecond.
pub fn seconds(since: Instant) -> f64 {
    (since.elapsed().as_secs_f64() * 1000.0).round() / 1000.0
}

#[cfg(test)]
impl Report {
    /// Of a run of `command` that ended with `exit`, perhaps at a stage.
    pub fn example(command: &'static str, exit: Exit, stage: Option<&str>) -> Self {
        let failure = Failure { stage: stage.map(str::to_owned), ..Failure::none(exit) };
        Reporter::new(command, Format::Json, false).conclude(Err(failure))
    }
}

//! Prints events for people: with a progress bar on a terminal, and as plain lines in a log.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{Action, Advice, Event, Exit, Finding, Layout, Problem, Step, StepVerdict, Summary, escape, wrap};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default().bold();

/// A stage names this many of its objects. Those that it forced are always named.
const OBJECTS_SHOWN: u64 = 20;

#[derive(Default)]
pub struct Text {
    pub terminal: bool,
    pub verbose: bool,
    /// Whether standard output is kept for a plan.
    pub aside: bool,
    bar: Option<ProgressBar>,
    /// Within a stage, how many objects it has come across.
    objects: Option<u64>,
    advised: Vec<String>,
}

impl Text {
    pub fn new(terminal: bool, verbose: bool) -> Self {
        Self { terminal, verbose, ..Self::default() }
    }

    pub fn print(&mut self, event: &Event) {
        if self.terminal
            && let Event::Progress { done, total, waiting_for } = event
        {
            return self.draw(*done, *total, waiting_for.as_deref());
        }
        if let Event::Plan { text } = event {
            let _ = std::io::stdout().write_all(text.as_bytes());
        }
        let lines = self.lines(event);
        if lines.is_empty() {
            return;
        }
        self.clear();
        // anstream drops the colours under NO_COLOR and where there is no terminal. A closed pipe
        // must not stop a teardown half way.
        let mut out: Box<dyn Write> =
            if self.aside { Box::new(anstream::stderr().lock()) } else { Box::new(anstream::stdout().lock()) };
        for (style, line) in lines {
            let _ = writeln!(out, "{style}{}{style:#}", escape(&line));
        }
    }

    fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    fn draw(&mut self, done: u64, total: u64, waiting_for: Option<&str>) {
        let bar = self.bar.get_or_insert_with(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()));
        let template =
            if total > 0 { "  {spinner} [{bar:20}] {pos} of {len} {wide_msg}" } else { "  {spinner} {wide_msg}" };
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style.progress_chars("=> "));
        }
        bar.set_length(total);
        bar.set_position(done);
        bar.set_message(waiting_for.map(|what| format!("waiting for {}", escape(what))).unwrap_or_default());
    }

    fn lines(&mut self, event: &Event) -> Vec<(Style, String)> {
        let plain = Style::new();
        match event {
            Event::Started { command, plan, namespace, context, dry_run } => {
                let dry = if *dry_run { " (dry run: nothing will change)" } else { "" };
                let noun = if ["uninstall", "upgrade", "test"].contains(command) { "release" } else { "plan" };
                vec![(BOLD, format!("{command}: {noun} {plan} in {namespace}, on {context}{dry}"))]
            }
            Event::StageStarted { stage, verb, selects } => {
                let mut lines = self.end_stage();
                self.objects = Some(0);
                lines.push((BOLD, format!("stage {stage}: {verb} {}", selects.join("; "))));
                lines
            }
            Event::StageSkipped { stage, reason } => {
                let reason = reason.as_ref().map(|reason| format!(", since {reason}")).unwrap_or_default();
                [self.end_stage(), vec![(YELLOW, format!("stage {stage}: skipped{reason}"))]].concat()
            }
            Event::StageDone { changed, seconds, .. } => {
                [self.end_stage(), vec![(GREEN, format!("  done in {seconds:.1}s, {changed} changed"))]].concat()
            }
            Event::StepStarted { step } => [self.end_stage(), vec![(BOLD, format!("step {step}"))]].concat(),
            Event::Step(step) => [self.end_stage(), step_lines(step)].concat(),
            Event::Object { action, object, detail, dry_run } => {
                let is_always_shown = self.verbose || *action == Action::Forced;
                if !is_always_shown && let Some(objects) = &mut self.objects {
                    *objects += 1;
                    if *objects > OBJECTS_SHOWN {
                        return Vec::new();
                    }
                }
                let did = if *dry_run { format!("would {}", action.infinitive()) } else { action.to_string() };
                let detail = detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
                vec![(if *action == Action::Forced { YELLOW } else { plain }, format!("  {did} {object}{detail}"))]
            }
            Event::Progress { done, total, waiting_for } => {
                let count = (*total > 0).then(|| format!("{done} of {total} done"));
                let parts: Vec<_> =
                    count.into_iter().chain(waiting_for.iter().map(|w| format!("waiting for {w}"))).collect();
                if parts.is_empty() { Vec::new() } else { vec![(DIM, format!("  {}", parts.join(", ")))] }
            }
            Event::Note { message } => vec![(plain, format!("  {message}"))],
            Event::Warning { message } => vec![(YELLOW, format!("  warning: {message}"))],
            Event::Problem(problem) => [self.end_stage(), self.problem(problem)].concat(),
            Event::Permission { mode, verb, resource, namespace, name } => {
                let namespace = namespace.as_deref().unwrap_or("*");
                let name = name.as_deref().unwrap_or("*");
                vec![(plain, format!("{:8} {verb:6} {resource} namespace={namespace} name={name}", mode.to_string()))]
            }
            Event::Finding(Finding { depth, message, details, branch, margin, .. }) => {
                let line = (if *depth == 0 { BOLD } else { plain }, format!("{branch}{message}"));
                std::iter::once(line).chain(details.iter().map(|it| (plain, format!("{margin}{it}")))).collect()
            }
            Event::Unseen(unseen) => {
                let all = unseen.operations.iter().filter(|_| self.verbose).map(|it| (DIM, format!("  {it}")));
                std::iter::once((YELLOW, format!("not seen: {}", unseen.message))).chain(all).collect()
            }
            Event::Advice(advice) if advice.layout == Layout::Section => advice_lines(advice),
            Event::Advice(advice) => inline_advice_lines(advice),
            Event::Edit { diff, .. } => diff.lines().map(|line| (plain, line.to_owned())).collect(),
            Event::Plan { .. } | Event::Difference(_) => Vec::new(),
            Event::Summary(summary) => [self.end_stage(), summary_lines(summary)].concat(),
        }
    }

    fn end_stage(&mut self) -> Vec<(Style, String)> {
        let hidden = self.objects.take().unwrap_or(0).saturating_sub(OBJECTS_SHOWN);
        if hidden == 0 {
            return Vec::new();
        }
        vec![(DIM, format!("  ... and {hidden} more (--verbose lists them)"))]
    }

    fn problem(&mut self, problem: &Problem) -> Vec<(Style, String)> {
        let mut lines = vec![(RED, format!("error: {problem}"))];
        if let (Some(line), Some(excerpt)) = (problem.line, &problem.excerpt) {
            lines.push((DIM, format!("{line:>6} | {excerpt}")));
        }
        if let Some(advice) = problem.advice.as_ref().filter(|advice| !self.advised.contains(advice)) {
            self.advised.push(advice.clone());
            lines.push((Style::new(), format!("  {advice}")));
        }
        lines
    }
}

fn step_lines(Step { step, verdict, seconds, problems, .. }: &Step) -> Vec<(Style, String)> {
    let ending = match verdict {
        StepVerdict::Passed => (GREEN, format!("  {step} passed in {seconds:.1}s")),
        StepVerdict::Failed => (RED, format!("  {step} failed after {seconds:.1}s")),
        StepVerdict::Tolerated => (YELLOW, format!("  {step} failed after {seconds:.1}s, without the new plan")),
        StepVerdict::Skipped => (YELLOW, format!("step {step}: skipped")),
    };
    // The closing report has the problems that count.
    let tolerated = problems.iter().filter(|_| *verdict == StepVerdict::Tolerated);
    tolerated.map(|problem| (YELLOW, format!("  {problem}"))).chain([ending]).collect()
}

fn advice_lines(advice: &Advice) -> Vec<(Style, String)> {
    let paragraph = |style, text: &str| wrap(text, 98).into_iter().map(move |line| (style, format!("  {line}")));
    let heading = if advice.safest { "Safest next step:" } else { "If that cannot be done:" };
    let mut lines = vec![(Style::new(), String::new()), (BOLD, heading.to_owned())];
    lines.extend(paragraph(Style::new(), &advice.action));
    lines.extend(advice.command.iter().map(|command| (BOLD, format!("    {command}"))));
    lines.extend(paragraph(if advice.safest { Style::new() } else { YELLOW }, &format!("Risk: {}", advice.risk)));
    lines
}

fn inline_advice_lines(advice: &Advice) -> Vec<(Style, String)> {
    let mut lines = vec![(GREEN, format!("   Next: {}", advice.action))];
    lines.extend(advice.command.iter().map(|command| (BOLD, format!("     {command}"))));
    if advice.layout == Layout::InlineWithRisk {
        lines.push((YELLOW, format!("   Risk: {}", advice.risk)));
    }
    lines
}

pub fn summary_lines(summary: &Summary) -> Vec<(Style, String)> {
    let mut lines = vec![(if summary.outcome == Exit::Done { GREEN } else { RED }, summary.to_string())];
    for step in &summary.next {
        lines.extend([(Style::new(), format!("To {}:", step.to)), (BOLD, format!("  {}", step.command))]);
    }
    lines
}

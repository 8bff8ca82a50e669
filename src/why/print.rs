//! Turns trees, overviews and suggestions into events.

use crate::cluster::Commands;
use serde_json::{Value, json};

use super::{
    cause::{NO_NEW_RISK, NO_RISK, Priority, Suggestion},
    rescue::Rescue,
    scan::{Overview, RootCause},
    tree::Node,
};
use crate::report::{Advice, Event, Finding, Layout, Reporter, Unseen, words};

/// An overview shows this many causes as text, so that it fits a screen.
const CAUSES_SHOWN: usize = 7;

pub struct Printer<'a> {
    pub reporter: &'a Reporter,
    pub commands: &'a Commands,
}

impl Printer<'_> {
    pub fn tree(&self, root: &Node) {
        self.node(root, 0, "", "");
    }

    /// `branch` leads up to this node, and `trunk` to those under it.
    fn node(&self, node: &Node, depth: usize, branch: &str, trunk: &str) {
        let (cause, facts) = (node.reason.cause(), json!(node.reason));
        let margin = format!("{trunk}{}", if node.children.is_empty() { "  " } else { "│ " });
        let (message, details, branch) = (cause.to_string(), cause.details(), branch.to_owned());
        self.reporter.emit(Event::Finding(Finding { depth, message, details, facts, branch, margin }));
        for (at, child) in node.children.iter().enumerate() {
            let (fork, stem) = if at + 1 == node.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.node(child, depth + 1, &format!("{trunk}{fork}"), &format!("{trunk}{stem}"));
        }
    }

    pub fn overview(&self, overview: &Overview) {
        let Overview { place, stuck, causes, .. } = overview;
        let message = match stuck.total() {
            0 if overview.is_complete => format!("Nothing is stuck in {place}."),
            0 => format!("Nothing is stuck in the part of {place} that could be seen."),
            _ => format!("Stuck in {place}: {}.", stuck.counts()),
        };
        let facts = json!({"cause": "stuck", "holds": stuck});
        self.reporter.emit(Event::Finding(Finding { message, facts, ..Finding::default() }));

        let shown = if self.reporter.is_brief() { CAUSES_SHOWN } else { causes.len() };
        causes.iter().take(shown).zip(1..).for_each(|(cause, number)| self.root_cause(cause, number));
        if let Some(more) = causes.len().checked_sub(shown).filter(|more| *more > 0) {
            self.reporter.note(format!("... and {} (--verbose lists them)", words::counted(more, "more cause")));
        }
    }

    fn root_cause(&self, RootCause { reason, holds }: &RootCause, number: usize) {
        let (cause, mut facts) = (reason.cause(), json!(reason));
        if let Value::Object(facts) = &mut facts {
            facts.insert("holds".into(), json!(holds));
        }
        let verb = if reason.priority() == Some(Priority::Possible) { "it covers" } else { "it holds" };
        let details = [vec![format!("{verb} {holds}")], cause.details()].concat();
        let (message, branch, margin) = (cause.to_string(), format!("{number}. "), "   ".to_owned());
        self.reporter.emit(Event::Finding(Finding { depth: 1, message, details, facts, branch, margin }));
        if let Some(suggestion) = cause.suggestion() {
            let is_harmless = [NO_RISK, NO_NEW_RISK].contains(&suggestion.risk);
            let layout = if is_harmless { Layout::Inline } else { Layout::InlineWithRisk };
            self.reporter.emit(Event::Advice(Advice { layout, ..self.advice(suggestion) }));
        }
    }

    pub fn unseen(&self, unseen: Vec<Unseen>) {
        unseen.into_iter().for_each(|unseen| self.reporter.emit(Event::Unseen(unseen)));
    }

    pub fn safest(&self, suggestion: Suggestion) {
        self.reporter.emit(Event::Advice(self.advice(suggestion)));
    }

    fn advice(&self, Suggestion { action, risk, kubectl, .. }: Suggestion) -> Advice {
        let command = (!kubectl.is_empty()).then(|| self.commands.spell("kubectl", &kubectl));
        Advice { safest: true, action, risk: risk.into(), command, layout: Layout::Section }
    }

    /// Offers the plan, if it would do anything. `question` is the arguments that asked for this answer.
    pub fn last_resort(&self, rescue: &Rescue, question: Vec<String>) {
        if rescue.acts() {
            let arguments = [vec!["why".into()], question, vec!["--print-plan".into()]].concat();
            let (action, risk, command) =
                (rescue.action(), rescue.risk(), Some(self.commands.spell("bookend", &arguments)));
            self.reporter.emit(Event::Advice(Advice { safest: false, action, risk, command, layout: Layout::Section }));
        }
    }
}

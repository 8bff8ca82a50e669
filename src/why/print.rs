//! Turns trees, overviews and suggestions into events.

use serde_json::{Value, json};

use super::{
    cause::{Priority, Risk, Suggestion},
    rescue::{self, Rescue},
    scan::{Overview, RootCause},
    subject::Subject,
    tree::Node,
};
use crate::{
    cluster::Commands,
    report::{Advice, Event, Finding, Layout, Reporter, Unseen, words},
};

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
        let cause = node.reason.cause();
        let margin = format!("{trunk}{}", if node.children.is_empty() { "  " } else { "│ " });
        self.reporter.emit(Event::Finding(Finding {
            depth,
            message: cause.to_string(),
            details: cause.details(),
            facts: json!(node.reason),
            branch: branch.to_owned(),
            margin,
        }));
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
        for (cause, number) in causes.iter().take(shown).zip(1..) {
            self.root_cause(cause, number);
        }
        let more = causes.len().saturating_sub(shown);
        if more > 0 {
            self.reporter.note(format!("... and {} (--verbose lists them)", words::counted(more, "more cause")));
        }
    }

    fn root_cause(&self, RootCause { reason, holds }: &RootCause, number: usize) {
        let cause = reason.cause();
        let mut facts = json!(reason);
        if let Value::Object(facts) = &mut facts {
            facts.insert("holds".into(), json!(holds));
        }
        let verb = if reason.priority() == Some(Priority::Possible) { "it covers" } else { "it holds" };
        let details = [vec![format!("{verb} {holds}")], cause.details()].concat();
        self.reporter.emit(Event::Finding(Finding {
            depth: 1,
            message: cause.to_string(),
            details,
            facts,
            branch: format!("{number}. "),
            margin: "   ".to_owned(),
        }));
        if let Some(suggestion) = cause.suggestion() {
            let layout = match suggestion.risk {
                Risk::None | Risk::NothingNew => Layout::Inline,
                Risk::Of(_) => Layout::InlineWithRisk,
            };
            self.reporter.emit(Event::Advice(Advice { layout, ..self.advice(suggestion) }));
        }
    }

    pub fn unseen(&self, unseen: Vec<Unseen>) {
        for gap in unseen {
            self.reporter.emit(Event::Unseen(gap));
        }
    }

    pub fn safest(&self, suggestion: Suggestion) {
        self.reporter.emit(Event::Advice(self.advice(suggestion)));
    }

    fn advice(&self, Suggestion { action, risk, kubectl, .. }: Suggestion) -> Advice {
        let command = (!kubectl.is_empty()).then(|| self.commands.spell("kubectl", &kubectl));
        Advice { safest: true, action, risk: risk.text().into(), command, layout: Layout::Section }
    }

    /// Offers the plan, if it would do anything and is not known to fail.
    pub fn last_resort(&self, rescue: &Rescue, subject: &Subject) {
        if !rescue.acts() || rescue.is_obstructed {
            return;
        }
        let arguments = [vec!["why".into()], subject.arguments(), vec!["--print-plan".into()]].concat();
        self.reporter.emit(Event::Advice(Advice {
            safest: false,
            action: rescue::text::action(rescue),
            risk: rescue::text::risk(rescue),
            command: Some(self.commands.spell("bookend", &arguments)),
            layout: Layout::Section,
        }));
    }

    pub fn plan(&self, text: String, rescue: &Rescue) {
        for what in rescue::text::not_cleared(rescue) {
            self.reporter.warn(format!("the plan does not clear this: {what}"));
        }
        self.reporter.emit(Event::Plan { text });
    }
}

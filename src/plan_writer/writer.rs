//! Lays out guards and stages with their comments.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::yaml::{Field, Yaml, scalar};
use crate::{
    plan::{LastInstallation, Plan, PlanOrigin, Selector, Stage, Verb},
    report::{Exit, Failure, Outcome, Problem, escape, wrap},
    rules,
};

const WIDTH: usize = 116;

/// The patch that takes a CRD's conversion webhook out of the way.
pub fn no_conversion() -> Map<String, Value> {
    Map::from_iter([("spec".to_owned(), json!({"conversion": {"strategy": "None", "webhook": null}}))])
}

/// A selector with its comment.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub note: String,
    pub selector: Selector,
    /// An entry that is not sure is commented out, so that it does nothing until a person agrees.
    pub sure: bool,
}

impl Entry {
    pub fn sure(note: impl Into<String>, selector: Selector) -> Self {
        Self { note: note.into(), selector, sure: true }
    }

    pub fn unsure(note: impl Into<String>, selector: Selector) -> Self {
        Self { sure: false, ..Self::sure(note, selector) }
    }
}

/// A stage with its comments.
#[derive(Clone, Debug)]
pub struct NotedStage {
    pub note: String,
    pub verb: Verb,
    pub entries: Vec<Entry>,
    pub skip_if: Vec<Entry>,
    /// Its name, and its other keys, such as `finalizers`, `force` or `with`.
    pub stage: Stage,
}

impl NotedStage {
    pub fn new(name: &str, verb: Verb, note: impl Into<String>, entries: Vec<Entry>) -> Self {
        let stage = Stage { name: name.to_owned(), ..Stage::default() };
        Self { note: note.into(), verb, entries, skip_if: Vec::new(), stage }
    }

    /// Takes every key of `settings` but the name and `lastInstallation`.
    pub fn set(self, settings: Stage) -> Self {
        let Stage { name, last_installation, .. } = self.stage;
        Self { stage: Stage { name, last_installation, ..settings }, ..self }
    }

    pub fn skip_if(self, skip_if: Vec<Entry>) -> Self {
        Self { skip_if, ..self }
    }

    pub fn shared(self, last_installation: LastInstallation) -> Self {
        Self { stage: Stage { last_installation, ..self.stage }, ..self }
    }

    /// Makes one entry of those that differ only in their names.
    pub fn merged(mut self) -> Self {
        let unnamed =
            |it: &Entry| Entry { selector: Selector { names: Vec::new(), ..it.selector.clone() }, ..it.clone() };
        for entry in std::mem::take(&mut self.entries) {
            let is_alike = |it: &&mut Entry| !it.selector.names.is_empty() && unnamed(it) == unnamed(&entry);
            match self.entries.iter_mut().find(is_alike).filter(|_| !entry.selector.names.is_empty()) {
                Some(alike) => alike.selector.names.extend(entry.selector.names),
                None => self.entries.push(entry),
            }
        }
        self
    }

    pub fn is_on(&self) -> bool {
        self.entries.iter().any(|entry| entry.sure)
    }
}

#[derive(Default)]
pub struct PlanWriter {
    yaml: Yaml,
    lines: Vec<String>,
    /// The messages that have been written under an anchor, which is named after the position.
    messages: Vec<String>,
}

impl PlanWriter {
    /// Each of `templates` is a Helm template for a YAML scalar. Any other text is written so that it stays text.
    pub fn with_templates(templates: BTreeSet<String>) -> Self {
        Self { yaml: Yaml { templates }, ..Self::default() }
    }

    pub fn line(&mut self, indent: usize, text: &str) {
        self.lines.push(format!("{:indent$}{text}", "").trim_end().to_owned());
    }

    /// The text is escaped, so that nothing in a cluster can end the comment and add to the plan.
    pub fn comment(&mut self, indent: usize, text: &str) {
        for line in wrap(&escape(text).replace("{{", "{ { "), WIDTH - indent - 2) {
            if !line.is_empty() {
                self.line(indent, &format!("# {line}"));
            }
        }
    }

    /// Writes one item of a list, as a comment at the margin.
    pub fn item(&mut self, text: &str) {
        for (position, line) in wrap(&escape(text), WIDTH - 6).iter().enumerate() {
            self.line(0, &format!("# {} {line}", if position == 0 { '-' } else { ' ' }));
        }
    }

    /// Writes a comment at the margin, set off from the one before it.
    pub fn paragraph(&mut self, text: &str) {
        if !self.lines.is_empty() {
            self.line(0, "#");
        }
        self.comment(0, text);
    }

    /// Removing the `# ` from a line that is off leaves it at the right depth.
    fn code(&mut self, on: bool, indent: usize, text: &str) {
        self.line(indent, &format!("{}{text}", if on { "" } else { "# " }));
    }

    /// Keeps a chart with forty CRDs from repeating a sentence forty times.
    fn shared(&mut self, message: &str) -> String {
        let anchor = |position: usize| if position == 0 { "why".to_owned() } else { format!("why-{}", position + 1) };
        if let Some(position) = self.messages.iter().position(|known| known == message) {
            return format!("*{}", anchor(position));
        }
        self.messages.push(message.to_owned());
        format!("&{} {}", anchor(self.messages.len() - 1), scalar(message))
    }

    fn entry(&mut self, indent: usize, entry: &Entry, shares_message: bool) {
        self.comment(indent, &entry.note);
        let mut fields = self.yaml.selector(&entry.selector);
        if let Some(message) = &entry.selector.message {
            fields.push(Field::inline("message", if shares_message { self.shared(message) } else { scalar(message) }));
        }
        let room = WIDTH - indent - 2;
        let flow = format!("{{{}}}", fields.iter().map(Field::flow).collect::<Vec<_>>().join(", "));
        let lines =
            if flow.len() <= room { vec![flow] } else { fields.iter().flat_map(|field| field.lines(room)).collect() };
        for (position, line) in lines.iter().enumerate() {
            self.code(entry.sure, indent, &format!("{} {line}", if position == 0 { '-' } else { ' ' }));
        }
    }

    pub fn selectors(&mut self, indent: usize, key: &str, entries: &[Entry]) {
        if entries.is_empty() {
            return;
        }
        self.code(entries.iter().any(|entry| entry.sure), indent, &format!("{key}:"));
        for entry in entries {
            let mut alike =
                entries.iter().filter(|other| other.sure && other.selector.message == entry.selector.message);
            self.entry(indent + 2, entry, entry.sure && alike.nth(1).is_some());
        }
    }

    /// Writes the stages that have at least one entry.
    pub fn stages(&mut self, indent: usize, stages: &[NotedStage]) {
        self.code(stages.iter().any(NotedStage::is_on), indent, "stages:");
        for stage in stages.iter().filter(|stage| !stage.entries.is_empty()) {
            self.stage(indent + 2, stage);
        }
    }

    fn stage(&mut self, indent: usize, noted: &NotedStage) {
        let on = noted.is_on();
        self.comment(indent, &noted.note);
        self.code(on, indent, &format!("- name: {}", scalar(&noted.stage.name)));
        match noted.stage.last_installation {
            LastInstallation::No => {}
            LastInstallation::InNamespace => self.code(on, indent + 2, "lastInstallation: inNamespace"),
            LastInstallation::InCluster => self.code(on, indent + 2, "lastInstallation: true"),
        }
        self.code(on, indent + 2, &format!("{}:", noted.verb));
        for entry in &noted.entries {
            self.entry(indent + 4, entry, false);
        }
        for line in self.yaml.settings(&noted.stage).iter().flat_map(|field| field.lines(WIDTH - indent - 2)) {
            self.code(on, indent + 2, &line);
        }
        if noted.skip_if.is_empty() {
            return;
        }
        self.code(on, indent + 2, "skipIf:");
        for entry in &noted.skip_if {
            self.entry(indent + 4, &Entry { sure: on, ..entry.clone() }, false);
        }
    }

    pub fn text(&self) -> String {
        self.lines.iter().map(|line| format!("{line}\n")).collect()
    }

    pub fn finish(self) -> Outcome<String> {
        let text = self.text();
        parsed(&text).map(|_| text)
    }
}

/// Fails if `bookend check` would refuse the text.
pub fn parsed(text: &str) -> Outcome<Plan> {
    let origin = PlanOrigin { label: "cannot write a valid plan for this", name: None };
    rules::parse(text.as_bytes(), origin).map_err(|errors| {
        let mut failure = Failure::none(Exit::NotDone);
        errors.iter().for_each(|error| failure.push(Problem::new(error.to_string())));
        failure
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        plan::{Resource, Scope, WrittenBy, known},
        plan_writer::Is,
    };

    fn written(entries: Vec<Entry>) -> Outcome<String> {
        let mut writer = PlanWriter::default();
        writer.line(0, "teardown:");
        writer.stages(2, &[NotedStage::new("s", Verb::Delete, "", entries)]);
        writer.finish()
    }

    fn selectors_in(text: &str) -> Vec<Selector> {
        let plan = rules::parse(text.as_bytes(), PlanOrigin::default()).unwrap();
        plan.teardown.stages.iter().flat_map(Stage::selectors).cloned().collect()
    }

    fn names_in(text: &str) -> Vec<String> {
        selectors_in(text).into_iter().flat_map(|selector| selector.names).collect()
    }

    fn roles(names: &[&str]) -> Selector {
        let names = names.iter().map(|name| (*name).to_owned()).collect();
        Selector::by_names(&Resource::known(known::CLUSTER_ROLES), None, names)
    }

    #[test]
    fn a_selector_reads_back_as_itself() {
        let selectors = vec![
            Selector::everywhere(&Resource::known("widgets.acme.io"), Scope::Cluster)
                .labelled([("app", "no")])
                .with_annotation("it's \"a\" key", Is::present())
                .with_label("acme.io/tier", !Is::any_of(["a", "1"]).or_absent())
                .with("metadata.name", !Is::like(["acme-*"]))
                .with("spec.ready", Is::equal(true)),
            Selector::everywhere(&Resource::known(known::CONFIG_MAPS), Scope::Namespaced)
                .with("data", Is::absent())
                .written_by(!WrittenBy::only(["a", "no"])),
        ];
        let text = written(selectors.iter().map(|selector| Entry::sure("", selector.clone())).collect()).unwrap();
        assert_eq!(selectors_in(&text), selectors, "{text}");
    }

    #[test]
    fn a_name_reads_back_as_itself_whatever_yaml_would_make_of_it() {
        let names = ["no", "0644", "1e3", "null", "a: b", "a, b]", "# x", "\"", "2001-01-01", "\u{2028}", "Inf"];
        assert_eq!(names_in(&written(vec![Entry::sure("", roles(&names))]).unwrap()), names);
    }

    #[test]
    fn a_note_cannot_add_to_the_plan() {
        let note = "x\n        - {resource: secrets, names: [theirs]}\u{85}- {resource: pods, names: [theirs]}";
        assert_eq!(names_in(&written(vec![Entry::sure(note, roles(&["ours"]))]).unwrap()), ["ours"]);
    }

    #[test]
    fn nothing_from_a_cluster_can_start_a_template_action() {
        let text = written(vec![Entry::sure("{{{ fail }}", roles(&["{{{ fail }}"]))]).unwrap();
        assert!(!text.contains("{{"), "{text}");
        assert_eq!(names_in(&text), ["{{{ fail }}"]);
    }

    #[test]
    fn what_is_unsure_does_nothing_until_it_is_uncommented() {
        let text = written(vec![Entry::unsure("", roles(&[&"long".repeat(20)]))]).unwrap();
        assert!(names_in(&text).is_empty(), "{text}");
        assert_eq!(names_in(&text.replace("# ", "")), ["long".repeat(20)]);
    }

    #[test]
    fn a_plan_that_check_would_refuse_is_not_given_out() {
        assert!(written(vec![Entry::sure("", roles(&[]))]).is_err());
    }
}

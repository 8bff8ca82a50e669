//! Writes a plan for a person to read. A serializer would lose the comments, which are half of it.

use serde_json::Value;

use crate::{
    plan::{Origin, Resource, Scope, Verb, names},
    report::{Exit, Failure, Outcome, Problem, escape, escape_json, wrap},
    rules,
};

const WIDTH: usize = 100;
/// The patch that takes a CRD's conversion webhook out of the way.
pub const NO_CONVERSION: &str = "with: {spec: {conversion: {strategy: None, webhook: null}}}";

/// A selector, in the form in which it is written to a plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pick {
    pub resource: Resource,
    pub cluster_scoped: bool,
    /// Each is YAML already, so that it can be a template.
    pub namespaces: Vec<String>,
    /// Each is YAML already, so that it can be a template.
    pub names: Vec<String>,
    pub labels: Vec<(String, String)>,
    /// Whether to confirm that every object is meant.
    pub all: bool,
    /// Field paths, each with its condition as YAML.
    pub filter: Vec<(String, String)>,
    pub message: Option<String>,
    /// The YAML anchor under which the selector is written once, if several stages have it.
    pub anchor: Option<String>,
    /// A message that several guards have. The first gives its text, and the others refer to that.
    pub shared_message: Option<Option<&'static str>>,
}

/// Writes `text` as a YAML scalar. It is quoted unless every parser reads the bare form as that text.
pub fn scalar(text: &str) -> String {
    let is_keyword = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"]
        .contains(&&*text.to_lowercase());
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._/".contains(c));
    if is_plain && !is_keyword {
        return text.to_owned();
    }
    // The plan may go through Helm's `tpl`, where nothing from a cluster may start an action.
    escape_json(&Value::from(text).to_string()).replace("{{", r"\u007b\u007b")
}

pub fn list(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", texts.into_iter().map(|text| scalar(text.as_ref())).collect::<Vec<_>>().join(", "))
}

impl Pick {
    pub fn all(resource: &Resource, scope: Scope, namespaces: Vec<String>) -> Self {
        let cluster_scoped = scope == Scope::Cluster;
        let namespaces = if cluster_scoped { Vec::new() } else { namespaces.iter().map(|it| scalar(it)).collect() };
        Self { resource: resource.clone(), cluster_scoped, namespaces, ..Self::default() }
    }

    /// Selects objects by name. Without a namespace, they are taken to be cluster-scoped.
    pub fn named(resource: &Resource, namespace: Option<&str>, names: Vec<String>) -> Self {
        let scope = if namespace.is_some() { Scope::Namespaced } else { Scope::Cluster };
        let pick = Self::all(resource, scope, namespace.map(str::to_owned).into_iter().collect());
        if names.iter().all(|name| names::is_object_name(name)) {
            Self { names: names.iter().map(|name| scalar(name)).collect(), ..pick }
        } else {
            pick.with("metadata.name", list(names))
        }
    }

    pub fn with(mut self, path: impl Into<String>, condition: impl Into<String>) -> Self {
        self.filter.push((path.into(), condition.into()));
        self
    }

    pub fn labelled<'a>(self, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { labels: labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(), ..self }
    }

    /// Writes the selector as an item of a list, on one line if that fits in `room` columns.
    fn lines(&self, room: usize) -> Vec<String> {
        let conditions: Vec<_> = self.filter.iter().map(|(path, is)| format!("{}: {is}", scalar(path))).collect();
        let labels: Vec<_> =
            self.labels.iter().map(|(key, value)| format!("{}: {}", scalar(key), scalar(value))).collect();
        let fields = [
            Some(format!("resource: {}", scalar(self.resource.as_str()))),
            (self.cluster_scoped && self.resource.builtin_scope().is_none()).then(|| "scope: cluster".into()),
            (!self.namespaces.is_empty()).then(|| format!("namespaces: [{}]", self.namespaces.join(", "))),
            (!self.names.is_empty()).then(|| format!("names: [{}]", self.names.join(", "))),
            (!labels.is_empty()).then(|| format!("labels: {{{}}}", labels.join(", "))),
            self.all.then(|| "all: true".into()),
            (!conditions.is_empty()).then(|| format!("where: {{{}}}", conditions.join(", "))),
            self.message.as_ref().map(|message| format!("message: {}", scalar(message))),
            self.shared_message
                .map(|text| text.map_or("message: *why".into(), |it| format!("message: &why {}", scalar(it)))),
        ];
        let fields: Vec<_> = fields.into_iter().flatten().collect();
        let flow = format!("- {{{}}}", fields.join(", "));
        if flow.len() <= room {
            return vec![flow];
        }
        let lines = fields.into_iter().flat_map(|field| match field.starts_with("where:") && field.len() + 2 > room {
            true => ["where:".to_owned()].into_iter().chain(conditions.iter().map(|it| format!("  {it}"))).collect(),
            false => vec![field],
        });
        lines.enumerate().map(|(at, line)| format!("{} {line}", if at == 0 { '-' } else { ' ' })).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub note: String,
    pub pick: Pick,
    /// An entry that is not sure is commented out, so that it does nothing until a person agrees.
    pub sure: bool,
}

impl Entry {
    pub fn sure(note: impl Into<String>, pick: Pick) -> Self {
        Self { note: note.into(), pick, sure: true }
    }

    pub fn unsure(note: impl Into<String>, pick: Pick) -> Self {
        Self { note: note.into(), pick, sure: false }
    }
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub note: String,
    pub verb: Verb,
    pub entries: Vec<Entry>,
    /// The lines for its other keys, such as `finalizers`, `force` or `with`.
    pub settings: Vec<String>,
    pub skip_if: Vec<Entry>,
}

impl Stage {
    pub fn new(name: &str, verb: Verb, note: impl Into<String>, entries: Vec<Entry>) -> Self {
        Self { name: name.to_owned(), note: note.into(), verb, entries, settings: Vec::new(), skip_if: Vec::new() }
    }

    pub fn set(mut self, setting: impl Into<String>) -> Self {
        self.settings.push(setting.into());
        self
    }

    pub fn skip_if(self, skip_if: Vec<Entry>) -> Self {
        Self { skip_if, ..self }
    }
}

#[derive(Default)]
pub struct PlanWriter {
    lines: Vec<String>,
    /// The anchors that have been defined.
    anchors: Vec<String>,
}

impl PlanWriter {
    pub fn line(&mut self, indent: usize, text: &str) {
        self.lines.push(format!("{:indent$}{text}", "").trim_end().to_owned());
    }

    /// The text is escaped, so that nothing in a cluster can end the comment and add to the plan.
    pub fn comment(&mut self, indent: usize, text: &str) {
        for line in
            wrap(&escape(text).replace("{{", "{ { "), WIDTH - indent - 2).into_iter().filter(|line| !line.is_empty())
        {
            self.line(indent, &format!("# {line}"));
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

    fn entry(&mut self, indent: usize, entry: &Entry) {
        self.comment(indent, &entry.note);
        let mut lines = entry.pick.lines(WIDTH - indent);
        match &entry.pick.anchor {
            Some(anchor) if self.anchors.contains(anchor) => lines = vec![format!("- *{anchor}")],
            Some(anchor) if entry.sure => {
                self.anchors.push(anchor.clone());
                lines.iter_mut().take(1).for_each(|line| *line = line.replacen('-', " ", 1));
                lines.insert(0, format!("- &{anchor}"));
            }
            _ => {}
        }
        lines.iter().for_each(|line| self.code(entry.sure, indent, line));
    }

    pub fn guards(&mut self, indent: usize, key: &str, entries: &[Entry]) {
        if !entries.is_empty() {
            self.code(entries.iter().any(|entry| entry.sure), indent, &format!("{key}:"));
            entries.iter().for_each(|entry| self.entry(indent + 2, entry));
        }
    }

    /// Writes the stages that have at least one entry.
    pub fn stages(&mut self, indent: usize, stages: &[Stage]) {
        let is_on = |stage: &Stage| stage.entries.iter().any(|entry| entry.sure);
        self.code(stages.iter().any(is_on), indent, "stages:");
        for (at, stage) in stages.iter().filter(|stage| !stage.entries.is_empty()).enumerate() {
            if at > 0 {
                self.line(0, "");
            }
            self.comment(indent + 2, &stage.note);
            self.code(is_on(stage), indent + 2, &format!("- name: {}", scalar(&stage.name)));
            self.code(is_on(stage), indent + 4, &format!("{}:", stage.verb));
            stage.entries.iter().for_each(|entry| self.entry(indent + 6, entry));
            stage
                .settings
                .iter()
                .flat_map(|it| it.lines())
                .for_each(|setting| self.code(is_on(stage), indent + 4, setting));
            let alias =
                |it: &Entry| Some(format!("*{}", it.pick.anchor.as_ref().filter(|it| self.anchors.contains(it))?));
            let aliases: Option<Vec<_>> = stage.skip_if.iter().map(alias).collect();
            if let Some(aliases) = aliases.filter(|aliases| !aliases.is_empty()) {
                self.code(is_on(stage), indent + 4, &format!("skipIf: [{}]", aliases.join(", ")));
            } else if !stage.skip_if.is_empty() {
                self.code(is_on(stage), indent + 4, "skipIf:");
                stage.skip_if.iter().for_each(|it| self.entry(indent + 6, &Entry { sure: is_on(stage), ..it.clone() }));
            }
        }
    }

    pub fn text(&self) -> String {
        self.lines.iter().map(|line| format!("{line}\n")).collect()
    }

    pub fn finish(self) -> Outcome<String> {
        checked(self.text())
    }
}

/// Returns the text, or an error if `bookend check` would refuse it.
pub fn checked(text: String) -> Outcome<String> {
    let origin = Origin { label: "cannot write a valid plan for this", name: None };
    let problems = rules::parse(text.as_bytes(), origin).err().unwrap_or_default();
    let failures = problems.iter().map(|error| Err(Failure::new(Exit::NotDone, Problem::new(error.to_string()))));
    Failure::gather(failures).map(|()| text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(entries: Vec<Entry>) -> Outcome<String> {
        let mut writer = PlanWriter::default();
        writer.line(0, "teardown:");
        writer.stages(2, &[Stage::new("s", Verb::Delete, "", entries)]);
        writer.finish()
    }

    fn names_in(text: &str) -> Vec<String> {
        let plan = rules::parse(text.as_bytes(), Origin::default()).unwrap();
        plan.teardown_selectors().flat_map(|selector| selector.names.clone()).collect()
    }

    fn roles(names: &[&str]) -> Pick {
        let names = names.iter().map(|name| (*name).to_owned()).collect();
        Pick::named(&Resource::known("clusterroles.rbac.authorization.k8s.io"), None, names)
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

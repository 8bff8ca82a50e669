//! Writes the plan's types as YAML in flow style.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    plan::{Condition, FieldPath, Selector, Stage, WrittenBy},
    report::escape_json,
};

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

/// Single quotes round a key spare the reader the escapes that double ones would need.
fn path(path: &FieldPath) -> String {
    let text = path.to_string();
    scalar(&if text.contains(['\'', '\\']) { text } else { text.replace('"', "'") })
}

/// A key with its value. A map or a list keeps its entries apart, so that a long one can be broken into lines.
pub struct Field {
    pub key: &'static str,
    pub value: FieldValue,
}

pub enum FieldValue {
    Inline(String),
    /// Each as `KEY: VALUE`.
    Map(Vec<String>),
    List(Vec<String>),
}

impl Field {
    pub fn inline(key: &'static str, value: String) -> Self {
        Self { key, value: FieldValue::Inline(value) }
    }

    pub fn flow(&self) -> String {
        match &self.value {
            FieldValue::Inline(value) => format!("{}: {value}", self.key),
            FieldValue::Map(entries) => format!("{}: {{{}}}", self.key, entries.join(", ")),
            FieldValue::List(items) => format!("{}: [{}]", self.key, items.join(", ")),
        }
    }

    /// One line if that fits in `room` columns.
    pub fn lines(&self, room: usize) -> Vec<String> {
        let flow = self.flow();
        match &self.value {
            FieldValue::Map(entries) if flow.len() > room => {
                let mut lines = vec![format!("{}:", self.key)];
                lines.extend(entries.iter().map(|entry| format!("  {entry}")));
                lines
            }
            FieldValue::List(items) if flow.len() > room => {
                [format!("{}:", self.key)].into_iter().chain(items.iter().map(|item| format!("  - {item}"))).collect()
            }
            _ => vec![flow],
        }
    }
}

#[derive(Default)]
pub struct Yaml {
    /// The texts that are Helm templates for a YAML scalar, and so are written as they are.
    pub templates: BTreeSet<String>,
}

impl Yaml {
    fn text(&self, text: &str) -> String {
        if self.templates.contains(text) { text.to_owned() } else { scalar(text) }
    }

    fn texts(&self, texts: &[String]) -> String {
        format!("[{}]", texts.iter().map(|text| self.text(text)).collect::<Vec<_>>().join(", "))
    }

    fn values(&self, values: &[Value]) -> String {
        format!("[{}]", values.iter().map(|value| self.value(value)).collect::<Vec<_>>().join(", "))
    }

    fn entries(&self, map: &serde_json::Map<String, Value>) -> Vec<String> {
        map.iter().map(|(key, value)| format!("{}: {}", scalar(key), self.value(value))).collect()
    }

    fn value(&self, value: &Value) -> String {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(values) => self.values(values),
            Value::Object(map) => format!("{{{}}}", self.entries(map).join(", ")),
            other => other.to_string(),
        }
    }

    fn condition(&self, condition: &Condition) -> String {
        let mut wanted = match &condition.any_of[..] {
            [only] => self.value(only),
            several => self.values(several),
        };
        if condition.is_glob {
            wanted = format!("{{like: {wanted}}}");
        }
        if condition.negated {
            wanted = format!("{{not: {wanted}}}");
        }
        format!("{}: {wanted}", path(&condition.path))
    }

    /// The keys that choose objects. A guard's message is left to the caller, which may share it.
    pub fn selector(&self, selector: &Selector) -> Vec<Field> {
        let mut fields = vec![Field::inline("resource", scalar(selector.resource.as_str()))];
        if selector.scope.is_some() {
            fields.push(Field::inline("scope", "cluster".into()));
        }
        for (key, texts) in [("namespaces", &selector.namespaces), ("names", &selector.names)] {
            if !texts.is_empty() {
                fields.push(Field { key, value: FieldValue::List(texts.iter().map(|it| self.text(it)).collect()) });
            }
        }
        if !selector.labels.is_empty() {
            let labels =
                selector.labels.required().map(|(key, value)| format!("{}: {}", scalar(key), self.text(value)));
            fields.push(Field { key: "labels", value: FieldValue::Map(labels.collect()) });
        }
        if selector.all {
            fields.push(Field::inline("all", "true".into()));
        }
        if !selector.written_by.is_empty() {
            let WrittenBy { managers, negated } = &selector.written_by;
            let managers = self.texts(managers);
            fields.push(Field::inline("writtenBy", if *negated { format!("{{not: {managers}}}") } else { managers }));
        }
        if !selector.filter.is_empty() {
            let conditions = selector.filter.conditions().iter().map(|condition| self.condition(condition));
            fields.push(Field { key: "where", value: FieldValue::Map(conditions.collect()) });
        }
        fields
    }

    /// The keys of a stage besides its name and its selectors.
    pub fn settings(&self, stage: &Stage) -> Vec<Field> {
        let mut fields = Vec::new();
        for (key, texts) in [("finalizers", &stage.finalizers), ("keys", &stage.keys), ("setBy", &stage.set_by)] {
            if !texts.is_empty() {
                fields.push(Field::inline(key, self.texts(texts)));
            }
        }
        if let Some(force) = &stage.force {
            let entries =
                vec![format!("after: {}", force.after), format!("finalizers: {}", self.texts(&force.finalizers))];
            fields.push(Field { key: "force", value: FieldValue::Map(entries) });
        }
        if !stage.with.is_empty() {
            fields.push(Field { key: "with", value: FieldValue::Map(self.entries(&stage.with)) });
        }
        if stage.optional {
            fields.push(Field::inline("optional", "true".into()));
        }
        if let Some(timeout) = stage.timeout {
            fields.push(Field::inline("timeout", timeout.to_string()));
        }
        fields
    }
}

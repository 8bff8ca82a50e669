//! Lets a closed `values.schema.json` take the key `bookend`. bookend's own chart checks what is under it.

use std::collections::{BTreeMap, BTreeSet};

use json_patch::jsonptr::Pointer;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::yaml::EditError;

const PROPERTY: &str = r#""bookend": {"type": "object"}"#;

pub fn allow_bookend(text: &str) -> Result<String, EditError> {
    if text.trim().is_empty() {
        return Ok(text.to_owned());
    }
    let root: Value = serde_json::from_str(text).map_err(|error| EditError::Syntax(error.line() as u64))?;
    let mut edited = text.to_owned();
    for pointer in closed_roots(&root) {
        let (pointer, member) = match root.pointer(&format!("{pointer}/properties")) {
            Some(_) => (format!("{pointer}/properties"), PROPERTY.to_owned()),
            None => (pointer, format!(r#""properties": {{{PROPERTY}}}"#)),
        };
        edited = insert(&edited, &pointer, &member).ok_or(EditError::Layout("the property `bookend`"))?;
    }
    Ok(edited)
}

/// The keywords of a JSON Schema that decide whether it takes another property.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Keywords {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<IgnoredAny>,
    any_of: Vec<IgnoredAny>,
    one_of: Vec<IgnoredAny>,
    properties: BTreeMap<String, IgnoredAny>,
    additional_properties: Value,
    unevaluated_properties: Value,
}

impl Keywords {
    fn refuses_bookend(&self) -> bool {
        let restricts = |rule: &Value| *rule == false || rule.as_object().is_some_and(|rule| !rule.is_empty());
        !self.properties.contains_key("bookend")
            && (restricts(&self.additional_properties) || restricts(&self.unevaluated_properties))
    }
}

/// The JSON pointers of the schemas that apply to the values as a whole, and would refuse `bookend`.
fn closed_roots(root: &Value) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let mut closed = Vec::new();
    let mut waiting = vec![String::new()];
    while let Some(pointer) = waiting.pop() {
        // A schema may also be `true` or `false`.
        let schema = root.pointer(&pointer).and_then(|schema| Keywords::deserialize(schema).ok());
        let Some(schema) = schema.filter(|_| seen.insert(pointer.clone())) else { continue };
        if let Some(target) = schema.reference.as_ref().and_then(|target| target.strip_prefix('#')) {
            waiting.push(target.to_owned());
        }
        for (key, branches) in [("allOf", &schema.all_of), ("anyOf", &schema.any_of), ("oneOf", &schema.one_of)] {
            waiting.extend((0..branches.len()).map(|at| format!("{pointer}/{key}/{at}")));
        }
        waiting.extend(["then", "else"].map(|key| format!("{pointer}/{key}")));
        if schema.refuses_bookend() {
            closed.push(pointer);
        }
    }
    closed
}

/// Adds `member` to the object at `pointer`, ahead of its first member and indented like it.
fn insert(text: &str, pointer: &str, member: &str) -> Option<String> {
    let mut raw: &RawValue = serde_json::from_str(text).ok()?;
    for step in Pointer::parse(pointer).ok()?.tokens() {
        let step = step.decoded();
        raw = match serde_json::from_str::<Vec<&RawValue>>(raw.get()) {
            Ok(items) => items.get(step.parse::<usize>().ok()?)?,
            Err(_) => serde_json::from_str::<BTreeMap<String, &RawValue>>(raw.get()).ok()?.remove(&*step)?,
        };
    }
    // A raw value is a slice of the text, so its address gives its position.
    let inside = raw.get().strip_prefix('{')?;
    let (head, tail) = text.split_at_checked(inside.as_ptr().addr().checked_sub(text.as_ptr().addr())?)?;
    let (space, rest) = inside.split_at_checked(inside.len() - inside.trim_start().len())?;
    Some(if rest == "}" { format!("{head}{member}{tail}") } else { format!("{head}{space}{member},{tail}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_schema_gains_one_line() {
        let schema = |line| {
            format!("{{\n  \"properties\": {{\n{line}    \"z\": {{}}\n  }},\n  \"additionalProperties\": false\n}}\n")
        };
        let opened = schema(format!("    {PROPERTY},\n"));
        assert_eq!(allow_bookend(&schema(String::new())).unwrap(), opened);
        assert_eq!(allow_bookend(&opened).unwrap(), opened);
    }

    #[test]
    fn a_root_behind_a_reference_or_in_a_list_is_found_and_nothing_deeper_is_touched() {
        let text = r##"{"$ref": "#/$defs/all", "allOf": [{"$ref": "#"}, {"unevaluatedProperties": false}], "$defs": {
            "all": {"additionalProperties": false, "properties": {}}, "inner": {"additionalProperties": false}}}"##;
        let opened: Value = serde_json::from_str(&allow_bookend(text).unwrap()).unwrap();
        let allows = |pointer: &str| opened.pointer(&format!("{pointer}/properties/bookend")).is_some();
        assert_eq!(["", "/allOf/1", "/$defs/all", "/$defs/inner"].map(allows), [false, true, true, false]);
    }

    #[test]
    fn an_open_schema_is_left_alone() {
        for text in ["", "true", r#"{"properties": {"a": {}}, "additionalProperties": true}"#] {
            assert_eq!(allow_bookend(text).unwrap(), text);
        }
    }
}

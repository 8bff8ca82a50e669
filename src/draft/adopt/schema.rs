//! Lets a closed `values.schema.json` take the key `bookend`. bookend's own chart checks what is under it.

use std::collections::BTreeMap;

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

/// The JSON pointers of the schemas that apply to the values as a whole, and would refuse `bookend`.
fn closed_roots(root: &Value) -> Vec<String> {
    let mut seen = Vec::new();
    let mut waiting = vec![String::new()];
    while let Some(pointer) = waiting.pop() {
        let Some(schema) = root.pointer(&pointer).filter(|_| !seen.contains(&pointer)) else { continue };
        waiting.extend(schema["$ref"].as_str().and_then(|target| target.strip_prefix('#')).map(str::to_owned));
        for key in ["allOf", "anyOf", "oneOf"] {
            let branches = schema[key].as_array().map_or(0, Vec::len);
            waiting.extend((0..branches).map(|at| format!("{pointer}/{key}/{at}")));
        }
        waiting.extend(["then", "else"].map(|key| format!("{pointer}/{key}")));
        seen.push(pointer);
    }
    let restricts = |rule: &Value| *rule == false || rule.as_object().is_some_and(|rule| !rule.is_empty());
    let is_closed = |schema: &Value| {
        schema["properties"].get("bookend").is_none()
            && (restricts(&schema["additionalProperties"]) || restricts(&schema["unevaluatedProperties"]))
    };
    seen.retain(|pointer| root.pointer(pointer).is_some_and(is_closed));
    seen
}

/// Adds `member` to the object at `pointer`, ahead of its first member and indented like it.
fn insert(text: &str, pointer: &str, member: &str) -> Option<String> {
    let mut raw: &RawValue = serde_json::from_str(text).ok()?;
    for step in pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")) {
        raw = match serde_json::from_str::<Vec<&RawValue>>(raw.get()) {
            Ok(items) => items.get(step.parse::<usize>().ok()?)?,
            Err(_) => serde_json::from_str::<BTreeMap<String, &RawValue>>(raw.get()).ok()?.remove(&step)?,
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

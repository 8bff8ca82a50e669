//! Whether an object fits the schema of a CRD that is not there yet, and so cannot be asked. All of it is pure.
//!
//! It knows the structural rules. It evaluates no CEL rule and no `format`.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    fmt,
};

use regex::Regex;
use serde_json::Value;

use crate::plan::{FieldPath, Segment, same};

const RULES: &str = "x-kubernetes-validations";
const EVALUATED: [&str; 15] = [
    "type",
    "enum",
    "required",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "x-kubernetes-list-map-keys",
];
const NOT_EVALUATED: [&str; 5] = ["allOf", "anyOf", "oneOf", "not", "multipleOf"];

/// It never has the value, which may be secret.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    path: FieldPath,
    rule: String,
}

impl Violation {
    pub fn is_of_a_missing_field(&self) -> bool {
        self.rule == REQUIRED
    }
}

const REQUIRED: &str = "is required";

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.rule)
    }
}

/// What a new schema asks of the fields that the old one had too.
#[derive(Default)]
pub struct Demands {
    /// Whether it asks something new that [`Validator`] can judge.
    pub has_evaluated: bool,
    /// The fields of which it asks something new that only the API server can judge.
    pub others: BTreeSet<FieldPath>,
}

fn below<'a>(schema: &'a Value, key: &str) -> &'a Value {
    schema["properties"].get(key).unwrap_or(&schema["additionalProperties"])
}

impl Demands {
    pub fn between(old: &Value, new: &Value) -> Self {
        let mut demands = Self::default();
        demands.compare(old, new, &mut Vec::new());
        demands
    }

    fn compare(&mut self, old: &Value, new: &Value, path: &mut Vec<Segment>) {
        let is_new = |keyword: &&str| new.get(keyword).is_some_and(|demand| *demand != old[keyword]);
        self.has_evaluated |= EVALUATED.iter().any(is_new);
        let rules = |schema: &Value| -> Vec<Value> {
            schema[RULES].as_array().into_iter().flatten().map(|rule| rule["rule"].clone()).collect()
        };
        let old_rules = rules(old);
        // The format of a number says only how wide it is.
        let has_new_format = new["type"] == "string" && is_new(&"format");
        if has_new_format || NOT_EVALUATED.iter().any(is_new) || rules(new).iter().any(|rule| !old_rules.contains(rule))
        {
            self.others.insert(path.clone().into());
        }
        let is_open = old["x-kubernetes-preserve-unknown-fields"] == true;
        let named = new["properties"].as_object().into_iter().flatten();
        let named = named.filter(|(key, _)| !path.is_empty() || *key != "status");
        let named = named.map(|(key, field)| (Segment::Key(key.clone()), below(old, key), field));
        let inner = ["items", "additionalProperties"].map(|key| (Segment::Each, &old[key], &new[key]));
        for (segment, old, new) in named.chain(inner).collect::<Vec<_>>() {
            if new.is_object() && (old.is_object() || is_open) {
                path.push(segment);
                self.compare(old, new, path);
                path.pop();
            }
        }
    }
}

#[derive(Default)]
pub struct Validator {
    /// `None` for one that only Go can read.
    patterns: RefCell<HashMap<String, Option<Regex>>>,
}

fn has_type(value: &Value, wanted: &str) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) => wanted == "boolean",
        Value::Number(number) => {
            wanted == "number" || (wanted == "integer" && number.as_f64().is_some_and(|it| it.fract() == 0.0))
        }
        Value::String(_) => wanted == "string",
        Value::Array(_) => wanted == "array",
        Value::Object(_) => wanted == "object",
    }
}

/// The bound that `value` is past.
fn broken_bound(value: &Value, schema: &Value) -> Option<String> {
    let (measure, least, most) = match value {
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum"),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength"),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems"),
        Value::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties"),
        _ => return None,
    };
    let is_past = |keyword: &str, exclusive: &str, is_beyond: fn(f64, f64) -> bool| {
        let is_exclusive = value.is_number() && schema[exclusive] == true;
        let bound = schema.get(keyword)?.as_f64()?;
        (is_beyond(measure, bound) || (is_exclusive && measure == bound)).then(|| format!("has a {keyword} of {bound}"))
    };
    is_past(least, "exclusiveMinimum", |a, b| a < b).or_else(|| is_past(most, "exclusiveMaximum", |a, b| a > b))
}

impl Validator {
    /// The status is left out, since it is the operator's to write.
    pub fn violations(&self, object: &Value, schema: &Value) -> BTreeSet<Violation> {
        let mut found = BTreeSet::new();
        self.walk(object, schema, &mut Vec::new(), &mut found);
        found.retain(|violation| !violation.path.is_in_status());
        found
    }

    fn matches(&self, pattern: &str, text: &str) -> bool {
        let mut patterns = self.patterns.borrow_mut();
        if !patterns.contains_key(pattern) {
            patterns.insert(pattern.to_owned(), Regex::new(pattern).ok());
        }
        patterns.get(pattern).and_then(Option::as_ref).is_none_or(|regex| regex.is_match(text))
    }

    fn broken_rule(&self, value: &Value, schema: &Value) -> Option<String> {
        if let Some(wanted) = schema["type"].as_str().filter(|wanted| !has_type(value, wanted)) {
            return Some(format!("has to be of the type {wanted}"));
        }
        if schema["enum"].as_array().is_some_and(|allowed| !allowed.iter().any(|it| same(it, value))) {
            return Some(format!("has to be one of {}", schema["enum"]));
        }
        if let Some((pattern, text)) = schema["pattern"].as_str().zip(value.as_str())
            && !self.matches(pattern, text)
        {
            return Some(format!("has to match {pattern}"));
        }
        if let Some((keys, items)) = schema["x-kubernetes-list-map-keys"].as_array().zip(value.as_array()) {
            let key = |item: &Value| Vec::from_iter(keys.iter().flat_map(Value::as_str).map(|it| item[it].to_string()));
            if items.iter().map(key).collect::<BTreeSet<_>>().len() < items.len() {
                return Some(format!("may not have two items with the same {}", schema["x-kubernetes-list-map-keys"]));
            }
        }
        broken_bound(value, schema)
    }

    fn walk<'a>(&self, value: &'a Value, schema: &'a Value, path: &mut Vec<&'a str>, found: &mut BTreeSet<Violation>) {
        // The API server drops a null where it is not allowed.
        if value.is_null() || !schema.is_object() {
            return;
        }
        let at = |path: &[&str]| -> FieldPath {
            let segment = |key: &&str| if key.is_empty() { Segment::Each } else { Segment::Key((*key).to_owned()) };
            path.iter().map(segment).collect::<Vec<_>>().into()
        };
        found.extend(self.broken_rule(value, schema).map(|rule| Violation { path: at(path), rule }));
        for key in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if value.is_object() && value.get(key).is_none() && below(schema, key).get("default").is_none() {
                found.insert(Violation { path: at(&[path, &[key][..]].concat()), rule: REQUIRED.into() });
            }
        }
        let items = value.as_array().into_iter().flatten().map(|item| ("", item, &schema["items"]));
        let fields = value.as_object().into_iter().flatten().map(|(key, it)| (key.as_str(), it, below(schema, key)));
        for (key, value, schema) in items.chain(fields) {
            path.push(key);
            self.walk(value, schema, path, found);
            path.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn yaml(text: &str) -> Value {
        serde_saphyr::from_str(text).unwrap()
    }

    fn root(spec: &str) -> Value {
        json!({"properties": {"spec": yaml(spec), "status": {"type": "object"}}})
    }

    #[test]
    fn an_object_is_held_to_each_structural_rule() {
        for (schema, spec, expected) in [
            ("{type: integer}", "1.5", "spec has to be of the type integer"),
            ("{type: number, maximum: 2}", "2", ""),
            ("{maximum: 2, exclusiveMaximum: true}", "2", "spec has a maximum of 2"),
            ("{items: {minLength: 2}}", "[ab, é]", "spec[*] has a minLength of 2"),
            ("{enum: [a]}", "b", "spec has to be one of [\"a\"]"),
            ("{additionalProperties: {pattern: '^a'}}", "{k: ab, l: b}", "spec.l has to match ^a"),
            ("{pattern: '('}", "b", ""),
            ("{required: [a, b], properties: {a: {default: 1}}}", "{}", "spec.b is required"),
            ("{properties: {a: {required: [b]}}}", "{a: null}", ""),
        ] {
            let object = json!({"spec": yaml(spec), "status": 1});
            let found = Validator::default().violations(&object, &root(schema));
            assert_eq!(Vec::from_iter(found.iter().map(ToString::to_string)).join(", "), expected, "{schema}");
        }
    }

    #[test]
    fn only_a_new_demand_on_a_field_that_an_object_can_have_is_a_reason_to_look() {
        let rule = |message| format!("{{x-kubernetes-validations: [{{rule: a, message: {message}}}]}}");
        for (old, new, expected) in [
            ("{description: a, maximum: 1}", "{description: b}", (false, 0)),
            ("{}", "{properties: {a: {required: [b], format: date}}}", (false, 0)),
            ("{items: {}}", "{items: {maximum: 1}}", (true, 0)),
            ("{x-kubernetes-preserve-unknown-fields: true}", "{properties: {a: {type: string}}}", (true, 0)),
            ("{}", &rule("a"), (false, 1)),
            (&rule("a"), &rule("b"), (false, 0)),
        ] {
            let demands = Demands::between(&root(old), &root(new));
            assert_eq!((demands.has_evaluated, demands.others.len()), expected, "{old} to {new}");
        }
    }
}

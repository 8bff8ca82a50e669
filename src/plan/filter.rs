//! `where`: conditions on an object's fields.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::FieldPath;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(try_from = "BTreeMap<String, Value>")]
pub struct Filter(Vec<Condition>);

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub path: FieldPath,
    /// `null` among these stands for an absent field.
    pub any_of: Vec<Value>,
    pub negated: bool,
    /// Whether the values are globs on text.
    pub is_glob: bool,
}

/// Compares across types where only YAML's quoting tells two values apart.
///
/// An unquoted `True` or `80` has to match the string in the object. A guard that silently never
/// fired would be worse than one that is lenient.
pub fn same(wanted: &Value, found: &Value) -> bool {
    match (wanted, found) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::String(text), other @ (Value::Bool(_) | Value::Number(_)))
        | (other @ (Value::Bool(_) | Value::Number(_)), Value::String(text)) => {
            text.eq_ignore_ascii_case(&other.to_string())
        }
        _ => wanted == found,
    }
}

/// Whether `value` is `{KEY: inner}`, and the inner value if so.
fn unwrapped(key: &str, value: Value) -> (bool, Value) {
    match value {
        Value::Object(mut map) if map.len() == 1 && map.contains_key(key) => {
            (true, map.remove(key).unwrap_or_default())
        }
        other => (false, other),
    }
}

impl Condition {
    fn parse(path: &str, value: Value) -> Result<Self, String> {
        let (negated, value) = unwrapped("not", value);
        let (is_glob, value) = unwrapped("like", value);
        let any_of = match value {
            Value::Array(values) => values,
            one => vec![one],
        };
        if any_of.is_empty() {
            return Err(format!("the list for `{path}` is empty"));
        }
        if any_of.iter().any(|value| value.is_object() || value.is_array()) {
            return Err(format!(
                "`{path}` takes a value, a list of values, null, {{like: ...}} or {{not: ...}}; for a nested field write `{path}.FIELD`"
            ));
        }
        let is_literal = |c| c != '*' && c != '?';
        if is_glob && !any_of.iter().all(|glob| glob.as_str().is_some_and(|glob| glob.contains(is_literal))) {
            return Err(format!("`like` for `{path}` takes text with more than wildcards in it, such as \"name-*\""));
        }
        Ok(Self { path: path.parse()?, any_of, negated, is_glob })
    }

    /// Whether `found` is a case of `wanted`, which is one of this condition's values.
    pub fn accepts(&self, wanted: &Value, found: &Value) -> bool {
        match (self.is_glob, wanted.as_str().zip(found.as_str())) {
            (true, texts) => texts.is_some_and(|(glob, text)| WildMatch::new(glob).matches(text)),
            (false, _) => same(wanted, found),
        }
    }

    pub fn holds(&self, object: &Value) -> bool {
        let found = self.path.find(object);
        let matches = |wanted: &Value| match wanted {
            Value::Null => found.is_empty(),
            _ => found.iter().any(|found| self.accepts(wanted, found)),
        };
        self.any_of.iter().any(matches) != self.negated
    }
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(|condition| condition.holds(object))
    }

    /// Holds where there is a value at `path`.
    pub fn present(path: FieldPath) -> Self {
        Self(vec![Condition { path, any_of: vec![Value::Null], negated: true, is_glob: false }])
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend_from_slice(&other.0);
        self
    }

    pub fn push(&mut self, condition: Condition) {
        self.0.push(condition);
    }

    pub fn conditions(&self) -> &[Condition] {
        &self.0
    }

    pub fn paths(&self) -> Vec<FieldPath> {
        self.0.iter().map(|condition| condition.path.clone()).collect()
    }

    /// Whether metadata alone is not enough to decide.
    pub fn needs_body(&self) -> bool {
        self.0.iter().any(|condition| !condition.path.is_in_metadata())
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.0.iter_mut().flat_map(|condition| &mut condition.any_of)
    }

    /// The values that an object must have, with no alternative.
    pub fn required_values(&self) -> impl Iterator<Item = &str> {
        self.required().map(|(_, value)| value)
    }

    /// The same, each with its path.
    pub fn required(&self) -> impl Iterator<Item = (&FieldPath, &str)> {
        let exact = self.0.iter().filter(|it| !it.negated && !it.is_glob && it.any_of.len() == 1);
        exact.filter_map(|condition| Some((&condition.path, condition.any_of.first()?.as_str()?)))
    }
}

impl TryFrom<BTreeMap<String, Value>> for Filter {
    type Error = String;

    fn try_from(map: BTreeMap<String, Value>) -> Result<Self, String> {
        map.into_iter().map(|(path, value)| Condition::parse(&path, value)).collect::<Result<_, _>>().map(Self)
    }
}

/// The alternate form, `{:#}`, leaves the values out.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |value: &Value| match value {
            Value::Null => "absent".to_owned(),
            _ if f.alternate() => "[hidden]".to_owned(),
            _ => value.to_string(),
        };
        let describe = |Condition { path, any_of, negated, is_glob }: &Condition| {
            let values: Vec<_> = any_of.iter().map(show).collect();
            let not = if *negated { "not " } else { "" };
            let like = if *is_glob { "like " } else { "" };
            format!("{path} is {not}{like}{}", values.join(" or "))
        };
        let conditions: Vec<_> = self.0.iter().map(describe).collect();
        f.write_str(&conditions.join(" and "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filter(value: Value) -> Filter {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn each_form_matches_what_it_says() {
        let object = json!({"spec": {"port": 80, "big": 9007199254740993_u64}, "conditions": [{"type": "Ready", "status": "True"}, {"type": "Other"}]});
        for (condition, expected) in [
            (json!({"spec.port": 80.0}), true),
            (json!({"spec.port": "80"}), true),
            (json!({"spec.port": [1, 2]}), false),
            (json!({"spec.big": 9007199254740992_u64}), false),
            (json!({"spec.gone": null}), true),
            (json!({"spec.gone": ["a", null]}), true),
            (json!({"spec.port": {"not": null}}), true),
            (json!({"conditions[*].status": true}), true),
            (json!({"conditions[*].status": "true"}), false),
            (json!({"spec.port": 80, "spec.gone": 1}), false),
            (json!({"conditions[*].status": {"like": "T*e"}}), true),
            (json!({"conditions[*].status": {"like": "ru*"}}), false),
            (json!({"conditions[*].status": {"not": {"like": ["x*", "Tru?"]}}}), false),
            (json!({"spec.port": {"like": "8*"}}), false),
            (json!({"conditions[type=Ready].status": "True"}), true),
            (json!({"conditions[type=Other].status": "True"}), false),
        ] {
            assert_eq!(filter(condition.clone()).matches(&object), expected, "{condition}");
        }
    }

    #[test]
    fn a_list_is_the_union_of_its_values_and_not_is_the_complement() {
        let mut rng = fastrand::Rng::with_seed(3);
        let pool = [json!(null), json!(1), json!("1"), json!("a"), json!(true), json!(1.5), json!("")];
        for _ in 0..2000 {
            let mut pick = || pool[rng.usize(..pool.len())].clone();
            let (object, a, b) = (json!({"x": [pick(), pick()]}), pick(), pick());
            let holds = |value: Value| filter(json!({"x[*]": value})).matches(&object);
            assert_eq!(holds(json!([a, b])), holds(a.clone()) || holds(b.clone()));
            assert_eq!(holds(json!({"not": [a, b]})), !holds(json!([a, b])));
        }
    }
}

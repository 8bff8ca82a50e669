//! Label selectors, written as a map or in kubectl's syntax.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::names;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(try_from = "Value")]
pub struct Labels(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    /// Empty where any value will do.
    values: Vec<String>,
    negated: bool,
}

impl Requirement {
    fn parse(text: &str) -> Option<Self> {
        let new = |key: &str, values: Vec<&str>, negated| {
            let values = values.into_iter().map(|value| value.trim().to_owned()).collect();
            Some(Self { key: key.trim().to_owned(), values, negated })
        };
        if let Some((head, set)) = text.split_once('(') {
            let (key, operator) = head.trim().split_once(' ')?;
            let set = set.trim_end().strip_suffix(')').filter(|set| !set.trim().is_empty())?;
            let negated = ["in", "notin"].iter().position(|word| *word == operator.trim())? == 1;
            return new(key, set.split(',').collect(), negated);
        }
        for (operator, negated) in [("!=", true), ("==", false), ("=", false)] {
            if let Some((key, value)) = text.split_once(operator) {
                return new(key, vec![value], negated);
            }
        }
        match text.trim().strip_prefix('!') {
            Some(key) => new(key, vec![], true),
            None => new(text, vec![], false),
        }
    }

    fn holds(&self, labels: &Value) -> bool {
        let value = labels.get(&self.key).and_then(Value::as_str);
        value.is_some_and(|value| self.values.is_empty() || self.values.iter().any(|v| v == value)) != self.negated
    }
}

impl Labels {
    pub fn equal_to<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let requirement =
            |(key, value): (&str, &str)| Requirement { key: key.into(), values: vec![value.into()], negated: false };
        Self(pairs.into_iter().map(requirement).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes an object's `metadata.labels`.
    pub fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|requirement| requirement.holds(labels))
    }

    pub fn values(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|requirement| &requirement.values)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.0.iter_mut().flat_map(|requirement| &mut requirement.values)
    }

    /// The values that an object must have, with no alternative.
    pub fn required_values(&self) -> impl Iterator<Item = &String> {
        self.required().map(|(_, value)| value)
    }

    /// The same, each with its key.
    pub fn required(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(|r| !r.negated && r.values.len() == 1).filter_map(|r| Some((&r.key, r.values.first()?)))
    }

    fn parse(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let parts = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let requirements = parts.map(Requirement::parse).collect::<Option<_>>();
        requirements
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a label selector such as `app=web,tier in (a,b)`"))
    }
}

impl TryFrom<Value> for Labels {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let labels = match &value {
            Value::String(text) => Self::parse(text)?,
            Value::Object(map) => {
                let pairs = map.iter().map(|(key, value)| match value.as_str() {
                    Some(text) => Ok((key.as_str(), text)),
                    None => Err(format!("the value of the label `{key}` reads as {value}, not as text: quote it")),
                });
                Self::equal_to(pairs.collect::<Result<Vec<_>, _>>()?)
            }
            _ => return Err("must be a map of labels or a label selector string".into()),
        };
        match labels.0.iter().find(|requirement| !names::is_qualified_name(&requirement.key)) {
            Some(requirement) => Err(format!("`{}` is not a label key", requirement.key)),
            None => Ok(labels),
        }
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |Requirement { key, values, negated }: &Requirement| {
            let bang = if *negated { "!" } else { "" };
            match values.as_slice() {
                [] => format!("{bang}{key}"),
                [value] => format!("{key}{bang}={value}"),
                _ => format!("{key} {} ({})", if *negated { "notin" } else { "in" }, values.join(",")),
            }
        };
        f.write_str(&self.0.iter().map(show).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use kube::core::{Expression, SelectorExt};
    use serde_json::json;

    use super::*;

    #[test]
    fn any_selector_matches_as_kube_says_and_reads_back_as_printed() {
        let mut rng = fastrand::Rng::with_seed(4);
        let word = |rng: &mut fastrand::Rng| ["a", "b", "in"][rng.usize(..3)].to_owned();
        for _ in 0..2000 {
            let expression = |rng: &mut fastrand::Rng| match (word(rng), rng.u8(..6)) {
                (key, 0) => Expression::Equal(key, word(rng)),
                (key, 1) => Expression::NotEqual(key, word(rng)),
                (key, 2) => Expression::In(key, [word(rng), word(rng)].into()),
                (key, 3) => Expression::NotIn(key, [word(rng), word(rng)].into()),
                (key, 4) => Expression::Exists(key),
                (key, _) => Expression::DoesNotExist(key),
            };
            let theirs: kube::core::Selector = (0..rng.usize(1..4)).map(|_| expression(&mut rng)).collect();
            let labels: BTreeMap<_, _> = (0..rng.usize(..4)).map(|_| (word(&mut rng), word(&mut rng))).collect();
            let ours = Labels::try_from(json!(theirs.to_string())).unwrap();
            assert_eq!(ours.matches(&json!(labels)), theirs.matches(&labels), "{theirs} on {labels:?}");
            assert_eq!(Labels::try_from(json!(ours.to_string())), Ok(ours));
        }
    }

    #[test]
    fn a_broken_selector_is_refused() {
        for text in [",", "a=b,", "a in ()", "a in (b", "a near (b)", "=b", "a b"] {
            assert!(Labels::try_from(json!(text)).is_err(), "{text}");
        }
    }
}

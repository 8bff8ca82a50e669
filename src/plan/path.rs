//! Field paths: `spec.ports[0].port`, `data["agent.image"]`, `spec.volumes[*].name`,
//! `status.conditions[type=Ready].status`.

use std::{fmt, str::FromStr};

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    Key(String),
    Index(usize),
    Each,
    /// The elements of a list that have this key with this value.
    Keyed(String, String),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(try_from = "String")]
pub struct FieldPath(Vec<Segment>);

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "-_/$@:".contains(c)
}

/// Reads what follows a `[`, through the `]`.
fn bracket(text: &str) -> Option<(Segment, &str)> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let key = strings.next()?.ok()?;
        return Some((Segment::Key(key), text.get(strings.byte_offset()..)?.strip_prefix(']')?));
    }
    if let Some(quoted) = text.strip_prefix('\'') {
        return quoted.split_once("']").map(|(key, rest)| (Segment::Key(key.to_owned()), rest));
    }
    if let Some((Segment::Key(key), rest)) = key(text)
        && let Some(rest) = rest.strip_prefix('=')
    {
        let (value, rest) = rest.split_once(']')?;
        let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        let value = unquoted.unwrap_or(value);
        let is_sound = !value.is_empty() && !value.contains(['"', '\'', '=', '*']) && value.trim() == value;
        return is_sound.then(|| (Segment::Keyed(key, value.to_owned()), rest));
    }
    match text.split_once(']')? {
        ("*", rest) => Some((Segment::Each, rest)),
        (index, rest) => Some((Segment::Index(index.parse().ok()?), rest)),
    }
}

fn key(text: &str) -> Option<(Segment, &str)> {
    let (key, rest) = text.split_at(text.find(|c| !is_plain(c)).unwrap_or(text.len()));
    (!key.is_empty()).then(|| (Segment::Key(key.to_owned()), rest))
}

impl FieldPath {
    /// Reads a path from the start of `text`, and returns it with what follows it.
    pub fn take(text: &str) -> Option<(Self, &str)> {
        let (first, mut rest) = text.strip_prefix('[').map_or_else(|| key(text), bracket)?;
        let mut steps = vec![first];
        loop {
            let (step, after) = match (rest.strip_prefix('.'), rest.strip_prefix('[')) {
                (Some(after), _) => key(after)?,
                (_, Some(after)) => bracket(after)?,
                _ => return Some((Self(steps), rest)),
            };
            steps.push(step);
            rest = after;
        }
    }

    /// The values at this path. `null` counts as absent, as it does for the API server.
    pub fn find<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        let mut found = vec![root];
        for step in &self.0 {
            found = match step {
                Segment::Key(key) => found.iter().filter_map(|value| value.get(key)).collect(),
                Segment::Index(index) => found.iter().filter_map(|value| value.get(index)).collect(),
                Segment::Each => found.iter().filter_map(|value| value.as_array()).flatten().collect(),
                Segment::Keyed(key, wanted) => {
                    let has_key = |element: &&Value| match &element[key] {
                        Value::String(text) => text == wanted,
                        other => wanted.parse::<Value>().is_ok_and(|wanted| !wanted.is_null() && wanted == *other),
                    };
                    found.iter().filter_map(|value| value.as_array()).flatten().filter(has_key).collect()
                }
            };
        }
        found.retain(|value| !value.is_null());
        found
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// This path with `key` at `position`.
    pub fn with_key(&self, position: usize, key: &str) -> Self {
        let mut path = self.clone();
        if let Some(segment) = path.0.get_mut(position) {
            *segment = Segment::Key(key.to_owned());
        }
        path
    }

    pub fn is_in_metadata(&self) -> bool {
        matches!(self.0.first(), Some(Segment::Key(key)) if key == "metadata")
    }

    pub fn is_in_status(&self) -> bool {
        matches!(self.0.first(), Some(Segment::Key(key)) if key == "status")
    }

    /// Whether `other` is this field or lies within it. A `[*]` here stands for any one step.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len()
            && self.0.iter().zip(&other.0).all(|(ours, theirs)| *ours == Segment::Each || ours == theirs)
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.contains(&Segment::Each)
    }

    /// A key that was cut at its dots, as in `metadata.labels.acme.io/tier`, can never match.
    fn splits_a_label(&self) -> bool {
        let in_map = matches!(self.0.get(1), Some(Segment::Key(key)) if key == "labels" || key == "annotations");
        self.is_in_metadata() && in_map && self.0.len() > 3
    }
}

impl From<Vec<Segment>> for FieldPath {
    fn from(segments: Vec<Segment>) -> Self {
        Self(segments)
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Self::take(text) {
            Some((path, "")) if path.splits_a_label() => {
                Err(format!("`{text}` needs brackets round a key with dots, as in metadata.labels[\"acme.io/tier\"]"))
            }
            Some((path, "")) => Ok(path),
            _ => Err(format!(
                "`{text}` is not a field path such as spec.ports[0].port, data[\"agent.image\"], \
                 spec.volumes[*].name or status.conditions[type=Ready].status"
            )),
        }
    }
}

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Segment::Key(key) if key.is_empty() || !key.chars().all(is_plain) => write!(f, "[{}]", Value::from(&**key)),
            Segment::Key(key) if position == 0 => f.write_str(key),
            Segment::Key(key) => write!(f, ".{key}"),
            Segment::Index(index) => write!(f, "[{index}]"),
            Segment::Each => f.write_str("[*]"),
            Segment::Keyed(key, value) => write!(f, "[{key}={value}]"),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn noise(rng: &mut fastrand::Rng) -> String {
        let alphabet: Vec<char> = "ab0=.[]\"'\\* é}\n".chars().collect();
        (0..rng.usize(..8)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
    }

    #[test]
    fn any_path_reads_back_as_printed_and_finds_the_value_planted_there() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let step = |rng: &mut fastrand::Rng| match rng.u8(..4) {
                0 => Segment::Index(rng.usize(..3)),
                1 => Segment::Each,
                _ => Segment::Key(noise(rng)),
            };
            let path = FieldPath((0..rng.usize(1..5)).map(|_| step(&mut rng)).collect());
            assert_eq!(path.to_string().parse(), Ok(path.clone()));
            let document = path.0.iter().rev().fold(json!(7), |inner, step| match step {
                Segment::Key(key) => json!({key: inner, "decoy": 1}),
                Segment::Index(index) => vec![json!(1); *index].into_iter().chain([inner]).collect(),
                Segment::Each => json!([null, inner]),
                Segment::Keyed(..) => unreachable!(),
            });
            assert_eq!(path.find(&document), [&json!(7)], "{path}");
        }
    }

    #[test]
    fn any_text_is_refused_or_means_one_path() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            if let Ok(path) = noise(&mut rng).parse::<FieldPath>() {
                assert_eq!(path.to_string().parse(), Ok(path));
            }
        }
    }

    #[test]
    fn near_misses_are_refused() {
        for text in [
            "",
            ".spec",
            "spec.",
            "spec..a",
            "a[",
            "a[-1]",
            "a[b]",
            "a[b=]",
            "a[b==c]",
            "a b",
            "metadata.labels.acme.io/x",
        ] {
            assert!(text.parse::<FieldPath>().is_err(), "{text}");
        }
    }
}

//! From bytes to values, read as kubectl and Helm would read them, with the line of each value.

use std::{borrow::Cow, collections::HashMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Number, Value};
use serde_saphyr::Spanned;

/// The most that a ConfigMap holds is a quarter of this.
pub const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 100_000;

/// One YAML document.
#[derive(Default)]
pub struct Document {
    pub value: Value,
    /// By path, written as `.teardown.stages[0].name`.
    lines: HashMap<String, u64>,
}

impl Document {
    /// The line of `path`, or else of the nearest value that encloses it.
    pub fn line(&self, mut path: &str) -> Option<u64> {
        loop {
            if let Some(line) = self.lines.get(path) {
                return Some(*line);
            }
            path = path.get(..path.rfind(['.', '['])?)?;
        }
    }

    fn flatten(&mut self, node: Node, path: &str) -> Value {
        // Nothing deeper than a plan's own keys is ever pointed at.
        let mut child = |path: String, line: u64, node: Node| {
            if path.len() < 128 {
                self.lines.insert(path.clone(), line);
            }
            self.flatten(node, path.get(..128).unwrap_or(&path))
        };
        match node {
            Node::Scalar(value) => value,
            Node::List(items) => (items.into_iter().enumerate())
                .map(|(index, item)| child(format!("{path}[{index}]"), item.referenced.line(), item.value))
                .collect(),
            Node::Map(entries) => (entries.into_iter())
                .map(|(key, line, value)| (key.clone(), child(format!("{path}.{key}"), line, value)))
                .collect::<Map<_, _>>()
                .into(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("line {0} is not UTF-8, or UTF-16 with a byte-order mark: save the file as UTF-8")]
    NotText(usize),
}

pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, DecodeError> {
    if bytes.len() > MAX_BYTES {
        return Err(DecodeError::TooLarge);
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    match text.lines().position(|line| line.contains('\0') || (is_malformed && line.contains('\u{fffd}'))) {
        Some(index) => Err(DecodeError::NotText(index + 1)),
        None => Ok(text),
    }
}

fn options(max_nodes: usize, max_bytes: usize) -> serde_saphyr::Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: max_nodes,
            max_events: 4 * max_nodes,
            max_total_scalar_bytes: max_bytes,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_NODES },
    }
}

/// Reads Kubernetes objects of any size. They stay as JSON text, which takes a tenth of the room.
pub fn objects(bytes: &[u8]) -> Result<Vec<String>, String> {
    #[derive(Deserialize)]
    #[serde(from = "Value")]
    struct Json(String);
    impl From<Value> for Json {
        fn from(value: Value) -> Self {
            Self(value.to_string())
        }
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let limit = text.len() + MAX_NODES;
    let objects: Vec<Json> = serde_saphyr::from_multiple_with_options(&text, options(limit, 2 * limit))
        .map_err(|error| error.render_with_formatter(&serde_saphyr::UserMessageFormatter))?;
    Ok(objects.into_iter().map(|json| json.0).filter(|json| json != "null").collect())
}

/// Reads every document that is not empty. An error comes with its line.
pub fn read(text: &str) -> Result<Vec<Document>, (Option<u64>, String)> {
    let options = options(MAX_NODES, MAX_BYTES);
    let nodes: Vec<Spanned<Node>> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        (error.location().map(|location| location.line()), reword(&message))
    })?;
    let documents = nodes.into_iter().map(|node| {
        let mut document = Document::default();
        document.lines.insert(String::new(), node.referenced.line());
        document.value = document.flatten(node.value, "");
        document
    });
    Ok(documents.filter(|document| !document.value.is_null()).collect())
}

/// Drops the position, which is given apart, and states a limit in place of the parser's counter.
fn reword(message: &str) -> String {
    if message.contains("Depth {") || message.contains("recursion limit") {
        format!("it is nested more than {MAX_DEPTH} deep")
    } else if message.contains("too large or too complex") {
        format!("with its aliases expanded it is past the limit of {MAX_NODES} values or {} MiB", MAX_BYTES >> 20)
    } else {
        message.split_once(" at line ").map_or(message, |(message, _)| message).to_owned()
    }
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(String, u64, Node)>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    /// Helm prints 1000000 as `1e+06`, and kubectl sends that on as an integer.
    fn visit_f64<E: Error>(self, value: f64) -> Result<Node, E> {
        if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
            return self.visit_i64(value as i64);
        }
        Number::from_f64(value)
            .map(|number| Node::Scalar(number.into()))
            .ok_or_else(|| E::custom("not a finite number"))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = input.next_entry::<Spanned<Node>, Node>()? {
            let text = match key.value {
                Node::Scalar(Value::String(text)) => text,
                Node::Scalar(other) => other.to_string(),
                _ => return Err(A::Error::custom("a key must be text; a `{{ }}` template has to be rendered first")),
            };
            entries.push((text, key.referenced.line(), value));
        }
        Ok(Node::Map(entries))
    }
}

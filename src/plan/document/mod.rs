//! From bytes to values, read as kubectl and Helm would read them, with the line of each value.

mod json_text;
mod limits;

use std::{borrow::Cow, collections::HashMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Number, Value};
use serde_saphyr::{NonFiniteFloatPolicy, Span, Spanned};

pub use self::limits::MAX_BYTES;
use self::{
    json_text::JsonText,
    limits::{ALL_OBJECTS, MAX_DOCUMENTS, ONE_OBJECT, PLAN},
};

/// One YAML document.
#[derive(Default)]
pub struct Document {
    pub value: Value,
    /// By path, written as `.teardown.stages[0].name`.
    lines: HashMap<String, u64>,
    /// The path and the line of each key that repeats an earlier one. As in Helm, the last one counts.
    pub duplicates: Vec<(String, u64)>,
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

    fn flatten(&mut self, node: Spanned<Node>, path: &str, source: &str) -> Value {
        match node.value {
            Node::Scalar(value) => value,
            Node::Overflow => spelling(node.defined.span(), source).into(),
            Node::List(items) => (items.into_iter().enumerate())
                .map(|(index, item)| self.child(format!("{path}[{index}]"), item.referenced.line(), item, source))
                .collect(),
            Node::Map(entries) => {
                let mut map = Map::new();
                for (key, line, node) in entries {
                    let path = format!("{path}.{key}");
                    if map.contains_key(&key) {
                        self.duplicates.push((path.clone(), line));
                    }
                    map.insert(key, self.child(path, line, node, source));
                }
                map.into()
            }
        }
    }

    fn child(&mut self, path: String, line: u64, node: Spanned<Node>, source: &str) -> Value {
        // Nothing deeper than a plan's own keys is ever pointed at.
        if path.len() < 128 {
            self.lines.insert(path.clone(), line);
        }
        self.flatten(node, path.get(..128).unwrap_or(&path), source)
    }
}

fn spelling(span: Span, source: &str) -> Option<&str> {
    let start = usize::try_from(span.byte_offset()?).ok()?;
    source.get(start..)?.get(..usize::try_from(span.byte_len()?).ok()?)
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

/// Reads Kubernetes objects. They stay as JSON text, which takes a tenth of the room.
pub fn objects(bytes: &[u8]) -> Result<Vec<String>, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut objects = Vec::new();
    let mut values = 0;
    let mut size = 0;
    let options = ONE_OBJECT.options(NonFiniteFloatPolicy::Reject);
    // Only from a reader does the parser hold each document to the limits on its own.
    for document in serde_saphyr::read_with_options::<_, JsonText>(&mut text.as_bytes(), options) {
        let json = document.map_err(|error| {
            let position = error.location().map(|location| format!(" at line {}", location.line()));
            ONE_OBJECT.reword(&error) + &position.unwrap_or_default()
        })?;
        values += json.values;
        size += json.text.len();
        if values > ALL_OBJECTS.values || size > ALL_OBJECTS.bytes {
            return Err(ALL_OBJECTS.exceeded());
        }
        if objects.len() == MAX_DOCUMENTS {
            return Err(format!("it is past the limit of {MAX_DOCUMENTS} documents"));
        }
        if json.text != "null" {
            objects.push(json.text);
        }
    }
    Ok(objects)
}

/// Reads a chart's file, or what Helm has rendered. An error is only its line, since the text may hold secrets.
pub fn values(text: &str) -> Result<Vec<Value>, u64> {
    serde_saphyr::from_multiple_with_options(text, ALL_OBJECTS.options(NonFiniteFloatPolicy::AsString))
        .map_err(|error| error.location().map_or(1, |location| location.line()))
}

/// Reads every document that is not empty. An error comes with its line.
pub fn read(text: &str) -> Result<Vec<Document>, (Option<u64>, String)> {
    let options = PLAN.options(NonFiniteFloatPolicy::PassThrough);
    let nodes: Vec<Spanned<Node>> = serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| (error.location().map(|location| location.line()), PLAN.reword(&error)))?;
    let documents = nodes.into_iter().map(|node| {
        let mut document = Document::default();
        document.lines.insert(String::new(), node.referenced.line());
        document.value = document.flatten(node, "", text);
        document
    });
    Ok(documents.filter(|document| !document.value.is_null()).collect())
}

enum Node {
    Scalar(Value),
    /// It looks like a number that is too large, so it is the text as it was written.
    Overflow,
    List(Vec<Spanned<Node>>),
    Map(Vec<(String, u64, Spanned<Node>)>),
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
        Ok(Number::from_f64(value).map_or(Node::Overflow, |number| Node::Scalar(number.into())))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = input.next_entry::<Spanned<Node>, Spanned<Node>>()? {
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

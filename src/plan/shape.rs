//! Reads a plan's types from a value, with errors that keep their facts.
//!
//! serde_json's own error is only a sentence, which names Rust's types and may quote a secret.

use std::fmt;

use serde::{
    Deserializer,
    de::{
        Error, Expected, IntoDeserializer, Unexpected, Visitor,
        value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::{Map, Value};

use super::names::nearest;

#[derive(Debug)]
pub enum ShapeError {
    /// `what` is a key, or a value that has to be one of a few.
    Unknown {
        what: &'static str,
        name: String,
        known: &'static [&'static str],
    },
    MissingKey(&'static str),
    /// `found` is the type, and `value` the value if it is a scalar.
    WrongType {
        found: &'static str,
        value: Option<String>,
        expected: String,
    },
    Other(String),
}

impl ShapeError {
    /// For a plan that may hold a Secret's data.
    pub fn without_value(self) -> Self {
        match self {
            Self::WrongType { found, expected, .. } => Self::WrongType { found, value: None, expected },
            other => other,
        }
    }
}

impl fmt::Display for ShapeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown { what, name, known } => {
                write!(f, "unknown {what} `{name}`")?;
                if let Some((near, _)) = nearest(name, known.iter().copied()) {
                    write!(f, "; did you mean `{near}`?")?;
                }
                write!(f, " (known here: {})", known.join(", "))
            }
            Self::MissingKey(key) => write!(f, "needs the key `{key}`"),
            Self::WrongType { found, value: Some(value), expected } => {
                write!(f, "found {found} {value}, expected {expected}")
            }
            Self::WrongType { found, value: None, expected } => write!(f, "found {found}, expected {expected}"),
            Self::Other(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for ShapeError {}

impl Error for ShapeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let (found, value) = match found {
            Unexpected::Bool(value) => ("boolean", Some(format!("`{value}`"))),
            Unexpected::Unsigned(value) => ("integer", Some(format!("`{value}`"))),
            Unexpected::Signed(value) => ("integer", Some(format!("`{value}`"))),
            Unexpected::Float(value) => ("floating point", Some(format!("`{value}`"))),
            Unexpected::Str(value) => ("string", Some(format!("{value:?}"))),
            Unexpected::Seq => ("a list", None),
            Unexpected::Map => ("map", None),
            _ => ("null", None),
        };
        Self::WrongType { found, value, expected: expected.to_string() }
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::Unknown { what: "key", name: name.to_owned(), known }
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::Unknown { what: "value", name: name.to_owned(), known }
    }

    fn missing_field(key: &'static str) -> Self {
        Self::MissingKey(key)
    }
}

/// A value to read from.
#[derive(Clone, Copy)]
pub struct PlanValue<'a>(pub &'a Value);

impl PlanValue<'_> {
    /// Fails with what this value is, and with `expected` in a plan author's words.
    fn is_not<T>(self, expected: &str) -> Result<T, ShapeError> {
        let found = match self.0 {
            Value::Null => Unexpected::Unit,
            Value::Bool(value) => Unexpected::Bool(*value),
            Value::Number(number) => {
                number.as_i64().map_or(Unexpected::Float(number.as_f64().unwrap_or_default()), Unexpected::Signed)
            }
            Value::String(text) => Unexpected::Str(text),
            Value::Array(_) => Unexpected::Seq,
            Value::Object(_) => Unexpected::Map,
        };
        Err(ShapeError::invalid_type(found, &expected))
    }
}

fn entries(map: &Map<String, Value>) -> MapDeserializer<'_, impl Iterator<Item = (&str, PlanValue<'_>)>, ShapeError> {
    MapDeserializer::new(map.iter().map(|(key, value)| (key.as_str(), PlanValue(value))))
}

impl<'de> IntoDeserializer<'de, ShapeError> for PlanValue<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for PlanValue<'de> {
    type Error = ShapeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => SeqDeserializer::new(items.iter().map(PlanValue)).deserialize_any(visitor),
            Value::Object(map) => entries(map).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        match self.0 {
            // YAML takes `no` and `1.20` for a boolean and a number.
            Value::Bool(_) | Value::Number(_) => self.is_not("text: quote it"),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        if self.0.is_array() { self.deserialize_any(visitor) } else { self.is_not("a list") }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ShapeError> {
        // A list is let through, so that an empty section may be written `[]`.
        if self.0.is_object() || self.0.is_array() { self.deserialize_any(visitor) } else { self.is_not("a map") }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, ShapeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ShapeError> {
        match self.0 {
            Value::String(text) => visitor.visit_enum(text.as_str().into_deserializer()),
            Value::Object(map) if map.len() == 1 => visitor.visit_enum(MapAccessDeserializer::new(entries(map))),
            _ => self.is_not("text"),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str bytes byte_buf
        unit unit_struct tuple tuple_struct map identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::plan::Plan;

    #[test]
    fn an_error_is_in_a_plan_authors_words_and_can_do_without_the_value() {
        for (plan, said, without_value) in [
            (
                json!({"name": false}),
                "found boolean `false`, expected text: quote it",
                "found boolean, expected text: quote it",
            ),
            (json!({"defaults": "a"}), "found string \"a\", expected a list", "found string, expected a list"),
            (json!({"teardown": 1}), "found integer `1`, expected a map", "found integer, expected a map"),
            (json!({"teardown": {"stages": [{}]}}), "needs the key `name`", "needs the key `name`"),
        ] {
            let error = Plan::deserialize(PlanValue(&plan)).unwrap_err();
            assert_eq!(error.to_string(), said);
            assert_eq!(error.without_value().to_string(), without_value);
        }
    }

    #[test]
    fn it_takes_and_refuses_what_serde_json_does() {
        let values = [
            json!(null),
            json!(true),
            json!(1),
            json!(-1),
            json!(0.5),
            json!("fail"),
            json!("1m"),
            json!([]),
            json!(["a"]),
            json!({}),
            json!({"fail": null}),
        ];
        let stage = json!({"name": "s", "patch": [{"resource": "pods", "where": {"a": 1}, "labels": {}}], "with": {"a": 1}, "optional": true});
        let mut plan =
            json!({"version": 1, "name": "a", "teardown": {"timeout": "1m", "onFailure": "fail", "stages": [stage]}});
        plan["teardown"]["stages"][0]["patch"][0]["labels"]["a"] = "b".into();
        let in_stage = ["", "/patch", "/patch/0/where", "/patch/0/labels", "/with", "/with/a", "/optional"];
        let in_plan =
            ["/version", "/name", "/teardown", "/teardown/timeout", "/teardown/onFailure", "/teardown/stages"];
        for place in in_plan.map(str::to_owned).into_iter().chain(in_stage.map(|it| format!("/teardown/stages/0{it}")))
        {
            for value in &values {
                let mut plan = plan.clone();
                plan.pointer_mut(&place).unwrap().clone_from(value);
                let (ours, theirs) = (Plan::deserialize(PlanValue(&plan)).ok(), Plan::deserialize(&plan).ok());
                assert_eq!(format!("{ours:?}"), format!("{theirs:?}"), "{value} at {place}");
            }
        }
        assert!(Plan::deserialize(PlanValue(&plan)).is_ok());
    }
}

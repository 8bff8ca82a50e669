//! Turns one YAML document into JSON text as it streams past, and refuses one that has too many maps.
//!
//! A tree of values can take a hundred times the room of its text, so none is built here.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

/// A map takes about 640 bytes once it is a value, however little is in it. 1.5 MB of bare schema,
/// which is as much as etcd stores, has 60,000.
const MAX_MAPS: usize = 65_000;

#[derive(Default)]
pub struct JsonText {
    pub text: String,
    maps: usize,
    pub values: usize,
}

impl JsonText {
    fn scalar<E: Error>(&mut self, value: impl Into<Value>) -> Result<(), E> {
        self.text += &value.into().to_string();
        Ok(())
    }

    /// Ends a list or a map, in which every item is followed by a comma.
    fn close(&mut self, bracket: char) {
        if self.text.ends_with(',') {
            self.text.pop();
        }
        self.text.push(bracket);
    }
}

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut json = Self::default();
        DeserializeSeed::deserialize(&mut json, input)?;
        json.text.shrink_to_fit();
        Ok(json)
    }
}

impl<'de> DeserializeSeed<'de> for &mut JsonText {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        self.values += 1;
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut JsonText {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.text.push('[');
        while items.next_element_seed(&mut *self)?.is_some() {
            self.text.push(',');
        }
        self.close(']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.maps += 1;
        if self.maps > MAX_MAPS {
            return Err(A::Error::custom(format!("one document in it is past the limit of {MAX_MAPS} maps")));
        }
        self.text.push('{');
        while let Some(key) = entries.next_key::<String>()? {
            (&mut *self).visit_str(&key)?;
            self.text.push(':');
            entries.next_value_seed(&mut *self)?;
            self.text.push(',');
        }
        self.close('}');
        Ok(())
    }
}

//! Ways of reading a key that several of the plan's types share.

use serde::{Deserialize, Deserializer};

/// Reads `null` as an omitted section, which is what a template with a false condition leaves.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Refuses `null` and an empty value, so that a template which renders nothing selects nothing.
pub fn non_empty<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default + PartialEq,
{
    Option::deserialize(input)?.filter(|value| *value != T::default()).ok_or_else(|| {
        serde::de::Error::custom("is empty, which never means \"everything\": fill it in or leave the key out")
    })
}

//! Keeps a Secret's data out of what is printed. The API server and webhooks quote what they reject.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// Every spelling of the values in a Secret, or in a patch for one. The longest come first.
pub fn values_of(secret: &Value) -> Vec<String> {
    let written = ["data", "stringData"].into_iter().filter_map(|key| secret[key].as_object()).flatten();
    let written = written.map(|(_, value)| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let spellings = written.flat_map(|text| {
        let decoded = BASE64_STANDARD.decode(&text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let plain = decoded.into_iter().chain([text]);
        plain.flat_map(|text| [BASE64_STANDARD.encode(&text), text.escape_default().to_string(), text])
    });
    // Hiding the likes of `1` would garble a message and give the value away as well.
    let mut values: Vec<_> = spellings.filter(|text| text.len() >= 4).collect();
    values.sort_by_key(|text| std::cmp::Reverse(text.len()));
    values
}

pub fn hide(text: &str, values: &[String]) -> String {
    values.iter().fold(text.to_owned(), |text, value| text.replace(value, "[hidden]"))
}

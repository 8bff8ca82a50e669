//! Keeps a Secret's data out of what is printed. The API server and webhooks quote what they reject.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// Every spelling of the values in a Secret, or in a patch for one. The longest come first.
pub fn values_of(secret: &Value) -> Vec<String> {
    let written = ["data", "stringData"].into_iter().filter_map(|key| secret[key].as_object()).flatten();
    // A value that is not quoted may have been read as a map, such as `{word}`.
    let written = written.flat_map(|(_, value)| {
        let keys = value.as_object().into_iter().flat_map(|map| map.keys().cloned());
        keys.chain([value.as_str().map_or_else(|| value.to_string(), str::to_owned)])
    });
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

/// Hides each of `values`, and each quotation that is a part of one. A parser quotes only what it stumbles on.
pub fn hide_with_parts(text: &str, values: &[String]) -> String {
    let quoted = ['"', '\''].into_iter().flat_map(|quote| text.split(quote).skip(1));
    let parts = quoted.filter(|part| values.iter().any(|value| value.contains(part))).map(str::to_owned);
    let mut hidden: Vec<_> =
        parts.chain(values.iter().filter(|it| it.len() >= 8).cloned()).filter(|it| it.len() >= 4).collect();
    hidden.sort_by_key(|text| std::cmp::Reverse(text.len()));
    hide(text, &hidden)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_however_a_parser_spells_it() {
        let values = values_of(&json!({"stringData": {"a": "p&ss/word", "b": {"braced": null}}}));
        assert_eq!(hide("p&ss/word map[braced]", &values), "[hidden] map[[hidden]]");
        let said = r#"it's an unknown anchor 'starred', and the key "tail" has no value in 'a.yaml'"#;
        let hidden = hide_with_parts(said, &["*starred".into(), "head,tail".into()]);
        assert_eq!(hidden, r#"it's an unknown anchor '[hidden]', and the key "[hidden]" has no value in 'a.yaml'"#);
    }
}

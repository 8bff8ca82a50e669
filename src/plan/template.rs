//! `${parent.PATH}`. It is replaced inside parsed values, so a parent's text is never read as YAML.

use serde_json::Value;

use super::{FieldPath, Manifest, Selector};

const OPEN: &str = "${parent.";
pub const UID: &str = "${parent.metadata.uid}";
pub const NAME: &str = "${parent.metadata.name}";
pub const NAMESPACE: &str = "${parent.metadata.namespace}";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("`${{parent.` must be followed by the path of one field and `}}`")]
    Syntax,
    #[error("the parent has no {0}")]
    Missing(FieldPath),
    #[error("the parent's {0} is a list or a map, not text")]
    NotText(FieldPath),
    #[error("a field of the parent that the selector uses is empty or `*`")]
    Widening,
    #[error("a field of the parent in `{key}` is not {expected}")]
    BadSelector { key: &'static str, expected: &'static str },
    #[error("{0}")]
    BadObject(String),
}

enum Piece<'a> {
    Text(&'a str),
    Field(FieldPath),
}

pub fn is_templated(text: &str) -> bool {
    text.contains(OPEN)
}

fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, Error> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once(OPEN) {
        let (path, rest) = FieldPath::take(after)
            .and_then(|(path, rest)| Some((path, rest.strip_prefix('}')?)))
            .filter(|(path, _)| !path.has_wildcard())
            .ok_or(Error::Syntax)?;
        pieces.extend([Piece::Text(before), Piece::Field(path)]);
        text = rest;
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| !matches!(piece, Piece::Text("")));
    Ok(pieces)
}

/// Checks the syntax of every placeholder in `value`.
pub fn check(value: &Value) -> Result<(), Error> {
    match value {
        Value::String(text) => pieces(text).map(drop),
        Value::Array(items) => items.iter().try_for_each(check),
        Value::Object(fields) => fields.values().try_for_each(check),
        _ => Ok(()),
    }
}

fn field<'a>(path: &FieldPath, parent: &'a Value) -> Result<&'a Value, Error> {
    path.find(parent).first().copied().ok_or_else(|| Error::Missing(path.clone()))
}

fn render_text(text: &str, parent: &Value) -> Result<String, Error> {
    let render = |piece: &Piece| match piece {
        Piece::Text(text) => Ok((*text).to_owned()),
        Piece::Field(path) => match field(path, parent)? {
            Value::String(text) => Ok(text.clone()),
            Value::Array(_) | Value::Object(_) => Err(Error::NotText(path.clone())),
            scalar => Ok(scalar.to_string()),
        },
    };
    pieces(text)?.iter().map(render).collect()
}

fn render(value: &mut Value, parent: &Value) -> Result<(), Error> {
    match value {
        Value::String(text) => {
            *value = match pieces(text)?.as_slice() {
                [Piece::Field(path)] => field(path, parent)?.clone(),
                _ => render_text(text, parent)?.into(),
            };
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| render(item, parent)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| render(field, parent)),
        _ => Ok(()),
    }
}

/// The object that `template` stands for under `parent`.
pub fn object(template: &Manifest, parent: &Value) -> Result<Manifest, Error> {
    let mut value = template.value().clone();
    render(&mut value, parent)?;
    let object = Manifest::try_from(value).map_err(Error::BadObject)?;
    object.malformed(|_| false).map_or(Ok(object), |problem| Err(Error::BadObject(problem.into())))
}

/// The namespace and name alone, which can still be told when another field of the parent has gone.
pub fn address(template: &Manifest, parent: &Value, default_namespace: &str) -> Option<(String, String)> {
    Some((
        render_text(template.namespace().unwrap_or(default_namespace), parent).ok()?,
        render_text(template.name(), parent).ok()?,
    ))
}

/// The selector that `template` stands for under `parent`. A parent can fill it in, not widen it.
pub fn selector(template: &Selector, parent: &Value) -> Result<Selector, Error> {
    let mut selector = template.clone();
    let Selector { names, namespaces, labels, filter, .. } = &mut selector;
    for text in names.iter_mut().chain(namespaces).chain(labels.values_mut()).filter(|text| is_templated(text)) {
        *text = render_text(text, parent)?;
        if text.is_empty() || text == "*" {
            return Err(Error::Widening);
        }
    }
    filter.values_mut().try_for_each(|value| render(value, parent))?;
    match selector.malformed(|_| false) {
        Some((key, _, expected)) => Err(Error::BadSelector { key, expected }),
        None => Ok(selector),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rendered(mut value: Value, parent: &Value) -> Result<Value, Error> {
        render(&mut value, parent).map(|()| value)
    }

    #[test]
    fn a_whole_value_keeps_its_type_and_other_placeholders_stay() {
        let parent = json!({"spec": {"port": 80, "a.b}": [1]}});
        let template = json!(["${parent.spec.port}", ":${parent.spec.port} ${HOME}", "${parent.spec[\"a.b}\"]}", ""]);
        assert_eq!(rendered(template, &parent), Ok(json!([80, ":80 ${HOME}", [1], ""])));
        assert_eq!(rendered(json!("${parent.spec.x}"), &parent), Err(Error::Missing("spec.x".parse().unwrap())));
    }

    #[test]
    fn a_parents_text_is_never_read_again() {
        let text = "\"}\nhostPID: true\n${parent.b}";
        let parent = json!({"a": text, "b": "secret"});
        assert_eq!(rendered(json!({"k": "x${parent.a}"}), &parent), Ok(json!({"k": format!("x{text}")})));
    }

    #[test]
    fn a_parent_cannot_widen_a_selector() {
        for (key, template) in [
            ("labels", json!({"k": "${parent.a}"})),
            ("names", json!(["${parent.a}"])),
            ("namespaces", json!(["${parent.a}"])),
        ] {
            let template: Selector = serde_json::from_value(json!({"resource": "pods", key: template})).unwrap();
            assert!(selector(&template, &json!({"a": "fine"})).is_ok());
            for hostile in [json!(""), json!("*"), json!("a,b/../c"), json!(["a"])] {
                assert!(selector(&template, &json!({"a": hostile})).is_err(), "{key}: {hostile}");
            }
        }
    }
}

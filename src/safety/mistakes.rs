//! Finds the conditions of a `where` that cannot mean what they say. All of it is pure.
//!
//! A misspelt field is absent from every object, and a misspelt value is in none. Either makes a
//! selector match more or fewer objects than its author meant.

use serde_json::Value;

use crate::{
    cluster::openapi::{AdditionalProperties, PublishedSchema, Schemas},
    plan::{Condition, Scope, Segment, Selector, names, nearest, same, template},
};

/// What a selector is for, which decides the kind of mistake that does harm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Write,
    RefuseIf,
    RefuseUnless,
    Read,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    pub message: String,
    /// Whether the selector matches more for it, and not fewer.
    widens: bool,
    /// Whether the field is right, and can have none of the values.
    is_impossible: bool,
}

impl Mistake {
    /// What makes it an error, if anything does.
    pub fn harm(&self, purpose: Purpose) -> Option<&'static str> {
        match (purpose, self.widens) {
            _ if self.is_impossible => Some("the condition can never hold"),
            (Purpose::Write, true) => Some("it would change objects that were not meant"),
            (Purpose::RefuseIf, false) | (Purpose::RefuseUnless, true) => Some("the guard would not refuse"),
            _ => None,
        }
    }

    fn in_field(condition: &Condition, message: String) -> Self {
        Self { message, widens: condition.holds(&Value::Null), is_impossible: false }
    }

    /// `objection` says why the field cannot have a value.
    fn in_values(condition: &Condition, objection: impl Fn(&Value) -> Option<String>) -> Option<Self> {
        let known = condition.any_of.iter().filter(|value| !value.as_str().is_some_and(template::is_templated));
        let objections: Vec<_> = known.filter_map(objection).collect();
        Some(Self {
            message: format!("`{}` {}", condition.path, objections.first()?),
            widens: condition.negated,
            is_impossible: !condition.negated && objections.len() == condition.any_of.len(),
        })
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// What can be told with no cluster. `namespace` is the plan's, if that is known.
pub fn in_metadata(condition: &Condition, selector: &Selector, namespace: Option<&str>) -> Option<Mistake> {
    let [Segment::Key(root), Segment::Key(field), rest @ ..] = condition.path.segments() else { return None };
    let is_outside = |allowed: &[String], text: &String| {
        !condition.negated
            && !allowed.is_empty()
            && !allowed.iter().any(|it| it == text || it == "*" || template::is_templated(it))
    };
    let namespaces = match (&selector.namespaces[..], namespace) {
        ([], Some(default)) => vec![default.to_owned()],
        (given, _) => given.to_vec(),
    };
    let objection = |value: &Value| {
        let text = text(value);
        let why = match (field.as_str(), rest) {
            _ if root != "metadata" || value.is_null() => return None,
            ("namespace", []) if selector.scope() == Scope::Cluster => "the kind is cluster-scoped",
            _ if condition.is_glob => return None,
            ("name" | "namespace" | "labels", _) if text.contains('*') => {
                "a `*` is taken literally, except in `{like: ...}`"
            }
            ("name", []) if !names::is_object_name(&text) => "that is no name",
            ("name", []) if is_outside(&selector.names, &text) => "it is not among the selector's `names`",
            ("namespace", []) if !names::is_dns_label(&text) => "that is no namespace",
            ("namespace", []) if is_outside(&namespaces, &text) => "it is not among the selector's `namespaces`",
            ("labels", [_]) if !names::is_label_value(&text) => "that is no label value",
            _ => return None,
        };
        Some(format!("is never {value}: {why}"))
    };
    Mistake::in_values(condition, objection)
}

/// What the schema of one version has against `condition`.
pub fn in_schema(condition: &Condition, schemas: &Schemas) -> Option<Mistake> {
    let path = &condition.path;
    let mut schema = schemas.root()?;
    for (position, segment) in path.segments().iter().enumerate() {
        let missing = |hint: String| Some(Mistake::in_field(condition, format!("there is no field `{path}`; {hint}")));
        let next = match (segment, &*schema.r#type) {
            (Segment::Key(key), "object" | "") => match property(schema, key) {
                SchemaField::Known(next) => next,
                SchemaField::Any => return None,
                SchemaField::Missing => {
                    let (near, _) = nearest(key, schema.properties.keys().map(|name| &**name))?;
                    return missing(format!("did you mean `{}`?", path.with_key(position, near)));
                }
            },
            (Segment::Key(key), "array") => return missing(format!("`{key}` follows a list, so put `[*]` before it")),
            (Segment::Keyed(key, value), "array") => {
                let element = schema.items.as_deref()?;
                let fault = match property(schemas.resolve(element)?, key) {
                    SchemaField::Known(field) => objection(schemas.resolve(field)?, &value.as_str().into(), same),
                    SchemaField::Any => None,
                    SchemaField::Missing => Some("is no field of the list's elements".into()),
                };
                if let Some(fault) = fault {
                    return missing(format!("`{key}` {fault}"));
                }
                element
            }
            (_, "array" | "") => schema.items.as_deref()?,
            (Segment::Key(key), other) => return missing(format!("`{key}` follows a field of the type {other}")),
            (_, other) => return missing(format!("an index follows a field of the type {other}")),
        };
        schema = schemas.resolve(next)?;
    }
    Mistake::in_values(condition, |value| objection(schema, value, |wanted, found| condition.accepts(wanted, found)))
}

enum SchemaField<'a> {
    Known(&'a PublishedSchema),
    Any,
    Missing,
}

fn property<'a>(schema: &'a PublishedSchema, key: &str) -> SchemaField<'a> {
    match (schema.properties.get(key), schema.additional_properties.as_deref()) {
        (Some(known), _) => SchemaField::Known(known),
        (_, Some(AdditionalProperties::Like(known))) => SchemaField::Known(known),
        (_, Some(AdditionalProperties::Allowed(true))) => SchemaField::Any,
        _ if schema.preserves_unknown_fields || schema.properties.is_empty() => SchemaField::Any,
        _ => SchemaField::Missing,
    }
}

fn objection(schema: &PublishedSchema, value: &Value, same: impl Fn(&Value, &Value) -> bool) -> Option<String> {
    Some(match &*schema.r#type {
        _ if value.is_null() => return None,
        "array" => "is a list, so it equals no single value; add `[*]` for any element".into(),
        "object" => "is a map, so it equals no single value; name one of its fields".into(),
        "integer" | "number" if text(value).parse::<f64>().is_err() => format!("is a number, so it is never {value}"),
        "boolean" if ![true, false].iter().any(|it| same(value, &(*it).into())) => {
            format!("is true or false, so it is never {value}")
        }
        _ if schema.r#enum.is_empty() || schema.r#enum.iter().any(|allowed| same(value, allowed)) => return None,
        _ => format!("is never {value}, but one of {}", schema.r#enum.iter().map(text).collect::<Vec<_>>().join(", ")),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Purpose::*, *};

    fn mistake(selector: &str) -> Option<Mistake> {
        let schemas = Schemas::of(
            "Thing",
            json!({
                "Other": {"x-kubernetes-group-version-kind": [{"kind": "Other"}]},
                "Port": {"type": "object", "properties": {"port": {"type": "integer"}}},
                "Thing": {"x-kubernetes-group-version-kind": [{"kind": "Thing"}], "properties": {
                    "metadata": {"type": "object"},
                    "type": {"type": "string", "enum": ["A", "B"]},
                    "on": {"type": "boolean"},
                    "data": {"type": "object", "additionalProperties": {"type": "string"}},
                    "open": {"properties": {"a": {}}, "x-kubernetes-preserve-unknown-fields": true},
                    "ports": {"type": "array", "items": {"allOf": [{"$ref": "#/components/schemas/Port"}]}},
                }},
            }),
        );
        let selector: Selector = serde_saphyr::from_str(selector).unwrap();
        let condition = &selector.filter.conditions()[0];
        in_metadata(condition, &selector, Some("home")).or_else(|| in_schema(condition, &schemas))
    }

    #[test]
    fn a_sound_condition_has_no_mistake() {
        for condition in [
            "type: [A, null]",
            "'on': 'True'",
            "data.any: x",
            "'open.b.c[0]': x",
            "'ports[*].port': '80'",
            "ports: null",
            "type: '${parent.spec.type}'",
            "metadata.namespace: home",
            "metadata.name: {like: 'a-*'}",
            "'ports[port=80].port': 80",
            "metadata.namespace: {not: away}",
        ] {
            assert_eq!(mistake(&format!("where: {{{condition}}}")), None, "{condition}");
        }
    }

    #[test]
    fn a_mistake_is_an_error_where_it_widens_a_write_or_silences_a_guard() {
        let everywhere = &[Write, RefuseIf, RefuseUnless, Read][..];
        for (condition, said, errors) in [
            ("tpye: A", "did you mean `type`?", &[RefuseIf][..]),
            ("tpye: {not: A}", "did you mean `type`?", &[Write, RefuseUnless]),
            ("tpye: null", "did you mean `type`?", &[Write, RefuseUnless]),
            ("tpye: {not: null}", "did you mean `type`?", &[RefuseIf]),
            ("'ports[0].prot': 80", "did you mean `ports[0].port`?", &[RefuseIf]),
            ("'ports[prot=80].port': 80", "no field of the list's elements", &[RefuseIf]),
            ("type: {like: 'C*'}", "one of A, B", everywhere),
            ("ports.port: 80", "put `[*]` before it", &[RefuseIf]),
            ("data.a.b: x", "of the type string", &[RefuseIf]),
            ("type: [A, b]", "one of A, B", &[RefuseIf]),
            ("type: {not: a}", "one of A, B", &[Write, RefuseUnless]),
            ("type: a", "one of A, B", everywhere),
            ("ports: 80", "is a list", everywhere),
            ("'ports[0].port': http", "is a number", everywhere),
            ("metadata.name: 'a-*'", "taken literally", everywhere),
            ("metadata.name: {not: 'a-*'}", "taken literally", &[Write, RefuseUnless]),
            ("metadata.namespace: away", "`namespaces`", everywhere),
        ] {
            let mistake = mistake(&format!("where: {{{condition}}}")).expect(condition);
            let found: Vec<_> = everywhere.iter().copied().filter(|purpose| mistake.harm(*purpose).is_some()).collect();
            assert!(mistake.message.contains(said) && found == errors, "{condition}: {mistake:?} in {found:?}");
        }
    }
}

//! The plan's JSON Schema, and the schemas of the types that read themselves.

use std::borrow::Cow;

use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema, transform::RecursiveTransform,
};

use super::{Duration, FieldPath, Filter, Labels, LastInstallation, Manifest, Plan, Resource, WrittenBy};

/// In draft 7, the latest that Helm 3 reads.
pub fn schema() -> Schema {
    // What stands for an omitted key, such as an empty `names`, is not a value that may be written.
    let without_defaults = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("default")));
    SchemaSettings::draft07().with_transform(without_defaults).into_generator().into_root_schema_for::<Plan>()
}

macro_rules! schema {
    ($type:ident, $schema:tt) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema!(Duration, {"type": "string", "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"});
schema!(FieldPath, {"type": "string", "minLength": 1});
schema!(Resource, {"type": "string", "pattern": r"^(\*\.[-a-z0-9]+\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"});
schema!(Labels, {
    "anyOf": [
        {"type": "string", "pattern": r"\S"},
        {"type": "object", "minProperties": 1, "additionalProperties": {"type": "string"}},
    ],
});
schema!(Filter, {
    "type": "object",
    "minProperties": 1,
    "additionalProperties": {
        "anyOf": [
            {"type": ["string", "number", "boolean", "null"]},
            {"type": "array", "minItems": 1, "items": {"type": ["string", "number", "boolean", "null"]}},
            {"type": "object", "required": ["not"], "maxProperties": 1},
            {"type": "object", "required": ["like"], "maxProperties": 1},
        ],
    },
});
schema!(LastInstallation, {"enum": [true, false, "inNamespace"]});
schema!(WrittenBy, {
    "anyOf": [
        {"type": "array", "minItems": 1, "items": {"type": "string", "minLength": 1}},
        {"type": "object", "required": ["not"], "maxProperties": 1},
    ],
});
schema!(Manifest, {
    "type": "object",
    "required": ["apiVersion", "kind", "metadata"],
    "properties": {
        "apiVersion": {"type": "string", "minLength": 1},
        "kind": {"type": "string", "minLength": 1},
        "metadata": {"type": "object", "required": ["name"], "properties": {"name": {"type": "string", "minLength": 1}}},
    },
});

//! The schemas that the API server publishes for a kind.
//!
//! One document holds a whole group, and can be tens of megabytes. So it is parsed as it arrives,
//! and neither its descriptions nor other custom kinds are kept.

use std::{collections::BTreeMap, fmt, io};

use futures::TryStreamExt;
use http_body_util::BodyExt;
use kube::client::Body;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::Value;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{Api, Cluster, ErrorKind, Result, request::Call};

/// As much of an OpenAPI schema as says which fields and values there can be.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PublishedSchema {
    pub r#type: Box<str>,
    pub r#enum: Box<[Value]>,
    pub properties: BTreeMap<Box<str>, Box<PublishedSchema>>,
    pub additional_properties: Option<Box<AdditionalProperties>>,
    pub items: Option<Box<PublishedSchema>>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    pub preserves_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-patch-strategy")]
    pub patch_strategy: Box<str>,
    #[serde(rename = "x-kubernetes-patch-merge-key")]
    pub patch_merge_key: Box<str>,
    #[serde(rename = "$ref")]
    reference: Box<str>,
    all_of: Box<[PublishedSchema]>,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Box<[KindName]>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum AdditionalProperties {
    Allowed(bool),
    Like(PublishedSchema),
}

#[derive(Deserialize)]
struct KindName {
    kind: String,
}

/// The schema of one kind at one version, with those that it refers to.
pub struct Schemas {
    kind: String,
    by_name: BTreeMap<String, PublishedSchema>,
}

impl PublishedSchema {
    fn is_of(&self, kind: &str) -> bool {
        self.kinds.iter().any(|name| name.kind == kind)
    }
}

impl Schemas {
    fn parse(document: impl io::Read, kind: String) -> serde_json::Result<Self> {
        let seed = Components { below: &["components", "schemas"], kind: &kind };
        let by_name = seed.deserialize(&mut serde_json::Deserializer::from_reader(io::BufReader::new(document)))?;
        Ok(Self { kind, by_name })
    }

    /// `None` where the document does not describe the kind.
    pub fn root(&self) -> Option<&PublishedSchema> {
        self.by_name.values().find(|schema| schema.is_of(&self.kind))
    }

    /// What `schema` refers to, or else `schema` itself. `None` where the reference leads nowhere.
    pub fn resolve<'a>(&'a self, schema: &'a PublishedSchema) -> Option<&'a PublishedSchema> {
        let mut references = std::iter::once(schema).chain(&schema.all_of).map(|schema| &schema.reference);
        match references.find_map(|reference| reference.strip_prefix("#/components/schemas/")) {
            Some(name) => self.by_name.get(name),
            None => Some(schema),
        }
    }

    #[cfg(test)]
    pub fn of(kind: &str, schemas: Value) -> Self {
        let document = serde_json::json!({"paths": {}, "components": {"schemas": schemas}});
        Self::parse(document.to_string().as_bytes(), kind.into()).unwrap()
    }
}

/// Reads the map of schemas that lies under the keys `below`.
struct Components<'a> {
    below: &'a [&'a str],
    kind: &'a str,
}

impl<'de> DeserializeSeed<'de> for Components<'_> {
    type Value = BTreeMap<String, PublishedSchema>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> std::result::Result<Self::Value, D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Components<'_> {
    type Value = BTreeMap<String, PublishedSchema>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an OpenAPI document")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> std::result::Result<Self::Value, A::Error> {
        let mut kept = BTreeMap::new();
        while let Some(key) = input.next_key::<String>()? {
            match self.below.split_first() {
                Some((wanted, below)) if key == *wanted => kept = input.next_value_seed(Self { below, ..self })?,
                Some(_) => drop(input.next_value::<IgnoredAny>()?),
                None => {
                    let schema: PublishedSchema = input.next_value()?;
                    // A built-in kind can be part of another, as a claim is of a StatefulSet.
                    if schema.kinds.is_empty() || schema.is_of(self.kind) || key.starts_with("io.k8s.api.") {
                        kept.insert(key, schema);
                    }
                }
            }
        }
        Ok(kept)
    }
}

impl Cluster {
    /// `None` where the server publishes nothing usable for this version.
    pub async fn schemas(&self, api: &Api) -> Result<Option<Schemas>> {
        let path = format!("/openapi/v3{}", api.prefix());
        let call = Call::get(format!("get {path}, to check the fields of {}", api.resource), path);
        let read = async |body: Body| {
            let kind = api.kind.clone();
            let bytes = body.into_data_stream().map_err(io::Error::other);
            let document = SyncIoBridge::new(StreamReader::new(bytes));
            match tokio::task::spawn_blocking(|| Schemas::parse(document, kind)).await {
                Ok(Err(error)) if error.is_io() => Err(kube::Error::ReadEvents(error.into())),
                parsed => Ok(parsed.ok().and_then(|parsed| parsed.ok())),
            }
        };
        match self.exchange(&call, read, || None).await {
            Err(error) if error.kind == ErrorKind::NotServed => Ok(None),
            outcome => outcome,
        }
    }
}

//! What a CustomResourceDefinition says of its versions and their fields. All of it is pure.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Api, Kind, schema::Schema};
use crate::{
    plan::{FieldPath, Resource, Scope, Segment, known, names::DROPPED_FIELDS_ANNOTATION},
    report::ObjectRef,
};

#[derive(Clone, Copy)]
pub struct Crd<'a>(pub &'a Value);

impl<'a> Crd<'a> {
    pub fn name(self) -> &'a str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn reference(self) -> ObjectRef {
        Self::named(self.name())
    }

    pub fn named(name: &str) -> ObjectRef {
        ObjectRef { resource: Resource::known(known::CRDS), namespace: None, name: name.to_owned() }
    }

    pub fn annotation(self, key: &str) -> Option<&'a str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    fn entries(self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let entries = self.0["spec"]["versions"].as_array().into_iter().flatten();
        entries.filter_map(|entry| Some((entry["name"].as_str()?, entry)))
    }

    pub fn entry(self, version: &str) -> Option<&'a Value> {
        self.entries().find(|(name, _)| *name == version).map(|(_, entry)| entry)
    }

    pub fn versions(self) -> impl Iterator<Item = &'a str> {
        self.entries().map(|(name, _)| name)
    }

    pub fn served(self) -> impl Iterator<Item = &'a str> {
        self.entries().filter(|(_, entry)| entry["served"] == true).map(|(name, _)| name)
    }

    pub fn serves(self, version: &str) -> bool {
        self.served().any(|served| served == version)
    }

    /// The version that a client gets which asks for none.
    pub fn preferred(self) -> &'a str {
        self.served().max_by_key(|version| kube::core::Version::parse(version).priority()).unwrap_or_default()
    }

    pub fn storage(self) -> &'a str {
        self.entries().find(|(_, entry)| entry["storage"] == true).map_or("", |(name, _)| name)
    }

    /// The versions at which objects may be stored.
    pub fn stored(self) -> impl Iterator<Item = &'a str> {
        self.0["status"]["storedVersions"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// Those of them that are not the storage version.
    pub fn stale(self) -> Vec<&'a str> {
        self.stored().filter(|version| *version != self.storage()).collect()
    }

    pub fn scope(self) -> Scope {
        if self.0["spec"]["scope"] == "Cluster" { Scope::Cluster } else { Scope::Namespaced }
    }

    pub fn has_webhook(self) -> bool {
        self.0["spec"]["conversion"]["strategy"] == "Webhook"
    }

    pub fn api_version(self, version: &str) -> String {
        format!("{}/{version}", self.0["spec"]["group"].as_str().unwrap_or_default())
    }

    /// The group and the kind of its objects.
    pub fn group_kind(self) -> (&'a str, &'a str) {
        let spec = &self.0["spec"];
        (spec["group"].as_str().unwrap_or_default(), spec["names"]["kind"].as_str().unwrap_or_default())
    }

    pub fn kind_at(self, version: &str) -> Kind {
        self.api(version).exact_kind()
    }

    pub(super) fn api(self, version: &str) -> Api {
        let spec = &self.0["spec"];
        Api {
            resource: Resource::known(self.name()),
            api_version: self.api_version(version),
            kind: spec["names"]["kind"].as_str().unwrap_or_default().to_owned(),
            scope: self.scope(),
            aliases: Vec::new(),
            verbs: ["get", "list", "watch", "patch", "delete"].map(String::from).into(),
        }
    }

    /// Every field that the schema of `version` names.
    pub fn fields(self, version: &str) -> BTreeSet<FieldPath> {
        fn walk(schema: &Value, path: &[Segment], found: &mut BTreeSet<FieldPath>) {
            for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                let path = [path, &[Segment::Key(key.clone())]].concat();
                walk(field, &path, found);
                found.insert(path.into());
            }
            for inner in ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key)) {
                walk(inner, &[path, &[Segment::Each]].concat(), found);
            }
        }
        let mut found = BTreeSet::new();
        if let Some(entry) = self.entry(version) {
            walk(&entry["schema"]["openAPIV3Schema"], &[], &mut found);
        }
        found
    }

    /// What prunes the objects of `version`.
    pub fn schema(self, version: &str) -> Schema<'a> {
        let root = self.entry(version).and_then(|entry| entry["schema"].get("openAPIV3Schema"));
        // A CRD that was first written as v1beta1 may still have this.
        let prunes_nothing = self.0["spec"]["preserveUnknownFields"] == true;
        root.filter(|_| !prunes_nothing).map_or(Schema::ANY, Schema::root)
    }

    /// The versions of `new` whose schemas would prune an object that `version` of this CRD shows,
    /// and that do not do so already. Without a webhook, a write passes through the schemas of the
    /// version that it uses and of the storage version.
    pub fn new_paths<'b>(self, version: &str, new: Crd<'b>) -> Vec<&'b str> {
        let is_stored = |version: &str| self.stored().any(|stored| stored == version);
        let holds_data = version == self.storage() || (self.serves(version) && is_stored(version));
        let is_newly_in_the_way = |to: &str| {
            let is_stored_anew = to == new.storage() && (self.has_webhook() || to != self.storage());
            let is_served_anew = new.serves(to) && (self.has_webhook() || !self.serves(to));
            !new.has_webhook() && (is_stored_anew || is_served_anew)
        };
        let stays_in_use = is_stored(version) || (self.serves(version) && new.serves(version));
        new.versions()
            .filter(|to| if *to == version { stays_in_use } else { holds_data && is_newly_in_the_way(to) })
            .collect()
    }

    /// The fields that a user has agreed to lose.
    pub fn accepted_losses(self) -> Vec<FieldPath> {
        let mut fields = Vec::new();
        let mut rest = self.annotation(DROPPED_FIELDS_ANNOTATION).unwrap_or_default();
        while let Some((field, after)) = FieldPath::take(rest.trim_start_matches([',', ' '])) {
            fields.push(field);
            rest = after;
        }
        fields
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `versions` is as in "v1 -v2 *v3": a minus is not served, and a star is the storage version.
    fn crd(versions: &str, stored: &str) -> Value {
        let version = |text: &str| json!({"name": text.trim_start_matches(['-', '*']), "served": !text.contains('-'), "storage": text.contains('*')});
        let strategy = if versions.ends_with("webhook") { "Webhook" } else { "None" };
        let versions: Value = versions.split(' ').filter(|word| *word != "webhook").map(version).collect();
        json!({
            "spec": {"versions": versions, "conversion": {"strategy": strategy}},
            "status": {"storedVersions": stored.split(' ').collect::<Vec<_>>()},
        })
    }

    #[test]
    fn an_object_is_held_against_each_schema_that_a_write_would_newly_pass_through() {
        for (live, stored, new, expected) in [
            ("*v1", "v1", "*v1", "v1>v1"),
            ("*v1", "v1", "v1 *v2", "v1>v1 v1>v2"),
            ("*v1", "v1", "*v1 v2", "v1>v1 v1>v2"),
            ("*v1", "v1", "*v1 -v2", "v1>v1"),
            ("*v1", "v1", "v1 *v2 webhook", "v1>v1"),
            ("*v1 v2", "v1", "*v1 v2", "v1>v1 v2>v2"),
            ("*v1 v2", "v1", "v1 *v2", "v1>v1 v1>v2 v2>v2"),
            ("*v1 v2", "v1", "*v1 -v2", "v1>v1"),
            ("v1 *v2 webhook", "v1 v2", "v1 *v2", "v1>v1 v1>v2 v2>v1 v2>v2"),
            ("-v1 *v2", "v1 v2", "-v1 v2 *v3", "v1>v1 v2>v2 v2>v3"),
        ] {
            let (old, wanted) = (crd(live, stored), crd(new, ""));
            let paths =
                |from| Crd(&old).new_paths(from, Crd(&wanted)).into_iter().map(move |to| format!("{from}>{to}"));
            assert_eq!(Crd(&old).versions().flat_map(paths).collect::<Vec<_>>().join(" "), expected, "{live} to {new}");
        }
    }
}

//! The patches that Helm works out itself where it does not apply on the server side. All of it is pure.

use serde_json::{Map, Value, json};

use crate::cluster::openapi::{PublishedSchema, Schemas};

type Fields = Map<String, Value>;

fn keys(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn removals(old: &Value, new: &Value) -> Fields {
    keys(old).filter(|(key, _)| new.get(key).is_none()).map(|(key, _)| (key.clone(), Value::Null)).collect()
}

/// For a custom kind: what differs between the two manifests, whatever the live object has.
pub fn two_way(old: &Value, new: &Value) -> Fields {
    let mut patch = removals(old, new);
    for (key, value) in keys(new).filter(|(key, value)| old.get(key) != Some(value)) {
        let is_map = value.is_object() && old[key].is_object();
        patch.insert(key.clone(), if is_map { two_way(&old[key], value).into() } else { value.clone() });
    }
    patch
}

/// How one field is merged. By default a map is merged and a list is replaced.
#[derive(Clone, Copy, Default)]
pub struct Strategy<'a>(Option<(&'a Schemas, &'a PublishedSchema)>);

impl<'a> Strategy<'a> {
    pub fn of(schemas: &'a Schemas) -> Self {
        Self(schemas.root().map(|root| (schemas, root)))
    }

    fn field(self, key: &str) -> Self {
        Self(self.0.and_then(|(all, own)| {
            let own = all.resolve(own.items.as_deref().unwrap_or(own))?;
            Some((all, &**own.properties.get(key)?))
        }))
    }

    fn has(self, strategy: &str) -> bool {
        self.0.is_some_and(|(_, own)| own.patch_strategy.split(',').any(|it| it == strategy))
    }

    fn merge_key(self) -> Option<&'a str> {
        self.0.map(|(_, own)| &*own.patch_merge_key).filter(|key| !key.is_empty() && self.has("merge"))
    }
}

/// For a built-in kind: what `live` lacks of `new`, and the removal of what only `old` has.
pub fn three_way(old: &Value, new: &Value, live: &Value, strategy: Strategy<'_>) -> Fields {
    let mut patch = removals(old, new);
    for (key, value) in keys(new) {
        let below = strategy.field(key);
        let change = match (value, &live[key], below.merge_key()) {
            (Value::Object(_), Value::Object(_), _) => {
                Some(three_way(&old[key], value, &live[key], below)).filter(|it| !it.is_empty()).map(Value::from)
            }
            (Value::Array(items), Value::Array(present), Some(merge_key)) => {
                let former = old[key].as_array().map_or(&[][..], Vec::as_slice);
                Some(merged(former, items, present, merge_key, below)).filter(|it| !it.is_empty()).map(Value::from)
            }
            _ => (live.get(key) != Some(value)).then(|| value.clone()),
        };
        patch.extend(change.map(|change| (key.clone(), change)));
    }
    // This is how a Deployment that turns to `Recreate` loses the `rollingUpdate` that it got by default.
    if strategy.has("retainKeys") && (!patch.is_empty() || keys(live).any(|(key, _)| new.get(key).is_none())) {
        let retained = keys(new).filter(|(_, value)| !value.is_null()).map(|(key, _)| key.as_str());
        patch.insert("$retainKeys".into(), retained.collect());
    }
    patch
}

fn merged(old: &[Value], new: &[Value], live: &[Value], key: &str, strategy: Strategy<'_>) -> Vec<Value> {
    let mut patch = Vec::new();
    for (position, item) in new.iter().enumerate() {
        // Two items may share a key, as a port does for TCP and UDP.
        let is_alike = |other: &&Value| other[key] == item[key];
        let repeats = new.iter().take(position).filter(is_alike).count();
        let Some(present) = live.iter().filter(is_alike).nth(repeats) else {
            patch.push(item.clone());
            continue;
        };
        let former = old.iter().filter(is_alike).nth(repeats).unwrap_or(&Value::Null);
        let mut change = three_way(former, item, present, strategy);
        if !change.is_empty() {
            change.insert(key.to_owned(), item[key].clone());
            patch.push(change.into());
        }
    }
    let gone = old.iter().filter(|former| new.iter().all(|item| item[key] != former[key]));
    patch.extend(gone.map(|former| json!({"$patch": "delete", key: former[key]})));
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    fn yaml(text: &str) -> Value {
        serde_saphyr::from_str(&format!("{{{text}}}")).unwrap()
    }

    #[test]
    fn a_custom_object_gets_only_what_the_manifests_differ_in() {
        let patch = two_way(&yaml("a: {b: 1, c: 1}, d: 1, e: [1]"), &yaml("a: {b: 1}, d: 1, e: [2]"));
        assert_eq!(Value::from(patch), yaml("a: {c: null}, e: [2]"));
    }

    #[test]
    fn a_built_in_object_is_merged_as_its_schema_says() {
        let ports = "{x-kubernetes-patch-strategy: merge, x-kubernetes-patch-merge-key: port, items: {}}";
        let fields = format!("ports: {ports}, strategy: {{x-kubernetes-patch-strategy: retainKeys}}");
        let schemas = yaml(&format!("A: {{x-kubernetes-group-version-kind: [{{kind: A}}], properties: {{{fields}}}}}"));
        let schemas = Schemas::of("A", schemas);
        for (old, new, live, expected) in [
            ("a: 1, b: 1", "a: 1", "a: 2, b: 1, c: 1", "a: 1, b: null"),
            ("ports: [{port: 1}]", "ports: [{port: 1}]", "ports: [{port: 1, a: 1}, {port: 2}]", ""),
            (
                "ports: [{port: 1}]",
                "ports: [{port: 2}]",
                "ports: [{port: 1}]",
                "ports: [{port: 2}, {$patch: delete, port: 1}]",
            ),
            ("", "ports: [{port: 1, a: 1}, {port: 1, a: 2}]", "ports: [{port: 1, a: 1}, {port: 1, a: 2}]", ""),
            ("", "strategy: {a: 2}", "strategy: {a: 1, b: 1}", "strategy: {a: 2, $retainKeys: [a]}"),
            ("list: [{a: 1}]", "list: [{a: 1}]", "list: [{a: 1, b: 1}]", "list: [{a: 1}]"),
        ] {
            let patch = three_way(&yaml(old), &yaml(new), &yaml(live), Strategy::of(&schemas));
            assert_eq!(Value::from(patch), yaml(expected), "{old} to {new} on {live}");
        }
    }
}

//! `writtenBy`: who has written an object, as the API server notes in `managedFields`.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::{
    installers::{is_kubernetes, is_user_tool},
    names::FIELD_MANAGER,
};

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(try_from = "Value")]
pub struct WrittenBy {
    /// With none, it holds for every object.
    pub managers: Vec<String>,
    pub negated: bool,
}

/// Whether one entry of `managedFields` has a key under `pointer` besides those of `routine`.
fn has_more(write: &Value, pointer: &str, routine: &[&str]) -> bool {
    let mut keys = write.pointer(pointer).and_then(Value::as_object).into_iter().flat_map(|fields| fields.keys());
    write["subresource"].is_null() && keys.any(|key| key != "." && !routine.contains(&key.as_str()))
}

fn has_body(write: &Value) -> bool {
    has_more(write, "/fieldsV1", &["f:metadata", "f:status"])
}

/// Whether an entry of `managedFields` has more than the object's status and finalizers.
pub fn has_content(write: &Value) -> bool {
    has_body(write) || has_more(write, "/fieldsV1/f:metadata", &["f:finalizers"])
}

impl WrittenBy {
    pub fn only(managers: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { managers: managers.into_iter().map(|it| it.as_ref().to_owned()).collect(), negated: false }
    }

    pub fn is_empty(&self) -> bool {
        self.managers.is_empty()
    }

    pub fn matches(&self, object: &Value) -> bool {
        let writes = || object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let is_named = |write: &Value| self.managers.iter().any(|name| write["manager"] == **name);
        // A name that is not known may be a user's own script, so it may have labelled the object and no more.
        let is_bystander = |write: &Value| match write["manager"].as_str().unwrap_or_default() {
            name if is_kubernetes(name) || name == FIELD_MANAGER => true,
            name => !is_user_tool(name) && !has_body(write),
        };
        let is_theirs = || {
            writes().any(|write| is_named(write) && has_content(write))
                && writes().all(|write| is_named(write) || is_bystander(write))
        };
        self.is_empty() || is_theirs() != self.negated
    }
}

impl std::ops::Not for WrittenBy {
    type Output = Self;

    fn not(self) -> Self {
        Self { negated: !self.negated, ..self }
    }
}

impl TryFrom<Value> for WrittenBy {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let inner = value.get("not").filter(|_| value.as_object().is_some_and(|map| map.len() == 1));
        let managers = Vec::<String>::deserialize(inner.unwrap_or(&value)).unwrap_or_default();
        if managers.is_empty() || managers.iter().any(String::is_empty) {
            return Err("takes the names of field managers, as [acme-operator] or {not: [acme-operator]}");
        }
        Ok(Self { managers, negated: inner.is_some() })
    }
}

impl fmt::Display for WrittenBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}written by {} alone", if self.negated { "not " } else { "" }, self.managers.join(" or "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_theirs_while_they_wrote_it_and_nobody_who_may_be_a_user_did() {
        for (writes, expected) in [
            ("op:spec", true),
            ("op:labels", true),
            ("op:spec agent:spec", true),
            ("op:spec kube-controller-manager:spec bookend:spec", true),
            ("op:spec policy-engine:labels backup:finalizers other:status", true),
            ("", false),
            ("op:status op:finalizers", false),
            ("op:spec kubectl-label:labels", false),
            ("op:spec kubectl-patch:finalizers", false),
            ("op:spec helm:labels", false),
            ("op:labels my-script:spec", false),
            ("stranger:spec", false),
        ] {
            let write = |text: &str| {
                let (manager, field) = text.split_once(':').unwrap();
                let fields = json!({format!("f:{field}"): {}});
                let is_metadata = ["labels", "finalizers"].contains(&field);
                json!({"manager": manager, "fieldsV1": if is_metadata { json!({"f:metadata": fields}) } else { fields }})
            };
            let object = json!({"metadata": {"managedFields": Value::from_iter(writes.split_whitespace().map(write))}});
            let written_by = WrittenBy::only(["op", "agent"]);
            assert_eq!(
                [written_by.matches(&object), (!written_by).matches(&object)],
                [expected, !expected],
                "{writes}"
            );
        }
    }

    #[test]
    fn a_list_that_names_nobody_is_refused() {
        for value in [json!([]), json!([""]), json!("op"), json!({"not": []}), json!({"not": ["a"], "like": ["b"]})] {
            assert!(WrittenBy::try_from(value.clone()).is_err(), "{value}");
        }
    }
}

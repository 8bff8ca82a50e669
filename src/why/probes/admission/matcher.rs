//! Decides whether a webhook or a policy intercepts a write, as the API server would.

use serde_json::Value;

use crate::{
    inventory::reader::{admits, items},
    plan::{Labels, Resource, Scope},
    why::selector,
};

/// A write that has yet to be made.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub operation: &'static str,
    pub resource: &'a Resource,
    pub scope: Scope,
    pub name: &'a str,
    pub labels: &'a Value,
    /// Without these, as for a cluster-scoped object, every namespace selector is taken to match.
    pub namespace_labels: Option<&'a Value>,
}

pub struct Matcher {
    /// `None` matches every resource.
    rules: Option<Vec<Value>>,
    excluded: Vec<Value>,
    objects: Labels,
    namespaces: Labels,
}

impl Matcher {
    pub fn of_webhook(webhook: &Value) -> Self {
        Self { rules: Some(items(&webhook["rules"]).to_vec()), ..Self::of_policy(webhook) }
    }

    /// Takes a policy's `matchConstraints` or a binding's `matchResources`.
    pub fn of_policy(resources: &Value) -> Self {
        Self {
            rules: Some(items(&resources["resourceRules"]).to_vec()).filter(|rules| !rules.is_empty()),
            excluded: items(&resources["excludeResourceRules"]).to_vec(),
            objects: selector::labels(&resources["objectSelector"]),
            namespaces: selector::labels(&resources["namespaceSelector"]),
        }
    }

    pub fn matches(&self, write: &Write) -> bool {
        let any = |rules: &[Value]| rules.iter().any(|rule| covers(rule, write));
        self.rules.as_deref().is_none_or(any)
            && !any(&self.excluded)
            && self.objects.matches(write.labels)
            && write.namespace_labels.is_none_or(|labels| self.namespaces.matches(labels))
    }
}

fn covers(rule: &Value, write: &Write) -> bool {
    let scope = if write.scope == Scope::Cluster { "Cluster" } else { "Namespaced" };
    let (plural, names) = (write.resource.plural(), items(&rule["resourceNames"]));
    admits(&rule["operations"], write.operation)
        && admits(&rule["apiGroups"], write.resource.group())
        && [plural, "*/*", &format!("{plural}/*")].iter().any(|word| admits(&rule["resources"], word))
        && rule["scope"].as_str().is_none_or(|wanted| wanted == "*" || wanted == scope)
        && (names.is_empty() || names.iter().any(|name| name == write.name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn matches_an_update_of_a_secret(matcher: &Matcher) -> bool {
        matcher.matches(&Write {
            operation: "UPDATE",
            resource: &Resource::known("secrets"),
            scope: Scope::Namespaced,
            name: "s",
            labels: &json!({"a": "b"}),
            namespace_labels: Some(&json!({"team": "x"})),
        })
    }

    fn rules(key: &str, value: Value) -> Value {
        let mut rule = json!({"apiGroups": [""], "resources": ["secrets"], "operations": ["UPDATE"]});
        rule[key] = value;
        json!([rule])
    }

    #[test]
    fn a_webhook_matches_by_its_rules_and_both_selectors() {
        let rule = |key, value| json!({"rules": rules(key, value)});
        let with = |key: &str, value: Value| json!({"rules": rules("scope", json!("*")), key: value});
        let expression =
            |operator| json!({"matchExpressions": [{"key": "a", "operator": operator, "values": ["b", "c"]}]});
        for (webhook, expected) in [
            (json!({}), false),
            (rule("operations", json!(["*"])), true),
            (rule("operations", json!(["CREATE", "DELETE"])), false),
            (rule("resources", json!(["*/*"])), true),
            (rule("resources", json!(["secrets/status"])), false),
            (rule("apiGroups", json!(["apps"])), false),
            (rule("scope", json!("Cluster")), false),
            (with("objectSelector", json!({"matchLabels": {"a": "c"}})), false),
            (with("objectSelector", expression("In")), true),
            (with("objectSelector", expression("NotIn")), false),
            (with("namespaceSelector", json!({"matchLabels": {"team": "x"}})), true),
            (with("namespaceSelector", json!({"matchLabels": {"team": "y"}})), false),
        ] {
            assert_eq!(matches_an_update_of_a_secret(&Matcher::of_webhook(&webhook)), expected, "{webhook}");
        }
    }

    #[test]
    fn a_binding_matches_everything_unless_it_names_or_excludes_resources() {
        for (resources, expected) in [
            (Value::Null, true),
            (json!({"resourceRules": rules("resourceNames", json!(["s"]))}), true),
            (json!({"resourceRules": rules("resourceNames", json!(["other"]))}), false),
            (json!({"excludeResourceRules": rules("scope", json!("*"))}), false),
        ] {
            assert_eq!(matches_an_update_of_a_secret(&Matcher::of_policy(&resources)), expected, "{resources}");
        }
    }
}

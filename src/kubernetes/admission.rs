//! Admission policies, and which requests a webhook or a policy intercepts.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};

use super::{
    metadata::{self, LabelMap, view},
    rbac::admits,
};
use crate::{
    cluster::Object,
    plan::{Resource, Scope},
};

pub const POLICIES: &str = "validatingadmissionpolicies.admissionregistration.k8s.io";
pub const POLICY_BINDINGS: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Delete,
    Update,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Delete => "DELETE",
            Self::Update => "UPDATE",
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A write that has yet to be made.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub operation: Operation,
    pub resource: &'a Resource,
    pub scope: Scope,
    pub name: &'a str,
    pub labels: &'a LabelMap,
    /// Without these, as for a cluster-scoped object, every namespace selector is taken to match.
    pub namespace_labels: Option<&'a LabelMap>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    operations: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    scope: Option<String>,
}

impl Rule {
    fn covers(&self, request: &Request) -> bool {
        let scope = if request.scope == Scope::Cluster { "Cluster" } else { "Namespaced" };
        let plural = request.resource.plural();
        let names_it = |named: &String| ["*", plural].contains(&named.strip_suffix("/*").unwrap_or(named));
        admits(&self.operations, request.operation.as_str())
            && admits(&self.api_groups, request.resource.group())
            && self.resources.iter().any(names_it)
            && self.scope.as_deref().is_none_or(|wanted| wanted == "*" || wanted == scope)
            && (self.resource_names.is_empty() || self.resource_names.iter().any(|name| name == request.name))
    }
}

/// A policy's `matchConstraints`, a binding's `matchResources`, or the like of a webhook.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Matcher {
    /// `None` matches every resource. The API server leaves out a list that is empty.
    pub(super) resource_rules: Option<Vec<Rule>>,
    pub(super) exclude_resource_rules: Vec<Rule>,
    #[serde(deserialize_with = "selector")]
    pub(super) object_selector: Selector,
    #[serde(deserialize_with = "selector")]
    pub(super) namespace_selector: Selector,
}

pub(super) fn selector<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Selector, D::Error> {
    Option::<LabelSelector>::deserialize(deserializer).map(metadata::selector)
}

impl Matcher {
    pub fn matches(&self, request: &Request) -> bool {
        let any_covers = |rules: &[Rule]| rules.iter().any(|rule| rule.covers(request));
        self.resource_rules.as_deref().is_none_or(any_covers)
            && !any_covers(&self.exclude_resource_rules)
            && self.object_selector.matches(request.labels)
            && request.namespace_labels.is_none_or(|labels| self.namespace_selector.matches(labels))
    }
}

/// The spec of a ValidatingAdmissionPolicy.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    pub match_constraints: Matcher,
    pub match_conditions: Vec<IgnoredAny>,
    pub validations: Vec<Validation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Validation {
    pub expression: String,
    pub message: Option<String>,
}

impl Policy {
    pub fn of(policy: &Object) -> Self {
        view(policy, "/spec")
    }
}

/// The spec of a ValidatingAdmissionPolicyBinding.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyBinding {
    pub policy_name: String,
    pub match_resources: Matcher,
    validation_actions: Vec<String>,
}

impl PolicyBinding {
    pub fn of(binding: &Object) -> Self {
        view(binding, "/spec")
    }

    /// A binding may also only warn or audit.
    pub fn denies(&self) -> bool {
        self.validation_actions.iter().any(|action| action == "Deny")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{super::webhooks::Webhook, *};

    fn matches_an_update_of_a_secret(matcher: &Matcher) -> bool {
        matcher.matches(&Request {
            operation: Operation::Update,
            resource: &Resource::known("secrets"),
            scope: Scope::Namespaced,
            name: "s",
            labels: &[("a".into(), "b".into())].into(),
            namespace_labels: Some(&[("team".into(), "x".into())].into()),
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
            assert_eq!(
                matches_an_update_of_a_secret(&Webhook::deserialize(&webhook).unwrap().matcher()),
                expected,
                "{webhook}"
            );
        }
    }

    #[test]
    fn a_binding_matches_everything_unless_it_names_or_excludes_resources() {
        for (resources, expected) in [
            (json!({}), true),
            (json!({"resourceRules": rules("resourceNames", json!(["s"]))}), true),
            (json!({"resourceRules": rules("resourceNames", json!(["other"]))}), false),
            (json!({"excludeResourceRules": rules("scope", json!("*"))}), false),
        ] {
            assert_eq!(
                matches_an_update_of_a_secret(&Matcher::deserialize(&resources).unwrap()),
                expected,
                "{resources}"
            );
        }
    }
}

//! The cluster's admission webhooks, and the writes that each of them intercepts.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use crate::{
    cluster::Object,
    inspect::reader::{BestEffortReader, admits, items, text},
    plan::{Labels, Resource, Scope, known},
    report::ObjectRef,
};

/// A webhook whose failure fails the request.
pub struct Webhook {
    pub configuration: ObjectRef,
    pub name: String,
    rules: Vec<Value>,
    objects: Labels,
    pub namespaces: Labels,
    pub is_conditional: bool,
    /// This is `null` for a webhook that is called by URL.
    pub service: Value,
}

/// A selector that cannot be read is taken to match.
fn labels(selector: &Value) -> Labels {
    let selector = serde_json::from_value::<LabelSelector>(selector.clone()).ok();
    let selector = selector.and_then(|selector| kube::core::Selector::try_from(selector).ok());
    selector.and_then(|selector| Labels::try_from(Value::from(selector.to_string())).ok()).unwrap_or_default()
}

pub async fn strict_webhooks(reader: &BestEffortReader) -> Vec<Webhook> {
    let lists = known::WEBHOOK_CONFIGURATIONS.map(|resource| reader.gather(resource, None, |it| Webhook::all_in(&it)));
    futures::future::join_all(lists).await.into_iter().flatten().flatten().collect()
}

impl Webhook {
    fn all_in(configuration: &Object) -> Vec<Self> {
        let strict = items(&configuration.value["webhooks"]).iter().filter(|it| it["failurePolicy"] != "Ignore");
        let read = |webhook: &Value| Self {
            configuration: configuration.reference(),
            name: text(&webhook["name"]).to_owned(),
            rules: items(&webhook["rules"]).to_vec(),
            objects: labels(&webhook["objectSelector"]),
            namespaces: labels(&webhook["namespaceSelector"]),
            is_conditional: !items(&webhook["matchConditions"]).is_empty(),
            service: webhook["clientConfig"]["service"].clone(),
        };
        strict.map(read).collect()
    }

    /// Which it intercepts of the DELETE that has yet to come, and the UPDATE that removes a finalizer.
    pub fn operations(
        &self,
        resource: &Resource,
        scope: Scope,
        is_deleting: bool,
        has_finalizers: bool,
    ) -> Vec<&'static str> {
        let scope = if scope == Scope::Cluster { "Cluster" } else { "Namespaced" };
        let plural = resource.plural();
        let covers = |rule: &&Value| {
            admits(&rule["apiGroups"], resource.group())
                && [plural, "*/*", &format!("{plural}/*")].iter().any(|word| admits(&rule["resources"], word))
                && rule["scope"].as_str().is_none_or(|wanted| wanted == "*" || wanted == scope)
        };
        // The API server never puts webhook configurations through webhooks.
        let rules = || self.rules.iter().filter(covers).filter(|_| !resource.is_one_of(&known::WEBHOOK_CONFIGURATIONS));
        let needed = [("DELETE", !is_deleting), ("UPDATE", has_finalizers)].into_iter().filter(|(_, needed)| *needed);
        needed.map(|(name, _)| name).filter(|name| rules().any(|rule| admits(&rule["operations"], name))).collect()
    }

    /// By all that the object itself shows, which leaves out its namespace's labels.
    pub fn covers(&self, object: &Object) -> bool {
        let (api, labels) = (&object.api, &object.metadata()["labels"]);
        !self.operations(&api.resource, api.scope, object.is_deleting(), !object.finalizers().is_empty()).is_empty()
            && self.objects.matches(labels)
            && (api.resource != known::NAMESPACES || self.namespaces.matches(labels))
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use serde_json::json;

    use super::*;
    use crate::cluster::Api;

    fn secret(value: Value) -> Object {
        let (resource, api_version, kind) = (Resource::known("secrets"), "v1".into(), "Secret".into());
        let api = Api { resource, api_version, kind, scope: Scope::Namespaced, aliases: vec![], verbs: vec![] };
        Object { api: Rc::new(api), value }
    }

    #[test]
    fn a_webhook_counts_only_if_it_would_fail_a_write_that_the_deletion_still_needs() {
        let held = secret(json!({"metadata": {"deletionTimestamp": "x", "finalizers": ["f"], "labels": {"a": "b"}}}));
        let rule = |key: &str, value: Value| {
            let mut rule = json!({"apiGroups": [""], "resources": ["secrets"], "operations": ["UPDATE"]});
            rule[key] = value;
            json!({"rules": [rule]})
        };
        let with = |key: &str, value: Value| {
            let mut webhook = rule("scope", json!("*"));
            webhook[key] = value;
            webhook
        };
        let expression =
            |operator| json!({"matchExpressions": [{"key": "a", "operator": operator, "values": ["b", "c"]}]});
        for (webhook, counts) in [
            (rule("operations", json!(["*"])), true),
            (rule("operations", json!(["CREATE", "DELETE"])), false),
            (rule("resources", json!(["*/*"])), true),
            (rule("resources", json!(["secrets/status"])), false),
            (rule("apiGroups", json!(["apps"])), false),
            (rule("scope", json!("Cluster")), false),
            (with("failurePolicy", json!("Ignore")), false),
            (with("objectSelector", json!({"matchLabels": {"a": "c"}})), false),
            (with("objectSelector", expression("In")), true),
            (with("objectSelector", expression("NotIn")), false),
        ] {
            let webhooks = Webhook::all_in(&secret(json!({"webhooks": [webhook]})));
            assert_eq!(webhooks.iter().any(|it| it.covers(&held)), counts, "{webhook}");
        }
    }
}

//! What it means for an upgrade that the API server has refused a dry run. All of it is pure.

use serde_json::Value;

use super::{findings::Remedy, words};
use crate::{
    cluster::{Error, ErrorKind, Object},
    helm::manifest::Rendered,
    plan::known,
};

/// The field managers that a server-side apply has met.
pub fn conflicting_managers(error: &Error) -> Vec<&str> {
    let conflicts = error.message.split(" with \"").skip(1).filter(|_| error.kind == ErrorKind::Conflict);
    conflicts.filter_map(|rest| rest.split('"').next()).collect()
}

fn webhook(manifest: &[Rendered], name: &str) -> Option<Value> {
    let configurations = manifest.iter().filter(|object| object.kind.ends_with("WebhookConfiguration"));
    let mut entries = configurations.flat_map(|it| it.value()["webhooks"].as_array().cloned().unwrap_or_default());
    let mut entry = entries.find(|entry| entry["name"] == name)?;
    json_patch::merge(&mut entry, &serde_json::json!({"clientConfig": {"caBundle": null}}));
    Some(entry)
}

/// Why Helm's own write may fare better, given the objects that it writes `earlier` and those of the `old` manifest.
pub fn doubt(error: &Error, earlier: &[Rendered], old: &[Rendered]) -> Option<String> {
    let says = |text: &str| error.message.contains(text);
    if says("does not support dry run") {
        return Some(words::NO_DRY_RUN.into());
    }
    if let ErrorKind::WebhookDown(name) | ErrorKind::Denied(Some(name)) = &error.kind
        && webhook(earlier, name).is_some_and(|new| webhook(old, name).is_some_and(|old| old != new))
    {
        return Some(words::webhook_changes(name, &error.message));
    }
    let may_be_the_cause = |new: &&Rendered| {
        let Some(old) = old.iter().find(|old| old.is_same(new, true)).map(Rendered::value) else { return false };
        let node_ports = |service: &Value| -> Vec<_> {
            service["spec"]["ports"].as_array().into_iter().flatten().filter_map(|it| it["nodePort"].as_u64()).collect()
        };
        let is_freed = |port: &u64| says(&port.to_string()) && !node_ports(&new.value()).contains(port);
        let is_blamed = match new.kind.as_str() {
            "ResourceQuota" => says(&format!("quota: {}", new.name)),
            "LimitRange" => says(" usage per ") || says(" ratio per "),
            "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding" => says(&format!("'{}'", new.name)),
            "Service" => says("already allocated") && node_ports(&old).iter().any(is_freed),
            "Namespace" => return says("violates PodSecurity") && old["metadata"] != new.value()["metadata"],
            _ => false,
        };
        is_blamed && old["spec"] != new.value()["spec"]
    };
    if let Some(object) = earlier.iter().find(may_be_the_cause) {
        return Some(words::changes_first(&object.kind, &object.name, &error.message));
    }
    let is_missed = |object: &&Rendered| {
        let name = &object.name;
        let is_named = says(&format!("\"{name}\" not found")) || says(&format!("with name {name} was found"));
        is_named && error.message.to_lowercase().contains(&object.kind.to_lowercase())
    };
    earlier.iter().find(is_missed).map(|object| words::not_there_yet(&object.kind, &object.name))
}

/// The command after which Helm can create `live` anew, where that loses nothing.
pub fn way_to_replace(live: &Object) -> Option<Remedy> {
    let resource = &live.api.resource;
    let reference = live.reference();
    if *resource == known::STATEFUL_SETS {
        return Some(Remedy::kubectl(words::delete_alone(&reference), "delete", &reference, &["--cascade=orphan"]));
    }
    let is_built_in = crate::plan::builtin_groups().any(|group| group == resource.group());
    let is_harmless = is_built_in && (*resource == known::CONFIG_MAPS || !resource.is_one_of(&known::DATA_HOLDERS));
    is_harmless.then(|| Remedy::kubectl(words::delete_to_replace(&reference), "delete", &reference, &[]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::manifest;

    fn objects(yaml: &str) -> Vec<Rendered> {
        manifest::objects(&format!("{{apiVersion: v1, {yaml}}}"), "ns").unwrap()
    }

    #[test]
    fn a_refusal_is_in_doubt_only_if_the_upgrade_first_changes_its_cause() {
        let account = objects("kind: ServiceAccount, metadata: {name: a}");
        let hook = |policy, bundle| {
            let entry = format!("name: w, failurePolicy: {policy}, clientConfig: {{caBundle: {bundle}}}");
            objects(&format!("kind: ValidatingWebhookConfiguration, webhooks: [{{{entry}}}]"))
        };
        let down = || ErrorKind::WebhookDown("w".into());
        for (kind, message, earlier, expected) in [
            (ErrorKind::Denied(None), "serviceaccount \"a\" not found", account.clone(), true),
            (ErrorKind::Denied(None), "serviceaccount \"b\" not found", account.clone(), false),
            (ErrorKind::NoNamespace, "namespaces \"a\" not found", account, false),
            (down(), "", hook("Ignore", "a"), true),
            (down(), "", hook("Fail", "b"), false),
            (down(), "", Vec::new(), false),
        ] {
            let doubt = doubt(&Error::new(kind, "write", message), &earlier, &hook("Fail", "a"));
            assert_eq!(doubt.is_some(), expected, "{message}: {doubt:?}");
        }
    }

    #[test]
    fn a_limit_or_a_port_is_in_doubt_only_if_the_upgrade_changes_it() {
        let object = |kind, port| {
            objects(&format!("kind: {kind}, metadata: {{name: a}}, spec: {{ports: [{{nodePort: {port}}}]}}"))
        };
        for (kind, message, new, expected) in [
            ("ResourceQuota", "exceeded quota: a, requested", 2, true),
            ("ResourceQuota", "exceeded quota: a, requested", 30001, false),
            ("ResourceQuota", "exceeded quota: b, requested", 2, false),
            ("LimitRange", "maximum storage usage per PersistentVolumeClaim is 1", 2, true),
            ("Service", "30001: provided port is already allocated", 2, true),
            ("Service", "30002: provided port is already allocated", 2, false),
        ] {
            let doubt =
                doubt(&Error::new(ErrorKind::Invalid, "write", message), &object(kind, new), &object(kind, 30001));
            assert_eq!(doubt.is_some(), expected, "{message}");
        }
    }

    #[test]
    fn no_command_is_offered_that_deletes_data() {
        let offered = |resource| way_to_replace(&Object::example(resource, "{}")).is_some();
        assert!([known::DEPLOYMENTS, known::STATEFUL_SETS, known::SERVICES].into_iter().all(offered));
        assert!(![known::CLAIMS, known::CRDS, known::SECRETS, "clusters.acme.io"].into_iter().any(offered));
    }

    #[test]
    fn each_manager_of_a_conflict_is_found() {
        let message = "Apply failed with 2 conflicts: conflicts with \"a\" using v1:\n- .x\nconflict with \"b\": .y";
        assert_eq!(conflicting_managers(&Error::new(ErrorKind::Conflict, "write", message)), ["a", "b"]);
    }
}

//! What it takes to turn a live CRD into the wanted one. All of it is pure.

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cluster::{FIELD_MANAGER, crd::Crd},
    kubernetes::{managed_fields::Write, tls::Bundle},
    plan::installers::is_user_tool,
    report::Problem,
};

/// Whether an earlier file brought the conversion of `live`, and so nobody added it afterwards.
fn has_conversion_from_a_file(live: Crd<'_>) -> bool {
    let writes = live.0["metadata"]["managedFields"].as_array().into_iter().flatten().map(Write::of);
    let writes: Vec<_> = writes.filter(|write| write.has(&["f:spec", "f:conversion", "f:strategy"])).collect();
    let is_of_a_file = |write: &Write| {
        write.manager() == FIELD_MANAGER || (is_user_tool(write.manager()) && write.has(&["f:spec", "f:group"]))
    };
    !writes.is_empty() && writes.iter().all(is_of_a_file)
}

/// The spec to apply. It keeps a webhook that the file does not mention, and that the operator has added.
pub fn spec(live: Option<Crd<'_>>, wanted: Crd<'_>) -> Value {
    let mut spec = wanted.0["spec"].clone();
    let theirs = live.map_or(&Value::Null, |live| &live.0["spec"]["conversion"]);
    let is_kept =
        spec["conversion"].is_null() && wanted.versions().count() > 1 && !live.is_some_and(has_conversion_from_a_file);
    let ours = if is_kept { theirs } else { &spec["conversion"] };
    let conversion = with_certificate(ours.clone(), theirs);
    if let Some(spec) = spec.as_object_mut()
        && !conversion.is_null()
    {
        spec.insert("conversion".into(), conversion);
    }
    spec
}

/// The live certificate belongs to whatever injects it. A placeholder is left out, since the API
/// server would not serve the CRD until the release had replaced it.
pub fn with_certificate(mut conversion: Value, live: &Value) -> Value {
    let is_real = |bundle: &&Value| {
        ByteString::deserialize(*bundle).is_ok_and(|bytes| String::from_utf8_lossy(&bytes.0).contains("-----BEGIN"))
    };
    let bundles = [live, &conversion].map(|conversion| &conversion["webhook"]["clientConfig"]["caBundle"]);
    let mut patch = json!({"caBundle": bundles.into_iter().find(is_real)});
    // The live CA cannot vouch for another Service. It stays for the case that the CRD goes back.
    let [old, new] = [live, &conversion].map(|conversion| &conversion["webhook"]["clientConfig"]["service"]);
    let [theirs, ours] = bundles.map(|bundle| Bundle::from_base64(bundle.as_str().unwrap_or_default()));
    if ["namespace", "name"].iter().any(|key| old[key] != new[key]) && !theirs.includes(&ours) {
        patch["caBundle"] = theirs.with(&ours).to_base64().into();
    }
    if let Some(client) = conversion.pointer_mut("/webhook/clientConfig") {
        json_patch::merge(client, &patch);
    }
    conversion
}

/// Whether `wanted` lacks no more of `live` than the API server fills in.
pub fn removes_nothing(live: &Value, wanted: &Value) -> bool {
    let bundle = |spec: &Value| spec.pointer("/conversion/webhook/clientConfig/caBundle").cloned();
    bundle(live) == bundle(wanted)
        && (live["conversion"]["strategy"] != "Webhook" || !wanted["conversion"].is_null())
        && crate::plan::reflects(&wanted["versions"], &live["versions"])
}

/// The merge patch that leaves `wanted` in place of `live`, with none of its other keys.
pub fn replacing(live: &Value, mut wanted: Value) -> Value {
    if let Some((live, wanted)) = live.as_object().zip(wanted.as_object_mut()) {
        for (key, live) in live {
            let entry = wanted.entry(key).or_insert(Value::Null);
            *entry = replacing(live, entry.take());
        }
    }
    wanted
}

/// The versions at which `live` may store objects, and that `wanted` does not have.
fn dropped<'a>(live: Crd<'a>, wanted: Crd<'_>) -> Vec<&'a str> {
    live.stored().filter(|version| wanted.entry(version).is_none()).collect()
}

/// `new` with the versions that `live` may still store. Until the migration, the API server takes no CRD without them.
pub fn with_stored_versions(live: Crd<'_>, mut new: Value) -> Value {
    let stored: Vec<_> = dropped(live, Crd(&new)).into_iter().filter_map(|it| live.entry(it)).cloned().collect();
    if let Some(versions) = new["spec"]["versions"].as_array_mut() {
        versions.extend(stored);
    }
    new
}

/// Why `wanted` cannot be applied, and the way out. `is_migrating` says that a stage is about to
/// clear every stored version but the present storage version.
pub fn refusal(live: Crd<'_>, wanted: Crd<'_>, is_migrating: bool) -> Option<Problem> {
    let dropped = dropped(live, wanted);
    let name = live.name();
    let advice = if dropped.contains(&live.storage()) {
        format!(
            "First upgrade to a release whose CRD has both {} and {new}, stores {new}, and has a `migrate` stage for {name}.",
            live.storage(),
            new = wanted.storage()
        )
    } else if dropped.is_empty() || is_migrating {
        return None;
    } else {
        format!("Add a stage to `prepare` that has `migrate: [{{resource: {name}}}]`.")
    };
    Some(
        Problem::new(format!("may still store objects at {}, which the new CRD drops", dropped.join(", ")))
            .advise(advice),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_live_certificate_stays_for_as_long_as_there_is_a_webhook_and_a_placeholder_never_does() {
        // "-----BEGIN A" and "-----BEGIN B".
        let (a, b, placeholder) = (Some("LS0tLS1CRUdJTiBB"), Some("LS0tLS1CRUdJTiBC"), Some("Cg=="));
        let webhook = |bundle: Option<&str>| {
            let client: Value = bundle.map(|bundle| ("caBundle", bundle)).into_iter().collect();
            json!({"strategy": "Webhook", "webhook": {"clientConfig": client}})
        };
        let none = json!({"strategy": "None"});
        for (live, conversion, versions, expected) in [
            (a, webhook(b), 2, webhook(a)),
            (a, Value::Null, 2, webhook(a)),
            (a, Value::Null, 1, Value::Null),
            (a, none.clone(), 2, none),
            (placeholder, webhook(b), 2, webhook(b)),
            (placeholder, webhook(placeholder), 2, webhook(None)),
        ] {
            let live = json!({"spec": {"conversion": webhook(live)}});
            let wanted = json!({"spec": {"conversion": conversion, "versions": vec![json!({"name": "v"}); versions]}});
            let mut patched = live["spec"].clone();
            json_patch::merge(&mut patched, &replacing(&live["spec"], spec(Some(Crd(&live)), Crd(&wanted))));
            assert_eq!(patched["conversion"], expected);
        }
    }

    /// A star marks the storage version.
    fn crd(versions: &str, stored: &[&str]) -> Value {
        let version = |text: &str| json!({"name": text.trim_matches('*'), "storage": text.contains('*')});
        json!({"spec": {"versions": versions.split(' ').map(version).collect::<Value>()}, "status": {"storedVersions": stored}})
    }

    #[test]
    fn a_version_that_may_be_stored_goes_only_after_a_migration() {
        for (live, stored, is_migrating, advice) in [
            ("v1 *v2", &["v2"][..], false, None),
            ("v1 *v2", &["v1", "v2"], true, None),
            ("v1 *v2", &["v1", "v2"], false, Some("Add a stage")),
            ("*v1 v2", &["v1"], true, Some("First upgrade")),
        ] {
            let found = refusal(Crd(&crd(live, stored)), Crd(&crd("*v2", &[])), is_migrating).and_then(|it| it.advice);
            assert_eq!(found.is_some(), advice.is_some(), "{live} storing {stored:?}");
            assert!(found.unwrap_or_default().starts_with(advice.unwrap_or_default()), "{live} storing {stored:?}");
        }
    }

    #[test]
    fn a_rehearsal_keeps_only_the_versions_that_may_be_stored() {
        let new = with_stored_versions(Crd(&crd("v0 v1 *v2", &["v1", "v2"])), crd("*v2", &[]));
        assert_eq!(Vec::from_iter(Crd(&new).versions()), ["v2", "v1"]);
    }
}

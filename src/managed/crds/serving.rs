//! The versions that a CRD serves and stores, and the webhook that this takes. All of it is pure.

use serde_json::{Value, json};

use super::update;
use crate::{
    cluster::crd::Crd,
    record::{Conversion, Serving},
};

pub fn of(crd: Crd<'_>) -> Serving {
    let mut conversion = crd.0["spec"].get("conversion").cloned().unwrap_or(json!({"strategy": "None"}));
    if let Some(client) = conversion.pointer_mut("/webhook/clientConfig").and_then(Value::as_object_mut) {
        client.remove("caBundle");
    }
    Serving { served: crd.served().map(str::to_owned).collect(), storage: crd.storage().to_owned(), conversion }
}

/// The URL or the Service that `conversion` calls.
pub fn address(conversion: &Value) -> Option<String> {
    let client = conversion.pointer("/webhook/clientConfig")?;
    let service = |key: &str| client["service"][key].as_str().unwrap_or_default();
    Some(client["url"].as_str().map_or_else(|| format!("{}/{}", service("namespace"), service("name")), str::to_owned))
}

/// Whether `crd` still calls the webhook of `entry`. Another installation may have given it its own.
pub fn calls(crd: Crd<'_>, entry: &Conversion) -> bool {
    address(&crd.0["spec"]["conversion"]).is_some_and(|address| address == entry.webhook)
}

/// Whether `crd` asks something of a webhook that a release which serves it as `serving` may not answer.
pub fn goes_beyond(crd: Crd<'_>, serving: &Serving) -> bool {
    let is_new = |version: &str| serving.served.iter().all(|served| served != version);
    crd.has_webhook()
        && (address(&crd.0["spec"]["conversion"]) != address(&serving.conversion) || crd.served().any(is_new))
}

/// Where `new` counts on a webhook that has yet to prove itself, this leaves the storage version of
/// `live` in it, and returns what is then still to do.
pub fn defer(live: Crd<'_>, new: &mut Value) -> Option<Conversion> {
    let before = of(live);
    let after = of(Crd(new));
    let webhook = address(&after.conversion)?;
    if !(goes_beyond(Crd(new), &before) || after.storage != before.storage) {
        return None;
    }
    if Crd(new).entry(&before.storage).is_some() {
        new["spec"] = spec(Crd(new), &Serving { storage: before.storage.clone(), ..after.clone() });
    }
    Some(Conversion { before, webhook, pending: Some(after.storage), revision: None })
}

/// The spec of `crd`, served as `serving`.
pub fn spec(crd: Crd<'_>, serving: &Serving) -> Value {
    let mut spec = crd.0["spec"].clone();
    for entry in spec.get_mut("versions").and_then(Value::as_array_mut).into_iter().flatten() {
        let is_served = serving.served.iter().any(|served| entry["name"] == **served);
        let flags = json!({"served": is_served, "storage": entry["name"] == *serving.storage});
        json_patch::merge(entry, &flags);
    }
    let conversion = update::with_certificate(serving.conversion.clone(), &spec["conversion"]);
    if let Some(spec) = spec.as_object_mut() {
        spec.insert("conversion".into(), conversion);
    }
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A star marks the storage version.
    fn crd(versions: &str, webhook: &str) -> Value {
        let version =
            |text: &str| json!({"name": text.trim_matches('*'), "served": true, "storage": text.contains('*')});
        let conversion = match webhook {
            "" => json!({"strategy": "None"}),
            url => json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": url}}}),
        };
        json!({"spec": {"versions": versions.split(' ').map(version).collect::<Value>(), "conversion": conversion}})
    }

    #[test]
    fn the_storage_version_waits_for_a_webhook_that_has_something_new_to_do() {
        for (live, new, storage, pending) in [
            (("*v1", ""), ("v1 *v2", ""), "v2", None),
            (("*v1", ""), ("v1 *v2", "a"), "v1", Some("v2")),
            (("*v1", ""), ("*v1 v2", "a"), "v1", Some("v1")),
            (("*v1 v2", "a"), ("v1 *v2", "a"), "v1", Some("v2")),
            (("v1 *v2", "a"), ("v1 *v2", "a"), "v2", None),
            (("v1 *v2", "a"), ("v1 *v2", "b"), "v2", Some("v2")),
        ] {
            let mut wanted = crd(new.0, new.1);
            let entry = defer(Crd(&crd(live.0, live.1)), &mut wanted);
            assert_eq!(Crd(&wanted).storage(), storage, "{live:?} to {new:?}");
            assert_eq!(entry.and_then(|entry| entry.pending).as_deref(), pending, "{live:?} to {new:?}");
        }
    }
}

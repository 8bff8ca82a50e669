//! What it takes to turn a live CRD into the wanted one. All of it is pure.

use serde_json::{Value, json};

use crate::{cluster::crd::Crd, report::Problem};

/// The spec to give `live`. Its conversion webhook's certificate belongs to whatever injects it, and
/// a webhook that the file does not mention was put there by the operator.
pub fn spec(live: Crd<'_>, wanted: Crd<'_>) -> Value {
    let (mut spec, theirs) = (wanted.0["spec"].clone(), &live.0["spec"]["conversion"]);
    let bundle = theirs["webhook"]["clientConfig"].get("caBundle");
    if spec["conversion"].is_null() && wanted.versions().count() > 1 {
        json_patch::merge(&mut spec, &json!({"conversion": theirs}));
    } else if let (true, Some(bundle)) = (wanted.has_webhook(), bundle) {
        json_patch::merge(&mut spec, &json!({"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}));
    }
    spec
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
pub fn dropped<'a>(live: Crd<'a>, wanted: Crd<'_>) -> Vec<&'a str> {
    live.stored().filter(|version| wanted.entry(version).is_none()).collect()
}

/// Why `wanted` cannot be applied, and the way out. `is_migrating` says that a stage is about to
/// clear every stored version but the present storage version.
pub fn refusal(live: Crd<'_>, wanted: Crd<'_>, is_migrating: bool) -> Option<Problem> {
    let (dropped, name) = (dropped(live, wanted), live.name());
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
    fn a_live_certificate_stays_for_as_long_as_there_is_a_webhook() {
        let webhook = |bundle| json!({"strategy": "Webhook", "webhook": {"clientConfig": {"caBundle": bundle}}});
        let none = json!({"strategy": "None"});
        let live = json!({"spec": {"conversion": webhook("live")}});
        for (conversion, versions, expected) in [
            (webhook("placeholder"), 2, webhook("live")),
            (Value::Null, 2, webhook("live")),
            (Value::Null, 1, Value::Null),
            (none.clone(), 2, none),
        ] {
            let wanted = json!({"spec": {"conversion": conversion, "versions": vec![json!({"name": "v"}); versions]}});
            let mut patched = live["spec"].clone();
            json_patch::merge(&mut patched, &replacing(&live["spec"], spec(Crd(&live), Crd(&wanted))));
            assert_eq!(patched["conversion"], expected);
        }
    }
}

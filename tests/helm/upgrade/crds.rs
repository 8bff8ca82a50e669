//! The CRDs of `crds/` and of templates.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::json;

use super::fixture::{CRDS, FAILING_HOOK, INVALID, Op, USERS_THING};
use crate::harness::{Conversion, Helm, Server, get, things};

on_both_helms!(
    a_crd_is_upgraded_only_if_no_object_loses_a_field,
    a_template_of_a_new_kind_works_wherever_its_crd_is,
    a_version_goes_after_a_migration_and_only_once_helm_has_succeeded,
);
on_helm3!(
    a_template_that_drops_a_stored_version_is_migrated_or_refused,
    a_conversion_webhook_is_counted_on_only_once_it_is_there
);
on_helm4!(an_older_installation_leaves_the_crd_of_a_newer_one);

fn a_crd_is_upgraded_only_if_no_object_loses_a_field(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[], &[&op.things("v1:size,vault,unused")]).install();
    op.lab.apply(USERS_THING);
    op.publish(&[], &[INVALID, &op.things("v1:size")]);
    op.is_refused(
        "",
        &["things.acme.io/users", "would lose spec.vault", "--drop-field things.acme.io:spec.vault", "70000"],
    );
    op.publish(&[("crds/a.json", &op.things("v1:size"))], &[]).is_refused("", &["would lose spec.vault"]);

    // It leaves the templates, loses a field that nobody uses, and gets stricter.
    let mut stricter = things(&op.lab.group, "v1:size,vault");
    let spec = &mut stricter["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"]["size"]["enum"] = json!(["l"]);
    spec["x-kubernetes-validations"] = json!([{"rule": "has(self.size)"}]);
    let output = op.publish(&[("crds/a.json", &stricter.to_string())], &[]).upgrade("--yes").ok();
    for expected in ["may reject the next edit of", "spec.size has to be one of", "against the new rules on spec"] {
        assert!(output.contains(expected), "{expected} is not in:\n{output}");
    }
    assert!(!op.crd().to_string().contains("unused"));
    op.assert_users_thing_is_whole("v1");

    op.publish(&[("crds/a.json", &op.things("v1:size"))], &[]);
    let output = op.upgrade("--yes --drop-field things.acme.io:spec.vault").ok();
    assert!(output.contains("lacks spec.vault, every object of"), "{output}");
    assert_eq!(op.crd()["spec"]["versions"], things(&op.lab.group, "v1:size")["spec"]["versions"]);
}

fn a_template_of_a_new_kind_works_wherever_its_crd_is(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[], &[]).install();
    let named = |kind: &str| {
        op.things("v1:size").replace("Thing", kind).replace("things", &format!("{}s", kind.to_lowercase()))
    };
    let object = |kind: &str, size: &str| {
        format!("{{apiVersion: acme.io/v1, kind: {kind}, metadata: {{name: a}}, spec: {{size: {size}}}}}")
    };
    let publish = |size| {
        let files = [
            ("charts/on/Chart.yaml", "{apiVersion: v2, name: 'on', version: 1.0.0}"),
            ("charts/on/crds/a.json", &named("Thing")),
            ("charts/off/Chart.yaml", "{apiVersion: v2, name: 'off', version: 1.0.0}"),
            ("charts/off/crds/a.json", &named("Unwanted")),
            ("values.yaml", "{a: false, b: false}"),
        ];
        op.publish(&files, &[&named("Gadget"), &object("Thing", "s"), &object("Gadget", size)]);
        let dependencies = "[{name: 'on', version: 1.0.0, condition: a}, {name: 'off', version: 1.0.0, condition: b}]";
        op.chart.write(
            "Chart.yaml",
            &format!("{{apiVersion: v2, name: op, version: 2.0.0, dependencies: {dependencies}}}"),
        );
    };
    publish("1");
    op.is_refused(
        "",
        &["the Gadget a does not fit its new CRD: spec.size", "the Thing a is of acme.io/v1, which is not served"],
    );
    publish("s");
    let output = op.upgrade("--yes -- --set a=true").ok();
    assert!(output.contains("could not check the Gadget a, the Thing a"), "{output}");
    assert!(op.lab.get("things.acme.io", "a").is_object() && op.lab.get("gadgets.acme.io", "a").is_object());
    assert!(get(CRDS, "", &op.lab.localize("unwanteds.acme.io")).is_null());
}

fn own_thing(version: &str) -> String {
    format!("{{apiVersion: acme.io/{version}, kind: Thing, metadata: {{name: own}}, spec: {{size: s}}}}")
}

fn a_version_goes_after_a_migration_and_only_once_helm_has_succeeded(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[("crds/a.json", &op.things("v1:size,vault"))], &[&own_thing("v1")]).install();
    op.lab.apply(USERS_THING);
    op.lab
        .kubectl_with("apply --server-side --force-conflicts --filename -", &op.things("v1:size,vault v2:size,vault"))
        .ok();
    let files = [("crds/a.json", &*op.things("v2:size,vault"))];
    let output = op.publish(&files, &[&own_thing("v2"), FAILING_HOOK]).upgrade(&format!("--yes -- {}", helm.atomic()));
    assert!(output.fails("Helm's upgrade failed").contains("would migrate"));
    assert_eq!(op.revisions(), ["superseded", "failed", "deployed"]);
    assert_eq!((op.served(), op.crd()["status"]["storedVersions"].take()), ("v1 *v2".into(), json!(["v2"])));

    op.publish(&files, &[&own_thing("v2")]).upgrade("--yes").ok();
    assert_eq!(op.served(), "*v2");
    op.assert_users_thing_is_whole("v2");
    op.lab.apply(&USERS_THING.replace("/v1", "/v2"));
    op.upgrade("--yes").ok();
}

fn a_template_that_drops_a_stored_version_is_migrated_or_refused(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[], &[&op.things("v1:size,vault")]).install();
    op.lab.apply(USERS_THING);
    op.publish(&[], &[&op.things("v2:size,vault")]);
    op.is_refused("", &["stores things.acme.io/users", "at v1", "First upgrade to a version"]);
    op.publish(&[], &[&op.things("v1:size,vault v2:size,vault"), &own_thing("v2")]).upgrade("--yes").ok();
    op.publish(&[], &[&op.things("v2:size,vault"), &own_thing("v2")]);
    op.lab.helm(&format!("upgrade op {}", op.chart)).fails("storedVersions");
    op.upgrade("--yes").ok();
    assert_eq!(op.served(), "*v2");
    op.assert_users_thing_is_whole("v2");
}

fn a_conversion_webhook_is_counted_on_only_once_it_is_there(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[("crds/a.json", &op.things("v1:size,vault"))], &[]).install();
    op.lab.apply(USERS_THING);
    let is_up = Arc::new(AtomicBool::new(false));
    let switch = is_up.clone();
    let converter =
        Server::converter(move || if is_up.load(Ordering::SeqCst) { Conversion::Renames } else { Conversion::Down });
    let mut crd = things(&op.lab.group, "v1:size,vault v2:size,secret");
    crd["spec"]["conversion"] = converter.conversion();
    let files = [("crds/a.json", &*crd.to_string())];
    op.publish(&files, &[FAILING_HOOK]).upgrade(&format!("--yes -- {}", helm.atomic())).fails("Helm's upgrade failed");
    assert_eq!((op.served(), op.crd()["spec"]["conversion"].take()), ("*v1".into(), json!({"strategy": "None"})));

    switch.store(true, Ordering::SeqCst);
    op.publish(&files, &[]).upgrade("--yes").ok();
    assert_eq!(op.served(), "v1 *v2");
    assert_eq!(op.thing("v2", "users")["spec"]["secret"], "precious");
}

fn an_older_installation_leaves_the_crd_of_a_newer_one(helm: Helm) {
    let op = Op::new(helm);
    let older = [("crds/a.json", &*op.things("v1:size"))];
    op.publish(&[("crds/a.json", &op.things("v1:size,vault"))], &[]);
    op.chart.write("Chart.yaml", &format!("{{apiVersion: v2, name: {}, version: 9.0.0}}", op.lab.id));
    op.lab.helm(&format!("install newer {}", op.chart)).ok();
    let output = op.publish(&older, &[]).upgrade("--yes -- --install").ok();
    assert!(output.contains("is left as it is, since the release newer"), "{output}");
    assert!(op.crd()["spec"].to_string().contains("vault"));
    assert_eq!(op.revisions(), ["deployed"]);
}

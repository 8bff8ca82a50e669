//! What it costs to hold a change of a CRD against the objects that are stored.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    crd::crd,
    lab::{Lab, Widgets, until},
    row,
};

const WIDGET_CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.acme.test";

/// The widgets' CRD, with only these fields in its spec.
fn with_fields(fields: &[&str]) -> Value {
    let properties: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    let mut crd = crd("Widget", "acme.test", "Namespaced");
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    crd
}

pub async fn pruning(lab: &Lab) {
    let file = lab.dir.join("crd.json");
    lab.send("PATCH", WIDGET_CRD, with_fields(&["state", "filler"])).await;
    // The API server drops writes while it changes over to the new schema, which is the first to refuse this.
    let unknown = json!({"apiVersion": "acme.test/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"x": ""}});
    let strictly = "/apis/acme.test/v1/namespaces/n0/widgets?dryRun=All&fieldValidation=Strict";
    until(async || lab.exchange("POST", strictly, &unknown).await.0 == 400).await;
    lab.create(Widgets::of_1_kb(100_000), &[]).await;
    for (what, fields, exit_code, reads) in [
        ("adds a field", &["state", "filler", "unused"][..], 0, false),
        ("drops a field that no object has", &["state", "filler"], 0, true),
        ("drops a field that every object has", &["filler"], 3, true),
    ] {
        std::fs::write(&file, with_fields(fields).to_string()).unwrap();
        let since = Timestamp::now();
        let run = lab.prepare(&file, exit_code).await;
        let lists = lab.audit(since).iter().filter(|it| it.is_bookends && it.resource == "widgets").count();
        assert_eq!(lists > 0, reads);
        row!(
            format!("A CRD of 100,000 objects {what}"),
            "{:.1} s, {lists} lists, {:.1} MiB",
            run.seconds,
            run.peak_mib
        );
    }
    assert!(String::from_utf8_lossy(&lab.send("GET", WIDGET_CRD, Value::Null).await).contains("\"state\""));
}

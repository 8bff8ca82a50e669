//! Time and memory for work of an awkward shape: objects of mixed sizes, and many parents.

use serde_json::{Value, json};

use crate::{
    lab::{FINALIZER, Lab, Widgets, timed, until},
    program::{delete_plan, plan},
    row,
};

const CONFIG_MAPS: &str = "/api/v1/namespaces/n0/configmaps";
const GADGETS: &str = "/apis/acme.test/v1/gadgets";

/// A page's size is guessed from the one before it, so the order of sizes matters.
pub async fn mixed(lab: &Lab) {
    const LARGE: usize = 900_000;
    for (what, sizes) in [
        ("40 tiny, then 150 of 900 KB", [vec![1; 40], vec![LARGE; 150]].concat()),
        ("2,500 tiny, then 150 of 900 KB", [vec![1; 2500], vec![LARGE; 150]].concat()),
        ("150 of 900 KB, then 40 tiny", [vec![LARGE; 150], vec![1; 40]].concat()),
        ("300 tiny and 30 of 900 KB, five times over", [vec![1; 300], vec![LARGE; 30]].concat().repeat(5)),
    ] {
        let create = async |n: usize| {
            let metadata = json!({"name": format!("c{n:05}"), "labels": {"ours": "yes"}});
            let data = json!({"state": "idle", "filler": "x".repeat(sizes[n])});
            lab.send("POST", CONFIG_MAPS, json!({"metadata": metadata, "data": data})).await
        };
        timed(sizes.len(), create).await;
        let select = "[{resource: configmaps, labels: ours, where: {data.state: idle}}]";
        let stages =
            format!("{{name: a, patch: {select}, with: {{data: {{seen: x}}}}}}, {{name: b, delete: {select}}}");
        let run = lab.teardown(&plan(&stages), &[]).await;
        assert_eq!(lab.count(CONFIG_MAPS, |metadata| metadata["labels"]["ours"].is_string()).await, 0);
        row!(format!("Patch and delete {what}"), "{:.1} s, {:.1} MiB", run.seconds, run.peak_mib);
    }
}

/// A sidecar sets the scene and is then killed, so that the teardown does all the work.
pub async fn parents(lab: &Lab) {
    let rule = format!(
        "sidecar: {{parents: [{{select: {{resource: widgets.acme.test}}, finalizer: {FINALIZER}, dependents:
          [{{object: {{apiVersion: acme.test/v1, kind: Gadget, metadata: {{name: 'for-${{parent.metadata.name}}'}}}}}}]}}]}}"
    );
    let mut base = None;
    for count in [300, 10_000] {
        lab.create(Widgets::of_1_kb(count), &[]).await;
        let sidecar = lab.sidecar(&rule).await;
        let last = format!("/apis/acme.test/v1/namespaces/n0/gadgets/for-w{}", count - 1);
        until(async || lab.status(&last).await == 200).await;
        while lab.count(GADGETS, |_| true).await < count {
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
        drop(sidecar);
        let run = lab.teardown(&format!("{}\n{rule}", delete_plan(None)), &["--timeout=4m"]).await;
        lab.assert_widgets(0, &[]).await;
        assert_eq!(lab.count(GADGETS, |_| true).await, 0);
        lab.send("DELETE", &format!("{CONFIG_MAPS}/bench-bookend-record"), Value::Null).await;
        let each = run.seconds / count as f64;
        let relative = each / *base.get_or_insert(each);
        row!(
            format!("Delete {count} parents with a dependent each"),
            "{:.1} s, {relative:.2}x for each, {:.1} MiB",
            run.seconds,
            run.peak_mib
        );
    }
}

//! How fast and how small `teardown` is. The contestants take turns within each round.

use crate::{
    lab::{FINALIZER, Lab, Widgets},
    median, percentile,
    program::{Measured, delete_plan, plan, release_plan},
    row, runs, seconds,
};

const TEN_THOUSAND: Widgets = Widgets::of_1_kb(10_000);
const KUBECTL_PATCH: &str = r#"kubectl patch -n n0 --type json -p '[{"op":"remove","path":"/metadata/finalizers/0"}]'"#;

fn times(runs: &[Measured]) -> Vec<f64> {
    runs.iter().map(|run| run.seconds).collect()
}

fn peak(runs: &[Measured]) -> f64 {
    percentile(&runs.iter().map(|run| run.peak_mib).collect::<Vec<_>>(), 1.0)
}

fn compare(what: &str, floor: &[f64], ours: &[Measured]) {
    row!(format!("{what}: the floor"), "{}", seconds(floor));
    row!(
        format!("{what}: bookend"),
        "{}, {:.2}x the floor, {:.1} MiB",
        seconds(&times(ours)),
        median(&times(ours)) / median(floor),
        peak(ours)
    );
}

pub async fn release(lab: &Lab) {
    let pipe = format!("kubectl get widgets -n n0 -o json | {KUBECTL_PATCH} -f -");
    // Four processes beat sixteen, and stubs spare kubectl the reading of whole objects.
    let parallel = format!(
        r#"patch() {{ {KUBECTL_PATCH} -f -; }}; export -f patch
        kubectl get widgets -n n0 --no-headers |
          jq -cR '{{apiVersion: "acme.test/v1", kind: "Widget", metadata: {{name: split(" ")[0]}}}}' |
          SHELL=$BASH split --number r/4 --filter patch"#
    );
    let one_each = format!("for n in $(seq 0 99); do {KUBECTL_PATCH} widget w$n; done");
    let mut scripts = [
        ("kubectl get piped to kubectl patch", pipe, TEN_THOUSAND, vec![]),
        ("names dealt to four kubectl patch at once", parallel, TEN_THOUSAND, vec![]),
        ("one kubectl patch each", one_each, Widgets::of_1_kb(100), vec![]),
    ];
    let mut ours = vec![];
    lab.create(TEN_THOUSAND, &[]).await;
    for _ in 0..runs() {
        ours.push(released(lab, TEN_THOUSAND, lab.teardown(&release_plan(FINALIZER), &[])).await);
        for (_, script, widgets, runs) in &mut scripts {
            runs.push(released(lab, *widgets, lab.shell(script)).await);
        }
    }
    row!("Release 10,000: bookend", "{}, {:.0} MiB", seconds(&times(&ours)), peak(&ours));
    let each = |runs: &[Measured], widgets: Widgets| median(&times(runs)) / widgets.count as f64;
    for (what, _, widgets, runs) in &scripts {
        row!(
            format!("Release {}: {what}", widgets.count),
            "{}, {:.1}x bookend for each object, {:.0} MiB",
            seconds(&times(runs)),
            each(runs, *widgets) / each(&ours, TEN_THOUSAND),
            peak(runs)
        );
    }
}

/// Gives `held` a finalizer for `contestant` to remove, and checks that none is left.
async fn released<T>(lab: &Lab, held: Widgets, contestant: impl Future<Output = T>) -> T {
    lab.set_finalizers(held, &[FINALIZER]).await;
    let result = contestant.await;
    lab.assert_widgets(TEN_THOUSAND.count, &[]).await;
    result
}

pub async fn delete(lab: &Lab) {
    let (mut floor, mut ours) = (vec![], vec![]);
    for _ in 0..runs() {
        lab.create(TEN_THOUSAND, &[FINALIZER]).await;
        floor.push(lab.bare_delete(TEN_THOUSAND).await + lab.bare_release(TEN_THOUSAND).await);
        lab.assert_widgets(0, &[]).await;
        lab.create(TEN_THOUSAND, &[FINALIZER]).await;
        ours.push(lab.teardown(&delete_plan(Some("0s")), &[]).await);
        lab.assert_widgets(0, &[]).await;
    }
    compare("Delete 10,000 with force", &floor, &ours);
}

/// Has the floor and bookend release `widgets` in turns. Each run takes off another finalizer,
/// which spares setting the scene again. A last one stays.
async fn peel(lab: &Lab, widgets: Widgets, plan: impl Fn(&str) -> String) -> (Vec<f64>, Vec<Measured>) {
    let names: Vec<_> = (0..2 * runs()).map(|run| format!("acme.test/run{run}")).collect();
    let finalizers: Vec<_> = names.iter().map(String::as_str).chain([FINALIZER]).collect();
    lab.create(widgets, &finalizers).await;
    let (mut floor, mut ours) = (vec![], vec![]);
    for (run, name) in names.iter().enumerate() {
        if run % 2 == 0 {
            floor.push(lab.bare_release(widgets).await);
        } else {
            ours.push(lab.teardown(&plan(name), &[]).await);
        }
        lab.assert_widgets(widgets.count, &finalizers[run + 1..]).await;
    }
    (floor, ours)
}

/// The sizes cannot take turns, and a machine's speed drifts, so each has its own floor beside it.
pub async fn scale(lab: &Lab) {
    let mut base = None;
    for (what, widgets) in [
        ("10,000 in one namespace", TEN_THOUSAND),
        ("10,000 in 3,000 namespaces", Widgets { namespaces: 3000, ..TEN_THOUSAND }),
        ("100,000 in one namespace", Widgets::of_1_kb(100_000)),
    ] {
        let (floor, ours) = peel(lab, widgets, release_plan).await;
        compare(&format!("Release {what}"), &floor, &ours);
        let each = median(&times(&ours)) / widgets.count as f64;
        row!(format!("Release {what}: time for each object"), "{:.2}x", each / *base.get_or_insert(each));

        // The most memory is needed where all are waited for at once, before any may be forced.
        let after = format!("{:.0}s", median(&times(&ours)) * 1.2);
        let deletion = lab.teardown(&delete_plan(Some(&after)), &[]).await;
        lab.assert_widgets(0, &[]).await;
        row!(format!("Delete {what}, waiting for all before force"), "{:.1} MiB", deletion.peak_mib);
    }
}

pub async fn large(lab: &Lab) {
    let with_where = |finalizer: &str| {
        plan(&format!(
            "{{name: s, release: [{{resource: widgets.acme.test, where: {{spec.state: idle}}}}], finalizers: [{finalizer}]}}"
        ))
    };
    let (floor, ours) = peel(lab, Widgets { bytes: 100_000, ..Widgets::of_1_kb(1000) }, with_where).await;
    compare("Release 1,000 of 100 KB, with `where`", &floor, &ours);
}

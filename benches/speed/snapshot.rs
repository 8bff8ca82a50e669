//! How fast and how small `snapshot` and `verify --since` are, among 100,000 objects.

use crate::{
    lab::{FINALIZER, Lab, Widgets},
    percentile,
    program::Measured,
    row, runs, seconds,
};

const WIDGETS: Widgets = Widgets { namespaces: 100, ..Widgets::of_1_kb(100_000) };

pub async fn snapshot(lab: &Lab) {
    lab.create(WIDGETS, &[FINALIZER]).await;
    let (bookend, dir) = (lab.binary.display(), lab.dir.display());
    let (file, kinds) = (format!("{dir}/snapshot.jsonl"), format!("{dir}/kinds"));
    lab.shell(&format!("{bookend} snapshot >{file}; jq -r '.listed // empty' {file} | paste -sd, >{kinds}")).await;
    let kubectl = |format: &str| format!("kubectl get $(cat {kinds}) --all-namespaces {format} 2>/dev/null");

    // Each has a line of its output that shows it to have seen every widget.
    let mut contestants = [
        ("bookend snapshot", format!("{bookend} snapshot"), r#""resource":"widgets.acme.test""#, WIDGETS.count),
        ("kubectl get", kubectl(""), "widget.acme.test/w", WIDGETS.count),
        ("kubectl get -o name", kubectl("-o name"), "widget.acme.test/w", WIDGETS.count),
        (
            "bookend verify, with two snapshots",
            format!("{bookend} verify --since {file} --since {file}"),
            "0 stuck, 0 leaked, 0 lost",
            1,
        ),
    ]
    .map(|contestant| (contestant, Vec::<Measured>::new()));
    for _ in 0..runs() {
        for ((what, script, sign, count), runs) in &mut contestants {
            runs.push(lab.shell(script).await);
            assert_eq!(lab.output().matches(*sign).count(), *count, "{what}");
        }
    }
    for ((what, ..), runs) in &contestants {
        let (times, peaks): (Vec<_>, Vec<_>) = runs.iter().map(|run| (run.seconds, run.peak_mib)).unzip();
        row!(format!("100,000 objects: {what}"), "{}, {:.1} MiB", seconds(&times), percentile(&peaks, 1.0));
    }
    row!("100,000 objects: the file", "{:.1} MB", std::fs::metadata(file).unwrap().len() as f64 / 1e6);
}

//! What the check of `bookend upgrade` costs, against the upgrade itself.

use std::{
    fmt::Write,
    fs,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use tokio::process::Command;

use crate::{
    lab::{CRDS, Lab, Widgets},
    program::Measured,
    ratios::Pairs,
    row, runs,
};

const KINDS: usize = 9;
const BYTES: usize = 4_500_000;

/// A CRD of a ninth of the bytes, most of them descriptions. Each `revision` drops a field that no object
/// has and lowers a limit, so that the stored objects have to be read for both.
fn definition(kind: &str, revision: usize) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let mut text = format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {plural}.acme.test
spec:
  group: acme.test
  scope: Namespaced
  names: {{kind: {kind}, plural: {plural}}}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              state: {{type: string, maxLength: {}}}
              filler: {{type: string}}
              only{revision}: {{type: string}}
",
        1000 - revision
    );
    let sentence = "This field says how the operator is to treat one part of the workload that it runs.";
    for group in 0.. {
        if text.len() >= BYTES / KINDS {
            break;
        }
        writeln!(text, "              group{group}:\n                type: object\n                properties:")
            .unwrap();
        for field in 0..20 {
            let margin = " ".repeat(18);
            let description = format!("{margin}    {sentence}\n").repeat(2);
            write!(text, "{margin}field{field}:\n{margin}  type: string\n{margin}  description: |-\n{description}")
                .unwrap();
        }
    }
    text
}

/// The CRDs are in a subchart, whose files Helm does not store, as in charts that have so many.
fn write_chart(chart: &Path, folder: &str, revision: usize) {
    let _ = fs::remove_dir_all(chart);
    let crds = chart.join("charts/crds");
    fs::create_dir_all(crds.join(folder)).unwrap();
    for (path, name) in [(chart, "op"), (&crds, "crds")] {
        fs::write(path.join("Chart.yaml"), format!("{{apiVersion: v2, name: {name}, version: {revision}.0.0}}"))
            .unwrap();
    }
    for kind in (1..KINDS).map(|number| format!("Part{number}")).chain(["Widget".into()]) {
        fs::write(crds.join(folder).join(format!("{kind}.yaml")), definition(&kind, revision)).unwrap();
    }
}

/// The memory is bookend's own. `time` would give that of Helm, which is its child and takes more.
async fn check(lab: &Lab, helm: &str, chart: &Path) -> Measured {
    let started = Instant::now();
    let mut command = Command::new(&lab.binary);
    command.arg("upgrade").arg("op").arg(chart).args(["--namespace=n0", "--dry-run", "--output=json", "--helm", helm]);
    let output = fs::File::create(lab.dir.join("output")).unwrap();
    let mut child = command.env("KUBECONFIG", &lab.kubeconfig).stdin(Stdio::null()).stdout(output).spawn().unwrap();
    let status = format!("/proc/{}/status", child.id().unwrap());
    let mut peak_mib = 0.0;
    let exit = loop {
        let text = fs::read_to_string(&status).unwrap_or_default();
        if let Some(kib) = text.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
            peak_mib = kib.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0;
        }
        if let Ok(exit) = tokio::time::timeout(Duration::from_millis(10), child.wait()).await {
            break exit.unwrap();
        }
    };
    assert!(exit.success(), "{}", lab.output());
    assert_eq!(lab.events().last().unwrap()["changed"]["updated"], KINDS, "{}", lab.output());
    Measured { seconds: started.elapsed().as_secs_f64(), peak_mib, ..Measured::default() }
}

pub async fn check_and_upgrade(lab: &Lab) {
    let chart = lab.dir.join("op");
    let path = chart.display();
    lab.create(Widgets::of_1_kb(10_000), &[]).await;
    let mut revision = 0;
    for (folder, helm) in [("crds", "helm3"), ("crds", "helm"), ("templates", "helm3"), ("templates", "helm")] {
        let upgrade = format!("{helm} upgrade op {path} --namespace n0 --install --take-ownership");
        let upgrade = match (folder, helm) {
            // Helm leaves this folder alone, so the upgrade includes what users run beside it.
            ("crds", _) => format!(
                "kubectl apply --server-side --force-conflicts -f {path}/charts/crds/crds; {upgrade} --skip-crds"
            ),
            (_, "helm") => format!("{upgrade} --server-side=true --force-conflicts"),
            _ => upgrade,
        };
        let mut pairs = Pairs::default();
        for run in 0..=runs().max(2) {
            revision += 1;
            write_chart(&chart, folder, revision);
            // The first upgrade only sets the scene.
            let ours = if run > 0 { Some(check(lab, helm, &chart).await) } else { None };
            let floor = lab.shell(&upgrade).await;
            if let Some(ours) = ours {
                pairs.add(ours, floor.seconds);
            }
        }
        let crd = lab.send("GET", &format!("{CRDS}/widgets.acme.test"), serde_json::Value::Null).await;
        assert!(String::from_utf8_lossy(&crd).contains(&format!("\"only{revision}\"")));
        row!(format!("4.5 MB in {folder}/ and 10,000 objects, with {helm}"), "{}", pairs.summary());
    }
}

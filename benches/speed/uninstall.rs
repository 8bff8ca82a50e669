//! What `uninstall` adds to Helm's own time, on a cluster of 100 kinds and 10,000 objects.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use serde_json::json;

use crate::{
    finalizers::install,
    lab::{Lab, timed},
    percentile, row, runs, seconds,
};

const KINDS: usize = 100;
const OBJECTS: usize = 10_000;

fn collection(object: usize) -> String {
    format!("/apis/many.test/v1/namespaces/n0/k{}s", object % KINDS)
}

/// The peak of the process that has called Helm, until it ends. `time` would give Helm's if that is higher.
async fn peak_mib(lab: &Lab) -> f64 {
    let mut peak = 0.0;
    loop {
        let pid = fs::read_to_string(lab.dir.join("caller")).unwrap_or_default();
        let status = fs::read_to_string(format!("/proc/{}/status", pid.trim())).unwrap_or_default();
        match status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok())
        {
            Some(kib) => peak = kib / 1024.0,
            None if peak > 0.0 => return peak,
            None => {}
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub async fn uninstall(lab: &Lab) {
    let (helm, dir) = (lab.dir.join("timed-helm"), lab.dir.display());
    let script = format!(
        "#!/bin/sh\necho $PPID >{dir}/caller\nexec /usr/bin/time --format=%e --output={dir}/seconds helm \"$@\" >/dev/null\n"
    );
    fs::write(&helm, script).and_then(|()| fs::set_permissions(&helm, fs::Permissions::from_mode(0o755))).unwrap();
    install(lab, KINDS).await;
    timed(OBJECTS, async |n| {
        let (kind, spec) = (format!("K{}", n % KINDS), json!({"filler": "x".repeat(1000)}));
        let object =
            json!({"apiVersion": "many.test/v1", "kind": kind, "metadata": {"name": format!("o{n}")}, "spec": spec});
        lab.send("POST", &format!("{}?fieldManager=kubectl", collection(n)), object).await
    })
    .await;
    for finalized in [KINDS, OBJECTS] {
        let (mut added, mut helms, mut peaks) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..runs() {
            install(lab, KINDS).await;
            let patch = json!({"metadata": {"finalizers": ["many.test/cleanup"]}});
            let path = |n| format!("{}/o{n}?fieldManager=many-operator", collection(n));
            timed(finalized, async |n| lab.send("PATCH", &path(n), patch.clone()).await).await;
            let _ = fs::remove_file(lab.dir.join("caller"));
            let arguments = ["uninstall", "many", "-n", "n0", "--yes", "--helm", helm.to_str().unwrap()];
            let (run, peak) = tokio::join!(lab.bookend(&arguments), peak_mib(lab));
            let helms_own: f64 = fs::read_to_string(lab.dir.join("seconds")).unwrap().trim().parse().unwrap();
            added.push(run.seconds - helms_own);
            helms.push(helms_own);
            peaks.push(peak);
            for kind in 0..KINDS {
                assert_eq!(
                    lab.count(&collection(kind), |metadata| metadata["finalizers"].is_null()).await,
                    OBJECTS / KINDS
                );
            }
        }
        let (helms, added, peak) = (seconds(&helms), seconds(&added), percentile(&peaks, 1.0));
        row!(format!("uninstall, {finalized} finalizers"), "Helm {helms}, added {added}, {peak:.1} MiB");
    }
}

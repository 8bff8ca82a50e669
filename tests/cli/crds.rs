//! Files and folders of CRDs.

use std::{fs, os::unix::fs::symlink, path::Path};

use tempfile::TempDir;

use crate::{Run, bookend, run};

const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
                    metadata: {name: things.acme.io}, spec: {versions: []}}";

fn check(folder: &Path) -> Run {
    run(bookend("check --plan - --crds").arg(folder), "version: 1")
}

#[test]
fn a_second_way_to_a_folder_is_harmless_and_a_loop_is_refused() {
    let folder = TempDir::new().unwrap();
    let inner = folder.path().join("inner");
    fs::create_dir(&inner).unwrap();
    fs::write(inner.join("a.yaml"), CRD).unwrap();
    symlink("inner", folder.path().join("again")).unwrap();
    assert_eq!(check(folder.path()).code, Some(0));
    for name in ["up", "up-too"] {
        symlink("..", inner.join(name)).unwrap();
    }
    check(folder.path()).exits(2, "leads back to a folder that holds it");
}

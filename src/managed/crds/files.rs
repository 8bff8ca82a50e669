//! Finds the CRDs in files and folders.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use serde_json::{Value, json};

use crate::{
    plan::{self, names},
    report::{Exit, Failure, Outcome, Problem},
};

/// Far more than any known set of CRDs, and less than a hook's memory.
const MAX_BYTES: u64 = 32 << 20;
const MAX_DEPTH: usize = 8;

/// By name, each as JSON.
pub type Manifests = BTreeMap<String, String>;

fn bad(path: &Path, what: impl std::fmt::Display) -> Failure {
    Failure::new(Exit::BadInput, Problem::new(format!("cannot take CRDs from {}: {what}", path.display())))
}

pub fn read(paths: &[PathBuf]) -> Outcome<Manifests> {
    let mut manifests = Manifests::new();
    for path in paths {
        let mut files = BTreeMap::new();
        find(path, 0, &mut files).map_err(|error| bad(path, error))?;
        let mut found_any = false;
        for (file, parts) in &mut files {
            parts.sort();
            let bytes = contents(file, parts).map_err(|error| bad(file, error))?;
            for document in plan::objects(&bytes).map_err(|error| bad(file, error))? {
                add(&mut manifests, serde_json::from_str(&document).map_err(|error| bad(file, error))?)
                    .map_err(|error| bad(file, error))?;
                found_any = true;
            }
        }
        if !found_any {
            return Err(bad(path, "there is none in it"));
        }
    }
    Ok(manifests)
}

/// Notes each file with its parts. The chart cuts a large file into `NAME.part000` and so on, to fit ConfigMaps.
fn find(path: &Path, depth: usize, files: &mut BTreeMap<PathBuf, Vec<PathBuf>>) -> io::Result<()> {
    if fs::metadata(path)?.is_dir() {
        for entry in fs::read_dir(path)? {
            // A ConfigMap's volume has each file a second time, in a hidden folder.
            let entry = entry?;
            if depth < MAX_DEPTH && !entry.file_name().as_encoded_bytes().starts_with(b".") {
                find(&entry.path(), depth + 1, files)?;
            }
        }
        return Ok(());
    }
    let is_part = path.extension().is_some_and(|extension| extension.as_encoded_bytes().starts_with(b"part"));
    let whole = if is_part { path.with_extension("") } else { path.to_owned() };
    let is_manifest =
        whole.extension().is_some_and(|it| ["yaml", "yml", "json", "gz"].iter().any(|known| it == *known));
    if depth == 0 || is_part || (is_manifest && whole.file_stem().is_none_or(|stem| stem != "kustomization")) {
        files.entry(whole).or_default().push(path.to_owned());
    }
    Ok(())
}

fn contents(file: &Path, parts: &[PathBuf]) -> io::Result<Vec<u8>> {
    let mut input: Box<dyn Read> = Box::new(io::empty());
    for part in parts {
        input = Box::new(input.chain(File::open(part)?));
    }
    if file.extension().is_some_and(|extension| extension == "gz") {
        input = Box::new(MultiGzDecoder::new(input));
    }
    let mut bytes = Vec::new();
    match input.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 {
        ..=MAX_BYTES => Ok(bytes),
        _ => Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20))),
    }
}

fn add(manifests: &mut Manifests, mut object: Value) -> Result<(), String> {
    if let Some(items) = object.get_mut("items").and_then(Value::as_array_mut) {
        return items.drain(..).try_for_each(|item| add(manifests, item));
    }
    let (api_version, kind, metadata) = (&object["apiVersion"], &object["kind"], &object["metadata"]);
    if api_version != "apiextensions.k8s.io/v1" || kind != "CustomResourceDefinition" {
        return Err(format!(
            "it has an object of the kind {kind} and the apiVersion {api_version}, which is no v1 CustomResourceDefinition"
        ));
    }
    let name =
        metadata["name"].as_str().filter(|name| names::is_dns_name(name)).ok_or("a CRD in it has no valid name")?;
    if !object["spec"]["versions"].is_array() {
        return Err(format!("{name} has no spec.versions"));
    }
    let map = |key: &str| Value::from(metadata[key].as_object().cloned().unwrap_or_default());
    let metadata = json!({"name": name, "labels": map("labels"), "annotations": map("annotations")});
    let manifest =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": object["spec"]}).to_string();
    match manifests.insert(name.to_owned(), manifest) {
        Some(earlier) if manifests.get(name) != Some(&earlier) => {
            Err(format!("{name} is given twice, and the two differ"))
        }
        _ => Ok(()),
    }
}

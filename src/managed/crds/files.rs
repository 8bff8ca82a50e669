//! Finds the CRDs in files and folders.

use std::{
    collections::{BTreeMap, BTreeSet},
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

#[derive(Default)]
pub struct Found {
    /// By name, each as JSON.
    pub crds: BTreeMap<String, String>,
    /// The kind and name of each other object.
    pub others: Vec<String>,
}

fn bad(path: &Path, what: impl std::fmt::Display) -> Failure {
    Failure::new(Exit::BadInput, Problem::new(format!("cannot take CRDs from {}: {what}", path.display())))
}

pub fn read(paths: &[PathBuf]) -> Outcome<Found> {
    let mut found = Found::default();
    for path in paths {
        let mut search = Search::default();
        search.visit(path).map_err(|error| bad(path, error))?;
        let mut crds = 0;
        for (file, parts) in &mut search.files {
            parts.sort();
            let bytes = contents(file, parts).map_err(|error| bad(file, error))?;
            crds += found.add_file(&bytes).map_err(|error| {
                if is_template(&String::from_utf8_lossy(&bytes)) {
                    bad(file, format!("{TEMPLATE} ({error})"))
                } else {
                    bad(file, error)
                }
            })?;
        }
        if crds == 0 {
            let only = found.others.last().map(|other| format!(", but only such as {other}")).unwrap_or_default();
            return Err(bad(path, format!("there is none in it{only}")));
        }
    }
    Ok(found)
}

pub fn gather(source: &str, objects: impl IntoIterator<Item = Value>) -> Outcome<Found> {
    let mut found = Found::default();
    for object in objects {
        found.add(object).map_err(|error| bad(Path::new(source), error))?;
    }
    Ok(found)
}

const TEMPLATE: &str = "it is a Helm template, and CRDs are applied as they are written. Render it once with \
                        `helm template`, or take the plain CRDs that its project publishes";

/// A description may quote a template, so this only explains a file that is at fault anyway.
fn is_template(text: &str) -> bool {
    let is_helms =
        |action: &str| [".Values", ".Release", ".Chart", "include ", "template "].iter().any(|it| action.contains(it));
    text.split("{{").skip(1).filter_map(|rest| rest.split_once("}}")).any(|(action, _)| is_helms(action))
}

#[derive(Default)]
struct Search {
    /// Each with its parts. The chart cuts a large file into `NAME.part000` and so on, to fit ConfigMaps.
    files: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// The real paths of the folders that are being read, and of all that have been.
    open: Vec<PathBuf>,
    seen: BTreeSet<PathBuf>,
}

impl Search {
    fn visit(&mut self, path: &Path) -> io::Result<()> {
        if fs::metadata(path)?.is_dir() {
            return self.enter(path);
        }
        let is_part = path.extension().is_some_and(|extension| extension.as_encoded_bytes().starts_with(b"part"));
        let whole = if is_part { path.with_extension("") } else { path.to_owned() };
        let is_manifest =
            whole.extension().is_some_and(|it| ["yaml", "yml", "json", "gz"].iter().any(|known| it == *known));
        if self.open.is_empty()
            || is_part
            || (is_manifest && whole.file_stem().is_none_or(|stem| stem != "kustomization"))
        {
            self.files.entry(whole).or_default().push(path.to_owned());
        }
        Ok(())
    }

    fn enter(&mut self, folder: &Path) -> io::Result<()> {
        let real = folder.canonicalize()?;
        if self.open.iter().any(|open| open.starts_with(&real)) {
            return Err(io::Error::other(format!(
                "the link {} leads back to a folder that holds it",
                folder.display()
            )));
        }
        if self.seen.insert(real.clone()) {
            self.open.push(real);
            for entry in fs::read_dir(folder)? {
                // A ConfigMap's volume has each file a second time, in a hidden folder.
                let entry = entry?;
                if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                    self.visit(&entry.path())?;
                }
            }
            self.open.pop();
        }
        Ok(())
    }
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

impl Found {
    /// Returns how many CRDs there were.
    fn add_file(&mut self, bytes: &[u8]) -> Result<usize, String> {
        let documents = plan::objects(bytes).map_err(|error| error.to_string())?;
        documents.iter().map(|json| self.add(serde_json::from_str(json).map_err(|error| error.to_string())?)).sum()
    }

    fn add(&mut self, mut object: Value) -> Result<usize, String> {
        if let Some(items) = object.get_mut("items").and_then(Value::as_array_mut) {
            return items.drain(..).map(|item| self.add(item)).sum();
        }
        let api_version = &object["apiVersion"];
        let metadata = &object["metadata"];
        let spec = &object["spec"];
        let kind = object["kind"].as_str().ok_or("it has something that is no Kubernetes object")?;
        if kind != "CustomResourceDefinition" {
            self.others.push(format!("{kind} {}", metadata["name"].as_str().unwrap_or_default()));
            return Ok(0);
        }
        if api_version != "apiextensions.k8s.io/v1" {
            return Err(format!(
                "it has a CRD of the apiVersion {api_version}, which is no v1 CustomResourceDefinition"
            ));
        }
        let name =
            metadata["name"].as_str().filter(|name| names::is_dns_name(name)).ok_or("a CRD in it has no valid name")?;
        if !spec["versions"].is_array() {
            return Err(format!("{name} has no spec.versions"));
        }
        let map = |key: &str| metadata[key].as_object().cloned().unwrap_or_default();
        let labels = map("labels");
        let mut annotations = map("annotations");
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
        if is_template(&json!([metadata, spec["conversion"]]).to_string()) {
            return Err(format!("{name} has values that are yet to be rendered"));
        }
        let manifest = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}).to_string();
        match self.crds.insert(name.to_owned(), manifest) {
            Some(earlier) if self.crds.get(name) != Some(&earlier) => {
                Err(format!("{name} is given twice, and the two differ"))
            }
            _ => Ok(1),
        }
    }
}

//! Reads the objects of `--samples`.

use std::{
    collections::BTreeSet,
    fmt, fs, io,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    cluster::Kind,
    plan::{self, names},
    report::{Exit, Failure, Outcome, Problem},
};

/// What the API server adds, and so is in a sample that was saved with `kubectl get`.
const SERVERS_FIELDS: [&str; 6] =
    ["uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "selfLink"];

/// Has no `Debug`, since it may be a Secret.
pub struct Sample {
    pub object: Value,
}

#[derive(Default)]
pub struct Samples(pub Vec<Sample>);

impl Sample {
    fn text(&self, pointer: &str) -> Option<&str> {
        self.object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty())
    }

    pub fn api_version(&self) -> &str {
        self.text("/apiVersion").unwrap_or_default()
    }

    pub fn kind(&self) -> Kind {
        Kind::Manifest { api_version: self.api_version().into(), kind: self.text("/kind").unwrap_or_default().into() }
    }

    /// `None` for one that has a `generateName`.
    pub fn name(&self) -> Option<&str> {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> Option<&str> {
        self.text("/metadata/namespace")
    }

    pub fn is_namespace(&self) -> bool {
        self.api_version() == "v1" && self.text("/kind") == Some("Namespace")
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name().or(self.text("/metadata/generateName")).unwrap_or_default())?;
        self.namespace().map_or(Ok(()), |namespace| write!(f, " in {namespace}"))
    }
}

/// The manifests in a folder and in those below it, by name. A link to a folder is not followed.
fn files_in(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.path();
        let is_manifest = path.extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it == *known));
        if entry.file_type()?.is_dir() {
            files_in(&path, files)?;
        } else if is_manifest && path.file_stem().is_some_and(|stem| stem != "kustomization") {
            files.push(path);
        }
    }
    Ok(())
}

fn bad(path: &Path, why: impl fmt::Display) -> Failure {
    Failure::new(Exit::BadInput, Problem::new(format!("cannot take samples from {}: {why}", path.display())))
}

impl Samples {
    /// It blocks. Namespaces come first, and the rest in the order of the files.
    pub fn read(paths: &[PathBuf]) -> Outcome<Self> {
        let mut samples = Self::default();
        for path in paths {
            let mut files = Vec::new();
            if path.is_dir() {
                files_in(path, &mut files).map_err(|error| bad(path, error))?;
            } else {
                files.push(path.clone());
            }
            let count = samples.0.len();
            for file in &files {
                samples.add_file(&fs::read(file).map_err(|error| bad(file, error))?).map_err(|why| bad(file, why))?;
            }
            if samples.0.len() == count {
                return Err(bad(path, "there is no object in it"));
            }
        }
        samples.0.sort_by_key(|sample| !sample.is_namespace());
        Ok(samples)
    }

    fn add_file(&mut self, bytes: &[u8]) -> Result<(), String> {
        for json in plan::objects(bytes)? {
            self.add(json.parse().map_err(|_| "it has a value that JSON cannot hold")?)?;
        }
        Ok(())
    }

    fn add(&mut self, mut object: Value) -> Result<(), String> {
        let is_list = object["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        if let Some(items) = object.get_mut("items").and_then(Value::as_array_mut).filter(|_| is_list) {
            return items.drain(..).try_for_each(|item| self.add(item));
        }
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| !SERVERS_FIELDS.contains(&field.as_str()));
        }
        let sample = Sample { object };
        let name = sample.name().or(sample.text("/metadata/generateName"));
        if sample.text("/apiVersion").and(sample.text("/kind")).and(name).is_none() {
            return Err("it has a document with no apiVersion, kind or name".into());
        }
        if sample.namespace().is_some_and(|namespace| !names::is_dns_label(namespace)) {
            return Err(format!("the namespace of {sample} is not a valid name"));
        }
        let is_same = |other: &Sample| other.kind() == sample.kind() && other.namespace() == sample.namespace();
        if sample.name().is_some() && self.0.iter().any(|other| other.name() == sample.name() && is_same(other)) {
            return Err(format!("{sample} is given twice"));
        }
        self.0.push(sample);
        Ok(())
    }

    /// The namespaces that are samples themselves.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.0.iter().filter(|sample| sample.is_namespace()).filter_map(Sample::name).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &str)]) -> Outcome<Samples> {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Samples::read(&[folder.path().into()])
    }

    #[test]
    fn a_folder_is_read_as_people_save_it() {
        let saved =
            "\u{feff}kind: List\r\nitems:\r\n- {apiVersion: v1, kind: Pod, metadata: {name: a, uid: u}}\r\n---\r\n";
        let namespace = r#"{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "n"}}"#;
        let files = [("a.yaml", saved), ("z.json", namespace), ("kustomization.yaml", "a: b"), ("README.md", "[")];
        let Samples(samples) = read(&files).unwrap();
        assert_eq!(samples.iter().map(ToString::to_string).collect::<Vec<_>>(), ["Namespace (v1) n", "Pod (v1) a"]);
        assert_eq!(samples[1].object["metadata"], serde_json::json!({"name": "a"}));
    }

    #[test]
    fn what_could_not_be_created_is_refused_with_its_file() {
        let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}}";
        let twice = format!("{pod}\n---\n{pod}");
        for (text, why) in
            [("replicas: 1", "a.yaml: it has a document with no"), (&twice, "twice"), ("# a", "no object")]
        {
            let failure = read(&[("a.yaml", text)]).err().unwrap();
            assert!(failure.exit == Exit::BadInput && failure.to_string().contains(why), "{failure}");
        }
    }
}

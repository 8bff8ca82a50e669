//! Reads a kubeconfig file as kubectl does, which takes a field that is empty for one that is absent.

use std::path::{MAIN_SEPARATOR, Path};

use kube::config::Kubeconfig;
use serde_json::Value;

use crate::plan;

/// Each list of named entries, the key of an entry's settings, and those settings that are paths.
const SECTIONS: [(&str, &str, &[&str]); 3] = [
    ("clusters", "cluster", &["certificate-authority"]),
    ("users", "user", &["client-certificate", "client-key", "tokenFile"]),
    ("contexts", "context", &[]),
];

/// Returns the file's documents. No error quotes a value, since the file holds credentials.
pub fn read(path: &Path) -> Result<Vec<Kubeconfig>, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let folder = path.parent().unwrap_or(path);
    let documents = plan::objects(&bytes).map_err(|error| match error.rsplit_once(" at line ") {
        Some((_, position)) => format!("it is not valid YAML at line {position}"),
        None => "it is not valid YAML".to_owned(),
    })?;
    documents.iter().map(|json| parse(json, folder)).collect()
}

fn parse(json: &str, folder: &Path) -> Result<Kubeconfig, String> {
    let mut document: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
    drop_empty_fields(&mut document);
    for (list, key, paths) in SECTIONS {
        for entry in document.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            require(entry, "name");
            let Some(settings) = entry.get_mut(key) else { continue };
            drop_empty_fields(settings);
            for path in paths {
                resolve(settings.get_mut(path), folder);
            }
            if key == "context" {
                require(settings, "cluster");
            }
            if let Some(exec) = settings.get_mut("exec") {
                drop_empty_fields(exec);
                // A bare name is looked up on the PATH.
                let is_path = exec["command"].as_str().is_some_and(|command| command.contains(MAIN_SEPARATOR));
                resolve(exec.get_mut("command").filter(|_| is_path), folder);
            }
        }
    }
    serde_path_to_error::deserialize(document).map_err(|error| format!("`{}` has the wrong form", error.path()))
}

fn drop_empty_fields(map: &mut Value) {
    if let Some(fields) = map.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
    }
}

/// kube insists on a few fields that kubectl lets be absent.
fn require(map: &mut Value, key: &str) {
    if let Some(fields) = map.as_object_mut() {
        fields.entry(key).or_insert("".into());
    }
}

/// A relative path starts at the kubeconfig's folder.
fn resolve(field: Option<&mut Value>, folder: &Path) {
    if let Some(Value::String(path)) = field {
        *path = folder.join(&*path).display().to_string();
    }
}

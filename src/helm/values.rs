//! The files that `--values` and `--set-file` name. Each is read once, so that every run of Helm gets
//! the same, even of a pipe or of a file that is edited meanwhile.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use serde_json::Value;

use super::{
    arguments::{Arguments, Flag},
    process::Process,
};
use crate::{
    plan,
    report::{Exit, Failure, Outcome, Problem},
};

/// A release holds a megabyte, and no text packs this well.
const MAX_BYTES: u64 = 32 << 20;

/// By the path that the user gave.
#[derive(Clone, Default)]
pub struct ValueFiles(BTreeMap<String, Arc<[u8]>>);

/// The parts of a flag that may name files: what comes before the path, and the path.
fn parts(flag: &Flag) -> Vec<(&str, &str)> {
    let parts = flag.value.iter().flat_map(|value| value.split(','));
    match flag.name.as_str() {
        "values" => parts.map(|path| ("", path)).collect(),
        "set-file" => parts.map(|part| part.split_at(part.find('=').map_or(part.len(), |at| at + 1))).collect(),
        _ => Vec::new(),
    }
}

fn paths(arguments: &Arguments) -> impl Iterator<Item = &str> {
    arguments.0.iter().flat_map(parts).map(|(_, path)| path)
}

pub fn reads_stdin(arguments: &Arguments) -> bool {
    paths(arguments).any(|path| path == "-")
}

fn read(path: &str) -> io::Result<Vec<u8>> {
    let input: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    match input.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 {
        ..=MAX_BYTES => Ok(bytes),
        _ => Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20))),
    }
}

impl ValueFiles {
    /// It blocks. What is no file here, such as a URL, is left to Helm.
    pub fn read(arguments: &Arguments) -> Outcome<Self> {
        let mut files = BTreeMap::new();
        for path in paths(arguments).filter(|path| *path == "-" || Path::new(path).exists()) {
            if !files.contains_key(path) {
                let unreadable =
                    |error| Failure::new(Exit::BadInput, Problem::new(format!("cannot read {path}: {error}")));
                files.insert(path.to_owned(), read(path).map_err(unreadable)?.into());
            }
        }
        Ok(Self(files))
    }

    /// Every text that the user has given as a value. Until the chart is rendered, any may be a Secret's.
    pub fn texts(&self, arguments: &Arguments) -> Vec<String> {
        fn add(value: &Value, all: &mut Vec<String>) {
            match value {
                Value::String(text) => all.push(text.clone()),
                Value::Array(items) => items.iter().for_each(|item| add(item, all)),
                Value::Object(fields) => fields.values().for_each(|field| add(field, all)),
                _ => {}
            }
        }
        let set = arguments.0.iter().filter(|flag| flag.name.starts_with("set") && flag.name != "set-file");
        let set = set.filter_map(|flag| flag.value.as_deref()).map(|it| it.split_once('=').map_or(it, |it| it.1));
        let mut all: Vec<_> = set.map(str::to_owned).collect();
        for contents in self.0.values() {
            let values = plan::values(&String::from_utf8_lossy(contents)).unwrap_or_default();
            values.iter().for_each(|value| add(value, &mut all));
        }
        all
    }

    /// Gives `flag` to `helm`, with a pipe in place of each file.
    pub fn pass(&self, flag: &Flag, helm: &mut Process) -> Outcome {
        let mut piped = Vec::new();
        for (key, path) in parts(flag) {
            piped.push(match self.0.get(path) {
                Some(contents) => format!("{key}{}", helm.pipe(path, contents.clone())?),
                None => format!("{key}{path}"),
            });
        }
        let value = if piped.is_empty() { flag.value.clone() } else { Some(piped.join(",")) };
        helm.args([Flag { name: flag.name.clone(), value }.word()]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_two_flags_name_files_and_each_may_name_several() {
        let words = shlex::split("-f a,b --set c=d --set-file e=f=g,h=- --set-file i").unwrap();
        let arguments = Arguments::parse(&words).unwrap();
        assert_eq!(Vec::from_iter(paths(&arguments)), ["a", "b", "f=g", "-", ""]);
        assert!(reads_stdin(&arguments));
    }
}

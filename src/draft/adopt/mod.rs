//! `draft --write`: adds bookend to a chart on disk.
//!
//! The files are edited as text, so that their comments and order stay. Each edit is parsed again
//! and compared with what was meant, and nothing is written until every edit has passed.

mod dependency;
mod schema;
mod values;
mod yaml;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use encoding_rs::Encoding;
use serde::Deserialize;
use similar::TextDiff;

use self::yaml::EditError;
use crate::report::{Event, Exit, Failure, Outcome, Problem, Reporter, shell};

const HOOKS: &str = "\"bookend.hooks\"";

/// Where the chart gets bookend from.
pub struct Sources {
    /// The `repository` of the dependency.
    pub repository: String,
    /// The image, as `REPOSITORY[:TAG][@DIGEST]`.
    pub image: Option<String>,
}

pub struct Chart {
    directory: PathBuf,
    pub name: String,
    /// A chart of `apiVersion: v1` lists its dependencies in a file of their own.
    dependencies_file: &'static str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChartFile {
    name: String,
    api_version: String,
}

struct Edit {
    path: PathBuf,
    old: Option<String>,
    new: String,
}

fn failure(exit: Exit, path: &Path, error: impl std::fmt::Display) -> Failure {
    Failure::new(exit, Problem::new(format!("{}: {error}", path.display())))
}

fn read(path: &Path) -> Outcome<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(|error| failure(Exit::BadInput, path, error)),
    }
}

impl Chart {
    pub fn open(directory: &Path) -> Outcome<Self> {
        let path = directory.join("Chart.yaml");
        let absent = || failure(Exit::BadInput, directory, "not a chart's folder, since it has no Chart.yaml");
        let text = if directory.is_dir() { read(&path)? } else { None }.ok_or_else(absent)?;
        let metadata = yaml::parse(&text).map_err(|error| failure(Exit::BadInput, &path, error))?;
        let ChartFile { name, api_version } = ChartFile::deserialize(metadata)
            .map_err(|_| failure(Exit::BadInput, &path, "its name or its apiVersion is not text"))?;
        Ok(Self {
            directory: directory.to_owned(),
            name,
            dependencies_file: if api_version == "v2" { "Chart.yaml" } else { "requirements.yaml" },
        })
    }

    /// Adds what is missing, and reports each change. `plan` is the key `plan` with its comments.
    pub fn adopt(&self, plan: &str, sources: &Sources, reporter: &Reporter) -> Outcome {
        let dependency = self.edit(self.dependencies_file, |old| dependency::add(old, &sources.repository))?;
        let values = self.edit("values.yaml", |old| values::set(old, plan, sources.image.as_deref()))?;
        let schema = self.edit("values.schema.json", schema::allow_bookend)?;
        let needs_update = dependency.has_changed();
        let has_image = values::has_image(&values.new);

        // In this order, a chart whose write is cut short renders as it did for as long as possible.
        let edits: Vec<_> = [schema, values, dependency].into_iter().chain(self.include()?).collect();
        for edit in edits.iter().filter(|edit| edit.has_changed()) {
            edit.write().map_err(|error| failure(Exit::NotDone, &edit.path, error))?;
            reporter.emit(Event::Edit { file: edit.path.display().to_string(), diff: edit.diff() });
        }
        if !edits.iter().any(Edit::has_changed) {
            reporter.note("the chart already has this plan, so nothing was changed");
        }
        // A chart that was released to a registry names its own image.
        if !has_image && !sources.repository.starts_with("oci://") {
            reporter.warn("the chart will not render until you set bookend.image.repository, or pass --image");
        }
        if needs_update {
            let command = shell(["helm", "dependency", "update", &self.directory.to_string_lossy()]);
            reporter.note(format!("to fetch the new dependency, run: {command}"));
        }
        Ok(())
    }

    /// A file that is missing is given to `change` as empty. Windows line ends and a byte-order mark are kept.
    fn edit(&self, file: &str, change: impl FnOnce(&str) -> Result<String, EditError>) -> Outcome<Edit> {
        let path = self.directory.join(file);
        let old = read(&path)?;
        let text = old.as_deref().unwrap_or_default();
        let (mark, body) = text.split_at(Encoding::for_bom(text.as_bytes()).map_or(0, |(_, length)| length));
        let plain = body.replace("\r\n", "\n");
        let new = match change(&plain) {
            Ok(new) if new == plain => text.to_owned(),
            Ok(new) if body.contains("\r\n") => format!("{mark}{}", new.replace('\n', "\r\n")),
            Ok(new) => format!("{mark}{new}"),
            Err(error @ EditError::Edited) => {
                let advice = "Run without --write to see the new draft, or delete the plan to have it replaced.";
                let problem = Problem::new(format!("{}: {error}", path.display())).advise(advice);
                return Err(Failure::new(Exit::Refused, problem));
            }
            Err(error) => return Err(failure(Exit::BadInput, &path, error)),
        };
        Ok(Edit { path, old, new })
    }

    /// Returns the template that includes the hooks, unless the chart has one.
    fn include(&self) -> Outcome<Option<Edit>> {
        let templates = self.directory.join("templates");
        if includes_hooks(&templates).map_err(|error| failure(Exit::BadInput, &templates, error))? {
            return Ok(None);
        }
        let path = templates.join("bookend.yaml");
        if read(&path)?.is_some() {
            return Err(failure(Exit::Refused, &path, format!("it exists, and does not include {HOOKS}")));
        }
        Ok(Some(Edit { path, old: None, new: format!("{{{{ include {HOOKS} . }}}}\n") }))
    }
}

fn includes_hooks(path: &Path) -> io::Result<bool> {
    if !path.is_dir() {
        return Ok(path.is_file() && String::from_utf8_lossy(&fs::read(path)?).contains(HOOKS));
    }
    fs::read_dir(path)?.try_fold(false, |found, entry| Ok(found || includes_hooks(&entry?.path())?))
}

impl Edit {
    fn has_changed(&self) -> bool {
        self.new != self.old.as_deref().unwrap_or_default()
    }

    fn diff(&self) -> String {
        let name = self.path.display().to_string();
        let old = self.old.as_deref().unwrap_or_default();
        let old_name = if self.old.is_some() { &name } else { "/dev/null" };
        TextDiff::from_lines(old, self.new.as_str()).unified_diff().header(old_name, &name).to_string()
    }

    /// Replaces the file in one step, so that a full disk or a kill cannot leave half of it.
    fn write(&self) -> io::Result<()> {
        // The target of a link is replaced, and not the link.
        let path = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        // These are the options of any new file. Left to itself, tempfile would make a private one.
        let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        file.write_all(self.new.as_bytes())?;
        if let Ok(metadata) = fs::metadata(&path) {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        Ok(file.persist(&path).map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Format;

    fn chart(files: &[(&str, &str)]) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("templates")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
        directory
    }

    fn adopt(directory: &Path) -> Outcome {
        let sources = Sources { repository: "file://../bookend".into(), image: None };
        Chart::open(directory)?.adopt("plan: {version: 1}\n", &sources, &Reporter::new("draft", Format::Json, false))
    }

    #[test]
    fn a_file_from_windows_stays_one() {
        let chart = chart(&[("Chart.yaml", "apiVersion: v2\r\nname: a\r\n"), ("values.yaml", "\u{feff}a: 1\r\n")]);
        adopt(chart.path()).unwrap();
        let values = fs::read_to_string(chart.path().join("values.yaml")).unwrap();
        assert!(
            values.starts_with("\u{feff}a: 1\r\n") && values.matches('\n').count() == values.matches("\r\n").count()
        );
        adopt(chart.path()).unwrap();
        assert_eq!(fs::read_to_string(chart.path().join("values.yaml")).unwrap(), values);
    }

    #[test]
    fn an_old_chart_gets_a_requirements_file_and_an_include_is_not_doubled() {
        let include = "{{- include \"bookend.hooks\" $ }}";
        let chart = chart(&[("Chart.yaml", "apiVersion: v1\nname: a\n"), ("templates/hooks.yaml", include)]);
        adopt(chart.path()).unwrap();
        let exists = |name| chart.path().join(name).exists();
        assert!(exists("requirements.yaml") && !exists("templates/bookend.yaml") && !exists("values.schema.json"));
    }

    #[test]
    fn one_file_that_cannot_be_edited_keeps_all_from_being_written() {
        let metadata = "apiVersion: v2\nname: a\n";
        for bad in [("values.schema.json", "{"), ("values.yaml", "a: ["), ("templates/bookend.yaml", "# mine")] {
            let chart = chart(&[("Chart.yaml", metadata), bad]);
            assert!(adopt(chart.path()).unwrap_err().to_string().contains(bad.0));
            assert_eq!(fs::read_to_string(chart.path().join("Chart.yaml")).unwrap(), metadata);
            assert_eq!(fs::read_to_string(chart.path().join(bad.0)).unwrap(), bad.1);
        }
    }
}

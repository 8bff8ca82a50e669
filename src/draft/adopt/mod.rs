//! `draft --write`: adds bookend to a chart on disk.
//!
//! The files are edited as text, so that their comments and order stay. Each edit is parsed again
//! and compared with what was meant, and nothing is written until every edit has passed.

mod copy;
mod dependency;
mod keep;
mod schema;
mod values;
mod yaml;

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use encoding_rs::Encoding;
use serde::Deserialize;
use similar::TextDiff;

use self::yaml::EditError;
use super::text::Draft;
use crate::report::{Event, Exit, Failure, Outcome, Problem, Reporter, shell};

const HOOKS: &str = "\"bookend.hooks\"";
/// Of Kubernetes 1, as in `chart/Chart.yaml`.
const OLDEST_MINOR: u32 = 30;

/// Where the chart gets bookend from.
pub struct Sources {
    /// The `repository` of the dependency. Without one, the chart gets a copy.
    pub repository: Option<String>,
    /// The image, as `REPOSITORY[:TAG][@DIGEST]`.
    pub image: Option<String>,
}

pub struct Chart {
    directory: PathBuf,
    pub name: String,
    /// A chart of `apiVersion: v1` lists its dependencies in a file of their own.
    dependencies_file: &'static str,
    kube_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChartFile {
    name: String,
    api_version: String,
    kube_version: Option<serde_json::Value>,
}

struct Edit {
    path: PathBuf,
    old: Option<String>,
    new: String,
}

/// The edits after which Helm keeps `crds` at an uninstall.
#[derive(Default)]
pub struct Keeping {
    pub crds: BTreeSet<String>,
    edits: Vec<Edit>,
}

impl Keeping {
    pub fn has_edits(&self) -> bool {
        !self.edits.is_empty()
    }
}

/// Whether a chart's `kubeVersion` admits a cluster that bookend does not.
fn admits_older_clusters(constraint: &str) -> bool {
    let minors = constraint.split(|c: char| !c.is_ascii_digit() && c != '.').filter_map(|it| it.strip_prefix("1."));
    let oldest = minors.filter_map(|rest| rest.split('.').next()?.parse::<u32>().ok()).min();
    oldest.is_none_or(|minor| minor < OLDEST_MINOR) || constraint.trim_start_matches(['"', ' ']).starts_with('<')
}

/// Whether Helm renders this very file. A subchart's source outside `charts/` is only what its archive is made from.
fn is_rendered(file: &Path, reads_files: bool) -> bool {
    let parts: Vec<_> = file.iter().map(|part| part.to_string_lossy()).collect();
    let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
    let mut within = &parts[..];
    while let ["charts", _, rest @ ..] = within {
        within = rest;
    }
    let may_be_read = reads_files && !parts.iter().any(|part| ["charts", "templates"].contains(part));
    (within.first() == Some(&"templates") || may_be_read)
        && file.extension().is_some_and(|it| it == "yaml" || it == "yml")
}

/// Every file under `path`, but for hidden ones and those of bookend's own chart.
fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(Vec::from_iter(path.is_file().then(|| path.to_owned())));
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if !entry.file_name().to_string_lossy().starts_with('.') && !entry.path().ends_with(copy::FOLDER) {
            found.extend(files(&entry.path())?);
        }
    }
    found.sort();
    Ok(found)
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
        let ChartFile { name, api_version, kube_version } = ChartFile::deserialize(metadata)
            .map_err(|_| failure(Exit::BadInput, &path, "its name or its apiVersion is not text"))?;
        Ok(Self {
            directory: directory.to_owned(),
            name,
            kube_version: kube_version.map(|it| it.to_string()).unwrap_or_default(),
            dependencies_file: if api_version == "v2" { "Chart.yaml" } else { "requirements.yaml" },
        })
    }

    /// Finds the CRDs of these names among the templates, and with `reads_files` in any file.
    pub fn keeping(&self, crds: &BTreeSet<String>, reads_files: bool) -> Outcome<Keeping> {
        let (mut keeping, mut failed) = (Keeping::default(), BTreeSet::new());
        let all = if crds.is_empty() { Ok(Vec::new()) } else { files(&self.directory) };
        for path in all.map_err(|error| failure(Exit::BadInput, &self.directory, error))? {
            let file = path.strip_prefix(&self.directory).unwrap_or(&path);
            if is_rendered(file, reads_files) {
                let edit = self.edit(file, |old| {
                    let marked = keep::mark(old, crds);
                    keeping.crds.extend(marked.kept);
                    failed.extend(marked.failed);
                    Ok(marked.text)
                })?;
                keeping.edits.extend(Some(edit).filter(Edit::has_changed));
            }
        }
        keeping.crds.retain(|crd| !failed.contains(crd));
        Ok(keeping)
    }

    /// Adds what is missing, and reports each change.
    pub fn adopt(&self, draft: &Draft, keeping: Keeping, sources: &Sources, reporter: &Reporter) -> Outcome {
        let include = self.include()?;
        if draft.is_idle && include.is_some() {
            apply(&keeping.edits, reporter)?;
            if draft.plan.contains("UNSURE") {
                reporter.emit(Event::Plan { text: draft.values() });
            }
            reporter
                .note("nothing was seen that is stuck after Helm or proven safe to remove, so bookend was not added");
            return Ok(());
        }
        let repository = sources.repository.as_deref().unwrap_or_default();
        let dependency = self.edit(self.dependencies_file, |old| dependency::add(old, repository))?;
        let values = self.edit("values.yaml", |old| values::set(old, draft, sources.image.as_deref()))?;
        let schema = self.edit("values.schema.json", schema::allow_bookend)?;
        let repository = dependency::repository(&dependency.new);
        let (is_new, has_image) = (dependency.has_changed(), values::has_image(&values.new));

        // In this order, a chart whose write is cut short renders as it did for as long as possible, and never
        // has a plan with no guards beside CRDs that Helm would delete.
        let edits: Vec<_> = keeping.edits.into_iter().chain([schema, values, dependency]).chain(include).collect();
        let is_copied = repository.is_empty() && copy::update(&self.directory, reporter)?;
        apply(&edits, reporter)?;
        if !is_copied && !edits.iter().any(Edit::has_changed) {
            reporter.note("the chart already has this plan, so nothing was changed");
        }
        // A chart that was released to a registry names its own image.
        if !has_image && !repository.starts_with("oci://") {
            let effect = if repository.is_empty() { copy::NO_IMAGE } else { "the chart will not render" };
            reporter.warn(format!("{effect} until you set bookend.image.repository, or pass --image"));
        }
        if is_new && admits_older_clusters(&self.kube_version) {
            reporter.warn(format!(
                "the chart now needs Kubernetes 1.{OLDEST_MINOR}, and its kubeVersion admits older ones. Raise that, \
                 or tell users of those to set bookend.enabled=false"
            ));
        }
        let is_locked = ["Chart.lock", "requirements.lock"].iter().any(|lock| self.directory.join(lock).exists());
        if is_new && (is_locked || !repository.is_empty()) {
            let command = shell(["helm", "dependency", "update", &self.directory.to_string_lossy()]);
            let to = if repository.is_empty() {
                "bring the chart's lock file up to date"
            } else {
                "fetch the new dependency"
            };
            reporter.note(format!("to {to}, run: {command}"));
        }
        Ok(())
    }

    /// A file that is missing is given to `change` as empty. Windows line ends and a byte-order mark are kept.
    fn edit(&self, file: impl AsRef<Path>, change: impl FnOnce(&str) -> Result<String, EditError>) -> Outcome<Edit> {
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

fn includes_hooks(templates: &Path) -> io::Result<bool> {
    let has_it = |file: &PathBuf| Ok::<_, io::Error>(String::from_utf8_lossy(&fs::read(file)?).contains(HOOKS));
    files(templates)?.iter().try_fold(false, |found, file| Ok(found || has_it(file)?))
}

fn apply(edits: &[Edit], reporter: &Reporter) -> Outcome {
    for edit in edits.iter().filter(|edit| edit.has_changed()) {
        edit.write().map_err(|error| failure(Exit::NotDone, &edit.path, error))?;
        reporter.emit(Event::Edit { file: edit.path.display().to_string(), diff: edit.diff() });
    }
    Ok(())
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
        adopt_as(directory, Draft { plan: "plan: {version: 1}\n".into(), ..Draft::default() })
    }

    fn adopt_as(directory: &Path, draft: Draft) -> Outcome {
        let (chart, sources) = (Chart::open(directory)?, Sources { repository: None, image: None });
        let keeping = chart.keeping(&["as.acme.io".to_owned()].into(), false)?;
        chart.adopt(&draft, keeping, &sources, &Reporter::new("draft", Format::Json, false))
    }

    #[test]
    fn with_nothing_to_do_only_the_crds_are_marked() {
        let crd = "kind: CustomResourceDefinition\r\nmetadata:\r\n  name: as.acme.io\r\n";
        let chart =
            chart(&[("Chart.yaml", "apiVersion: v2\nname: a\n"), ("templates/a.yaml", crd), ("copy.yaml", crd)]);
        adopt_as(chart.path(), Draft { is_idle: true, ..Draft::default() }).unwrap();
        let texts: Vec<_> = files(chart.path()).unwrap().iter().map(|it| fs::read_to_string(it).unwrap()).collect();
        let marked = crd.replace("  name", "  annotations:\r\n    helm.sh/resource-policy: keep\r\n  name");
        assert_eq!(texts, ["apiVersion: v2\nname: a\n", crd, &marked]);
    }

    #[test]
    fn only_a_file_that_helm_renders_is_marked() {
        for (file, expected) in [
            ("templates/crds/a.yaml", [true, true]),
            ("charts/crds/charts/inner/templates/a.yml", [true, true]),
            ("files/a.yaml", [false, true]),
            ("source-of-a-subchart/templates/a.yaml", [false, false]),
            ("charts/crds/files/a.yaml", [false, false]),
        ] {
            assert_eq!([false, true].map(|reads_files| is_rendered(Path::new(file), reads_files)), expected, "{file}");
        }
    }

    #[test]
    fn the_copy_of_bookends_chart_is_replaced_only_while_nobody_has_touched_it() {
        let chart = chart(&[("Chart.yaml", "apiVersion: v2\nname: a\n")]);
        adopt(chart.path()).unwrap();
        let values = chart.path().join("charts/bookend/values.yaml");
        let edited = fs::read_to_string(&values).unwrap() + "# Mine.\n";
        assert!(edited.contains("repository: localhost/bookend"));
        fs::write(&values, &edited).unwrap();
        adopt(chart.path()).unwrap();
        assert_eq!(fs::read_to_string(&values).unwrap(), edited);
    }

    #[test]
    fn a_chart_is_told_of_the_newer_kubernetes_unless_it_asks_for_that_already() {
        assert!(include_str!("../../../chart/Chart.yaml").contains(&format!(">=1.{OLDEST_MINOR}.0")));
        for (constraint, expected) in [
            ("", true),
            (">= 1.22.0-0", true),
            ("^1.31.1 || ~1.29", true),
            ("<1.35.0", true),
            (">=1.30.0-0", false),
            (">=1.31.1 <1.35", false),
        ] {
            assert_eq!(admits_older_clusters(constraint), expected, "{constraint}");
        }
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

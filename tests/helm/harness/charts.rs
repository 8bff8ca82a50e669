//! Charts in a directory of the test's own, and Helm to run on them.

use std::{
    fmt, fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{Helm, Outcome, command::run};

/// A chart that is ready to install. It displays as its path.
pub struct Chart(pub PathBuf);

impl fmt::Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

impl Chart {
    pub fn write(&self, file: &str, text: &str) {
        let path = self.0.join(file);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
}

/// All that a test needs if it only renders.
pub struct Workspace {
    pub helm: Helm,
    /// Unique among the tests. It is also the namespace that Helm and kubectl are given.
    pub id: String,
    /// An API group of the test's own. It replaces `example.com` and `acme.io` in every chart.
    pub group: String,
    pub dir: TempDir,
}

impl Workspace {
    pub fn new(helm: Helm) -> Self {
        let id: String = "t-".chars().chain(std::iter::repeat_with(fastrand::lowercase).take(8)).collect();
        Self { helm, group: format!("{id}.test"), id, dir: TempDir::new().unwrap() }
    }

    /// Runs Helm in the test's namespace.
    pub fn helm(&self, arguments: &str) -> Outcome {
        let mut command = Command::new(self.helm.program());
        for home in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(home, self.dir.path().join("helm"));
        }
        command.env("HELM_NAMESPACE", &self.id);
        run(command, arguments, "")
    }

    /// `text` with the test's group in place of the examples'.
    pub fn localize(&self, text: &str) -> String {
        text.replace("example.com", &self.group).replace("acme.io", &self.group)
    }

    /// Writes a values file, with the test's group in it, and returns Helm's flag for it.
    pub fn values(&self, text: &str) -> String {
        let mut file = NamedTempFile::new_in(&self.dir).unwrap();
        file.write_all(self.localize(text).as_bytes()).unwrap();
        format!("--values {}", file.keep().unwrap().1.display())
    }

    /// The objects that `helm template ARGUMENTS` prints, hooks included.
    #[track_caller]
    pub fn render(&self, arguments: &str) -> Vec<Value> {
        let text = self.helm(&format!("template {arguments}")).output();
        let documents: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        documents.into_iter().filter(Value::is_object).collect()
    }

    /// The bookend chart itself.
    pub fn bookend_chart(&self) -> Chart {
        self.copy("chart")
    }

    /// A chart of `examples/`, with its dependency fetched as its README says.
    pub fn example(&self, name: &str) -> Chart {
        self.with_bookend(self.copy(&format!("examples/{name}")))
    }

    /// `tests/helm/host`, a host chart with no plan of its own.
    pub fn host(&self) -> Chart {
        self.with_bookend(self.copy("tests/helm/host"))
    }

    fn with_bookend(&self, chart: Chart) -> Chart {
        self.bookend_chart();
        self.helm(&format!("dependency update {chart}")).ok();
        chart
    }

    /// A folder of the repository, with the test's group in it.
    pub fn copy(&self, path: &str) -> Chart {
        let to = self.dir.path().join(path);
        self.copy_tree(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path), &to);
        Chart(to)
    }

    fn copy_tree(&self, from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let (source, target) = (entry.path(), to.join(entry.file_name()));
            if source.is_file() {
                fs::write(target, self.localize(&fs::read_to_string(source).unwrap())).unwrap();
            } else if entry.file_name() != "charts" {
                self.copy_tree(&source, &target);
            }
        }
    }
}

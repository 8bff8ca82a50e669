//! The file of `--junit`.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::report::{Exit, Failure, Outcome, Problem, Report, Reporter, Step, junit};

pub struct JunitFile(Option<PathBuf>);

fn unwritable(exit: Exit, path: &Path, error: &io::Error) -> Failure {
    Failure::new(exit, Problem::new(format!("cannot write {}: {error}", path.display())))
}

impl JunitFile {
    /// Empties the file at once, so that a bad path costs no run, and an earlier report cannot pass for this one.
    pub fn create(path: Option<&Path>) -> Outcome<Self> {
        if let Some(path) = path {
            let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
            folder.and_then(|()| fs::write(path, "")).map_err(|error| unwritable(Exit::BadInput, path, &error))?;
        }
        Ok(Self(path.map(Path::to_owned)))
    }

    /// Returns `report`, with one more problem if the file cannot be written.
    pub fn write(self, suite: &str, steps: &[Step], report: Report, reporter: &Reporter) -> Report {
        let Some(path) = self.0 else { return report };
        match fs::write(&path, junit::document(suite, steps)) {
            Ok(()) => report,
            Err(error) => report.after(reporter.conclude(Err(unwritable(Exit::NotDone, &path, &error)))),
        }
    }
}

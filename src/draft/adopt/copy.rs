//! Puts the chart that matches this binary into a host chart's `charts/`.
//!
//! It is a folder, since `helm dependency update` takes only that for a dependency with no repository.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use include_dir::{Dir, include_dir};

use crate::{
    plan::names::digest,
    report::{Exit, Failure, Outcome, Problem, Reporter},
};

static CHART: Dir = include_dir!("$CARGO_MANIFEST_DIR/chart");

pub const FOLDER: &str = "charts/bookend";
/// The digest of the other files, by which a later run knows that nobody has edited them.
const DIGEST: &str = "DIGEST";
pub const NO_IMAGE: &str =
    concat!("the hooks need the image localhost/bookend:", env!("CARGO_PKG_VERSION"), " to be loaded into the cluster");

type Files = BTreeMap<PathBuf, String>;

fn embedded(folder: &Dir, files: &mut Files) {
    files.extend(folder.files().map(|file| (file.path().to_owned(), String::from_utf8_lossy(file.contents()).into())));
    folder.dirs().for_each(|inner| embedded(inner, files));
}

/// The files that a released chart has.
fn wanted() -> Files {
    let mut files = Files::new();
    embedded(&CHART, &mut files);
    files.retain(|path, _| !["ci", "values.schema.in.json", ".helmignore"].iter().any(|left| path.starts_with(left)));
    // No registry answers at this name, so no cluster can be given a stranger's image under it.
    if let Some(values) = files.get_mut(Path::new("values.yaml")) {
        *values = values.replacen("  repository: \"\"", "  repository: localhost/bookend", 1);
    }
    files.insert("LICENSE".into(), include_str!("../../../LICENSE").into());
    files
}

fn present(folder: &Path, inner: &Path, files: &mut Files) -> io::Result<()> {
    for entry in fs::read_dir(folder.join(inner))? {
        let entry = entry?;
        let path = inner.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            present(folder, &path, files)?;
        } else {
            files.insert(path, String::from_utf8_lossy(&fs::read(entry.path())?).into());
        }
    }
    Ok(())
}

/// Git may change line ends.
fn digest_of(files: &Files) -> String {
    let texts = files.iter().filter(|(path, _)| *path != Path::new(DIGEST));
    digest(&String::from_iter(texts.map(|(path, text)| format!("{}\n{text}", path.display()).replace('\r', ""))))
}

/// Swaps the whole folder, so that no template of an older chart stays.
fn write(host: &Path, files: &Files) -> io::Result<()> {
    let (work, folder) = (tempfile::tempdir_in(host)?, host.join(FOLDER));
    let new = work.path().join("new");
    for (path, text) in files {
        let path = new.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&new))?;
        fs::write(path, text)?;
    }
    fs::write(new.join(DIGEST), digest_of(files) + "\n")?;
    fs::create_dir_all(host.join("charts"))?;
    if folder.exists() {
        fs::rename(&folder, work.path().join("old"))?;
    }
    fs::rename(new, folder)
}

/// Returns whether it has written the copy.
pub fn update(host: &Path, reporter: &Reporter) -> Outcome<bool> {
    let (folder, wanted, mut found) = (host.join(FOLDER), wanted(), Files::new());
    let failed = |error| Failure::new(Exit::NotDone, Problem::new(format!("{}: {error}", folder.display())));
    if folder.exists() {
        present(&folder, Path::new(""), &mut found).map_err(failed)?;
        let digest = digest_of(&found);
        if digest == digest_of(&wanted) {
            return Ok(false);
        }
        if found.get(Path::new(DIGEST)).is_none_or(|recorded| recorded.trim() != digest) {
            reporter.warn(format!(
                "{} is not as a draft left it, so it stays, and may not know this plan's keys. Delete it to have it replaced",
                folder.display()
            ));
            return Ok(false);
        }
    }
    write(host, &wanted).map_err(failed)?;
    reporter.note(format!("put bookend's chart into {}, which has to be committed too", folder.display()));
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Format;

    #[test]
    fn an_older_copy_is_replaced_whole_even_with_windows_line_ends() {
        let (host, reporter) = (tempfile::tempdir().unwrap(), Reporter::new("draft", Format::Json, false));
        write(host.path(), &[("templates/_old.tpl".into(), "old\n".into())].into()).unwrap();
        let old = host.path().join(FOLDER).join("templates/_old.tpl");
        fs::write(&old, "old\r\n").unwrap();
        assert_eq!([(); 2].map(|()| update(host.path(), &reporter).unwrap()), [true, false]);
        assert!(!old.exists() && old.with_file_name("_bookend.tpl").exists());
        assert_eq!(fs::read_dir(host.path()).unwrap().count(), 1);
    }
}

//! A private copy of a chart, so that what was checked is what is installed.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::{arguments::Arguments, program::HelmProgram};
use crate::report::{Exit, Failure, Outcome, Problem};

/// The flags that say where a chart is. They mean nothing once it has been fetched.
pub const LOCATING: [&str; 14] = [
    "ca-file",
    "cert-file",
    "dependency-update",
    "devel",
    "insecure-skip-tls-verify",
    "key-file",
    "keyring",
    "pass-credentials",
    "password",
    "plain-http",
    "repo",
    "username",
    "verify",
    "version",
];
/// Every command of Helm's takes these.
const SETTINGS: [&str; 4] = ["content-cache", "registry-config", "repository-cache", "repository-config"];

pub struct Chart {
    pub archive: PathBuf,
    /// It is removed with this.
    _folder: TempDir,
}

fn private_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("bookend-").tempdir()
}

/// The provenance file has the archive's name in it, so that stays.
fn copy_archive(archive: &Path, folder: &Path) -> io::Result<PathBuf> {
    let copy = folder.join(archive.file_name().unwrap_or_default());
    fs::copy(archive, &copy)?;
    let provenance = archive.with_added_extension("prov");
    if provenance.exists() {
        fs::copy(provenance, copy.with_added_extension("prov"))?;
    }
    Ok(copy)
}

fn archive_in(folder: &Path) -> io::Result<PathBuf> {
    let mut files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    files.find(|file| file.extension() != Some(OsStr::new("prov"))).ok_or(io::ErrorKind::NotFound.into())
}

impl Chart {
    /// `source` is a folder, an archive, or anything that `helm pull` takes.
    pub async fn fetch(helm: &HelmProgram, source: &str, arguments: &Arguments) -> Outcome<Self> {
        let bad = |message: String| Failure::new(Exit::BadInput, Problem::new(message));
        let cannot_copy = |error: io::Error| bad(format!("cannot make a copy of the chart: {error}"));
        let folder = private_folder().map_err(cannot_copy)?;
        let run = async |command: &str, flags: Vec<String>| {
            let mut process = helm.process();
            process.args([command, "--destination"]).args([folder.path()]).args(arguments.only(&SETTINGS));
            process.args(flags).args(["--", source]);
            process.output(&format!("{command} the chart")).await.map(drop)
        };
        let path = Path::new(source);
        let is_local = path.exists() && arguments.only(&["repo"]).is_empty();
        let archive = if is_local && path.is_dir() {
            if arguments.has(&["verify"]) {
                return Err(bad(format!("--verify needs an archive, and {source} is a folder")));
            }
            // An upgrade, too, updates the dependencies only if some are missing.
            match run("package", Vec::new()).await {
                Err(_) if arguments.has(&["dependency-update"]) => {
                    run("package", arguments.only(&["dependency-update", "keyring"])).await?;
                }
                outcome => outcome?,
            }
            archive_in(folder.path())
        } else if is_local {
            let copy = copy_archive(path, folder.path()).map_err(cannot_copy)?;
            if arguments.has(&["verify"]) {
                let mut process = helm.process();
                process.args(["verify"]).args([&copy]).args(arguments.only(&["keyring"]));
                process.output("verify the chart").await?;
            }
            Ok(copy)
        } else if path.is_absolute() || source.starts_with('.') {
            return Err(bad(format!("there is no chart at {source}")));
        } else {
            let flags: Vec<_> = LOCATING.into_iter().filter(|flag| *flag != "dependency-update").collect();
            run("pull", arguments.only(&flags)).await?;
            archive_in(folder.path())
        };
        Ok(Self { archive: archive.map_err(cannot_copy)?, _folder: folder })
    }
}

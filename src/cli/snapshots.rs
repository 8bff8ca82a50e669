//! The arguments of the commands that take a snapshot or compare the cluster with one.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use clap::Args;

use super::{
    confirm,
    process::off_thread,
    source::{self, label_value},
};
use crate::{
    cluster::{Cluster, Connection},
    draft::{self, adopt},
    inventory::{snapshot, snapshot::ReadError},
    plan::{self, Duration},
    report::{Exit, Failure, Outcome, Problem, Report, Reporter},
    verify::{Ignore, since},
};

pub const SNAPSHOT_HELP: &str = "\
Examples:
  bookend snapshot > before.jsonl
  helm install acme ./acme --wait
  helm uninstall acme
  bookend verify --since before.jsonl";

pub const DRAFT_HELP: &str = "\
Examples:
  bookend draft --release acme -n acme-system --since before.jsonl --write ./acme
  bookend draft --release acme -n acme-system | bookend teardown --plan - -n acme-system --dry-run";

#[derive(Args)]
pub struct DraftArgs {
    /// The Helm release to read
    #[arg(long, value_name = "NAME", value_parser = label_value)]
    release: String,
    /// A snapshot from before the install, to prove what the operator has made since
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,
    /// Add the plan, the dependency and the include to the chart in this folder
    #[arg(long, value_name = "CHART")]
    write: Option<PathBuf>,
    /// Where the chart is to fetch bookend's chart from. Without it, a copy goes into `charts/`
    #[arg(long, value_name = "URL", requires = "write")]
    repository: Option<String>,
    /// Mark the CRDs among the templates to be kept, without asking
    #[arg(short, long, requires = "write")]
    yes: bool,
    /// Where you pushed bookend's image
    #[arg(long, value_name = "REPOSITORY[:TAG]", requires = "write")]
    image: Option<String>,
    /// How long it may take
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct SnapshotArgs {
    /// How long it may take
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
#[command(next_help_heading = "Comparing with a snapshot")]
#[command(mut_group("IgnoreArgs", |group| group.requires("since")))]
pub struct Since {
    /// A snapshot from before the install. Give it again for one from just before the uninstall
    #[arg(long, value_name = "FILE", num_args = 1..=2)]
    since: Vec<PathBuf>,
    #[command(flatten)]
    ignore: IgnoreArgs,
    /// A field manager that writes for users, as kubectl does
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "since")]
    user_manager: Vec<String>,
}

#[derive(Args)]
pub struct IgnoreArgs {
    /// Leave out these objects: `*.example.com`, `secrets/tls-*`
    #[arg(long, value_name = "RESOURCE[/NAME]", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Leave out these namespaces, and everything in them
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    ignore_namespace: Vec<String>,
    /// Leave out these labels, annotations, taints and finalizers
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    ignore_key: Vec<String>,
    /// A file of such patterns, one on each line. May be repeated
    #[arg(long, value_name = "FILE")]
    ignore_file: Vec<PathBuf>,
}

impl IgnoreArgs {
    pub async fn read(&self) -> Outcome<Ignore> {
        let mut ignore = Ignore::new(&self.ignore, &self.ignore_namespace, &self.ignore_key);
        for path in &self.ignore_file {
            let bad = |why: String| {
                Failure::new(Exit::BadInput, Problem::new(format!("cannot read {}: {why}", path.display())))
            };
            let owned = path.clone();
            let bytes = off_thread(move || source::read(&owned)).await.map_err(|error| bad(error.to_string()))?;
            ignore.add_file(&plan::decode(&bytes).map_err(|error| bad(error.to_string()))?).map_err(bad)?;
        }
        Ok(ignore)
    }
}

/// The flags of `test` that do what `draft --write` does.
#[derive(Args)]
#[command(next_help_heading = "Drafting a plan")]
pub struct TestDraft {
    /// Write a plan into the chart's folder, from this run
    #[arg(long)]
    draft: bool,
    /// Where the chart is to fetch bookend's chart from. Without it, a copy goes into `charts/`
    #[arg(long, value_name = "URL", requires = "draft")]
    repository: Option<String>,
    /// Where you pushed bookend's image
    #[arg(long, value_name = "REPOSITORY[:TAG]", requires = "draft")]
    image: Option<String>,
}

impl TestDraft {
    /// Whether a draft is asked for. It fails if `chart` could not take one.
    pub fn is_wanted(&self, chart: &str) -> Outcome<bool> {
        if self.draft {
            adopt::Chart::open(Path::new(chart))?;
        }
        Ok(self.draft)
    }

    pub async fn write(
        &self,
        cluster: &Cluster,
        chart: &str,
        release: &str,
        since: snapshot::Snapshot,
        yes: bool,
    ) -> Outcome {
        let sources = adopt::Sources { repository: self.repository.clone(), image: self.image.clone() };
        let write = Some((adopt::Chart::open(Path::new(chart))?, sources));
        let agrees = async |question: &str| yes || confirm::yes_or_no(question).await.is_ok();
        draft::run(cluster, draft::Options { release: release.to_owned(), since: Some(since), write }, agrees).await
    }
}

async fn connect(connection: &Connection, reporter: &Reporter) -> Outcome<Cluster> {
    let cluster = connection.open(reporter).await?;
    cluster.greet().await.map(|()| cluster)
}

/// For a person, the document is the last word. A program is always given a summary.
fn conclude(reporter: &Reporter) -> Option<Report> {
    reporter.is_json().then(|| reporter.conclude(Ok(())))
}

async fn read(path: &Path) -> Outcome<snapshot::Snapshot> {
    let owned = path.to_owned();
    let parse = move || {
        if owned == Path::new("-") {
            return Ok(snapshot::Snapshot::read(io::stdin().lock()));
        }
        File::open(owned).map(snapshot::Snapshot::read)
    };
    off_thread(parse).await.map_err(ReadError::from).flatten().map_err(|error| {
        Failure::new(Exit::BadInput, Problem::new(format!("cannot read the snapshot {}: {error}", path.display())))
    })
}

/// Reads the files before it connects, so that a bad one is reported even where there is no cluster.
pub(super) async fn open(
    paths: &[PathBuf],
    connection: &Connection,
    reporter: &Reporter,
) -> Outcome<(Cluster, Vec<snapshot::Snapshot>)> {
    let mut snapshots = Vec::new();
    for path in paths {
        snapshots.push(read(path).await?);
    }
    let cluster = connect(connection, reporter).await?;
    for (path, snapshot) in paths.iter().zip(&snapshots) {
        snapshot::check_cluster(&cluster, snapshot, &path.display().to_string()).await?;
    }
    Ok((cluster, snapshots))
}

impl SnapshotArgs {
    pub async fn run(self, reporter: &Reporter) -> Outcome<Option<Report>> {
        reporter.reserve_stdout();
        snapshot::print(&connect(&self.connection, reporter).await?.within(self.timeout.0)).await?;
        Ok(conclude(reporter))
    }
}

impl DraftArgs {
    pub async fn run(self, reporter: &Reporter) -> Outcome<Option<Report>> {
        if self.write.is_none() {
            reporter.reserve_stdout();
        }
        let sources = adopt::Sources { repository: self.repository, image: self.image };
        let write = self.write.as_deref().map(adopt::Chart::open).transpose()?.map(|chart| (chart, sources));
        let (cluster, mut snapshots) = open(self.since.as_slice(), &self.connection, reporter).await?;
        let options = draft::Options { release: self.release, since: snapshots.pop(), write };
        let agrees = async |question: &str| {
            self.yes || (confirm::has_terminal(false) && confirm::yes_or_no(question).await.is_ok())
        };
        draft::run(&cluster.within(self.timeout.0), options, agrees).await?;
        Ok(conclude(reporter))
    }
}

impl Since {
    pub fn is_given(&self) -> bool {
        !self.since.is_empty()
    }

    pub async fn run(
        self,
        release: Option<&str>,
        timeout: Duration,
        connection: &Connection,
        reporter: &Reporter,
    ) -> Outcome<Report> {
        let usage = || {
            let message = "--since takes a snapshot from before the install, and at most one more";
            Failure::new(Exit::BadInput, Problem::new(message))
        };
        if self.since.len() > 2 {
            return Err(usage());
        }
        let ignore = self.ignore.read().await?;
        let (cluster, mut snapshots) = open(&self.since, connection, reporter).await?;
        // In the wrong order, everything that was uninstalled would look lost. The times are good to a second or two.
        if let [first, second] = &snapshots[..]
            && first.header.taken.duration_since(second.header.taken).as_secs() >= 2
        {
            snapshots.reverse();
        }
        let mut snapshots = snapshots.into_iter();
        let options = since::Options {
            first: snapshots.next().ok_or_else(usage)?,
            second: snapshots.next(),
            release: release.map(|name| format!("{}/{name}", cluster.default_namespace())),
            user_managers: self.user_manager,
            ignore,
            timeout: timeout.0,
        };
        since::run(&cluster, &options).await
    }
}

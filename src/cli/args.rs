//! The command line. It is a public interface: add to it, and change nothing.

use std::{net::SocketAddr, path::PathBuf};

use clap::{ArgAction, Args, Parser, Subcommand};

use super::{
    explore, snapshots,
    source::{Subject, flag},
    test, uninstall, upgrade,
};
use crate::{
    managed::crds,
    phases::{Context, Options},
    plan::Duration,
    report::Format,
    sidecar::{access, metrics},
};

const EXIT_CODES: &str = "\
Exit codes:
  0  done
  1  not done: blocked, timed out, interrupted, or leftovers found
  2  bad input or usage; nothing was changed
  3  refused by a guard; nothing was changed
  4  cluster unreachable or permission missing";

/// A clean install and a clean uninstall for any Kubernetes operator
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = format!("\
Examples:
  bookend uninstall acme -n acme-system
  bookend upgrade acme acme/acme -n acme-system
  bookend test ./acme --samples samples/
  bookend why ns/acme-system
  bookend draft --release acme -n acme-system
  bookend check --plan values.yaml
  bookend teardown --release acme -n acme-system --dry-run

{EXIT_CODES}"))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// The form of standard output
    #[arg(short = 'o', long = "output", global = true, env = "BOOKEND_OUTPUT", default_value = "text")]
    pub format: Format,
    /// Name every object, and log retries to standard error. Twice logs every request
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    /// Also write the closing report here, as the container's termination message
    #[arg(long, global = true, env = "BOOKEND_TERMINATION_LOG", value_name = "FILE")]
    pub termination_log: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Remove any Helm release cleanly, with no change to its chart
    #[command(after_help = uninstall::HELP)]
    Uninstall(uninstall::UninstallArgs),
    /// Upgrade any Helm release with its CRDs, and check first that it is safe
    #[command(after_help = upgrade::HELP)]
    Upgrade(upgrade::UpgradeArgs),
    /// Install, upgrade and uninstall a chart, and prove that nothing is stuck, leaked or lost
    #[command(after_help = test::HELP)]
    Test(test::TestArgs),
    /// Before an install or an upgrade: check the guards, run the stages, and apply the CRDs
    #[command(after_help = "\
Examples:
  bookend prepare --plan plan.yaml --crds definitions/ --dry-run
  bookend prepare --plan plan.yaml --skip no-legacy")]
    Prepare(PrepareArgs),
    /// Undo an unfinished teardown, create the plan's default objects, and run the install's stages
    #[command(after_help = "\
Examples:
  bookend install --plan plan.yaml
  bookend install --release acme -n acme-system --dry-run")]
    Install(InstallArgs),
    /// Run the plan's teardown stages in order
    #[command(after_help = "\
Examples:
  bookend teardown --release acme -n acme-system --dry-run
  bookend teardown --plan plan.yaml --skip guards,policies --yes")]
    Teardown(TeardownArgs),
    /// Look after dependents and references, and release finalizers on SIGTERM
    #[command(after_help = "\
Examples:
  bookend sidecar --plan plan.yaml --metrics-addr :9090")]
    Sidecar(SidecarArgs),
    /// Validate a plan, offline
    #[command(after_help = "\
Examples:
  bookend check --plan values.yaml
  helm template acme ./chart | bookend check --plan - --permissions")]
    Check(CheckArgs),
    /// Print an inventory of the cluster, for `verify` and `draft` to compare with
    #[command(after_help = snapshots::SNAPSHOT_HELP)]
    Snapshot(snapshots::SnapshotArgs),
    /// List what an uninstall left stuck, leaked or lost
    #[command(after_help = "\
Examples:
  bookend verify --since before.jsonl --since in-use.jsonl

  helm get manifest acme > manifest.yaml
  helm uninstall acme
  bookend verify --plan manifest.yaml")]
    Verify(VerifyArgs),
    /// Find what is stuck in a cluster, a namespace or a Helm release, and explain why
    #[command(after_help = explore::WHY_HELP)]
    Why(explore::WhyArgs),
    /// Write a first plan from a live Helm release
    #[command(after_help = snapshots::DRAFT_HELP)]
    Draft(snapshots::DraftArgs),
    /// Print the plan's JSON Schema
    #[command(after_help = "\
Examples:
  bookend schema > plan.schema.json")]
    Schema,
    /// For `scripts/generate`
    #[command(hide = true)]
    ChartData,
    /// Print shell completions
    #[command(after_help = "\
Examples:
  source <(bookend completions bash)
  bookend completions fish > ~/.config/fish/completions/bookend.fish")]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// Whether it runs in one of the chart's Jobs.
    pub fn is_in_job(&self) -> bool {
        match self {
            Self::Prepare(PrepareArgs { hook, .. })
            | Self::Install(InstallArgs { hook, .. })
            | Self::Teardown(TeardownArgs { hook, .. }) => hook.job.is_some(),
            _ => false,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Uninstall(_) => "uninstall",
            Self::Upgrade(_) => "upgrade",
            Self::Test(_) => "test",
            Self::Prepare(_) => "prepare",
            Self::Install(_) => "install",
            Self::Teardown(_) => "teardown",
            Self::Sidecar(_) => "sidecar",
            Self::Check(_) => "check",
            Self::Snapshot(_) => "snapshot",
            Self::Verify(_) => "verify",
            Self::Why(_) => "why",
            Self::Draft(_) => "draft",
            Self::ChartData => "chart-data",
            Self::Schema => "schema",
            Self::Completions { .. } => "completions",
        }
    }
}

#[derive(Args)]
pub struct HookArgs {
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Stages or named guards to skip, or `guards` for all of those
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub skip: Vec<String>,
    /// How long it may take [default: the plan's, or 4m]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Duration>,
    /// How long to wait for missing permissions to arrive
    #[arg(long, value_name = "DURATION", default_value = "15s")]
    pub rbac_wait: Duration,
    #[arg(long, env = "BOOKEND_JOB", hide = true)]
    pub job: Option<String>,
    #[arg(long, env = "BOOKEND_HOOK_ACCOUNTS", hide = true, value_delimiter = ',')]
    pub hook_accounts: Vec<String>,
    #[arg(long, env = "BOOKEND_HAS_SIDECAR", hide = true)]
    pub has_sidecar: bool,
}

impl HookArgs {
    /// `cx`, or with `--dry-run` the same where nothing can be changed.
    pub fn context(&self, cx: Context) -> Context {
        if self.dry_run { cx.dry_run() } else { cx }
    }

    /// `timeout` is the plan's.
    pub fn options(self, timeout: Duration) -> Options {
        let mut flags = Vec::new();
        if self.dry_run {
            flags.push("--dry-run".into());
        }
        flags.extend(flag("--timeout", self.timeout));
        Options {
            timeout: self.timeout.unwrap_or(timeout).0,
            rbac_wait: self.rbac_wait.0,
            job: self.job,
            skip: self.skip,
            flags,
            accounts: self.hook_accounts,
            has_sidecar: self.has_sidecar,
            ..Options::default()
        }
    }
}

#[derive(Args)]
pub struct PrepareArgs {
    /// A file or a folder of CRDs to apply, plain or `.gz`. May be repeated
    #[arg(long, value_name = "PATH")]
    pub crds: Vec<PathBuf>,
    /// The release that the CRDs belong to. A CRD of a later one is left as it is
    #[arg(long, value_name = "[NAME@]SEMVER")]
    pub crds_version: Option<crds::CrdRelease>,
    /// Accept that the objects of a CRD lose this field. May be repeated
    #[arg(long, value_name = "CRD:PATH")]
    pub drop_field: Vec<crds::DroppedField>,
    #[arg(long, env = "BOOKEND_ROLLBACK", hide = true)]
    pub rollback: bool,
    #[command(flatten)]
    pub hook: HookArgs,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args)]
pub struct InstallArgs {
    #[command(flatten)]
    pub hook: HookArgs,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args)]
pub struct TeardownArgs {
    /// Do not ask first. Without a terminal it never asks
    #[arg(short, long)]
    pub yes: bool,
    /// Do only what the sidecar does on a final shutdown
    #[arg(long)]
    pub as_shutdown: bool,
    #[arg(long, env = "BOOKEND_AFTER_PREPARE", hide = true)]
    pub after_prepare: Option<String>,
    #[arg(long, env = "BOOKEND_KEEPS_ACCESS", hide = true)]
    pub keeps_access: bool,
    #[arg(long, env = "BOOKEND_INSTALL_JOBS", hide = true, value_delimiter = ',')]
    pub install_jobs: Vec<String>,
    #[command(flatten)]
    pub hook: HookArgs,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args)]
pub struct SidecarArgs {
    /// The pod that this runs in, which tells a restart from a final shutdown
    #[arg(long, env = "BOOKEND_POD", value_name = "NAME")]
    pub pod: Option<String>,
    /// This replica's name on the Lease [default: the pod's, or one made up]
    #[arg(long, value_name = "NAME")]
    pub identity: Option<String>,
    #[arg(long, env = "BOOKEND_KEEP_ACCESS", hide = true)]
    pub keep_access: Option<access::Settings>,
    /// Serve /metrics and /healthz here
    #[arg(long, env = "BOOKEND_METRICS_ADDR", value_name = "[HOST]:PORT", value_parser = metrics::address)]
    pub metrics_addr: Option<SocketAddr>,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args)]
pub struct CheckArgs {
    /// List the permissions that each mode needs
    #[arg(long)]
    pub permissions: bool,
    /// A file or a folder of CRDs to check too. May be repeated
    #[arg(long, value_name = "PATH")]
    pub crds: Vec<PathBuf>,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args)]
pub struct VerifyArgs {
    /// How long to keep trying what cannot be read, and to wait for deletions under way
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    pub timeout: Duration,
    /// Also write a JUnit report here
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    #[command(flatten)]
    pub since: snapshots::Since,
    #[command(flatten)]
    pub subject: Subject,
}

//! Finds the plan and the cluster, and makes a [`Context`] of them.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use super::process::off_thread;
use crate::{
    cluster::{Cluster, Connection, Kind, Object, Query},
    phases::{Context, Launch},
    plan::{self, Labels, Plan, PlanError, PlanOrigin, known, names},
    report::{Exit, Failure, Outcome, Problem, Reporter},
    rules,
};

const PLAN_VARIABLE: &str = "BOOKEND_PLAN";
/// For a plan that creates nothing, and so has nothing to be told apart by.
const DEFAULT_NAME: &str = "plan";

#[derive(clap::Args)]
#[command(next_help_heading = "Plan (or as text in BOOKEND_PLAN)")]
pub struct Source {
    /// A plan, a values file or a rendered chart; `-` is standard input
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// The Helm release whose plan to take from the cluster
    #[arg(long, value_name = "NAME", value_parser = label_value)]
    pub release: Option<String>,
    /// The plan to take where there are several, or the name for one that has none
    #[arg(long, value_name = "NAME", value_parser = label_value)]
    plan_name: Option<String>,
    #[arg(skip)]
    pub is_for_teardown: bool,
}

pub(super) fn label_value(text: &str) -> Result<String, &'static str> {
    (!text.is_empty() && names::is_label_value(text)).then(|| text.to_owned()).ok_or("not a valid name")
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn usage(message: impl Into<String>) -> Failure {
    Failure::new(Exit::BadInput, Problem::new(message))
}

fn bad_plan(errors: Vec<PlanError>) -> Failure {
    let mut failure = Failure::none(Exit::BadInput);
    for error in errors {
        failure.push(Problem { line: error.line, excerpt: error.excerpt.clone(), ..Problem::new(error.to_string()) });
    }
    failure
}

/// Stops just past the limit, so that an endless input is refused too.
pub(super) fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let input: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    input.take(plan::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

impl Source {
    pub fn is_stdin(&self) -> bool {
        self.plan.as_ref().is_some_and(|path| path == "-")
    }

    fn parse(&self, bytes: &[u8], label: &str) -> Outcome<Plan> {
        let parse =
            if self.is_for_teardown && self.release().is_some() { rules::parse_for_uninstall } else { rules::parse };
        parse(bytes, PlanOrigin { label, name: self.plan_name.as_deref() }).map_err(bad_plan)
    }

    fn release(&self) -> Option<String> {
        self.release.clone().or_else(|| variable("BOOKEND_RELEASE"))
    }

    /// `None` where the plan is in the cluster.
    async fn local(&self) -> Outcome<Option<Plan>> {
        if let Some(path) = self.plan.clone() {
            let label = if self.is_stdin() { "standard input".to_owned() } else { path.display().to_string() };
            let bytes = off_thread(move || read(&path))
                .await
                .map_err(|error| usage(format!("cannot read {label}: {error}")))?;
            return self.parse(&bytes, &label).map(Some);
        }
        match std::env::var_os(PLAN_VARIABLE).filter(|_| self.release.is_none()) {
            Some(text) => self.parse(text.as_encoded_bytes(), PLAN_VARIABLE).map(Some),
            None if self.release().is_some() => Ok(None),
            None => Err(usage("no plan: give --plan FILE or --release NAME, or set BOOKEND_PLAN")),
        }
    }

    /// The ConfigMaps that have the release's plans.
    async fn config_maps(&self, cluster: &Cluster, namespace: &str) -> Outcome<Vec<Object>> {
        let release = self.release().unwrap_or_default();
        let name = self.plan_name.iter().map(|name| (names::PLAN_LABEL, name.as_str()));
        let labels =
            Labels::equal_to([(names::RELEASE_LABEL, &*release), (names::ROLE_LABEL, "plan")].into_iter().chain(name));
        let query = Query { labels, ..Query::all(Kind::known(known::CONFIG_MAPS), Some(namespace)).whole() };
        Ok(cluster.collect(&query).await?)
    }

    async fn in_cluster(&self, cluster: &Cluster, namespace: &str) -> Outcome<Plan> {
        let release = self.release().unwrap_or_default();
        match self.config_maps(cluster, namespace).await?.as_slice() {
            [config_map] => {
                let text = config_map.value["data"][names::PLAN_KEY].as_str().unwrap_or_default();
                self.parse(text.as_bytes(), &config_map.reference().to_string())
            }
            [] => Err(usage(format!(
                "the release {release} has no plan in the namespace {namespace}. Check -n; if the release is gone, \
                 render its chart with `helm template` and give that to --plan"
            ))),
            several => {
                let names: Vec<_> =
                    several.iter().filter_map(|config_map| config_map.label(names::PLAN_LABEL)).collect();
                Err(usage(format!(
                    "the release {release} has several plans ({}): pick one with --plan-name",
                    names.join(", ")
                )))
            }
        }
    }

    fn context(&self, cluster: Cluster, plan: Plan) -> Context {
        let launch = Launch {
            release: self.release(),
            namespace: plan.namespace.clone(),
            revision: variable("BOOKEND_REVISION"),
            plan_flags: self.flags(&plan),
            commands: cluster.commands().clone(),
        };
        Context::new(cluster, plan, launch)
    }

    /// The flags that find the same plan from a person's own machine.
    fn flags(&self, plan: &Plan) -> Vec<String> {
        // A hook cannot know whether its release has other plans.
        let name = self.plan_name.clone().or_else(|| variable("BOOKEND_RELEASE").map(|_| plan.name.clone()));
        let path = self.plan.as_ref().map(|path| path.display());
        [flag("--plan", path), flag("--release", self.release()), flag("--plan-name", name)].concat()
    }
}

/// A plan, and the cluster that it is for.
#[derive(clap::Args)]
pub struct Subject {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub connection: Connection,
}

impl Subject {
    /// Makes no request unless the plan is in the cluster, where it also returns the connection.
    async fn find(&self, reporter: &Reporter) -> Outcome<(Plan, Option<Cluster>)> {
        let (plan, cluster) = match self.source.local().await? {
            Some(plan) => (plan, None),
            None => {
                let cluster = self.connection.open(reporter).await?;
                cluster.greet().await?;
                let plan = match (
                    self.source.in_cluster(&cluster, cluster.default_namespace()).await,
                    self.connection.without_impersonation(),
                ) {
                    // A hook is handed its plan, so its ServiceAccount has no right to search for it.
                    (Err(failure), Some(own)) if failure.exit == Exit::NoAccess => self
                        .source
                        .in_cluster(&own.open(reporter).await?, cluster.default_namespace())
                        .await
                        .map_err(|_| failure),
                    (plan, _) => plan,
                };
                (plan?, Some(cluster))
            }
        };
        reporter.warn_of_each(&plan.omissions);
        // As kubectl does with a manifest. Either guess could aim a teardown at the wrong place.
        if let Some(flag) =
            self.connection.namespace.as_ref().filter(|flag| !plan.namespace.is_empty() && **flag != plan.namespace)
        {
            return Err(usage(format!("the plan's namespace is {}, which does not match -n {flag}", plan.namespace)));
        }
        Ok((plan, cluster))
    }

    /// For `check`, which has to work with no kubeconfig.
    pub async fn plan(&self, reporter: &Reporter) -> Outcome<Plan> {
        let (plan, _) = self.find(reporter).await?;
        Ok(completed(plan, self.connection.namespace.as_deref().unwrap_or("default")))
    }

    /// The cluster has not been asked anything yet, unless the plan came from it.
    pub async fn context(&self, reporter: &Reporter) -> Outcome<Context> {
        let (plan, cluster) = self.find(reporter).await?;
        let creates_nothing =
            plan.defaults.is_empty() && plan.sidecar.parents.is_empty() && plan.certificates.is_empty();
        if plan.name.is_empty() && !creates_nothing {
            return Err(usage(
                "the plan creates objects, which are known by its name: give it `name`, or pass --plan-name",
            ));
        }
        let cluster = match cluster {
            Some(cluster) => cluster,
            None => self.connection.open(reporter).await?,
        };
        let plan = completed(plan, cluster.default_namespace());
        Ok(self.source.context(cluster, plan))
    }
}

/// The plan of a release that is about to be uninstalled. A first install may have failed before it had one.
pub async fn of_release(cluster: &Cluster, release: &str, namespace: &str) -> Outcome<Option<Context>> {
    let source = Source { plan: None, release: Some(release.to_owned()), plan_name: None, is_for_teardown: true };
    if source.config_maps(cluster, namespace).await?.len() != 1 {
        return Ok(None);
    }
    let plan = completed(source.in_cluster(cluster, namespace).await?, namespace);
    Ok(Some(source.context(cluster.clone(), plan)))
}

fn completed(mut plan: Plan, namespace: &str) -> Plan {
    for (field, default) in [(&mut plan.name, DEFAULT_NAME), (&mut plan.namespace, namespace)] {
        if field.is_empty() {
            default.clone_into(field);
        }
    }
    plan
}

/// The words that give the flag `name` each of `values`.
pub fn flag(name: &str, values: impl IntoIterator<Item: ToString>) -> Vec<String> {
    values.into_iter().flat_map(|value| [name.to_owned(), value.to_string()]).collect()
}

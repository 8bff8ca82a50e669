//! Finds the cluster as kubectl would.

use std::{path::PathBuf, rc::Rc, time::Duration};

use http::{HeaderValue, header::USER_AGENT};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use tokio::time::Instant;

use super::{
    Cluster,
    error::chain,
    handle::{RETRY_BUDGET, Shared},
    request::Call,
    throttle::Throttle,
};
use crate::{
    plan,
    report::{Exit, Failure, Outcome, Problem, Reporter},
};

/// Stands for no deadline, which only the long-lived parts of the sidecar have.
const DECADE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace [default: that of the plan, the context or the pod]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    pub namespace: Option<String>,
    /// The most requests in flight. Fewer are sent while the API server answers 429
    #[arg(long, env = "BOOKEND_CONCURRENCY", value_name = "N", default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub concurrency: u16,
    /// How long to wait for one answer before asking again
    #[arg(long, value_name = "DURATION", default_value = "12s")]
    pub request_timeout: plan::Duration,
}

#[derive(Debug, thiserror::Error)]
enum ConfigError {
    #[error("no kubeconfig, and not in a pod")]
    InCluster(#[from] kube::config::InClusterError),
    #[error(transparent)]
    Kubeconfig(#[from] kube::config::KubeconfigError),
}

fn namespace(text: &str) -> Result<String, &'static str> {
    plan::names::is_dns_label(text).then(|| text.to_owned()).ok_or("not the name of a namespace")
}

impl Connection {
    /// The flags that make a printed command reach the same cluster.
    pub fn flags(&self, context_flag: &str) -> Vec<String> {
        let kubeconfig = self.kubeconfig.iter().flat_map(|path| ["--kubeconfig".into(), path.display().to_string()]);
        let context = self.context.iter().flat_map(|name| [context_flag.to_owned(), name.clone()]);
        kubeconfig.chain(context).collect()
    }

    /// A kubeconfig that is there and broken is an error. Falling back to the pod's own cluster
    /// would aim a teardown at the wrong one.
    async fn config(&self) -> Result<(Config, String), ConfigError> {
        let home = std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists());
        let kubeconfig = match (&self.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => Kubeconfig::read_from(path),
            // kubectl passes over the files in the list that do not exist.
            (None, Some(list)) => (std::env::split_paths(&list).filter(|path| path.exists()))
                .try_fold(Kubeconfig::default(), |merged, path| merged.merge(Kubeconfig::read_from(path)?)),
            (None, None) if home.is_some() || self.context.is_some() => Kubeconfig::read(),
            (None, None) => {
                let config = Config::incluster()?;
                return Ok((config, "the pod's cluster".into()));
            }
        };
        let kubeconfig = kubeconfig?;
        let context = self.context.clone().or(kubeconfig.current_context.clone()).unwrap_or_default();
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        Ok((config, format!("context {context}")))
    }

    /// Makes no request.
    pub async fn open(&self, reporter: &Reporter) -> Outcome<Cluster> {
        // Only the first line: a parse error goes on to quote the file, which holds credentials.
        let failure = |message: String| {
            let message = format!("cannot set up the connection: {}", message.lines().next().unwrap_or_default());
            Failure::new(Exit::NoAccess, Problem::new(message).advise("Check --kubeconfig and --context."))
        };
        let (mut config, context) = self.config().await.map_err(|error| failure(chain(&error)))?;
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("bookend/", env!("CARGO_PKG_VERSION")))));
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        let client = kube::Client::try_from(config.clone()).map_err(|error| failure(chain(&error)))?.into();
        let shared = Shared {
            config,
            context,
            request_timeout: self.request_timeout.0.max(Duration::from_millis(100)),
            discovery: Default::default(),
            clock: Default::default(),
            throttle: Throttle::new(self.concurrency.into()),
            reporter: reporter.clone(),
        };
        let (fence, writes) = Default::default();
        Ok(Cluster {
            shared: Rc::new(shared),
            client,
            deadline: Instant::now() + DECADE,
            retry_budget: RETRY_BUDGET,
            is_hurried: false,
            is_dry_run: false,
            fence,
            writes,
        })
    }
}

impl Cluster {
    /// Makes first contact. A person is told soon that there is none, while a pod, whose network
    /// may still be coming up, keeps trying.
    pub async fn greet(&self) -> Outcome {
        let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let cluster = if in_pod { self.clone() } else { self.with_retry_budget(Duration::from_secs(3)) };
        match cluster.call(Call::get(format!("reach {}", self.context()), "/api".into())).await {
            Ok(_) => Ok(()),
            Err(error) => Err(Failure { exit: Exit::NoAccess, ..error.into() }),
        }
    }
}

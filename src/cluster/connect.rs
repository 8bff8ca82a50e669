//! Finds the cluster as kubectl would.

use std::{rc::Rc, time::Duration};

use http::{HeaderValue, header::USER_AGENT};
use tokio::time::Instant;

use super::{
    Cluster, Commands,
    error::chain,
    handle::{RETRY_BUDGET, Shared},
    kubeconfig::{ChosenCluster, Overrides, helm_variable},
    plugin_host,
    request::Call,
    throttle::Throttle,
    transport::{self, PluginCache},
};
use crate::{
    plan,
    report::{Exit, Failure, Outcome, Problem, Reporter},
};

/// Stands for no deadline, which only the long-lived parts of the sidecar have.
const DECADE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    #[command(flatten)]
    overrides: Overrides,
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
    #[arg(skip)]
    plugin: PluginCache,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    plan::names::is_dns_label(text).then(|| text.to_owned()).ok_or("not the name of a namespace")
}

impl Connection {
    /// The same connection without `--as`, if that was given.
    pub fn without_impersonation(&self) -> Option<Self> {
        let overrides = Overrides { as_user: None, as_group: Vec::new(), ..self.overrides.clone() };
        self.overrides.as_user.is_some().then(|| Self { overrides, ..self.clone() })
    }

    /// The connection that Helm would make, which also goes by its variables.
    pub fn as_helm_would(&self) -> Self {
        let namespace = self.namespace.clone().or_else(|| helm_variable("HELM_NAMESPACE"));
        Self { overrides: self.overrides.clone().with_helms_variables(), namespace, ..self.clone() }
    }

    /// Makes no request.
    pub async fn open(&self, reporter: &Reporter) -> Outcome<Cluster> {
        // Helm takes its connection flags out of a plugin's arguments, and passes them as variables.
        let chosen = if plugin_host() == Some("helm") { self.as_helm_would() } else { self.clone() };
        chosen.open_as_given(reporter).await
    }

    async fn open_as_given(&self, reporter: &Reporter) -> Outcome<Cluster> {
        // Only the first line: a parse error goes on to quote the file, which holds credentials.
        let failure = |message: String| {
            let message = format!("cannot set up the connection: {}", message.lines().next().unwrap_or_default());
            Failure::new(
                Exit::NoAccess,
                Problem::new(message).advise("Check the kubeconfig, and the flags that choose from it."),
            )
        };
        let target = self.overrides.target().map_err(|error| failure(chain(&error)))?;
        let commands = Commands::new(&self.overrides, &target);
        let ChosenCluster { mut config, description: context, .. } = target;
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("bookend/", env!("CARGO_PKG_VERSION")))));
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        let client =
            transport::client(config.clone(), &self.plugin).await.map_err(|error| failure(chain(&*error)))?.into();
        let shared = Shared {
            config,
            context,
            commands,
            request_timeout: self.request_timeout.0.max(Duration::from_millis(100)),
            discovery: Default::default(),
            clock: Default::default(),
            bounds: Default::default(),
            throttle: Throttle::new(self.concurrency.into()),
            reporter: reporter.clone(),
        };

        Ok(Cluster {
            shared: Rc::new(shared),
            client,
            namespace: None,
            deadline: Instant::now() + DECADE,
            retry_budget: RETRY_BUDGET,
            is_hurried: false,
            is_dry_run: false,
            fence: Rc::default(),
            writes: Rc::default(),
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

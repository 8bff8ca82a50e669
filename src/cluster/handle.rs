//! The only code that talks to the API server.
//!
//! kube supplies the configuration, credentials and transport. The requests are made here, since
//! kube's own retries outlast a grace period, its client drops admission warnings, and its
//! discovery takes a group that is down for one that is absent.

mod absence;
mod access;
mod clock;
mod connect;
mod discovery;
mod error;
mod fence;
mod list;
mod mirror;
mod object;
pub mod openapi;
mod query;
mod redact;
mod request;
mod throttle;
mod watch;
mod write;

use std::{rc::Rc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::{sync::RwLock, time::Instant};

pub use self::{
    absence::Absence,
    connect::Connection,
    discovery::{Api, Kind, Lookup},
    error::{Error, ErrorKind, Result},
    fence::{Fence, Term, Writes},
    list::Listing,
    mirror::Update,
    object::{Key, Object, annotation_pointer},
    query::Query,
    watch::Change,
    write::{FIELD_MANAGER, Notice, Patch},
};
use crate::report::Reporter;

/// How long one request is retried: enough for an API server to restart.
const RETRY_BUDGET: Duration = Duration::from_secs(30);

struct Shared {
    client: kube::Client,
    context: String,
    request_timeout: Duration,
    discovery: discovery::Cache,
    clock: clock::Clock,
    throttle: throttle::Throttle,
    reporter: Reporter,
}

/// A cheap handle. Every call through it ends by its deadline, with the last error seen.
#[derive(Clone)]
pub struct Cluster {
    shared: Rc<Shared>,
    deadline: Instant,
    retry_budget: Duration,
    fence: Rc<Fence>,
    /// Each write shares this until it has its answer.
    writes: Rc<RwLock<()>>,
}

impl Cluster {
    /// The kubeconfig context, or a description of the pod's own cluster.
    pub fn context(&self) -> &str {
        &self.shared.context
    }

    /// The namespace of the flag, the context or the pod.
    pub fn default_namespace(&self) -> &str {
        self.shared.client.default_namespace()
    }

    pub fn reporter(&self) -> &Reporter {
        &self.shared.reporter
    }

    pub fn concurrency(&self) -> usize {
        self.shared.throttle.ceiling()
    }

    /// A handle whose deadline is `limit` from now, or the present one if that is sooner.
    pub fn within(&self, limit: Duration) -> Self {
        Self { deadline: self.deadline.min(Instant::now() + limit), ..self.clone() }
    }

    /// A handle that retries one request for this long.
    pub fn with_retry_budget(&self, retry_budget: Duration) -> Self {
        Self { retry_budget, ..self.clone() }
    }

    /// What the writes of this handle, and of those made from it, have to pass.
    pub fn fence(&self) -> &Fence {
        &self.fence
    }

    /// A handle for the writes that take and give up the lock, which nothing may hold back.
    pub fn unfenced(&self) -> Self {
        Self { fence: Rc::default(), writes: Rc::default(), ..self.clone() }
    }

    pub fn request_timeout(&self) -> Duration {
        self.shared.request_timeout
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// The API server's time, or a little earlier.
    pub fn now(&self) -> jiff::Timestamp {
        self.shared.clock.now()
    }
}

/// Pauses that double up to a limit, with jitter so that replicas fall out of step.
pub struct Backoff(backon::ExponentialBackoff);

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        let builder = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_delay(longest);
        Self(builder.without_max_times().with_jitter().build())
    }

    pub fn next(&mut self) -> Duration {
        self.0.next().unwrap_or(RETRY_BUDGET)
    }

    /// Pauses, and says whether there is time left afterwards.
    pub async fn pause(&mut self, cluster: &Cluster) -> bool {
        tokio::time::sleep_until(cluster.deadline.min(Instant::now() + self.next())).await;
        !cluster.is_out_of_time()
    }
}

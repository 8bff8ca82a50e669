//! The handle that every request goes through, with its deadline and its way of retrying.

use std::{cell::RefCell, rc::Rc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::{
    sync::RwLock,
    time::{Instant, timeout_at},
};

use super::{Bounds, Commands, Error, ErrorKind, Object, Result, clock, fence::Fence, kind, throttle};
use crate::report::{Action, Event, ObjectRef, Reporter};

/// How long one request is retried: enough for an API server to restart.
pub const RETRY_BUDGET: Duration = Duration::from_secs(30);

pub struct Shared {
    pub(super) config: kube::Config,
    pub(super) context: String,
    pub(super) commands: Commands,
    pub(super) request_timeout: Duration,
    pub(super) discovery: kind::Cache,
    pub(super) clock: clock::Clock,
    pub(super) bounds: RefCell<Bounds>,
    pub(super) throttle: throttle::Throttle,
    pub(super) reporter: Reporter,
}

/// A cheap handle. Every call through it ends by its deadline, with the last error seen.
#[derive(Clone)]
pub struct Cluster {
    pub(super) shared: Rc<Shared>,
    pub(super) client: Rc<kube::Client>,
    /// In place of the connection's own default.
    pub(super) namespace: Option<Rc<str>>,
    pub(super) deadline: Instant,
    pub(super) retry_budget: Duration,
    pub(super) is_hurried: bool,
    pub(super) is_dry_run: bool,
    pub(super) fence: Rc<Fence>,
    /// Each write shares this until it has its answer.
    pub(super) writes: Rc<RwLock<()>>,
}

impl Cluster {
    /// Where this leads, for people: the kubeconfig context, the server, or the pod's own cluster.
    pub fn context(&self) -> &str {
        &self.shared.context
    }

    pub fn commands(&self) -> &Commands {
        &self.shared.commands
    }

    /// The namespace of the flag, the context or the pod.
    pub fn default_namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(self.client.default_namespace())
    }

    /// A handle whose default namespace is another.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self.clone() }
    }

    pub fn reporter(&self) -> &Reporter {
        &self.shared.reporter
    }

    pub fn concurrency(&self) -> usize {
        self.shared.throttle.ceiling()
    }

    /// A handle whose deadline is `limit` from now, or the present one if that is sooner.
    pub fn within(&self, limit: Duration) -> Self {
        self.until(Instant::now() + limit)
    }

    pub fn until(&self, deadline: Instant) -> Self {
        Self { deadline: self.deadline.min(deadline), ..self.clone() }
    }

    /// A handle that retries one request for this long.
    pub fn with_retry_budget(&self, retry_budget: Duration) -> Self {
        Self { retry_budget, ..self.clone() }
    }

    /// What the writes of this handle, and of those made from it, have to pass.
    pub fn fence(&self) -> &Fence {
        &self.fence
    }

    /// Keeps the tasks of every handle to this cluster within `bounds`.
    pub fn confine(&self, bounds: Bounds) {
        self.shared.bounds.replace(bounds);
    }

    /// The warning, if `action` on `object` is out of bounds.
    pub fn spares(&self, action: Action, object: &Object) -> Option<String> {
        self.shared.bounds.borrow().spare(action, object)
    }

    /// A handle for the writes that take and give up the lock, which nothing may hold back.
    pub fn unfenced(&self) -> Self {
        Self { fence: Rc::default(), writes: Rc::default(), ..self.clone() }
    }

    /// A handle through which nothing can be stored. The same goes for every handle that is made from it.
    ///
    /// A write that returns the object is sent with `dryRun=All`, so that the API server checks and
    /// answers it. Any other write is not sent, and so needs no right. Neither waits for the lock.
    pub fn dry_run(&self) -> Self {
        Self { is_dry_run: true, ..self.unfenced() }
    }

    pub fn is_dry_run(&self) -> bool {
        self.is_dry_run
    }

    /// Reports that `action` was done to `object`, or in a dry run that it would be.
    pub fn report(&self, action: Action, object: ObjectRef, detail: Option<String>) {
        self.reporter().emit(Event::Object { action, object, detail, dry_run: self.is_dry_run });
    }

    pub fn request_timeout(&self) -> Duration {
        self.shared.request_timeout
    }

    /// Returns once this run may write, for a caller that has to read afresh from then on.
    pub async fn await_fence(&self) -> Result<()> {
        if self.is_dry_run {
            return Ok(());
        }
        let (kind, message) = match timeout_at(self.deadline, self.fence.pass()).await {
            Ok(true) => return Ok(()),
            Ok(false) => (ErrorKind::Overtaken, "another run has taken over"),
            Err(_) => (ErrorKind::OutOfTime, "time ran out while another run had it"),
        };
        Err(Error::new(kind, "take the plan's lock", message))
    }

    /// A handle for a shutdown, which has no time to wait for trouble to pass.
    pub fn hurried(&self) -> Self {
        Self { is_hurried: true, ..self.clone() }
    }

    pub fn is_hurried(&self) -> bool {
        self.is_hurried
    }

    /// Repeats `attempt` until the deadline, for as long as what stops it may pass by itself.
    pub async fn retry<T>(&self, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        let progress = self.reporter().progress();
        let mut cause = None;
        let mut denials = DenialTimer::default();
        loop {
            let error = match attempt().await {
                Err(error) if error.kind == ErrorKind::OutOfTime => cause.unwrap_or(error),
                Err(error) if !denials.is_final(self, &error.kind) => error,
                outcome => return outcome,
            };
            progress.waiting_for(Some(format!("this to pass: {error}")));
            if !backoff.pause(self).await {
                return Err(error);
            }
            cause = Some(error);
        }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// The API server's time, or a little earlier.
    pub fn now(&self) -> jiff::Timestamp {
        self.shared.clock.now()
    }
}

/// Tells a refusal that is final from one that admission's caches are about to take back.
#[derive(Default)]
pub struct DenialTimer {
    first_denial: Option<Instant>,
}

impl DenialTimer {
    /// A deleted policy or webhook goes on denying for about a second.
    const FOR_A_DENIAL: Duration = Duration::from_secs(4);

    pub fn is_final(&mut self, cluster: &Cluster, kind: &ErrorKind) -> bool {
        if kind.is_denial() && !cluster.is_hurried {
            return self.first_denial.get_or_insert_with(Instant::now).elapsed() >= Self::FOR_A_DENIAL;
        }
        kind.is_lasting()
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

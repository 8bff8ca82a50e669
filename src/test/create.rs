//! Creates the release's namespace and the samples.
//!
//! A request that creates is never dropped at a signal, since only its answer has the UID.

use std::time::Duration;

use serde_json::json;

use super::{samples::Sample, scene::Scene, words};
use crate::{
    cluster::{Backoff, Cluster, Error, ErrorKind, Kind},
    inventory::snapshot::Uid,
    plan::{Scope, known},
    report::{Action, Failure, Outcome},
    upgrade::unless,
};

/// The samples' field manager. It is the name of the kubectl plugin, so all of bookend takes them for a user's.
pub const SAMPLES_MANAGER: &str = "kubectl-bookend";
/// The whole pass is repeated, so one request need not be.
const RETRY_BUDGET: Duration = Duration::from_secs(2);

/// Why a sample has not been created.
enum Obstacle {
    /// A kind may yet be served, a webhook come up, or another sample be what it asks for.
    MayPass(Failure),
    Lasting(Failure),
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        let is_lasting = error.kind.is_lasting() && !error.kind.is_denial();
        // The usual advice is about plans.
        let mut failure = Failure::from(error);
        failure.problems.iter_mut().for_each(|problem| problem.advice = None);
        if is_lasting { Self::Lasting(failure) } else { Self::MayPass(failure) }
    }
}

impl Scene<'_> {
    /// Stands in for `--create-namespace`, and so writes as Helm. That flag would also take one that is there.
    pub async fn create_release_namespace(&mut self) -> Outcome {
        let (cluster, options) = (self.waiting(), self.options);
        Ok(self.create_namespace(&cluster, &options.names.namespace, "helm").await?)
    }

    async fn create_namespace(&mut self, cluster: &Cluster, name: &str, manager: &str) -> Result<(), Error> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let created = cluster.create_as(&cluster.builtin(known::NAMESPACES).await?, manager, &namespace).await?;
        self.ledger.add(Uid::of(created.uid()));
        cluster.report(Action::Created, created.reference(), None);
        Ok(())
    }

    /// Goes through `pending` again and again, until each is created or time runs out.
    pub async fn create_samples(&mut self, mut pending: Vec<&Sample>) -> Outcome {
        let waiting = self.waiting();
        let cluster = self.cluster.with_retry_budget(RETRY_BUDGET);
        let progress = cluster.reporter().progress();
        let mut backoff = Backoff::up_to(Duration::from_secs(2));
        loop {
            let mut blocked = Vec::new();
            let mut failures = Vec::new();
            for sample in pending {
                self.heed_signal()?;
                match self.create_sample(&cluster, sample).await {
                    Ok(()) => {}
                    Err(Obstacle::Lasting(failure)) => return Err(failure),
                    Err(Obstacle::MayPass(failure)) => {
                        blocked.push(sample);
                        failures.push(failure);
                    }
                }
            }
            let Some(first) = failures.first() else { return Ok(()) };
            progress.waiting_for(Some(format!("this to pass: {first}")));
            if !unless(self.signal.clone(), async { Ok(backoff.pause(&waiting).await) }).await? {
                return Failure::gather(failures.into_iter().map(Err));
            }
            pending = blocked;
        }
    }

    async fn create_sample(&mut self, cluster: &Cluster, sample: &Sample) -> Result<(), Obstacle> {
        let kind = sample.kind();
        let Some(api) = cluster.api(&kind).await?.filter(|api| api.api_version == sample.api_version()) else {
            cluster.forget(&kind);
            return Err(Obstacle::MayPass(words::not_served(&sample.to_string())));
        };
        let options = self.options;
        let mut object = sample.object.clone();
        if api.scope == Scope::Namespaced {
            let namespace = sample.namespace().unwrap_or(&options.names.namespace);
            let is_missing = cluster.get(&Kind::known(known::NAMESPACES), None, namespace).await?.is_none();
            if is_missing && !options.samples.namespaces().contains(namespace) {
                self.create_namespace(cluster, namespace, SAMPLES_MANAGER).await?;
            }
            object["metadata"]["namespace"] = namespace.into();
        }
        let created = match cluster.create_as(&api, SAMPLES_MANAGER, &object).await {
            Err(error) if error.kind == ErrorKind::Conflict => {
                return Err(Obstacle::Lasting(words::sample_exists(&sample.to_string())));
            }
            created => created?,
        };
        self.ledger.add(Uid::of(created.uid()));
        cluster.report(Action::Created, created.reference(), Some(words::SAMPLE.into()));
        self.samples.push(created.stub());
        Ok(())
    }
}

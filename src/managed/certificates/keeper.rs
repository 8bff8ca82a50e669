//! Looks at one certificate and takes its next step, until there is none.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    change::Change,
    decision::{Next, Observed, Rest, Situation, Terms},
    secret::Ownership,
};
use crate::{
    cluster::{Cluster, Error, ErrorKind, Kind, Notice, Object, Patch, Query, Result},
    kubernetes::tls::{self, Fault},
    plan::{Certificate, NamedObjects, Plan, Resource, known, names},
    report::{Action, Exit, Failure, ObjectRef, Outcome, Problem},
};

/// More than any object needs. Past that, something is undoing them.
const WRITES_PER_OBJECT: usize = 8;

/// How things stand once there is nothing to write.
pub struct Status {
    pub rest: Rest,
    pub secret: ObjectRef,
    pub missing_targets: Vec<ObjectRef>,
    /// What is odd, and no failure.
    pub warnings: Vec<String>,
}

pub struct Keeper<'a> {
    plan: &'a Plan,
    entry: &'a Certificate,
    terms: Terms,
    /// The Secret's resourceVersion, and since when this has seen it with no reason to write.
    steady: RefCell<Option<(String, Instant)>>,
    end: Cell<Option<Timestamp>>,
    was_theirs: Cell<bool>,
}

impl<'a> Keeper<'a> {
    pub fn new(plan: &'a Plan, entry: &'a Certificate, terms: Terms) -> Self {
        Self { plan, entry, terms, steady: RefCell::default(), end: Cell::default(), was_theirs: Cell::default() }
    }

    /// When the certificate that was last seen in the Secret ends. It is known even while a renewal keeps failing.
    pub fn end(&self) -> Option<Timestamp> {
        self.end.get()
    }

    fn secret(&self) -> ObjectRef {
        let namespace = Some(self.plan.namespace.clone());
        ObjectRef { resource: Resource::known(known::SECRETS), namespace, name: self.entry.secret.clone() }
    }

    /// The Secret and each target.
    pub fn watched(&self) -> Vec<Query> {
        let mut queries = vec![Query::one(Kind::known(known::SECRETS), Some(&self.plan.namespace), &self.entry.secret)];
        for (resource, name) in self.entry.inject.iter().flat_map(NamedObjects::each) {
            queries.push(Query::one(Kind::Resource(resource.clone()), None, name));
        }
        queries
    }

    /// The Secret is read after the targets. A write to a target then fails its guard if another run
    /// has meanwhile injected what this one has not seen.
    async fn look(&self, cluster: &Cluster) -> Result<Observed> {
        let namespace = Some(self.plan.namespace.as_str());
        let (targets, missing_targets) = read_all(cluster, &self.entry.inject, None).await?;
        let secret = cluster.get(&Kind::known(known::SECRETS), namespace, &self.entry.secret).await?;
        let restarted = if self.terms.finishes() { &self.entry.restart[..] } else { &[] };
        let (workloads, missing_workloads) = read_all(cluster, restarted, namespace).await?;

        let version = secret.as_ref().map(Object::resource_version).unwrap_or_default().to_owned();
        let earlier = self.steady.take().filter(|(seen, _)| *seen == version);
        let since = earlier.map_or_else(Instant::now, |(_, since)| since);
        self.steady.replace(Some((version, since)));
        let (steady_for, was_theirs) = (since.elapsed(), self.was_theirs.get());
        Ok(Observed { secret, targets, workloads, missing_targets, missing_workloads, steady_for, was_theirs })
    }

    fn situation<'s>(&'s self, cluster: &Cluster, observed: &'s Observed) -> Situation<'s> {
        Situation { plan: self.plan, entry: self.entry, terms: self.terms, observed, now: cluster.now() }
    }

    /// Fails if the Secret cannot be used, and is not to be mended. It changes nothing.
    pub async fn check(&self, cluster: &Cluster) -> Outcome {
        let observed = cluster.retry(async || self.look(cluster).await).await?;
        match self.situation(cluster, &observed).next() {
            Next::Rest(rest) => self.usable(&rest, Exit::Refused),
            Next::Step(_) => Ok(()),
        }
    }

    /// Fails with `exit` if `rest` is that of a Secret which cannot be used.
    pub fn usable(&self, rest: &Rest, exit: Exit) -> Outcome {
        if let Rest::OtherKeys(keys) = rest {
            let problem =
                Problem::about(self.secret(), format!("was written with `keys: {keys}`, which its pods read"));
            return Err(Failure::new(exit, problem.advise("Put those back, or name another Secret.")));
        }
        let Rest::NotOurs(ownership, Some(fault)) = rest else { return Ok(()) };
        let mut advice = match ownership {
            Ownership::AnotherPlan => {
                format!(
                    "Name another Secret. If that plan is gone, remove the label {} and set `adopt: true`.",
                    names::ROLE_LABEL
                )
            }
            _ if self.entry.adopt => "It is immutable, so name another Secret.".to_owned(),
            _ => "Have its owner mend it, or set `adopt: true` to have bookend take it over.".to_owned(),
        };
        if matches!(fault, Fault::NoCertificate | Fault::NoKey) {
            let keys = &self.entry.keys;
            advice = format!("If its keys are not {} and {}, give them in `keys`. {advice}", keys.cert, keys.key);
        }
        let problem = Problem::about(self.secret(), format!("is not this plan's to change, and {fault}"));
        Err(Failure::new(exit, problem.advise(advice)))
    }

    /// Takes every step that needs no waiting. `may_write` is asked between each look and its write,
    /// and its no gives `None`.
    pub async fn advance(
        &self,
        cluster: &Cluster,
        may_write: impl AsyncFn() -> Result<bool>,
    ) -> Outcome<Option<Status>> {
        enum Turn {
            Wrote,
            Ended(Option<Status>),
        }
        let turn = async || {
            let observed = self.look(cluster).await?;
            let change = match self.decide(cluster, &observed)? {
                Decided::Rest(status) => return Ok(Turn::Ended(Some(*status))),
                Decided::Change(change) => change,
            };
            self.steady.take();
            if !may_write().await? {
                return Ok(Turn::Ended(None));
            }
            self.write(cluster, change).await.map(|()| Turn::Wrote)
        };
        for _ in 0..self.most_writes() {
            if let Turn::Ended(status) = cluster.retry(&turn).await? {
                return Ok(status);
            }
        }
        Err(self.contested())
    }

    /// Says what [`Self::advance`] would do, given time, by taking the steps on a copy.
    pub async fn preview(&self, cluster: &Cluster) -> Outcome<Status> {
        let mut observed = cluster.retry(async || self.look(cluster).await).await?;
        observed.steady_for = Duration::MAX;
        for _ in 0..self.most_writes() {
            let Change { object, body, action, detail } = match self.decide(cluster, &observed)? {
                Decided::Rest(status) => return Ok(*status),
                Decided::Change(change) => change,
            };
            let reference = object.as_ref().map_or_else(|| self.secret(), Object::reference);
            let mut all = observed.secret.iter_mut().chain(&mut observed.targets).chain(&mut observed.workloads);
            match all.find(|copy| copy.reference() == reference) {
                Some(copy) => json_patch::merge(&mut copy.value, &body),
                None => observed.secret = Some(Object { api: cluster.builtin(known::SECRETS).await?, value: body }),
            }
            cluster.report(action, reference, Some(detail));
        }
        Err(self.contested())
    }

    fn decide(&self, cluster: &Cluster, observed: &Observed) -> Result<Decided> {
        let situation = self.situation(cluster, observed);
        self.end.set(situation.secret().and_then(|secret| secret.end(situation.now)));
        if let Some(secret) = situation.secret() {
            self.was_theirs.set(secret.ownership() != Ownership::Own);
        }
        match situation.next() {
            Next::Rest(rest) => Ok(Decided::Rest(self.status(situation, rest).into())),
            Next::Step(step) => situation.change(step).map(Decided::Change).map_err(|error| {
                Error::new(ErrorKind::Invalid, format!("issue a certificate for {}", self.secret()), error.to_string())
            }),
        }
    }

    async fn write(&self, cluster: &Cluster, Change { object, body, action, detail }: Change) -> Result<()> {
        let Some(object) = object else {
            cluster.create(&cluster.builtin(known::SECRETS).await?, body).await?;
            cluster.report(action, self.secret(), Some(detail));
            return Ok(());
        };
        cluster.patch(&object, action.infinitive(), Patch::Exact(body)).await?;
        cluster.report(action, object.reference(), Some(detail));
        if action == Action::Renewed {
            let message = format!("The certificate of the Service {} was renewed.", self.entry.service);
            cluster.announce(&object, Notice::Normal, "CertificateRenewed", &message).await;
        }
        Ok(())
    }

    fn status(&self, situation: Situation<'_>, rest: Rest) -> Status {
        let Observed { targets, missing_targets, missing_workloads, .. } = situation.observed;
        let host = tls::host(&self.plan.namespace, &self.entry.service);
        let mut warnings = Vec::new();
        // Before an upgrade, a target is still the earlier revision's.
        if self.terms.finishes() {
            for target in targets.iter().filter(|target| situation.service().callers(&target.value).is_empty()) {
                let target = target.reference();
                warnings.push(format!("{target} gets no CA, since nothing in it checks the certificate of {host}"));
            }
        }
        for workload in missing_workloads {
            warnings.push(format!("{workload} is in `restart` and is not there, so no renewal can drop its old CA"));
        }
        if self.entry.adopt && situation.secret().is_some_and(|secret| secret.is_immutable()) {
            warnings.push(format!("{} is immutable, so it cannot be adopted. Name another Secret", self.secret()));
        }
        if let (Rest::NotOurs(_, None), Some(secret)) = (&rest, situation.secret()) {
            if secret.authorities().is_empty() {
                warnings.push(format!("{} has no CA in {}, so none is injected", self.secret(), self.entry.keys.ca));
            } else if let Err(fault) = secret.check(situation.now) {
                warnings.push(format!("{}: {fault}", self.secret()));
            }
        }
        Status { rest, secret: self.secret(), missing_targets: missing_targets.clone(), warnings }
    }

    fn most_writes(&self) -> usize {
        let named = self.entry.inject.iter().chain(&self.entry.restart).flat_map(NamedObjects::each);
        WRITES_PER_OBJECT * (1 + named.count())
    }

    fn contested(&self) -> Failure {
        let problem = Problem::about(self.secret(), "something keeps undoing the writes to it, or to a `caBundle`");
        Failure::new(Exit::NotDone, problem.advise("Turn off whatever else makes this certificate or injects its CA."))
    }
}

enum Decided {
    Change(Change),
    Rest(Box<Status>),
}

/// Those that are there, and those that are not.
async fn read_all(
    cluster: &Cluster,
    entries: &[NamedObjects],
    namespace: Option<&str>,
) -> Result<(Vec<Object>, Vec<ObjectRef>)> {
    let mut found = Vec::new();
    let mut missing = Vec::new();
    for (resource, name) in entries.iter().flat_map(NamedObjects::each) {
        match cluster.get(&Kind::Resource(resource.clone()), namespace, name).await? {
            Some(mut object) => {
                // The schemas of a CRD can take megabytes, and a plan may name dozens.
                if let Some(versions) = object.value.pointer_mut("/spec/versions") {
                    versions.take();
                }
                found.push(object);
            }
            None => missing.push(ObjectRef {
                resource: resource.clone(),
                namespace: namespace.map(str::to_owned),
                name: name.to_owned(),
            }),
        }
    }
    Ok((found, missing))
}

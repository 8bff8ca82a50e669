//! Checks the plan's `where` conditions for a process that outlives any one version of a CRD.

use std::time::Duration;

use crate::{
    cluster::Cluster,
    record::Store,
    report::Outcome,
    safety::fields::{Checker, FieldReport, Use},
};

/// A schema is read again after this long if a delete depends on it, or if it has shown a mistake.
pub const RECENT: Duration = Duration::from_secs(10);

pub struct Conditions {
    pub checker: Checker,
    store: Store,
    namespace: String,
}

impl Conditions {
    pub fn new(store: &Store, namespace: &str) -> Self {
        Self { checker: Checker::default(), store: store.clone(), namespace: namespace.to_owned() }
    }

    /// Fails on a mistake that would do harm. Schemas that showed no mistake stand for `max_age`.
    pub async fn check(&self, cluster: &Cluster, uses: &[Use], max_age: Duration) -> Outcome<FieldReport> {
        let mut findings = self.checker.check(cluster, &self.namespace, uses, &Default::default(), max_age).await?;
        if findings.has_mistakes() {
            let passed = self.store.on(cluster).read_or_do_without().await?.conditions;
            findings = self.checker.check(cluster, &self.namespace, uses, &passed, RECENT).await?;
        }
        findings.report(cluster.reporter()).map(|()| findings)
    }
}

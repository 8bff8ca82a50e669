//! Checks the plan's `where` conditions for a process that outlives any one version of a CRD.

use std::time::Duration;

use crate::{
    lifecycle::Context,
    report::Outcome,
    safety::fields::{Checker, Findings, Use},
};

/// How old a schema may be to have something deleted on its word, or to go on being called a misfit.
pub const RECENT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Conditions(Checker);

impl Conditions {
    /// Fails on a slip that would do harm. Schemas that showed no slip stand for `max_age`.
    pub async fn check(&self, cx: &Context, uses: &[Use], max_age: Duration) -> Outcome<Findings> {
        let (cluster, namespace) = (&cx.cluster, &cx.plan.namespace);
        let mut findings = self.0.check(cluster, namespace, uses, &Default::default(), max_age).await?;
        if findings.has_slips() {
            let passed = cx.record().read_or_do_without().await?.conditions;
            findings = self.0.check(cluster, namespace, uses, &passed, RECENT).await?;
        }
        findings.report(cx.reporter()).map(|()| findings)
    }
}

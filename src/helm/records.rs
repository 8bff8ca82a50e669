//! The Secrets or ConfigMaps in which Helm stores the revisions of a release.
//!
//! They are usually in the release's namespace. Flux may store a release in one and install it to another.

use crate::{
    cluster::{Cluster, Kind, Object, Query, Result},
    plan::{Labels, known},
};

/// The name of each record begins with this.
pub const PREFIX: &str = "sh.helm.release.v1.";

/// One revision, as the labels of its record tell it.
pub struct Revision {
    /// Its metadata alone.
    pub record: Object,
    pub number: u64,
}

impl Revision {
    fn status(&self) -> &str {
        self.record.label("status").unwrap_or_default()
    }

    /// Whether no later operation has cleared up after it.
    pub fn is_open(&self) -> bool {
        !matches!(self.status(), "superseded" | "uninstalled")
    }

    pub fn is_uninstalled(&self) -> bool {
        self.status() == "uninstalled"
    }
}

/// The name of the release that a record of this name belongs to.
pub fn release_of(record: &str) -> Option<&str> {
    Some(record.strip_prefix(PREFIX)?.rsplit_once(".v")?.0)
}

/// The revisions of the releases of this name that are stored in `namespace`, or anywhere.
///
/// Helm uses one storage driver, so one that cannot be read is an error only if the other has nothing.
pub async fn revisions(cluster: &Cluster, name: &str, namespace: Option<&str>) -> Result<Vec<Revision>> {
    let mut refusal = None;
    let mut found = Vec::new();
    for driver in [known::SECRETS, known::CONFIG_MAPS] {
        let labels = Labels::equal_to([("owner", "helm"), ("name", name)]);
        match cluster.collect(&Query { labels, ..Query::all(Kind::known(driver), namespace) }).await {
            Ok(records) => found.extend(records),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    let revision = |record: Object| Some(Revision { number: record.label("version")?.parse().ok()?, record });
    match refusal {
        Some(error) if found.is_empty() => Err(error),
        _ => Ok(found.into_iter().filter_map(revision).collect()),
    }
}

/// The last revision before `current` that was deployed.
pub fn last_good(revisions: &[Revision], current: u64) -> Option<u64> {
    let good = revisions.iter().filter(|it| it.number < current && matches!(it.status(), "deployed" | "superseded"));
    // A rollback that failed marks the revision before it superseded, whether or not that one was good.
    good.max_by_key(|it| (it.status() == "deployed", it.number)).map(|it| it.number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_that_is_still_deployed_is_better_than_a_later_one_that_is_superseded() {
        let last = |statuses: &[&str]| {
            let revision = |(number, status)| Revision {
                number,
                record: Object::example("secrets", &format!("metadata: {{labels: {{status: {status}}}}}")),
            };
            last_good(&(1..).zip(statuses).map(revision).collect::<Vec<_>>(), statuses.len() as u64)
        };
        assert_eq!(last(&["superseded", "superseded", "failed"]), Some(2));
        assert_eq!(last(&["deployed", "superseded", "failed"]), Some(1));
        assert_eq!(last(&["failed", "deployed"]), None);
    }
}

//! Waits until a CRD is served as its spec says.

use std::time::Duration;

use crate::{
    cluster::{Backoff, Cluster, Kind, Object, crd::Crd},
    kubernetes::conditions::{self, Condition},
    plan::{Resource, known},
    report::{Exit, Failure, ObjectRef, Outcome, Problem},
};

/// The API server's words on why `condition` of `crd` is false.
fn objection(crd: &Object, condition: &str) -> Option<String> {
    let found = conditions::find(crd, condition).filter(Condition::is_false)?;
    Some(format!("{} ({})", found.message, found.reason))
}

#[derive(Debug, PartialEq)]
enum Readiness {
    Served,
    /// With the API server's reason, if it gives one.
    NotYet(Option<String>),
    Deleted,
    NamesClash(String),
}

/// `discovered` are the apiVersions at which discovery has the kind.
fn readiness(live: Option<&Object>, discovered: &[&str]) -> Readiness {
    let Some(live) = live.filter(|live| !live.is_deleting()) else { return Readiness::Deleted };
    if let Some(clash) = objection(live, "NamesAccepted") {
        return Readiness::NamesClash(clash);
    }
    let crd = Crd(&live.value);
    let is_discovered = |version| discovered.contains(&crd.api_version(version).as_str());
    if conditions::is_true(live, "Established")
        && crd.served().all(is_discovered)
        && crd.served().count() == discovered.len()
    {
        return Readiness::Served;
    }
    Readiness::NotYet(objection(live, "Established"))
}

/// Discovery cannot be watched, so this polls.
pub async fn wait(cluster: &Cluster, name: &str) -> Outcome {
    let mut backoff = Backoff::up_to(Duration::from_millis(500));
    let progress = cluster.reporter().progress();
    let reference = ObjectRef { resource: Resource::known(known::CRDS), namespace: None, name: name.to_owned() };
    let fail = |what: String| Err(Failure::new(Exit::NotDone, Problem::about(reference.clone(), what)));
    let mut reason = None;
    loop {
        let look = async || {
            let live = cluster.get(&Kind::known(known::CRDS), None, name).await?;
            Ok((live, cluster.versions_of(&Kind::known(name)).await?))
        };
        let (live, apis) = match (cluster.retry(look).await, &reason) {
            // The deadline fell into this look, and the one before has the server's reason.
            (Err(_), Some(reason)) if cluster.is_out_of_time() => return fail(format!("is not served yet{reason}")),
            (found, _) => found?,
        };
        let discovered: Vec<_> = apis.iter().map(|api| api.api_version.as_str()).collect();
        match readiness(live.as_ref(), &discovered) {
            Readiness::Served => {
                cluster.forget(&Kind::known(name));
                return Ok(());
            }
            Readiness::Deleted => return fail("is being deleted".into()),
            Readiness::NamesClash(clash) => return fail(format!("cannot be served: {clash}")),
            Readiness::NotYet(why) => reason = why.map(|why| format!(": {why}")),
        }
        let reason = reason.as_deref().unwrap_or_default();
        progress.waiting_for(Some(format!("{name} to be served{reason}")));
        if !backoff.pause(cluster).await {
            return fail(format!("is not served yet{reason}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_is_served_once_it_is_established_and_discovery_has_just_its_versions() {
        let established = "type: Established, status: 'True'";
        let refused = |condition| format!("type: {condition}, status: 'False', reason: Why, message: taken");
        for (condition, discovered, expected) in [
            (established, &["a.io/v2"][..], Readiness::Served),
            (established, &["a.io/v1"], Readiness::NotYet(None)),
            (established, &["a.io/v1", "a.io/v2"], Readiness::NotYet(None)),
            (&refused("Established"), &["a.io/v2"], Readiness::NotYet(Some("taken (Why)".into()))),
            (&refused("NamesAccepted"), &[], Readiness::NamesClash("taken (Why)".into())),
        ] {
            let spec = "{group: a.io, versions: [{name: v1}, {name: v2, served: true}]}";
            let crd =
                Object::example(known::CRDS, &format!("{{spec: {spec}, status: {{conditions: [{{{condition}}}]}}}}"));
            assert_eq!(readiness(Some(&crd), discovered), expected, "{condition} with {discovered:?}");
        }
        let deleting = Object::example(known::CRDS, "metadata: {deletionTimestamp: x}");
        assert_eq!([readiness(None, &[]), readiness(Some(&deleting), &[])], [Readiness::Deleted, Readiness::Deleted]);
    }
}

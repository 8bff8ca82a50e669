//! Waits until a CRD is served as its spec says.

use std::time::Duration;

use crate::{
    cluster::{Backoff, Cluster, Kind, Object, crd::Crd},
    plan::{Resource, known},
    report::{Exit, Failure, ObjectRef, Outcome, Problem},
};

/// The API server's words on why `condition` of `crd` is false.
fn objection(crd: &Object, condition: &str) -> Option<String> {
    let mut conditions = crd.value["status"]["conditions"].as_array().into_iter().flatten();
    let found = conditions.find(|it| it["type"] == condition && it["status"] == "False")?;
    let [reason, message] = ["reason", "message"].map(|key| found[key].as_str().unwrap_or_default());
    Some(format!("{message} ({reason})"))
}

/// Discovery cannot be watched, so this polls.
pub async fn wait(cluster: &Cluster, name: &str) -> Outcome {
    let (mut backoff, progress) = (Backoff::up_to(Duration::from_millis(500)), cluster.reporter().progress());
    let reference = ObjectRef { resource: Resource::known(known::CRDS), namespace: None, name: name.to_owned() };
    let fail = |what: String| Err(Failure::new(Exit::NotDone, Problem::about(reference.clone(), what)));
    let mut reason = String::new();
    loop {
        let look = async || {
            let live = cluster.get(&Kind::known(known::CRDS), None, name).await?;
            Ok((live, cluster.versions_of(&Kind::known(name)).await?))
        };
        let (live, apis) = match cluster.retry(look).await {
            // The deadline fell into this look, and the one before has the server's reason.
            Err(_) if cluster.is_out_of_time() && !reason.is_empty() => {
                return fail(format!("is not served yet{reason}"));
            }
            found => found?,
        };
        let Some(live) = live.filter(|live| !live.is_deleting()) else { return fail("is being deleted".into()) };
        if let Some(clash) = objection(&live, "NamesAccepted") {
            return fail(format!("cannot be served: {clash}"));
        }
        let crd = Crd(&live.value);
        let is_discovered = |version| apis.iter().any(|api| api.api_version == crd.api_version(version));
        if live.has_condition("Established") && crd.served().all(is_discovered) && crd.served().count() == apis.len() {
            cluster.forget(&Kind::known(name));
            return Ok(());
        }
        reason = objection(&live, "Established").map(|reason| format!(": {reason}")).unwrap_or_default();
        progress.waiting_for(Some(format!("{name} to be served{reason}")));
        if !backoff.pause(cluster).await {
            return fail(format!("is not served yet{reason}"));
        }
    }
}

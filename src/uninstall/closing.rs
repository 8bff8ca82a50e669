//! The last look of an uninstall: is anything lost, or bound to get stuck?

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::json;

use super::{
    anchor,
    journal::{Doubtful, Journal, Proposal},
    words,
};
use crate::{
    cluster::{Cluster, Kind, Object, Query, Result, crd::Crd},
    engine::pruning,
    kubernetes::webhooks,
    plan::{Scope, known},
    report::{Exit, Failure, NextStep, ObjectRef, Outcome},
};

/// A conversion that fails for this long has no webhook.
const CONVERTING_TIME: Duration = Duration::from_secs(2);

async fn get(cluster: &Cluster, ObjectRef { resource, namespace, name }: &ObjectRef) -> Result<Option<Object>> {
    cluster.get(&Kind::Resource(resource.clone()), namespace.as_deref(), name).await
}

/// Has the kinds that the release converts read at the version that needs no conversion.
pub async fn read_as_stored(cluster: &Cluster, journal: &Journal) -> Outcome {
    for name in &journal.converted {
        if let Some(crd) = cluster.get(&Kind::known(known::CRDS), None, name).await? {
            cluster.read_as_stored(Crd(&crd.value));
        }
    }
    Ok(())
}

/// Whether the API server still depends on a Service that is gone, for `registration`.
async fn is_blocking(cluster: &Cluster, registration: &ObjectRef) -> Result<bool> {
    let Some(live) = get(cluster, registration).await? else { return Ok(false) };
    let webhooks = webhooks::webhooks(&live).into_iter().filter(|webhook| webhook.fails_closed());
    for service in webhooks.filter_map(|it| it.client_config.service_key()).chain(webhooks::service_behind(&live)) {
        if cluster.get(&Kind::known(known::SERVICES), service.namespace.as_deref(), &service.name).await?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn carriers(cluster: &Cluster, Doubtful { resource, finalizer }: &Doubtful) -> Result<usize> {
    let count = |count: &mut usize, it: Object| *count += usize::from(it.finalizers().contains(&finalizer.as_str()));
    cluster.fold(&Query::all(Kind::known(resource), None), count).await
}

/// Whether the version at which Kubernetes' own controllers list the kind can no longer be read.
async fn is_unreadable(cluster: &Cluster, name: &str) -> Result<bool> {
    let Some(live) = cluster.get(&Kind::known(known::CRDS), None, name).await? else { return Ok(false) };
    let crd = Crd(&live.value);
    if !crd.has_webhook() || (crd.preferred() == crd.storage() && crd.stale().is_empty()) {
        return Ok(false);
    }
    let hasty = cluster.with_retry_budget(CONVERTING_TIME);
    Ok(hasty.fold(&pruning::objects_at(&hasty, crd, crd.preferred()), |(), _| ()).await.is_err())
}

/// Lifts the anchors. The inner outcome has what is wrong, and what no second run could mend.
pub async fn close(cluster: &Cluster, journal: &Journal, is_purge: bool) -> Outcome<Outcome> {
    let mut found = Failure::none(Exit::NotDone);
    for object in anchor::lift(cluster, &journal.anchored).await? {
        if object.resource == known::SECRETS {
            cluster.reporter().warn(words::lost(object).to_string());
        } else if !(is_purge && object.resource.is_custom()) {
            found.push(words::lost(object));
        }
    }
    for registration in &journal.callers {
        if is_blocking(cluster, registration).await? {
            found.push(words::blocking(registration));
        }
    }
    for doubtful in &journal.doubtful {
        if let count @ 1.. = carriers(cluster, doubtful).await? {
            found.push(words::abandoned(&doubtful.resource, &doubtful.finalizer, count));
        }
    }
    for object in &journal.terminating {
        if let Some(live) = get(cluster, object).await?.filter(Object::is_deleting) {
            found.push(words::held(object, &live.finalizers()));
        }
    }
    for name in &journal.converted {
        if is_unreadable(cluster, name).await? {
            found.push(words::unreadable(name));
        }
    }
    Ok(found.into_outcome())
}

/// The commands for what was left, as far as it is still there.
pub async fn commands(cluster: &Cluster, journal: &Journal) -> Vec<NextStep> {
    let mut steps = Vec::new();
    let mut left = BTreeMap::<_, BTreeSet<_>>::new();
    for Proposal { resource, namespace, names, .. } in &journal.proposals {
        left.entry((resource.as_str(), namespace)).or_default().extend(names);
    }
    for secret in journal.anchored.iter().filter(|it| it.resource == known::SECRETS) {
        left.entry((known::SECRETS, &secret.namespace)).or_default().insert(&secret.name);
    }
    for ((resource, namespace), names) in left {
        let mut arguments = vec!["delete", resource];
        for name in names {
            if !matches!(cluster.get(&Kind::known(resource), namespace.as_deref(), name).await, Ok(None)) {
                arguments.push(name);
            }
        }
        if arguments.len() > 2 {
            arguments.extend(namespace.iter().flat_map(|namespace| ["-n", namespace]));
            let command = cluster.commands().spell("kubectl", &arguments);
            steps.push(NextStep { to: words::delete_if_ours(resource), command });
        }
    }
    for Doubtful { resource, finalizer } in &journal.doubtful {
        let Ok(Some(api)) = cluster.api(&Kind::known(resource)).await else { continue };
        let selector = match api.scope {
            Scope::Cluster => json!({"resource": resource, "scope": "cluster"}),
            Scope::Namespaced => json!({"resource": resource, "namespaces": ["*"]}),
        };
        let stage = json!({"name": "finalizer", "release": [selector], "finalizers": [finalizer]});
        let plan = json!({"teardown": {"rescue": "rearm", "stages": [stage]}}).to_string();
        let teardown = cluster.commands().spell("bookend", &["teardown", "-n", cluster.default_namespace()]);
        let command = format!("BOOKEND_PLAN={} {teardown}", shlex::try_quote(&plan).unwrap_or_default());
        steps.push(NextStep { to: words::release_if_ours(finalizer), command });
    }
    steps
}

//! What a deletion would take along.

use crate::{
    cluster::{Cluster, Error, ErrorKind, Kind, Object, Query, Result, crd::Crd},
    kubernetes::metadata,
    plan::{Resource, Scope, known, names::KEEP_ANNOTATION},
    report::ObjectRef,
};

/// Whether deleting one of these can delete objects that bookend is able to find.
pub fn takes_others_along(resource: &Resource) -> bool {
    resource.is_one_of(&known::CONTAINERS) || *resource == known::STATEFUL_SETS
}

/// The queries for all that a CRD or a namespace holds.
pub async fn contents(cluster: &Cluster, container: &Object) -> Result<Vec<Query>> {
    if container.api.resource == known::CRDS {
        // At the stored version, a list needs no conversion webhook, which a stage may have stopped.
        let crd = cluster.refresh(container).await?;
        let Some(crd) = crd.as_ref().map(|crd| Crd(&crd.value)) else { return Ok(Vec::new()) };
        let kind = crd.kind_at(crd.storage());
        return match cluster.api(&kind).await? {
            Some(_) => Ok(vec![Query::all(kind, None)]),
            None => Err(Error::new(
                ErrorKind::Invalid,
                format!("see what {} holds", container.reference()),
                "it serves no version, though it may store objects; `withContents: true` deletes it regardless",
            )),
        };
    }
    let (apis, unreadable) = cluster.all_apis().await?;
    // What cannot be deleted, such as pod metrics, is a view and not something stored.
    let stored =
        apis.iter().filter(|api| api.scope == Scope::Namespaced && api.offers("delete") && api.kind != "Event");
    let queries = stored.map(|api| Query::all(Kind::Resource(api.resource.clone()), Some(container.name())));
    unreadable.into_iter().next().map_or(Ok(queries.collect()), |(_, error)| Err(error))
}

/// A kept object that would go with `object`. Where there is none, this names the volume claims that go.
pub async fn kept_within(cluster: &Cluster, object: &Object) -> Result<Option<ObjectRef>> {
    if object.api.resource == known::STATEFUL_SETS {
        kept_claim(cluster, object).await
    } else if object.api.resource.is_one_of(&known::CONTAINERS) {
        kept_content(cluster, object).await
    } else {
        Ok(None)
    }
}

async fn kept_content(cluster: &Cluster, container: &Object) -> Result<Option<ObjectRef>> {
    let unseen = |why: String| {
        cluster.reporter().warn(format!("{KEEP_ANNOTATION} would go unseen in {}: {why}", container.reference()));
    };
    let queries = match contents(cluster, container).await {
        Err(error) if error.kind == ErrorKind::Invalid => {
            unseen("it serves no version".into());
            return Ok(None);
        }
        queries => queries?,
    };
    let mut forbidden = Vec::new();
    for query in queries {
        let note = |kept: &mut Option<ObjectRef>, object: Object| {
            if kept.is_none() && object.is_kept() {
                *kept = Some(object.reference());
            }
        };
        match cluster.fold(&query, note).await {
            Ok(None) => {}
            Err(error) if error.kind == ErrorKind::Forbidden => forbidden.push(query.kind.to_string()),
            found => return found,
        }
    }
    if let Some((first, rest)) = forbidden.split_first() {
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more kinds", rest.len()) };
        unseen(format!("there is no permission to list {first}{more}"));
    }
    Ok(None)
}

/// The claims of the replicas that `set` has now. Its controller may not have come to own them yet.
fn claims_of_replicas(set: &Object) -> Vec<String> {
    let spec = &set.value["spec"];
    let first = spec["ordinals"]["start"].as_u64().unwrap_or(0);
    let ordinals = || (first..).take(spec["replicas"].as_u64().unwrap_or(1).min(10_000) as usize);
    let templates = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
    let names = templates.filter_map(|template| template["metadata"]["name"].as_str());
    names.flat_map(|name| ordinals().map(move |ordinal| format!("{name}-{}-{ordinal}", set.name()))).collect()
}

async fn kept_claim(cluster: &Cluster, set: &Object) -> Result<Option<ObjectRef>> {
    let Some(set) = cluster.refresh(set).await? else { return Ok(None) };
    if set.orphans() || set.value["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] != "Delete" {
        return Ok(None);
    }
    let mut names = claims_of_replicas(&set);
    let mut caveat = "";
    let note = |going: &mut Vec<(ObjectRef, bool)>, claim: Object| {
        if metadata::is_owned_by(&claim, &set) || names.iter().any(|name| name == claim.name()) {
            going.push((claim.reference(), claim.is_kept()));
        }
    };
    match cluster.fold(&Query::all(Kind::known(known::CLAIMS), set.namespace()), note).await {
        Ok(going) => match going.iter().find(|(_, is_kept)| *is_kept) {
            Some((claim, _)) => return Ok(Some(claim.clone())),
            None => names = going.into_iter().map(|(claim, _)| claim.name).collect(),
        },
        Err(error) if error.kind == ErrorKind::Forbidden => {
            caveat = " (going by its spec, since there is no permission to list persistentvolumeclaims)";
        }
        Err(error) => return Err(error),
    }
    if !names.is_empty() {
        cluster.reporter().warn(format!(
            "{} has the policy `whenDeleted: Delete`, so these volume claims go with it: {}{caveat}",
            set.reference(),
            names.join(", ")
        ));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_replica_has_a_claim_of_each_template() {
        let set = Object::example(
            known::STATEFUL_SETS,
            "{metadata: {name: db}, spec: {replicas: 2, ordinals: {start: 5},
              volumeClaimTemplates: [{metadata: {name: data}}, {metadata: {name: wal}}]}}",
        );
        assert_eq!(claims_of_replicas(&set), ["data-db-5", "data-db-6", "wal-db-5", "wal-db-6"]);
    }
}

//! Looks for the data that the garbage collector would take along with what Helm deletes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    findings::{Findings, Remedy, Severity},
    holdings::reason_to_keep,
    words,
};
use crate::{
    cluster::{Cluster, Kind, Object, Query, Result},
    kubernetes::metadata,
    plan::known,
    report::{ObjectRef, Problem},
};

/// The owners that have been read, by UID.
type Owners = HashMap<String, Option<Object>>;

/// The one of `going` that owns `object`, directly or through others. A pod's claim is only scratch space.
async fn root<'a>(
    cluster: &Cluster,
    object: &Object,
    going: &'a [Object],
    read: &mut Owners,
) -> Result<Option<&'a Object>> {
    let (mut open, mut seen) = (vec![object.clone()], HashSet::new());
    while let Some(dependent) = open.pop() {
        for owner in
            metadata::owners(&dependent).filter(|owner| owner.kind != "Pod" && seen.insert(owner.uid.to_owned()))
        {
            if let Some(root) = going.iter().find(|it| it.uid() == owner.uid) {
                return Ok(Some(root));
            }
            if !read.contains_key(owner.uid) {
                let kind = Kind::Manifest { api_version: owner.api_version.into(), kind: owner.kind.into() };
                let live = cluster.get(&kind, dependent.namespace().or(Some("default")), owner.name).await?;
                read.insert(owner.uid.to_owned(), live.filter(|live| live.uid() == owner.uid));
            }
            open.extend(read.get(owner.uid).cloned().flatten());
        }
    }
    Ok(None)
}

async fn owned_data(cluster: &Cluster, query: &Query, going: &[Object]) -> Result<Vec<(ObjectRef, ObjectRef)>> {
    let has_owner =
        |all: &mut Vec<_>, object: Object| all.extend(Some(object).filter(|it| it.owners().next().is_some()));
    let (mut read, mut found) = (Owners::new(), Vec::new());
    for object in cluster.fold(query, has_owner).await? {
        if let Some(root) = root(cluster, &object, going, &mut read).await?
            && reason_to_keep(cluster, &object, &HashSet::new()).await.is_some()
        {
            found.push((root.reference(), object.reference()));
        }
    }
    Ok(found)
}

/// To keep such an owner would leave it running, which is for the user to choose.
pub async fn check(cluster: &Cluster, going: &[Object], findings: &mut Findings) {
    let places: BTreeSet<_> = going.iter().map(Object::namespace).collect();
    let queries = if places.contains(&None) {
        [known::CLAIMS, known::VOLUMES, known::NAMESPACES].map(|it| Query::all(Kind::known(it), None)).into()
    } else {
        Vec::from_iter(places.into_iter().map(|namespace| Query::all(Kind::known(known::CLAIMS), namespace)))
    };
    let mut owned = BTreeMap::<_, Vec<_>>::new();
    for query in queries {
        match owned_data(cluster, &query, going).await {
            Ok(found) => found.into_iter().for_each(|(owner, data)| owned.entry(owner).or_default().push(data)),
            Err(error) => findings.could_not_check(words::owned_by_what_goes(&query), format!("it {error}")),
        }
    }
    for (owner, data) in owned {
        findings.refuse(Severity::Loss, Problem::about(owner.clone(), words::takes_along(&data)));
        findings.remedies.insert(Remedy::kubectl(words::delete_alone(&owner), "delete", &owner, &["--cascade=orphan"]));
    }
}

//! Finds what a platform puts into every namespace, which is nobody's data.
//!
//! Such an object has a namesake in each of the other namespaces, and is no more than a copy of the
//! one in `default`, which cannot be deleted.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use crate::{
    cluster::{Cluster, ErrorKind, Kind, Object, Query, Result},
    kubernetes::managed_fields,
    plan::{Resource, installers::is_user_tool, known},
    report::ObjectRef,
};

const DEFAULT: &str = "default";
/// One other namespace would show only that a user has done the same thing twice.
const FEWEST_WITNESSES: usize = 2;
/// OpenShift puts this annotation on every namespace.
const OPENSHIFT_MARK: &str = "openshift.io/sa.scc.uid-range";
const OPENSHIFT_ACCOUNTS: [&str; 2] = ["builder", "deployer"];
const OPENSHIFT_BINDINGS: [&str; 3] = ["system:deployers", "system:image-builders", "system:image-pullers"];

/// The UIDs of those of `objects`, which are in `namespace`, that the platform put there.
pub async fn find(cluster: &Cluster, namespace: &Object, objects: &[&ObjectRef]) -> Result<HashSet<String>> {
    let mut by_resource = BTreeMap::<_, BTreeSet<_>>::new();
    for object in objects {
        by_resource.entry(&object.resource).or_default().insert(object.name.as_str());
    }
    let others = permitted(other_namespaces(cluster, namespace).await)?;
    let mut found = HashSet::new();
    for (resource, names) in by_resource {
        if let Some(others) = &others {
            let seen = permitted(by_looking(cluster, namespace, others, resource, &names).await)?;
            found.extend(seen.unwrap_or_default());
        }
        found.extend(by_name(cluster, namespace, resource, &names).await?);
    }
    Ok(found)
}

/// `None` for a look that RBAC forbids.
fn permitted<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::Forbidden => Ok(None),
        outcome => outcome.map(Some),
    }
}

async fn other_namespaces(cluster: &Cluster, namespace: &Object) -> Result<BTreeSet<String>> {
    let note = |names: &mut BTreeSet<String>, other: Object| {
        if !other.is_deleting() && other.name() != namespace.name() {
            names.insert(other.name().to_owned());
        }
    };
    cluster.fold(&Query::all(Kind::known(known::NAMESPACES), None), note).await
}

async fn by_looking(
    cluster: &Cluster,
    namespace: &Object,
    others: &BTreeSet<String>,
    resource: &Resource,
    names: &BTreeSet<&str>,
) -> Result<Vec<String>> {
    let kind = Kind::Resource(resource.clone());
    let note = |models: &mut Vec<Object>, object: Object| {
        if names.contains(object.name()) {
            models.push(object);
        }
    };
    let models = cluster.fold(&Query::all(kind.clone(), Some(DEFAULT)).whole(), note).await?;
    let mut found = Vec::new();
    for model in models {
        let note = |places: &mut BTreeSet<String>, object: Object| places.extend(object.namespace().map(str::to_owned));
        let places = cluster.fold(&Query::one(kind.clone(), None, model.name()), note).await?;
        if !is_everywhere(&places, others) {
            continue;
        }
        // A list, since that is the only right that a check of contents can count on.
        let query = Query::one(kind.clone(), Some(namespace.name()), model.name()).whole();
        let copies = cluster.collect(&query).await?.into_iter().filter(|object| is_copy(object, &model));
        found.extend(copies.map(|object| object.uid().to_owned()));
    }
    Ok(found)
}

/// Some platforms pass over the namespaces of Kubernetes and OpenShift themselves.
fn is_everywhere(places: &BTreeSet<String>, others: &BTreeSet<String>) -> bool {
    others.difference(places).all(|lacking| lacking.starts_with("kube-") || lacking.starts_with("openshift"))
        && others.intersection(places).count() >= FEWEST_WITNESSES
}

/// Whether `object` has nothing of anyone's that `model`, its namesake in `default`, has not.
fn is_copy(object: &Object, model: &Object) -> bool {
    let resource = &object.api.resource;
    let is_plain_data = resource.is_one_of(&[known::CONFIG_MAPS, known::SECRETS]);
    // These stand for something outside the object, which is another thing in each namespace.
    if (resource.is_one_of(&known::DATA_HOLDERS) && !is_plain_data) || !object.finalizers().is_empty() {
        return false;
    }
    let models_content = content(model);
    let content = content(object);
    if content == models_content {
        return true;
    }
    if is_plain_data {
        return false;
    }
    // A binding, for one, names the namespace that it is in.
    let text = content.to_string();
    let models_text = models_content.to_string();
    if text.replace(object.namespace().unwrap_or(DEFAULT), DEFAULT) == models_text {
        return true;
    }
    // A quota, for one, may be another for each team.
    let managers = managed_fields::writers(object, &[]);
    let models_managers = managed_fields::writers(model, &[]);
    !resource.is_custom()
        && !managers.is_empty()
        && managers.iter().all(|manager| models_managers.contains(manager) && !is_user_tool(manager))
}

/// The fields that may hold something of the object's own.
fn content(object: &Object) -> Value {
    let resource = &object.api.resource;
    let mut content = object.value.clone();
    if let Some(fields) = content.as_object_mut() {
        fields.retain(|key, _| match key.as_str() {
            "metadata" => false,
            "status" => resource.is_custom(),
            // Each ServiceAccount is issued Secrets of its own, and those are judged themselves.
            "secrets" | "imagePullSecrets" => *resource != "serviceaccounts",
            _ => true,
        });
    }
    content
}

/// OpenShift's objects are known without the right to look elsewhere, and though a new namespace still lacks them.
async fn by_name(
    cluster: &Cluster,
    namespace: &Object,
    resource: &Resource,
    names: &BTreeSet<&str>,
) -> Result<Vec<String>> {
    let openshifts: &[&str] = match resource.as_str() {
        "serviceaccounts" => &OPENSHIFT_ACCOUNTS,
        "rolebindings.rbac.authorization.k8s.io" | "rolebindings.authorization.openshift.io" => &OPENSHIFT_BINDINGS,
        _ => &[],
    };
    if namespace.annotation(OPENSHIFT_MARK).is_none() || !openshifts.iter().any(|name| names.contains(name)) {
        return Ok(Vec::new());
    }
    let note = |found: &mut Vec<String>, object: Object| {
        if openshifts.contains(&object.name()) && !managed_fields::writers(&object, &[]).into_iter().any(is_user_tool) {
            found.push(object.uid().to_owned());
        }
    };
    cluster.fold(&Query::all(Kind::Resource(resource.clone()), Some(namespace.name())), note).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_systems_own_namespaces_may_go_without() {
        let set = |names: &str| names.split(' ').map(str::to_owned).collect::<BTreeSet<_>>();
        for (places, others, expected) in [
            ("default ops", "default kube-public openshift-dns ops", true),
            ("default kube-public", "default kube-public", true),
            ("default ops", "default ops team", false),
            ("default", "default kube-public", false),
        ] {
            assert_eq!(is_everywhere(&set(places), &set(others)), expected, "{places} of {others}");
        }
    }

    #[test]
    fn a_namesake_with_anything_of_its_own_is_no_copy() {
        let object = |resource, namespace, manager, fields| {
            let writes = format!("managedFields: [{{manager: {manager}, fieldsV1: {{}}}}]");
            Object::example(resource, &format!("{{metadata: {{namespace: {namespace}, {writes}}}, {fields}}}"))
        };
        for (resource, manager, fields, models_fields, expected) in [
            ("configmaps", "mesh", "data: {ca: a}", "data: {ca: a}", true),
            ("secrets", "mesh", "data: {key: a}", "data: {key: b}", false),
            ("persistentvolumeclaims", "mesh", "spec: {}", "spec: {}", false),
            ("bindings.acme.io", "mesh", "group: 'of:team'", "group: 'of:default'", true),
            ("buckets.acme.io", "mesh", "status: {id: 1}", "status: {id: 2}", false),
            ("serviceaccounts", "issuer", "secrets: [a]", "secrets: [b]", true),
            ("resourcequotas", "mesh", "spec: {a: 1}", "spec: {a: 2}", true),
            ("resourcequotas", "script", "spec: {a: 1}", "spec: {a: 2}", false),
        ] {
            let model = object(resource, DEFAULT, "mesh", models_fields);
            assert_eq!(is_copy(&object(resource, "team", manager, fields), &model), expected, "{resource}: {fields}");
        }
    }
}

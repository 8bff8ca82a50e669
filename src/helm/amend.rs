//! Changes what Helm does next, by adding a revision with an edited manifest. The old ones stay as they are.
//!
//! Helm takes `helm.sh/resource-policy` from the stored manifest and not from the live object, and
//! it cannot uninstall at all if the manifest has a kind that is not served.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    records,
    release::{self, Release, Shipped},
};
use crate::{
    cluster::{Cluster, Kind, Object, Patch},
    kubernetes::metadata::{self, group_of},
    plan::{self, known, names},
    report::{Action, Exit, Failure, Outcome, Problem},
};

/// The parts of a stored release that change. The rest is carried over as it is.
#[derive(Deserialize, Serialize)]
struct StoredRevision {
    version: u64,
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    hooks: Option<Vec<HookManifest>>,
    info: Map<String, Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
struct HookManifest {
    #[serde(default)]
    manifest: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// An `apiVersion` and a `kind`.
type VersionKind = (String, String);

#[derive(Default)]
struct Edits<'a> {
    namespace: &'a str,
    keep: BTreeSet<&'a Shipped>,
    /// The kinds that are not served as written, each with a version that is.
    unserved: BTreeMap<VersionKind, Option<String>>,
}

fn version_kind(object: &Value) -> Option<VersionKind> {
    let text = |key| object.get(key).and_then(Value::as_str).map(str::to_owned);
    text("apiVersion").zip(text("kind"))
}

/// The objects of one document, with those of a `List` in its place.
fn objects(document: &str) -> Vec<Value> {
    fn flatten(object: Value, all: &mut Vec<Value>) {
        match (version_kind(&object), object.get("items").and_then(Value::as_array)) {
            (Some((_, kind)), Some(items)) if kind.ends_with("List") => {
                items.iter().for_each(|it| flatten(it.clone(), all))
            }
            (Some(_), _) => all.push(object),
            (None, _) => {}
        }
    }
    let mut all = Vec::new();
    for object in plan::values(document).unwrap_or_default() {
        flatten(object, &mut all);
    }
    all
}

impl Edits<'_> {
    /// Returns `None` for an object that has to leave the manifest.
    fn object(&self, mut object: Value) -> Option<Value> {
        let (api_version, kind) = version_kind(&object)?;
        let is_kept = Shipped::of(&object, self.namespace).is_some_and(|shipped| self.keep.contains(&shipped));
        if is_kept {
            let annotations = json!({names::HELM_POLICY_ANNOTATION: "keep", names::SPARED_ANNOTATION: "true"});
            json_patch::merge(&mut object, &json!({"metadata": {"annotations": annotations}}));
        }
        if let Some(served) = self.unserved.get(&(api_version, kind)) {
            json_patch::merge(&mut object, &json!({"apiVersion": served.as_ref()?}));
        }
        Some(object)
    }

    /// A document that needs no change stays to the byte.
    fn manifest(&self, manifest: &str) -> String {
        let edit = |document: &str| {
            let old = objects(document);
            let new: Vec<_> = old.iter().cloned().filter_map(|object| self.object(object)).collect();
            if new == old {
                return document.to_owned();
            }
            // Helm takes a document that begins with a comment for YAML, of which JSON is a part.
            let source = document.lines().find(|line| line.starts_with('#')).unwrap_or("#");
            new.iter().map(|object| format!("\n{source}\n{object}")).collect::<Vec<_>>().join("\n---")
        };
        manifest.split("\n---").map(edit).collect::<Vec<_>>().join("\n---")
    }
}

async fn unserved(cluster: &Cluster, stored: &StoredRevision) -> Outcome<BTreeMap<VersionKind, Option<String>>> {
    let manifests = stored.hooks.iter().flatten().map(|hook| &hook.manifest).chain([&stored.manifest]);
    let objects = manifests.flat_map(|manifest| manifest.split("\n---")).flat_map(objects);
    let mut unserved = BTreeMap::new();
    for (api_version, kind) in objects.filter_map(|object| version_kind(&object)).collect::<BTreeSet<_>>() {
        let api = cluster.api(&Kind::Manifest { api_version: api_version.clone(), kind: kind.clone() }).await?;
        let served = api.map(|api| api.api_version.clone()).filter(|served| group_of(served) == group_of(&api_version));
        if served.as_ref() != Some(&api_version) {
            unserved.insert((api_version, kind), served);
        }
    }
    Ok(unserved)
}

fn encode(stored: &StoredRevision, is_secret: bool) -> std::io::Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(&serde_json::to_vec(stored)?)?;
    let text = BASE64_STANDARD.encode(encoder.finish()?);
    Ok(if is_secret { BASE64_STANDARD.encode(text) } else { text })
}

/// What a new revision changes. It always mends the kinds that are not served as written.
#[derive(Clone, Copy, Default)]
pub struct Amendment<'a> {
    /// The objects that Helm is to keep.
    pub keep: &'a [Shipped],
    /// The hooks whose manifests have this text are left out.
    pub drop_hooks_with: Option<&'a str>,
    /// The status of the new revision. By default it is that of the latest.
    pub status: Option<&'a str>,
    /// For `helm history`.
    pub description: &'a str,
}

/// Adds a revision, unless its manifest and its hooks would be those of the latest.
pub async fn add_revision(cluster: &Cluster, release: &Release, amendment: &Amendment<'_>) -> Outcome {
    add_revision_from(cluster, release, None, amendment).await
}

/// The same, starting from the revision `base` in place of the latest.
pub async fn add_revision_from(
    cluster: &Cluster,
    release: &Release,
    base: Option<u64>,
    amendment: &Amendment<'_>,
) -> Outcome {
    let revisions = records::revisions(cluster, &release.name, Some(&release.storage_namespace)).await?;
    let Some(latest) = revisions.iter().max_by_key(|revision| revision.number) else { return Ok(()) };
    let base = revisions.iter().find(|revision| Some(revision.number) == base).unwrap_or(latest);
    let Some(record) = cluster.refresh(&base.record).await? else { return Ok(()) };
    let fail = |why: &str| Failure::new(Exit::NotDone, Problem::about(record.reference(), why));
    let mut stored: StoredRevision = release::open(&record).map_err(fail)?;
    let unserved = unserved(cluster, &stored).await?;
    let edits = Edits { namespace: &release.namespace, keep: amendment.keep.iter().collect(), unserved };
    let hook_edits = Edits { keep: BTreeSet::new(), unserved: edits.unserved.clone(), ..edits };

    let manifest = edits.manifest(&stored.manifest);
    let mut is_changed = manifest != stored.manifest;
    stored.manifest = manifest;
    stored.hooks.get_or_insert_default().retain_mut(|hook| {
        let is_dropped = amendment.drop_hooks_with.is_some_and(|text| hook.manifest.contains(text));
        let manifest = if is_dropped { String::new() } else { hook_edits.manifest(&hook.manifest) };
        is_changed |= manifest != hook.manifest;
        hook.manifest = manifest;
        !hook.manifest.trim().is_empty()
    });
    if !is_changed {
        return Ok(());
    }
    stored.version = latest.number.saturating_add(1);
    stored.info.insert("description".into(), amendment.description.into());
    stored.info.extend(amendment.status.map(|status| ("status".into(), status.into())));
    let data =
        encode(&stored, record.api.resource == known::SECRETS).map_err(|_| fail("it cannot be encoded again"))?;
    let created = cluster.create(&record.api, successor(&record, &release.name, &stored, data)).await?;
    cluster.report(Action::Created, created.reference(), Some(amendment.description.into()));
    Ok(())
}

/// Changes the status in the record of one revision, as Helm does, unless that has changed since it was read.
pub async fn set_status(cluster: &Cluster, seen: &Object, status: &str, description: Option<&str>) -> Outcome {
    let fail = |why: &str| Failure::new(Exit::NotDone, Problem::about(seen.reference(), why));
    let record = cluster.refresh(seen).await?.filter(|now| now.resource_version() == seen.resource_version());
    let record = record.ok_or_else(|| fail("it has just been changed, so a Helm is working on the release"))?;
    let mut stored: StoredRevision = release::open(&record).map_err(fail)?;
    stored.info.insert("status".into(), status.into());
    stored.info.extend(description.map(|description| ("description".into(), description.into())));
    let data =
        encode(&stored, record.api.resource == known::SECRETS).map_err(|_| fail("it cannot be encoded again"))?;
    let patch = json!({"metadata": {"labels": {"status": status}}, "data": {"release": data}});
    cluster.patch(&record, "update", Patch::Exact(patch)).await?;
    cluster.report(Action::Patched, record.reference(), Some(format!("status: {status}")));
    Ok(())
}

fn successor(record: &Object, release: &str, stored: &StoredRevision, data: String) -> Value {
    let revision = stored.version;
    let mut labels = metadata::label_map(record);
    labels.extend(stored.info.get("status").and_then(Value::as_str).map(|status| ("status".into(), status.into())));
    labels.insert("version".into(), revision.to_string());
    let name = format!("{}{release}.v{revision}", records::PREFIX);
    let mut object = json!({
        "apiVersion": record.api.api_version,
        "kind": record.api.kind,
        "metadata": {"name": name, "namespace": record.namespace(), "labels": labels},
        "data": {"release": data},
    });
    if record.api.resource == known::SECRETS {
        json_patch::merge(&mut object, &json!({"type": "helm.sh/release.v1"}));
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANIFEST: &str = "---\n# Source: a\napiVersion: v1\nkind: Service\nmetadata: {name: a}  # As written.\n\
        ---\n# Source: b\n{apiVersion: v1, kind: List, items: [\
          {apiVersion: v1, kind: Namespace, metadata: {name: kept}}, {apiVersion: x/v1, kind: Gone, metadata: {name: b}}]}\n\
        ---\n# Source: c\n{apiVersion: x/v1, kind: Moved, metadata: {name: c}}\n";

    #[test]
    fn only_what_helm_has_to_keep_or_could_not_find_is_changed_and_only_once() {
        let kept = Shipped { group: "".into(), kind: "Namespace".into(), name: "kept".into(), namespace: "n".into() };
        let unserved = [("Gone", None), ("Moved", Some("x/v2".to_owned()))];
        let unserved = unserved.map(|(kind, served)| (("x/v1".to_owned(), kind.to_owned()), served)).into();
        let edits = Edits { namespace: "n", keep: [&kept].into(), unserved };
        let edited = edits.manifest(MANIFEST);
        let found: Vec<_> = edited.split("\n---").flat_map(objects).collect();
        let kinds: Vec<_> = found.iter().filter_map(version_kind).map(|(api, kind)| format!("{api} {kind}")).collect();
        assert_eq!(kinds, ["v1 Service", "v1 Namespace", "x/v2 Moved"]);
        assert_eq!(found[1]["metadata"]["annotations"][names::HELM_POLICY_ANNOTATION], "keep");
        assert!(edited.contains("# As written."));
        assert_eq!(edits.manifest(&edited), edited);
        assert_eq!(Edits::default().manifest(MANIFEST), MANIFEST);
    }
}

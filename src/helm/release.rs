//! A release as Helm stores it. Of its manifest only the objects' names are kept, and its values
//! are never read, so that neither can reach the output.

use std::{
    collections::BTreeMap,
    io::{BufReader, Read},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    marks::{is_keep_policy, is_kept},
    records::{self, Revision},
    state::{HookState, Info},
};
use crate::{
    cluster::{Cluster, Kind, Object},
    kubernetes::metadata::group_of,
    plan::{self, Resource, known, names},
    report::{Exit, Failure, ObjectRef, Outcome, Problem},
};

/// A stored release is at most a megabyte, and no real one unpacks to this.
const MAX_UNPACKED: u64 = 128 << 20;
/// Helm puts this, and the path of the template, above each document of a manifest.
const SOURCE: &str = "# Source: ";
const GZIP: [u8; 2] = [0x1f, 0x8b];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    /// The one that it is installed to.
    namespace: String,
    version: u64,
    info: Info,
    manifest: String,
    hooks: Option<Vec<StoredHook>>,
    chart: StoredChart,
}

#[derive(Deserialize)]
struct StoredHook {
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    path: String,
    #[serde(default)]
    weight: i64,
    #[serde(flatten)]
    state: HookState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredChart {
    metadata: ChartMetadata,
    files: Option<Vec<File>>,
    templates: Option<Vec<File>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChartMetadata {
    name: String,
    version: String,
    dependencies: Option<Vec<Dependency>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Dependency {
    name: String,
}

#[derive(Deserialize)]
struct File {
    name: String,
    data: Option<String>,
}

impl File {
    fn text(&self) -> String {
        let bytes = BASE64_STANDARD.decode(self.data.as_deref().unwrap_or_default()).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// Where in the chart an object comes from, which decides what an uninstall does with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// An ordinary template. Helm deletes only these.
    Template,
    Kept,
    Hook,
    CrdsDirectory,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shipped {
    pub group: String,
    pub kind: String,
    pub name: String,
    /// This is the release's namespace where the manifest gives none, even for a cluster-scoped object.
    pub namespace: String,
}

impl Shipped {
    /// Its kind, at whichever version serves that.
    pub fn kind(&self) -> Kind {
        let api_version = if self.group.is_empty() { "v1".to_owned() } else { format!("{}/v1", self.group) };
        Kind::Manifest { api_version, kind: self.kind.clone() }
    }

    /// A chart's objects have not been through the API server, so any field may be of any type.
    pub(super) fn of(object: &Value, default_namespace: &str) -> Option<Self> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        Some(Self {
            group: group_of(text("/apiVersion").unwrap_or_default()).to_owned(),
            kind: text("/kind").unwrap_or_default().to_owned(),
            name: text("/metadata/name")?.to_owned(),
            namespace: text("/metadata/namespace").filter(|it| !it.is_empty()).unwrap_or(default_namespace).to_owned(),
        })
    }
}

/// A template of the chart itself. Helm does not store those of its subcharts.
pub struct Template {
    pub text: String,
    /// The objects that it gave, in its own order within each kind.
    pub rendered: Vec<Shipped>,
}

#[derive(Default)]
pub struct Release {
    pub name: String,
    /// The one that it is installed to.
    pub namespace: String,
    /// The one that has its records, and that Helm's commands take.
    pub storage_namespace: String,
    pub revision: u64,
    /// The last earlier revision that was deployed.
    pub last_good: Option<u64>,
    /// When it was first installed.
    pub installed: Timestamp,
    /// The `HELM_DRIVER` that has its records.
    pub driver: &'static str,
    /// The chart's name and version.
    pub chart: String,
    pub info: Info,
    pub hooks: Vec<HookState>,
    pub chart_name: String,
    /// Besides bookend's. Helm does not store their `crds/`.
    pub has_subcharts: bool,
    pub objects: BTreeMap<Shipped, Source>,
    /// The templates by their path in the chart.
    pub templates: BTreeMap<String, Template>,
    pub has_post_delete_hooks: bool,
    /// The greatest weight among the chart's own pre-delete hooks.
    pub pre_delete_weight: Option<i64>,
    /// The pre-delete hooks that bookend's chart has added.
    pub teardown_hooks: Vec<Shipped>,
    /// The ClusterRoles whose rules Kubernetes aggregates from others.
    pub aggregated_roles: Vec<Shipped>,
    /// The namespace and the name of the Flux `HelmRelease` that has installed it.
    pub flux_source: Option<(String, String)>,
    /// How many documents could not be parsed.
    pub unread: usize,
}

impl Release {
    pub async fn read(cluster: &Cluster, name: &str) -> Outcome<Self> {
        Self::find(cluster, name).await?.ok_or_else(|| Self::not_found(cluster, name))
    }

    pub fn not_found(cluster: &Cluster, name: &str) -> Failure {
        let problem =
            Problem::new(format!("no release {name} is installed in the namespace {}", cluster.default_namespace()));
        let advice = "See `helm list --all-namespaces`. Argo CD and `helm template` store no release.";
        Failure::new(Exit::BadInput, problem.advise(advice))
    }

    /// Reads the release that is stored in the cluster's default namespace, or else installed to it.
    pub async fn find(cluster: &Cluster, name: &str) -> Outcome<Option<Self>> {
        let namespace = cluster.default_namespace();
        let here = records::revisions(cluster, name, Some(namespace)).await?;
        if let Some(release) = Self::latest(cluster, name, &here).await? {
            return Ok(Some(release));
        }
        // A tenant may not look elsewhere, and a damaged record there is most likely another release's.
        let mut elsewhere = records::revisions(cluster, name, None).await.unwrap_or_default();
        elsewhere.sort_by_key(|revision| revision.record.key());
        for revisions in elsewhere.chunk_by(|a, b| a.record.namespace() == b.record.namespace()) {
            if let Ok(Some(release)) = Self::latest(cluster, name, revisions).await
                && release.namespace == namespace
            {
                return Ok(Some(release));
            }
        }
        Ok(None)
    }

    /// Reads the newest of `revisions`, which is the one that an uninstall would use.
    pub async fn latest(cluster: &Cluster, name: &str, revisions: &[Revision]) -> Outcome<Option<Self>> {
        let newest = revisions.iter().max_by_key(|revision| revision.number);
        let Some(newest) = newest.filter(|revision| !revision.is_uninstalled()) else { return Ok(None) };
        Self::at(cluster, name, revisions, newest).await
    }

    /// The same as [`Self::find`], but it also reads a release that was uninstalled with its history kept.
    pub async fn find_in_any_state(cluster: &Cluster, name: &str) -> Outcome<Option<Self>> {
        if let Some(release) = Self::find(cluster, name).await? {
            return Ok(Some(release));
        }
        let revisions = records::revisions(cluster, name, Some(cluster.default_namespace())).await?;
        let Some(newest) = revisions.iter().max_by_key(|revision| revision.number) else { return Ok(None) };
        Self::at(cluster, name, &revisions, newest).await
    }

    /// Adds the templates that only an earlier revision has, and that a failure has left in the cluster.
    pub async fn add_strays(&mut self, cluster: &Cluster) -> Outcome {
        let revisions = records::revisions(cluster, &self.name, Some(&self.storage_namespace)).await?;
        let (current, last_good) = (self.revision, self.last_good.filter(|_| !self.info.is_settled()));
        for revision in
            revisions.iter().filter(|it| it.number < current && (it.is_open() || Some(it.number) == last_good))
        {
            let Ok(Some(earlier)) = Self::at(cluster, &self.name, &revisions, revision).await else { continue };
            for (shipped, source) in earlier.objects {
                if source == Source::Template && !self.objects.contains_key(&shipped) {
                    let live = cluster.get(&shipped.kind(), Some(&shipped.namespace), &shipped.name).await?;
                    if live.is_some_and(|it| it.helm_release().is_some() && !self.is_anothers(&it) && !is_kept(&it)) {
                        self.aggregated_roles
                            .extend(earlier.aggregated_roles.iter().find(|it| **it == shipped).cloned());
                        self.objects.insert(shipped, source);
                    }
                }
            }
        }
        Ok(())
    }

    async fn at(cluster: &Cluster, name: &str, revisions: &[Revision], revision: &Revision) -> Outcome<Option<Self>> {
        let Some(record) = cluster.refresh(&revision.record).await? else { return Ok(None) };
        let stored: Stored =
            open(&record).map_err(|why| Failure::new(Exit::NotDone, Problem::about(record.reference(), why)))?;
        // The first record has the API server's time, while Helm's own is that of the machine that it ran on.
        let first = revisions.iter().find(|revision| revision.number == 1).and_then(|it| it.record.created());
        Ok(Some(Self {
            last_good: records::last_good(revisions, revision.number),
            installed: first.or(stored.info.first_deployed).unwrap_or(Timestamp::MAX),
            driver: if record.api.resource == known::SECRETS { "secret" } else { "configmap" },
            ..Self::of(name, record.namespace().unwrap_or_default(), stored)
        }))
    }

    fn of(name: &str, storage_namespace: &str, stored: Stored) -> Self {
        let ChartMetadata { name: chart_name, version, dependencies } = stored.chart.metadata;
        let mut release = Self {
            name: name.to_owned(),
            namespace: if stored.namespace.is_empty() { storage_namespace.to_owned() } else { stored.namespace },
            storage_namespace: storage_namespace.to_owned(),
            revision: stored.version,
            chart: format!("{chart_name} {version}"),
            chart_name,
            has_subcharts: dependencies.iter().flatten().any(|it| it.name != "bookend"),
            ..Self::default()
        };
        let is_crd = |file: &&File| {
            file.name.starts_with("crds/") && [".yaml", ".yml", ".json"].iter().any(|end| file.name.ends_with(end))
        };
        for file in stored.chart.files.iter().flatten().filter(is_crd) {
            release.add_all(&file.text(), Source::CrdsDirectory);
        }
        let template =
            |file: &File| (file.name.clone(), Template { text: format!("\n{}", file.text()), rendered: Vec::new() });
        release.templates = stored.chart.templates.iter().flatten().map(template).collect();
        for StoredHook { manifest, path, weight, state } in stored.hooks.iter().flatten() {
            release.add_all(&format!("{SOURCE}{path}\n{manifest}"), Source::Hook);
            let runs_at = |wanted| state.events.iter().flatten().any(|event| event == wanted);
            release.has_post_delete_hooks |= runs_at("post-delete");
            if runs_at("pre-delete") && manifest.contains(names::PLAN_LABEL) {
                let objects = plan::values(manifest).unwrap_or_default();
                release.teardown_hooks.extend(objects.iter().filter_map(|it| Shipped::of(it, &release.namespace)));
            } else if runs_at("pre-delete") {
                release.pre_delete_weight = release.pre_delete_weight.max(Some(*weight));
            }
        }
        release.add_all(&stored.manifest, Source::Template);
        release.hooks = stored.hooks.into_iter().flatten().map(|hook| hook.state).collect();
        release.info = stored.info;
        release
    }

    /// Parses one document at a time, as Helm does. A parser's message is dropped, since it may quote a Secret.
    fn add_all(&mut self, manifest: &str, source: Source) {
        for document in manifest.strip_prefix("---").unwrap_or(manifest).split("\n---") {
            let path =
                document.lines().find_map(|line| line.strip_prefix(SOURCE)?.split_once('/')).unwrap_or_default().1;
            match plan::values(document) {
                Ok(values) => values.iter().for_each(|value| self.add(value, source, path)),
                Err(_) => self.unread += 1,
            }
        }
    }

    fn add(&mut self, object: &Value, source: Source, path: &str) {
        let kind = object["kind"].as_str().unwrap_or_default();
        let metadata = &object["metadata"];
        if kind.ends_with("List") {
            for item in object["items"].as_array().into_iter().flatten() {
                self.add(item, source, path);
            }
        }
        // What bookend's own chart adds is not the operator's.
        let (Some(shipped), None) = (Shipped::of(object, &self.namespace), metadata["labels"].get(names::PLAN_LABEL))
        else {
            return;
        };
        let flux = |key| Some(metadata["labels"][format!("helm.toolkit.fluxcd.io/{key}")].as_str()?.to_owned());
        self.flux_source = self.flux_source.take().or_else(|| flux("namespace").zip(flux("name")));
        let annotation = |key| metadata["annotations"][key].as_str();
        let is_kept = annotation(names::HELM_POLICY_ANNOTATION).is_some_and(is_keep_policy)
            && annotation(names::SPARED_ANNOTATION).is_none();
        if let Some(template) = self.templates.get_mut(path) {
            template.rendered.push(shipped.clone());
        }
        if object["aggregationRule"].is_object() && source == Source::Template && !is_kept {
            self.aggregated_roles.push(shipped.clone());
        }
        self.objects.insert(shipped, if is_kept && source == Source::Template { Source::Kept } else { source });
    }

    /// The Secret or the ConfigMap of its revision.
    pub fn record(&self) -> ObjectRef {
        let name = format!("{}{}.v{}", records::PREFIX, self.name, self.revision);
        let namespace = Some(self.storage_namespace.clone());
        ObjectRef { resource: Resource::known(&format!("{}s", self.driver)), namespace, name }
    }

    /// `NAMESPACE/NAME`, as its objects have it.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn of_kind<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = (&'a Shipped, Source)> {
        let first = Shipped { group: group.into(), kind: kind.into(), name: String::new(), namespace: String::new() };
        let objects = self.objects.range(first..).map(|(shipped, source)| (shipped, *source));
        objects.take_while(move |(shipped, _)| shipped.group == group && shipped.kind == kind)
    }

    /// Returns `None` for an object that the chart does not have, or that another release has taken over.
    pub fn source_of(&self, object: &Object) -> Option<Source> {
        let is_it = |shipped: &Shipped| {
            shipped.name == object.name() && object.namespace().is_none_or(|namespace| namespace == shipped.namespace)
        };
        let found = self.of_kind(object.api.resource.group(), &object.api.kind).find(|(shipped, _)| is_it(shipped));
        found.map(|(_, source)| source).filter(|_| !self.is_anothers(object))
    }

    /// The manifest's entry for an object, found by the resource that most likely serves its kind.
    pub fn entry_for(&self, object: &ObjectRef) -> Option<&Shipped> {
        self.objects.keys().find(|it| {
            it.name == object.name
                && object.namespace.as_ref().is_none_or(|namespace| *namespace == it.namespace)
                && Resource::guess(&it.group, &it.kind) == object.resource
        })
    }

    pub fn is_anothers(&self, object: &Object) -> bool {
        [(names::HELM_RELEASE_ANNOTATION, &self.name), (names::HELM_NAMESPACE_ANNOTATION, &self.namespace)]
            .into_iter()
            .any(|(key, ours)| object.annotation(key).is_some_and(|theirs| theirs != ours))
    }
}

/// Reads the release in a whole record.
pub(super) fn open<T: DeserializeOwned>(record: &Object) -> Result<T, &'static str> {
    let data = record.value.pointer("/data/release").and_then(Value::as_str).unwrap_or_default();
    decode(data, record.api.resource == known::SECRETS)
}

/// A Secret adds a layer of base64 to Helm's own.
fn decode<T: DeserializeOwned>(data: &str, is_secret: bool) -> Result<T, &'static str> {
    let unwrap = |bytes: &[u8]| BASE64_STANDARD.decode(bytes).map_err(|_| "the release in it is not base64");
    let bytes = if is_secret { unwrap(&unwrap(data.as_bytes())?)? } else { unwrap(data.as_bytes())? };
    let json: Box<dyn Read> = if bytes.starts_with(&GZIP) {
        Box::new(flate2::read::GzDecoder::new(&bytes[..]))
    } else {
        Box::new(&bytes[..])
    };
    serde_json::from_reader(BufReader::new(json.take(MAX_UNPACKED))).map_err(|_| "the release in it is damaged")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_is_read_as_leniently_as_helm_reads_it() {
        let manifest = "---\n# Source: empty.yaml\n---\n\
            {apiVersion: v1, kind: Service, metadata: {name: a, labels: {k: a, k: b}}}\n---\n\
            kind: [unclosed\n---\n\
            {kind: List, items: [{apiVersion: x.io/v1, kind: W, metadata: {name: b, namespace: other, \
             annotations: {helm.sh/resource-policy: keep}}}]}";
        let release = Release::of("r", "ns", Stored { manifest: manifest.into(), ..Stored::default() });
        let found = release.objects.iter().map(|(it, source)| (&*it.group, &*it.namespace, &*it.name, *source));
        assert_eq!(
            found.collect::<Vec<_>>(),
            [("", "ns", "a", Source::Template), ("x.io", "other", "b", Source::Kept)]
        );
        assert_eq!(release.unread, 1);
    }

    #[test]
    fn long_comments_hide_no_object() {
        let manifest = format!("kind: Service\nmetadata:\n{}  name: a\n", "  # A line.\n".repeat(200));
        let release = Release::of("r", "ns", Stored { manifest, ..Stored::default() });
        assert_eq!((release.objects.len(), release.unread), (1, 0));
    }

    #[test]
    fn a_damaged_release_is_not_quoted() {
        let stored = BASE64_STANDARD.encode(r#"{"version": "hunter2"}"#);
        assert_eq!(decode::<Stored>(&stored, false).err(), Some("the release in it is damaged"));
        assert_eq!(decode::<Stored>("hunter2!", true).err(), Some("the release in it is not base64"));
    }
}

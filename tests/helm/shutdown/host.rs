//! A release whose sidecar releases one finalizer, and users' objects that carry it.

use serde_json::json;

use super::pods::ready_pods;
use crate::harness::{Chart, Helm, Sandbox, finalizers, get};

const OURS: &str = "acme.io/cleanup";
const THEIRS: &str = "backup.test/hold";

/// The users' objects, by name. They are of two kinds and in two namespaces.
pub const ALL: &[&str] = &["account", "config", "deleting"];
pub const BEING_DELETED: &[&str] = &["deleting"];
pub const NONE: &[&str] = &[];

pub struct Host {
    pub lab: Sandbox,
    pub chart: Chart,
    /// Helm's flags for the release `op`, whose workload and ServiceAccount are `op` too.
    pub flags: String,
    pub east: String,
    west: String,
}

impl Host {
    /// `on_shutdown` goes into the plan, and `flags` to Helm.
    pub fn install(kind: &str, on_shutdown: &str, flags: &str) -> Self {
        Self::install_with(Helm::V4, kind, on_shutdown, flags)
    }

    pub fn install_with(helm: Helm, kind: &str, on_shutdown: &str, flags: &str) -> Self {
        let lab = Sandbox::new(helm);
        let (east, west) = (lab.namespace("east"), lab.namespace("west"));
        let chart = lab.host();
        chart.write("templates/operator.yaml", include_str!("workload.yaml"));
        let values = lab.values(&format!(
            "
kind: {kind}
bookend:
  sidecar: {{serviceAccountName: op}}
  plan:
    teardown:
      stages:
        - name: finalizers
          release:
            - {{resource: configmaps, namespaces: ['*'], labels: acme.io/user}}
            - {{resource: serviceaccounts, namespaces: ['*'], labels: acme.io/user}}
          finalizers: [{OURS}]
    sidecar:
      onShutdown: {on_shutdown}
"
        ));
        let flags = format!("{values} {flags}");
        lab.helm(&format!("install op {chart} {flags}")).ok();
        let host = Self { lab, chart, flags, east, west };
        host.protect();
        host
    }

    /// The one pod, once it is ready.
    #[track_caller]
    pub fn pod(&self) -> String {
        ready_pods(&self.lab, 1).remove(0)
    }

    /// Gives the finalizer to each object that lacks it.
    pub fn protect(&self) {
        let held = self.held();
        for (kind, namespace, name) in self.objects().into_iter().filter(|(.., name)| !held.contains(name)) {
            let finalizers: &[_] = if name == "deleting" { &[OURS] } else { &[THEIRS, OURS] };
            let metadata = json!({"name": name, "labels": {"acme.io/user": name}, "finalizers": finalizers});
            self.lab.apply_in(namespace, &json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).to_string());
            if name == "deleting" {
                self.lab.kubectl(&format!("delete {kind} {name} --namespace {namespace} --wait=false")).ok();
            }
        }
    }

    /// The objects that carry the finalizer. Whatever the sidecar does, it may not touch another's.
    #[track_caller]
    pub fn held(&self) -> Vec<&'static str> {
        let mut held = Vec::new();
        for (kind, namespace, name) in self.objects() {
            let object = get(&format!("{}s", kind.to_lowercase()), namespace, name);
            if object.is_object() && name != "deleting" {
                assert!(object["metadata"]["deletionTimestamp"].is_null(), "{name} was deleted");
                assert!(finalizers(&object).contains(&THEIRS.into()), "{name} lost another's finalizer");
            }
            if finalizers(&object).contains(&self.lab.localize(OURS)) {
                held.push(name);
            }
        }
        held
    }

    fn objects(&self) -> [(&'static str, &str, &'static str); 3] {
        [
            ("ServiceAccount", &self.east, "account"),
            ("ConfigMap", &self.west, "config"),
            ("ConfigMap", &self.west, "deleting"),
        ]
    }
}

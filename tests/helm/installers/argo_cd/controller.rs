//! What Argo CD's application controller does with a Helm chart, done with kubectl.
//!
//! It follows the source of 3.5.1: `controller/hook.go`, `finalizeApplicationDeletion` in
//! `controller/appcontroller.go`, and `gitops-engine/pkg/sync`. Every sync prunes. Of the health
//! checks it has those of Jobs and Deployments, and it puts no finalizer on a running hook.

use std::{cell::RefCell, collections::BTreeSet};

use serde_json::{Value, json};

use crate::{
    harness::{Chart, Sandbox, eventually, finalizers, items, name},
    installers::source_crd,
};

pub const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";
const PRE_DELETE: &str = "pre-delete-finalizer.argocd.argoproj.io";
const APPLICATION: &str = "applications.argoproj.io op";

/// The Application `op`, which lives in the namespace that it deploys to.
pub struct ArgoCd<'a> {
    lab: &'a Sandbox,
    chart: &'a Chart,
    /// Added to `helm template`.
    flags: &'a str,
    /// What has been applied, hooks aside.
    tracked: RefCell<Vec<Value>>,
}

fn has(object: &Value, annotation: &str, wanted: &[&str]) -> bool {
    let list = object["metadata"]["annotations"][annotation].as_str().unwrap_or_default();
    list.split(',').any(|item| wanted.contains(&item))
}

fn hooks(objects: &[Value], wanted: &[&str]) -> Vec<Value> {
    objects.iter().filter(|object| has(object, "helm.sh/hook", wanted)).cloned().collect()
}

/// Lowest first. A hook's weight is its wave.
fn waves(objects: &[Value]) -> Vec<Vec<Value>> {
    let wave = |it: &Value| -> i32 {
        it["metadata"]["annotations"]["helm.sh/hook-weight"].as_str().map_or(0, |weight| weight.parse().unwrap())
    };
    let numbers: BTreeSet<_> = objects.iter().map(wave).collect();
    numbers.into_iter().map(|number| objects.iter().filter(|it| wave(it) == number).cloned().collect()).collect()
}

fn tracking_id(object: &Value) -> &Value {
    &object["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"]
}

impl<'a> ArgoCd<'a> {
    pub fn new(lab: &'a Sandbox, chart: &'a Chart, flags: &'a str) -> Self {
        lab.apply(&source_crd("argoproj.io/v1alpha1", "Application"));
        Self { lab, chart, flags, tracked: RefCell::default() }
    }

    fn render(&self) -> Vec<Value> {
        let Self { lab, chart, flags, .. } = self;
        let server: Value = serde_json::from_str(&lab.kubectl("get --raw /version").output()).unwrap();
        let version = server["gitVersion"].as_str().unwrap().split(['-', '+']).next().unwrap();
        // It passes every kind of the cluster. These are the ones that the chart asks about.
        let kinds = "--api-versions v1/ConfigMap --api-versions argoproj.io/v1alpha1/Application";
        let mut objects =
            lab.render(&format!("{chart} --name-template op --kube-version {version} {kinds} --include-crds {flags}"));
        for object in &mut objects {
            let group = object["apiVersion"].as_str().unwrap().split_once('/').map_or("", |(group, _)| group);
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&lab.id);
            let id = format!("{}_op:{group}/{}:{namespace}/{}", lab.id, object["kind"].as_str().unwrap(), name(object));
            object["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] = id.into();
        }
        objects
    }

    fn kubectl(&self, command: &str, objects: &[Value]) {
        if !objects.is_empty() {
            let manifest: String = objects.iter().map(Value::to_string).collect();
            self.lab.kubectl_anywhere(&format!("{command} --filename -"), &manifest).ok();
        }
    }

    fn remove(&self, objects: &[Value]) {
        self.kubectl("delete --cascade=foreground --ignore-not-found", objects);
    }

    /// Waits until it is no longer progressing.
    fn is_healthy(&self, object: &Value) -> bool {
        if object["kind"] == "Deployment" {
            self.lab.kubectl(&format!("rollout status deployment/{} --timeout 2m", name(object))).ok();
        }
        if object["kind"] != "Job" {
            return true;
        }
        let is = |state| {
            let job = self.lab.get("jobs.batch", name(object));
            items(&job["status"]["conditions"]).iter().any(|it| it["type"] == state && it["status"] == "True")
        };
        eventually(name(object), || is("Complete") || is("Failed"));
        is("Complete")
    }

    fn apply(&self, objects: &[Value]) {
        for wave in waves(objects) {
            let replaced = |it: &&Value| has(it, "helm.sh/hook-delete-policy", &["before-hook-creation"]);
            self.remove(&wave.iter().filter(replaced).cloned().collect::<Vec<_>>());
            self.kubectl("apply --field-manager argocd-controller", &wave);
            wave.iter().for_each(|object| assert!(self.is_healthy(object), "{} failed", name(object)));
        }
    }

    fn remove_succeeded(&self, hooks: &[Value]) {
        let asks = |it: &&Value| has(it, "helm.sh/hook-delete-policy", &["hook-succeeded"]);
        self.remove(&hooks.iter().filter(asks).cloned().collect::<Vec<_>>());
    }

    /// It cannot tell an install from an upgrade, and it deletes the hooks only when all is done.
    pub fn sync(&self) {
        let objects = self.render();
        let pre_sync = hooks(&objects, &["pre-install", "pre-upgrade"]);
        let post_sync = hooks(&objects, &["post-install", "post-upgrade"]);
        let plain: Vec<_> =
            objects.into_iter().filter(|it| it["metadata"]["annotations"]["helm.sh/hook"].is_null()).collect();
        let mut pruned = self.tracked.replace(plain.clone());
        pruned.retain(|old| plain.iter().all(|new| tracking_id(new) != tracking_id(old)));
        self.apply(&pre_sync);
        self.remove(&pruned);
        self.apply(&plain);
        self.apply(&post_sync);
        self.remove_succeeded(&[pre_sync, post_sync].concat());
    }

    /// Creates the Application with `fields` and deletes it, as a user would.
    pub fn delete(&self, cascade: Option<&str>, mut fields: Value) {
        let finalizers = [PRE_DELETE.to_owned(), format!("{PRE_DELETE}/cleanup")];
        let finalizers: Vec<_> = cascade.map(str::to_owned).into_iter().chain(finalizers).collect();
        let metadata = json!({"name": "op", "finalizers": finalizers});
        let application = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata});
        json_patch::merge(&mut fields, &application);
        self.lab.apply(&fields.to_string());
        self.lab.kubectl(&format!("delete {APPLICATION} --wait=false")).ok();
    }

    /// One try at the PreDelete hooks, and the Job's log. They are created in no order, so this takes
    /// the worst: the pod runs before it has any right. A Job that fails is deleted for the next try.
    pub fn pre_delete(&self) -> Result<String, String> {
        let create = "create --field-manager argocd-application-controller";
        let hooks = hooks(&self.render(), &["pre-delete"]);
        assert!(hooks.iter().all(|it| it["metadata"]["namespace"].is_string()), "3.3 would never finish");
        let (first, rights): (Vec<_>, Vec<_>) =
            hooks.into_iter().partition(|it| it["kind"] == "Job" || it["kind"] == "ServiceAccount");
        let job = first.iter().find(|it| it["kind"] == "Job").unwrap();
        if self.lab.get("serviceaccounts", name(job)).is_object() {
            self.kubectl(create, std::slice::from_ref(job));
        } else {
            self.kubectl(create, &first);
            let is_running = |pod: &Value| name(pod).starts_with(name(job)) && pod["status"]["phase"] == "Running";
            eventually("the pod to run with no rights", || self.lab.list("pods").iter().any(is_running));
            self.kubectl(create, &rights);
        }
        let is_done = self.is_healthy(job);
        let log = self.lab.kubectl(&format!("logs job/{}", name(job))).ok();
        if !is_done {
            self.remove(std::slice::from_ref(job));
            return Err(log);
        }
        Ok(log)
    }

    /// What follows a PreDelete that has succeeded: the cascade, the last wave first, and then the hooks.
    pub fn finish_deletion(&self) {
        let application = self.lab.kubectl(&format!("get {APPLICATION} --output json")).output();
        let application: Value = serde_json::from_str(&application).unwrap();
        let hooks = hooks(&self.render(), &["pre-delete"]);
        let keeps = items(&application["spec"]["syncPolicy"]["syncOptions"]).contains(&json!("Delete=false"));
        if !keeps && finalizers(&application).iter().any(|it| it.starts_with(CASCADE)) {
            waves(&[self.tracked.take(), hooks.clone()].concat()).iter().rev().for_each(|wave| self.remove(wave));
        }
        self.remove_succeeded(&hooks);
        let release = json!({"metadata": {"finalizers": null}});
        self.lab.kubectl(&format!("patch {APPLICATION} --type merge --patch '{release}'")).ok();
    }
}

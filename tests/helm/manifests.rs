//! Operators that are shipped as plain manifests: the kustomize recipe, and applying again after a teardown.

use std::{collections::BTreeSet, fs, path::PathBuf};

use serde_json::Value;

use crate::{
    gitops::await_success,
    harness::{Helm, Sandbox, bookend, eventually, eventually_eq, finalizers, get, list, name, shell},
};

/// `examples/kustomize`, with a user's Network in another namespace.
struct Recipe {
    lab: Sandbox,
    folder: PathBuf,
    namespace: String,
    before: BTreeSet<String>,
}

impl Recipe {
    fn new() -> Self {
        let lab = Sandbox::new(Helm::V4);
        lab.bookend_chart();
        let (folder, namespace) = (lab.copy("examples/kustomize").0, format!("{}-system", lab.id));
        let recipe = Self { before: lab.inventory(), lab, folder, namespace };
        for file in ["README.md", "config/default/kustomization.yaml"] {
            recipe.edit(file, "acme-system", &recipe.namespace);
        }
        recipe.follow("Generate the manifests");
        recipe
    }

    fn edit(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.folder.join(file)).unwrap();
        assert!(text.contains(old), "{file} has no {old}");
        fs::write(self.folder.join(file), text.replace(old, new)).unwrap();
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        shell(&format!("set -e; cd {}; {script}", self.folder.display())).ok()
    }

    /// Runs the commands under that heading of the README, as they stand there.
    #[track_caller]
    fn follow(&self, heading: &str) -> String {
        let readme = fs::read_to_string(self.folder.join("README.md")).unwrap();
        let section = readme.split_once(&format!("## {heading}\n")).unwrap().1;
        self.run(section.split("```").nth(1).unwrap().trim_start_matches("sh\n"))
    }

    fn network(&self, namespace: &str, name: &str) -> Value {
        get(&self.lab.localize("networks.acme.io"), namespace, name)
    }

    /// Waits for the default, and for the sidecar to take up a new Network of a user's.
    fn assert_at_work(&self, network: &str) {
        eventually("the install", || {
            list("jobs.batch", &self.namespace).iter().all(|job| job["status"]["succeeded"] == 1)
        });
        assert!(self.network(&self.namespace, "default").is_object());
        let metadata = format!("{{name: {network}, finalizers: [acme.io/cleanup]}}");
        self.lab.apply(&format!("{{apiVersion: acme.io/v1, kind: Network, metadata: {metadata}}}"));
        let expected = ["acme.io/cleanup", "acme.io/routes"].map(|finalizer| self.lab.localize(finalizer));
        eventually_eq("the sidecar's finalizer", expected, || finalizers(&self.network(&self.lab.id, network)));
    }

    fn assert_only_users_networks_are_left(&self, besides: &[&str]) {
        let namespace = format!("namespaces//{}", self.namespace);
        let staying =
            ["customresourcedefinitions.", "/mine-", &namespace, "-system/kube-root-ca", "serviceaccounts/NS/default"];
        let staying: Vec<_> = staying.iter().chain(besides).map(|it| it.replace("NS", &self.namespace)).collect();
        self.lab.assert_inventory(&self.before, &staying.iter().map(String::as_str).collect::<Vec<_>>());
        assert!(self.lab.list("networks.acme.io").iter().all(|network| finalizers(network).is_empty()));
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_kustomize_recipe_installs_upgrades_comes_back_after_a_teardown_and_uninstalls() {
    let recipe = Recipe::new();
    recipe.follow("Install and upgrade");
    recipe.assert_at_work("mine-1");

    recipe.edit("config/bookend/plan.yaml", "defaults:\n", &recipe.lab.localize(SECOND_DEFAULT));
    recipe.follow("Generate the manifests");
    recipe.run("kustomize build config/bookend | kubectl apply --filename -");
    eventually("the new default", || recipe.network(&recipe.namespace, "second").is_object());

    for round in 2..4 {
        bookend(&format!("teardown --release acme --namespace {}", recipe.namespace), "").ok();
        assert_eq!(recipe.network(&recipe.namespace, "default"), Value::Null);
        assert_eq!(list("jobs.batch", &recipe.namespace).len(), 1, "the first version's Job is left");
        recipe.follow("Install and upgrade");
        recipe.assert_at_work(&format!("mine-{round}"));
    }

    recipe.follow("Uninstall");
    recipe.assert_only_users_networks_are_left(&[]);
}

const SECOND_DEFAULT: &str =
    "defaults:\n  - object: {apiVersion: acme.io/v1, kind: Network, metadata: {name: second}}\n";

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn without_a_teardown_the_recipes_sidecar_still_releases_the_finalizers() {
    let recipe = Recipe::new();
    recipe.follow("Install and upgrade");
    recipe.assert_at_work("mine-1");
    let kept = format!("bookend:{}:acme:kept", recipe.namespace);
    eventually("the kept access", || get("clusterrolebindings.rbac.authorization.k8s.io", "", &kept).is_object());
    recipe.run("kubectl delete --kustomize config/uninstall --timeout 2m");
    // With no teardown, the default and the parents' dependents stay.
    recipe.assert_only_users_networks_are_left(&[".test/NS/default", "/routes-"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_server_side_apply_with_the_hooks_left_in_comes_back_too_however_many_teardowns_ran() {
    let lab = Sandbox::new(Helm::V4);
    let values =
        lab.values("bookend: {plan: {defaults: [{object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}]}}");
    let (manifest, before) = (lab.helm(&format!("template op {} {values}", lab.host())).output(), lab.inventory());
    let teardown = || bookend(&format!("teardown --release op --namespace {}", lab.id), "").ok();
    for _ in 0..2 {
        lab.kubectl_with("apply --server-side --filename -", &manifest).ok();
        lab.list("jobs.batch").iter().for_each(|job| await_success(&lab, name(job)));
        assert!(lab.get("configmaps", "a").is_object());
        teardown();
        // The install must not take this for a teardown that was asked for after it.
        let suspended = lab.get("jobs.batch", "op-host-bookend-install")["metadata"]["creationTimestamp"].take();
        let suspended: jiff::Timestamp = suspended.as_str().unwrap().parse().unwrap();
        eventually("a later second", || jiff::Timestamp::now().duration_since(suspended).as_secs() >= 2);
        teardown();
        assert_eq!(lab.get("configmaps", "a"), Value::Null);
    }
    lab.kubectl_with("delete --filename -", &manifest).ok();
    lab.assert_inventory(&before, &[]);
}

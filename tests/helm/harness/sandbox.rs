//! A test's share of the cluster.

use std::{fs, ops::Deref, process::Command, thread};

use serde_json::{Value, json};

use super::{
    Helm, Outcome, Workspace, cleanup::clean_up, command::run, common, eventually, get, kubeconfig, list, path, yaml,
};

/// A [`Workspace`] whose namespace exists. Every namespace enforces restricted Pod Security.
pub struct Sandbox {
    workspace: Workspace,
}

impl Deref for Sandbox {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Sandbox {
    pub fn new(helm: Helm) -> Self {
        let sandbox = Self { workspace: Workspace::new(helm) };
        sandbox.create_namespace(sandbox.id.clone());
        sandbox
    }

    /// Creates one more namespace, and returns its name.
    pub fn namespace(&self, suffix: &str) -> String {
        self.create_namespace(format!("{}-{suffix}", self.id))
    }

    fn create_namespace(&self, name: String) -> String {
        let metadata = json!({"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let path = format!("{}/{name}?fieldManager=kubectl", path("namespaces", ""));
        let (code, body) = common::settled("PATCH", &path, "application/apply-patch+yaml", &namespace);
        assert!(matches!(code, 200 | 201), "the namespace {name}: {code} {body}");
        eventually("the namespace's own objects", || {
            get("serviceaccounts", &name, "default").is_object()
                && get("configmaps", &name, "kube-root-ca.crt").is_object()
        });
        name
    }

    /// Runs kubectl in the test's namespace, unless the arguments give another, with the test's
    /// group in place of the examples'.
    pub fn kubectl(&self, arguments: &str) -> Outcome {
        self.kubectl_with(arguments, "")
    }

    pub fn kubectl_with(&self, arguments: &str, input: &str) -> Outcome {
        let mut command = Command::new("kubectl");
        command.arg("--cache-dir").arg(self.dir.path().join("kube")).args(["--namespace", &self.id]);
        run(command, &self.localize(arguments), &self.localize(input))
    }

    /// For objects of several namespaces, which kubectl refuses beside `--namespace`. Those that name
    /// none go to the test's, as with a context that is set to it.
    pub fn kubectl_anywhere(&self, arguments: &str, input: &str) -> Outcome {
        let config = self.dir.path().join("kubeconfig");
        let mut content = yaml(&fs::read_to_string(kubeconfig()).unwrap());
        content["contexts"][0]["context"]["namespace"] = self.id.as_str().into();
        fs::write(&config, content.to_string()).unwrap();
        let mut command = Command::new("kubectl");
        command.arg("--cache-dir").arg(self.dir.path().join("kube")).arg("--kubeconfig").arg(config);
        run(command, arguments, input)
    }

    /// Applies YAML or JSON in the test's namespace.
    #[track_caller]
    pub fn apply(&self, manifest: &str) {
        self.apply_in(&self.id, manifest);
    }

    /// Tries again while a kind or a webhook that has just been installed does not answer yet.
    #[track_caller]
    pub fn apply_in(&self, namespace: &str, manifest: &str) {
        let arguments = format!("apply --server-side --validate=false --namespace {namespace} --filename -");
        eventually("the kind and its webhook", || {
            // Without the `---`, kubectl would take YAML that starts with a brace for JSON.
            let outcome = self.kubectl_with(&arguments, &format!("---\n{manifest}"));
            let early = ["failed calling webhook", "no matches for kind"].iter().any(|it| outcome.stderr.contains(it));
            if !early {
                outcome.ok();
            }
            !early
        });
    }

    /// The object in the test's namespace, or `null`.
    pub fn get(&self, resource: &str, name: &str) -> Value {
        get(&self.localize(resource), &self.id, name)
    }

    pub fn list(&self, resource: &str) -> Vec<Value> {
        list(&self.localize(resource), &self.id)
    }

    /// Waits for an Event with this reason on the object of that name.
    #[track_caller]
    pub fn await_event(&self, namespace: &str, object: &str, reason: &str) {
        eventually(&format!("the Event {reason} on {object}"), || {
            let events = list("events", namespace);
            events.iter().any(|event| event["involvedObject"]["name"] == object && event["reason"] == reason)
        });
    }

    fn print_state(&self) {
        let logs = "logs --selector app.kubernetes.io/name --all-containers --prefix --tail 40 --ignore-errors";
        for arguments in ["get jobs,pods", "get events --field-selector type=Warning,reason!=MissingClusterDNS", logs] {
            let Outcome { stdout, stderr, .. } = self.kubectl(arguments);
            eprintln!("--- kubectl {arguments}\n{stdout}{stderr}");
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_state();
        }
        clean_up(&self.id);
    }
}

//! The release `op` of a chart that each test writes anew for each version.

use std::{cell::Cell, fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::harness::{Chart, Helm, Outcome, Sandbox, eventually, get, shell, things};

pub const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
pub const USERS_THING: &str =
    "{apiVersion: acme.io/v1, kind: Thing, metadata: {name: users}, spec: {size: s, vault: precious}}";
pub const INVALID: &str = "{apiVersion: v1, kind: Service, metadata: {name: invalid}, spec: {ports: [{port: 70000}]}}";
pub const CLAIM: &str =
    "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}, storageClassName: ''}";
/// Helm fails on it once it has written the templates, and no check can know that.
pub const FAILING_HOOK: &str = "{apiVersion: acme.io/v1, kind: Unknown, metadata: {name: hook, annotations: \
    {helm.sh/hook: 'post-upgrade,post-install'}}}";

pub struct Op {
    pub lab: Sandbox,
    pub chart: Chart,
    version: Cell<u8>,
}

pub fn config_map(name: &str, data: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: '{data}'}}}}")
}

/// A workload with no pod.
pub fn workload(kind: &str, name: &str, app: &str, more: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{replicas: 0, {more}
          selector: {{matchLabels: {{app: {app} }} }}, template: {{metadata: {{labels: {{app: {app} }} }},
          spec: {{containers: [{{name: a, image: none}}]}} }} }} }}"
    )
}

impl Op {
    pub fn new(helm: Helm) -> Self {
        let lab = Sandbox::new(helm);
        Self { chart: Chart(lab.dir.path().join("op")), lab, version: Cell::new(0) }
    }

    /// Makes the next version of the chart, of just these files and templates.
    pub fn publish(&self, files: &[(&str, &str)], templates: &[&str]) -> &Self {
        let _ = fs::remove_dir_all(&self.chart.0);
        self.version.set(self.version.get() + 1);
        self.chart.write(
            "Chart.yaml",
            &format!("{{apiVersion: v2, name: {}, version: {}.0.0}}", self.lab.id, self.version.get()),
        );
        for (file, text) in files {
            self.chart.write(file, &self.lab.localize(text));
        }
        // Helm takes a document that begins with a brace for JSON.
        let templates: String = templates.iter().map(|text| format!("---\n# A template.\n{text}\n")).collect();
        self.chart.write("templates/all.yaml", &self.lab.localize(&templates));
        self
    }

    pub fn install(&self) {
        self.lab.helm(&format!("install op {}", self.chart)).ok();
    }

    /// The start of a shell command in which bookend and Helm keep to the test's folder.
    pub fn environment(&self) -> String {
        let home = self.lab.dir.path().join("helm").display().to_string();
        let helm = self.lab.helm.program();
        format!("export HELM_BIN={helm} HELM_CACHE_HOME={home} HELM_CONFIG_HOME={home} HELM_DATA_HOME={home};")
    }

    pub fn shell(&self, line: &str) -> Outcome {
        shell(&format!("{} {}", self.environment(), self.lab.localize(line)))
    }

    pub fn upgrade(&self, flags: &str) -> Outcome {
        self.shell(&format!("bookend upgrade op {} -n {} {flags}", self.chart, self.lab.id))
    }

    /// Returns the output of an upgrade that was refused with nothing changed, and that has `reasons` in this order.
    #[track_caller]
    pub fn is_refused(&self, flags: &str, reasons: &[&str]) -> String {
        let before = (self.revisions(), self.crd()["metadata"]["resourceVersion"].take());
        let outcome = self.upgrade(&format!("--yes {flags}"));
        let text = outcome.fails("refused");
        assert_eq!(outcome.code, Some(3), "{text}");
        let mut rest = text.as_str();
        for reason in reasons.iter().map(|reason| self.lab.localize(reason)) {
            rest = rest.split_once(&reason).unwrap_or_else(|| panic!("{reason} is not in its place in:\n{text}")).1;
        }
        assert_eq!(before, (self.revisions(), self.crd()["metadata"]["resourceVersion"].take()));
        text
    }

    /// Runs the commands that a refusal has printed.
    #[track_caller]
    pub fn follow(&self, refusal: &str) {
        let commands = refusal.lines().zip(refusal.lines().skip(1)).filter(|(line, _)| line.starts_with("To "));
        let commands: Vec<_> = commands.map(|(_, command)| command).collect();
        assert!(!commands.is_empty(), "{refusal}");
        commands.into_iter().for_each(|command| _ = self.shell(command).ok());
    }

    /// A Helm that runs `before` ahead of the real upgrade, and returns bookend's flag for it.
    pub fn helm_that_first(&self, before: &str) -> String {
        let path = self.lab.dir.path().join("wrapper");
        let helm = self.lab.helm.program();
        let script = format!(
            "#!/bin/sh\n[ \"$1\" = upgrade ] && [ \"$HELM_DRIVER\" != memory ] && {{ {before}; }}\nexec {helm} \"$@\"\n"
        );
        self.executable(&path, &self.lab.localize(&script));
        format!("--helm {}", path.display())
    }

    pub fn executable(&self, path: &std::path::Path, script: &str) {
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, script)).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The status of each revision, the first one first.
    pub fn revisions(&self) -> Vec<String> {
        let records = self.lab.list("secrets").into_iter().map(|mut secret| secret["metadata"]["labels"].take());
        records.filter(|it| it["name"] == "op").map(|it| it["status"].as_str().unwrap().to_owned()).collect()
    }

    pub fn things(&self, versions: &str) -> String {
        things(&self.lab.group, versions).to_string()
    }

    pub fn crd(&self) -> Value {
        get(CRDS, "", &self.lab.localize("things.acme.io"))
    }

    /// Such as `v1 *v2`, where the star marks the storage version.
    pub fn served(&self) -> String {
        let crd = self.crd();
        let served = crd["spec"]["versions"].as_array().unwrap().iter().filter(|it| it["served"] == true);
        let name =
            |it: &Value| format!("{}{}", if it["storage"] == true { "*" } else { "" }, it["name"].as_str().unwrap());
        served.map(name).collect::<Vec<_>>().join(" ")
    }

    pub fn thing(&self, version: &str, name: &str) -> Value {
        let path = format!("/apis/{}/{version}/namespaces/{}/things/{name}", self.lab.group, self.lab.id);
        let mut thing = Value::Null;
        eventually("the thing", || {
            let code;
            (code, thing) = crate::harness::request("GET", &path, "application/json", &Value::Null);
            code == 200
        });
        thing
    }

    #[track_caller]
    pub fn assert_users_thing_is_whole(&self, version: &str) {
        assert_eq!(self.thing(version, "users")["spec"], json!({"size": "s", "vault": "precious"}));
    }
}

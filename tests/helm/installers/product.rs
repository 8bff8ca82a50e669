//! The chart that every installer is given, in two versions, and what each must do to the cluster.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use crate::harness::{Chart, Sandbox, eventually_eq, finalizers, get, yaml};

/// `$$`, `$(...)` and `{{ }}` are each special to something on the way from the values to the pod.
const TEXT: &str = "$$ $(HOME) ${HOME} {{ .Values }}";

/// The host chart with an operator and its sidecar, to be released as `op`.
pub struct Product<'a> {
    pub lab: &'a Sandbox,
    pub chart: Chart,
    /// A namespace other than the release's, with an object that the operator holds.
    users: String,
    before: BTreeSet<String>,
}

impl<'a> Product<'a> {
    /// At version 1.
    pub fn new(lab: &'a Sandbox) -> Self {
        let (chart, users) = (lab.host(), lab.namespace("users"));
        lab.apply_in(&users, "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [acme.io/hold]}}");
        let product = Self { lab, chart, users, before: lab.inventory() };
        for name in ["legacy", "leftover"] {
            lab.kubectl(&format!("create configmap {name}")).ok();
        }
        product.publish(1);
        product
    }

    /// Makes the chart that version. The second changes a default, adds a cluster-scoped one, and
    /// has a prepare stage and one more teardown stage, each of which needs new rights.
    pub fn publish(&self, version: u8) {
        let delete = |name: &str| json!({"name": name, "delete": [{"resource": "configmaps", "names": [name]}]});
        let data = json!({"version": version.to_string(), "text": TEXT});
        let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data});
        let held = json!({"resource": "configmaps", "names": ["held"], "namespaces": [self.users]});
        let mut defaults = vec![json!({"object": settings, "update": "apply"})];
        let mut stages = vec![
            json!({"name": "operator", "stop": [{"resource": "deployments.apps", "names": ["op-host"]}]}),
            json!({"name": "held", "release": [held], "finalizers": ["acme.io/hold"]}),
            json!({"name": "defaults", "delete": [{"defaults": true}]}),
        ];
        let mut plan = json!({});
        if version == 2 {
            let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
                "metadata": {"name": self.lab.id}, "provisioner": "acme.io/csi"});
            defaults.push(json!({"object": class}));
            stages.push(delete("leftover"));
            plan["prepare"] = json!({"stages": [delete("legacy")]});
        }
        plan["defaults"] = defaults.into();
        plan["teardown"] = json!({"refuseIf": [{"resource": "configmaps", "names": ["veto"]}], "stages": stages});
        self.edit("values.yaml", |values| {
            (values["operator"]["enabled"], values["bookend"]["plan"]) = (true.into(), plan);
        });
        self.edit("Chart.yaml", |chart| chart["version"] = format!("{version}.0.0").into());
    }

    fn edit(&self, file: &str, change: impl FnOnce(&mut Value)) {
        let mut content = yaml(&fs::read_to_string(self.chart.0.join(file)).unwrap());
        change(&mut content);
        self.chart.write(file, &self.lab.localize(&content.to_string()));
    }

    fn held(&self) -> Vec<String> {
        finalizers(&get("configmaps", &self.users, "held"))
    }

    /// That version has done all its work, and nothing is torn down. It does not wait for bookend,
    /// since the installer has said that it is done.
    #[track_caller]
    pub fn assert_runs(&self, version: u8) {
        let (lab, is_upgraded) = (self.lab, version == 2);
        assert_eq!(lab.get("configmaps", "settings")["data"], json!({"version": version.to_string(), "text": TEXT}));
        assert_eq!(get("storageclasses.storage.k8s.io", "", &lab.id).is_object(), is_upgraded, "the new default");
        assert_eq!(lab.get("configmaps", "legacy").is_null(), is_upgraded, "the prepare stage");
        let plan = lab.get("configmaps", "op-host-bookend-plan")["data"]["plan.yaml"].to_string();
        assert_eq!(plan.contains("leftover"), is_upgraded, "{plan}");
        assert!(lab.get("configmaps", "leftover").is_object() && self.held().len() == 1, "a teardown has run");
        eventually_eq("the operator to roll out", json!([1, 1, 1]), || {
            let status = &lab.get("deployments.apps", "op-host")["status"];
            json!([status["replicas"], status["updatedReplicas"], status["readyReplicas"]])
        });
    }

    /// Version 2 has been torn down, and the cluster is as it was before version 1.
    #[track_caller]
    pub fn assert_gone(&self) {
        assert_eq!(self.held(), [""; 0], "the user's object was not released");
        self.lab.assert_inventory(&self.before, &[]);
    }

    /// Installs and upgrades with `deploy`, which is given the version.
    pub fn install_and_upgrade(&self, deploy: impl Fn(u8)) {
        for version in [1, 2] {
            self.publish(version);
            deploy(version);
            self.assert_runs(version);
        }
    }
}

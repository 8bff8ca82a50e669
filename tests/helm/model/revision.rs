//! One revision of the chart, and its values.

use serde_json::{Value, json};

use crate::harness::{Sandbox, yaml};

pub const FINALIZER: &str = "acme.test/cleanup";
/// The conversion webhook answers for as long as this ConfigMap is there.
pub const CONVERTER: &str = "converter";
/// The teardown fails for as long as this ConfigMap is there.
pub const BLOCKER: &str = "blocker";
const WEBHOOKS: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Schema {
    #[default]
    First,
    Wider,
    /// It adds v2, which renames a field, and a conversion webhook.
    Converted,
    /// It has the highest version, and lacks a field that users have.
    Narrower,
}

impl Schema {
    pub const ALL: [Self; 4] = [Self::First, Self::Wider, Self::Converted, Self::Narrower];

    pub fn versions(self) -> &'static str {
        match self {
            Self::First => "v1:size,vault",
            Self::Wider => "v1:size,vault,extra",
            Self::Converted => "v1:size,vault,extra v2:size,secret,extra",
            Self::Narrower => "v1:size,extra v2:size,extra",
        }
    }

    pub fn file(self) -> String {
        format!("definitions/{self:?}.json")
    }
}

/// Where an install or an upgrade fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// A guard refuses, in a plan whose teardown deletes what the guard protects.
    Guard,
    Prepare,
    Apply,
    Install,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Revision {
    pub schema: Schema,
    /// Whether `prepare` stops the operator and its agent, and disarms its webhook.
    pub pauses: bool,
    pub is_renamed: bool,
    /// An immutable field of a default.
    pub tier: u8,
    pub fault: Option<Fault>,
}

impl Revision {
    pub fn operator(self) -> &'static str {
        if self.is_renamed { "op-host-renamed" } else { "op-host" }
    }

    fn objects(self, id: &str) -> Vec<Value> {
        let mut objects = vec![
            format!(
                "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: {id}}},
                  webhooks: [{{name: idle.acme.test, failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1],
                    clientConfig: {{service: {{name: none, namespace: none}}}}}}]}}"
            ),
            // No node has this label, which spares the test a pod.
            "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}},
              template: {metadata: {labels: {app: agent}},
                spec: {nodeSelector: {acme.test/agent: wanted}, containers: [{name: agent, image: none}]}}}}"
                .into(),
        ];
        if self.schema == Schema::Converted {
            objects.push(format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {CONVERTER}}}}}"));
        }
        if self.fault == Some(Fault::Apply) {
            objects.push(
                "{apiVersion: v1, kind: Service, metadata: {name: invalid}, spec: {ports: [{port: 70000}]}}".into(),
            );
        }
        objects.iter().map(|text| yaml(text)).collect()
    }

    fn plan(self, lab: &Sandbox) -> Value {
        let things = json!([{"resource": format!("things.{}", lab.group), "all": true}]);
        let named = |resource: &str, names: &[&str]| json!({"resource": resource, "names": names});
        let operators = named("deployments.apps", &["op-host", "op-host-renamed"]);
        let pause = [
            json!({"name": "webhook", "disarm": [named(WEBHOOKS, &[&lab.id])]}),
            json!({"name": "workloads", "stop": [operators, named("daemonsets.apps", &["agent"])]}),
        ];
        let wait = |name: &str| json!({"name": "wait", "timeout": "1s", "wait": [named("configmaps", &[name])]});
        let fail_at = |fault| (self.fault == Some(fault)).then(|| wait("kube-root-ca.crt"));
        let migrate = json!({"name": "storage", "migrate": [{"resource": things[0]["resource"]}]});
        let prepare = pause.iter().filter(|_| self.pauses).cloned().chain(fail_at(Fault::Prepare));
        let install = (self.schema == Schema::Converted).then_some(migrate).into_iter().chain(fail_at(Fault::Install));
        let is_guarded = self.fault == Some(Fault::Guard);
        let teardown = pause.iter().cloned().chain([wait(BLOCKER)]);
        let teardown = teardown.chain([json!({"name": "finalizers", "release": things, "finalizers": [FINALIZER]})]);
        let class = json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": lab.id},
            "provisioner": "acme.test/csi", "parameters": {"tier": self.tier.to_string()},
        });
        json!({
            "prepare": {"refuseIf": if is_guarded { things.clone() } else { json!([]) }, "stages": Value::from_iter(prepare)},
            "defaults": [{"object": class, "update": "replace"}],
            "install": {"stages": Value::from_iter(install)},
            "teardown": {"stages": Value::from_iter(teardown
                .chain(is_guarded.then(|| json!({"name": "things", "delete": things})))
                .chain([json!({"name": "class", "delete": [{"defaults": true}]})]))},
        })
    }

    /// Helm's flag for them.
    pub fn values(self, lab: &Sandbox) -> String {
        let crds = json!({"files": [self.schema.file()], "version": format!("{}.0.0", self.schema as u8 + 1)});
        let operator = json!({"enabled": true, "suffix": self.operator().trim_start_matches("op-host")});
        let bookend = json!({"crds": crds, "plan": self.plan(lab)});
        lab.values(&json!({"operator": operator, "objects": self.objects(&lab.id), "bookend": bookend}).to_string())
    }
}

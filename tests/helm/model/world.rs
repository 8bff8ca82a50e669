//! A release, users' objects and an operator that keeps writing, with what has to hold of them.

use std::{
    collections::BTreeSet,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::revision::{BLOCKER, CONVERTER, FINALIZER, Fault, Revision, Schema};
use crate::harness::{
    Chart, Conversion, Helm, Outcome, Sandbox, Server, bookend, eventually, eventually_eq, finalizers, get, name, path,
    request, things,
};

const MERGE: &str = "application/merge-patch+json";

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Installs or upgrades, and with the flag has Helm undo a failure.
    Upgrade(Revision, bool),
    /// To the revision that was deployed this many deployments ago.
    Rollback(usize),
    /// An uninstall that fails, and the rollback that it prints.
    FailedUninstall,
}

pub struct World {
    lab: Sandbox,
    chart: Chart,
    before: BTreeSet<String>,
    /// What the API server has taken of the users' object.
    spec: Value,
    /// The revisions that were deployed, by their numbers.
    deployed: Vec<(u64, Revision)>,
    is_installed: bool,
    has_failed: bool,
    /// Whether the user runs bookend's own commands, and not Helm's.
    pub uses_bookend: bool,
    _converter: Server,
    /// The operator writes until this is dropped.
    _operator: Sender<()>,
}

fn thing(lab: &Sandbox, version: &str) -> String {
    format!("/apis/{}/{version}/namespaces/{}/things/users", lab.group, lab.id)
}

fn touch(path: &str) -> (u16, Value) {
    let patch = json!({"metadata": {"annotations": {"seen": fastrand::u32(..).to_string()}}});
    request("PATCH", &format!("{path}?fieldManager=operator"), MERGE, &patch)
}

impl World {
    /// The CRD and the users' object are there already, as an earlier installation would leave them.
    pub fn new(helm: Helm) -> Self {
        let lab = Sandbox::new(helm);
        let (chart, config_map) = (lab.host(), format!("{}/{CONVERTER}", path("configmaps", &lab.id)));
        let is_up = move || request("GET", &config_map, "application/json", &Value::Null).0 == 200;
        let converter = Server::converter(move || if is_up() { Conversion::Renames } else { Conversion::Down });
        for schema in Schema::ALL {
            let mut crd = things(&lab.group, schema.versions());
            if schema == Schema::Converted {
                crd["spec"]["conversion"] = converter.conversion();
            }
            chart.write(&schema.file(), &crd.to_string());
        }
        lab.apply(&things(&lab.group, Schema::First.versions()).to_string());
        let (spec, metadata) =
            (json!({"size": "s", "vault": "precious"}), json!({"name": "users", "finalizers": [FINALIZER]}));
        lab.apply(
            &json!({"apiVersion": "acme.io/v1", "kind": "Thing", "metadata": metadata, "spec": spec}).to_string(),
        );
        let ((operator, stop), path) = (mpsc::channel(), thing(&lab, "v1"));
        thread::spawn(move || {
            while stop.recv_timeout(Duration::from_millis(300)) == Err(RecvTimeoutError::Timeout) {
                touch(&path);
            }
        });
        let (before, deployed) = (lab.inventory(), Vec::new());
        Self {
            lab,
            chart,
            before,
            spec,
            deployed,
            is_installed: false,
            has_failed: false,
            uses_bookend: false,
            _converter: converter,
            _operator: operator,
        }
    }

    /// The number and the status of Helm's latest revision.
    fn latest(&self) -> Option<(u64, String)> {
        let records = self.lab.list("secrets").into_iter().map(|mut secret| secret["metadata"]["labels"].take());
        records.filter_map(|it| Some((it["version"].as_str()?.parse().ok()?, it["status"].as_str()?.to_owned()))).max()
    }

    pub fn run(&mut self, step: Step) -> &mut Self {
        eprintln!("{} on {:?}: {step:?}", self.lab.id, self.lab.helm);
        let expected = match step {
            Step::Upgrade(revision, is_atomic) => self.upgrade(revision, is_atomic),
            Step::Rollback(ago) => {
                let Some(&(number, revision)) = self.deployed.iter().rev().take(ago + 1).next_back() else {
                    return self;
                };
                self.roll_back(number);
                Some(revision)
            }
            Step::FailedUninstall => {
                let Some(&(number, revision)) = self.deployed.last() else { return self };
                self.lab.kubectl(&format!("create configmap {BLOCKER}")).ok();
                self.try_to_uninstall().fails(BLOCKER);
                self.lab.kubectl(&format!("delete configmap {BLOCKER}")).ok();
                self.roll_back(number);
                Some(revision)
            }
        };
        let latest = self.latest();
        self.is_installed = latest.is_some();
        if let Some(revision) = expected {
            let (number, status) = latest.unwrap();
            assert_eq!(status, "deployed");
            self.deployed.push((number, revision));
            self.assert_works(revision);
        }
        // A first install that Helm has undone was torn down, if it got that far.
        self.assert_nothing_is_lost(self.is_installed);
        if !self.is_installed {
            request("PATCH", &thing(&self.lab, "v1"), MERGE, &json!({"metadata": {"finalizers": [FINALIZER]}}));
        }
        self
    }

    fn roll_back(&self, number: u64) {
        let attempt = || self.lab.helm(&format!("rollback op {number} --wait"));
        let first = attempt();
        if self.needs_a_second_try(&first) { attempt() } else { first }.ok();
    }

    /// Helm 3 cannot go back to an object that is there, and that the latest revision does not render.
    fn needs_a_second_try(&self, rollback: &Outcome) -> bool {
        self.lab.helm == Helm::V3 && rollback.stderr.contains("with the name")
    }

    /// Returns the revision that has to be deployed now.
    fn upgrade(&mut self, revision: Revision, is_atomic: bool) -> Option<Revision> {
        let (lab, last) = (&self.lab, self.deployed.last().copied());
        let was_working = last.zip(self.latest()).is_some_and(|((number, _), (latest, _))| number == latest);
        // With no revision to go back to, Helm cannot undo a failed upgrade.
        let is_atomic = is_atomic && (last.is_some() || !self.is_installed);
        let flag = if is_atomic { lab.helm.atomic() } else { "--wait" };
        let (chart, flags, before) = (&self.chart, format!("--install {} {flag}", revision.values(lab)), self.latest());
        let outcome = if self.uses_bookend {
            bookend(&format!("upgrade op {chart} -n {} --helm {} --yes -- {flags}", lab.id, lab.helm.program()), "")
        } else {
            lab.helm(&format!("upgrade op {chart} {flags}"))
        };
        let (reason, is_early) = match (revision.fault, revision.schema) {
            (Some(Fault::Guard), _) => ("refuses", true),
            (_, Schema::Narrower) => ("would lose spec.", true),
            (Some(Fault::Prepare), _) => ("kube-root-ca.crt", true),
            (Some(Fault::Apply), _) => ("70000", false),
            (Some(Fault::Install), _) => ("kube-root-ca.crt", false),
            (None, _) => return Some(revision).inspect(|_| _ = outcome.ok()),
        };
        let output = outcome.fails(reason);
        let is_foreseeable =
            matches!(revision.fault, Some(Fault::Guard | Fault::Apply)) || revision.schema == Schema::Narrower;
        if self.uses_bookend && is_foreseeable {
            assert_eq!((outcome.code, self.latest()), (Some(3), before), "{output}");
            last.filter(|_| was_working).into_iter().for_each(|(_, revision)| self.assert_works(revision));
            return None;
        }
        if let Some((number, _)) = last.filter(|_| self.needs_a_second_try(&outcome)) {
            self.roll_back(number);
        }
        self.has_failed = true;
        let last = last.map(|(_, revision)| revision);
        last.filter(|_| is_early && was_working).into_iter().for_each(|revision| self.assert_works(revision));
        last.filter(|_| is_atomic)
    }

    fn assert_works(&self, revision: Revision) {
        let lab = &self.lab;
        let webhooks = get("validatingwebhookconfigurations.admissionregistration.k8s.io", "", &lab.id);
        assert_eq!(webhooks["webhooks"][0]["failurePolicy"], "Fail");
        assert_eq!(lab.get("deployments.apps", revision.operator())["spec"]["replicas"], 1);
        let agent = lab.get("daemonsets.apps", "agent");
        assert_eq!(agent["spec"]["template"]["spec"]["nodeSelector"], json!({"acme.test/agent": "wanted"}));
        assert_eq!(get("storageclasses.storage.k8s.io", "", &lab.id)["parameters"]["tier"], revision.tier.to_string());
        // Clients that ask for no version, such as the garbage collector, use the preferred one.
        eventually_eq("a write through the preferred version", 200, || {
            let (_, group) = request("GET", &format!("/apis/{}", lab.group), "application/json", &Value::Null);
            touch(&thing(lab, group["preferredVersion"]["version"].as_str().unwrap())).0
        });
        let handover = format!("bookend:{}:op-host:handover", lab.id);
        assert!(get("clusterroles.rbac.authorization.k8s.io", "", &handover).is_null());
        assert!(lab.get("roles.rbac.authorization.k8s.io", &handover).is_null());
    }

    fn assert_nothing_is_lost(&mut self, has_finalizer: bool) {
        // An operator's pod that is on its way out may yet do harm.
        eventually("the end of the old pods", || {
            self.lab.list("pods").iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        });
        let (path, mut written) = (thing(&self.lab, "v1"), Value::Null);
        eventually_eq("a write to the users' object", 200, || {
            let code;
            (code, written) = touch(&path);
            code
        });
        assert_eq!(written["spec"], self.spec);
        assert!(!has_finalizer || finalizers(&written) == [FINALIZER]);
        // The users take up a field as soon as it is there.
        let (code, mut answer) = request("PATCH", &path, MERGE, &json!({"spec": {"extra": "theirs"}}));
        assert_eq!(code, 200, "{answer}");
        self.spec = answer["spec"].take();
    }

    fn try_to_uninstall(&self) -> Outcome {
        let lab = &self.lab;
        if self.uses_bookend {
            bookend(&format!("uninstall op --namespace {} --helm {} --yes", lab.id, lab.helm.program()), "")
        } else {
            lab.helm("uninstall op")
        }
    }

    pub fn uninstall(&mut self) {
        eprintln!("{} on {:?}: uninstall", self.lab.id, self.lab.helm);
        let lab = &self.lab;
        if self.is_installed {
            self.try_to_uninstall().ok();
        }
        if self.has_failed && !(self.uses_bookend && self.is_installed) {
            // Helm forgets what only a failed revision, or only the one before it, has among its templates.
            let is_helms = |it: &Value| it["metadata"]["annotations"]["meta.helm.sh/release-name"].is_string();
            for resource in ["deployments.apps", "configmaps"] {
                for object in lab.list(resource).iter().filter(|it| is_helms(it) && !name(it).contains("bookend")) {
                    lab.kubectl(&format!("delete {resource} {} --ignore-not-found", name(object))).ok();
                }
            }
        }
        // The CRD stays, and may convert, until the next installation brings the webhook back.
        lab.kubectl(&format!("create configmap {CONVERTER}")).ok();
        self.assert_nothing_is_lost(false);
        let lab = &self.lab;
        lab.assert_inventory(&self.before, &[&format!("/{CONVERTER}")]);
        let (_, left) = touch(&thing(lab, "v1"));
        assert!(self.deployed.is_empty() || finalizers(&left).is_empty());
        request("PATCH", &thing(lab, "v1"), MERGE, &json!({"metadata": {"finalizers": null}}));
        lab.kubectl("delete crd things.acme.io").ok();
    }
}

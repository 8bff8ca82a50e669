//! `bookend test`, on a chart with no pods, for whose operator the tests act. Its verdict is about the whole
//! cluster, so each test has that to itself. `tests/helm/recipes.rs` runs it on charts with plans.

use std::{fs, process::Command};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use self::gate::Gate;
use crate::harness::{Process, Run, Sandbox, Webhook, eventually, lab_dir};

#[path = "../common/gate.rs"]
mod gate;

const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.$GROUP}
spec:
  group: $GROUP
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}
";
const ROLE: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-fixed}}";
const THING: &str = "{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: sample}, size: 1}";
const CRDS: &str = "customresourcedefinitions/things.$GROUP";

struct Bench {
    lab: Sandbox,
    folder: TempDir,
    gate: Gate,
}

impl Bench {
    /// The chart has a ClusterRole with a fixed name, and its CRD in the folder `crds`.
    fn new(helm: &str, crds: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let bench = Self { lab: Sandbox::exclusive(), gate: Gate::new(folder.path(), helm), folder };
        bench.chart("chart", crds, CRD);
        bench.write("samples/thing.yaml", THING);
        bench.lab.remove_afterwards(CRDS);
        bench
    }

    fn chart(&self, folder: &str, crds: &str, crd: &str) {
        self.write(&format!("{folder}/Chart.yaml"), "apiVersion: v2\nname: things\nversion: 1.0.0\n");
        self.write(&format!("{folder}/templates/role.yaml"), ROLE);
        self.write(&format!("{folder}/{crds}/crd.yaml"), crd);
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.folder.path().join(file);
        let text =
            if file.ends_with(".yaml") && text.starts_with('{') { format!("# A test's.\n{text}") } else { text.into() };
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, self.lab.fill(&text))).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap()
    }

    /// Other tests' namespaces are left out, since their leftovers may still be changing.
    fn start(&self, flags: &str) -> Process {
        let others = self.lab.names("namespaces").into_iter().filter(|it| !it.starts_with(&self.lab.namespace));
        let others = others.filter(|name| name.starts_with('t')).map(|name| format!("namespace: {name}\n"));
        self.write("others", &others.collect::<String>());
        let line = format!("test chart --samples samples --yes --settle 0s --ignore-file others {flags}");
        let mut bookend = self.lab.bookend(&line, "").env("PATH", std::env::var("PATH").unwrap());
        bookend.command.current_dir(&self.folder).env("HELM_BIN", self.gate.helm());
        bookend.spawn()
    }

    /// Runs `meanwhile` before the upgrade, with the release's namespace.
    fn run(&self, flags: &str, meanwhile: impl FnOnce(&str)) -> Run {
        let mut process = self.start(flags);
        let started = process.wait_for("stepStarted").output();
        let started: Value = serde_json::from_str(started.lines().next().unwrap()).unwrap();
        self.gate.pass_after(|| !process.is_running(), || meanwhile(started["namespace"].as_str().unwrap()));
        process.finish()
    }

    fn write_as(&self, manager: &str, object: &str) {
        let (code, body) = self.lab.try_apply(&self.lab.yaml(object), &format!("fieldManager={manager}"));
        assert!(code < 300, "{body}");
    }

    #[track_caller]
    fn assert_gone(&self, run: &Run, more: &[&str]) {
        let namespace = format!("namespaces/{}", run.events("started")[0]["namespace"].as_str().unwrap());
        for address in [&namespace, "clusterroles/$NS-fixed"].iter().chain(more) {
            assert!(!self.lab.exists(address), "{address} is left:\n{}", run.output);
        }
    }
}

/// The steps that did not pass, as `STEP VERDICT`.
fn unpassed(run: &Run) -> Vec<String> {
    let steps = run.events("step").into_iter().filter(|step| step["verdict"] != "passed");
    steps.map(|it| format!("{} {}", it["step"], it["verdict"]).replace('"', "")).collect()
}

fn failures(run: &Run) -> Vec<String> {
    let found = run.events("difference").into_iter().filter(|it| it["verdict"] != "kept");
    found.map(|it| format!("{} {}", it["verdict"], it["object"]["name"]).replace('"', "")).collect()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_chart_fails_for_what_it_leaves_and_the_clean_up_takes_that_and_nothing_of_others() {
    let bench = Bench::new("helm3", "crds");
    let lab = &bench.lab;
    bench.write("samples/team.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: $NS-team}}");
    bench.write("samples/class.yaml", &ROLE.replace("fixed", "sample"));
    bench.write("accepted", "\u{feff}# It is renewed.\r\nsecrets/accepted\r\n");
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}");
    lab.remove_afterwards("clusterroles/$NS-theirs");

    let run = bench.run("--ignore-file accepted --junit report.xml", |own| {
        let secret =
            |name| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, namespace: {own}}}, type: a}}");
        let operator = |object: &str| bench.write_as("$NS-operator", object);
        operator(&secret("leak"));
        operator(&secret("accepted"));
        operator(&THING.replace("sample}, size: 1", &format!("sample, namespace: {own}, finalizers: [$GROUP/f]}}")));
        operator(&ROLE.replace("fixed", "operators, labels: {a: b}"));
        operator("{apiVersion: v1, kind: ConfigMap, metadata: {name: old, labels: {$GROUP/seen: a}}}");
        bench.write_as("kubectl", &secret("by-a-hook"));
        bench.write_as("kubectl", &ROLE.replace("fixed", &format!("theirs, labels: {{for: {own}}}")));
        bench.write_as("kubectl", "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {a: b}}");
    });
    assert_eq!(unpassed(run.exits(1)), ["verify failed"], "{}", run.output);
    let role = lab.fill("leaked $NS-operators");
    assert_eq!(failures(&run), [&role, "leaked old", "leaked by-a-hook", "leaked leak", "stuck sample"]);
    bench.assert_gone(&run, &[CRDS, "namespaces/$NS-team", "clusterroles/$NS-sample", "clusterroles/$NS-operators"]);
    assert!(lab.exists("clusterroles/$NS-theirs") && lab.exists("configmaps/theirs"));
    assert_eq!(lab.metadata("configmaps/old", "labels"), Value::Null);
    let report = bench.read("report.xml");
    assert!(report.contains(r#"tests="8" failures="1""#) && report.contains("secrets/leak in "), "{report}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_someone_has_is_refused_and_a_crd_that_gets_anothers_object_is_left() {
    let bench = Bench::new("helm", "templates");
    let lab = &bench.lab;
    let hook = ROLE.replace("fixed", "hook, annotations: {helm.sh/hook: pre-delete}");
    bench.write("chart/templates/hook.yaml", &hook);
    bench.write("samples/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: $NS}}");
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}");
    lab.apply(&hook);
    let refused = bench.start("").finish();
    let names = refused.exits(3).events("problem").into_iter().map(|it| it["object"]["name"].clone());
    assert_eq!(names.collect::<Vec<_>>(), [&lab.fill("$NS-hook"), "old"]);
    assert_eq!(refused.summary()["changed"], json!({}));
    lab.delete("clusterroles/$NS-hook");
    lab.delete("configmaps/old");

    let run = bench.run("", |_| bench.write_as("curl", &THING.replace("sample", "theirs")));
    assert_eq!(unpassed(run.exits(1)), ["uninstall failed", "verify skipped", "reinstall skipped", "clean-up failed"]);
    run.says("the uninstall would delete it").says(&lab.fill("left: it holds things.$GROUP/theirs in $NS"));
    bench.assert_gone(&run, &["configmaps/old"]);
    assert_eq!(lab.metadata("things.$GROUP/theirs", "deletionTimestamp"), Value::Null);
    assert_ne!(run.events("started")[0]["plan"], refused.events("started")[0]["plan"]);
    bench.start("").finish().exits(3).says("belongs to the Helm release");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_sample_waits_for_its_webhook_and_ctrl_c_leaves_nothing() {
    let bench = Bench::new("helm", "crds");
    let webhook = Webhook::dead(&bench.lab);
    bench.write("samples/a.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: $NS}}");
    bench.write("samples/z.yaml", "{apiVersion: $GROUP/v1, kind: Never, metadata: {name: z}}");
    let process = bench.start("");
    process.wait_for("this to pass: could not create secrets/a");
    webhook.set_up(true);
    eventually(|| bench.lab.exists("secrets/a"));
    process.signal(Signal::INT);
    let run = process.finish();
    assert_eq!(unpassed(run.exits(1).says("interrupted"))[..2], ["samples failed", "upgrade skipped"]);
    bench.assert_gone(&run, &[CRDS, "secrets/a"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_second_install_fails_if_a_webhook_that_was_left_keeps_the_samples_from_being_updated() {
    let bench = Bench::new("helm", "crds");
    let run = bench.run("", |own| {
        let webhook = format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: $NS}},
              webhooks: [{{name: check.acme.test, admissionReviewVersions: [v1], sideEffects: None,
                clientConfig: {{service: {{namespace: {own}, name: hook}}}},
                rules: [{{apiGroups: [$GROUP], apiVersions: [v1], resources: [things], operations: [UPDATE]}}]}}]}}"
        );
        bench.write_as("$NS-operator", &webhook);
    });
    assert_eq!(unpassed(run.exits(1).says("failed calling webhook")), ["verify failed", "reinstall failed"]);
    bench.assert_gone(&run, &[CRDS, "validatingwebhookconfigurations/$NS"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_hook_of_the_upgrade_replaces_nothing_older_and_a_hangup_leaves_only_the_crd_of_a_later_release() {
    let bench = Bench::new("helm3", "crds");
    let lab = &bench.lab;
    let old = "{apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: $NS}}";
    let hook = old.replace("$NS", "$NS, annotations: {helm.sh/hook: pre-upgrade}");
    bench.write("chart/templates/hook.yaml", &format!("#\n{{{{ if .Release.IsUpgrade }}}}\n{hook}\n{{{{ end }}}}"));
    bench.write("gate/open", "");
    let uid = lab.apply(old)["metadata"]["uid"].take();
    assert_eq!(unpassed(bench.start("").finish().exits(1).says("is there already"))[0], "upgrade failed");
    assert_eq!(lab.metadata("configmaps/old", "uid"), uid);

    bench.write("samples/z.yaml", "{apiVersion: $GROUP/v1, kind: Never, metadata: {name: z}}");
    bench.write("later/Chart.yaml", "apiVersion: v2\nname: things\nversion: 1.0.0\n");
    bench.write("later/crds/crd.yaml", CRD);
    let process = bench.start("");
    process.wait_for(r#""step":"samples""#);
    let mut helm = Command::new("helm3");
    helm.current_dir(&bench.folder).env("KUBECONFIG", lab_dir().join("kubeconfig"));
    assert!(helm.args(["install", "later", "./later", "-n", &lab.namespace]).output().unwrap().status.success());
    process.signal(Signal::HUP);
    let run = process.finish();
    run.exits(1).says(&lab.fill("the release $NS/later has it too"));
    bench.assert_gone(&run, &[]);
    assert!(lab.exists(CRDS));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn as_a_helm_plugin_it_fails_an_upgrade_that_would_lose_a_samples_field() {
    let bench = Bench::new("helm3", "crds");
    bench.chart("earlier", "crds", CRD);
    bench.chart("chart", "crds", &CRD.replace("size", "weight"));
    bench.write(
        "plugins/bookend/plugin.yaml",
        "name: bookend\nplatformCommand: [{command: $HELM_PLUGIN_DIR/helm-bookend}]",
    );
    let home = bench.folder.path();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_bookend"), home.join("plugins/bookend/helm-bookend")).unwrap();
    let mut helm = Command::new("helm3");
    helm.current_dir(home).env("HELM_PLUGINS", home.join("plugins")).env("KUBECONFIG", "/nonexistent");
    helm.args("bookend test chart --from earlier --samples samples --yes --settle 0s -o json --kubeconfig".split(' '));
    let output = helm.arg(lab_dir().join("kubeconfig")).output().unwrap();
    let run =
        Run { code: output.status.code(), output: String::from_utf8([output.stdout, output.stderr].concat()).unwrap() };
    assert_eq!(unpassed(run.exits(1).says("size"))[0], "upgrade failed");
    bench.assert_gone(&run, &[CRDS]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_chart_that_loses_its_samples_is_mended_by_a_draft_and_passes_under_other_names() {
    let bench = Bench::new("helm", "templates");
    let run = bench.run("--draft --image localhost/bookend:test", |_| {});
    assert_eq!(unpassed(run.exits(0).says("not yet tested")), ["verify tolerated"]);
    assert_eq!(failures(&run), ["lost sample"]);
    assert!(!run.events("edit").is_empty(), "{}", run.output);
    bench.assert_gone(&run, &[CRDS]);

    let again = bench.start("").finish();
    assert_eq!(unpassed(again.exits(0)), [""; 0]);
    for name in ["plan", "namespace"] {
        assert_ne!(again.events("started")[0][name], run.events("started")[0][name]);
    }
    bench.assert_gone(&again, &[CRDS]);
}

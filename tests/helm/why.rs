//! `why --release`, on releases that real Helm has left pending, failed or uninstalling.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use serde_json::{Value, json};

use crate::{
    draft::trial::Trial,
    harness::{Chart, Helm, Sandbox, Workspace, bookend, eventually, get, items, shell, yaml},
};

on_both_helms!(
    a_pending_install_and_a_failed_uninstall_are_traced_to_their_hooks,
    a_refusal_by_bookend_is_shown_with_its_report_and_its_ways_forward,
    a_failed_upgrade_is_traced_to_a_pod_that_does_not_start_and_the_rollback_works,
    with_no_hook_to_blame_the_objects_that_helm_waits_for_are_explained,
    a_release_that_is_stored_in_another_namespace_is_found_from_both_and_its_commands_work,
    a_kind_or_a_version_that_is_no_longer_served_is_named_and_the_one_command_works,
);
on_helm3!(a_teardown_hook_that_cannot_pull_its_image_leads_to_the_command_that_needs_none);
on_helm4!(a_dead_operator_and_then_an_interrupted_uninstall_lead_to_the_command_that_frees_its_objects);

/// The JSON events of one run.
struct Answer(Vec<Value>);

impl Answer {
    fn finding(&self, cause: &str) -> &Value {
        self.0.iter().find(|event| event["cause"] == cause).unwrap_or(&Value::Null)
    }

    /// Returns the command of the way forward whose purpose contains `to`.
    #[track_caller]
    fn way(&self, to: &str) -> &str {
        let ways = items(&self.0.last().unwrap()["next"]);
        let way = ways.iter().find(|way| way["to"].as_str().unwrap().contains(to));
        way.unwrap_or_else(|| panic!("no way to {to} in {ways:?}"))["command"].as_str().unwrap()
    }
}

fn ask(question: &str) -> Answer {
    let output = bookend(&format!("why {question} -o json"), "").stdout;
    eprintln!("{output}");
    Answer(output.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

/// Asks until the finding with this cause says `text`.
#[track_caller]
fn await_answer(lab: &Workspace, release: &str, cause: &str, text: &str) -> Answer {
    await_answer_in(&lab.id, release, cause, text)
}

#[track_caller]
fn await_answer_in(namespace: &str, release: &str, cause: &str, text: &str) -> Answer {
    let mut answer = Answer(Vec::new());
    eventually(&format!("a {cause} that says {text}"), || {
        answer = ask(&format!("--release {release} -n {namespace}"));
        answer.finding(cause).to_string().contains(text)
    });
    answer
}

/// Runs a printed Helm command with the test's own Helm.
#[track_caller]
fn follow(lab: &Workspace, command: &str) {
    lab.helm(command.strip_prefix("helm ").unwrap()).ok();
}

/// A chart that knows nothing of bookend, and has just these objects.
fn chart(lab: &Workspace, objects: &[Value]) -> Chart {
    let chart = Chart(lab.dir.path().join("plain"));
    chart.write("Chart.yaml", "{apiVersion: v2, name: plain, version: 1.0.0}");
    chart.write("templates/all.yaml", &objects.iter().map(|object| format!("---\n{object:#}\n")).collect::<String>());
    chart
}

/// A pod template that meets restricted Pod Security and runs `script`.
fn pod(script: &str) -> Value {
    let mut pod = yaml(
        "{metadata: {labels: {app: plain}}, spec: {terminationGracePeriodSeconds: 1,
          securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}},
          containers: [{name: main, image: 'localhost/busybox:lab', imagePullPolicy: Never,
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}",
    );
    pod["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    pod
}

/// A hook Job, with `changes` merged into the spec of its pod.
fn hook(name: &str, event: &str, script: &str, changes: &str) -> Value {
    let mut template = pod(script);
    template["spec"]["restartPolicy"] = json!("Never");
    json_patch::merge(&mut template["spec"], &yaml(changes));
    let metadata = json!({"name": name, "annotations": {"helm.sh/hook": event}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"backoffLimit": 0, "template": template}})
}

fn with_deadline(mut job: Value) -> Value {
    job["spec"]["activeDeadlineSeconds"] = json!(1);
    job
}

fn a_pending_install_and_a_failed_uninstall_are_traced_to_their_hooks(helm: Helm) {
    let sandbox = Sandbox::new(helm);
    let lab: &Workspace = &sandbox;
    let setup = hook("setup", "pre-install", "true", "serviceAccountName: late");
    let chart =
        chart(lab, &[setup, hook("cleanup", "pre-delete", "seq 30; echo the database is locked; exit 3", "{}")]);
    bookend(&format!("why --release app -n {}", lab.id), "").fails("`bookend why -A` finds");

    thread::scope(|scope| {
        scope.spawn(|| lab.helm(&format!("install app {chart}")).ok());
        let answer = await_answer(lab, "app", "noPod", r#"serviceaccount \"late\" not found"#);
        sandbox.kubectl("create serviceaccount late").ok();
        assert_eq!(answer.finding("release")["status"], "pending-install");
        assert_eq!(answer.finding("hook")["message"], "pre-install hook Job setup has not finished");
        assert_eq!(answer.finding("noPod")["refusal"], "serviceAccount");
    });
    assert!(bookend(&format!("why --release app -n {}", lab.id), "").ok().contains("None is needed"));

    lab.helm("uninstall app").fails("cleanup");
    let answer = await_answer(lab, "app", "hookPod", "exit code 3");
    assert_eq!(
        (&answer.finding("release")["status"], &answer.finding("hook")["name"]),
        (&json!("uninstalling"), &json!("cleanup"))
    );
    let log = items(&answer.finding("hookPod")["details"]);
    assert_eq!((log.len(), log.last().unwrap()), (10, &json!("the database is locked")));
    follow(lab, answer.way("no hooks"));
    lab.helm("status app").fails("not found");
}

fn a_refusal_by_bookend_is_shown_with_its_report_and_its_ways_forward(helm: Helm) {
    let lab = Sandbox::new(helm);
    lab.kubectl("create configmap volume").ok();
    let values = lab.values(
        "bookend: {install: {enabled: false},
           plan: {teardown: {refuseIf: [{resource: configmaps, names: [volume], message: Detach it first}]}}}",
    );
    lab.helm(&format!("install op {} {values}", lab.host())).ok();
    lab.helm("uninstall op").fails("op-host-bookend-teardown");

    let answer = await_answer(&lab, "op", "hookPod", "Detach it first");
    assert!(answer.finding("hookPod")["details"][0].as_str().unwrap().starts_with("teardown: refused"));
    let text = bookend(&format!("why --release op -n {}", lab.id), "").ok();
    assert_eq!(text.matches("To try again:").count(), 1, "{text}");
    shell(answer.way("skip")).ok();
    follow(&lab, answer.way("try again"));
}

/// Moves the records of a release to the namespace of `storage`, as Flux keeps them.
fn store_in(lab: &Sandbox, release: &str, storage: &Sandbox) {
    let select = format!("secrets --selector owner=helm,name={release}");
    let records: Value = serde_json::from_str(&lab.kubectl(&format!("get {select} --output json")).output()).unwrap();
    for mut record in items(&records["items"]).to_vec() {
        record["metadata"] = json!({"name": record["metadata"]["name"], "labels": record["metadata"]["labels"]});
        storage.apply(&record.to_string());
    }
    lab.kubectl(&format!("delete {select}")).ok();
}

fn a_release_that_is_stored_in_another_namespace_is_found_from_both_and_its_commands_work(helm: Helm) {
    let (lab, flux) = (Sandbox::new(helm), Sandbox::new(helm));
    lab.kubectl("create configmap volume").ok();
    let values = lab.values(
        "bookend: {install: {enabled: false},
           plan: {teardown: {refuseIf: [{resource: configmaps, names: [volume], message: Detach it first}]}}}",
    );
    let chart = lab.host();
    let shipped = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shipped, namespace: '{{ .Release.Namespace }}'}}";
    chart.write("templates/shipped.yaml", shipped);
    lab.helm(&format!("install op {chart} {values}")).ok();
    store_in(&lab, "op", &flux);
    flux.helm("uninstall op").fails("op-host-bookend-teardown");

    let [answer, from_storage] = [&lab.id, &flux.id].map(|it| await_answer_in(it, "op", "hookPod", "Detach it first"));
    assert_eq!(answer.0.last().unwrap()["next"], from_storage.0.last().unwrap()["next"]);
    for release in [answer.finding("release"), from_storage.finding("release")] {
        assert_eq!((&release["namespace"], &release["storageNamespace"]), (&json!(lab.id), &json!(flux.id)));
        assert!(release["details"].to_string().contains("every object that names none"));
    }
    follow(&lab, answer.way("get the release back"));
    await_answer(&lab, "op", "release", "deployed");

    shell(answer.way("skip")).ok();
    follow(&lab, answer.way("try again"));
    flux.helm("status op").fails("not found");
    lab.kubectl("get configmap shipped").fails("not found");
}

fn a_failed_upgrade_is_traced_to_a_pod_that_does_not_start_and_the_rollback_works(helm: Helm) {
    let lab = Sandbox::new(helm);
    let upgrade = |hook| lab.helm(&format!("upgrade app {} --timeout 1s", chart(&lab, &[hook]))).fails("pre-upgrade");
    lab.helm(&format!("install app {}", chart(&lab, &[]))).ok();

    upgrade(hook("nowhere", "pre-upgrade", "true", "nodeSelector: {disk: none}"));
    assert_eq!(
        await_answer(&lab, "app", "hookPod", "node affinity/selector").finding("hookPod")["state"],
        "unschedulable"
    );

    let mut migrate = hook("migrate", "pre-upgrade", "true", "{}");
    migrate["spec"]["template"]["spec"]["containers"][0]["image"] = json!("localhost/missing:1");
    upgrade(migrate);
    assert_eq!(await_answer(&lab, "app", "hookPod", "localhost/missing:1").finding("hookPod")["state"], "imagePull");

    // At its deadline a Job deletes its pod, and the reason is left only in Events.
    lab.kubectl(r#"patch job migrate --patch '{"spec": {"activeDeadlineSeconds": 1}}'"#).ok();
    await_answer(&lab, "app", "hookPod", "(deleted since) cannot pull its image");
    let answer = await_answer(&lab, "app", "hook", "DeadlineExceeded");
    follow(&lab, answer.way("go back"));
    assert!(lab.helm("history app").ok().contains("Rollback to 1"));
}

fn with_no_hook_to_blame_the_objects_that_helm_waits_for_are_explained(helm: Helm) {
    let sandbox = Sandbox::new(helm);
    let lab: &Workspace = &sandbox;
    let held = yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [nobody.test/hold]}}");
    let mut web = yaml(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: plain}}}}",
    );
    web["spec"]["template"] = pod("true");
    web["spec"]["template"]["spec"]["nodeSelector"] = json!({"disk": "none"});
    lab.helm(&format!("install app {} --wait --timeout 2s", chart(lab, &[held, web]))).fails("INSTALLATION FAILED");
    await_answer(lab, "app", "notReady", "cannot be scheduled");

    thread::scope(|scope| {
        scope.spawn(|| lab.helm("uninstall app --wait").ok());
        await_answer(lab, "app", "finalizer", "nobody.test/hold");
        let plan = bookend(&format!("why --release app -n {} --print-plan", lab.id), "").output();
        bookend(&format!("teardown --plan - -n {}", lab.id), &plan).ok();
    });
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_hook_with_no_pod_is_traced_to_pod_security_a_quota_or_a_dead_webhook() {
    let lab = Sandbox::new(Helm::V3);
    let install = |name: &str, hook| {
        lab.helm(&format!("install {name} {} --timeout 1s", chart(&lab, &[hook]))).fails("pre-install")
    };
    let refusal = |name, text| await_answer(&lab, name, "noPod", text).finding("noPod")["refusal"].clone();

    install("root", hook("root", "pre-install", "true", "securityContext: null"));
    assert_eq!(refusal("root", "violates PodSecurity"), "podSecurity");

    lab.kubectl("create quota full --hard pods=0").ok();
    eventually("the quota's status", || lab.get("resourcequotas", "full")["status"]["used"].is_object());
    install("big", hook("big", "pre-install", "true", "{}"));
    assert_eq!(refusal("big", "exceeded quota: full"), "quota");

    // Events expire after an hour, and what is still in the cluster then has to do.
    install("old", with_deadline(hook("old", "pre-install", "true", "serviceAccountName: absent")));
    lab.await_event(&lab.id, "old", "DeadlineExceeded");
    lab.kubectl("delete events --field-selector involvedObject.name=old").ok();
    assert_eq!(
        await_answer(&lab, "old", "noPod", "ServiceAccount absent does not exist").finding("noPod")["certain"],
        false
    );
    lab.kubectl("delete quota full").ok();

    lab.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: {0}}},
          webhooks: [{{name: inject.example.com, admissionReviewVersions: [v1], sideEffects: None,
            clientConfig: {{service: {{namespace: {0}, name: injector}}}},
            namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {0}}}}},
            rules: [{{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}}]}}]}}",
        lab.id
    ));
    eventually("the webhook", || {
        lab.kubectl("run probe --image none --dry-run=server").stderr.contains("failed calling")
    });
    install("mesh", hook("mesh", "pre-install", "true", "{}"));
    assert_eq!(refusal("mesh", "failed calling webhook"), "webhookDown");
    await_answer(&lab, "mesh", "admissionWebhook", "injector does not exist");
    let plan = bookend(&format!("why --release mesh -n {} --print-plan", lab.id), "").output();
    bookend(&format!("teardown --plan - -n {}", lab.id), &plan).ok();
    await_answer(&lab, "mesh", "hook", "has succeeded since");
}

fn a_kind_or_a_version_that_is_no_longer_served_is_named_and_the_one_command_works(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    let lab = &trial.lab;
    trial.helm("install blue CHART").ok();
    let text = if helm == Helm::V3 {
        lab.kubectl("delete crd widgets.net.example.com").ok();
        "which the cluster does not serve"
    } else {
        let mut crd = get("customresourcedefinitions.apiextensions.k8s.io", "", &trial.fill("widgets.net.example.com"));
        let mut next = crd["spec"]["versions"][0].clone();
        json_patch::merge(&mut next, &json!({"name": "v2", "storage": false}));
        crd["spec"]["versions"][0]["served"] = json!(false);
        let patch = json!({"spec": {"versions": [crd["spec"]["versions"][0], next]}});
        lab.kubectl(&format!("patch crd widgets.net.example.com --type merge --patch '{patch}'")).ok();
        "serves only at another version"
    };
    let answer = await_answer(lab, "blue", "unservedKind", text);
    assert_eq!(answer.finding("unservedKind")["kind"], "Widget");
    assert!(!json!(answer.0).to_string().contains("None is needed"));
    // Helm takes a kind to be served for as long as its cache says so.
    let uninstall = format!("KUBECACHEDIR={} {} uninstall blue -n {}", trial.path("fresh"), helm.program(), lab.id);
    shell(&uninstall).fails("blue");

    let answer = await_answer(lab, "blue", "unservedKind", text);
    assert_eq!(items(&answer.0.last().unwrap()["next"]).len(), 1);
    shell(&format!("{} --yes --helm {}", answer.way("remove"), helm.program())).ok();
    trial.helm("status blue").fails("not found");
}

fn a_dead_operator_and_then_an_interrupted_uninstall_lead_to_the_command_that_frees_its_objects(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    let (lab, users) = (&trial.lab, &trial.users);
    trial.helm("install blue CHART").ok();
    trial.start_operator(&lab.id, "blue-BRAND-operator");
    trial.write_as("manager", "net.example.com/v1 Widget USERS/stuck finalizers: [net.example.com/cleanup] |");
    let widgets = trial.fill("widgets.net.example.com");
    shell(&format!("kubectl delete {widgets} stuck -n {users} --wait=false")).ok();
    let uninstall = format!("bookend uninstall blue -n {}", lab.id);
    assert_eq!(ask(&format!("{widgets}/stuck -n {users}")).way("for good"), uninstall);

    let killing = trial.path("killing-helm");
    let script = format!("#!/bin/sh\n{} \"$@\" && [ $1 = version ] || kill -KILL $PPID\n", helm.program());
    fs::write(&killing, script).unwrap();
    fs::set_permissions(&killing, fs::Permissions::from_mode(0o755)).unwrap();
    assert_ne!(shell(&format!("{uninstall} --yes --helm {killing}")).code, Some(0));
    trial.helm("status blue").fails("not found");

    // The uninstalls that other tests have begun are offered too.
    let scan = ask(&format!("-n {users}"));
    assert!(items(&scan.0.last().unwrap()["next"]).iter().any(|way| way["command"] == uninstall));
    let answer = await_answer(lab, "blue", "unfinishedUninstall", "blue-bookend-uninstall");
    shell(&format!("{} --yes --helm {}", answer.way("finish"), helm.program())).ok();
    assert!(get(&widgets, users, "stuck").is_null());
    bookend(&format!("why --release blue -n {}", lab.id), "").fails("no release blue");
}

fn a_teardown_hook_that_cannot_pull_its_image_leads_to_the_command_that_needs_none(helm: Helm) {
    let lab = Sandbox::new(helm);
    let values = lab
        .values("bookend: {plan: {defaults: [{object: {apiVersion: v1, kind: ConfigMap, metadata: {name: made}}}]}}");
    lab.helm(&format!("install op {} {values} --no-hooks --set bookend.image.tag=missing", lab.host())).ok();
    lab.helm("uninstall op --timeout 1s").fails("timed out");
    let answer = await_answer(&lab, "op", "hookPod", "imagePull");
    shell(&format!("{} --yes --helm {}", answer.way("from this machine"), helm.program())).ok();
    lab.helm("status op").fails("not found");
}

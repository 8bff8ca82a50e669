//! From `snapshot` through `draft --write` to `verify`, on a chart with the habits of public operators.

use serde_json::Value;

use super::trial::{FILES, Trial};
use crate::harness::{Helm, bookend, eventually, eventually_eq, finalizers, get};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn one_draft_cleans_up_after_any_release_and_leaves_what_a_second_shares_until_that_goes() {
    // A draft mentions what is named after its release, so no other test may have that name.
    let trial = Trial { release: "teal", ..Trial::new(Helm::V3, "crds/crds.yaml") };
    let (lab, rules) = (&trial.lab, "rules: [{nonResourceURLs: [/a], verbs: [get]}]");
    let elsewhere = lab.namespace("elsewhere");
    trial.write_as("manager", &format!("rbac.authorization.k8s.io/v1 ClusterRole /BRAND-from-before | {rules}"));
    trial.write_as("backup", "v1 ConfigMap USERS/backups | data: {a: b}");
    trial.snapshot("before");
    trial.helm("install teal CHART").ok();
    trial.start_operator(&lab.id, "teal-BRAND-operator");
    trial.write_as("kubectl", "net.example.com/v1 Widget USERS/early | spec: {a: 1}");
    trial.write_as("kubectl", "v1 Service USERS/early | spec: {clusterIP: None}");
    trial.write_as("backup", "net.example.com/v1 Widget USERS/early finalizers: [backup.test/hold] |");
    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}, storageClassName";
    trial.write_as(
        "manager",
        &format!(
            "net.example.com/v1 Widget USERS/early finalizers: [BRAND.invalid/cleanup] |
             v1 Service USERS/early finalizers: [net.example.com/balancer] | spec: {{clusterIP: None}}
             v1 Node /node labels: {{net.example.com/ready: a}}, annotations: {{net.example.com/state: a}} |
             rbac.authorization.k8s.io/v1 ClusterRole /BRAND-operator-agent-early | {rules}
             storage.k8s.io/v1 CSIDriver /early.example.com annotations: {{net.example.com/owner: a}} | spec: {{attachRequired: false}}
             storage.k8s.io/v1 StorageClass /BRAND-default | provisioner: early.example.com
             v1 Secret {0}/BRAND-keys | stringData: {{key: hunter2}}
             v1 PersistentVolumeClaim {0}/BRAND-data | {claim}: ''}}",
            lab.id
        ),
    );
    let strangers = format!("stranger-{:08x}", fastrand::u32(..));
    trial.write_as("manager", &format!("rbac.authorization.k8s.io/v1 ClusterRole /{strangers} | {rules}"));

    let shown = trial.draft("").ok();
    assert!(shown.contains("+  - name: bookend") && shown.contains("+{{ include \"bookend.hooks\" . }}"), "{shown}");
    let values = trial.read("values.yaml");
    assert!(values.starts_with(FILES[1].1) && trial.read("Chart.yaml").starts_with(&trial.fill(FILES[0].1)));
    assert!(values.contains("The finalizer backup.test/hold") && !values.contains("hunter2"), "{values}");
    assert!(!values.contains(&trial.fill("BRAND-data")), "a claim is never proposed:\n{values}");
    trial.helm("upgrade teal CHART").ok();
    trial.draft("").ok();
    // The comments name what other tests have made meanwhile.
    let code = |text: &str| text.lines().filter(|line| !line.trim_start().starts_with('#')).collect::<String>();
    assert_eq!(code(&trial.read("values.yaml")), code(&values), "a second run, after the upgrade");
    trial.force_at_once();
    trial.helm("upgrade teal CHART").ok();

    // The next user's release has another namespace, and a name for which the chart's helper takes its other branch.
    trial.helm(&format!("install my-BRAND-operator CHART --namespace {elsewhere}")).ok();
    trial.start_operator(&elsewhere, "my-BRAND-operator");
    trial.write_as(
        "kubectl",
        &format!(
            "net.example.com/v1 Globe /late-BRAND | spec: {{a: 1}}
             v1 Service USERS/late | spec: {{clusterIP: None}}
             v1 Node /node labels: {{net.example.com/opt-in: a}} |
             rbac.authorization.k8s.io/v1 ClusterRole /BRAND-operator-of-a-user | {rules}
             v1 PersistentVolumeClaim USERS/claim | {claim}: BRAND-default}}"
        ),
    );
    trial.write_as(
        "manager",
        &format!(
            "net.example.com/v1 Globe /late-BRAND finalizers: [globe.example.com] |
             v1 Service USERS/late finalizers: [net.example.com/balancer] |
             rbac.authorization.k8s.io/v1 ClusterRole /BRAND-operator-agent-late | {rules}
             storage.k8s.io/v1 CSIDriver /late.example.com annotations: {{net.example.com/owner: a}} | spec: {{attachRequired: false}}"
        ),
    );
    trial.snapshot("in-use");

    let exists = |resource: &str, namespace: &str, name: &str| get(resource, namespace, &trial.fill(name)).is_object();
    let role = |name| exists("clusterroles.rbac.authorization.k8s.io", "", name);
    let held = || finalizers(&get(&trial.fill("widgets.net.example.com"), &trial.users, "early"));
    let labels = || get("nodes", "", "node")["metadata"]["labels"].to_string();
    trial.helm("uninstall teal").ok();
    assert!(!exists(&trial.fill("widgets.net.example.com"), &lab.id, "default"));
    assert!(!role("teal-BRAND-operator-private") && !exists("leases.coordination.k8s.io", &lab.id, "1a2b3c"));
    assert!(role("my-BRAND-operator-private") && role("BRAND-operator-agent-early"));
    assert!(
        exists("csidrivers.storage.k8s.io", "", "early.example.com")
            && labels().contains(&trial.fill("example.com/ready"))
    );
    assert_eq!(held().len(), 2);

    trial.helm(&format!("uninstall my-BRAND-operator --namespace {elsewhere}")).ok();
    assert_eq!(held(), ["backup.test/hold"]);
    assert!(role(&strangers) && labels().contains(&trial.fill("example.com/opt-in")));
    // A Secret, and a class that a claim refers to, are left on purpose, and `verify` says so.
    let left = ["leaked BRAND-default", "leaked BRAND-keys"];
    eventually_eq("what is left", left.to_vec(), || trial.failures());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn crds_among_the_templates_are_guarded_until_the_chart_keeps_them() {
    let trial = Trial::new(Helm::V4, "templates/crds.yaml");
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    let printed = bookend(&format!("draft --release blue --namespace {}", trial.lab.id), "").output();
    assert!(printed.starts_with("# WARNING: `helm uninstall` deletes the CRDs"), "{printed}");
    let shown = trial.draft("").ok();
    assert!(shown.lines().next().unwrap().contains("helm.sh/resource-policy: keep"), "{shown}");
    trial.helm("upgrade blue CHART").ok();

    trial.write_as("kubectl", "net.example.com/v1 Widget USERS/precious | spec: {a: 1}");
    trial.write_as("manager", "net.example.com/v1 Widget USERS/precious finalizers: [net.example.com/cleanup] |");
    trial.snapshot("in-use");
    let by_hand = format!("teardown --release blue --namespace {} --dry-run", trial.lab.id);
    bookend(&by_hand, "").fails("precious");

    // With fewer rights, a draft would have no guard.
    trial.write_as("kubectl", &format!("rbac.authorization.k8s.io/v1 Role {0}/reader | rules: [{{apiGroups: [''], resources: [secrets], verbs: [get, list]}}]
        rbac.authorization.k8s.io/v1 RoleBinding {0}/reader | roleRef: {{kind: Role, name: reader}}, subjects: [{{kind: User, name: ann}}]", trial.lab.id));
    eventually("a refusal", || {
        let blind = bookend(&format!("draft --release blue --namespace {} --as ann", trial.lab.id), "");
        blind.code == Some(4) && blind.fails("").contains("a draft has to guard its objects")
    });

    // An edited plan is not replaced, and then no CRD is marked either.
    let (untouched, crds) = (trial.read("values.yaml"), trial.read("templates/crds.yaml"));
    let edited = untouched.replace("name: operator", "name: mine");
    trial.chart.write("values.yaml", &edited);
    assert_eq!(trial.draft("--yes").code, Some(3));
    assert_eq!((trial.read("values.yaml"), trial.read("templates/crds.yaml")), (edited, crds));
    trial.chart.write("values.yaml", &untouched);
    let shown = trial.draft("--yes").ok();
    assert!(shown.contains("-      refuseIf:") && shown.contains("+    helm.sh/resource-policy: keep"), "{shown}");
    trial.helm("upgrade blue CHART").ok();
    trial.helm("uninstall blue").ok();
    eventually_eq("a clean cluster", Vec::<String>::new(), || trial.failures());

    let late = format!("draft --release blue --namespace {} --since {}", trial.lab.id, trial.path("in-use"));
    trial.helm("install blue CHART --set bookend.enabled=false").ok();
    bookend(&late, "").fails("was already installed when the snapshot was taken");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_second_installation_is_seen_with_another_name_label_with_no_release_and_under_an_owner() {
    let trial = Trial::new(Helm::V3, "crds/crds.yaml");
    let (lab, id) = (&trial.lab, &trial.lab.id);
    let operator = trial.read("templates/operator.yaml").replace("image: none", "image: none/BRAND-operator:1");
    trial.chart.write("templates/operator.yaml", &trial.fill(&operator));
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    trial.start_operator(id, "blue-BRAND-operator");
    let plan = bookend(&format!("draft --release blue --namespace {id} --since {}", trial.path("before")), "").output();
    let is_shared = || {
        let events = bookend(&format!("teardown --plan - --namespace {id} --dry-run --output json"), &plan).ok();
        events.contains(r#""event":"stageSkipped","stage":"finalizers""#)
    };
    assert!(!is_shared(), "{plan}");
    let label = "labels: {app.kubernetes.io/name: BRAND-operator}";
    let owner =
        |user: &Value| format!("ownerReferences: [{{apiVersion: v1, kind: Namespace, name: USERS, uid: {user}}}]");
    let owned = format!("{label}, {}", owner(&get("namespaces", "", &trial.users)["metadata"]["uid"]));
    for (namespace, metadata, image) in [
        (id, "labels: {app.kubernetes.io/name: overridden}", "mirror/flat-BRAND-operator@sha256:0"),
        (id, label, "rebuilt"),
        (&trial.users, &owned, "rebuilt"),
    ] {
        let pod = format!("{{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: c, image: '{image}'}}]}}}}");
        let spec = format!("{{replicas: 0, selector: {{matchLabels: {{a: b}}}}, template: {pod}}}");
        trial.write_as("argocd-controller", &format!("apps/v1 Deployment {namespace}/other {metadata} | spec: {spec}"));
        assert!(is_shared(), "{metadata} in {namespace}:\n{plan}");
        lab.kubectl(&format!("delete deployment other --namespace {namespace}")).ok();
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_config_map_of_the_operators_is_deleted_only_if_it_has_no_data() {
    let trial = Trial::new(Helm::V3, "crds/crds.yaml");
    let id = &trial.lab.id;
    let operator = trial.read("templates/operator.yaml").replace("[secrets, ", "[configmaps, secrets, ");
    trial.chart.write("templates/operator.yaml", &operator);
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    trial.write_as(
        "manager",
        &format!(
            "v1 ConfigMap {id}/BRAND-lock annotations: {{holder: a}} |
             v1 ConfigMap {id}/BRAND-allocations | data: {{volume: disk-1}}"
        ),
    );
    let plan = trial.printed_draft();
    let preview = bookend(&format!("teardown --plan - --namespace {id} --dry-run"), &plan).ok();
    assert!(preview.contains(&trial.fill("would delete configmaps/BRAND-lock")), "{preview}");
    assert!(!preview.contains("-allocations") && plan.contains("-allocations"), "{plan}");
    trial.write_as("manager", &format!("v1 ConfigMap {id}/BRAND-lock | data: {{volume: disk-2}}"));
    let preview = bookend(&format!("teardown --plan - --namespace {id} --dry-run"), &plan).ok();
    assert!(!preview.contains(&trial.fill("would delete configmaps/BRAND-lock")), "{preview}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_config_map_that_is_a_hook_is_deleted_only_while_nobody_else_has_written_to_it() {
    let trial = Trial::new(Helm::V4, "crds/crds.yaml");
    let id = &trial.lab.id;
    let hook =
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: state\n  annotations: {helm.sh/hook: pre-install}\n";
    trial.chart.write("templates/hook.yaml", hook);
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    let plan = trial.printed_draft();
    let preview = || bookend(&format!("teardown --plan - --namespace {id} --dry-run"), &plan).ok();
    assert!(preview().contains("would delete configmaps/state"), "{plan}");
    trial.write_as("manager", &format!("v1 ConfigMap {id}/state | data: {{volume: disk-1}}"));
    assert!(!preview().contains("would delete configmaps/state"), "{plan}");
}

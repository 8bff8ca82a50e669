//! What the values do to the rendered objects, and what the chart refuses to render.

use std::{collections::BTreeSet, process::Command};

use serde_json::{Value, json};

use crate::harness::{Helm, Workspace, bookend, items, name, yaml};

on_both_helms!(
    a_jobs_deadline_is_its_modes_timeout_plus_the_time_to_start,
    a_bad_plan_is_refused_as_a_map_and_as_a_string_as_it_is_by_the_binary,
    a_plan_that_could_not_arrive_whole_is_refused,
    a_null_in_a_map_plan_survives_helms_merging_of_values,
    a_mistake_in_the_values_or_the_host_names_its_key,
);
on_helm3!(
    the_image_comes_from_the_registry_repository_and_tag_or_digest,
    by_default_containers_are_locked_down_with_no_uid_and_pods_are_outside_meshes_and_services,
);
on_helm4!(
    pod_settings_reach_both_jobs_and_container_settings_the_sidecar_too,
    each_part_can_be_turned_off_with_its_rbac,
    the_hosts_values_are_left_as_they_were,
);

fn jobs(objects: &[Value]) -> [&Value; 2] {
    ["-install", "-teardown"].map(|mode| {
        objects.iter().find(|object| object["kind"] == "Job" && name(object).ends_with(mode)).expect("a Job is missing")
    })
}

fn pod(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]
}

/// Install, teardown and sidecar.
fn containers(objects: &[Value]) -> [&Value; 3] {
    let [install, teardown] = jobs(objects).map(|job| &pod(job)["containers"][0]);
    let operator = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    [install, teardown, &pod(operator)["initContainers"][0]]
}

fn the_image_comes_from_the_registry_repository_and_tag_or_digest(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let digest = format!("sha256:{}", "ab".repeat(32));
    for (settings, expected) in [
        ("bookend.image.repository=a.test:5000/team/bookend".to_owned(), "a.test:5000/team/bookend:test".to_owned()),
        (
            "bookend.image.registry=b.test,bookend.image.repository=team/bookend".into(),
            "b.test/team/bookend:test".into(),
        ),
        (
            "bookend.image.registry=b.test,global.imageRegistry=c.test/mirror".into(),
            "c.test/mirror/bookend:test".into(),
        ),
        (format!("bookend.image.digest={digest}"), format!("localhost/bookend@{digest}")),
    ] {
        for container in containers(&work.render(&format!("op {host} --set operator.enabled=true,{settings}"))) {
            assert_eq!(container["image"], expected);
        }
    }
}

fn pod_settings_reach_both_jobs_and_container_settings_the_sidecar_too(helm: Helm) {
    let work = Workspace::new(helm);
    let settings = yaml(
        "tolerations: [{operator: Exists}]\n\
         nodeSelector: {kubernetes.io/os: linux, pool: system}\n\
         affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: []}}\n\
         priorityClassName: system-cluster-critical\n\
         hostNetwork: true",
    );
    let others = work.values(
        "{operator: {enabled: true}, global: {imagePullSecrets: [shared]}, bookend: {
           imagePullSecrets: [{name: own}, shared], env: [{name: HTTPS_PROXY, value: proxy}],
           commonLabels: {team: a}, commonAnnotations: {owner: b}, podLabels: {egress: api}, podAnnotations: {note: c},
           jobs: {annotations: {ticket: d}}, resources: {limits: {memory: 1Gi}},
           sidecar: {metricsPort: 9090, resources: {limits: {memory: 64Mi}}, volumeMounts: [{name: t, mountPath: /t}]}}}",
    );
    let values = work.values(&json!({"bookend": settings}).to_string());
    let objects = work.render(&format!("op {} {values} {others}", work.host()));

    for job in jobs(&objects) {
        for (field, value) in settings.as_object().unwrap() {
            assert_eq!(&pod(job)[field], value);
        }
        assert_eq!(pod(job)["imagePullSecrets"], json!([{"name": "shared"}, {"name": "own"}]));
        assert_eq!(job["metadata"]["annotations"]["ticket"], "d");
        let metadata = &job["spec"]["template"]["metadata"];
        assert_eq!((&metadata["labels"]["egress"], &metadata["annotations"]["note"]), (&json!("api"), &json!("c")));
        assert!(metadata["labels"]["team"].is_null(), "a Service might select a common label");
    }
    for object in objects.iter().filter(|object| name(object).contains("bookend")) {
        assert_eq!(object["metadata"]["labels"]["team"], "a", "{object}");
        assert_eq!(object["metadata"]["annotations"]["owner"], "b", "{object}");
    }
    let containers = containers(&objects);
    for (container, memory) in containers.iter().zip(["1Gi", "1Gi", "64Mi"]) {
        assert!(items(&container["env"]).contains(&json!({"name": "HTTPS_PROXY", "value": "proxy"})));
        assert_eq!(container["resources"]["limits"]["memory"], memory);
    }
    let sidecar = containers[2];
    assert!(items(&sidecar["env"]).contains(&json!({"name": "BOOKEND_METRICS_ADDR", "value": ":9090"})));
    assert_eq!(sidecar["ports"][0]["containerPort"], 9090);
    assert_eq!(sidecar["volumeMounts"][0]["mountPath"], "/t");
    assert!(!sidecar.to_string().contains("Probe"), "a probe could take the operator down");
}

/// That the pods pass restricted Pod Security is shown by the namespaces of all the other tests.
fn by_default_containers_are_locked_down_with_no_uid_and_pods_are_outside_meshes_and_services(helm: Helm) {
    let work = Workspace::new(helm);
    let objects = work.render(&format!("op {}", work.example("acme")));
    for container in containers(&objects) {
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        assert!(container["securityContext"]["runAsUser"].is_null());
        assert!(["cpu", "memory"].iter().all(|it| container["resources"]["requests"][it].is_string()));
    }
    let service = objects.iter().find(|object| object["kind"] == "Service").unwrap();
    for job in jobs(&objects) {
        assert!(["runAsUser", "runAsGroup", "fsGroup"].iter().all(|it| pod(job)["securityContext"][it].is_null()));
        let metadata = &job["spec"]["template"]["metadata"];
        assert_eq!(metadata["labels"]["sidecar.istio.io/inject"], "false");
        assert_eq!(metadata["annotations"]["linkerd.io/inject"], "disabled");
        for (label, value) in service["spec"]["selector"].as_object().unwrap() {
            assert_ne!(&metadata["labels"][label], value, "a Service that selects only {label} would match");
        }
    }
}

fn each_part_can_be_turned_off_with_its_rbac(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let parts = |setting: &str| {
        let objects = work.render(&format!("op {host} --set operator.enabled=true,bookend.{setting}"));
        let components = objects.iter().map(|object| &object["metadata"]["labels"]["app.kubernetes.io/component"]);
        let sidecars = objects.iter().map(|object| &pod(object)["initContainers"][0]["args"][0]);
        components.chain(sidecars).filter_map(Value::as_str).map(str::to_owned).collect::<BTreeSet<_>>()
    };
    let all = parts("enabled=true");
    assert_eq!(Vec::from_iter(&all), ["install", "plan", "sidecar", "teardown"]);
    for part in ["install", "teardown", "sidecar"] {
        assert_eq!(Vec::from_iter(&all - &parts(&format!("{part}.enabled=false"))), [part]);
    }
    assert_eq!(parts("enabled=false"), BTreeSet::new());
}

fn a_jobs_deadline_is_its_modes_timeout_plus_the_time_to_start(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    for (values, expected) in [
        ("{}", [285, 285]),
        ("{plan: {install: {timeout: 1m30s}, teardown: {timeout: 1.5h}}}", [135, 5445]),
        ("{plan: \"install:\\nteardown: {timeout: 300h}\", jobs: {startupSeconds: 10}}", [265, 1_080_025]),
    ] {
        let objects = work.render(&format!("op {host} {}", work.values(&format!("bookend: {values}"))));
        assert_eq!(jobs(&objects).map(|job| job["spec"]["activeDeadlineSeconds"].as_i64().unwrap()), expected);
    }
}

fn a_bad_plan_is_refused_as_a_map_and_as_a_string_as_it_is_by_the_binary(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let stage = |body: &str| format!("teardown: {{stages: [{{name: a, {body}}}]}}");
    let selector = |body: &str| stage(&format!("delete: [{{resource: configmaps, {body}}}]"));
    let config_map = "{object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}";
    for (plan, key) in [
        ("teardwon: {}".to_owned(), "teardwon"),
        ("version: 2".into(), "version"),
        ("teardown: {timeout: 60}".into(), "timeout"),
        ("teardown: {onFailure: ignore}".into(), "onFailure"),
        ("defaults: [{object: {apiVersion: v1, kind: ConfigMap}}]".into(), "metadata"),
        (selector("names: []"), "names"),
        (selector("all: true, labels: null"), "labels"),
        (selector("all: true, where: {}"), "where"),
        (selector("all: true, scope: global"), "scope"),
        (selector("where: {a: {not: 1, or: 2}}"), "where"),
        (stage("wait: [{resource: '*'}]"), "resource"),
        (stage("wait: [{names: [a]}]"), "resource"),
        (selector("namespaces: [a]"), "all: true"),
        (stage("release: [{resource: configmaps}]"), "finalizers"),
        (stage("wait: [{resource: pods}], delete: [{resource: pods, all: true}]"), "exactly one"),
        (format!("defaults: [{config_map}]\n{}", stage("wait: [{resource: pods}]")), "defaults: true"),
    ] {
        let checked = bookend("check --plan -", &format!("name: a\nnamespace: a\n{plan}"));
        assert_eq!(checked.code, Some(2), "the binary on {plan}");
        let install = |plan: Value| {
            let values = work.values(&json!({"bookend": {"plan": plan}}).to_string());
            work.helm(&format!("install op {host} {values} --dry-run=client")).fails(key)
        };
        install(yaml(&plan));
        let error = install(plan.into());
        assert!(error.contains("bookend.plan."), "{error}");
    }
}

fn a_plan_that_could_not_arrive_whole_is_refused(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let render = |field: &str| {
        let plan =
            format!("defaults: [{{object: {{apiVersion: a.test/v1, kind: A, metadata: {{name: a}}, {field}}}}}]");
        work.helm(&format!("template op {host} {}", work.values(&format!("bookend: {{plan: {{{plan}}}}}"))))
    };
    render(&format!("text: {}", "x".repeat(131_058))).fails("an environment variable holds at most");
    render("id: 9007199254740993").fails("bookend.plan.defaults[0].object.id: Helm rounds");
    render("id: 9007199254740991").ok();
}

/// Helm drops nulls as it merges maps. Were one dropped from `where`, the selector would pick more.
fn a_null_in_a_map_plan_survives_helms_merging_of_values(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let stages = json!([{"name": "a", "delete": [{"resource": "pods", "where": {"a": 1, "spec.nodeName": null}}]}]);
    let values = json!({"bookend": {"plan": {"teardown": {"stages": stages}}}}).to_string();
    let rendered = |flags: &str| {
        let objects = work.render(&format!("op {host} {flags} --set bookend.image.repository=a"));
        yaml(objects.iter().find_map(|object| object["data"]["plan.yaml"].as_str()).unwrap())
    };
    assert_eq!(rendered(&work.values(&values))["teardown"]["stages"], stages);
    host.write("values.yaml", &values.replacen('{', r#"{"operator": {}, "#, 1));
    assert_eq!(rendered("")["teardown"]["stages"], stages);
}

fn a_mistake_in_the_values_or_the_host_names_its_key(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let render = |settings: &str| work.helm(&format!("template op {host} --set operator.enabled=true,{settings}"));
    render("bookend.tolerances=1").fails("tolerances");
    render("bookend.image.repository=").fails("bookend.image.repository");
    render("bookend.sidecar.serviceAccountName=").fails("bookend.sidecar.serviceAccountName");
    work.helm(&format!("template op {host} --set 'bookend.plan=- a'")).fails("bookend.plan: not a YAML map");
    host.write("templates/wrong.yaml", r#"{{ include "bookend.hooks" (dict "Values" dict "Chart" .Chart) }}"#);
    render("bookend.enabled=true").fails("the root context");
}

fn the_hosts_values_are_left_as_they_were(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    host.write(
        "templates/bookend.yaml",
        r#"{{ $before := toJson .Values }}{{ $_ := include "bookend.hooks" . }}{{ $_ := include "bookend.sidecar" . }}
           {{- if ne $before (toJson .Values) }}{{ fail "changed" }}{{ else }}{{ fail "the same" }}{{ end }}"#,
    );
    let labels = "--set bookend.commonLabels.a=b,bookend.podLabels.a=b,bookend.jobs.annotations.a=b";
    let values = work.values(include_str!("everything.yaml"));
    work.helm(&format!("template op {host} {values} {labels}")).fails("): the same");
}

#[test]
fn the_charts_validator_knows_every_keyword_of_the_plans_schema_and_rules() {
    fn collect(schema: &Value, keywords: &mut BTreeSet<String>) {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            keywords.insert(keyword.clone());
            match &**keyword {
                "properties" | "definitions" | "dependencies" => {
                    value.as_object().unwrap().values().for_each(|it| collect(it, keywords))
                }
                "allOf" | "anyOf" | "oneOf" => items(value).iter().for_each(|it| collect(it, keywords)),
                "items" | "contains" | "additionalProperties" => collect(value, keywords),
                _ => {}
            }
        }
    }
    let values: Value = serde_json::from_str(include_str!("../../chart/values.schema.json")).unwrap();
    let mut keywords = BTreeSet::new();
    collect(&values["definitions"]["plan"], &mut keywords);
    let data = Command::new(env!("CARGO_BIN_EXE_bookend")).arg("chart-data").output().unwrap();
    let data: Value = serde_json::from_slice(&data.stdout).unwrap();
    collect(&data["rules"], &mut keywords);
    assert!(keywords.contains("pattern") && keywords.contains("contains"), "the walk found {keywords:?}");

    let validator = include_str!("../../chart/templates/derive/_validate.tpl");
    let notes = ["description", "title", "format"];
    for keyword in keywords.iter().filter(|keyword| !notes.contains(&keyword.as_str())) {
        let read = [format!("schema.{keyword}"), format!("schema \"{keyword}\"")];
        assert!(read.iter().any(|it| validator.contains(it)), "_validate.tpl ignores {keyword}");
    }
}

#[test]
fn the_chart_and_its_image_have_the_version_of_the_crate() {
    let (chart, values) = (yaml(include_str!("../../chart/Chart.yaml")), yaml(include_str!("../../chart/values.yaml")));
    for version in [&chart["version"], &chart["appVersion"], &values["image"]["tag"]] {
        assert_eq!(version, env!("CARGO_PKG_VERSION"));
    }
}

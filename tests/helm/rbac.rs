//! The RBAC that the chart derives. That it is enough is also shown by every other test here.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::{Helm, Sandbox, Workspace, bookend, items, list, name, strings};

on_both_helms!(the_right_to_delete_exists_only_during_an_uninstall_and_a_namespace_that_is_gone_does_not_stop_it);
on_helm3!(
    the_rules_are_those_that_the_binary_says_it_needs_and_no_more,
    rights_that_cannot_be_derived_fail_the_render_until_they_are_given,
);
on_helm4!(
    extra_rules_reach_only_their_mode_and_namespaces,
    with_rbac_create_off_the_hooks_run_as_an_account_that_the_user_made,
);

/// One verb on one resource. No namespace is the whole cluster, and no name is any name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    mode: String,
    resource: String,
    verb: String,
    namespace: Option<String>,
    name: Option<String>,
}

impl Right {
    fn covers(&self, other: &Self) -> bool {
        (&self.mode, &self.resource, &self.verb) == (&other.mode, &other.resource, &other.verb)
            && (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_none() || self.name == other.name)
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// What bookend's roles among `objects` grant.
fn granted(objects: &[Value]) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    for role in objects.iter().filter(|object| name(object).starts_with("bookend:")) {
        let mode = name(role).rsplit(':').next().unwrap();
        for rule in items(&role["rules"]) {
            let ([group], [resource]) = (&strings(&rule["apiGroups"])[..], &strings(&rule["resources"])[..]) else {
                panic!("a rule is for one resource: {rule}");
            };
            let (plural, subresource) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
            let resource = format!("{plural}{}{group}{subresource}", if group.is_empty() { "" } else { "." });
            let names = rule["resourceNames"].as_array().map_or(vec![None], |names| names.iter().map(text).collect());
            for verb in strings(&rule["verbs"]) {
                rights.extend(names.iter().map(|name| Right {
                    mode: mode.to_owned(),
                    resource: resource.clone(),
                    verb: verb.clone(),
                    namespace: text(&role["metadata"]["namespace"]),
                    name: name.clone(),
                }));
            }
        }
    }
    rights
}

/// What the binary says the plan among `objects` needs, and the hooks' rights on the chart's Jobs.
fn needed(objects: &[Value]) -> BTreeSet<Right> {
    let plan = objects.iter().find_map(|object| object["data"]["plan.yaml"].as_str()).unwrap();
    let crds = tempfile::TempDir::new().unwrap();
    let carriers = objects.iter().filter(|object| name(object).contains("-bookend-crds-"));
    let files: Vec<_> = carriers.flat_map(|carrier| carrier["data"].as_object().unwrap()).collect();
    files.iter().for_each(|(file, text)| std::fs::write(crds.path().join(file), text.as_str().unwrap()).unwrap());
    let flag = if files.is_empty() { String::new() } else { format!("--crds {}", crds.path().display()) };
    let output = bookend(&format!("check --plan - --permissions --output json {flag}"), plan).output();
    let events = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let derived = events.filter(|event| event["event"] == "permission").map(|event| Right {
        mode: text(&event["mode"]).unwrap(),
        resource: text(&event["resource"]).unwrap(),
        verb: text(&event["verb"]).unwrap(),
        namespace: text(&event["namespace"]),
        name: text(&event["name"]),
    });
    let on_jobs = objects.iter().filter(|object| object["kind"] == "Job").flat_map(|job| {
        let rights: &[_] = match name(job).rsplit('-').next() {
            Some("prepare" | "rollback") => &[("prepare", "get")],
            Some("teardown") => &[("teardown", "get")],
            _ => &[("teardown", "get"), ("teardown", "delete"), ("install", "get")],
        };
        rights.iter().map(|&(mode, verb)| Right {
            mode: mode.into(),
            resource: "jobs.batch".into(),
            verb: verb.into(),
            namespace: text(&job["metadata"]["namespace"]),
            name: Some(name(job).into()),
        })
    });
    // It shows the teardown whether the release got past its prepare hook.
    let on_account =
        objects.iter().filter(|it| it["kind"] == "Job" && name(it).ends_with("-teardown")).map(|job| Right {
            mode: "teardown".into(),
            resource: "serviceaccounts".into(),
            verb: "get".into(),
            namespace: text(&job["metadata"]["namespace"]),
            name: Some(name(job).replace("-teardown", "-install")),
        });
    derived.chain(on_jobs).chain(on_account).collect()
}

fn beyond<'a>(rights: &'a BTreeSet<Right>, limit: &BTreeSet<Right>) -> Vec<&'a Right> {
    rights.iter().filter(|right| !limit.iter().any(|wider| wider.covers(right))).collect()
}

fn the_rules_are_those_that_the_binary_says_it_needs_and_no_more(helm: Helm) {
    let work = Workspace::new(helm);
    let (host, everything) = (work.host(), work.values(include_str!("everything.yaml")));
    let recipes = ["acme", "networks", "csi-driver", "load-balancer", "image-sets"];
    let variants = [
        "--set bookend.install.alongside=true",
        "--set bookend.plan.sidecar.onShutdown.when=never",
        "--set-json bookend.plan.sidecar.onShutdown.stages=[]",
    ];
    let recipes = recipes.iter().map(|recipe| work.example(recipe).to_string());
    let variants = variants.iter().map(|variant| format!("{host} {everything} {variant}"));
    for case in recipes.chain(variants).chain([host.to_string()]) {
        let objects = work.render(&format!("op {case}"));
        let (mut granted, needed) = (granted(&objects), needed(&objects));
        // Only the chart's hooks hand their rights over, each through a role of this one name.
        granted.retain(|right| !right.name.as_ref().is_some_and(|name| name.ends_with(":handover")));
        assert_eq!(beyond(&needed, &granted), [] as [&Right; 0], "missing in {case}");
        assert_eq!(beyond(&granted, &needed), [] as [&Right; 0], "in excess in {case}");
        for right in &granted {
            assert!(["get", "list", "watch", "create", "patch", "delete"].contains(&&*right.verb), "{right:?}");
            assert!(!format!("{right:?}").replace("\"*.b.test\"", "").contains('*'), "{right:?}");
            let is_named = matches!(right.name.as_deref(), Some("token" | "tls" | "op-operator-tls"));
            assert!(right.resource != "secrets" || is_named, "{right:?}");
        }
    }
}

fn extra_rules_reach_only_their_mode_and_namespaces(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let extra = work.values(
        "bookend: {rbac: {extraRules: {
           install: [{apiGroups: [a.test], resources: [widgets], verbs: [get]}],
           sidecar: [{apiGroups: [a.test], resources: [widgets], resourceNames: [one], verbs: [use], namespaces: [east]}],
         }}}",
    );
    let (with, without) = (work.render(&format!("op {host} {extra}")), work.render(&format!("op {host}")));
    let right = |mode: &str, verb: &str, namespace: Option<&str>, name: Option<&str>| Right {
        mode: mode.into(),
        resource: "widgets.a.test".into(),
        verb: verb.into(),
        namespace: namespace.map(Into::into),
        name: name.map(Into::into),
    };
    assert_eq!(
        &granted(&with) - &granted(&without),
        [right("install", "get", None, None), right("sidecar", "use", Some("east"), Some("one"))].into()
    );
}

fn rights_that_cannot_be_derived_fail_the_render_until_they_are_given(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let deleting = |selector| format!("teardown: {{stages: [{{name: a, delete: [{selector}]}}]}}");
    let default = |object| format!("defaults: [{{object: {{{object}, metadata: {{name: a}}}}}}]");
    for (plan, key, mode) in [
        (deleting("{resource: namespaces, names: [a]}"), "teardown.stages[0].delete[0]", "teardown"),
        (
            deleting("{resource: customresourcedefinitions.apiextensions.k8s.io, labels: a=b}"),
            "teardown.stages[0].delete[0]",
            "teardown",
        ),
        (default("apiVersion: v1, kind: Namespace"), "defaults[0]", "teardown"),
        (default("apiVersion: rbac.authorization.k8s.io/v1, kind: Role"), "defaults[0]", "install"),
    ] {
        let command = format!("template op {host} {}", work.values(&format!("bookend: {{plan: {{{plan}}}}}")));
        let error = work.helm(&command).fails(&format!("bookend.plan.{key}: "));
        assert!(error.contains(&format!("bookend.rbac.extraRules.{mode}")), "{error}");
        let rule = r#"[{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]"#;
        work.helm(&format!("{command} --set-json 'bookend.rbac.extraRules.{mode}={rule}'")).ok();
        work.helm(&format!("{command} --set bookend.rbac.create=false")).ok();
    }
}

fn with_rbac_create_off_the_hooks_run_as_an_account_that_the_user_made(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    lab.kubectl("create serviceaccount op-hooks").ok();
    lab.kubectl("create role hooks --verb '*' --resource configmaps,events,jobs.batch").ok();
    lab.kubectl(&format!("create rolebinding hooks --role hooks --serviceaccount {}:op-hooks", lab.id)).ok();
    let values = lab.values(
        "bookend:
           rbac: {create: false}
           install: {serviceAccountName: '{{ .Release.Name }}-hooks'}
           teardown: {serviceAccountName: op-hooks}
           plan: {defaults: [{object: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}}]}",
    );
    let kinds: Vec<_> = lab.render(&format!("op {host} {values}")).iter().map(|it| it["kind"].clone()).collect();
    assert_eq!(kinds, ["ConfigMap", "ConfigMap", "ConfigMap", "Job", "Job"]);
    let before = lab.inventory();

    lab.helm(&format!("install op {host} {values}")).ok();
    assert!(lab.get("configmaps", "settings").is_object());
    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}

fn the_right_to_delete_exists_only_during_an_uninstall_and_a_namespace_that_is_gone_does_not_stop_it(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, staying) = (lab.host(), lab.namespace("staying"));
    let before = lab.inventory();
    let going = lab.namespace("going");
    let values = lab.values(&format!(
        "bookend: {{plan: {{teardown: {{stages: [{{name: litter, delete: [
           {{resource: configmaps, namespaces: [{}, {staying}, {going}], names: [litter]}}]}}]}}}}}}",
        lab.id
    ));
    lab.helm(&format!("install op {host} {values}")).ok();
    for namespace in [&lab.id, &staying] {
        lab.kubectl(&format!("-n {namespace} create configmap litter")).ok();
    }

    let account = format!("system:serviceaccount:{}:op-host-bookend-teardown", lab.id);
    lab.kubectl(&format!("auth can-i delete configmap/litter --as {account}")).fails("no");
    assert!(list("serviceaccounts", &lab.id).iter().all(|account| !name(account).ends_with("-teardown")));

    lab.kubectl(&format!("delete namespace {going} --timeout 2m")).ok();
    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_safety_checks_add_a_cluster_role_only_under_argo_cd_and_their_rights_can_be_left_out() {
    let work = Workspace::new(Helm::V3);
    let host = work.host();
    let resources = |namespaces: &str, flags: &str| {
        let values = work.values(&format!(
            "bookend: {{sidecar: {{enabled: false}}, plan: {{teardown: {{refuseIf: [{{resource: volumes.a.test, {namespaces}}}],
               stages: [{{name: a, delete: [{{resource: statefulsets.apps, all: true}}]}}]}}}}}}"
        ));
        let served = "--api-versions helm.cattle.io/v1 --api-versions helm.toolkit.fluxcd.io/v2";
        let rights = granted(&work.render(&format!("op {host} {values} {served} {flags}")));
        let checks =
            ["applications", "customresourcedefinitions", "helmcharts", "helmreleases", "persistentvolumeclaims"];
        checks
            .into_iter()
            .filter(|check| rights.iter().any(|right| right.resource.starts_with(check)))
            .collect::<Vec<_>>()
    };
    assert_eq!(resources("", ""), ["persistentvolumeclaims"]);
    assert_eq!(resources("", "--set bookend.jobs.printLogs=false"), ["helmreleases", "persistentvolumeclaims"]);
    let argo_cd = "--api-versions argoproj.io/v1alpha1/Application";
    assert_eq!(resources("", argo_cd), ["applications", "persistentvolumeclaims"]);
    assert_eq!(
        resources("namespaces: ['*']", ""),
        ["customresourcedefinitions", "helmcharts", "persistentvolumeclaims"]
    );
    assert_eq!(resources("namespaces: ['*']", "--set bookend.rbac.safetyChecks=false").len(), 0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_maintainer_can_dry_run_the_teardown_as_its_service_account() {
    let lab = Sandbox::new(Helm::V4);
    let stages = "[{name: s, delete: [{resource: configmaps, names: [doomed]}]}]";
    lab.helm(&format!(
        "install op {} {}",
        lab.host(),
        lab.values(&format!("bookend: {{plan: {{teardown: {{stages: {stages}}}}}}}"))
    ))
    .ok();
    lab.kubectl("create configmap doomed").ok();
    let (hooks, id) = (lab.helm("get hooks op").output(), &lab.id);
    let dry_run = format!(
        "teardown --release op -n {id} --dry-run --as system:serviceaccount:{id}:op-host-bookend-teardown --rbac-wait"
    );
    bookend(&format!("{dry_run} 0s"), "").fails("permission");

    lab.kubectl_with("apply --selector bookend.dev/role=teardown-access --filename -", &hooks).ok();
    let log = bookend(&format!("{dry_run} 15s"), "").ok();
    assert!(log.contains("would delete configmaps/doomed") && !log.contains("permission"), "{log}");
    assert!(lab.get("configmaps", "doomed").is_object() && lab.list("jobs.batch").is_empty());
    lab.helm("uninstall op").ok();
    assert!(lab.get("configmaps", "doomed").is_null());
}

//! Certificates under Helm, with the hooks as pods that have only the derived rights.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::harness::{Helm, Sandbox, Workspace, bookend, eventually, get, interrupted, name, path, request};

on_both_helms!(upgrades_meet_no_conflict_and_a_rollback_brings_back_the_bundle_and_the_secret);
on_helm3!(nothing_random_is_rendered_and_a_rendered_bundle_or_secret_is_named);
on_helm4!(the_example_operator_fails_no_write_while_its_certificate_is_renewed);

const WEBHOOKS: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";

/// Values for a chart with a webhook configuration that has these entries. `client` is added to each.
fn webhook(work: &Workspace, entries: &[&str], client: &str, more_objects: &str) -> String {
    let id = &work.id;
    let entry = |entry: &&str| {
        format!(
            "{{name: {entry}.acme.io, sideEffects: None, admissionReviewVersions: [v1],
               clientConfig: {{service: {{namespace: {id}, name: hook}}, {client}}}}}"
        )
    };
    let entries = entries.iter().map(entry).collect::<Vec<_>>().join(", ");
    work.values(&format!(
        "{{objects: [{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
                       metadata: {{name: {id}}}, webhooks: [{entries}]}}, {more_objects}],
           bookend: {{sidecar: {{enabled: false}}, plan: {{certificates: [
             {{secret: tls, service: hook, inject: [{{resource: {WEBHOOKS}, names: [{id}]}}]}}]}}}}}}"
    ))
}

fn nothing_random_is_rendered_and_a_rendered_bundle_or_secret_is_named(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let render = |values: &str| work.helm(&format!("template op {host} {values}"));
    let clean = webhook(&work, &["a"], "", "");
    let rendered = render(&clean).output();
    assert_eq!(render(&clean).output(), rendered);
    assert!(!rendered.contains("kind: Secret") && !rendered.contains("caBundle"));
    bookend("check --plan -", &rendered).ok();

    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: tls}}";
    let said = bookend("check --plan -", &render(&webhook(&work, &["a"], "caBundle: ''", secret)).output())
        .fails("is rendered with a caBundle for the Service hook");
    assert!(said.contains("is rendered, and is also in `certificates`"), "{said}");
    render(&format!("{clean} --set bookend.install.enabled=false")).fails("nothing would inject the CA");
    let wide = "bookend: {plan: 'certificates: [{secret: a, service: b, inject: [{resource: secrets, names: [c]}]}]'}";
    render(&work.values(wide)).fails("bookend.plan.certificates[0].inject[0].resource: expected");
}

fn upgrades_meet_no_conflict_and_a_rollback_brings_back_the_bundle_and_the_secret(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    let before = lab.inventory();
    let authority = || lab.get("secrets", "tls")["data"]["ca.crt"].take();
    let bundles = || {
        let entries = get(WEBHOOKS, "", &lab.id)["webhooks"].take();
        Vec::from_iter(entries.as_array().unwrap().iter().map(|entry| entry["clientConfig"]["caBundle"].clone()))
    };
    let log = lab.helm(&format!("install op {host} {}", webhook(&lab, &["a", "b"], "", ""))).ok();
    assert!(!log.contains("warning"), "{log}");
    let first = authority();
    assert!(first.is_string());
    assert_eq!(bundles(), [first.clone(), first.clone()]);

    // The hooks of a rollback have no right to the Secret of an upgrade that has failed.
    let early = "{apiVersion: v1, kind: ConfigMap, metadata: {name: Invalid,
        annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-weight: '1000'}}}";
    let renamed = "--set bookend.plan.certificates[0].secret=renamed,bookend.plan.certificates[0].service=other";
    lab.helm(&format!("upgrade op {host} {} {renamed}", webhook(&lab, &["a", "b"], "", early))).fails("Invalid");
    let log = lab.helm("rollback op 1").ok();
    assert!(log.contains("the Secret renamed is no longer in `certificates`"), "{log}");
    lab.kubectl("delete secret renamed").ok();

    // This upgrade drops one entry, and adds two that it leaves with no CA, since it fails before the install hook.
    let invalid = "{apiVersion: v1, kind: ConfigMap, metadata: {name: Invalid,
        annotations: {helm.sh/hook: post-upgrade, helm.sh/hook-weight: '-1'}}}";
    let failing = webhook(&lab, &["a", "c", "d"], "", invalid);
    lab.helm(&format!("upgrade op {host} {failing}")).fails("Invalid");
    assert_eq!(authority(), first);
    assert_eq!(bundles(), [first.clone(), Value::Null, Value::Null]);

    let wipe = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
    lab.kubectl(&format!("patch {WEBHOOKS} {} --type json --patch '{wipe}'", lab.id)).ok();
    lab.kubectl("delete secret tls").ok();
    let log = lab.helm("rollback op 1").ok();
    assert!(log.find("created secrets/tls").is_some_and(|at| Some(at) < log.find("prepare: done")), "{log}");
    assert_eq!(bundles(), [authority(), authority()]);

    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}

/// `scripts/renewals` runs the long form: three renewals, which wait for the kubelet and for the clock.
fn the_example_operator_fails_no_write_while_its_certificate_is_renewed(helm: Helm) {
    let is_long = std::env::var_os("BOOKEND_LONG_RENEWALS").is_some();
    let lab = Sandbox::new(helm);
    // The sidecar runs here and not in the pod, so that it can be killed at each step.
    // The pod is ready only once its webhook has admitted the default, so no hook could inject the CA in time.
    let settings = "bookend.sidecar.enabled=false,needsDefault=true,bookend.install.alongside=true";
    lab.helm(&format!("install op {} --wait --set {settings}", lab.example("acme"))).ok();
    let secret = || lab.get("secrets", "op-operator-tls");
    let annotate = |what: &str| lab.kubectl(&format!("annotate --overwrite {what}")).ok();
    let run_until = |cue| interrupted(&format!("sidecar --release op --namespace {} --identity one", lab.id), cue);
    let webhook = || get(WEBHOOKS, "", &format!("op.{}", lab.id))["webhooks"][0].take();
    let is_injected = || webhook()["clientConfig"]["caBundle"] == secret()["data"]["ca.crt"];
    let renew = || {
        let old = secret()["data"]["tls.crt"].take();
        annotate("secret op-operator-tls bookend.dev/renew=now");
        run_until("a renewal begins");
        // The next step follows within milliseconds, and may have got in before the kill.
        if !is_injected() {
            run_until("with the CA of");
        }
        run_until("both CAs are trusted");
        assert_ne!(secret()["data"]["tls.crt"], old);
        if !is_long {
            // A change to the pod has the kubelet update its volumes at once.
            let pods = lab.list("pods");
            let pod = pods.iter().map(name).find(|pod| pod.starts_with("op-operator")).unwrap();
            eventually("the operator to load it", || {
                annotate(&format!("pod {pod} nudge={}", fastrand::u32(..)));
                lab.kubectl(&format!("logs {pod}")).ok().contains("loaded a new certificate")
            });
            annotate("secret op-operator-tls bookend.dev/swapped=2000-01-01T00:00:00Z");
        }
        run_until("without the old CA");
        if !is_injected() {
            run_until("the renewal is finished");
        }
    };
    let config = format!("{}/default", path(&lab.localize("operatorconfigs.acme.io"), &lab.id));
    let write = |count: usize| {
        let patch = json!({"metadata": {"labels": {"write": count.to_string()}}});
        let (code, answer) = request("PATCH", &config, "application/merge-patch+json", &patch);
        assert_eq!(code, 200, "write {count}: {answer}");
    };
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut count = 0;
            while !is_over.load(Ordering::SeqCst) {
                count += 1;
                write(count);
                thread::sleep(Duration::from_millis(200));
            }
            println!("{count} writes, and none failed");
        });
        let renewed = scope.spawn(|| (0..if is_long { 3 } else { 1 }).for_each(|_| renew())).join();
        is_over.store(true, Ordering::SeqCst);
        renewed.unwrap();
    });
    write(0);
    assert_eq!(webhook()["failurePolicy"], "Fail");
    assert!(is_injected());
}

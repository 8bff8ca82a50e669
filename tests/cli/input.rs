//! Plan files as people save them, and as nobody should.

use std::{io::Write, process::Command};

use serde_json::json;

use crate::{bookend, check, run};

const PLAN: &str = "\
version: 1
name: acme
teardown:
  stages:
    - name: policies
      delete:
        - {resource: policies.acme.io, names: [grüße]}
";

/// What it understood of the plan.
fn meaning(plan: impl AsRef<[u8]>) -> String {
    let run = check(plan);
    run.exits(0, "delete policies.acme.io namespace=default name=grüße")
        .stdout
        .split("check: done")
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn every_way_of_saving_a_plan_means_the_same() {
    let utf16 = |text: String, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let as_json: serde_json::Value = serde_saphyr::from_str(PLAN).unwrap();
    let labels = json!({"bookend.dev/role": "plan"});
    let config_map = json!({"kind": "ConfigMap", "metadata": {"labels": labels}, "data": {"plan.yaml": PLAN}});
    let variants: [Vec<u8>; 10] = [
        PLAN.replace('\n', "\r\n").into(),
        format!("\u{feff}{PLAN}").into(),
        utf16(format!("\u{feff}{}", PLAN.replace('\n', "\r\n")), u16::to_le_bytes),
        utf16(format!("\u{feff}{PLAN}"), u16::to_be_bytes),
        format!("# Source: plan\n---\n{PLAN}---\n# nothing more\n").into(),
        format!("{as_json:#}").replace("  ", "\t").into(),
        json!({"replicas": 2, "bookend": {"plan": as_json}}).to_string().into(),
        json!({"plan": PLAN}).to_string().into(),
        format!("kind: Service\n---\n{config_map}").into(),
        format!("{PLAN}defaults:\nsidecar:\n").into(),
    ];
    for variant in variants {
        assert_eq!(meaning(&variant), meaning(PLAN));
    }
    check(utf16(PLAN.into(), u16::to_le_bytes)).exits(2, "save the file as UTF-8");
}

#[test]
fn an_error_points_at_its_line() {
    for (from, to, line, said) in [
        ("names:", "nmaes:", 7, "unknown key `nmaes`; did you mean `names`?"),
        ("  stages:", "  stage:", 4, "did you mean `stages`?"),
        ("  stages:", "  timeout: 60\n  stages:", 4, "`60` has no unit"),
        ("  stages:", "  onFailure: ignore\n  stages:", 4, "unknown value `ignore`"),
        ("version: 1", "version: 2\nnovelty: true", 1, "2 is unknown"),
        ("name: acme", "name: acme\nname: other", 3, "duplicate"),
        ("name: policies", "name: no", 5, "quote it"),
        ("[grüße]", "grüße", 7, "expected a list"),
        ("policies.acme.io", "deployments", 7, "did you mean `deployments.apps`?"),
        (", names: [grüße]", "", 7, "confirm with `all: true`"),
        ("      delete:", "     delete:", 6, ""),
        ("teardown:", "---\nteardown:", 4, "a second document"),
        ("name: acme", "name: {{ .Release.Name }}", 2, "has to be rendered first"),
    ] {
        check(PLAN.replace(from, to)).exits(2, said).exits(2, &format!("standard input, line {line}: "));
    }
    check(PLAN.replace("names:", "nmaes:")).exits(2, "     7 | - {resource: policies.acme.io, nmaes: [grüße]}");
}

#[test]
fn an_empty_or_null_condition_is_an_error_and_never_everything() {
    for key in ["names", "namespaces", "labels", "where"] {
        let empty = if key.starts_with("name") { "[]" } else { "{}" };
        for value in [empty, "null", "~", ""] {
            check(PLAN.replace("names: [grüße]", &format!("all: true, {key}: {value}")))
                .exits(2, &format!("{key}: is empty"));
        }
    }
    check(PLAN.replace("names: [grüße]", "labels: ' '")).exits(2, "labels: is empty");
    check(PLAN.replace("names: [grüße]", "where: {a: []}")).exits(2, "is empty");
    check(PLAN.replace("grüße", "''")).exits(2, "is not an exact name");
}

#[test]
fn what_is_no_plan_at_all_is_refused() {
    check("").exits(2, "it is empty");
    check("# only a comment").exits(2, "it is empty");
    check("- a list").exits(2, "a plan is a map");
    check("kind: Service").exits(2, "holds Kubernetes objects");
    check(b"name: a\n# caf\xe9").exits(2, "line 2 is not UTF-8");
    run(&mut bookend("check --plan /nonexistent"), "").exits(2, "cannot read /nonexistent");
    run(&mut bookend("check"), "").exits(2, "no plan");
}

#[test]
fn a_plan_past_the_limits_is_refused() {
    run(&mut bookend("check --plan /dev/zero"), "").exits(2, "larger than the limit of 4 MiB");
    check(format!("a: {}{}", "[".repeat(200), "]".repeat(200))).exits(2, "nested more than 120 deep");
    check(format!("a: {}", "[".repeat(100_000))).exits(2, "nested more than 120 deep");
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    check(format!("a0: &a0 lol\n{}", (1..12).map(level).collect::<String>())).exits(2, "limit");
    check(format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(1000))).exits(2, "limit");
}

#[test]
fn an_error_does_not_quote_a_secret() {
    let plan = "defaults: [{object: {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {k: hunter2}}, adopt: hunter2}]";
    for plan in [
        plan,
        &plan.replace("}}, adopt", "]]"),
        &plan.replace("k: hunter2", "k: !!int hunter2"),
        &plan.replace("k: hunter2", "k: *hunter2"),
    ] {
        let run = check(plan);
        assert!(!run.exits(2, "line 1").stdout.contains("hunter2"), "{}", run.stdout);
    }
}

#[test]
fn what_helm_reads_around_a_plan_is_no_obstacle() {
    let plan: serde_json::Value = serde_saphyr::from_str(PLAN).unwrap();
    let values = |rest: String| format!("{rest}\nbookend: {}\n", json!({"plan": plan}));
    let labels = json!({"bookend.dev/role": "plan"});
    let config_map = json!({"kind": "ConfigMap", "metadata": {"labels": labels}, "data": {"plan.yaml": PLAN}});
    let comments = "  # A line.\n".repeat(500);
    let variants = [
        ("comments", values(format!("a:\n{comments}  b:\n{comments}  - c"))),
        ("merges", values(format!("a: &a {{b: 1}}\nc:\n{}", "- <<: *a\n".repeat(10_100)))),
        ("a hash", values("commit: 12e4567".into())),
        ("depth", values(format!("a: {}1{}", "{b: ".repeat(110), "}".repeat(110)))),
        ("a repeated key", values("a: 1\na: 2".into())),
        ("documents", format!("{}{config_map}", "kind: Service\n---\n".repeat(1100))),
        ("values", format!("kind: Schema\nfields:\n{}---\n{config_map}", "- 1\n".repeat(101_000))),
    ];
    let refused = variants.iter().filter(|(_, text)| check(text).code != Some(0));
    assert_eq!(refused.map(|(what, _)| *what).collect::<Vec<_>>(), [""; 0]);
    check(values("bookend: 1".into())).exits(2, "duplicate key `bookend`");
}

#[test]
fn a_hash_that_looks_like_a_huge_number_is_text() {
    let labelled = PLAN.replace("names: [grüße]", "names: [grüße, &hash 12e4567], labels: {commit: *hash}");
    for plan in [format!("\u{feff}{labelled}"), labelled.replace('\n', "\r\n"), json!({"plan": labelled}).to_string()] {
        check(plan).exits(0, "name=12e4567");
    }
    read_crds("a: 1\nb: 12e4567", 1).exits(2, "line 2");
}

#[test]
fn a_key_that_overrides_a_merged_one_is_no_duplicate() {
    let merged =
        PLAN.replace("{resource: policies.acme.io,", "{<<: {resource: a.acme.io}, resource: policies.acme.io,");
    assert_eq!(meaning(merged), meaning(PLAN));
}

/// Reads `text`, `times` over, as gzipped CRDs with a hook's 128 MiB of memory.
fn read_crds(text: &str, times: usize) -> crate::Run {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    let file = tempfile::Builder::new().suffix(".gz").tempfile().unwrap();
    std::fs::write(&file, encoder.finish().unwrap().repeat(times)).unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("KUBECONFIG", "/nonexistent");
    let script = r#"ulimit -d 131072 && exec "$0" check --plan - --crds "$1""#;
    run(shell.args(["-c", script, env!("CARGO_BIN_EXE_bookend")]).arg(file.path()), PLAN)
}

#[test]
fn crds_that_would_not_fit_in_a_hook_are_refused_with_the_limit() {
    read_crds(&"- {a: 1}\n".repeat(10_000), 333).exits(2, "limit of 65000 maps");
    read_crds(&format!("a: {}1{}", "{a: ".repeat(200), "}".repeat(200)), 1).exits(2, "nested more than 120 deep");
    read_crds(&"--- 1\n".repeat(1000), 21).exits(2, "limit of 20000 documents");
}

#[test]
fn a_crd_as_large_as_etcd_stores_fits_in_a_hook() {
    let fields: String = (0..34_000).map(|n| format!("        f{n}: {{type: string}}\n")).collect();
    let crd = format!(
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: k.acme.io}}\n\
         spec:\n  versions:\n  - schema:\n     openAPIV3Schema:\n      properties:\n{fields}"
    );
    read_crds(&crd, 1).exits(0, "check: done");
}

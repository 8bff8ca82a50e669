//! The command line itself.

use std::process::Command;

use serde_json::Value;

use crate::{bookend, run};

#[test]
fn every_command_has_examples_in_its_help() {
    let help = run(&mut bookend("--help"), "");
    let commands =
        help.exits(0, "Exit codes:").stdout.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names: Vec<_> = commands.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(names.contains(&"teardown"));
    for name in names.iter().filter(|name| !["", "help"].contains(name)) {
        run(&mut bookend(&format!("{name} --help")), "").exits(0, "Examples:");
    }
}

#[test]
fn bad_usage_exits_2() {
    run(&mut bookend("teardown --timeout 60"), "").exits(2, "has no unit");
    run(&mut bookend("teardown --concurrency 0"), "").exits(2, "--concurrency");
    run(&mut bookend("teardown --plan - -n b"), "namespace: a").exits(2, "does not match -n b");
    run(&mut bookend("install --plan -"), "defaults: [{object: {apiVersion: v1, kind: Secret, metadata: {name: a}}}]")
        .exits(2, "--plan-name");
}

#[test]
fn json_is_one_event_a_line_and_ends_with_the_summary() {
    let output = run(bookend("check --output json").env("BOOKEND_PLAN", "name: a\nteardwn: {}"), "");
    let events: Vec<Value> =
        output.exits(2, "").stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [problem, summary] = &events[..] else { panic!("{events:?}") };
    assert_eq!((&problem["event"], &problem["line"]), (&"problem".into(), &2.into()));
    assert_eq!(
        (&summary["event"], &summary["outcome"], &summary["exitCode"]),
        (&"summary".into(), &"badInput".into(), &2.into())
    );
}

#[test]
fn the_schema_is_closed_and_the_completions_load() {
    let schema: Value = serde_json::from_str(&run(&mut bookend("schema"), "").stdout).unwrap();
    assert_eq!(schema["definitions"]["Selector"]["additionalProperties"], false);
    let script = run(&mut bookend("completions bash"), "").stdout;
    let completer = format!(
        "{script}\nCOMP_WORDS=(bookend tear) COMP_CWORD=1; _bookend bookend tear bookend; echo \"${{COMPREPLY[@]}}\""
    );
    run(&mut Command::new("bash"), completer).exits(0, "teardown");
}

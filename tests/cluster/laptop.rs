//! bookend at a person's terminal.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use crate::{
    harness::{Sandbox, lab_dir},
    stages::{DELETE, stages},
};

/// Runs a shell `line` on a pseudo-terminal and types `keys`. Returns its exit code and the screen.
fn on_terminal(lab: &Sandbox, line: &str, keys: &str) -> (Option<i32>, String) {
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", &lab.fill(line), "/dev/null"]);
    script.env("KUBECONFIG", lab_dir().join("kubeconfig")).env("BOOKEND", env!("CARGO_BIN_EXE_bookend"));
    script.env("SHELL", "/bin/sh").env("TERM", "xterm").env_remove("NO_COLOR").env("BOOKEND_PLAN", stages(DELETE));
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(keys.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn on_a_terminal_teardown_shows_the_context_and_what_it_will_delete_and_asks() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    for line in ["$BOOKEND teardown -n $NS", "echo \"$BOOKEND_PLAN\" | $BOOKEND teardown --plan - -n $NS"] {
        let (code, screen) = on_terminal(&lab, line, "\n");
        assert!(
            screen.contains("would delete widgets.acme.test/a")
                && screen.contains("on context lab, deleting 1 object? [y/N]"),
            "{screen}"
        );
        assert_eq!(
            (code, lab.exists("widgets/a"), lab.exists("configmaps/plan-bookend-record")),
            (Some(1), true, false)
        );
    }
    for (flags, keys) in [("", "y\n"), ("--yes", "")] {
        let (code, screen) = on_terminal(&lab, &format!("$BOOKEND teardown -n $NS {flags}"), keys);
        assert_eq!(
            (code, screen.contains("[y/N]"), screen.contains("; 1 deleted")),
            (Some(0), flags.is_empty(), true),
            "{screen}"
        );
        lab.widget("a", &[]);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_terminal_gets_a_progress_bar_and_colour_unless_no_color_is_set() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/slow"]);
    let red = "\u{1b}[31m";
    let (_, screen) = on_terminal(&lab, "stty cols 200; $BOOKEND teardown -n $NS --yes --timeout 3s", "");
    assert!(screen.contains("] 0 of 1 waiting for widgets.acme.test/a") && screen.contains(red), "{screen:?}");
    let (_, screen) = on_terminal(&lab, "NO_COLOR=1 $BOOKEND verify -n $NS", "");
    assert!(screen.contains("acme.test/slow") && !screen.contains(red), "{screen:?}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_works_as_a_kubectl_plugin() {
    let (lab, bin) = (Sandbox::new(), tempfile::tempdir().unwrap());
    lab.widget("a", &[]);
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_bookend"), bin.path().join("kubectl-bookend")).unwrap();
    let line = format!("PATH={}:$PATH; kubectl bookend --help; kubectl bookend verify -n $NS", bin.path().display());
    let (code, screen) = on_terminal(&lab, &format!("export NO_COLOR=1; {line}"), "");
    assert!(screen.contains("Usage: kubectl bookend") && screen.contains("kubectl bookend teardown -n"), "{screen}");
    assert_eq!(code, Some(1));
}

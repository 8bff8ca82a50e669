//! Keeps the manual true.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{bookend, check, run};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let listed = |dir| std::fs::read_dir(root.join(dir)).unwrap().map(|entry| entry.unwrap().path());
    let examples = listed("examples").map(|path| if path.is_dir() { path.join("README.md") } else { path });
    let manual = listed("docs").chain(listed("docs/guides")).chain(listed("docs/reference"));
    let pages = manual.chain(examples).chain([root.join("README.md")]).filter(|path| path.is_file());
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn page(name: &str) -> String {
    pages().into_iter().find(|(path, _)| path.ends_with(name)).unwrap().1
}

#[test]
fn every_plan_in_the_docs_is_valid() {
    let mut checked = 0;
    for (path, text) in pages() {
        for block in text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let is_plan = block.lines().any(|line| {
                ["defaults:", "prepare:", "install:", "certificates:", "teardown:", "sidecar:", "plan:", "  plan:"]
                    .iter()
                    .any(|key| line.starts_with(key))
            });
            // A template is not a plan until Helm has rendered it, and the Helm tests do that.
            if is_plan && !block.contains("{{") {
                let run = check(block);
                assert_eq!(run.code, Some(0), "{}:\n{block}\n{}", path.display(), run.stdout);
                checked += 1;
            }
        }
    }
    assert!(checked >= 8, "only {checked} plans were found");
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    for (path, text) in pages() {
        let targets = text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for target in targets.filter(|target| !target.starts_with("http")) {
            assert!(path.with_file_name(target).exists(), "{} links to {target}", path.display());
        }
    }
}

#[test]
fn every_plan_key_and_flag_is_documented() {
    let schema: Value = serde_json::from_str(&run(&mut bookend("schema"), "").stdout).unwrap();
    let types = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let reference = page("reference/plan.md") + &page("reference/sidecar.md") + &page("reference/certificates.md");
    for key in
        types.filter_map(|definition| definition["properties"].as_object()).flat_map(|properties| properties.keys())
    {
        assert!(
            reference.contains(&format!("`{key}"))
                || reference.contains(&format!(".{key}`"))
                || reference.contains(&format!("{key}:")),
            "the plan key {key}"
        );
    }
    let commands = page("reference/commands.md");
    for command in [
        "prepare",
        "install",
        "teardown",
        "sidecar",
        "check",
        "snapshot",
        "verify",
        "why",
        "draft",
        "uninstall",
        "upgrade",
        "test",
    ] {
        let help = run(&mut bookend(&format!("{command} --help")), "");
        let flags = help
            .exits(0, "")
            .stdout
            .split("Examples:")
            .next()
            .unwrap()
            .split_whitespace()
            .filter(|word| word.starts_with("--"));
        for flag in flags
            .map(|flag| flag.split('[').next().unwrap().trim_end_matches(['.', ',']))
            .filter(|flag| *flag != "--help")
        {
            assert!(commands.contains(flag), "{command} {flag}");
        }
    }
}

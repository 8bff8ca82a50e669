//! Puts the plan into a chart's `values.yaml`.
//!
//! The plan stands between two comments, and the first has a digest of it. That is how a later run
//! tells an untouched draft, which it may replace, from a plan that someone has edited.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;

use super::yaml::{self, EditError};
use crate::{
    draft::text::{Draft, Setting, indented},
    plan::names::digest,
    plan_writer::scalar,
};

const KEY: &str = "bookend";
const WHAT: &str = "the plan";
const BEGIN: &str = "# `bookend draft --write` may replace what follows, until you edit it. Digest: ";
const END: &str = "# End of the draft.";

/// The margin is left out, so that the digest does not depend on how the file is indented.
fn fingerprint(plan: &str) -> String {
    let margin = " ".repeat(plan.len() - plan.trim_start_matches(' ').len());
    let lines: Vec<_> = plan.lines().map(|line| line.strip_prefix(&margin).unwrap_or(line).trim_end()).collect();
    digest(&lines.join("\n")).chars().take(12).collect()
}

/// The whole lines of the earlier draft, if `current` is still exactly what it says.
fn untouched_draft(text: &str, current: &Value) -> Option<Range<usize>> {
    let (head, rest) = text.split_once(BEGIN)?;
    let (recorded, rest) = rest.split_once('\n')?;
    let (plan, tail) = rest.split_once(END)?;
    let plan = plan.trim_end_matches(' ');
    let is_untouched = recorded.trim() == fingerprint(plan) && yaml::parse(plan).ok()?.get("plan") == Some(current);
    is_untouched.then(|| head.trim_end_matches(' ').len()..text.len() - tail.strip_prefix('\n').unwrap_or(tail).len())
}

pub fn has_image(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Values {
        bookend: Section,
    }
    #[derive(Deserialize)]
    struct Section {
        image: Image,
    }
    #[derive(Deserialize)]
    struct Image {
        repository: String,
    }
    let values = yaml::parse(text).ok().and_then(|values| Values::deserialize(values).ok());
    values.is_some_and(|values| !values.bookend.image.repository.is_empty())
}

/// Splits `REPOSITORY[:TAG][@DIGEST]` into the chart's values. A colon before the last slash is a port's.
fn image_line(image: &str) -> String {
    let (image, digest) = image.split_once('@').map_or((image, None), |(image, digest)| (image, Some(digest)));
    let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (repository, tag) = tagged.map_or((image, None), |(repository, tag)| (repository, Some(tag)));
    let fields = [("repository", Some(repository)), ("tag", tag), ("digest", digest)];
    let fields: Vec<_> =
        fields.iter().filter_map(|(key, value)| Some(format!("{key}: {}", scalar((*value)?)))).collect();
    format!("image: {{{}}}", fields.join(", "))
}

/// Sets `bookend.plan`. It sets the image and the draft's settings too, unless the file has them already.
pub fn set(text: &str, draft: &Draft, image: Option<&str>) -> Result<String, EditError> {
    let mut expected = yaml::parse(text)?;
    let ours = expected.as_object_mut().ok_or(EditError::Layout(WHAT))?.entry(KEY).or_insert(Value::Null);
    let image = image.map(|image| Setting { key: "image", text: image_line(image) + "\n" });
    let missing = image.iter().chain(&draft.settings).filter(|setting| ours.get(setting.key).is_none());
    let (settings, plan) = (String::from_iter(missing.map(|setting| setting.text.as_str())), draft.section());
    let addition = format!("{settings}{BEGIN}{}\n{plan}{END}\n", fingerprint(&plan));
    let edited = match ours.get("plan") {
        None => yaml::append(text, KEY, &addition),
        Some(current) => {
            let draft = untouched_draft(text, current).ok_or(EditError::Edited)?;
            let indent = yaml::block(text, KEY).and_then(|block| block.indent).unwrap_or(2);
            let mut edited = text.to_owned();
            edited.replace_range(draft, &indented(&addition, indent));
            edited
        }
    };
    let added = yaml::parse(&addition)?;
    let members = [&*ours, &added].into_iter().filter_map(Value::as_object).flatten();
    *ours = members.map(|(key, value)| (key.clone(), value.clone())).collect();
    yaml::checked(edited, &expected, WHAT)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PLAN: &str = "# A note.\nplan: |\n  teardown:\n\n    timeout: 4m\n";
    const MAP: &str = "plan:\n  teardown: {timeout: null}\n";

    fn set(text: &str, plan: &str, image: Option<&str>) -> Result<String, EditError> {
        super::set(text, &Draft { plan: plan.into(), ..Draft::default() }, image)
    }

    #[test]
    fn what_was_there_stays_to_the_byte_and_a_second_run_changes_nothing() {
        for (head, tail) in [
            ("", ""),
            ("# Only comments.\n", ""),
            ("---\n# Replicas.\nb: 1   # Two spaces.\na: &x [1]\nc: *x\n", ""),
            ("bookend:\n    enabled: true\n", "\n# The rest.\nz: 1\n"),
        ] {
            for plan in [PLAN, MAP] {
                let once = set(&format!("{head}{tail}"), plan, None).unwrap();
                assert!(once.starts_with(head) && once.ends_with(tail), "{once}");
                assert_eq!(set(&once, plan, None).unwrap(), once);
            }
        }
    }

    #[test]
    fn long_comments_and_many_aliases_are_no_obstacle_in_the_values_or_in_the_draft() {
        let comments = "  # A line.\n".repeat(200);
        let aliases = format!("a: &a 1\nb: [{}]\n", "*a, ".repeat(200));
        let plan = format!("plan:\n{comments}  version: 1\n");
        for text in [format!("a:\n{comments}  b: 1\n"), aliases, "commit: 12e4567\n".into(), String::new()] {
            let once = set(&text, &plan, None).unwrap();
            assert!(once.starts_with(&text), "{once}");
            assert_eq!(set(&once, &plan, None).unwrap(), once);
        }
    }

    #[test]
    fn an_empty_map_makes_way() {
        for text in ["{}\n", "bookend: {}\n", "bookend:\n"] {
            assert!(yaml::parse(&set(text, PLAN, None).unwrap()).unwrap()[KEY]["plan"].is_string(), "{text}");
        }
    }

    #[test]
    fn an_untouched_draft_is_replaced_and_the_values_around_it_stay() {
        let first = set("a: 1\n", PLAN, Some("host:5000/bookend:1.0")).unwrap() + "  enabled: false\n";
        let second = yaml::parse(&set(&first, MAP, None).unwrap()).unwrap();
        let image = json!({"repository": "host:5000/bookend", "tag": "1.0"});
        assert_eq!(second[KEY], json!({"image": image, "plan": {"teardown": {"timeout": null}}, "enabled": false}));
    }

    #[test]
    fn a_plan_that_anyone_has_touched_is_never_replaced() {
        let text = set("", PLAN, None).unwrap();
        let map = set("", MAP, None).unwrap();
        for edited in [
            text.replace("4m", "5m"),
            text.replace("A note.", "My note."),
            text.replace("  timeout", "timeout"),
            text.replace(END, ""),
            format!("{map}    name: mine\n"),
            "bookend:\n  plan: {version: 1}\n".into(),
        ] {
            assert_eq!(set(&edited, PLAN, None), Err(EditError::Edited), "{edited}");
        }
    }
}

//! Adds bookend to a chart's dependencies.

use serde::Deserialize;
use serde_json::Value;

use super::yaml::{self, EditError};
use crate::plan_writer::scalar;

const KEY: &str = "dependencies";
const WHAT: &str = "the dependency";

#[derive(Deserialize)]
struct Dependency<'a> {
    name: &'a str,
    repository: Option<&'a str>,
}

/// Where the chart gets bookend from. It is empty for a copy in `charts/`.
pub fn repository(text: &str) -> String {
    let chart = yaml::parse(text).unwrap_or_default();
    let mut all = chart[KEY].as_array().into_iter().flatten().filter_map(|it| Dependency::deserialize(it).ok());
    all.find(|it| it.name == "bookend").and_then(|it| it.repository).unwrap_or_default().to_owned()
}

pub fn add(text: &str, repository: &str) -> Result<String, EditError> {
    let mut expected = yaml::parse(text)?;
    let mut dependencies = expected.get(KEY).and_then(Value::as_array).cloned().unwrap_or_default();
    if dependencies.iter().any(|dependency| Dependency::deserialize(dependency).is_ok_and(|it| it.name == "bookend")) {
        return Ok(text.to_owned());
    }
    let fields = [
        "name: bookend",
        concat!("version: ", env!("CARGO_PKG_VERSION")),
        &format!("repository: {}", scalar(repository)),
    ];
    let dependency = yaml::parse(&fields.join("\n"))?;
    let bracket = yaml::block(text, KEY).and_then(|block| {
        let inline = text.get(block.inline.clone())?;
        inline.trim_start().starts_with('[').then(|| Some(block.inline.start + inline.find('[')? + 1))?
    });
    let edited = match bracket.and_then(|at| text.split_at_checked(at)) {
        Some((head, tail)) if !dependencies.is_empty() => {
            dependencies.insert(0, dependency);
            format!("{head}{{{}}}, {tail}", fields.join(", "))
        }
        _ => {
            dependencies.push(dependency);
            yaml::append(text, KEY, &format!("- {}", fields.join("\n  ")))
        }
    };
    expected.as_object_mut().ok_or(EditError::Layout(WHAT))?.insert(KEY.into(), dependencies.into());
    yaml::checked(edited, &expected, WHAT)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draft::text::indented;

    #[test]
    fn it_goes_at_the_end_of_the_list_in_the_lists_own_style() {
        let ours = format!("- name: bookend\n  version: {}\n  repository: r\n", env!("CARGO_PKG_VERSION"));
        for indent in [0, 2, 4] {
            let theirs = indented("# Why.\n- name: db  # Here.", indent);
            let ours = indented(&ours, indent);
            let chart = |list: &str| format!("name: a\ndependencies:\n{list}\n# The version.\nversion: 1.0.0\n");
            assert_eq!(add(&chart(&theirs), "r").unwrap(), chart(&format!("{theirs}{ours}")));
        }
    }

    #[test]
    fn every_usual_form_of_the_key_takes_it_once() {
        for text in ["", "name: a", "dependencies: [] # None.\na: b", "dependencies:\n", "dependencies: [{name: db}]"] {
            let edited = add(text, "oci://example.com/charts").unwrap();
            assert!(edited.contains("name: bookend") && edited.contains('#') == text.contains('#'), "{edited}");
            assert_eq!(add(&edited, "other").unwrap(), edited);
        }
    }

    #[test]
    fn a_layout_that_the_edit_would_break_is_refused() {
        for text in ["{name: a}", "- a", "name: a\n...\n", "\"dependencies\": [{name: db}]"] {
            assert_eq!(add(text, "r"), Err(EditError::Layout(WHAT)), "{text}");
        }
    }
}

//! From documents to a valid plan, or to errors that point at a line.

use std::fmt;

use json_patch::jsonptr::PointerBuf;
use serde_json::Value;

use super::{
    Plan,
    document::{self, Document},
    names,
    shape::PlanValue,
};

/// What is known of a plan from outside its text.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanOrigin<'a> {
    /// What to call it in an error.
    pub label: &'a str,
    /// The name for a plan that has none, and the one to pick where a manifest holds several.
    pub name: Option<&'a str>,
}

#[derive(Debug)]
pub struct PlanError {
    pub origin: String,
    pub line: Option<u64>,
    /// The line itself, unless it might hold a Secret's data.
    pub excerpt: Option<String>,
    pub message: String,
}

impl fmt::Display for PlanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.origin, self.message),
            None => write!(f, "{}: {}", self.origin, self.message),
        }
    }
}

/// A broken rule: the path of the key at fault, such as `.teardown.stages[0]`, and a message.
pub type Violation = (String, String);

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub validate: fn(&Plan) -> Vec<Violation>,
    /// The sections to do without if they are not valid, each before any that holds it. `[*]` is any element.
    pub dispensable: &'a [&'a str],
}

/// Reads a plan, a values file that holds one, or a rendered chart that holds its ConfigMap.
pub fn parse(bytes: &[u8], origin: PlanOrigin<'_>, rules: Rules<'_>) -> Result<Plan, Vec<PlanError>> {
    parse_nested(bytes, origin, rules, true)
}

fn parse_nested(
    bytes: &[u8],
    origin: PlanOrigin<'_>,
    rules: Rules<'_>,
    outermost: bool,
) -> Result<Plan, Vec<PlanError>> {
    let plain = |message| PlanError { origin: origin.label.to_owned(), line: None, excerpt: None, message };
    let text = document::decode(bytes).map_err(|error| vec![plain(error.to_string())])?;
    let error = |line: Option<u64>, message| PlanError { line, excerpt: excerpt(&text, line), ..plain(message) };

    let documents = document::read(&text).map_err(|(line, message)| vec![error(line, message)])?;
    let (document, root, value) =
        locate(&documents, origin.name).map_err(|(line, message)| vec![error(line, message)])?;
    // Helm lets a key repeat, so that is an error only on the way to the plan and within it.
    let concerns_plan = |path: &str| is_within(path, root) || is_within(root, path);
    if let Some((path, line)) = document.duplicates.iter().find(|(path, _)| concerns_plan(path)) {
        return Err(vec![error(Some(*line), format!("duplicate key `{}`", path.trim_start_matches('.')))]);
    }
    if let Value::String(inner) = value
        && outermost
        && !root.is_empty()
    {
        let label = format!("{} ({})", origin.label, root.trim_start_matches('.'));
        let inner = super::drafted::resolve(&text, inner);
        let mut plan = parse_nested(inner.as_bytes(), PlanOrigin { label: &label, ..origin }, rules, false)?;
        if !plan.certificates.is_empty() {
            plan.rendered = documents.into_iter().map(|document| document.value).collect();
        }
        return Ok(plan);
    }
    let at = |path: &str, message: String| {
        let message = if path.is_empty() { message } else { format!("{}: {message}", path.trim_start_matches('.')) };
        error(document.line(&format!("{root}{path}")), message)
    };

    // Before the keys, since those of a later version would all be unknown.
    if !(value["version"].is_null() || value["version"] == 1) {
        return Err(vec![at(
            ".version",
            format!("{} is unknown: this bookend reads version 1, as a number", value["version"]),
        )]);
    }
    if !value.is_object() {
        return Err(vec![at("", "a plan is a map with keys such as `defaults` and `teardown`".into())]);
    }
    let build = |value: &Value| {
        let mut plan: Plan = serde_path_to_error::deserialize(PlanValue(value)).map_err(|problem| {
            let is_at_root = problem.path().iter().next().is_none();
            let path = if is_at_root { String::new() } else { format!(".{}", problem.path()) };
            let error =
                if mentions_secrets(&text) { problem.into_inner().without_value() } else { problem.into_inner() };
            vec![(path, error.to_string())]
        })?;
        plan.source.clone_from(value);
        if let Some(name) = origin.name
            && plan.name.is_empty()
        {
            name.clone_into(&mut plan.name);
        }
        let problems = (rules.validate)(&plan);
        if problems.is_empty() { Ok(plan.link()) } else { Err(problems) }
    };
    let mut value = value.clone();
    let mut omissions = Vec::new();
    loop {
        let problems = match build(&value) {
            Ok(plan) => return Ok(Plan { omissions, ..plan }),
            Err(problems) => problems,
        };
        let omit = |(path, text): &Violation| {
            let index = path.split(['[', ']']).nth(1).unwrap_or_default();
            let mut sections = rules.dispensable.iter().map(|section| section.replace('*', index));
            let section = sections.find(|section| path.starts_with(section))?;
            let (parent, key) = section.rsplit_once('.')?;
            let parent = PointerBuf::from_tokens(parent.split(['.', '[', ']']).filter(|token| !token.is_empty()));
            value.pointer_mut(parent.as_str())?.as_object_mut()?.remove(key)?;
            Some(format!("going on without the plan's {}: {}", section.trim_start_matches('.'), at(path, text.clone())))
        };
        match problems.iter().find_map(omit) {
            Some(omission) => omissions.push(omission),
            None => return Err(problems.into_iter().map(|(path, text)| at(&path, text)).collect()),
        }
    }
}

fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

type Located<'a> = (&'a Document, &'static str, &'a Value);

fn locate<'a>(documents: &'a [Document], name: Option<&str>) -> Result<Located<'a>, (Option<u64>, String)> {
    let label = |document: &'a Document, key: &str| document.value["metadata"]["labels"][key].as_str();
    if documents.iter().any(|document| document.value["kind"].is_string()) {
        let plans: Vec<_> = (documents.iter())
            .filter(|document| label(document, names::ROLE_LABEL) == Some("plan"))
            .filter(|document| name.is_none() || label(document, names::PLAN_LABEL) == name)
            .collect();
        return match plans[..] {
            [document] => Ok((document, ".data", &document.value["data"][names::PLAN_KEY])),
            [] => Err((None, "it holds Kubernetes objects, and the plan's ConfigMap is not among them".into())),
            _ => {
                let names: Vec<_> = plans.iter().filter_map(|document| label(document, names::PLAN_LABEL)).collect();
                Err((None, format!("it holds several plans ({}): pick one with --plan-name", names.join(", "))))
            }
        };
    }
    match documents {
        [] => Err((None, "it is empty; a plan that does nothing is `version: 1`".into())),
        [document] => Ok([(".bookend.plan", "/bookend/plan"), (".plan", "/plan")]
            .into_iter()
            .find_map(|(root, pointer)| Some((document, root, document.value.pointer(pointer)?)))
            .unwrap_or((document, "", &document.value))),
        [_, second, ..] => Err((second.line(""), "a second document starts here, and a plan is one".into())),
    }
}

fn mentions_secrets(text: &str) -> bool {
    text.contains("Secret") || text.contains("secrets")
}

fn excerpt(text: &str, line: Option<u64>) -> Option<String> {
    let line = text.lines().nth(usize::try_from(line?).ok()?.checked_sub(1)?)?;
    (line.len() <= 160 && !mentions_secrets(text)).then(|| line.trim().to_owned())
}

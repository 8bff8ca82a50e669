//! `--skip`, and the annotation that stands in for it where an uninstall takes no new values.

use crate::{
    cluster::Object,
    plan::{GUARDS, Guards, Selector, Stage, names::SKIP_ANNOTATION, nearest},
    report::{Event, Exit, Failure, Outcome, Problem, Reporter},
};

#[derive(Clone, Default)]
pub struct Skipped {
    /// All that could be skipped.
    known: Vec<String>,
    names: Vec<String>,
}

impl Skipped {
    /// From `--skip`, for a phase with these guards and stages.
    pub fn new(names: &[String], guards: &Guards<'_>, stages: &[Stage]) -> Outcome<Self> {
        let known = stages.iter().map(|stage| &*stage.name).chain(guards.names()).chain([GUARDS]);
        let mut skipped = Self { known: known.map(str::to_owned).collect(), names: Vec::new() };
        skipped.add("--skip", names.iter().map(String::as_str)).map(|()| skipped)
    }

    pub fn add_annotated(&mut self, config_map: Option<&Object>) -> Outcome {
        let Some((config_map, names)) =
            config_map.and_then(|object| Some((object, object.annotation(SKIP_ANNOTATION)?)))
        else {
            return Ok(());
        };
        self.add(&format!("the annotation {SKIP_ANNOTATION} on {}", config_map.reference()), names.split(','))
    }

    /// A misspelt name is an error: the stage that was meant would run.
    fn add<'a>(&mut self, source: &str, names: impl Iterator<Item = &'a str>) -> Outcome {
        let known = || self.known.iter().map(String::as_str);
        for name in names.map(str::trim).filter(|name| !name.is_empty()) {
            if !known().any(|known| known == name) {
                let near = nearest(name, known()).map_or(GUARDS, |(near, _)| near);
                let message =
                    format!("{source} names `{name}`, which is no stage of this plan; did you mean `{near}`?");
                return Err(Failure::new(Exit::BadInput, Problem::new(message)));
            }
            if !self.contains(name) {
                self.names.push(name.to_owned());
            }
        }
        Ok(())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.names.iter().any(|skipped| skipped == name)
    }

    pub fn has_guard(&self, guard: &Selector) -> bool {
        self.contains(GUARDS) || guard.name.as_ref().is_some_and(|name| self.contains(name))
    }

    /// `guards`, less those that are skipped.
    pub fn leave<'a>(&self, mut guards: Guards<'a>) -> Guards<'a> {
        guards.retain(|guard| !self.has_guard(guard));
        guards
    }

    /// The list that skips `name` as well.
    pub fn and(&self, name: &str) -> String {
        self.names.iter().map(String::as_str).chain([name]).collect::<Vec<_>>().join(",")
    }

    /// Says so if `name` is skipped, and returns whether it is.
    pub fn announce(&self, reporter: &Reporter, name: &str) -> bool {
        if self.contains(name) {
            reporter.emit(Event::StageSkipped { stage: name.to_owned(), reason: None });
        }
        self.contains(name)
    }
}

/// Completes "To ...", for skipping what a run failed at.
pub fn skipping(stage: &str, guards: &Guards<'_>) -> String {
    match stage.split(',').next() {
        Some(GUARDS) => "skip the guards".into(),
        Some(first) if guards.names().any(|name| name == first) => format!("skip the guard {stage}"),
        _ => format!("skip the stage {stage}"),
    }
}

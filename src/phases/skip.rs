//! `--skip`, and the annotation that stands in for it where an uninstall takes no new values.

use crate::{
    cluster::Object,
    plan::{GUARDS, Stage, names::SKIP_ANNOTATION, nearest},
    report::{Event, Exit, Failure, Outcome, Problem, Reporter},
};

#[derive(Clone, Default)]
pub struct Skipped(Vec<String>);

impl Skipped {
    pub fn new(names: &[String], stages: &[Stage]) -> Outcome<Self> {
        let mut skipped = Self::default();
        skipped.add("--skip", names.iter().map(String::as_str), stages).map(|()| skipped)
    }

    pub fn add_annotated(&mut self, config_map: Option<&Object>, stages: &[Stage]) -> Outcome {
        let Some((config_map, names)) =
            config_map.and_then(|object| Some((object, object.annotation(SKIP_ANNOTATION)?)))
        else {
            return Ok(());
        };
        self.add(&format!("the annotation {SKIP_ANNOTATION} on {}", config_map.reference()), names.split(','), stages)
    }

    /// A misspelt name is an error: the stage that was meant would run.
    fn add<'a>(&mut self, source: &str, names: impl Iterator<Item = &'a str>, stages: &[Stage]) -> Outcome {
        let known = || stages.iter().map(|stage| &*stage.name).chain([GUARDS]);
        for name in names.map(str::trim).filter(|name| !name.is_empty()) {
            if !known().any(|known| known == name) {
                let near = nearest(name, known()).map_or(GUARDS, |(near, _)| near);
                let message =
                    format!("{source} names `{name}`, which is no stage of this plan; did you mean `{near}`?");
                return Err(Failure::new(Exit::BadInput, Problem::new(message)));
            }
            self.0.extend((!self.contains(name)).then(|| name.to_owned()));
        }
        Ok(())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|skipped| skipped == name)
    }

    /// The list that skips `name` as well.
    pub fn and(&self, name: &str) -> String {
        self.0.iter().map(String::as_str).chain([name]).collect::<Vec<_>>().join(",")
    }

    /// Says so if `name` is skipped, and returns whether it is.
    pub fn announce(&self, reporter: &Reporter, name: &str) -> bool {
        if self.contains(name) {
            reporter.emit(Event::StageSkipped { stage: name.to_owned() });
        }
        self.contains(name)
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Plan;

    fn plan() -> Plan {
        Plan::example(
            "teardown: {refuseIf: [{name: in-use, resource: pods}, {resource: services}], stages: [{name: drain}]}",
        )
    }

    fn skipped(plan: &Plan, names: &[&str]) -> Outcome<Skipped> {
        Skipped::new(
            &Vec::from_iter(names.iter().map(|name| name.to_string())),
            &plan.teardown.guards(),
            &plan.teardown.stages,
        )
    }

    #[test]
    fn a_guard_is_skipped_by_its_own_name_or_with_all_of_them() {
        let plan = plan();
        for (name, left) in [("drain", &["pods", "services"][..]), ("in-use", &["services"]), (GUARDS, &[])] {
            let guards = skipped(&plan, &[name]).unwrap().leave(plan.teardown.guards());
            assert_eq!(Vec::from_iter(guards.iter().map(|guard| guard.resource.as_str())), left, "{name}");
        }
    }

    #[test]
    fn a_misspelt_name_is_refused_with_the_nearest() {
        let failure = skipped(&plan(), &["drian"]).err().unwrap();
        assert_eq!(failure.exit, Exit::BadInput);
        assert!(failure.to_string().ends_with("did you mean `drain`?"), "{failure}");
    }

    #[test]
    fn the_annotation_adds_to_the_flag() {
        let annotated = |names: &str| {
            let config_map =
                Object::example("configmaps", &format!("metadata: {{annotations: {{{SKIP_ANNOTATION}: '{names}'}}}}"));
            let mut skipped = skipped(&plan(), &["drain"]).unwrap();
            skipped.add_annotated(Some(&config_map)).ok().map(|()| skipped.and("next"))
        };
        assert_eq!(annotated(" in-use, drain,").as_deref(), Some("drain,in-use,next"));
        assert_eq!(annotated("nothing"), None);
    }

    #[test]
    fn what_failed_is_called_a_guard_or_a_stage() {
        for (failed, expected) in [
            (GUARDS, "skip the guards"),
            ("in-use,other", "skip the guard in-use,other"),
            ("drain", "skip the stage drain"),
        ] {
            assert_eq!(skipping(failed, &plan().teardown.guards()), expected);
        }
    }
}

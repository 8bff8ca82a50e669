//! The verbs of a stage, one in each file: what it wants of an object, how it gets that, the rights
//! that this takes, and its words.

pub mod delete;
pub mod disarm;
mod handler;
pub mod migrate;
mod patch;
mod release;
pub mod stop;
mod strip;
pub mod wait;

pub use self::handler::{Definition, Handler, Input, Trigger};
use crate::plan::{Plan, Selector, Stage, Target, Verb};

pub fn handler(verb: Verb) -> &'static dyn Handler {
    match verb {
        Verb::Delete => &delete::DeleteVerb,
        Verb::Release => &release::ReleaseVerb,
        Verb::Stop => &stop::StopVerb,
        Verb::Disarm => &disarm::DisarmVerb,
        Verb::Patch => &patch::PatchVerb,
        Verb::Strip => &strip::StripVerb,
        Verb::Migrate => &migrate::MigrateVerb,
        Verb::Wait => &wait::WaitVerb,
    }
}

pub fn definition(verb: Verb) -> Definition {
    handler(verb).definition()
}

/// The selectors of `stage` and of its conditions that pick objects of a resource.
pub fn object_selectors(stage: &Stage) -> impl Iterator<Item = &Selector> {
    let own = if definition(stage.verb()).takes_kinds { &[] } else { stage.selectors() };
    own.iter().chain(stage.conditions().iter()).filter(|selector| selector.target() == Target::Objects)
}

/// The stages that the sidecar runs on SIGTERM, in the teardown's order.
pub fn shutdown_stages(plan: &Plan) -> impl Iterator<Item = &Stage> {
    let named = plan.sidecar.on_shutdown.stages.as_ref();
    let is_wanted = move |stage: &&Stage| named.is_none_or(|names| names.contains(&stage.name));
    plan.teardown.stages.iter().filter(|stage| definition(stage.verb()).runs_at_shutdown).filter(is_wanted)
}

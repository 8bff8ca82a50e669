//! A phase as data: guards, steps, a deadline, and what a failure does.

use futures::{FutureExt, future::LocalBoxFuture};
use tokio::time::Instant;

use super::{Context, skip::Skipped, stage::StageRunner};
use crate::{
    managed::defaults::Owned,
    plan::{Guards, Selector, Stage},
    report::Outcome,
    rules::Needs,
};

/// Work of a phase's own, which no plan spells out as a stage.
pub type BuiltinStep<'a> = LocalBoxFuture<'a, Outcome>;

pub enum Step<'a> {
    Stage(Box<StageRunner<'a>>),
    Builtin(BuiltinStep<'a>),
}

impl<'a> Step<'a> {
    pub fn builtin(work: impl Future<Output = Outcome> + 'a) -> Self {
        Self::Builtin(work.boxed_local())
    }

    /// `None` for an implied stage that selects nothing.
    pub fn stage(cx: &'a Context, stage: &'a Stage, defaults: &'a [Owned]) -> Option<Self> {
        let runner = StageRunner::new(cx, stage, defaults);
        (!runner.is_void()).then(|| Self::Stage(runner.into()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AfterFailure {
    Stop,
    /// Stop, and list what the later stages would have changed.
    ListRemaining,
    /// Go on with the later steps, as there will be no second run. There is no time for checks
    /// that only serve a better report.
    CarryOn,
}

pub struct Phase<'a> {
    pub guards: Guards<'a>,
    /// The `refuseUnless` guards that are not checked again.
    pub settled_guards: Vec<&'a Selector>,
    /// These run after the guards, and change nothing either.
    pub checks: Vec<BuiltinStep<'a>>,
    pub steps: Vec<Step<'a>>,
    pub skipped: Skipped,
    pub deadline: Instant,
    pub after_failure: AfterFailure,
    /// The rights that the built-in steps need, and until when all rights have to arrive. With `None`, none is checked.
    pub rights: Option<(Needs<'a>, Instant)>,
}

impl<'a> Phase<'a> {
    /// A phase of just these stages, which ends at the deadline of `cx`.
    pub fn of(cx: &'a Context, stages: impl IntoIterator<Item = &'a Stage>, defaults: &'a [Owned]) -> Self {
        Self {
            guards: Guards::default(),
            settled_guards: Vec::new(),
            checks: Vec::new(),
            steps: stages.into_iter().filter_map(|stage| Step::stage(cx, stage, defaults)).collect(),
            skipped: Skipped::default(),
            deadline: cx.cluster.deadline(),
            after_failure: AfterFailure::Stop,
            rights: None,
        }
    }

    /// The stages that are not skipped.
    pub fn stages(&self) -> Vec<&StageRunner<'a>> {
        let stages = self.steps.iter().filter_map(|step| match step {
            Step::Stage(runner) => Some(&**runner),
            Step::Builtin(_) => None,
        });
        stages.filter(|runner| !self.skipped.contains(&runner.stage().name)).collect()
    }
}

//! A goal for the objects of one query: the unit of every stage.

use std::{cell::RefCell, collections::HashSet};

use super::{Context, Goal, Verdict, by, goal::Setting, keep, waiting::Hold};
use crate::{
    cluster::{Object, Query, Result},
    plan::names::KEEP_ANNOTATION,
    report::Problem,
};

type Predicate<'a> = Box<dyn Fn(&Object) -> bool + 'a>;

pub struct Task<'a> {
    pub query: Query,
    pub goal: Goal<'a>,
    /// Narrows the query by what a selector cannot say, such as whose the object is.
    only: Option<Predicate<'a>>,
    /// Whether to say so when an object is passed over.
    mention_others: bool,
    /// The UIDs of the objects that would take a kept one along.
    spared: RefCell<HashSet<String>>,
}

impl<'a> Task<'a> {
    pub fn new(query: Query, goal: Goal<'a>) -> Self {
        let query = if goal.needs_body() { query.whole() } else { query };
        Self { query, goal, only: None, mention_others: false, spared: RefCell::default() }
    }

    pub fn only(self, predicate: impl Fn(&Object) -> bool + 'a) -> Self {
        Self { only: Some(Box::new(predicate)), ..self }
    }

    pub fn mentioning_others(self) -> Self {
        Self { mention_others: true, ..self }
    }

    /// Whether `object`, which the query gave, is this task's business.
    pub fn takes(&self, object: &Object) -> bool {
        self.only.as_ref().is_none_or(|only| only(object))
    }

    /// Whether `object` is, or holds, something that must not be deleted.
    pub fn has_spared(&self, object: &Object) -> bool {
        keep::is_kept(object) || self.spared.borrow().contains(object.uid())
    }

    /// To be asked before `object` is deleted. If it would take a kept object along, this task
    /// leaves it from now on.
    pub async fn spares(&self, cx: &Context, object: &Object) -> Result<bool> {
        if self.has_spared(object) {
            return Ok(true);
        }
        let Some(kept) = keep::kept_within(cx, object).await? else { return Ok(false) };
        let object_name = object.reference();
        cx.reporter().warn(format!("{object_name} is not deleted: {kept} would go with it, and has {KEEP_ANNOTATION}"));
        self.spared.borrow_mut().insert(object.uid().to_owned());
        Ok(true)
    }

    /// Asks [`Self::spares`] of every object, for a caller that deletes none.
    pub async fn find_spared(&self, cx: &Context) -> Result<()> {
        if matches!(self.goal, Goal::Delete { .. }) && keep::takes_others_along(&self.query.kind.resource()) {
            let objects = cx.cluster.collect(&self.query).await?;
            for object in objects.iter().filter(|object| self.takes(object) && !object.is_deleting()) {
                self.spares(cx, object).await?;
            }
        }
        Ok(())
    }

    pub fn assess<'v>(&self, cx: &'v Context, object: &Object) -> Verdict<'v>
    where
        'a: 'v,
    {
        if self.spared.borrow().contains(object.uid()) {
            return Verdict::Met;
        }
        if self.takes(object) {
            let setting = Setting { now: cx.cluster.now(), occasion: cx.occasion, plan: &cx.plan, rules: cx.rules() };
            let verdict = self.goal.assess(object, setting);
            if let Verdict::Spare(reason) = &verdict {
                cx.reporter().warn(format!("{} {reason}", object.reference()));
            }
            return verdict;
        }
        if self.mention_others {
            let created = by(&object.managers_of(""));
            cx.reporter()
                .warn(format!("{} is left alone: it was created{created}, not by this plan", object.reference()));
        }
        Verdict::Met
    }

    /// What is wrong with `object`, if anything. With `undone`, the goal had been met before.
    pub fn problem(&self, cx: &Context, object: &Object, undone: bool) -> Option<Problem> {
        match self.assess(cx, object) {
            Verdict::Met | Verdict::Spare(_) | Verdict::Confirm(_) => None,
            Verdict::Wait { .. } => Some(Hold::on(object, self.goal).problem(cx.cluster.now())),
            Verdict::Act(act) => Some(match act.undoing(object).filter(|_| undone) {
                Some(undoing) => contested(object, undoing),
                None => Problem::about(object.reference(), act.lack()),
            }),
        }
    }
}

pub fn contested(object: &Object, undoing: String) -> Problem {
    Problem::about(object.reference(), undoing).advise(
        "Something undoes this stage. If that is the operator, put a `stop` stage first; \
         if it is a GitOps tool, suspend it or take the object out of its source.",
    )
}

//! A goal for the objects of one query: the unit of every stage.

use super::{Context, Goal, Verdict, by, goal::Setting, waiting::Hold};
use crate::{
    cluster::{Kind, Object, Query},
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
}

impl<'a> Task<'a> {
    pub fn new(query: Query, goal: Goal<'a>) -> Self {
        let query = if goal.needs_body() { query.whole() } else { query };
        Self { query, goal, only: None, mention_others: false }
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

    /// The same for an object from anywhere.
    pub fn covers(&self, object: &Object) -> bool {
        let same_kind = match &self.query.kind {
            Kind::Resource(resource) => *resource == object.api.resource,
            kind @ Kind::Manifest { kind: name, .. } => {
                *name == object.api.kind && kind.group() == object.api.resource.group()
            }
        };
        let namespace = object.api.namespace(self.query.namespace.as_deref());
        same_kind
            && (namespace.is_none() || namespace == object.namespace())
            && self.query.matches(object)
            && self.takes(object)
    }

    pub fn assess<'v>(&self, cx: &'v Context, object: &Object) -> Verdict<'v>
    where
        'a: 'v,
    {
        if self.takes(object) {
            return self
                .goal
                .assess(object, Setting { now: cx.cluster.now(), occasion: cx.occasion, rules: cx.rules() });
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
            Verdict::Met | Verdict::Confirm(_) => None,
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

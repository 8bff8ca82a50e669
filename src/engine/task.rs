//! A goal for the objects of one query: the unit of every stage.

use std::rc::Rc;

use super::{Goal, Verdict, followed::FollowedObjects, waiting::WaitReason};
use crate::{
    cluster::{Cluster, Object, Query, Result, by_managers},
    kubernetes::managed_fields,
    plan::Stage,
    report::{Action, Exit, Failure, Problem},
};

type Predicate<'a> = Box<dyn Fn(&Object) -> bool + 'a>;

pub struct Task<'a> {
    pub query: Query,
    pub goal: Rc<dyn Goal + 'a>,
    /// Whether a write holds only if its object has not changed since it was assessed.
    pub is_exact: bool,
    /// Whether the plan accepts losing what a CRD or a namespace holds.
    pub with_contents: bool,
    /// It is there for a task that deletes by something that can change.
    pub(super) followed: Option<Rc<FollowedObjects>>,
    /// Narrows the query by what a selector cannot say, such as whose the object is.
    only: Option<Predicate<'a>>,
    /// Whether to say so when an object is passed over.
    mention_others: bool,
}

/// The tasks of one stage.
pub struct StageTasks<'a> {
    pub stage: &'a Stage,
    /// These run together.
    pub together: Vec<Task<'a>>,
    /// These follow one by one.
    pub afterwards: Vec<Task<'a>>,
}

impl<'a> StageTasks<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &Task<'a>> {
        self.together.iter().chain(&self.afterwards)
    }
}

impl<'a> Task<'a> {
    pub fn new(query: Query, goal: impl Goal + 'a) -> Self {
        let query = if goal.needs_body() { query.whole() } else { query };
        // An object that was picked for something that can change must not have changed.
        let is_exact = query.is_conditional();
        Self {
            query,
            goal: Rc::new(goal),
            is_exact,
            with_contents: true,
            followed: None,
            only: None,
            mention_others: false,
        }
    }

    pub fn only(self, predicate: impl Fn(&Object) -> bool + 'a) -> Self {
        Self { only: Some(Box::new(predicate)), ..self }
    }

    /// For a goal that deletes: has the task follow each object until it is gone.
    pub fn following(self) -> Self {
        Self { followed: self.query.is_conditional().then(Rc::default), ..self }
    }

    /// Whether objects that no longer match may have to be looked for.
    pub(super) fn is_following(&self) -> bool {
        self.followed.as_ref().is_some_and(|followed| followed.len() > 0)
    }

    pub(super) fn selects(&self, object: &Object) -> bool {
        self.query.matches(object) || self.followed.as_ref().is_some_and(|followed| followed.follows(object))
    }

    pub fn mentioning_others(self) -> Self {
        Self { mention_others: true, ..self }
    }

    /// Whether `object`, which the query gave, is this task's business.
    pub fn takes(&self, object: &Object) -> bool {
        self.only.as_ref().is_none_or(|only| only(object))
    }

    /// Whether `object`, which the query gave, will be gone once this task is done.
    pub fn removes(&self, cluster: &Cluster, object: &Object) -> bool {
        self.goal.removes()
            && self.takes(object)
            && cluster.spares(Action::Deleted, object).is_none()
            && !matches!(self.goal.assess(object, cluster.now()), Verdict::Met | Verdict::Spare(_))
    }

    /// The goal's verdict. An object that is passed over or spared gets its warning here.
    pub fn assess(&self, cluster: &Cluster, object: &Object) -> Verdict {
        let reason = match self.takes(object).then(|| self.goal.assess(object, cluster.now())) {
            Some(Verdict::Spare(reason)) => reason,
            Some(verdict) => return self.within_bounds(cluster, object, verdict),
            None if self.mention_others => {
                format!(
                    "is left alone: it was created{} outside this plan",
                    by_managers(&managed_fields::writers(object, &[]))
                )
            }
            None => return Verdict::Met,
        };
        cluster.reporter().warn(format!("{} {reason}", object.reference()));
        Verdict::Met
    }

    fn within_bounds(&self, cluster: &Cluster, object: &Object, verdict: Verdict) -> Verdict {
        let warning = match &verdict {
            Verdict::Change(change) | Verdict::Confirm(change) => cluster.spares(change.action, object),
            Verdict::Wait { .. } if self.goal.removes() => cluster.spares(Action::Deleted, object),
            _ => None,
        };
        let Some(warning) = warning else { return verdict };
        cluster.reporter().warn(warning);
        Verdict::Met
    }

    /// Has the goal examine every object, for a caller that acts on none.
    pub async fn examine(&self, cluster: &Cluster) -> Result<()> {
        if self.goal.examines(&self.query.kind.resource()) {
            for object in cluster.collect(&self.query).await?.iter().filter(|object| self.takes(object)) {
                self.goal.examine(cluster, object).await?;
            }
        }
        Ok(())
    }

    /// Whatever is short of the goal now. With `was_met`, that means that something undid it.
    pub async fn remaining(&self, cluster: &Cluster, was_met: bool) -> Result<Option<Failure>> {
        let note = |left: &mut Option<Failure>, object: Object| {
            let problem = match self.assess(cluster, &object) {
                Verdict::Met | Verdict::Spare(_) | Verdict::Confirm(_) => return,
                Verdict::Wait { .. } => WaitReason::on(&object, &*self.goal).problem(cluster.now()),
                Verdict::Change(change) => match change.undone.filter(|_| was_met) {
                    Some(undone) => contested(&object, undone),
                    None => Problem::about(object.reference(), change.lack),
                },
            };
            left.get_or_insert(Failure::none(Exit::NotDone)).push(problem);
        };
        cluster.fold(&self.query, note).await
    }

    /// Reports what converging would do to the cluster as it is now.
    pub async fn preview(&self, cluster: &Cluster) -> Result<()> {
        self.examine(cluster).await?;
        for query in cluster.expand(&self.query).await? {
            let mut listing = cluster.list(&query).await?;
            while let Some(object) = listing.next().await? {
                let (action, detail) = match self.assess(cluster, &object) {
                    Verdict::Change(change) => (change.action, change.detail),
                    Verdict::Wait { .. } => (Action::Awaited, None),
                    Verdict::Met | Verdict::Spare(_) | Verdict::Confirm(_) => continue,
                };
                let remark = self.goal.preview(cluster, &object).await?;
                cluster.report(action, object.reference(), detail.or(remark));
            }
        }
        Ok(())
    }
}

pub fn contested(object: &Object, undone: String) -> Problem {
    Problem { is_contested: true, ..Problem::about(object.reference(), undone) }.advise(
        "Something undoes this stage. If that is the operator, put a `stop` stage first; \
         if it is a GitOps tool, suspend it or take the object out of its source.",
    )
}

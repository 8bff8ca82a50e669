//! What each verb wants of an object, and how far an object is from that. All of it is pure.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value};

use super::{by, keep, parents, parents::Rule, record::Was, replaced, workload};
use crate::{
    cluster::Object,
    plan::{Force, Plan, WaitFor, names::KEEP_ANNOTATION, reflects},
    report::Action,
};

/// Why stages are being run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Teardown,
    /// The sidecar is at its everyday work.
    Upkeep,
    /// The operator is going for good, with no hook to tear it down.
    FinalShutdown,
    /// The operator will be back, and will finish the deletions that have begun.
    Restart,
}

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Delete {
        force: Option<&'a Force>,
        with_contents: bool,
    },
    Release(&'a [String]),
    Stop,
    Disarm,
    Patch(&'a Map<String, Value>),
    Gone,
    Reach(&'a WaitFor),
    /// No object is a parent under this rule any more.
    Parents(&'a Rule),
    /// None that is being deleted is.
    DeletedParents(&'a Rule),
}

pub enum Verdict<'a> {
    Met,
    /// It is left as it is, for this reason, and that is no failure.
    Spare(String),
    Act(Act<'a>),
    /// It looks met, but only the API server can say for sure. Worth one write, not a retry.
    Confirm(Act<'a>),
    /// Someone else has to move. At `due`, force applies.
    Wait {
        due: Option<Timestamp>,
    },
}

pub enum Act<'a> {
    Delete,
    Force(Vec<String>),
    Release(Vec<String>),
    Stop(Was),
    Disarm(Was),
    Patch(&'a Map<String, Value>),
    /// Delete a parent's dependents, then take its finalizer off.
    Finalize(&'a Rule),
    /// Take a parent's finalizer off, and leave its dependents.
    Disown(&'a Rule),
}

/// What a verdict depends on besides the object.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub now: Timestamp,
    pub occasion: Occasion,
    pub plan: &'a Plan,
    pub rules: &'a [Rule],
}

/// Those of `names` that `object` has: first the ones to remove, then those that another plan needs.
fn carried(plan: &Plan, object: &Object, names: &[String]) -> (Vec<String>, Vec<String>) {
    let present = object.finalizers();
    let carried = names.iter().filter(|name| present.contains(&name.as_str())).cloned();
    carried.partition(|name| !parents::is_needed_by_another_plan(plan, object, name))
}

fn release<'a>(plan: &Plan, object: &Object, names: &[String]) -> Verdict<'a> {
    match carried(plan, object, names) {
        (names, _) if !names.is_empty() => Verdict::Act(Act::Release(names)),
        (_, shared) if !shared.is_empty() => Verdict::Spare(format!(
            "keeps {}: another plan has a claim on it, in an annotation bookend.dev/parent-ID",
            shared.join(", ")
        )),
        _ => Verdict::Met,
    }
}

/// A deletionTimestamp is cut to the second, so the deletion may be a second younger than it says.
fn force_due(object: &Object, force: &Force) -> Option<Timestamp> {
    if force.after.0.is_zero() {
        return Some(Timestamp::MIN);
    }
    object.deletion_began()?.checked_add(force.after.0).ok()?.checked_add(SignedDuration::from_secs(1)).ok()
}

impl<'a> Goal<'a> {
    pub fn needs_body(self) -> bool {
        matches!(self, Self::Stop | Self::Disarm | Self::Patch(_) | Self::Reach(_))
    }

    pub fn assess(self, object: &Object, setting: Setting<'a>) -> Verdict<'a> {
        let mut parent_of = setting.rules.iter().filter(|rule| rule.has_claimed(object));
        let let_go = |rule| match setting.occasion {
            Occasion::FinalShutdown if !object.is_deleting() => Verdict::Act(Act::Disown(rule)),
            _ => Verdict::Act(Act::Finalize(rule)),
        };
        let act_or_met = |act: Option<Act<'a>>| act.map_or(Verdict::Met, Verdict::Act);
        match self {
            Self::Delete { .. } if keep::is_kept(object) => {
                Verdict::Spare(format!("is not deleted: it has the annotation {KEEP_ANNOTATION}"))
            }
            Self::Delete { .. } if !object.is_deleting() => Verdict::Act(Act::Delete),
            Self::Delete { force: Some(force), .. } => {
                // A parent's own finalizer goes after its dependents, and no sooner.
                let (mut names, _) = carried(setting.plan, object, &force.finalizers);
                parent_of.for_each(|rule| names.retain(|name| *name != rule.parent.finalizer));
                match force_due(object, force).filter(|_| !names.is_empty()) {
                    Some(due) if due <= setting.now => Verdict::Act(Act::Force(names)),
                    due => Verdict::Wait { due },
                }
            }
            Self::Delete { force: None, .. } | Self::Gone => Verdict::Wait { due: None },
            Self::Release(_) if setting.occasion == Occasion::Restart && object.is_deleting() => Verdict::Met,
            Self::Release(names) => match parent_of.find(|rule| names.contains(&rule.parent.finalizer)) {
                Some(rule) if setting.occasion != Occasion::Restart => let_go(rule),
                _ => release(setting.plan, object, names),
            },
            Self::Stop => match workload::running(object) {
                Some(was) => Verdict::Act(Act::Stop(was)),
                None if workload::is_observed(object) => Verdict::Met,
                None => Verdict::Wait { due: None },
            },
            Self::Disarm => act_or_met(replaced::armed(object).map(Act::Disarm)),
            Self::Patch(with) => {
                let (patch, mut patched) = (Value::Object(with.clone()), object.value.clone());
                json_patch::merge(&mut patched, &patch);
                match (patched == object.value, reflects(&object.value, &patch)) {
                    (true, _) => Verdict::Met,
                    // The difference may be no more than what the server adds or leaves out.
                    (false, true) => Verdict::Confirm(Act::Patch(with)),
                    (false, false) => Verdict::Act(Act::Patch(with)),
                }
            }
            Self::Reach(wait_for) if wait_for.holds(&object.value) => Verdict::Met,
            Self::Reach(_) => Verdict::Wait { due: None },
            Self::Parents(rule) if rule.has_claimed(object) => let_go(rule),
            Self::DeletedParents(rule) if rule.has_claimed(object) && object.is_deleting() => let_go(rule),
            Self::Parents(_) | Self::DeletedParents(_) => Verdict::Met,
        }
    }
}

impl Act<'_> {
    pub fn action(&self) -> Action {
        match self {
            Self::Delete => Action::Deleted,
            Self::Force(_) => Action::Forced,
            Self::Release(_) | Self::Finalize(_) | Self::Disown(_) => Action::Released,
            Self::Stop(_) => Action::Stopped,
            Self::Disarm(_) => Action::Disarmed,
            Self::Patch(_) => Action::Patched,
        }
    }

    pub fn detail(&self) -> Option<String> {
        match self {
            Self::Delete | Self::Patch(_) => None,
            Self::Force(names) | Self::Release(names) => Some(names.join(", ")),
            Self::Stop(was) | Self::Disarm(was) => Some(was.describe()),
            Self::Finalize(rule) | Self::Disown(rule) => Some(rule.parent.finalizer.clone()),
        }
    }

    /// What is wrong with an object that needs this.
    pub fn lack(&self) -> String {
        match self {
            Self::Delete => "is still there".into(),
            Self::Force(names) | Self::Release(names) => format!("still has the finalizer {}", names.join(", ")),
            Self::Stop(_) => "is not stopped".into(),
            Self::Disarm(_) => "is not disarmed".into(),
            Self::Patch(_) => "is not patched".into(),
            Self::Finalize(rule) | Self::Disown(rule) => {
                format!("is still a parent, with the finalizer {}", rule.parent.finalizer)
            }
        }
    }

    /// What must have happened for `object` to need this again. `None` for an act that is due in
    /// the normal course of things.
    pub fn undoing(&self, object: &Object) -> Option<String> {
        let added =
            |name: &str| format!("was given the finalizer {name} again{}", by(&object.managers_of_finalizer(name)));
        Some(match self {
            Self::Force(_) => return None,
            Self::Finalize(_) if object.is_deleting() => return None,
            Self::Delete => format!("was created anew{}", by(&object.managers_of(""))),
            Self::Release(names) => added(names.first()?),
            Self::Finalize(rule) | Self::Disown(rule) => added(&rule.parent.finalizer),
            Self::Stop(Was::Replicas(_)) => {
                format!("was scaled up again{}", by(&object.managers_of("/f:spec/f:replicas")))
            }
            Self::Stop(_) => format!("was started again{}", by(&object.managers_of("/f:spec/f:template"))),
            Self::Disarm(_) => format!("was armed again{}", by(&object.managers_of("/f:webhooks"))),
            Self::Patch(_) => format!("was changed back{}", by(&object.managers_of(""))),
        })
    }
}

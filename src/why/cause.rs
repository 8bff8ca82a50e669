//! What every cause has to offer: a line of text, a suggestion, and its part in a rescue plan.

use std::fmt::Display;

use crate::{
    plan::Selector,
    plan_writer::{Entry, Is},
    report::ObjectRef,
};

/// A cause displays as its line in the output.
pub trait Cause: Display {
    /// The facts that tell it from others of its type. A scan shows causes that agree in them as one.
    fn identity(&self) -> Vec<String> {
        Vec::new()
    }

    /// Further lines to print under it.
    fn details(&self) -> Vec<String> {
        Vec::new()
    }

    /// The safest thing to do about it. There is none where that is up to the causes under it.
    fn suggestion(&self) -> Option<Suggestion> {
        None
    }

    /// What a rescue plan does about it.
    fn fixes(&self) -> Vec<Fix> {
        Vec::new()
    }

    /// The controller that a deletion waits for, if that is not seen to run.
    fn idle_controller(&self) -> Option<IdleController<'_>> {
        None
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum IdleController<'a> {
    /// No workload shows it, as after an uninstall.
    Unseen,
    Installed(&'a ObjectRef),
}

pub struct Suggestion {
    pub priority: Priority,
    pub action: String,
    pub risk: Risk,
    /// The arguments of a kubectl command, if one helps. It only reads, unless `risk` says what it may harm.
    pub kubectl: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Risk {
    None,
    /// It lets a deletion take its normal course.
    NothingNew,
    Of(&'static str),
}

impl Risk {
    pub fn text(self) -> &'static str {
        match self {
            Self::None => "None.",
            Self::NothingNew => "None beyond the deletion that was asked for, which then goes ahead.",
            Self::Of(harm) => harm,
        }
    }
}

/// The order in which causes are best dealt with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// It keeps controllers from doing their part, so the other causes may go with it.
    Blocker,
    /// It holds the object, and will not go by itself.
    Holder,
    /// Kubernetes reports trouble that nothing else accounts for.
    Reported,
    /// It is likely to go by itself.
    Transient,
    /// It could hold the object, and nothing shows that it does.
    Possible,
    /// Only Kubernetes itself has yet to act.
    Idle,
}

/// The arguments of `kubectl VERB OBJECT`.
pub fn kubectl(verb: &str, object: &ObjectRef) -> Vec<String> {
    [vec![verb.to_owned()], object.arguments()].concat()
}

/// Narrows a selector to the objects whose deletion has begun.
pub fn deleting(selector: Selector) -> Selector {
    selector.with("metadata.deletionTimestamp", Is::present())
}

pub enum Fix {
    /// The plan has this entry in this stage.
    Stage(RescueStage, Entry),
    /// The plan deletes the objects, and removes this finalizer if its controller does not.
    Force(String, Entry),
    /// This finalizer may have a controller, so nothing removes it as printed, from any object.
    Spare(String),
    /// The plan refuses to run if this matches, since its reason has then passed.
    RefuseIf(Selector),
    /// No plan can clear it. The text says what is left for a person to do.
    Manual(String),
    /// It fails the plan's own writes too, so the plan is no alternative to dealing with it.
    Obstructed,
}

impl Fix {
    /// Whether the plan does it as printed, with no line to uncomment.
    pub fn is_automatic(&self) -> bool {
        matches!(self, Self::Stage(_, entry) | Self::Force(_, entry) if entry.sure)
    }
}

/// A stage of a rescue plan. Each clears the way for those after it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum RescueStage {
    Disarm,
    DropConversion {
        crd: String,
        /// The conversion to put back afterwards, as JSON.
        saved: Option<String>,
    },
    DropApiService,
    Release(String),
    ForceDelete,
}

//! One stream of typed events. Text, JSON, progress and the closing report all come from it.

mod difference;
mod escape;
mod event;
mod failure;
pub mod junit;
mod object_ref;
mod progress;
mod reporter;
mod sample;
mod step;
mod text;
pub mod words;

pub use self::{
    difference::{Difference, Verdict},
    escape::{escape, escape_json, shell, truncate, wrap},
    event::{Action, Advice, Event, Finding, Layout, NextStep, Summary, Unseen},
    failure::{Exit, Failure, LISTED, Outcome, Problem},
    object_ref::ObjectRef,
    progress::Progress,
    reporter::{Format, Report, Reporter, seconds},
    sample::Sample,
    step::{Step, StepVerdict},
};

//! The plan: its types, how it is read, and what follows from it without a cluster.

mod de;
mod defaults;
mod document;
mod duration;
mod filter;
mod labels;
mod manifest;
pub mod names;
mod parse;
mod path;
mod permission;
mod resource;
mod root;
mod schema;
mod selector;
mod sidecar;
mod stage;
mod teardown;
pub mod template;

pub use self::{
    defaults::{DefaultObject, Install, Update, WaitFor},
    document::MAX_BYTES,
    duration::Duration,
    filter::{Condition, Filter, same},
    labels::Labels,
    manifest::{Manifest, contains, differs_in, reflects},
    names::nearest,
    parse::{Origin, PlanError, Violation, parse},
    path::{FieldPath, Segment},
    permission::{Mode, On, Permission, Right},
    resource::{Resource, Scope, known},
    root::Plan,
    schema::schema,
    selector::{Selector, Target},
    sidecar::{Dependent, Parent, Reference, Sidecar, When},
    stage::{Force, Stage, Verb},
    teardown::{GUARDS, Guards, OnFailure, Teardown},
};

//! The plan: its types, how it is read, and what follows from it without a cluster.

mod certificate;
mod de;
mod defaults;
mod document;
pub mod drafted;
mod duration;
mod filter;
mod guards;
pub mod installers;
mod labels;
mod manifest;
pub mod names;
mod parse;
mod path;
pub mod pattern;
mod permission;
mod prepare;
mod resource;
mod root;
mod schema;
mod selector;
mod shape;
mod sidecar;
mod stage;
mod teardown;
pub mod template;
mod wait_for;
pub mod written_by;

pub use self::{
    certificate::{Certificate, NamedObjects, SecretKeys},
    defaults::{DefaultObject, Install, Update},
    document::{MAX_BYTES, decode, objects, values},
    duration::Duration,
    filter::{Condition, Filter, same},
    guards::{GUARDS, Guards},
    labels::Labels,
    manifest::{Manifest, contains, differs_in, reflects},
    names::nearest,
    parse::{PlanError, PlanOrigin, Rules, Violation, parse},
    path::{FieldPath, Segment},
    permission::{Mode, On, Permission, Right},
    prepare::Prepare,
    resource::{Resource, Scope, builtin_groups, known},
    root::Plan,
    schema::schema,
    selector::{Selector, Target},
    sidecar::{Dependent, Parent, Reference, Sidecar, When},
    stage::{Force, LastInstallation, Stage, Verb},
    teardown::{OnFailure, Rescue, Teardown},
    wait_for::WaitFor,
    written_by::WrittenBy,
};

//! What a chart must not render beside a plan with certificates. All of it is pure.

use serde_json::Value;

use super::targets::Services;
use crate::{
    kubernetes::metadata::group_of,
    plan::{Certificate, Plan, Resource, known},
    report::{Exit, Failure, ObjectRef, Outcome, Problem},
};

/// Fails for each object that the plan was rendered with, and that has what bookend is to write.
pub fn check(plan: &Plan) -> Outcome {
    let mut failure = Failure::none(Exit::BadInput);
    for entry in &plan.certificates {
        for problem in plan.rendered.iter().filter_map(|object| conflict(plan, entry, object)) {
            failure.push(problem);
        }
    }
    failure.into_outcome()
}

fn conflict(plan: &Plan, entry: &Certificate, object: &Value) -> Option<Problem> {
    let resource = Resource::guess(group_of(object["apiVersion"].as_str()?), object["kind"].as_str()?);
    let name = object["metadata"]["name"].as_str()?;
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&plan.namespace);
    let about = |namespace| ObjectRef { resource: resource.clone(), namespace, name: name.to_owned() };

    if resource == known::SECRETS && name == entry.secret && namespace == plan.namespace {
        let problem = Problem::about(about(Some(namespace.to_owned())), "is rendered, and is also in `certificates`");
        return Some(problem.advise("Take it out of the templates. Every upgrade or sync would write over it."));
    }
    let services = Services { namespace: &plan.namespace, names: std::slice::from_ref(&entry.service) };
    let has_bundle = |client: &String| object.pointer(&format!("{client}/caBundle")).is_some();
    (entry.injects(&resource, name) && services.callers(object).iter().any(has_bundle)).then(|| {
        Problem::about(about(None), format!("is rendered with a caBundle for the Service {}", entry.service)).advise(
            "Take the field out of the template, even if it is empty. Helm 4 meets a conflict on it, and other \
             installers write over the CA.",
        )
    })
}

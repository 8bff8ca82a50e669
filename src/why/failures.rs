//! The ways in which `why` gives no answer, and the words for each.

use crate::{
    cluster::Error,
    plan::Resource,
    report::{Exit, Failure, ObjectRef, Problem, words},
};

pub enum NoAnswer<'a> {
    NotOneObject,
    NotAType(&'a str),
    NotAName(&'a str),
    /// `down` are the errors of the groups that could not say what they serve.
    UnknownType {
        written: Resource,
        nearest: Option<&'a str>,
        down: &'a [Error],
    },
    ObjectNotFound(&'a ObjectRef),
    NamespaceNotFound(ObjectRef),
    NoCauseSeen(&'a ObjectRef),
    NothingSeenStuck,
}

impl From<NoAnswer<'_>> for Failure {
    fn from(reason: NoAnswer<'_>) -> Self {
        let usage = |message: String| Self::new(Exit::BadInput, Problem::new(message));
        let about =
            |object: &ObjectRef, message: &str| Self::new(Exit::NotDone, Problem::about(object.clone(), message));
        match reason {
            NoAnswer::NotOneObject => usage("name one object, as TYPE/NAME or as TYPE NAME".into()),
            NoAnswer::NotAType(kind) => {
                usage(format!("`{kind}` is not a type such as ns, deployment or widgets.example.com"))
            }
            NoAnswer::NotAName(name) => {
                usage(format!("`{name}` is not the name of an object; a namespace is given with -n"))
            }
            NoAnswer::UnknownType { written, nearest, down } => {
                let hint = nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default();
                let mut failure = usage(format!("the cluster has no type `{written}`{hint}"));
                for error in down {
                    failure.push(Problem::new(format!("it may be here: {error}")));
                }
                failure
            }
            NoAnswer::ObjectNotFound(object) if object.namespace.is_some() => {
                about(object, "not found. It is gone, or it is in another namespace (-n)")
            }
            NoAnswer::ObjectNotFound(object) => about(object, "not found. It is gone"),
            NoAnswer::NamespaceNotFound(namespace) => {
                about(&namespace, "not found. It is gone, and left nothing stuck")
            }
            NoAnswer::NoCauseSeen(object) => about(object, "no cause was found in what could be seen"),
            NoAnswer::NothingSeenStuck => {
                Self::new(Exit::NotDone, Problem::new("something may be stuck among what could not be seen"))
            }
        }
    }
}

/// Helm forgets a release without waiting for its objects to go, so these can be stuck after it.
pub fn point_to_scan(mut failure: Failure) -> Failure {
    if failure.exit == Exit::BadInput {
        for advice in failure.problems.iter_mut().filter_map(|problem| problem.advice.as_mut()) {
            advice.push_str(" `bookend why -A` finds what an uninstall has left stuck.");
        }
    }
    failure
}

/// The warning for a type that several groups answer to.
pub fn ambiguous_type(taken: &Resource, others: &[&Resource]) -> String {
    format!("taking {taken}; it could also be {}", words::few(others))
}

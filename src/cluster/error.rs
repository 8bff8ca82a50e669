//! What an answer of the API server means. Its status code alone does not say.

use std::sync::Arc;

use kube::client::AuthError;
use serde_json::Value;

use crate::report::{Exit, Failure, Problem};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("could not {operation}: {message}")]
pub struct Error {
    pub operation: String,
    pub kind: ErrorKind,
    /// Safe to print: it quotes no Secret, which the source may.
    pub message: String,
    #[source]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// `operation` completes "could not ...".
    pub fn new(kind: ErrorKind, operation: impl Into<String>, message: impl Into<String>) -> Self {
        Self { operation: operation.into(), kind, message: message.into(), source: None }
    }

    pub fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No answer came.
    Unreachable,
    /// The deadline passed before the request had a fair chance.
    OutOfTime,
    Busy,
    /// A 5xx with no known cause.
    Server,
    /// The aggregated API server behind this APIService does not answer.
    GroupDown(String),
    /// This admission webhook does not answer.
    WebhookDown(String),
    ConversionDown,
    Unauthorized,
    Forbidden,
    /// Admission said no: this webhook, or else a policy or a built-in plugin.
    Denied(Option<String>),
    /// Admission cannot decide yet, since it has still to count a quota or to load a policy.
    AdmissionNotReady,
    Invalid,
    /// The only thing wrong with the write is that it changes a field which cannot be changed.
    Immutable,
    /// The object's `managedFields` name a version that its CRD has dropped.
    DroppedVersion,
    /// A 429 that says the watch cache of the kind has not filled, as it cannot without its conversion webhook.
    Initializing,
    NotFound,
    /// The namespace is yet to come, or was removed by force and left objects that cannot be changed.
    NoNamespace,
    /// The resource is not served at this version, or no longer.
    NotServed,
    /// The CRD is there and may store objects, but serves no version of them.
    Hidden,
    /// The namespace or the CRD is being deleted.
    Terminating,
    Conflict,
    /// The resourceVersion or continue token is too old.
    Expired,
    /// The plan says something of the resource that the cluster contradicts.
    Mismatch,
    /// Another run has taken the plan's lock, so the write was not sent.
    Overtaken,
}

/// What the built-in admission plugins say, with a 403, while their caches are behind.
const NOT_READY: [&str; 5] = [
    "status unknown for quota",
    "not yet ready to handle request",
    "not yet synced to use for admission",
    "unable to get previous usage",
    "caches not synchronized",
];

fn is_only_immutable(status: &Value) -> bool {
    let is_immutable = |cause: &Value| {
        let message = cause["message"].as_str().unwrap_or_default();
        ["immutable", "may not change once set", "cannot change roleRef", "may not be changed in an update"]
            .iter()
            .any(|it| message.contains(it))
            || (message.contains("updates to") && message.contains("forbidden"))
    };
    status["details"]["causes"].as_array().is_some_and(|causes| !causes.is_empty() && causes.iter().all(is_immutable))
}

fn quoted_after(message: &str, marker: &str) -> Option<String> {
    Some(message.split_once(marker)?.1.strip_prefix(" \"")?.split_once('"')?.0.to_owned())
}

impl ErrorKind {
    /// Takes a `Status` object, or null where the body was something else.
    pub(super) fn of(code: u16, status: &Value) -> Self {
        let message = status["message"].as_str().unwrap_or_default();
        let says = |text: &str| message.contains(text);
        if !says("admission webhook") && NOT_READY.into_iter().any(says) {
            return Self::AdmissionNotReady;
        }
        // A denial comes first: its code and the rest of its text are the webhook's to choose.
        if says("denied the request") || says("denied request") {
            return Self::Denied(quoted_after(message, "admission webhook"));
        }
        if let Some(webhook) = quoted_after(message, "failed calling webhook") {
            return Self::WebhookDown(webhook);
        }
        match code {
            _ if says("conversion webhook for") => Self::ConversionDown,
            403 | 405 if says("is being terminated") || says("definition is terminating") => Self::Terminating,
            401 => Self::Unauthorized,
            403 if says(" cannot ") || status.is_null() => Self::Forbidden,
            403 => Self::Denied(None),
            404 if status["details"]["name"].is_string() => Self::NotFound,
            404 => Self::NotServed,
            409 => Self::Conflict,
            410 => Self::Expired,
            422 if is_only_immutable(status) => Self::Immutable,
            429 if says("storage is (re)initializing") => Self::Initializing,
            429 => Self::Busy,
            500 if says("request to convert CR to an invalid group/version")
                || says("request to convert CR from an invalid group/version") =>
            {
                Self::DroppedVersion
            }
            // Server-side apply reports a schema error as the server's own.
            500 if says("failed to create typed patch object") => Self::Invalid,
            408 | 500.. => Self::Server,
            _ => Self::Invalid,
        }
    }

    /// Whether the same request may well succeed in a moment, whatever its object.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable | Self::OutOfTime | Self::Busy | Self::Initializing | Self::Server)
    }

    /// Whether only a person can clear it, so that waiting would waste their time.
    pub fn is_lasting(&self) -> bool {
        self.is_denial()
            || matches!(
                self,
                Self::Unauthorized
                    | Self::Forbidden
                    | Self::Invalid
                    | Self::Immutable
                    | Self::Mismatch
                    | Self::Overtaken
            )
    }

    /// Whether the API server's own validation has rejected the object.
    pub fn is_invalid(&self) -> bool {
        matches!(self, Self::Invalid | Self::Immutable)
    }

    /// Admission goes by caches, so it can still deny for a moment after its reason has gone.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Denied(_))
    }

    pub fn advice(&self) -> Option<String> {
        Some(match self {
            Self::WebhookDown(webhook) => format!(
                "The webhook {webhook} does not answer. Bring it up, or put a `disarm` stage for its configuration first."
            ),
            Self::Denied(Some(webhook)) => format!(
                "The webhook {webhook} is alive and says no, which `disarm` does not change. \
                 Meet its demand, or put a `delete` stage for its configuration first."
            ),
            Self::ConversionDown => "The CRD's conversion webhook does not answer. Bring it up, move this stage before the one \
                that stops it, or put a `patch` stage on the CRD first, with {spec: {conversion: {strategy: None, webhook: null}}}."
                .into(),
            Self::GroupDown(service) => format!(
                "The APIService {service} is unavailable. Bring its server up, or if that is gone for good, put a `delete` \
                 stage for apiservices.apiregistration.k8s.io named {service} first."
            ),
            Self::Initializing => "If this lasts and the kind has a conversion webhook, that webhook does not answer. Bring it up.".into(),
            Self::AdmissionNotReady => "A ResourceQuota counts a new kind when its limits change, and otherwise about every five minutes. \
                Edit the quota, or try again then.".into(),
            Self::DroppedVersion => "Its managedFields name a version that its CRD has dropped. A `migrate` stage mends them.".into(),
            Self::Immutable => "That field cannot be changed. For a default, `update: replace` creates the object anew.".into(),
            Self::Hidden => "Set `served: true` on a version of the CRD, or delete the CRD if its objects are not wanted.".into(),
            Self::NoNamespace => "Create the namespace. Objects that outlived theirs cannot be changed until it is back.".into(),
            Self::Forbidden => "Grant the permission (in the chart: `rbac.extraRules`), or run this with your own rights.".into(),
            _ => return None,
        })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error.kind {
            ErrorKind::Unreachable | ErrorKind::Unauthorized | ErrorKind::Forbidden => Exit::NoAccess,
            ErrorKind::Mismatch => Exit::BadInput,
            _ => Exit::NotDone,
        };
        Self::new(exit, Problem { advice: error.kind.advice(), ..Problem::new(error.to_string()) })
    }
}

/// An error and its causes, without the repeats that wrappers add.
pub(super) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    // kube quotes what a credential plugin has printed, which may be the credential.
    match std::iter::successors(Some(error), |cause| cause.source()).find_map(|cause| cause.downcast_ref()) {
        Some(AuthError::AuthExecRun { out, .. }) => {
            return format!(
                "the credential plugin failed ({}): {}",
                out.status,
                String::from_utf8_lossy(&out.stderr).trim()
            );
        }
        Some(AuthError::AuthExecParse(_)) => return "the credential plugin did not print an ExecCredential".into(),
        _ => {}
    }
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_webhook_that_denies_with_404_does_not_make_the_object_gone() {
        let message = "admission webhook \"a.b.c\" denied the request: not found";
        let status = json!({"message": message, "details": {"name": "x"}});
        assert_eq!(ErrorKind::of(404, &status), ErrorKind::Denied(Some("a.b.c".into())));
    }

    #[test]
    fn an_answer_is_classed_by_its_message_as_well_as_its_code() {
        use ErrorKind::*;
        for (code, message, expected) in [
            (500, "failed calling webhook \"a.b\": connection refused", WebhookDown("a.b".into())),
            (500, "conversion webhook for a.io/v1, Kind=A failed", ConversionDown),
            (500, "failed to create typed patch object", Invalid),
            (500, "etcdserver: leader changed", Server),
            (403, "User \"a\" cannot list resource", Forbidden),
            (403, "violates PodSecurity", Denied(None)),
            (403, "namespace a because it is being terminated", Terminating),
            (405, "custom resource definition is terminating", Terminating),
            (422, "ValidatingAdmissionPolicy 'a' with binding 'a' denied request", Denied(None)),
            (422, "spec.size: Invalid value", Invalid),
            (401, "", Unauthorized),
            (409, "", Conflict),
            (410, "", Expired),
            (429, "", Busy),
            (429, "storage is (re)initializing", Initializing),
            (403, "is forbidden: status unknown for quota: q, resources: count/a.b", AdmissionNotReady),
            (403, "is forbidden: not yet ready to handle request", AdmissionNotReady),
            (
                422,
                "denied request: failed to configure binding: paramKind kind `A` not yet synced to use for admission",
                AdmissionNotReady,
            ),
            (403, "is forbidden: exceeded quota: q", Denied(None)),
        ] {
            assert_eq!(ErrorKind::of(code, &json!({"message": message})), expected, "{message}");
        }
    }

    #[test]
    fn a_write_is_only_immutable_if_nothing_else_is_wrong_with_it() {
        let of = |causes: &[&str]| {
            let causes: Value = causes.iter().map(|message| json!({"message": message})).collect();
            ErrorKind::of(422, &json!({"details": {"causes": causes}}))
        };
        let (fixed, forbidden) = ("field is immutable", "Forbidden: updates to parameters are forbidden.");
        assert_eq!(of(&[fixed, forbidden]), ErrorKind::Immutable);
        assert_eq!((of(&[fixed, "Unsupported value"]), of(&[])), (ErrorKind::Invalid, ErrorKind::Invalid));
    }

    #[test]
    fn a_404_that_names_no_object_says_nothing_of_it() {
        assert_eq!(ErrorKind::of(404, &Value::Null), ErrorKind::NotServed);
    }
}

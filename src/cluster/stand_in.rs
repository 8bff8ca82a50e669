//! Writes in the way of another program, which a dry run has to if it is to foretell that program's fate.

use http::Method;
use serde_json::Value;

use super::{
    Cluster, Object, Result,
    request::{Call, JSON},
};

/// By default the API server would take an unknown field and warn, perhaps by a CRD that is about to be replaced.
const LENIENT: &str = "&fieldValidation=Ignore";

#[derive(Clone, Copy)]
pub enum WriteMethod {
    Create,
    Replace,
    Merge,
    Strategic,
    Apply { force: bool },
}

impl Cluster {
    /// Sends `body` for `object` as the field manager `manager`. Nothing guards it.
    pub async fn write_as(&self, manager: &str, method: WriteMethod, object: &Object, body: &Value) -> Result<Object> {
        let (verb, content_type, options) = match method {
            WriteMethod::Create => (Method::POST, JSON, LENIENT.into()),
            WriteMethod::Replace => (Method::PUT, JSON, LENIENT.into()),
            WriteMethod::Merge => (Method::PATCH, "application/merge-patch+json", LENIENT.into()),
            WriteMethod::Strategic => (Method::PATCH, "application/strategic-merge-patch+json", LENIENT.into()),
            WriteMethod::Apply { force } => {
                (Method::PATCH, "application/apply-patch+yaml", format!("&fieldValidation=Strict&force={force}"))
            }
        };
        let path = if verb == Method::POST { object.api.path(object.namespace(), None) } else { object.path() };
        let path = format!("{path}?fieldManager={manager}{options}");
        let mut secrets = [body, &object.value].map(|value| object.api.secrets_in(value)).concat();
        secrets.sort_by_key(|text| std::cmp::Reverse(text.len()));
        let call = Call::send(verb, format!("write {}", object.reference()), path, body);
        Ok(Object { api: object.api.clone(), value: self.call(Call { content_type, secrets, ..call }).await? })
    }
}

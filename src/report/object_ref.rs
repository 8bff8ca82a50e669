//! How an object is named in output.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::plan::Resource;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct ObjectRef {
    pub resource: Resource,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    /// The words that name it to kubectl and to `bookend why`.
    pub fn arguments(&self) -> Vec<String> {
        let namespace = self.namespace.iter().flat_map(|namespace| ["-n".to_owned(), namespace.clone()]);
        std::iter::once(format!("{}/{}", self.resource, self.name)).chain(namespace).collect()
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.resource, self.name)?;
        self.namespace.as_ref().map_or(Ok(()), |namespace| write!(f, " in {namespace}"))
    }
}

//! Objects that outlived their namespace, because someone forced its finalizer off.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use crate::{
    report::words,
    why::cause::{Cause, Fix, Priority, Risk, Suggestion},
};

#[derive(Serialize)]
pub struct MissingNamespace {
    pub missing: BTreeSet<String>,
}

impl fmt::Display for MissingNamespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "namespace {} no longer exists, so no finalizer in it can be removed", words::few(&self.missing))
    }
}

impl Cause for MissingNamespace {
    fn identity(&self) -> Vec<String> {
        self.missing.iter().cloned().collect()
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let action =
            format!("Create the namespace {} again, and delete it once it is empty.", words::few(&self.missing));
        Some(Suggestion { priority: Priority::Blocker, action, risk: Risk::NothingNew, kubectl: Vec::new() })
    }

    fn fixes(&self) -> Vec<Fix> {
        vec![Fix::Manual(self.to_string())]
    }
}

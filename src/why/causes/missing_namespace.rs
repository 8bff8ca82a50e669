//! Objects that outlived their namespace, because someone forced its finalizer off.

use std::{collections::BTreeSet, fmt};

use futures::future::join_all;
use serde::Serialize;

use crate::{
    cluster::Kind,
    inventory::reader::BestEffortReader,
    plan::known,
    report::words,
    why::{
        cause::{Cause, Fix, NO_NEW_RISK, Priority, Suggestion},
        group::ObjectGroup,
    },
};

#[derive(Serialize)]
pub struct MissingNamespace {
    missing: BTreeSet<String>,
}

pub async fn of(reader: &BestEffortReader, group: &ObjectGroup) -> Option<MissingNamespace> {
    // The namespaces were read before the objects, so one may have been created in between.
    let suspects = group.namespaces.iter().filter(|_| group.circumstances.in_missing_namespace);
    let confirm = suspects.map(async |name| {
        let found = reader.seen(reader.cluster.get(&Kind::known(known::NAMESPACES), None, name).await)?;
        found.is_none().then(|| name.clone())
    });
    let missing: BTreeSet<_> = join_all(confirm).await.into_iter().flatten().collect();
    (!missing.is_empty()).then_some(MissingNamespace { missing })
}

impl fmt::Display for MissingNamespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "namespace {} no longer exists, so no finalizer in it can be removed", words::few(&self.missing))
    }
}

impl Cause for MissingNamespace {
    fn suggestion(&self) -> Option<Suggestion> {
        let action =
            format!("Create the namespace {} again, and delete it once it is empty.", words::few(&self.missing));
        Some(Suggestion { priority: Priority::Blocker, action, risk: NO_NEW_RISK, kubectl: Vec::new() })
    }

    fn fixes(&self) -> Vec<Fix> {
        vec![Fix::Manual(self.to_string())]
    }
}

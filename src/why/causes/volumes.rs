//! A claim that pods still use, or a volume that is still claimed.

use std::{collections::HashSet, fmt};

use serde::Serialize;

use super::{Cause, Fix, Node, Priority, Reason, Suggestion};
use crate::{
    cluster::{Key, Kind, Object, Query},
    inspect::reader::{items, text},
    plan::known,
    why::{
        diagnoser::{Diagnoser, Route},
        group::{DeletionState, ObjectGroup},
    },
};

pub const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";
const CLAIMS: &str = "persistentvolumeclaims";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InUse {
    finalizer: &'static str,
    /// Whether a user has not been deleted, so that waiting will not help.
    has_live_user: bool,
}

fn claims_of(pod: &Object) -> impl Iterator<Item = Key> {
    items(&pod.value["spec"]["volumes"]).iter().filter_map(|volume| {
        let ephemeral = volume.get("ephemeral").map(|_| format!("{}-{}", pod.name(), text(&volume["name"])));
        let name = volume["persistentVolumeClaim"]["claimName"].as_str().or(ephemeral.as_deref())?;
        Some(Key::new(pod.namespace(), name))
    })
}

pub async fn of(diagnoser: &Diagnoser<'_>, group: &ObjectGroup, route: Route) -> Option<Node> {
    let finalizer = [CLAIM_PROTECTION, VOLUME_PROTECTION].into_iter().find(|name| group.finalizers.contains_key(*name));
    let finalizer = finalizer.filter(|_| group.state == DeletionState::Deleting)?;
    let is_claim = group.api.resource == CLAIMS;
    let claims: HashSet<_> = group.members.values().collect();
    let has_live_user = std::cell::Cell::new(false);
    let select = |user: &Object| {
        let uses = if is_claim {
            // A pod that was never scheduled does not hold its claims.
            user.value["spec"]["nodeName"].is_string() && claims_of(user).any(|claim| claims.contains(&claim))
        } else {
            group.sample.iter().any(|volume| user.value["spec"]["volumeName"] == *volume.name)
        };
        has_live_user.set(has_live_user.get() || (uses && !user.is_deleting()));
        uses.then(|| (DeletionState::of(user, false), None))
    };
    let mut children = Vec::new();
    if route != Route::Namespace {
        let users = if is_claim { known::PODS } else { CLAIMS };
        if let Some(api) = diagnoser.reader.seen(diagnoser.reader.cluster.builtin(users).await) {
            let query = Query::all(Kind::known(users), group.namespace()).whole();
            children = diagnoser.explain_list(&api, query, Route::Use, select).await;
        }
    }
    Some(Node { reason: Reason::VolumeInUse(InUse { finalizer, has_live_user: has_live_user.get() }), children })
}

impl InUse {
    fn user(&self) -> &'static str {
        if self.finalizer == CLAIM_PROTECTION { "pod" } else { "claim" }
    }
}

impl fmt::Display for InUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "finalizer {}: waits until no {} uses it", self.finalizer, self.user())
    }
}

impl Cause for InUse {
    fn suggestion(&self) -> Option<Suggestion> {
        self.has_live_user.then(|| Suggestion {
            priority: Priority::Holder,
            action: format!(
                "Remove each {} that uses it, or what creates them, once you can do without it.",
                self.user()
            ),
            risk: "What uses the volume stops. If its reclaim policy is Delete, its data is then lost.",
            kubectl: Vec::new(),
        })
    }

    fn fixes(&self) -> Vec<Fix> {
        let live = self.has_live_user.then(|| Fix::Manual(format!("a {} still uses the volume", self.user())));
        live.into_iter().collect()
    }
}

//! `why -A` and `why -n`: everything that is stuck, grouped by root cause.

mod graph;
mod roots;
mod stuck;
mod tally;

use std::{cmp::Reverse, collections::HashMap, mem::discriminant};

pub use self::tally::Tally;
use self::{graph::Held, roots::Hold, stuck::Stuck};
use super::{
    cause::{Fix, Priority, RescueStage, deleting},
    diagnoser::Diagnoser,
    failures::NoAnswer,
    group::DeletionState,
    link::Link,
    rescue::{Anchor, CLUSTER_ANCHOR, Frame, Rescue},
    subject::Place,
    tree::Reason,
};
use crate::{
    inventory::reader::BestEffortReader,
    plan::{Resource, Selector, known},
    report::{ObjectRef, Outcome},
};

pub struct Overview {
    pub place: Place,
    pub stuck: Tally,
    /// The cause that holds the most comes first.
    pub causes: Vec<RootCause>,
    /// Whether every kind could be listed.
    pub is_complete: bool,
    pub rescue: Rescue,
    pub frame: Frame,
}

pub struct RootCause {
    pub reason: Reason,
    pub holds: Tally,
}

pub async fn explain(reader: &BestEffortReader, namespace: Option<&str>) -> Outcome<Overview> {
    let diagnoser = Diagnoser::new(reader, namespace).await;
    let mut stuck = stuck::find(&diagnoser, namespace).await;
    let holds = roots::find(&diagnoser, &mut stuck).await;

    let name = namespace.unwrap_or(CLUSTER_ANCHOR);
    let object = ObjectRef { resource: Resource::known(known::NAMESPACES), namespace: None, name: name.to_owned() };
    if holds.is_empty() && namespace.is_some_and(|name| diagnoser.namespaces.is_missing(name)) {
        return Err(NoAnswer::NamespaceNotFound(object).into());
    }
    let place = Place(namespace.map(str::to_owned));
    let anchor = diagnoser.namespaces.uid(name).map(|uid| Anchor::namespace(name, uid));
    let rescue = Rescue::of(holds.iter().map(|hold| hold.reason.cause()));
    let mut frame = frame(anchor, &holds, &stuck);
    // What the plan has no room for may hold any of the things that it would wait for.
    if rescue.is_cut_short() {
        frame.awaited.clear();
        frame.is_final = false;
    }
    Ok(Overview {
        stuck: Tally::of(&roots::explained(&holds), &stuck.groups, &stuck.waiters),
        is_complete: stuck.is_complete,
        rescue,
        frame,
        causes: rank(holds, &stuck),
        place,
    })
}

/// Merges the holds of one cause, and puts the causes that need a person before those that may not.
fn rank(mut holds: Vec<Hold>, stuck: &Stuck) -> Vec<RootCause> {
    // The first hold of a cause speaks for the rest, so it should be the gravest and the oldest.
    let since = |hold: &Hold| hold.group.and_then(|position| stuck.groups.get(position)?.since);
    holds.sort_by_cached_key(|hold| (hold.reason.priority(), since(hold).is_none(), since(hold)));
    let mut merged = Vec::<Hold>::new();
    let mut positions = HashMap::new();
    for hold in holds {
        let identity = (discriminant(&hold.reason), hold.reason.cause().identity());
        let position = *positions.entry(identity).or_insert(merged.len());
        match merged.get_mut(position) {
            Some(first) => first.held.extend(&hold.held),
            None => merged.push(hold),
        }
    }
    let root = |Hold { reason, held, .. }| RootCause { reason, holds: Tally::of(&held, &stuck.groups, &stuck.waiters) };
    let mut causes: Vec<_> = merged.into_iter().map(root).collect();
    causes.sort_by_cached_key(|cause| {
        let priority = cause.reason.priority();
        (priority.max(Some(Priority::Reported)), Reverse(cause.holds.total()), priority)
    });
    causes
}

/// Works out what a rescue plan has to check first, and what it can expect to see go.
fn frame(anchor: Option<Anchor>, holds: &[Hold], stuck: &Stuck) -> Frame {
    let mut staying = Held::default();
    let mut cleared = Held::default();
    let mut disarming = Vec::new();
    for hold in holds {
        let fixes = hold.reason.cause().fixes();
        if fixes.iter().any(|fix| matches!(fix, Fix::Manual(_))) {
            staying.extend(&hold.held);
        }
        if fixes.iter().any(Fix::is_automatic) {
            cleared.extend(&hold.held);
        }
        if fixes.iter().any(|fix| matches!(fix, Fix::Stage(RescueStage::Disarm, _))) {
            disarming.push(hold);
        }
    }

    let containers = stuck.waiters.waiting().filter(|(link, _)| matches!(link, Link::Namespace(_) | Link::Crd(_)));
    let containers = selectors_of(containers.map(|(_, waiter)| &waiter.object));
    let going = cleared.waiters.difference(&staying.waiters).filter_map(|uid| Some(&stuck.waiters.get(uid)?.object));
    let mut awaited: Vec<_> = selectors_of(going).into_iter().map(deleting).collect();

    // A webhook may be armed again only when Kubernetes and the controllers have made the writes that it failed.
    let mut is_final = true;
    for hold in disarming {
        let Some(position) = hold.group else { continue };
        let Some(group) = stuck.groups.get(position) else { continue };
        if staying.groups.contains(&position) || !hold.held.waiters.is_disjoint(&staying.waiters) {
            is_final = false;
        } else if group.state == DeletionState::Deleting {
            awaited.extend(group.selectors().into_iter().map(deleting));
        } else {
            awaited.extend(group.selectors());
        }
    }
    let stuck = containers.iter().cloned().map(deleting).collect();
    Frame { anchor, containers, awaited, stuck, is_final, only_clears_the_way: false }
}

/// Selects the namespaces and the CRDs among `objects`.
fn selectors_of<'a>(objects: impl Iterator<Item = &'a ObjectRef>) -> Vec<Selector> {
    let mut objects: Vec<_> = objects.filter(|object| object.resource.is_one_of(&known::CONTAINERS)).collect();
    objects.sort();
    let selector = |same: &[&ObjectRef]| {
        Some(Selector::by_names(&same.first()?.resource, None, same.iter().map(|object| object.name.clone()).collect()))
    };
    objects.chunk_by(|a, b| a.resource == b.resource).filter_map(selector).collect()
}

//! Follows stuck objects up to the namespaces, CRDs, owners and volumes that wait for them.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cluster::Object,
    kubernetes::finalizers::{CLAIM_PROTECTION, FOREGROUND, VOLUME_PROTECTION},
    plan::known,
    report::ObjectRef,
    why::{group::ObjectGroup, link::Link},
};

/// A stuck object that waits for other objects. Unlike the rest, these are remembered one by one.
pub struct Waiter {
    pub object: ObjectRef,
    /// What waits for it in turn.
    blocks: Vec<Link>,
}

/// The waiters by uid.
#[derive(Default)]
pub struct Waiters {
    by_uid: BTreeMap<String, Waiter>,
    uids: BTreeMap<Link, String>,
}

/// A set of stuck objects, each of which is counted once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Held {
    /// The positions of the groups that are held as a whole. No waiter is in any of them.
    pub groups: BTreeSet<usize>,
    pub waiters: BTreeSet<String>,
}

impl Held {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.waiters.is_empty()
    }

    pub fn extend(&mut self, other: &Self) {
        self.groups.extend(&other.groups);
        self.waiters.extend(other.waiters.iter().cloned());
    }
}

/// Returns the links by which other objects can keep `object` waiting.
fn waits_as(object: &Object) -> Vec<Link> {
    let container = match object.api.resource.as_str() {
        known::NAMESPACES => Some(Link::Namespace(object.name().to_owned())),
        known::CRDS => Some(Link::Crd(object.name().to_owned())),
        _ => None,
    };
    let by_finalizer = object.finalizers().into_iter().filter_map(|finalizer| match finalizer {
        FOREGROUND => Some(Link::Owner(object.uid().to_owned())),
        CLAIM_PROTECTION | VOLUME_PROTECTION => Some(Link::Storage(object.key())),
        _ => None,
    });
    by_finalizer.chain(container).collect()
}

impl Waiters {
    /// Remembers `object` if it is of a sort that waits. Nothing holds it up until its deletion begins.
    pub fn note(&mut self, object: &Object, blocks: &[Link]) {
        let links = waits_as(object);
        if !links.is_empty() {
            let links = if object.is_deleting() { links } else { Vec::new() };
            self.add(object.uid(), object.reference(), links, blocks.to_vec());
        }
    }

    fn add(&mut self, uid: &str, object: ObjectRef, links: impl IntoIterator<Item = Link>, blocks: Vec<Link>) {
        self.uids.extend(links.into_iter().map(|link| (link, uid.to_owned())));
        self.by_uid.insert(uid.to_owned(), Waiter { object, blocks });
    }

    pub fn get(&self, uid: &str) -> Option<&Waiter> {
        self.by_uid.get(uid)
    }

    pub fn waits(&self, link: &Link) -> bool {
        self.uids.contains_key(link)
    }

    /// Returns those that are being deleted, each with a link that it waits by.
    pub fn waiting(&self) -> impl Iterator<Item = (&Link, &Waiter)> {
        self.uids.iter().filter_map(|(link, uid)| Some((link, self.by_uid.get(uid)?)))
    }

    /// Returns the waiters that `links` lead to, and all that waits for those.
    pub fn behind<'a>(&self, links: impl IntoIterator<Item = &'a Link>) -> Held {
        self.with_all_above(links.into_iter().filter_map(|link| self.uids.get(link)).cloned().collect())
    }

    /// Returns the group at `position`, and all that waits for it.
    pub fn with_group(&self, position: usize, group: &ObjectGroup) -> Held {
        if group.members.is_empty() {
            return Held { groups: [position].into(), ..self.behind(&group.blocks) };
        }
        self.with_all_above(group.members.keys().cloned().collect())
    }

    /// Returns the waiters with these uids, and all that waits for them. Owners can form a circle.
    pub fn with_all_above(&self, mut queue: Vec<String>) -> Held {
        let mut held = Held::default();
        while let Some(uid) = queue.pop() {
            let Some(waiter) = self.by_uid.get(&uid) else { continue };
            if held.waiters.insert(uid) {
                queue.extend(waiter.blocks.iter().filter_map(|link| self.uids.get(link)).cloned());
            }
        }
        held
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Resource;

    fn owner(uid: &str) -> Link {
        Link::Owner(uid.into())
    }

    /// Takes each owner's uid, and the uid of the owner that it blocks.
    fn chain(owners: &[(&str, &str)]) -> Waiters {
        let mut waiters = Waiters::default();
        for (uid, above) in owners {
            let object = ObjectRef { resource: Resource::known("secrets"), namespace: None, name: (*uid).into() };
            waiters.add(uid, object, [owner(uid)], vec![owner(above)]);
        }
        waiters
    }

    #[test]
    fn a_dependent_holds_every_stuck_owner_above_it_and_none_beside() {
        let waiters = chain(&[("a", "b"), ("b", "not-stuck"), ("sibling", "b")]);
        assert_eq!(waiters.behind(&[owner("a")]).waiters, ["a".into(), "b".into()].into());
        assert!(waiters.behind(&[owner("not-stuck")]).is_empty());
    }

    #[test]
    fn owners_in_a_circle_are_each_counted_once() {
        assert_eq!(chain(&[("a", "b"), ("b", "a")]).behind(&[owner("a")]).waiters.len(), 2);
    }
}

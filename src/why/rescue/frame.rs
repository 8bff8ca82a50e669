//! What a rescue plan checks before its stages, and waits for after them.

use super::fixes::Rescue;
use crate::{
    plan::{Resource, Selector, known},
    plan_writer::Is,
    report::ObjectRef,
    why::tree::RootObject,
};

/// Every cluster has this namespace for life, so its uid tells clusters apart.
pub const CLUSTER_ANCHOR: &str = "kube-system";

/// An object whose uid ties a plan to one cluster, and to one life of that object.
pub struct Anchor {
    pub object: ObjectRef,
    pub uid: String,
}

/// What surrounds the stages of a plan: the checks before them, and the wait after them.
#[derive(Default)]
pub struct Frame {
    pub anchor: Option<Anchor>,
    /// The namespaces and CRDs that have to be terminating still, since the plan may delete what is in them.
    pub containers: Vec<Selector>,
    /// What goes once the stages have run.
    pub awaited: Vec<Selector>,
    /// What is being deleted, whether or not the plan frees it.
    pub stuck: Vec<Selector>,
    /// Whether nothing needs the webhooks to be disarmed once all of that has gone.
    pub is_final: bool,
    /// Whether the deletion or the Helm command is still to be given.
    pub only_clears_the_way: bool,
}

impl Anchor {
    pub fn namespace(name: &str, uid: &str) -> Self {
        let object = ObjectRef { resource: Resource::known(known::NAMESPACES), namespace: None, name: name.to_owned() };
        Self { object, uid: uid.to_owned() }
    }

    pub(super) fn named(&self) -> Selector {
        Selector::by_names(&self.object.resource, self.object.namespace.as_deref(), vec![self.object.name.clone()])
    }

    pub(super) fn itself(&self) -> Selector {
        self.named().with("metadata.uid", Is::equal(&*self.uid))
    }
}

impl Frame {
    pub fn around(root: &RootObject, rescue: &Rescue) -> Self {
        let anchor = root.uid.clone().map(|uid| Anchor { object: root.object.clone(), uid });
        let is_final = root.is_deleting && rescue.clears_everything();
        let stuck = match &anchor {
            Some(anchor) if root.is_deleting => vec![anchor.itself()],
            _ => Vec::new(),
        };
        let awaited = if is_final { stuck.clone() } else { Vec::new() };
        // Guards run first, and could not list a kind whose conversion is broken.
        let can_guard = rescue.conversions().all(|(crd, _)| root.object.resource != crd);
        let anchor = if can_guard { anchor } else { None };
        let only_clears_the_way = !root.is_deleting;
        Self { anchor, containers: Vec::new(), awaited, stuck, is_final, only_clears_the_way }
    }
}

//! All that a check holds against the cluster: the release as it is, and as Helm would make it.

use std::rc::Rc;

use super::own_plan::OwnPlans;
use crate::{
    cluster::{Api, Cluster, Object},
    helm::{
        arguments::Arguments,
        history::History,
        manifest::Rendered,
        patch,
        upgrade::Rendering,
        writer::{Method, Writer},
    },
    plan::Scope,
};

pub struct Scene<'a> {
    /// Nothing can be changed through it.
    pub cluster: Cluster,
    pub arguments: &'a Arguments,
    pub name: &'a str,
    /// The one that the release is installed to.
    pub namespace: String,
    pub history: Option<History>,
    /// The objects of the manifest that Helm takes for the present one.
    pub old: Vec<Rendered>,
    pub new: Rendering,
    pub plans: OwnPlans,
    pub writer: Writer,
    /// Whether this is only a check, so that the upgrade may be left to the tool that installed the release.
    pub is_for_another_installer: bool,
}

pub fn method(arguments: &Arguments, rendering: &Rendering) -> Method {
    if rendering.is_applied_on_the_server {
        Method::Apply { forces_conflicts: arguments.has(&["force-conflicts"]) }
    } else if arguments.has(&["force", "force-replace"]) {
        Method::Replace
    } else {
        Method::Patch
    }
}

/// The entry of `manifest` that Helm takes for the same object.
pub fn counterpart<'a>(manifest: &'a [Rendered], api: &Rc<Api>, object: &Rendered) -> Option<&'a Rendered> {
    manifest.iter().find(|other| other.is_same(object, api.scope == Scope::Namespaced))
}

impl Scene<'_> {
    pub fn is_install(&self) -> bool {
        self.history.as_ref().is_none_or(History::is_uninstalled)
    }

    /// Whether Helm turns to server-side apply, and so first hands its own fields over to that.
    pub fn is_first_apply(&self) -> bool {
        self.new.is_applied_on_the_server
            && self.history.as_ref().is_some_and(|history| !history.current().is_applied_on_the_server())
    }

    /// Whether Helm undoes the upgrade if it fails.
    pub fn is_atomic(&self) -> bool {
        self.arguments.has(&["atomic", "rollback-on-failure"])
    }

    /// A live object of a custom kind, once Helm has written what the chart changes in it.
    pub fn after_helm(&self, mut live: Object) -> Object {
        let is_it = |it: &&Rendered| {
            it.name == live.name()
                && (&it.api_version, &it.kind) == (&live.api.api_version, &live.api.kind)
                && live.namespace().is_none_or(|namespace| namespace == it.namespace)
        };
        if live.helm_release() == Some((self.name, &self.namespace))
            && let Some((old, new)) = self.old.iter().find(is_it).zip(self.new.objects.iter().find(is_it))
        {
            json_patch::merge(&mut live.value, &patch::two_way(&old.value(), &new.value()).into());
        }
        live
    }

    /// The versions at which the present manifest has objects of this group and kind.
    pub fn versions_in_use(&self, (group, kind): (&str, &str)) -> Vec<String> {
        self.old.iter().filter(|object| object.is(group, kind)).map(|object| object.version().to_owned()).collect()
    }
}

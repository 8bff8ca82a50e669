//! The permissions that each mode needs for a plan. The chart derives the same, and a test
//! compares the two.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use super::{Parent, Plan, Resource, Scope, Selector, Stage, Target, Verb, When, known};

const READ: &[&str] = &["get", "list", "watch"];
const OBSERVE: &[&str] = &["list", "watch"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub resource: Resource,
    pub subresource: Option<&'static str>,
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    /// `None` is any object.
    pub name: Option<String>,
    pub verb: &'static str,
}

impl Permission {
    pub fn resource_path(&self) -> String {
        self.subresource.map_or_else(|| self.resource.to_string(), |sub| format!("{}/{sub}", self.resource))
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource_path())?;
        if let Some(name) = &self.name {
            write!(f, " named {name}")?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " in {namespace}"),
            None => f.write_str(" cluster-wide"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    Install,
    Teardown,
    Sidecar,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Collects permissions, one job at a time.
#[derive(Clone)]
pub struct Needs<'a> {
    plan: &'a Plan,
    pub permissions: BTreeSet<Permission>,
}

impl<'a> Needs<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, permissions: BTreeSet::new() }
    }

    /// Everything that `mode` can need, what it can do without included.
    pub fn of(plan: &'a Plan, mode: Mode) -> Self {
        let mut needs = Self::new(plan);
        needs.read_state().write_record().own(known::EVENTS, None, &["create"]);
        match mode {
            Mode::Install => needs.install(),
            Mode::Teardown => needs.teardown(),
            Mode::Sidecar => needs.sidecar(),
        }
        needs.definitions(mode);
        needs
    }

    fn add(&mut self, selector: &Selector, subresource: Option<&'static str>, verbs: &[&'static str]) -> &mut Self {
        for (namespace, name) in selector.reach(&self.plan.namespace) {
            self.permissions.extend(verbs.iter().map(|verb| Permission {
                resource: selector.resource.clone(),
                subresource,
                namespace: namespace.map(str::to_owned),
                name: name.map(str::to_owned),
                verb,
            }));
        }
        self
    }

    pub fn on(&mut self, selector: &Selector, verbs: &[&'static str]) -> &mut Self {
        self.add(selector, None, verbs)
    }

    /// On a built-in resource in the plan's namespace.
    pub fn own(&mut self, resource: &str, name: Option<String>, verbs: &[&'static str]) -> &mut Self {
        let names = name.into_iter().collect();
        self.on(&Selector { resource: Resource::known(resource), names, ..Selector::default() }, verbs)
    }

    /// On a built-in resource, wherever `selector` looks.
    fn beside(&mut self, selector: &Selector, resource: &str, verbs: &[&'static str]) -> &mut Self {
        // The Events of cluster-scoped objects live in `default`.
        let namespaces =
            if selector.scope() == Scope::Cluster { vec!["default".into()] } else { selector.namespaces.clone() };
        self.on(&Selector { resource: Resource::known(resource), namespaces, ..Selector::default() }, verbs)
    }

    pub fn read_state(&mut self) -> &mut Self {
        let plan = self.plan;
        self.own(known::CONFIG_MAPS, Some(plan.config_map_name()), &["get"]);
        self.own(known::CONFIG_MAPS, Some(plan.record_name()), &["get"])
    }

    pub fn write_record(&mut self) -> &mut Self {
        self.own(known::CONFIG_MAPS, Some(self.plan.record_name()), &["create", "patch"])
    }

    pub fn guards(&mut self) -> &mut Self {
        for guard in self.plan.teardown.guards() {
            self.on(guard, &["list"]);
        }
        self
    }

    /// To tell a custom kind that is not installed from one that is only not served. This is asked
    /// for only beside other cluster-wide rights, since whoever installs a plan may have none.
    fn definitions(&mut self, mode: Mode) {
        if mode != Mode::Install && self.permissions.iter().any(|permission| permission.namespace.is_none()) {
            let listed = self.permissions.iter().filter(|it| it.verb == "list" && it.resource.is_custom());
            for name in listed.map(|permission| permission.resource.to_string()).collect::<BTreeSet<_>>() {
                self.own(known::CRDS, Some(name), &["get"]);
            }
        }
    }

    /// To see what a deletion would take along. A teardown goes on without these.
    fn cascade(&mut self, selector: &Selector) {
        self.contents(&Selector { with_contents: false, ..selector.clone() });
        if selector.resource == known::STATEFUL_SETS {
            self.beside(selector, known::CLAIMS, &["list"]);
        }
    }

    pub fn create(&mut self, selector: &Selector) -> &mut Self {
        self.on(selector, READ).on(selector, &["create", "patch"])
    }

    fn delete(&mut self, selector: &Selector, force: bool) -> &mut Self {
        self.on(selector, READ).on(selector, if force { &["delete", "patch"] } else { &["delete"] })
    }

    fn scale(&mut self, selector: &Selector, verbs: &[&'static str]) -> &mut Self {
        self.add(selector, (selector.resource != known::DAEMON_SETS).then_some("scale"), verbs)
    }

    /// For `stage`, where `defaults` is what `{defaults: true}` stands for.
    pub fn stage(&mut self, stage: &Stage, defaults: &[Selector]) -> &mut Self {
        let selectors = stage.selectors().iter().flat_map(|selector| match selector.target() {
            Target::Objects => std::slice::from_ref(selector),
            Target::Defaults => defaults,
            Target::Dependents => &[],
        });
        for selector in selectors {
            match stage.verb() {
                Verb::Delete => self.delete(selector, stage.force.is_some()).contents(selector),
                Verb::Release | Verb::Disarm | Verb::Patch => self.on(selector, READ).on(selector, &["patch"]),
                Verb::Stop => {
                    self.on(selector, READ).scale(selector, &["patch"]).beside(selector, known::PODS, OBSERVE)
                }
                Verb::Wait => self.on(selector, OBSERVE),
            };
        }
        if stage.deletes_dependents() {
            self.plan.sidecar.parents.iter().for_each(|parent| self.finalize(parent));
        }
        self
    }

    /// To see what deleting a CRD would take with it.
    fn contents(&mut self, selector: &Selector) -> &mut Self {
        if selector.resource == known::CRDS && !selector.with_contents {
            for name in &selector.names {
                let all =
                    Selector { resource: Resource::known(name), namespaces: vec!["*".into()], ..Selector::default() };
                self.on(&all, &["list"]);
            }
        }
        self
    }

    fn finalize(&mut self, parent: &Parent) {
        self.on(&parent.select, READ).on(&parent.select, &["patch"]);
        for dependent in &parent.dependents {
            self.delete(&dependent.extent(&parent.select), dependent.force.is_some());
        }
    }

    /// What finalizing a parent can do without.
    fn parent_extras(&mut self) {
        for parent in &self.plan.sidecar.parents {
            parent.dependents.iter().for_each(|dependent| self.cascade(&dependent.extent(&parent.select)));
            self.beside(&parent.select, known::EVENTS, &["create"]);
        }
    }

    fn install(&mut self) {
        let plan = self.plan;
        self.own(known::CONFIG_MAPS, Some(plan.record_name()), &["delete"]);
        self.own(known::CONFIG_MAPS, Some(plan.witness_name()), &["get", "create", "patch"]);
        for default in plan.defaults.iter().filter(|default| !default.retired) {
            self.create(&default.selector());
        }
        for stage in &plan.teardown.stages {
            for selector in &stage.stop {
                self.scale(selector, &["get", "patch"]);
            }
            for selector in &stage.disarm {
                self.on(selector, &["get", "patch"]);
            }
        }
    }

    fn deleted_defaults(&self) -> Vec<Selector> {
        self.plan.defaults.iter().filter(|default| !default.keep).map(|default| default.selector()).collect()
    }

    fn teardown(&mut self) {
        let plan = self.plan;
        self.guards().own(known::CONFIG_MAPS, Some(plan.witness_name()), &["get"]);
        let defaults = self.deleted_defaults();
        for stage in plan.stages() {
            self.stage(&stage, &defaults);
            stage.delete.iter().chain(&defaults).for_each(|selector| self.cascade(selector));
        }
        self.parent_extras();
        // A namespace that is gone took its Role along, so a 403 there has to be told from absence.
        let elsewhere = self.permissions.iter().filter_map(|permission| permission.namespace.clone());
        for namespace in elsewhere.filter(|namespace| *namespace != plan.namespace).collect::<BTreeSet<_>>() {
            self.own(known::NAMESPACES, Some(namespace), &["get"]);
        }
    }

    fn sidecar(&mut self) {
        let plan = self.plan;
        self.own(known::CONFIG_MAPS, Some(plan.record_name()), OBSERVE);
        if plan.sidecar.on_shutdown.when != When::Never {
            self.guards();
            let defaults = self.deleted_defaults();
            for stage in plan.shutdown_stages() {
                self.stage(stage, &defaults);
            }
            for resource in known::WORKLOADS.into_iter().chain([known::PODS]) {
                self.own(resource, None, &["get"]);
            }
            self.own(known::NAMESPACES, Some(plan.namespace.clone()), &["get"]);
        }
        if plan.needs_lease() {
            self.own(known::LEASES, Some(plan.lease_name()), &["get", "list", "watch", "create", "patch"]);
        }
        self.parent_extras();
        for parent in &plan.sidecar.parents {
            self.finalize(parent);
            let created = parent.dependents.iter().filter(|entry| entry.object.is_some() && !entry.retired);
            for dependent in created.filter(|_| !parent.retired) {
                self.create(&dependent.extent(&parent.select));
            }
        }
        for rule in &plan.sidecar.references {
            self.on(&rule.select, OBSERVE).on(&rule.config_maps(), READ).beside(
                &rule.select,
                known::EVENTS,
                &["create"],
            );
            for woken in if rule.touch.is_empty() { std::slice::from_ref(&rule.select) } else { &rule.touch } {
                self.on(woken, OBSERVE).on(woken, &["patch"]);
            }
        }
        for default in plan.restored_defaults() {
            self.create(&default.selector());
        }
    }
}

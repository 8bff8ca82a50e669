//! Applies the table of rights to a plan. The chart does the same with the same table, and a test
//! compares the two.

use std::collections::BTreeSet;

use super::rights;
use crate::{
    engine::verbs,
    plan::{
        DefaultObject, Guards, Mode, On, Permission, Plan, Right, Scope, Selector, Stage, Target, Update, When, known,
    },
};

/// Collects permissions, one part of a plan at a time.
#[derive(Clone)]
pub struct Needs<'a> {
    plan: &'a Plan,
    /// Whether to collect the rights that a run can do without, too.
    with_optional: bool,
    pub permissions: BTreeSet<Permission>,
}

impl<'a> Needs<'a> {
    /// For the rights that a run checks before it starts.
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, with_optional: false, permissions: BTreeSet::new() }
    }

    /// Everything that `mode` can need.
    pub fn of(plan: &'a Plan, mode: Mode) -> Self {
        let mut needs = Self { with_optional: true, ..Self::new(plan) };
        needs.own(rights::STATE).own(rights::RECORD);
        match mode {
            Mode::Prepare => needs.prepare(),
            Mode::Install => needs.install(),
            Mode::Teardown => needs.teardown(),
            Mode::Sidecar => needs.sidecar(),
        }
        needs.certificates(mode);
        needs
    }

    /// Rights that take no selector.
    pub fn own(&mut self, rights: &[Right]) -> &mut Self {
        self.on(rights, &Selector::default())
    }

    pub fn on(&mut self, rights: &[Right], selector: &Selector) -> &mut Self {
        self.given(rights, selector, |_| false)
    }

    /// `has` says whether the stage or the entry has a key.
    fn given(&mut self, rights: &[Right], selector: &Selector, has: impl Fn(&str) -> bool) -> &mut Self {
        for right in rights {
            let is_optional = right.is_optional || (matches!(right.on, On::Contents) && selector.with_contents);
            if right.only.is_none_or(|only| selector.resource == only)
                && right.with.is_none_or(&has)
                && (self.with_optional || !is_optional)
            {
                self.add(right, selector);
            }
        }
        self
    }

    fn add(&mut self, right: &Right, selector: &Selector) {
        let subresource = match right.on {
            On::Scale if selector.resource != known::DAEMON_SETS => Some("scale"),
            On::Status => Some("status"),
            On::Definition { subresource } => subresource,
            _ => None,
        };
        for target in self.targets(right.on, selector) {
            for (namespace, name) in target.reach(&self.plan.namespace) {
                self.permissions.extend(right.verbs.split(' ').map(|verb| Permission {
                    resource: target.resource.clone(),
                    subresource,
                    namespace: namespace.map(str::to_owned),
                    name: name.map(str::to_owned),
                    verb,
                }));
            }
        }
    }

    fn targets(&self, on: On, selector: &Selector) -> Vec<Selector> {
        let everywhere = |crd: &String| Selector { namespaces: vec!["*".into()], ..Selector::named(crd, None) };
        vec![match on {
            On::Selected | On::Scale | On::Status => selector.clone(),
            // The Events of cluster-scoped objects live in `default`.
            On::Beside { resource } if selector.scope() == Scope::Cluster => {
                Selector { namespaces: vec!["default".into()], ..Selector::named(resource, None) }
            }
            On::Beside { resource } => {
                Selector { namespaces: selector.namespaces.clone(), ..Selector::named(resource, None) }
            }
            On::AnyName => Selector { names: Vec::new(), ..selector.clone() },
            On::Everywhere => everywhere(&selector.resource.to_string()),
            On::Definition { .. } => Selector::named(known::CRDS, Some(selector.resource.to_string())),
            On::Contents => return selector.names.iter().map(everywhere).collect(),
            On::Own { resource, suffix } => Selector::named(resource, suffix.map(|suffix| self.plan.own_name(suffix))),
            On::OwnNamespace => Selector::named(known::NAMESPACES, Some(self.plan.namespace.clone())),
        }]
    }

    /// To read the Job that a hook runs in.
    pub fn job(&mut self, name: &str) -> &mut Self {
        self.on(&[Right::selected("get")], &Selector::named(known::JOBS, Some(name.to_owned())))
    }

    /// To install `default`, which `selector` picks.
    pub fn default(&mut self, default: &DefaultObject, selector: &Selector) -> &mut Self {
        self.on(rights::CREATE, selector)
            .on(if default.update == Update::Replace { rights::REPLACE } else { &[] }, selector)
    }

    /// To apply the CRDs of these names.
    pub fn crds(&mut self, names: Vec<String>) -> &mut Self {
        names.into_iter().fold(self, |needs, name| needs.on(rights::CRD, &Selector::named(known::CRDS, Some(name))))
    }

    /// For what `mode` does about the plan's certificates.
    pub fn certificates(&mut self, mode: Mode) -> &mut Self {
        for certificate in &self.plan.certificates {
            let secret = certificate.secret_selector();
            if mode == Mode::Teardown {
                self.on(rights::REMOVED, &secret);
                continue;
            }
            let followed = if mode == Mode::Sidecar { rights::FOLLOWED } else { &[] };
            self.on(rights::ISSUED, &secret).on(followed, &secret);
            for target in &certificate.inject {
                self.on(rights::EDITED, &target.selector()).on(followed, &target.selector());
            }
            for workload in certificate.restart.iter().filter(|_| mode != Mode::Prepare) {
                self.on(rights::EDITED, &workload.selector());
            }
        }
        self
    }

    pub fn guards(&mut self, guards: &Guards<'_>) -> &mut Self {
        guards.iter().fold(self, |needs, guard| needs.on(rights::GUARD, guard))
    }

    /// For `stage`, where `defaults` is what `{defaults: true}` stands for.
    pub fn stage(&mut self, stage: &Stage, defaults: &[Selector]) -> &mut Self {
        let selectors = stage.selectors().iter().flat_map(|selector| match selector.target() {
            Target::Objects => std::slice::from_ref(selector),
            Target::Defaults => defaults,
            Target::Dependents => &[],
        });
        for selector in selectors {
            self.given(verbs::definition(stage.verb()).rights, selector, |key| stage.has(key));
        }
        if stage.deletes_dependents() {
            self.parents();
        }
        self.guards(&stage.conditions())
    }

    /// To finalize parents.
    fn parents(&mut self) {
        for parent in &self.plan.sidecar.parents {
            self.on(rights::PARENT, &parent.select);
            for dependent in &parent.dependents {
                let extent = Selector { with_contents: true, ..dependent.extent(&parent.select) };
                self.given(rights::DEPENDENT, &extent, |key| key == "force" && dependent.force.is_some());
            }
        }
    }

    /// To tell a custom kind that is not installed from one that is only not served. This is asked
    /// for only beside other cluster-wide rights, since whoever installs a plan may have none.
    fn definitions_if_wide(&mut self) {
        if self.permissions.iter().any(|permission| permission.namespace.is_none()) {
            self.definitions();
        }
    }

    fn definitions(&mut self) {
        let listed = self.permissions.iter().filter(|it| it.verb == "list" && it.resource.is_custom());
        for resource in listed.map(|permission| permission.resource.clone()).collect::<BTreeSet<_>>() {
            if resource.is_whole_group() {
                self.on(rights::PROOF_FOR_A_GROUP, &Selector::named(known::CRDS, None));
            } else {
                self.on(rights::PROOF_OF_ABSENCE, &Selector::named(known::CRDS, Some(resource.to_string())));
            }
        }
    }

    /// A namespace that is gone took its Role along, so a 403 there has to be told from absence.
    fn other_namespaces(&mut self) {
        let namespaces = self.permissions.iter().filter_map(|permission| permission.namespace.clone());
        for namespace in namespaces.filter(|namespace| *namespace != self.plan.namespace).collect::<BTreeSet<_>>() {
            self.on(rights::PROOF_OF_ABSENCE, &Selector::named(known::NAMESPACES, Some(namespace)));
        }
    }

    fn deleted_defaults(&self) -> Vec<Selector> {
        self.plan.defaults.iter().filter(|default| !default.keep).map(DefaultObject::selector).collect()
    }

    fn stages(&mut self, stages: &[Stage]) {
        let defaults = self.deleted_defaults();
        for stage in stages {
            self.stage(stage, &defaults);
        }
    }

    /// To put back what `stages` change.
    pub fn undoing<'s>(&mut self, stages: impl IntoIterator<Item = &'s Stage>) {
        for stage in stages {
            for selector in stage.selectors() {
                self.on(verbs::definition(stage.verb()).undo_rights, selector);
            }
        }
    }

    fn prepare(&mut self) {
        let plan = self.plan;
        self.own(rights::PREPARE).guards(&plan.prepare.guards()).stages(&plan.prepare.stages);
        self.undoing(&plan.prepare.stages);
        for name in plan.default_crds() {
            self.on(rights::KEPT_CRD, &Selector::named(known::CRDS, Some(name.to_owned())));
        }
        self.other_namespaces();
        // Before a first install, the kinds that it looks for are usually not there.
        self.definitions();
    }

    fn install(&mut self) {
        let plan = self.plan;
        self.stages(&plan.install.stages);
        self.definitions_if_wide();
        self.own(rights::INSTALL).own(rights::OWN_WORKLOADS);
        for default in plan.defaults.iter().filter(|default| !default.retired) {
            self.default(default, &default.selector());
        }
        self.undoing(plan.written_stages());
        for selector in plan.deleted_crds() {
            self.on(rights::CRD_IN_USE, &selector);
        }
    }

    fn teardown(&mut self) {
        let plan = self.plan;
        self.own(rights::TEARDOWN).own(rights::OWN_WORKLOADS).guards(&plan.teardown.guards()).stages(&plan.stages());
        self.undoing(&plan.teardown.stages);
        self.other_namespaces();
        self.definitions_if_wide();
    }

    fn sidecar(&mut self) {
        let plan = self.plan;
        let defaults = self.deleted_defaults();
        self.own(rights::SIDECAR).parents();
        if plan.sidecar.on_shutdown.when != When::Never {
            self.own(rights::SHUTDOWN).guards(&plan.teardown.guards());
            for stage in verbs::shutdown_stages(plan) {
                self.stage(stage, &defaults);
            }
        }
        if plan.needs_lease() {
            self.own(rights::LEASE);
        }
        for parent in plan.sidecar.parents.iter().filter(|parent| !parent.retired) {
            for dependent in parent.dependents.iter().filter(|entry| entry.object.is_some() && !entry.retired) {
                self.on(rights::CREATE, &dependent.extent(&parent.select));
            }
        }
        for rule in &plan.sidecar.references {
            self.on(rights::REFERRER, &rule.select);
            for woken in if rule.touch.is_empty() { std::slice::from_ref(&rule.select) } else { &rule.touch } {
                self.on(rights::WOKEN, woken);
            }
        }
        for default in plan.restored_defaults() {
            self.on(rights::CREATE, &default.selector());
        }
        self.definitions_if_wide();
    }
}

//! The rules for the `sidecar` section.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    findings::{Findings, each},
    selectors::Place,
};
use crate::{
    engine::verbs,
    plan::{Dependent, Manifest, Parent, Plan, Reference, Scope, Selector, known, nearest, template},
};

impl Findings {
    pub(super) fn sidecar(&mut self, plan: &Plan) {
        let sidecar = &plan.sidecar;
        let stages = &plan.teardown.stages;
        for (path, name) in
            each(".sidecar.onShutdown.stages", sidecar.on_shutdown.stages.as_deref().unwrap_or_default())
        {
            match stages.iter().find(|stage| stage.name == *name) {
                Some(stage) => self.forbid(
                    !verbs::definition(stage.verb()).runs_at_shutdown,
                    &path,
                    "must be a release or a disarm stage",
                ),
                None => {
                    let near = nearest(name, stages.iter().map(|stage| &*stage.name));
                    let hint = near.map(|(near, _)| format!("; did you mean `{near}`?")).unwrap_or_default();
                    self.add(&path, format!("there is no stage `{name}`{hint}"));
                }
            }
        }
        let mut seen = HashSet::new();
        for (path, parent) in each(".sidecar.parents", &sidecar.parents) {
            self.selector(&format!("{path}.select"), &parent.select, Place::Watched);
            let at = format!("{path}.finalizer");
            self.finalizer(&at, &parent.finalizer);
            self.forbid(!parent.finalizer.contains('/'), &at, "needs a domain of yours, as in acme.io/cleanup");
            let repeated = !seen.insert((&parent.select.resource, &parent.finalizer));
            self.forbid(repeated, &at, "an earlier entry puts this finalizer on the same resource");
            for (path, dependent) in each(&format!("{path}.dependents"), &parent.dependents) {
                self.dependent(&path, dependent, parent);
            }
        }
        for (path, rule) in each(".sidecar.references", &sidecar.references) {
            self.reference(&path, rule);
        }
    }

    fn reference(&mut self, path: &str, rule: &Reference) {
        let at = format!("{path}.select");
        self.selector(&at, &rule.select, Place::Watched);
        self.forbid(
            rule.select.scope() == Scope::Cluster,
            &at,
            "must be namespaced: the ConfigMap is in its namespace",
        );
        for (path, selector) in each(&format!("{path}.touch"), &rule.touch) {
            self.selector(&path, selector, Place::Watched);
        }
    }

    fn dependent(&mut self, path: &str, dependent: &Dependent, parent: &Parent) {
        self.force(path, dependent.force.as_ref());
        self.forbid(
            dependent.extent(&parent.select).resource.is_one_of(&known::CONTAINERS) != dependent.with_contents,
            path,
            "a dependent that is a CRD or a namespace goes with all that it holds, and only such a one has `withContents: true`",
        );
        match (&dependent.object, &dependent.select) {
            (Some(object), None) => self.dependent_object(path, dependent, object),
            (None, Some(select)) => {
                let misplaced = dependent.adopt || dependent.resource.is_some() || dependent.scope.is_some();
                self.forbid(misplaced, path, "`adopt`, `resource` and `scope` go with `object`, not with `select`");
                self.dependent_select(&format!("{path}.select"), select, &parent.select);
            }
            _ => self.add(path, "a dependent has either `object` or `select`"),
        }
    }

    fn dependent_object(&mut self, path: &str, dependent: &Dependent, object: &Manifest) {
        self.object(path, object, dependent.resource.as_ref(), dependent.scope, template::is_templated);
        let at = format!("{path}.object");
        if let Err(problem) = template::check(object.value()) {
            self.add(&at, problem.to_string());
        }
        self.forbid(template::is_templated(object.kind()), &at, "the kind cannot come from the parent");
        self.forbid(object.value()["metadata"].get("finalizers").is_some(), &at, "dependents get no finalizer");
        let chosen_by_parent = |text: &str| template::is_templated(&text.replace(template::UID, ""));
        self.forbid(
            dependent.adopt
                && !object.name().contains(template::UID)
                && (chosen_by_parent(object.name()) || object.namespace().is_some_and(chosen_by_parent)),
            &format!("{path}.adopt"),
            "a parent could name any object and have it taken over: fix the name and namespace, or use the parent's uid",
        );
    }

    fn dependent_select(&mut self, path: &str, select: &Selector, parents: &Selector) {
        self.selector(path, select, Place::Dependent);
        let mut filter = select.filter.clone();
        let texts = select.names.iter().chain(&select.namespaces).chain(select.labels.values());
        let values: Vec<Value> =
            texts.map(|text| Value::from(&**text)).chain(filter.values_mut().map(Value::take)).collect();
        if let Err(problem) = values.iter().try_for_each(template::check) {
            self.add(path, problem.to_string());
        }
        self.forbid(
            values.iter().filter_map(Value::as_str).any(template::is_templated) && !is_tied(select, parents),
            path,
            "a parent could make this pick what is not its own: match on ${parent.metadata.uid}, \
             or on both ${parent.metadata.name} and ${parent.metadata.namespace}",
        );
    }
}

/// Whether all that `select` picks has to carry its parent's identity, which a parent cannot forge.
fn is_tied(select: &Selector, parents: &Selector) -> bool {
    let lone = [&select.names, &select.namespaces].into_iter().filter(|list| list.len() == 1).flatten();
    let required = lone.chain(select.labels.required_values()).map(String::as_str);
    let required: Vec<_> = required.chain(select.filter.required_values()).collect();
    let requires = |placeholder: &str| required.iter().any(|text| text.contains(placeholder));
    if requires(template::UID) {
        return true;
    }
    let mut texts = select.names.iter().chain(&select.namespaces);
    let is_steered =
        texts.any(|text| template::is_templated(&text.replace(template::NAME, "").replace(template::NAMESPACE, "")));
    let one_namespace = parents.namespaces.len() <= 1 && parents.namespaces != ["*"];
    let at_home =
        select.namespaces == [template::NAMESPACE] || (one_namespace && select.namespaces == parents.namespaces);
    // A parent chooses its own name, so by name it may pick only in its own namespace.
    let picks_by_name = select.names.iter().chain(&select.namespaces).any(|text| text.contains(template::NAME));
    // As a value of its own: joined to the name, `a-b` with `c` could not be told from `a` with `b-c`.
    let knows_namespace = one_namespace || required.contains(&template::NAMESPACE);
    requires(template::NAME) && knows_namespace && !is_steered && (at_home || !picks_by_name)
}

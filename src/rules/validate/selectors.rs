//! The rules for selectors, objects and patterns, wherever they stand.

use super::{
    findings::{Findings, each},
    words,
};
use crate::{
    engine::verbs,
    plan::{Force, Manifest, Resource, Scope, Selector, Target, Verb, known, names, pattern, template},
};

/// Where a selector stands, which decides the keys that it may have.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Stage(Verb),
    Guard,
    /// `skipIf` or `skipUnless`.
    Condition,
    Watched,
    Dependent,
}

impl Findings {
    pub(super) fn object(
        &mut self,
        path: &str,
        object: &Manifest,
        resource: Option<&Resource>,
        scope: Option<Scope>,
        excused: fn(&str) -> bool,
    ) {
        if !names::is_dns_label(&object.kind().to_lowercase()) && !excused(object.kind()) {
            self.add(&format!("{path}.object.kind"), format!("`{}` is not a kind, such as ConfigMap", object.kind()));
        }
        if let Some(problem) = object.malformed(excused) {
            self.add(&format!("{path}.object.metadata"), problem);
        }
        if let Some(resource) =
            resource.filter(|resource| resource.group() != object.group() || resource.is_whole_group())
        {
            self.add(
                &format!("{path}.resource"),
                format!("`{resource}` is not in the group of the object's apiVersion"),
            );
        }
        self.scope(path, &object.selector(resource, scope));
    }

    pub(super) fn scope(&mut self, path: &str, selector: &Selector) {
        let resource = &selector.resource;
        if resource.builtin_scope().is_some_and(|scope| scope != selector.scope()) {
            self.add(&format!("{path}.scope"), format!("this is not the scope of {resource}: leave it out"));
        } else if selector.scope() == Scope::Cluster && !selector.namespaces.is_empty() {
            self.add(&format!("{path}.namespaces"), format!("{resource} is cluster-scoped, so it takes no namespace"));
        }
    }

    pub(super) fn with_contents(&mut self, path: &str, selector: &Selector, deletes: bool) {
        self.forbid(
            selector.with_contents && !(deletes && selector.resource.is_one_of(&known::CONTAINERS)),
            &format!("{path}.withContents"),
            "is only for a CRD or a namespace that teardown deletes",
        );
    }

    pub(super) fn selector(&mut self, path: &str, selector: &Selector, place: Place) {
        if selector.target() != Target::Objects {
            return self.shorthand(path, selector, place);
        }
        if selector.resource == Resource::default() {
            return self.add(path, words::NO_RESOURCE);
        }
        if let Some((key, text, expected)) =
            selector.malformed(|text| place == Place::Dependent && template::is_templated(text))
        {
            self.add(&format!("{path}.{key}"), format!("`{text}` is not {expected}"));
        }
        self.scope(path, selector);
        self.with_contents(path, selector, place == Place::Stage(Verb::Delete));
        self.forbid(
            selector.message.is_some() && place != Place::Guard,
            &format!("{path}.message"),
            "is only for a guard",
        );
        self.forbid(
            selector.name.is_some() && place != Place::Guard,
            &format!("{path}.name"),
            "is only for a guard; did you mean `names`?",
        );
        // Anyone's edit would take a parent or a dependent out of the sidecar's care.
        self.forbid(
            !selector.written_by.is_empty() && matches!(place, Place::Watched | Place::Dependent),
            &format!("{path}.writtenBy"),
            "is only for a guard or a stage",
        );
        let takes_kinds = matches!(place, Place::Stage(verb) if verbs::definition(verb).takes_kinds);
        self.forbid(
            selector.resource.is_whole_group() && (takes_kinds || matches!(place, Place::Watched | Place::Dependent)),
            &format!("{path}.resource"),
            "has to name one kind here",
        );
        let everywhere = selector.namespaces.is_empty() || selector.namespaces == ["*"];
        self.forbid(
            takes_kinds
                && (selector.is_narrowed()
                    || !selector.written_by.is_empty()
                    || !everywhere
                    || !selector.resource.is_custom()),
            path,
            "this verb takes every object of a custom kind, so give only its `resource`",
        );
        let (needs_all, takes) = match place {
            Place::Stage(verb) => (verbs::definition(verb).needs_all, verbs::definition(verb).resources),
            _ => (place == Place::Dependent, &[][..]),
        };
        if needs_all && !selector.all && !selector.is_narrowed() {
            self.add(path, words::takes_all(selector.resource.as_str()));
        }
        if !takes.is_empty() && !selector.resource.is_one_of(takes) {
            self.add(
                &format!("{path}.resource"),
                format!("this verb takes {}; for others use `patch`", takes.join(", ")),
            );
        }
    }

    pub(super) fn shorthand(&mut self, path: &str, selector: &Selector, place: Place) {
        let (alone, allowed, message) = if selector.defaults {
            let takes_defaults = |verb| verbs::definition(verb).takes_defaults;
            let allowed = matches!(place, Place::Stage(verb) if takes_defaults(verb));
            let message = format!("`defaults: true` stands alone, in a {} stage", words::verbs(takes_defaults, "or"));
            (Selector { defaults: true, ..Selector::default() }, allowed, message)
        } else {
            let message = "`dependents: true` stands alone, in a delete stage".to_owned();
            (Selector { dependents: true, ..Selector::default() }, place == Place::Stage(Verb::Delete), message)
        };
        self.forbid(*selector != alone || !allowed, path, &message);
    }

    pub(super) fn finalizer(&mut self, path: &str, name: &str) {
        if !names::is_qualified_name(name) {
            self.add(path, format!("`{name}` is not the exact name of a finalizer, such as acme.io/cleanup"));
        }
    }

    pub(super) fn patterns(&mut self, path: &str, patterns: &[String]) {
        for (path, text) in each(path, patterns) {
            if let Some(fault) = pattern::fault(text) {
                self.add(&path, format!("`{text}` {fault}"));
            }
        }
    }

    pub(super) fn force(&mut self, path: &str, force: Option<&Force>) {
        self.patterns(&format!("{path}.force.finalizers"), force.map_or(&[], |force| &force.finalizers));
    }
}

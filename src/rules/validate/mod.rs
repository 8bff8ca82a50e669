//! The rules that a plan's types cannot express.

use std::collections::HashSet;

use serde_json::Value;

use crate::{
    engine::verbs,
    plan::{
        DefaultObject, Dependent, Force, GUARDS, Guards, Manifest, Parent, Plan, Reference, Resource, Scope, Selector,
        Stage, Target, Update, Verb, Violation, known, names, nearest, pattern, template,
    },
};

/// The messages that the chart gives too.
pub mod words {
    use crate::plan::Verb;

    pub const NO_RESOURCE: &str = "needs the key `resource`";
    pub const UNPLACED_DEFAULTS: &str =
        "the plan has defaults, so a stage has to place them: `delete: [{defaults: true}]`";

    /// The verbs that pass `wanted`, for a sentence.
    pub fn verbs(wanted: impl Fn(Verb) -> bool, conjunction: &str) -> String {
        let names: Vec<_> = Verb::ALL.into_iter().filter(|verb| wanted(*verb)).map(|verb| verb.to_string()).collect();
        match names.split_last() {
            Some((last, others)) if !others.is_empty() => format!("{} {conjunction} {last}", others.join(", ")),
            _ => names.concat(),
        }
    }

    pub fn one_verb() -> String {
        format!("a stage has exactly one of {}", verbs(|_| true, "and"))
    }

    pub fn needs_key(verb: Verb, key: &str) -> String {
        format!("a {verb} stage needs `{key}`")
    }

    pub fn takes_all(objects: &str) -> String {
        format!("this takes all {objects}: add `names`, `labels` or `where`, or confirm with `all: true`")
    }
}

/// Where a selector stands, which decides the keys that it may have.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Stage(Verb),
    Guard,
    /// `skipIf` or `skipUnless`.
    Condition,
    Watched,
    Dependent,
}

#[derive(Default)]
struct Findings(Vec<Violation>);

pub fn violations(plan: &Plan) -> Vec<Violation> {
    let mut found = Findings::default();
    for (path, name) in [(".name", &plan.name), (".namespace", &plan.namespace)] {
        if !name.is_empty() && !names::is_dns_label(name) {
            found.add(path, format!("`{name}` must be at most 63 lower-case letters, digits and dashes"));
        }
    }
    for (path, timeout) in [
        (".prepare.timeout", plan.prepare.timeout),
        (".install.timeout", plan.install.timeout),
        (".teardown.timeout", plan.teardown.timeout),
        (".sidecar.onShutdown.timeout", plan.sidecar.on_shutdown.timeout),
    ] {
        found.forbid(timeout.0.is_zero(), path, "must be more than zero");
    }
    found.defaults(plan);
    found.phase(".prepare", &plan.prepare.guards(), &plan.prepare.stages);
    found.phase(".install", &Guards::default(), &plan.install.stages);
    found.phase(".teardown", &plan.teardown.guards(), &plan.teardown.stages);
    found.upgrade(plan);
    found.sidecar(plan);
    found.0
}

fn each<'a, T>(path: &str, items: &'a [T]) -> impl Iterator<Item = (String, &'a T)> + Clone + use<'a, T> {
    let path = path.to_owned();
    items.iter().enumerate().map(move |(index, item)| (format!("{path}[{index}]"), item))
}

impl Findings {
    fn add(&mut self, path: &str, message: impl Into<String>) {
        self.0.push((path.to_owned(), message.into()));
    }

    fn forbid(&mut self, broken: bool, path: &str, message: &str) {
        if broken {
            self.add(path, message);
        }
    }

    fn defaults(&mut self, plan: &Plan) {
        let mut seen = HashSet::new();
        for (path, default) in each(".defaults", &plan.defaults) {
            let DefaultObject { object, resource, scope, wait_for, .. } = default;
            self.object(&path, object, resource.as_ref(), *scope, |_| false);
            let identity =
                (object.group(), object.kind(), object.namespace().unwrap_or(&plan.namespace), object.name());
            self.forbid(!seen.insert(identity), &path, "this object is already a default");
            let resource = default.selector().resource;
            if let Some(fault) = wait_for.as_ref().and_then(|wait_for| verbs::wait::fault(wait_for, resource.as_str()))
            {
                self.add(&format!("{path}.waitFor"), fault);
            }
            self.forbid(
                default.update == Update::Replace && resource.is_one_of(&known::DATA_HOLDERS),
                &format!("{path}.update"),
                &format!("{resource} hold data, which replacing one would lose: use `apply`, or give it a new name"),
            );
            self.with_contents(&path, &default.selector(), true);
        }
        let stages = &plan.teardown.stages;
        self.forbid(
            plan.defaults.iter().any(|default| !default.keep)
                && !stages.is_empty()
                && !stages.iter().any(Stage::deletes_defaults),
            ".teardown.stages",
            words::UNPLACED_DEFAULTS,
        );
    }

    fn object(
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

    fn scope(&mut self, path: &str, selector: &Selector) {
        let resource = &selector.resource;
        if resource.builtin_scope().is_some_and(|scope| scope != selector.scope()) {
            self.add(&format!("{path}.scope"), format!("this is not the scope of {resource}: leave it out"));
        } else if selector.scope() == Scope::Cluster && !selector.namespaces.is_empty() {
            self.add(&format!("{path}.namespaces"), format!("{resource} is cluster-scoped, so it takes no namespace"));
        }
    }

    fn with_contents(&mut self, path: &str, selector: &Selector, deletes: bool) {
        self.forbid(
            selector.with_contents && !(deletes && selector.resource.is_one_of(&known::CONTAINERS)),
            &format!("{path}.withContents"),
            "is only for a CRD or a namespace that teardown deletes",
        );
    }

    fn selector(&mut self, path: &str, selector: &Selector, place: Place) {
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
        let takes_kinds = matches!(place, Place::Stage(verb) if verbs::definition(verb).takes_kinds);
        self.forbid(
            selector.resource.is_whole_group() && (takes_kinds || matches!(place, Place::Watched | Place::Dependent)),
            &format!("{path}.resource"),
            "has to name one kind here",
        );
        let everywhere = selector.namespaces.is_empty() || selector.namespaces == ["*"];
        self.forbid(
            takes_kinds && (selector.is_narrowed() || !everywhere || !selector.resource.is_custom()),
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

    fn shorthand(&mut self, path: &str, selector: &Selector, place: Place) {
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

    fn finalizer(&mut self, path: &str, name: &str) {
        if !names::is_qualified_name(name) {
            self.add(path, format!("`{name}` is not the exact name of a finalizer, such as acme.io/cleanup"));
        }
    }

    fn patterns(&mut self, path: &str, patterns: &[String]) {
        for (path, text) in each(path, patterns) {
            pattern::fault(text).into_iter().for_each(|fault| self.add(&path, format!("`{text}` {fault}")));
        }
    }

    fn force(&mut self, path: &str, force: Option<&Force>) {
        self.patterns(&format!("{path}.force.finalizers"), force.map_or(&[], |force| &force.finalizers));
    }

    fn phase(&mut self, section: &str, guards: &Guards<'_>, stages: &[Stage]) {
        let mut seen = HashSet::new();
        let mut name = |found: &mut Self, path: &str, name: &str| {
            let (at, is_plain) = (format!("{path}.name"), !name.is_empty() && names::is_label_value(name));
            found.forbid(
                !is_plain,
                &at,
                "must be one word of letters, digits, `-`, `_` and `.`, so that it can be skipped",
            );
            found.forbid(name == GUARDS, &at, "`guards` is what skips the guards: pick another name");
            found.forbid(!seen.insert(name.to_owned()), &at, "an earlier stage has this name, or a guard has");
        };
        let unless = each(&format!("{section}.refuseUnless"), &guards.refuse_unless);
        for (path, guard) in each(&format!("{section}.refuseIf"), &guards.refuse_if).chain(unless.clone()) {
            self.selector(&path, guard, Place::Guard);
            if let Some(own) = &guard.name {
                name(self, &path, own);
                // Skipping the guard would skip the implied stage too.
                self.forbid(
                    ["defaults", "dependents"].contains(&own.as_str()),
                    &format!("{path}.name"),
                    "is the name of an implied stage",
                );
            }
        }
        // Someone who meant `names` would get a guard that any object satisfies.
        for (path, _) in unless.filter(|(_, guard)| guard.name.is_some() && !guard.is_narrowed() && !guard.all) {
            self.add(
                &path,
                "`name` names the guard and selects nothing: add `names`, `labels` or `where`, or `all: true`",
            );
        }
        for (path, stage) in each(&format!("{section}.stages"), stages) {
            name(self, &path, &stage.name);
            self.stage(&path, stage);
        }
    }

    /// The sidecar goes on through an install or an upgrade, and the parents are its business.
    fn upgrade(&mut self, plan: &Plan) {
        for (path, stage) in
            each(".prepare.stages", &plan.prepare.stages).chain(each(".install.stages", &plan.install.stages))
        {
            self.forbid(stage.deletes_dependents(), &path, "`dependents: true` is only for a teardown");
            let is_released = |parent: &&Parent| {
                pattern::any_matches(&stage.finalizers, &parent.finalizer)
                    && stage.release.iter().any(|selector| selector.resource.covers(&parent.select.resource))
            };
            if let Some(Parent { finalizer, .. }) = plan.sidecar.parents.iter().find(is_released) {
                self.add(&path, format!("{finalizer} is the sidecar's: give its entry `retired: true` to take it off"));
            }
        }
    }

    fn stage(&mut self, path: &str, stage: &Stage) {
        if stage.verbs().count() != 1 {
            return self.add(path, words::one_verb());
        }
        let verb = stage.verb();
        for (path, selector) in each(&format!("{path}.{verb}"), stage.selectors()) {
            self.selector(&path, selector, Place::Stage(verb));
        }
        let keys_of = |verb| verbs::definition(verb).required_keys.iter().chain(verbs::definition(verb).optional_keys);
        for key in Verb::ALL.into_iter().flat_map(keys_of).filter(|key| stage.has(key)) {
            let takes_it = |verb| keys_of(verb).any(|known| known == key);
            self.forbid(
                !takes_it(verb),
                &format!("{path}.{key}"),
                &format!("is only for a {} stage", words::verbs(takes_it, "or")),
            );
        }
        for key in verbs::definition(verb).required_keys {
            self.forbid(!stage.has(key), path, &words::needs_key(verb, key));
        }
        for (key, message) in verbs::handler(verb).violations(stage) {
            self.add(&format!("{path}.{key}"), message);
        }
        for (path, selector) in each(&format!("{path}.skipIf"), &stage.skip_if)
            .chain(each(&format!("{path}.skipUnless"), &stage.skip_unless))
        {
            self.selector(&path, selector, Place::Condition);
        }
        self.forbid(
            stage.timeout.is_some_and(|timeout| timeout.0.is_zero()),
            &format!("{path}.timeout"),
            "must be more than zero",
        );
        self.patterns(&format!("{path}.keys"), &stage.keys);
        self.patterns(&format!("{path}.finalizers"), &stage.finalizers);
        self.force(path, stage.force.as_ref());
    }

    fn sidecar(&mut self, plan: &Plan) {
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
        each(".sidecar.references", &sidecar.references).for_each(|(path, rule)| self.reference(&path, rule));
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

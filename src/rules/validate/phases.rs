//! The rules for defaults, guards and stages.

use std::collections::HashSet;

use super::{
    findings::{Findings, each},
    selectors::Place,
    words,
};
use crate::{
    engine::verbs,
    plan::{DefaultObject, GUARDS, Guards, LastInstallation, Parent, Plan, Stage, Update, Verb, known, names, pattern},
};

impl Findings {
    pub(super) fn installations(&mut self, plan: &Plan) {
        for (path, selector) in each(".installations", &plan.installations) {
            self.selector(&path, selector, Place::Condition);
            let message = "would take every object of its kind for an installation: add `names`, `labels` or `where`";
            self.forbid(!selector.is_narrowed() && !selector.all, &path, message);
        }
        for (section, stages) in
            [("prepare", &plan.prepare.stages), ("install", &plan.install.stages), ("teardown", &plan.teardown.stages)]
        {
            for (path, stage) in each(&format!(".{section}.stages"), stages) {
                let is_blind = stage.last_installation != LastInstallation::No && plan.installations.is_empty();
                self.forbid(is_blind, &format!("{path}.lastInstallation"), words::NO_INSTALLATIONS);
            }
        }
    }

    pub(super) fn defaults(&mut self, plan: &Plan) {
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

    pub(super) fn phase(&mut self, section: &str, guards: &Guards<'_>, stages: &[Stage]) {
        let mut seen = HashSet::new();
        let mut name = |found: &mut Self, path: &str, name: &str| {
            let at = format!("{path}.name");
            let is_plain = !name.is_empty() && names::is_label_value(name);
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
    pub(super) fn upgrade(&mut self, plan: &Plan) {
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

    pub(super) fn stage(&mut self, path: &str, stage: &Stage) {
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
}

//! Which of a draft's leftovers go, which are only named, and which still serve a user. All of it is pure.
//!
//! A draft is read by a maintainer before it is used. Here users' objects stay, and their workloads run on.

use std::collections::{BTreeMap, BTreeSet};

use super::{evidence::Evidence, journal::Proposal, purge, words};
use crate::{
    attribution::{
        identity::{has_word, is_generic},
        operator::survey::Survey,
    },
    cluster::Key,
    helm::{release::Shipped, state::HookState},
    inventory::snapshot::SnapshotEntry,
    kubernetes::rbac::{self, Subject},
    plan::{Selector, Verb, known},
    plan_writer::{Entry, NotedStage},
    report::ObjectRef,
};

pub struct Leftovers<'a> {
    evidence: &'a Evidence,
    /// The namespaces of the users' objects that stay. `None` is for cluster-scoped ones.
    namespaces: BTreeSet<Option<&'a str>>,
    names: BTreeSet<&'a str>,
}

impl<'a> Leftovers<'a> {
    pub fn of(evidence: &'a Evidence, is_purge: bool) -> Self {
        let Evidence { survey, now, .. } = evidence;
        let ours = Some(survey.release.id());
        let is_users = |entry: &&SnapshotEntry| {
            let authors = &entry.traits.authors;
            entry.traits.release != ours
                && (authors.is_empty() || !authors.iter().all(|author| survey.identity.may_write_as(author)))
        };
        let staying = survey.own_crds().filter(|crd| !is_purge || purge::objection(evidence, crd).is_some());
        let users: Vec<_> = staying.flat_map(|crd| now.of_resource(crd.resource.as_str())).filter(is_users).collect();
        let names = users.iter().map(|entry| &*entry.name).filter(|name| !is_generic(name)).collect();
        Self { evidence, namespaces: users.iter().map(|entry| entry.namespace()).collect(), names }
    }

    /// Whether the operator may have made it for an object that stays. Many set no owner on what they make.
    fn may_serve_a_user(&self, object: &ObjectRef) -> bool {
        let survey = &self.evidence.survey;
        // To delete one may be to delete its claims.
        if object.resource == known::STATEFUL_SETS {
            return true;
        }
        let is_the_releases = object.resource == known::LEASES
            || survey.release.entry_for(object).is_some()
            || survey.registrations.iter().any(|it| it.object == *object);
        let is_beside = object.namespace.as_deref().is_some_and(|namespace| {
            let is_far = namespace != "kube-system" && !survey.operator.runs_in(Some(namespace));
            self.namespaces.contains(&Some(namespace)) || (is_far && self.namespaces.contains(&None))
        });
        !is_the_releases && (is_beside || self.names.iter().any(|name| has_word(&object.name, name)))
    }

    /// Whether it is a role or a binding that gives rights to someone who stays.
    fn gives_rights(&self, object: &ObjectRef) -> bool {
        let Evidence { survey, now, parts, rbac, .. } = self.evidence;
        let key = Key::new(object.namespace.as_deref(), &object.name);
        let subjects = if object.resource.is_one_of(&rbac::ROLES) {
            rbac.holders_of(&key).cloned().collect()
        } else {
            let mut bindings = survey.census.unowned(object.resource.as_str()).iter();
            bindings.find(|it| it.key() == key).map(|it| rbac::Binding::of(it).subjects).unwrap_or_default()
        };
        subjects.iter().any(|subject| {
            let Subject::Account(account) = subject else { return false };
            now.get("serviceaccounts", account.namespace.as_deref(), &account.name).is_some_and(|live| {
                let live = live.reference();
                let is_deleted = parts.deleted.contains(&live) && !self.may_serve_a_user(&live);
                let is_going = survey.operator.accounts.contains(account) || survey.release.entry_for(&live).is_some();
                !(is_going || is_deleted) || self.evidence.is_anothers_account(&live)
            })
        })
    }

    fn is_in_use(&self, object: &ObjectRef) -> bool {
        self.may_serve_a_user(object) || self.gives_rights(object) || self.evidence.is_anothers_account(object)
    }

    pub fn deleted(&self) -> impl Iterator<Item = &'a ObjectRef> {
        self.evidence.parts.deleted.iter().filter(|object| !self.is_in_use(object) && !self.is_anyones_hook(object))
    }

    /// Helm marks no hook with its release, so another chart may have one of the same name.
    fn is_anyones_hook(&self, object: &ObjectRef) -> bool {
        let survey = &self.evidence.survey;
        survey.release.entry_for(object).is_some()
            && !(survey.identity.is_named_in(&object.name) || has_word(&object.name, &survey.release.name))
            && survey.registrations.iter().all(|it| it.object != *object)
    }

    /// The hooks that Helm is about to make for this very uninstall, and that can hold no data.
    pub fn delete_hooks(&self) -> Vec<ObjectRef> {
        let Survey { release, census, .. } = &self.evidence.survey;
        let kinds = [&[known::JOBS, known::PODS, "serviceaccounts"][..], &rbac::ROLES, &rbac::BINDINGS].concat();
        let is_for_delete = |hook: &&HookState| hook.events.iter().flatten().any(|event| event.ends_with("-delete"));
        let hooks = release.hooks.iter().filter(is_for_delete).flat_map(|hook| {
            release.objects.keys().filter(move |shipped| shipped.kind == hook.kind && shipped.name == hook.name)
        });
        let reference = |hook: &Shipped| {
            let api = census.apis.iter().find(|api| api.kind == hook.kind && api.resource.is_one_of(&kinds))?;
            Some(api.reference(api.namespace(Some(&hook.namespace)), &hook.name))
        };
        hooks.filter_map(reference).filter(|hook| !self.is_in_use(hook)).collect()
    }

    /// The draft's stages, narrowed to the very objects that were judged.
    pub fn stages(&self) -> Vec<NotedStage> {
        let deleted: Vec<_> = self.deleted().collect();
        let narrow = |entry: &Entry| {
            let selector = &entry.selector;
            let is_its = |it: &&&ObjectRef| {
                it.resource == selector.resource
                    && it.namespace.as_ref().is_none_or(|it| selector.namespaces.contains(it))
            };
            let is_named = |name: &String| selector.names.is_empty() || selector.names.contains(name);
            let names: Vec<_> = deleted.iter().filter(is_its).map(|it| it.name.clone()).filter(is_named).collect();
            // An operator may register further webhooks up to its end, and they call only the release.
            let is_registration = selector.resource.is_one_of(&known::WEBHOOK_CONFIGURATIONS);
            let narrowed =
                if is_registration { selector.clone() } else { Selector { names: names.clone(), ..selector.clone() } };
            (entry.sure && !names.is_empty()).then(|| Entry::sure("", narrowed))
        };
        let narrowed = |stage: &NotedStage| NotedStage {
            entries: stage.entries.iter().filter_map(narrow).collect(),
            ..stage.clone()
        };
        self.evidence.parts.leftovers.iter().map(narrowed).collect()
    }

    /// What is likely to be the release's, with the draft's note on each.
    fn likely(&self) -> BTreeMap<ObjectRef, &'a str> {
        let Evidence { survey, parts, .. } = self.evidence;
        let release = &survey.release;
        // Much is newer than a release on a cluster that is in use, so only a name makes such an object likely.
        let is_named = |ObjectRef { name, namespace, .. }: &ObjectRef| {
            survey.identity.is_named_in(name)
                || (has_word(name, &release.name) && namespace.as_ref() == Some(&release.namespace))
        };
        let is_peers = |text: &String| parts.peer_names.iter().any(|peer| has_word(text, peer));
        let stages = parts.unexplained.iter().map(|it| (it, false)).chain(parts.leftovers.iter().map(|it| (it, true)));
        let hooks = self.delete_hooks();
        let anyones = parts.deleted.iter().filter(|it| self.is_anyones_hook(it) && !hooks.contains(it));
        let mut likely = BTreeMap::from_iter(anyones.map(|hook| (hook.clone(), words::ANYONES_HOOK)));
        for (stage, is_tied) in stages.filter(|(stage, _)| stage.verb == Verb::Delete) {
            for Entry { note, selector, .. } in stage.entries.iter().filter(|entry| !entry.sure) {
                for name in &selector.names {
                    let namespace = selector.namespaces.first().cloned();
                    let object = ObjectRef { resource: selector.resource.clone(), namespace, name: name.clone() };
                    let is_left_out = hooks.contains(&object)
                        || object.resource.is_one_of(&known::CONTAINERS)
                        || object.namespace.iter().chain([name]).any(is_peers);
                    if (is_tied || is_named(&object)) && !is_left_out {
                        likely.insert(object, note.trim_start_matches("UNSURE: "));
                    }
                }
            }
        }
        likely
    }

    /// What stays because it may be in use.
    pub fn in_use(&self) -> BTreeSet<ObjectRef> {
        let all = self.likely().into_keys().chain(self.evidence.parts.deleted.iter().cloned());
        all.filter(|object| self.is_in_use(object)).collect()
    }

    pub fn proposals(&self) -> Vec<Proposal> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (object, why) in self.likely().into_iter().filter(|(object, _)| !self.is_in_use(object)) {
            alike.entry((object.resource.to_string(), object.namespace, why.to_owned())).or_default().push(object.name);
        }
        alike
            .into_iter()
            .map(|((resource, namespace, why), names)| Proposal { why, resource, namespace, names })
            .collect()
    }
}

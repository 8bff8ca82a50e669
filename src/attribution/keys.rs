//! Whose a finalizer, a label, an annotation or a taint is.

use std::collections::HashSet;

use super::{
    domains::{domain, is_bookkeeping_key, is_in_project, is_under},
    identity::Identity,
    managers::{is_distinctive, is_program},
    users::Users,
};
use crate::{
    inventory::snapshot::{KeyField, Snapshot},
    kubernetes::finalizers,
    plan::{installers::is_kubernetes, names::FIELD_MANAGER},
};

/// One fact about a key. Several may hold, and they may point different ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyEvidence {
    /// Kubernetes adds and removes it by itself.
    Kubernetes,
    SetByUser,
    /// It is a finalizer that was in use before the install.
    InUseBefore,
    /// A program that was at work before the install set it. So does an operator that has leaked before.
    SetByOlderProgram,
    /// A program set it that cannot be the operator.
    SetByStranger,
    /// A program set it that may be the operator.
    SetByPossibleOperator,
    /// The operator's field manager set it, and has a name of its own.
    SetByOperator,
    /// Another API group has a better claim to its domain than any of the operator's.
    OthersDomain,
    /// Its domain is one of the operator's API groups, or is under one.
    UnderOwnGroup,
    /// One of the operator's API groups is under its domain.
    AboveOwnGroup,
    /// Its domain is one of the project that has the operator's API groups.
    InOwnProject,
    /// Its domain has the operator's name in it.
    DomainNamedAfterOperator,
    NamedAfterOperator,
}

/// All that holds for one key.
pub struct KeyFacts(Vec<KeyEvidence>);

impl KeyFacts {
    pub fn has(&self, evidence: KeyEvidence) -> bool {
        self.0.contains(&evidence)
    }

    pub fn has_any(&self, evidence: &[KeyEvidence]) -> bool {
        evidence.iter().any(|evidence| self.has(*evidence))
    }
}

pub struct KeyOrigins<'a> {
    identity: &'a Identity,
    users: &'a Users,
    old_finalizers: HashSet<&'a str>,
    /// The programs that were at work before the install, where the name tells them apart.
    old_programs: HashSet<&'a str>,
}

/// Whether Kubernetes adds and removes this key by itself.
fn is_kubernetes_key(field: KeyField, key: &str, managers: &[&str]) -> bool {
    match field {
        KeyField::Finalizer => finalizers::is_removed_by_kubernetes(key),
        // Kubernetes becomes the manager of every taint when it changes one of its own.
        KeyField::Taint => is_bookkeeping_key(key),
        _ => is_bookkeeping_key(key) || (!managers.is_empty() && managers.iter().all(|it| is_kubernetes(it))),
    }
}

impl<'a> KeyOrigins<'a> {
    /// `before` is a snapshot from before the install.
    pub fn new(identity: &'a Identity, users: &'a Users, before: Option<&'a Snapshot>) -> Self {
        let traits = || before.into_iter().flat_map(Snapshot::entries).map(|entry| &entry.traits);
        let finalizers = || traits().flat_map(|traits| &traits.finalizers);
        let managers = traits().flat_map(|it| &it.authors).chain(finalizers().flat_map(|(_, managers)| managers));
        let mut old_programs: HashSet<_> = managers.map(String::as_str).collect();
        // Every chart that has a plan writes as bookend.
        old_programs.retain(|manager| is_distinctive(manager) && !users.write_as(manager) && *manager != FIELD_MANAGER);
        Self { identity, users, old_finalizers: finalizers().map(|(name, _)| name.as_str()).collect(), old_programs }
    }

    pub fn facts<'m>(&self, field: KeyField, key: &str, managers: impl IntoIterator<Item = &'m String>) -> KeyFacts {
        use KeyEvidence::*;
        let identity = self.identity;
        let managers: Vec<_> = managers.into_iter().map(String::as_str).collect();
        let programs = || managers.iter().filter(|manager| is_program(manager));
        let groups = || identity.groups.iter().filter(|group| is_in_project(key, group));
        let facts = [
            (Kubernetes, is_kubernetes_key(field, key, &managers)),
            (SetByUser, managers.iter().any(|manager| self.users.write_as(manager))),
            (InUseBefore, field == KeyField::Finalizer && self.old_finalizers.contains(key)),
            (SetByOlderProgram, managers.iter().any(|manager| self.old_programs.contains(manager))),
            (SetByStranger, programs().any(|program| !identity.may_set(key, program))),
            (SetByPossibleOperator, programs().any(|program| identity.may_set(key, program))),
            (SetByOperator, programs().any(|program| is_distinctive(program) && identity.managers.contains(*program))),
            (OthersDomain, identity.is_others_domain(key)),
            (UnderOwnGroup, groups().any(|group| is_under(domain(key), group))),
            (AboveOwnGroup, groups().any(|group| is_under(group, domain(key)))),
            (InOwnProject, groups().next().is_some()),
            (DomainNamedAfterOperator, identity.is_named_in(domain(key))),
            (NamedAfterOperator, identity.is_named_in(key)),
        ];
        KeyFacts(facts.into_iter().filter(|(_, holds)| *holds).map(|(evidence, _)| evidence).collect())
    }
}

//! What ties an object that nothing will remove to this release's operator, and what gives it to someone else.

use std::collections::BTreeSet;

use super::survey::Survey;
use crate::{
    attribution::{
        identity::{has_word, is_generic},
        managers::{is_distinctive, is_program},
    },
    cluster::Object,
    kubernetes::{
        lease::LeaseSpec,
        managed_fields::authors,
        metadata,
        rbac::{self, BINDINGS, Binding, Subject},
        storage::{self, CSI_DRIVERS, STORAGE_CLASSES},
        webhooks,
    },
    plan::{known, names::INSTANCE_LABEL},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Tie {
    /// With the key of the label or the annotation.
    Marked(String),
    Named,
    Labelled,
    /// Its owner is the operator's, and out of the garbage collector's reach.
    Owned,
    HeldByItsPod,
    NamedInItsRbac,
    BoundToItsAccounts,
    ForItsProvisioner,
    ForItsCsiDriver,
    RoleOfItsBinding,
}

/// What the cluster shows of who made an object.
#[derive(Debug, PartialEq)]
pub enum Evidence {
    /// Another program wrote it, or it names another installation.
    SomeoneElses,
    Ties(Vec<Tie>),
    /// Nothing but that the operator's field manager, which has a name of its own, wrote it.
    FieldManager,
    None,
}

/// A label or an annotation that says that the object is the operator's.
#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    /// With the value, where the key alone is not the operator's.
    Label(String, Option<String>),
    Annotation(String),
}

impl Mark {
    pub fn key(&self) -> &str {
        let (Self::Label(key, _) | Self::Annotation(key)) = self;
        key
    }

    pub fn is_on(&self, object: &Object) -> bool {
        match self {
            Self::Label(key, None) => object.label(key).is_some(),
            Self::Label(key, value) => object.label(key) == value.as_deref(),
            Self::Annotation(key) => object.annotation(key).is_some(),
        }
    }
}

pub struct Ties<'a> {
    pub survey: &'a Survey,
    /// The release names and namespaces of the other installations in the cluster.
    pub peers: &'a BTreeSet<String>,
}

impl Ties<'_> {
    /// The operator's marks on an object, with the most telling first.
    pub fn marks(&self, object: &Object) -> Vec<Mark> {
        let identity = &self.survey.identity;
        let is_its_key = |(key, _): &(&str, &str)| key.contains('/') && identity.has_domain_of(key);
        let names_it = |(key, value): &(&str, &str)| {
            let says_maker = ["managed-by", "created-by", "part-of"].iter().any(|end| key.ends_with(end));
            says_maker && (identity.is_named_in(value) || self.is_a_workload(value))
        };
        let labels = metadata::labels(object).filter(is_its_key).map(|(key, _)| Mark::Label(key.into(), None));
        let annotations = metadata::annotations(object).filter(is_its_key).map(|(key, _)| Mark::Annotation(key.into()));
        let values =
            metadata::labels(object).filter(names_it).map(|(key, it)| Mark::Label(key.into(), Some(it.into())));
        labels.chain(annotations).chain(values).collect()
    }

    fn is_a_workload(&self, name: &str) -> bool {
        self.survey.operator.components.iter().any(|it| it.object().name == name && !is_generic(name))
    }

    /// Whether the operator's field manager has written it, and has a name of its own.
    fn is_signed(&self, object: &Object) -> bool {
        authors(object).iter().any(|author| is_distinctive(author) && self.survey.identity.managers.contains(author))
    }

    /// What ties the object itself to the operator.
    fn own(&self, object: &Object) -> Vec<Tie> {
        let Survey { release, operator, identity, .. } = self.survey;
        // A user's object may be called like the release, and so may what another operator makes for it.
        let release_name = Some(&release.name).filter(|_| !self.survey.is_busy || self.is_signed(object));
        let mut names = operator.components.iter().map(|it| &it.object().name).chain(release_name);
        let is_named =
            identity.is_named_in(object.name()) || names.any(|it| has_word(object.name(), it) && !is_generic(it));
        let is_labelled = metadata::labels(object).any(|(key, value)| {
            (key == INSTANCE_LABEL && release_name.is_some_and(|name| name == value))
                || identity.is_named_in(value)
                || self.is_a_workload(value)
        });
        let subjects = Binding::of(object).subjects;
        let is_account =
            |subject: &Subject| matches!(subject, Subject::Account(key) if operator.accounts.contains(key));
        let is_owned = metadata::owners(object)
            .any(|owner| self.is_a_workload(owner.name) || identity.groups.contains(owner.group()));
        let mark = self.marks(object).first().map(|mark| Tie::Marked(mark.key().to_owned()));
        let others = [
            (is_named, Tie::Named),
            (is_labelled && mark.is_none(), Tie::Labelled),
            (is_owned, Tie::Owned),
            (operator.holds(object), Tie::HeldByItsPod),
            (operator.rights.names(object), Tie::NamedInItsRbac),
            (!subjects.is_empty() && subjects.iter().all(is_account), Tie::BoundToItsAccounts),
            (identity.has_domain_of(storage::provisioner(object)), Tie::ForItsProvisioner),
        ];
        mark.into_iter().chain(others.into_iter().filter(|(holds, _)| *holds).map(|(_, tie)| tie)).collect()
    }

    /// What ties it to another object, which has ties of its own and `is_sound`.
    fn through_others(&self, object: &Object, is_sound: impl Fn(&Object) -> bool) -> Option<Tie> {
        let is_tied = |other: &Object| !self.is_someone_elses(other) && !self.own(other).is_empty() && is_sound(other);
        let census = &self.survey.census;
        if object.api.resource == STORAGE_CLASSES {
            let mut drivers = census.unowned(CSI_DRIVERS).iter();
            let is_found = drivers.any(|driver| storage::provisioner(object) == driver.name() && is_tied(driver));
            return is_found.then_some(Tie::ForItsCsiDriver);
        }
        let mut bindings = BINDINGS.into_iter().flat_map(|resource| census.unowned(resource));
        let is_bound = object.api.resource.is_one_of(&rbac::ROLES)
            && bindings.any(|binding| Binding::of(binding).role == object.key() && is_tied(binding));
        is_bound.then_some(Tie::RoleOfItsBinding)
    }

    pub fn names_a_peer(&self, text: &str) -> bool {
        self.peers.iter().any(|peer| has_word(text, peer))
    }

    fn is_someone_elses(&self, object: &Object) -> bool {
        let Survey { release, operator, identity, .. } = self.survey;
        let names_a_peer = |text: &str| self.names_a_peer(text);
        let programs: Vec<_> = authors(object).into_iter().filter(|author| is_program(author)).collect();
        let is_a_strangers = !programs.is_empty() && !programs.iter().any(|author| identity.may_write_as(author));
        let is_other_instance = object
            .label(INSTANCE_LABEL)
            .is_some_and(|it| it != release.name && it != release.chart_name && !self.is_a_workload(it));
        let binds_a_peer = Binding::of(object).subjects.iter().any(
            |subject| matches!(subject, Subject::Account(key) if key.namespace.as_deref().is_some_and(names_a_peer)),
        );
        let mut services = webhooks::services_called_by(object).into_iter().flatten();
        let calls_others = services.any(|it| !operator.runs_in(it.namespace.as_deref()) || names_a_peer(&it.name));
        let is_foreign_lease = object.api.resource == known::LEASES
            && !operator.runs_in(object.namespace())
            && object.namespace() != Some("kube-system");
        is_a_strangers
            || is_other_instance
            || object.namespace().is_some_and(|namespace| self.peers.contains(namespace))
            || names_a_peer(object.name())
            || names_a_peer(&LeaseSpec::of(object).holder_identity)
            || binds_a_peer
            || calls_others
            || is_foreign_lease
    }

    /// A tie through another object counts only if that one `is_sound`, which is the caller's threshold.
    pub fn evidence(&self, object: &Object, is_sound: impl Fn(&Object) -> bool) -> Evidence {
        if self.is_someone_elses(object) {
            return Evidence::SomeoneElses;
        }
        let own = self.own(object);
        if !own.is_empty() {
            return Evidence::Ties(own);
        }
        if let Some(tie) = self.through_others(object, is_sound) {
            return Evidence::Ties(vec![tie]);
        }
        if self.is_signed(object) { Evidence::FieldManager } else { Evidence::None }
    }
}

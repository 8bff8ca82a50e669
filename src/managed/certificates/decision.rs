//! The next step for one certificate, going by what the cluster shows. All of it is pure.
//!
//! A renewal goes through `Stage`, `Inject`, `Swap`, `Roll`, `Prune` and `Finish`. Only `Prune` takes
//! a CA away, so writers that disagree cannot lock a server out.

use std::{fmt, time::Duration};

use jiff::{SignedDuration, Timestamp};

use super::{
    secret::{Ownership, RENEW_ANNOTATION, Secret, Sound},
    targets::Services,
};
use crate::{
    cluster::Object,
    kubernetes::{
        tls::{Bundle, Fault, Validity},
        workload,
    },
    plan::{Certificate, Mode, Plan, names},
    report::ObjectRef,
};

/// How long every API server gets to see a new bundle, before a server may present the new certificate.
pub const SETTLING_TIME: Duration = Duration::from_secs(5);
/// How long a kubelet may take to update a mounted Secret.
pub const MOUNTING_TIME: SignedDuration = SignedDuration::from_secs(90);
/// How long the servers get to load a new certificate.
pub const LOADING_TIME: SignedDuration = SignedDuration::from_mins(5);
/// A certificate is valid from this long before it is made, for clocks that lag.
const BACKDATING: SignedDuration = SignedDuration::from_hours(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);
const SHORT_LIFE_DAYS: i32 = 365;
const LONG_LIFE_DAYS: i32 = 3650;

/// What depends on who is at work.
#[derive(Clone, Copy)]
pub struct Terms {
    /// Whether a sidecar is there to renew, so that a certificate can be short-lived.
    pub has_sidecar: bool,
    pub mode: Mode,
}

impl Terms {
    /// Whether to roll workloads and drop the old CA. Before a release is applied, it is too early for both.
    pub fn finishes(self) -> bool {
        self.mode != Mode::Prepare
    }
}

/// What one look at the cluster has found.
#[derive(Default)]
pub struct Observed {
    pub secret: Option<Object>,
    pub targets: Vec<Object>,
    pub workloads: Vec<Object>,
    pub missing_targets: Vec<ObjectRef>,
    pub missing_workloads: Vec<ObjectRef>,
    /// For how long this process has seen the Secret and the bundles stay as they are.
    pub steady_for: Duration,
    /// Whether the Secret was somebody else's when this process last saw it.
    pub was_theirs: bool,
}

#[derive(Debug, PartialEq)]
pub enum Reason {
    Fault(Fault),
    Due,
    Adopted,
    TooLong,
    TooShort,
    Requested,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(fault) => fault.fmt(f),
            Self::Due => write!(f, "two thirds of the certificate's life are over"),
            Self::Adopted => write!(f, "another tool has made the certificate"),
            Self::TooLong => write!(f, "the certificate lasts longer than the plan allows"),
            Self::TooShort => write!(f, "the certificate is short-lived, and there is no sidecar to renew it"),
            Self::Requested => write!(f, "a renewal was asked for"),
        }
    }
}

/// One write.
pub enum Step<'a> {
    Create,
    Adopt(Secret<'a>),
    /// Puts a new certificate beside the one in use, and its CA beside the old one.
    Stage(Secret<'a>, Reason),
    /// Adds `authorities` to the entries of `target` that call one of `services`.
    Inject {
        target: &'a Object,
        services: Vec<String>,
        authorities: Bundle,
    },
    Swap(Secret<'a>),
    Roll {
        workload: &'a Object,
        fingerprint: String,
    },
    /// Takes the Secret's former CAs out of `target`.
    Prune {
        target: &'a Object,
        retired: Bundle,
    },
    Finish(Secret<'a>, Bundle),
}

/// Why there is nothing to write now.
#[derive(Clone, Debug, PartialEq)]
pub enum Rest {
    /// The certificate is sound, and is to be renewed at this time.
    Until(Timestamp),
    /// The swap has to wait this much longer.
    Settling(Duration),
    /// The release must not be applied yet, since the servers may not have the certificate for the Service's new name.
    Mounting,
    /// The old CA stays until this time.
    Loading(Timestamp),
    /// The old CA stays until this workload has rolled.
    Rolling(ObjectRef),
    /// The Secret is somebody else's. A fault in it can only be reported.
    NotOurs(Ownership, Option<Fault>),
    /// The Secret was written with these `keys`, which running pods and an earlier sidecar go by.
    OtherKeys(String),
}

pub enum Next<'a> {
    Step(Step<'a>),
    Rest(Rest),
}

/// One certificate of a plan at one moment.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub plan: &'a Plan,
    pub entry: &'a Certificate,
    pub terms: Terms,
    pub observed: &'a Observed,
    pub now: Timestamp,
}

fn after(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

fn renewal_time(Validity { not_before, not_after }: Validity) -> Timestamp {
    after(not_before, not_after.duration_since(not_before) / 3 * 2)
}

impl<'a> Situation<'a> {
    pub fn secret(self) -> Option<Secret<'a>> {
        self.observed.secret.as_ref().map(|object| Secret::new(object, self.plan, self.entry))
    }

    /// The plan's own Service.
    pub fn service(self) -> Services<'a> {
        Services { namespace: &self.plan.namespace, names: std::slice::from_ref(&self.entry.service) }
    }

    /// Each CA that some caller of the Service trusts.
    pub fn trusted(self) -> Bundle {
        let bundles = self.observed.targets.iter().flat_map(|target| self.service().bundles(&target.value));
        bundles.fold(Bundle::default(), |all, bundle| all.with(&bundle))
    }

    fn life(self, default_days: i32) -> SignedDuration {
        DAY.saturating_mul(self.entry.valid_days.map_or(default_days, |days| days.try_into().unwrap_or(i32::MAX)))
    }

    /// That of a certificate which is made now. One that replaces another tool's is long, since a rollback
    /// brings back that tool, which may never renew it.
    pub fn new_validity(self) -> Validity {
        let is_short = self.terms.has_sidecar && !self.secret().is_some_and(|it| it.has_foreign_certificate());
        let life = self.life(if is_short { SHORT_LIFE_DAYS } else { LONG_LIFE_DAYS });
        Validity { not_before: after(self.now, -BACKDATING), not_after: after(self.now, life) }
    }

    /// On the pod template of a workload that has been rolled. Two certificates may roll the same one.
    pub fn roll_annotation(self) -> String {
        format!("bookend.dev/certificate-{:.8}", names::digest(&self.entry.secret))
    }

    pub fn next(self) -> Next<'a> {
        let secret = match self.secret() {
            Some(secret) => secret,
            // Users replace a Secret by deleting it and creating it again.
            None if self.observed.was_theirs && !self.entry.adopt => {
                return Next::Rest(Rest::NotOurs(Ownership::Foreign, Some(Fault::NoCertificate)));
            }
            None => return Next::Step(Step::Create),
        };
        let checked = secret.check(self.now);
        let fault = checked.as_ref().err().cloned();
        // Without a CA in the Secret, or where webpki cannot follow, the certificate may yet be good.
        let is_unusable = match &fault {
            None | Some(Fault::Unverifiable(_)) => false,
            Some(Fault::UnknownIssuer) => !secret.authorities().is_empty(),
            Some(_) => true,
        };
        match secret.ownership() {
            Ownership::Own => match secret.former_keys() {
                Some(keys) => Next::Rest(Rest::OtherKeys(keys.to_owned())),
                None => self.keep(secret, checked),
            },
            Ownership::Foreign | Ownership::Overwritten if secret.is_adoptable() => Next::Step(Step::Adopt(secret)),
            ownership if is_unusable => Next::Rest(Rest::NotOurs(ownership, fault)),
            ownership => {
                let step = self.inject(&secret, secret.authorities());
                step.map_or(Next::Rest(Rest::NotOurs(ownership, None)), Next::Step)
            }
        }
    }

    fn keep(self, secret: Secret<'a>, checked: Result<Sound, Fault>) -> Next<'a> {
        let injection = self.inject(&secret, secret.authorities());
        let next = match (secret.check_staged(self.now), checked) {
            (Some(Ok(_)), _) => match SETTLING_TIME.saturating_sub(self.observed.steady_for) {
                Duration::ZERO => Next::Step(Step::Swap(secret)),
                left => Next::Rest(Rest::Settling(left)),
            },
            (Some(Err(fault)), _) | (None, Err(fault)) => Next::Step(Step::Stage(secret, Reason::Fault(fault))),
            (None, Ok(sound)) => match (self.reason_to_renew(&secret, &sound), secret.swapped()) {
                (Some(reason), _) => Next::Step(Step::Stage(secret, reason)),
                (None, Some(swapped)) if self.terms.finishes() => match self.await_servers(&secret, swapped) {
                    Some(next) => next,
                    None => return Next::Step(self.retire(secret, sound.issuer)),
                },
                (None, Some(swapped)) if self.now < after(swapped, MOUNTING_TIME) && self.is_being_renamed(&secret) => {
                    Next::Rest(Rest::Mounting)
                }
                (None, _) => Next::Rest(Rest::Until(renewal_time(sound.validity))),
            },
        };
        // Nothing is swapped while a bundle lacks a CA, and the webhook that it breaks may be in the way of any write.
        injection.map_or(next, Next::Step)
    }

    /// Whether a target still calls the former Service, and Helm is about to point it at the new one.
    fn is_being_renamed(self, secret: &Secret<'_>) -> bool {
        let mut names = secret.services();
        names.retain(|name| *name != self.entry.service);
        let former = Services { namespace: &self.plan.namespace, names: &names };
        self.observed.targets.iter().any(|target| !former.callers(&target.value).is_empty())
    }

    fn reason_to_renew(self, secret: &Secret<'_>, sound: &Sound) -> Option<Reason> {
        let left = sound.validity.not_after.duration_since(self.now);
        let longest = self.life(LONG_LIFE_DAYS);
        if secret.object.annotation(RENEW_ANNOTATION).is_some() {
            Some(Reason::Requested)
        } else if self.now >= renewal_time(sound.validity) {
            Some(Reason::Due)
        } else if self.terms.mode != Mode::Install {
            // What follows from a change of the plan waits until the release is applied, since the upgrade may
            // fail. A sidecar may be the earlier revision's, and would undo it.
            None
        } else if secret.has_foreign_certificate() {
            Some(Reason::Adopted)
        } else if left - DAY > longest {
            Some(Reason::TooLong)
        } else if !self.terms.has_sidecar && left < longest / 3 {
            Some(Reason::TooShort)
        } else {
            None
        }
    }

    fn inject(self, secret: &Secret<'_>, authorities: Bundle) -> Option<Step<'a>> {
        let names = secret.services();
        let services = Services { namespace: &self.plan.namespace, names: &names };
        let lacks_one = |target: &&Object| services.bundles(&target.value).iter().any(|it| !it.includes(&authorities));
        let target = self.observed.targets.iter().find(lacks_one)?;
        Some(Step::Inject { target, services: names, authorities })
    }

    /// `None` once no server can have the old certificate any more.
    fn await_servers(self, secret: &Secret<'_>, swapped: Timestamp) -> Option<Next<'a>> {
        let Observed { workloads, missing_workloads, .. } = self.observed;
        let fingerprint = secret.fingerprint().unwrap_or_default();
        let annotation = self.roll_annotation();
        let older = || workloads.iter().filter(|it| it.created().is_none_or(|created| created <= swapped));
        if let Some(workload) = older().find(|it| workload::pod_annotation(it, &annotation) != Some(&fingerprint)) {
            return Some(Next::Step(Step::Roll { workload, fingerprint }));
        }
        let rolling = older().find(|it| !workload::has_no_old_pod(it)).map(Object::reference);
        if let Some(workload) = rolling.or_else(|| missing_workloads.first().cloned()) {
            return Some(Next::Rest(Rest::Rolling(workload)));
        }
        let loaded = after(swapped, LOADING_TIME);
        (self.now < loaded).then_some(Next::Rest(Rest::Loading(loaded)))
    }

    fn retire(self, secret: Secret<'a>, issuer: Bundle) -> Step<'a> {
        // A CA that this Secret never had may be that of pods which mount another Secret.
        let retired = secret.authorities().without(&issuer);
        let has_one =
            |target: &&Object| self.service().bundles(&target.value).iter().any(|it| it.without(&retired) != *it);
        match self.observed.targets.iter().find(has_one) {
            Some(target) => Step::Prune { target, retired },
            None => Step::Finish(secret, issuer),
        }
    }
}

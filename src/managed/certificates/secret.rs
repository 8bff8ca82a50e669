//! What a certificate's Secret holds, and whose it is. All of it is pure.

use jiff::Timestamp;

use crate::{
    cluster::Object,
    kubernetes::tls::{self, Bundle, Chain, Fault, Validity},
    plan::{Certificate, Plan, SecretKeys, names},
};

/// The value of the role label.
pub const ROLE: &str = "certificate";
/// Of the certificate that bookend has put there.
pub const FINGERPRINT_ANNOTATION: &str = "bookend.dev/fingerprint";
/// The `keys` that bookend has written it with.
pub const KEYS_ANNOTATION: &str = "bookend.dev/keys";
/// When the certificate was swapped. It is there for as long as a server may still have the old one.
pub const SWAPPED_ANNOTATION: &str = "bookend.dev/swapped";
/// A user's request for a renewal.
pub const RENEW_ANNOTATION: &str = "bookend.dev/renew";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ownership {
    Own,
    /// It has the plan's labels, and a certificate that someone else has put in.
    Overwritten,
    AnotherPlan,
    Foreign,
}

/// A certificate that a server can use, and that its CA vouches for.
pub struct Sound {
    /// It ends with its CA, if that ends first.
    pub validity: Validity,
    pub issuer: Bundle,
}

pub struct Secret<'a> {
    pub object: &'a Object,
    plan: &'a Plan,
    entry: &'a Certificate,
}

impl<'a> Secret<'a> {
    pub fn new(object: &'a Object, plan: &'a Plan, entry: &'a Certificate) -> Self {
        Self { object, plan, entry }
    }

    pub fn ownership(&self) -> Ownership {
        if self.object.label(names::ROLE_LABEL) != Some(ROLE) {
            Ownership::Foreign
        } else if !self.plan.has_labelled(&self.object.value) {
            Ownership::AnotherPlan
        } else if self.has_foreign_certificate() && !(self.is_adoptable() && self.object.owners().count() == 0) {
            Ownership::Overwritten
        } else {
            Ownership::Own
        }
    }

    /// Such a Secret is the plan's only while the plan says `adopt`, so a rollback gives it back.
    pub fn has_foreign_certificate(&self) -> bool {
        let stamped = self.object.annotation(FINGERPRINT_ANNOTATION);
        self.fingerprint().is_some_and(|fingerprint| stamped != Some(&fingerprint))
    }

    pub fn is_adoptable(&self) -> bool {
        self.entry.adopt && !self.is_immutable()
    }

    /// The keys that it was written with, if the plan now has others.
    pub fn former_keys(&self) -> Option<&'a str> {
        self.object.annotation(KEYS_ANNOTATION).filter(|keys| *keys != self.entry.keys.to_string())
    }

    pub fn is_immutable(&self) -> bool {
        self.object.value["immutable"] == true
    }

    /// In a renewal, it has the old CA and the new one.
    pub fn authorities(&self) -> Bundle {
        Bundle::from_pem(&tls::data(self.object, &self.entry.keys.ca))
    }

    pub fn chain(&self) -> Option<Chain> {
        self.chain_at(&self.entry.keys)
    }

    pub fn staged_chain(&self) -> Option<Chain> {
        self.chain_at(&self.entry.keys.staged())
    }

    fn chain_at(&self, keys: &SecretKeys) -> Option<Chain> {
        Chain::from_pem(&tls::data(self.object, &keys.cert))
    }

    pub fn fingerprint(&self) -> Option<String> {
        self.chain().as_ref().map(Chain::fingerprint)
    }

    pub fn swapped(&self) -> Option<Timestamp> {
        self.object.annotation(SWAPPED_ANNOTATION)?.parse().ok()
    }

    pub fn check(&self, now: Timestamp) -> Result<Sound, Fault> {
        self.check_at(&self.entry.keys, now)
    }

    /// When the certificate in use ends, whether or not it is sound.
    pub fn end(&self, now: Timestamp) -> Option<Timestamp> {
        let validity = self.check(now).map(|sound| sound.validity).ok().or_else(|| self.chain()?.validity());
        validity.map(|validity| validity.not_after)
    }

    /// `None` where no renewal has staged a certificate.
    pub fn check_staged(&self, now: Timestamp) -> Option<Result<Sound, Fault>> {
        let keys = self.entry.keys.staged();
        self.object.value["data"].get(&keys.cert).map(|_| self.check_at(&keys, now))
    }

    fn check_at(&self, keys: &SecretKeys, now: Timestamp) -> Result<Sound, Fault> {
        let chain = self.chain_at(keys).ok_or(Fault::NoCertificate)?;
        let validity = chain.check_dates(now)?;
        chain.check_name(&tls::host(&self.plan.namespace, &self.entry.service))?;
        chain.check_key(&tls::data(self.object, &keys.key))?;
        let issuer = chain.issuer(&self.authorities(), now)?;
        let not_after = issuer.end().map_or(validity.not_after, |end| end.min(validity.not_after));
        Ok(Sound { validity: Validity { not_after, ..validity }, issuer })
    }

    /// The Services whose callers need its CAs. After a rename that is the former one too, since its
    /// pods load the new certificate whether or not the upgrade then succeeds.
    pub fn services(&self) -> Vec<String> {
        let mut services = vec![self.entry.service.clone()];
        if self.ownership() == Ownership::Own {
            let suffix = tls::host(&self.plan.namespace, "");
            let names = [self.chain(), self.staged_chain()].into_iter().flatten().flat_map(|chain| chain.dns_names());
            services.extend(names.filter_map(|name| name.strip_suffix(&suffix).map(str::to_owned)));
        }
        services
    }
}

//! Serving certificates and CA bundles, judged as the API server judges them when it calls a Service.

use std::{fmt, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use rustls::{
    InconsistentKeys,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::CertifiedKey,
};
use webpki::{EndEntityCert, KeyUsage};

use crate::{cluster::Object, plan::names};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The name that the API server expects in the certificate of a Service.
pub fn host(namespace: &str, service: &str) -> String {
    format!("{service}.{namespace}.svc")
}

/// The value of one key of a Secret. It is empty where there is none.
pub fn data(secret: &Object, key: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(secret.value["data"][key].as_str().unwrap_or_default()).unwrap_or_default()
}

/// A time for a sentence.
pub fn date(time: Timestamp) -> String {
    time.strftime("%F %R UTC").to_string()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Validity {
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

/// Why the API server would not accept a certificate, or a server could not use it.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    NoCertificate,
    NoKey,
    WrongKey,
    /// With the name that it lacks.
    WrongName(String),
    Expired(Timestamp),
    NotYetValid(Timestamp),
    UnknownIssuer,
    ExpiredIssuer(Timestamp),
    /// It uses something that webpki does not support, and Go may.
    Unverifiable(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCertificate => write!(f, "the certificate is missing or is not PEM"),
            Self::NoKey => write!(f, "the private key is missing or is not PEM"),
            Self::WrongKey => write!(f, "the private key is not the certificate's"),
            Self::WrongName(host) => write!(f, "the certificate is not for {host}"),
            Self::Expired(time) => write!(f, "the certificate expired on {}", date(*time)),
            Self::NotYetValid(time) => write!(f, "the certificate is not valid before {}", date(*time)),
            Self::UnknownIssuer => write!(f, "the CA does not match the certificate"),
            Self::ExpiredIssuer(time) => write!(f, "the CA expired on {}", date(*time)),
            Self::Unverifiable(why) => write!(f, "the certificate cannot be checked ({why})"),
        }
    }
}

fn unverifiable(error: impl fmt::Display) -> Fault {
    Fault::Unverifiable(error.to_string())
}

fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "the provider that kube is built with")]
    rustls::crypto::ring::default_provider()
}

fn unix_time(time: Timestamp) -> UnixTime {
    UnixTime::since_unix_epoch(Duration::from_secs(time.as_second().try_into().unwrap_or_default()))
}

/// webpki tells the dates of a certificate only when it rejects a time, which spares the binary a second parser.
fn validity(certificate: &CertificateDer<'_>) -> Option<Validity> {
    let certificate = EndEntityCert::try_from(certificate).ok()?;
    let objection_at = |seconds| {
        let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
        certificate.verify_for_usage(&[], &[], &[], time, KeyUsage::server_auth(), None, None).err()
    };
    let timestamp = |time: UnixTime| Timestamp::from_second(time.as_secs().try_into().ok()?).ok();
    let not_before = match objection_at(0)? {
        webpki::Error::CertNotValidYet { not_before, .. } => timestamp(not_before)?,
        _ => Timestamp::UNIX_EPOCH,
    };
    let webpki::Error::CertExpired { not_after, .. } = objection_at(u64::MAX)? else { return None };
    Some(Validity { not_before, not_after: timestamp(not_after).unwrap_or(Timestamp::MAX) })
}

/// Whatever is no certificate, such as a placeholder, is left out.
fn certificates_in(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    let pem = pem.strip_prefix(BYTE_ORDER_MARK).unwrap_or(pem);
    CertificateDer::pem_slice_iter(pem).filter_map(Result::ok).collect()
}

/// The CAs that a client trusts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bundle(Vec<CertificateDer<'static>>);

impl Bundle {
    pub fn from_pem(pem: &[u8]) -> Self {
        Self(certificates_in(pem))
    }

    pub fn without(&self, others: &Self) -> Self {
        Self(self.0.iter().filter(|authority| !others.0.contains(authority)).cloned().collect())
    }

    /// Those whose subject is that of one of `others`.
    pub fn named_as(&self, others: &Self) -> Self {
        let subject =
            |authority: &CertificateDer<'_>| Some(webpki::anchor_from_trusted_cert(authority).ok()?.subject.to_vec());
        let subjects: Vec<_> = others.0.iter().filter_map(subject).collect();
        Self(self.0.iter().filter(|it| subject(it).is_some_and(|it| subjects.contains(&it))).cloned().collect())
    }

    /// As a `caBundle` has it.
    pub fn from_base64(text: &str) -> Self {
        Self::from_pem(&BASE64_STANDARD.decode(text).unwrap_or_default())
    }

    pub fn to_base64(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        let blocks = self.0.iter().map(|der| pem::encode_config(&pem::Pem::new("CERTIFICATE", der.to_vec()), config));
        BASE64_STANDARD.encode(blocks.collect::<String>())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|authority| self.0.contains(authority))
    }

    /// These, and then those of `other` that are not among them.
    pub fn with(&self, other: &Self) -> Self {
        let added = other.0.iter().filter(|authority| !self.0.contains(authority));
        Self(self.0.iter().chain(added).cloned().collect())
    }

    /// When the last of them ends, if that is known of all.
    pub fn end(&self) -> Option<Timestamp> {
        let ends: Option<Vec<_>> = self.0.iter().map(|authority| Some(validity(authority)?.not_after)).collect();
        ends?.into_iter().max()
    }
}

/// A server's certificate, and the intermediate ones that it sends along.
pub struct Chain {
    leaf: CertificateDer<'static>,
    intermediates: Vec<CertificateDer<'static>>,
}

impl Chain {
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        let mut certificates = certificates_in(pem).into_iter();
        Some(Self { leaf: certificates.next()?, intermediates: certificates.collect() })
    }

    fn parsed(&self) -> Result<EndEntityCert<'_>, Fault> {
        EndEntityCert::try_from(&self.leaf).map_err(unverifiable)
    }

    /// Tells it from every other certificate.
    pub fn fingerprint(&self) -> String {
        names::digest(&BASE64_STANDARD.encode(&self.leaf))
    }

    pub fn dns_names(&self) -> Vec<String> {
        self.parsed().map(|leaf| leaf.valid_dns_names().map(str::to_owned).collect()).unwrap_or_default()
    }

    pub fn validity(&self) -> Option<Validity> {
        validity(&self.leaf)
    }

    pub fn check_name(&self, host: &str) -> Result<(), Fault> {
        let name = ServerName::try_from(host).map_err(unverifiable)?;
        self.parsed()?.verify_is_valid_for_subject_name(&name).map_err(|_| Fault::WrongName(host.to_owned()))
    }

    pub fn check_dates(&self, now: Timestamp) -> Result<Validity, Fault> {
        match self.validity() {
            Some(Validity { not_after, .. }) if now > not_after => Err(Fault::Expired(not_after)),
            Some(Validity { not_before, .. }) if now < not_before => Err(Fault::NotYetValid(not_before)),
            Some(validity) => Ok(validity),
            None => Err(unverifiable("its dates cannot be read")),
        }
    }

    /// No fault quotes any part of the key.
    pub fn check_key(&self, pem: &[u8]) -> Result<(), Fault> {
        let pem = pem.strip_prefix(BYTE_ORDER_MARK).unwrap_or(pem);
        let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| Fault::NoKey)?;
        let key = provider().key_provider.load_private_key(key).map_err(|_| unverifiable("an unknown type of key"))?;
        match CertifiedKey::new(vec![self.leaf.clone()], key).keys_match() {
            Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(Fault::WrongKey),
            outcome => outcome.map_err(unverifiable),
        }
    }

    /// The one CA of `trusted` that vouches for it now.
    pub fn issuer(&self, trusted: &Bundle, now: Timestamp) -> Result<Bundle, Fault> {
        let mut fault = Fault::UnknownIssuer;
        for authority in &trusted.0 {
            match self.verify_by(authority, now) {
                Ok(()) => return Ok(Bundle(vec![authority.clone()])),
                Err(Fault::UnknownIssuer) => {}
                Err(other) => fault = other,
            }
        }
        Err(fault)
    }

    fn verify_by(&self, authority: &CertificateDer<'_>, now: Timestamp) -> Result<(), Fault> {
        // Go takes a certificate that is itself in the bundle, and webpki does not.
        if *authority != self.leaf {
            let anchors = [webpki::anchor_from_trusted_cert(authority).map_err(unverifiable)?];
            let algorithms = provider().signature_verification_algorithms.all;
            let usage = KeyUsage::server_auth();
            let leaf = self.parsed()?;
            match leaf.verify_for_usage(algorithms, &anchors, &self.intermediates, unix_time(now), usage, None, None) {
                Ok(_) => {}
                Err(webpki::Error::UnknownIssuer | webpki::Error::InvalidSignatureForPublicKey) => {
                    return Err(Fault::UnknownIssuer);
                }
                Err(error) => return Err(unverifiable(error)),
            }
        }
        // Go holds a CA to its dates, and webpki does not.
        match validity(authority) {
            Some(Validity { not_after, .. }) if now > not_after => Err(Fault::ExpiredIssuer(not_after)),
            _ => Ok(()),
        }
    }
}

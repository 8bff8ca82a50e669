//! Makes a CA and one certificate from it. The CA's key is dropped here, and so can sign nothing else.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

use crate::{
    kubernetes::tls::{self, Bundle, Validity},
    plan::names::digest,
};

/// Has no `Debug`, since it holds a private key.
pub struct Issued {
    pub authority: Bundle,
    /// As PEM.
    pub certificate: String,
    /// As PEM.
    pub key: String,
}

/// The names by which a Service is called.
pub fn dns_names(namespace: &str, service: &str) -> Vec<String> {
    let host = tls::host(namespace, service);
    vec![host.clone(), format!("{host}.cluster.local"), format!("{service}.{namespace}"), service.to_owned()]
}

fn parameters(common_name: &str, names: Vec<String>, validity: Validity) -> Result<CertificateParams, rcgen::Error> {
    let time = |time: Timestamp| {
        rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(time.as_second().try_into().unwrap_or_default())
    };
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters.not_before = time(validity.not_before);
    parameters.not_after = time(validity.not_after);
    Ok(parameters)
}

/// Every CA for one `secret` has the same name, by which it is known after that Secret was deleted.
pub fn issue(secret: &str, service: &str, names: Vec<String>, validity: Validity) -> Result<Issued, rcgen::Error> {
    let name = format!("bookend CA {:.16}", digest(secret));
    let mut authority = parameters(&name, Vec::new(), validity)?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)?;

    let mut leaf = parameters(service, names, validity)?;
    leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    Ok(Issued {
        certificate: leaf.signed_by(&key, &authority)?.pem(),
        key: key.serialize_pem(),
        authority: Bundle::from_pem(authority.pem().as_bytes()),
    })
}

//! The certificate that a user presents to the API server.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::AuthInfo;
use rustls::{
    ClientConfig, Error, InconsistentKeys,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;
use tower::BoxError;

use super::plugin::Credential;

/// A certificate chain and its key, both as PEM.
pub struct Identity {
    chain: Vec<u8>,
    key: Vec<u8>,
}

/// The contents of a kubeconfig setting that is given either inline or as a file.
pub fn data_or_file(what: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    match (data, file) {
        (Some(data), _) => {
            let unbroken: String = data.split_whitespace().collect();
            BASE64_STANDARD.decode(unbroken).map(Some).map_err(|_| format!("{what}-data is not base64"))
        }
        (None, Some(file)) => {
            std::fs::read(file).map(Some).map_err(|error| format!("cannot read the {what} {file}: {error}"))
        }
        (None, None) => Ok(None),
    }
}

impl Identity {
    pub fn of_user(user: &AuthInfo) -> Result<Option<Self>, String> {
        let data = user.client_certificate_data.as_deref();
        let file = user.client_certificate.as_deref();
        let Some(chain) = data_or_file("client-certificate", data, file)? else { return Ok(None) };
        let data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        let key = data_or_file("client-key", data, user.client_key.as_deref())?;
        Ok(Some(Self { chain, key: key.ok_or("the user has a client-certificate and no client-key")? }))
    }

    pub fn of_plugin(credential: Credential) -> Option<Self> {
        let chain = credential.client_certificate_data.filter(|chain| !chain.is_empty())?;
        Some(Self { chain: chain.into(), key: credential.client_key_data?.into() })
    }

    /// rustls's usual way in refuses a certificate that it cannot parse, such as the X.509 v1 that plain
    /// `openssl x509 -req` makes. Only the server has to understand it.
    pub fn present(&self, tls: &mut ClientConfig) -> Result<(), BoxError> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.chain).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or("the client certificate is not PEM")?;
        let key = PrivateKeyDer::from_pem_slice(&self.key).map_err(|_| "the client key is not unencrypted PEM")?;
        let pair = CertifiedKey::new(chain, tls.crypto_provider().key_provider.load_private_key(key)?);
        if pair.keys_match() == Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) {
            return Err("the client key does not belong to the client certificate".into());
        }
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(pair));
        Ok(())
    }
}

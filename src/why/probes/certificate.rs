//! Finds out whether the API server would reject the certificate behind a Service.
//!
//! It goes by the Secrets that the Service's pods mount. One that cannot be read is no finding and no
//! gap, since most people who ask may read no Secrets.

use std::{collections::BTreeSet, rc::Rc};

use super::memo::Memo;
use crate::{
    cluster::{Cluster, Key, Kind, Object, Query},
    inventory::reader::BestEffortReader,
    kubernetes::{
        service,
        tls::{self, Bundle, Chain, Fault},
        webhooks::ClientConfig,
        workload,
    },
    plan::{Labels, SecretKeys, known},
    report::ObjectRef,
    why::causes::backend::BadCertificate,
};

/// A certificate for the Service's name, and the Secret that has it.
type Served = (ObjectRef, Chain);

#[derive(Default)]
pub struct Certificates(Memo<Key, Rc<[Served]>>);

impl Certificates {
    pub async fn if_bad(&self, reader: &BestEffortReader, client: &ClientConfig) -> Option<BadCertificate> {
        let now = reader.cluster.now();
        let trusted = Bundle::from_base64(client.ca_bundle.as_deref().unwrap_or_default());
        let mut served = Rc::default();
        if let Some(service) = client.service_key().filter(|_| !client.skips_verification) {
            let read = || async { served_by(&reader.cluster, &service).await.unwrap_or_default().into() };
            served = self.0.get(service.clone(), read).await;
        }
        let mut found = None;
        for (secret, chain) in served.iter() {
            match chain.check_dates(now).and_then(|_| chain.issuer(&trusted, now)) {
                Ok(_) | Err(Fault::Unverifiable(_)) => return None,
                Err(fault) => found = Some(BadCertificate::new(Some(secret.clone()), &fault, &trusted)),
            }
        }
        let expired = trusted.end().filter(|end| now > *end);
        found.or(expired.map(|end| BadCertificate::new(None, &Fault::ExpiredIssuer(end), &trusted)))
    }
}

async fn served_by(cluster: &Cluster, Key { namespace, name }: &Key) -> Option<Vec<Served>> {
    let namespace = namespace.as_deref();
    let selector = service::selector(&cluster.get(&Kind::known(known::SERVICES), namespace, name).await.ok()??);
    if selector.is_empty() {
        return None;
    }
    let pods = Query {
        labels: Labels::equal_to(selector.iter().map(|(key, value)| (key.as_str(), value.as_str()))),
        ..Query::all(Kind::known(known::PODS), namespace).whole()
    };
    let note = |names: &mut BTreeSet<String>, pod: Object| names.extend(workload::mounted_secrets(&pod));
    let host = tls::host(namespace?, name);
    let mut served = Vec::new();
    for name in cluster.fold(&pods, note).await.ok()? {
        let Some(secret) = cluster.get(&Kind::known(known::SECRETS), namespace, &name).await.ok()? else { continue };
        let keys = secret.value["data"].as_object().into_iter().flat_map(|data| data.keys());
        // No server has yet what a renewal has only staged.
        let in_use = keys.filter(|key| !key.starts_with(SecretKeys::STAGED_PREFIX));
        let chains = in_use.filter_map(|key| Chain::from_pem(&tls::data(&secret, key)));
        served.extend(chains.filter(|chain| chain.check_name(&host).is_ok()).map(|chain| (secret.reference(), chain)));
    }
    Some(served)
}

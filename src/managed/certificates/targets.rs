//! The `caBundle`s of webhook configurations, CRDs and APIServices.

use serde_json::{Value, json};

use super::secret::Secret;
use crate::{
    cluster::{Cluster, Kind, Result, crd::Crd},
    kubernetes::tls::Bundle,
    plan::{Certificate, Plan, Resource, known},
};

const CONVERSION: &str = "/spec/conversion/webhook/clientConfig";

/// Some Services of one namespace.
#[derive(Clone, Copy)]
pub struct Services<'a> {
    pub namespace: &'a str,
    pub names: &'a [String],
}

impl Services<'_> {
    /// An APIService that skips the check may not have a `caBundle`.
    fn are_called_by(self, client: &Value) -> bool {
        let service = &client["service"];
        service["namespace"] == self.namespace
            && self.names.iter().any(|name| service["name"] == **name)
            && client["insecureSkipTLSVerify"] != true
    }

    /// The JSON pointer to each entry of `target` that calls one of them. A `caBundle` is a field of such an entry.
    pub fn callers(self, target: &Value) -> Vec<String> {
        let webhooks = target["webhooks"].as_array().map_or(0, Vec::len);
        let mut pointers: Vec<_> = (0..webhooks).map(|index| format!("/webhooks/{index}/clientConfig")).collect();
        pointers.extend([CONVERSION.to_owned(), "/spec".to_owned()]);
        pointers.retain(|pointer| target.pointer(pointer).is_some_and(|client| self.are_called_by(client)));
        pointers
    }

    /// What each of those entries trusts.
    pub fn bundles(self, target: &Value) -> Vec<Bundle> {
        self.callers(target).iter().filter_map(|pointer| target.pointer(pointer)).map(bundle_of).collect()
    }

    /// The merge patch that gives each of those entries the bundle that `wanted` makes of its own.
    pub fn patch(self, target: &Value, wanted: impl Fn(&Bundle) -> Bundle) -> Value {
        // A merge patch replaces a list as a whole.
        let mut patch = match target.get("webhooks") {
            Some(webhooks) => json!({"webhooks": webhooks}),
            None if target.pointer(CONVERSION).is_some() => {
                json!({"spec": {"conversion": {"webhook": {"clientConfig": {}}}}})
            }
            None => json!({"spec": {}}),
        };
        for pointer in self.callers(target) {
            if let Some((live, new)) = target.pointer(&pointer).zip(patch.pointer_mut(&pointer)) {
                json_patch::merge(new, &json!({"caBundle": wanted(&bundle_of(live)).to_base64()}));
            }
        }
        patch
    }
}

fn bundle_of(client: &Value) -> Bundle {
    Bundle::from_base64(client["caBundle"].as_str().unwrap_or_default())
}

/// The CAs of each certificate of a plan, for the CRDs that are about to be applied.
pub struct Authorities<'a> {
    plan: &'a Plan,
    bundles: Vec<(&'a Certificate, Bundle)>,
}

impl<'a> Authorities<'a> {
    pub async fn read(cluster: &Cluster, plan: &'a Plan) -> Result<Self> {
        let mut bundles = Vec::new();
        for entry in &plan.certificates {
            let secret = cluster.get(&Kind::known(known::SECRETS), Some(&plan.namespace), &entry.secret).await?;
            bundles.extend(secret.map(|secret| (entry, Secret::new(&secret, plan, entry).authorities())));
        }
        bundles.retain(|(_, bundle)| !bundle.is_empty());
        Ok(Self { plan, bundles })
    }

    /// `crd` with the CAs of the certificate that its conversion webhook serves, if there is one.
    pub fn inject(&self, mut crd: Value) -> Value {
        for (entry, bundle) in &self.bundles {
            let services = Services { namespace: &self.plan.namespace, names: std::slice::from_ref(&entry.service) };
            if entry.injects(&Resource::known(known::CRDS), Crd(&crd).name()) && !services.callers(&crd).is_empty() {
                let patch = services.patch(&crd, |_| bundle.clone());
                json_patch::merge(&mut crd, &patch);
            }
        }
        crd
    }
}

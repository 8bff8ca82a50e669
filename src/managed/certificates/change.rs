//! The write that each step comes to, and the words for it. Nothing here sends a request.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    decision::{Reason, Situation, Step},
    issue::{self, Issued},
    secret::{FINGERPRINT_ANNOTATION, KEYS_ANNOTATION, RENEW_ANNOTATION, ROLE, SWAPPED_ANNOTATION, Secret},
    targets::Services,
};
use crate::{
    cluster::Object,
    kubernetes::tls::{self, Bundle, Chain, Fault},
    plan::{SecretKeys, names},
    report::Action,
};

/// Where cert-controller keeps the key of its CA.
const AUTHORITY_KEY: &str = "ca.key";

/// Has no `Debug`, since it may hold a private key.
pub struct Change {
    /// With `None`, `body` is a new Secret. Otherwise it is a merge patch.
    pub object: Option<Object>,
    pub body: Value,
    pub action: Action,
    pub detail: String,
}

impl Change {
    fn of(object: &Object, action: Action, detail: impl Into<String>, body: Value) -> Self {
        Self { object: Some(object.clone()), body, action, detail: detail.into() }
    }
}

impl Situation<'_> {
    pub fn change(self, step: Step<'_>) -> Result<Change, rcgen::Error> {
        Ok(match step {
            Step::Create => self.create()?,
            Step::Adopt(secret) => self.adopt(&secret),
            Step::Stage(secret, reason) => self.stage(&secret, &reason)?,
            Step::Inject { target, services, authorities } => {
                let services = Services { namespace: &self.plan.namespace, names: &services };
                let patch = services.patch(&target.value, |trusted| trusted.with(&authorities));
                Change::of(target, Action::Patched, format!("caBundle, with the CA of {}", self.entry.secret), patch)
            }
            Step::Swap(secret) => self.swap(&secret),
            Step::Roll { workload, fingerprint } => {
                let template = json!({"metadata": {"annotations": {self.roll_annotation(): fingerprint}}});
                let detail = format!("rolled, to load {}", self.entry.secret);
                Change::of(workload, Action::Patched, detail, json!({"spec": {"template": template}}))
            }
            Step::Prune { target, retired } => {
                let patch = self.service().patch(&target.value, |trusted| trusted.without(&retired));
                Change::of(target, Action::Patched, "caBundle, without the old CA", patch)
            }
            Step::Finish(secret, issuer) => {
                let patch = json!({
                    "metadata": {"annotations": {SWAPPED_ANNOTATION: null}},
                    "data": {&self.entry.keys.ca: issuer.to_base64()},
                });
                Change::of(secret.object, Action::Updated, "the renewal is finished", patch)
            }
        })
    }

    fn labels(self) -> Value {
        self.plan.labels().into_iter().chain([(names::ROLE_LABEL, ROLE)]).collect()
    }

    fn issue(self, former_names: Vec<String>) -> Result<Issued, rcgen::Error> {
        let mut names = issue::dns_names(&self.plan.namespace, &self.entry.service);
        for name in former_names {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let secret = format!("{}/{}", self.plan.namespace, self.entry.secret);
        issue::issue(&secret, &self.entry.service, names, self.new_validity())
    }

    /// The CAs that only the targets still have, of certificates that a server may have loaded from this Secret.
    /// Any other CA there may be that of pods which mount another Secret.
    fn former_authorities(self, new: &Bundle, in_use: Option<Chain>) -> Bundle {
        let trusted = self.trusted();
        let issuer = in_use.and_then(|chain| chain.issuer(&trusted, self.now).ok());
        trusted.named_as(new).with(&issuer.unwrap_or_default())
    }

    /// It has no owner, whose end would delete a certificate that a user has put in, or that a rollback needs.
    fn create(self) -> Result<Change, rcgen::Error> {
        let keys = &self.entry.keys;
        let Issued { authority, certificate, key } = self.issue(Vec::new())?;
        let fingerprint = Chain::from_pem(certificate.as_bytes()).as_ref().map(Chain::fingerprint);
        let mut annotations = json!({FINGERPRINT_ANNOTATION: fingerprint, KEYS_ANNOTATION: keys.to_string()});
        // A server may have another certificate.
        if !self.trusted().is_empty() {
            annotations[SWAPPED_ANNOTATION] = self.now.to_string().into();
        }
        let usual = SecretKeys::default();
        let body = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": if keys.cert == usual.cert && keys.key == usual.key { "kubernetes.io/tls" } else { "Opaque" },
            "metadata": {
                "name": self.entry.secret,
                "namespace": self.plan.namespace,
                "labels": self.labels(),
                "annotations": annotations,
            },
            "data": {
                &keys.ca: self.former_authorities(&authority, None).with(&authority).to_base64(),
                &keys.cert: BASE64_STANDARD.encode(certificate),
                &keys.key: BASE64_STANDARD.encode(key),
            },
        });
        let detail = format!("for {}", tls::host(&self.plan.namespace, &self.entry.service));
        Ok(Change { object: None, body, action: Action::Created, detail })
    }

    /// Neither its owners nor Helm may delete it, when the upgrade takes them or its template away.
    fn adopt(self, secret: &Secret<'_>) -> Change {
        let mut metadata = json!({"labels": self.labels(), "ownerReferences": null});
        if secret.object.helm_release().is_some() {
            metadata["annotations"] = json!({names::HELM_POLICY_ANNOTATION: "keep"});
        }
        Change::of(secret.object, Action::Adopted, "bookend renews it from now on", json!({"metadata": metadata}))
    }

    fn stage(self, secret: &Secret<'_>, reason: &Reason) -> Result<Change, rcgen::Error> {
        // The earlier revision goes on calling the former Service until it is replaced, and again after a rollback.
        let former = secret.chain().filter(|_| matches!(reason, Reason::Fault(Fault::WrongName(_))));
        let Issued { authority, certificate, key } = self.issue(former.map(|it| it.dns_names()).unwrap_or_default())?;
        let old = secret.authorities().with(&self.former_authorities(&authority, secret.chain()));
        let keys = self.entry.keys.staged();
        let patch = json!({
            "metadata": {"annotations": {RENEW_ANNOTATION: null, KEYS_ANNOTATION: self.entry.keys.to_string()}},
            "data": {
                keys.ca: old.with(&authority).to_base64(),
                keys.cert: BASE64_STANDARD.encode(certificate),
                keys.key: BASE64_STANDARD.encode(key),
            },
        });
        Ok(Change::of(secret.object, Action::Updated, format!("a renewal begins, since {reason}"), patch))
    }

    fn swap(self, secret: &Secret<'_>) -> Change {
        let keys = &self.entry.keys;
        let staged = keys.staged();
        let live = &secret.object.value["data"];
        let mut data = json!({
            &keys.cert: live[&staged.cert],
            &keys.key: live[&staged.key],
            staged.cert: null,
            staged.key: null,
        });
        if ![&keys.ca, &keys.cert, &keys.key].iter().any(|key| *key == AUTHORITY_KEY) {
            data[AUTHORITY_KEY] = Value::Null;
        }
        let annotations = json!({
            FINGERPRINT_ANNOTATION: secret.staged_chain().as_ref().map(Chain::fingerprint),
            SWAPPED_ANNOTATION: self.now.to_string(),
        });
        let patch = json!({"metadata": {"annotations": annotations}, "data": data});
        Change::of(secret.object, Action::Renewed, "both CAs are trusted for now", patch)
    }
}

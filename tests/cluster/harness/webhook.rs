//! A real admission webhook on loopback, for the objects of one sandbox.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use super::{Sandbox, Server, eventually};

/// Its configuration is `validatingwebhookconfigurations/$NS`, and its name `check.acme.test`.
pub struct Webhook {
    up: Arc<AtomicBool>,
    _server: Server,
}

impl Webhook {
    /// Sees every write to widgets and Secrets. `review` takes the admission request, and gives the
    /// fields of the response that differ from a plain yes. It is in force when this returns.
    pub fn new(lab: &Sandbox, review: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Self {
        let up = Arc::new(AtomicBool::new(false));
        let is_up = up.clone();
        let server = Server::new(move |request| {
            let mut response = json!({"allowed": true});
            is_up.load(Ordering::SeqCst).then(|| json_patch::merge(&mut response, &review(request)))?;
            Some(response)
        });
        let client = &server.client;
        lab.remove_afterwards("validatingwebhookconfigurations/$NS");
        lab.apply(&format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: $NS}}, webhooks: [{{
              name: check.acme.test, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Fail,
              clientConfig: {client},
              namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $NS}}}},
              rules: [{{apiGroups: [acme.test, ''], apiVersions: [v1], resources: [widgets, secrets], operations: [CREATE, UPDATE, DELETE]}}]}}]}}"
        ));
        eventually(|| Self::blocks(lab));
        up.store(true, Ordering::SeqCst);
        Self { up, _server: server }
    }

    /// One that is registered and hangs up on every call.
    pub fn dead(lab: &Sandbox) -> Self {
        let webhook = Self::new(lab, |_| json!({}));
        webhook.set_up(false);
        webhook
    }

    pub fn set_up(&self, up: bool) {
        self.up.store(up, Ordering::SeqCst);
    }

    /// Whether writes to widgets fail because it does not answer.
    pub fn blocks(lab: &Sandbox) -> bool {
        let probe = lab.yaml("{apiVersion: acme.test/v1, kind: Widget, metadata: {name: probe}}");
        lab.try_apply(&probe, "fieldManager=tester&dryRun=All").0 == 500
    }

    pub fn deny(message: &str) -> Value {
        json!({"allowed": false, "status": {"message": message}})
    }
}

//! A real webhook behind the Service `hook`, which serves what the Secret `tls` had when it last loaded it.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::harness::{RUNTIME, Sandbox, Server, Space, eventually};

pub const SECRET: &str = "secrets/tls";
pub const WEBHOOK: &str = "validatingwebhookconfigurations/$NS";
pub const CERTGEN_KEYS: [&str; 3] = ["ca", "cert", "key"];
pub const KEYS: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

pub fn plan(more: &str) -> String {
    format!(
        "certificates: [{{secret: tls, service: hook, {more}
           inject: [{{resource: validatingwebhookconfigurations.admissionregistration.k8s.io, names: [$NS]}}]}}]\n"
    )
}

pub fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap()).unwrap()
}

/// What the first entry of the webhook trusts.
pub fn bundle(lab: &Space) -> String {
    decoded(&lab.get(WEBHOOK)["webhooks"][0]["clientConfig"]["caBundle"])
}

pub fn authorities(pem: &str) -> usize {
    pem.matches("BEGIN CERTIFICATE").count()
}

/// Puts in a Secret as another tool would, with a certificate that is valid between those days from now.
pub fn put_foreign(lab: &Space, [ca, cert, key]: [&str; 3], from: i64, to: i64) -> Value {
    let day = |days: i64| {
        let seconds = jiff::Timestamp::now().as_second() + days * 86_400;
        rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds.unsigned_abs())
    };
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "another CA");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let mut leaf = CertificateParams::new([lab.fill("hook.$NS.svc")]).unwrap();
    leaf.not_before = day(from);
    leaf.not_after = day(to);
    let pair = KeyPair::generate().unwrap();
    let leaf = leaf.signed_by(&pair, &authority).unwrap();
    let data = json!({ca: authority.pem(), cert: leaf.pem(), key: pair.serialize_pem()});
    lab.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: tls}}, stringData: {data}}}"))
}

/// A webhook for the sandbox's widgets with no `caBundle`. Its second entry is another installation's.
pub fn register(lab: &Sandbox) {
    lab.remove_afterwards(WEBHOOK);
    lab.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [
          {name: check.acme.test, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Fail,
           clientConfig: {service: {namespace: $NS, name: hook}},
           namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
           rules: [{apiGroups: [acme.test], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE, DELETE]}]},
          {name: theirs.acme.test, admissionReviewVersions: [v1], sideEffects: None,
           clientConfig: {service: {namespace: elsewhere, name: hook}}}]}",
    );
}

#[derive(Debug, Default)]
struct Loaded(Mutex<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Loaded {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.lock().unwrap().clone()
    }
}

/// It keeps no connection open, so the API server checks the certificate at every write.
pub struct Hook {
    loaded: Arc<Loaded>,
    config: Arc<ServerConfig>,
    _server: Server,
}

impl Hook {
    pub fn new(lab: &Space) -> Self {
        let loaded = Arc::<Loaded>::default();
        #[expect(deprecated, reason = "the provider that kube is built with")]
        let config = Arc::new(ServerConfig::builder().with_no_client_auth().with_cert_resolver(loaded.clone()));
        let listener = RUNTIME.block_on(TcpListener::bind("10.244.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        lab.apply(&format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: hook}}, spec: {{ports: [{{port: 443}}]}}}}
---
{{apiVersion: v1, kind: Endpoints, metadata: {{name: hook}}, subsets: [{{addresses: [{{ip: 10.244.0.1}}], ports: [{{port: {port}}}]}}]}}"
        ));
        let answer = |request: &Value| Some(json!({"allowed": request["name"] != "denied"}));
        Self { loaded, _server: Server::on(listener, config.clone().into(), Value::Null, answer), config }
    }

    /// As a kubelet and a server do, some time after the Secret has changed.
    pub fn load(&self, lab: &Space, [_, cert, key]: [&str; 3]) {
        let data = lab.get(SECRET)["data"].take();
        let chain = vec![CertificateDer::from_pem_slice(decoded(&data[cert]).as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(decoded(&data[key]).as_bytes()).unwrap();
        let pair = CertifiedKey::from_der(chain, key, self.config.crypto_provider()).unwrap();
        *self.loaded.0.lock().unwrap() = Some(pair.into());
    }
}

fn write(lab: &Space, name: &str, size: usize) -> (u16, Value) {
    let widget =
        format!("{{apiVersion: acme.test/v1, kind: Widget, metadata: {{name: {name}}}, spec: {{size: {size}}}}}");
    lab.try_apply(&lab.yaml(&widget), "fieldManager=tester")
}

/// Waits until the webhook's own denial gets through, which takes a certificate that is accepted.
#[track_caller]
pub fn await_answers(lab: &Space) {
    eventually(|| {
        let probe = lab.yaml("{apiVersion: acme.test/v1, kind: Widget, metadata: {name: denied}}");
        lab.try_apply(&probe, "fieldManager=tester&dryRun=All").1.to_string().contains("denied the request")
    });
}

/// Runs `scene` under steady writes through the webhook, and fails if one of them does.
pub fn with_steady_writes(lab: &Space, scene: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    await_answers(lab);
    let is_over = AtomicBool::new(false);
    let writes = || {
        for size in (0..).take_while(|_| !is_over.load(Ordering::SeqCst)) {
            let (code, answer) = write(lab, "steady", size);
            assert!(code < 300, "write {size} failed: {answer}");
            thread::sleep(Duration::from_millis(100));
        }
    };
    thread::scope(|scope| {
        scope.spawn(writes);
        let _stop = Stop(&is_over);
        scene();
    });
    assert!(lab.get("widgets/steady")["spec"]["size"].as_u64() > Some(0), "nothing was written meanwhile");
}

/// Fails unless a write gets through at this very moment.
#[track_caller]
pub fn assert_writable(lab: &Space) {
    let (code, answer) = write(lab, "now", fastrand::usize(..1_000_000));
    assert!(code < 300, "{answer}");
}

/// Stands for the five minutes that the servers get to load a new certificate.
pub fn let_time_pass(lab: &Space) {
    assert!(lab.metadata(SECRET, "annotations")["bookend.dev/swapped"].is_string());
    let earlier = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(6);
    lab.patch(SECRET, &format!("metadata: {{annotations: {{bookend.dev/swapped: '{earlier}'}}}}"));
}

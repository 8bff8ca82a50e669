//! The steps, taken on objects in memory and with a clock that the test sets.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    decision::{LOADING_TIME, MOUNTING_TIME, Next, Observed, Rest, SETTLING_TIME, Situation, Terms},
    issue::{dns_names, issue},
    secret::{FINGERPRINT_ANNOTATION, Ownership},
};
use crate::{
    cluster::Object,
    kubernetes::tls::{Bundle, Fault, Validity},
    plan::{Mode, Plan, known},
};

const STAGE: &str = "a renewal begins, since";
const INJECT: &str = "caBundle, with the CA of tls";
const SWAP: &str = "both CAs are trusted for now";
const PRUNE: &str = "caBundle, without the old CA";
const FINISH: &str = "the renewal is finished";

fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}

struct World {
    plan: Plan,
    terms: Terms,
    observed: Observed,
    now: Timestamp,
}

impl World {
    /// The webhook's first entry calls the Service, and its second calls one of that name in another namespace.
    fn new(more: &str) -> Self {
        let webhooks = "webhooks: [{clientConfig: {service: {namespace: ops, name: hook}}}, \
                                   {clientConfig: {service: {namespace: other, name: hook}}}]";
        let targets = vec![Object::example(known::WEBHOOK_CONFIGURATIONS[0], webhooks)];
        Self {
            plan: Plan::example(&format!("certificates: [{{secret: tls, service: hook, {more}}}]")),
            terms: Terms { has_sidecar: true, mode: Mode::Sidecar },
            observed: Observed { targets, steady_for: SETTLING_TIME, ..Observed::default() },
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
        }
    }

    fn installed(more: &str) -> Self {
        let mut world = Self::new(more);
        assert_eq!(world.run(), ["for hook.ops.svc", INJECT]);
        world
    }

    fn situation(&self) -> Situation<'_> {
        let Self { plan, terms, observed, now } = self;
        Situation { plan, entry: &plan.certificates[0], terms: *terms, observed, now: *now }
    }

    /// Takes one step, and returns the words for it.
    fn step(&mut self) -> Result<String, Rest> {
        let change = match self.situation().next() {
            Next::Rest(rest) => return Err(rest),
            Next::Step(step) => self.situation().change(step).unwrap(),
        };
        let Observed { secret, targets, workloads, .. } = &mut self.observed;
        let secret = secret.get_or_insert_with(|| Object::example(known::SECRETS, "{}"));
        let resource = &change.object.as_ref().unwrap_or(secret).api.resource.clone();
        let mut objects = targets.iter_mut().chain(workloads).chain([secret]);
        json_patch::merge(&mut objects.find(|it| it.api.resource == *resource).unwrap().value, &change.body);
        Ok(change.detail)
    }

    fn run(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.step().ok()).take(20).collect()
    }

    fn secret(&mut self) -> &mut Value {
        &mut self.observed.secret.as_mut().unwrap().value
    }

    fn client(&mut self, index: usize) -> &mut Value {
        &mut self.observed.targets[0].value["webhooks"][index]["clientConfig"]
    }

    fn bundle(&mut self) -> Bundle {
        Bundle::from_base64(self.client(0)["caBundle"].as_str().unwrap_or_default())
    }

    fn validity(&self) -> Validity {
        self.situation().secret().unwrap().check(self.now).ok().unwrap().validity
    }

    /// The data of a Secret that somebody else has made.
    fn foreign(&self, service: &str, from: i64, to: i64) -> Value {
        let validity = Validity { not_before: self.now + days(from), not_after: self.now + days(to) };
        let issued = issue("theirs", service, dns_names("ops", service), validity).unwrap();
        let [certificate, key] = [issued.certificate, issued.key].map(|pem| BASE64_STANDARD.encode(pem));
        json!({"ca.crt": issued.authority.to_base64(), "tls.crt": certificate, "tls.key": key})
    }

    fn put_foreign(&mut self, data: Value) {
        self.observed.secret = Some(Object::example(known::SECRETS, &json!({"data": data}).to_string()));
    }
}

#[test]
fn a_certificate_is_renewed_at_two_thirds_of_a_life_that_is_long_only_with_no_sidecar() {
    for (more, has_sidecar, life) in [("", true, 365), ("", false, 3650), ("validDays: 30", false, 30)] {
        let mut world = World::new(more);
        world.terms.has_sidecar = has_sidecar;
        world.run();
        assert_eq!(world.validity().not_after, world.now + days(life));
        let Err(Rest::Until(due)) = world.step() else { panic!("it is not at rest") };
        assert!(due.duration_since(world.now + days(life) * 2 / 3).abs() < SignedDuration::from_hours(1));
        world.now = due - SignedDuration::from_secs(1);
        assert_eq!(world.run(), [""; 0]);
        world.now = due;
        assert_eq!(world.run(), [&format!("{STAGE} two thirds of the certificate's life are over"), INJECT, SWAP]);
    }
}

#[test]
fn the_bundle_changes_well_before_the_certificate_and_loses_the_old_ca_well_after() {
    let mut world = World::installed("");
    let old_bundle = world.bundle();
    let old_certificate = world.secret()["data"]["tls.crt"].clone();
    world.now += days(300);
    world.observed.steady_for = SETTLING_TIME - Duration::from_secs(1);
    assert_eq!(world.run().len(), 2);
    assert_eq!(world.step(), Err(Rest::Settling(Duration::from_secs(1))));
    assert_eq!(world.secret()["data"]["tls.crt"], old_certificate);

    // A bundle that is wiped now holds the swap back, and gets both CAs again.
    world.observed.steady_for = SETTLING_TIME;
    world.client(0)["caBundle"] = "Cg==".into();
    assert_eq!(world.run(), [INJECT, SWAP]);
    world.now += LOADING_TIME - SignedDuration::from_secs(1);
    assert!(matches!(world.step(), Err(Rest::Loading(_))));
    assert!(world.bundle().includes(&old_bundle));

    world.now += SignedDuration::from_secs(1);
    world.terms.mode = Mode::Prepare;
    assert_eq!(world.run(), [""; 0]);
    world.terms.mode = Mode::Install;
    assert_eq!(world.run(), [PRUNE, FINISH]);
    assert!(!world.bundle().includes(&old_bundle));
    assert_eq!(Vec::from_iter(world.secret()["data"].as_object().unwrap().keys()), ["ca.crt", "tls.crt", "tls.key"]);
    assert_eq!(world.client(1)["caBundle"], Value::Null);
}

#[test]
fn the_old_ca_stays_until_a_server_that_never_reloads_has_been_rolled() {
    let mut world = World::installed("");
    let workload = "{metadata: {generation: 2}, status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1}}";
    world.observed.workloads.push(Object::example(known::DEPLOYMENTS, workload));
    assert_eq!(world.run(), [""; 0]);
    world.now += days(300);
    assert_eq!(world.run()[2..], [SWAP, "rolled, to load tls"]);
    world.now += days(1);
    for (replicas, updated) in [(2, 1), (1, 1)] {
        assert!(matches!(world.step(), Err(Rest::Rolling(_))));
        world.observed.workloads[0].value["status"] =
            json!({"observedGeneration": 2, "replicas": replicas, "updatedReplicas": updated});
    }
    // A name that is misspelt proves nothing of the server.
    world.observed.missing_workloads.push(world.observed.workloads[0].reference());
    assert!(matches!(world.step(), Err(Rest::Rolling(_))));
    world.observed.missing_workloads.clear();
    assert_eq!(world.run(), [PRUNE, FINISH]);
}

#[test]
fn each_fault_is_mended_in_the_plans_own_secret_and_only_named_in_anothers() {
    let sample = World::new("");
    let sound = sample.foreign("hook", -1, 100);
    let with = |key: &str, value: &Value| {
        let mut data = sound.clone();
        data[key] = value.clone();
        data
    };
    let other = sample.foreign("hook", -1, 100);
    for (data, fault) in [
        (sample.foreign("former", -1, 100), Fault::WrongName("hook.ops.svc".into())),
        (sample.foreign("hook", -9, -1), Fault::Expired(sample.now - days(1))),
        (sample.foreign("hook", 1, 9), Fault::NotYetValid(sample.now + days(1))),
        (with("tls.key", &other["tls.key"]), Fault::WrongKey),
        (with("tls.key", &json!("")), Fault::NoKey),
        (with("ca.crt", &other["ca.crt"]), Fault::UnknownIssuer),
        (with("tls.crt", &json!("Z2FyYmFnZQ==")), Fault::NoCertificate),
        (json!({}), Fault::NoCertificate),
    ] {
        let mut world = World::new("");
        world.put_foreign(data.clone());
        assert_eq!(world.step(), Err(Rest::NotOurs(Ownership::Foreign, Some(fault.clone()))));

        let mut world = World::installed("");
        world.secret()["data"] = data;
        let fingerprint = world.situation().secret().unwrap().fingerprint();
        if fingerprint.is_some() {
            assert_eq!(world.step(), Err(Rest::NotOurs(Ownership::Overwritten, Some(fault.clone()))));
        }
        world.secret()["metadata"]["annotations"][FINGERPRINT_ANNOTATION] = fingerprint.into();
        assert!(world.run().contains(&format!("{STAGE} {fault}")), "{fault}");
        assert_eq!(world.validity().not_after, world.now + days(365));
    }
}

#[test]
fn after_a_rename_both_revisions_accept_the_certificate_and_both_services_are_trusted() {
    let mut world = World::installed("");
    world.plan.certificates[0].service = "renamed".into();
    assert_eq!(world.run(), [&format!("{STAGE} the certificate is not for renamed.ops.svc"), INJECT, SWAP]);
    world.terms.mode = Mode::Prepare;
    assert_eq!(world.step(), Err(Rest::Mounting));
    world.now += MOUNTING_TIME;
    assert!(matches!(world.step(), Err(Rest::Until(_))));
    let trusted = world.bundle();
    assert!(world.situation().secret().unwrap().chain().unwrap().issuer(&trusted, world.now).is_ok());
    world.plan.certificates[0].service = "hook".into();
    assert_eq!(world.run(), [""; 0]);
}

#[test]
fn a_hundred_years_are_left_alone_until_an_upgrade_that_adopts_them_has_been_applied() {
    let mut world = World::new("");
    let mut data = world.foreign("hook", -1, 36_500);
    data["ca.key"] = "AAAA".into();
    world.put_foreign(data.clone());
    assert_eq!(world.run(), [INJECT]);
    assert_eq!(*world.secret(), json!({"data": data}));

    world.plan.certificates[0].adopt = true;
    world.secret()["immutable"] = true.into();
    assert_eq!(world.step(), Err(Rest::NotOurs(Ownership::Foreign, None)));
    world.secret()["immutable"] = false.into();
    world.terms.mode = Mode::Prepare;
    assert_eq!(world.run(), ["bookend renews it from now on"]);
    // The upgrade fails here, and is rolled back.
    world.plan.certificates[0].adopt = false;
    assert_eq!(world.step(), Err(Rest::NotOurs(Ownership::Overwritten, None)));

    world.plan.certificates[0].adopt = true;
    world.terms.mode = Mode::Install;
    assert_eq!(world.run(), [&format!("{STAGE} another tool has made the certificate"), INJECT, SWAP]);
    assert_eq!(world.secret()["data"]["ca.key"], Value::Null);
    // After a rollback, no sidecar renews it.
    assert_eq!(world.validity().not_after, world.now + days(3650));
    world.plan.certificates[0].adopt = false;
    assert!(matches!(world.step(), Err(Rest::Loading(_))));
}

#[test]
fn only_the_install_changes_a_certificates_life_so_no_earlier_sidecar_undoes_it() {
    let mut world = World::installed("");
    for (has_sidecar, valid_days, life) in [(false, None, 3650), (true, Some(30), 30), (false, None, 3650)] {
        let earlier = std::mem::replace(&mut world.plan.certificates[0].valid_days, valid_days);
        world.terms = Terms { has_sidecar, mode: Mode::Prepare };
        assert_eq!(world.run(), [""; 0]);
        world.terms.mode = Mode::Install;
        assert_eq!(world.run()[1..], [INJECT, SWAP]);
        assert_eq!(world.validity().not_after, world.now + days(life));
        world.plan.certificates[0].valid_days = earlier;
        world.terms = Terms { has_sidecar: true, mode: Mode::Sidecar };
        assert_eq!(world.run(), [""; 0]);
        world.plan.certificates[0].valid_days = valid_days;
    }
}

#[test]
fn a_change_of_any_key_writes_nothing() {
    for keys in ["{ca: ca}", "{cert: cert}", "{key: key}", "{ca: ca, cert: cert, key: key}"] {
        let mut world = World::installed("");
        world.plan = World::new(&format!("keys: {keys}")).plan;
        assert_eq!(world.step(), Err(Rest::OtherKeys("{ca: ca.crt, cert: tls.crt, key: tls.key}".into())));
    }
}

#[test]
fn a_ca_that_only_the_targets_have_outlives_a_wiped_bundle_and_is_dropped_in_the_end() {
    let mut deleted = World::installed("");
    deleted.observed.secret = None;
    let mut adopted = World::new("adopt: true");
    let mut data = adopted.foreign("hook", -1, 100);
    adopted.client(0)["caBundle"] = data["ca.crt"].take();
    adopted.put_foreign(data);
    for mut world in [deleted, adopted] {
        let former = world.bundle();
        world.run();
        world.client(0)["caBundle"].take();
        assert_eq!(world.run(), [INJECT]);
        assert!(world.bundle().includes(&former) && world.bundle() != former);
        world.now += LOADING_TIME;
        assert_eq!(world.run(), [PRUNE, FINISH]);
        assert!(!world.bundle().includes(&former));
        assert_eq!(world.bundle(), world.situation().secret().unwrap().authorities());
    }
}

#[test]
fn a_sound_certificate_that_a_user_has_put_in_stays_and_so_does_another_plans() {
    let mut world = World::installed("");
    world.secret()["data"] = world.foreign("hook", -99, 1);
    assert_eq!(world.run(), [INJECT]);
    assert_eq!(world.step(), Err(Rest::NotOurs(Ownership::Overwritten, None)));

    let mut world = World::installed("adopt: true");
    world.plan.name = "second".into();
    world.now += days(300);
    assert_eq!(world.step(), Err(Rest::NotOurs(Ownership::AnotherPlan, None)));
}

#[test]
fn a_new_secret_takes_no_ca_from_pods_that_mount_another() {
    let mut world = World::installed("");
    let former = world.bundle();
    world.plan.certificates[0].secret = "renamed".into();
    world.observed.secret = None;
    world.run();
    world.now += days(1);
    assert_eq!(world.run(), [FINISH]);
    assert!(world.bundle().includes(&former) && world.bundle() != former);
    world.now += days(300);
    world.run();
    world.now += days(1);
    assert_eq!(world.run(), [PRUNE, FINISH]);
    assert!(world.bundle().includes(&former));
}

#[test]
fn a_staged_certificate_that_has_waited_too_long_is_made_anew() {
    let mut world = World::installed("");
    world.now += days(300);
    world.step().unwrap();
    world.now += days(400);
    assert!(world.run()[1].starts_with(&format!("{STAGE} the certificate expired")));
    assert_eq!(world.validity().not_after, world.now + days(365));
}

#[test]
fn pem_as_windows_saves_it_is_read_the_same() {
    let mut world = World::new("");
    let mut data = world.foreign("hook", -1, 100);
    let clean = Bundle::from_base64(data["ca.crt"].as_str().unwrap());
    for value in data.as_object_mut().unwrap().values_mut() {
        let pem = String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap();
        *value = BASE64_STANDARD.encode(format!("\u{feff}{}", pem.replace('\n', "\r\n"))).into();
    }
    world.put_foreign(data);
    assert_eq!(world.run(), [INJECT]);
    assert_eq!(world.bundle(), clean);
}

//! A CRD's storage version moves only through a conversion webhook that answers and loses nothing.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::{
    crds::{CRD, MIGRATE, NOTHING, crd, prepare, prepare_with, stored, thing},
    harness::{Conversion, Sandbox, Server, eventually},
};

const THING: &str = "things.$GROUP/a";

struct Scene {
    lab: Sandbox,
    behaviour: Arc<Mutex<Conversion>>,
    /// The CRD that adds v2.
    second: Value,
    _server: Server,
}

impl Scene {
    fn new() -> Self {
        let (lab, behaviour) = (Sandbox::new(), Arc::new(Mutex::new(Conversion::Down)));
        let asked = behaviour.clone();
        let server = Server::converter(move || *asked.lock().unwrap());
        prepare(&lab, "v1:vault", "--crds-version 1.0.0", NOTHING).exits(0);
        thing(&lab, "a", "vault: precious");
        let mut second = crd(&lab, "v1:vault v2:secret");
        second["spec"]["conversion"] = server.conversion();
        Self { lab, behaviour, second, _server: server }
    }

    fn set(&self, behaviour: Conversion) {
        *self.behaviour.lock().unwrap() = behaviour;
    }

    fn upgrade(&self) {
        prepare_with(&self.lab, std::slice::from_ref(&self.second), "--crds-version 2.0.0", NOTHING).exits(0);
    }

    #[track_caller]
    fn assert_whole_after_a_write(&self) {
        let written = self.lab.patch(THING, &format!("metadata: {{annotations: {{n: '{}'}}}}", fastrand::u32(..)));
        assert_eq!(written["spec"]["vault"], "precious");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_storage_version_waits_for_the_webhook_and_goes_back_before_it_goes() {
    let scene = Scene::new();
    let lab = &scene.lab;
    scene.upgrade();
    lab.times_out("install", 8, NOTHING, "its conversion webhook does not answer");
    assert_eq!(stored(lab), ["v1"]);
    scene.assert_whole_after_a_write();

    scene.set(Conversion::Renames);
    lab.run("install", &MIGRATE.replace("prepare", "install")).exits(0);
    assert_eq!(stored(lab), ["v2"]);

    prepare(lab, "v1:vault", "--crds-version 1.0.0", NOTHING).exits(0).says("is left as it is");
    scene.set(Conversion::Down);
    assert_eq!((stored(lab), &lab.get(CRD)["spec"]["versions"][1]["served"]), (vec!["v1".to_owned()], &false.into()));
    scene.assert_whole_after_a_write();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_webhook_that_drops_a_field_is_found_out_by_a_dry_run() {
    let scene = Scene::new();
    let lab = &scene.lab;
    scene.upgrade();
    scene.set(Conversion::Drops);
    lab.run("install", NOTHING).exits(1).says("would lose spec.vault, which the conversion to v2 drops");
    assert_eq!(lab.get(CRD)["spec"]["versions"][0]["storage"], true);
    assert_eq!(lab.get(THING)["spec"]["vault"], "precious");

    // Here the chart's templates have moved the storage version.
    let version = lab.metadata(THING, "resourceVersion");
    lab.apply(&scene.second.to_string());
    lab.run("prepare", &format!("name: other\n{MIGRATE}")).exits(1).says("which the conversion to v2 drops");
    assert_eq!(lab.metadata(THING, "resourceVersion"), version);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rollback_that_would_lose_a_field_goes_on_once_the_crd_accepts_that() {
    let scene = Scene::new();
    let lab = &scene.lab;
    scene.set(Conversion::Renames);
    scene.upgrade();
    lab.run("install", &MIGRATE.replace("prepare", "install")).exits(0);
    scene.set(Conversion::Drops);
    lab.patch(CRD, "metadata: {annotations: {bookend.dev/dropped-fields: spec.secret}}");
    prepare(lab, "v1:vault", "--crds-version 1.0.0 --rollback", NOTHING).exits(0);
    assert_eq!(stored(lab), ["v1"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_teardown_after_an_unfinished_upgrade_does_without_the_webhook() {
    let scene = Scene::new();
    let lab = &scene.lab;
    lab.patch(THING, "metadata: {finalizers: [acme.test/a]}");
    scene.upgrade();
    let plan = "teardown: {stages: [{name: s, release: [{resource: things.$GROUP}], finalizers: [acme.test/a]}]}";
    lab.run("teardown --timeout 30s", plan).exits(0);
    eventually(|| lab.finalizers(THING).is_empty());
    scene.assert_whole_after_a_write();
}

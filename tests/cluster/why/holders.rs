//! The objects that the finalizers of Kubernetes and of the storage sidecars wait for.

use serde_json::{Value, json};

use super::{first_step, follow, found, outline, the};
use crate::harness::{Run, Sandbox, eventually, items};

const CLAIM: &str = "accessModes: [ReadWriteOnce], storageClassName: $NS, resources: {requests: {storage: 1Mi}}";

/// The names of the objects that the findings wait for, in the order of the text.
fn awaited(run: &Run) -> Vec<String> {
    let names = |finding: &Value| {
        let sample = items(&finding["waitsFor"]["sample"]).iter();
        sample.map(|object| object["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    found(run.exits(0), "finalizer").iter().flat_map(names).collect()
}

/// Creates an object that goes with the sandbox, whatever its finalizers.
fn create(lab: &Sandbox, address: &str, manifest: &str) -> Value {
    lab.remove_afterwards(address);
    lab.apply(manifest)
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_claim_that_a_finished_job_holds_goes_with_the_command_that_is_given() {
    let lab = Sandbox::new();
    lab.apply(&format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{{CLAIM}}}}}"));
    create(&lab, "nodes/$NS", "{apiVersion: v1, kind: Node, metadata: {name: $NS}, spec: {unschedulable: true}}");
    eventually(|| lab.exists("serviceaccounts/default"));
    lab.apply(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: load}, spec: {template: {spec: {nodeName: $NS, restartPolicy: Never,
          containers: [{name: c, image: none}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}}}",
    );
    eventually(|| !lab.names("pods").is_empty());
    let pod = lab.names("pods").remove(0);
    lab.delete("persistentvolumeclaims/data");
    assert!(lab.run("why pvc/data -n $NS", "").never_says("finished").events("advice")[0]["command"].is_null());

    // The node has no kubelet to say so.
    lab.patch(&format!("pods/{pod}/status"), "status: {phase: Succeeded}");
    eventually(|| lab.get("jobs/load")["status"]["succeeded"] == 1);
    let (tree, scan) = (lab.run("why pvc/data -n $NS", ""), lab.run("why -n $NS", ""));
    tree.exits(0).says("finished, and not being deleted");
    scan.exits(0).says(&format!("pods that have finished: pods/{pod}"));
    assert_eq!(first_step(&tree), first_step(&scan));
    follow(&first_step(&tree));
    eventually(|| !lab.exists("persistentvolumeclaims/data"));
    assert!(lab.names("pods").is_empty());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_class_is_traced_to_the_claim_that_kubernetes_waits_for() {
    let lab = Sandbox::new();
    create(
        &lab,
        "volumeattributesclasses/$NS",
        "{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: $NS}, driverName: none.test,
          parameters: {a: b}}",
    );
    for (name, class) in [("fast", "$NS"), ("other", "other")] {
        lab.apply(&format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}},
              spec: {{{CLAIM}, volumeAttributesClassName: {class}}}}}"
        ));
    }
    // The controller goes by a cache of claims, which has them once they have an Event.
    eventually(|| !lab.list("events?fieldSelector=involvedObject.name=fast").is_empty());
    lab.delete("volumeattributesclasses/$NS");

    let run = lab.run("why volumeattributesclass/$NS", "");
    assert_eq!(awaited(&run), ["fast"]);
    run.says(&lab.fill("Delete persistentvolumeclaims/fast in $NS"));
    lab.run("why volumeattributesclass/$NS --print-plan", "").exits(1);
    lab.delete("persistentvolumeclaims/fast");
    eventually(|| !lab.exists("volumeattributesclasses/$NS"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_volume_is_traced_to_its_attachment_and_that_to_its_driver() {
    let lab = Sandbox::new();
    let metadata = "metadata: {name: $NS, finalizers: [external-attacher/none-test]}";
    create(
        &lab,
        "csidrivers/$GROUP",
        "{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: $GROUP}, spec: {}}",
    );
    let volume = "accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, csi: {driver: $GROUP, volumeHandle: x}";
    create(
        &lab,
        "persistentvolumes/$NS",
        &format!("{{apiVersion: v1, kind: PersistentVolume, {metadata}, spec: {{{volume}, storageClassName: $NS}}}}"),
    );
    create(
        &lab,
        "volumeattachments/$NS",
        &format!(
            "{{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, {metadata},
              spec: {{attacher: $GROUP, nodeName: $NS, source: {{persistentVolumeName: $NS}}}}}}"
        ),
    );
    lab.delete("persistentvolumes/$NS");
    eventually(|| lab.finalizers("persistentvolumes/$NS").len() == 1);
    lab.run("why pv/$NS", "").exits(0).says("Stop the pods that use the volume");

    lab.delete("volumeattachments/$NS");
    let run = lab.run("why pv/$NS", "");
    assert_eq!(
        outline(&run),
        ["0 persistentvolumes", "1 finalizer", "2 volumeattachments.storage.k8s.io", "3 finalizer"]
    );
    assert_eq!(awaited(&run), [lab.namespace.as_str(), lab.group.as_str()]);
    assert_eq!(first_step(&run), lab.fill("kubectl describe volumeattachments.storage.k8s.io/$NS"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_claim_is_traced_to_its_snapshot_and_that_to_the_claim_that_is_restored_from_it() {
    let lab = Sandbox::new();
    let (group, snapshots) = ("snapshot.storage.k8s.io", "volumesnapshots.snapshot.storage.k8s.io");
    let claim = |name: &str, finalizers: &str, more: &str| {
        let manifest = format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}, finalizers: [{finalizers}]}},
              spec: {{{CLAIM}, {more}}}}}"
        );
        create(&lab, &format!("persistentvolumeclaims/{name}"), &manifest);
    };
    claim("source", "snapshot.storage.kubernetes.io/pvc-as-source-protection", "");
    claim("restored", "", &format!("dataSource: {{apiGroup: {group}, kind: VolumeSnapshot, name: nightly}}"));
    lab.delete("persistentvolumeclaims/source");
    eventually(|| lab.finalizers("persistentvolumeclaims/source").len() == 1);
    assert!(awaited(&lab.run("why pvc/source -n $NS", "")).is_empty(), "the cluster has no snapshots yet");

    create(
        &lab,
        &format!("customresourcedefinitions/{snapshots}"),
        &format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
              metadata: {{name: {snapshots}, annotations: {{api-approved.kubernetes.io: unapproved}}}},
              spec: {{group: {group}, scope: Namespaced, names: {{kind: VolumeSnapshot, plural: volumesnapshots}},
                versions: [{{name: v1, served: true, storage: true,
                  schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}}}"
        ),
    );
    eventually(|| lab.exists(snapshots));
    create(
        &lab,
        &format!("{snapshots}/nightly"),
        "{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, spec: {source: {persistentVolumeClaimName: source}},
          metadata: {name: nightly, finalizers: [snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection]}}",
    );
    lab.delete(&format!("{snapshots}/nightly"));

    eventually(|| awaited(&lab.run("why pvc/source -n $NS", "")) == ["nightly", "restored"]);
    let run = lab.run("why pvc/source -n $NS", "");
    assert_eq!(first_step(&run), lab.fill("kubectl describe persistentvolumeclaims/restored -n $NS"));
    let scan = lab.run("why -n $NS", "");
    assert_eq!(
        (awaited(&scan), &the(&scan, "stuck")["holds"]["objects"]),
        (vec!["restored".into(), "nightly".into()], &json!(2))
    );
}

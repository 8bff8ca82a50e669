//! A Lease, which shows that a controller with leader election is alive wherever it runs.

use jiff::Timestamp;

use crate::{
    cluster::Object,
    inventory::reader::{BestEffortReader, text},
    plan::known,
    report::{ObjectRef, words},
};

pub struct Lease {
    pub object: ObjectRef,
    /// By convention this begins with the name of the leader's pod or host.
    pub holder: String,
    /// The field managers that renew it.
    pub managers: Vec<String>,
    /// The seconds since it was last renewed.
    pub age: u64,
    pub is_held: bool,
}

impl Lease {
    /// Leaves out the kubelets' heartbeats, of which a cluster may have thousands.
    pub fn of(object: &Object, now: Timestamp) -> Option<Self> {
        let spec = Some(&object.value["spec"]).filter(|_| object.namespace() != Some("kube-node-lease"))?;
        let age = words::seconds_between(text(&spec["renewTime"]).parse().ok()?, now);
        let holder = text(&spec["holderIdentity"]).to_owned();
        Some(Self {
            object: object.reference(),
            managers: object.managers_of("/f:spec/f:renewTime").into_iter().map(str::to_lowercase).collect(),
            is_held: !holder.is_empty() && spec["leaseDurationSeconds"].as_u64().is_some_and(|limit| age <= limit),
            holder,
            age,
        })
    }

    /// Whether an Event shows that its last holder was a pod of this cluster, which would show if it were back.
    pub async fn was_held_by_a_pod(&self, reader: &BestEffortReader) -> bool {
        let host = self.holder.split('_').next().unwrap_or_default();
        let about_it = |event: Object| {
            let about = &event.value["involvedObject"];
            (about["kind"] == "Pod" && about["name"] == host).then_some(())
        };
        let events = reader.gather(known::EVENTS, self.object.namespace.as_deref(), about_it).await;
        events.is_some_and(|events| !events.is_empty())
    }
}

//! Where a pod runs, what it uses, and how far it has got.

use serde::{Deserialize, de::IgnoredAny};

use super::metadata::view;
use crate::cluster::{Key, Object};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Phase {
    pub fn of(pod: &Object) -> Self {
        view(pod, "/status/phase")
    }

    /// Whether all its containers have ended for good.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status<'a> {
    pub phase: Phase,
    pub message: &'a str,
    #[serde(borrow)]
    pub init_container_statuses: Vec<ContainerStatus<'a>>,
    #[serde(borrow)]
    pub container_statuses: Vec<ContainerStatus<'a>>,
}

impl<'a> Status<'a> {
    pub fn of(pod: &'a Object) -> Self {
        view(pod, "/status")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus<'a> {
    pub name: Option<&'a str>,
    #[serde(borrow)]
    pub state: ContainerState<'a>,
    #[serde(borrow)]
    pub last_state: ContainerState<'a>,
}

/// At most one of these is set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerState<'a> {
    pub running: Option<IgnoredAny>,
    #[serde(borrow)]
    pub waiting: Option<Waiting<'a>>,
    #[serde(borrow)]
    pub terminated: Option<Terminated<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Waiting<'a> {
    pub reason: &'a str,
    pub message: Option<&'a str>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated<'a> {
    pub exit_code: i64,
    pub reason: &'a str,
    pub message: &'a str,
}

/// It is `None` for a pod that is not scheduled, and for metadata alone.
pub fn node(pod: &Object) -> Option<&str> {
    view(pod, "/spec/nodeName")
}

/// Whether it is being deleted and has yet to stop. The kubelet says that it has by setting the grace period to zero.
pub fn awaits_kubelet(pod: &Object) -> bool {
    view::<i64>(pod, "/metadata/deletionGracePeriodSeconds") > 0
}

/// The volume claims that it names and, until it is shut down, those that Kubernetes makes for its ephemeral volumes.
pub fn claims(pod: &Object) -> Vec<Key> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Volume<'a> {
        name: &'a str,
        #[serde(borrow)]
        persistent_volume_claim: Option<Claim<'a>>,
        ephemeral: Option<IgnoredAny>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Claim<'a> {
        claim_name: &'a str,
    }
    let is_shut_down = pod.is_deleting() && !awaits_kubelet(pod);
    let claim = |volume: Volume| match (volume.persistent_volume_claim, volume.ephemeral) {
        (Some(claim), _) => Some(Key::new(pod.namespace(), claim.claim_name)),
        (None, Some(_)) if !is_shut_down => Some(Key::new(pod.namespace(), &format!("{}-{}", pod.name(), volume.name))),
        (None, _) => None,
    };
    view::<Vec<Volume>>(pod, "/spec/volumes").into_iter().filter_map(claim).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ephemeral_volume_has_a_claim_that_is_named_after_its_pod() {
        let yaml = "{metadata: {name: p}, spec: {volumes: [{name: a, persistentVolumeClaim: {claimName: data}},
            {name: b, ephemeral: {volumeClaimTemplate: {}}}, {name: c, emptyDir: {}}]}}";
        assert_eq!(claims(&Object::example("pods", yaml)), [Key::new(None, "data"), Key::new(None, "p-b")]);
        let shut_down = yaml.replace("name: p}", "name: p, deletionTimestamp: t, deletionGracePeriodSeconds: 0}");
        assert_eq!(claims(&Object::example("pods", &shut_down)), [Key::new(None, "data")]);
    }

    #[test]
    fn a_phase_that_is_not_known_does_not_hide_the_containers() {
        let pod = Object::example("pods", "status: {phase: Paused, containerStatuses: [{name: c, lastState: {}}]}");
        let status = Status::of(&pod);
        assert_eq!((status.phase, status.container_statuses.len()), (Phase::Unknown, 1));
    }
}

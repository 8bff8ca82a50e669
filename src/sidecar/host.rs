//! The pod and workload that the sidecar runs in, and whether they are going for good.

use std::{cell::RefCell, time::Duration};

use crate::{
    cluster::{Backoff, Cluster, Error, ErrorKind, Kind, Object, Result},
    kubernetes::metadata,
    plan::{Resource, known},
};

#[derive(Clone)]
struct OwningWorkload {
    resource: Resource,
    name: String,
    uid: String,
}

/// What controls the pod.
#[derive(Clone)]
enum PodOwner {
    None,
    Workload(OwningWorkload),
    /// A kind that the chart grants no right to read, such as an Argo Rollout.
    Other(String),
    /// Its workload was deleted and left it, as an upgrade does that replaces the workload.
    Orphaned,
}

#[derive(Debug)]
pub enum ShutdownKind {
    Final(String),
    Restart,
    /// With why it could not be found out.
    Unknown(String),
}

pub struct Host {
    namespace: String,
    pod: Option<String>,
    controller: RefCell<Option<PodOwner>>,
}

fn controller_of(object: &Object) -> PodOwner {
    let Some(owner) = metadata::owners(object).find(|owner| owner.controller) else {
        let had_one = ["pod-template-hash", "controller-revision-hash"].iter().any(|key| object.label(key).is_some());
        return if had_one { PodOwner::Orphaned } else { PodOwner::None };
    };
    let resource = Resource::guess(owner.group(), owner.kind);
    if resource.is_one_of(&known::WORKLOADS) {
        PodOwner::Workload(OwningWorkload { resource, name: owner.name.into(), uid: owner.uid.into() })
    } else {
        PodOwner::Other(owner.kind.into())
    }
}

fn missing(what: &str, name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("read the {what} {name}"), "it is not there")
}

impl Host {
    pub fn new(namespace: &str, pod: Option<String>) -> Self {
        Self { namespace: namespace.to_owned(), pod, controller: RefCell::default() }
    }

    pub async fn pod(&self, cluster: &Cluster) -> Result<Option<Object>> {
        let Some(name) = &self.pod else { return Ok(None) };
        cluster.get(&Kind::known(known::PODS), Some(&self.namespace), name).await
    }

    /// Finds the workload at start. At SIGTERM the ReplicaSet that leads to it may be gone, which
    /// a finished rollout can bring about just as a deletion can.
    pub async fn learn(&self, cluster: &Cluster) {
        let mut backoff = Backoff::up_to(Duration::from_secs(30));
        while let Err(error) = self.controller(cluster).await {
            cluster.reporter().warn_of(&error.into());
            backoff.pause(cluster).await;
        }
    }

    async fn controller(&self, cluster: &Cluster) -> Result<PodOwner> {
        let Some(name) = &self.pod else { return Ok(PodOwner::None) };
        if let Some(known) = self.controller.borrow().clone() {
            return Ok(known);
        }
        let mut controller = controller_of(&self.pod(cluster).await?.ok_or_else(|| missing("pod", name))?);
        if let PodOwner::Workload(OwningWorkload { resource, name, .. }) = &controller
            && *resource == known::REPLICA_SETS
        {
            let set = cluster.get(&Kind::known(known::REPLICA_SETS), Some(&self.namespace), name).await?;
            match controller_of(&set.ok_or_else(|| missing("ReplicaSet", name))?) {
                PodOwner::None => {}
                above => controller = above,
            }
        }
        self.controller.replace(Some(controller.clone()));
        Ok(controller)
    }

    /// `superseded` gives the UIDs of the workloads that a stage of an upgrade has deleted, and
    /// `successor` whether the release goes on without this one.
    pub async fn shutdown_kind(
        &self,
        cluster: &Cluster,
        superseded: impl Future<Output = Vec<String>>,
        successor: impl Future<Output = Result<bool>>,
    ) -> ShutdownKind {
        if self.pod.is_none() {
            // A pod that was not told its name has a workload all the same.
            return match std::env::var_os("KUBERNETES_SERVICE_HOST") {
                Some(_) => ShutdownKind::Unknown("BOOKEND_POD does not name the pod".into()),
                None => ShutdownKind::Final("it runs outside a cluster".into()),
            };
        }
        let namespaces = Kind::known(known::NAMESPACES);
        let (namespace, workload, superseded) =
            tokio::join!(cluster.get(&namespaces, None, &self.namespace), self.workload(cluster), superseded);
        let is_deleted = matches!(&workload, Ok((PodOwner::Workload(_), live)) if is_going(live));
        let successor = if is_deleted && !namespace.as_ref().is_ok_and(is_going) { successor.await } else { Ok(false) };
        classify(namespace, workload, &superseded, successor)
    }

    /// What controls the pod, and that workload as it is now.
    async fn workload(&self, cluster: &Cluster) -> Result<(PodOwner, Option<Object>)> {
        let controller = self.controller(cluster).await?;
        let PodOwner::Workload(OwningWorkload { resource, name, .. }) = &controller else {
            return Ok((controller, None));
        };
        let live = cluster.get(&Kind::Resource(resource.clone()), Some(&self.namespace), name).await?;
        Ok((controller, live))
    }
}

fn is_going(object: &Option<Object>) -> bool {
    object.as_ref().is_none_or(Object::is_deleting)
}

/// Either read can prove that the shutdown is final. It takes both to show a restart.
fn classify(
    namespace: Result<Option<Object>>,
    workload: Result<(PodOwner, Option<Object>)>,
    superseded: &[String],
    successor: Result<bool>,
) -> ShutdownKind {
    match (namespace, workload) {
        // While a namespace is deleted, its pods go before their workloads are touched.
        (Ok(namespace), _) if is_going(&namespace) => ShutdownKind::Final("its namespace is being deleted".into()),
        (_, Ok((PodOwner::None, _))) => ShutdownKind::Final("its pod has no workload".into()),
        (_, Ok((PodOwner::Workload(OwningWorkload { uid, .. }), _))) if superseded.contains(&uid) => {
            ShutdownKind::Restart
        }
        (_, Ok((PodOwner::Workload(OwningWorkload { resource, name, .. }), live))) if is_going(&live) => {
            match successor {
                Ok(true) => ShutdownKind::Restart,
                Ok(false) => ShutdownKind::Final(format!("{resource}/{name} is deleted")),
                Err(error) => ShutdownKind::Unknown(error.to_string()),
            }
        }
        (_, Err(error)) | (Err(error), _) => ShutdownKind::Unknown(error.to_string()),
        (_, Ok((PodOwner::Other(kind), _))) => ShutdownKind::Unknown(format!("its pod belongs to a {kind}")),
        (_, Ok((PodOwner::Orphaned, _))) => ShutdownKind::Unknown("its workload has left it behind".into()),
        // It may be a replacement of the same name, which carries on the work just as well.
        (_, Ok((PodOwner::Workload(_), _))) => ShutdownKind::Restart,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shutdown_is_final_only_on_proof() {
        let object = |metadata: &str| Some(Object::example("any", &format!("metadata: {{{metadata}}}")));
        let (live, deleting) = (|| object("name: a"), || object("deletionTimestamp: x"));
        let of = |uid: &str| {
            PodOwner::Workload(OwningWorkload { resource: Resource::default(), name: "a".into(), uid: uid.into() })
        };
        let workload = |live| Ok((of("current"), live));
        let failed = || Error::new(ErrorKind::Forbidden, "read it", "no");
        for (scene, namespace, workload, expected) in [
            ("a rollout", Ok(live()), workload(live()), "Restart"),
            ("a deleted workload", Ok(live()), workload(None), "Final"),
            ("a workload in deletion", Err(failed()), workload(deleting()), "Final"),
            ("a deleted namespace", Ok(deleting()), Err(failed()), "Final"),
            ("an upgrade", Ok(live()), Ok((of("old"), None)), "Restart"),
            ("an orphan", Ok(live()), Ok((PodOwner::Orphaned, None)), "Unknown"),
            ("a bare pod", Ok(live()), Ok((PodOwner::None, None)), "Final"),
            ("another controller", Ok(live()), Ok((PodOwner::Other("Rollout".into()), None)), "Unknown"),
            ("an unreadable workload", Ok(live()), Err(failed()), "Unknown"),
            ("an unreadable namespace", Err(failed()), workload(live()), "Unknown"),
        ] {
            let kind = format!("{:?}", classify(namespace, workload, &["old".into()], Ok(false)));
            assert!(kind.starts_with(expected), "{scene}: {kind}");
        }
        assert!(matches!(classify(Ok(live()), workload(None), &[], Ok(true)), ShutdownKind::Restart));
        assert!(matches!(classify(Ok(live()), workload(None), &[], Err(failed())), ShutdownKind::Unknown(_)));
    }
}

//! The pod and workload that the sidecar runs in, and whether they are going for good.

use std::{cell::RefCell, time::Duration};

use serde_json::Value;

use crate::{
    cluster::{Backoff, Error, ErrorKind, Kind, Object, Result},
    lifecycle::Context,
    plan::{Resource, When, known},
};

#[derive(Clone)]
struct Workload {
    resource: Resource,
    name: String,
}

/// What controls the pod.
#[derive(Clone)]
enum Controller {
    None,
    Workload(Workload),
    /// A kind that the chart grants no right to read, such as an Argo Rollout.
    Other(String),
}

pub enum Fate {
    Final(String),
    Restart,
    /// With why it could not be found out.
    Unknown(String),
}

pub struct Host {
    pod: Option<String>,
    controller: RefCell<Option<Controller>>,
}

fn controller_of(object: &Object) -> Controller {
    let Some(owner) = object.owners().find(|owner| owner["controller"] == true) else { return Controller::None };
    let text = |field: &str| owner.get(field).and_then(Value::as_str).unwrap_or_default().to_owned();
    let resource = Resource::guess(text("apiVersion").split_once('/').map_or("", |(group, _)| group), &text("kind"));
    if resource.is_one_of(&known::WORKLOADS) {
        Controller::Workload(Workload { resource, name: text("name") })
    } else {
        Controller::Other(text("kind"))
    }
}

fn missing(what: &str, name: &str) -> Error {
    Error { operation: format!("read the {what} {name}"), kind: ErrorKind::NotFound, message: "it is not there".into() }
}

impl Host {
    pub fn new(pod: Option<String>) -> Self {
        Self { pod, controller: RefCell::default() }
    }

    pub async fn pod(&self, cx: &Context) -> Result<Option<Object>> {
        let Some(name) = &self.pod else { return Ok(None) };
        cx.cluster.get(&Kind::known(known::PODS), Some(&cx.plan.namespace), name).await
    }

    /// Finds the workload at start. At SIGTERM the ReplicaSet that leads to it may be gone, which
    /// a finished rollout can bring about just as a deletion can.
    pub async fn learn(&self, cx: &Context) {
        let mut backoff = Backoff::up_to(Duration::from_secs(30));
        while cx.plan.sidecar.on_shutdown.when != When::Never
            && let Err(error) = self.controller(cx).await
        {
            cx.reporter().warn_of(&error.into());
            backoff.pause(&cx.cluster).await;
        }
    }

    async fn controller(&self, cx: &Context) -> Result<Controller> {
        let Some(name) = &self.pod else { return Ok(Controller::None) };
        if let Some(known) = self.controller.borrow().clone() {
            return Ok(known);
        }
        let mut controller = controller_of(&self.pod(cx).await?.ok_or_else(|| missing("pod", name))?);
        if let Controller::Workload(Workload { resource, name }) = &controller
            && *resource == known::REPLICA_SETS
        {
            let set = cx.cluster.get(&Kind::known(known::REPLICA_SETS), Some(&cx.plan.namespace), name).await?;
            match controller_of(&set.ok_or_else(|| missing("ReplicaSet", name))?) {
                Controller::None => {}
                above => controller = above,
            }
        }
        self.controller.replace(Some(controller.clone()));
        Ok(controller)
    }

    pub async fn fate(&self, cx: &Context) -> Fate {
        if self.pod.is_none() {
            // A pod that was not told its name has a workload all the same.
            return match std::env::var_os("KUBERNETES_SERVICE_HOST") {
                Some(_) => Fate::Unknown("BOOKEND_POD does not name the pod".into()),
                None => Fate::Final("it runs outside a cluster".into()),
            };
        }
        // While a namespace is deleted, its pods go before their workloads are touched.
        let namespaces = Kind::known(known::NAMESPACES);
        match tokio::join!(cx.cluster.get(&namespaces, None, &cx.plan.namespace), self.fate_of_workload(cx)) {
            (Ok(namespace), _) if namespace.as_ref().is_none_or(Object::is_deleting) => {
                Fate::Final("its namespace is being deleted".into())
            }
            (_, Ok(fate @ Fate::Final(_))) | (Ok(_), Ok(fate)) => fate,
            (_, Err(error)) | (Err(error), _) => Fate::Unknown(error.to_string()),
        }
    }

    async fn fate_of_workload(&self, cx: &Context) -> Result<Fate> {
        let Workload { resource, name } = match self.controller(cx).await? {
            Controller::None => return Ok(Fate::Final("its pod has no workload".into())),
            Controller::Other(kind) => return Ok(Fate::Unknown(format!("its pod belongs to a {kind}"))),
            Controller::Workload(workload) => workload,
        };
        let live = cx.cluster.get(&Kind::Resource(resource.clone()), Some(&cx.plan.namespace), &name).await?;
        Ok(match live {
            // It may be a replacement of the same name, which carries on the work just as well.
            Some(live) if !live.is_deleting() => Fate::Restart,
            _ => Fate::Final(format!("{resource}/{name} is deleted")),
        })
    }
}

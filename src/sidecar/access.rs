//! `sidecar.keepAccess`: an identity and rights that outlast the release, and go with the last pod.
//!
//! An uninstall deletes the pod's ServiceAccount and RBAC before the sidecar gets its SIGTERM. So
//! the sidecar makes copies that no installer knows of, and holds a token for them. One ClusterRole,
//! the anchor, owns all the others, so that a single request gives them up. It lists the pods that
//! rely on it, which keeps an old pod from taking it away from a reinstall.

use std::{cell::RefCell, collections::BTreeSet, convert::Infallible, str::FromStr, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::timeout};

use super::gate::Gate;
use crate::{
    cluster::{Backoff, Cluster, Error, ErrorKind, Kind, MirrorEvent, Object, Patch, Query, Result},
    kubernetes::metadata,
    plan::{Plan, known, names, reflects},
};

const HOLDERS_ANNOTATION: &str = "bookend.dev/holders";
const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);
const RENEWAL: Duration = Duration::from_secs(600);
const GIVING_UP: Duration = Duration::from_secs(3);
const RBAC: &str = "rbac.authorization.k8s.io";

/// What the chart knows, and the plan does not say.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// Where the sidecar has a Role.
    namespaces: Vec<String>,
    account: String,
    account_namespace: String,
}

impl FromStr for Settings {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}

pub struct Access<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    settings: &'a Settings,
    pod: &'a str,
    kept: RefCell<Option<Cluster>>,
}

fn holders(anchor: &Object) -> BTreeSet<&str> {
    anchor.annotation(HOLDERS_ANNOTATION).unwrap_or_default().split(',').filter(|name| !name.is_empty()).collect()
}

fn holding(holders: BTreeSet<&str>) -> Patch {
    Patch::Exact(json!({"metadata": {"annotations": {HOLDERS_ANNOTATION: Vec::from_iter(holders).join(",")}}}))
}

fn kind(api_version: &str, kind: &str) -> Kind {
    Kind::Manifest { api_version: api_version.into(), kind: kind.into() }
}

impl<'a> Access<'a> {
    pub fn new(cluster: &'a Cluster, plan: &'a Plan, settings: &'a Settings, pod: &'a str) -> Self {
        Self { cluster, plan, settings, pod, kept: RefCell::default() }
    }

    /// A handle with the kept identity, once there is one.
    pub fn cluster(&self) -> Option<Cluster> {
        self.kept.borrow().clone()
    }

    /// Keeps the copies in place and the token fresh.
    pub async fn keep(&self, gate: &Gate<'_>) -> Infallible {
        let query = Query::one(Kind::known(known::CLUSTER_ROLES), None, &self.name());
        let lost = Notify::new();
        let held = |anchor: &Object| holders(anchor).contains(self.pod).then(|| anchor.uid().to_owned());
        let watch = self.cluster.mirror(&query, held, |update| {
            if matches!(update, MirrorEvent::Changed { old: Some(_), .. }) {
                lost.notify_one();
            }
        });
        let renew = async {
            let mut backoff = Backoff::up_to(Duration::from_secs(5));
            let mut is_announced = false;
            loop {
                // A teardown removes the copies, and leaves the sidecar nothing to do at shutdown.
                let outcome =
                    async { if gate.is_open().await? { self.establish().await.map(|()| true) } else { Ok(false) } };
                let pause = match outcome.await {
                    Ok(is_kept) => {
                        if is_kept && !is_announced {
                            is_announced = true;
                            self.cluster.reporter().note("keeping its access until it has shut down");
                        }
                        RENEWAL
                    }
                    Err(error) => {
                        if error.kind != ErrorKind::Conflict {
                            self.cluster.reporter().warn_of(&error.into());
                        }
                        backoff.next()
                    }
                };
                tokio::select! {
                    _ = timeout(pause, lost.notified()) => {}
                    () = gate.reopened() => {}
                }
            }
        };
        tokio::select! {
            never = watch => never,
            never = renew => never,
        }
    }

    fn name(&self) -> String {
        self.plan.role_name(names::KEPT)
    }

    async fn establish(&self) -> Result<()> {
        let Self { cluster, plan, settings, .. } = self;
        let name = self.name();
        let source = plan.role_name("sidecar");
        let rbac = format!("{RBAC}/v1");
        let rules = async |role, namespace| {
            let role = cluster.get(&kind(&rbac, role), namespace, &source).await?;
            Result::Ok(role.map(|role| json!({"rules": role.value["rules"]})))
        };
        let missing =
            || Error::new(ErrorKind::NotFound, "keep its access", format!("the ClusterRole {source} is not there"));
        // Should the last pod be killed, the namespace at least takes the copies along.
        let home = cluster.get(&Kind::known(known::NAMESPACES), None, &settings.account_namespace).await?;
        let (home, own_rules) = home.zip(rules("ClusterRole", None).await?).ok_or_else(missing)?;
        let anchor = self.put(&home, kind(&rbac, "ClusterRole"), None, &name, own_rules).await?;
        if !holders(&anchor).contains(self.pod) {
            let mut all = self.other_holders(cluster, &anchor).await;
            all.insert(self.pod);
            cluster.patch(&anchor, "hold", holding(all)).await?;
        }
        let account = &settings.account;
        let namespace = Some(&*settings.account_namespace);
        let subjects = json!([{"kind": "ServiceAccount", "name": account, "namespace": namespace}]);
        let binding = |role| json!({"roleRef": {"apiGroup": RBAC, "kind": role, "name": name}, "subjects": subjects});
        let no_mount = json!({"automountServiceAccountToken": false});
        let account = self.put(&anchor, kind("v1", "ServiceAccount"), namespace, account, no_mount).await?;
        self.put(&anchor, kind(&rbac, "ClusterRoleBinding"), None, &name, binding("ClusterRole")).await?;
        self.kept.replace(Some(cluster.as_service_account(&account, TOKEN_LIFETIME).await?));
        for namespace in settings.namespaces.iter().map(|namespace| Some(namespace.as_str())) {
            if let Some(rules) = rules("Role", namespace).await? {
                self.put(&anchor, kind(&rbac, "Role"), namespace, &name, rules).await?;
                self.put(&anchor, kind(&rbac, "RoleBinding"), namespace, &name, binding("Role")).await?;
            }
        }
        Ok(())
    }

    /// Creates or updates one copy, which has these `fields`.
    async fn put(
        &self,
        owner: &Object,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
        mut fields: Value,
    ) -> Result<Object> {
        let Self { cluster, plan, .. } = self;
        let api = cluster.builtin(kind.resource().as_str()).await?;
        let labels: Value = plan.labels().into_iter().chain([(names::ROLE_LABEL, names::KEPT)]).collect();
        let owners = [
            json!({"apiVersion": owner.api.api_version, "kind": owner.api.kind, "name": owner.name(), "uid": owner.uid()}),
        ];
        let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "ownerReferences": owners});
        json_patch::merge(&mut fields, &json!({"apiVersion": api.api_version, "kind": api.kind, "metadata": metadata}));
        match cluster.get(&kind, namespace, name).await? {
            None => cluster.create(&api, fields).await,
            Some(live) if reflects(&live.value, &fields) => Ok(live),
            // The garbage collector is about to delete it, whatever is written into it now.
            Some(live) if metadata::owners(&live).any(|it| it.uid != owner.uid()) => Err(Error::new(
                ErrorKind::Conflict,
                format!("keep {}", live.reference()),
                "its predecessor has yet to go",
            )),
            Some(live) => cluster.apply(&api, &live, fields).await,
        }
    }

    /// Those that may still run. A pod that was killed has not taken itself off the list.
    async fn other_holders<'o>(&self, cluster: &Cluster, anchor: &'o Object) -> BTreeSet<&'o str> {
        let mut others = BTreeSet::new();
        for name in holders(anchor).into_iter().filter(|name| *name != self.pod) {
            let pod = cluster.get(&Kind::known(known::PODS), Some(&self.plan.namespace), name).await;
            let has_ended = pod.is_ok_and(|pod| pod.is_none_or(|pod| pod.has_ended()));
            if !has_ended {
                others.insert(name);
            }
        }
        others
    }

    /// Takes this pod off the list, and deletes the copies if it was the last.
    pub async fn give_up(&self) {
        let cluster = &self.cluster().unwrap_or_else(|| self.cluster.clone()).within(GIVING_UP);
        let leave = async || {
            let Some(anchor) = cluster.get(&Kind::known(known::CLUSTER_ROLES), None, &self.name()).await? else {
                return Ok(());
            };
            let others = self.other_holders(cluster, &anchor).await;
            if others.is_empty() {
                cluster.delete(&anchor).await
            } else {
                cluster.patch(&anchor, "give up", holding(others)).await
            }
        };
        if let Err(error) = cluster.retry(leave).await {
            let name = self.name();
            cluster
                .reporter()
                .warn(format!("{error}. If the release is gone and left it, run: kubectl delete clusterrole {name}"));
        }
    }
}

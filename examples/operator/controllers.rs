//! One controller for each kind. Each lists its objects, puts them right, and waits for a change.

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Event};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams, WatchParams},
};
use serde_json::{from_value, json};
use tokio::sync::Notify;

use crate::{RETRY_AFTER, Result, Settings};

/// Notifies `ready` once the default OperatorConfig is there.
pub async fn run(client: &Client, settings: &Settings, ready: &Notify) {
    let operator = Operator { client, settings };
    let configs = operator.api("OperatorConfig", &settings.namespace);
    let policies = operator.api("Policy", &settings.namespace);
    let networks = Api::all_with(client.clone(), &operator.kind("Network"));

    let mut last_default = None;
    tokio::join!(
        control(&configs, async |found| {
            operator.defend_default(found, &mut last_default).await?;
            if last_default.is_some() {
                ready.notify_one();
            }
            Ok(())
        }),
        control(&policies, async |found| { each(found, async |policy| operator.policy(policy).await).await }),
        control(&networks, async |found| { each(found, async |network| operator.network(network).await).await }),
    );
}

async fn control(api: &Api<DynamicObject>, mut reconcile: impl AsyncFnMut(Vec<DynamicObject>) -> Result) {
    let mut pass = async || -> Result {
        let list = api.list(&ListParams::default()).await?;
        let version = list.metadata.resource_version.unwrap_or_default();
        reconcile(list.items).await?;
        let changes = api.watch(&WatchParams::default(), &version).await?;
        changes.boxed().try_next().await?;
        Ok(())
    };
    loop {
        if let Err(error) = pass().await {
            eprintln!("{}: {error}", api.resource_url());
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}

/// Goes on past an object that fails, and returns the first error.
async fn each(objects: Vec<DynamicObject>, reconcile: impl AsyncFn(DynamicObject) -> Result) -> Result {
    let mut outcome = Ok(());
    for object in objects {
        outcome = outcome.and(reconcile(object).await);
    }
    outcome
}

struct Operator<'a> {
    client: &'a Client,
    settings: &'a Settings,
}

impl Operator<'_> {
    fn kind(&self, kind: &str) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(&self.settings.group, "v1", kind))
    }

    fn api(&self, kind: &str, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &self.kind(kind))
    }

    /// Marks the default OperatorConfig ready, and creates it again if it goes.
    async fn defend_default(&self, found: Vec<DynamicObject>, last_seen: &mut Option<DynamicObject>) -> Result {
        let api = self.api("OperatorConfig", &self.settings.namespace);
        let params = PostParams::default();
        if let Some(mut config) = found.into_iter().find(|it| it.name_any() == "default") {
            *last_seen = Some(config.clone());
            let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            if config.data["status"] != ready {
                config.data["status"] = ready;
                api.replace_status("default", &params, &config).await?;
            }
        } else if let Some(last) = last_seen {
            let config =
                DynamicObject::new("default", &self.kind("OperatorConfig")).data(json!({"spec": last.data["spec"]}));
            api.create(&params, &config).await?;
            eprintln!("created the default OperatorConfig again");
        }
        Ok(())
    }

    /// A Policy is rendered into a ConfigMap, which the finalizer is there to remove.
    async fn policy(&self, policy: DynamicObject) -> Result {
        let configmaps = Api::<ConfigMap>::namespaced(self.client.clone(), &self.settings.namespace);
        let name = format!("policy-{}", policy.name_any());
        if policy.metadata.deletion_timestamp.is_some() {
            if policy.finalizers().contains(&self.finalizer()) {
                configmaps.delete_opt(&name, &DeleteParams::default()).await?;
                self.announce_clean_up(&policy, &name).await;
            }
            return self.update_finalizer("Policy", policy).await;
        }

        let rendered = from_value(json!({
            "metadata": {
                "name": name,
                "labels": {format!("{}/rendered", self.settings.group): "true"},
            },
            "data": {"policy.json": policy.data["spec"].to_string()},
        }))?;
        self.update_finalizer("Policy", policy).await?;
        if configmaps.get_opt(&name).await?.is_none() {
            configmaps.create(&PostParams::default(), &rendered).await?;
        }
        Ok(())
    }

    /// A Network stands for something outside the cluster, so only its finalizer shows here.
    async fn network(&self, network: DynamicObject) -> Result {
        self.update_finalizer("Network", network).await
    }

    fn finalizer(&self) -> String {
        format!("{}/cleanup", self.settings.group)
    }

    /// Puts the finalizer on a live object, and takes it off one that is being deleted.
    async fn update_finalizer(&self, kind: &str, mut object: DynamicObject) -> Result {
        let finalizer = self.finalizer();
        let deleting = object.metadata.deletion_timestamp.is_some();
        match (deleting, object.finalizers().contains(&finalizer)) {
            (false, false) => object.finalizers_mut().push(finalizer),
            (true, true) => object.finalizers_mut().retain(|it| *it != finalizer),
            (false, true) | (true, false) => return Ok(()),
        }
        self.api(kind, &object.namespace().unwrap_or_default())
            .replace(&object.name_any(), &PostParams::default(), &object)
            .await?;
        Ok(())
    }

    /// Best effort: a namespace that is being deleted takes no new Events.
    async fn announce_clean_up(&self, policy: &DynamicObject, configmap: &str) {
        let mut event = Event {
            involved_object: policy.object_ref(&self.kind("Policy")),
            reason: Some("CleanedUp".into()),
            message: Some(format!("Deleted ConfigMap {configmap}")),
            type_: Some("Normal".into()),
            ..Event::default()
        };
        event.metadata.generate_name = Some(format!("{}-", policy.name_any()));
        let events = Api::namespaced(self.client.clone(), &self.settings.namespace);
        if let Err(error) = events.create(&PostParams::default(), &event).await {
            eprintln!("announcing the clean-up of {}: {error}", policy.name_any());
        }
    }
}

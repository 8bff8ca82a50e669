//! A teardown on a cluster that sheds load.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    lab::{FINALIZER, Lab, Widgets, until},
    program::release_plan,
    row,
};

const FLOW_CONTROL: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";

/// The lab's administrator is exempt from flow control, so this makes a client that is not.
async fn as_service_account(lab: &Lab) -> Lab {
    let accounts = "/api/v1/namespaces/n0/serviceaccounts";
    lab.post(accounts, json!({"metadata": {"name": "hook"}})).await;
    let subject = json!({"kind": "ServiceAccount", "name": "hook", "namespace": "n0"});
    let binding = json!({"metadata": {"name": "hook"}, "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [subject]});
    lab.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding).await;
    let token = lab.post(&format!("{accounts}/hook/token"), json!({"spec": {}})).await["status"]["token"].take();
    lab.with_kubeconfig(|config| config["users"][0]["user"] = json!({"token": token})).await
}

/// What the API server has given the level `tight`, once it has taken it in.
async fn seats(lab: &Lab) -> Option<String> {
    const METRIC: &str = r#"apiserver_flowcontrol_nominal_limit_seats{priority_level="tight"} "#;
    let metrics = lab.send("GET", "/metrics", Value::Null).await;
    String::from_utf8_lossy(&metrics).lines().find_map(|line| line.strip_prefix(METRIC)).map(str::to_owned)
}

/// A priority level of a few seats that rejects the rest, lifted in the middle of the run.
pub async fn fairness(lab: &Lab) {
    const TIGHT_FOR: Duration = Duration::from_secs(10);
    let (widgets, hook) = (Widgets::of_1_kb(20_000), as_service_account(lab).await);
    lab.create(widgets, &[FINALIZER]).await;
    let limited =
        json!({"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let level = json!({"metadata": {"name": "tight"}, "spec": {"type": "Limited", "limited": limited}});
    lab.post(&format!("{FLOW_CONTROL}/prioritylevelconfigurations"), level).await;
    let rule = json!({
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"name": "hook", "namespace": "n0"}}],
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": true, "namespaces": ["*"]}],
    });
    let schema = json!({"metadata": {"name": "tight"}, "spec": {"matchingPrecedence": 100, "priorityLevelConfiguration": {"name": "tight"}, "rules": [rule]}});
    lab.post(&format!("{FLOW_CONTROL}/flowschemas"), schema).await;
    until(async || seats(lab).await.is_some()).await;
    let tight = format!("Under a priority level of {} seats that rejects", seats(lab).await.unwrap());

    let (started, plan) = (Timestamp::now(), release_plan(FINALIZER));
    let lift = async {
        sleep(TIGHT_FOR).await;
        lab.send("DELETE", &format!("{FLOW_CONTROL}/flowschemas/tight"), Value::Null).await;
    };
    tokio::join!(hook.teardown(&plan, &[]), lift);
    lab.assert_widgets(widgets.count, &[]).await;

    let writes: Vec<_> =
        lab.audit(started).into_iter().filter(|entry| entry.is_bookends && entry.verb == "patch").collect();
    let (during, after): (Vec<_>, Vec<_>) = writes.iter().partition(|entry| entry.received < started + TIGHT_FOR);
    for (what, writes) in [(tight.as_str(), during), ("Once that level is lifted", after)] {
        let refused = writes.iter().filter(|entry| entry.code == 429).count();
        let span = writes[writes.len() - 1].received.duration_since(writes[0].received).as_secs_f64();
        row!(
            what,
            "{:.0} writes a second; {refused} of {} answered 429",
            (writes.len() - refused) as f64 / span,
            writes.len()
        );
    }
}

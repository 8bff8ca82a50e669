//! Whether a release goes on without the workload that the sidecar runs in.
//!
//! An upgrade that renames a workload deletes the old one, just as an uninstall does. But Helm has
//! by then applied all of the new revision.

use futures::future::try_join_all;
use serde_json::Value;

use crate::{
    cluster::{Kind, Object, Query, Result},
    phases::Context,
    plan::{Plan, PlanOrigin, known, names::PLAN_KEY},
    rules,
};

/// Whether `container` is a sidecar of `plan`, or is started with the same `arguments` as this one.
fn is_sidecar_of(container: &Value, plan: &Plan, arguments: &[String]) -> bool {
    let list = |key: &str| container[key].as_array().into_iter().flatten();
    let words: Vec<_> = list("command").skip(1).chain(list("args")).filter_map(Value::as_str).collect();
    match list("env").find(|variable| variable["name"] == "BOOKEND_PLAN").and_then(|it| it["value"].as_str()) {
        // A later revision's plan may have keys that this bookend does not know.
        Some(text) => {
            let name = serde_saphyr::from_str::<Value>(text).map(|plan| plan["name"].clone()).unwrap_or_default();
            words.contains(&"sidecar") && name.as_str().is_none_or(|name| name == plan.name)
        }
        None => words.contains(&"sidecar") && words == arguments,
    }
}

fn carries_on(workload: &Object, plan: &Plan, arguments: &[String]) -> bool {
    let pod = &workload.value["spec"]["template"]["spec"];
    let mut containers = ["initContainers", "containers"].into_iter().filter_map(|key| pod[key].as_array()).flatten();
    !workload.is_deleting() && containers.any(|container| is_sidecar_of(container, plan, arguments))
}

/// Whether another workload runs this plan's sidecar, or another revision of the plan has been applied.
pub async fn exists(cx: &Context) -> Result<bool> {
    let Context { cluster, plan, store, .. } = cx;
    let arguments: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let look = async |resource| {
        let query = Query::all(Kind::known(resource), Some(&plan.namespace)).whole();
        cluster.fold(&query, |found: &mut bool, workload| *found |= carries_on(&workload, plan, &arguments)).await
    };
    let workloads = try_join_all(known::WITH_ROLLOUTS.map(look));
    let (found, config_map) = tokio::try_join!(workloads, store.plan_config_map())?;
    let is_another = |config_map: Object| {
        let text = config_map.value["data"][PLAN_KEY].as_str().unwrap_or_default();
        let installed = rules::parse(text.as_bytes(), PlanOrigin { label: "", name: Some(&plan.name) });
        store.is_in_release() && !installed.is_ok_and(|installed| installed.digest() == plan.digest())
    };
    Ok(found.contains(&true) || config_map.is_some_and(is_another))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_live_workload_with_a_sidecar_of_the_same_plan_carries_on() {
        let plan = Plan { name: "ours".into(), ..Plan::default() };
        let arguments = ["sidecar", "--plan", "/a"].map(String::from);
        for (metadata, container, expected) in [
            ("", "args: [sidecar], env: [{name: BOOKEND_PLAN, value: '{name: ours, novelty: 1}'}]", true),
            ("deletionTimestamp: x", "args: [sidecar], env: [{name: BOOKEND_PLAN, value: '{name: ours}'}]", false),
            ("", "args: [sidecar], env: [{name: BOOKEND_PLAN, value: '{name: theirs}'}]", false),
            ("", "command: [/bookend, sidecar], args: [--plan, /a]", true),
            ("", "args: [sidecar, --plan, /b]", false),
            ("", "args: [proxy, sidecar]", false),
        ] {
            let yaml = format!(
                "{{metadata: {{{metadata}}}, spec: {{template: {{spec: {{initContainers: [{{{container}}}]}}}}}}}}"
            );
            assert_eq!(carries_on(&Object::example("any", &yaml), &plan, &arguments), expected, "{yaml}");
        }
    }
}

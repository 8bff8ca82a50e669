//! What another revision of the plan left, and the running one has no right or no rule to remove.
//!
//! After a rollback, the hook has the old revision's RBAC and the record has the newer one's
//! defaults. Failing on those would keep the release from ever being uninstalled.

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    cluster::Kind,
    engine::verbs,
    managed::defaults::Owned,
    phases::Context,
    plan::{Plan, Resource, Scope, Selector, pattern},
    record::{Finalizer, Record},
    report::{NextStep, Outcome},
    rules::Needs,
    safety::preflight,
};

fn needs<'a>(plan: &'a Plan, defaults: &[Selector]) -> Needs<'a> {
    let mut needs = Needs::new(plan);
    for stage in plan.stages() {
        needs.stage(&stage, defaults);
    }
    needs
}

/// Takes those out of `defaults` that the plan has dropped and this run may not touch.
pub async fn set_aside_defaults(
    cx: &Context,
    defaults: &mut Vec<Owned>,
    rights_due: Instant,
) -> Outcome<Vec<NextStep>> {
    let Context { cluster, plan, launch, .. } = cx;
    let dropped: Vec<_> = defaults.extract_if(.., |owned| owned.dropped().is_some()).collect();
    let planned = needs(plan, &Vec::from_iter(defaults.iter().map(|owned| owned.selector.clone())));
    if !dropped.is_empty() {
        // Once these rights have arrived or are overdue, no others are still to come. The runner reports them.
        let _ = preflight::permissions(cluster, &planned, rights_due).await;
    }
    let mut steps = Vec::new();
    for owned in dropped {
        let needed = needs(plan, std::slice::from_ref(&owned.selector)).permissions;
        let missing = cluster.missing(needed.difference(&planned.permissions).collect()).await?;
        let Some(object) = owned.dropped().filter(|_| !missing.is_empty()).map(|entry| entry.object.reference()) else {
            defaults.push(owned);
            continue;
        };
        let arguments = object.arguments();
        let words: Vec<_> = ["delete"].into_iter().chain(arguments.iter().map(String::as_str)).collect();
        let step = launch.command(format!("delete {object}, which is left"), "kubectl", &words);
        cluster.reporter().warn(format!(
            "{object} is a default of another revision, and this one has no right to delete it. Run: {}",
            step.command
        ));
        steps.push(step);
    }
    Ok(steps)
}

fn is_removed_by(plan: &Plan, finalizer: &Finalizer) -> bool {
    let resource = Resource::known(&finalizer.resource);
    plan.sidecar.parents.iter().any(|parent| parent.select.resource == resource && parent.finalizer == finalizer.name)
        || plan.teardown.stages.iter().any(|stage| {
            pattern::any_matches(&stage.finalizers, &finalizer.name)
                && verbs::object_selectors(stage).any(|selector| selector.resource.covers(&resource))
        })
}

/// A plan of the name `plan` whose teardown takes `finalizer` off wherever it was put.
fn releasing_plan(plan: &str, finalizer: &Finalizer, scope: Scope) -> Value {
    let Finalizer { resource, name, namespaces, .. } = finalizer;
    let select = match scope {
        Scope::Cluster => json!({"resource": resource, "scope": "cluster"}),
        Scope::Namespaced if namespaces.is_empty() => json!({"resource": resource, "namespaces": ["*"]}),
        Scope::Namespaced => json!({"resource": resource, "namespaces": namespaces}),
    };
    json!({"name": plan, "sidecar": {"parents": [{"select": select, "finalizer": name}]}})
}

/// Warns of each finalizer that another revision put on parents, and that nothing in this one takes off.
pub async fn finalizers(cx: &Context, record: &Record) -> Vec<NextStep> {
    let step = async |finalizer: &Finalizer| {
        let Finalizer { resource, name, .. } = finalizer;
        let api = cx.cluster.api(&Kind::known(resource)).await.ok()??;
        let plan = releasing_plan(&cx.plan.name, finalizer, api.scope);
        let to = format!("take {name} off the {resource} that still have it");
        let step = cx.launch.carrying(to, &plan, &["teardown", "--skip", "defaults"]);
        cx.reporter().warn(format!(
            "another revision put the finalizer {name} on {resource}, and this one does not take it off. Run: {}",
            step.command
        ));
        Some(step)
    };
    let left = record.finalizers.iter().filter(|finalizer| !is_removed_by(&cx.plan, finalizer));
    join_all(left.map(step)).await.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finalizer(namespaces: &[&str]) -> Finalizer {
        serde_json::from_value(json!({"resource": "widgets.acme.io", "name": "a.io/b", "namespaces": namespaces}))
            .unwrap()
    }

    #[test]
    fn a_finalizer_is_in_reach_of_a_parent_or_a_stage_that_names_it_on_that_kind() {
        let stage = |resource, name| {
            format!(
                "teardown: {{stages: [{{name: s, release: [{{resource: '{resource}'}}], finalizers: ['{name}']}}]}}"
            )
        };
        let parent =
            |name| format!("sidecar: {{parents: [{{select: {{resource: widgets.acme.io}}, finalizer: {name}}}]}}");
        for (plan, expected) in [
            (parent("a.io/b"), true),
            (parent("a.io/c"), false),
            (stage("*.acme.io", "a.io/*"), true),
            (stage("widgets.acme.io", "a.io/c"), false),
            (stage("pods", "a.io/b"), false),
        ] {
            assert_eq!(is_removed_by(&Plan::example(&plan), &finalizer(&[])), expected, "{plan}");
        }
    }

    #[test]
    fn the_printed_plan_looks_wherever_the_finalizer_was_put() {
        for (namespaces, scope, expected) in [
            (&["a", "b"][..], Scope::Namespaced, vec![Some("a"), Some("b")]),
            (&[], Scope::Namespaced, vec![None]),
            (&["a"], Scope::Cluster, vec![None]),
        ] {
            let plan = Plan::example(&releasing_plan("acme", &finalizer(namespaces), scope).to_string());
            assert!(is_removed_by(&plan, &finalizer(namespaces)));
            assert_eq!(plan.sidecar.parents[0].select.namespaces("ops"), expected, "{namespaces:?} {scope:?}");
        }
    }
}

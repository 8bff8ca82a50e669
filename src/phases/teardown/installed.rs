//! The plan that a teardown's Job goes by.
//!
//! After a refused or failed upgrade, Helm runs the hooks of that revision. Its plan may select what
//! the installed one protects, so the Job takes the plan from the release's ConfigMap.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    cluster::Object,
    phases::Context,
    plan::{Certificate, Plan, PlanOrigin, names::PLAN_KEY},
    report::{Exit, Failure, Outcome, Problem},
    rules::{self, Needs, rights},
    safety::preflight,
};

/// The plan in `config_map`, unless it is the same as `ours`.
fn other_plan(ours: &Plan, config_map: Option<&Object>) -> Outcome<Option<Plan>> {
    let Some(config_map) = config_map else { return Ok(None) };
    let text = config_map.value["data"][PLAN_KEY].as_str().unwrap_or_default();
    let label = config_map.reference();
    let unusable = |why: String| {
        let problem =
            Problem::about(label.clone(), format!("has the plan that is installed, which is of no use: {why}"));
        Failure::new(Exit::BadInput, problem.advise("Roll back or upgrade, and then uninstall."))
    };
    let origin = PlanOrigin { label: &label.to_string(), name: Some(&ours.name) };
    let mut plan = rules::parse_for_uninstall(text.as_bytes(), origin)
        .map_err(|errors| unusable(errors.first().map(ToString::to_string).unwrap_or_default()))?;
    (plan.name, plan.namespace) = (ours.name.clone(), ours.namespace.clone());
    Ok((plan.digest() != ours.digest()).then_some(plan))
}

/// `cx` with the installed plan. Whatever goes wrong here, the run meets again and reports.
pub async fn with_installed_plan(cx: Context, rbac_wait: Duration) -> Context {
    let brief = cx.within(rbac_wait + cx.cluster.request_timeout());
    let _ = preflight::permissions(&brief.cluster, Needs::new(&cx.plan).own(rights::STATE), Instant::now() + rbac_wait)
        .await;
    let config_map = brief.cluster.retry(async || brief.store.plan_config_map().await).await.ok().flatten();
    let Ok(Some(mut plan)) = other_plan(&cx.plan, config_map.as_ref()) else { return cx };
    // The `prepare` of this revision may have made Secrets that the installed plan does not know.
    let is_new = |entry: &&Certificate| plan.certificates.iter().all(|it| it.secret != entry.secret);
    let added: Vec<_> = cx.plan.certificates.iter().filter(is_new).cloned().collect();
    plan.certificates.extend(added);
    cx.reporter().warn("this hook is of a revision that was never installed, so it goes by the plan that is");
    cx.reporter().warn_of_each(&plan.omissions);
    cx.with_plan(plan)
}

/// Fails unless `plan` is the one that is installed.
pub fn confirm(plan: &Plan, config_map: Option<&Object>) -> Outcome {
    let changed =
        || Failure::new(Exit::NotDone, Problem::new("the installed plan has changed, or could not be read at first"));
    other_plan(plan, config_map)?.map_or(Ok(()), |_| Err(changed()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_goes_on_only_with_the_plan_that_is_installed() {
        let ours = Plan::example("teardown: {timeout: 1m}");
        for (installed, expected) in [
            (None, None),
            (Some(r#"{"teardown": {"timeout": "1m"}}"#), None),
            (Some("teardown: {timeout: 2m}"), Some(Exit::NotDone)),
            (Some("teardown: ["), Some(Exit::BadInput)),
            (Some(""), Some(Exit::BadInput)),
        ] {
            let config_map = installed
                .map(|text| Object::example("configmaps", &serde_json::json!({"data": {PLAN_KEY: text}}).to_string()));
            assert_eq!(
                confirm(&ours, config_map.as_ref()).err().map(|failure| failure.exit),
                expected,
                "{installed:?}"
            );
        }
    }
}

//! Holds a stage that patches a CRD to the same check as any other change of one.

use crate::{
    cluster::{Cluster, Object, crd::Crd},
    engine::{StageTasks, pruning},
    plan::{Plan, Stage, Verb, known},
    report::Outcome,
};

/// What `stages` will have made of `object`. `None` is gone.
pub fn forecast(stages: &[&Stage], namespace: &str, mut object: Object) -> Option<Object> {
    for stage in stages {
        let mut selectors = stage.selectors().iter().filter(|selector| selector.resource.covers(&object.api.resource));
        match stage.verb() {
            _ if !selectors.any(|selector| selector.matches(&object.value, namespace)) => {}
            Verb::Patch => json_patch::merge(&mut object.value, &stage.with.clone().into()),
            Verb::Delete if !object.is_kept() => return None,
            Verb::Wait if stage.until.is_none() => return None,
            _ => {}
        }
    }
    Some(object)
}

/// What the other stages of the same phase delete or clear is no loss.
pub async fn check(
    cluster: &Cluster,
    plan: &Plan,
    stages: &[&StageTasks<'_>],
    may_refuse: fn(&Stage) -> bool,
) -> Outcome {
    for work in stages.iter().filter(|work| work.stage.verb() == Verb::Patch && work.stage.with.contains_key("spec")) {
        let phases = [&plan.prepare.stages, &plan.install.stages, &plan.teardown.stages];
        let phase = phases
            .into_iter()
            .find(|phase| phase.iter().any(|stage| stage.name == work.stage.name && stage.with == work.stage.with));
        let others: Vec<_> = phase.into_iter().flatten().filter(|stage| !stage.optional).collect();
        for task in work.iter().filter(|task| task.query.kind.resource() == known::CRDS && may_refuse(work.stage)) {
            for live in
                cluster.retry(async || cluster.collect(&task.query).await).await?.iter().filter(|it| task.takes(it))
            {
                let mut new = live.value.clone();
                json_patch::merge(&mut new, &work.stage.with.clone().into());
                let forecast = |object| forecast(&others, &plan.namespace, object);
                let checked = pruning::check_change(cluster, Crd(&live.value), Crd(&new), &forecast).await;
                checked.map_err(|failure| failure.in_stage(&work.stage.name))?;
            }
        }
    }
    Ok(())
}

//! Takes back what a hook has changed only until the next one: the values that `stop` and `disarm`
//! replaced, and the CRDs that wait for a conversion webhook.

use futures::future::join_all;

use super::Context;
use crate::{
    cluster::{Kind, Query},
    engine::{Task, converge, undo, verbs::stop::Started},
    managed::crds::conversion,
    plan::{Plan, Selector, Stage, known},
    record::{Conversion, Record, Replaced},
    report::{Failure, Outcome},
    rules::{Needs, rights},
};

fn to_restore<'a>(plan: &'a Plan, replaced: &Replaced) -> Needs<'a> {
    let mut needs = Needs::new(plan);
    needs.on(undo::rights(&replaced.was), &replaced.object.selector());
    needs
}

fn to_convert<'a>(plan: &'a Plan, crd: &str) -> Needs<'a> {
    let mut needs = Needs::new(plan);
    needs.on(rights::PENDING_CRD, &Selector::named(known::CRDS, Some(crd.to_owned())));
    needs
}

/// What it takes to settle all that is on `record`.
pub fn needs<'a>(plan: &'a Plan, record: &Record) -> Needs<'a> {
    let replaced = record.replaced.iter().map(|replaced| to_restore(plan, replaced));
    let pending = record.pending_conversions().map(|(crd, _)| to_convert(plan, crd));
    let mut all = Needs::new(plan);
    all.permissions.extend(replaced.chain(pending).flat_map(|needs| needs.permissions));
    all
}

/// Whether this run has `needs`. If not, it says how to do `what` by hand.
async fn may(cx: &Context, needs: Needs<'_>, what: String) -> Outcome<bool> {
    let is_permitted = cx.cluster.missing(needs.permissions.iter().collect()).await?.is_empty();
    if !is_permitted {
        let by_hand = cx.launch.with_plan("", &["install"]).command;
        cx.reporter().warn(format!("this revision has no right to {what}. Run: {by_hand}"));
    }
    Ok(is_permitted)
}

/// Whether one of `stages` stops or disarms such an object, so that the chart grants the right to undo that.
fn is_planned(replaced: &Replaced, stages: &[&Stage]) -> bool {
    stages.iter().flat_map(|stage| stage.stop.iter().chain(&stage.disarm)).any(|selector| {
        selector.resource == replaced.object.resource()
            && (selector.names.is_empty() || selector.names.contains(&replaced.object.name))
    })
}

/// Puts `replaced` back. A missing right is a failure only for what one of `stages` selects.
pub async fn restore<'a>(cx: &Context, replaced: impl Iterator<Item = &'a Replaced>, stages: &[&Stage]) -> Outcome {
    let mut reachable = Vec::new();
    for replaced in replaced {
        let what = format!("restore {} of {}", replaced.was, replaced.object.reference());
        if is_planned(replaced, stages) || may(cx, to_restore(&cx.plan, replaced), what).await? {
            reachable.push(replaced.clone());
        }
    }
    undo::restore(&cx.cluster, &cx.store, &reachable).await
}

/// Waits for the workloads that `prepare` has stopped. Helm's own wait may have seen them with no pods.
pub async fn await_starts(cx: &Context, record: &Record) -> Outcome {
    let mut tasks = Vec::new();
    for Replaced { object, .. } in record.replaced.iter().filter(|it| it.by_prepare) {
        let mut needs = Needs::new(&cx.plan);
        needs.on(rights::STARTED, &object.selector());
        if object.resource().is_one_of(&known::WORKLOADS)
            && cx.cluster.missing(needs.permissions.iter().collect()).await?.is_empty()
        {
            let query = Query::one(Kind::Resource(object.resource()), object.namespace.as_deref(), &object.name);
            tasks.push(Task::new(query, Started));
        }
    }
    converge(&cx.cluster, &tasks).await.map(drop)
}

/// Finishes each pending move of a storage version if it `is_due`, and otherwise calls it off.
pub async fn settle_conversions(cx: &Context, record: &Record, is_due: bool) -> Outcome {
    let Context { cluster, store, plan, .. } = cx;
    let settle = async |(crd, entry): (&String, &Conversion)| {
        if !may(cx, to_convert(plan, crd), format!("settle the versions of {crd}")).await? {
            Ok(())
        } else if is_due {
            conversion::advance(cluster, store, crd, entry, true).await
        } else {
            conversion::go_back(cluster, store, crd, entry, &entry.before).await
        }
    };
    Failure::gather(join_all(record.pending_conversions().map(settle)).await)
}

/// Takes back what `prepare` did for a release that is not going to come.
pub async fn call_off(cx: &Context, record: &Record) -> Outcome {
    let called_off = settle_conversions(cx, record, false).await;
    let restored = restore(cx, record.replaced.iter().filter(|replaced| replaced.by_prepare), &[]).await;
    Failure::gather([called_off, restored])
}

#[cfg(test)]
mod tests {
    use super::*;

    const STOPPED: &str =
        "{object: {resource: deployments.apps, namespace: ops, name: operator}, uid: a, was: {replicas: 2}}";

    #[test]
    fn a_value_is_planned_only_by_a_stage_that_replaces_it() {
        let replaced: Replaced = serde_saphyr::from_str(STOPPED).unwrap();
        for (verb, expected) in [
            ("stop: [{resource: deployments.apps}]", true),
            ("stop: [{resource: deployments.apps, names: [operator]}]", true),
            ("stop: [{resource: deployments.apps, names: [other]}]", false),
            ("stop: [{resource: statefulsets.apps}]", false),
            ("delete: [{resource: deployments.apps}]", false),
        ] {
            let stage = serde_saphyr::from_str(&format!("{{name: s, {verb}}}")).unwrap();
            assert_eq!(is_planned(&replaced, &[&stage]), expected, "{verb}");
        }
    }

    #[test]
    fn rights_are_needed_only_for_what_is_still_unsettled() {
        let conversion = "before: {served: [v1], storage: v1, conversion: {}}, webhook: w";
        for (record, expected) in [
            ("{}".to_owned(), None),
            (format!("replaced: [{STOPPED}]"), Some("operator")),
            (format!("conversions: {{a.acme.io: {{{conversion}}}}}"), None),
            (format!("conversions: {{a.acme.io: {{{conversion}, pending: v2}}}}"), Some("a.acme.io")),
        ] {
            let permissions = needs(&Plan::example("{}"), &serde_saphyr::from_str(&record).unwrap()).permissions;
            let patched = permissions.iter().find(|it| it.verb == "patch" && it.name.is_some());
            assert_eq!(patched.and_then(|it| it.name.as_deref()), expected, "{record}");
            assert_eq!(permissions.is_empty(), expected.is_none(), "{record}");
        }
    }
}

//! `disarm`: a webhook that does not answer no longer fails the writes that it covers.

use std::collections::BTreeMap;

use futures::{FutureExt, future::LocalBoxFuture};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Definition, Handler, Input};
use crate::{
    cluster::{Cluster, Object, Patch, Query, by_managers},
    engine::{ActionError, Change, Goal, Task, Verdict, WriteKind},
    kubernetes::managed_fields,
    plan::{Right, known},
    record::{PreviousValue, Record},
    report::Action,
};

const UNDO_RIGHTS: &[Right] = &[Right::selected("get patch")];

pub struct DisarmVerb;

impl Handler for DisarmVerb {
    fn definition(&self) -> Definition {
        Definition {
            resources: &known::WEBHOOK_CONFIGURATIONS,
            runs_at_shutdown: true,
            undo_rights: UNDO_RIGHTS,
            ..Definition::PATCHING
        }
    }

    fn task<'a>(&self, input: Input<'a>, query: Query) -> Task<'a> {
        Task::new(query, Disarmed(input))
    }
}

const IGNORE: &str = "Ignore";

fn webhooks(configuration: &Object) -> impl Iterator<Item = (usize, &str, &str)> {
    let webhooks = configuration.value["webhooks"].as_array().into_iter().flatten().enumerate();
    webhooks.filter_map(|(position, webhook)| {
        Some((position, webhook["name"].as_str()?, webhook["failurePolicy"].as_str()?))
    })
}

/// What `disarm` would replace, or `None` if every webhook is disarmed already.
fn armed(configuration: &Object) -> Option<PreviousValue> {
    let armed = webhooks(configuration).filter(|(_, _, policy)| *policy != IGNORE);
    let policies: BTreeMap<_, _> = armed.map(|(_, name, policy)| (name.to_owned(), policy.to_owned())).collect();
    (!policies.is_empty()).then_some(PreviousValue::FailurePolicies(policies))
}

/// Sets each webhook's policy to what `wanted` gives for its name.
fn set_policies<'a>(configuration: &Object, wanted: impl Fn(&str) -> Option<&'a str>) -> Vec<Value> {
    let changes = webhooks(configuration).filter_map(|(position, name, policy)| {
        let wanted = wanted(name).filter(|wanted| *wanted != policy)?;
        Some([
            json!({"op": "test", "path": format!("/webhooks/{position}/name"), "value": name}),
            json!({"op": "replace", "path": format!("/webhooks/{position}/failurePolicy"), "value": wanted}),
        ])
    });
    changes.flatten().collect()
}

/// The patch that arms `configuration` again. `None` where it has these policies already.
pub fn undo(policies: &BTreeMap<String, String>, configuration: &Object) -> Option<Patch> {
    let operations = set_policies(configuration, |name| policies.get(name).map(String::as_str));
    (!operations.is_empty()).then_some(Patch::Json(operations))
}

fn assess(configuration: &Object) -> Verdict {
    let Some(was) = armed(configuration) else { return Verdict::met_once_unowned(configuration, Action::Disarmed) };
    let patch = Patch::Json(set_policies(configuration, |_| Some(IGNORE)));
    let change = Change::new(Action::Disarmed, WriteKind::Patch(patch), "is not disarmed").with_detail(was.to_string());
    Verdict::Change(
        change.if_undone(format!(
            "was armed again{}",
            by_managers(&managed_fields::writers(configuration, &["f:webhooks"]))
        )),
    )
}

struct Disarmed<'a>(Input<'a>);

impl Goal for Disarmed<'_> {
    fn assess(&self, configuration: &Object, _: Timestamp) -> Verdict {
        assess(configuration)
    }

    fn needs_body(&self) -> bool {
        true
    }

    fn act<'a>(
        &'a self,
        cluster: &'a Cluster,
        configuration: &'a Object,
        change: &'a Change,
    ) -> LocalBoxFuture<'a, Result<(), ActionError>> {
        async move {
            let Self(input) = self;
            if input.trigger.is_upgrade() {
                // With no teardown under way, the sidecar would arm it again at once.
                let until = cluster.now().checked_add(cluster.time_left()).ok();
                let hold_off = |record: &mut Record| record.shutdown_until = record.shutdown_until.max(until);
                input.store.on(cluster).update_for_install(hold_off).await?;
            }
            input.save(cluster, configuration, armed(configuration)).await?;
            change.send_unowned(cluster, configuration).await
        }
        .boxed_local()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_webhooks_that_fail_closed_are_changed() {
        for (second, expected) in [("Fail", "disarm failurePolicy of b"), ("Ignore", "met")] {
            let yaml = format!("webhooks: [{{name: a, failurePolicy: Ignore}}, {{name: b, failurePolicy: {second}}}]");
            assert_eq!(assess(&Object::example("any", &yaml)).summary(), expected);
        }
    }
}

//! A state to wait for: a default's `waitFor`, and a stage's `until`.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Filter, de::non_empty};

/// All the keys given must hold.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WaitFor {
    /// The type of an entry in `status.conditions` that has to be True.
    #[serde(deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub condition: String,
    /// Conditions on fields, as in a selector.
    #[serde(rename = "where", deserialize_with = "non_empty")]
    pub filter: Filter,
    /// Every pod of the Deployment, StatefulSet or DaemonSet is up to date and available.
    pub rolled_out: bool,
}

impl WaitFor {
    pub fn is_empty(&self) -> bool {
        self.condition.is_empty() && self.filter.is_empty() && !self.rolled_out
    }

    /// The entry of `status.conditions` that is waited for, or that explains a rollout.
    pub fn entry<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        let wanted = if self.condition.is_empty() && self.rolled_out { "Progressing" } else { &self.condition };
        let conditions = object["status"]["conditions"].as_array()?;
        conditions.iter().find(|entry| entry["type"].as_str().is_some_and(|found| found.eq_ignore_ascii_case(wanted)))
    }

    pub fn holds(&self, object: &Value) -> bool {
        // A condition that speaks of an earlier generation says nothing of the update just made.
        let current = |entry: &Value| {
            let observed = entry["observedGeneration"].as_i64().or(object["status"]["observedGeneration"].as_i64());
            observed.is_none_or(|observed| Some(observed) >= object["metadata"]["generation"].as_i64())
        };
        let is_true = |entry: &Value| entry["status"] == "True" && current(entry);
        (self.condition.is_empty() || self.entry(object).is_some_and(is_true))
            && self.filter.matches(object)
            && (!self.rolled_out || is_rolled_out(object))
    }
}

/// An item of a list does not say its kind, so this goes by the fields that each kind has.
fn is_rolled_out(workload: &Value) -> bool {
    let spec = &workload["spec"];
    let status = &workload["status"];
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let (wanted, present, updated, available) = match spec["replicas"].as_i64() {
        Some(wanted) => (wanted, count("replicas"), count("updatedReplicas"), count("availableReplicas")),
        None => {
            let wanted = count("desiredNumberScheduled");
            (wanted, wanted, count("updatedNumberScheduled"), count("numberAvailable"))
        }
    };
    let held_back = spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    status["observedGeneration"].as_i64() >= workload["metadata"]["generation"].as_i64()
        && present == wanted
        && available >= wanted
        && updated >= wanted.saturating_sub(held_back)
}

impl fmt::Display for WaitFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if self.rolled_out {
            parts.push("its rollout is complete".to_owned());
        }
        if !self.condition.is_empty() {
            parts.push(format!("its condition {} is True", self.condition));
        }
        if !self.filter.is_empty() {
            parts.push(if f.alternate() { format!("{:#}", self.filter) } else { self.filter.to_string() });
        }
        f.write_str(&parts.join(" and "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollout_is_complete_once_only_new_and_available_pods_are_left() {
        let partitioned = "replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}";
        for (spec, status, observed, expected) in [
            ("replicas: 2", "replicas: 2, updatedReplicas: 2, availableReplicas: 2", 3, true),
            ("replicas: 2", "replicas: 2, updatedReplicas: 2, availableReplicas: 2", 2, false),
            ("replicas: 2", "replicas: 3, updatedReplicas: 2, availableReplicas: 2", 3, false),
            ("replicas: 2", "replicas: 2, updatedReplicas: 1, availableReplicas: 2", 3, false),
            ("replicas: 2", "replicas: 2, updatedReplicas: 2, availableReplicas: 1", 3, false),
            (partitioned, "replicas: 2, updatedReplicas: 1, availableReplicas: 2", 3, true),
            ("a: b", "desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2", 3, true),
            ("a: b", "desiredNumberScheduled: 2, updatedNumberScheduled: 1, numberAvailable: 2", 3, false),
        ] {
            let yaml = format!(
                "{{metadata: {{generation: 3}}, spec: {{{spec}}}, status: {{observedGeneration: {observed}, {status}}}}}"
            );
            assert_eq!(is_rolled_out(&serde_saphyr::from_str(&yaml).unwrap()), expected, "{yaml}");
        }
    }
}

//! What an earlier revision left on the record that this plan no longer accounts for.

use crate::{
    cluster::Object,
    phases::Launch,
    plan::{Parent, Plan, names::SKIP_ANNOTATION},
    record::{Finalizer, Record},
};

fn names(parent: &Parent, finalizer: &Finalizer) -> bool {
    parent.select.resource == &*finalizer.resource && parent.finalizer == finalizer.name
}

fn narrows(new: &Finalizer, old: &Finalizer) -> bool {
    let covers = |new: &[String], old: &[String]| {
        new.is_empty() || (!old.is_empty() && old.iter().all(|item| new.contains(item)))
    };
    (&new.resource, &new.name) == (&old.resource, &old.name)
        && !(covers(&new.namespaces, &old.namespaces) && covers(&new.names, &old.names))
}

/// The install warns of these, since at the uninstall it would be too late to change the chart.
pub fn warnings(plan: &Plan, launch: &Launch, record: &Record, config_map: Option<&Object>) -> Vec<String> {
    let defaults = record.defaults.iter().filter(|entry| !entry.keep && entry.is_dropped(plan)).map(|entry| {
        format!(
            "{} is no longer in the plan. Teardown still deletes it, and the chart can derive the RBAC for that only \
             from the plan: put it back under `defaults` with `retired: true`, or with `keep: true` as well to leave it",
            entry.object.reference()
        )
    });
    let forgotten =
        record.finalizers.iter().filter(|old| !plan.sidecar.parents.iter().any(|parent| names(parent, old)));
    let finalizers = forgotten.map(|Finalizer { resource, name, .. }| {
        format!(
            "the plan no longer names the finalizer {name}, which it put on {resource}, so nothing will take it off: \
             put its entry back under `sidecar.parents` with `retired: true`"
        )
    });
    let narrowed = record.finalizers.iter().filter(|old| Finalizer::of(plan).any(|new| narrows(&new, old))).map(|old| {
        format!(
            "the plan now looks for {} in fewer namespaces or under fewer names, so any outside them keep the finalizer {}. \
             To release those, go back to the wider `namespaces` and `names` for one upgrade, and narrow with `where`",
            old.resource, old.name
        )
    });
    // The hooks have no right to such a Secret, and cannot see whose it is now.
    let dropped = record.certificates.iter().filter(|old| plan.certificates.iter().all(|new| new.secret != **old));
    let secrets = dropped.map(|secret| {
        format!(
            "the Secret {secret} is no longer in `certificates`, so bookend neither renews nor deletes it. \
             Delete it yourself if nothing else uses it"
        )
    });
    let skip = config_map.and_then(|config_map| {
        let skipped = config_map.annotation(SKIP_ANNOTATION)?;
        let undo = launch.command(
            "",
            "kubectl",
            &["annotate", "configmap", config_map.name(), &format!("{SKIP_ANNOTATION}-")],
        );
        Some(format!("the next teardown will skip {skipped}. If it should not, run: {}", undo.command))
    });
    defaults.chain(finalizers).chain(narrowed).chain(secrets).chain(skip).collect()
}

/// Brings the record in line with a plan that is installed and not being torn down.
pub fn settle(plan: &Plan, record: &mut Record) {
    record.teardown = None;
    record.passed = None;
    record.certificates = plan.certificates.iter().map(|entry| entry.secret.clone()).collect();
    // The plan has the last word on those that it names. A retired entry cleans up after itself, so
    // it may leave a later plan without a warning.
    record.finalizers.retain(|old| !plan.sidecar.parents.iter().any(|parent| names(parent, old)));
    record.finalizers.extend(Finalizer::of(plan));
    for entry in &mut record.defaults {
        if let Some(default) = plan.defaults.iter().find(|default| entry.stands_for(default, plan)) {
            entry.keep = default.keep;
            entry.with_contents = default.with_contents;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT: &str = "object: {resource: configmaps, namespace: ops, name: a}, kind: ConfigMap";
    const PLANNED: &str = "object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
    const FINALIZER: &str = "finalizers: [{resource: services, name: a.io/b, namespaces: [one, two]}]";

    fn parents(namespaces: &str, retired: bool) -> String {
        format!(
            "sidecar: {{parents: [{{select: {{resource: services, namespaces: [{namespaces}]}}, finalizer: a.io/b, retired: {retired}}}]}}"
        )
    }

    #[test]
    fn only_what_the_plan_no_longer_reaches_gets_a_warning() {
        for (record, plan, expected) in [
            (format!("defaults: [{{{DEFAULT}}}]"), "{}".to_owned(), Some("is no longer in the plan")),
            (format!("defaults: [{{{DEFAULT}, keep: true}}]"), "{}".to_owned(), None),
            (format!("defaults: [{{{DEFAULT}}}]"), format!("defaults: [{{{PLANNED}}}]"), None),
            (FINALIZER.to_owned(), "{}".to_owned(), Some("no longer names the finalizer")),
            (FINALIZER.to_owned(), parents("one", false), Some("in fewer namespaces")),
            (FINALIZER.to_owned(), parents("one, two, three", false), None),
            (FINALIZER.to_owned(), parents("'*'", false), None),
            ("certificates: [a]".to_owned(), "certificates: [{secret: a, service: c}]".to_owned(), None),
            (
                "certificates: [a]".to_owned(),
                "certificates: [{secret: b, service: c}]".to_owned(),
                Some("the Secret a is no"),
            ),
        ] {
            let found = warnings(
                &Plan::example(&plan),
                &Launch::example(None),
                &serde_saphyr::from_str(&record).unwrap(),
                None,
            );
            assert_eq!(found.len(), usize::from(expected.is_some()), "{record} under {plan}: {found:?}");
            assert!(found.concat().contains(expected.unwrap_or_default()), "{record} under {plan}: {found:?}");
        }
    }

    #[test]
    fn an_install_lifts_the_mark_and_takes_the_plans_word_on_its_defaults() {
        let mut record: Record = serde_saphyr::from_str(&format!("defaults: [{{{DEFAULT}}}]")).unwrap();
        record.mark_teardown(jiff::Timestamp::UNIX_EPOCH, &["guard".to_owned()].into());
        settle(&Plan::example(&format!("defaults: [{{{PLANNED}, keep: true}}]")), &mut record);
        assert!(!record.is_torn_down() && record.passed.is_none());
        assert!(record.defaults[0].keep);
    }

    #[test]
    fn a_finalizer_leaves_the_record_only_when_its_entry_is_retired() {
        for (plan, expected) in
            [("{}".to_owned(), vec!["one two"]), (parents("one", false), vec!["one"]), (parents("one", true), vec![])]
        {
            let mut record: Record = serde_saphyr::from_str(FINALIZER).unwrap();
            settle(&Plan::example(&plan), &mut record);
            assert_eq!(Vec::from_iter(record.finalizers.iter().map(|it| it.namespaces.join(" "))), expected, "{plan}");
        }
    }
}

//! The values of bookend's chart that follow from the host chart, besides the plan.

use std::{cmp::Reverse, collections::BTreeMap};

use super::text::Setting;
use crate::{
    attribution::operator::survey::Survey,
    helm::release::{Release, Template},
    plan_writer::scalar,
};

/// Each key of `inherit` for a pod, with the names that charts give that value.
const OF_A_POD: [(&str, &[&str]); 3] = [
    ("tolerations", &["tolerations"]),
    ("nodeSelector", &["nodeSelector"]),
    ("imagePullSecrets", &["imagePullSecrets", "pullSecrets"]),
];
const RBAC_SWITCHES: [&str; 3] = ["rbac.create", "rbac.enabled", "rbacEnable"];

/// The paths of the values that `template` reads, where they end in one of `names`.
fn paths<'t>(template: &'t Template, names: &[&str]) -> impl Iterator<Item = &'t str> {
    let is_in_a_path = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '_';
    let paths = template.text.split(".Values.").skip(1).filter_map(move |rest| rest.split(|c| !is_in_a_path(c)).next());
    paths.filter(move |path| {
        names.iter().filter_map(|name| path.strip_suffix(name)).any(|rest| rest.is_empty() || rest.ends_with('.'))
    })
}

/// The values that the operator's own template reads, or else the chart-wide ones that a helper does.
fn for_the_pod<'r>(release: &'r Release, own: Option<&'r Template>, names: &[&'r str]) -> Vec<&'r str> {
    let mut found: Vec<_> = own.into_iter().flat_map(|template| paths(template, names)).collect();
    if found.is_empty() {
        let all = release.templates.values().flat_map(|template| paths(template, names));
        found.extend(all.filter(|path| names.contains(&path.strip_prefix("global.").unwrap_or(path))));
    }
    // Helm does not store a library chart's helpers, and a path with no value does no harm.
    if found.is_empty() && release.has_subcharts {
        found.extend(names.first());
    }
    // bookend's chart reads this one by itself.
    found.retain(|path| *path != "global.imagePullSecrets");
    found.sort_by_key(|path| (path.starts_with("global."), Reverse(path.matches('.').count()), *path));
    found.dedup();
    found
}

/// The value that switches most of the chart's roles off.
fn rbac_switch(release: &Release) -> Option<&str> {
    let mut counts = BTreeMap::<_, usize>::new();
    for template in release.templates.values().filter(|it| it.rendered.iter().any(|it| it.kind.ends_with("Role"))) {
        paths(template, &RBAC_SWITCHES).for_each(|path| *counts.entry(path).or_default() += 1);
    }
    counts.into_iter().max_by_key(|(path, count)| (*count, Reverse(path.len()))).map(|(path, _)| path)
}

fn inherit(release: &Release, own: Option<&Template>) -> Option<Setting> {
    let of_a_pod = OF_A_POD.map(|(key, names)| (key, for_the_pod(release, own, names)));
    let all = of_a_pod.into_iter().chain([("createRbac", Vec::from_iter(rbac_switch(release)))]);
    let line = |(key, paths): (&str, Vec<&str>)| {
        format!("  {key}: [{}]\n", Vec::from_iter(paths.into_iter().map(scalar)).join(", "))
    };
    let lines: String = all.filter(|(_, paths)| !paths.is_empty()).map(line).collect();
    let text = format!("inherit:  # The Jobs follow these values of this chart.\n{lines}");
    (!lines.is_empty()).then_some(Setting { key: "inherit", text })
}

pub fn of(survey: &Survey) -> Vec<Setting> {
    let release = &survey.release;
    let workload = survey.operator.main().and_then(|main| release.entry_for(main.object()));
    let own = release.templates.values().find(|it| workload.is_some_and(|workload| it.rendered.contains(workload)));
    let weight = release.pre_delete_weight.filter(|weight| *weight >= 1).map(|weight| Setting {
        key: "teardown",
        text: format!(
            "teardown: {{weight: {}}}  # After the chart's own pre-delete hooks.\n",
            weight.saturating_add(1)
        ),
    });
    inherit(release, own).into_iter().chain(weight).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::release::Shipped;

    #[test]
    fn the_jobs_follow_the_values_that_the_operators_own_pod_and_the_roles_read() {
        let template = |kind: &str, text: &str| {
            let object = Shipped { group: "".into(), kind: kind.into(), name: "a".into(), namespace: "".into() };
            (kind.to_owned(), Template { text: text.into(), rendered: vec![object] })
        };
        let templates = [
            template(
                "Deployment",
                "{{ default .Values.global.tolerations $.Values.op.tolerations .Values.a_tolerations .Values.tolerations}} {{ .Values.nonodeSelector }}",
            ),
            template("DaemonSet", "{{ .Values.agent.nodeSelector }} {{ .Values.agent.rbac.create }}"),
            template("helpers", "{{ .Values.imagePullSecrets }} {{ .Values.global.imagePullSecrets }}"),
            template("ClusterRole", "{{- if and .Values.rbac.create .Values.rbac.createMore }}"),
        ];
        let release = Release { templates: templates.into(), ..Release::default() };
        let text = inherit(&release, release.templates.get("Deployment")).unwrap().text;
        let expected = [
            "  tolerations: [op.tolerations, tolerations, global.tolerations]",
            "  imagePullSecrets: [imagePullSecrets]",
            "  createRbac: [rbac.create]",
        ];
        assert_eq!(Vec::from_iter(text.lines().skip(1)), expected);
        assert!(inherit(&Release::default(), None).is_none());
    }
}

//! Whether a controller that runs Helm uninstalls a release only to install it again. All of it is pure.

use super::proof::Proof;
use crate::{cluster::Object, plan::installers::FLUX};

/// The namespace and the name of the `HelmRelease` that has installed `object`.
pub fn helm_release(object: &Object) -> Option<(&str, &str)> {
    object.label("helm.toolkit.fluxcd.io/namespace").zip(object.label("helm.toolkit.fluxcd.io/name"))
}

/// Flux uninstalls to remediate, and when a release is renamed. While it is suspended, a person may mean it.
pub fn by_helm_release(helm_release: &Object, creator: &str) -> Proof {
    let is_by_hand = creator != FLUX && helm_release.value["spec"]["suspend"] == true;
    if is_by_hand { Proof::Uninstall } else { unless_deleted(helm_release) }
}

/// What those of k3s's `HelmCharts` of the release's name show that install into `namespace`.
pub fn by_helm_charts(charts: &[Object], namespace: &str) -> Proof {
    let is_ours = |chart: &&Object| {
        let target = chart.value["spec"]["targetNamespace"].as_str().filter(|target| !target.is_empty());
        target.or(chart.namespace()) == Some(namespace)
    };
    charts.iter().filter(is_ours).min_by_key(|chart| chart.is_deleting()).map_or(Proof::Uninstall, unless_deleted)
}

fn unless_deleted(source: &Object) -> Proof {
    if source.is_deleting() {
        Proof::Uninstall
    } else {
        Proof::Stays(format!("{} is not being deleted", source.reference()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helm_release_that_is_not_deleted_stays_unless_a_person_has_taken_over() {
        for (yaml, creator, is_uninstall) in [
            ("metadata: {deletionTimestamp: x}", FLUX, true),
            ("metadata: {}", FLUX, false),
            ("metadata: {}", "helm", false),
            ("spec: {suspend: true}", FLUX, false),
            ("spec: {suspend: true}", "helm", true),
        ] {
            let proof = by_helm_release(&Object::example("any", yaml), creator);
            assert_eq!(proof == Proof::Uninstall, is_uninstall, "{yaml} {creator}");
        }
    }

    #[test]
    fn only_a_helm_chart_of_the_same_target_counts() {
        for (yaml, is_uninstall) in [
            ("{metadata: {namespace: kube-system}, spec: {targetNamespace: a}}", false),
            ("{metadata: {namespace: a}, spec: {targetNamespace: ''}}", false),
            ("{metadata: {namespace: a}, spec: {targetNamespace: b}}", true),
            ("{metadata: {namespace: a, deletionTimestamp: x}}", true),
        ] {
            assert_eq!(
                by_helm_charts(&[Object::example("any", yaml)], "a") == Proof::Uninstall,
                is_uninstall,
                "{yaml}"
            );
        }
    }
}

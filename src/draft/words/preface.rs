//! What the reader of a draft has to know that the plan itself does not say.

use crate::{
    attribution::operator::survey::Survey,
    draft::{finalizers::Finalizers, names::Namer},
    helm::release::Source,
    report::{Unseen, words},
};

pub const LEGENDS: &str = "The plan is a template, so that it suits every release. In this one:";
/// Other controllers' finalizers get a paragraph each up to this many.
const FINALIZERS_NAMED: usize = 10;

/// Says how the chart would destroy users' objects, and how to stop that.
pub fn warnings(survey: &Survey, namer: &Namer) -> Vec<String> {
    let mut warnings = Vec::new();
    let crds = survey.kinds.crds.iter().filter(|crd| crd.may_be_deleted);
    let crds: Vec<_> = crds.map(|crd| &crd.resource).collect();
    if !crds.is_empty() {
        warnings.push(format!(
            "`helm uninstall` deletes the CRDs in this chart's templates ({}), and every user's object with \
             them. So this plan refuses to uninstall while there are any. To keep the CRDs and the objects instead, \
             add the annotation `helm.sh/resource-policy: keep` to each CRD's template, run `helm upgrade`, and draft \
             again.",
            words::few(crds)
        ));
    }
    let namespaces: Vec<_> = namer.deleted_namespaces().into_iter().map(|(name, _)| name).collect();
    if !namespaces.is_empty() {
        warnings.push(format!(
            "`helm uninstall` deletes the namespace {} with all that users have put in it. So this plan \
             refuses to uninstall while it has claims, Secrets, ConfigMaps or custom objects that may hold \
             data. To keep it and all else in it, add the annotation `helm.sh/resource-policy: keep` to its template.",
            words::few(namespaces)
        ));
    }
    warnings
}

pub fn paragraphs(
    survey: &Survey,
    finalizers: &Finalizers,
    namer: &Namer,
    warnings: &[String],
    unseen: &[Unseen],
) -> Vec<String> {
    let Survey { release, before, kinds, operator, .. } = survey;
    let mut paragraphs: Vec<_> = warnings.iter().map(|warning| format!("WARNING: {warning}")).collect();
    paragraphs.push(format!(
        "Drafted from the release {} in {}. Read it before you use it. A comment that begins with UNSURE is a \
         proposal, which does nothing until you uncomment it.",
        release.name, release.namespace
    ));
    let kept = kinds.crds.iter().filter(|crd| crd.source.is_some_and(|source| source != Source::Template));
    let kept: Vec<_> = kept.map(|crd| &crd.resource).collect();
    if !kept.is_empty() {
        paragraphs.push(format!("These CRDs stay after an uninstall, with users' objects: {}.", words::few(kept)));
    }
    if before.is_none() {
        paragraphs.push(
            "Without --since, little can be proven to be the operator's, and its keys on nodes cannot be found. Take a \
             `bookend snapshot` before the install, and draft from that."
                .into(),
        );
    } else if namer.is_ambiguous(&release.name) {
        paragraphs.push(format!(
            "A name with `{}` in it may be a constant or follow the release, so the plan may list both. A release with \
             a name of its own gives a shorter plan.",
            release.name
        ));
    }
    if let Some(weight @ 1..) = release.pre_delete_weight {
        paragraphs.push(format!(
            "The chart has a pre-delete hook of weight {weight}, which may run after this plan has stopped the operator. \
             Remove the hook if the plan does its work, or set `bookend.teardown.weight` above that."
        ));
    }
    let is_unused = |resource| survey.usage(resource).is_none_or(|usage| usage.names.is_empty());
    let writable = survey.own_crds().map(|crd| &crd.resource).filter(|it| operator.rights.may_change_some(it));
    let unused: Vec<_> = writable.filter(|resource| is_unused(resource)).collect();
    if !unused.is_empty() {
        paragraphs.push(format!(
            "There are no objects of {}. If the operator gives them a finalizer under another domain, or makes \
             something for them, this plan misses it. Create one of each and draft again.",
            words::few(unused)
        ));
    }
    for (name, managers) in finalizers.others.iter().take(FINALIZERS_NAMED) {
        let by = if managers.is_empty() { String::new() } else { format!(" (set by {})", words::few(managers)) };
        paragraphs.push(format!(
            "The finalizer {name}{by} looks like another controller's, and is left alone. If it is the operator's, add \
             it to `finalizers`."
        ));
    }
    if finalizers.others.len() > FINALIZERS_NAMED {
        paragraphs.push(format!(
            "{} more finalizers are left alone for the same reason.",
            finalizers.others.len() - FINALIZERS_NAMED
        ));
    }
    if release.unread > 0 {
        let unread = words::counted(release.unread, "document");
        paragraphs.push(format!("INCOMPLETE: could not parse {unread} of the release."));
    }
    paragraphs.extend(unseen.iter().map(|unseen| format!("INCOMPLETE: {}.", unseen.message)));
    paragraphs
}

//! What the reader of a draft has to know that the plan itself does not say.

use std::collections::BTreeSet;

use crate::{
    attribution::operator::survey::Survey,
    draft::{finalizers::Finalizers, names::Namer},
    helm::release::Release,
    plan::{Resource, known},
    report::{ObjectRef, Unseen, words},
};

pub const LEGENDS: &str = "The plan is a template, so that it suits every release. In this one:";
/// Other controllers' finalizers get a paragraph each up to this many.
const FINALIZERS_NAMED: usize = 10;
const PATTERNS_NAMED: usize = 20;

/// Says how the chart would destroy users' objects, and how to stop that.
pub fn warnings(survey: &Survey, namer: &Namer) -> Vec<String> {
    let mut warnings = Vec::new();
    let crds = survey.kinds.crds.iter().filter(|crd| crd.may_be_deleted);
    let crds: Vec<_> = crds.map(|crd| &crd.resource).collect();
    if !crds.is_empty() {
        warnings.push(format!(
            "`helm uninstall` deletes the CRDs in this chart's templates ({}), and every user's object with \
             them. So this plan refuses to uninstall while there are any. To keep the CRDs and the objects instead, \
             give each CRD's template the annotation `helm.sh/resource-policy: keep`, and draft again. With --write \
             --yes, the draft makes that edit wherever the template's layout allows.",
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

/// Names the chart's own Jobs and pods that run at an uninstall.
pub fn delete_hooks(release: &Release) -> Option<String> {
    let at = |event: &str, when: &str| {
        let hooks = release.hooks.iter().filter(|hook| {
            ["Job", "Pod"].contains(&&*hook.kind)
                && hook.events.iter().flatten().any(|it| it == event)
                && release.teardown_hooks.iter().all(|ours| ours.name != hook.name)
        });
        let names: Vec<_> = hooks.map(|hook| hook.name.replace(&format!("{}-", release.name), "")).collect();
        (!names.is_empty()).then(|| format!("{} {when} this plan", names.join(", ")))
    };
    let hooks: Vec<_> = [at("pre-delete", "before"), at("post-delete", "after")].into_iter().flatten().collect();
    (!hooks.is_empty()).then(|| {
        format!(
            "The chart's own delete hooks still run: {}. Remove any whose work the plan does.",
            hooks.join(", and ")
        )
    })
}

/// Names what stays and no selector can name, as patterns for `verify`.
fn left_for_users(namer: &Namer, local: &BTreeSet<ObjectRef>) -> Option<String> {
    let pattern = |ObjectRef { resource, name, .. }: &ObjectRef| {
        let name = namer.locals.loose_glob(name).unwrap_or_else(|| name.clone());
        (*resource != known::SECRETS, format!("{resource}/{name}"))
    };
    let patterns: BTreeSet<_> = local.iter().map(pattern).collect();
    let listed: Vec<_> = patterns.iter().take(PATTERNS_NAMED).map(|(_, pattern)| pattern.as_str()).collect();
    let more = if patterns.len() > listed.len() { ", and more" } else { "" };
    (!listed.is_empty()).then(|| {
        format!(
            "These stay, since they are in users' namespaces or named after their objects. `test` and `verify` report \
             them until you accept them with --ignore-file: {}{more}.",
            listed.join(", ")
        )
    })
}

pub fn paragraphs(
    survey: &Survey,
    finalizers: &Finalizers,
    namer: &Namer,
    warnings: &[String],
    local: &BTreeSet<ObjectRef>,
    unseen: &[Unseen],
) -> Vec<String> {
    let Survey { release, before, .. } = survey;
    let mut paragraphs: Vec<_> = warnings.iter().map(|warning| format!("WARNING: {warning}")).collect();
    paragraphs
        .push("Read this draft before you use it. What is marked UNSURE does nothing until you uncomment it.".into());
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
    paragraphs.extend(delete_hooks(release));
    paragraphs.extend(left_for_users(namer, local));
    let unused: Vec<_> = survey.unused_kinds().map(Resource::plural).collect();
    if !unused.is_empty() {
        paragraphs.push(format!(
            "There was no object of {}, so this plan misses whatever the operator makes for one.",
            words::few(unused)
        ));
    }
    if !finalizers.local.is_empty() {
        paragraphs.push(format!(
            "WARNING: the finalizer {} is named after an object of this cluster, and no pattern can stand for it. Other \
             users' objects will keep theirs, until the operator puts it under a domain, as in acme.io/NAME.",
            words::few(&finalizers.local)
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

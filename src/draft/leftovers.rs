//! Signs that the operator made an object which nothing will remove. None is proof, so what they
//! point at is only ever proposed in a comment. All of it is pure.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    kinds::{Crd, is_in_domain},
    operator::Operator,
    rights::CREATE,
};
use crate::{
    cluster::Object,
    inspect::{
        managers::{authors, is_distinctive, is_user_tool},
        plan_writer::{Entry, Pick},
        reader::{API_SERVICES, text},
        release::{Release, Source},
        words,
    },
    plan::{Resource, known, names},
};

const INSTANCE: &str = "app.kubernetes.io/instance";
const NAMED: usize = 10;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    resource: Resource,
    authors: Vec<String>,
    signs: Vec<String>,
    /// Whether a field manager with a common name is sign enough.
    is_own_kind: bool,
}

/// `None` for what is a user's, another release's, or looked after by Helm or the garbage collector.
pub fn candidate(object: &Object, release: &Release, operator: &Operator, crds: &[Crd]) -> Option<GroupKey> {
    let resource = &object.api.resource;
    // Registrations are judged by the Service that they call, and containers hold users' objects.
    let is_judged_elsewhere = [&known::WEBHOOK_CONFIGURATIONS[..], &[API_SERVICES], &known::CONTAINERS].concat();
    if resource.is_one_of(&is_judged_elsewhere)
        || release.is_anothers(object)
        || object.label(names::PLAN_LABEL).is_some()
    {
        return None;
    }
    let is_own_kind = crds.iter().any(|crd| crd.resource == *resource);
    let group = |authors, signs| Some(GroupKey { resource: resource.clone(), authors, signs, is_own_kind });
    match release.source_of(object) {
        Some(Source::Hook) => {
            return group(Vec::new(), vec!["a hook of the chart, which Helm does not remove".into()]);
        }
        Some(_) => return None,
        None => {}
    }
    let workloads = || operator.workloads.iter().map(|workload| &workload.object);
    // The garbage collector does not follow a cluster-scoped object to an owner in a namespace.
    let is_workload = |owner: &serde_json::Value| {
        workloads().any(|it| owner["name"] == *it.name && Resource::guess("apps", text(&owner["kind"])) == it.resource)
    };
    let is_stranded = object.namespace().is_none() && object.owners().any(is_workload);
    let authors = authors(object);
    if (object.owners().next().is_some() && !is_stranded)
        || authors.is_empty()
        || authors.iter().any(|author| is_user_tool(author))
        || object.label(INSTANCE).is_some_and(|instance| instance != release.name)
        || !operator.rights.allows(CREATE, resource, object.namespace())
    {
        return None;
    }

    let labels = || object.metadata()["labels"].as_object().into_iter().flatten();
    let marks = labels().filter(|(key, value)| {
        *key == INSTANCE || is_in_domain(key, crds) || workloads().any(|workload| **value == *workload.name)
    });
    let mut signs: Vec<_> = marks.map(|(key, _)| format!("labelled {key}")).collect();
    let holder = text(&object.value["spec"]["holderIdentity"]);
    let is_held = workloads().any(|it| it.namespace.as_deref() == object.namespace() && holder.starts_with(&it.name));
    let others = [
        (is_stranded, "owned by the operator's workload, but out of the garbage collector's reach"),
        (is_held, "held by a pod of the operator"),
        (operator.rights.names(object), "named in the operator's RBAC"),
        (workloads().any(|it| object.name().starts_with(&it.name)), "named after the operator"),
    ];
    signs.extend(others.into_iter().filter(|(holds, _)| *holds).map(|(_, sign)| sign.to_owned()));
    group(authors, signs)
}

/// Like objects, of which a few are known by name.
#[derive(Default)]
pub struct Candidates {
    count: usize,
    sample: Vec<(Option<String>, String)>,
}

impl Candidates {
    pub fn add(&mut self, object: &Object) {
        self.merge(Self { count: 1, sample: vec![(object.namespace().map(str::to_owned), object.name().to_owned())] });
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sample.extend(other.sample);
        self.sample.truncate(NAMED);
    }

    /// Nothing, unless there is evidence. `managers` are those that the operator writes as.
    pub fn proposals(&self, group: &GroupKey, managers: &BTreeSet<&str>) -> Vec<Entry> {
        let GroupKey { resource, authors, signs, is_own_kind } = group;
        let is_its_work = !authors.is_empty() && authors.iter().all(|author| managers.contains(&**author));
        if signs.is_empty() && !(is_its_work && (*is_own_kind || authors.iter().all(|author| is_distinctive(author)))) {
            return Vec::new();
        }
        let written = (!authors.is_empty()).then(|| {
            let like = if is_its_work { ", as the operator writes" } else { "" };
            format!(
                "written only by field manager {}{like}; has no owner that would take it along",
                words::few(authors)
            )
        });
        let evidence: Vec<_> = signs.iter().cloned().chain(written).collect();
        let more = match self.count - self.sample.len() {
            0 => String::new(),
            more => format!(" There are {more} more like these."),
        };
        let mut note = format!("UNSURE: {}.{more}", evidence.join("; "));
        let mut names = BTreeMap::<_, Vec<_>>::new();
        self.sample
            .iter()
            .for_each(|(namespace, name)| names.entry(namespace.as_deref()).or_default().push(name.clone()));
        let entry =
            |(namespace, names)| Entry::unsure(std::mem::take(&mut note), Pick::named(resource, namespace, names));
        names.into_iter().map(entry).collect()
    }
}

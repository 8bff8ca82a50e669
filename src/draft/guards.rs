//! The guards that keep Helm from deleting users' objects along with the chart's CRDs and namespaces.

use std::collections::BTreeMap;

use super::{
    census::Tally,
    evidence::Evidence,
    kinds::Crd,
    names::Namer,
    sharing::{RELEASE_NAME, RELEASE_NAMESPACE, not_owned_within},
};
use crate::{
    attribution::domains::is_reserved,
    cluster::Object,
    inventory::reader::{items, text},
    plan::{Resource, Scope, known},
    plan_writer::{Entry, Pick, list, scalar},
    report::words,
};

const MESSAGE: &str = "If this release installed their CRD, Helm deletes them with it, so back them up and delete them first. \
                       If it did not, skip the guards.";
const NAMESPACE_MESSAGE: &str = "If this release installed their namespace, Helm deletes them with it, so move or delete \
                                 them first. If it did not, skip the guards.";
/// With more objects than this, the operator makes them for users, and no exception is proposed.
const PROPOSED: usize = 2;
/// The field managers of the commonest tools with which people create objects.
const USER_TOOLS: [&str; 13] = [
    "kubectl*",
    "oc",
    "helm*",
    "argocd*",
    "kustomize*",
    "kapp*",
    "?erraform*",
    "HashiCorp",
    "pulumi*",
    "velero*",
    "Mozilla*",
    "dashboard*",
    "OpenAPI-Generator*",
];
const WRITERS: &str = "metadata.managedFields[*].manager";

/// A selector for every object of one kind, or of all the kinds of a group.
fn everywhere(resource: &Resource, scope: Scope) -> Pick {
    Pick::all(resource, scope, vec!["*".into()])
}

pub fn whole_group(group: &str) -> Pick {
    everywhere(&Resource::new("*", group), Scope::Namespaced)
}

/// Narrows `pick` to what Helm does not delete itself: what is not this release's, and what it is told to keep.
fn left_by_helm(pick: Pick, namer: &Namer) -> Vec<Pick> {
    vec![
        pick.clone().with(RELEASE_NAME, format!("{{not: {}}}", namer.release_name())),
        pick.clone().with(RELEASE_NAMESPACE, format!("{{not: [{}, null]}}", namer.release_namespace())),
        pick.with("metadata.annotations['helm.sh/resource-policy']", "keep"),
    ]
}

/// The field manager of each of the object's writes, in the API server's order.
fn writers(object: &Object) -> Vec<&str> {
    items(&object.metadata()["managedFields"]).iter().map(|entry| text(&entry["manager"])).collect()
}

/// The objects that only the operator has written, in its own namespace or in none.
fn operators_objects<'t>(evidence: &Evidence, namer: &Namer, tally: &'t Tally) -> Vec<&'t Object> {
    let is_operators = |object: &&Object| {
        let writers = writers(object);
        !writers.is_empty()
            && writers.iter().all(|writer| evidence.identity.managers.contains(*writer))
            && object.namespace().is_none_or(|namespace| namer.is_home(namespace))
    };
    tally.strays.iter().filter(is_operators).collect()
}

/// Whether the object cannot have been made for a user: the chart knew its name before there was one.
fn is_proven_default(evidence: &Evidence, object: &Object) -> bool {
    evidence.is_new(object) && evidence.operator.rights.names(object)
}

/// Narrows `pick` to all but `defaults`, for as long as nobody but the operator has written to those.
fn all_but(pick: &Pick, defaults: &[&Object], evidence: &Evidence, namer: &Namer) -> Vec<Pick> {
    let names: Vec<_> = defaults.iter().flat_map(|object| namer.of(&object.reference())).collect();
    let names = names.join(", ");
    let mut picks = vec![pick.clone().with("metadata.name", format!("{{not: [{names}]}}"))];
    // A user may have one of the same name in another namespace.
    if let Some(home) = defaults.iter().find_map(|object| namer.namespace(object.namespace()?)) {
        picks.push(pick.clone().with("metadata.namespace", format!("{{not: [{home}]}}")));
    }
    // A condition can ask for a stranger among the writers only position by position.
    let named = pick.clone().with("metadata.name", format!("[{names}]"));
    let managers: Vec<_> = evidence.identity.managers.iter().map(|manager| scalar(manager)).collect();
    let writes = defaults.iter().map(|object| writers(object).len()).max().unwrap_or(0);
    for at in 0..writes {
        let is_stranger = format!("{{not: [{}, null]}}", managers.join(", "));
        picks.push(named.clone().with(format!("metadata.managedFields[{at}].manager"), is_stranger));
    }
    picks.push(named.with(format!("metadata.managedFields[{writes}]"), "{not: null}"));
    picks
}

/// Entries for `picks`, of which the first has the note.
fn noted(entry: fn(String, Pick) -> Entry, mut note: String, picks: Vec<Pick>) -> Vec<Entry> {
    picks.into_iter().map(|pick| entry(std::mem::take(&mut note), pick)).collect()
}

/// The guards for those objects of `crd` that `pick` selects, and that are not proven to be nobody's data.
///
/// That the operator wrote an object is no such proof, nor is an owner: either may stand for a user's volume.
fn users_objects(evidence: &Evidence, namer: &Namer, crd: &Crd, pick: Pick) -> Vec<Entry> {
    let Some(tally) = evidence.tally(&crd.resource) else { return vec![Entry::sure("", pick)] };
    let guards = |pick: Pick, defaults: &[&Object]| {
        let picks = if defaults.is_empty() { vec![pick] } else { all_but(&pick, defaults, evidence, namer) };
        if tally.chart_objects.is_empty() {
            return picks;
        }
        picks.into_iter().flat_map(|pick| left_by_helm(pick, namer)).collect()
    };
    let operators = operators_objects(evidence, namer, tally);
    let proven: Vec<_> = operators.iter().copied().filter(|object| is_proven_default(evidence, object)).collect();
    let note = match (tally.chart_objects.is_empty(), proven.is_empty()) {
        (true, true) => "",
        (false, true) => "All but this release's own.",
        (true, false) => "All but the default that the operator's RBAC names, unless someone else has written to it.",
        (false, false) => "All but this release's own, and the default that the operator's RBAC names.",
    };
    let mut entries = noted(Entry::sure, note.to_owned(), guards(pick.clone(), &proven));

    // The operator may make these again, and a guard that takes them then never passes.
    let (mut doubts, mut narrower, mut defaults) = (Vec::new(), pick, &proven);
    if operators.len() > proven.len() && operators.len() <= PROPOSED {
        doubts.push(words::few(operators.iter().map(|object| object.name())));
        defaults = &operators;
    }
    let authors = &tally.authors_of_dependents;
    if !authors.is_empty() && authors.iter().all(|author| evidence.identity.may_write_as(author)) {
        doubts.push("those that have an owner".to_owned());
        // Under an owner of any other group, it may be what a user asked another controller for.
        narrower = not_owned_within(narrower, evidence.identity.groups.union(&tally.groups_of_owners));
    }
    if !doubts.is_empty() {
        let note = format!(
            "UNSURE: the operator made {}, but may have done so for a user, so the guard takes them too. If they \
             hold nobody's data, use the following in place of the guards for {} above.",
            doubts.join(" and "),
            crd.resource
        );
        entries.extend(noted(Entry::unsure, note, guards(narrower, defaults)));
    }
    entries
}

/// The guards for what Helm would delete with the namespaces among the chart's templates.
fn namespace_guards(evidence: &Evidence, namer: &Namer) -> Vec<Entry> {
    let namespaces: Vec<_> = namer.deleted_namespaces().into_iter().map(|(_, yaml)| yaml).collect();
    if namespaces.is_empty() {
        return Vec::new();
    }
    let within =
        |resource: &Resource| Pick { namespaces: namespaces.clone(), ..everywhere(resource, Scope::Namespaced) };
    let unless_helms = |picks: Vec<Pick>| picks.into_iter().flat_map(|pick| left_by_helm(pick, namer)).collect();
    // Helm's record of a release, and a hook, have no annotation that names the release.
    let of = |resource| {
        let pick = within(&Resource::known(resource)).with("metadata.annotations['helm.sh/hook']", "null");
        pick.with("metadata.labels.owner", "{not: helm}")
    };
    let by_users = |resource| of(resource).with(WRITERS, format!("{{like: {}}}", list(USER_TOOLS)));
    let users = vec![within(&Resource::known(known::CLAIMS)), by_users(known::SECRETS), by_users(known::CONFIG_MAPS)];
    let note = "Helm deletes the chart's namespace, with the claims and with users' objects in it.";
    let mut entries = noted(Entry::sure, note.to_owned(), unless_helms(users));

    let unowned = |resource| of(resource).with("metadata.ownerReferences", "null");
    let mut programs = vec![unowned(known::SECRETS).with("type", "Opaque")];
    if !evidence.identity.managers.is_empty() {
        let operators = unowned(known::CONFIG_MAPS).with(WRITERS, list(&evidence.identity.managers));
        programs.push(operators.with("data", "{not: null}"));
    }
    let note = "What a program keeps there may be the key to a user's volume, or the record of where that is.";
    entries.extend(noted(Entry::sure, note.to_owned(), unless_helms(programs)));
    let staying = evidence.kinds.crds.iter().filter(|crd| !crd.may_be_deleted);
    for crd in staying.filter(|crd| crd.scope == Scope::Namespaced) {
        entries.extend(users_objects(evidence, namer, crd, within(&crd.resource)));
    }
    for entry in &mut entries {
        entry.pick.message = Some(NAMESPACE_MESSAGE.into());
    }
    entries
}

pub fn guards(evidence: &Evidence, namer: &Namer) -> Vec<Entry> {
    [crd_guards(evidence, namer), namespace_guards(evidence, namer)].concat()
}

/// The guards for what Helm would delete with the CRDs among the chart's templates.
fn crd_guards(evidence: &Evidence, namer: &Namer) -> Vec<Entry> {
    let mut by_group = BTreeMap::<_, Vec<_>>::new();
    for crd in evidence.kinds.crds.iter().filter(|crd| crd.may_be_deleted) {
        by_group.entry(crd.resource.group()).or_default().push(crd);
    }
    let of_group = |(group, crds): (&str, Vec<&Crd>)| {
        let of_kind = |crd: &&Crd| users_objects(evidence, namer, crd, everywhere(&crd.resource, crd.scope));
        let entries: Vec<_> = crds.iter().flat_map(of_kind).collect();
        let is_plain = entries.iter().all(|entry| entry.pick.filter.is_empty());
        if is_plain && !is_reserved(group) && evidence.kinds.fill_a_group(&crds) {
            vec![Entry::sure("", whole_group(group))]
        } else {
            entries
        }
    };
    let mut entries: Vec<_> = by_group.into_iter().flat_map(of_group).collect();
    // A YAML anchor keeps a chart with forty CRDs from repeating the sentence forty times.
    let mut is_anchored = false;
    let is_lone = entries.iter().filter(|entry| entry.sure).count() == 1;
    for entry in &mut entries {
        if is_lone || !entry.sure {
            entry.pick.message = Some(MESSAGE.into());
        } else {
            entry.pick.shared_message = Some((!is_anchored).then_some(MESSAGE));
            is_anchored = true;
        }
    }
    entries
}

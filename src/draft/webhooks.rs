//! The stages for the webhook configurations and APIServices that call the release.

use super::{
    evidence::Evidence,
    names::Namer,
    proof::Judge,
    registrations::{Owner, Registration},
    sharing::{Sharing, unless_anothers},
};
use crate::{
    helm::release::Source,
    inventory::reader::API_SERVICES,
    plan::{Resource, Scope, Verb},
    plan_writer::{Entry, Pick, Stage, list, scalar},
    report::{ObjectRef, words},
};

/// Selects a registration only while it calls this release, since a second one may use the same name.
fn pick(judge: &Judge, namer: &Namer, registration: &Registration) -> Pick {
    let Evidence { release, census, identity, .. } = judge.evidence;
    let Registration { object, service, .. } = registration;
    let mut pick = Pick { names: namer.of(object), ..Pick::all(&object.resource, Scope::Cluster, Vec::new()) };
    let path = if object.resource == API_SERVICES { "spec.service" } else { "webhooks[*].clientConfig.service" };
    let namespace = service.namespace.as_deref().unwrap_or_default();
    pick = pick.with(format!("{path}.namespace"), namer.namespace(namespace).unwrap_or_else(|| scalar(namespace)));
    if registration.owner == Owner::Chart(Source::Template) {
        return unless_anothers(pick, namer);
    }
    let service = ObjectRef {
        resource: Resource::known("services"),
        namespace: service.namespace.clone(),
        name: service.name.clone(),
    };
    let Some(name) = release.find(&service).and_then(|it| namer.of_shipped(it)) else { return pick };
    pick = pick.with(format!("{path}.name"), name);

    // Some operators register further webhooks as users create policies. Their label finds those too.
    let stray = census.strays(object.resource.as_str()).iter().find(|it| it.name() == object.name);
    let mark =
        stray.and_then(|it| judge.marks(it).into_iter().find(|mark| mark.field == "labels" && mark.value.is_none()));
    let managers: Vec<_> = registration.authors.iter().filter(|author| identity.may_write_as(author)).collect();
    match mark.filter(|_| registration.owner == Owner::Operator && !managers.is_empty()) {
        Some(mark) => Pick { names: Vec::new(), ..pick }
            .with(format!("metadata.labels['{}']", mark.key), "{not: null}")
            .with("metadata.managedFields[*].manager", list(managers)),
        None => pick,
    }
}

pub fn disarm(judge: &Judge, namer: &Namer) -> Stage {
    let mut entries = Vec::new();
    for registration in judge.evidence.registrations.iter().filter(|it| it.object.resource != API_SERVICES) {
        let pick = pick(judge, namer, registration);
        let entry = match registration.is_shared {
            false => Entry::sure("", pick),
            true => Entry::unsure("UNSURE: it calls the release, but has others' webhooks too.", pick),
        };
        entries.extend((!entries.contains(&entry)).then_some(entry));
    }
    let note = "These webhooks call the operator, and would fail the writes that follow.";
    Stage::new("webhooks", Verb::Disarm, note, entries)
}

/// An uninstall often follows a failure, when the webhooks are already dead and would block `stage`.
///
/// One that is alive can still deny. It is optional because a running operator may undo it.
pub fn disarm_ahead_of(stage: &Stage, disarm: &Stage) -> Stage {
    let entries = disarm.entries.iter().filter(|entry| entry.sure && !stage.entries.is_empty());
    let note = "If the operator is already down, its webhooks would fail the next stage.";
    Stage::new("dead-webhooks", Verb::Disarm, note, entries.cloned().collect()).set("optional: true\ntimeout: 10s")
}

/// The registrations to delete. One that calls only a Service which is going can serve nobody afterwards.
pub fn leftovers(judge: &Judge, namer: &Namer) -> Vec<(Sharing, Entry)> {
    let entry = |it: &Registration| {
        let pick = pick(judge, namer, it);
        let is_exact = pick.filter.iter().any(|(path, _)| path.ends_with("service.name"));
        let sharing = if is_exact { Sharing::Nobody } else { Sharing::Namespace };
        Some(match it.owner {
            Owner::Chart(Source::Template | Source::Kept) => return None,
            Owner::Chart(_) => (sharing, Entry::sure("A hook of the chart that calls only the release.", pick)),
            Owner::Operator => (sharing, Entry::sure("It is not in the chart, and calls only the release.", pick)),
            Owner::Unclear => {
                let note = format!("UNSURE: it calls only the release, but {} wrote it.", words::few(&it.authors));
                (Sharing::Nobody, Entry::unsure(note, pick))
            }
        })
    };
    judge.evidence.registrations.iter().filter(|it| !it.is_shared).filter_map(entry).collect()
}

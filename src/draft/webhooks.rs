//! The stages for the webhook configurations and APIServices that call the release.

use super::{names::Namer, sharing::unless_anothers, words};
use crate::{
    attribution::operator::{
        registrations::{Owner, Registration},
        survey::Survey,
        ties::{Mark, Ties},
    },
    helm::release::Source,
    plan::{Duration, LastInstallation, Resource, Scope, Selector, Stage, Verb, known},
    plan_writer::{Entry, Is, NotedStage},
    report::ObjectRef,
};

/// The chart's expression for the name of the Service that `registration` calls.
fn service_name(survey: &Survey, namer: &Namer, registration: &Registration) -> Option<String> {
    let Registration { service, .. } = registration;
    let resource = Resource::known(known::SERVICES);
    let service = ObjectRef { resource, namespace: service.namespace.clone(), name: service.name.clone() };
    namer.of_shipped(survey.release.entry_for(&service)?)
}

/// Selects a registration only while it calls this release, since a second one may use the same name.
fn select(ties: &Ties, namer: &Namer, registration: &Registration) -> Selector {
    let Survey { census, identity, .. } = ties.survey;
    let Registration { object, service, .. } = registration;
    let path = if object.resource == known::API_SERVICES { "spec.service" } else { "webhooks[*].clientConfig.service" };
    let namespace = service.namespace.as_deref().unwrap_or_default();
    let namespace = namer.namespace(namespace).unwrap_or_else(|| namespace.to_owned());
    let selector = Selector::everywhere(&object.resource, Scope::Cluster);
    let selector = match namer.locals.glob(&object.name).filter(|_| namer.is_local(object)) {
        Some(glob) if glob == "*" => selector,
        Some(glob) => selector.with("metadata.name", Is::like(namer.guess(&glob).into_iter().map(|it| it.text))),
        None => Selector { names: namer.of(object), ..selector },
    };
    let selector = selector.with(&format!("{path}.namespace"), Is::equal(namespace));
    if registration.owner == Owner::Chart(Source::Template) {
        return unless_anothers(selector, namer);
    }
    let Some(name) = service_name(ties.survey, namer, registration) else { return selector };
    let selector = selector.with(&format!("{path}.name"), Is::equal(name));

    // Some operators register further webhooks as users create policies. Their label finds those too.
    let live = census.unowned(object.resource.as_str()).iter().find(|it| it.name() == object.name);
    let mark = live.and_then(|it| ties.marks(it).into_iter().find(|mark| matches!(mark, Mark::Label(_, None))));
    let managers: Vec<_> = registration.authors.iter().filter(|author| identity.may_write_as(author)).collect();
    match mark.filter(|_| registration.owner == Owner::Operator && !managers.is_empty()) {
        Some(mark) => Selector { names: Vec::new(), ..selector }
            .with_label(mark.key(), Is::present())
            .with("metadata.managedFields[*].manager", Is::any_of(managers)),
        None => selector,
    }
}

pub fn disarm(ties: &Ties, namer: &Namer) -> NotedStage {
    let mut entries = Vec::new();
    for registration in ties.survey.registrations.iter().filter(|it| it.object.resource != known::API_SERVICES) {
        let selector = select(ties, namer, registration);
        let entry = if registration.is_shared {
            Entry::unsure(words::SHARED_WEBHOOKS, selector)
        } else {
            Entry::sure("", selector)
        };
        if !entries.contains(&entry) {
            entries.push(entry);
        }
    }
    NotedStage::new("webhooks", Verb::Disarm, words::WEBHOOKS, entries).merged()
}

/// An uninstall often follows a failure, when the webhooks are already dead and would block `stage`.
///
/// One that is alive can still deny. It is optional because a running operator may undo it.
pub fn disarm_ahead_of(stage: &NotedStage, disarm: &NotedStage) -> NotedStage {
    let entries = disarm.entries.iter().filter(|entry| entry.sure && !stage.entries.is_empty());
    let settings = Stage { optional: true, timeout: Some(Duration::seconds(10)), ..Stage::default() };
    NotedStage::new("dead-webhooks", Verb::Disarm, words::DEAD_WEBHOOKS, entries.cloned().collect()).set(settings)
}

/// The entry that deletes a registration. One that calls only a Service which is going can serve nobody afterwards.
pub fn leftover(ties: &Ties, namer: &Namer, registration: &Registration) -> Option<(LastInstallation, Entry)> {
    let selector = || select(ties, namer, registration);
    let is_exact = service_name(ties.survey, namer, registration).is_some();
    let sharing = if is_exact { LastInstallation::No } else { LastInstallation::InNamespace };
    Some(match registration.owner {
        _ if registration.is_shared => return None,
        Owner::Chart(Source::Template | Source::Kept) => return None,
        Owner::Chart(_) => (sharing, Entry::sure(words::HOOK_REGISTRATION, selector())),
        Owner::Operator => (sharing, Entry::sure(words::OPERATORS_REGISTRATION, selector())),
        Owner::Unclear => {
            (LastInstallation::No, Entry::unsure(words::users_registration(&registration.authors), selector()))
        }
    })
}

//! The custom objects that the operator makes for itself, and that stand for nothing of a user's.

use super::{names::Namer, words};
use crate::{
    attribution::{
        managers::is_program,
        operator::{census::Usage, survey::Survey},
    },
    cluster::Object,
    kubernetes::managed_fields::{Write, writes},
    plan::{LastInstallation, Resource, Selector, Verb, WrittenBy},
    plan_writer::{Entry, NotedStage},
    report::ObjectRef,
};

/// The objects that only the operator has written, in its own namespace or in none.
pub fn unowned<'t>(survey: &Survey, namer: &Namer, usage: &'t Usage) -> Vec<&'t Object> {
    let is_operators = |object: &&Object| {
        let writers: Vec<_> = writes(object).map(Write::manager).collect();
        !writers.is_empty()
            && writers.iter().all(|writer| survey.identity.managers.contains(*writer))
            && object.namespace().is_none_or(|namespace| namer.is_home(namespace))
    };
    usage.unowned.iter().filter(is_operators).collect()
}

/// Whether the object cannot have been made for a user: the chart knew its name before there was one.
pub fn is_default(survey: &Survey, object: &Object) -> bool {
    survey.is_new(object) && survey.operator.rights.names(object)
}

/// The writers of a kind whose every object is the operator's, and has the very name of a node.
pub fn for_each_node(survey: &Survey, namer: &Namer, usage: &Usage) -> Option<WrittenBy> {
    let identity = &survey.identity;
    let is_operators = |author: &String| {
        is_program(author)
            && (identity.may_write_as(author) || identity.is_named_in(author))
            && namer.locals.glob(author).is_none()
    };
    let holds = usage.names.is_subset(&namer.locals.nodes)
        && usage.samples.is_empty()
        && !usage.authors.is_empty()
        && usage.authors.iter().all(is_operators);
    holds.then(|| WrittenBy::only(&usage.authors))
}

/// One object that is named after a node does not show that no other of its kind stands for a user's volume.
pub fn is_about_nodes(resource: &Resource) -> bool {
    ["node", "host", "machine"].iter().any(|word| resource.plural().contains(word))
}

/// The stages that delete them where their CRD stays, and the objects that they take here.
pub fn stages(survey: &Survey, namer: &Namer) -> (Vec<NotedStage>, Vec<ObjectRef>) {
    let (mut at_home, mut shared, mut objects) = (Vec::new(), Vec::new(), Vec::new());
    for crd in survey.own_crds().filter(|crd| !crd.may_be_deleted && !namer.is_literal) {
        let Some(usage) = survey.usage(&crd.resource) else { continue };
        if let Some(written_by) = for_each_node(survey, namer, usage) {
            let selector =
                Selector { all: true, ..Selector::everywhere(&crd.resource, crd.scope) }.written_by(written_by);
            shared.push(match is_about_nodes(&crd.resource) {
                true => Entry::sure(words::ONE_FOR_EACH_NODE, selector),
                false => Entry::unsure(words::PERHAPS_FOR_EACH_NODE, selector),
            });
            let live = survey.census.snapshot.iter().flat_map(|now| now.of_resource(crd.resource.as_str()));
            objects.extend(live.map(|entry| entry.reference()));
            continue;
        }
        for default in unowned(survey, namer, usage).into_iter().filter(|object| is_default(survey, object)) {
            let place = Selector::of_kind(&crd.resource, crd.scope, namer.namespaces_or_literal(default.namespace()));
            let selector = Selector { names: namer.of(&default.reference()), ..place };
            let entries = if default.namespace().is_some() { &mut at_home } else { &mut shared };
            entries
                .push(Entry::sure(words::A_DEFAULT, selector.written_by(WrittenBy::only(&survey.identity.managers))));
            objects.push(default.reference());
        }
    }
    let stages = vec![
        NotedStage::new("own-defaults", Verb::Delete, "", at_home).shared(LastInstallation::InNamespace),
        NotedStage::new("own-objects", Verb::Delete, "", shared).shared(LastInstallation::InCluster),
    ];
    (stages, objects)
}

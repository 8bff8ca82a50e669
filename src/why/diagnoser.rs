//! Sorts objects into groups, and finds the causes that hold a group directly.

use std::rc::Rc;

use futures::future::join_all;
use tokio::sync::OnceCell;

use super::{
    admission::{Admission, Write},
    cause::Priority,
    causes::{admission, conversion, finalizer::Finalizer, missing_namespace, pods},
    controller::{Clues, Controllers},
    group::{Circumstances, Membership, ObjectGroup, ObjectGroups},
    namespaces::Namespaces,
    tree::Reason,
};
use crate::{
    cluster::{Api, ErrorKind, Object, Query},
    inventory::{gap::GapReason, reader::BestEffortReader},
    kubernetes::{finalizers, finalizers::BuiltIn},
    plan::known,
    report::words,
};

pub struct Diagnoser<'a> {
    pub reader: &'a BestEffortReader,
    pub namespaces: Namespaces,
    admission: Admission,
    /// These take eight lists to read, so they are read only once a finalizer has been found.
    controllers: OnceCell<Controllers>,
}

/// The outcome of listing one kind.
pub enum Listed {
    Groups(Vec<ObjectGroup>),
    /// The list failed, for this cause if it is known.
    Hidden(Option<Box<conversion::Broken>>),
}

impl<'a> Diagnoser<'a> {
    /// Prepares for the objects of one namespace, or of the whole cluster.
    pub async fn new(reader: &'a BestEffortReader, namespace: Option<&str>) -> Self {
        let (namespaces, admission) = tokio::join!(Namespaces::read(reader, namespace), Admission::read(reader));
        Self { reader, namespaces, admission, controllers: OnceCell::new() }
    }

    fn circumstances(&self, object: &Object) -> Circumstances {
        let (api, labels) = (&object.api, &object.metadata()["labels"]);
        let namespace_labels = match object.namespace() {
            Some(namespace) => self.namespaces.labels(namespace),
            None => (api.resource == known::NAMESPACES).then_some(labels),
        };
        // A deletion takes a DELETE, and then an UPDATE to remove each finalizer.
        let has_finalizers = !object.finalizers().is_empty();
        let needed = [("DELETE", !object.is_deleting()), ("UPDATE", has_finalizers)].into_iter().filter(|(_, is)| *is);
        let (resource, scope, name) = (&api.resource, api.scope, object.name());
        let writes = needed.map(|(operation, _)| Write { operation, resource, scope, name, labels, namespace_labels });
        Circumstances {
            interceptions: self.admission.intercepting(&writes.collect::<Vec<_>>()),
            in_missing_namespace: has_finalizers && object.namespace().is_some_and(|it| self.namespaces.is_missing(it)),
            overdue_on: pods::overdue_on(object, self.reader.cluster.now()),
        }
    }

    /// Groups objects of one kind that have been read already.
    pub fn group<'o>(&self, objects: impl IntoIterator<Item = (&'o Object, Membership)>) -> Vec<ObjectGroup> {
        let mut groups = ObjectGroups::default();
        objects.into_iter().for_each(|(object, membership)| groups.add(object, membership, self.circumstances(object)));
        self.finish(groups)
    }

    /// Lists one kind, and groups the objects that `select` takes. It may be shown an object twice.
    pub async fn list(
        &self,
        api: &Rc<Api>,
        mut query: Query,
        select: impl Fn(&Object) -> Option<Membership>,
    ) -> Listed {
        let cluster = &self.reader.cluster;
        let sort = |groups: &mut ObjectGroups, object: Object| {
            if let Some(membership) = select(&object) {
                groups.add(&object, membership, self.circumstances(&object));
            }
        };
        let (mut listed, mut broken) = (cluster.fold(&query, sort).await, None);
        // Metadata does not show a pod's node, and whole pods are worth reading only if one is overdue.
        if !query.whole && listed.as_ref().is_ok_and(ObjectGroups::has_overdue_pods) {
            query = query.whole();
            listed = cluster.fold(&query, sort).await;
        }
        if let Some(error) = listed.as_ref().err().filter(|error| error.kind != ErrorKind::Forbidden) {
            broken = conversion::of(self.reader, &api.resource, query.namespace.as_deref(), Some(error)).await;
        }
        if let Some(broken) = &broken {
            listed = cluster.fold(&Query { kind: broken.stored_as.clone(), ..query }, sort).await;
        }
        match self.reader.seen(listed) {
            Some(groups) => Listed::Groups(self.finish(groups)),
            None => Listed::Hidden(broken.map(|it| it.hiding().into())),
        }
    }

    fn finish(&self, groups: ObjectGroups) -> Vec<ObjectGroup> {
        let (uncounted, groups) = (groups.uncounted, groups.into_vec());
        if let Some(group) = groups.first().filter(|_| uncounted > 0) {
            let operation = format!("look into {uncounted} more {}", group.api.resource);
            self.reader.miss(operation, GapReason::TooVaried);
        }
        groups
    }

    /// Returns the seconds since the first deletion in the group began.
    pub fn age(&self, group: &ObjectGroup) -> Option<u64> {
        group.since.map(|since| words::seconds_between(since, self.reader.cluster.now()))
    }

    /// Finds the causes that hold the group itself. The objects that it waits for are not among them.
    pub async fn causes(&self, group: &ObjectGroup) -> Vec<Reason> {
        let (pod, namespace, admission, conversion) = tokio::join!(
            pods::of(self.reader, group),
            missing_namespace::of(self.reader, group),
            self.admission_causes(group),
            conversion::of(self.reader, &group.api.resource, group.namespace(), None),
        );
        let mut others: Vec<_> = pod.map(Reason::Pod).into_iter().collect();
        others.extend(namespace.map(Reason::MissingNamespace).into_iter().chain(admission));
        others.extend(conversion.map(Reason::ConversionWebhook));
        let is_blocked = others.iter().any(|reason| reason.priority() == Some(Priority::Blocker));

        let untraced = group.finalizers.iter().filter(|(name, _)| finalizers::built_in(name) != Some(BuiltIn::Traced));
        let finalizers = untraced.map(async |(finalizer, managers)| {
            let controllers = self.controllers.get_or_init(|| Controllers::read(self.reader)).await;
            let last_write = group.last_writes.get(finalizer);
            let idle_seconds = last_write.map(|time| words::seconds_between(*time, self.reader.cluster.now()));
            let (resource, namespaces) = (&group.api.resource, &group.namespaces);
            let clues = Clues { finalizer, managers, resource, namespaces, idle_seconds };
            let controller = controllers.find(self.reader, &clues).await;
            Reason::Finalizer(Finalizer::new(group, &clues, controller, self.age(group), is_blocked))
        });
        join_all(finalizers).await.into_iter().chain(others).collect()
    }

    async fn admission_causes(&self, group: &ObjectGroup) -> Vec<Reason> {
        let reports: Vec<_> = group.namespaces.iter().filter_map(|name| self.namespaces.failure(name)).collect();
        let judge = group.circumstances.interceptions.iter().map(async |interception| {
            admission::judge(self.reader, self.admission.interceptor(interception)?, &interception.operations, &reports)
                .await
        });
        join_all(judge).await.into_iter().flatten().map(Reason::from).collect()
    }
}

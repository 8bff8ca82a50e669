//! Sorts objects into groups, and finds the causes that hold a group directly.

use futures::{StreamExt, future::join_all, stream};
use tokio::sync::OnceCell;

use super::{
    cause::Priority,
    causes::{
        conversion::Broken,
        dependents::{self, Dependents},
        finalizer::Finalizer,
    },
    group::{Circumstances, DeletionState, Interception, Membership, ObjectGroup, ObjectGroups},
    probes::{
        admission::Admission, controller::ControllerSearch, conversion::Conversions, holders, mutation,
        namespaces::Namespaces, pods,
    },
    tree::Reason,
    unchecked::Unchecked,
};
use crate::{
    attribution::controller::FinalizerUse,
    cluster::{ErrorKind, Object, Query},
    inventory::reader::{BestEffortReader, Scanned},
    kubernetes::{
        admission::{Operation, Request},
        finalizers::{self, BuiltIn},
        metadata,
    },
    plan::known,
    report::words,
};

/// Each group that is being looked into takes kilobytes, and there may be thousands.
const AT_ONCE: usize = 16;

/// Runs a few of `futures` at a time. The results are in their order.
pub async fn a_few_at_a_time<F: Future>(futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    stream::iter(futures).buffered(AT_ONCE).collect().await
}

pub struct Diagnoser<'a> {
    pub reader: &'a BestEffortReader,
    pub namespaces: Namespaces,
    admission: Admission,
    conversions: Conversions,
    /// This takes eight lists to read, so it is read only once a finalizer has been found.
    controllers: OnceCell<ControllerSearch>,
}

/// The outcome of listing one kind.
pub enum Listed {
    Groups(Vec<ObjectGroup>),
    /// The list failed, for this cause if it is known.
    Hidden(Option<Box<Broken>>),
}

impl<'a> Diagnoser<'a> {
    /// Prepares for the objects of one namespace, or of the whole cluster.
    pub async fn new(reader: &'a BestEffortReader, namespace: Option<&str>) -> Self {
        let (namespaces, admission) = tokio::join!(Namespaces::read(reader, namespace), Admission::read(reader));
        Self { reader, namespaces, admission, conversions: Conversions::default(), controllers: OnceCell::new() }
    }

    fn circumstances(&self, object: &Object) -> Circumstances {
        let has_finalizers = !object.finalizers().is_empty();
        Circumstances {
            interceptions: self.interceptions(object, has_finalizers),
            in_missing_namespace: has_finalizers && object.namespace().is_some_and(|it| self.namespaces.is_missing(it)),
            overdue_on: pods::overdue_on(object, self.reader.cluster.now()),
            has_finished: object.api.resource == known::PODS && object.has_ended() && !object.is_deleting(),
        }
    }

    /// A deletion takes a DELETE, and then an UPDATE to remove each finalizer.
    fn interceptions(&self, object: &Object, has_finalizers: bool) -> Vec<Interception> {
        if self.admission.is_empty() {
            return Vec::new();
        }
        let api = &object.api;
        let labels = &metadata::label_map(object);
        let namespace_labels = match object.namespace() {
            Some(namespace) => self.namespaces.labels(namespace),
            None if api.resource == known::NAMESPACES => Some(labels),
            None => None,
        };
        let request = |operation| Request {
            operation,
            resource: &api.resource,
            scope: api.scope,
            name: object.name(),
            labels,
            namespace_labels,
        };
        let mut requests = Vec::new();
        if !object.is_deleting() {
            requests.push(request(Operation::Delete));
        }
        if has_finalizers {
            requests.push(request(Operation::Update));
        }
        self.admission.intercepting(&requests)
    }

    /// Groups objects of one kind that have been read already.
    pub fn group<'o>(&self, objects: impl IntoIterator<Item = (&'o Object, Membership)>) -> Vec<ObjectGroup> {
        let mut groups = ObjectGroups::default();
        for (object, membership) in objects {
            groups.add(object, membership, self.circumstances(object));
        }
        self.finish(groups)
    }

    /// Lists each of `queries`, and groups the objects that `select` takes. It may be shown an object twice.
    pub async fn list(
        &self,
        queries: impl IntoIterator<Item = Query>,
        select: impl Fn(&Object) -> Option<Membership>,
    ) -> Vec<Listed> {
        let sort = |groups: &mut ObjectGroups, object: Object| {
            if let Some(membership) = select(&object) {
                groups.add(&object, membership, self.circumstances(&object));
            }
        };
        let scanned = self.reader.scan(queries, &sort).await;
        a_few_at_a_time(scanned.into_iter().map(|scanned| self.follow_up(scanned, &sort))).await
    }

    /// Lists a kind again where its metadata was not enough, or could not be read at the usual version.
    async fn follow_up(&self, scanned: Scanned<ObjectGroups>, sort: &impl Fn(&mut ObjectGroups, Object)) -> Listed {
        let Scanned { mut query, mut found } = scanned;
        // Metadata does not show a pod's node, and whole pods are worth reading only if one is overdue.
        if !query.whole && found.as_ref().is_ok_and(ObjectGroups::has_overdue_pods) {
            query = query.whole();
            found = self.reader.cluster.fold(&query, sort).await;
        }
        let broken = match &found {
            Err(error) if error.kind != ErrorKind::Forbidden => {
                self.conversions
                    .broken(self.reader, &query.kind.resource(), query.namespace.as_deref(), Some(error))
                    .await
            }
            _ => None,
        };
        if let Some(broken) = &broken {
            found = self.reader.cluster.fold(&Query { kind: broken.stored_as.clone(), ..query }, sort).await;
        }
        match self.reader.seen(found) {
            Some(groups) => Listed::Groups(self.finish(groups)),
            None => Listed::Hidden(broken.map(|broken| Box::new(Broken { hides_objects: true, ..broken }))),
        }
    }

    fn finish(&self, groups: ObjectGroups) -> Vec<ObjectGroup> {
        let count = groups.uncounted;
        let groups = groups.into_vec();
        if count > 0
            && let Some(group) = groups.first()
        {
            Unchecked::Ungrouped { resource: &group.api.resource, count }.note(self.reader);
        }
        groups
    }

    /// Returns the seconds since the first deletion in the group began.
    pub fn age(&self, group: &ObjectGroup) -> Option<u64> {
        group.since.map(|since| words::seconds_between(since, self.reader.cluster.now()))
    }

    /// Finds the causes that hold the group itself. The objects that it waits for are not among them.
    pub async fn causes(&self, group: &ObjectGroup) -> Vec<Reason> {
        let errors: Vec<_> = group.namespaces.iter().filter_map(|name| self.namespaces.failure(name)).collect();
        let (pod, namespace, admission, conversion) = tokio::join!(
            pods::terminating(self.reader, group),
            self.namespaces.missing(self.reader, group),
            self.admission.causes(self.reader, &group.circumstances.interceptions, &errors),
            self.conversions.broken(self.reader, &group.api.resource, group.namespace(), None),
        );
        let mut others = Vec::new();
        others.extend(pod.map(Reason::Pod));
        others.extend(namespace.map(Reason::MissingNamespace));
        others.extend(mutation::confirm(self.reader, group, admission).await);
        others.extend(conversion.map(Reason::ConversionWebhook));
        let is_blocked = others.iter().any(|reason| reason.priority() == Some(Priority::Blocker));

        let untraced = group.finalizers.iter().filter(|(name, _)| finalizers::built_in(name) != Some(BuiltIn::Traced));
        let finalizers = untraced.map(|(finalizer, managers)| {
            let usage =
                FinalizerUse { finalizer, managers, resource: &group.api.resource, namespaces: &group.namespaces };
            self.finalizer(group, usage, is_blocked)
        });
        let mut causes = join_all(finalizers).await;
        causes.extend(others);
        causes
    }

    async fn finalizer(&self, group: &ObjectGroup, usage: FinalizerUse<'_>, is_blocked: bool) -> Reason {
        let controllers = self.controllers.get_or_init(|| Box::pin(ControllerSearch::read(self.reader))).await;
        let last_write = group.last_writes.get(usage.finalizer);
        let idle_seconds = last_write.map(|time| words::seconds_between(*time, self.reader.cluster.now()));
        let controller = controllers.find(self.reader, &usage, idle_seconds).await;
        // The box keeps the room for these requests out of the many futures that make none.
        let holders = Box::pin(holders::of_finalizer(self.reader, group, usage.finalizer)).await;
        Reason::Finalizer(Finalizer::new(group, &usage, controller, self.age(group), is_blocked).waiting_for(holders))
    }

    /// Finds the dependents that a group of owners, which are being deleted, have yet to orphan.
    pub async fn orphaning(&self, group: &ObjectGroup) -> Option<Dependents> {
        let cause =
            dependents::of(group).filter(|it| !it.waits_for_deletion() && group.state == DeletionState::Deleting)?;
        Some(cause.with_attached(Box::pin(holders::attached(self.reader, group)).await))
    }
}

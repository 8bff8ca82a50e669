//! Walks from an object down to its causes. What each cause looks like is in its own file.

use std::{cell::RefCell, collections::HashSet, rc::Rc};

use futures::{
    FutureExt,
    future::{LocalBoxFuture, join_all},
};

use super::{
    causes::{
        Node, Reason,
        admission::{
            Webhook, {self},
        },
        api_service, contents, conversion, dependents, finalizer,
        objects::{Objects, Unreadable},
        pods, volumes,
    },
    group::{DeletionState, ObjectGroup, ObjectGroups},
    target::{Resolved, Target},
};
use crate::{
    cluster::{Api, ErrorKind, Kind, Object, Query},
    inspect::{reader::BestEffortReader, words},
    report::{Exit, Failure, ObjectRef, Outcome, Problem},
};

/// What was asked about.
pub struct Subject {
    pub object: ObjectRef,
    /// `None` where the object could not be read.
    pub uid: Option<String>,
    pub is_deleting: bool,
}

pub struct Diagnoser<'a> {
    pub reader: &'a BestEffortReader,
    pub webhooks: Vec<Webhook>,
    /// The uids whose dependents have been looked for. Owners can form a circle.
    pub traced: RefCell<HashSet<String>>,
}

/// How an object came to be looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Direct,
    /// With everything else in its namespace, so that what it waits for is in the tree already.
    Namespace,
    /// As the user of a volume, which no selector can express.
    Use,
}

impl<'a> Diagnoser<'a> {
    pub async fn explain(reader: &'a BestEffortReader, target: &Target) -> Outcome<(Subject, Node)> {
        let namespace = Some(reader.cluster.default_namespace());
        let api = match target.resolve(reader).await? {
            Resolved::Api(api) => api,
            Resolved::GroupDown(error) => {
                let name = target.name.clone();
                let object = ObjectRef { resource: target.as_written(), namespace: namespace.map(str::to_owned), name };
                return Ok(unreadable(object, api_service::behind(reader, &[error]).await));
            }
        };
        let reference = api.reference(namespace, &target.name);
        let read = async |kind| reader.cluster.get(&kind, api.namespace(namespace), &target.name).await;
        let object = match read(Kind::Resource(api.resource.clone())).await {
            Ok(object) => object,
            Err(error) => {
                let Some(broken) = conversion::of(reader, &api.resource, Some(&error)).await else {
                    return Err(error.into());
                };
                match reader.seen(read(broken.stored_as.clone()).await) {
                    Some(object) => object,
                    None => return Ok(unreadable(reference, vec![Node::leaf(Reason::ConversionWebhook(broken))])),
                }
            }
        };
        let absent = || {
            let hint = if reference.namespace.is_some() { ", or it is in another namespace (-n)" } else { "" };
            Failure::new(Exit::NotDone, Problem::about(reference.clone(), format!("not found. It is gone{hint}")))
        };
        let object = object.ok_or_else(absent)?;

        let diagnoser = Self { reader, webhooks: admission::strict_webhooks(reader).await, traced: RefCell::default() };
        let mut alone = ObjectGroups::default();
        alone.add(&object, DeletionState::of(&object, false), None, &diagnoser.webhooks);
        let tree = diagnoser.explain_all(alone, Route::Direct).await.pop().ok_or_else(absent)?;
        Ok((Subject { object: reference, uid: Some(object.uid().to_owned()), is_deleting: object.is_deleting() }, tree))
    }

    /// Explains the objects that `select` gives a state, and perhaps the uid of a stuck owner.
    pub async fn explain_list(
        &self,
        api: &Rc<Api>,
        query: Query,
        route: Route,
        select: impl Fn(&Object) -> Option<(DeletionState, Option<String>)>,
    ) -> Vec<Node> {
        let sort = |groups: &mut ObjectGroups, object: Object| {
            if let Some((state, owner)) = select(&object) {
                groups.add(&object, state, owner.as_deref(), &self.webhooks);
            }
        };
        let (mut listed, mut broken) = (self.reader.cluster.fold(&query, sort).await, None);
        if let Some(error) = listed.as_ref().err().filter(|error| error.kind != ErrorKind::Forbidden) {
            broken = conversion::of(self.reader, &api.resource, Some(error)).await;
        }
        if let Some(broken) = &broken {
            listed = self.reader.cluster.fold(&Query { kind: broken.stored_as.clone(), ..query }, sort).await;
        }
        let Some(groups) = self.reader.seen(listed) else {
            return broken.map(|broken| Node::leaf(Reason::ConversionWebhook(broken.hiding()))).into_iter().collect();
        };
        if groups.uncounted > 0 {
            let operation = format!("look into {} more {}", groups.uncounted, api.resource);
            self.reader.miss(operation, "they have too many different finalizers");
        }
        self.explain_all(groups, route).await
    }

    /// Boxed, since objects lead to more objects.
    fn explain_all(&self, groups: ObjectGroups, route: Route) -> LocalBoxFuture<'_, Vec<Node>> {
        let explain = move |group| async move { self.explain_one(&group, route).await };
        join_all(groups.into_vec().into_iter().map(explain)).boxed_local()
    }

    async fn explain_one(&self, group: &ObjectGroup, route: Route) -> Node {
        let age = group.since.map(|since| words::seconds_between(since, self.reader.cluster.now()));
        let (contents, dependents, volumes, pods, admission, conversion) = tokio::join!(
            contents::of(self, group),
            dependents::of(self, group, route),
            volumes::of(self, group, route),
            pods::of(self.reader, group),
            admission::of(self, group),
            conversion::of(self.reader, &group.api.resource, None),
        );
        let mut children: Vec<_> = finalizer::of(group, route, age).map(Reason::Finalizer).map(Node::leaf).collect();
        children.extend(dependents.into_iter().chain(volumes));
        children.extend(pods.map(Reason::Pod).map(Node::leaf));
        children.extend(admission.into_iter().map(Reason::AdmissionWebhook).map(Node::leaf));
        children.extend(conversion.map(Reason::ConversionWebhook).map(Node::leaf));
        children.extend(contents);
        Node { reason: Reason::Objects(Objects::of(group, age)), children }
    }
}

fn unreadable(object: ObjectRef, children: Vec<Node>) -> (Subject, Node) {
    let reason = Reason::Unreadable(Unreadable { object: object.clone() });
    (Subject { object, uid: None, is_deleting: false }, Node { reason, children })
}

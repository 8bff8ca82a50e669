//! Walks from one object down to its causes, through its contents, its dependents and its users.

use std::{cell::RefCell, collections::HashSet};

use futures::{FutureExt, future::LocalBoxFuture};

use super::{
    cause::Priority,
    causes::{
        dependents,
        objects::{Objects, Unreadable},
        status, volumes,
    },
    diagnoser::{Diagnoser, Listed, a_few_at_a_time},
    failures::NoAnswer,
    group::{DeletionState, Membership, ObjectGroup, Via},
    link,
    probes::{api_service, conversion::Conversions},
    target::{Resolved, Target},
    tree::{Node, Reason, RootObject},
    unchecked::Unchecked,
};
use crate::{
    cluster::{Kind, Object, Query},
    inventory::reader::BestEffortReader,
    plan::{Scope, known},
    report::{ObjectRef, Outcome},
};

/// Finds the object that `target` names, and explains it.
pub async fn explain(reader: &BestEffortReader, target: &Target) -> Outcome<(RootObject, Node)> {
    let namespace = Some(reader.cluster.default_namespace());
    let api = match target.resolve(reader).await? {
        Resolved::Api(api) => api,
        Resolved::GroupDown(error) => {
            let name = target.name.clone();
            let object = ObjectRef { resource: target.as_written(), namespace: namespace.map(str::to_owned), name };
            return Ok(unreadable(
                object,
                api_service::behind(reader, &[error]).await.into_iter().map(Reason::ApiService),
            ));
        }
    };
    let reference = api.reference(namespace, &target.name);
    let read = async |kind| reader.cluster.get(&kind, api.namespace(namespace), &target.name).await;
    let object = match read(Kind::Resource(api.resource.clone())).await {
        Ok(object) => object,
        Err(error) => {
            let conversions = Conversions::default();
            let broken = conversions.broken(reader, &api.resource, api.namespace(namespace), Some(&error)).await;
            let Some(broken) = broken else { return Err(error.into()) };
            match reader.seen(read(broken.stored_as.clone()).await) {
                Some(object) => object,
                None => return Ok(unreadable(reference, [Reason::ConversionWebhook(broken)])),
            }
        }
    };
    let object = object.ok_or(NoAnswer::ObjectNotFound(&reference))?;

    let home = if api.resource == known::NAMESPACES { Some(object.name()) } else { object.namespace() };
    let diagnoser = Diagnoser::new(reader, home).await;
    let mut trees = explain_objects(&diagnoser, std::slice::from_ref(&object)).await;
    let tree = trees.pop().ok_or(NoAnswer::ObjectNotFound(&reference))?;
    Ok((RootObject { object: reference, uid: Some(object.uid().to_owned()), is_deleting: object.is_deleting() }, tree))
}

fn unreadable(object: ObjectRef, causes: impl IntoIterator<Item = Reason>) -> (RootObject, Node) {
    let reason = Reason::Unreadable(Unreadable { object: object.clone() });
    let children = causes.into_iter().map(Node::leaf).collect();
    (RootObject { object, uid: None, is_deleting: false }, Node { reason, children })
}

/// Explains objects that have been read already. Those of one kind have to be next to each other.
pub async fn explain_objects(diagnoser: &Diagnoser<'_>, objects: &[Object]) -> Vec<Node> {
    let walk = Walk { diagnoser, reader: diagnoser.reader, traced: RefCell::default(), shown: RefCell::default() };
    let member = |object| (object, Membership::new(DeletionState::of(object, false), Via::Itself));
    let kinds = objects.chunk_by(|a, b| a.api.resource == b.api.resource);
    walk.explain_groups(kinds.flat_map(|kind| diagnoser.group(kind.iter().map(member))).collect()).await
}

/// Whether a part of a namespace or CRD that is not being deleted would be in the way if it were.
fn would_hold(node: &Node) -> bool {
    !matches!(node.reason, Reason::Objects(_))
        || node.children.iter().any(|it| it.reason.priority() != Some(Priority::Possible))
}

struct Walk<'a> {
    diagnoser: &'a Diagnoser<'a>,
    reader: &'a BestEffortReader,
    /// The uids whose dependents have been looked for. Owners can form a circle.
    traced: RefCell<HashSet<String>>,
    /// The objects that are in the tree by name. Finalizers can wait in a circle too.
    shown: RefCell<HashSet<ObjectRef>>,
}

impl Walk<'_> {
    /// Lists objects, and explains those that `select` takes.
    async fn explain_lists(
        &self,
        queries: impl IntoIterator<Item = Query>,
        select: impl Fn(&Object) -> Option<Membership>,
    ) -> Vec<Node> {
        self.explain_listed(self.diagnoser.list(queries, select).await).await
    }

    async fn explain_listed(&self, lists: Vec<Listed>) -> Vec<Node> {
        let explain = async |listed| match listed {
            Listed::Groups(groups) => self.explain_groups(groups).await,
            Listed::Hidden(Some(broken)) => vec![Node::leaf(Reason::ConversionWebhook(*broken))],
            Listed::Hidden(None) => Vec::new(),
        };
        a_few_at_a_time(lists.into_iter().map(explain)).await.into_iter().flatten().collect()
    }

    /// One query for each kind that can have objects in `scope`. A cluster-scoped owner can own objects of any kind.
    async fn all_kinds(&self, scope: Scope, namespace: Option<&str>) -> Vec<Query> {
        let apis = self.reader.stored_apis().await;
        let in_scope = apis.iter().filter(|api| scope == Scope::Cluster || api.scope == Scope::Namespaced);
        in_scope.map(|api| Query::all(Kind::Resource(api.resource.clone()), namespace)).collect()
    }

    /// The future is boxed because the walk is recursive: objects lead to more objects.
    fn explain_groups(&self, groups: Vec<ObjectGroup>) -> LocalBoxFuture<'_, Vec<Node>> {
        let explained = groups.into_iter().map(move |group| async move { self.explain_group(&group).await });
        a_few_at_a_time(explained).boxed_local()
    }

    async fn explain_group(&self, group: &ObjectGroup) -> Node {
        self.shown.borrow_mut().extend(group.references());
        let (causes, dependents, users, contents) =
            tokio::join!(self.causes(group), self.dependents(group), self.users(group), self.contents(group));
        let children = causes.into_iter().chain(dependents).chain(users).chain(contents).collect();
        Node { reason: Reason::Objects(Objects::of(group, self.diagnoser.age(group))), children }
    }

    /// The group's own causes, each with the stuck objects that it waits for.
    async fn causes(&self, group: &ObjectGroup) -> Vec<Node> {
        let mut nodes = Vec::new();
        for reason in self.diagnoser.causes(group).await {
            let children = match &reason {
                Reason::Finalizer(finalizer) => self.holders(group, finalizer.deleting_holders()).await,
                _ => Vec::new(),
            };
            nodes.push(Node { reason, children });
        }
        nodes
    }

    /// Explains those of `holders`, which are of one kind, that are nowhere else in the tree.
    async fn holders(&self, held: &ObjectGroup, holders: &[ObjectRef]) -> Vec<Node> {
        let mut objects = Vec::new();
        for holder in holders {
            let is_listed = held.via == Via::Namespace && holder.namespace.is_some();
            if !is_listed && self.shown.borrow_mut().insert(holder.clone()) {
                let read = self.reader.get(holder.resource.as_str(), holder.namespace.as_deref(), &holder.name);
                objects.extend(Box::pin(read).await);
            }
        }
        let member = |object| (object, Membership::new(DeletionState::of(object, false), Via::Holder));
        self.explain_groups(self.diagnoser.group(objects.iter().map(member))).await
    }

    /// Explains what is left in a group of namespaces, or under a group of CRDs.
    async fn contents(&self, group: &ObjectGroup) -> Vec<Node> {
        let resource = &group.api.resource;
        if !resource.is_one_of(&known::CONTAINERS) {
            return Vec::new();
        }
        if group.count > group.sample.len() {
            Unchecked::Containers { resource, count: group.count - group.sample.len() }.note(self.reader);
        }
        let mut nodes = Vec::new();
        for key in &group.sample {
            let Some(container) = self.reader.get(resource.as_str(), None, &key.name).await else { continue };
            let mut inside = if *resource == known::CRDS {
                self.under_crd(&container).await
            } else {
                self.in_namespace(&container).await
            };
            inside.retain(|node| container.is_deleting() || would_hold(node));
            let with_inventories = inside.is_empty() || !self.reader.unseen().is_empty();
            let finalizers = status::spec_finalizers(&container).into_iter().map(Reason::NamespaceFinalizer);
            let conditions = status::conditions(&container, with_inventories).into_iter().map(Reason::Condition);
            nodes.extend(inside.into_iter().chain(finalizers.chain(conditions).map(Node::leaf)));
        }
        nodes
    }

    async fn in_namespace(&self, namespace: &Object) -> Vec<Node> {
        let select =
            |object: &Object| Some(Membership::new(DeletionState::of(object, namespace.is_deleting()), Via::Namespace));
        let queries = self.all_kinds(Scope::Namespaced, Some(namespace.name())).await;
        // The namespace controller does not finish while any group at all fails to say what it serves.
        let failures = &self.reader.discovery().await.errors();
        let (left, services) =
            tokio::join!(self.explain_lists(queries, select), api_service::behind(self.reader, failures));
        left.into_iter().chain(services.into_iter().map(Reason::ApiService).map(Node::leaf)).collect()
    }

    async fn under_crd(&self, crd: &Object) -> Vec<Node> {
        let kind = Kind::known(crd.name());
        let select = |object: &Object| Some(Membership::new(DeletionState::of(object, crd.is_deleting()), Via::Crd));
        match self.reader.seen(self.reader.cluster.api(&kind).await) {
            Some(Some(_)) => return self.explain_lists([Query::all(kind, None)], select).await,
            Some(None) => Unchecked::Unserved(crd.name()).note(self.reader),
            None => {}
        }
        Vec::new()
    }

    /// Explains the dependents that block a deletion in the foreground.
    async fn dependents(&self, group: &ObjectGroup) -> Option<Node> {
        if let Some(cause) = self.diagnoser.orphaning(group).await {
            return Some(Node::leaf(Reason::Dependents(cause)));
        }
        let cause = dependents::of(group)?;
        // The dependents of an owner in a listed namespace are in the tree already.
        if group.state != DeletionState::Deleting || group.via == Via::Namespace {
            return Some(Node::leaf(Reason::Dependents(cause)));
        }
        let is_new = |uid: &&String| self.traced.borrow_mut().insert((*uid).clone());
        let owners: HashSet<_> = group.members.keys().filter(is_new).map(String::as_str).collect();
        if owners.is_empty() {
            return Some(Node::leaf(Reason::Dependents(cause.repeated())));
        }
        let select = |object: &Object| {
            let owner = link::blocked_owners(object).find(|uid| owners.contains(uid))?;
            Some(Membership {
                owner: Some(owner.to_owned()),
                ..Membership::new(dependents::state_of(object), Via::Owner)
            })
        };
        let queries = self.all_kinds(group.api.scope, group.namespace()).await;
        let mut children = self.explain_lists(queries, select).await;
        // A kind that cannot be listed is not known to hold a dependent, and is nothing to act on.
        children.retain(|node| matches!(node.reason, Reason::Objects(_)));
        Some(Node { reason: Reason::Dependents(cause), children })
    }

    /// Explains the pods that use a group of claims, or the claims that use a group of volumes.
    async fn users(&self, group: &ObjectGroup) -> Option<Node> {
        let cause = volumes::of(group)?;
        // The users of a claim in a listed namespace are in the tree already.
        if group.via == Via::Namespace {
            return Some(Node::leaf(Reason::VolumeInUse(cause)));
        }
        let used: HashSet<_> = group.members.values().collect();
        let select = |user: &Object| {
            let uses_one = link::storage_of(user).iter().any(|key| used.contains(key));
            uses_one.then(|| Membership::new(DeletionState::of(user, false), Via::Holder))
        };
        let query = Query::all(Kind::known(cause.users()), group.namespace()).whole();
        let lists = self.diagnoser.list([query], select).await;
        let groups = lists.iter().flat_map(|listed| match listed {
            Listed::Groups(users) => &users[..],
            Listed::Hidden(_) => &[],
        });
        let cause = cause.with_users(&groups.filter(|users| users.state == DeletionState::Live).collect::<Vec<_>>());
        Some(Node { reason: Reason::VolumeInUse(cause), children: self.explain_listed(lists).await })
    }
}

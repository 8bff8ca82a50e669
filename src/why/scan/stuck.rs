//! Lists every kind once, and keeps only what is being deleted or is due to be.

use std::{cell::RefCell, rc::Rc};

use super::graph::Waiters;
use crate::{
    cluster::{Api, Kind, Object, Query},
    plan::{Scope, known},
    why::{
        causes::{conversion, dependents},
        diagnoser::{Diagnoser, Listed},
        group::{DeletionState, Membership, ObjectGroup, Via},
        link::{self, Link},
    },
};

/// Whether an object is stuck depends on these kinds, so they are listed first, in this order.
const FIRST: [&[&str]; 2] = [&[known::CRDS, known::VOLUMES], &[known::CLAIMS]];

pub struct Stuck {
    pub groups: Vec<ObjectGroup>,
    pub waiters: Waiters,
    /// The conversion webhooks that kept a kind from being listed.
    pub hidden: Vec<conversion::Broken>,
    /// Whether every kind could be listed.
    pub is_complete: bool,
}

struct Scan<'a> {
    diagnoser: &'a Diagnoser<'a>,
    namespace: Option<&'a str>,
    waiters: RefCell<Waiters>,
}

/// Finds what is stuck in one namespace, or in the whole cluster.
pub async fn find(diagnoser: &Diagnoser<'_>, namespace: Option<&str>) -> Stuck {
    let scan = Scan { diagnoser, namespace, waiters: RefCell::default() };
    let mut apis = diagnoser.reader.stored_apis().await;
    apis.retain(|api| namespace.is_none() || api.scope == Scope::Namespaced);

    let terminating = diagnoser.namespaces.terminating().filter_map(|it| Some((it, scan.select(it)?)));
    let mut lists = vec![Listed::Groups(diagnoser.group(terminating))];
    let wave_of = |api: &Api| FIRST.iter().position(|wave| api.resource.is_one_of(wave)).unwrap_or(FIRST.len());
    for wave in 0..=FIRST.len() {
        let apis = apis.iter().filter(|api| wave_of(api) == wave && api.resource != known::NAMESPACES);
        let queries: Vec<_> = apis.map(|api| scan.query(api)).collect();
        lists.extend(diagnoser.list(queries, |object| scan.select(object)).await);
    }
    lists.extend(scan.undeleted_dependents(&apis).await);

    let is_complete = diagnoser.namespaces.is_known() && diagnoser.reader.discovery().await.gaps.is_empty();
    let mut stuck = Stuck { groups: Vec::new(), waiters: scan.waiters.into_inner(), hidden: Vec::new(), is_complete };
    for listed in lists {
        match listed {
            Listed::Groups(groups) => stuck.groups.extend(groups),
            Listed::Hidden(cause) => {
                stuck.hidden.extend(cause.map(|it| *it));
                stuck.is_complete = false;
            }
        }
    }
    stuck
}

impl Scan<'_> {
    /// Asks for metadata alone, unless the objects may be using storage that is being deleted.
    fn query(&self, api: &Api) -> Query {
        let uses = |link: &Link| match link {
            Link::Storage(key) => api.resource == if key.namespace.is_some() { known::PODS } else { known::CLAIMS },
            _ => false,
        };
        let whole = self.waiters.borrow().waiting().any(|(link, _)| uses(link));
        Query { whole, ..Query::all(Kind::Resource(api.resource.clone()), self.namespace) }
    }

    /// Returns the namespace, CRD and storage that are waiting for `object` to go.
    fn waiting_for(&self, object: &Object) -> Vec<Link> {
        let resource = &object.api.resource;
        let mut links: Vec<_> = object.namespace().map(|name| Link::Namespace(name.to_owned())).into_iter().collect();
        links.push(Link::Crd(resource.to_string()));
        links.extend(link::storage_of(object).into_iter().map(Link::Storage));
        links.retain(|link| self.waiters.borrow().waits(link));
        links
    }

    fn select(&self, object: &Object) -> Option<Membership> {
        let waiting = self.waiting_for(object);
        let (state, via) = match waiting.first() {
            _ if object.is_deleting() => (DeletionState::Deleting, Via::Itself),
            Some(Link::Namespace(_)) => (DeletionState::Pending, Via::Namespace),
            Some(Link::Crd(_)) => (DeletionState::Pending, Via::Crd),
            Some(_) => {
                return Some(Membership { blocks: waiting, ..Membership::new(DeletionState::Live, Via::Holder) });
            }
            None => return None,
        };
        Some(self.admit(object, waiting, Membership::new(state, via)))
    }

    /// Which owners are stuck is known only once every kind is listed, so all of them are linked.
    fn admit(&self, object: &Object, mut blocks: Vec<Link>, membership: Membership) -> Membership {
        blocks.extend(link::blocked_owners(object).map(|uid| Link::Owner(uid.to_owned())));
        self.waiters.borrow_mut().note(object, &blocks);
        Membership { blocks, ..membership }
    }

    /// Finds the dependents that the garbage collector has failed to delete. This takes a second
    /// pass, which is made only if some owner is being deleted in the foreground.
    async fn undeleted_dependents(&self, apis: &[Rc<Api>]) -> Vec<Listed> {
        let mut namespaces: Vec<_> = (self.waiters.borrow().waiting())
            .filter(|(link, _)| matches!(link, Link::Owner(_)))
            .map(|(_, owner)| owner.object.namespace.clone())
            .collect();
        namespaces.dedup();
        let namespace = match &namespaces[..] {
            [] => return Vec::new(),
            [only] => only.as_deref(),
            _ => None,
        };
        let select = |object: &Object| {
            let owner =
                link::blocked_owners(object).find(|uid| self.waiters.borrow().waits(&Link::Owner((*uid).into())))?;
            let waiting = self.waiting_for(object);
            let was_selected = matches!(waiting.first(), Some(Link::Namespace(_) | Link::Crd(_)));
            let membership =
                Membership { owner: Some(owner.to_owned()), ..Membership::new(DeletionState::Pending, Via::Owner) };
            if was_selected || dependents::state_of(object) != DeletionState::Pending {
                return None;
            }
            Some(self.admit(object, waiting, membership))
        };
        let apis = apis.iter().filter(|api| namespace.is_none() || api.scope == Scope::Namespaced);
        let queries = apis.map(|api| Query::all(Kind::Resource(api.resource.clone()), namespace));
        self.diagnoser.list(queries, select).await
    }
}

//! Ties each cause to everything that it holds, directly or through objects that wait.

use super::{graph::Held, stuck::Stuck};
use crate::{
    cluster::Object,
    plan::known,
    why::{
        cause::Priority,
        causes::{dependents, objects::Unexplained, status, volumes::InUse},
        diagnoser::{Diagnoser, a_few_at_a_time},
        group::{DeletionState, ObjectGroup},
        link::Link,
        probes::api_service,
        tree::Reason,
    },
};

/// One cause, as found on one group or one container.
pub struct Hold {
    pub reason: Reason,
    pub held: Held,
    /// The position of the group that it was found on.
    pub group: Option<usize>,
}

impl Hold {
    fn without_group(reason: Reason, held: Held) -> Self {
        Self { reason, held, group: None }
    }

    pub fn is_certain(&self) -> bool {
        self.reason.priority() != Some(Priority::Possible)
    }
}

/// Returns everything that the certain ones among `holds` hold.
pub fn explained(holds: &[Hold]) -> Held {
    let mut all = Held::default();
    for hold in holds.iter().filter(|hold| hold.is_certain()) {
        all.extend(&hold.held);
    }
    all
}

pub async fn find(diagnoser: &Diagnoser<'_>, stuck: &mut Stuck) -> Vec<Hold> {
    let hidden = std::mem::take(&mut stuck.hidden);
    let on_groups =
        stuck.groups.iter().enumerate().map(|(position, group)| on_group(diagnoser, stuck, position, group));
    let mut holds: Vec<_> = a_few_at_a_time(on_groups).await.into_iter().flatten().collect();

    let namespaces = || diagnoser.namespaces.terminating();
    let link = |namespace: &Object| Link::Namespace(namespace.name().to_owned());
    for broken in hidden {
        // Only a namespace's own report shows that it has objects of a kind that cannot be listed.
        let is_held =
            |it: &&Object| diagnoser.namespaces.failure(it.name()).is_some_and(|says| broken.is_named_in(says));
        let links: Vec<_> =
            namespaces().filter(is_held).map(link).chain([Link::Crd(broken.crd.name.clone())]).collect();
        holds.push(Hold::without_group(Reason::ConversionWebhook(broken), stuck.waiters.behind(&links)));
    }
    // The namespace controller does not finish while any group at all fails to say what it serves.
    let all_namespaces = stuck.waiters.behind(&namespaces().map(link).collect::<Vec<_>>());
    if !all_namespaces.is_empty() {
        let services = api_service::behind(diagnoser.reader, &diagnoser.reader.discovery().await.errors()).await;
        holds
            .extend(services.into_iter().map(|it| Hold::without_group(Reason::ApiService(it), all_namespaces.clone())));
    }
    for namespace in namespaces() {
        let hold = |it| Hold::without_group(Reason::NamespaceFinalizer(it), stuck.waiters.behind(&[link(namespace)]));
        holds.extend(status::spec_finalizers(namespace).into_iter().map(hold));
    }

    // What is left has no cause under it. Contents go first, since they explain their containers.
    holds.extend(left_to_kubernetes(stuck, &explained(&holds)));
    holds.extend(left_containers(diagnoser, stuck, &explained(&holds)).await);
    holds.retain(|hold| !hold.held.is_empty());
    holds
}

async fn on_group(diagnoser: &Diagnoser<'_>, stuck: &Stuck, position: usize, group: &ObjectGroup) -> Vec<Hold> {
    // A live object is in a scan only because it uses storage. It is a cause, and is not stuck itself.
    if group.state == DeletionState::Live {
        return vec![Hold::without_group(Reason::VolumeInUse(InUse::by(group)), stuck.waiters.behind(&group.blocks))];
    }
    let hold = |reason| Hold { reason, held: stuck.waiters.with_group(position, group), group: Some(position) };
    let orphaning = diagnoser.orphaning(group).await;
    diagnoser.causes(group).await.into_iter().chain(orphaning.map(Reason::Dependents)).map(hold).collect()
}

/// Accounts for the objects that are being deleted and that no cause has been found for.
fn left_to_kubernetes(stuck: &Stuck, explained: &Held) -> Vec<Hold> {
    let hold = |(position, group): (usize, &ObjectGroup)| {
        if group.state != DeletionState::Deleting || group.api.resource.is_one_of(&known::CONTAINERS) {
            return None;
        }
        let held = if group.members.is_empty() && !explained.groups.contains(&position) {
            stuck.waiters.with_group(position, group)
        } else {
            stuck
                .waiters
                .with_all_above(group.members.keys().filter(|uid| !explained.waiters.contains(*uid)).cloned().collect())
        };
        let reason = dependents::of(group).map_or(Reason::Unexplained(Unexplained {}), Reason::Dependents);
        Some(Hold { reason, held, group: Some(position) })
    };
    stuck.groups.iter().enumerate().filter_map(hold).collect()
}

/// Falls back on what a namespace or a CRD says of itself, since Kubernetes sees what the caller may not.
async fn left_containers(diagnoser: &Diagnoser<'_>, stuck: &Stuck, explained: &Held) -> Vec<Hold> {
    let containers = stuck.groups.iter().filter(|it| it.api.resource.is_one_of(&known::CONTAINERS));
    let deleting =
        containers.filter(|group| group.state == DeletionState::Deleting).flat_map(|group| group.members.keys());
    let ask = deleting.filter(|uid| !explained.waiters.contains(*uid)).map(async |uid| {
        let object = &stuck.waiters.get(uid)?.object;
        let container = diagnoser.reader.get(object.resource.as_str(), None, &object.name).await?;
        let condition = status::conditions(&container, true).into_iter().next();
        let reason = condition.map_or(Reason::Unexplained(Unexplained {}), Reason::Condition);
        Some(Hold::without_group(reason, stuck.waiters.with_all_above(vec![uid.clone()])))
    });
    a_few_at_a_time(ask).await.into_iter().flatten().collect()
}

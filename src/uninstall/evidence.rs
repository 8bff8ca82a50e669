//! All that an uninstall reads before it decides.

use futures::future::join_all;

use super::words;
use crate::{
    attribution::operator::{
        neighbours::{self, Neighbour},
        survey::Survey,
        workloads::Component,
    },
    cluster::{Cluster, Key, Kind, Query},
    draft::{self, Parts},
    helm::release::Release,
    inventory::{
        reader::BestEffortReader,
        snapshot::{self, Snapshot},
    },
    kubernetes::{
        pod,
        rbac::{self, Rbac},
    },
    plan::{Labels, Resource, Scope, Selector, known},
    plan_writer::Is,
    report::{Event, ObjectRef, Outcome},
    safety::{helm_controllers, proof::Proof},
};

/// Charts add their kinds to these roles for people's sake, so they show nothing of a program that has one.
const ROLES_FOR_PEOPLE: [&str; 3] = ["view", "edit", "admin"];

pub struct Evidence {
    pub survey: Survey,
    /// The cluster at the time of the look.
    pub now: Snapshot,
    /// The stages that a draft would have.
    pub parts: Parts,
    pub rbac: Rbac,
    pub neighbours: Vec<Neighbour>,
    /// Whether a container of the operator is running. One that is not ready may well be at work.
    pub is_at_work: bool,
}

impl Evidence {
    pub async fn gather(cluster: &Cluster, mut release: Release, since: Option<Snapshot>) -> Outcome<Self> {
        if release.unread > 0 {
            return Err(words::unparsed(&release));
        }
        release.add_strays(cluster).await?;
        let since = match since {
            Some(since) => since,
            None => snapshot::as_of(cluster, release.installed).await?,
        };
        let reader = BestEffortReader::new(cluster);
        let mut survey = Survey::gather(&reader, release, Some(since), true).await;
        // Unlike a draft's, these stages run when the post-delete hooks have ended.
        survey.release.has_post_delete_hooks = false;
        let rbac = reader.rbac().await.unwrap_or_default().without(&ROLES_FOR_PEOPLE);
        let (neighbours, is_at_work) =
            tokio::join!(neighbours::find(&reader, &survey, &rbac), is_at_work(cluster, &survey));
        let parts = draft::parts(&reader, &survey).await?;
        if reader.was_forbidden() {
            return Err(words::forbidden(reader.unseen()));
        }
        let needed =
            [&[known::CLAIMS, known::SECRETS, known::CRDS][..], &known::WORKLOADS, &rbac::ROLES, &rbac::BINDINGS];
        if let Some(unseen) =
            needed.concat().into_iter().map(Resource::known).find(|it| survey.census.unlisted.contains(it))
        {
            return Err(words::unseen(unseen.as_str()));
        }
        for unseen in reader.unseen() {
            cluster.reporter().emit(Event::Unseen(unseen));
        }
        let now = survey.census.snapshot.take().unwrap_or_default();
        refuse_if_it_would_return(cluster, &survey.release).await?;
        Ok(Self { survey, now, parts, rbac, neighbours, is_at_work: is_at_work? })
    }

    /// The workloads that could set a finalizer, or act on one.
    pub fn controllers(&self) -> impl Iterator<Item = &ObjectRef> {
        controllers(&self.survey).map(Component::object)
    }

    pub fn controllers_pods(&self) -> impl Iterator<Item = Selector> {
        controllers(&self.survey).map(pods)
    }

    /// Whether it is a ServiceAccount that another workload runs as.
    pub fn is_anothers_account(&self, object: &ObjectRef) -> bool {
        let key = Key::new(object.namespace.as_deref(), &object.name);
        object.resource == "serviceaccounts" && self.neighbours.iter().any(|it| it.account == key)
    }

    /// Another workload that would miss `kind`.
    pub fn follower_of(&self, kind: &Resource) -> Option<&ObjectRef> {
        self.neighbours.iter().find(|it| it.uses(&self.survey, kind)).map(|it| &it.workload)
    }

    /// The other workloads that could have a finalizer on objects of `kind`.
    pub fn writers_of<'a>(&'a self, kind: &'a Resource) -> impl Iterator<Item = &'a ObjectRef> {
        let writes = |it: &&Neighbour| it.uses(&self.survey, kind) && it.rights.may_change_some(kind);
        self.neighbours.iter().filter(writes).map(|it| &it.workload)
    }
}

fn controllers(survey: &Survey) -> impl Iterator<Item = &Component> {
    survey.operator.components.iter().filter(|component| component.rights.writes())
}

fn pods(component: &Component) -> Selector {
    let object = component.object();
    let labels = Labels::try_from(serde_json::Value::from(component.workload.selector.to_string())).unwrap_or_default();
    let namespaces = object.namespace.iter().cloned().collect();
    let pods = Selector::of_kind(&Resource::known(known::PODS), Scope::Namespaced, namespaces);
    Selector { labels, ..pods }.with("metadata.name", Is::like([format!("{}-*", object.name)]))
}

async fn is_at_work(cluster: &Cluster, survey: &Survey) -> Outcome<bool> {
    let queries = controllers(survey).flat_map(|it| Query::covering(&pods(it), &survey.release.namespace));
    let note = |is_running: &mut bool, pod| {
        *is_running |= pod::Status::of(&pod).container_statuses.iter().any(|it| it.state.running.is_some());
    };
    let found = join_all(queries.map(async |query| cluster.fold(&query.whole(), note).await)).await;
    Ok(found.into_iter().collect::<Result<Vec<bool>, _>>()?.contains(&true))
}

/// Data that could not be listed could not be kept from the garbage collector.
pub fn require_data_kinds(now: &Snapshot) -> Outcome {
    let unseen = [known::CLAIMS, known::SECRETS].into_iter().find(|it| !now.is_complete(&Resource::known(it)));
    unseen.map_or(Ok(()), |resource| Err(words::unseen(resource)))
}

/// Flux and k3s would install the release again, perhaps in the middle of the clean-up.
async fn refuse_if_it_would_return(cluster: &Cluster, release: &Release) -> Outcome {
    let mut proofs = Vec::new();
    if let Some((namespace, name)) = &release.flux_source {
        let source = cluster.get(&Kind::known(known::FLUX_HELM_RELEASES), Some(namespace), name).await?;
        proofs.extend(source.map(|source| helm_controllers::by_helm_release(&source, "bookend")));
    }
    let charts = cluster.collect(&Query::one(Kind::known(known::K3S_HELM_CHARTS), None, &release.name).whole()).await?;
    proofs.push(helm_controllers::by_helm_charts(&charts, &release.namespace));
    match proofs.into_iter().find(|proof| *proof != Proof::Uninstall) {
        Some(Proof::Stays(why)) => Err(words::would_return(&why)),
        _ => Ok(()),
    }
}

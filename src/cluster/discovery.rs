//! Finds out how a kind is served, asking only about its own group.

use std::{rc::Rc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResourceList};
use serde::de::DeserializeOwned;

use super::{Api, Cluster, Error, ErrorKind, Kind, Result, crd::Crd, kind::prefix, request::Call};
use crate::plan::{FieldPath, Resource, Scope};

/// A group that is down stays down for a while, and whoever asked has to be able to say so.
const GROUP_RETRY_BUDGET: Duration = Duration::from_secs(2);

pub enum Lookup {
    Served(Rc<Api>),
    /// Holds what the group does serve, which is nothing where it is not installed.
    Absent(Vec<Rc<Api>>),
}

impl Cluster {
    /// `None` where the kind is not installed. A group that is down is an error.
    pub async fn api(&self, kind: &Kind) -> Result<Option<Rc<Api>>> {
        Ok(match self.look_up(kind).await? {
            Lookup::Served(api) => Some(api),
            Lookup::Absent(_) => None,
        })
    }

    /// For a kind that every cluster has.
    pub async fn builtin(&self, resource: &str) -> Result<Rc<Api>> {
        let missing = || Error::new(ErrorKind::NotServed, format!("find {resource}"), "not served");
        self.api(&Kind::known(resource)).await?.ok_or_else(missing)
    }

    pub async fn look_up(&self, kind: &Kind) -> Result<Lookup> {
        let entry = self.shared.discovery.served.borrow_mut().entry(kind.clone()).or_default().clone();
        let mut known = entry.lock().await;
        if let Some(api) = &*known {
            return Ok(Lookup::Served(api.clone()));
        }
        let mut lookup = self.search(kind).await?;
        if let Lookup::Absent(_) = lookup {
            // An API server that is starting answers 404 for the CRDs that it has yet to load.
            self.await_readiness().await?;
            lookup = self.search(kind).await?;
        }
        if let Lookup::Served(api) = &lookup {
            *known = Some(api.clone());
        }
        Ok(lookup)
    }

    /// Makes the next look-up ask again.
    pub fn forget(&self, kind: &Kind) {
        self.shared.discovery.served.borrow_mut().remove(kind);
    }

    /// The same for every kind.
    pub fn forget_all(&self) {
        self.shared.discovery.served.borrow_mut().clear();
    }

    /// The kind of `crd` at `version`, which look-ups then take from the CRD. Discovery lags behind
    /// that, and never has a CRD that is not established, though objects can be written to one.
    pub fn learn(&self, crd: Crd<'_>, version: &str) -> Kind {
        let api = crd.api(version);
        let is_served = crd.serves(version);
        let kind = api.exact_kind();
        let entry = Rc::new(is_served.then(|| Rc::new(api)).into());
        self.shared.discovery.served.borrow_mut().insert(kind.clone(), entry);
        kind
    }

    /// Has every query of `kind` that looks at `fields` read it at the version of `api`.
    pub fn pin(&self, kind: Kind, fields: Vec<FieldPath>, api: &Api) {
        self.shared.discovery.pinned.borrow_mut().insert((kind, fields), api.exact_kind());
    }

    /// `kind` at the version that has `fields`. Another version would show them as absent.
    pub fn pinned(&self, kind: &Kind, fields: &[FieldPath]) -> Kind {
        let pinned = self.shared.discovery.pinned.borrow();
        let at = |fields: &[FieldPath]| pinned.get(&(kind.clone(), fields.to_vec()));
        at(fields).or_else(|| at(&[])).unwrap_or(kind).clone()
    }

    /// Has the kind of `crd` read and written at its storage version, which takes no conversion webhook.
    pub fn read_as_stored(&self, crd: Crd<'_>) {
        self.pin(Kind::known(crd.name()), Vec::new(), &crd.api(crd.storage()));
    }

    /// The resource at each version that serves it, the preferred one first.
    pub async fn versions_of(&self, kind: &Kind) -> Result<Vec<Api>> {
        let mut apis = Vec::new();
        for version in self.group_versions(kind).await? {
            apis.extend(self.resources(&version).await?.into_iter().find(|api| kind.is(api)));
        }
        Ok(apis)
    }

    /// Everything that the group of `kind` serves.
    pub(super) async fn apis_of(&self, kind: &Kind) -> Result<Vec<Rc<Api>>> {
        // An API server that is starting has yet to load some CRDs.
        self.await_readiness().await?;
        let (apis, error) = self.served(&self.group_versions(kind).await?, |_| false).await;
        error.map_or(Ok(apis), Err)
    }

    /// Everything that can be listed, and the name of each group that could not be read, with the error.
    pub async fn all_apis(&self) -> Result<(Vec<Rc<Api>>, Vec<(String, Error)>)> {
        let groups: Option<APIGroupList> = self.discover("list the API groups".into(), "/apis".into()).await?;
        let groups = groups.unwrap_or_default().groups.into_iter().map(|group| (group.name.clone(), versions(group)));
        let served = std::iter::once((String::new(), vec!["v1".to_owned()])).chain(groups);
        let served = served.map(async |(group, versions)| {
            let (apis, error) = self.served(&versions, |_| false).await;
            (apis, error.map(|error| (group, error)))
        });
        let (apis, errors): (Vec<_>, Vec<_>) = futures::future::join_all(served).await.into_iter().unzip();
        let listable: Vec<_> = apis.into_iter().flatten().filter(|api| api.offers("list")).collect();
        // The caller is about to list them, which would otherwise look each up again.
        let known =
            listable.iter().map(|api| (Kind::Resource(api.resource.clone()), Rc::new(Some(api.clone()).into())));
        self.shared.discovery.served.borrow_mut().extend(known);
        Ok((listable, errors.into_iter().flatten().collect()))
    }

    async fn await_readiness(&self) -> Result<()> {
        match self.fetch(&Call::get("see that the API server is ready".into(), "/readyz".into())).await {
            // Some clusters do not show it.
            Err(error) if error.kind.is_outage() => Err(error),
            _ => Ok(()),
        }
    }

    async fn group_versions(&self, kind: &Kind) -> Result<Vec<String>> {
        Ok(match kind.group() {
            "" => vec!["v1".to_owned()],
            group => self.discover(format!("look up {kind}"), format!("/apis/{group}")).await?.map_or(vec![], versions),
        })
    }

    async fn search(&self, kind: &Kind) -> Result<Lookup> {
        let mut versions = self.group_versions(kind).await?;
        if let Kind::Manifest { api_version, .. } = kind {
            versions.sort_by_key(|version| version != api_version);
        }
        let (apis, error) = self.served(&versions, |api| kind.is(api)).await;
        match (apis.iter().find(|api| kind.is(api)), error) {
            (Some(api), _) => Ok(Lookup::Served(api.clone())),
            (None, Some(error)) => Err(error),
            (None, None) => Ok(Lookup::Absent(apis)),
        }
    }

    /// Each resource at the first of `versions` that has it, up to the version that has `enough`.
    async fn served(&self, versions: &[String], enough: impl Fn(&Api) -> bool) -> (Vec<Rc<Api>>, Option<Error>) {
        let mut apis = Vec::<Rc<Api>>::new();
        let mut failure = None;
        for version in versions {
            match self.resources(version).await {
                Ok(mut found) => {
                    found.retain(|new| apis.iter().all(|api| api.resource != new.resource));
                    apis.extend(found.into_iter().map(Rc::new));
                }
                Err(error) => failure = failure.or(Some(error)),
            }
            if apis.iter().any(|api| enough(api)) {
                break;
            }
        }
        (apis, failure)
    }

    async fn resources(&self, api_version: &str) -> Result<Vec<Api>> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let hasty = self.with_retry_budget(self.retry_budget.min(GROUP_RETRY_BUDGET));
        let operation = format!("look up {api_version}");
        let list: Option<APIResourceList> = match hasty.discover(operation.clone(), prefix(api_version)).await {
            Err(error) if error.kind.is_outage() => {
                // The group is to blame only if the API server itself answers.
                self.await_readiness().await?;
                hasty.discover(operation, prefix(api_version)).await.map_err(|error| match error.kind {
                    ErrorKind::Server if !group.is_empty() => {
                        error.with_kind(ErrorKind::GroupDown(format!("{version}.{group}")))
                    }
                    _ => error,
                })?
            }
            other => other?,
        };
        let resources = list.unwrap_or_default().resources.into_iter().filter(|resource| !resource.name.contains('/'));
        let apis = resources.map(|resource| Api {
            resource: Resource::new(&resource.name, group),
            api_version: api_version.to_owned(),
            kind: resource.kind,
            scope: if resource.namespaced { Scope::Namespaced } else { Scope::Cluster },
            aliases: resource.short_names.into_iter().flatten().chain([resource.singular_name]).collect(),
            verbs: resource.verbs,
        });
        Ok(apis.collect())
    }

    async fn discover<T: DeserializeOwned>(&self, operation: String, path: String) -> Result<Option<T>> {
        let call = Call::get(operation, path);
        match self.fetch(&call).await {
            Ok(body) => call.parse(&body).map(Some),
            Err(error) if error.kind == ErrorKind::NotServed => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// With the preferred one first.
fn versions(group: APIGroup) -> Vec<String> {
    let mut versions = group.versions;
    versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
    versions.into_iter().map(|version| version.group_version).collect()
}

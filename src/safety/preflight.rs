//! What is checked against the cluster before anything is changed.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use futures::future::join_all;
use tokio::time::Instant;

use crate::{
    cluster::{Absence, Api, Backoff, Cluster, ErrorKind, Kind, Lookup, Query},
    plan::{Plan, Resource, Selector, nearest},
    report::{Exit, Failure, Outcome, Problem},
    rules::Needs,
};

/// Fails with every permission that is still missing at `give_up`.
///
/// Argo CD creates a hook and its RBAC at the same time, so a refusal is not final at once.
pub async fn permissions(cluster: &Cluster, needs: &Needs<'_>, give_up: Instant) -> Outcome {
    let mut missing: Vec<_> = needs.permissions.iter().collect();
    let mut backoff = Backoff::up_to(Duration::from_millis(500));
    let progress = cluster.reporter().progress();
    loop {
        missing = match cluster.missing(missing.clone()).await {
            Ok(still_missing) => still_missing,
            Err(error) if error.kind == ErrorKind::OutOfTime && missing.len() < needs.permissions.len() => missing,
            Err(error) => return Err(error.into()),
        };
        let Some(first) = missing.first() else { return Ok(()) };
        progress.waiting_for(Some(format!("the permission to {first}")));
        if Instant::now() >= give_up || !backoff.pause(cluster).await {
            let problem = |permission| Problem {
                advice: ErrorKind::Forbidden.advice(),
                ..Problem::new(format!("no permission to {permission}"))
            };
            return Err(Failure { problems: missing.iter().map(problem).collect(), ..Failure::none(Exit::NoAccess) });
        }
    }
}

/// Why a resource is not served.
#[derive(Debug, PartialEq)]
enum Explanation<'a> {
    Misspelt(&'a Resource),
    /// With the nearest that its group does serve.
    NotInstalled(Option<&'a Resource>),
}

/// One CRD of a group may be gone while a sibling with a like name is not. Refusing then would
/// wedge an uninstall, so only the singular, a short name or a single typo counts as a
/// misspelling, and not even that if the plan names the sibling too.
fn explain<'a>(resource: &Resource, served: &'a [Rc<Api>], named: &BTreeSet<&Resource>) -> Explanation<'a> {
    let plural = resource.plural();
    let is_alias =
        |api: &&Rc<Api>| api.kind.eq_ignore_ascii_case(plural) || api.aliases.iter().any(|alias| alias == plural);
    if let Some(api) = served.iter().find(is_alias) {
        return Explanation::Misspelt(&api.resource);
    }
    let naive = served.iter().find(|api| format!("{}s", api.kind).eq_ignore_ascii_case(plural));
    let near = nearest(plural, served.iter().map(|api| api.resource.plural()))
        .and_then(|(near, distance)| Some((served.iter().find(|api| api.resource.plural() == near)?, distance)));
    match naive.map(|api| (api, 1)).or(near) {
        Some((api, 1)) if !named.contains(&api.resource) => Explanation::Misspelt(&api.resource),
        near => Explanation::NotInstalled(near.map(|(api, _)| &api.resource)),
    }
}

/// Fails on a misspelt resource or a wrong scope. Returns a sentence on each kind that is not
/// installed, which is no fault but must not pass unsaid.
pub async fn selectors<'a>(
    cluster: &Cluster,
    plan: &Plan,
    selectors: impl IntoIterator<Item = &'a Selector>,
) -> Outcome<Vec<String>> {
    let named = plan.teardown_selectors().chain(plan.sidecar_selectors()).map(|selector| &selector.resource).collect();
    let check = async |selector: &Selector| {
        let resource = &selector.resource;
        let kind = Kind::Resource(resource.clone());
        if resource.is_whole_group() {
            let kinds = cluster.expand(&Query { scope: selector.required_scope(), ..Query::all(kind, None) }).await;
            return Ok(kinds
                .is_ok_and(|kinds| kinds.is_empty())
                .then(|| format!("{selector} stands for no kind that is installed")));
        }
        match cluster.look_up(&kind).await {
            Ok(Lookup::Served(api)) => {
                Query { scope: Some(selector.scope()), ..Query::all(kind, None) }.check_scope(&api)?;
                Ok(None)
            }
            Ok(Lookup::Absent(served)) => match explain(resource, &served, &named) {
                Explanation::Misspelt(meant) if cluster.confirm_absence(&kind, Absence::Assumed).await.is_err() => {
                    Ok(Some(format!("{resource} is not served, though `{meant}` is")))
                }
                Explanation::Misspelt(meant) => {
                    let message = format!("the cluster has no `{resource}`; did you mean `{meant}`?");
                    Err(Failure::new(Exit::BadInput, Problem::new(message)))
                }
                Explanation::NotInstalled(near) => {
                    Ok(Some(match cluster.confirm_absence(&kind, Absence::Proven).await {
                        Err(error) if error.kind == ErrorKind::Hidden => error.to_string(),
                        confirmed => {
                            let group = near.map_or("nor is its group".into(), |near| {
                                format!("though its group is (did you mean `{near}`?)")
                            });
                            let doubt = confirmed.err().map(|error| format!("; {error}")).unwrap_or_default();
                            format!("{resource} is not installed, {group}{doubt}")
                        }
                    }))
                }
            },
            // An earlier stage may be the one that clears it.
            Err(error) if matches!(error.kind, ErrorKind::GroupDown(_)) => {
                Ok(Some(format!("{resource} cannot be checked: {error}")))
            }
            Err(error) => Err(error.into()),
        }
    };
    let outcomes: Vec<Outcome<Option<String>>> = join_all(selectors.into_iter().map(check)).await;
    let remarks = outcomes.iter().flatten().flatten().cloned().collect();
    Failure::gather(outcomes.into_iter().map(|outcome| outcome.map(drop))).map(|()| remarks)
}

/// The same, with each sentence given as a warning.
pub async fn selectors_or_warn<'a>(
    cluster: &Cluster,
    plan: &Plan,
    list: impl IntoIterator<Item = &'a Selector>,
) -> Outcome {
    for remark in selectors(cluster, plan, list).await? {
        cluster.reporter().warn(remark);
    }
    Ok(())
}

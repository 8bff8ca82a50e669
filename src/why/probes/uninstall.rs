//! Finds out where `bookend uninstall` is the way out.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use crate::{
    cluster::{Kind, Object, Query},
    helm::{
        records,
        release::Release,
        ways::{NeededKinds, Way, WrittenKind},
    },
    inventory::reader::BestEffortReader,
    plan::{Labels, known, names},
    report::{ObjectRef, words},
    why::{
        cause::{Cause, IdleController},
        causes::uninstall::{UnfinishedUninstall, UnservedKind},
    },
};

/// With a release's name before it, this names the ConfigMap that an uninstall deletes last.
const JOURNAL: &str = "-bookend-uninstall";

/// Finds the kinds that Helm needs for `release` and the cluster lacks. A group that is down is only a gap.
pub async fn unserved_kinds(reader: &BestEffortReader, release: &Release) -> Vec<UnservedKind> {
    let Some(record) = latest_record(reader, release).await else { return Vec::new() };
    let needed = NeededKinds::of(&record);
    let look_up = async |written: &WrittenKind| {
        let WrittenKind { api_version, kind } = written.clone();
        let wanted = Kind::Manifest { api_version: api_version.clone(), kind: kind.clone() };
        let served_as = reader.seen(reader.cluster.api(&wanted).await)?.map(|api| api.api_version.clone());
        if served_as.as_ref() == Some(&api_version) {
            return None;
        }
        Some(UnservedKind { api_version, kind, served_as, in_hook: !needed.always.contains(written) })
    };
    join_all(needed.always.union(&needed.to_uninstall).map(look_up)).await.into_iter().flatten().collect()
}

async fn latest_record(reader: &BestEffortReader, release: &Release) -> Option<Object> {
    let revisions = records::revisions(&reader.cluster, &release.name, Some(&release.storage_namespace)).await;
    let latest = reader.seen(revisions)?.into_iter().max_by_key(|revision| revision.number)?;
    reader.seen(reader.cluster.refresh(&latest.record).await)?
}

fn unfinished_in(journal: &Object) -> Option<UnfinishedUninstall> {
    let texts = journal.value.get("data")?.as_object()?.values().filter_map(Value::as_str);
    let purge = texts.filter_map(|text| serde_json::from_str::<Value>(text).ok()).any(|it| it["purge"] == true);
    let release = journal.name().strip_suffix(JOURNAL)?.to_owned();
    Some(UnfinishedUninstall { release, journal: journal.reference(), purge })
}

/// Finds an uninstall of `release` that has begun in the namespace that was asked about.
pub async fn unfinished(reader: &BestEffortReader, release: &str) -> Option<UnfinishedUninstall> {
    let namespace = reader.cluster.default_namespace();
    unfinished_in(&reader.get(known::CONFIG_MAPS, Some(namespace), &format!("{release}{JOURNAL}")).await?)
}

/// Finds the uninstalls that would take off the finalizers among `causes` whose controller does not run.
///
/// These are only further ways, so what cannot be read here is no gap in the answer.
pub async fn ways(reader: &BestEffortReader, causes: &[&dyn Cause]) -> Vec<Way> {
    let idle: BTreeSet<_> = causes.iter().filter_map(|cause| cause.idle_controller()).collect();
    let mut ways = Vec::new();
    for controller in idle.into_iter().take(words::NAMED) {
        let found = match controller {
            IdleController::Unseen => all_unfinished(reader).await,
            IdleController::Installed(workload) => Vec::from_iter(remove_release_of(reader, workload).await),
        };
        for way in found {
            if !ways.contains(&way) {
                ways.push(way);
            }
        }
    }
    ways
}

async fn all_unfinished(reader: &BestEffortReader) -> Vec<Way> {
    let labels = Labels::equal_to([(names::ROLE_LABEL, "uninstall")]);
    let query = Query { labels, ..Query::all(Kind::known(known::CONFIG_MAPS), None).whole() };
    let journals = reader.cluster.collect(&query).await.unwrap_or_default();
    journals.iter().filter_map(unfinished_in).map(|uninstall| uninstall.way("")).collect()
}

/// Helm's annotations outlast a release, so the release has to be there and to have the workload.
async fn remove_release_of(reader: &BestEffortReader, workload: &ObjectRef) -> Option<Way> {
    let cluster = &reader.cluster;
    let kind = Kind::Resource(workload.resource.clone());
    let live = cluster.get(&kind, workload.namespace.as_deref(), &workload.name).await.ok()??;
    let name = live.annotation(names::HELM_RELEASE_ANNOTATION)?;
    let namespace = live.annotation(names::HELM_NAMESPACE_ANNOTATION)?;
    let revisions = records::revisions(cluster, name, Some(namespace)).await.ok()?;
    let release = Release::latest(cluster, name, &revisions).await.ok()??;
    release.source_of(&live)?;
    let to = format!("remove {} and its finalizers for good, with all of the release {name}", workload.name);
    Some(Way::bookend_uninstall(&to, name, namespace, &release.info.status))
}

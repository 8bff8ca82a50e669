//! Moves a CRD's storage version once its conversion webhook answers, and back before the webhook goes.
//!
//! An object that is stored at the new version can be read only for as long as that webhook runs.

use std::time::Duration;

use serde_json::json;

use super::{served, serving, update};
use crate::{
    cluster::{Backoff, Cluster, ErrorKind, Kind, Object, Patch, Result, crd::Crd, owners},
    engine::{converge, pruning, verbs::migrate},
    plan::known,
    record::{Conversion, Record, Serving, Store},
    report::{Action, Exit, Failure, Outcome, Problem},
};

/// How long a webhook that ought to be running gets to answer.
const ANSWERING_TIME: Duration = Duration::from_secs(4);

#[derive(PartialEq)]
enum Answer {
    Converts,
    NothingToConvert,
    /// With the API server's words.
    None(String),
}

/// The CRD, for as long as it calls the webhook of `entry`.
pub(super) async fn read(cluster: &Cluster, name: &str, entry: &Conversion) -> Result<Option<Object>> {
    let live = cluster.retry(async || cluster.get(&Kind::known(known::CRDS), None, name).await).await?;
    Ok(live.filter(|live| serving::calls(Crd(&live.value), entry)))
}

/// Reads one object through the storage version and through `version`. One of the two is converted.
async fn ask(cluster: &Cluster, crd: Crd<'_>, version: &str) -> Result<Answer> {
    let hasty = cluster.within(ANSWERING_TIME);
    let convert = async {
        let query = pruning::objects_at(&hasty, crd, crd.storage());
        let Some(object) = hasty.list(&query).await?.next().await? else { return Ok(Answer::NothingToConvert) };
        let kind = pruning::objects_at(&hasty, crd, version).kind;
        Ok(match hasty.get(&kind, object.namespace(), object.name()).await? {
            Some(_) => Answer::Converts,
            None => Answer::None(format!("{} has just gone", object.reference())),
        })
    };
    let answer: Result<Answer> = convert.await;
    match answer {
        Err(error) if error.kind == ErrorKind::ConversionDown || error.kind.is_outage() => {
            Ok(Answer::None(error.to_string()))
        }
        answer => answer,
    }
}

/// Serves the CRD as `serving`, unless an object would lose a field by that.
pub(super) async fn serve(cluster: &Cluster, live: &Object, serving: &Serving) -> Outcome<Object> {
    let attempt = async || {
        let Some(live) = cluster.refresh(live).await? else { return Ok(Ok(live.clone())) };
        let new = json!({"metadata": live.metadata(), "spec": serving::spec(Crd(&live.value), serving)});
        if let Err(refusal) = pruning::check_change(cluster, Crd(&live.value), Crd(&new), &Some).await {
            return Ok(Err(refusal));
        }
        let patch = json!({"spec": update::replacing(&live.value["spec"], new["spec"].clone())});
        let updated = cluster.update(&live, "update", Patch::Exact(patch)).await?;
        if updated.generation() != live.generation() {
            let detail = format!("serves {}, and stores {}", serving.served.join(", "), serving.storage);
            cluster.report(Action::Updated, live.reference(), Some(detail));
        }
        Ok(Ok(updated))
    };
    cluster.retry(attempt).await?
}

/// Has the CRD store at `version`. Only then can a dry run show what the webhook does to an object,
/// so the move is taken back at once if one would lose a field.
async fn store_at(cluster: &Cluster, live: &Object, from: &str, version: &str) -> Outcome {
    let at = |version: &str| Serving { storage: version.to_owned(), ..serving::of(Crd(&live.value)) };
    let moved = serve(cluster, live, &at(version)).await?;
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    loop {
        // Until then, the dry run may meet an API server that has yet to see the move.
        let is_settled = migrate::time_to_settle(&moved, cluster.now()).is_zero();
        match pruning::check_migration(cluster, Crd(&moved.value)).await {
            Err(refusal) if refusal.exit == Exit::Refused => {
                return serve(cluster, &moved, &at(from)).await.and(Err(refusal));
            }
            Ok(()) if !is_settled => {
                backoff.pause(cluster).await;
            }
            outcome => return outcome,
        }
    }
}

async fn note(cluster: &Cluster, store: &Store, name: &str, entry: Option<&Conversion>) -> Outcome {
    let change = |record: &mut Record| {
        match entry {
            Some(entry) => record.conversions.insert(name.to_owned(), entry.clone()),
            None => record.conversions.remove(name),
        };
    };
    Ok(cluster.retry(async || store.on(cluster).update_for_install(change).await).await?)
}

/// Writes down that the CRD is about to count on a webhook, and returns what is then on the record.
pub(super) async fn begin(cluster: &Cluster, store: &Store, name: &str, mut entry: Conversion) -> Outcome<Conversion> {
    let record = cluster.retry(async || store.read().await).await?.unwrap_or_default();
    if let Some((_, unfinished)) = record.pending_conversions().find(|(crd, _)| *crd == name) {
        entry.before = unfinished.before.clone();
    }
    note(cluster, store, name, Some(&entry)).await.map(|()| entry)
}

/// When to move the storage version.
#[derive(Debug, PartialEq)]
enum StorageMove {
    Now,
    AtInstall,
    /// Once the webhook answers. It has the API server's words.
    Wait(String),
}

/// Before the release is applied, only a conversion that works shows that the webhook is there.
fn next_move(answer: Answer, is_applied: bool) -> StorageMove {
    match answer {
        Answer::Converts => StorageMove::Now,
        _ if !is_applied => StorageMove::AtInstall,
        Answer::NothingToConvert => StorageMove::Now,
        Answer::None(why) => StorageMove::Wait(why),
    }
}

/// Finishes the move of `entry`. Before the release is applied, it does so only if a webhook answers already.
pub async fn advance(cluster: &Cluster, store: &Store, name: &str, entry: &Conversion, is_applied: bool) -> Outcome {
    let (Some(live), Some(version)) = (read(cluster, name, entry).await?, &entry.pending) else {
        return note(cluster, store, name, None).await;
    };
    let is_finished = if *version == entry.before.storage {
        is_applied
    } else {
        move_storage(cluster, &live, &entry.before.storage, version, is_applied).await?
    };
    if !is_finished {
        return Ok(());
    }
    note(cluster, store, name, Some(&Conversion { pending: None, ..entry.clone() })).await
}

/// Has the CRD store at `version` once its webhook answers, and says whether it did.
pub(super) async fn move_storage(
    cluster: &Cluster,
    live: &Object,
    from: &str,
    version: &str,
    is_applied: bool,
) -> Outcome<bool> {
    let name = live.name();
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    let progress = cluster.reporter().progress();
    loop {
        match next_move(ask(cluster, Crd(&live.value), version).await?, is_applied) {
            StorageMove::Now => break,
            StorageMove::AtInstall => {
                cluster
                    .reporter()
                    .note(format!("the install moves {name} to {version}, once its conversion webhook answers"));
                return Ok(false);
            }
            StorageMove::Wait(why) => {
                progress.waiting_for(Some(format!("the conversion webhook of {name} to answer")));
                if !backoff.pause(cluster).await {
                    let message =
                        format!("does not store {version} yet, since its conversion webhook does not answer: {why}");
                    let problem =
                        Problem::about(live.reference(), message).advise("Bring the webhook up, or roll back.");
                    return Err(Failure::new(Exit::NotDone, problem));
                }
            }
        }
    }
    store_at(cluster, live, from, version).await.map(|()| true)
}

/// Stores every object at the version that clients prefer, so that the kind can be listed once its webhook is gone.
///
/// All versions stay served, since Helm 3 would not serve one again when it installs the release anew.
pub async fn do_without_webhook(cluster: &Cluster, name: &str) -> Outcome {
    let get = async || cluster.get(&Kind::known(known::CRDS), None, name).await;
    let Some(live) = cluster.retry(get).await? else { return Ok(()) };
    let crd = Crd(&live.value);
    let version = crd.preferred();
    let Some(other) = crd.stored().find(|stored| *stored != version) else { return Ok(()) };
    if ask(cluster, crd, if crd.storage() == version { other } else { version }).await? != Answer::Converts {
        return Ok(());
    }
    let moved = store_at(cluster, &live, crd.storage(), version).await;
    // Helm 4 has to be able to write the versions again.
    let hand_back = async || match get().await?.and_then(|now| Some((owners::handed_back(&live, &now)?, now))) {
        Some((entries, now)) => cluster.patch(&now, "update", Patch::owners(entries)).await,
        None => Ok(()),
    };
    cluster.retry(hand_back).await?;
    moved?;
    converge(cluster, &[migrate::task(name)]).await.map(drop)
}

/// What it takes to serve a CRD as an earlier release did.
#[derive(Debug, PartialEq)]
enum WayBack<'a> {
    NotNeeded,
    VersionIsGone,
    Serve,
    /// Objects may be stored at this version, which the earlier release does not serve.
    MigrateFrom(&'a str),
}

fn way_back<'a>(crd: Crd<'a>, is_pending: bool, serving: &Serving) -> WayBack<'a> {
    if !is_pending && !serving::goes_beyond(crd, serving) {
        return WayBack::NotNeeded;
    }
    if crd.entry(&serving.storage).is_none() {
        return WayBack::VersionIsGone;
    }
    let is_newer = |stored: &&str| *stored != serving.storage && serving.served.iter().all(|it| it != stored);
    crd.stored().find(is_newer).map_or(WayBack::Serve, WayBack::MigrateFrom)
}

/// Serves the CRD as `serving` again, so that it does without the webhook of `entry`. Its schemas stay.
pub async fn go_back(cluster: &Cluster, store: &Store, name: &str, entry: &Conversion, serving: &Serving) -> Outcome {
    let Some(live) = read(cluster, name, entry).await? else { return note(cluster, store, name, None).await };
    let crd = Crd(&live.value);
    let version = &serving.storage;

    let give_up = |why: String| {
        cluster.reporter().warn(format!(
            "{name} cannot go back to {version}, since {why}. Its objects need the conversion webhook {}, so go on to a \
             release that runs it",
            entry.webhook
        ));
        Ok(())
    };
    match way_back(crd, entry.pending.is_some(), serving) {
        WayBack::NotNeeded => return Ok(()),
        WayBack::VersionIsGone => return give_up("it no longer has that version".into()),
        WayBack::Serve => {}
        WayBack::MigrateFrom(newer) => {
            let other = if crd.storage() == version { newer } else { version };
            if let Answer::None(why) = ask(cluster, crd, other).await? {
                return give_up(format!("it may store objects at {newer}, and {why}"));
            }
            store_at(cluster, &live, crd.storage(), version).await?;
            converge(cluster, &[migrate::task(name)]).await?;
        }
    }
    serve(cluster, &live, serving).await?;
    served::wait(cluster, name).await?;
    let remaining =
        serving::address(&serving.conversion).map(|webhook| Conversion { webhook, pending: None, ..entry.clone() });
    note(cluster, store, name, remaining.as_ref()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn before_the_release_only_a_working_conversion_moves_the_storage_version() {
        let silence = || Answer::None("refused".into());
        for (answer, is_applied, expected) in [
            (Answer::Converts, false, StorageMove::Now),
            (Answer::NothingToConvert, false, StorageMove::AtInstall),
            (silence(), false, StorageMove::AtInstall),
            (Answer::Converts, true, StorageMove::Now),
            (Answer::NothingToConvert, true, StorageMove::Now),
            (silence(), true, StorageMove::Wait("refused".into())),
        ] {
            assert_eq!(next_move(answer, is_applied), expected);
        }
    }

    #[test]
    fn going_back_migrates_only_what_may_be_stored_at_a_newer_version() {
        let conversion = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": "a"}}});
        let earlier = Serving { served: vec!["v1".into()], storage: "v1".into(), conversion: conversion.clone() };
        for (versions, stored, is_pending, expected) in [
            (&["v1"][..], &["v1"][..], false, WayBack::NotNeeded),
            (&["v1"], &["v1"], true, WayBack::Serve),
            (&["v1", "v2"], &["v1"], false, WayBack::Serve),
            (&["v1", "v2"], &["v1", "v2"], false, WayBack::MigrateFrom("v2")),
            (&["v2"], &["v2"], false, WayBack::VersionIsGone),
        ] {
            let entries: Vec<_> = versions.iter().map(|name| json!({"name": name, "served": true})).collect();
            let crd =
                json!({"spec": {"versions": entries, "conversion": conversion}, "status": {"storedVersions": stored}});
            assert_eq!(way_back(Crd(&crd), is_pending, &earlier), expected, "{versions:?} storing {stored:?}");
        }
    }
}

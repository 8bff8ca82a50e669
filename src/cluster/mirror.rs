//! Follows a query for ever. Errors are reported and retried.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    pin::pin,
    time::Duration,
};

use futures::TryStreamExt;

use super::{Backoff, Cluster, ErrorKind, Key, Object, Query, Result, WatchEvent};

/// An idle sidecar renews its watches about once a minute.
const WINDOWS: u32 = 5;
/// Discovery cannot be watched, so a kind that is not installed is asked for about this often.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub enum MirrorEvent<'a, T> {
    /// The digest of an object came, went or changed.
    Changed { key: &'a Key, old: Option<&'a T>, new: Option<&'a T> },
    /// A list is complete. A kind that is not served has no objects.
    Synced { served: bool },
}

enum MirrorInput {
    Listing,
    Change(WatchEvent),
    Synced { served: bool },
}

impl Cluster {
    /// Keeps a digest of each object and tells `update` when one differs. An object for which
    /// `digest` gives `None` costs no memory.
    pub async fn mirror<T: PartialEq>(
        &self,
        query: &Query,
        digest: impl Fn(&Object) -> Option<T>,
        mut update: impl FnMut(MirrorEvent<'_, T>),
    ) -> Infallible {
        let mut known = HashMap::<Key, T>::new();
        let mut unseen = HashSet::new();
        let on = |seen| {
            let mut set = |key: Key, new: Option<T>| {
                let old = known.remove(&key);
                if old != new {
                    update(MirrorEvent::Changed { key: &key, old: old.as_ref(), new: new.as_ref() });
                }
                if let Some(new) = new {
                    known.insert(key, new);
                }
            };
            match seen {
                MirrorInput::Listing => unseen = known.keys().cloned().collect(),
                MirrorInput::Change(WatchEvent::Put(object)) => {
                    unseen.remove(&object.key());
                    set(object.key(), digest(&object));
                }
                MirrorInput::Change(WatchEvent::Gone(object)) => set(object.key(), None),
                MirrorInput::Synced { served } => {
                    for key in std::mem::take(&mut unseen) {
                        set(key, None);
                    }
                    update(MirrorEvent::Synced { served });
                }
            }
        };
        self.follow(query, true, on).await
    }

    /// Gives the key of each object that changes from now on, and keeps nothing. `None` says that
    /// any may have changed unseen.
    pub async fn notify(&self, query: &Query, mut changed: impl FnMut(Option<Key>)) -> Infallible {
        let on = |seen| match seen {
            MirrorInput::Listing => {}
            MirrorInput::Change(WatchEvent::Put(object) | WatchEvent::Gone(object)) => changed(Some(object.key())),
            MirrorInput::Synced { .. } => changed(None),
        };
        self.follow(query, false, on).await
    }

    async fn follow(&self, query: &Query, read_list: bool, mut on: impl FnMut(MirrorInput)) -> Infallible {
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        loop {
            // It ends without an error only if the kind is not served.
            let once = async {
                let mut listing = self.list(query).await?;
                on(MirrorInput::Listing);
                while read_list && let Some(object) = listing.next().await? {
                    on(MirrorInput::Change(WatchEvent::Put(object)));
                }
                on(MirrorInput::Synced { served: listing.is_served() });
                let Some(changes) = self.watch(query, listing, WINDOWS) else { return Ok(()) };
                let mut changes = pin!(changes);
                while let Some(change) = changes.try_next().await? {
                    backoff = Backoff::up_to(LONGEST_PAUSE);
                    on(MirrorInput::Change(change));
                }
                Result::Ok(())
            };
            match once.await {
                Ok(()) => self.reporter().warn(format!("{} is not served; skipping it until it is", query.kind)),
                Err(error) if error.kind == ErrorKind::Expired => false,
                Err(error) => self.reporter().warn_of(&error.into()),
            };
            tokio::time::sleep(backoff.next()).await;
        }
    }
}

//! Reads many objects, in pages of a bounded size.

use std::{cell::Cell, rc::Rc};

use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, mpsc};

use super::{
    Api, Cluster, ErrorKind, Object, Query, Result,
    request::{Call, JSON, METADATA_LIST},
};

/// Pages are sized in bytes, since an object may be 500 bytes or a megabyte. The first is small,
/// to find out which. One page says little of the next, so they grow by steps, and one that turns
/// out too large is dropped unread and asked for in smaller parts.
const PAGE_BYTES: usize = 1 << 20;
const MOST_BYTES: usize = 2 * PAGE_BYTES;
const STEP: usize = 8;
const FIRST_PAGE: usize = 32;
const LARGEST_PAGE: usize = 2000;
const ITEMS_AT_A_STRETCH: usize = 32;

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
    /// Parsed one at a time: as values they take several times the room.
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
    remaining_item_count: u64,
}

/// A list in progress. Its pages are all of one moment.
pub struct Listing<'a> {
    cluster: &'a Cluster,
    query: &'a Query,
    /// `None` where there is nothing to list: the kind is not installed, or the namespace is gone.
    pub(super) api: Option<Rc<Api>>,
    items: std::vec::IntoIter<Box<RawValue>>,
    metadata: PageMetadata,
    limit: usize,
}

impl Listing<'_> {
    pub fn is_served(&self) -> bool {
        self.api.is_some()
    }

    pub fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }

    /// How many objects are still to come, as far as the server has said.
    fn remaining(&self) -> u64 {
        self.metadata.remaining_item_count.saturating_add(self.items.len() as u64)
    }

    async fn turn_page(&mut self, api: &Api) -> Result<()> {
        let (call, body) = loop {
            let limit = self.limit.to_string();
            let path = self.query.path(api, &[("limit", &limit), ("continue", &self.metadata.r#continue)]);
            let accept = if self.query.needs_body() { JSON } else { METADATA_LIST };
            let call = Call { accept, ..Call::get(format!("list {}", self.query), path) };
            match self.cluster.fetch_at_most(&call, if self.limit > 1 { MOST_BYTES } else { usize::MAX }).await? {
                Some(body) => break (call, body),
                None => self.limit = self.limit.div_ceil(STEP),
            }
        };
        let page: Page = call.parse(&body)?;
        let items = page.items.unwrap_or_default();
        if !items.is_empty() {
            self.limit =
                (PAGE_BYTES.saturating_mul(items.len()) / body.len()).clamp(1, LARGEST_PAGE.min(STEP * self.limit));
        }
        (self.items, self.metadata) = (items.into_iter(), page.metadata);
        Ok(())
    }

    /// The next object that the query matches.
    pub async fn next(&mut self) -> Result<Option<Object>> {
        let Some(api) = self.api.clone() else { return Ok(None) };
        loop {
            for item in self.items.by_ref() {
                if let Some(object) = matching(self.query, &api, &item)? {
                    return Ok(Some(object));
                }
            }
            if self.metadata.r#continue.is_empty() {
                return Ok(None);
            }
            self.turn_page(&api).await?;
        }
    }

    /// Visits every match in order. The API server makes the next page meanwhile.
    pub async fn visit(&mut self, mut visit: impl FnMut(Object)) -> Result<()> {
        let Some(api) = &self.api.clone() else { return Ok(()) };
        let query = self.query;
        loop {
            let items = std::mem::take(&mut self.items);
            let is_last = self.metadata.r#continue.is_empty();
            let parse = async {
                for (position, item) in items.enumerate() {
                    // The request goes out, and its answer comes in, only while this gives way.
                    if position % ITEMS_AT_A_STRETCH == 0 && !is_last {
                        tokio::task::yield_now().await;
                    }
                    if let Some(object) = matching(query, api, &item)? {
                        visit(object);
                    }
                }
                Ok(())
            };
            if is_last {
                return parse.await;
            }
            tokio::try_join!(self.turn_page(api), parse)?;
        }
    }

    /// What is left of this page, each item with the number still to come after it.
    fn take_page(&mut self) -> impl Iterator<Item = (Box<RawValue>, u64)> + use<> {
        let remaining = (0..self.remaining()).rev();
        std::mem::take(&mut self.items).zip(remaining)
    }

    /// Visits every match, `width` at a time, with the number still to come. The next page is
    /// fetched meanwhile. If that fails, the visits in flight still run to their end.
    pub async fn for_each(&mut self, width: usize, visit: impl AsyncFn(Object, u64)) -> Result<()> {
        let Some(api) = &self.api.clone() else { return Ok(()) };
        let query = self.query;
        let (sender, mut pages) = mpsc::channel(1);
        let fetch = async move {
            let _ = sender.send(self.take_page()).await;
            // Waiting for room first keeps it to one page ahead.
            while !self.metadata.r#continue.is_empty()
                && let Ok(room) = sender.reserve().await
            {
                self.turn_page(api).await?;
                room.send(self.take_page());
            }
            Ok(())
        };
        let unreadable = Cell::new(None);
        let visit = async |(item, remaining, _room): (Box<RawValue>, u64, _)| {
            let object = matching(query, api, &item);
            drop(item);
            match object {
                Ok(Some(object)) => visit(object, remaining).await,
                Ok(None) => {}
                Err(error) => unreadable.set(Some(error)),
            }
        };
        // Fewer large objects are in work at once than small ones.
        let bytes_in_work = Semaphore::new(2 * MOST_BYTES);
        let admit = async |(item, remaining): (Box<RawValue>, u64)| {
            let room = bytes_in_work.acquire_many(item.get().len().min(MOST_BYTES) as u32).await;
            (item, remaining, room)
        };
        let items = stream::poll_fn(|context| pages.poll_recv(context)).flat_map(stream::iter).then(admit);
        let (fetched, ()) = tokio::join!(fetch, items.for_each_concurrent(width, visit));
        unreadable.into_inner().map_or(fetched, Err)
    }
}

fn matching(query: &Query, api: &Rc<Api>, item: &RawValue) -> Result<Option<Object>> {
    // Unlike `from_str`, this is compiled as a part of serde_json, which the release build makes fast and not small.
    let value = item.get().parse().map_err(|_| {
        Call::get(format!("list {query}"), String::new()).error(ErrorKind::Invalid, "an object is nested too deeply")
    })?;
    Ok(Some(Object { api: api.clone(), value }).filter(|object| query.matches(object)))
}

impl Cluster {
    /// Starts a list. It is empty without an error only when there is known to be nothing.
    pub async fn list<'a>(&'a self, query: &'a Query) -> Result<Listing<'a>> {
        let mut listing = Listing {
            cluster: self,
            query,
            api: None,
            items: Default::default(),
            metadata: Default::default(),
            limit: FIRST_PAGE,
        };
        let mut asked_again = false;
        let kind = &self.pinned(&query.kind, &query.fields);
        while let Some(api) = self.api(kind).await? {
            query.check_scope(&api)?;
            match listing.turn_page(&api).await {
                Ok(()) => return Ok(Listing { api: Some(api), ..listing }),
                // Since the look-up, the CRD may have gone or changed its version, or the group gone down.
                Err(error)
                    if matches!(error.kind, ErrorKind::NotServed | ErrorKind::Server)
                        && !asked_again
                        && !self.is_out_of_time() =>
                {
                    self.forget(kind);
                    if self.api(kind).await.is_ok_and(|now| now.is_some_and(|now| now.api_version == api.api_version)) {
                        return Err(error);
                    }
                }
                Err(error) if error.kind == ErrorKind::Forbidden => {
                    let namespace = api.namespace(query.namespace.as_deref());
                    return if self.is_namespace_gone(namespace).await { Ok(listing) } else { Err(error) };
                }
                Err(error) => return Err(error),
            }
            asked_again = true;
        }
        self.confirm_absence(&query.kind, query.absence).await?;
        Ok(listing)
    }
}

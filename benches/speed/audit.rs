//! What bookend asks of the API server, by the server's own account.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    lab::{FINALIZER, Lab, Widgets},
    program::{delete_plan, release_plan},
    row,
};

pub struct Entry {
    pub verb: String,
    pub resource: String,
    pub code: u64,
    pub is_bookends: bool,
    pub received: Timestamp,
}

impl Lab {
    /// The requests received since `since`. A watch counts when it starts.
    pub fn audit(&self, since: Timestamp) -> Vec<Entry> {
        // The API server rotates the log at 100 MB.
        let files = std::fs::read_dir(self.dir.join("log")).unwrap().map(Result::unwrap);
        let files = files.filter(|file| file.file_name().to_string_lossy().starts_with("audit"));
        let text: String = files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
        let lines = text.lines().filter(|line| line.contains("bookend/") || line.contains("acme.test"));
        let entries = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let entries =
            entries.filter(|entry| (entry["verb"] == "watch") == (entry["stage"] == "ResponseStarted")).map(|entry| {
                Entry {
                    verb: entry["verb"].as_str().unwrap().into(),
                    resource: entry["objectRef"]["resource"].as_str().unwrap_or("discovery").into(),
                    code: entry["responseStatus"]["code"].as_u64().unwrap_or(0),
                    is_bookends: entry["userAgent"].as_str().is_some_and(|agent| agent.starts_with("bookend/")),
                    received: entry["requestReceivedTimestamp"].as_str().unwrap().parse().unwrap(),
                }
            });
        let mut entries: Vec<_> = entries.filter(|entry| entry.received >= since).collect();
        entries.sort_by_key(|entry| entry.received);
        entries
    }
}

/// bookend's requests, counted by what `group` calls them.
pub fn tally(entries: &[Entry], group: impl Fn(&Entry) -> String) -> String {
    let mut counts = BTreeMap::<String, usize>::new();
    entries.iter().filter(|entry| entry.is_bookends).for_each(|entry| *counts.entry(group(entry)).or_default() += 1);
    counts.iter().map(|(what, count)| format!("{count} {what}")).collect::<Vec<_>>().join(", ")
}

pub async fn requests(lab: &Lab) {
    let widgets = Widgets::of_1_kb(10_000);
    lab.create(widgets, &["acme.test/first", FINALIZER]).await;
    for (what, plan, left) in
        [("release", release_plan("acme.test/first"), widgets.count), ("delete with force", delete_plan(Some("0s")), 0)]
    {
        let since = Timestamp::now();
        lab.teardown(&plan, &[]).await;
        lab.assert_widgets(left, &[FINALIZER]).await;
        let group = |entry: &Entry| if entry.resource == "widgets" { entry.verb.clone() } else { "other".into() };
        row!(format!("Requests to {what} 10,000"), "{}", tally(&lab.audit(since), group));
    }
}

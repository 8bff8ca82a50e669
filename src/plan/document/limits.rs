//! How much YAML is read, and how leniently. The parser's own defaults refuse real charts.

use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

/// The most that a ConfigMap holds is a quarter of this.
pub const MAX_BYTES: usize = 4 << 20;
/// A rendered chart has a document for each of its objects.
pub const MAX_DOCUMENTS: usize = 20_000;
/// serde_json stops at 128, and an object comes back from the API server inside a list.
const MAX_DEPTH: usize = 120;
/// How many values all the aliases of a file may stand for.
const MAX_ALIASED: usize = 100_000;

pub struct Limits {
    pub values: usize,
    pub bytes: usize,
}

/// For a plan, and for a values file or a rendered chart that holds one.
pub const PLAN: Limits = Limits { values: 500_000, bytes: MAX_BYTES };
/// For each document of a file of objects.
pub const ONE_OBJECT: Limits = Limits { values: 250_000, bytes: 16 << 20 };
/// For such a file as a whole.
pub const ALL_OBJECTS: Limits = Limits { values: 2_000_000, bytes: 32 << 20 };

impl Limits {
    /// Sets every limit of the parser that a file which Helm reads can reach.
    ///
    /// To Helm and kubectl a commit's hash such as `12e4567` is text. The parser takes it for a number
    /// that overflows, and `overflow` says what it does then.
    pub fn options(&self, overflow: NonFiniteFloatPolicy) -> Options {
        serde_saphyr::options! {
            legacy_octal_numbers: true,
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            non_finite_float_policy: overflow,
            with_snippet: false,
            // Comments that are not kept count against no limit.
            emit_comments: false,
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_documents: MAX_DOCUMENTS,
                max_nodes: self.values,
                max_events: 4 * self.values,
                max_total_scalar_bytes: self.bytes,
                max_anchors: MAX_ALIASED,
                max_aliases: MAX_ALIASED,
                max_merge_keys: MAX_ALIASED,
                enforce_alias_anchor_ratio: false,
            },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED },
        }
    }

    pub fn exceeded(&self) -> String {
        format!("with its aliases expanded it is past the limit of {} values or {} MiB", self.values, self.bytes >> 20)
    }

    /// States a limit in place of the parser's counter, and drops the position.
    pub fn reword(&self, error: &serde_saphyr::Error) -> String {
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        if message.contains("Depth {") || message.contains("recursion limit") {
            format!("it is nested more than {MAX_DEPTH} deep")
        } else if message.contains("Documents {") {
            format!("it is past the limit of {MAX_DOCUMENTS} documents")
        } else if message.contains("Nodes {") || message.contains("ScalarBytes {") {
            self.exceeded()
        } else if message.contains("too large or too complex") {
            format!("its anchors and aliases are past the limit of {MAX_ALIASED} values")
        } else {
            message.split_once(" at line ").map_or(&*message, |(message, _)| message).to_owned()
        }
    }
}

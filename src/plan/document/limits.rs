//! How much YAML is read, and how leniently. The parser's own defaults refuse real charts.

use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, MessageFormatter, NonFiniteFloatPolicy, Options,
    UserMessageFormatter, budget::BudgetBreach, granit_parser::ErrorKind,
};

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

    /// Says what is wrong, without the position. It states a limit in place of the parser's counter.
    pub fn reword(&self, error: &Error) -> String {
        let too_deep = || format!("it is nested more than {MAX_DEPTH} deep");
        let too_many_aliases = || format!("its anchors and aliases are past the limit of {MAX_ALIASED} values");
        match error.without_snippet() {
            Error::AliasError { error, .. } => self.reword(error),
            Error::Budget { breach, .. } => match breach {
                BudgetBreach::Depth { .. } => too_deep(),
                BudgetBreach::Documents { .. } => format!("it is past the limit of {MAX_DOCUMENTS} documents"),
                BudgetBreach::Nodes { .. } | BudgetBreach::ScalarBytes { .. } => self.exceeded(),
                _ => too_many_aliases(),
            },
            Error::AliasReplayCounterOverflow { .. }
            | Error::AliasReplayLimitExceeded { .. }
            | Error::AliasExpansionLimitExceeded { .. }
            | Error::AliasReplayStackDepthExceeded { .. } => too_many_aliases(),
            Error::ExternalMessage { source, .. } if is_recursion_limit(source) => too_deep(),
            other => UserMessageFormatter.format_message(other).into_owned(),
        }
    }
}

/// The scanner has a limit of its own, which a long run of opening brackets reaches first.
fn is_recursion_limit(source: &ExternalMessageSource) -> bool {
    matches!(source, ExternalMessageSource::Parser(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded))
}

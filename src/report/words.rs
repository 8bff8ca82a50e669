//! Phrases that stay short however much they stand for.

use jiff::Timestamp;

/// What a dry run says of a stage whose outcome holds already.
pub const NOTHING_TO_DO: &str = "nothing to do";
/// A long list names this many items and counts the rest.
pub const NAMED: usize = 3;

/// `a, b, c and 97 more`, of `total` things that begin with `names`.
pub fn some_of(names: impl IntoIterator<Item = impl ToString>, total: usize) -> String {
    let named: Vec<_> = names.into_iter().take(NAMED).map(|name| name.to_string()).collect();
    match total.saturating_sub(named.len()) {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

pub fn few<T: ToString>(names: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> String {
    let names = names.into_iter();
    let total = names.len();
    some_of(names, total)
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn seconds_between(earlier: Timestamp, later: Timestamp) -> u64 {
    later.duration_since(earlier).as_secs().max(0).unsigned_abs()
}

/// Writes a duration in its two largest units.
pub fn age(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        3600..86400 => format!("{}h{}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d{}h", seconds / 86400, seconds / 3600 % 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_a_few_names_and_a_count() {
        assert_eq!(some_of(["a", "b", "c", "d"], 5000), "a, b, c and 4997 more");
        assert_eq!(few(["a", "b"]), "a, b");
    }

    #[test]
    fn an_age_has_at_most_two_units() {
        assert_eq!([59, 61, 3720, 90_061].map(age), ["59s", "1m1s", "1h2m", "1d1h"]);
    }
}

//! Durations as Go writes them, which is what Helm and kubectl users know.

use std::{fmt, str::FromStr, time};

use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::Value;

/// Long enough for any use, and short enough that adding it to a time cannot overflow.
const LONGEST: time::Duration = time::Duration::from_secs(30 * 24 * 3600);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(try_from = "Value")]
pub struct Duration(pub time::Duration);

impl Duration {
    pub const fn seconds(seconds: u64) -> Self {
        Self(time::Duration::from_secs(seconds))
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.parse::<f64>().is_ok() {
            return Err(format!("`{text}` has no unit: write `{text}s` for seconds or `{text}m` for minutes"));
        }
        // jiff also takes ISO 8601 and words, which the chart could not read.
        let go_style = text.chars().all(|c| c.is_ascii_digit() || ".hms".contains(c));
        let parsed = text.parse::<SignedDuration>().ok().filter(|_| go_style);
        match parsed.map(|duration| duration.unsigned_abs()) {
            Some(duration) if duration <= LONGEST => Ok(Self(duration)),
            Some(_) => Err(format!("`{text}` is longer than the limit of 720h")),
            None => Err(format!("`{text}` is not a duration such as 500ms, 90s, 1m30s or 1h")),
        }
    }
}

impl TryFrom<Value> for Duration {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        if seconds == 0 && !self.0.is_zero() {
            return write!(f, "{}ms", self.0.as_millis());
        }
        match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
            (0, 0, s) => write!(f, "{s}s"),
            (0, m, 0) => write!(f, "{m}m"),
            (0, m, s) => write!(f, "{m}m{s}s"),
            (h, m, _) => write!(f, "{h}h{m}m"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_are_read() {
        for (text, millis) in [("0s", 0), ("500ms", 500), ("1m30s", 90_000), ("1.5h", 5_400_000)] {
            assert_eq!(text.parse::<Duration>().unwrap().0.as_millis(), millis);
        }
    }

    #[test]
    fn other_spellings_are_refused() {
        for text in ["60", "-5s", "PT5S", "5 minutes", "1d", "", "9999h"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }
}

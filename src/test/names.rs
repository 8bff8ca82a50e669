//! The names of one run.

use ring::rand::{SystemRandom, generate};

use crate::report::{Exit, Failure, Outcome, Problem};

/// With no vowel no word comes up by chance, and with no digit no value reads as a number.
const LETTERS: &[u8; 16] = b"bcdfghjklmnpqrst";

#[derive(Clone)]
pub struct Names {
    pub release: String,
    pub namespace: String,
    /// Whether the user chose the namespace, whose name then proves nothing.
    is_chosen: bool,
}

fn random_word() -> Outcome<String> {
    let no_randomness = |_| Failure::new(Exit::NotDone, Problem::new("the system gives no random numbers"));
    let bytes: [u8; 7] = generate(&SystemRandom::new()).map_err(no_randomness)?.expose();
    Ok(bytes.iter().map(|byte| char::from(LETTERS[usize::from(*byte) % LETTERS.len()])).collect())
}

impl Names {
    /// The two share nothing, so that a plan which takes one for the other fails. The release's is short, since
    /// charts add much to it.
    pub fn fresh(namespace: Option<String>) -> Outcome<Self> {
        let is_chosen = namespace.is_some();
        let namespace = namespace.map_or_else(|| random_word().map(|word| format!("bookend-test-{word}")), Ok)?;
        Ok(Self { release: random_word()?, namespace, is_chosen })
    }

    /// `NAMESPACE/NAME`, as the release's objects have it.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.release)
    }

    /// Whether `text` has a name that this run has made up.
    pub fn are_in(&self, text: &str) -> bool {
        text.contains(&self.release) || (!self.is_chosen && text.contains(&self.namespace))
    }
}

#[cfg(test)]
impl Names {
    pub fn of(namespace: &str, release: &str) -> Self {
        Self { release: release.into(), namespace: namespace.into(), is_chosen: true }
    }
}

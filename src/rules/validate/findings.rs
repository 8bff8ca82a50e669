//! Collects the rules that a plan breaks.

use crate::plan::Violation;

#[derive(Default)]
pub struct Findings(pub Vec<Violation>);

/// Each of `items` with its path.
pub fn each<'a, T>(path: &str, items: &'a [T]) -> impl Iterator<Item = (String, &'a T)> + Clone + use<'a, T> {
    let path = path.to_owned();
    items.iter().enumerate().map(move |(index, item)| (format!("{path}[{index}]"), item))
}

impl Findings {
    pub fn add(&mut self, path: &str, message: impl Into<String>) {
        self.0.push((path.to_owned(), message.into()));
    }

    pub fn forbid(&mut self, broken: bool, path: &str, message: &str) {
        if broken {
            self.add(path, message);
        }
    }
}

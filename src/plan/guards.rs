//! What can refuse a phase before it starts, or skip a stage.

use super::Selector;

/// What to skip in order to skip `refuseIf` and `refuseUnless`.
pub const GUARDS: &str = "guards";

#[derive(Clone, Default)]
pub struct Guards<'a> {
    pub refuse_if: Vec<&'a Selector>,
    pub refuse_unless: Vec<&'a Selector>,
}

impl<'a> Guards<'a> {
    pub fn new(refuse_if: &'a [Selector], refuse_unless: &'a [Selector]) -> Self {
        Self { refuse_if: refuse_if.iter().collect(), refuse_unless: refuse_unless.iter().collect() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a Selector> + use<'a> {
        [&self.refuse_if[..], &self.refuse_unless].concat().into_iter()
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.iter().filter_map(|guard| guard.name.as_deref())
    }

    pub fn retain(&mut self, keep: impl Fn(&Selector) -> bool) {
        self.refuse_if.retain(|guard| keep(guard));
        self.refuse_unless.retain(|guard| keep(guard));
    }
}

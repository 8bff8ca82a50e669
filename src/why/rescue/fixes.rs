//! Decides which of the causes' fixes a rescue plan makes, which it only proposes, and which it leaves.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    plan::{Resource, Selector},
    plan_writer::{Entry, PlanWriter},
    why::cause::{Cause, Fix, RescueStage},
};

/// One plan removes at most this many finalizers. Each is a stage that a person has to read, within one timeout.
const MAX_FINALIZERS: usize = 200;
/// The room for the entries that remove them. It is a quarter of the largest plan that bookend reads.
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Rescue {
    pub(super) entries: BTreeMap<RescueStage, Vec<Entry>>,
    /// The finalizers that [`RescueStage::ForceDelete`] forces.
    pub(super) forced: BTreeSet<String>,
    /// What would show that a cause has passed since the plan was printed.
    pub(super) recoveries: Vec<Selector>,
    /// What the causes that no plan can clear say of themselves.
    pub(super) manual: BTreeSet<String>,
    /// The abandoned finalizers that stay on a kind, because of a doubt about other objects.
    pub(super) withheld: BTreeSet<(String, Resource)>,
    /// How many finalizers do not fit the plan, on some or all of their objects.
    pub(super) left_out: usize,
    /// Whether a cause would fail the plan as it is printed.
    pub is_obstructed: bool,
}

/// An entry that removes a finalizer.
struct Removal {
    finalizer: String,
    entry: Entry,
    /// Whether the objects have to be deleted first.
    is_forced: bool,
}

impl Rescue {
    pub fn of<'a>(causes: impl IntoIterator<Item = &'a dyn Cause>) -> Self {
        let mut rescue = Self::default();
        let mut removals = Vec::new();
        let mut spared = BTreeSet::new();
        for fix in causes.into_iter().flat_map(|cause| cause.fixes()) {
            match fix {
                Fix::Stage(RescueStage::Release(finalizer), entry) => {
                    removals.push(Removal { finalizer, entry, is_forced: false });
                }
                Fix::Force(finalizer, entry) => removals.push(Removal { finalizer, entry, is_forced: true }),
                Fix::Stage(stage, entry) => rescue.add(stage, entry),
                Fix::Spare(finalizer) => {
                    spared.insert(finalizer);
                }
                Fix::RefuseIf(selector) if rescue.recoveries.contains(&selector) => {}
                Fix::RefuseIf(selector) => rescue.recoveries.push(selector),
                Fix::Obstructed => rescue.is_obstructed = true,
                Fix::Manual(what) => {
                    rescue.manual.insert(what);
                }
            }
        }
        rescue.withhold_in_doubt(&mut removals, &spared);
        rescue.cut_to_size(&mut removals);
        for Removal { finalizer, entry, is_forced } in removals {
            if is_forced {
                rescue.forced.insert(finalizer);
                rescue.add(RescueStage::ForceDelete, entry);
            } else {
                rescue.add(RescueStage::Release(finalizer), entry);
            }
        }
        rescue
    }

    /// A selector, and `force` even more, can reach objects of another group, so one doubt about a
    /// finalizer counts for all of them. And no stage can list a kind whose conversion stays broken.
    fn withhold_in_doubt(&mut self, removals: &mut Vec<Removal>, spared: &BTreeSet<String>) {
        let unreadable: BTreeSet<_> =
            self.conversions().filter(|(_, is_turned_off)| !is_turned_off).map(|(crd, _)| crd.to_owned()).collect();
        for Removal { finalizer, entry, .. } in removals.iter_mut() {
            let resource = &entry.selector.resource;
            if entry.sure && (spared.contains(finalizer) || unreadable.contains(resource.as_str())) {
                self.withheld.insert((finalizer.clone(), resource.clone()));
                entry.sure = false;
            }
        }
        // A stage has one `force` for all its entries, so none of them can be only proposed.
        removals.retain(|removal| removal.entry.sure || !removal.is_forced);
    }

    /// Drops whole entries, the proposed ones first. Every doubt has been counted by now, so what stays is no wider.
    fn cut_to_size(&mut self, removals: &mut Vec<Removal>) {
        let mut taken = BTreeSet::new();
        let mut left_out = BTreeSet::new();
        let mut bytes = 0;
        removals.sort_by_key(|removal| !removal.entry.sure);
        removals.retain(|Removal { finalizer, entry, .. }| {
            if bytes < MAX_BYTES && (taken.len() < MAX_FINALIZERS || taken.contains(finalizer)) {
                bytes += written_size(entry);
                taken.insert(finalizer.clone());
                true
            } else {
                left_out.insert(finalizer.clone());
                false
            }
        });
        self.left_out = left_out.len();
    }

    fn add(&mut self, stage: RescueStage, entry: Entry) {
        let entries = self.entries.entry(stage).or_default();
        match entries.iter_mut().find(|known| known.selector == entry.selector) {
            // Two groups can have one selector, and a doubt about either has to turn it off.
            Some(known) => known.sure &= entry.sure,
            None => entries.push(entry),
        }
    }

    /// Each CRD whose conversion is in the way, and whether the plan turns that off as printed.
    pub(super) fn conversions(&self) -> impl Iterator<Item = (&str, bool)> {
        self.entries.iter().filter_map(|(stage, entries)| match stage {
            RescueStage::DropConversion { crd, .. } => Some((crd.as_str(), entries.iter().any(|entry| entry.sure))),
            _ => None,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether the plan does anything as it is printed. The rest of it is commented out.
    pub fn acts(&self) -> bool {
        self.active_stages().next().is_some()
    }

    pub(super) fn active_stages(&self) -> impl Iterator<Item = &RescueStage> {
        self.entries.iter().filter(|(_, entries)| entries.iter().any(|entry| entry.sure)).map(|(stage, _)| stage)
    }

    pub(super) fn clears_everything(&self) -> bool {
        self.manual.is_empty() && self.withheld.is_empty() && !self.is_cut_short()
    }

    pub fn is_cut_short(&self) -> bool {
        self.left_out > 0
    }
}

fn written_size(entry: &Entry) -> usize {
    let mut writer = PlanWriter::default();
    writer.selectors(6, "release", std::slice::from_ref(entry));
    writer.text().len()
}

#[cfg(test)]
mod tests {
    use std::fmt;

    use super::*;

    /// A finalizer on the ConfigMaps of this name.
    struct Held {
        finalizer: String,
        name: String,
        is_abandoned: bool,
    }

    impl fmt::Display for Held {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(&self.finalizer)
        }
    }

    impl Cause for Held {
        fn fixes(&self) -> Vec<Fix> {
            let selector = Selector::by_names(&Resource::known("configmaps"), Some("a"), vec![self.name.clone()]);
            let entry = Entry { sure: self.is_abandoned, ..Entry::sure("word ".repeat(200), selector) };
            let mut fixes = vec![Fix::Stage(RescueStage::Release(self.finalizer.clone()), entry)];
            if !self.is_abandoned {
                fixes.push(Fix::Spare(self.finalizer.clone()));
            }
            fixes
        }
    }

    /// Takes the number of each object's finalizer, and whether that is abandoned.
    fn rescue(objects: impl Iterator<Item = (usize, bool)>) -> Rescue {
        let held = |(n, (finalizer, is_abandoned))| Held {
            finalizer: format!("d{finalizer}.test/x"),
            name: format!("c{n}"),
            is_abandoned,
        };
        let causes: Vec<_> = objects.enumerate().map(held).collect();
        Rescue::of(causes.iter().map(|cause| cause as &dyn Cause))
    }

    #[test]
    fn proposals_do_not_take_the_room_of_what_is_sure() {
        let rescue = rescue((0..MAX_FINALIZERS + 5).map(|n| (n, n >= MAX_FINALIZERS)));
        assert_eq!((rescue.entries.len(), rescue.active_stages().count(), rescue.left_out), (MAX_FINALIZERS, 5, 5));
    }

    #[test]
    fn a_doubt_counts_even_where_its_own_entry_does_not_fit() {
        let rescue = rescue((0..2000).map(|n| (0, n < 1999)));
        assert!(rescue.is_cut_short() && !rescue.acts());
        assert!(rescue.entries.values().flatten().map(written_size).sum::<usize>() < MAX_BYTES + 2000);
    }
}

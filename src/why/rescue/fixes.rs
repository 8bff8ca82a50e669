//! Decides which of the causes' fixes a rescue plan makes, which it only proposes, and which it leaves.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    plan::{Resource, Selector},
    plan_writer::Entry,
    why::cause::{Cause, Fix, RescueStage},
};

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
                Fix::Manual(what) => {
                    rescue.manual.insert(what);
                }
            }
        }
        rescue.withhold_in_doubt(&mut removals, &spared);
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
        self.manual.is_empty() && self.withheld.is_empty()
    }
}

//! Which ConfigMaps concern which objects, both ways round, so that no change needs a scan.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{cluster::Key, plan::Reference, report::ObjectRef};

#[derive(Default)]
struct Links {
    /// The ConfigMaps that each selected object names.
    named: HashMap<ObjectRef, Vec<Key>>,
    /// The objects that name each ConfigMap.
    naming: HashMap<Key, HashSet<ObjectRef>>,
    /// For a rule with `touch`: each object to wake, with how many of the selectors pick it.
    touched: Option<HashMap<ObjectRef, usize>>,
}

/// Rules are known by their position in the plan.
pub struct ReferenceIndex(Vec<Links>);

impl ReferenceIndex {
    pub fn new(rules: &[Reference]) -> Self {
        let links =
            |rule: &Reference| Links { touched: (!rule.touch.is_empty()).then(HashMap::new), ..Links::default() };
        Self(rules.iter().map(links).collect())
    }

    /// Notes what `referrer` names now, and returns the objects whose ConfigMaps that may change.
    pub fn refer(&mut self, rule: usize, referrer: &ObjectRef, config_maps: &[Key]) -> Vec<ObjectRef> {
        let Some(links) = self.0.get_mut(rule) else { return Vec::new() };
        for old in links.named.remove(referrer).unwrap_or_default() {
            if links.naming.get_mut(&old).is_some_and(|naming| naming.remove(referrer) && naming.is_empty()) {
                links.naming.remove(&old);
            }
        }
        for new in config_maps {
            links.naming.entry(new.clone()).or_default().insert(referrer.clone());
            links.named.entry(referrer.clone()).or_default().push(new.clone());
        }
        links.touched.as_ref().map_or_else(|| vec![referrer.clone()], |touched| touched.keys().cloned().collect())
    }

    /// Notes that one of the rule's `touch` selectors has begun or ceased to pick `object`.
    pub fn touch(&mut self, rule: usize, object: &ObjectRef, picked: bool) {
        let Some(touched) = self.0.get_mut(rule).and_then(|links| links.touched.as_mut()) else { return };
        let count = touched.remove(object).unwrap_or(0).saturating_add_signed(if picked { 1 } else { -1 });
        if count > 0 {
            touched.insert(object.clone(), count);
        }
    }

    pub fn is_referenced(&self, config_map: &Key) -> bool {
        self.0.iter().any(|links| links.naming.contains_key(config_map))
    }

    pub fn config_maps(&self) -> impl Iterator<Item = &Key> {
        self.0.iter().flat_map(|links| links.naming.keys())
    }

    pub fn referrers(&self, config_map: &Key) -> BTreeSet<ObjectRef> {
        self.0.iter().filter_map(|links| links.naming.get(config_map)).flatten().cloned().collect()
    }

    /// The objects to wake when `config_map` changes.
    pub fn woken_by(&self, config_map: &Key) -> Vec<ObjectRef> {
        let woken =
            |links: &Links| {
                let naming = links.naming.get(config_map)?;
                Some(links.touched.as_ref().map_or_else(
                    || Vec::from_iter(naming.iter().cloned()),
                    |touched| touched.keys().cloned().collect(),
                ))
            };
        self.0.iter().filter_map(woken).flatten().collect()
    }

    /// The ConfigMaps that go into the hash of `object`.
    pub fn sources(&self, object: &ObjectRef) -> BTreeSet<&Key> {
        let mut sources = BTreeSet::new();
        for links in &self.0 {
            match &links.touched {
                Some(touched) if touched.contains_key(object) => sources.extend(links.naming.keys()),
                Some(_) => {}
                None => sources.extend(links.named.get(object).into_iter().flatten()),
            }
        }
        sources
    }
}

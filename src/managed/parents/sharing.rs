//! Finds the `select` dependents that another parent still has, so that each goes with the last.

use std::collections::HashSet;

use super::{ParentRule, Parents};
use crate::{
    cluster::{Cluster, Object, Result},
    plan::{Selector, template},
};

/// Whether no two parents can pick the same object by `select`. It then requires the parent's UID or
/// its whole name, in a field that holds only one value.
fn is_exclusive(select: &Selector) -> bool {
    let identifies = |text: &str| {
        let rest = [template::NAME, template::NAMESPACE].iter().fold(text.to_owned(), |text, it| text.replace(it, ""));
        text.contains(template::UID) || (text.contains(template::NAME) && !template::is_templated(&rest))
    };
    let lone = [&select.names, &select.namespaces].into_iter().filter(|list| list.len() == 1).flatten();
    let mut required = lone.chain(select.labels.required_values()).map(String::as_str);
    !select.filter.paths().iter().any(|path| path.has_wildcard())
        && (required.any(identifies) || select.filter.required_values().any(identifies))
}

/// The entries, of any rule, that could pick what `select` picks.
fn rivals<'a>(parents: &'a Parents, select: &'a Selector) -> impl Iterator<Item = (&'a ParentRule, &'a Selector)> {
    let entries =
        |rule: &'a ParentRule| rule.parent.dependents.iter().filter_map(move |it| Some((rule, it.select.as_ref()?)));
    parents.rules.iter().flat_map(entries).filter(move |(_, other)| {
        other.resource == select.resource && !(std::ptr::eq(*other, select) && is_exclusive(select))
    })
}

/// Whether a parent that stays could have a dependent that `select` picks for another.
pub fn is_possible(parents: &Parents, select: &Selector) -> bool {
    !parents.all_are_leaving.get() && rivals(parents, select).next().is_some()
}

/// Whether [`held`] needs more of a dependent than its metadata.
pub fn needs_body(parents: &Parents, select: &Selector) -> bool {
    rivals(parents, select).any(|(_, other)| other.filter.needs_body())
}

/// The UIDs of those of `dependents`, which `select` picked, that a parent which stays picks too.
pub async fn held(
    cluster: &Cluster,
    parents: &Parents,
    select: &Selector,
    dependents: &[Object],
) -> Result<HashSet<String>> {
    let mut held = HashSet::new();
    for (rule, theirs) in rivals(parents, select) {
        for query in rule.queries_for_staying(&parents.plan) {
            let mut listing = cluster.list(&query).await?;
            while held.len() < dependents.len()
                && let Some(parent) = listing.next().await?
            {
                if parents.stays(rule, &parent)
                    && let Ok(selector) = template::selector(theirs, &parent.value)
                {
                    let picked = dependents.iter().filter(|it| selector.matches(&it.value, &parents.plan.namespace));
                    held.extend(picked.map(|dependent| dependent.uid().to_owned()));
                }
            }
        }
    }
    Ok(held)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_is_exclusive_only_where_two_parents_cannot_meet_in_it() {
        for (select, expected) in [
            ("labels: {a: '${parent.metadata.uid}'}", true),
            ("names: ['${parent.metadata.name}-tls']", true),
            ("where: {spec.owner: '${parent.metadata.name}'}", true),
            ("names: [shared]", false),
            ("labels: {a: '${parent.metadata.name}${parent.spec.suffix}'}", false),
            ("where: {'spec.users[*]': '${parent.metadata.uid}'}", false),
        ] {
            assert_eq!(is_exclusive(&serde_saphyr::from_str(select).unwrap()), expected, "{select}");
        }
    }
}

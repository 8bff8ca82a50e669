//! Tells users' Helm releases from the one under test. Each goes by `NAMESPACE/NAME`.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cluster::Cluster,
    helm::{records, release::Release},
    inventory::snapshot::Snapshot,
};

/// For a release that is stored in one namespace and installed to another, as Flux may do: what its
/// objects call it, by what its records do.
pub type Targets = BTreeMap<String, String>;

/// The releases that have a record in `snapshot`, by the namespace of that.
pub fn stored(snapshot: &Snapshot) -> BTreeSet<String> {
    let records = snapshot.entries().iter().filter(|entry| entry.name.starts_with(records::PREFIX));
    records.filter_map(|entry| entry.traits.release.clone()).collect()
}

/// The releases that a record or any other object belongs to.
fn named(snapshot: &Snapshot) -> BTreeSet<&str> {
    snapshot.entries().iter().filter_map(|entry| entry.traits.release.as_deref()).collect()
}

fn name(release: &str) -> &str {
    release.rsplit('/').next().unwrap_or_default()
}

/// Only a record tells where its release is installed. One is read if objects name a release like it that has none.
pub async fn targets(cluster: &Cluster, now: &Snapshot) -> Targets {
    let stored = stored(now);
    let unstored: BTreeSet<_> = named(now).into_iter().filter(|it| !stored.contains(*it)).map(name).collect();
    let mut targets = Targets::new();
    for id in stored.iter().filter(|id| unstored.contains(name(id))) {
        let Some((namespace, name)) = id.split_once('/') else { continue };
        // A record that cannot be read vouches for nothing, so those objects are then reported.
        let revisions = records::revisions(cluster, name, Some(namespace)).await.unwrap_or_default();
        if let Ok(Some(release)) = Release::latest(cluster, name, &revisions).await {
            targets.insert(id.clone(), release.id());
        }
    }
    targets
}

/// The installed releases that are known not to be the one under test, by both their names.
///
/// A new release may be one that nobody uninstalled. It counts as a user's only once another is
/// known to be the one under test, so that a forgotten `helm uninstall` cannot pass.
pub fn of_users(
    first: &Snapshot,
    second: Option<&Snapshot>,
    now: &Snapshot,
    targets: &Targets,
    tested: Option<&str>,
) -> BTreeSet<String> {
    let old = stored(first);
    let mut installed = stored(now);
    let one_was_removed = second.is_some_and(|it| stored(it).difference(&old).any(|it| !installed.contains(it)));
    // A slip in the name or a forgotten `-n` must not make the release under test a user's.
    let tested_was_there = second.zip(tested).is_some_and(|(second, tested)| named(second).contains(tested));
    installed.retain(|release| match tested {
        Some(tested) if release == tested || targets.get(release).is_some_and(|target| target == tested) => false,
        Some(_) if old.contains(release) => true,
        Some(_) if second.is_some() => tested_was_there,
        Some(tested) => strsim::damerau_levenshtein(name(release), name(tested)) > 1,
        None => old.contains(release) || one_was_removed,
    });
    let targets = installed.iter().filter_map(|release| targets.get(release));
    targets.chain(&installed).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installed(names: &[&str]) -> Snapshot {
        let record = |name| format!("secrets/n/sh.helm.release.v1.{name}.v1 {{release: n/{name}}}\n");
        Snapshot::sketch(&names.iter().map(record).collect::<String>())
    }

    #[test]
    fn a_new_release_is_a_users_only_once_another_is_known_to_be_under_test() {
        let first = installed(&["old"]);
        let second = installed(&["old", "op", "shop"]);
        let now = installed(&["old", "shop"]);
        let users = |second, tested| Vec::from_iter(of_users(&first, second, &now, &Targets::new(), tested));
        assert_eq!(users(None, None), ["n/old"]);
        assert_eq!(users(Some(&now), None), ["n/old"]);
        assert_eq!(users(Some(&second), None), ["n/old", "n/shop"]);
        assert_eq!(users(None, Some("n/op")), ["n/old", "n/shop"]);
        assert_eq!(users(Some(&second), Some("n/shop")), ["n/old"]);
        for slip in ["default/shop", "n/shpo"] {
            assert_eq!([users(None, Some(slip)), users(Some(&second), Some(slip))], [["n/old"], ["n/old"]]);
        }
    }

    #[test]
    fn a_release_that_is_stored_elsewhere_goes_by_both_its_names() {
        let now = installed(&["shop"]);
        let targets = Targets::from([("n/shop".into(), "team/shop".into())]);
        let users = |tested| Vec::from_iter(of_users(&now, None, &now, &targets, tested));
        assert_eq!(users(None), ["n/shop", "team/shop"]);
        assert_eq!(users(Some("team/shop")), [""; 0]);
    }
}

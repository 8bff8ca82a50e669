//! The patch that removes finalizers.

use serde_json::{Value, json};

/// Removes every occurrence of `names` from `present`.
///
/// Each removal is tested by position, so that it fails rather than take a finalizer that has
/// moved there. One that someone appends meanwhile does not get in the way.
pub fn removal(present: &[&str], names: &[String]) -> Vec<Value> {
    let named = present.iter().enumerate().filter(|(_, finalizer)| names.iter().any(|name| name == *finalizer));
    // From the back, so that the positions still to come stay as they are.
    let operations = named.rev().flat_map(|(position, finalizer)| {
        let path = format!("/metadata/finalizers/{position}");
        [json!({"op": "test", "path": path, "value": finalizer}), json!({"op": "remove", "path": path})]
    });
    operations.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_happened_meanwhile_the_patch_fails_or_takes_only_the_named() {
        let mut rng = fastrand::Rng::with_seed(6);
        let names = ["ours".to_owned(), "also".to_owned()];
        let others = |list: &[&'static str]| list.iter().copied().filter(|f| f.len() == 1).collect::<Vec<_>>();
        for _ in 0..5000 {
            let mut list =
                || (0..rng.usize(..5)).map(|_| ["ours", "also", "x", "y"][rng.usize(..4)]).collect::<Vec<_>>();
            let (read, raced) = (list(), list());
            let patch: json_patch::Patch = serde_json::from_value(removal(&read, &names).into()).unwrap();
            let apply = |live: &[&str]| {
                let mut object = json!({"metadata": {"finalizers": live}});
                json_patch::patch(&mut object, &patch).ok().map(|()| object["metadata"]["finalizers"].take())
            };
            assert_eq!(apply(&read), Some(json!(others(&read))));
            if let Some(Value::Array(mut left)) = apply(&raced) {
                left.retain(|finalizer| finalizer == "x" || finalizer == "y");
                assert_eq!(left, others(&raced), "{read:?} raced by {raced:?}");
            }
        }
    }
}

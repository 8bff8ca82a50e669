//! What to do about one CRD, going by the live one alone. All of it is pure.

use serde_json::{Value, json};

use super::{
    lineage::{self, CrdRelease},
    serving, update,
};
use crate::{
    cluster::crd::Crd,
    plan::reflects,
    record::{Conversion, Serving},
};

#[derive(Debug)]
pub enum CrdDecision {
    Create(Value),
    /// `new` is its metadata and spec, unless it has those already.
    Update {
        new: Option<Value>,
        conversion: Option<Conversion>,
    },
    /// It stays, but is served as the older release expects, should its webhook be about to go.
    Leave {
        from: Option<CrdRelease>,
        serving: Serving,
    },
}

/// The later release that `live` came from, if an installer has since put `wanted` over it.
pub fn overwritten_release(live: Crd<'_>, wanted: Crd<'_>, release: Option<&CrdRelease>) -> Option<CrdRelease> {
    let is_ours = lineage::is_changed(live) && lineage::shape(live) == lineage::shape(wanted);
    lineage::later_release(live, release).filter(|_| is_ours)
}

pub fn decide(live: Option<Crd<'_>>, wanted: Crd<'_>, release: Option<&CrdRelease>, is_rollback: bool) -> CrdDecision {
    let mut new = wanted.0.clone();
    json_patch::merge(&mut new, &json!({"metadata": {"annotations": lineage::stamp(wanted, release)}}));
    new["spec"] = update::spec(live, wanted);
    let Some(live) = live else { return CrdDecision::Create(new) };
    let mut new = json!({"metadata": new["metadata"].take(), "spec": new["spec"].take()});
    let from = lineage::later_release(live, release).filter(|_| overwritten_release(live, wanted, release).is_none());
    if from.is_some() || (is_rollback && lineage::shape(live) != lineage::shape(wanted)) {
        return CrdDecision::Leave { from, serving: serving::of(Crd(&new)) };
    }
    let conversion = serving::defer(live, &mut new);
    let is_met = reflects(live.0, &new) && update::removes_nothing(&live.0["spec"], &new["spec"]);
    CrdDecision::Update { new: (!is_met).then_some(new), conversion }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(fields: &str) -> Value {
        let properties: Value = fields.split(',').map(|field| (field, json!({"type": "string"}))).collect();
        let version = json!({"name": "v1", "schema": {"openAPIV3Schema": {"properties": properties}}});
        json!({"metadata": {}, "spec": {"versions": [version]}})
    }

    #[test]
    fn a_crd_is_left_only_to_a_later_release_of_the_same_name_or_in_a_rollback() {
        for ((applied, by), live, (wanted, release), is_rollback, expected) in [
            (("a,b", "x@2.0.0"), "a,b", ("a,c", "x@1.0.0"), false, "Leave"),
            (("a,b", "x@1.9.0"), "a,b", ("a", "x@1.10.0"), false, "Update { new: Some"),
            (("a,b", "x@1.0.0"), "a,b", ("a", "x@1.0.0"), false, "Update { new: Some"),
            (("a,b", "x@1.0.0"), "a,b", ("a", "x@1.0.0"), true, "Leave"),
            (("a,b", "x@1.0.0"), "a,b", ("a,b", "x@1.0.0"), true, "Update { new: None"),
            (("a,b", "x@9.0.0"), "a,b", ("a", "y@1.0.0"), false, "Update { new: Some"),
            (("a,b", "x@2.0.0"), "a,b,c", ("a", "x@1.0.0"), false, "Leave"),
            (("a,b", "x@2.0.0"), "a", ("a", "x@1.0.0"), false, "Update { new: Some"),
        ] {
            let mut found = crd(live);
            found["metadata"]["annotations"] = lineage::stamp(Crd(&crd(applied)), by.parse().ok().as_ref());
            let decision = decide(Some(Crd(&found)), Crd(&crd(wanted)), release.parse().ok().as_ref(), is_rollback);
            assert!(format!("{decision:?}").starts_with(expected), "{wanted} of {release} over {live} of {by}");
        }
    }
}

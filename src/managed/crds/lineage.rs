//! Tells whether a live CRD is newer than the one to apply. All of it is pure.
//!
//! Going back to an older CRD prunes fields from stored objects. Each apply therefore leaves the
//! release that it came from, and a digest of it after those of its predecessors.

use std::{cmp::Ordering, fmt, str::FromStr};

use kube::core::Version;
use serde_json::{Value, json};

use crate::{cluster::crd::Crd, plan::names};

pub const RELEASE_ANNOTATION: &str = "bookend.dev/crd-version";
pub const DIGESTS_ANNOTATION: &str = "bookend.dev/crd-digests";
/// A digest of the versions and fields that it was given. It reveals that something else has changed them since.
const SHAPE_ANNOTATION: &str = "bookend.dev/crd-shape";
const DIGESTS_KEPT: usize = 32;

/// `[NAME@]VERSION`. Only two of the same name can be compared.
#[derive(Clone, Debug)]
pub struct Release {
    name: String,
    version: semver::Version,
}

impl FromStr for Release {
    type Err = semver::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, version) = text.rsplit_once('@').unwrap_or(("", text));
        Ok(Self { name: name.to_owned(), version: version.trim_start_matches('v').parse()? })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.name, if self.name.is_empty() { "" } else { "@" }, self.version)
    }
}

fn digest(crd: Crd<'_>) -> String {
    // A chart may give each installation its own conversion webhook, and that is no other version.
    names::digest(&crd.0["spec"]["versions"].to_string()).chars().take(12).collect()
}

/// The API server rewrites parts of a schema, but none of this.
fn shape(crd: Crd<'_>) -> String {
    let fields = |version| (version, crd.fields(version).iter().map(ToString::to_string).collect::<Vec<_>>());
    names::digest(&json!(crd.versions().map(fields).collect::<Vec<_>>()).to_string()).chars().take(12).collect()
}

fn annotation<'a>(live: Crd<'a>, key: &str) -> &'a str {
    live.0["metadata"]["annotations"][key].as_str().unwrap_or_default()
}

/// The newest comes first.
fn digests(live: Crd<'_>) -> impl Iterator<Item = &str> {
    annotation(live, DIGESTS_ANNOTATION).split(',').filter(|digest| !digest.is_empty())
}

/// The annotations that `wanted` is applied with.
pub fn stamp(live: Option<Crd<'_>>, wanted: Crd<'_>, release: Option<&Release>) -> Value {
    let ours = digest(wanted);
    let earlier = live.into_iter().flat_map(digests).filter(|digest| *digest != ours);
    let all: Vec<_> = [ours.as_str()].into_iter().chain(earlier).take(DIGESTS_KEPT).collect();
    let mut annotations = json!({DIGESTS_ANNOTATION: all.join(","), SHAPE_ANNOTATION: shape(wanted)});
    if let Some(release) = release {
        annotations[RELEASE_ANNOTATION] = release.to_string().into();
    }
    annotations
}

/// The sign that `live` is newer than `wanted`, if there is one.
pub fn sign_of_being_newer(live: Crd<'_>, wanted: Crd<'_>, release: Option<&Release>) -> Option<String> {
    let theirs = annotation(live, RELEASE_ANNOTATION).parse::<Release>().ok();
    let comparable = theirs.as_ref().zip(release).filter(|(theirs, ours)| theirs.name == ours.name);
    let order = comparable.map(|(theirs, ours)| theirs.version.cmp_precedence(&ours.version));
    let ours = digest(wanted);
    let is_intact = annotation(live, SHAPE_ANNOTATION) == shape(live);
    match (order, digests(live).position(|digest| digest == ours)) {
        (Some(Ordering::Greater), _) => theirs.map(|theirs| format!("it comes from {theirs}")),
        _ if !is_intact => sign_in_its_shape(live, wanted, |lost, gained| lost >= gained),
        (Some(Ordering::Less), _) | (Some(Ordering::Equal), None) | (_, Some(0)) => None,
        (_, Some(_)) => Some("it has already replaced this one".into()),
        // Neither has a release, so this is probably the same source again.
        (None, None) if theirs.is_none() => sign_in_its_shape(live, wanted, |_, gained| gained == 0),
        (None, None) => sign_in_its_shape(live, wanted, |lost, gained| lost >= gained),
    }
}

/// CRDs grow, so with nothing else to go by the smaller is taken for the older. `is_step_back` takes
/// the numbers of fields that would be lost and gained.
fn sign_in_its_shape(live: Crd<'_>, wanted: Crd<'_>, is_step_back: fn(usize, usize) -> bool) -> Option<String> {
    let latest = |crd: Crd<'_>| crd.versions().max_by_key(|it| Version::parse(it).generation()).map(str::to_owned);
    let (theirs, ours) = (latest(live)?, latest(wanted)?);
    if Version::parse(&theirs).generation() > Version::parse(&ours).generation() {
        return Some(format!("it has the version {theirs}"));
    }
    if live.entry(&ours).is_none() || (wanted.storage() == ours && live.storage() != ours) {
        return None;
    }
    let beyond = |a: Crd<'_>, b: Crd<'_>| a.versions().flat_map(|it| a.fields_beyond(it, b, it)).collect::<Vec<_>>();
    let (lost, gained) = (beyond(live, wanted), beyond(wanted, live));
    lost.first().filter(|_| is_step_back(lost.len(), gained.len())).map(|field| format!("it has the field {field}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `versions` is as in "v1:a,b v2:a", with the fields after the colon.
    fn crd(versions: &str) -> Value {
        let version = |text: &str| {
            let (name, fields) = text.split_once(':').unwrap();
            let properties: Value = fields.split(',').map(|field| (field, json!({}))).collect();
            json!({"name": name, "schema": {"openAPIV3Schema": {"properties": properties}}})
        };
        json!({"spec": {"versions": versions.split(' ').map(version).collect::<Value>()}})
    }

    #[test]
    fn a_live_crd_is_newer_by_its_release_its_history_or_else_its_shape() {
        for (history, live, (wanted, release), is_newer) in [
            (&[("v1:a,b", "x@2.0.0")][..], None, ("v1:a,c", "x@1.0.0"), true),
            (&[("v1:a,b", "x@1.9.0")], None, ("v1:a", "x@1.10.0"), false),
            (&[("v1:a,b", "x@1.0.0")], None, ("v1:a", "x@1.0.0"), false),
            (&[("v1:a,b", "x@9.0.0")], None, ("v1:a,b,c", "y@1.0.0"), false),
            (&[("v1:a,b", ""), ("v1:a,c", "")], None, ("v1:a,b", ""), true),
            (&[("v1:a", "x@1.0.0"), ("v1:a,b", "x@2.0.0")], None, ("v1:a", "x@3.0.0"), false),
            (&[("v1:a", "x@1.0.0")], Some("v1:a,b"), ("v1:a", "x@2.0.0"), true),
            (&[], Some("v1:a v2:a"), ("v1:a,b", "x@1.0.0"), true),
            (&[], Some("v1:a v2:a"), ("v2:a", ""), false),
            (&[], Some("v1:a,b"), ("v1:a", ""), true),
            (&[("v1:a", "x@1.0.0")], Some("v1:a,b,c"), ("v1:a,b", "x@2.0.0"), true),
            (&[("v1:a,b", "")], None, ("v1:a,c", ""), false),
            (&[], Some("v1:a,b"), ("v1:a,c", ""), true),
            (&[], Some("v1:a,b"), ("v1:a,c,d", ""), false),
        ] {
            let mut found = json!({});
            for (versions, release) in history {
                let annotations = stamp(Some(Crd(&found)), Crd(&crd(versions)), release.parse().ok().as_ref());
                found = json!({"metadata": {"annotations": annotations}, "spec": crd(versions)["spec"]});
            }
            live.into_iter().for_each(|versions| found["spec"] = crd(versions)["spec"].take());
            let sign = sign_of_being_newer(Crd(&found), Crd(&crd(wanted)), release.parse().ok().as_ref());
            assert_eq!(sign.is_some(), is_newer, "{wanted} of {release} after {history:?} and {live:?}");
        }
    }
}

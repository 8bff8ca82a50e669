//! The marks by which a live CRD tells where it came from. All of it is pure.

use std::{fmt, str::FromStr};

use serde_json::{Value, json};

use crate::{cluster::crd::Crd, plan::names};

pub const RELEASE_ANNOTATION: &str = "bookend.dev/crd-version";
/// A digest of the versions and fields that it was given. It reveals that something else has changed them since.
const SHAPE_ANNOTATION: &str = "bookend.dev/crd-shape";

/// `[NAME@]VERSION`. Only two of the same name can be compared.
#[derive(Clone, Debug)]
pub struct CrdRelease {
    name: String,
    version: semver::Version,
}

impl FromStr for CrdRelease {
    type Err = semver::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, version) = text.rsplit_once('@').unwrap_or(("", text));
        Ok(Self { name: name.to_owned(), version: version.trim_start_matches('v').parse()? })
    }
}

impl fmt::Display for CrdRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.name, if self.name.is_empty() { "" } else { "@" }, self.version)
    }
}

/// The API server rewrites parts of a schema, but none of this.
pub fn shape(crd: Crd<'_>) -> String {
    let fields = |version| (version, crd.fields(version).iter().map(ToString::to_string).collect::<Vec<_>>());
    names::digest(&json!(crd.versions().map(fields).collect::<Vec<_>>()).to_string()).chars().take(12).collect()
}

/// The annotations that `wanted` is applied with.
pub fn stamp(wanted: Crd<'_>, release: Option<&CrdRelease>) -> Value {
    let mut annotations = json!({SHAPE_ANNOTATION: shape(wanted)});
    if let Some(release) = release {
        annotations[RELEASE_ANNOTATION] = release.to_string().into();
    }
    annotations
}

/// The release that `live` came from, if that is a later one than `ours`.
pub fn later_release(live: Crd<'_>, ours: Option<&CrdRelease>) -> Option<CrdRelease> {
    let theirs = live.annotation(RELEASE_ANNOTATION)?.parse::<CrdRelease>().ok()?;
    let ours = ours?;
    (theirs.name == ours.name && theirs.version.cmp_precedence(&ours.version).is_gt()).then_some(theirs)
}

/// Whether something else has changed the fields of `live` since bookend applied it.
pub fn is_changed(live: Crd<'_>) -> bool {
    live.annotation(SHAPE_ANNOTATION).is_some_and(|stamped| stamped != shape(live))
}

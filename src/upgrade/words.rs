//! All that `upgrade` says.

use std::{collections::BTreeSet, process::ExitStatus};

use super::findings::Remedy;
use crate::{
    cluster::{ErrorKind, Object, Query},
    helm::{
        history::{History, StoredRevision},
        manifest::Rendered,
        upgrade::Rendering,
    },
    managed::crds::DroppedField,
    plan::FieldPath,
    report::{
        Exit, Failure, ObjectRef, Problem,
        words::{few, some_of},
    },
};

pub const UNLOCK: Remedy = Remedy::Flag { to: "go on once no Helm is working on it", flag: "--unlock" };
pub const TAKE_OWNERSHIP: Remedy = Remedy::HelmFlag { to: "take those objects over", flag: "--take-ownership" };
pub const FORCE_CONFLICTS: Remedy = Remedy::HelmFlag { to: "overwrite those fields", flag: "--force-conflicts" };
pub const WITHOUT_HOOKS: Remedy = Remedy::HelmFlag { to: "go without any of the chart's hooks", flag: "--no-hooks" };
pub const ON_THE_CLIENT: Remedy = Remedy::HelmFlag { to: "have Helm replace the objects", flag: "--server-side=false" };
pub const WITHOUT_CRDS: Remedy = Remedy::HelmFlag { to: "leave the CRDs of crds/ as they are", flag: "--skip-crds" };

pub const ROLLING_BACK_AGAIN: &str =
    "Helm's rollback has failed, as its first try does over an object that was kept, so it gets a second";
pub const NO_REPLACING: &str = "Helm cannot replace objects while it applies them on the server";
pub const READ_THE_NOTES: &str = "read the chart's notes, which may have passwords";
pub const TO_FINISH: &str = "finish the CRDs, once that is cleared";
pub const ONLY_WITH_BOOKEND: &str = "upgrade, since Helm alone would fail or lose something";
pub const TO_TRY_AGAIN: &str = "try again";
pub const TO_UNLOCK: &str = "it is marked as failed, and nothing is rolled back";
pub const UNLOCKED: &str = "Unlocked by bookend";
pub const MENDED: &str = "Mended for an upgrade by bookend";

pub const CHANGE_THE_VALUES: &str = "Change the values that give it those fields.";
pub const KEEP_THE_FIELD: &str =
    "Set the values so that the field stays as it is. To delete the object could lose data.";
pub const REPLACE_OR_KEEP_THE_FIELD: &str =
    "Set the values so that the field stays as it is, or delete the object and upgrade at once.";
pub const WITH_THE_RIGHT: &str = "Have someone run this who has that permission. A dry run needs it too.";
pub const STILL_NEEDED: &str = "the new chart still needs it";
pub const SETTLE_THE_CONFLICT: &str = "Put the live value into the chart's values, or have Helm overwrite it.";
pub const DELETE_THE_EMPTY_CRD: &str = "It has no objects, so delete it and upgrade at once.";

pub const THE_SIZE: &str = "whether the release fits into its record";
pub const AT_THE_LIMIT: &str = "it is within one percent of the limit";
pub const CRDS_IN_AN_IMAGE: &str = "it has CRDs in an image, which its hook checks";
pub const CRD_IS_NOT_THERE: &str = "the API server does not have the new CRD yet";
pub const KIND_IS_NOT_THERE: &str = "the kind is not there yet";
pub const NO_DRY_RUN: &str = "a webhook takes no dry run";
pub const ONLY_THE_SERVER_HAS_CEL: &str = "only the API server can evaluate those rules";

pub fn headline(history: Option<&History>, new: &Rendering) -> String {
    let to = format!("{} {}", new.chart_name, new.chart_version);
    match history.filter(|history| !history.is_uninstalled()).map(|history| history.current().chart()) {
        Some((name, version)) => format!("Helm upgrades from {name} {version} to {to}"),
        None => format!("Helm installs {to}"),
    }
}

pub fn question(release: &str, context: &str, migrated: &[&String]) -> String {
    match migrated {
        [] => format!("Upgrade {release} on {context}?"),
        crds => format!("Migrate the objects of {}, and upgrade {release} on {context}?", few(crds)),
    }
}

pub fn accepted_loss(DroppedField { crd, path }: &DroppedField) -> String {
    format!("where the new schema lacks {path}, every object of {crd} loses it for good, as --drop-field accepts")
}

pub fn helm_deletes(objects: &[ObjectRef]) -> String {
    let all: Vec<_> = objects.iter().map(ToString::to_string).collect();
    format!("Helm deletes what has left the chart: {}", all.join(", "))
}

pub fn to_mend(kinds: &BTreeSet<String>) -> String {
    format!("by a mended copy, since the cluster does not serve {}", few(kinds))
}

pub fn to_keep(reason: &str) -> String {
    format!("so that Helm does not delete it, since {reason}")
}

pub fn to_migrate(versions: &str) -> String {
    format!("its objects, since the new CRD drops {versions}")
}

pub fn migrated(crd: &str) -> String {
    format!("migrated the objects of {crd}")
}

pub fn deployed(revision: &StoredRevision) -> String {
    let (name, version) = revision.chart();
    format!("{name} {version} is deployed")
}

pub fn name_of(object: &Rendered) -> String {
    format!("the {} {}", object.kind, object.name)
}

pub fn the_plan(name: &str) -> String {
    format!("the plan {name}")
}

pub fn owned_by_what_goes(objects: &Query) -> String {
    format!("whether {objects} go with what Helm deletes")
}

pub fn loses_claims(set: &Object) -> String {
    format!("{} gets fewer replicas, and its policy has the claims of the others deleted", set.reference())
}

pub fn changes_first(kind: &str, name: &str, answer: &str) -> String {
    format!("Helm first changes the {kind} {name}, which may clear this: {}", one_line(answer))
}

pub fn against_the_schema(crd: &str) -> String {
    format!("the {crd} against their new schema")
}

pub fn against_rules(crd: &str, fields: &BTreeSet<FieldPath>) -> String {
    let name =
        |field: &FieldPath| if field.segments().is_empty() { "the whole object".into() } else { field.to_string() };
    format!("the {crd} against the new rules on {}", few(fields.iter().map(name)))
}

pub fn misfits(crd: &str, first: &[String], count: usize) -> String {
    format!("the new schema of {crd} may reject the next edit of {}", some_of(first, count))
}

pub fn left(crd: &str, reason: &str) -> String {
    format!("the CRD {crd} is left as it is, since {reason}")
}

pub fn taken_over((name, namespace): (&str, &str)) -> String {
    format!("it belongs to the release {name} in {namespace}")
}

pub fn adopted(reason: &str) -> String {
    format!("a rollback would, and {reason}")
}

pub fn no_way_back(crd: &str, version: &str) -> String {
    format!("{crd} stops serving {version}, which the release has an object of, so Helm cannot roll this upgrade back")
}

pub fn awaits_its_webhook(crd: &str) -> String {
    format!(
        "{crd} serves a version that needs the new chart's conversion webhook. Finish the upgrade. If you roll \
         back, apply the old CRD with kubectl afterwards"
    )
}

pub fn not_there_yet(kind: &str, name: &str) -> String {
    format!("the {kind} {name} is not there yet")
}

pub fn webhook_changes(name: &str, answer: &str) -> String {
    format!("Helm first changes the webhook {name}, which now says: {answer}")
}

pub fn a_stage_may_clear(answer: &str) -> String {
    format!("a stage of the chart's plan comes first, and may clear this: {}", one_line(answer))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn refused(answer: &str) -> String {
    format!("the API server would refuse it: {}", one_line(answer))
}

pub fn way_past(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::WebhookDown(webhook) => format!("Bring the webhook {webhook} up first."),
        ErrorKind::ConversionDown => "Bring the conversion webhook of its CRD up first.".into(),
        ErrorKind::Denied(_) => "Meet the demand through the chart's values, or have it lifted.".into(),
        ErrorKind::NoNamespace => {
            "Create the namespace. For the release's own, add --create-namespace after `--`.".into()
        }
        ErrorKind::Terminating => "Wait until that is gone. `bookend why` says what holds it.".into(),
        _ => CHANGE_THE_VALUES.into(),
    }
}

pub fn does_not_fit(object: &Rendered, faults: &[String]) -> String {
    format!("{} does not fit its new CRD: {}", name_of(object), few(faults))
}

pub fn not_served(object: &Rendered) -> Problem {
    let message = format!(
        "{} is of {}, which is not served, and no CRD of the chart brings it",
        name_of(object),
        object.api_version
    );
    Problem::new(message).advise("Install its CRD first, or turn the object off in the values.")
}

pub fn rendered_twice(object: &Rendered) -> Problem {
    Problem::new(format!("{} is in the chart twice, so Helm would fail to create it", name_of(object)))
        .advise("Turn one of them off in the values.")
}

pub fn not_ours(live: &Object) -> Problem {
    let owner = live.helm_release().map_or("Helm has not marked it as this release's".into(), taken_over);
    Problem::about(live.reference(), format!("is new to the release, but it exists and {owner}"))
        .advise("Rename it or turn it off in the values. Take it over only if nothing else is to manage it.")
}

pub fn hook_exists(object: ObjectRef) -> Problem {
    Problem::about(
        object,
        "is a hook that Helm would fail to create, since it exists and Helm does not delete it first",
    )
}

pub fn replaced_hook(object: ObjectRef, reason: &str) -> Problem {
    Problem::about(object, format!("is a hook, which Helm would delete, and {reason}"))
        .advise("Turn it off in the values, or delete it yourself if it can go.")
}

pub fn lost_if_undone(object: ObjectRef, reason: &str) -> Problem {
    Problem::about(object, format!("would be adopted, and deleted if Helm failed and undid its work, and {reason}"))
        .advise("Leave out --atomic or --rollback-on-failure.")
}

pub fn takes_along(data: &[ObjectRef]) -> String {
    format!("Helm would delete it, and with it {}", few(data))
}

pub fn delete_alone(object: &ObjectRef) -> String {
    format!("delete {object}, and keep what it owns")
}

pub fn delete_to_replace(object: &ObjectRef) -> String {
    format!("have Helm create {object} anew, which is gone until then")
}

pub fn delete_empty(crd: &str) -> String {
    format!("delete {crd}, for as long as it has no objects")
}

pub fn drops_the_storage_version(version: &str, objects: Option<&(usize, Vec<ObjectRef>)>) -> String {
    match objects {
        Some((0, _)) | None => format!("has the storage version {version}, which the new CRD drops"),
        Some((count, first)) => format!("stores {} at {version}, which the new CRD drops", some_of(first, *count)),
    }
}

pub fn pass_through(old: &str, new: &str) -> String {
    format!(
        "First upgrade to a version of the chart whose CRD has both {old} and {new}, and stores {new}. \
         If there is none, see the chart's upgrade notes: the objects have to be saved, deleted with their CRD, and \
         created again as {new} after the upgrade."
    )
}

pub fn pending(release: &str, latest: &StoredRevision) -> Problem {
    Problem::new(format!("revision {} of {release} is {}", latest.version, latest.info.status))
        .advise("Wait for the Helm that is working on it. If that has ended, add --unlock, which rolls nothing back.")
}

pub fn too_large(bytes: usize) -> Problem {
    Problem::new(format!("the release would take {} KiB, and its record holds 1024", bytes >> 10)).advise(
        "Turn off parts of the chart, such as its CRDs or dashboards, or keep large files out of it with .helmignore.",
    )
}

pub fn not_installed(release: &str, namespace: &str) -> Failure {
    let problem = Problem::new(format!("no release {release} is installed in the namespace {namespace}"));
    Failure::new(Exit::BadInput, problem.advise("Check -n, or add --install after `--`."))
}

pub fn stored_elsewhere(history: &History) -> Failure {
    let message = format!(
        "the release is stored in {} and installed to {}, as Flux does it, and Helm would mix the two up",
        history.storage_namespace(),
        history.latest.namespace
    );
    Failure::new(Exit::BadInput, Problem::new(message).advise("Add --dry-run, and leave the upgrade to its installer."))
}

pub fn no_such_crd(name: &str) -> Failure {
    let problem = Problem::new(format!("--drop-field names {name}, which is not in the chart's crds/ or templates"));
    Failure::new(Exit::BadInput, problem.advise("For a CRD of a bookend plan, set the chart's `crds.dropFields`."))
}

pub fn changed_meanwhile() -> Failure {
    Failure::new(Exit::NotDone, Problem::new("the release, its values or the cluster have changed since the check"))
}

pub fn helm_failed(status: ExitStatus) -> Failure {
    Failure::new(Exit::NotDone, Problem::new(format!("Helm's upgrade failed with {status}")))
}

pub fn not_upgraded() -> Failure {
    Failure::new(Exit::NotDone, Problem::new("Helm has ended well, but no new revision of the release is deployed"))
}

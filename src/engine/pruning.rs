//! Looks at a kind's stored objects before a change that could take fields from them.
//!
//! A field that a CRD no longer has vanishes from reads at once, and from storage at the object's
//! next write. So every write to a CRD's spec, and every migration, has to pass here first.

use std::{cell::RefCell, time::Duration};

use serde_json::json;

use crate::{
    cluster::{
        Cluster, Error, ErrorKind, Object, Patch, Query, Result,
        crd::Crd,
        schema::{self, Fields, Schema},
    },
    plan::{FieldPath, names::DROPPED_FIELDS_ANNOTATION},
    report::{Exit, Failure, ObjectRef, Outcome, Problem, shell},
};

/// A kind's storage takes a moment to start after its CRD has changed, and never does without its webhook.
const STARTING_TIME: Duration = Duration::from_secs(10);
/// How often an object is tried again that was changed during its dry run.
const RACES: usize = 5;

/// What an object will be once the stages that are yet to run have run. `None` is gone.
pub type Forecast<'a> = &'a dyn Fn(Object) -> Option<Object>;

/// Who is told the ways on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Audience {
    /// Someone who can change the chart and its plan.
    #[default]
    Maintainer,
    /// Someone who runs `bookend upgrade` on another's chart.
    User,
}

/// The objects that would lose fields.
#[derive(Default)]
pub struct Losses {
    audience: Audience,
    objects: Option<Failure>,
    fields: Fields,
    /// These are the operator's to write again.
    in_status: Fields,
}

impl Losses {
    /// Takes out of `fields` those whose loss was accepted, and those of the status.
    fn drop_harmless(&mut self, fields: &mut Fields, accepted: &[FieldPath]) {
        fields.retain(|field| !accepted.iter().any(|accepted| accepted.covers(field)));
        self.in_status.extend(fields.extract_if(.., FieldPath::is_in_status));
    }

    /// `explain` completes a sentence on the object, given a list of the fields.
    pub fn note(
        &mut self,
        object: ObjectRef,
        mut fields: Fields,
        accepted: &[FieldPath],
        explain: impl Fn(String) -> String,
    ) {
        self.drop_harmless(&mut fields, accepted);
        if !fields.is_empty() {
            let problem = Problem::about(object, explain(list(&fields, ", ")));
            self.objects.get_or_insert(Failure::none(Exit::Refused)).push(problem);
            self.fields.extend(fields);
        }
    }

    fn merge(&mut self, other: Self) {
        if let Some(objects) = other.objects {
            self.objects.get_or_insert(Failure::none(Exit::Refused)).merge(objects);
        }
        self.fields.extend(other.fields);
        self.in_status.extend(other.in_status);
    }

    /// Refuses if there are any. `way_to_keep` is a sentence on how to lose nothing.
    pub fn refuse(self, cluster: &Cluster, crd: Crd<'_>, way_to_keep: &str) -> Outcome {
        if !self.in_status.is_empty() {
            let name = crd.name();
            let fields = list(&self.in_status, ", ");
            cluster.reporter().warn(format!("{name} will no longer keep {fields}, which is the operator's to write"));
        }
        let Some(mut refusal) = self.objects else { return Ok(()) };
        let advice = format!("{way_to_keep} {}", way_to_accept(self.audience, crd, &self.fields));
        for problem in &mut refusal.problems {
            problem.advice = Some(advice.clone());
        }
        Err(refusal)
    }
}

fn list(fields: &Fields, separator: &str) -> String {
    fields.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

fn way_to_accept(audience: Audience, crd: Crd<'_>, fields: &Fields) -> String {
    let entries: Vec<_> = fields.iter().map(|field| format!("{}:{field}", crd.name())).collect();
    if audience == Audience::User {
        let flags = shell(entries.iter().flat_map(|entry| ["--drop-field", entry]));
        return format!("To accept the loss, add: {flags}");
    }
    format!(
        "To accept the loss, add {} to the chart's `crds.dropFields`, or give each to `prepare --drop-field`. Where \
         no upgrade applies that, as in a rollback, annotate the CRD with {DROPPED_FIELDS_ANNOTATION}={}.",
        entries.join(" and "),
        list(fields, ",")
    )
}

/// Every object of `crd`, as `version` shows it.
pub fn objects_at(cluster: &Cluster, crd: Crd<'_>, version: &str) -> Query {
    Query::all(cluster.learn(crd, version), None).proving_absence()
}

/// Whether `crd` has any object at all.
pub async fn has_objects(cluster: &Cluster, crd: Crd<'_>) -> Result<bool> {
    let query = objects_at(cluster, crd, crd.storage());
    Ok(cluster.with_retry_budget(STARTING_TIME).list(&query).await?.next().await?.is_some())
}

/// Refuses to turn `live` into `new` if an object would lose a field by that.
pub async fn check_change(cluster: &Cluster, live: Crd<'_>, new: Crd<'_>, forecast: Forecast<'_>) -> Outcome {
    check_change_for(Audience::Maintainer, cluster, live, new, forecast).await
}

pub async fn check_change_for(
    audience: Audience,
    cluster: &Cluster,
    live: Crd<'_>,
    new: Crd<'_>,
    forecast: Forecast<'_>,
) -> Outcome {
    let accepted = new.accepted_losses();
    let mut losses = Losses { audience, ..Losses::default() };
    for version in live.versions() {
        let schemas: Vec<_> = live.new_paths(version, new).into_iter().map(|to| (to, new.schema(to))).collect();
        losses.merge(compare(audience, cluster, live, version, &schemas, &accepted, forecast).await?);
    }
    let way_to_keep = match audience {
        Audience::Maintainer => {
            "Keep the fields in the CRD, or take them off the objects first, as a `prepare` stage can."
        }
        Audience::User => {
            "Take the fields off the objects first. The chart's release notes may say what replaces them."
        }
    };
    losses.refuse(cluster, live, way_to_keep)
}

/// Refuses to store the objects of `crd` anew if one would lose a field by that.
pub async fn check_migration(cluster: &Cluster, crd: Crd<'_>) -> Outcome {
    let accepted = crd.accepted_losses();
    let mut losses = Losses::default();
    let storage = [(crd.storage(), crd.schema(crd.storage()))];
    for version in crd.stale() {
        losses.merge(if crd.has_webhook() && crd.serves(version) {
            cluster.retry(async || convert(cluster, crd, version, &accepted).await).await?
        } else {
            compare(Audience::Maintainer, cluster, crd, version, &storage, &accepted, &Some).await?
        });
    }
    losses.refuse(
        cluster,
        crd,
        "Give the CRD the fields, or a conversion webhook that keeps them, or take them off the objects.",
    )
}

#[derive(Default)]
struct Compared {
    losses: Losses,
    /// Whether the objects came at another version than was asked for.
    is_unserved: bool,
}

/// Holds the objects, as `version` of `live` shows them, against each of `schemas`. It lists none
/// if no schema could prune anything.
async fn compare(
    audience: Audience,
    cluster: &Cluster,
    live: Crd<'_>,
    version: &str,
    schemas: &[(&str, Schema<'_>)],
    accepted: &[FieldPath],
    forecast: Forecast<'_>,
) -> Outcome<Losses> {
    let old = live.schema(version);
    let mut losses = Losses::default();
    let mut at_risk: Fields = schemas.iter().flat_map(|(_, new)| schema::at_risk(old, *new)).collect();
    losses.drop_harmless(&mut at_risk, accepted);
    // A user cannot change the CRD, and is told only of a status that some object has.
    let looks_at_status = audience == Audience::User && !std::mem::take(&mut losses.in_status).is_empty();
    if at_risk.is_empty() && !looks_at_status {
        return Ok(losses);
    }
    let note = |Compared { losses, is_unserved }: &mut Compared, object: Object| {
        *is_unserved |= object.api.api_version != live.api_version(version);
        let Some(object) = forecast(object) else { return };
        for (to, new) in schemas {
            let explain = |fields| format!("would lose {fields}, which {to} of its CRD does not keep");
            losses.note(object.reference(), schema::pruned(&object.value, old, *new), accepted, explain);
        }
    };
    let query = objects_at(cluster, live, version).whole();
    let (why, way_to_look) = match cluster.with_retry_budget(STARTING_TIME).fold(&query, note).await {
        Ok(Compared { is_unserved: true, .. }) | Err(_) if at_risk.is_empty() => return Ok(losses),
        Ok(Compared { is_unserved: true, .. }) => {
            (format!("{version} is not served"), format!("Serve {version} for now."))
        }
        Ok(found) => {
            losses.merge(found.losses);
            return Ok(losses);
        }
        Err(error) if error.kind == ErrorKind::Forbidden && audience == Audience::User => {
            (error.to_string(), format!("Have someone run this who may list {} in the whole cluster.", live.name()))
        }
        Err(error) => (error.to_string(), way_to_look(live, error)?),
    };
    let message = format!("would prune {}, and its objects cannot be checked for that: {why}", list(&at_risk, ", "));
    let advice = format!("{way_to_look} {}", way_to_accept(audience, live, &at_risk));
    Err(Failure::new(Exit::Refused, Problem::about(live.reference(), message).advise(advice)))
}

/// What would make the objects of `crd` readable, unless `error` is about the cluster as a whole.
pub fn way_to_look(crd: Crd<'_>, error: Error) -> Outcome<String> {
    match error.kind {
        ErrorKind::Forbidden | ErrorKind::Denied(_) => Ok(format!(
            "Grant list on {} in the whole cluster. The chart does so with `rbac.safetyChecks`, for the CRDs of plain \
             files and those in `crds.names`.",
            crd.name()
        )),
        ErrorKind::ConversionDown | ErrorKind::Initializing => Ok("Bring the CRD's conversion webhook up.".into()),
        ErrorKind::Hidden => Ok("Serve a version of the CRD.".into()),
        _ => Err(error.into()),
    }
}

/// Writes each object through `version` in a dry run, which converts it to the storage version and back.
async fn convert(cluster: &Cluster, crd: Crd<'_>, version: &str, accepted: &[FieldPath]) -> Result<Losses> {
    // The visits run side by side, and the last error stands for all.
    let found = RefCell::new(Ok(Losses::default()));
    let explain = |fields| format!("would lose {fields}, which the conversion to {} drops", crd.storage());
    let visit = async |object: Object, _| {
        let reference = object.reference();
        let lost = round_trip(cluster, object, crd.schema(version)).await;
        let found = &mut *found.borrow_mut();
        match (lost, found.as_mut()) {
            (Ok(fields), Ok(losses)) => losses.note(reference, fields, accepted, explain),
            (Err(error), _) if error.kind != ErrorKind::NotFound => *found = Err(error),
            _ => {}
        }
    };
    let query = objects_at(cluster, crd, version).whole();
    cluster.list(&query).await?.for_each(cluster.concurrency(), visit).await?;
    found.into_inner()
}

async fn round_trip(cluster: &Cluster, mut object: Object, schema: Schema<'_>) -> Result<Fields> {
    let mut races = 0;
    loop {
        let back = cluster.dry_run().update(&object, "try to convert", Patch::Merge(json!({}))).await?;
        let lost = schema::lost_in_conversion(&object.value, &back.value, schema);
        if lost.is_empty() || back.resource_version() == object.resource_version() || races == RACES {
            return Ok(lost);
        }
        // Someone may have taken the field off between the read and the dry run.
        let Some(fresh) = cluster.refresh(&object).await? else { return Ok(Fields::new()) };
        object = fresh;
        races += 1;
    }
}

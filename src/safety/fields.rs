//! Holds each `where` of a plan against the schemas that the cluster publishes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use tokio::{sync::Mutex, time::Instant};

use super::mistakes::{self, Mistake, Purpose};
use crate::{
    cluster::{self, Backoff, Cluster, ErrorKind, Kind, Query},
    engine::verbs,
    plan::{Condition, Filter, Guards, Parent, Plan, Resource, Selector, Stage, names},
    report::{Exit, Failure, Outcome, Problem, Reporter},
};

/// The API server publishes a CRD's schema a moment after the CRD has changed.
const PUBLISHING_DELAY: Duration = Duration::from_secs(2);

/// A selector, and what it is for.
#[derive(Clone)]
pub struct Use(pub Selector, pub Purpose);

pub fn of_guards(guards: Guards<'_>) -> impl Iterator<Item = Use> {
    let refuse_if = guards.refuse_if.into_iter().map(|guard| Use(guard.clone(), Purpose::RefuseIf));
    refuse_if.chain(guards.refuse_unless.into_iter().map(|guard| Use(guard.clone(), Purpose::RefuseUnless)))
}

pub fn of_stage(stage: &Stage) -> impl Iterator<Item = Use> {
    let purpose = if verbs::definition(stage.verb()).writes { Purpose::Write } else { Purpose::Read };
    let uses = stage.selectors().iter().map(move |selector| {
        // An object is read at one version, which has to have the fields of `until` too.
        let filter = stage.until.iter().fold(selector.filter.clone(), |filter, until| filter.and(&until.filter));
        Use(Selector { filter, ..selector.clone() }, purpose)
    });
    uses.chain(of_guards(stage.conditions()))
}

pub fn of_parent(parent: &Parent) -> impl Iterator<Item = Use> {
    parent.selectors().map(|selector| Use(selector.clone(), Purpose::Write))
}

pub fn of_references(plan: &Plan) -> impl Iterator<Item = Use> {
    plan.sidecar.references.iter().flat_map(|rule| {
        let field = Selector { filter: Filter::present(rule.config_map.clone()), ..rule.select.clone() };
        let woken = std::iter::once(&rule.select).chain(&rule.touch);
        woken.map(|selector| Use(selector.clone(), Purpose::Write)).chain([Use(field, Purpose::Read)])
    })
}

/// These are checked against the cluster as it is before an upgrade, and by `prepare` alone.
pub fn of_prepare(plan: &Plan) -> impl Iterator<Item = Use> {
    of_guards(plan.prepare.guards()).chain(plan.prepare.stages.iter().flat_map(of_stage))
}

/// All but those of `prepare`.
pub fn of_plan(plan: &Plan) -> Vec<Use> {
    let awaited = plan.defaults.iter().filter_map(|default| {
        Some(Use(Selector { filter: default.wait_for.as_ref()?.filter.clone(), ..default.selector() }, Purpose::Read))
    });
    let stages = plan.install.stages.iter().chain(&plan.teardown.stages).flat_map(of_stage);
    let parents = plan.sidecar.parents.iter().flat_map(of_parent);
    of_guards(plan.teardown.guards()).chain(stages).chain(parents).chain(of_references(plan)).chain(awaited).collect()
}

/// What the record knows a condition by.
fn digest(resource: &Resource, Condition { path, any_of, negated, is_glob }: &Condition) -> String {
    let like = if *is_glob { "like" } else { "" };
    names::digest(&format!("{}{like}", serde_json::json!([resource, path.to_string(), any_of, negated])))
}

pub fn digests(uses: impl IntoIterator<Item = Use>) -> BTreeSet<String> {
    let of = |Use(selector, _): Use| {
        Vec::from_iter(selector.filter.conditions().iter().map(|it| digest(&selector.resource, it)))
    };
    uses.into_iter().flat_map(of).collect()
}

/// Each of `uses` that has a `where`, once for each kind that it stands for. The second is as written.
async fn by_kind<'a>(cluster: &Cluster, uses: &'a [Use]) -> cluster::Result<Vec<(Selector, &'a Use)>> {
    let mut all = Vec::new();
    for written @ Use(selector, _) in uses.iter().filter(|Use(selector, _)| !selector.filter.is_empty()) {
        let query =
            Query { scope: selector.required_scope(), ..Query::all(Kind::Resource(selector.resource.clone()), None) };
        let kinds = cluster.expand(&query).await?.into_iter();
        all.extend(kinds.map(|query| (Selector { resource: query.kind.resource(), ..selector.clone() }, written)));
    }
    Ok(all)
}

/// What a check found.
#[derive(Default)]
pub struct FieldReport {
    errors: Vec<String>,
    warnings: Vec<String>,
    /// The digests of the conditions that fit a schema.
    pub sound: BTreeSet<String>,
    /// Whether a kind is served and has no schema, or none yet.
    is_incomplete: bool,
}

impl FieldReport {
    /// With no cluster. `namespace` is the plan's, if that is known.
    pub fn offline(uses: &[Use], namespace: Option<&str>) -> Self {
        let mut findings = Self::default();
        for Use(selector, purpose) in uses {
            let mistakes =
                selector.filter.conditions().iter().filter_map(|it| mistakes::in_metadata(it, selector, namespace));
            for mistake in mistakes {
                findings.add(&selector.resource, &mistake, mistake.harm(*purpose));
            }
        }
        findings
    }

    fn add(&mut self, resource: &Resource, mistake: &Mistake, harm: Option<&str>) {
        let found = format!("in a `where` on {resource}, {}", mistake.message);
        match harm {
            Some(harm) => self.errors.push(format!("{harm}: {found}")),
            None => self.warnings.push(found),
        }
    }

    pub fn has_mistakes(&self) -> bool {
        !(self.errors.is_empty() && self.warnings.is_empty())
    }

    /// Gives the warnings, and fails with the errors.
    pub fn report(&self, reporter: &Reporter) -> Outcome {
        reporter.warn_of_each(&self.warnings);
        let mut failure = Failure::none(Exit::BadInput);
        for error in &self.errors {
            failure.push(Problem::new(error));
        }
        failure.into_outcome()
    }
}

/// The mistake of each condition of one filter, in the version that fits it best.
struct SchemaCheck {
    mistakes: Vec<Option<Mistake>>,
    at: Instant,
}

impl SchemaCheck {
    fn count(&self) -> usize {
        self.mistakes.iter().flatten().count()
    }
}

fn key(selector: &Selector) -> (Resource, String) {
    (selector.resource.clone(), selector.filter.to_string())
}

/// Remembers what it has read, so that asking again before each stage costs nothing.
#[derive(Default)]
pub struct Checker(Mutex<HashMap<(Resource, String), SchemaCheck>>);

impl Checker {
    /// Fails on a mistake that would do harm. `passed` has the conditions that were sound at install.
    pub async fn require(
        &self,
        cluster: &Cluster,
        namespace: &str,
        uses: &[Use],
        passed: &BTreeSet<String>,
    ) -> Outcome<FieldReport> {
        let mut backoff = Backoff::up_to(PUBLISHING_DELAY / 2);
        let brief = cluster.within(PUBLISHING_DELAY);
        let mut findings = self.check(cluster, namespace, uses, passed, Duration::MAX).await?;
        while (findings.is_incomplete || !findings.errors.is_empty()) && backoff.pause(&brief).await {
            findings = self.check(cluster, namespace, uses, passed, Duration::ZERO).await?;
        }
        findings.report(cluster.reporter()).map(|()| findings)
    }

    /// Goes by schemas that were read at most `max_age` ago. A kind that is not served is passed over.
    pub async fn check(
        &self,
        cluster: &Cluster,
        namespace: &str,
        uses: &[Use],
        passed: &BTreeSet<String>,
        max_age: Duration,
    ) -> cluster::Result<FieldReport> {
        let mut findings = FieldReport::offline(uses, Some(namespace));
        let uses = &by_kind(cluster, uses).await?;
        let mut readings = self.0.lock().await;
        let mut stale = BTreeMap::<&Resource, Vec<&Selector>>::new();
        for (selector, _) in uses {
            if readings.get(&key(selector)).is_none_or(|reading| reading.at.elapsed() >= max_age) {
                readings.remove(&key(selector));
                stale.entry(&selector.resource).or_default().push(selector);
            }
        }
        // One kind at a time, to keep one schema in memory at a time.
        for (resource, selectors) in stale {
            match read(cluster, resource, &selectors).await {
                Ok(Some(found)) => readings.extend(selectors.into_iter().map(key).zip(found)),
                Ok(None) => {
                    findings.is_incomplete = true;
                    cluster.reporter().warn(format!("{resource} publishes no schema to check its `where` against"));
                }
                // An earlier stage may be the one that clears it.
                Err(error) if matches!(error.kind, ErrorKind::GroupDown(_)) => {}
                Err(error) => return Err(error),
            }
        }
        for (selector, Use(written, purpose)) in uses {
            let mistakes = readings.get(&key(selector)).into_iter().flat_map(|reading| &reading.mistakes);
            for (condition, mistake) in selector.filter.conditions().iter().zip(mistakes) {
                let digest = digest(&written.resource, condition);
                match mistake {
                    Some(mistake) => findings.add(
                        &selector.resource,
                        mistake,
                        mistake.harm(*purpose).filter(|_| !passed.contains(&digest)),
                    ),
                    None => {
                        findings.sound.insert(digest);
                    }
                }
            }
        }
        Ok(findings)
    }
}

/// A reading for each of `selectors`, which from then on are read at the version that it is of.
/// It is empty where the kind is not served, and `None` where it has no schema.
async fn read(
    cluster: &Cluster,
    resource: &Resource,
    selectors: &[&Selector],
) -> cluster::Result<Option<Vec<SchemaCheck>>> {
    let kind = Kind::Resource(resource.clone());
    let versions = cluster.versions_of(&kind).await?;
    let mut best: Vec<Option<SchemaCheck>> = selectors.iter().map(|_| None).collect();
    for api in &versions {
        if best.iter().flatten().filter(|reading| reading.count() == 0).count() == selectors.len() {
            break;
        }
        let Some(schemas) = cluster.schemas(api).await?.filter(|schemas| schemas.root().is_some()) else { continue };
        for (selector, best) in selectors.iter().zip(&mut best) {
            let mistakes = selector.filter.conditions().iter().map(|it| mistakes::in_schema(it, &schemas)).collect();
            let reading = SchemaCheck { mistakes, at: Instant::now() };
            if best.as_ref().is_none_or(|best| reading.count() < best.count()) {
                cluster.pin(kind.clone(), selector.filter.paths(), api);
                *best = Some(reading);
            }
        }
    }
    Ok(if versions.is_empty() { Some(Vec::new()) } else { best.into_iter().collect() })
}

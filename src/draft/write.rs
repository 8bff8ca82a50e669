//! From evidence to stages, in an order that leaves finalizers and webhooks working for as long as
//! they are needed. All of it is pure.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use super::{
    census::ChartObject,
    evidence::Evidence,
    finalizers::Finalizers,
    kinds::Crd,
    operator::Workload,
    registrations::{Owner, Registration},
    rights::CHANGE,
    text::Draft,
};
use crate::{
    cluster::Key,
    inspect::{
        plan_writer::{Entry, NO_CONVERSION, Pick, PlanWriter, Stage, list},
        reader::API_SERVICES,
        release::Source,
        words,
    },
    plan::{Resource, Scope, Verb, known},
    report::{ObjectRef, Unseen},
};

pub(super) fn draft(evidence: &Evidence, unseen: &[Unseen]) -> Draft {
    let writer = Writer { evidence, finalizers: Finalizers::of(evidence) };
    let (mut notes, mut plan) = (PlanWriter::default(), PlanWriter::default());
    let preface = writer.preface(unseen);
    preface.iter().for_each(|paragraph| notes.paragraph(paragraph));
    plan.line(0, "plan:");
    plan.line(2, "teardown:");
    plan.line(4, "timeout: 4m");
    plan.guards(4, "refuseIf", &writer.guards());
    let (controllers, servers) = writer.stops();
    let mut stages = [
        writer.chart_objects(),
        controllers,
        writer.webhooks(),
        writer.conversion(),
        writer.release(),
        servers,
        writer.leftovers(),
    ];
    // The plan's namespace is the default, and follows the chart wherever it is installed.
    for Entry { pick, .. } in stages.iter_mut().flat_map(|stage| &mut stage.entries) {
        if pick.namespaces == [evidence.release.namespace.as_str()] {
            pick.namespaces.clear();
        }
    }
    plan.stages(4, &stages);
    let warning = preface.into_iter().find(|paragraph| paragraph.starts_with("WARNING"));
    Draft { warning, notes: notes.text(), plan: plan.text() }
}

struct Writer<'a> {
    evidence: &'a Evidence,
    finalizers: Finalizers<'a>,
}

fn pick(object: &ObjectRef) -> Pick {
    Pick::named(&object.resource, object.namespace.as_deref(), vec![object.name.clone()])
}

fn service(key: &Key) -> String {
    format!("the Service {}", key.name)
}

fn set_by(managers: &BTreeSet<impl Display>) -> String {
    if managers.is_empty() { String::new() } else { format!(" (set by field manager {})", words::few(managers)) }
}

impl Writer<'_> {
    fn preface(&self, unseen: &[Unseen]) -> Vec<String> {
        let Evidence { release, crds, census, .. } = self.evidence;
        let mut paragraphs = vec![format!(
            "Drafted from the release {} in {} (chart {}, revision {}). Read it before you use it. Names are those of \
             this release: for a chart that others install, write `plan: |` and put the chart's templates in their \
             place.",
            release.name, release.namespace, release.chart, release.revision
        )];
        for (source, fate) in [
            (
                Some(Source::Template),
                "WARNING: Helm deletes these CRDs, and users' objects with them, unless they have the \
                 annotation `helm.sh/resource-policy: keep`",
            ),
            (Some(Source::Kept), "CRDs that stay, by their resource policy"),
            (Some(Source::CrdsDirectory), "CRDs that stay, as they are in crds/"),
            (Some(Source::Hook), "CRDs that stay, as they are hooks"),
            (None, "CRDs that the operator reconciles and this release's manifest does not have"),
        ] {
            let names: Vec<_> =
                crds.iter().filter(|crd| crd.source == source).map(|crd| crd.resource.as_str()).collect();
            paragraphs.extend((!names.is_empty()).then(|| format!("{fate}: {}.", names.join(", "))));
        }
        let plain: Vec<_> =
            census.chart_objects.iter().filter(|it| !self.is_finalized(it)).map(|it| &it.object).collect();
        if !plain.is_empty() {
            let plain = words::few(plain);
            paragraphs
                .push(format!("Left to Helm, as the operator has no finalizer on them: the chart's own {plain}."));
        }
        if self.finalizers.ours.is_empty() && !crds.is_empty() {
            paragraphs.push(
                "No finalizer of the operator is in use. They show only on objects that exist, so create one of each \
                 kind and draft again."
                    .into(),
            );
        }
        for (name, managers) in &self.finalizers.others {
            let by = set_by(managers);
            paragraphs.push(format!(
                "The finalizer {name}{by} is on the operator's kinds, but looks like another controller's, and is left \
                 alone. If it is the operator's, name it in a `release` stage."
            ));
        }
        if release.unread > 0 {
            let unread = words::counted(release.unread, "document");
            paragraphs.push(format!("INCOMPLETE: could not parse {unread} of the release."));
        }
        paragraphs.extend(unseen.iter().map(|unseen| format!("INCOMPLETE: {}.", unseen.message)));
        paragraphs
    }

    fn guards(&self) -> Vec<Entry> {
        let mut note = "UNSURE: refuse to uninstall while Helm would take users' objects along with their CRD.";
        let guard = |crd: &Crd| {
            let mut pick = Pick::all(&crd.resource, crd.scope, vec!["*".into()]);
            if self.evidence.census.chart_objects.iter().any(|it| it.object.resource == crd.resource) {
                let others = format!("{{not: {}}}", list([&self.evidence.release.name]));
                pick = pick.with("metadata.annotations['meta.helm.sh/release-name']", others);
            }
            Entry::unsure(std::mem::take(&mut note), pick)
        };
        self.evidence.crds.iter().filter(|crd| crd.source == Some(Source::Template)).map(guard).collect()
    }

    fn is_finalized(&self, object: &ChartObject) -> bool {
        object.finalizers.iter().any(|name| self.finalizers.ours.contains(&**name))
    }

    fn chart_objects(&self) -> Stage {
        let objects = self.evidence.census.chart_objects.iter().filter(|it| self.is_finalized(it));
        let note = "The chart's own objects. Helm would delete them after the operator, with nobody left to finalize \
                    them. `force` gives up on a clean-up that takes longer than `after`.";
        Stage::new("chart-objects", Verb::Delete, note, objects.map(|it| Entry::sure("", pick(&it.object))).collect())
            .set(format!("force: {{after: 60s, finalizers: {}}}", list(&self.finalizers.ours)))
    }

    /// Whether objects cannot be read or written without it, and it puts no finalizer back.
    fn is_only_a_server(&self, workload: &Workload) -> bool {
        let Evidence { crds, registrations, census, .. } = self.evidence;
        let aggregated = registrations.iter().filter(|it| it.object.resource == API_SERVICES).map(|it| &it.service);
        let mut needed = crds.iter().filter_map(|crd| crd.converter.as_ref()).chain(aggregated);
        let mut finalized = census.finalizers.keys().filter(|(_, name)| self.finalizers.ours.contains(&**name));
        needed.any(|service| workload.services.contains(service))
            && finalized.all(|(resource, _)| workload.rights.reach(CHANGE, resource).is_empty())
    }

    /// A workload that writes nothing and serves nothing to the API server is left to Helm.
    fn stops(&self) -> (Stage, Stage) {
        let (mut first, mut last) = (Vec::new(), Vec::new());
        for workload in &self.evidence.operator.workloads {
            let serves = self.evidence.registrations.iter().find(|it| workload.services.contains(&it.service));
            let account = &workload.account.name;
            let (stage, note) = match serves {
                _ if self.is_only_a_server(workload) => (&mut last, String::new()),
                _ if !workload.rights.is_known() => (&mut first, "Its rights could not be read.".into()),
                _ if workload.rights.writes() => {
                    (&mut first, format!("Its ServiceAccount {account} writes to the cluster."))
                }
                Some(registration) => (&mut first, format!("It serves {}.", registration.object.name)),
                None => continue,
            };
            stage.push(Entry::sure(note, pick(&workload.object)));
        }
        (
            Stage::new("operator", Verb::Stop, "From here on, nothing puts back what the later stages remove.", first),
            Stage::new("servers", Verb::Stop, "These convert or serve the objects above, so they stop late.", last),
        )
    }

    fn webhooks(&self) -> Stage {
        let configurations = self.evidence.registrations.iter().filter(|it| it.object.resource != API_SERVICES);
        let entry = |it: &Registration| match it.is_shared {
            false => Entry::sure(format!("Calls {}.", service(&it.service)), pick(&it.object)),
            true => {
                let note = format!("UNSURE: calls {}, but has others' webhooks too.", service(&it.service));
                Entry::unsure(note, pick(&it.object))
            }
        };
        let note = "The webhooks went with the operator, and would fail the writes that follow.";
        Stage::new("webhooks", Verb::Disarm, note, configurations.map(entry).collect())
    }

    fn conversion(&self) -> Stage {
        let entry = |crd: &Crd| {
            let converter = crd.converter.as_ref()?;
            let mut servers = self.evidence.operator.workloads.iter().filter(|it| it.services.contains(converter));
            let pick = Pick::named(&Resource::known(known::CRDS), None, vec![crd.resource.to_string()]);
            let converter = service(converter);
            match crd.source {
                Some(Source::Template) => {
                    Some(Entry::sure(format!("Converted by {converter}. Helm deletes it next."), pick))
                }
                _ if servers.any(|it| self.is_only_a_server(it)) => None,
                _ => {
                    let note = format!(
                        "UNSURE: converted by {converter}, and stays. Its objects may not be released without this. \
                         With it, a write through another version than the stored one can drop users' fields."
                    );
                    Some(Entry::unsure(note, pick))
                }
            }
        };
        let note = "A CRD whose conversion webhook is gone cannot be read at every version.";
        Stage::new("conversion", Verb::Patch, note, self.evidence.crds.iter().filter_map(entry).collect())
            .set(NO_CONVERSION)
    }

    /// Takes in the operator's kinds that have no objects yet, since users will make some.
    fn release(&self) -> Stage {
        let Evidence { operator, crds, census, .. } = self.evidence;
        let is_needed = !self.finalizers.ours.is_empty();
        let writable = crds.iter().filter(|crd| is_needed && !operator.rights.reach(CHANGE, &crd.resource).is_empty());
        let mut kinds: BTreeMap<_, (Scope, Vec<String>)> =
            writable.map(|crd| (&crd.resource, (crd.scope, vec![]))).collect();
        for ((resource, name), usage) in
            census.finalizers.iter().filter(|((_, it), _)| self.finalizers.ours.contains(&**it))
        {
            let (_, seen) = kinds.entry(resource).or_insert((usage.scope, Vec::new()));
            seen.push(format!("{name}{} is on {}", set_by(&usage.managers), words::counted(usage.count, "object")));
        }
        let entry = |(resource, (scope, seen)): (&Resource, (Scope, Vec<String>))| {
            // Where the operator cannot write, the finalizer is that of another installation.
            let reach = operator.rights.reach(CHANGE, resource).into_iter();
            let namespaces: Vec<_> = reach.map(|namespace| namespace.unwrap_or("*".into())).collect();
            let seen = if seen.is_empty() { "None has one now".to_owned() } else { seen.join("; ") };
            if namespaces.is_empty() {
                let note = format!("UNSURE: {seen}, but the release has no right to write them.");
                return Entry::unsure(note, Pick::all(resource, scope, vec!["*".into()]));
            }
            Entry::sure(format!("{seen}."), Pick::all(resource, scope, namespaces))
        };
        let note = "Users' objects stay, without the operator's finalizers, wherever its RBAC lets it set them. Narrow \
                    `namespaces` if another installation of it shares these kinds.";
        Stage::new("finalizers", Verb::Release, note, kinds.into_iter().map(entry).collect())
            .set(format!("finalizers: {}", list(&self.finalizers.ours)))
    }

    fn leftovers(&self) -> Stage {
        // One that has others' webhooks is not the release's to delete.
        let registered = self.evidence.registrations.iter().filter(|it| !it.is_shared).filter_map(|it| {
            let (calls, pick) = (format!("calls only {}", service(&it.service)), pick(&it.object));
            Some(match it.owner {
                Owner::Chart(Source::Template | Source::Kept) => return None,
                Owner::Chart(_) => Entry::sure(format!("A hook of the chart that {calls}."), pick),
                Owner::Operator => Entry::sure(format!("Not in the manifest, and {calls}."), pick),
                Owner::Unclear => {
                    Entry::unsure(format!("UNSURE: {calls}, but {} wrote it.", words::few(&it.authors)), pick)
                }
            })
        });
        let candidates = self.evidence.census.candidates.iter();
        let proposed = candidates.flat_map(|(group, batch)| batch.proposals(group, &self.finalizers.managers));
        let note = "Made at run time, so Helm will not remove them. Uncomment what is this release's alone.";
        Stage::new("leftovers", Verb::Delete, note, registered.chain(proposed).collect())
    }
}

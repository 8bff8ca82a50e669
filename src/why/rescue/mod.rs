//! Writes the narrowest plan that clears a set of causes. Nothing here talks to the cluster.

use crate::{
    cluster::Commands,
    plan::{self, Duration, Force},
    plan_writer::{Is, NotedStage, no_conversion},
};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

use super::{
    cause::{Cause, Fix, RescueStage},
    tree::Subject,
};
use crate::{
    plan::{Resource, Selector, Stage, Verb, known, names},
    plan_writer::{Entry, PlanWriter},
    report::{ObjectRef, Outcome, Unseen, truncate, words},
};

/// Every cluster has this namespace for life, so its uid tells clusters apart.
pub const CLUSTER_ANCHOR: &str = "kube-system";

/// An object whose uid ties a plan to one cluster, and to one life of that object.
pub struct Anchor {
    pub object: ObjectRef,
    pub uid: String,
}

/// What surrounds the stages of a plan: the checks before them, and the wait after them.
#[derive(Default)]
pub struct Frame {
    /// Completes "A last resort for ...".
    pub title: String,
    pub anchor: Option<Anchor>,
    /// The namespaces and CRDs that have to be terminating still, since the plan may delete what is in them.
    pub containers: Vec<Selector>,
    /// What goes once the stages have run.
    pub awaited: Vec<Selector>,
    /// What is being deleted, whether or not the plan frees it.
    pub stuck: Vec<Selector>,
    /// Whether nothing needs the webhooks to be disarmed once all of that has gone.
    pub is_final: bool,
    /// Whether the deletion or the Helm command is still to be given.
    pub only_clears_the_way: bool,
}

impl Anchor {
    pub fn namespace(name: &str, uid: &str) -> Self {
        let object = ObjectRef { resource: Resource::known(known::NAMESPACES), namespace: None, name: name.to_owned() };
        Self { object, uid: uid.to_owned() }
    }

    fn named(&self) -> Selector {
        Selector::by_names(&self.object.resource, self.object.namespace.as_deref(), vec![self.object.name.clone()])
    }

    fn itself(&self) -> Selector {
        self.named().with("metadata.uid", Is::equal(&*self.uid))
    }
}

impl Frame {
    pub fn around(subject: &Subject, rescue: &Rescue) -> Self {
        let anchor = subject.uid.clone().map(|uid| Anchor { object: subject.object.clone(), uid });
        let is_final = subject.is_deleting && rescue.manual.is_empty();
        let awaited = anchor.iter().filter(|_| is_final).map(Anchor::itself).collect();
        let stuck = anchor.iter().filter(|_| subject.is_deleting).map(Anchor::itself).collect();
        // Guards run first, and could not list a kind whose conversion is broken.
        let can_guard = rescue.conversions().all(|(crd, _)| subject.object.resource != crd);
        let (title, anchor) = (subject.object.to_string(), anchor.filter(|_| can_guard));
        let only_clears_the_way = !subject.is_deleting;
        Self { title, anchor, containers: Vec::new(), awaited, stuck, is_final, only_clears_the_way }
    }

    fn write_guards(&self, writer: &mut PlanWriter, recoveries: &[Selector]) {
        let guard = |selector: Selector, message: &str| Entry::sure("", selector.saying(message));
        let mut refusals = Vec::new();
        if let Some(anchor) = &self.anchor {
            writer.guards(2, "refuseUnless", &[guard(anchor.itself(), "It is gone, or this is another cluster.")]);
            // A second run may pass over `refuseUnless`, taking itself for a resumed one.
            let namesake = anchor.named().with("metadata.uid", !Is::equal(&*anchor.uid));
            refusals.push(guard(namesake, "This is a new object of the same name."));
        }
        let revived =
            self.containers.iter().map(|selector| selector.clone().with("metadata.deletionTimestamp", Is::absent()));
        refusals.extend(revived.map(|selector| guard(selector, "It is not being deleted any more. Print a new plan.")));
        refusals.extend(recoveries.iter().map(|selector| Entry::sure("", selector.clone())));
        writer.guards(2, "refuseIf", &refusals);
    }
}

#[derive(Default)]
pub struct Rescue {
    entries: BTreeMap<RescueStage, Vec<Entry>>,
    /// The finalizers that [`RescueStage::ForceDelete`] forces.
    forced: BTreeSet<String>,
    /// What would show that a cause has passed since the plan was printed.
    recoveries: Vec<Selector>,
    /// The causes that no plan can clear.
    pub manual: BTreeSet<String>,
}

impl RescueStage {
    fn action(&self) -> &'static str {
        match self {
            Self::Disarm => "disarms the webhooks that are down",
            Self::DropConversion { .. } => "turns conversion off while it runs",
            Self::DropApiService => "deletes the unavailable APIServices",
            Self::Release(_) | Self::ForceDelete => "removes the finalizers",
        }
    }

    fn risk(&self) -> &'static str {
        match self {
            Self::Disarm => {
                "While a webhook of a disarmed configuration is down, writes that it would have refused or changed \
                 go through, in the whole cluster."
            }
            Self::DropConversion { .. } => {
                "While conversion is off, every object of the kind is read as it was stored, in all namespaces, and a \
                 write through another version can drop fields for good."
            }
            Self::DropApiService => {
                "The API group goes from the whole cluster until it is registered again, and what its server stores \
                 is not deleted."
            }
            Self::Release(_) | Self::ForceDelete => {
                "The clean-up that a finalizer stands for never runs, so volumes, addresses or other things outside \
                 the cluster may be left behind. That cannot be undone."
            }
        }
    }
}

impl Rescue {
    pub fn of<'a>(causes: impl IntoIterator<Item = &'a dyn Cause>) -> Self {
        let mut rescue = Self::default();
        let fixes: Vec<_> = causes.into_iter().flat_map(|cause| cause.fixes()).collect();
        // A selector, and `force` even more, can reach objects of another group. So one doubt counts for all.
        let mut spared = BTreeSet::new();
        // No stage can list a kind whose conversion stays broken.
        let mut unreadable = BTreeSet::new();
        for fix in &fixes {
            match fix {
                Fix::Spare(finalizer) => _ = spared.insert(finalizer.clone()),
                Fix::Stage(RescueStage::DropConversion { crd, .. }, entry) if !entry.sure => {
                    unreadable.insert(crd.clone());
                }
                _ => {}
            }
        }
        let may_remove = |finalizer: &String, entry: &Entry| {
            entry.sure && !spared.contains(finalizer) && !unreadable.contains(entry.selector.resource.as_str())
        };
        for fix in fixes {
            match fix {
                Fix::Stage(RescueStage::Release(finalizer), entry) => {
                    let sure = may_remove(&finalizer, &entry);
                    if entry.sure && !sure {
                        rescue.leave(&finalizer, &entry);
                    }
                    rescue.take(RescueStage::Release(finalizer), Entry { sure, ..entry });
                }
                Fix::Stage(stage, entry) => rescue.take(stage, entry),
                Fix::Force(finalizer, entry) if may_remove(&finalizer, &entry) => {
                    rescue.forced.insert(finalizer);
                    rescue.take(RescueStage::ForceDelete, entry);
                }
                Fix::Force(finalizer, entry) => rescue.leave(&finalizer, &entry),
                Fix::RefuseIf(selector) if !rescue.recoveries.contains(&selector) => rescue.recoveries.push(selector),
                Fix::RefuseIf(_) | Fix::Spare(_) => {}
                Fix::Manual(what) => _ = rescue.manual.insert(what),
            }
        }
        rescue
    }

    fn leave(&mut self, finalizer: &str, entry: &Entry) {
        self.manual.insert(format!("the finalizer {finalizer} on {}", entry.selector.resource));
    }

    /// Each CRD whose conversion is in the way, and whether the plan turns that off as printed.
    fn conversions(&self) -> impl Iterator<Item = (&str, bool)> {
        self.entries.iter().filter_map(|(stage, entries)| match stage {
            RescueStage::DropConversion { crd, .. } => Some((crd.as_str(), entries.iter().any(|entry| entry.sure))),
            _ => None,
        })
    }

    fn take(&mut self, stage: RescueStage, entry: Entry) {
        let entries = self.entries.entry(stage).or_default();
        match entries.iter_mut().find(|known| known.selector == entry.selector) {
            // Two groups can have one selector, and a doubt about either has to turn it off.
            Some(known) => known.sure &= entry.sure,
            None => entries.push(entry),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether the plan does anything as it is printed. The rest of it is commented out.
    pub fn acts(&self) -> bool {
        self.active_stages().next().is_some()
    }

    fn active_stages(&self) -> impl Iterator<Item = &RescueStage> {
        self.entries.iter().filter(|(_, entries)| entries.iter().any(|entry| entry.sure)).map(|(stage, _)| stage)
    }

    fn each(&self, say: fn(&RescueStage) -> &'static str) -> Vec<&'static str> {
        let mut phrases: Vec<_> = self.active_stages().map(say).collect();
        phrases.dedup();
        phrases
    }

    pub fn action(&self) -> String {
        format!(
            "Print a plan that {}. Read it, then give it to `teardown`.",
            self.each(RescueStage::action).join(", then ")
        )
    }

    pub fn risk(&self) -> String {
        self.each(RescueStage::risk).join(" ")
    }

    fn stages(&self) -> Vec<NotedStage> {
        let mut releases = 0;
        let mut conversions = 0;
        let stage = |(kind, entries): (&RescueStage, &Vec<Entry>)| {
            let stage =
                |name: &str, verb| NotedStage::new(name, verb, format!("RISK: {}", kind.risk()), entries.clone());
            match kind {
                RescueStage::Disarm => stage("webhooks", Verb::Disarm),
                RescueStage::DropConversion { saved, .. } => {
                    conversions += 1;
                    let name = if conversions == 1 { "conversion".into() } else { format!("conversion-{conversions}") };
                    // One write turns conversion off and notes what it was, so a run that is killed loses nothing.
                    let mut with = no_conversion();
                    if let Some(saved) = saved {
                        with.insert(
                            "metadata".into(),
                            json!({"annotations": {plan::Rescue::CONVERSION_ANNOTATION: saved}}),
                        );
                    }
                    stage(&name, Verb::Patch).set(Stage { with, ..Stage::default() })
                }
                RescueStage::DropApiService => stage("apiservices", Verb::Delete),
                RescueStage::Release(finalizer) => {
                    releases += 1;
                    stage(&format!("finalizer-{releases}"), Verb::Release)
                        .set(Stage { finalizers: vec![finalizer.clone()], ..Stage::default() })
                }
                RescueStage::ForceDelete => {
                    let force =
                        Force { after: Duration::seconds(10), finalizers: self.forced.iter().cloned().collect() };
                    stage("contents", Verb::Delete).set(Stage { force: Some(force), ..Stage::default() })
                }
            }
        };
        self.entries.iter().map(stage).collect()
    }

    pub fn plan(&self, frame: &Frame, context: &str, commands: &Commands, unseen: &[Unseen]) -> Outcome<String> {
        let mut writer = PlanWriter::default();
        writer.paragraph(&format!("A last resort for {}, on {context}. Read each RISK first.", frame.title));
        let run = |arguments: &[&str]| format!("#   {}", commands.spell("bookend", arguments));
        writer.line(0, &run(&["teardown", "--plan", "FILE", "--dry-run"]));
        writer.line(0, &run(&["teardown", "--plan", "FILE"]));
        let identity = names::digest(&format!("{} {}", frame.title, frame.anchor.as_ref().map_or("", |it| &it.uid)));
        let name = format!("why-{}", truncate(&identity, 8));
        let is_disarming = self.entries.contains_key(&RescueStage::Disarm);
        if is_disarming {
            let afterwards = if frame.is_final {
                "it arms the webhooks again"
            } else {
                "it prints the commands that arm the webhooks again"
            };
            writer.paragraph(&format!("When it is done, {afterwards}. If it fails, this arms them:"));
            writer.line(0, &run(&["install", "--plan", "FILE"]));
        }
        if self.conversions().next().is_some() {
            writer.paragraph(
                "However it ends, it turns conversion on again for a CRD that stays. If it is killed, this does:",
            );
            writer.line(0, &run(&["install", "--plan", "FILE"]));
        }
        if frame.only_clears_the_way {
            writer.paragraph("It only clears the way. Repeat the command that failed afterwards.");
        }
        self.manual.iter().for_each(|what| writer.paragraph(&format!("It does not clear this: {what}.")));
        if !unseen.is_empty() {
            let unseen = words::few(unseen.iter().map(|unseen| &unseen.message));
            writer.paragraph(&format!("There may be more to clear, since bookend {unseen}."));
        }

        writer.line(0, "version: 1");
        writer.line(0, &format!("name: {name}"));
        writer.line(0, "teardown:");
        // The API server may look at a CRD that has long been stuck only every five minutes.
        let awaits_crd = frame.awaited.iter().any(|selector| selector.resource == known::CRDS);
        writer.line(2, if awaits_crd { "timeout: 6m" } else { "timeout: 2m" });
        writer.line(2, if is_disarming && !frame.is_final { "rescue: leaveDisarmed" } else { "rescue: rearm" });
        frame.write_guards(&mut writer, &self.recoveries);
        let mut stages = self.stages();
        let mut awaited: Vec<_> = frame.awaited.iter().map(|selector| Entry::sure("", selector.clone())).collect();
        // Whoever turns those lines on needs these too, or conversion is back before Kubernetes has acted.
        if self.conversions().any(|(_, is_turned_off)| !is_turned_off) {
            awaited.extend(frame.stuck.iter().map(|selector| Entry::unsure("", selector.clone())));
        }
        stages.push(NotedStage::new("gone", Verb::Wait, "Kubernetes does the rest.", awaited));
        writer.stages(2, &stages);
        writer.finish()
    }
}

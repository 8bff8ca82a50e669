//! The text of a rescue plan, and what is said about it.

use std::mem::discriminant;

use serde_json::json;

use super::{fixes::Rescue, frame::Frame};
use crate::{
    cluster::Commands,
    plan::{self, Duration, Force, Selector, Stage, Verb, known, names},
    plan_writer::{Entry, Is, NotedStage, PlanWriter, no_conversion},
    report::{Exit, Failure, Outcome, Problem, Unseen, truncate, words},
    why::{cause::RescueStage, subject::Subject},
};

/// At most this many of the things that a plan does not clear are named.
const MAX_NOT_CLEARED: usize = 200;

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

/// One stage of each sort that the plan runs as printed.
fn sorts_of_stage(rescue: &Rescue) -> Vec<&RescueStage> {
    let removes = |stage: &RescueStage| matches!(stage, RescueStage::Release(_) | RescueStage::ForceDelete);
    let mut stages: Vec<_> = rescue.active_stages().collect();
    stages.dedup_by(|a, b| discriminant(*a) == discriminant(*b) || (removes(a) && removes(b)));
    stages
}

pub fn action(rescue: &Rescue) -> String {
    let actions: Vec<_> = sorts_of_stage(rescue).into_iter().map(RescueStage::action).collect();
    format!("Print a plan that {}. Read it, then give it to `teardown`.", actions.join(", then "))
}

pub fn risk(rescue: &Rescue) -> String {
    sorts_of_stage(rescue).into_iter().map(RescueStage::risk).collect::<Vec<_>>().join(" ")
}

/// Each completes "It does not clear this: ...".
pub fn not_cleared(rescue: &Rescue) -> Vec<String> {
    let withheld =
        rescue.withheld.iter().map(|(finalizer, resource)| format!("the finalizer {finalizer} on {resource}"));
    let mut all: Vec<_> = rescue.manual.iter().cloned().chain(withheld).collect();
    all.sort();
    let unnamed = all.len().saturating_sub(MAX_NOT_CLEARED);
    if unnamed > 0 {
        all.truncate(MAX_NOT_CLEARED);
        all.push(format!("{}, which `why --verbose` lists", words::counted(unnamed, "more cause")));
    }
    if rescue.is_cut_short() {
        let finalizers = words::counted(rescue.left_out, "finalizer");
        all.insert(0, format!("{finalizers} for which one plan has no room. Print a new plan once this one has run"));
    }
    all
}

pub fn nothing_to_clear(subject: &Subject, rescue: &Rescue) -> Failure {
    let message = "nothing that a plan can clear holds it. Run this without --print-plan";
    let problem = match subject {
        Subject::Object(object) => Problem::about(object.clone(), message),
        Subject::Stuck(place) => Problem::new(format!("{place}: {message}")),
        Subject::Release { .. } => Problem::new(format!("{subject}: {message}")),
    };
    let mut failure = Failure::new(Exit::NotDone, problem);
    for what in not_cleared(rescue) {
        failure.push(Problem::new(format!("no plan clears this: {what}")));
    }
    failure
}

/// All that goes into a printed plan.
pub struct Document<'a> {
    pub subject: &'a Subject,
    pub rescue: &'a Rescue,
    pub frame: &'a Frame,
    /// The kubeconfig's context.
    pub context: &'a str,
    pub commands: &'a Commands,
    pub unseen: &'a [Unseen],
}

impl Document<'_> {
    pub fn write(&self) -> Outcome<String> {
        let mut writer = PlanWriter::default();
        self.write_preface(&mut writer);
        let uid = self.frame.anchor.as_ref().map_or("", |anchor| &anchor.uid);
        let digest = names::digest(&format!("{} {uid}", self.subject));
        writer.line(0, "version: 1");
        writer.line(0, &format!("name: why-{}", truncate(&digest, 8)));
        writer.line(0, "teardown:");
        // The API server may look at a CRD that has long been stuck only every five minutes.
        let awaits_crd = self.frame.awaited.iter().any(|selector| selector.resource == known::CRDS);
        writer.line(2, if awaits_crd { "timeout: 6m" } else { "timeout: 2m" });
        let stays_disarmed = self.is_disarming() && !self.frame.is_final;
        writer.line(2, if stays_disarmed { "rescue: leaveDisarmed" } else { "rescue: rearm" });
        self.write_guards(&mut writer);
        let mut stages = self.stages();
        stages.push(self.wait());
        writer.stages(2, &stages);
        writer.finish()
    }

    fn is_disarming(&self) -> bool {
        self.rescue.entries.contains_key(&RescueStage::Disarm)
    }

    fn write_preface(&self, writer: &mut PlanWriter) {
        let run = |arguments: &[&str]| format!("#   {}", self.commands.spell("bookend", arguments));
        writer.paragraph(&format!("A last resort for {}, on {}. Read each RISK first.", self.subject, self.context));
        writer.line(0, &run(&["teardown", "--plan", "FILE", "--dry-run"]));
        writer.line(0, &run(&["teardown", "--plan", "FILE"]));
        if self.is_disarming() {
            let afterwards = if self.frame.is_final {
                "it arms the webhooks again"
            } else {
                "it prints the commands that arm the webhooks again"
            };
            writer.paragraph(&format!("When it is done, {afterwards}. If it fails, this arms them:"));
            writer.line(0, &run(&["install", "--plan", "FILE"]));
        }
        if self.rescue.conversions().next().is_some() {
            writer.paragraph(
                "However it ends, it turns conversion on again for a CRD that stays. If it is killed, this does:",
            );
            writer.line(0, &run(&["install", "--plan", "FILE"]));
        }
        if self.frame.only_clears_the_way {
            writer.paragraph("It only clears the way. Repeat the command that failed afterwards.");
        }
        for what in not_cleared(self.rescue) {
            writer.paragraph(&format!("It does not clear this: {what}."));
        }
        if !self.unseen.is_empty() {
            let unseen = words::few(self.unseen.iter().map(|unseen| &unseen.message));
            writer.paragraph(&format!("There may be more to clear, since bookend {unseen}."));
        }
    }

    fn write_guards(&self, writer: &mut PlanWriter) {
        let guard = |selector: Selector, message: &str| Entry::sure("", selector.saying(message));
        let mut refusals = Vec::new();
        if let Some(anchor) = &self.frame.anchor {
            writer.selectors(2, "refuseUnless", &[guard(anchor.itself(), "It is gone, or this is another cluster.")]);
            // A second run may pass over `refuseUnless`, taking itself for a resumed one.
            let namesake = anchor.named().with("metadata.uid", !Is::equal(&*anchor.uid));
            refusals.push(guard(namesake, "This is a new object of the same name."));
        }
        for containers in &self.frame.containers {
            let revived = containers.clone().with("metadata.deletionTimestamp", Is::absent());
            refusals.push(guard(revived, "It is not being deleted any more. Print a new plan."));
        }
        refusals.extend(self.rescue.recoveries.iter().map(|selector| Entry::sure("", selector.clone())));
        writer.selectors(2, "refuseIf", &refusals);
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
                    let force = Force {
                        after: Duration::seconds(10),
                        finalizers: self.rescue.forced.iter().cloned().collect(),
                    };
                    stage("contents", Verb::Delete).set(Stage { force: Some(force), ..Stage::default() })
                }
            }
        };
        self.rescue.entries.iter().map(stage).collect()
    }

    fn wait(&self) -> NotedStage {
        let mut awaited: Vec<_> = self.frame.awaited.iter().map(|selector| Entry::sure("", selector.clone())).collect();
        // Whoever uncomments a conversion's stage needs this wait too, or conversion is back before Kubernetes has acted.
        if self.rescue.conversions().any(|(_, is_turned_off)| !is_turned_off) {
            awaited.extend(self.frame.stuck.iter().map(|selector| Entry::unsure("", selector.clone())));
        }
        NotedStage::new("gone", Verb::Wait, "Kubernetes does the rest.", awaited)
    }
}

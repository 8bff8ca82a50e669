//! Writes the narrowest plan that clears a set of causes. Nothing here talks to the cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    cause::{Fix, RescueStage},
    tree::{Node, Subject},
};
use crate::{
    inspect::{
        plan_writer::{Entry, NO_CONVERSION, Pick, PlanWriter, Stage, list, scalar},
        words,
    },
    plan::{Verb, known, names},
    report::{Outcome, Unseen, truncate},
};

#[derive(Default)]
pub struct Rescue {
    entries: BTreeMap<RescueStage, Vec<Entry>>,
    /// The finalizers that [`RescueStage::ForceDelete`] forces.
    forced: BTreeSet<String>,
    /// The causes that no plan can clear.
    pub manual: BTreeSet<String>,
}

impl RescueStage {
    fn action(&self) -> &'static str {
        match self {
            Self::Disarm => "disarms the webhooks that are down",
            Self::DropConversion => "turns conversion off",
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
            Self::DropConversion => {
                "Without conversion, every object of the kind is read as it was stored, in all namespaces, and a \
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
    pub fn of(tree: &Node) -> Self {
        let mut rescue = Self::default();
        for fix in tree.causes().into_iter().flat_map(|cause| cause.fixes()) {
            match fix {
                Fix::Stage(stage, entry) => rescue.take(stage, entry),
                Fix::Force(finalizer, entry) => {
                    rescue.forced.insert(finalizer);
                    rescue.take(RescueStage::ForceDelete, entry);
                }
                Fix::Manual(what) => _ = rescue.manual.insert(what),
            }
        }
        rescue
    }

    fn take(&mut self, stage: RescueStage, entry: Entry) {
        let entries = self.entries.entry(stage).or_default();
        if entries.iter().all(|known| known.pick != entry.pick) {
            entries.push(entry);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn each(&self, say: fn(&RescueStage) -> &'static str) -> Vec<&'static str> {
        let mut phrases: Vec<_> = self.entries.keys().map(say).collect();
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

    fn stages(&self) -> Vec<Stage> {
        let mut releases = 0;
        let stage = |(kind, entries): (&RescueStage, &Vec<Entry>)| {
            let stage = |name: &str, verb| Stage::new(name, verb, format!("RISK: {}", kind.risk()), entries.clone());
            match kind {
                RescueStage::Disarm => stage("webhooks", Verb::Disarm),
                RescueStage::DropConversion => stage("conversion", Verb::Patch).set(NO_CONVERSION),
                RescueStage::DropApiService => stage("apiservices", Verb::Delete),
                RescueStage::Release(finalizer) => {
                    releases += 1;
                    stage(&format!("finalizer-{releases}"), Verb::Release)
                        .set(format!("finalizers: {}", list([finalizer])))
                }
                RescueStage::ForceDelete => stage("contents", Verb::Delete)
                    .set(format!("force: {{after: 10s, finalizers: {}}}", list(&self.forced))),
            }
        };
        self.entries.iter().map(stage).collect()
    }

    pub fn plan(&self, subject: &Subject, context: &str, unseen: &[Unseen]) -> Outcome<String> {
        let object = &subject.object;
        let mut writer = PlanWriter::default();
        writer.paragraph(&format!("A last resort for {object}, on {context}. Read each RISK first."));
        writer.line(0, "#   bookend teardown --plan FILE --dry-run");
        writer.line(0, "#   bookend teardown --plan FILE");
        let identity = names::digest(&subject.uid.clone().unwrap_or_else(|| object.to_string()));
        let name = format!("why-{}", truncate(&identity, 8));
        writer.paragraph(&format!("The run leaves a ConfigMap, {name}-bookend-record, in your namespace."));
        if self.entries.contains_key(&RescueStage::Disarm) {
            writer.paragraph("To arm the webhooks again afterwards: bookend install --plan FILE");
        }
        if !subject.is_deleting {
            writer.paragraph("It clears the way, and does not delete the object. Run `bookend why` again afterwards.");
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
        writer.line(2, if object.resource == known::CRDS { "timeout: 6m" } else { "timeout: 2m" });
        let mut stages = self.stages();
        if let Some(uid) = &subject.uid {
            let named = Pick::named(&object.resource, object.namespace.as_deref(), vec![object.name.clone()]);
            let itself = named.clone().with("metadata.uid", scalar(uid));
            // Guards run first, and could not list a kind whose conversion is broken.
            if object.resource.builtin_scope().is_some() || !self.entries.contains_key(&RescueStage::DropConversion) {
                let guard = |pick, message: &str| [Entry::sure("", Pick { message: Some(message.into()), ..pick })];
                writer.guards(2, "refuseUnless", &guard(itself.clone(), "It is gone, or this is another cluster."));
                // A second run may pass over `refuseUnless`, taking itself for a resumed one.
                let namesake = named.with("metadata.uid", format!("{{not: {}}}", scalar(uid)));
                writer.guards(2, "refuseIf", &guard(namesake, "This is a new object of the same name."));
            }
            if subject.is_deleting && self.manual.is_empty() {
                stages.push(Stage::new("gone", Verb::Wait, "Kubernetes does the rest.", vec![Entry::sure("", itself)]));
            }
        }
        writer.stages(2, &stages);
        writer.finish()
    }
}

//! `bookend why`: from what is stuck down to its causes, and the safest way out. It stores nothing.
//!
//! There are three ways in. `walk` starts from one object, `scan` from every object, and `release`
//! from a Helm release. They share the `diagnoser`, which sorts objects into groups and asks the
//! `probes` what holds each. The answers are `causes`, which have their own words and their part in a `rescue`.

mod cause;
mod causes;
mod diagnoser;
mod failures;
mod group;
mod link;
mod print;
mod probes;
mod question;
mod release;
mod rescue;
mod scan;
mod subject;
mod target;
mod tree;
mod unchecked;
mod walk;

use self::{
    causes::objects,
    failures::NoAnswer,
    print::Printer,
    probes::uninstall,
    rescue::{Anchor, CLUSTER_ANCHOR, Frame, Rescue},
    subject::Subject,
    tree::Node,
};
pub use self::{question::Question, target::Target};
use crate::{
    cluster::Cluster,
    helm::ways::Way,
    inventory::reader::BestEffortReader,
    plan::known,
    report::{NextStep, Outcome},
    safety::abandoned,
};

pub struct Options {
    pub question: Question,
    pub print_plan: bool,
}

/// Answers the question. It also returns the ways forward that act on a release.
pub async fn run(cluster: &Cluster, options: &Options) -> Outcome<Vec<NextStep>> {
    let printer = Printer { reporter: cluster.reporter(), commands: cluster.commands() };
    let why = Why { reader: BestEffortReader::new(cluster), printer, print_plan: options.print_plan };
    let ways = match &options.question {
        Question::Object(target) => why.object(target).await?,
        Question::Namespace => why.scan(Some(cluster.default_namespace())).await?,
        Question::Cluster => why.scan(None).await?,
        Question::Release(name) => why.release(name).await?,
    };
    Ok(ways.into_iter().map(|way| way.spelled(cluster.commands())).collect())
}

struct Why<'a> {
    reader: BestEffortReader,
    printer: Printer<'a>,
    print_plan: bool,
}

impl Why<'_> {
    async fn object(&self, target: &Target) -> Outcome<Vec<Way>> {
        let (root, tree) = walk::explain(&self.reader, target).await?;
        let subject = Subject::Object(root.object.clone());
        let rescue = Rescue::of(tree.causes());
        if self.print_plan {
            self.plan(&subject, &rescue, Frame::around(&root, &rescue)).await?;
            return Ok(Vec::new());
        }
        if !self.tree(&tree) {
            if !self.reader.unseen().is_empty() {
                return Err(NoAnswer::NoCauseSeen(&root.object).into());
            }
            self.printer.safest(objects::nothing_found(root.is_deleting));
        }
        self.printer.last_resort(&rescue, &subject);
        Ok(uninstall::ways(&self.reader, &tree.causes()).await)
    }

    async fn scan(&self, namespace: Option<&str>) -> Outcome<Vec<Way>> {
        let overview = scan::explain(&self.reader, namespace).await?;
        let subject = Subject::Stuck(overview.place.clone());
        if self.print_plan {
            self.plan(&subject, &overview.rescue, overview.frame).await?;
            return Ok(Vec::new());
        }
        self.printer.overview(&overview);
        // With every kind listed and nothing stuck, it does not matter that webhooks could not be read.
        if overview.causes.is_empty() && overview.is_complete {
            if namespace.is_none() {
                abandoned::warn_of_all(&self.reader.cluster).await;
            }
            return Ok(Vec::new());
        }
        self.printer.unseen(self.reader.unseen());
        if overview.causes.is_empty() {
            return Err(NoAnswer::NothingSeenStuck.into());
        }
        self.printer.last_resort(&overview.rescue, &subject);
        let causes: Vec<_> = overview.causes.iter().map(|root| root.reason.cause()).collect();
        Ok(uninstall::ways(&self.reader, &causes).await)
    }

    async fn release(&self, name: &str) -> Outcome<Vec<Way>> {
        let (tree, ways) = release::explain(&self.reader, name).await?;
        let subject = Subject::Release { name: name.into(), namespace: self.reader.cluster.default_namespace().into() };
        let rescue = Rescue::of(tree.causes());
        if self.print_plan {
            self.plan(&subject, &rescue, Frame { only_clears_the_way: true, ..Frame::default() }).await?;
            return Ok(Vec::new());
        }
        self.tree(&tree);
        self.printer.last_resort(&rescue, &subject);
        Ok(ways)
    }

    /// Prints a tree, what could not be seen, and the safest step. Returns whether it had a step to suggest.
    fn tree(&self, tree: &Node) -> bool {
        self.printer.tree(tree);
        self.printer.unseen(self.reader.unseen());
        let suggestions = tree.causes().into_iter().filter_map(|cause| cause.suggestion());
        let Some(safest) = suggestions.min_by_key(|suggestion| suggestion.priority) else { return false };
        self.printer.safest(safest);
        true
    }

    async fn plan(&self, subject: &Subject, rescue: &Rescue, mut frame: Frame) -> Outcome {
        if rescue.is_empty() {
            return Err(rescue::text::nothing_to_clear(subject, rescue));
        }
        if frame.anchor.is_none() {
            let namespace = self.reader.get(known::NAMESPACES, None, CLUSTER_ANCHOR).await;
            frame.anchor = namespace.map(|namespace| Anchor::namespace(CLUSTER_ANCHOR, namespace.uid()));
        }
        let unseen = self.reader.unseen();
        let plan = rescue::text::Document {
            subject,
            rescue,
            frame: &frame,
            context: self.reader.cluster.context(),
            commands: self.printer.commands,
            unseen: &unseen,
        };
        let text = plan.write()?;
        self.printer.unseen(unseen);
        self.printer.plan(text, rescue);
        Ok(())
    }
}

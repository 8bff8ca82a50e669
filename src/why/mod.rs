//! `bookend why`: from what is stuck down to its causes, and the safest way out. It only reads.
//!
//! There are three ways in. `walk` starts from one object, `scan` from every object, and `release`
//! from a Helm release. They share the `diagnoser`, which finds the `causes` of a group of objects.

mod cause;
mod causes;
mod diagnoser;
mod group;
mod link;
mod print;
mod probes;
mod question;
mod release;
mod rescue;
mod scan;
mod target;
mod tree;
mod walk;

use self::{
    cause::{NO_RISK, Priority, Suggestion},
    causes::pod_status as pod,
    print::Printer,
    probes::{admission, backend, controller, namespaces},
    rescue::{Anchor, CLUSTER_ANCHOR, Frame, Rescue},
    tree::Node,
};
pub use self::{question::Question, target::Target};
use crate::{
    attribution::controller::selector,
    cluster::Cluster,
    inventory::reader::BestEffortReader,
    plan::known,
    report::{Event, Exit, Failure, NextStep, Outcome, Problem},
};

pub struct Options {
    pub question: Question,
    pub print_plan: bool,
}

/// Answers the question. For a release it also returns the ways forward.
pub async fn run(cluster: &Cluster, options: &Options) -> Outcome<Vec<NextStep>> {
    let printer = Printer { reporter: cluster.reporter(), commands: cluster.commands() };
    let why = Why { reader: BestEffortReader::new(cluster), printer, print_plan: options.print_plan };
    match &options.question {
        Question::Object(target) => why.object(target).await?,
        Question::Namespace => why.scan(Some(cluster.default_namespace())).await?,
        Question::Cluster => why.scan(None).await?,
        Question::Release(name) => return why.release(name).await,
    }
    Ok(Vec::new())
}

struct Why<'a> {
    reader: BestEffortReader,
    printer: Printer<'a>,
    print_plan: bool,
}

impl Why<'_> {
    async fn object(&self, target: &Target) -> Outcome {
        let (subject, tree) = walk::explain(&self.reader, target).await?;
        let rescue = Rescue::of(tree.causes());
        let problem = |message: &str| Problem::about(subject.object.clone(), message);
        if self.print_plan {
            return self.plan(&rescue, Frame::around(&subject, &rescue), problem).await;
        }
        if !self.tree(&tree) {
            if !self.reader.unseen().is_empty() {
                return Err(Failure::new(Exit::NotDone, problem("no cause was found in what could be seen")));
            }
            let action = if subject.is_deleting {
                "Wait: nothing was found that holds it. If it stays, read the log of kube-controller-manager."
            } else {
                "None is needed: nothing was found that would hold it."
            };
            self.printer.safest(Suggestion {
                priority: Priority::Idle,
                action: action.into(),
                risk: NO_RISK,
                kubectl: Vec::new(),
            });
        }
        self.printer.last_resort(&rescue, subject.object.arguments());
        Ok(())
    }

    async fn scan(&self, namespace: Option<&str>) -> Outcome {
        let overview = scan::explain(&self.reader, namespace).await?;
        if self.print_plan {
            let problem = |message: &str| Problem::new(format!("{}: {message}", overview.place));
            return self.plan(&overview.rescue, overview.frame, problem).await;
        }
        self.printer.overview(&overview);
        // With every kind listed and nothing stuck, it does not matter that webhooks could not be read.
        if overview.causes.is_empty() && overview.is_complete {
            return Ok(());
        }
        self.printer.unseen(self.reader.unseen());
        if overview.causes.is_empty() {
            return Err(Failure::new(
                Exit::NotDone,
                Problem::new("something may be stuck among what could not be seen"),
            ));
        }
        let question = namespace.map_or(vec!["-A".into()], |name| vec!["-n".into(), name.into()]);
        self.printer.last_resort(&overview.rescue, question);
        Ok(())
    }

    async fn release(&self, name: &str) -> Outcome<Vec<NextStep>> {
        let (tree, ways) = release::explain(&self.reader, name).await?;
        let (rescue, namespace) = (Rescue::of(tree.causes()), self.reader.cluster.default_namespace());
        if self.print_plan {
            let title = format!("the release {name} in {namespace}");
            let frame = Frame { title: title.clone(), only_clears_the_way: true, ..Frame::default() };
            self.plan(&rescue, frame, |message| Problem::new(format!("{title}: {message}"))).await?;
            return Ok(Vec::new());
        }
        self.tree(&tree);
        self.printer.last_resort(&rescue, ["--release", name, "-n", namespace].map(String::from).into());
        Ok(ways.into_iter().map(|way| way.spelled(self.printer.commands)).collect())
    }

    /// Prints a tree, what could not be seen, and the safest step. Returns whether it had a step to suggest.
    fn tree(&self, tree: &Node) -> bool {
        self.printer.tree(tree);
        self.printer.unseen(self.reader.unseen());
        let suggestions = tree.causes().into_iter().filter_map(|cause| cause.suggestion());
        suggestions.min_by_key(|suggestion| suggestion.priority).map(|safest| self.printer.safest(safest)).is_some()
    }

    async fn plan(&self, rescue: &Rescue, mut frame: Frame, problem: impl Fn(&str) -> Problem) -> Outcome {
        if rescue.is_empty() {
            let mut failure = Failure::new(
                Exit::NotDone,
                problem("nothing that a plan can clear holds it. Run this without --print-plan"),
            );
            for what in &rescue.manual {
                failure.push(Problem::new(format!("no plan clears this: {what}")));
            }
            return Err(failure);
        }
        if frame.anchor.is_none() {
            let namespace = self.reader.get(known::NAMESPACES, None, CLUSTER_ANCHOR).await;
            frame.anchor = namespace.map(|namespace| Anchor::namespace(CLUSTER_ANCHOR, namespace.uid()));
        }
        let (unseen, reporter) = (self.reader.unseen(), self.printer.reporter);
        let text = rescue.plan(&frame, self.reader.cluster.context(), self.printer.commands, &unseen)?;
        self.printer.unseen(unseen);
        rescue.manual.iter().for_each(|what| _ = reporter.warn(format!("the plan does not clear this: {what}")));
        reporter.emit(Event::Plan { text });
        Ok(())
    }
}

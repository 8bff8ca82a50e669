//! `bookend why`: from a stuck thing down to its causes, and the safest way out.

mod admission;
mod backend;
mod cause;
mod causes;
mod controller;
mod diagnoser;
mod finalizers;
mod group;
mod namespaces;
mod pod;
mod rescue;
mod selector;
mod target;
mod tree;
mod walk;

pub use self::target::Target;
use self::tree::Node;
use crate::{
    cluster::Cluster,
    inspect::reader::BestEffortReader,
    report::{Advice, Event, Exit, Failure, Finding, Outcome, Problem, Reporter, shell},
};

pub struct Options {
    pub target: Target,
    pub print_plan: bool,
    /// The words that start bookend.
    pub program: &'static [&'static str],
    /// The flags that make a printed command reach the same cluster.
    pub flags: Vec<String>,
}

impl Options {
    fn command(&self, program: &[&str], arguments: &[String]) -> String {
        shell(program.iter().copied().chain(arguments.iter().chain(&self.flags).map(String::as_str)))
    }
}

pub async fn run(cluster: &Cluster, options: &Options) -> Outcome {
    let (reader, reporter) = (BestEffortReader::new(cluster), cluster.reporter());
    let (subject, tree) = walk::explain(&reader, &options.target).await?;
    let unseen = reader.unseen();
    let rescue = rescue::Rescue::of(&tree);
    let failure = |message: &str| Failure::new(Exit::NotDone, Problem::about(subject.object.clone(), message));

    if options.print_plan {
        if rescue.is_empty() {
            return Err(failure("nothing that a plan can clear holds it. Run this without --print-plan"));
        }
        let text = rescue.plan(&subject, cluster.context(), &unseen)?;
        unseen.into_iter().for_each(|unseen| reporter.emit(Event::Unseen(unseen)));
        rescue.manual.iter().for_each(|what| _ = reporter.warn(format!("the plan does not clear this: {what}")));
        reporter.emit(Event::Plan { text });
        return Ok(());
    }

    report_tree(reporter, &tree, 0, "", "");
    let is_all_seen = unseen.is_empty();
    unseen.into_iter().for_each(|unseen| reporter.emit(Event::Unseen(unseen)));
    let advise = |safest, action, risk, command| reporter.emit(Event::Advice(Advice { safest, action, risk, command }));
    match tree.causes().into_iter().filter_map(|cause| cause.suggestion()).min_by_key(|step| step.priority) {
        Some(step) => {
            let command = (!step.kubectl.is_empty()).then(|| options.command(&["kubectl"], &step.kubectl));
            advise(true, step.action, step.risk.into(), command);
        }
        None if !is_all_seen => return Err(failure("no cause was found in what could be seen")),
        None if subject.is_deleting => {
            let action = "Wait: nothing was found that holds it. If it stays, read the log of kube-controller-manager.";
            advise(true, action.into(), "None.".into(), None);
        }
        None => advise(true, "None is needed: nothing was found that would hold it.".into(), "None.".into(), None),
    }
    if !rescue.is_empty() {
        let arguments = [vec!["why".into()], subject.object.arguments(), vec!["--print-plan".into()]].concat();
        advise(false, rescue.action(), rescue.risk(), Some(options.command(options.program, &arguments)));
    }
    Ok(())
}

/// `branch` leads up to this node, and `trunk` to those under it.
fn report_tree(reporter: &Reporter, node: &Node, depth: usize, branch: &str, trunk: &str) {
    let (facts, message) = (serde_json::to_value(&node.reason).unwrap_or_default(), node.reason.cause().to_string());
    reporter.emit(Event::Finding(Finding { depth, message, facts, branch: branch.to_owned() }));
    for (at, child) in node.children.iter().enumerate() {
        let (fork, stem) = if at + 1 == node.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        report_tree(reporter, child, depth + 1, &format!("{trunk}{fork}"), &format!("{trunk}{stem}"));
    }
}

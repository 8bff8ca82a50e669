//! The question that a command asks on a terminal before it deletes.

use std::io::{BufRead, BufReader, IsTerminal, Write, stderr, stdin};

use super::process::off_thread;
use crate::{
    phases::Context,
    report::{Action, Exit, Failure, Outcome, Problem, Report, escape},
};

/// A plan that is piped in does not make a person at a terminal any less present.
pub fn has_terminal(plan_is_stdin: bool) -> bool {
    stdin().is_terminal() || (plan_is_stdin && stderr().is_terminal())
}

fn read_answer() -> std::io::Result<String> {
    let mut answer = String::new();
    if stdin().is_terminal() {
        stdin().read_line(&mut answer)?;
    } else {
        BufReader::new(std::fs::File::open("/dev/tty")?).read_line(&mut answer)?;
    }
    Ok(answer)
}

/// Follows the dry run that `preview` reports on.
pub async fn ask(cx: &Context, preview: &Report) -> Outcome {
    let deletions = preview.summary.changed.get(&Action::Deleted).copied().unwrap_or(0);
    let effect = match deletions {
        0 => "as shown above".to_owned(),
        1 => "deleting 1 object".to_owned(),
        _ => format!("deleting {deletions} objects"),
    };
    let question = format!("Tear down {} on {}, {effect}?", cx.plan.name, cx.cluster.context());
    cx.reporter().note(preview.summary.to_string());
    yes_or_no(&question).await
}

pub async fn yes_or_no(question: &str) -> Outcome {
    let _ = write!(stderr(), "{} [y/N] ", escape(question));
    match off_thread(read_answer).await.unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::new(Exit::NotDone, Problem::new("cancelled"))),
    }
}

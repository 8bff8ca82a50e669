//! What the user asked, and how to spell the commands that are printed in answer.

use super::target::Target;
use crate::report::shell;

pub enum Question {
    Object(Target),
    /// What is stuck in the namespace of the connection?
    Namespace,
    Cluster,
    Release(String),
}

pub struct Commands {
    /// The words that start bookend.
    pub program: &'static [&'static str],
    /// The flags that make bookend and kubectl reach the same cluster as this run.
    pub flags: Vec<String>,
    pub helm_flags: Vec<String>,
}

impl Commands {
    /// Spells a command of `bookend`, `helm` or `kubectl`.
    pub fn spell(&self, program: &str, arguments: &[String]) -> String {
        let other = [program];
        let (start, flags) = match program {
            "bookend" => (self.program, &self.flags),
            "helm" => (&other[..], &self.helm_flags),
            _ => (&other[..], &self.flags),
        };
        shell(start.iter().copied().chain(arguments.iter().chain(flags).map(String::as_str)))
    }
}

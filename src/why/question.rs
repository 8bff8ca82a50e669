//! What the user asked.

use super::target::Target;

pub enum Question {
    Object(Target),
    /// What is stuck in the namespace of the connection?
    Namespace,
    Cluster,
    Release(String),
}

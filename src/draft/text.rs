//! The text of a draft, in the two forms in which it is handed over.

pub const IMAGE_HINT: &str =
    "# image: {repository: registry.example.com/bookend}  # unless the chart is a released one";

pub struct Draft {
    /// What the reader has to know before anything else. `notes` begins with them too.
    pub warnings: Vec<String>,
    /// Lines of comment.
    pub notes: String,
    /// The key `plan` and its value.
    pub plan: String,
}

pub fn indented(lines: &str, indent: usize) -> String {
    lines.lines().map(|line| format!("{}\n", format!("{:indent$}{line}", "").trim_end())).collect()
}

impl Draft {
    /// As a values file of its own.
    pub fn values(&self) -> String {
        format!("{}bookend:\n  {IMAGE_HINT}\n{}", self.notes, indented(&self.plan, 2))
    }

    /// As the lines to put under `bookend` in a chart's values file.
    pub fn section(&self) -> String {
        format!("{}{}", self.notes, self.plan)
    }
}

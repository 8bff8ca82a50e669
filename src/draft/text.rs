//! The text of a draft, in the two forms in which it is handed over.

const IMAGE_HINT: &str = "# image: {repository: registry.example.com/bookend}  # unless the chart is a released one";

/// A value of bookend's chart. It is the maintainer's once it is written, so no later draft replaces it.
#[derive(Clone)]
pub struct Setting {
    pub key: &'static str,
    /// Whole lines, with the key.
    pub text: String,
}

#[derive(Default)]
pub struct Draft {
    /// What the reader has to know before anything else. `notes` begins with them too.
    pub warnings: Vec<String>,
    /// Lines of comment.
    pub notes: String,
    pub settings: Vec<Setting>,
    /// The key `plan` and its value.
    pub plan: String,
    /// Lines of comment.
    pub rights: String,
    /// Whether Helm alone does all that the plan would.
    pub is_idle: bool,
}

pub fn indented(lines: &str, indent: usize) -> String {
    lines.lines().map(|line| format!("{}\n", format!("{:indent$}{line}", "").trim_end())).collect()
}

impl Draft {
    /// As a values file of its own.
    pub fn values(&self) -> String {
        let Self { notes, settings, plan, rights, .. } = self;
        let settings: String = settings.iter().map(|setting| setting.text.as_str()).collect();
        format!("{notes}bookend:\n{}{rights}", indented(&format!("{IMAGE_HINT}\n{settings}{plan}"), 2))
    }

    /// As the lines to put under `bookend` in a chart's values file, after the settings.
    pub fn section(&self) -> String {
        format!("{}{}{}", self.notes, self.plan, self.rights)
    }
}

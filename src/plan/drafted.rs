//! Lets a drafted plan be read without Helm.
//!
//! A draft is a template, so that it suits every release of its chart. Comments above it say what
//! each template stood for in the release that it was drafted from. With those, `bookend draft`
//! can be piped to `check` or to a dry run for that release.

const PREFIX: &str = "#   ";
const ARROW: &str = " => ";

/// The comment that says what `template` stood for.
pub fn legend(template: &str, value: &str) -> String {
    format!("{PREFIX}{template}{ARROW}{value}")
}

/// Replaces each template in `plan` for which `file` has a legend.
pub(super) fn resolve(file: &str, plan: &str) -> String {
    let legends = file.lines().filter_map(|line| line.trim_start().strip_prefix(PREFIX)?.rsplit_once(ARROW));
    let mut legends: Vec<_> = legends.filter(|(template, _)| template.contains("{{")).collect();
    // One template may be the start of another.
    legends.sort_by_key(|(template, _)| std::cmp::Reverse(template.len()));
    let replace = |plan: String, (template, value): (&str, &str)| {
        let growth = plan.matches(template).count().saturating_mul(value.len());
        if plan.len().saturating_add(growth) > super::MAX_BYTES {
            plan
        } else {
            plan.replace(template, value.trim_end())
        }
    };
    legends.into_iter().fold(plan.to_owned(), replace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_templates_with_a_legend_are_replaced() {
        let file = [legend("{{ .A }}", "a"), legend("{{ .A }}-b", "c"), "#   x => y".into()].join("\r\n  ");
        assert_eq!(resolve(&file, "[{{ .A }}, {{ .A }}-b, {{ .B }}, x]"), "[a, c, {{ .B }}, x]");
    }
}

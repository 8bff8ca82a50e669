//! The JUnit XML that CI systems show: one suite, with a test case for each step.

use super::{Step, StepVerdict, escape};

/// For an attribute or an element. XML has no way to write a control character, or the last two of the basic plane.
fn xml(text: &str) -> String {
    let text = escape(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn problem_lines(step: &Step) -> String {
    let mut lines = Vec::new();
    for problem in &step.problems {
        lines.push(xml(&problem.to_string()));
        lines.extend(problem.advice.iter().map(|advice| format!("  {}", xml(advice))));
    }
    if step.unlisted > 0 {
        lines.push(format!("and {} more", step.unlisted));
    }
    lines.join("\n")
}

fn case(suite: &str, step: &Step) -> String {
    let start = format!(r#"    <testcase classname="{suite}" name="{}" time="{:.3}""#, step.step, step.seconds);
    let first = step.problems.first().map(|problem| xml(&problem.to_string())).unwrap_or_default();
    let body = match step.verdict {
        StepVerdict::Passed => return format!("{start}/>\n"),
        StepVerdict::Failed => format!(r#"<failure message="{first}">{}</failure>"#, problem_lines(step)),
        StepVerdict::Tolerated => {
            format!(r#"<skipped message="it failed without the new plan">{}</skipped>"#, problem_lines(step))
        }
        StepVerdict::Skipped => r#"<skipped message="an earlier step has failed"/>"#.to_owned(),
    };
    format!("{start}>\n      {body}\n    </testcase>\n")
}

pub fn document(suite: &str, steps: &[Step]) -> String {
    let suite = xml(suite);
    let count = |verdict| steps.iter().filter(|step| step.verdict == verdict).count();
    let totals = format!(
        r#"tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3}""#,
        steps.len(),
        count(StepVerdict::Failed),
        count(StepVerdict::Skipped) + count(StepVerdict::Tolerated),
        steps.iter().map(|step| step.seconds).sum::<f64>()
    );
    let cases: String = steps.iter().map(|step| case(&suite, step)).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"{suite}\" {totals}>\n\
         {cases}  </testsuite>\n</testsuites>\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Problem;

    #[test]
    fn each_verdict_is_counted_and_text_stays_text() {
        let step = |step, verdict, problems| Step { step, verdict, seconds: 0.5, problems, unlisted: 0 };
        let steps = [
            step("install", StepVerdict::Passed, vec![]),
            step("verify", StepVerdict::Failed, vec![Problem::new("<a> & \"b\"\u{1b}]]>")]),
            step("reinstall", StepVerdict::Skipped, vec![]),
        ];
        let text = document("a&b", &steps);
        assert!(text.contains(r#"name="a&amp;b" tests="3" failures="1" errors="0" skipped="1" time="1.500""#));
        assert!(text.contains(r#"<failure message="&lt;a&gt; &amp; &quot;b&quot;\u{1b}]]&gt;">"#), "{text}");
    }
}

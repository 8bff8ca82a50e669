//! Gives a CRD's template `helm.sh/resource-policy: keep`.
//!
//! A template is not YAML yet, so the edit cannot be checked by parsing it. It is made only in layouts where it
//! holds for any values.

use std::collections::BTreeSet;

use crate::{
    helm::templates::{actions, parts},
    plan::names::HELM_POLICY_ANNOTATION,
};

#[derive(Default)]
pub struct Marked {
    pub text: String,
    pub kept: Vec<String>,
    /// The CRDs whose layout is not one of those.
    pub failed: Vec<String>,
}

/// A line under `metadata`.
#[derive(Default)]
struct Line<'a> {
    text: &'a str,
    /// The actions that open the conditions and loops which it is in.
    within: Vec<&'a str>,
}

fn keyword(action: &str) -> &str {
    action.split([' ', '(']).next().unwrap_or_default()
}

impl Line<'_> {
    fn is_yaml(&self) -> bool {
        !self.text.trim().is_empty() && !self.text.trim_start().starts_with(['{', '#'])
    }

    fn indent(&self) -> usize {
        self.text.len() - self.text.trim_start().len()
    }

    fn value_of(&self, key: &str) -> Option<&str> {
        let (found, value) = self.text.split(" #").next()?.split_once(':')?;
        (found.trim().trim_matches(['"', '\'']) == key).then(|| value.trim().trim_matches(['"', '\'']))
    }

    /// Whether it has an action that prints something, or text beside an action.
    fn prints(&self) -> bool {
        let is_silent =
            |it: &str| ["if", "with", "range", "else", "end"].contains(&keyword(it)) || it.starts_with("/*");
        self.text.trim_start().starts_with('{') && (self.has_text() || !actions(self.text).all(is_silent))
    }

    fn has_text(&self) -> bool {
        parts(self.text).into_iter().step_by(2).any(|text| !text.trim().is_empty())
    }

    /// Whether it prints a value only while that is not empty. An empty map prints as `{}`, which cannot follow a key.
    fn is_guarded(&self) -> bool {
        let subject = match self.within.last().and_then(|action| action.split_once(' ')) {
            Some(("with", _)) => ".",
            Some(("if", subject)) => subject.trim(),
            Some(("range", _)) => return self.has_text(),
            _ => return false,
        };
        actions(self.text).any(|action| action.split([' ', '(', ')']).any(|word| word == subject))
    }

    /// The column that its action indents to.
    fn column(&self) -> Option<usize> {
        let is_alone = self.text.trim_start().starts_with('{') && !self.has_text();
        self.text
            .rsplit_once("indent ")
            .filter(|_| is_alone)?
            .1
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    }
}

fn metadata<'a>(lines: &[&'a str]) -> Vec<Line<'a>> {
    let mut within = Vec::new();
    let line = |text: &&'a str| {
        let line = Line { text, within: within.clone() };
        for action in actions(text) {
            match keyword(action) {
                "if" | "with" | "range" => within.push(action),
                "else" => within.last_mut().into_iter().for_each(|open| *open = action),
                "end" => _ = within.pop(),
                _ => {}
            }
        }
        line
    };
    lines.iter().map(line).take_while(|line| !line.is_yaml() || line.indent() > 0).collect()
}

/// The lines under `metadata` with the annotation, where `indent` is that of its keys.
fn marked(lines: &[Line], indent: usize) -> Option<Vec<String>> {
    let mut texts: Vec<_> = lines.iter().map(|line| line.text.to_owned()).collect();
    let head = |inner: usize| format!("{:indent$}annotations:\n{:inner$}{HELM_POLICY_ANNOTATION}: keep", "", "");
    let is_key = |line: &Line| line.is_yaml() && line.indent() == indent;
    // An action that prints keys of `metadata` itself may print `annotations` too.
    let prints_keys = |line: &Line| line.prints() && line.column().unwrap_or(line.indent()) <= indent;
    if lines.iter().any(|line| prints_keys(line) || line.text.matches("{{").count() != line.text.matches("}}").count())
    {
        return None;
    }
    let mut keys = lines.iter().enumerate().filter(|(_, it)| is_key(it) && it.value_of("annotations").is_some());
    let Some((at, key)) = keys.next() else {
        texts.insert(0, head(2 * indent));
        return Some(texts);
    };
    if keys.next().is_some() || !matches!(key.value_of("annotations"), Some("" | "{}")) {
        let is_kept = key.within.is_empty() && key.text.contains(&format!("{HELM_POLICY_ANNOTATION}: keep"));
        return is_kept.then_some(texts);
    }
    let children: Vec<_> = lines.iter().skip(at + 1).take_while(|line| !is_key(line)).collect();
    if let Some(line) = children.iter().find(|line| line.text.contains(HELM_POLICY_ANNOTATION)) {
        return (line.within.is_empty() && line.value_of(HELM_POLICY_ANNOTATION) == Some("keep")).then_some(texts);
    }
    // What follows a key now can follow one more.
    let has_a_key = children.iter().any(|line| line.is_yaml() && line.within == key.within);
    let is_sound = has_a_key || children.iter().all(|line| !line.prints() || line.is_guarded());
    let condition = at.checked_sub(1).and_then(|before| lines.get(before)).filter(|line| !line.is_yaml());
    let is_hoisted = key.within.len() == 1
        && condition.is_some_and(|line| line.within.is_empty())
        && key.within.iter().all(|action| ["if", "with"].contains(&keyword(action)))
        && !children.iter().any(|line| actions(line.text).any(|action| keyword(action) == "else"));
    if !is_sound || !(is_hoisted || key.within.is_empty()) {
        return None;
    }
    let inner = children.iter().find(|it| it.is_yaml() || it.prints()).map(|it| it.column().unwrap_or(it.indent()));
    texts.remove(at);
    texts.insert(at - usize::from(is_hoisted), head(inner.unwrap_or(2 * indent)));
    Some(texts)
}

/// Marks the CRDs of these `names` that `text` defines.
pub fn mark(text: &str, names: &BTreeSet<String>) -> Marked {
    let mut result = Marked::default();
    // `rest` is all that follows one `metadata:`, up to the next. A condition may give a CRD two.
    let mut section = |rest: &str| {
        let lines: Vec<_> = rest.split('\n').collect();
        let (before, rest) = lines.split_first().filter(|(before, _)| before.trim().is_empty())?;
        let block = metadata(rest);
        let indent = block.iter().filter(|line| line.is_yaml()).map(Line::indent).min()?;
        let name = block.iter().filter(|line| line.indent() == indent).find_map(|line| line.value_of("name"))?;
        let name = names.get(name)?.clone();
        let Some(marked) = marked(&block, indent) else {
            result.failed.push(name);
            return None;
        };
        result.kept.push(name);
        let marked = Vec::from_iter(marked.iter().map(String::as_str));
        Some([&[*before][..], &marked, rest.get(block.len()..)?].concat().join("\n"))
    };
    let is_kind = |text| Line { text, ..Line::default() }.value_of("kind") == Some("CustomResourceDefinition");
    let mut document = |document: &str| {
        let sections = document.split("\nmetadata:").enumerate();
        let sections =
            sections.map(|(at, old)| (at > 0).then(|| section(old)).flatten().unwrap_or_else(|| old.to_owned()));
        Vec::from_iter(sections).join("\nmetadata:")
    };
    let documents =
        text.split("\n---").map(|old| if old.lines().any(is_kind) { document(old) } else { old.to_owned() });
    let documents = Vec::from_iter(documents);
    Marked { text: documents.join("\n---"), ..result }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines of `metadata` before the name, as they are after the edit. `K` stands for the annotation.
    fn after(lines: &str) -> Option<String> {
        let keep = "helm.sh/resource-policy: keep";
        let document = |kind: &str, lines: &str| {
            format!(
                "kind: {kind}\nmetadata:\n{}  name: as.acme.io\nspec:\n  annotations: a\n",
                lines.replace('K', keep)
            )
        };
        let role = document("ClusterRole", "") + "---\n";
        let text = role.clone() + &document("CustomResourceDefinition", lines);
        let marked = mark(&text, &["as.acme.io".to_owned()].into());
        if marked.kept.is_empty() {
            assert_eq!((marked.text, marked.failed.len()), (text, 1));
            return None;
        }
        let rest = marked.text.strip_prefix(&role).unwrap().split_once("metadata:\n").unwrap().1;
        Some(rest.strip_suffix("  name: as.acme.io\nspec:\n  annotations: a\n").unwrap().replace(keep, "K"))
    }

    #[test]
    fn the_annotation_is_added_outside_every_condition() {
        let with = "  {{- with .Values.a }}\n";
        let print = "    {{- toYaml . | nindent 4 }}\n  {{- end }}\n";
        let range = "  {{- range $k, $v := .Values.a }}\n      {{ $k }}: {{ $v }}\n  {{- end }}\n";
        let labels = "  labels:\n    {{- include \"labels\" . | nindent 4 }}\n";
        for (old, new) in [
            (String::new(), "  annotations:\n    K\n".to_owned()),
            (format!("  annotations:\n{range}"), format!("  annotations:\n      K\n{range}")),
            (labels.into(), format!("  annotations:\n    K\n{labels}")),
            ("  labels:\n    K\n".into(), "  annotations:\n    K\n  labels:\n    K\n".into()),
            ("  annotations: {}\n".into(), "  annotations:\n    K\n".into()),
            ("  annotations:\n     a: b\n".into(), "  annotations:\n     K\n     a: b\n".into()),
            (format!("  annotations:\n{with}{print}"), format!("  annotations:\n    K\n{with}{print}")),
            (format!("{with}  annotations:\n{print}"), format!("  annotations:\n    K\n{with}{print}")),
        ] {
            assert_eq!(after(&old).as_ref(), Some(&new));
            assert_eq!(after(&new), Some(new));
        }
    }

    #[test]
    fn a_crd_is_marked_in_each_branch_that_gives_it() {
        let crd = "kind: CustomResourceDefinition\nmetadata:\n  name: as.acme.io\nspec: {}\n";
        let text = format!("{{{{ if .Values.a }}}}\n{crd}{{{{ else }}}}\n{crd}{{{{ end }}}}\n");
        assert_eq!(mark(&text, &["as.acme.io".to_owned()].into()).text.matches(": keep").count(), 2);
    }

    #[test]
    fn a_layout_in_which_some_values_would_undo_it_or_break_the_template_is_left() {
        for lines in [
            "  annotations:\n    {{- toYaml .Values.a | nindent 4 }}\n",
            "  {{- if .Values.on }}\n  annotations:\n    {{- toYaml .Values.a | nindent 4 }}\n  {{- end }}\n",
            "  {{- with .Values.crds }}\n  annotations:\n    {{- toYaml .a | nindent 4 }}\n  {{- end }}\n",
            "  {{ if .Values.on }}annotations: {a: b}{{ end }}\n",
            "  annotations:\n    {{/*\n    K\n    */}}\n",
            "  annotations: {{ toJson .Values.a }}\n",
            "  annotations:\n    {{- if .Values.keep }}\n    K\n    {{- end }}\n",
            "  {{- include \"metadata\" . | nindent 2 }}\n",
            "  {{- if .Values.a }}\n  annotations:\n    a: b\n  {{- else }}\n  annotations:\n    a: c\n  {{- end }}\n",
            "  {{- if .Values.a }}\n  labels: {a: b}\n  annotations:\n    a: b\n  {{- end }}\n",
        ] {
            assert_eq!(after(lines), None, "{lines}");
        }
    }
}

//! Gives a CRD's template `helm.sh/resource-policy: keep`.
//!
//! A template is not YAML yet, so the edit cannot be checked by parsing it. It is made only in layouts where it
//! holds for any values.

use std::collections::BTreeSet;

use crate::{helm::templates::actions, plan::names::HELM_POLICY_ANNOTATION};

#[derive(Default)]
pub struct Marked {
    pub text: String,
    pub kept: Vec<String>,
    /// The CRDs whose layout is not one of those.
    pub failed: Vec<String>,
}

/// A line under `metadata`.
struct Line<'a> {
    text: &'a str,
    /// How many conditions and loops it is in.
    depth: isize,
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

    /// Whether an action on it prints something.
    fn prints(&self) -> bool {
        let is_silent =
            |it: &str| ["if", "with", "range", "else", "end"].contains(&keyword(it)) || it.starts_with("/*");
        !self.is_yaml() && !actions(self.text).all(is_silent)
    }

    /// The column that its action indents to.
    fn column(&self) -> Option<usize> {
        self.text.rsplit_once("indent ")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }
}

fn metadata<'a>(lines: &[&'a str]) -> Vec<Line<'a>> {
    let mut depth = 0;
    let line = |text: &&'a str| {
        let line = Line { text, depth };
        for action in actions(text) {
            depth += isize::from(["if", "with", "range"].contains(&keyword(action))) - isize::from(action == "end");
        }
        line
    };
    lines.iter().map(line).take_while(|line| !line.is_yaml() || line.indent() > 0).collect()
}

/// The lines under `metadata` with the annotation, where `indent` is that of its keys.
fn marked(lines: &[Line], indent: usize) -> Option<Vec<String>> {
    let mut texts: Vec<_> = lines.iter().map(|line| line.text.to_owned()).collect();
    if let Some(line) = lines.iter().find(|line| line.text.contains(HELM_POLICY_ANNOTATION)) {
        return (line.depth == 0 && line.value_of(HELM_POLICY_ANNOTATION) == Some("keep")).then_some(texts);
    }
    let head = |inner: usize| format!("{:indent$}annotations:\n{:inner$}{HELM_POLICY_ANNOTATION}: keep", "", "");
    let is_key = |line: &Line| line.is_yaml() && line.indent() == indent;
    // An action that prints keys of `metadata` itself may print `annotations` too.
    if lines.iter().any(|line| line.prints() && line.column().unwrap_or(line.indent()) <= indent) {
        return None;
    }
    let mut keys = lines.iter().enumerate().filter(|(_, it)| is_key(it) && it.value_of("annotations").is_some());
    let Some((at, key)) = keys.next() else {
        texts.insert(0, head(2 * indent));
        return Some(texts);
    };
    let children: Vec<_> = lines.iter().skip(at + 1).take_while(|line| !is_key(line)).collect();
    let inner = children.iter().find_map(|it| if it.is_yaml() { Some(it.indent()) } else { it.column() });
    // An empty map prints as `{}`, which cannot follow a key. So an action needs a condition, or has one before it now.
    let has_a_key = children.iter().any(|line| line.is_yaml() && line.depth == key.depth);
    let is_sound = |depth| has_a_key || children.iter().all(|line| !line.prints() || line.depth > depth);
    if keys.next().is_some() || !matches!(key.value_of("annotations"), Some("" | "{}")) {
        return None;
    }
    let condition = at.checked_sub(1).and_then(|before| lines.get(before)).filter(|line| !line.is_yaml());
    let is_about_them = |action: &str| keyword(action) == "with" || action.to_lowercase().contains("annotations");
    let is_hoistable = key.depth == 1
        && condition.is_some_and(|line| line.depth == 0 && actions(line.text).all(is_about_them))
        && !children.iter().any(|line| actions(line.text).any(|action| keyword(action) == "else"));
    if !(is_hoistable || (key.depth == 0 && is_sound(0))) {
        return None;
    }
    texts.remove(at);
    texts.insert(at - usize::from(is_hoistable), head(inner.unwrap_or(2 * indent)));
    Some(texts)
}

/// Marks the CRDs of these `names` that `text` defines.
pub fn mark(text: &str, names: &BTreeSet<String>) -> Marked {
    let mut result = Marked::default();
    let mut document = |document: &str| {
        let lines: Vec<_> = document.split('\n').collect();
        let kind = |text: &&str| Line { text, depth: 0 }.value_of("kind") == Some("CustomResourceDefinition");
        let start = lines.iter().position(|line| line.trim_end() == "metadata:").filter(|_| lines.iter().any(kind))?;
        let (before, rest) = lines.split_at_checked(start + 1)?;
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
        Some([before, &marked, rest.get(block.len()..)?].concat().join("\n"))
    };
    let documents: Vec<_> = text.split("\n---").map(|old| document(old).unwrap_or_else(|| old.to_owned())).collect();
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
        let labels = "  labels:\n    {{- include \"labels\" . | nindent 4 }}\n";
        for (old, new) in [
            (String::new(), "  annotations:\n    K\n".to_owned()),
            (labels.into(), format!("  annotations:\n    K\n{labels}")),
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
    fn a_layout_in_which_some_values_would_undo_it_or_break_the_template_is_left() {
        for lines in [
            "  annotations:\n    {{- toYaml .Values.a | nindent 4 }}\n",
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

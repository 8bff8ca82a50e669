//! Finds the template expression that gave one of the chart's objects its name.
//!
//! One rendering cannot show whether `keda-operator` is a constant or `{{ .Release.Name }}-operator`.
//! The chart's own templates can, and Helm stores them with the release.

use wildmatch::WildMatch;

use super::release::{Release, Shipped};

/// What an expression may not use, because it would not give the same result inside the plan.
const UNPORTABLE: [&str; 12] = [
    "if",
    "else",
    "end",
    "range",
    "with",
    "lookup",
    "now",
    "uuidv4",
    "rand",
    ".Template",
    ".Release.Revision",
    ".Release.Is",
];

/// Splits a template into its text and its actions. The odd items are the actions, without their braces.
pub fn parts(template: &str) -> Vec<&str> {
    let mut pieces = template.split("{{");
    let first = pieces.next();
    first.into_iter().chain(pieces.flat_map(|it| <[_; 2]>::from(it.split_once("}}").unwrap_or((it, ""))))).collect()
}

/// Each action of a template, without its braces.
pub fn actions(template: &str) -> impl Iterator<Item = &str> {
    parts(template).into_iter().skip(1).step_by(2).map(|action| action.trim_matches(['-', ' ', '\n', '\r', '\t']))
}

/// Whether `.` is still the chart's root context at the end of `template`.
fn ends_at_root(template: &str) -> bool {
    let mut open = Vec::new();
    for keyword in actions(template).filter_map(|action| action.split([' ', '(', '\n']).next()) {
        match keyword {
            "if" | "range" | "with" | "define" | "block" => open.push(keyword),
            "end" => _ = open.pop(),
            _ => {}
        }
    }
    open.iter().all(|keyword| *keyword == "if")
}

fn is_portable(expression: &str) -> bool {
    let is_unportable = |word: &str| {
        let is_variable = word.starts_with('$') && word != "$" && !word.starts_with("$.");
        let is_listed = |it: &&str| word == *it || (word.starts_with(it) && (it.starts_with('.') || *it == "rand"));
        is_variable || UNPORTABLE.iter().any(is_listed)
    };
    let is_name = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:\"'".contains(c));
    !expression.is_empty()
        && expression.matches("{{").count() == expression.matches("}}").count()
        && parts(expression).into_iter().step_by(2).all(is_name)
        && !actions(expression).flat_map(|action| action.split([' ', '(', ')', '|'])).any(is_unportable)
}

fn is_of_kind(document: &str, kind: &str) -> bool {
    document.lines().any(|line| line.strip_prefix("kind:").is_some_and(|it| it.trim().trim_matches('"') == kind))
}

/// The value of `metadata.FIELD` in each document of `kind`, where it has exactly one that can be copied.
fn fields<'t>(template: &'t str, kind: &str, field: &str) -> Vec<Option<&'t str>> {
    let mut start = 0;
    let mut found = Vec::new();
    for document in template.split("\n---") {
        let before = template.get(..start).unwrap_or_default();
        start += document.len() + "\n---".len();
        if !is_of_kind(document, kind) {
            continue;
        }
        let (head, metadata) = document.split_once("\nmetadata:").unwrap_or_default();
        let lines = metadata.lines().skip(1).filter(|line| !line.trim_start().starts_with(['{', '#']));
        let lines: Vec<_> = lines.filter(|line| !line.trim().is_empty()).take_while(|it| it.starts_with(' ')).collect();
        let indent = lines.iter().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
        let values: Vec<_> =
            lines.iter().filter_map(|it| it.get(indent..)?.strip_prefix(field)?.strip_prefix(':')).collect();
        found.push(match values[..] {
            [value] if is_portable(value.trim()) => {
                let lead = metadata.split(&format!(" {field}:{value}")).next().unwrap_or_default();
                ends_at_root(&format!("{before}{head}{lead}")).then(|| value.trim())
            }
            _ => None,
        });
    }
    found
}

fn could_give(expression: &str, value: &str) -> bool {
    let text: Vec<_> = parts(expression.trim_matches(['"', '\''])).into_iter().step_by(2).collect();
    WildMatch::new(&text.join("*")).matches(value)
}

/// Which of the template's documents of this kind gave the object at `position` among `rendered`.
fn document_of(template: &str, rendered: &[&Shipped], position: usize) -> Option<usize> {
    let object = rendered.get(position)?;
    let names = fields(template, &object.kind, "name");
    if names.len() == rendered.len() {
        return Some(position);
    }
    // Some documents are switched off or repeated, so only a name that fits one alone is evidence.
    let mut fitting = names.iter().enumerate().filter(|(_, name)| name.is_none_or(|it| could_give(it, &object.name)));
    fitting.next().filter(|_| fitting.next().is_none()).map(|(at, _)| at)
}

/// The expression for the object's `name` or `namespace`, as YAML that is valid in the chart's root context.
pub fn expression<'r>(release: &'r Release, object: &Shipped, field: &str) -> Option<&'r str> {
    let file = release.templates.values().find(|file| file.rendered.contains(object))?;
    let rendered: Vec<_> = file.rendered.iter().filter(|it| it.kind == object.kind).collect();
    let document = document_of(&file.text, &rendered, rendered.iter().position(|it| *it == object)?)?;
    let value = if field == "name" { &object.name } else { &object.namespace };
    fields(&file.text, &object.kind, field).get(document).copied().flatten().filter(|it| could_give(it, value))
}

/// The names of the namespaces that `template` could give and Helm would delete, where they can be copied.
pub fn deleted_namespaces(template: &str) -> Vec<&str> {
    let documents = template.split("\n---").filter(|document| is_of_kind(document, "Namespace"));
    let names = documents.zip(fields(template, "Namespace", "name"));
    names.filter(|(document, _)| !is_kept(document)).filter_map(|(_, name)| name).collect()
}

/// The names that `template` gives outright in each CRD that Helm would delete, whether or not it is turned on.
pub fn deleted_crds(template: &str) -> impl Iterator<Item = &str> {
    let is_crd = |document: &&str| values_of("kind", document).any(|kind| kind == "CustomResourceDefinition");
    let deleted = template.split("\n---").filter(is_crd).filter(|document| !is_kept(document));
    deleted.flat_map(|document| values_of("name", document))
}

fn is_kept(document: &str) -> bool {
    values_of("helm.sh/resource-policy", document).any(|policy| policy == "keep")
}

/// The values of `key` at any depth. A template is not YAML yet, so it is read by the line.
fn values_of<'a>(key: &'a str, document: &'a str) -> impl Iterator<Item = &'a str> {
    let unquoted = |text: &'a str| text.trim().trim_matches(['"', '\'']);
    let fields = document.lines().filter_map(|line| line.split_once(": "));
    fields.filter(move |(found, _)| unquoted(found) == key).map(move |(_, value)| unquoted(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_names_the_crds_and_namespaces_that_helm_would_delete() {
        let document = |kind, name, rest| format!("---\nkind: {kind}\nmetadata:\n  name: {name}\n{rest}");
        let keep = "  annotations:\n    'helm.sh/resource-policy': keep\n";
        let documents = [
            document("CustomResourceDefinition", "'widgets.acme.io'", ""),
            document("CustomResourceDefinition", "kept.acme.io", keep),
            document("ClusterRole", "roles.acme.io", ""),
            document("Namespace", "kept", keep),
            document("Namespace", "{{ .Values.home }}", ""),
        ];
        let template = format!("{{{{- if .Values.on }}}}\n{}{{{{- end }}}}", documents.concat());
        assert_eq!(Vec::from_iter(deleted_crds(&template)), ["widgets.acme.io"]);
        assert_eq!(deleted_namespaces(&template), ["{{ .Values.home }}"]);
    }

    fn name(template: &str) -> Option<&str> {
        fields(template, "Service", "name")[0]
    }

    #[test]
    fn a_name_is_copied_from_among_the_other_metadata() {
        let template = "{{- if .Values.on }}\nkind: Service\nmetadata:\n  labels:\n    name: no\n  \
            {{- with .Values.a }}\n  annotations: {{ . }}\n  {{- end }}\n  name: {{ include \"a.name\" . }}-web\n\
            spec:\n  name: no\n{{- end }}";
        assert_eq!(name(template), Some("{{ include \"a.name\" . }}-web"));
    }

    #[test]
    fn a_name_that_would_mean_something_else_in_the_plan_is_not_copied() {
        for (before, value) in [
            ("{{ range .Values.all }}", "{{ .name }}"),
            ("{{- with .Values.web -}}", "{{ .name }}"),
            ("", "{{ $name }}"),
            ("", "a-{{ .Release.Revision }}"),
            ("", "a-{{ randAlpha 5 }}"),
            ("", "{{ if .Values.a }}a{{ end }}"),
            ("", "a # b"),
            ("", "a\n  name: b"),
        ] {
            assert_eq!(name(&format!("{before}\nkind: Service\nmetadata:\n  name: {value}\n")), None, "{value}");
        }
    }

    #[test]
    fn where_a_document_is_switched_off_only_a_name_that_fits_one_is_trusted() {
        let template =
            "\nkind: Service\nmetadata:\n  name: {{ .A }}\n---\nkind: Service\nmetadata:\n  name: {{ .A }}-web\n";
        let service =
            |name: &str| Shipped { group: "".into(), kind: "Service".into(), name: name.into(), namespace: "".into() };
        assert_eq!(document_of(template, &[&service("a"), &service("a-web")], 1), Some(1));
        assert_eq!(document_of(template, &[&service("a")], 0), Some(0));
        assert_eq!(document_of(template, &[&service("a-web")], 0), None);
    }
}

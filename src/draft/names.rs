//! Turns the names and namespaces of one release into templates that suit every release of the chart.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use super::locals::{Locals, WELL_KNOWN};
use crate::{
    attribution::identity::{has_word, is_generic},
    helm::{
        release::{Release, Shipped, Source},
        templates::{self, expression, parts},
    },
    plan::drafted,
    plan_writer::scalar,
    report::ObjectRef,
};

const NAME: &str = "{{ .Release.Name }}";
const NAMESPACE: &str = "{{ .Release.Namespace }}";

/// A name as it is written in the plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub text: String,
    pub has_release: bool,
    pub has_namespace: bool,
}

/// Each text that it returns is either meant literally, or is one of its [templates](Self::templates).
pub struct Namer<'a> {
    release: &'a Release,
    /// The namespace that the operator runs in, and the chart's expression for it.
    home: (&'a str, Option<&'a str>),
    /// Template actions of the chart that follow the release, with their values here. The longest is first.
    helpers: Vec<(String, &'a str)>,
    /// The chart's name and API groups, whose words appear in constant names.
    vocabulary: String,
    /// The actions and expressions that were used, each with the YAML that it gives here.
    used: RefCell<BTreeMap<String, String>>,
    templates: RefCell<BTreeSet<String>>,
    /// Whether the plan is for this release alone, and so has no templates.
    pub is_literal: bool,
    pub locals: Locals,
}

/// The lone action in `template`, and what it must have given for the whole to be `value`.
fn helper<'v>(template: &str, value: &'v str) -> Option<(String, &'v str)> {
    let [before, action, after] = parts(template.trim_matches(['"', '\'']))[..] else { return None };
    let value = value.strip_prefix(before)?.strip_suffix(after)?;
    (!action.contains("quote") && !action.contains('\'')).then(|| (["{{", action, "}}"].concat(), value))
}

fn is_release_namespace(template: &str) -> bool {
    let bare = template.replace(['"', '\'', ' ', '$'], "").replace("|quote", "");
    bare == NAMESPACE.replace(' ', "")
}

impl<'a> Namer<'a> {
    pub fn new(release: &'a Release, workload: Option<&ObjectRef>, groups: impl IntoIterator<Item = &'a str>) -> Self {
        let helpers = release.objects.keys().filter_map(|it| helper(expression(release, it, "name")?, &it.name));
        let mut helpers: Vec<_> = helpers.filter(|(_, value)| has_word(value, &release.name)).collect();
        helpers.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        let home = workload.and_then(|workload| release.entry_for(workload));
        let home = home.map_or((&*release.namespace, None), |it| (&it.namespace, expression(release, it, "namespace")));
        let vocabulary = groups.into_iter().fold(release.chart_name.clone(), |words, group| format!("{words} {group}"));
        Self {
            release,
            home,
            helpers,
            vocabulary,
            used: RefCell::default(),
            templates: RefCell::default(),
            is_literal: false,
            locals: Locals::default(),
        }
    }

    pub fn literal(self) -> Self {
        Self { is_literal: true, ..self }
    }

    pub fn avoiding(self, locals: Locals) -> Self {
        Self { locals, ..self }
    }

    /// Whether the next cluster will have it under another name or in another namespace, if at all.
    pub fn is_local(&self, object: &ObjectRef) -> bool {
        !self.is_literal
            && self.release.entry_for(object).is_none()
            && (self.locals.nodes.contains(&object.name)
                || self.locals.glob(&object.name).is_some()
                || self.namespaces(object.namespace.as_deref()).is_none())
    }

    /// The texts that were handed out and are templates for a YAML scalar.
    pub fn templates(&self) -> BTreeSet<String> {
        self.templates.borrow().clone()
    }

    /// `expression` is the chart's YAML for a scalar, which is `value` here.
    fn hand_out(&self, expression: &str, value: &str) -> String {
        if self.is_literal || !expression.contains("{{") {
            return value.to_owned();
        }
        self.note_use(expression, scalar(value));
        self.templates.borrow_mut().insert(expression.to_owned());
        expression.to_owned()
    }

    /// `text` has actions in it, and no quote.
    fn hand_out_quoted(&self, text: &str, value: &str) -> String {
        if self.is_literal {
            return value.to_owned();
        }
        let quoted = format!("'{text}'");
        self.templates.borrow_mut().insert(quoted.clone());
        quoted
    }

    fn note_use(&self, template: &str, value: String) {
        self.used.borrow_mut().insert(template.to_owned(), value);
    }

    /// Whether `word` may be in a name for another reason than that the release is called so.
    pub fn is_ambiguous(&self, word: &str) -> bool {
        has_word(&self.vocabulary, word) || is_generic(word)
    }

    pub fn release_name(&self) -> String {
        self.note_use(NAME, self.release.name.clone());
        self.hand_out_quoted(NAME, &self.release.name)
    }

    pub fn release_namespace(&self) -> String {
        self.note_use(NAMESPACE, self.release.namespace.clone());
        self.hand_out_quoted(NAMESPACE, &self.release.namespace)
    }

    pub fn is_home(&self, namespace: &str) -> bool {
        namespace == self.home.0 || namespace == self.release.namespace
    }

    /// Returns `None` for a namespace that another user's cluster may not have.
    pub fn namespace(&self, namespace: &str) -> Option<String> {
        match self.home {
            (home, Some(template)) if home == namespace && !is_release_namespace(template) => {
                Some(self.hand_out(template, namespace))
            }
            _ if namespace == self.release.namespace => Some(self.release_namespace()),
            _ => {
                let mut shipped = self.release.objects.keys().filter(|it| it.namespace == namespace);
                let template = shipped.find_map(|it| expression(self.release, it, "namespace"));
                let template =
                    template.or((WELL_KNOWN.contains(&namespace) || self.is_home(namespace)).then_some(""))?;
                Some(self.hand_out(template, namespace))
            }
        }
    }

    /// The `namespaces` of a selector. The release's own is the plan's default, so it is left out.
    pub fn namespaces(&self, namespace: Option<&str>) -> Option<Vec<String>> {
        let Some(namespace) = namespace else { return Some(Vec::new()) };
        Some(Some(self.namespace(namespace)?).filter(|it| !is_release_namespace(it)).into_iter().collect())
    }

    /// The same, with this cluster's name for a namespace that has no other.
    pub fn namespaces_or_literal(&self, namespace: Option<&str>) -> Vec<String> {
        self.namespaces(namespace).unwrap_or_else(|| namespace.map(str::to_owned).into_iter().collect())
    }

    /// The chart's own expression for the name of one of its objects.
    pub fn of_shipped(&self, object: &Shipped) -> Option<String> {
        let expression = expression(self.release, object, "name").or(self.is_literal.then_some(""))?;
        Some(self.hand_out(expression, &object.name))
    }

    /// The namespaces that Helm deletes with this release, or with one whose values turn their template on.
    /// Each has its name here, and then its text in the plan.
    pub fn deleted_namespaces(&self) -> Vec<(String, String)> {
        let mut found = Vec::new();
        for (it, _) in self.release.of_kind("", "Namespace").filter(|(_, source)| *source == Source::Template) {
            let text = self.of_shipped(it).or_else(|| self.namespace(&it.name)).unwrap_or_else(|| it.name.clone());
            found.push((it.name.clone(), text));
        }
        let files = self.release.templates.values();
        let turned_off = files.filter(|file| file.rendered.iter().all(|it| it.kind != "Namespace"));
        for template in turned_off.flat_map(|file| templates::deleted_namespaces(&file.text)) {
            if let Some(name) = self.namespace_given_by(template) {
                let text = self.hand_out(template, &name);
                found.push((name, text));
            }
        }
        found
    }

    /// What `template` would give in this release, if one of its objects or the release itself shows that.
    fn namespace_given_by(&self, template: &str) -> Option<String> {
        let release = self.release;
        if let Some(within) = release.objects.keys().find(|it| expression(release, it, "namespace") == Some(template)) {
            return Some(within.namespace.clone());
        }
        if is_release_namespace(template) {
            return Some(release.namespace.clone());
        }
        let name =
            template.trim_matches(['"', '\'']).replace(NAME, &release.name).replace(NAMESPACE, &release.namespace);
        (!name.contains("{{")).then_some(name)
    }

    /// The chart's expression if the object is the chart's, or else every guess.
    pub fn of(&self, object: &ObjectRef) -> Vec<String> {
        let copied = self.release.entry_for(object).and_then(|it| self.of_shipped(it));
        copied.map_or_else(|| self.guess(&object.name).into_iter().map(|it| it.text).collect(), |name| vec![name])
    }

    /// What a name that was chosen at run time may be in another release.
    ///
    /// There is more than one answer where the release or its namespace is called like the chart.
    pub fn guess(&self, name: &str) -> Vec<Name> {
        let Release { name: release, namespace, .. } = self.release;
        let choices =
            |word: &str| if self.is_ambiguous(word) || release == namespace { &[true, false][..] } else { &[true] };
        let mut names = Vec::new();
        for by_release in choices(release) {
            for by_namespace in choices(namespace) {
                let helpers = self.helpers.iter().map(|(action, value)| (action.as_str(), *value));
                let helpers = helpers.chain([(NAME, release.as_str())]).filter(|_| *by_release);
                let mut stems: Vec<_> =
                    helpers.chain(by_namespace.then_some((NAMESPACE, namespace.as_str()))).collect();
                stems.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
                let name = self.substitute(name, &stems);
                if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        names
    }

    fn substitute(&self, name: &str, stems: &[(&str, &str)]) -> Name {
        let mut result = Name { text: name.to_owned(), has_release: false, has_namespace: false };
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:*".contains(c)) {
            return result;
        }
        let mut rest = name;
        let mut template = String::new();
        while !rest.is_empty() {
            let is_whole = |after: &&str| !after.starts_with(|c: char| c.is_ascii_alphanumeric());
            let stem = stems.iter().find_map(|it| Some((it, rest.strip_prefix(it.1).filter(is_whole)?)));
            if let Some(((action, value), after)) = stem {
                self.note_use(action, (*value).to_owned());
                template += action;
                result.has_release |= *action != NAMESPACE;
                result.has_namespace |= *action == NAMESPACE;
                rest = after;
            }
            let word = rest.split_inclusive(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
            template += word;
            rest = rest.strip_prefix(word).unwrap_or_default();
        }
        if template != name {
            result.text = self.hand_out_quoted(&template, name);
        }
        result
    }

    /// The comments that say what each template in `plan` stands for in this release.
    pub fn legends(&self, plan: &str) -> Vec<String> {
        let used = self.used.borrow();
        let mut templates: Vec<_> = used.keys().collect();
        templates.sort_by_key(|template| std::cmp::Reverse(template.len()));
        let mut rest = plan.to_owned();
        templates.retain(|template| {
            let is_there = rest.contains(*template);
            rest = rest.replace(*template, "");
            is_there
        });
        used.iter().filter(|(it, _)| templates.contains(it)).map(|(it, value)| drafted::legend(it, value)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::release::{Source, Template};

    fn release(name: &str, namespace: &str, fullname: &str) -> Release {
        let service = Shipped {
            group: "".into(),
            kind: "Service".into(),
            name: format!("{fullname}-web"),
            namespace: namespace.into(),
        };
        let text = "\nkind: Service\nmetadata:\n  name: {{ include \"full\" . }}-web\n".into();
        Release {
            name: name.into(),
            namespace: namespace.into(),
            chart_name: "acme".into(),
            objects: [(service.clone(), Source::Template)].into(),
            templates: [("templates/a.yaml".into(), Template { text, rendered: vec![service] })].into(),
            ..Release::default()
        }
    }

    fn guess(release: &Release, name: &str) -> Vec<String> {
        Namer::new(release, None, []).guess(name).into_iter().map(|it| it.text).collect()
    }

    #[test]
    fn a_name_made_at_run_time_follows_the_charts_helper_the_release_and_the_namespace() {
        let release = release("blue", "ops", "blue-acme");
        assert_eq!(guess(&release, "blue-acme-lock"), ["'{{ include \"full\" . }}-lock'"]);
        assert_eq!(guess(&release, "x:blue.ops"), ["'x:{{ .Release.Name }}.{{ .Release.Namespace }}'"]);
        assert_eq!(guess(&release, "blueprint-devops"), ["blueprint-devops"]);
    }

    #[test]
    fn a_release_that_is_called_like_its_chart_keeps_the_constant_too() {
        let release = release("acme", "ops", "acme");
        assert_eq!(guess(&release, "acme-lock"), ["'{{ include \"full\" . }}-lock'", "acme-lock"]);
    }

    #[test]
    fn a_namespace_that_the_next_cluster_may_not_have_is_not_named() {
        let release = release("blue", "ops", "blue-acme");
        let namespaces = |namespace| Namer::new(&release, None, []).namespaces(Some(namespace));
        assert_eq!(
            ["ops", "kube-system", "team"].map(namespaces),
            [Some(vec![]), Some(vec!["kube-system".into()]), None]
        );
    }
}

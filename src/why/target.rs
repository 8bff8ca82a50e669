//! `TYPE/NAME` and `TYPE NAME`, read as kubectl reads them.

use std::rc::Rc;

use super::failures::{self, NoAnswer};
use crate::{
    cluster::{Api, Error, ErrorKind, Kind, Lookup},
    inventory::reader::BestEffortReader,
    plan::{Resource, names, nearest},
    report::Outcome,
};

#[derive(Debug, PartialEq)]
pub struct Target {
    /// A plural, a singular, a kind or a short name, in lower case.
    word: String,
    /// `group` or `version.group`, or nothing.
    qualifier: String,
    pub name: String,
}

pub enum Resolved {
    Api(Rc<Api>),
    /// The group that was named cannot say what it serves.
    GroupDown(Error),
}

impl Target {
    pub fn new(first: &str, second: Option<&str>) -> Outcome<Self> {
        let (kind, name) = match (first.split_once('/'), second) {
            (Some(both), None) => both,
            (None, Some(name)) => (first, name),
            _ => return Err(NoAnswer::NotOneObject.into()),
        };
        let kind = kind.to_lowercase();
        // `pods.v1.` is how kubectl gives a version in the core group.
        if !names::is_dns_name(kind.trim_end_matches('.')) {
            return Err(NoAnswer::NotAType(&kind).into());
        }
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return Err(NoAnswer::NotAName(name).into());
        }
        let (word, qualifier) = kind.split_once('.').unwrap_or((&kind, ""));
        Ok(Self { word: word.to_owned(), qualifier: qualifier.to_owned(), name: name.to_owned() })
    }

    pub fn as_written(&self) -> Resource {
        Resource::new(&self.word, &self.qualifier)
    }

    fn is_named(&self, api: &Api) -> bool {
        api.resource.plural() == self.word || api.kind.eq_ignore_ascii_case(&self.word)
    }

    /// Returns the best match first. A name wins over a short name, and a whole group over the start of one.
    fn matches<'a>(&self, apis: &'a [Rc<Api>]) -> Vec<&'a Rc<Api>> {
        let is_in_group = |api: &Api| {
            let version = api.api_version.rsplit('/').next().unwrap_or_default();
            let group = api.resource.group();
            group.starts_with(&self.qualifier) || format!("{version}.{group}") == self.qualifier
        };
        let answers = |api: &&Rc<Api>| is_in_group(api) && (self.is_named(api) || api.aliases.contains(&self.word));
        let mut found: Vec<_> = apis.iter().filter(answers).collect();
        found.sort_by_key(|api| (!self.is_named(api), api.resource.group() != self.qualifier));
        found
    }

    /// Asks the likeliest group first, so that one which is down elsewhere costs no time.
    pub async fn resolve(&self, reader: &BestEffortReader) -> Outcome<Resolved> {
        if !self.qualifier.ends_with('.') {
            match reader.cluster.look_up(&Kind::Resource(self.as_written())).await {
                Ok(Lookup::Served(api)) => return Ok(Resolved::Api(api)),
                Ok(Lookup::Absent(apis)) => {
                    if let Some(api) = self.matches(&apis).first() {
                        return Ok(Resolved::Api(Rc::clone(api)));
                    }
                }
                Err(error) if matches!(error.kind, ErrorKind::GroupDown(_)) => return Ok(Resolved::GroupDown(error)),
                Err(error) => return Err(error.into()),
            }
        }
        let discovery = reader.discovery().await;
        if let Some((first, others)) = self.matches(&discovery.apis).split_first() {
            if !others.is_empty() {
                let others: Vec<_> = others.iter().map(|api| &api.resource).collect();
                reader.cluster.reporter().warn(failures::ambiguous_type(&first.resource, &others));
            }
            return Ok(Resolved::Api(Rc::clone(first)));
        }
        let plurals = discovery.apis.iter().map(|api| api.resource.plural());
        let nearest = nearest(&self.word, plurals).filter(|(_, edits)| *edits <= 2).map(|(plural, _)| plural);
        Err(NoAnswer::UnknownType { written: self.as_written(), nearest, down: &discovery.errors() }.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{plan::Scope, report::Exit};

    fn api(resource: &str, kind: &str, short: &str) -> Rc<Api> {
        let resource = Resource::known(resource);
        let api_version = format!("{}/v1", resource.group()).trim_start_matches('/').to_owned();
        let (kind, aliases) = (kind.into(), vec![short.into()]);
        Rc::new(Api { resource, api_version, kind, scope: Scope::Namespaced, aliases, verbs: vec![] })
    }

    #[test]
    fn a_type_is_found_by_any_name_that_kubectl_takes() {
        let apis = [
            api("pods", "Pod", "po"),
            api("deployments.apps", "Deployment", "deploy"),
            api("gadgets.a.io", "Gadget", "widget"),
            api("widgets.b.io.test", "Widget", "w"),
            api("widgets.b.io", "Widget", "w"),
        ];
        for (written, meant) in [
            ("po", Some("pods")),
            ("pods.v1.", Some("pods")),
            ("Deployment", Some("deployments.apps")),
            ("deploy.app", Some("deployments.apps")),
            ("Deployment.v1.apps", Some("deployments.apps")),
            ("widget", Some("widgets.b.io.test")),
            ("w.b.io", Some("widgets.b.io")),
            ("deployments.v2.apps", None),
            ("pods.apps", None),
        ] {
            let found = Target::new(written, Some("x")).unwrap().matches(&apis);
            assert_eq!(found.first().map(|api| api.resource.as_str()), meant, "{written}");
        }
    }

    #[test]
    fn one_object_is_named_in_one_word_or_two() {
        assert_eq!(Target::new("ns/x", None).unwrap(), Target::new("NS", Some("x")).unwrap());
        for (first, second) in [("ns", None), ("ns/x", Some("y")), ("ns/", None), ("cm/a/b", None), ("a.b?c/x", None)] {
            assert_eq!(Target::new(first, second).unwrap_err().exit, Exit::BadInput, "{first}");
        }
    }
}

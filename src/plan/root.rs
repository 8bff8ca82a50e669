//! The plan as a whole, and what follows from it without a cluster.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Certificate, DefaultObject, Install, LastInstallation, Parent, Prepare, Selector, Sidecar, Stage, Target, Teardown,
    de::nullable, known, names,
};

/// What bookend creates at install, removes at uninstall, and looks after in between.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Plan {
    /// The version of this format. The only one is 1.
    #[schemars(range(min = 1, max = 1))]
    pub version: Option<u64>,
    /// Tells this plan from others in its namespace. The chart fills it in.
    pub name: String,
    /// Where the record is kept, and the default for objects and selectors. The chart fills it in.
    pub namespace: String,
    /// Finds the operator of every installation of this chart, for the stages with `lastInstallation`.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Selector>>")]
    pub installations: Vec<Selector>,
    /// What `bookend prepare` does before an install or an upgrade.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Prepare>")]
    pub prepare: Prepare,
    /// Settings and stages of `bookend install`.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Install>")]
    pub install: Install,
    /// Objects that `bookend install` creates, in order.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<DefaultObject>>")]
    pub defaults: Vec<DefaultObject>,
    /// Serving certificates for webhooks, which bookend issues, injects and renews.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Certificate>>")]
    pub certificates: Vec<Certificate>,
    /// What `bookend teardown` does.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Teardown>")]
    pub teardown: Teardown,
    /// What `bookend sidecar` does.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Sidecar>")]
    pub sidecar: Sidecar,
    /// The plan as it was read.
    #[serde(skip)]
    pub source: serde_json::Value,
    /// Why each section was left out that was not valid, and that the command can do without.
    #[serde(skip)]
    pub omissions: Vec<String>,
    /// The objects beside it, where it has certificates and was read from a rendered chart.
    #[serde(skip)]
    pub rendered: Vec<serde_json::Value>,
}

impl Plan {
    /// Gives `installations` to the stages that go by them.
    pub(super) fn link(mut self) -> Self {
        let stages = self.prepare.stages.iter_mut().chain(&mut self.install.stages).chain(&mut self.teardown.stages);
        for stage in stages.filter(|stage| stage.last_installation != LastInstallation::No) {
            stage.installations.clone_from(&self.installations);
        }
        self
    }

    /// Equal for two plans that say the same, however they were written down.
    pub fn digest(&self) -> String {
        names::digest(&self.source.to_string())
    }

    /// The stages as written, then those that are implied.
    ///
    /// The defaults get a stage even where the plan has none, since the record may hold those of
    /// an earlier revision.
    pub fn stages(&self) -> Vec<Stage> {
        let mut stages = self.teardown.stages.clone();
        if !stages.iter().any(Stage::deletes_defaults) {
            stages.push(Stage::implied("defaults", Selector { defaults: true, ..Selector::default() }));
        }
        if !self.sidecar.parents.is_empty() && !stages.iter().any(Stage::deletes_dependents) {
            stages.push(Stage::implied("dependents", Selector { dependents: true, ..Selector::default() }));
        }
        stages
    }

    /// The stages of every phase, as written.
    pub fn written_stages(&self) -> impl Iterator<Item = &Stage> {
        self.prepare.stages.iter().chain(&self.install.stages).chain(&self.teardown.stages)
    }

    /// The defaults that the sidecar creates again.
    pub fn restored_defaults(&self) -> impl Iterator<Item = &DefaultObject> {
        self.defaults.iter().filter(|default| default.restore && !default.retired)
    }

    /// The names of the defaults that are CRDs.
    pub fn default_crds(&self) -> impl Iterator<Item = &str> {
        let crds = self.defaults.iter().filter(|default| default.selector().resource == known::CRDS);
        crds.map(|default| default.object.name())
    }

    /// What picks the CRDs that the teardown deletes.
    pub fn deleted_crds(&self) -> Vec<Selector> {
        self.stages().iter().flat_map(|stage| self.crds_deleted_by(stage)).collect()
    }

    /// What picks the CRDs that `stage` deletes.
    pub fn crds_deleted_by(&self, stage: &Stage) -> Vec<Selector> {
        let defaults = self.defaults.iter().filter(|default| stage.deletes_defaults() && !default.keep);
        let selectors = stage.delete.iter().cloned().chain(defaults.map(DefaultObject::selector));
        selectors.filter(|selector| selector.resource == known::CRDS).collect()
    }

    /// Whether the sidecar has work that only one replica may do at a time.
    pub fn needs_lease(&self) -> bool {
        !self.sidecar.parents.is_empty()
            || !self.sidecar.references.is_empty()
            || !self.certificates.is_empty()
            || self.restored_defaults().next().is_some()
    }

    /// Every selector of a guard or a stage that names a resource.
    pub fn teardown_selectors(&self) -> impl Iterator<Item = &Selector> {
        let staged = self
            .teardown
            .stages
            .iter()
            .filter(|stage| stage.migrate.is_empty())
            .flat_map(Stage::selectors_and_conditions);
        self.teardown.guards().iter().chain(staged).filter(|selector| selector.target() == Target::Objects)
    }

    /// Every selector of the sidecar.
    pub fn sidecar_selectors(&self) -> impl Iterator<Item = &Selector> {
        let references = self.sidecar.references.iter();
        let references = references.flat_map(|rule| std::iter::once(&rule.select).chain(&rule.touch));
        self.sidecar.parents.iter().flat_map(Parent::selectors).chain(references)
    }
}

impl Plan {
    /// The name of one of bookend's own objects.
    pub fn own_name(&self, suffix: &str) -> String {
        format!("{}-bookend-{suffix}", self.name)
    }

    pub fn config_map_name(&self) -> String {
        self.own_name("plan")
    }

    pub fn record_name(&self) -> String {
        self.own_name("record")
    }

    /// Of the ConfigMap that is there while an install or an upgrade has not finished.
    pub fn marker_name(&self) -> String {
        self.own_name("unfinished")
    }

    pub fn witness_name(&self) -> String {
        self.own_name("witness")
    }

    /// Of the roles and bindings that the chart renders for `mode`, or that the sidecar keeps.
    pub fn role_name(&self, mode: &str) -> String {
        format!("bookend:{}:{}:{mode}", self.namespace, self.name)
    }

    pub fn lease_name(&self) -> String {
        self.own_name("sidecar")
    }

    pub fn has_labelled(&self, object: &serde_json::Value) -> bool {
        self.labels().iter().all(|(key, value)| object["metadata"]["labels"][key] == *value)
    }

    /// The labels on everything that this plan creates.
    pub fn labels(&self) -> [(&'static str, &str); 2] {
        [(names::PLAN_LABEL, &self.name), (names::PLAN_NAMESPACE_LABEL, &self.namespace)]
    }
}

#[cfg(test)]
impl Plan {
    /// The plan `acme` in the namespace `ops`, from YAML. It is not validated.
    pub fn example(yaml: &str) -> Self {
        let source: serde_json::Value = serde_saphyr::from_str(yaml).unwrap();
        Self {
            name: "acme".into(),
            namespace: "ops".into(),
            source: source.clone(),
            ..Self::deserialize(source).unwrap().link()
        }
    }
}

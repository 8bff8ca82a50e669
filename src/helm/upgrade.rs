//! One `helm upgrade`, which is rendered any number of times and run once, always from the same chart and values.
//!
//! Helm's own dry run stops at a pending release, at a kind that is not served, and at the first object of
//! another owner. With its `memory` storage driver it looks at none of those, and cannot write. It still takes
//! the capabilities and each `lookup` from the cluster, and the values to reuse from the history that it is given.

use std::{io::Write, process::ExitStatus};

use flate2::{Compression, write::GzEncoder};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    arguments::Arguments,
    chart::{Chart, LOCATING},
    history::History,
    manifest::{self, Rendered},
    process::Process,
    program::HelmProgram,
    values::ValueFiles,
};
use crate::{
    cluster::{Cluster, redact},
    plan::names,
    report::{Exit, Failure, Outcome, Problem, escape_json},
};

/// The most that a Secret or a ConfigMap holds.
pub const RECORD_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct DryRun {
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<DryRunHook>>,
    chart: DryRunChart,
    #[serde(default)]
    config: Value,
    #[serde(default)]
    apply_method: String,
    #[serde(default)]
    info: Value,
}

#[derive(Deserialize)]
struct DryRunHook {
    #[serde(default)]
    manifest: String,
    events: Option<Vec<String>>,
    delete_policies: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct DryRunChart {
    metadata: Value,
    #[serde(default)]
    values: Value,
}

/// A hook that this upgrade runs.
pub struct Hook {
    pub object: Rendered,
    /// Whether Helm first deletes the object that has its name.
    pub replaces: bool,
    /// Whether it runs before Helm writes the templates.
    pub is_first: bool,
}

/// What Helm would install.
pub struct Rendering {
    pub chart_name: String,
    pub chart_version: String,
    /// In the order in which Helm writes them.
    pub objects: Vec<Rendered>,
    pub hooks: Vec<Hook>,
    /// The hooks of an uninstall.
    pub delete_hooks: Vec<Rendered>,
    /// What is in `crds/`, in the chart and in the subcharts that are turned on.
    pub crds_folder: Vec<Rendered>,
    pub is_applied_on_the_server: bool,
    pub has_notes: bool,
    /// How large the record would be, where it could be too large.
    pub record_bytes: Option<usize>,
    pub values_digest: String,
}

impl Rendering {
    /// The templates' objects, and then the hooks'.
    pub fn all(&self) -> impl Iterator<Item = &Rendered> {
        self.objects.iter().chain(self.hooks.iter().map(|hook| &hook.object))
    }

    /// Every spelling of its Secrets' data.
    pub fn secrets(&self) -> Vec<String> {
        let secrets = self.all().filter(|object| object.is("", "Secret"));
        let mut values: Vec<_> = secrets.flat_map(|secret| redact::values_of(&secret.value())).collect();
        values.sort_by_key(|text| std::cmp::Reverse(text.len()));
        values
    }
}

pub struct HelmUpgrade<'a> {
    pub cluster: &'a Cluster,
    pub helm: &'a HelmProgram,
    pub name: &'a str,
    pub arguments: &'a Arguments,
    pub chart: Chart,
    pub files: ValueFiles,
}

fn unreadable(why: impl std::fmt::Display) -> Failure {
    Failure::new(Exit::BadInput, Problem::new(format!("cannot read what Helm has rendered: {why}")))
}

/// Helm packs a release with gzip, and stores that as base64.
fn record_bytes(release: &[u8]) -> Option<usize> {
    let encoded = |bytes: usize| bytes.div_ceil(3) * 4;
    if encoded(release.len()) < RECORD_BYTES {
        return None;
    }
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(release).ok()?;
    Some(encoded(packer.finish().ok()?.len()))
}

/// Helm reads it as YAML, which forbids more characters than JSON does.
fn piped(helm: &mut Process, alias: &str, value: &Value) -> Outcome<String> {
    helm.pipe(alias, escape_json(&value.to_string()).as_bytes().into())
}

/// The values that turn on each subchart which `metadata` lists. Helm has left only those in it that are on.
fn subcharts_on(metadata: &Value) -> Value {
    let mut values = json!({});
    for dependency in metadata["dependencies"].as_array().into_iter().flatten() {
        if let Some(path) = dependency["condition"].as_str().and_then(|paths| paths.split(',').next_back()) {
            json_patch::merge(&mut values, &path.trim().rsplit('.').fold(json!(true), |on, key| json!({key: on})));
        }
    }
    values
}

/// The documents of `template` that are from `crds/`. A file there may itself have lines that name a template.
fn from_crds_folders(template: &str, all_crds: &str) -> String {
    let is_from_one = |document: &&str| {
        let mut text = document.trim_start_matches("---").trim();
        while text.starts_with('#') {
            text = text.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
        all_crds.contains(text)
    };
    manifest::documents(template).take_while(is_from_one).collect()
}

impl HelmUpgrade<'_> {
    fn process(&self, command: &str, namespace: &str) -> Process {
        let mut helm = self.helm.process();
        helm.args([command, self.name]).args([&self.chart.archive]).args(["--namespace", namespace]);
        self.cluster.commands().aim_helm(helm.command());
        helm
    }

    fn with_arguments(&self, mut helm: Process, but: &[&str]) -> Outcome<Process> {
        for flag in self.arguments.0.iter().filter(|flag| !flag.is_one_of(&LOCATING) && !flag.is_one_of(but)) {
            self.files.pass(flag, &mut helm)?;
        }
        Ok(helm)
    }

    fn in_memory(&self, command: &str, namespace: &str, history: Vec<Value>) -> Outcome<Process> {
        let mut helm = self.process(command, namespace);
        let path = piped(&mut helm, "the release's history", &history.into())?;
        helm.command().env("HELM_DRIVER", "memory").env("HELM_MEMORY_DRIVER_DATA", path).arg("--dry-run=server");
        Ok(helm)
    }

    /// `namespace` is the one that the release is installed to.
    pub async fn render(&self, history: Option<&History>, namespace: &str) -> Outcome<Rendering> {
        let is_install = history.is_none_or(History::is_uninstalled);
        let helm = self.in_memory("upgrade", namespace, history.map(History::unlocked).unwrap_or_default())?;
        let mut helm = self.with_arguments(helm, &["debug", "output"])?;
        helm.args(["--output=json"]);
        let rendered = tokio::try_join!(helm.output("render the chart"), self.all_crds());
        let (output, all_crds) = rendered.map_err(|mut failure| {
            let texts = self.files.texts(self.arguments);
            failure.problems.iter_mut().for_each(|it| it.message = redact::hide_with_parts(&it.message, &texts));
            failure
        })?;
        // The parser's message may quote a value.
        let release: DryRun = serde_json::from_slice(&output).map_err(|_| unreadable("it is no release in JSON"))?;
        let read = async {
            let record_bytes = record_bytes(&output);
            drop(output);
            let objects = manifest::objects(&release.manifest, namespace).map_err(unreadable)?;
            Ok((record_bytes, objects, self.hooks(&release, is_install, namespace)?))
        };
        let (crds_folder, (record_bytes, objects, hooks)) =
            tokio::try_join!(biased; self.crds_folder(&release, &all_crds, is_install, namespace), read)?;
        let text = |key: &str| release.chart.metadata[key].as_str().unwrap_or_default().to_owned();
        Ok(Rendering {
            chart_name: text("name"),
            chart_version: text("version"),
            objects,
            hooks,
            delete_hooks: self.delete_hooks(&release, namespace)?,
            crds_folder,
            is_applied_on_the_server: release.apply_method == "ssa",
            has_notes: release.info["notes"].as_str().is_some_and(|notes| !notes.trim().is_empty()),
            record_bytes,
            values_digest: names::digest(&release.config.to_string()),
        })
    }

    fn hooks(&self, release: &DryRun, is_install: bool, namespace: &str) -> Outcome<Vec<Hook>> {
        let events = if is_install { ["pre-install", "post-install"] } else { ["pre-upgrade", "post-upgrade"] };
        let is_run = |hook: &&DryRunHook| hook.events.iter().flatten().any(|event| events.contains(&event.as_str()));
        let mut hooks = Vec::new();
        for hook in release.hooks.iter().flatten().filter(is_run).filter(|_| !self.arguments.has(&["no-hooks"])) {
            let policies = hook.delete_policies.as_deref().unwrap_or_default();
            let is_deleted_first = policies.is_empty() || policies.iter().any(|it| it == "before-hook-creation");
            let is_first = hook.events.iter().flatten().any(|event| event == events[0]);
            for object in manifest::objects(&hook.manifest, namespace).map_err(unreadable)? {
                hooks.push(Hook { replaces: is_deleted_first && !object.is_crd(), is_first, object });
            }
        }
        Ok(hooks)
    }

    fn delete_hooks(&self, release: &DryRun, namespace: &str) -> Outcome<Vec<Rendered>> {
        let is_run = |hook: &&DryRunHook| hook.events.iter().flatten().any(|event| event.ends_with("-delete"));
        let mut objects = Vec::new();
        for hook in release.hooks.iter().flatten().filter(is_run).filter(|_| !self.arguments.has(&["no-hooks"])) {
            objects.extend(manifest::objects(&hook.manifest, namespace).map_err(unreadable)?);
        }
        Ok(objects)
    }

    /// The text of every `crds/` in the chart, even in a subchart that is turned off.
    async fn all_crds(&self) -> Outcome<String> {
        if self.arguments.has(&["skip-crds"]) {
            return Ok(String::new());
        }
        let mut helm = self.helm.process();
        helm.args(["show", "crds"]).args([&self.chart.archive]);
        String::from_utf8(helm.output("show the chart's CRDs").await?).map_err(|_| unreadable("crds/ is not UTF-8"))
    }

    /// Only `helm template` says which of them count. It reuses no values, so it is given those of `release`.
    async fn crds_folder(
        &self,
        release: &DryRun,
        all_crds: &str,
        is_install: bool,
        namespace: &str,
    ) -> Outcome<Vec<Rendered>> {
        if all_crds.trim().is_empty() {
            return Ok(Vec::new());
        }
        let mut helm = self.in_memory("template", namespace, Vec::new())?;
        helm.args(["--include-crds", "--no-hooks"])
            .args(self.arguments.only(&["enable-dns", "skip-schema-validation"]));
        if !is_install {
            helm.args(["--is-upgrade"]);
        }
        // Without this Helm 3 makes up the capabilities. Helm 4 refuses it beside --dry-run, and has an apply method.
        if release.apply_method.is_empty() {
            helm.args(["--validate"]);
        }
        let reused = [subcharts_on(&release.chart.metadata), release.chart.values.clone()];
        let is_reusing = !is_install && self.arguments.has(&["reuse-values"]) && !self.arguments.has(&["reset-values"]);
        for values in reused.iter().filter(|_| is_reusing).chain([&release.config]).filter(|it| it.is_object()) {
            let path = piped(&mut helm, "the values", values)?;
            helm.args(["--values", &path]);
        }
        let template = helm.output("tell which subcharts' CRDs count").await?;
        let crds = from_crds_folders(&String::from_utf8_lossy(&template), all_crds);
        manifest::objects(&crds, namespace).map_err(unreadable)
    }

    /// Rolls back to the latest revision of `history`, as `--atomic` does.
    pub async fn roll_back(
        &self,
        history: &History,
        rendering: &Rendering,
        signal: impl Future<Output = ()>,
    ) -> Outcome<ExitStatus> {
        let mut helm = self.helm.process();
        helm.args(["rollback", self.name, &history.latest.version.to_string(), "--wait"]);
        helm.args(["--namespace", self.cluster.default_namespace()]);
        helm.args(self.arguments.only(&["timeout", "no-hooks", "force", "force-replace", "force-conflicts"]));
        self.cluster.commands().aim_helm(helm.command());
        helm.command().env("HELM_DRIVER", history.driver());
        helm.finish(&rendering.secrets(), signal).await
    }

    /// Installs or upgrades with nothing added, as the chart's users would. `task` says which it is.
    pub async fn run_plain(&self, task: &str, rendering: &Rendering, signal: impl Future<Output = ()>) -> Outcome {
        let helm = self.with_arguments(self.process("upgrade", self.cluster.default_namespace()), &[])?;
        helm.succeed(task, &rendering.secrets(), signal).await
    }

    /// A plain `helm uninstall`, with those of the arguments that it takes.
    pub async fn uninstall(&self, rendering: &Rendering, signal: impl Future<Output = ()>) -> Outcome {
        let mut helm = self.helm.process();
        helm.args(["uninstall", self.name, "--namespace", self.cluster.default_namespace()]);
        helm.args(self.arguments.only(&["timeout", "no-hooks", "burst-limit", "qps", "debug"]));
        self.cluster.commands().aim_helm(helm.command());
        helm.succeed("uninstall", &rendering.secrets(), signal).await
    }

    pub async fn run(
        &self,
        history: Option<&History>,
        rendering: &Rendering,
        signal: impl Future<Output = ()>,
    ) -> Outcome<ExitStatus> {
        let mut helm = self.with_arguments(self.process("upgrade", self.cluster.default_namespace()), &[])?;
        helm.command().envs(history.map(|history| ("HELM_DRIVER", history.driver())));
        // At an install, Helm 4 would put crds/ over a CRD that has been left as it is for a reason.
        if rendering.is_applied_on_the_server {
            helm.args(["--skip-crds"]);
        }
        helm.finish(&rendering.secrets(), signal).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crds_folder_is_told_from_the_templates_by_its_text_and_not_by_its_comments() {
        let all = "kind: A\n---\n# Source: x/templates/b.yaml\nkind: B\nkind: Off\n";
        let on = "---\n# Source: x/crds/a.yaml\nkind: A\n---\n# Source: x/templates/b.yaml\nkind: B\n\n";
        assert_eq!(from_crds_folders(&format!("{on}---\n# Source: x/templates/c.yaml\nkind: C\n"), all), on);
    }

    #[test]
    fn a_subchart_is_turned_on_by_the_condition_that_yields_to_all_others() {
        let metadata = json!({"dependencies": [{"condition": "a.on, global.a"}, {"condition": "b"}, {}]});
        assert_eq!(subcharts_on(&metadata), json!({"global": {"a": true}, "b": true}));
    }
}

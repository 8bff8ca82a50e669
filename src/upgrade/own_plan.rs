//! The bookend plans that the new chart has. Their `prepare` hooks run before Helm writes anything.

use std::{fs, io, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    findings::{Findings, Severity},
    words,
};
use crate::{
    cluster::{Cluster, Object},
    helm::{manifest::Rendered, upgrade::Rendering},
    managed::crds::Crds,
    phases::{Context, Launch, Options, prepare},
    plan::{PlanOrigin, Stage, known, names},
    report::{Exit, Failure, Outcome, Problem},
    rules,
    safety::crds::forecast,
};

/// Where the hook's Job mounts the CRDs that travel in ConfigMaps.
const MOUNTED_CRDS: &str = "/bookend-crds";

pub struct OwnPlan {
    cx: Context,
    skip: Vec<String>,
    /// Those that the hook applies.
    pub crds: Crds,
    /// Whether it has more of them, in an image.
    has_hidden_crds: bool,
}

#[derive(Default)]
pub struct OwnPlans(pub Vec<OwnPlan>);

fn label(object: &Value, key: &str) -> Option<String> {
    object["metadata"]["labels"][key].as_str().map(str::to_owned)
}

/// Writes the files of a ConfigMap as a pod would see them.
fn mount(config_map: &Value, folder: &Path) -> io::Result<()> {
    for field in ["data", "binaryData"] {
        for (key, text) in config_map[field].as_object().into_iter().flatten() {
            let text = text.as_str().unwrap_or_default();
            let bytes = if field == "data" { text.into() } else { BASE64_STANDARD.decode(text).unwrap_or_default() };
            fs::write(folder.join(Path::new(key).file_name().ok_or(io::ErrorKind::InvalidFilename)?), bytes)?;
        }
    }
    Ok(())
}

impl OwnPlan {
    /// `job` is the plan's `prepare` hook.
    fn read(cluster: &Cluster, release: &str, rendering: &Rendering, job: &Rendered) -> Outcome<Self> {
        let bad = |message: String| Failure::new(Exit::BadInput, Problem::new(message));
        let pod = job.value()["spec"]["template"]["spec"].clone();
        let container = &pod["containers"][0];
        let variable = container["env"].as_array().into_iter().flatten().find(|it| it["name"] == "BOOKEND_PLAN");
        let literal = |text: &Value| text.as_str().unwrap_or_default().replace("$$", "$");
        let text = variable.map(|variable| literal(&variable["value"])).unwrap_or_default();
        let mut plan = rules::parse(text.as_bytes(), PlanOrigin { label: "the plan", name: None })
            .map_err(|errors| bad(errors.first().map(ToString::to_string).unwrap_or_default()))?;
        if plan.namespace.is_empty() {
            plan.namespace.clone_from(&job.namespace);
        }
        let arguments: Vec<_> = container["args"].as_array().into_iter().flatten().map(literal).collect();
        let flag = |name: &'static str| arguments.iter().filter_map(move |it| it.strip_prefix(name)?.strip_prefix('='));

        let cannot_mount = |error: io::Error| bad(format!("its CRDs cannot be unpacked: {error}"));
        let folder = tempfile::tempdir().map_err(cannot_mount)?;
        let sources = pod["volumes"][0]["projected"]["sources"].as_array().into_iter().flatten();
        for name in sources.map(|source| &source["configMap"]["name"]) {
            if let Some(config_map) = rendering.all().find(|it| it.is("", "ConfigMap") && *name == *it.name) {
                mount(&config_map.value(), folder.path()).map_err(cannot_mount)?;
            }
        }
        let paths: Vec<_> = flag("--crds").filter(|it| *it == MOUNTED_CRDS).map(|_| folder.path().into()).collect();
        let version = flag("--crds-version").find_map(|version| version.parse().ok());
        let dropped = flag("--drop-field").filter_map(|field| field.parse().ok()).collect();

        let launch = Launch {
            release: Some(release.to_owned()),
            revision: None,
            namespace: plan.namespace.clone(),
            plan_flags: Vec::new(),
            commands: cluster.commands().clone(),
        };
        Ok(Self {
            cx: Context::new(cluster.dry_run(), plan, launch),
            skip: flag("--skip").flat_map(|names| names.split(',')).map(str::to_owned).collect(),
            crds: Crds::read(&paths, version, dropped)?,
            has_hidden_crds: flag("--crds").any(|path| path != MOUNTED_CRDS),
        })
    }

    /// Those that are sure to be run.
    fn stages(&self) -> Vec<&Stage> {
        self.cx.plan.prepare.stages.iter().filter(|stage| !stage.optional && !self.skip.contains(&stage.name)).collect()
    }
}

/// The names of the CRDs that the `prepare` hooks of `rendering` apply.
pub fn crds_of_plans(cluster: &Cluster, release: &str, rendering: &Rendering) -> Vec<String> {
    let plans = OwnPlans::read(cluster, release, rendering, &mut Findings::default());
    plans.0.iter().flat_map(|plan| plan.crds.names()).collect()
}

impl OwnPlans {
    pub fn read(cluster: &Cluster, release: &str, rendering: &Rendering, findings: &mut Findings) -> Self {
        let mut plans = Vec::new();
        for job in rendering.hooks.iter().map(|hook| &hook.object).filter(|object| object.is("batch", "Job")) {
            let value = job.value();
            let is_prepare = label(&value, "app.kubernetes.io/component").as_deref() == Some("prepare");
            let Some(name) = label(&value, names::PLAN_LABEL).filter(|_| is_prepare) else { continue };
            match OwnPlan::read(cluster, release, rendering, job) {
                Ok(plan) => plans.push(plan),
                Err(failure) => findings.could_not_check(words::the_plan(&name), failure.to_string()),
            }
        }
        Self(plans)
    }

    /// Runs each hook in a dry run, with its guards and its CRDs.
    pub async fn rehearse(&self, findings: &mut Findings) {
        for OwnPlan { cx, skip, crds, has_hidden_crds } in &self.0 {
            let options = Options { timeout: cx.plan.prepare.timeout.0, skip: skip.clone(), ..Options::default() };
            let report = prepare::run(cx, &options, crds, false, std::future::pending()).await;
            match report.summary.outcome {
                Exit::Done => {}
                Exit::Refused => findings.add(Severity::Loss, report.into_failure()),
                // The hook has rights of its own, and time to wait.
                _ => findings.could_not_check(words::the_plan(&cx.plan.name), report.into_failure().to_string()),
            }
            if *has_hidden_crds {
                findings.could_not_check(words::the_plan(&cx.plan.name), words::CRDS_IN_AN_IMAGE);
            }
        }
    }

    /// What the stages will have made of `object`. `None` is gone.
    pub fn forecast(&self, object: Object) -> Option<Object> {
        self.0.iter().try_fold(object, |object, own| forecast(&own.stages(), &own.cx.plan.namespace, object))
    }

    pub fn have_stages(&self) -> bool {
        self.0.iter().any(|own| !own.stages().is_empty())
    }

    pub fn migrate(&self, crd: &str) -> bool {
        self.0.iter().flat_map(OwnPlan::stages).flat_map(|stage| &stage.migrate).any(|it| it.resource == crd)
    }

    /// Whether a stage changes this very object, in a way that a forecast may not show.
    pub fn select(&self, object: &Object) -> bool {
        self.0.iter().any(|own| {
            let mut selectors = own.stages().into_iter().flat_map(Stage::selectors);
            selectors
                .any(|it| it.resource.covers(&object.api.resource) && it.matches(&object.value, &own.cx.plan.namespace))
        })
    }

    /// Whether a stage may take away a reason for which admission refuses now.
    pub fn change_admission(&self) -> bool {
        let mut selectors = self.0.iter().flat_map(OwnPlan::stages).flat_map(Stage::selectors);
        selectors.any(|it| it.resource.group() == "admissionregistration.k8s.io" || it.resource == known::NAMESPACES)
    }
}

//! Checks each template and hook that is no CRD.

use futures::{StreamExt, stream};

use super::{
    crds::{CrdCheck, Incoming, Turn},
    findings::{Findings, Severity},
    refusals,
    scene::Scene,
    stored::schema_of,
    validity::Validator,
    words,
    writes::Write,
};
use crate::{
    cluster::{
        Error, ErrorKind, Object, Result,
        crd::Crd,
        schema::{self, Schema},
    },
    helm::{manifest::Rendered, upgrade::Hook, writer},
    plan::{Scope, known, names::HELM_HOOK},
    report::Problem,
    safety::volumes,
};

/// Each may fetch a schema of megabytes.
const AT_A_TIME: usize = 8;

pub struct ObjectCheck<'a> {
    pub crds: &'a CrdCheck<'a>,
    pub incoming: &'a [Incoming],
}

impl ObjectCheck<'_> {
    pub async fn run(&self) -> Findings {
        let scene = self.crds.scene;
        let all: Vec<_> = scene.new.all().cloned().collect();
        let templates = scene.new.objects.iter().enumerate();
        // Which hooks come first is not worked out, so any may have run before a template or another hook.
        let hooks = all.get(scene.new.objects.len()..).unwrap_or_default();
        let templates =
            templates.map(|(at, object)| (object, None, [hooks, all.get(..at).unwrap_or_default()].concat()));
        let hooks = scene
            .new
            .hooks
            .iter()
            .map(|hook| (&hook.object, Some(hook), if hook.is_first { hooks.to_vec() } else { all.clone() }));
        let check = async |(object, hook, earlier): (&Rendered, Option<&Hook>, Vec<Rendered>)| {
            let mut findings = Findings::default();
            if let Err(error) = self.one(object, hook, &earlier, &mut findings).await {
                findings.add(Severity::Obstacle, error.into());
            }
            findings
        };
        let checks = stream::iter(templates.chain(hooks).filter(|(object, ..)| !object.is_crd())).map(check);
        let merge = async |mut all: Findings, one| {
            all.merge(one);
            all
        };
        checks.buffered(AT_A_TIME).fold(Findings::default(), merge).await
    }

    async fn one(
        &self,
        object: &Rendered,
        hook: Option<&Hook>,
        earlier: &[Rendered],
        findings: &mut Findings,
    ) -> Result<()> {
        let scene = self.crds.scene;
        let Scene { cluster, .. } = scene;
        let incoming =
            self.incoming.iter().find(|crd| crd.defines(object) && crd.changes() && crd.turn != Turn::AfterHelm);
        if incoming.is_some_and(|crd| !crd.served.iter().any(|version| version == object.version())) {
            findings.refuse(Severity::Failure, words::not_served(object));
            return Ok(());
        }
        let api = cluster.api(&object.exact_kind()).await?;
        let Some(api) = api.filter(|api| api.api_version == object.api_version) else {
            match (incoming, hook) {
                (Some(crd), None) if crd.turn == Turn::Helm => {
                    findings.refuse(Severity::Obstacle, words::not_served(object))
                }
                (Some(crd), _) => self.against_the_new_schema(object, None, crd, findings),
                (None, Some(_)) => findings.could_not_check(words::name_of(object), words::KIND_IS_NOT_THERE),
                (None, None) => findings.refuse(Severity::Obstacle, words::not_served(object)),
            }
            return Ok(());
        };
        let live = match object.name.as_str() {
            "" => None,
            name => cluster.get(&object.exact_kind(), Some(&object.namespace), name).await?,
        };
        if let Some(set) = live.as_ref().filter(|it| it.api.resource == known::STATEFUL_SETS)
            && volumes::loses_claims(set, &object.value())
        {
            cluster.reporter().warn(words::loses_claims(set));
        }
        let write = Write { scene, api: &api, object, earlier, live: live.as_ref() };
        let outcome = match (hook, &live) {
            (None, _) => {
                let is_namespaced = api.scope == Scope::Namespaced;
                let copies = scene.new.objects.iter().filter(|it| it.is_same(object, is_namespaced));
                if live.is_none() && !scene.new.is_applied_on_the_server && copies.count() > 1 {
                    findings.refuse(Severity::Failure, words::rendered_twice(object));
                }
                write.check_owner(findings).await;
                write.send(&write.body()).await.map(drop)
            }
            (Some(hook), Some(_)) if hook.replaces => write.create_anew(&writer::placed(&api, object)).await,
            (Some(_), Some(live)) if !scene.new.is_applied_on_the_server => {
                findings.refuse(Severity::Failure, words::hook_exists(live.reference()));
                findings.remedies.extend(live.annotation(HELM_HOOK).and_then(|_| refusals::way_to_replace(live)));
                Ok(())
            }
            (Some(_), _) => scene.writer.create(cluster, &api, &writer::placed(&api, object)).await.map(drop),
        };
        match (outcome, incoming) {
            // The present schema has had its say, and it is the new one that counts.
            (Ok(()), Some(crd)) | (Err(Error { kind: ErrorKind::Invalid, .. }), Some(crd)) => {
                self.against_the_new_schema(object, live.as_ref(), crd, findings);
            }
            (Ok(()), None) => {}
            (Err(error), _) => write.judge(error, findings),
        }
        Ok(())
    }

    /// For an object whose CRD has yet to be applied, so that the API server cannot judge it.
    fn against_the_new_schema(
        &self,
        object: &Rendered,
        live: Option<&Object>,
        crd: &Incoming,
        findings: &mut Findings,
    ) {
        let Some(definition) = self.crds.definition(crd) else { return };
        let (definition, value) = (Crd(&definition), object.value());
        let validator = Validator::default();
        let violations = |value| validator.violations(value, schema_of(definition, object.version()));
        // The API server lets an invalid value stay, and a webhook may fill in a missing one.
        let tolerated = live.map(|live| violations(&live.value)).unwrap_or_default();
        let found = violations(&value);
        let found = found.difference(&tolerated).filter(|violation| !violation.is_of_a_missing_field());
        let mut faults: Vec<_> = found.map(ToString::to_string).collect();
        if self.crds.scene.new.is_applied_on_the_server {
            let unknown = schema::pruned(&value, Schema::ANY, definition.schema(object.version()));
            faults.extend(unknown.iter().map(|field| format!("{field} is not in the schema")));
        }
        if faults.is_empty() {
            findings.could_not_check(words::name_of(object), words::CRD_IS_NOT_THERE);
        } else {
            let problem = Problem::new(words::does_not_fit(object, &faults));
            findings.refuse(Severity::Failure, problem.advise(words::CHANGE_THE_VALUES));
        }
    }
}

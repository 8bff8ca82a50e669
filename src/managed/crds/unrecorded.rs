//! Applies a CRD by the rules of `prepare`, for a command that outlives Helm's upgrade and so needs no record.
//!
//! What a hook has to leave to the install, or to the next upgrade, is here a second call once Helm has succeeded.

use serde_json::Value;

use super::{
    apply::{self, Crds},
    check::Check,
    conversion,
    decision::{self, CrdDecision},
    retirement, served, update,
};
use crate::{
    cluster::{Cluster, Object, Result, crd::Crd},
    record::Conversion,
    report::{Action, Outcome},
};

/// What an apply does to one CRD.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Creates,
    /// It changes the spec.
    Updates,
    /// It changes only labels and annotations.
    Marks,
    /// It is as wanted, or it comes from a later release.
    Leaves,
}

/// One CRD of a set.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub crds: &'a Crds,
    pub wanted: Crd<'a>,
    /// The versions that the installed release has objects of. They stay served until Helm has succeeded.
    pub in_use: &'a [String],
}

/// What is left to do once Helm has ended.
#[derive(Default)]
pub struct Remainder {
    pub has_postponed: bool,
    conversion: Option<Conversion>,
}

impl Change<'_> {
    fn decide(&self, live: Option<&Object>) -> CrdDecision {
        decision::decide(live.map(|live| Crd(&live.value)), self.wanted, self.crds.release.as_ref(), false)
    }

    /// Whether the live CRD comes from a later release, and so stays. It says so.
    pub fn is_outdated(&self, cluster: &Cluster, live: &Object) -> bool {
        let CrdDecision::Leave { from: Some(release), .. } = self.decide(Some(live)) else { return false };
        apply::warn_of_later_release(cluster, live.name(), &release);
        true
    }

    /// The outer error is that of a write.
    async fn write(
        &self,
        cluster: &Cluster,
        live: Option<&Object>,
        check: Check<'_>,
    ) -> Result<Outcome<(Effect, Remainder)>> {
        let decision = self.decide(live);
        if let Some(live) = live {
            let check = Check { release: self.crds.release.as_ref(), ..check };
            if let Err(refusal) = check.decision(cluster, live, self.wanted, &decision).await {
                return Ok(Err(refusal));
            }
        }
        Ok(Ok(match (decision, live) {
            (CrdDecision::Create(new), _) => {
                apply::create(cluster, new).await?;
                (Effect::Creates, Remainder::default())
            }
            (CrdDecision::Update { new: Some(new), conversion }, Some(live)) => {
                let old = Crd(&live.value);
                let has_postponed = retirement::leaving(old, Crd(&new)).iter().any(|it| self.in_use.contains(it));
                let new: Value = match has_postponed.then(|| retirement::postponed(old, Crd(&new))) {
                    Some(Err(refusal)) => return Ok(Err(refusal)),
                    Some(Ok(interim)) => interim,
                    None => new,
                };
                let new = if check.is_migrating { update::with_stored_versions(old, new) } else { new };
                let is_changed = apply::replace(cluster, live, new).await?.generation() != live.generation();
                let effect =
                    if is_changed || has_postponed || check.is_migrating { Effect::Updates } else { Effect::Marks };
                (effect, Remainder { has_postponed, conversion })
            }
            (CrdDecision::Update { conversion, .. }, _) => {
                let effect = if conversion.is_some() { Effect::Updates } else { Effect::Leaves };
                (effect, Remainder { has_postponed: false, conversion })
            }
            (CrdDecision::Leave { .. }, _) => (Effect::Leaves, Remainder::default()),
        }))
    }

    /// Holds the change against the stored objects, and has the API server check it.
    pub async fn rehearse(&self, cluster: &Cluster, check: Check<'_>) -> Outcome<Effect> {
        let attempt = async || {
            let live = apply::read(cluster, self.wanted).await?;
            self.write(&cluster.dry_run(), live.as_ref(), check).await
        };
        cluster.retry(attempt).await?.map(|(effect, _)| effect)
    }

    /// Looks at the objects once more, makes the change, and waits until it is served.
    pub async fn apply(&self, cluster: &Cluster, check: Check<'_>) -> Outcome<Remainder> {
        let attempt = async || {
            let live = apply::read(cluster, self.wanted).await?;
            self.write(cluster, live.as_ref(), check).await
        };
        let (effect, remainder) = cluster.retry(attempt).await??;
        effect.report(cluster, self.wanted.name());
        if matches!(effect, Effect::Creates | Effect::Updates) {
            served::wait(cluster, self.wanted.name()).await?;
        }
        Ok(remainder)
    }
}

impl Effect {
    pub fn report(self, cluster: &Cluster, name: &str) {
        let (action, detail) = match self {
            Self::Creates => (Action::Created, None),
            Self::Updates => (Action::Updated, None),
            Self::Marks => (Action::Updated, Some("only its labels and annotations".into())),
            Self::Leaves => return,
        };
        cluster.report(action, Crd::named(name), detail);
    }
}

impl Remainder {
    /// Moves the storage version, once the conversion webhook that Helm has installed answers.
    pub async fn finish(&self, cluster: &Cluster, name: &str) -> Outcome {
        let Some(entry) = &self.conversion else { return Ok(()) };
        let from = &entry.before.storage;
        if let Some(version) = entry.pending.as_ref().filter(|version| *version != from)
            && let Some(live) = conversion::read(cluster, name, entry).await?
        {
            conversion::move_storage(cluster, &live, from, version, true).await?;
        }
        Ok(())
    }

    pub fn awaits_a_webhook(&self) -> bool {
        self.conversion.is_some()
    }

    /// Serves the CRD as before, since its webhook is not coming. Nothing was stored through that.
    pub async fn call_off(&self, cluster: &Cluster, name: &str) -> Outcome {
        if let Some(entry) = &self.conversion
            && let Some(live) = conversion::read(cluster, name, entry).await?
        {
            conversion::serve(cluster, &live, &entry.before).await?;
            served::wait(cluster, name).await?;
        }
        Ok(())
    }
}

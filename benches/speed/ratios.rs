//! bookend's time against the floor's, from many short pairs of runs.
//!
//! A machine's speed drifts by more than the difference that is to be measured. Two runs that are
//! seconds apart see the same machine, and which of them goes first alternates.

use serde_json::json;

use crate::{
    lab::{FINALIZER, Lab, Widgets},
    program::plan,
    row, runs,
};

const OURS: Widgets = Widgets::of_1_kb(3000);
const THE_FLOORS: Widgets = Widgets { first_namespace: 1, ..OURS };

/// The logarithm of each pair's ratio.
#[derive(Default)]
pub struct Pairs(Vec<f64>);

impl Pairs {
    /// `run` takes whether it is bookend's turn, and returns the seconds.
    pub async fn add(&mut self, run: impl AsyncFn(bool) -> f64) {
        let is_ours_first = self.0.len().is_multiple_of(2);
        let (first, second) = (run(is_ours_first).await, run(!is_ours_first).await);
        self.0.push(if is_ours_first { first / second } else { second / first }.ln());
    }

    /// The geometric mean of the ratios, give or take two standard errors.
    pub fn summary(&self) -> String {
        let count = self.0.len() as f64;
        let mean = self.0.iter().sum::<f64>() / count;
        let variance = self.0.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let error = 2.0 * mean.exp() * (variance / count).sqrt();
        format!("{:.2} ± {error:.2} times the floor, from {count} pairs", mean.exp())
    }
}

/// Each contestant has a namespace of its own, so that nothing comes between the two runs of a pair.
pub async fn release_and_delete(lab: &Lab) {
    lab.post("/api/v1/namespaces", json!({"metadata": {"name": "n1"}})).await;
    let ours = async |stage: &str| lab.teardown(&plan(&format!("{{name: s, {stage}}}")), &[]).await.seconds;
    let release = format!("release: [{{resource: widgets.acme.test}}], finalizers: [{FINALIZER}]");
    let delete = "delete: [{resource: widgets.acme.test, all: true}]";
    let (mut releases, mut deletions) = (Pairs::default(), Pairs::default());
    for _ in 0..16 * runs() {
        lab.create(OURS, &[FINALIZER]).await;
        lab.create(THE_FLOORS, &[FINALIZER]).await;
        releases
            .add(async |is_ours| if is_ours { ours(&release).await } else { lab.bare_release(THE_FLOORS).await })
            .await;
        lab.assert_widgets(OURS.count + THE_FLOORS.count, &[]).await;
        deletions
            .add(async |is_ours| if is_ours { ours(delete).await } else { lab.bare_delete(THE_FLOORS).await })
            .await;
        lab.assert_widgets(0, &[]).await;
    }
    row!("Release 3,000", "{}", releases.summary());
    row!("Delete 3,000", "{}", deletions.summary());
}

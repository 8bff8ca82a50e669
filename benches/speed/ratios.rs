//! bookend's time against the floor's, from pairs of runs.
//!
//! The API server's garbage collector is a large part of the noise, so it is made to run before each pair.

use serde_json::Value;

use crate::{
    lab::{FINALIZER, Lab, Widgets},
    program::{Measured, delete_plan, release_plan},
    row, runs, seconds,
};

const OURS: Widgets = Widgets::of_1_kb(10_000);
const THE_FLOORS: Widgets = Widgets { kind: "Gadget", ..OURS };

#[derive(Default)]
pub struct Pairs {
    ours: Vec<f64>,
    floor: Vec<f64>,
    peak_mib: f64,
}

pub async fn collect_garbage(lab: &Lab) {
    lab.send("GET", "/debug/pprof/heap?gc=1", Value::Null).await;
}

impl Pairs {
    pub fn add(&mut self, ours: Measured, floor: f64) {
        self.ours.push(ours.seconds);
        self.floor.push(floor);
        self.peak_mib = self.peak_mib.max(ours.peak_mib);
    }

    async fn in_turns(&mut self, lab: &Lab, plan: &str, floor: impl Future) {
        collect_garbage(lab).await;
        let (ours, floor) = lab.in_turns(plan, floor).await;
        self.add(ours, floor);
    }

    /// The ratio is the geometric mean of the pairs', give or take two standard errors.
    pub fn summary(&self) -> String {
        let logs: Vec<_> = self.ours.iter().zip(&self.floor).map(|(ours, floor)| (ours / floor).ln()).collect();
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let (ratio, error) = (mean.exp(), 2.0 * mean.exp() * (variance / count).sqrt());
        let (floor, ours) = (seconds(&self.floor), seconds(&self.ours));
        format!("floor {floor}, bookend {ours}, {ratio:.2} ± {error:.2} from {count} pairs, {:.1} MiB", self.peak_mib)
    }
}

/// Each contestant has a kind of its own, so that the two can take turns.
pub async fn release_and_delete(lab: &Lab) {
    let [mut releases, mut deletions] = <[Pairs; 2]>::default();
    for _ in 0..2 * runs() {
        lab.create(OURS, &[FINALIZER]).await;
        lab.create(THE_FLOORS, &[FINALIZER]).await;
        releases.in_turns(lab, &release_plan(FINALIZER), lab.bare_release(THE_FLOORS)).await;
        lab.assert_widgets(OURS.count, &[]).await;
        deletions.in_turns(lab, &delete_plan(None), lab.bare_delete(THE_FLOORS)).await;
        lab.assert_widgets(0, &[]).await;
        assert_eq!(lab.count("/apis/acme.test/v1/gadgets", |_| true).await, 0);
    }
    row!("Release 10,000", "{}", releases.summary());
    row!("Delete 10,000", "{}", deletions.summary());
}

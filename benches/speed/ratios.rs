//! bookend's time against the floor's, from pairs of runs.
//!
//! A machine's speed drifts by more than the difference that is to be measured. Two runs that are
//! seconds apart see the same machine, and which of them goes first alternates. The rest of the noise
//! is the API server's garbage collector, so that runs before each of the two and not during either.

use std::cell::Cell;

use serde_json::Value;

use crate::{
    lab::{FINALIZER, Lab, Widgets},
    program::{delete_plan, release_plan},
    row, runs, seconds,
};

const OURS: Widgets = Widgets::of_1_kb(10_000);
const THE_FLOORS: Widgets = Widgets { kind: "Gadget", ..OURS };

#[derive(Default)]
pub struct Pairs {
    ours: Vec<f64>,
    floor: Vec<f64>,
}

impl Pairs {
    /// `run` takes whether it is bookend's turn, and returns the seconds.
    pub async fn add(&mut self, lab: &Lab, run: impl AsyncFn(bool) -> f64) {
        let is_ours_first = self.ours.len().is_multiple_of(2);
        for is_ours in [is_ours_first, !is_ours_first] {
            lab.send("GET", "/debug/pprof/heap?gc=1", Value::Null).await;
            let times = if is_ours { &mut self.ours } else { &mut self.floor };
            times.push(run(is_ours).await);
        }
    }

    /// The ratio is the geometric mean of the pairs', give or take two standard errors.
    pub fn summary(&self) -> String {
        let logs: Vec<_> = self.ours.iter().zip(&self.floor).map(|(ours, floor)| (ours / floor).ln()).collect();
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let (ratio, error) = (mean.exp(), 2.0 * mean.exp() * (variance / count).sqrt());
        let (floor, ours) = (seconds(&self.floor), seconds(&self.ours));
        format!("floor {floor}, bookend {ours}, {ratio:.2} ± {error:.2} from {count} pairs")
    }
}

/// Each contestant has a kind of its own, so that nothing comes between the two runs of a pair.
pub async fn release_and_delete(lab: &Lab) {
    let ours = async |plan: &str, peak: &Cell<f64>| {
        let run = lab.teardown(plan, &[]).await;
        peak.set(peak.get().max(run.peak_mib));
        run.seconds
    };
    let (release, delete) = (release_plan(FINALIZER), delete_plan(None));
    let [(mut releases, releasing), (mut deletions, deleting)] = <[(Pairs, Cell<f64>); 2]>::default();
    for _ in 0..4 * runs() {
        lab.create(OURS, &[FINALIZER]).await;
        lab.create(THE_FLOORS, &[FINALIZER]).await;
        let run =
            async |is_ours| if is_ours { ours(&release, &releasing).await } else { lab.bare_release(THE_FLOORS).await };
        releases.add(lab, run).await;
        lab.assert_widgets(OURS.count, &[]).await;
        let run =
            async |is_ours| if is_ours { ours(&delete, &deleting).await } else { lab.bare_delete(THE_FLOORS).await };
        deletions.add(lab, run).await;
        lab.assert_widgets(0, &[]).await;
        assert_eq!(lab.count("/apis/acme.test/v1/gadgets", |_| true).await, 0);
    }
    row!("Release 10,000", "{}, {:.1} MiB", releases.summary(), releasing.get());
    row!("Delete 10,000", "{}, {:.1} MiB", deletions.summary(), deleting.get());
}

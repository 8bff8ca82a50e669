//! bookend's time against the floor's, from many short pairs of runs.
//!
//! A machine's speed drifts by more than the difference that is to be measured. Two runs that are
//! seconds apart see the same machine, and which of them goes first alternates.

use crate::{
    lab::{FINALIZER, Lab, Widgets},
    program::{delete_plan, release_plan},
    row, runs,
};

const WIDGETS: Widgets = Widgets::of_1_kb(3000);

/// The geometric mean of the pairs' ratios, give or take two standard errors. `run` takes whether it is bookend's turn.
pub async fn paired(pairs: usize, run: impl AsyncFn(bool) -> f64) -> String {
    let mut logs = Vec::new();
    for pair in 0..pairs {
        let is_ours_first = pair % 2 == 0;
        let (first, second) = (run(is_ours_first).await, run(!is_ours_first).await);
        logs.push(if is_ours_first { first / second } else { second / first }.ln());
    }
    let count = logs.len() as f64;
    let mean = logs.iter().sum::<f64>() / count;
    let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
    format!(
        "{:.2} ± {:.2} times the floor, from {pairs} pairs",
        mean.exp(),
        2.0 * mean.exp() * (variance / count).sqrt()
    )
}

pub async fn release_and_delete(lab: &Lab) {
    lab.create(WIDGETS, &[]).await;
    let release = async |is_ours| {
        lab.set_finalizers(WIDGETS, &[FINALIZER]).await;
        let seconds = match is_ours {
            true => lab.teardown(&release_plan(FINALIZER), &[]).await.seconds,
            false => lab.bare_release(WIDGETS).await,
        };
        lab.assert_widgets(WIDGETS.count, &[]).await;
        seconds
    };
    row!("Release 3,000", "{}", paired(12 * runs(), release).await);

    lab.bare_delete(WIDGETS).await;
    let delete = async |is_ours| {
        lab.create(WIDGETS, &[]).await;
        let seconds =
            if is_ours { lab.teardown(&delete_plan(None), &[]).await.seconds } else { lab.bare_delete(WIDGETS).await };
        lab.assert_widgets(0, &[]).await;
        seconds
    };
    row!("Delete 3,000", "{}", paired(12 * runs(), delete).await);
}

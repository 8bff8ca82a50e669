//! The benchmark. `scripts/bench` runs it, one scenario on each new cluster.
//!
//! Every run is followed by a check of the cluster's end state, so a fast wrong answer fails.

mod audit;
#[path = "../../tests/common/lab.rs"]
mod common;
#[path = "../../tests/common/crd.rs"]
mod crd;
mod crds;
mod fairness;
mod finalizers;
mod lab;
mod program;
mod ratios;
mod reads;
mod shapes;
mod sidecar;
mod turns;
mod uninstall;
mod upgrade;

/// Prints one row of the results.
macro_rules! row {
    ($what:expr, $($figure:tt)+) => { println!("| {} | {} |", $what, format!($($figure)+)) };
}
use row;

fn runs() -> usize {
    std::env::var("RUNS").map_or(3, |runs| runs.parse().expect("RUNS is a number"))
}

fn percentile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).ceil() as usize]
}

fn median(values: &[f64]) -> f64 {
    percentile(values, 0.5)
}

/// The median, with the range that it was taken from.
fn seconds(values: &[f64]) -> String {
    format!("{:.2} s ({:.2} to {:.2})", median(values), percentile(values, 0.0), percentile(values, 1.0))
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, binary, scenario] = &arguments[..] else {
        return eprintln!("run the benchmark with scripts/bench");
    };
    let lab = &lab::Lab::connect(binary).await;
    match scenario.as_str() {
        "ratios" => ratios::release_and_delete(lab).await,
        "requests" => audit::requests(lab).await,
        "mixed" => shapes::mixed(lab).await,
        "parents" => shapes::parents(lab).await,
        "pruning" => crds::pruning(lab).await,
        "upgrade" => upgrade::check_and_upgrade(lab).await,
        "sidecar" => sidecar::footprint(lab).await,
        "fairness" => fairness::fairness(lab).await,
        "reads" => reads::reads(lab).await,
        "finalizers" => finalizers::finalizers(lab).await,
        "uninstall" => uninstall::uninstall(lab).await,
        other => panic!("there is no scenario {other}"),
    }
}

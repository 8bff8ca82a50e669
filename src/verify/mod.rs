//! `bookend verify`: what a teardown should have removed or released, and is still there.

mod compare;
mod discrepancy;
mod gaps;
mod ignore;
mod releases;
pub mod since;
mod words;

pub use self::{
    compare::{Comparison, DELETION_ALLOWANCE},
    discrepancy::{DiscrepancyKind, keys_beyond},
    ignore::Ignore,
};
use crate::{
    managed::{certificates, defaults::Owned},
    phases::{Context, Phase, Runner},
    report::{Exit, Failure, Outcome, Report},
    safety::{fields::Checker, stuck},
};

pub async fn run(cx: &Context) -> Report {
    cx.report_start();
    let mut report = cx.reporter().conclude(leftovers(cx).await);
    match report.summary.outcome {
        Exit::Done => report.remark = Some(words::nothing_left(cx.reporter().warnings() > 0).into()),
        Exit::NotDone => {
            report.summary.next.extend(cx.launch.explain(&report));
            report.summary.next.push(cx.launch.with_plan(words::FINISH, &["teardown"]));
        }
        _ => {}
    }
    report
}

async fn leftovers(cx: &Context) -> Outcome {
    let stages = cx.plan.stages();
    let record = cx.store.read_or_do_without().await?;
    let defaults = Owned::all(&cx.plan, &record);
    let fields = Checker::default();
    let outcome = Runner::new(&cx.cluster, &cx.plan, &fields).verify(&Phase::of(cx, &stages, &defaults), &record).await;
    stuck::warn(&cx.cluster, &cx.plan, |_| true).await;
    Failure::gather([outcome, certificates::removal::verify(&cx.cluster, &cx.plan).await])
}

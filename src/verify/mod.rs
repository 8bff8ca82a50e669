//! `bookend verify`: what a teardown should have removed or released, and is still there.

use futures::future::join_all;

use crate::{
    lifecycle::{
        Context,
        defaults::Owned,
        preflight,
        stage::{Survey, Work},
    },
    plan::Target,
    report::{Exit, Failure, Outcome, Report},
    safety::{
        fields::{self, Checker, Use},
        slips::Purpose,
    },
};

pub async fn run(cx: &Context) -> Report {
    cx.report_start(false);
    let mut report = cx.reporter().conclude(leftovers(cx).await);
    match report.summary.outcome {
        Exit::Done => report.remark = Some("nothing is left".into()),
        Exit::NotDone => {
            report.summary.next.extend(cx.step_to_explain(&report));
            report.summary.next.push(cx.step_with_plan("finish the teardown", &["teardown"]));
        }
        _ => {}
    }
    report
}

async fn leftovers(cx: &Context) -> Outcome {
    let stages = cx.plan.stages();
    let selectors =
        stages.iter().flat_map(|stage| stage.selectors()).filter(|selector| selector.target() == Target::Objects);
    preflight::selectors_or_warn(cx, selectors).await?;
    let uses: Vec<_> =
        stages.iter().flat_map(fields::of_stage).map(|Use(selector, _)| Use(selector, Purpose::Read)).collect();
    Checker::default().require(&cx.cluster, &cx.plan.namespace, &uses, &Default::default()).await?;
    let defaults = Owned::all(&cx.plan, &cx.record().read_or_do_without().await?);
    let surveys = stages.iter().map(async |stage| Work::new(cx, stage, &defaults).survey(cx, Survey::First).await);
    Failure::gather(join_all(surveys).await).map_err(|failure| Failure { stage: None, ..failure })
}

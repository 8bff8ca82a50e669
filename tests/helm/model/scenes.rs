//! The sequences that are known to matter.

use super::{
    revision::{Fault, Revision, Schema},
    world::{Step, World},
};
use crate::harness::Helm;

on_both_helms!(
    what_prepare_pauses_comes_back_after_a_success_a_failure_and_a_rollback,
    a_rollback_takes_back_a_conversion_webhook_whether_or_not_it_ever_answered,
    neither_a_renamed_operator_nor_a_refused_plan_takes_anything_from_users,
);

fn installed(helm: Helm) -> World {
    let mut world = World::new(helm);
    world.run(Step::Upgrade(Revision::default(), false));
    world
}

fn what_prepare_pauses_comes_back_after_a_success_a_failure_and_a_rollback(helm: Helm) {
    let pausing = |fault| Step::Upgrade(Revision { pauses: true, fault, ..Revision::default() }, false);
    installed(helm)
        .run(pausing(Some(Fault::Prepare)))
        .run(Step::Upgrade(Revision { pauses: true, fault: Some(Fault::Apply), ..Revision::default() }, true))
        .run(pausing(None))
        .uninstall();
}

fn a_rollback_takes_back_a_conversion_webhook_whether_or_not_it_ever_answered(helm: Helm) {
    let converted = |fault| Step::Upgrade(Revision { schema: Schema::Converted, fault, ..Revision::default() }, true);
    installed(helm).run(converted(Some(Fault::Apply))).run(converted(None)).run(Step::Rollback(1)).uninstall();
}

fn neither_a_renamed_operator_nor_a_refused_plan_takes_anything_from_users(helm: Helm) {
    let renamed = Revision { is_renamed: true, ..Revision::default() };
    installed(helm)
        .run(Step::Upgrade(renamed, false))
        .run(Step::Upgrade(Revision { fault: Some(Fault::Guard), ..renamed }, false))
        .uninstall();
}

//! Sequences that are drawn from a seed. `scripts/sequences` runs many.

use std::{ops::Range, panic, sync::Mutex, thread};

use fastrand::Rng;

use super::{
    revision::{Fault, Revision, Schema},
    world::{Step, World},
};
use crate::harness::Helm;

const AT_ONCE: usize = 5;

fn draw(rng: &mut Rng) -> Step {
    let faults = [Fault::Guard, Fault::Prepare, Fault::Apply, Fault::Install];
    let revision = Revision {
        schema: rng.choice([Schema::ALL.as_slice(), &Schema::ALL[..3]].concat()).unwrap(),
        pauses: rng.bool(),
        is_renamed: rng.u8(..4) == 0,
        tier: rng.u8(..2),
        fault: rng.choice(faults).filter(|_| rng.bool()),
    };
    match rng.u8(..10) {
        0..7 => Step::Upgrade(revision, rng.bool()),
        7..9 => Step::Rollback(rng.usize(..3)),
        _ => Step::FailedUninstall,
    }
}

fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(if seed.is_multiple_of(2) { Helm::V3 } else { Helm::V4 });
    world.uses_bookend = !seed.is_multiple_of(3);
    if rng.u8(..4) > 0 {
        world.run(Step::Upgrade(Revision::default(), false));
    }
    for _ in 0..rng.u8(2..6) {
        world.run(draw(&mut rng));
    }
    world.uninstall();
}

/// `BOOKEND_SEEDS` is as in `100..200`.
fn seeds() -> Range<u64> {
    let text = std::env::var("BOOKEND_SEEDS").unwrap_or("0..2".into());
    let (from, to) = text.split_once("..").expect("BOOKEND_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn no_sequence_loses_anything_or_leaves_a_release_broken() {
    let (seeds, failed) = (Mutex::new(seeds()), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let has_passed = panic::catch_unwind(|| run(seed)).is_ok();
                    eprintln!("seed {seed} {}", if has_passed { "passed" } else { "FAILED" });
                    failed.lock().unwrap().extend((!has_passed).then_some(seed));
                }
            });
        }
    });
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "the seeds that failed");
}

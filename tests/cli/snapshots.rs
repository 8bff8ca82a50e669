//! A bad snapshot is reported before any cluster is asked.

use crate::{bookend, run};

const FIXTURE: &str = include_str!("../fixtures/snapshot-v1.jsonl");

#[test]
fn a_damaged_or_foreign_snapshot_is_bad_input() {
    let verify = |input: &str| run(&mut bookend("verify --since -"), input);
    verify("").exits(2, "it is empty");
    verify(FIXTURE.split("{\"end\"").next().unwrap()).exits(2, "cut short");
    verify(&FIXTURE.replace("\"bookendSnapshot\":1", "\"bookendSnapshot\":7")).exits(2, "format version 7");
    assert!(!verify("password: hunter2").exits(2, "not a snapshot").stdout.contains("hunter2"));
    verify(FIXTURE).exits(4, "cannot set up the connection");
    run(&mut bookend("verify --since missing.jsonl"), "").exits(2, "missing.jsonl: No such file");
    run(&mut bookend("verify --since /dev/zero"), "").exits(2, "not a snapshot");
    run(&mut bookend("verify --since a --since b --since c"), "").exits(2, "at most one more");
}

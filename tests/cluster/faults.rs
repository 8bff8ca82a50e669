//! A connection that misbehaves, and other writers that get in between a read and a write.

use serde_json::json;

use crate::{
    harness::{NONE, Proxy, Reply, Sandbox, Seen, Space, eventually},
    stages::{DELETE, RELEASE, stages},
};

/// Answers the first `times` requests that `picks` with `reply`.
fn fault(mut times: usize, reply: Reply, picks: impl Fn(&Seen) -> bool + Send + 'static) -> Proxy {
    Proxy::new(move |seen| match times.checked_sub(1).filter(|_| picks(seen)) {
        Some(left) => {
            times = left;
            reply
        }
        None => Reply::Pass,
    })
}

/// Runs `interfere` just before the first write to a widget goes through.
fn race(lab: &Sandbox, interfere: impl FnOnce(&Space) + Send + 'static) -> Proxy {
    let space = lab.space();
    let mut interfere = Some(interfere);
    Proxy::new(move |seen| {
        if let Some(interfere) = interfere.take_if(|_| seen.is_write() && seen.path.contains("/widgets/")) {
            interfere(&space);
        }
        Reply::Pass
    })
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn install_and_teardown_get_through_a_seeded_storm_of_faults() {
    let faults = [
        Reply::Status(429),
        Reply::Status(500),
        Reply::Status(503),
        Reply::Cut,
        Reply::PassThenCut,
        Reply::Stall,
        Reply::GoSilent,
    ];
    for seed in 0..2 {
        let lab = Sandbox::new();
        for n in 0..40 {
            lab.widget(&format!("w{n}"), &["acme.test/ours", "acme.test/legacy"]);
        }
        let mut rng = fastrand::Rng::with_seed(seed);
        let proxy = Proxy::new(move |_| *faults.get(rng.usize(..5 * faults.len())).unwrap_or(&Reply::Pass));
        let plan = format!(
            "defaults: [{{object: {{apiVersion: acme.test/v1, kind: Gadget, metadata: {{name: default}}}}}}]\n{}",
            stages(&format!(
                "{RELEASE}, {{name: all, delete: [{{resource: widgets.acme.test, all: true}}, {{defaults: true}}], force: {{after: 0s, finalizers: [acme.test/legacy]}}}}"
            ))
        );
        lab.bookend("install --request-timeout 500ms", &plan).through(&proxy).run().exits(0);
        assert_eq!(lab.names("gadgets"), ["default"]);
        let run = lab.bookend("teardown --request-timeout 500ms", &plan).through(&proxy).run();
        assert_eq!(run.exits(0).did("forced").len(), 40, "also those whose answer was lost");
        assert_eq!(lab.versions(&["widgets", "gadgets"]), NONE);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_list_or_a_look_up_that_fails_is_never_taken_for_an_empty_one() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    let faults =
        [Reply::Status(403), Reply::Status(500), Reply::Status(503), Reply::Status(200), Reply::Cut, Reply::Stall];
    let cases = faults
        .into_iter()
        .flat_map(|reply| [(reply, "/widgets?"), (reply, "/apis/acme.test")])
        .chain([(Reply::Status(404), "/widgets?")]);
    let start = |(reply, path): (Reply, &'static str)| {
        let proxy = fault(usize::MAX, reply, move |seen| seen.is("GET", path));
        (
            lab.bookend("verify --timeout 3s", &stages(DELETE)).through(&proxy).spawn(),
            lab.bookend("teardown --timeout 3s", &stages(DELETE)).through(&proxy).spawn(),
            proxy,
            reply,
            path,
        )
    };
    for (verify, teardown, _proxy, reply, path) in cases.map(start).collect::<Vec<_>>() {
        for run in [verify.finish(), teardown.finish()] {
            assert!(matches!(run.code, Some(1 | 4)), "{reply:?} on {path}:\n{}", run.output);
        }
    }
    assert!(lab.exists("widgets/a"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_expired_continue_token_starts_the_list_over() {
    let lab = Sandbox::new();
    for n in 0..40 {
        lab.widget(&format!("w{n}"), &["acme.test/ours"]);
    }
    for (command, code, event) in [("verify", 1, "problem"), ("teardown", 0, "object")] {
        let proxy = fault(1, Reply::Status(410), |seen| seen.path.contains("continue="));
        assert_eq!(lab.bookend(command, &stages(RELEASE)).through(&proxy).run().exits(code).events(event).len(), 40);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_next_page_is_fetched_before_the_first_is_used_up() {
    let (lab, proxy) = (Sandbox::new(), Proxy::new(|_| Reply::Pass));
    for n in 0..40 {
        lab.widget(&format!("w{n}"), &["acme.test/ours"]);
    }
    let run = lab.bookend("teardown --concurrency 1", &stages(RELEASE)).through(&proxy).run();
    assert_eq!(run.exits(0).did("released").len(), 40);
    let before = proxy.log().into_iter().take_while(|seen| !seen.is("GET", "continue="));
    let writes = before.filter(|seen| seen.is("PATCH", "/widgets/")).count();
    assert!(writes <= 1, "it came after {writes} writes");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_wait_gets_past_a_watch_that_expires_or_goes_silent() {
    let lab = Sandbox::new();
    for reply in [Reply::ExpireWatch, Reply::Status(410), Reply::GoSilent, Reply::Cut] {
        lab.widget("a", &["acme.test/operator"]);
        let proxy = fault(1, reply, Seen::is_watch);
        let teardown = lab.bookend("teardown --request-timeout 1s", &stages(DELETE)).through(&proxy).spawn();
        eventually(|| proxy.log().iter().any(Seen::is_watch));
        lab.patch("widgets/a", "metadata: {finalizers: null}");
        teardown.finish().exits(0);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn retry_after_is_obeyed() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    let (times, seen_at) = std::sync::mpsc::channel();
    let mut refuse = true;
    let proxy =
        Proxy::new(move |seen| match seen.is("DELETE", "/widgets/").then(|| times.send(std::time::Instant::now())) {
            Some(_) if std::mem::take(&mut refuse) => Reply::Status(429),
            _ => Reply::Pass,
        });
    lab.bookend("teardown", &stages(DELETE)).through(&proxy).run().exits(0);
    let (refused, retried) = (seen_at.recv().unwrap(), seen_at.recv().unwrap());
    assert!((retried - refused).as_secs() >= 1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_finalizer_patch_survives_an_add_and_a_remove() {
    for (raced, expected) in [
        (
            "[new.test/x, other.test/a, acme.test/ours, other.test/b]",
            &["new.test/x", "other.test/a", "other.test/b"][..],
        ),
        ("[other.test/a, acme.test/ours, other.test/b, acme.test/ours]", &["other.test/a", "other.test/b"]),
        ("[acme.test/ours, other.test/b]", &["other.test/b"]),
        ("[other.test/a, other.test/b]", &["other.test/a", "other.test/b"]),
    ] {
        let lab = Sandbox::new();
        lab.widget("a", &["other.test/a", "acme.test/ours", "other.test/b"]);
        let proxy = race(&lab, move |lab| _ = lab.patch("widgets/a", &format!("metadata: {{finalizers: {raced}}}")));
        lab.bookend("teardown", &stages(RELEASE)).through(&proxy).run().exits(0);
        assert_eq!(lab.finalizers("widgets/a"), expected, "{raced}");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_write_never_lands_on_a_replacement_or_on_what_has_stopped_matching() {
    const SELECTED: &str = "{apiVersion: acme.test/v1, kind: Widget, metadata: {name: a, labels: {pick: me}, finalizers: [acme.test/ours]}}";
    let replace: fn(&Space) = |lab| {
        lab.patch("widgets/a", "metadata: {finalizers: null}");
        lab.delete("widgets/a");
        lab.widget("a", &["acme.test/ours"]);
    };
    let relabel: fn(&Space) = |lab| _ = lab.patch("widgets/a", "metadata: {labels: null}");
    for verb in ["finalizers: [acme.test/ours], release", "delete", "with: {spec: {size: 1}}, patch"] {
        for interfere in [replace, relabel] {
            let lab = Sandbox::new();
            lab.apply(SELECTED);
            let plan = stages(&format!("{{name: s, {verb}: [{{resource: widgets.acme.test, labels: {{pick: me}}}}]}}"));
            lab.bookend("teardown", &plan).through(&race(&lab, interfere)).run().exits(0);
            let left = lab.get("widgets/a");
            assert_eq!(
                (&left["metadata"]["finalizers"], &left["metadata"]["deletionTimestamp"], &left["spec"]),
                (&json!(["acme.test/ours"]), &json!(null), &json!(null))
            );
        }
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn force_never_lands_on_a_live_replacement_of_the_same_name() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/ours"]);
    lab.delete("widgets/a");
    let (space, (sender, replacement)) = (lab.space(), std::sync::mpsc::channel());
    let proxy = Proxy::new(move |seen| {
        if seen.is("PATCH", "/widgets/a") && space.metadata("widgets/a", "deletionTimestamp").is_string() {
            space.patch("widgets/a", "metadata: {finalizers: null}");
            sender.send(space.widget("a", &["acme.test/ours"])).unwrap();
        }
        // The replacement is selected in its own right. This keeps the next pass from it.
        if seen.is("DELETE", "/widgets/a") { Reply::Status(403) } else { Reply::Pass }
    });
    let plan = stages(
        "{name: s, delete: [{resource: widgets.acme.test, all: true}], force: {after: 0s, finalizers: [acme.test/ours]}}",
    );
    assert_eq!(lab.bookend("teardown", &plan).through(&proxy).run().exits(1).did("forced"), NONE);
    assert_eq!(lab.get("widgets/a"), replacement.recv().unwrap());
}

//! The capacity search.

use crate::harness::{Sandbox, eventually};

const VIRTUAL: &str = "capacity live.toml --virtual --behaviour idle --bots 4 --out found";

#[test]
fn finds_the_most_bots_and_names_the_limit() {
    let sandbox = Sandbox::new();
    let search = sandbox
        .run(&format!("{VIRTUAL} --threshold 'bots_joined <= 11'"))
        .exits(0);
    let search = search
        .prints("Capacity: 11 bots. At 12, the server met its limit")
        .prints("bots_joined <= 11");
    assert!(search.stdout.starts_with("Capacity: 11 bots."));
    let found = sandbox.json("found/capacity.json");
    assert_eq!(
        (&found["bots"], &found["at_least"]),
        (&11.into(), &false.into())
    );
    let folder = found["limit"]["folder"].as_str().unwrap();
    assert_eq!(
        sandbox.summary(&format!("found/{folder}"))["verdict"],
        "failed"
    );
    assert!(
        sandbox
            .read("found/capacity.html")
            .contains("Capacity: 11 bots")
    );
    sandbox
        .run(&format!("{VIRTUAL} --threshold 'bots_joined > 0'"))
        .exits(2)
        .complains("not empty");
}

#[test]
fn fails_when_not_one_bot_meets_the_thresholds() {
    let search = Sandbox::new().run(&format!("{VIRTUAL} --threshold 'bots_joined == 0'"));
    search.exits(1).prints("Capacity: 0 bots");
}

#[cfg(unix)]
#[test]
fn says_at_least_when_the_machine_gives_out_first() {
    let arguments = "capacity live.toml --bots 8 --duration 300ms --threshold 'bots_dropped == 0'";
    let search = Sandbox::new()
        .start_after("ulimit -n 72", arguments)
        .finish()
        .exits(0);
    search
        .prints("at least 8 bots")
        .prints("this machine gave out")
        .prints("open files");
}

#[test]
fn concludes_nothing_when_the_swarm_is_always_late() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "strict.toml",
        "ramp = '0s'\nduration = '300ms'\ngenerator_lag.invalid = '0s'",
    );
    let search = sandbox.run("capacity strict.toml --bots 1").exits(3);
    search
        .prints("tick_overrun_rate < 1%")
        .prints("Capacity: unknown")
        .prints("the swarm gave out");
}

#[test]
fn a_threshold_without_data_is_not_taken_for_the_server_s_limit() {
    let search = Sandbox::new().run(&format!("{VIRTUAL} --threshold 'rewind.p99 < 1ms'"));
    search
        .exits(3)
        .prints("Capacity: unknown")
        .complains("`rewind.p99 < 1ms` has no data");
}

#[cfg(unix)]
#[test]
fn an_interrupted_search_keeps_its_steps() {
    let sandbox = Sandbox::new();
    let search =
        sandbox.start("capacity live.toml --bots 1 --threshold 'bots_joined > 0' --out found");
    eventually("the second step", || {
        sandbox.path("found/step-02-2-bots").exists().then_some(())
    });
    search.ctrl_c();
    search.finish().exits(130).prints("at least");
    let found = sandbox.json("found/capacity.json");
    assert_eq!(found["interrupted"], true);
    assert_eq!(found["steps"][0]["result"], "passed");
}

//! A swarm whose process stands still.

use std::thread;
use std::time::Duration;

#[cfg(unix)]
use rustix::process::Signal;

use crate::harness::{Sandbox, eventually, family, number};

#[cfg(unix)]
#[test]
fn a_stopped_swarm_blames_no_server_and_its_stall_shows_in_the_lag() {
    let sandbox = Sandbox::new();
    // Some bot is always joining, and the stall is longer than it would wait.
    sandbox.write(
        "ramp.toml",
        r#"
        bots = 30
        ramp = "6s"
        duration = "1s"
        profiles = ["rtt=630ms"]
        connection = { connect_timeout = "2s", join_timeout = "1s", silence_timeout = "2s" }
        "#,
    );
    let run = sandbox.start("run ramp.toml --out run --threshold 'join_time.max < 2s'");
    eventually("a first interval", || sandbox.intervals("run").pop());
    run.signal(Signal::STOP);
    thread::sleep(Duration::from_secs(4));
    run.signal(Signal::CONT);
    run.finish().exits(3);
    let summary = sandbox.summary("run");
    let failures = ["bots_ignored", "bots_dropped", "connect_failures."];
    assert_eq!(failures.map(|name| family(&summary, name)), [0; 3]);
    assert_eq!(number(&summary, "/counters/bots_joined"), 30.0);
}

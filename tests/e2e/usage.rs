//! Bad usage, local limits and the small commands.

use std::path::MAIN_SEPARATOR;

use crate::harness::Sandbox;

#[test]
fn a_wrong_flag_gets_one_line_and_starts_nothing() {
    let sandbox = Sandbox::new();
    for (arguments, expected) in [
        ("run --bot 5", "'--bots'"),
        ("run --bots many", "'many' for '--bots"),
        ("run --bots 0", "--bots: 0 is out of range"),
        ("run --bots -3", "'-3' for '--bots"),
        ("run --duration 30", "needs a unit"),
        ("run --profile 5g", "--profile: unknown profile `5g`"),
        ("run --profile rtt=120", "needs a unit"),
        ("run --rewind back", "view, half-rtt, off"),
        ("run --behaviour sniper", "strafer, rusher"),
        ("run --match-size 5000", "from 2 to 1024"),
        ("run --threshold 'tik.p99 < 4ms'", "--threshold: "),
        ("run --target 127.0.0.1:1", "must start with ws://"),
        (
            "run --virtual --target ws://127.0.0.1:1",
            "cannot be used with",
        ),
        ("run --shard 4/4", "from 0 to N-1"),
        ("run --bots 2 --shard 0/3", "3 shards are too many"),
        ("run --start-at 2020-01-01T00:00:00Z", "start time passed"),
        ("run --virtual --start-at 99999999999", "in seconds"),
        ("run spike --bots 0", "--bots: 0 is out of range"),
        ("run spike --duration 0s", "--duration: it must be at least"),
        ("run --ca live.toml", "--ca: "),
        ("run smoek", "did you mean `smoke`?"),
        ("serve --listen nowhere", "--listen"),
        ("k8s smoke", "--shards"),
        ("profile", "'profiles'"),
    ] {
        let refused = sandbox.run(arguments).exits(2).complains(expected);
        assert_eq!(refused.stderr.lines().count(), 1, "{}", refused.stderr);
        assert_eq!(refused.stdout, "");
    }
    assert_eq!(
        sandbox.path("runs").read_dir().map_or(0, Iterator::count),
        0
    );
}

#[test]
fn a_flag_without_effect_is_said_to_have_none() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "json.toml",
        "driver = { kind = 'json', join = [{ text = '1' }] }",
    );
    let k8s = |arguments| sandbox.run(&format!("k8s --shards 1 {arguments}")).exits(0);
    k8s("json.toml --target ws://127.0.0.1:1 --rewind off --weapon rifle")
        .complains("--rewind has no effect")
        .complains("--weapon has no effect");
    k8s("smoke --telemetry /figures").complains("--telemetry has no effect");
    assert_eq!(k8s("smoke --rewind off --weapon rifle").stderr, "");
}

#[cfg(unix)]
#[test]
fn a_hard_limit_on_open_files_refuses_the_run() {
    let sandbox = Sandbox::new();
    let refused = sandbox
        .start_after(
            "ulimit -n 100",
            "run --bots 500 --workers 1 --server-workers 1",
        )
        .finish();
    refused
        .exits(2)
        .complains("564 open files, but the hard limit is 100")
        .complains("ulimit -n");
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn a_run_neither_overwrites_nor_starts_without_a_place_to_write() {
    let sandbox = Sandbox::new();
    sandbox.run("run live.toml --virtual --out first").exits(0);
    let before = sandbox.read("first/summary.json");
    sandbox
        .run("run live.toml --out first")
        .exits(2)
        .complains("never overwritten");
    assert_eq!(sandbox.read("first/summary.json"), before);
    sandbox
        .run("run --duration 1h --out live.toml/run")
        .exits(3)
        .complains("cannot write");

    for _ in 0..2 {
        sandbox
            .run("run live.toml --virtual")
            .exits(0)
            .prints(&format!("runs{MAIN_SEPARATOR}"));
    }
    assert_eq!(sandbox.path("runs").read_dir().unwrap().count(), 2);
}

#[test]
fn every_listed_profile_runs() {
    let sandbox = Sandbox::new();
    let listing = sandbox.run("profiles").exits(0).stdout;
    let lines = listing.lines().take_while(|line| !line.is_empty());
    let names: Vec<_> = lines
        .filter_map(|line| line.split(' ').next().filter(|name| !name.is_empty()))
        .collect();
    assert_eq!(names.len(), 11);
    let flags: String = names
        .iter()
        .map(|name| format!(" --profile {name}"))
        .collect();
    sandbox
        .run(&format!(
            "run --virtual --bots 11 --duration 2s --out run{flags}"
        ))
        .exits(0);
    let summary = sandbox.summary("run");
    for name in names {
        assert_eq!(
            summary["profiles"][name]["counters"]["bots_joined"], 1,
            "{name}"
        );
    }
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        Sandbox::new()
            .run(&format!("completions {shell}"))
            .exits(0)
            .prints("start-at");
    }
}

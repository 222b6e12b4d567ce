//! Scenario files, as people save them and as earlier releases read them.

use crate::harness::{Sandbox, number};

#[test]
fn init_writes_a_scenario_that_runs_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    sandbox
        .run("run scenario.toml --virtual --bots 8 --duration 2s --threshold 'shots_fired > 0'")
        .exits(0);
    sandbox.write("scenario.toml", "# mine");
    sandbox.run("init").exits(2).complains("already exists");
    assert_eq!(sandbox.read("scenario.toml"), "# mine");
}

#[test]
fn built_in_scenarios_run_by_name_outside_the_checkout() {
    let sandbox = Sandbox::new();
    for name in [
        "smoke",
        "mixed-networks",
        "worst-case-rewind",
        "huge-match",
        "spike",
        "soak",
        "classic",
    ] {
        let small = "--virtual --bots 10 --duration 4s --threshold 'shots_answered > 0'";
        sandbox
            .run(&format!("run {name} {small} --out {name}"))
            .exits(0);
        assert_eq!(sandbox.summary(name)["name"], name);
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let plain =
        "name = 'a'\nbots = 2\nramp = '1500ms'\nduration = '61s'\nprofiles = ['4g,rtt=120ms']\n";
    let typed = "\u{FEFF}name = 'a'\r\nbots = 2\r\nramp = '1.5s'\r\nduration = '1m1s'\r\n\
                 profiles = ['4G, rtt = 120 ms']";
    sandbox.write("plain.toml", plain);
    sandbox.write("typed.toml", typed);
    sandbox.write(
        "wide.toml",
        typed
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    let [plain, typed, wide] = ["plain", "typed", "wide"].map(|name| {
        sandbox
            .run(&format!("run {name}.toml --virtual --out {name}"))
            .exits(0);
        sandbox.summary(name)
    });
    assert_eq!(plain["measured_s"], 61.0);
    assert_eq!(plain["profiles"], typed["profiles"]);
    assert_eq!(plain["profiles"], wide["profiles"]);
}

#[test]
fn a_mistake_is_refused_with_file_and_line() {
    let sandbox = Sandbox::new();
    sandbox.write("my.toml", "bots = 5\r\n\r\ndurration = '3s'\r\n");
    let refused = sandbox.run("run my.toml").exits(2);
    refused.complains("my.toml:3: durration: unknown key; did you mean `duration`?");
    assert!(!sandbox.path("runs").exists());
}

/// Later releases must keep reading this file. Add a fixture for a new format; never edit it.
#[test]
fn a_scenario_of_format_1_still_runs_and_so_does_its_stored_copy() {
    let sandbox = Sandbox::new();
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/scenario-1/everything.toml"
    );
    // A build for Windows that was made on Linux has a path with no drive.
    let fixture = std::path::absolute(fixture).unwrap();
    sandbox
        .run(&format!("run '{}' --out first", fixture.display()))
        .exits(0);
    let first = sandbox.summary("first");
    assert_eq!(
        (&first["bots"]["joined"], &first["measured_s"]),
        (&12.into(), &8.0.into())
    );
    assert_eq!(first["tick_budget_ms"], 20.0);
    assert!(number(&first, "/counters/rejoins") >= 6.0);
    let far = number(&first, "/profiles/far/metrics/rtt/p50");
    assert!((150.0..160.0).contains(&far), "{far}");
    // The trace lets a packet through every 10 ms, so most wait.
    assert!(number(&first, "/profiles/traced/metrics/rtt/p50") > 21.0);

    sandbox.run("run first/scenario.toml --out second").exits(0);
    assert_eq!(sandbox.summary("second")["profiles"], first["profiles"]);
}

#[test]
fn a_stored_scenario_of_the_json_driver_is_read_whole() {
    let sandbox = Sandbox::new();
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/scenario-1/json.toml"
    );
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("ws://{}", silent.local_addr().unwrap());
    let target = format!("{origin}/play?room={{{{ random(1, 6) }}}}");
    sandbox
        .run(&format!("run '{fixture}' --target '{target}' --out run"))
        .exits(3)
        .prints(&origin);
    let driver = |text: String| text.parse::<toml::Table>().unwrap()["driver"].clone();
    assert_eq!(
        driver(sandbox.read("run/scenario.toml")),
        driver(std::fs::read_to_string(fixture).unwrap())
    );
}

#[test]
fn what_would_be_blamed_on_the_server_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("fast.toml", "shooter = { input_rate = 128 }");
    sandbox
        .run("run fast.toml --tick-rate 128 --profile name=dark,outage=40s,outage_every=60s")
        .exits(2)
        .complains("the link of `dark` may hold over 4,096 inputs");
    sandbox
        .run("run --target 'ws://{{bot}}.invalid/'")
        .exits(2)
        .complains("a template cannot stand in a target's host");
}

#[test]
fn stages_churn_and_storms_move_the_bots() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "waves.toml",
        "virtual = true\nprofiles = 'lan'\nstage = [
            { duration = '4s', bots = 8 },
            { duration = '2s' },
            { duration = '2s', bots = 20, ramp = '0s' },
            { duration = '2s', bots = 4 },
        ]\nstorm = [{ at = '5100ms' }]",
    );
    sandbox.run("run waves.toml --out waves").exits(0);
    let intervals = sandbox.intervals("waves");
    assert!(intervals.len() >= 10);
    let bots = intervals
        .iter()
        .map(|interval| interval["bots"].as_u64().unwrap());
    for (bots, expected) in bots.zip([2, 4, 6, 8, 8, 8, 20, 20, 12, 4]) {
        assert!(bots.abs_diff(expected) <= 1, "{bots} bots, not {expected}");
    }
    assert_eq!(sandbox.summary("waves")["counters"]["rejoins"], 8);

    sandbox
        .run(
            "run soak --virtual --bots 6 --duration 2m --behaviour idle --threshold 'rejoins >= 4'",
        )
        .exits(0);
}

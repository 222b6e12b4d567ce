//! What the hit audit tells the user.

use std::path::MAIN_SEPARATOR;

use crate::harness::{Sandbox, number};

const AUTOFIRE: &str = r#"
virtual = true
bots = 4
ramp = "0s"
duration = "62s"
profiles = ["lan"]
shooter = { behaviours = ["camper"], weapons = ["rifle"] }
[server]
health = 1000000
tick_rate = 100
play = "1h"
rifle = { cooldown = "70ms", magazine = 10000 }
"#;

#[test]
fn a_weapon_keeps_its_rate_between_packets() {
    let sandbox = Sandbox::new();
    sandbox.write("autofire.toml", AUTOFIRE);
    sandbox.run("run autofire.toml --out run").exits(0);
    let summary = sandbox.summary("run");
    let count = |name| number(&summary, &format!("/counters/{name}"));
    assert!((count("shots_fired") - 3428.0).abs() <= 8.0);
    assert!((count("inputs_sent") - 4.0 * 62.0 * 30.0).abs() <= 8.0);
    assert_eq!(count("honest_refused"), 0.0);
}

#[test]
fn mismatches_are_split_by_kind_and_only_warn() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run --virtual --bots 32 --duration 5s --rewind half-rtt --out run")
        .exits(0);
    let summary = sandbox.summary("run");
    assert!(
        summary["warnings"]
            .to_string()
            .contains("another player or nobody")
    );
    for prefix in ["", "weapon.rifle."] {
        let [victim, hitbox, all] = ["mismatched.victim", "mismatched.box", "denied.mismatch"]
            .map(|name| number(&summary, &format!("/counters/{prefix}shots_{name}")));
        assert!(victim > 0.0 && hitbox > 0.0 && victim + hitbox == all);
    }
    assert!(sandbox.read("run/report.html").contains("mismatch: box"));
}

#[test]
fn a_run_in_which_no_hit_counts_says_so() {
    let sandbox = Sandbox::new();
    for (name, flags, said) in [
        (
            "old",
            "--bots 32 --interpolation 100ms --max-rewind 100ms",
            "no hit was confirmed",
        ),
        ("alone", "--bots 1", "none fired"),
    ] {
        let command = format!("run --virtual --duration 3s --out {name} {flags}");
        sandbox.run(&command).exits(0);
        assert!(sandbox.summary(name)["warnings"].to_string().contains(said));
    }
}

#[test]
fn a_denied_shot_is_listed_and_drawn_and_no_file_is_overwritten() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run --virtual --bots 16 --duration 5s --rewind half-rtt --out run")
        .exits(0);
    let list = sandbox.run("shots run --denied").exits(0).stdout;
    let row = list.lines().find(|row| row.contains("denied: mismatch"));
    let cells: Vec<_> = row.unwrap().split_whitespace().collect();
    let (id, bot) = (cells[0], cells[1]);
    let of_bot = sandbox.run(&format!("shots run --bot {bot}"));
    of_bot.exits(0).prints(id);

    let (draw, page) = (
        format!("shots run --id {id}"),
        format!("run{MAIN_SEPARATOR}shot-{id}.html"),
    );
    for _ in 0..2 {
        let drawn = sandbox.run(&draw).exits(0);
        drawn.prints("The server denied that hit.").prints(&page);
    }
    assert!(sandbox.read(&page).contains("<polygon"));
    sandbox.write(&page, "my notes");
    sandbox.run(&draw).exits(2).complains("another --out");
    assert_eq!(sandbox.read(&page), "my notes");
    for (out, written) in [
        ("a.html", "a.html"),
        ("b/c", &format!("b/c/shot-{id}.html")),
    ] {
        sandbox.run(&format!("{draw} --out {out}")).exits(0);
        assert!(sandbox.read(written).contains("<polygon"));
    }

    sandbox.run("report run --out copy").exits(0);
    assert_eq!(sandbox.run("shots copy --denied").stdout, list);
    let absent = sandbox.run("shots run --bot 99").exits(0);
    absent.prints("kept no shot of bot 99");
    for (arguments, complaint) in [
        ("run --id ../x", "no shot with the id `../x`"),
        ("run --out x.html", "--id"),
        ("b", "not a run's folder"),
    ] {
        let refused = sandbox.run(&format!("shots {arguments}"));
        refused.exits(2).complains(complaint);
    }
}

#[test]
fn the_shots_of_a_released_run_are_listed_and_drawn() {
    let sandbox = Sandbox::new();
    let run = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run-1");
    let listed = sandbox.run(&format!("shots '{run}'")).exits(0);
    listed.prints("denied: mismatch").prints("no bot or time");
    let drawn = sandbox.run(&format!("shots '{run}' --id 1 --out ."));
    drawn.exits(0).prints("159 ms behind the server's present");
    assert!(sandbox.read("shot-1.html").contains("<polygon"));
}

#[test]
fn the_offset_follows_the_method_of_rewinding() {
    let sandbox = Sandbox::new();
    let run = "run --virtual --bots 32 --duration 15s --profile rtt=20ms --profile rtt=200ms";
    for (method, expected_ms, within_ms, cause) in [
        ("view", [0.0, 0.0], 5.0, None),
        (
            "half-rtt",
            [100.0, 100.0],
            10.0,
            Some("interpolation delay;"),
        ),
        ("off", [125.0, 305.0], 20.0, Some("no rewind")),
    ] {
        sandbox
            .run(&format!("{run} --rewind {method} --out {method}"))
            .exits(0);
        let summary = sandbox.summary(method);
        let profiles = summary["profiles"].as_object().unwrap().values();
        let mut found: Vec<_> = profiles
            .map(|it| number(it, "/hit_audit/rewind_offset_ms"))
            .collect();
        found.sort_by(f64::total_cmp);
        let is_near = |index: usize| (found[index] - expected_ms[index]).abs() <= within_ms;
        assert!(is_near(0) && is_near(1), "{method}: {found:?}");
        let warnings = summary["warnings"].as_array().unwrap();
        assert_eq!(warnings.len(), usize::from(cause.is_some()), "{warnings:?}");
        assert!(
            cause.is_none_or(|it| warnings[0].to_string().contains(it)),
            "{warnings:?}"
        );
        assert!(
            sandbox
                .read(&format!("{method}/report.html"))
                .contains("by shift")
        );
    }
}

#[test]
fn shards_merge_to_the_offset_of_the_whole_run() {
    let sandbox = Sandbox::new();
    let run = "run --virtual --bots 32 --match-size 16 --duration 8s --rewind half-rtt";
    for flags in ["--out whole", "--shard 0/2 --out a", "--shard 1/2 --out b"] {
        sandbox.run(&format!("{run} {flags}")).exits(0);
    }
    sandbox.run("report a b --out merged").exits(0);
    let of = |name, field| number(&sandbox.summary(name), &format!("/hit_audit/{field}"));
    assert_eq!(
        of("merged", "retraced"),
        of("a", "retraced") + of("b", "retraced")
    );
    assert!((of("merged", "rewind_offset_ms") - of("whole", "rewind_offset_ms")).abs() <= 3.0);
}

//! `[driver.shooter]` from end to end, on virtual time.

use lagswarm::Transport;
use lagswarm_json::{Encoding, JsonConfig, JsonDriver, RunParameters};
use lagswarm_report::Report;

use crate::capsule_server::{CapsuleRules, CapsuleServer};
use crate::{AuditRun, CORRECT, MIDDLE, NEAR, assert_finding, assert_offset};

const JOIN: &str = r#"
text = '{"k":"join"}'
expect = "/you"
capture = { id = "/you" }"#;
const MOVE: &str = r#"
name = "move"
rate = 30
text = '{"k":"move","x":{{pos.x}},"y":{{pos.z}}}'"#;
const SHOOTER: &str = r#"
me = "{{captured.id}}"
time = "/tick"
time_unit = "15.625ms"
players = "/pawns"
position = "/at"
hitbox = { capsule = { radius = 35, half_length = 55, axis = "z" } }
eye = [0, 0, 70]
unit_m = 0.01
up = "z"
interpolation = "100ms"
rate = 3
text = '{"k":"fire","n":{{id}},"from":{{shot.origin}},"dir":{{shot.dir}},"tick":{{shot.view_time}}}'
reply = "/shot"
hit = "/ok == true""#;

/// `changes` replaces keys of [`SHOOTER`], and removes those that it sets to false.
fn driver(changes: &str, transport: Transport) -> Result<JsonDriver, String> {
    let mut table: toml::Table = SHOOTER.parse().unwrap();
    table.extend(changes.parse::<toml::Table>().unwrap());
    table.retain(|_, value| value.as_bool() != Some(false));
    let moves = table.remove("moves").map(|_| toml::from_str(MOVE).unwrap());
    let config = JsonConfig {
        encoding: Encoding::Msgpack,
        join: vec![toml::from_str(JOIN).unwrap()],
        send: Vec::from_iter(moves),
        walk: toml::from_str("speed = 400\nradius = 2500").unwrap(),
        shooter: Some(table.try_into().map_err(|error| error.to_string())?),
        ..JsonConfig::default()
    };
    let run = RunParameters {
        transport,
        targets: &[],
        headers: &[],
        subprotocols: &[],
        bots: 12,
        variable: &mut |name| Err(name.into()),
    };
    JsonDriver::new(&config, run).map_err(|error| error.to_string())
}

fn play_for(seconds: u64, changes: &str, change: impl FnOnce(&mut CapsuleRules)) -> Report {
    let mut rules = CapsuleRules::default();
    change(&mut rules);
    let mut run = AuditRun::new(CORRECT, &[NEAR, MIDDLE]);
    (run.seconds, run.thresholds) = (seconds, &["bots_dropped == 0"]);
    let driver = driver(changes, run.transport).unwrap();
    run.play_with(&driver, || CapsuleServer::new(rules))
}

fn play(changes: &str, change: impl FnOnce(&mut CapsuleRules)) -> Report {
    play_for(14, changes, change)
}

#[track_caller]
fn assert_cleared(report: &Report) {
    assert_eq!(report.findings(), []);
    assert_offset(report, "", 0.0, 4.0);
    assert!(report.value("shots_confirmed") > Some(100.0));
    for never in ["shots_denied.mismatch", "shots_unseen_hit", "shots_lost"] {
        assert_eq!(report.value(never), Some(0.0), "{never}");
    }
    let answered = report.value("requests_answered.shooter");
    assert_eq!(report.value("shots_fired"), answered);
}

#[test]
fn a_correct_server_is_cleared_and_planted_errors_are_measured() {
    assert_cleared(&play("", |_| {}));
    for error_ms in [30.0, 100.0, -50.0] {
        let report = play("", |rules| rules.error_ms = error_ms);
        assert_offset(&report, "", error_ms, 6.0);
        assert_finding(&report, &["than players see them, on every network"]);
    }
}

#[test]
fn centimetres_need_no_unit() {
    assert_cleared(&play("unit_m = false\nup = false", |_| {}));
}

#[test]
fn the_bots_own_messages_may_move_the_players() {
    assert_cleared(&play("moves = true", |rules| rules.is_moved_by_bots = true));
}

#[test]
fn bots_aim_within_the_plane_of_a_flat_game() {
    let changes = "position = ['/at/x', '$.at.y', 0]\neye = false\nhitbox = { sphere = 35 }";
    assert_cleared(&play(changes, |rules| rules.is_flat = true));
}

#[test]
fn verdicts_may_come_in_lists_and_name_their_victims() {
    let changes = "verdicts = '/shots'\nhit = false\nvictim = '/who'\nshot_id = 's{{bot}}-{{seq}}'";
    assert_cleared(&play(changes, |rules| rules.batches = true));
}

#[test]
fn what_the_link_does_to_datagrams_is_not_held_against_the_server() {
    const ROUGH: &str = "rtt=90ms,jitter=20ms,loss=10%,reorder=3%,duplicate=2%";
    let in_lists = "verdicts = '/shots'\nhit = false\nvictim = '/who'";
    for (changes, error_ms) in [("", 0.0), (in_lists, 0.0), (in_lists, 60.0)] {
        let rules = CapsuleRules {
            batches: changes == in_lists,
            error_ms,
            ..CapsuleRules::default()
        };
        let mut run = AuditRun::new(CORRECT, &[ROUGH]);
        (run.transport, run.seconds) = (Transport::Udp, 40);
        run.thresholds = &["shot_latency.p99 < 500ms", "reply.shooter.p99 < 500ms"];
        let driver = driver(changes, run.transport).unwrap();
        let report = run.play_with(&driver, || CapsuleServer::new(rules));
        assert_eq!(report.exit_code(), 0, "{:?}", report.reasons());
        assert_offset(&report, "", error_ms, 6.0);
        let value = |name| report.value(name).unwrap();
        let dropped = value("requests_dropped.shooter") + value("replies_dropped.shooter");
        assert!(dropped > 0.1 * value("shots_fired"));
        // A duplicated shot gets two verdicts, of which one may yet arrive.
        let unjudged = value("shots_lost") + value("shots_in_flight");
        assert!((0.95 * dropped..=dropped).contains(&unjudged));
        assert_eq!(value("mismatch_rate") < 0.01, error_ms == 0.0);
    }
}

#[test]
fn the_dead_neither_shoot_nor_are_shot() {
    let report = play("dead = '/alive == false'", |rules| rules.has_corpses = true);
    assert_eq!(report.value("shots_denied.mismatch"), Some(0.0));
    assert_eq!(report.value("sessions_unmapped.me"), Some(4.0));
    assert_eq!(report.exit_code(), 0);
    let report = play("", |rules| rules.has_corpses = true);
    assert!(report.value("shots_denied.mismatch") > Some(20.0));
}

#[test]
fn refusals_are_no_mismatches_and_poor_aim_hits_less() {
    let changes = "refusal = '/why'\nrefusals = ['no_ammo']";
    let report = play_for(5, changes, |rules| rules.refuses = true);
    let seen = report.value("shots_seen_hit").unwrap();
    assert_eq!(report.value("shots_denied.no_ammo"), Some(seen));
    assert_finding(&report, &["were refused (`no_ammo`)"]);
    let poor = play_for(5, "aim_error_degrees = 30", |_| {});
    assert!(poor.value("shots_seen_hit").unwrap() < seen / 2.0);
    assert_eq!(poor.value("shots_denied.mismatch"), Some(0.0));
}

#[test]
fn a_mapping_that_finds_nothing_fails_and_names_its_key() {
    let snapshot = r#"{"pawns":{"p-"#;
    for (changes, what, sample) in [
        ("time = '/t'", "time` finds no number", snapshot),
        ("players = '/rate'", "players` finds no array", snapshot),
        ("position = '/pos'", "position` finds no three", r#""at":{"#),
        ("players = '$.pawns.*'", "id` must point", r#""at":{"#),
        ("me = '{{bot}}'", "me` is ", snapshot),
        ("time_unit = '1ms'", "about 15.", snapshot),
        ("time = '/rate'", "so it is no clock", snapshot),
        ("hit = '/hit == true'", "hit` finds no hit", r#""ok":true"#),
        (
            "hit = false\nvictim = '/who'",
            "victim` finds no hit",
            r#""ok":true"#,
        ),
        (
            "hit = false\nvictim = '/damage'",
            "no snapshot has shown: 25",
            r#""ok":"#,
        ),
        ("range = 1", "fired no shot", "anybody to aim at"),
    ] {
        let report = play_for(4, changes, |_| {});
        assert_finding(&report, &["`driver.shooter", what, sample]);
        assert_eq!(report.exit_code(), 1, "{changes}");
    }
    let report = play_for(4, "players = '/people'", |_| {});
    let names_key = |text: &str| text.contains("`driver.shooter.players` finds no array");
    assert!(report.reasons().iter().any(|it| names_key(&it.text)));
    let changes = "reply = '$.shots[*].shot'\nrate = 50";
    let report = play_for(3, changes, |rules| rules.batches = true);
    assert!(report.reasons()[0].text.contains("shooter.verdicts`"));
}

#[test]
fn a_server_that_answers_no_shot_fails() {
    let report = play_for(4, "", |rules| rules.is_deaf = true);
    assert_finding(&report, &["`shooter`"]);
    assert_eq!(report.exit_code(), 1);
    assert_eq!(report.value("shots_lost"), report.value("shots_fired"));
    let report = play_for(4, "reply = '/n'", |_| {});
    assert_finding(&report, &["no message matched `shooter`", r#""shot":"#]);
}

#[test]
fn mistakes_in_the_table_name_their_key() {
    for (changes, error) in [
        ("me = '7'", "me: it is a template"),
        ("hitbox = {}", "hitbox: give exactly one"),
        ("hitbox = { sphere = nan }", "hitbox.sphere: NaN is out of"),
        ("position = [0, 0, 0]", "position: some axis"),
        ("position = 'pos'", "did you mean `/pos`"),
        ("position = ['/x', '/y']", "three axes"),
        ("time_unit = '0s'", "time_unit: 0s is out of range"),
        ("interpolation = '100'", "interpolation: "),
        ("hit = false", "victim: say how"),
        ("reply = false", "reply: the verdict must"),
        ("text = '[{{seq}}]'", "text: it does not send the aim"),
        ("text = '[{{shot.from}}]'", "text: a shot has no `from`"),
        ("shot_id = 'x'", "shot_id: it needs {{seq}}"),
        ("refusals = ['x']", "refusals: it needs `refusal`"),
    ] {
        let found = driver(changes, Transport::WebSocket)
            .err()
            .unwrap_or_default();
        assert!(found.contains(error), "{changes}: {found}");
    }
}

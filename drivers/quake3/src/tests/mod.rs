//! Whole swarms on virtual time, behind real links, against a scripted server.

mod server;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lagswarm_bots::driver::Transport;
use lagswarm_bots::engine::{Plan, run_virtual};
use lagswarm_link::Profile;
use lagswarm_metrics::{Interval, Measurements};

use self::server::{ScriptedEvent, ScriptedServer, ServerScript};
use crate::{BspMap, Quake3Driver, Quake3Settings};

const BOTS: u32 = 8;
const FAR: &str = "rtt=140ms,loss=1%";

/// The bots' and the server's totals, and every cause that was reported.
struct PlayedRun {
    totals: Measurements,
    causes: String,
}

fn room() -> Option<(String, BspMap)> {
    let map = BspMap::parse(include_bytes!("../../tests/fixtures/room.bsp"));
    Some(("room".into(), map.unwrap()))
}

fn play(script: &ServerScript, profile: &str, seconds: u64) -> PlayedRun {
    play_on(room(), script, profile, seconds)
}

fn play_on(
    map: Option<(String, BspMap)>,
    script: &ServerScript,
    profile: &str,
    seconds: u64,
) -> PlayedRun {
    let mut plan = Plan::new(BOTS, Duration::from_secs(1), Duration::from_secs(seconds));
    let profile = Profile::parse_with(profile, &|_| unreachable!()).unwrap();
    (plan.profiles, plan.transport, plan.reconnect) = (vec![profile], Transport::Udp, None);
    let driver = Quake3Driver::new(Quake3Settings {
        map,
        bots: BOTS,
        ..Quake3Settings::default()
    });
    let (mut totals, mut causes) = (Measurements::default(), String::new());
    let add = |interval: Interval| {
        (interval.profiles.values().chain(&interval.server)).for_each(|it| totals.merge(it));
        causes.extend(interval.causes.into_values());
    };
    let server = |_| ScriptedServer::new(script.clone());
    run_virtual(&plan, &driver, &AtomicBool::new(false), add, server, BOTS).unwrap();
    let run = PlayedRun { totals, causes };
    let fates = ["shots_answered", "shots_lost", "shots_in_flight"].map(|it| run.count(it));
    assert_eq!(run.count("shots_fired"), fates.iter().sum::<u64>());
    run
}

impl PlayedRun {
    fn count(&self, counter: &str) -> u64 {
        self.totals.counter(counter)
    }

    #[track_caller]
    fn assert_clean(&self, least_confirmed: u64) {
        let counters = &self.totals.counters;
        let faults = [
            "bots_ignored",
            "disconnects",
            "shots_denied.mismatch",
            "shots_denied.not_fired",
            "shots_unseen_hit",
            "unanswered",
        ];
        for fault in faults {
            assert_eq!(self.totals.total(fault), 0, "{fault}: {counters:#?}");
        }
        assert_eq!(self.count("bots_joined"), u64::from(BOTS));
        assert!(
            self.count("shots_confirmed") >= least_confirmed,
            "{counters:#?}"
        );
    }
}

fn scripted(change: impl FnOnce(&mut ServerScript)) -> ServerScript {
    let mut script = ServerScript::default();
    change(&mut script);
    script
}

#[test]
fn a_right_rewind_has_no_mismatch_on_any_link() {
    for profile in [
        "lan",
        FAR,
        "rtt=90ms,jitter=20ms,loss=10%,reorder=3%,duplicate=2%",
    ] {
        play(&ServerScript::default(), profile, 120).assert_clean(150);
    }
}

#[test]
fn latencies_are_the_round_trip_and_the_wait_for_a_frame() {
    let run = play(&ServerScript::default(), "rtt=140ms", 30);
    for (metric, least, most) in [
        ("input_latency", 139.0, 191.0),
        ("shot_latency", 139.0, 191.0),
        ("snapshot_gap", 49.0, 51.0),
    ] {
        let samples = run.totals.metric(metric).unwrap();
        for percentile in [1.0, 99.0] {
            let ms = samples.percentile(percentile).unwrap() / 1e6;
            assert!((least..most).contains(&ms), "{metric}: {ms}");
        }
    }
    assert_eq!(run.count("goodbyes"), u64::from(BOTS));
}

#[test]
fn a_missing_rewind_mismatches_unless_walls_might_explain_it() {
    let script = scripted(|it| it.rewinds = false);
    let denials = |run: &PlayedRun| {
        ["mismatch", "unverified"].map(|it| run.count(&format!("shots_denied.{it}")) > 20)
    };
    assert_eq!(denials(&play(&script, FAR, 60)), [true, false]);
    assert_eq!(denials(&play_on(None, &script, FAR, 60)), [false, true]);
    let other = room().map(|(_, map)| ("yard".into(), map));
    let run = play_on(other, &script, FAR, 60);
    assert_eq!(denials(&run), [false, true]);
    assert!(run.causes.contains(r#"plays "room", not "yard""#));
}

#[test]
fn deaths_are_counted_and_make_shots_stale() {
    let run = play(&scripted(|it| it.is_lethal = true), FAR, 300);
    run.assert_clean(200);
    assert!(run.count("shots_denied.stale") > 0);
    assert!(run.count("shots_denied.shooter_dead") > 0);
    assert!(run.count("deaths").abs_diff(run.count("kills")) <= 2);
}

#[test]
fn bots_play_on_after_a_restart_and_a_change_of_map() {
    let events = [
        (6, ScriptedEvent::Restart),
        (9, ScriptedEvent::MapChange),
        (15, ScriptedEvent::Restart),
    ];
    let script = scripted(|it| it.events = events.into());
    for profile in ["lan", "rtt=140ms,loss=5%"] {
        // The first 15 s are too short for so many hits.
        let run = play(&script, profile, 70);
        run.assert_clean(100);
        let changes = ["map_restarts", "map_changes", "maps_unknown"].map(|it| run.count(it));
        assert_eq!(changes, [16, 8, 0]);
    }
}

#[test]
fn each_refusal_names_its_cause() {
    let challenge = |text| scripted(|it| it.challenge_answer = text);
    let connect = |text| scripted(|it| it.connect_answer = text);
    let variables = |text| scripted(|it| it.variables = text);
    let command = |text| scripted(|it| it.events = [(3, ScriptedEvent::Command(text))].into());
    #[rustfmt::skip]
    let cases = [
        (connect("print\nServer is full.\n"), "server_full", "raise `sv_maxclients`"),
        (connect("print\nInvalid password\n"), "password", "set `driver.password`"),
        (connect("print\n\x1b[2JBanned\n"), "refused", r#""\u{1b}[2JBanned""#),
        (challenge("challengeResponse 5 NUMBER 68"), "wrong_version", r#"protocol "68""#),
        (challenge("challengeResponse 5"), "wrong_version", "an older protocol"),
        (challenge("hello"), "not_quake3", "hello"),
        (variables(r"\sv_pure\1"), "pure_server", "+set sv_pure 0"),
        (variables(r"\g_gametype\4"), "game_type", "free for all"),
        (command("disconnect \"was kicked\""), "kicked", "was kicked"),
        (command("disconnect \"Server quit\""), "shutdown", "Server quit"),
    ];
    for (script, reason, cause) in cases {
        let run = play(&script, "lan", 5);
        let disconnects = run.count(&format!("disconnects.{reason}"));
        assert_eq!(disconnects, u64::from(BOTS), "{:#?}", run.totals.counters);
        assert!(run.causes.contains(cause), "{}", run.causes);
    }
}

#[test]
fn a_refused_bot_frees_its_slot() {
    let run = play(&scripted(|it| it.variables = r"\sv_pure\1"), "rtt=140ms", 5);
    assert_eq!(run.count("goodbyes"), u64::from(BOTS));
}

#[test]
fn a_server_that_runs_no_commands_is_blamed() {
    let script = scripted(|it| it.events = [(5, ScriptedEvent::IgnoreCommands)].into());
    let run = play(&script, FAR, 10);
    assert_eq!(run.count("bots_ignored"), u64::from(BOTS));
    assert!(run.causes.contains("ran none of a bot's commands"));
}

#[test]
fn damaged_packets_are_counted_and_so_is_every_shot() {
    let run = play(&scripted(|it| it.damage = 0.02), FAR, 60);
    assert!(run.count("datagrams_discarded.malformed") > 10);
    assert!(run.count("shots_fired") > 0);
}

//! `[driver.shooter]` on the forms that snapshots and verdicts take.

use lagswarm_bots::driver::Transport;

use super::*;

const TABLE: &str = r#"
[shooter]
me = "{{bot}}"
time = "/t"
players = "/players"
id = "/id"
position = "/pos"
hitbox = { half = [0.5, 1, 0.5] }
interpolation = "100ms"
rate = 2
text = '{"n":{{seq}},"from":{{shot.origin}},"x":{{shot.dir.x}},"yaw":{{shot.yaw}},"at":{{shot.target}},"seen":{{shot.view_time}},"now":{{shot.time}}}'
reply = "/n"
victim = "/victim"
"#;
const PLAYERS: &str = r#"[{"id":7,"pos":[0.1,1,0]},{"id":8,"pos":[10,1,0]}]"#;
const UNIX_MS: f64 = 1_800_000_000_000.25;

/// Sends a snapshot every 50 ms, in the form that `wrap` gives it, until the bot has fired `shots`.
fn fire(harness: &mut Harness, players: &str, wrap: fn(String) -> String, shots: usize) {
    harness.host.sent.clear();
    for _ in 0..400 {
        let time = UNIX_MS + (harness.now - Time::ZERO).as_millis() as f64;
        harness.receive(&wrap(format!(r#"{{"t":{time},"players":{players}}}"#)));
        harness.wait(50);
        if harness.host.sent.len() == shots {
            return;
        }
    }
    panic!("it holds fire at {players}");
}

#[test]
fn every_form_of_players_gives_the_same_shot() {
    let first_shot = |edit: (&str, &str), players| {
        let mut harness = Harness::open(&TABLE.replace(edit.0, edit.1));
        fire(&mut harness, players, |json| json, 1);
        harness.next()
    };
    let shot = first_shot(("", ""), PLAYERS);
    assert_eq!(shot["from"].to_string(), "[0.1,1.0,0.0]");
    assert_eq!(shot["at"], 8);
    let [x, yaw, seen, now] = ["x", "yaw", "seen", "now"].map(|key| shot[key].as_f64().unwrap());
    assert!(x > 0.99 && (yaw - std::f64::consts::FRAC_PI_2).abs() < 0.1);
    assert!((900.0..1500.0).contains(&(seen - UNIX_MS)) && seen.fract() != 0.0);
    assert_eq!(now - seen, 100.0);
    for (edit, players) in [
        (
            ("", ""),
            r#"[null,{"id":"8","pos":[10,1,0]},{"id":7.0,"pos":["0.1",1,0]}]"#,
        ),
        (
            ("", ""),
            r#"{"7":{"pos":{"x":0.1,"y":1,"z":0}},"8":{"pos":{"X":10,"Y":1,"Z":0}}}"#,
        ),
        (
            ("", ""),
            r#""{\"7\":{\"pos\":[0.1,1,0]},\"8\":{\"pos\":[10,1,0]}}""#,
        ),
        (
            ("\"/pos\"", "['/0','/1','/2']"),
            r#"{"7":[0.1,1,0],"8":[10,1,0]}"#,
        ),
        (
            ("\"/players\"", "'$.players[?@.hp > 0]'"),
            r#"[{"id":7,"hp":1,"pos":[0.1,1,0]},{"id":8,"hp":1,"pos":[10,1,0]},{"id":9,"hp":0,"pos":[5,1,0]}]"#,
        ),
    ] {
        assert_eq!(first_shot(edit, players), shot, "{players}");
    }
}

#[test]
fn an_acknowledgement_can_be_the_verdict() {
    let table = TABLE
        .replace("= \"/t\"", "= \"/1/t\"")
        .replace("\"/players\"", "\"/1/players\"")
        .replace("'{", "'[\"fire\",{")
        .replace("}'", "}]'")
        .replace("reply = \"/n\"", "ack = true")
        .replace("\"/victim\"", "\"/0\"");
    let mut harness = Harness::open(&format!("framing = 'socket.io'\n{table}"));
    harness.receive("40{}");
    fire(
        &mut harness,
        PLAYERS,
        |json| format!("42[\"s\",{json}]"),
        20,
    );
    assert!(harness.host.sent[0].starts_with(b"421[\"fire\""));
    (1..=20).for_each(|seq| harness.receive(&format!("43{seq}[8]")));
    let measured = harness.finish();
    assert_eq!(measured.counter("shots_answered"), 20);
    assert!(measured.counter("shots_confirmed") > 10);
    assert_eq!(measured.counter("shots_denied.mismatch"), 0);
}

#[test]
fn a_jsonpath_pairs_verdicts_with_victims_in_order() {
    let table = (TABLE.replace("\"/n\"", "'$[*].n'")).replace("\"/victim\"", "'$[*].victim'");
    let mut harness = Harness::open(&table);
    fire(&mut harness, PLAYERS, |json| json, 2);
    harness.receive(r#"[{"n":2,"victim":null},{"n":1,"victim":99}]"#);
    let measured = harness.finish();
    assert_eq!(measured.counter("shots_answered"), 2);
    assert_eq!(measured.counter("victims_unknown"), 1);
}

#[test]
fn a_lost_datagram_is_no_slow_verdict() {
    for (transport, unanswered) in [(Transport::WebSocket, 1), (Transport::Udp, 0)] {
        let mut info = BotInfo::new(BOT, 0, 1, "4g".into(), UNIX_EPOCH);
        info.transport = transport;
        let mut harness = Harness::of(driver(TABLE).unwrap().bot(&info));
        fire(&mut harness, PLAYERS, |json| json, 1);
        harness.call(JsonBot::on_stop);
        harness.wait(4000);
        let measured = harness.finish();
        assert_eq!(measured.counter("shots_lost"), 1);
        assert_eq!(measured.counter("unanswered.shot_latency"), unanswered);
    }
}

#[test]
fn the_server_is_not_blamed_for_shots_that_the_swarm_held_back() {
    for (late_ms, unchecked) in [(50, 0), (500, 10)] {
        let mut harness = Harness::open(TABLE);
        fire(&mut harness, PLAYERS, |json| json, 10);
        let due = harness.now;
        harness.now += Duration::from_millis(late_ms);
        let mut late = Context::new(harness.now, due, &mut harness.host);
        harness.bot.on_wake(&mut late);
        (1..=10).for_each(|seq| harness.receive(&format!(r#"{{"n":{seq}}}"#)));
        let measured = harness.finish();
        assert_eq!(measured.counter("shots_answered"), 10);
        assert_eq!(measured.counter("shots_unchecked"), unchecked);
        let mismatches = measured.counter("shots_denied.mismatch");
        assert_eq!(mismatches == 0, unchecked > 0);
    }
}

//! The public hit audit from end to end, on virtual time, against rewinds with known errors.

mod capsule_server;
mod driver;
mod mapped;
mod server;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lagswarm::audit::AuditSettings;
use lagswarm::{Driver, Transport};
use lagswarm_bots::engine::{self, Plan, run_virtual};
use lagswarm_link::Profile;
use lagswarm_net::ServerCore;
use lagswarm_report::{ProfileInfo, Report, RunComparison, RunEnd, RunInfo, RunWriter};

use driver::SphereShooters;
use server::{Game, INTERPOLATION_MS, ShotTimes, SphereServer};

const NEAR: &str = "rtt=20ms,jitter=2ms";
const MIDDLE: &str = "rtt=160ms,jitter=10ms";
const FAR: &str = "rtt=400ms,jitter=10ms";

type Rewind = fn(&ShotTimes) -> Option<f64>;

const CORRECT: Rewind = |shot| Some(shot.seen_ms);
const NO_INTERPOLATION: Rewind = |shot| Some(shot.now_ms - shot.round_trip_ms);

/// About 160 shots for each profile.
struct AuditRun {
    game: Game,
    profiles: &'static [&'static str],
    transport: Transport,
    is_bare: bool,
    seconds: u64,
    thresholds: &'static [&'static str],
}

impl AuditRun {
    fn new(rewind: Rewind, profiles: &'static [&'static str]) -> Self {
        let game = Game {
            rewind,
            speed: 4.0,
            snapshot_us: 50_000,
            is_lossy: false,
        };
        Self {
            game,
            profiles,
            transport: Transport::WebSocket,
            is_bare: false,
            seconds: 16,
            thresholds: &["shots_lost == 0"],
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn play(&self) -> Report {
        let driver = SphereShooters {
            settings: AuditSettings::new(
                &["rifle"],
                Duration::from_millis(INTERPOLATION_MS as u64),
            ),
            is_bare: self.is_bare,
        };
        self.play_with(&driver, || SphereServer::new(self.game))
    }

    fn play_with<S: ServerCore>(
        &self,
        driver: &impl Driver,
        server: impl Fn() -> S + Sync,
    ) -> Report {
        let bots = 6 * self.profiles.len() as u32;
        let mut plan = Plan::new(bots, Duration::ZERO, Duration::from_secs(self.seconds));
        plan.transport = self.transport;
        let profiles = self.profiles.iter().map(|it| Profile::parse(it).unwrap());
        plan.profiles = lagswarm_link::mix(profiles.collect()).unwrap();
        for (index, profile) in plan.profiles.iter_mut().enumerate() {
            profile.name = format!("net{index}");
        }
        let describe = |profile: &Profile| ProfileInfo {
            name: profile.name.clone(),
            description: String::new(),
        };
        let info = RunInfo {
            is_virtual: true,
            is_udp: self.transport == Transport::Udp,
            bots,
            profiles: plan.profiles.iter().map(describe).collect(),
            metrics: [engine::metrics(), driver.metrics()].concat(),
            counters: [engine::counters(), driver.counters()].concat(),
            thresholds: self.thresholds.iter().map(|&it| it.into()).collect(),
            ..RunInfo::default()
        };
        let folder = tempfile::tempdir().unwrap();
        let mut writer = RunWriter::create(&folder.path().join("run"), info).unwrap();
        let (stop, store) = (AtomicBool::new(false), |it| _ = writer.append(&it));
        run_virtual(&plan, driver, &stop, store, |_| server(), bots).unwrap();
        writer.finish(RunEnd::Completed)
    }
}

#[track_caller]
fn assert_offset(report: &Report, scope: &str, expected_ms: f64, within_ms: f64) {
    let found = report.value(&format!("rewind_offset_ms{scope}"));
    let is_near = found.is_some_and(|ms| (ms - expected_ms).abs() <= within_ms);
    assert!(
        is_near,
        "{found:?} is not {expected_ms}: {:?}",
        report.findings()
    );
}

/// The run's only finding has each of `parts` in its text.
#[track_caller]
fn assert_finding(report: &Report, parts: &[&str]) {
    let findings = report.findings();
    let says_all = findings.len() == 1 && parts.iter().all(|it| findings[0].text.contains(it));
    assert!(says_all, "{parts:?}: {findings:#?}");
}

#[test]
fn a_correct_server_has_no_offset_no_mismatch_and_no_finding() {
    for is_bare in [false, true] {
        let run = AuditRun::new(CORRECT, &[NEAR, MIDDLE, FAR]);
        let report = run.with(|run| run.is_bare = is_bare).play();
        assert_eq!(report.findings(), []);
        assert_offset(&report, "", 0.0, 2.0);
        assert!(report.value("weapon.rifle.shots_confirmed") > Some(200.0));
        for never in ["shots_denied", "shots_unseen_hit", "shots_lost"] {
            assert_eq!(report.value(never), Some(0.0));
        }
    }
}

#[test]
fn the_screen_is_where_a_server_that_measures_the_round_trip_expects_it() {
    let by_round_trip: Rewind = |shot| Some(shot.now_ms - shot.round_trip_ms - INTERPOLATION_MS);
    let run = AuditRun::new(by_round_trip, &[NEAR, MIDDLE]);
    let report = run
        .with(|run| (run.game.is_lossy, run.seconds) = (true, 60))
        .play();
    assert_offset(&report, "{profile=net0}", 0.0, 4.0);
    assert_offset(&report, "{profile=net1}", 0.0, 6.0);
}

#[test]
fn planted_errors_are_measured() {
    let planted: [(f64, Rewind); 4] = [
        (30.0, |shot| Some(shot.seen_ms + 30.0)),
        (100.0, |shot| Some(shot.seen_ms + 100.0)),
        (-50.0, |shot| Some(shot.seen_ms - 50.0)),
        (65.0, |shot| Some(shot.seen_ms + 65.0)),
    ];
    for (error_ms, rewind) in planted {
        for (speed, snapshot_us, is_bare) in [(4.0, 50_000, false), (1.0, 33_333, true)] {
            let mut run = AuditRun::new(rewind, &[NEAR, MIDDLE]);
            (run.game.speed, run.game.snapshot_us, run.is_bare) = (speed, snapshot_us, is_bare);
            run.seconds = if speed < 2.0 { 40 } else { 16 };
            let report = run.play();
            assert_offset(&report, "", error_ms, 6.0);
            let way = if error_ms < 0.0 { "earlier" } else { "later" };
            assert_finding(&report, &[way, "on every network"]);
            let names_a_cause = report.findings()[0].text.contains("most likely");
            assert_eq!(names_a_cause, error_ms == 100.0, "{:?}", report.findings());
        }
    }
}

#[test]
fn each_cause_is_named() {
    let short = "most likely the history is too short";
    let causes: [(&str, Option<f64>, Rewind); 8] = [
        (
            "on every network: most likely the rewind leaves out the interpolation delay;",
            Some(100.0),
            NO_INTERPOLATION,
        ),
        (
            "most likely the server does no rewind",
            Some(500.0),
            |shot| Some(shot.now_ms),
        ),
        ("half a round trip too little", Some(200.0), |shot| {
            Some(shot.seen_ms + shot.round_trip_ms / 2.0)
        }),
        ("half a round trip too much", Some(-200.0), |shot| {
            Some(shot.seen_ms - shot.round_trip_ms / 2.0)
        }),
        ("delay and half a round trip", Some(300.0), |shot| {
            Some(shot.now_ms - shot.round_trip_ms / 2.0)
        }),
        (short, Some(300.0), |shot| {
            Some(shot.seen_ms.max(shot.now_ms - 200.0))
        }),
        (short, Some(500.0), |shot| {
            Some(if shot.now_ms - shot.seen_ms > 300.0 {
                shot.now_ms
            } else {
                shot.seen_ms
            })
        }),
        (short, None, |shot| {
            Some(shot.seen_ms).filter(|seen| shot.now_ms - seen < 300.0)
        }),
    ];
    for (cause, far_ms, rewind) in causes {
        let run = AuditRun::new(rewind, &[NEAR, MIDDLE, FAR]);
        let report = run.with(|run| run.seconds = 30).play();
        assert_finding(&report, &[cause]);
        match far_ms {
            Some(ms) => assert_offset(&report, "{profile=net2}", ms, 15.0),
            None => assert_eq!(report.value("rewind_offset_ms{profile=net2}"), None),
        }
    }
}

#[test]
fn a_fast_network_tells_a_short_history_from_half_a_round_trip() {
    // Both are 70 ms off on the slower network.
    let causes: [(&str, Rewind); 2] = [
        ("most likely the history is too short", |shot| {
            Some(shot.seen_ms.max(shot.now_ms - 170.0))
        }),
        ("most likely the server rewinds half a round trip", |shot| {
            Some(shot.seen_ms + shot.round_trip_ms / 2.0)
        }),
    ];
    for (cause, rewind) in causes {
        let run = AuditRun::new(rewind, &["rtt=20ms", "rtt=140ms"]);
        assert_finding(&run.with(|run| run.seconds = 30).play(), &[cause]);
    }
}

#[test]
fn one_network_leaves_the_cause_open() {
    let report = AuditRun::new(NO_INTERPOLATION, &["rtt=2ms"]).play();
    assert_finding(
        &report,
        &["interpolation delay", "no rewind", "cannot tell"],
    );
    assert!(report.findings()[0].advice.contains("second network"));
}

#[test]
fn shots_that_cannot_tell_give_no_number() {
    let wrong = || AuditRun::new(NO_INTERPOLATION, &[MIDDLE]);
    for (run, why) in [
        (wrong().with(|run| run.game.speed = 0.0), "nobody moved"),
        (wrong().with(|run| run.game.speed = 0.15), "too slow"),
        (wrong().with(|run| run.seconds = 3), "too few shots"),
        (wrong().with(|run| run.game.rewind = |_| None), "no shift"),
        (
            wrong().with(|run| run.game.rewind = |shot| Some(shot.now_ms - 2000.0)),
            "no shift",
        ),
    ] {
        let report = run.play();
        let summary: serde_json::Value = serde_json::from_str(&report.summary_json()).unwrap();
        let audit = &summary["hit_audit"];
        assert!(audit["rewind_offset_ms"].is_null(), "{why}: {audit}");
        let note = audit["rewind_offset_note"].as_str().unwrap();
        assert!(note.contains(why), "{why}: {audit}");
        if why == "nobody moved" || report.value("shots_denied") > Some(0.0) {
            assert_finding(&report, &[why]);
        }
    }
}

#[test]
fn thresholds_and_comparisons_take_the_offset() {
    let play = |rewind| {
        let thresholds = &[
            "rewind_offset_ms.abs < 10ms",
            "rewind_offset_ms{profile=net1} > -10",
            "rewind_offset_ms{window=10s} < 10ms",
        ];
        let run = AuditRun::new(rewind, &[NEAR, MIDDLE]);
        run.with(|run| run.thresholds = thresholds).play()
    };
    let (right, early) = (play(CORRECT), play(|shot| Some(shot.seen_ms - 50.0)));
    let passed =
        |report: &Report| -> Vec<_> { report.thresholds().iter().map(|it| it.passed).collect() };
    assert_eq!(passed(&right), [true; 3]);
    assert_eq!(passed(&early), [false, false, true]);
    let fail_on = ["rewind_offset_ms.abs +10ms".into()];
    let comparison = RunComparison::new(right, early, &fail_on).unwrap();
    assert_eq!(comparison.exit_code(), 1);
    assert!(comparison.terminal(false).contains("rewind_offset_ms  "));
}

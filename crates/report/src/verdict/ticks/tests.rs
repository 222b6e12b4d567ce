use lagswarm_metrics::RunPhase;

use crate::testing::{SERVER, Second, assert_has, info, judge, second};
use crate::{FailureSource, Report, RunInfo};

/// A server at 60 Hz whose rooms take ten bots each, and slow down when its threads are full.
#[derive(Clone, Copy)]
struct RoomServer {
    tick_ms: f64,
    threads: f64,
    /// The rooms that tick even when they are empty.
    fixed_rooms: Option<f64>,
    snapshots_per_tick: f64,
    has_snapshot_condition: bool,
}

const ONE_THREAD: RoomServer = RoomServer {
    tick_ms: 5.0,
    threads: 1.0,
    fixed_rooms: None,
    snapshots_per_tick: 1.0,
    has_snapshot_condition: false,
};

impl RoomServer {
    fn with_and_without_condition(self) -> [Self; 2] {
        [true, false].map(|has_snapshot_condition| Self {
            has_snapshot_condition,
            ..self
        })
    }

    /// A second in which the bots go evenly from one number to another.
    fn second(self, index: usize, from: u32, to: u32) -> Second {
        let (mut ticks, mut snapshots, mut bot_seconds) = (0.0, 0.0, 0.0);
        for step in 0..100 {
            let change = (f64::from(to) - f64::from(from)) * (f64::from(step) + 0.5) / 100.0;
            let bots = f64::from(from) + change;
            let rooms = self.fixed_rooms.unwrap_or((bots / 10.0).ceil());
            let rate = (self.threads * 970.0 / self.tick_ms / rooms).min(60.0);
            ticks += rooms * rate / 100.0;
            snapshots += bots * rate * self.snapshots_per_tick / 100.0;
            bot_seconds += bots / 100.0;
        }
        // Everyone in a room is told of each join.
        let joins = u64::from(to.saturating_sub(from));
        let second = second(index as u64)
            .with(|interval| interval.bots = to)
            .count("lan", "bots_started", joins)
            .count("lan", "bots_joined", joins)
            .count("lan", "messages_received", snapshots as u64 + 10 * joins)
            .count(SERVER, "ticks", ticks as u64)
            .sample(SERVER, "tick", self.tick_ms, ticks as u64);
        let gap_ms = 1e3 * bot_seconds / snapshots;
        match self.has_snapshot_condition {
            true => second.sample("lan", "snapshot_gap", gap_ms, snapshots as u64),
            false => second,
        }
    }

    /// A run with these numbers of bots at the ends of its seconds.
    fn run(self, ramp_s: usize, bots: &[u32]) -> Vec<Second> {
        let seconds = bots.iter().enumerate().map(|(index, &to)| {
            let from = index.checked_sub(1).map_or(0, |last| bots[last]);
            let second = self.second(index, from, to);
            match index < ramp_s {
                true => second.during(RunPhase::Ramp),
                false => second,
            }
        });
        seconds.collect()
    }

    /// A ramp of three seconds, and ten seconds at the top.
    fn hold(self, bots: u32) -> Vec<Second> {
        self.run(3, &[&[bots / 3, bots * 2 / 3][..], &[bots; 11]].concat())
    }
}

fn report(seconds: impl IntoIterator<Item = Second>) -> Report {
    judge(info(&["bots_joined > 0"]), seconds)
}

#[track_caller]
fn assert_finding(report: &Report, source: Option<FailureSource>, text: &str) {
    let [finding] = report.findings() else {
        panic!("{:?}", report.findings());
    };
    assert_eq!(finding.source(), source, "{finding:?}");
    assert_has(&finding.text, text);
    assert!(!finding.advice.is_empty());
}

#[track_caller]
fn assert_fails(report: &Report, text: &str) {
    assert_finding(report, Some(FailureSource::Server), text);
}

fn ticking(index: u64, ticks: u64) -> Second {
    second(index)
        .count(SERVER, "ticks", ticks)
        .sample(SERVER, "tick", 1.0, ticks)
}

#[test]
fn rooms_that_share_a_thread_must_hold_their_rate() {
    for server in ONE_THREAD.with_and_without_condition() {
        let ramped = report(server.hold(240));
        assert_fails(
            &ramped,
            "the tick rate is not held in 3–13 s, with 240 bots",
        );
        assert_fails(&ramped, "a bot got 8.1 ");
        // Without a ramp, there is nothing to compare with.
        let sudden = (0..5).map(|index| {
            server
                .second(index, 240, 240)
                .count("lan", "bots_joined", 48)
        });
        assert_fails(&report(sudden), "should tick at 60 Hz");
    }
}

#[test]
fn uneven_records_do_not_hide_a_collapse() {
    let mut seconds = ONE_THREAD.hold(240);
    for (second, ticks) in seconds[3..].iter_mut().zip([90, 270].into_iter().cycle()) {
        *second = second.clone().count(SERVER, "ticks", ticks);
    }
    assert_fails(
        &report(seconds),
        "a bot got 8.1 updates a second, down from",
    );
}

#[test]
fn records_that_miss_their_second_do_not_hide_a_full_thread() {
    let seconds = [0, 388, 0, 194]
        .into_iter()
        .enumerate()
        .map(|(index, ticks)| {
            let second = ONE_THREAD
                .second(index + 1, 240, 240)
                .count(SERVER, "ticks", ticks);
            second.with(|interval| drop(interval.server.take_if(|_| ticks == 0)))
        });
    let ramp = ONE_THREAD
        .second(0, 240, 240)
        .count("lan", "bots_joined", 240);
    let ramp = ramp
        .count("lan", "messages_received", 0)
        .during(RunPhase::Ramp);
    assert_fails(
        &report([ramp].into_iter().chain(seconds)),
        "should tick at 60 Hz",
    );
}

#[test]
fn several_full_threads_show_in_the_snapshots() {
    let server = RoomServer {
        threads: 4.0,
        has_snapshot_condition: true,
        ..ONE_THREAD
    };
    assert_fails(&report(server.hold(600)), "is not held");
}

#[test]
fn an_earlier_step_settles_what_one_run_leaves_in_doubt() {
    let sudden = |bots| {
        (0..5).map(move |index| {
            ONE_THREAD
                .second(index, bots, bots)
                .count("lan", "bots_joined", 1)
        })
    };
    assert_finding(&report(sudden(40)), None, "may not be held");
    let info = RunInfo {
        load_samples: report(sudden(20)).load_sample().into_iter().collect(),
        ..info(&["bots_joined > 0"])
    };
    assert_fails(
        &judge(info, sudden(40)),
        "48.5 updates a second, down from 60 with 20 bots",
    );
}

#[test]
fn each_direct_sign_of_a_lost_rate_fails_the_run() {
    let run = |each: &dyn Fn(u64) -> Second| report((0..6).map(each));
    assert_fails(&run(&|index| ticking(index, 8)), "ticked at 8 Hz of 60");
    let skipping = |index| ticking(index, 600).count(SERVER, "ticks_skipped", 300);
    assert_fails(&run(&skipping), "skipped 50.0% of its ticks");
    let late = |index| ticking(index, 600).sample(SERVER, "tick_late", 108.0, 600);
    assert_fails(&run(&late), "began 108 ms late");
    let starved = |index, link_ms| {
        let second = second(index).count("lan", "snapshots_expected", 200);
        second
            .count("lan", "snapshots_received", 50)
            .sample("lan", "link_delay", link_ms, 10)
    };
    assert_fails(
        &run(&|index| starved(index, 20.0)),
        "the snapshot rate is not held",
    );
    assert_eq!(run(&|index| starved(index, 900.0)).findings(), []);
}

#[test]
fn the_scenario_s_tick_rate_outranks_the_budget() {
    let run = |tick_rate| {
        let info = RunInfo {
            tick_rate: Some(tick_rate),
            ..info(&["bots_joined > 0"])
        };
        judge(info, (0..6).map(|index| ticking(index, 20)))
    };
    assert_eq!(run(20.0).findings(), []);
    assert_fails(&run(30.0), "20 Hz of 30");
}

#[test]
fn rooms_that_just_filled_their_thread_are_no_fixed_set() {
    // Four rooms fit, with no time to spare, so eight tick as often in all.
    let server = RoomServer {
        tick_ms: 4.0,
        ..ONE_THREAD
    };
    let earlier = [20, 40].map(|bots| report(server.hold(bots)).load_sample().unwrap());
    let info = RunInfo {
        load_samples: earlier.into(),
        ..info(&["bots_joined > 0"])
    };
    assert_fails(
        &judge(info, server.run(1, &[80; 6])),
        "tick rate is not held",
    );
}

#[test]
fn a_budget_that_is_a_part_of_the_period_only_warns() {
    let slow = report((0..6).map(|index| ticking(index, 30)));
    assert_finding(&slow, None, "may not be held");
}

#[test]
fn one_busy_room_that_opens_with_the_first_bot_holds_its_rate() {
    let seconds = (0..13).map(|index| {
        let ticks = if index == 0 { 55 } else { 60 };
        let phase = if index < 3 {
            RunPhase::Ramp
        } else {
            RunPhase::Measured
        };
        (second(index).during(phase))
            .with(|interval| interval.bots = 10 * (index as u32 + 1).min(3))
            .count(SERVER, "ticks", ticks)
            .sample(SERVER, "tick", 14.0, ticks)
    });
    assert_eq!(report(seconds).findings(), []);
}

#[test]
fn a_rate_lost_while_the_swarm_was_late_is_not_the_server_s() {
    let mut seconds = ONE_THREAD.hold(240);
    for second in &mut seconds[3..] {
        *second = second.clone().sample("lan", "generator_lag", 90.0, 100);
    }
    let late = report(seconds);
    let sources: Vec<_> = late.reasons().iter().map(|it| it.source()).collect();
    assert_eq!(sources, [Some(FailureSource::Swarm)]);
}

#[test]
fn a_healthy_server_never_fails_whatever_its_threads_and_load() {
    let shapes: [&[u32]; 4] = [
        &[2, 4, 6, 6, 6, 6, 6, 6, 6, 6],
        &[0, 0, 6, 6, 6, 6, 6, 6, 6, 6],
        &[2, 4, 6, 6, 6, 6, 5, 4, 3, 2, 1, 1, 1, 1, 1, 1],
        &[1, 1, 1, 1, 1, 1, 1, 6, 6, 6, 6, 6, 6, 1, 1, 1],
    ];
    for (shape, scale) in shapes
        .iter()
        .flat_map(|shape| (1..40).map(move |scale| (shape, scale)))
    {
        let bots: Vec<_> = shape.iter().map(|bots| bots * scale).collect();
        for (tick_ms, fixed_rooms) in [(0.5, None), (2.0, None), (5.0, None), (2.0, Some(8.0))] {
            for snapshots_per_tick in [1.0, 1.0 / 3.0, 1.0 / 6.0] {
                let server = RoomServer {
                    tick_ms,
                    threads: 64.0,
                    fixed_rooms,
                    snapshots_per_tick,
                    ..ONE_THREAD
                };
                for server in server.with_and_without_condition() {
                    let report = report(server.run(3, &bots));
                    assert_eq!(
                        report.reasons(),
                        [],
                        "{bots:?} {tick_ms} {snapshots_per_tick}"
                    );
                }
            }
        }
    }
}

#[test]
fn stalls_lobbies_and_uneven_records_are_no_lost_rate() {
    for ticks in [
        &[60, 60, 30, 0, 30, 60][..],
        &[40, 40],
        &[0, 0, 0, 0, 0, 0, 30, 60, 60, 30, 0, 0, 30, 60],
        &[60, 120, 0, 120, 0, 60],
        &[57, 56, 57, 56, 57, 56],
    ] {
        let seconds = ticks
            .iter()
            .zip(0..)
            .map(|(&ticks, index)| ticking(index, ticks));
        assert_eq!(report(seconds).findings(), [], "{ticks:?}");
    }
    let every_other = (0..12).map(|index| match index % 2 {
        0 => second(index),
        _ => ticking(index, 120),
    });
    assert_eq!(report(every_other).findings(), []);
    let warm_up = (0..20).map(|index| ticking(index, if index < 8 { 10 } else { 60 }));
    assert_finding(&report(warm_up), None, "may not be held in 1–8 s");
}

#[test]
fn snapshots_that_grow_rare_while_ticks_keep_up_only_warn() {
    let busy = RoomServer {
        threads: 8.0,
        has_snapshot_condition: true,
        ..ONE_THREAD
    };
    let calm = RoomServer {
        snapshots_per_tick: 0.1,
        ..busy
    };
    let seconds = [&busy.hold(240)[..3], &calm.hold(240)[3..]].concat();
    assert_finding(&report(seconds), None, "6 snapshots a second, down from 60");
}

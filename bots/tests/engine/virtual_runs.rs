//! The schedule, the lifetime cycle and the bookkeeping, on virtual time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lagswarm_bots::driver::{ShotSample, Time};
use lagswarm_bots::engine::{
    Churn, EngineError, LoadStage, Plan, PlanShard, Storm, VIRTUAL_EPOCH, run_virtual,
};
use lagswarm_link as link;
use lagswarm_metrics::DisconnectReason;
use lagswarm_metrics::{Interval, Measurements, MetricsRecorder, RunPhase};
use lagswarm_net::{ConnectionId, Outbox, ServerCore};

use crate::pinger::Pingers;
use crate::results::{Results, ms, plan};

/// Echoes, except as told. Times are milliseconds of the run.
#[derive(Default)]
struct Echo {
    /// What comes in this stretch is answered at its end.
    stall: Range<u64>,
    /// Who speaks in this stretch is thrown out.
    restart: Range<u64>,
    /// Who has said nothing for this long is thrown out, for this reason.
    idle: Option<(Duration, DisconnectReason)>,
    heard: BTreeMap<ConnectionId, Time>,
    held: Vec<(ConnectionId, Vec<u8>)>,
    recorder: MetricsRecorder,
}

impl Echo {
    fn impatient() -> Self {
        Self {
            idle: Some((ms(1500), DisconnectReason::Idle)),
            ..Self::default()
        }
    }

    fn stalling(stall: Range<u64>) -> Self {
        Self {
            stall,
            ..Self::default()
        }
    }
}

impl ServerCore for Echo {
    fn handle_message(
        &mut self,
        now: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        let millis = (now - VIRTUAL_EPOCH).as_micros() / 1000;
        self.recorder.record("tick", ms(1));
        self.recorder.record("rewind", ms(1));
        if let (Some(last), Some((limit, reason))) = (self.heard.insert(connection, now), self.idle)
            && now - last > limit
        {
            return Err(reason);
        } else if self.restart.contains(&millis) {
            return Err(DisconnectReason::Shutdown);
        } else if self.stall.contains(&millis) {
            self.held.push((connection, bytes.into()));
        } else {
            outbox.send(connection, &[&bytes[..3], &bytes[3..]]);
        }
        Ok(())
    }

    fn handle_disconnect(&mut self, connection: ConnectionId) {
        self.heard.remove(&connection);
        self.held.retain(|held| held.0 != connection);
    }

    fn next_deadline(&self) -> Option<Time> {
        (!self.held.is_empty()).then(|| Time::ZERO + VIRTUAL_EPOCH + ms(self.stall.end))
    }

    fn handle_deadline(&mut self, _: Time, outbox: &mut dyn Outbox) {
        for (connection, bytes) in self.held.drain(..) {
            outbox.send(connection, &[&bytes]);
        }
    }

    fn take_measurements(&mut self) -> Measurements {
        self.recorder.take()
    }
}

fn run_with(plan: &Plan, driver: &Pingers, server: fn() -> Echo) -> Results {
    let mut intervals = Vec::new();
    let keep = |interval| {
        intervals.push(Interval {
            swarm_process: None,
            ..interval
        })
    };
    let ended = run_virtual(plan, driver, &AtomicBool::new(false), keep, |_| server(), 8);
    Results::new(ended, intervals)
}

fn run(plan: &Plan) -> Results {
    let results = run_with(plan, &Pingers::default(), Echo::default);
    assert_eq!(results.failures(), [""; 0]);
    results
}

#[test]
fn every_input_is_sent_and_answered_one_round_trip_later() {
    let results = run(&plan(20, 2000, "rtt=120ms"));
    let names = [
        "bots_started",
        "bots_joined",
        "inputs_sent",
        "messages_received",
        "bytes_sent",
        "ended.Finished",
    ];
    assert_eq!(results.counters(names), [20, 20, 800, 800, 6400, 20]);
    for metric in ["rtt", "link_delay", "join_time"] {
        assert!(
            [0.0, 1.0]
                .iter()
                .all(|&quantile| (results.millis(metric, quantile) - 120.0).abs() < 0.1)
        );
    }
    assert_eq!(results.millis("generator_lag", 1.0), 0.0);
    assert_eq!(results.end(), ms(1950 + 120));
    let drain = results.intervals[2].server.as_ref().unwrap();
    assert_eq!(drain.metrics.keys().collect::<Vec<_>>(), ["rewind"]);
}

#[test]
fn no_preset_loses_a_bot_or_fails_a_run() {
    let mut plan = Plan::new(110, ms(1000), ms(60_000));
    plan.profiles = link::presets()
        .iter()
        .filter_map(|preset| link::preset(preset.name))
        .collect();
    let results = run(&plan);
    assert_eq!(
        results.counters(["bots_joined", "inputs_lost", "unanswered"]),
        [110, 0, 0]
    );
    assert!(results.total.counter("link_retransmissions") > 100);
}

#[test]
fn intervals_follow_the_ramp_and_the_stages() {
    let mut plan = plan(10, 0, "rtt=2ms");
    plan.ramp = ms(2000);
    let stage = |millis, bots, ramp| LoadStage {
        duration: ms(millis),
        bots,
        ramp: ms(ramp),
    };
    plan.stages = vec![
        stage(1400, 10, 0),
        stage(600, 40, 0),
        stage(3000, 10, 3000),
        stage(1000, 20, 500),
    ];
    let results = run(&plan);
    let outline = |at: &Interval| (at.end.as_micros() / 1000, at.phase, at.stage, at.bots);
    let expected = [
        (1000, RunPhase::Ramp, 0, 5),
        (2000, RunPhase::Ramp, 0, 10),
        (3400, RunPhase::Measured, 0, 10),
        (4000, RunPhase::Measured, 1, 40),
        // The tenth leaves on the boundary itself.
        (5000, RunPhase::Measured, 2, 31),
        (6000, RunPhase::Measured, 2, 21),
        (7000, RunPhase::Measured, 2, 11),
        (8000, RunPhase::Measured, 3, 20),
        (8000, RunPhase::Drain, 3, 0),
    ];
    assert_eq!(
        results.intervals.iter().map(outline).collect::<Vec<_>>(),
        expected
    );
    assert_eq!(
        results.counters(["bots_joined", "rejoins", "unanswered"]),
        [40, 10, 0]
    );
}

#[test]
fn churn_turns_bots_over_at_its_rate_and_loses_nothing() {
    let mut plan = plan(100, 50_000, "rtt=40ms");
    plan.churn = Some(Churn {
        session: ms(4000),
        pause: ms(1000),
    });
    let results = run(&plan);
    let [joined, rejoins, unanswered] = results.counters(["bots_joined", "rejoins", "unanswered"]);
    assert_eq!((joined, unanswered), (100, 0));
    assert!((900..1060).contains(&rejoins), "{rejoins}");
}

#[test]
fn a_storm_cuts_its_share_and_all_come_back() {
    let mut plan = plan(200, 5000, "rtt=40ms");
    plan.storms = vec![Storm {
        at: ms(1999),
        share: 0.25,
        over: ms(1500),
    }];
    let results = run(&plan);
    let [cuts, rejoins, lost] = results.counters(["storm_cuts", "rejoins", "ended.Lost"]);
    assert!(
        (48..=52).contains(&cuts) && rejoins == cuts && lost == cuts,
        "{cuts} {rejoins} {lost}"
    );
    let bots: Vec<_> = results
        .intervals
        .iter()
        .map(|at| u64::from(at.bots))
        .collect();
    assert_eq!((bots[0], bots[1], bots[3]), (200, 200 - cuts, 200));
    assert!((170..195).contains(&bots[2]), "{bots:?}");
}

#[test]
fn the_seed_decides_everything_and_the_threads_nothing() {
    let intervals = |seed, workers| {
        let mut plan = Plan {
            seed,
            workers,
            ..Plan::new(60, ms(1000), ms(5000))
        };
        plan.churn = Some(Churn {
            session: ms(2000),
            pause: ms(100),
        });
        let server = || Echo {
            restart: 3000..3100,
            ..Echo::default()
        };
        run_with(&plan, &Pingers::default(), server).intervals
    };
    assert!(intervals(1, 1) == intervals(1, 3));
    assert!(intervals(1, 1) != intervals(2, 1));
}

#[test]
fn shards_measure_together_what_one_process_would() {
    let mut plan = Plan::new(50, ms(0), ms(3000));
    let whole = run(&plan).total;
    let mut together = Measurements::default();
    for index in 0..4 {
        plan.shard = PlanShard { index, count: 4 };
        together.merge(&run(&plan).total);
    }
    assert!(together == whole);
}

#[test]
fn a_stall_shows_in_every_input_that_fell_due_in_it() {
    let results = run_with(&plan(1, 4000, "rtt=20ms"), &Pingers::default(), || {
        Echo::stalling(1000..3000)
    });
    let late = results.total.metrics["rtt"]
        .pairs()
        .iter()
        .filter(|pair| pair.0 > 21_000_000);
    let late: Vec<_> = late
        .map(|&(nanos, count)| ((nanos + 5_000_000) / 10_000_000 * 10, count))
        .collect();
    assert_eq!(
        late,
        (1..=40).map(|step| (10 + 50 * step, 1)).collect::<Vec<_>>()
    );
    assert_eq!(
        (
            results.failures().len(),
            results.millis("generator_lag", 1.0)
        ),
        (0, 0.0)
    );
}

#[test]
fn a_long_silence_is_counted_once_and_the_bots_stay() {
    let results = run_with(&plan(4, 20_000, "lan"), &Pingers::default(), || {
        Echo::stalling(1000..15_000)
    });
    assert_eq!(
        results.counters(["bots_ignored", "bots_dropped", "unanswered"]),
        [4, 0, 0]
    );
    assert!(
        results
            .cause("bots_ignored")
            .contains("sent nothing for 5s")
    );
}

#[test]
fn a_server_that_falls_silent_at_the_end_is_counted_after_a_bounded_drain() {
    let results = run_with(&plan(4, 3000, "rtt=0ms"), &Pingers::default(), || {
        Echo::stalling(2900..99_000)
    });
    assert_eq!(results.counters(["bots_ignored", "unanswered"]), [4, 8]);
    assert_eq!(results.end(), ms(5000));
}

#[test]
fn bots_that_are_never_let_in_are_counted_once_however_often_they_try() {
    let results = run_with(&plan(4, 40_000, "lan"), &Pingers::default(), || {
        Echo::stalling(0..99_000)
    });
    assert_eq!(results.counters(["bots_joined", "bots_ignored"]), [0, 4]);
    assert!(
        results
            .cause("bots_ignored")
            .contains("had not let a bot in")
    );
}

#[test]
fn an_outage_of_the_link_is_not_held_against_the_server() {
    let results = run(&plan(30, 30_000, "rtt=20ms,outage=12s,outage_every=15s"));
    assert_eq!(results.counters(["bots_joined", "unanswered"]), [30, 0]);
}

#[test]
fn a_server_that_gives_up_on_a_bot_in_an_outage_is_not_blamed() {
    let plan = plan(8, 20_000, "rtt=20ms,outage=3s,outage_every=7s");
    let results = run_with(&plan, &Pingers::default(), Echo::impatient);
    assert_eq!(results.failures(), ["local_failures.link_outage"]);
    let cause = results.cause("local_failures.link_outage");
    assert!(cause.starts_with("the emulated link carried nothing for 3s, and then: the server"));
}

#[test]
fn a_crash_during_an_outage_is_the_server_s_fault() {
    // Either some bots are outside an outage, or all are inside one and then try again.
    for (outage, reconnect) in [("3s", None), ("9.99s", Some(ms(1000)))] {
        let mut plan = plan(8, 6000, &format!("outage={outage},outage_every=10s"));
        (plan.faults.server_crash, plan.reconnect) = (Some(at(1500)), reconnect);
        let never_joined = (0..4).map(|seed| {
            plan.seed = seed;
            let results = run_with(&plan, &Pingers::default(), Echo::default);
            let [dropped, ignored, reset, local] = results.counters([
                "bots_dropped",
                "bots_ignored",
                "disconnects.reset",
                "local_failures.link_outage",
            ]);
            assert_eq!((dropped + ignored, reset, local), (8, 8, 0), "{outage}");
            ignored
        });
        assert!(never_joined.sum::<u64>() > 0, "no first message was held");
    }
}

#[test]
fn a_gap_in_a_trace_is_waited_out_or_named() {
    let results = |gap_s: u64, seconds: u64| {
        let lines = (gap_s * 1000..(gap_s + 10) * 1000).map(|millis| format!("{millis}\n"));
        let trace: String = lines.collect();
        let mut plan = plan(32, seconds * 1000, "lan");
        let profile = link::Profile::parse_with("up.trace=tunnel", &|_| Ok(trace.clone()));
        plan.profiles = vec![profile.unwrap()];
        run_with(&plan, &Pingers::default(), Echo::default)
    };
    for seconds in [1, 100] {
        let waited = results(78, seconds);
        assert_eq!(waited.failures(), [""; 0]);
        assert_eq!(waited.counters(["bots_joined", "unanswered"]), [32, 0]);
    }
    let named = results(300, 1);
    assert_eq!(named.failures(), ["local_failures.link_outage"]);
    let cause = named.cause("local_failures.link_outage");
    assert!(cause.contains("carried nothing for 5m"), "{cause}");
}

fn at(millis: u64) -> Time {
    Time::ZERO + ms(millis)
}

#[test]
fn a_stall_of_the_swarm_uses_up_no_wait_and_shows_in_each_of_its_intervals() {
    for start in (0..20_000).step_by(730) {
        let mut plan = plan(60, 5000, "geo");
        plan.ramp = ms(15_000);
        plan.faults.swarm_stall = at(start)..at(start + 11_000);
        let results = run(&plan);
        assert_eq!(results.counters(["bots_joined", "unanswered"]), [60, 0]);
        for interval in &results.intervals {
            let lag = interval.profiles["geo"].metrics.get("generator_lag");
            let is_late = lag.and_then(|lag| lag.quantile(1.0)) > Some(10_900_000_000);
            let is_stalled = interval.end > at(start) && interval.start <= at(start + 11_000);
            assert_eq!(is_late, is_stalled, "{start}: {:?}", interval.start);
        }
    }
}

#[test]
fn a_server_that_gives_up_on_a_stalled_swarm_is_not_blamed() {
    let mut plan = plan(8, 6000, "4g");
    plan.faults.swarm_stall = at(1000)..at(3000);
    let results = run_with(&plan, &Pingers::default(), Echo::impatient);
    assert_eq!(results.failures(), ["local_failures.stalled"]);
    let cause = results.cause("local_failures.stalled");
    assert!(cause.starts_with("the swarm stalled for 2s, and then: the server"));
}

#[test]
fn the_peak_counts_sessions_that_no_end_of_an_interval_sees() {
    let peaks = |bots, ramp, workers| {
        let mut plan = plan(bots, 1000, "rtt=10ms");
        (plan.ramp, plan.workers) = (ms(ramp), workers);
        // A bot leaves with its first ping after 100 ms.
        let driver = Pingers {
            joins_on_open: true,
            every: ms(100),
            after_ping: |cx| {
                if cx.due().as_micros() % 1_000_000 >= 100_000 {
                    cx.close();
                }
            },
            ..Pingers::default()
        };
        let first = run_with(&plan, &driver, Echo::default).intervals.remove(0);
        (first.bots, first.peak_bots)
    };
    assert_eq!(peaks(3, 0, 1), (0, 3));
    // Later bots leave within 5 ms, so the three matches have their peaks at different times.
    assert_eq!([1, 3].map(|workers| peaks(24, 720, workers)), [(0, 4); 2]);
}

#[test]
fn dropped_bots_come_back_unless_told_not_to() {
    let mut plan = plan(10, 4000, "rtt=100ms");
    let server = || Echo {
        restart: 1000..1100,
        ..Echo::default()
    };
    let names = ["disconnects.shutdown", "bots_dropped", "rejoins"];
    assert_eq!(
        run_with(&plan, &Pingers::default(), server).counters(names),
        [10, 10, 10]
    );
    plan.reconnect = None;
    assert_eq!(
        run_with(&plan, &Pingers::default(), server).counters(names),
        [10, 10, 0]
    );
}

#[test]
fn the_swarms_own_faults_are_kept_apart() {
    let too_much = Pingers::joining_on_open(100_000);
    let results = run_with(&plan(2, 2000, "bandwidth=64kbit"), &too_much, Echo::default);
    assert_eq!(results.failures(), ["local_failures.link_overflow"]);

    let stuck = Pingers {
        after_ping: |cx| cx.wake_at(Time::ZERO),
        ..Pingers::default()
    };
    assert!(
        run_with(&plan(1, 100, "lan"), &stuck, Echo::default).failures()[0]
            .starts_with("local_failures.")
    );

    let panics = Pingers {
        after_ping: |_| panic!("a bug in the driver"),
        ..Pingers::default()
    };
    assert!(matches!(
        run_with(&plan(20, 100, "lan"), &panics, Echo::default).ended,
        Err(EngineError::Swarm(_))
    ));
}

#[test]
fn explanations_hold_no_secret_and_no_control_character() {
    let mut plan = plan(1, 100, "lan");
    plan.secrets = vec!["hunter".into(), "hunter22".into()];
    let driver = Pingers {
        after_ping: |cx| cx.fail("bad reply", "hunter22 is\u{1b} wrong"),
        ..Pingers::default()
    };
    assert_eq!(
        run_with(&plan, &driver, Echo::default).cause("disconnects.bad_reply"),
        "*** is  wrong"
    );
}

#[test]
fn a_stop_ends_the_run_soon_and_blames_nobody() {
    let (stop, mut intervals) = (AtomicBool::new(false), Vec::new());
    let keep = |interval| {
        stop.store(true, Ordering::Relaxed);
        intervals.push(interval);
    };
    let plan = Plan::new(40, ms(10_000), ms(600_000));
    let ended = run_virtual(
        &plan,
        &Pingers::default(),
        &stop,
        keep,
        |_| Echo::stalling(1000..99_000),
        8,
    );
    let results = Results::new(ended, intervals);
    assert_eq!((results.end(), results.failures().len()), (ms(2500), 0));
    assert!(results.ended.unwrap().stopped);
}

#[test]
fn an_impossible_plan_is_refused_with_the_reason() {
    type Change = fn(&mut Plan);
    let cases: [(Change, &str); 6] = [
        (|plan| plan.bots = 2_000_000, "1 to 1000000 bots"),
        (
            |plan| plan.shard = PlanShard { index: 2, count: 2 },
            "no shard 2/2",
        ),
        (
            |plan| plan.shard = PlanShard { index: 0, count: 9 },
            "too many for 4 bots",
        ),
        (
            |plan| plan.stages[0].ramp = ms(2000),
            "longer than its duration",
        ),
        (|plan| plan.profiles.clear(), "1 to 64 profiles"),
        (|plan| plan.reconnect = Some(ms(0)), "before reconnecting"),
    ];
    for (change, expected) in cases {
        let mut plan = plan(4, 1000, "lan");
        change(&mut plan);
        let message = run_with(&plan, &Pingers::default(), Echo::default)
            .ended
            .unwrap_err()
            .to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn kept_shots_get_their_bot_and_time_and_are_the_same_on_any_number_of_threads() {
    let shooters = Pingers {
        after_ping: |cx| {
            let mut shot = ShotSample::default();
            (shot.denied, shot.weapon) = (Some("stale".into()), "hunter22's rifle".into());
            cx.sample_shot(shot);
        },
        ..Pingers::default()
    };
    let kept = |workers| -> Vec<ShotSample> {
        let mut plan = plan(40, 10_000, "rtt=20ms");
        (plan.workers, plan.secrets) = (workers, vec!["hunter22".into()]);
        let intervals = run_with(&plan, &shooters, Echo::default).intervals;
        for interval in &intervals {
            let seconds = [interval.start, interval.end].map(|it| it.as_micros() as f64 / 1e6);
            let mut times = interval.shots.iter().map(|shot| shot.time_s.unwrap());
            assert!(times.all(|time| (seconds[0]..=seconds[1]).contains(&time)));
        }
        intervals.into_iter().flat_map(|it| it.shots).collect()
    };
    let shots = kept(1);
    // The bots fire 8,000 shots.
    assert!((2001..=3000).contains(&shots.len()), "{}", shots.len());
    assert!(shots.last().unwrap().time_s > Some(9.9));
    assert!((0..40).all(|bot| shots.iter().any(|shot| shot.bot == Some(bot))));
    assert_eq!(shots[0].weapon, "***'s rifle");
    assert!(kept(2) == shots && kept(5) == shots);
}

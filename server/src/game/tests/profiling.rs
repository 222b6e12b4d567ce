//! What the server's metrics count: which shots, and which ticks as late.

use std::time::Duration;

use lagswarm_metrics::{Measurements, Samples};
use lagswarm_shared::pose::HEAD;

use super::*;
use crate::tick_profiler::TickProfiler;

/// Runs some ticks under the profiler.
fn measure(test: &mut TestMatch, ticks: u32) -> Measurements {
    let mut profiler = TickProfiler::default();
    for _ in 0..ticks {
        test.now = test.game.due(0);
        profiler.run_tick(&mut test.game, test.now, &mut test.clients);
    }
    profiler.recorder.take()
}

fn samples(measured: &Measurements, metric: &str) -> u64 {
    measured.metrics.get(metric).map_or(0, Samples::count)
}

#[test]
fn the_hosts_shots_stay_out_of_the_rewind_metrics() {
    let mut test = TestMatch::empty(|settings| settings.host_player = true);
    test.game.players[0].body = PlayerBody::standing_at(Vec3::X * 10.0);
    test.join(Weapon::Rifle, Vec3::new(12.0, 0.0, 5.0));
    let measured = measure(&mut test, 300);
    assert!(measured.counter("kills") > 0, "the host must have fired");
    assert_eq!(samples(&measured, "rewind_depth"), 0);
    assert_eq!(samples(&measured, "rewind"), 0);
    assert_eq!(measured.counter("shots_judged"), 0);
}

#[test]
fn a_slow_connections_shots_are_judged_but_stay_out_of_the_depths() {
    for (round_trip_ticks, rewound) in [(6, 1), (21, 0)] {
        let mut test = TestMatch::duel(Weapon::Rifle, |_| {});
        for _ in 0..6 {
            let input = test.input(SHOOTER, STAND, []);
            test.wait(round_trip_ticks);
            test.send(SHOOTER, input);
        }
        let shot = test.aim(test.seen(HEAD));
        test.send(SHOOTER, shot);
        let measured = measure(&mut test, 1);
        assert_eq!(samples(&measured, "rewind"), 1);
        assert_eq!(samples(&measured, "rewind_depth"), rewound);
        assert_eq!(samples(&measured, "rewind.depth_0_100"), rewound);
        assert_eq!(measured.counter("shots_not_rewound"), 1 - rewound);
    }
}

/// Takes its time over each snapshot, without running.
struct SleepingOutbox(Duration);

impl Outbox for SleepingOutbox {
    fn send(&mut self, _: ConnectionId, _: &[&[u8]]) {
        std::thread::sleep(self.0);
    }
}

/// Runs a match's first tick, which begins `late` and sleeps for `pause`.
fn first_tick(late: Duration, pause: Duration, counts_cpu_time: bool) -> Measurements {
    let mut test = TestMatch::empty(|settings| settings.rules.tick_rate = 20);
    test.join(Weapon::Rifle, Vec3::ZERO);
    let mut profiler = TickProfiler::default();
    profiler.counts_cpu_time = counts_cpu_time;
    profiler.run_tick(&mut test.game, test.now + late, &mut SleepingOutbox(pause));
    profiler.recorder.take()
}

fn tick_counts(measured: &Measurements) -> [u64; 3] {
    ["ticks", "ticks_skipped", "tick_overruns"].map(|name| measured.counter(name))
}

fn longest_ms(measured: &Measurements, metric: &str) -> f64 {
    (measured.metrics[metric].max().unwrap() / 1e6).round()
}

#[test]
fn skipped_ticks_count_as_due_late_and_overrun() {
    let measured = first_tick(Duration::from_millis(250), Duration::ZERO, true);
    assert_eq!(tick_counts(&measured), [6, 5, 5]);
    assert_eq!(samples(&measured, "tick"), 1);
    assert_eq!(samples(&measured, "tick_late"), 6);
    assert_eq!(longest_ms(&measured, "tick_late"), 250.0);
}

#[test]
fn a_short_tick_overruns_if_it_begins_just_before_the_next() {
    let pause = Duration::from_millis(2);
    let measured = first_tick(Duration::from_millis(49), pause, false);
    assert_eq!(tick_counts(&measured), [1, 0, 1]);
}

#[test]
#[cfg_attr(windows, ignore = "Windows counts a thread's time too coarsely")]
fn time_off_the_core_overruns_a_live_tick_but_is_no_cost_on_a_virtual_clock() {
    let pause = Duration::from_millis(200);
    let [live, virtual_clock] = [false, true].map(|cpu| first_tick(Duration::ZERO, pause, cpu));
    assert_eq!(tick_counts(&live), [1, 0, 1]);
    assert_eq!(tick_counts(&virtual_clock), [1, 0, 0]);
    for metric in ["tick", "tick.snapshot"] {
        assert!(longest_ms(&live, metric) >= 200.0);
        assert!(longest_ms(&virtual_clock, metric) < 50.0);
    }
    assert!(virtual_clock.metrics["tick"].max() > Some(0.0));
}

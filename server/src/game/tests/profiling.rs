//! Which shots the server's metrics count.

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

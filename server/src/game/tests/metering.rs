//! Which shots the server's figures count.

use lagswarm_metrics::{Measurements, Samples};
use lagswarm_shared::pose::HEAD;

use super::*;
use crate::meter::Meter;

/// Runs some ticks under the stopwatch.
fn measure(table: &mut Table, ticks: u32) -> Measurements {
    let mut meter = Meter::default();
    for _ in 0..ticks {
        table.now = table.game.due(0);
        meter.run_tick(&mut table.game, table.now, &mut table.clients);
    }
    meter.take()
}

fn samples(measured: &Measurements, metric: &str) -> u64 {
    measured.metrics.get(metric).map_or(0, Samples::count)
}

#[test]
fn the_hosts_shots_stay_out_of_the_rewinds_figures() {
    let mut table = Table::empty(|settings| settings.host_player = true);
    table.game.players[0].body = Body::standing_at(Vec3::X * 10.0);
    table.join(Weapon::Rifle, Vec3::new(12.0, 0.0, 5.0));
    let measured = measure(&mut table, 300);
    assert!(measured.counter("kills") > 0, "the host must have fired");
    assert_eq!(samples(&measured, "rewind_depth"), 0);
    assert_eq!(samples(&measured, "rewind"), 0);
    assert_eq!(measured.counter("shots_judged"), 0);
}

#[test]
fn a_slow_connections_shots_are_judged_but_stay_out_of_the_depths() {
    for (round_trip_ticks, rewound) in [(6, 1), (21, 0)] {
        let mut table = Table::duel(Weapon::Rifle, |_| {});
        for _ in 0..6 {
            let input = table.input(SHOOTER, STAND, []);
            table.wait(round_trip_ticks);
            table.send(SHOOTER, input);
        }
        let shot = table.aim(table.seen(HEAD));
        table.send(SHOOTER, shot);
        let measured = measure(&mut table, 1);
        assert_eq!(samples(&measured, "rewind"), 1);
        assert_eq!(samples(&measured, "rewind_depth"), rewound);
        assert_eq!(samples(&measured, "rewind.depth_0_100"), rewound);
        assert_eq!(measured.counter("shots_not_rewound"), 1 - rewound);
    }
}

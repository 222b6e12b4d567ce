//! Real play with some bytes changed on the way, so that nonsense reaches deep into both ends.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_bots::engine::{Plan, run_virtual};
use lagswarm_bots::shooter::{ShooterSettings, Shooters};
use lagswarm_server::hall::Hall;
use lagswarm_shared::endpoint::{ConnectionId, DisconnectReason, Outbox, ServerCore};
use lagswarm_shared::measure::Measurements;
use lagswarm_shared::settings::Settings;
use lagswarm_shared::time::Time;

/// Damages one message in `odds`; none if that is 0.
struct Damage {
    rng: Rng,
    odds: u32,
}

impl Damage {
    fn apply(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        if self.odds > 0 && self.rng.u32(..self.odds) == 0 {
            // The start of a message holds its structure; the rest is mostly figures.
            let at = self.rng.usize(..bytes.len().min(200));
            match self.rng.u8(..4) {
                0 => drop(bytes.splice(at..=at, [252, 255, 255, 255, 255])),
                1 => drop(bytes.splice(at..=at, [253, 255, 255, 255, 255, 255, 255, 255, 255])),
                _ => bytes[at] = self.rng.u8(..),
            }
        }
        bytes
    }
}

struct Damaging<'a>(&'a mut Damage, &'a mut dyn Outbox);

impl Outbox for Damaging<'_> {
    fn send(&mut self, connection: ConnectionId, parts: &[&[u8]]) {
        self.1.send(connection, &[&self.0.apply(parts.concat())]);
    }
}

struct Faulty {
    hall: Hall,
    up: Damage,
    down: Damage,
}

impl ServerCore for Faulty {
    fn handle_message(
        &mut self,
        now: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        let bytes = self.up.apply(bytes.to_vec());
        self.hall.handle_message(
            now,
            connection,
            &bytes,
            &mut Damaging(&mut self.down, outbox),
        )
    }

    fn handle_disconnect(&mut self, connection: ConnectionId) {
        self.hall.handle_disconnect(connection);
    }

    fn next_deadline(&self) -> Option<Time> {
        self.hall.next_deadline()
    }

    fn handle_deadline(&mut self, now: Time, outbox: &mut dyn Outbox) {
        self.hall
            .handle_deadline(now, &mut Damaging(&mut self.down, outbox));
    }

    fn take_measurements(&mut self) -> Measurements {
        self.hall.take_measurements()
    }
}

#[test]
fn nonsense_ends_only_its_own_connection_and_every_shot_stays_counted() {
    for (up, down) in [(25, 0), (0, 15)] {
        let mut plan = Plan::new(64, Duration::ZERO, Duration::from_secs(60));
        plan.reconnect = Some(Duration::from_millis(50));
        let mut total = Measurements::default();
        let server = |world: u32| {
            let damage = |odds| Damage {
                rng: Rng::with_seed(world.into()),
                odds,
            };
            Faulty {
                hall: Hall::new(Settings::default(), 1, world),
                up: damage(up),
                down: damage(down),
            }
        };
        run_virtual(
            &plan,
            &Shooters::new(ShooterSettings::default()),
            &AtomicBool::new(false),
            |interval| {
                interval
                    .profiles
                    .values()
                    .for_each(|profile| total.merge(profile))
            },
            server,
            32,
        )
        .unwrap();
        let count = |name: &str| total.counter(&format!("shots_{name}"));
        assert!(
            total.counter("disconnects.malformed") > 300,
            "{:#?}",
            total.counters
        );
        assert!(count("confirmed") > 300, "{:#?}", total.counters);
        assert_eq!(
            count("fired"),
            ["answered", "no_claim", "lost", "in_flight"]
                .map(count)
                .iter()
                .sum::<u64>()
        );
    }
}

//! The last phase of a tick: telling each client what it may know.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_net::Outbox;
use lagswarm_shared::codec::encode;
use lagswarm_shared::protocol::{Own, ServerMessage, World};

use super::Match;

#[derive(Clone, Copy, Debug)]
pub(super) struct SentSnapshot {
    pub(super) tick: u64,
    pub(super) at: Time,
}

impl Match {
    /// Sends this tick's snapshots, if it is their turn.
    pub(crate) fn send_snapshots(&mut self, now: Time, outbox: &mut dyn Outbox) {
        let rules = &self.settings.rules;
        let turn = |tick: u64| tick * u64::from(rules.snapshot_rate) / u64::from(rules.tick_rate);
        if self
            .sent
            .back()
            .is_some_and(|last| turn(last.tick) == turn(self.tick))
        {
            return;
        }
        for client in self
            .players
            .iter()
            .filter_map(|player| player.client.as_ref())
        {
            outbox.prefetch(client.connection);
        }
        let forgotten =
            self.ticks.time_of(self.tick) - Duration::from_millis(self.settings.history_ms.into());
        while self
            .sent
            .get(1)
            .is_some_and(|next| self.ticks.time_of(next.tick) < forgotten)
        {
            self.sent.pop_front();
        }
        self.sent.push_back(SentSnapshot {
            tick: self.tick,
            at: now,
        });

        let [own_buffer, world_buffer] = &mut self.encoded;
        let world = encode(
            &World {
                tick: self.tick,
                events: self.events.as_slice().into(),
            },
            world_buffer,
        );
        let most = rules.snapshot_players as usize;
        if self.figures.len() > most {
            self.nearest.survey(&self.figures);
        }
        for player in &mut self.players {
            // A living owner is among its own figures, and is not one of the others.
            let count = most + usize::from(player.is_alive());
            let Some(client) = &mut player.client else {
                continue;
            };
            let figures = if self.figures.len() > count {
                self.nearest
                    .around(player.body.feet(), count, &self.figures)
            } else {
                &self.figures
            };
            let own = ServerMessage::Snapshot(Own {
                input: client.input_run,
                action: client.action_run,
                life: player.life,
                health: player.health,
                body: player.body,
                arms: player.arms,
                notices: client.notices.as_slice().into(),
            });
            outbox.send(
                client.connection,
                &[encode(&own, own_buffer), world, figures.as_flattened()],
            );
            client.notices.clear();
        }
        self.events.clear();
    }
}

//! The last phase of a tick: each client gets its snapshot.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_net::Outbox;
use lagswarm_shared::codec::encode;
use lagswarm_shared::protocol::{OwnerSnapshot, ServerMessage, WorldSnapshot};

use super::prefetch;
use super::rewind_target::SentSnapshot;
use super::state::Match;

impl Match {
    /// Sends this tick's snapshots, if they are due.
    pub(crate) fn send_snapshots(&mut self, now: Time, outbox: &mut dyn Outbox) {
        let rules = &self.settings.rules;
        let last_turn = self.sent.back().map(|last| rules.snapshot_turn(last.tick));
        if last_turn == Some(rules.snapshot_turn(self.tick)) {
            return;
        }
        prefetch::snapshots(self, outbox);
        let forgotten =
            self.ticks.time_of(self.tick) - Duration::from_millis(self.settings.history_ms.into());
        while let Some(next) = self.sent.get(1)
            && self.ticks.time_of(next.tick) < forgotten
        {
            self.sent.pop_front();
        }
        self.sent.push_back(SentSnapshot {
            tick: self.tick,
            at: now,
        });

        let [own_buffer, world_buffer] = &mut self.encoded;
        // Where a snapshot may be lost, its notices and events travel apart from it.
        let is_lossy = outbox.is_lossy();
        let events = if is_lossy {
            &[]
        } else {
            self.events.as_slice()
        };
        let (tick, events) = (self.tick, events.into());
        let world = encode(&WorldSnapshot { tick, events }, world_buffer);
        let most = rules.snapshot_players as usize;
        if self.packed_players.len() > most {
            self.interest.update(&self.packed_players);
        }
        for player in &mut self.players {
            // A living player is in its own snapshot, and does not count towards the limit.
            let count = most + usize::from(player.is_alive());
            let Some(client) = &mut player.client else {
                continue;
            };
            let packed_players = if self.packed_players.len() > count {
                self.interest
                    .nearest_to(player.body.feet(), count, &self.packed_players)
            } else {
                &self.packed_players
            };
            if is_lossy && !(client.notices.is_empty() && self.events.is_empty()) {
                let (notices, events) = (
                    client.notices.as_slice().into(),
                    self.events.as_slice().into(),
                );
                let message = ServerMessage::Events { notices, events };
                outbox.send(client.connection, &[encode(&message, own_buffer)]);
                client.notices.clear();
            }
            let own = ServerMessage::Snapshot(OwnerSnapshot {
                input: client.input_run,
                action: client.action_run,
                life: player.life,
                health: player.health,
                body: player.body,
                weapon_state: player.weapon_state,
                notices: client.notices.as_slice().into(),
            });
            let parts = [
                encode(&own, own_buffer),
                world,
                packed_players.as_flattened(),
            ];
            outbox.send_unreliable(client.connection, &parts);
            client.notices.clear();
        }
        self.events.clear();
    }
}

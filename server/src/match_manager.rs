//! One worker's matches: which connection plays in which, and whose tick is next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use lagswarm_base::prefetch::Hop;
use lagswarm_base::seed;
use lagswarm_base::time::Time;
use lagswarm_metrics::{DisconnectReason, Measurements};
use lagswarm_net::{ConnectionId, Outbox, ServerCore};
use lagswarm_shared::arena::Arena;
use lagswarm_shared::codec::{decode_client, encode};
use lagswarm_shared::protocol::{ClientMessage, Join, PlayerId, ServerMessage};
use lagswarm_shared::settings::Settings;

use crate::game::{Match, prefetch};
use crate::tick_profiler::TickProfiler;

pub use crate::tick_profiler::{counters, metrics};
use lagswarm_rewind::trace::TraceRecorder;

/// The reference game, for sockets or a virtual clock to drive.
pub struct MatchManager {
    settings: Arc<Settings>,
    seed: u64,
    /// The number of the next match. Each worker starts at a different number.
    next_match: u32,
    matches: Vec<Option<Match>>,
    schedule: BinaryHeap<Reverse<(Time, usize)>>,
    /// For each connection, the index of its match and its player's id there.
    player_slots: Vec<Option<(usize, PlayerId)>>,
    profiler: TickProfiler,
    encoded: Vec<u8>,
    /// The trace recorder, handed to the first match that is created.
    recorder: Option<TraceRecorder>,
}

impl MatchManager {
    /// The settings must have passed [`Settings::validate`].
    pub fn new(settings: Settings, seed: u64, worker: u32) -> Self {
        Self {
            settings: Arc::new(settings),
            seed: seed::derive(seed, worker.into()),
            next_match: worker.wrapping_mul(1009),
            matches: Vec::new(),
            schedule: BinaryHeap::new(),
            player_slots: Vec::new(),
            profiler: TickProfiler::default(),
            encoded: Vec::new(),
            recorder: None,
        }
    }

    /// Gives the trace of the first match to `recorder`, if there is one.
    pub fn with_trace_recorder(self, recorder: Option<TraceRecorder>) -> Self {
        Self { recorder, ..self }
    }

    /// Leaves the time in which the thread did not run out of every cost. It is for a virtual clock,
    /// where no player waits through that time.
    pub fn with_cpu_time(mut self) -> Self {
        self.profiler.counts_cpu_time = true;
        self
    }

    fn join(&mut self, now: Time, connection: ConnectionId, join: &Join) -> ServerMessage<'static> {
        let has_room = |game: &Option<Match>| game.as_ref().is_some_and(Match::has_room);
        let open = self.matches.iter().position(has_room);
        let index = open.unwrap_or_else(|| self.open_match(now));
        let game = self.matches[index].as_mut().expect("the match is open");
        let welcome = game.join(now, connection, join);
        let slot = connection.0 as usize;
        self.player_slots
            .resize(self.player_slots.len().max(slot + 1), None);
        self.player_slots[slot] = Some((index, welcome.player));
        ServerMessage::Welcome(Box::new(welcome))
    }

    fn open_match(&mut self, now: Time) -> usize {
        // Golden-ratio steps spread any number of matches evenly between two snapshots.
        let period = 1_000_000 / u64::from(self.settings.rules.snapshot_rate);
        let phase = (u64::from(self.next_match.wrapping_mul(0x9E37_79B9)) * period) >> 32;
        let first_tick =
            now + Duration::from_micros((period + phase - now.as_micros() % period) % period);
        let seed = seed::derive(self.seed, self.next_match.into());
        self.next_match = self.next_match.wrapping_add(1);

        let arena = Arena::generate(self.settings.rules.match_size, seed);
        let mut game = Match::new(Arc::clone(&self.settings), arena, seed, first_tick);
        if let Some(recorder) = self.recorder.take() {
            game.hitboxes.begin_trace(recorder);
        }
        let free = self.matches.iter().position(Option::is_none);
        let index = free.unwrap_or_else(|| {
            self.matches.push(None);
            self.matches.len() - 1
        });
        self.matches[index] = Some(game);
        self.schedule.push(Reverse((first_tick, index)));
        index
    }

    fn player_of(&mut self, connection: ConnectionId) -> Option<(&mut Match, PlayerId)> {
        let (index, player) = (*self.player_slots.get(connection.0 as usize)?)?;
        Some((self.matches[index].as_mut()?, player))
    }
}

impl ServerCore for MatchManager {
    fn handle_message(
        &mut self,
        now: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        let answer = match (decode_client(bytes)?, self.player_of(connection)) {
            (ClientMessage::Input(input), Some((game, player))) => {
                return game.handle_input(now, player, input);
            }
            (ClientMessage::Missed(gap), Some((game, player))) if outbox.is_lossy() => {
                return game.handle_gap(player, gap);
            }
            (ClientMessage::Ping(client_time), Some(_)) => {
                let server_time = now;
                let pong = ServerMessage::Pong {
                    client_time,
                    server_time,
                };
                outbox.send_unreliable(connection, &[encode(&pong, &mut self.encoded)]);
                return Ok(());
            }
            (ClientMessage::Inspect(inspect), Some((game, player))) => {
                ServerMessage::Inspection(game.inspect(player, inspect))
            }
            (ClientMessage::Join(join), None) => self.join(now, connection, &join),
            _ => return Err(DisconnectReason::Malformed),
        };
        outbox.send(connection, &[encode(&answer, &mut self.encoded)]);
        Ok(())
    }

    #[inline]
    fn prefetch(&self, connection: ConnectionId, hop: Hop) {
        if let Some(slot) = self.player_slots.get(connection.0 as usize) {
            prefetch::input(slot, &self.matches, hop);
        }
    }

    fn handle_disconnect(&mut self, connection: ConnectionId) {
        let slot = self.player_slots.get_mut(connection.0 as usize);
        let Some((index, player)) = slot.and_then(Option::take) else {
            return;
        };
        let emptied = self.matches[index].take_if(|game| {
            game.leave(player);
            game.is_empty()
        });
        if emptied.is_some() {
            self.schedule
                .retain(|Reverse((_, scheduled))| *scheduled != index);
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        self.schedule.peek().map(|Reverse((due, _))| *due)
    }

    fn handle_deadline(&mut self, now: Time, outbox: &mut dyn Outbox) {
        if let Some(mut next) = self.schedule.peek_mut().filter(|next| next.0.0 <= now)
            && let Some(game) = &mut self.matches[next.0.1]
        {
            self.profiler.run_tick(game, now, outbox);
            game.hitboxes.flush_trace();
            next.0.0 = game.due(0);
        }
    }

    fn take_measurements(&mut self) -> Measurements {
        self.profiler.recorder.take()
    }
}

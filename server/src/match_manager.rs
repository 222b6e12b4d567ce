//! One worker's matches: who plays where, which tick is next, and what each cost.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use lagswarm_base::prefetch::{Hop, prefetch};
use lagswarm_base::seed;
use lagswarm_base::time::Time;
use lagswarm_metrics::DisconnectReason;
use lagswarm_metrics::Measurements;
use lagswarm_net::{ConnectionId, Outbox, ServerCore};
use lagswarm_shared::codec::{decode_client, encode};
use lagswarm_shared::protocol::{ClientMessage, Join, PlayerId, ServerMessage};
use lagswarm_shared::settings::Settings;

use crate::game::Match;
use crate::meter::Meter;
pub use crate::meter::{counters, metrics};
use lagswarm_rewind::trace::Recorder;

/// The reference game, for sockets or a virtual clock to drive.
pub struct MatchManager {
    settings: Arc<Settings>,
    seed: u64,
    /// Numbers the matches, differently in each hall.
    next_match: u32,
    matches: Vec<Option<Match>>,
    schedule: BinaryHeap<Reverse<(Time, usize)>>,
    /// By connection: its match, and its player there.
    seats: Vec<Option<(usize, PlayerId)>>,
    meter: Meter,
    encoded: Vec<u8>,
    /// For the next match to open.
    recorder: Option<Recorder>,
}

impl MatchManager {
    /// Takes settings that [`Settings::validate`] has passed.
    pub fn new(settings: Settings, seed: u64, worker: u32) -> Self {
        Self {
            settings: Arc::new(settings),
            seed: seed::derive(seed, worker.into()),
            next_match: worker.wrapping_mul(1009),
            matches: Vec::new(),
            schedule: BinaryHeap::new(),
            seats: Vec::new(),
            meter: Meter::default(),
            encoded: Vec::new(),
            recorder: None,
        }
    }

    /// Gives the trace of the first match to `recorder`, if there is one.
    pub fn recording(self, recorder: Option<Recorder>) -> Self {
        Self { recorder, ..self }
    }

    fn join(&mut self, now: Time, connection: ConnectionId, join: &Join) -> ServerMessage<'static> {
        let open = self
            .matches
            .iter()
            .position(|game| game.as_ref().is_some_and(Match::has_room));
        let index = open.unwrap_or_else(|| self.open_match(now));
        let game = self.matches[index]
            .as_mut()
            .expect("it was just found or opened");
        let welcome = game.join(now, connection, join);
        let seat = connection.0 as usize;
        self.seats.resize(self.seats.len().max(seat + 1), None);
        self.seats[seat] = Some((index, welcome.player));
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

        let index = self
            .matches
            .iter()
            .position(Option::is_none)
            .unwrap_or(self.matches.len());
        self.matches
            .resize_with(self.matches.len().max(index + 1), || None);
        let game =
            self.matches[index].insert(Match::new(Arc::clone(&self.settings), seed, first_tick));
        if let Some(recorder) = self.recorder.take() {
            game.begin_trace(recorder);
        }
        self.schedule.push(Reverse((first_tick, index)));
        index
    }

    fn seat(&mut self, connection: ConnectionId) -> Option<(&mut Match, PlayerId)> {
        let (index, player) = (*self.seats.get(connection.0 as usize)?)?;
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
        let answer = match (decode_client(bytes)?, self.seat(connection)) {
            (ClientMessage::Input(input), Some((game, player))) => {
                return game.handle_input(now, player, input);
            }
            (ClientMessage::Ping(client_time), Some(_)) => ServerMessage::Pong {
                client_time,
                server_time: now,
            },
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
        let Some(seat) = self.seats.get(connection.0 as usize) else {
            return;
        };
        if hop == Hop::First {
            prefetch(seat);
        } else if let Some((index, player)) = *seat
            && let Some(game) = &self.matches[index]
        {
            game.prefetch_input(player);
        }
    }

    fn handle_disconnect(&mut self, connection: ConnectionId) {
        let Some((index, player)) = self
            .seats
            .get_mut(connection.0 as usize)
            .and_then(Option::take)
        else {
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
            self.meter.run_tick(game, now, outbox);
            game.flush_trace();
            next.0.0 = game.due(0);
        }
    }

    fn take_measurements(&mut self) -> Measurements {
        self.meter.take()
    }
}

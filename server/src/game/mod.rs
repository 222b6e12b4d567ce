//! One match of the reference game. It does no I/O and reads no clock.
//!
//! A tick is four calls, so that the caller can time each: [`Match::simulate`],
//! [`Match::record`], [`Match::judge_next`] until it gives nothing, and [`Match::send_snapshots`].

mod checks;
mod combat;
mod host;
mod judge;
mod nearest;
mod player;
mod round_trip;
mod simulate;
mod snapshot;
mod tape;
#[cfg(test)]
mod tests;
mod tracing;

use std::collections::VecDeque;
use std::sync::Arc;

use fastrand::Rng;
use lagswarm_base::prefetch::{prefetch, prefetch_room};
use lagswarm_base::time::{Cadence, Time};
use lagswarm_metrics::DisconnectReason;
use lagswarm_net::ConnectionId;
use lagswarm_shared::arena::Arena;
use lagswarm_shared::movement::Physics;
use lagswarm_shared::player_snapshot::PlayerSnapshot;
use lagswarm_shared::protocol::{
    Event, Input, Join, MatchState, Period, PlayerId, VERSION, Welcome,
};
use lagswarm_shared::rules::Weapon;
use lagswarm_shared::settings::Settings;

use checks::Case;
use judge::Judge;
use nearest::Nearest;
use player::{Client, Player};
use snapshot::SentSnapshot;

pub(crate) struct Match {
    settings: Arc<Settings>,
    physics: Physics,
    arena: Arena,
    rng: Rng,
    ticks: Cadence,
    /// The tick that is running, or ran last.
    tick: u64,
    next_tick: u64,
    state: MatchState,
    /// By id. A place keeps its count of lives, so a late shot cannot hit its next holder.
    players: Vec<Player>,
    clients: u32,
    /// The tick at which each pick-up is back.
    pickups: Vec<u64>,
    /// In order of arrival.
    inputs: Vec<(PlayerId, Input)>,
    cases: VecDeque<Case>,
    judge: Judge,
    /// The living, as recorded in this tick, in order of id.
    figures: Vec<[u8; PlayerSnapshot::BYTES]>,
    events: Vec<Event>,
    /// The snapshots within the history.
    sent: VecDeque<SentSnapshot>,
    nearest: Nearest,
    encoded: [Vec<u8>; 2],
}

impl Match {
    /// `settings` must be valid.
    pub(crate) fn new(settings: Arc<Settings>, seed: u64, first_tick: Time) -> Self {
        let arena = Arena::generate(settings.rules.match_size, seed);
        Self::in_arena(settings, arena, seed, first_tick)
    }

    fn in_arena(settings: Arc<Settings>, arena: Arena, seed: u64, first_tick: Time) -> Self {
        let mut game = Self {
            physics: Physics::new(&settings.rules),
            rng: Rng::with_seed(seed),
            ticks: Cadence::new(first_tick, settings.rules.tick_rate),
            tick: 0,
            next_tick: 0,
            state: MatchState {
                period: Period::Waiting,
                since: first_tick,
            },
            players: Vec::new(),
            clients: 0,
            pickups: vec![0; arena.pickups().into()],
            inputs: Vec::new(),
            cases: VecDeque::new(),
            judge: Judge::new(&settings, &arena),
            figures: Vec::new(),
            events: Vec::new(),
            sent: VecDeque::new(),
            nearest: Nearest::default(),
            encoded: Default::default(),
            arena,
            settings,
        };
        if game.settings.host_player {
            game.seat(Weapon::Rifle, None);
        }
        game
    }

    /// Has its frames and shots written as a trace. It must not have ticked yet.
    pub(crate) fn begin_trace(&mut self, recorder: lagswarm_rewind::trace::Recorder) {
        self.judge
            .begin_trace(&self.settings, &self.arena, recorder);
    }

    /// Hands over what the last tick met, if the match is being recorded.
    pub(crate) fn flush_trace(&mut self) {
        self.judge.flush_trace();
    }

    pub(crate) fn has_room(&self) -> bool {
        self.clients < self.settings.clients_per_match()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.clients == 0
    }

    /// When a tick after the next is due; 0 gives the next.
    pub(crate) fn due(&self, ticks_later: u64) -> Time {
        self.ticks.time_of(self.next_tick + ticks_later)
    }

    /// The match must have room.
    pub(crate) fn join(&mut self, now: Time, connection: ConnectionId, join: &Join) -> Welcome {
        let seed = self.rng.u64(..);
        let player = self.seat(join.weapon, Some(Client::new(now, connection, join, seed)));
        self.clients += 1;
        let scored = self
            .players
            .iter()
            .filter(|player| player.kills + player.deaths > 0);
        let away = (0..)
            .zip(&self.pickups)
            .filter(|&(_, &until)| until > self.tick);
        let taken = away.map(|(pickup, &until)| Event::Taken { pickup, until });
        Welcome {
            version: VERSION,
            player,
            seed,
            first_tick: self.ticks.time_of(0),
            max_rewind_ms: self.settings.max_rewind_ms,
            slack_ms: self.settings.slack_ms,
            rules: self.settings.rules.clone(),
            arena: self.arena.clone(),
            state: self.state,
            events: scored.map(Player::score).chain(taken).collect(),
        }
    }

    fn seat(&mut self, weapon: Weapon, client: Option<Client>) -> PlayerId {
        let free = self.players.iter().position(|player| !player.seated);
        let index = free.unwrap_or(self.players.len());
        let life = self.players.get(index).map_or(0, |last| last.life);
        let mut player = Player::new(
            index as PlayerId,
            life,
            weapon,
            client,
            &self.settings.rules,
        );
        player.respawn(&self.arena, &self.settings.rules, &mut self.rng);
        match free {
            Some(index) => self.players[index] = player,
            None => self.players.push(player),
        }
        index as PlayerId
    }

    pub(crate) fn leave(&mut self, id: PlayerId) {
        let player = &mut self.players[usize::from(id)];
        player.vacate();
        self.events.push(player.score());
        self.inputs.retain(|(sender, _)| *sender != id);
        self.clients -= 1;
    }

    #[inline]
    pub(crate) fn prefetch_input(&self, id: PlayerId) {
        prefetch(&self.players[usize::from(id)]);
        prefetch_room(&self.inputs, 1);
    }

    /// Queues an input for the next tick.
    pub(crate) fn handle_input(
        &mut self,
        now: Time,
        id: PlayerId,
        input: Input,
    ) -> Result<(), DisconnectReason> {
        let client = self.players[usize::from(id)].client.as_mut();
        let client = client.ok_or(DisconnectReason::Malformed)?;
        client.admit(now, &input, &self.sent, self.ticks, &self.settings.rules)?;
        self.inputs.push((id, input));
        Ok(())
    }

    /// Stores every living player's pose for this tick.
    pub(crate) fn record(&mut self) {
        let living = self.players.iter().filter(|player| player.is_alive());
        let figure = |player: &Player| {
            PlayerSnapshot::new(
                player.id,
                player.life,
                &player.body,
                &player.arms,
                &self.physics,
            )
            .0
        };
        self.figures.clear();
        self.figures.extend(living.map(figure));
        self.judge
            .record(self.ticks.time_of(self.tick), &self.figures);
    }
}

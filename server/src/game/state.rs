//! A match's state, and the players who join and leave it.

use std::collections::VecDeque;
use std::sync::Arc;

use fastrand::Rng;
use lagswarm_base::time::{FixedRateSchedule, Time};
use lagswarm_metrics::DisconnectReason;
use lagswarm_net::ConnectionId;
use lagswarm_shared::arena::Arena;
use lagswarm_shared::movement::Physics;
use lagswarm_shared::player_snapshot::PackedPlayer;
use lagswarm_shared::protocol::{
    Input, Join, MatchEvent, MatchPhase, MatchState, PlayerId, SnapshotGap, VERSION, Welcome,
};
use lagswarm_shared::rules::Weapon;
use lagswarm_shared::settings::Settings;

use super::hitbox_history::HitboxHistory;
use super::interest::InterestFilter;
use super::player::{Player, RemoteClient};
use super::rewind_target::SentSnapshot;
use super::shot_checks::{PendingShot, ShotOrRefusal};

pub(crate) struct Match {
    pub(super) settings: Arc<Settings>,
    pub(super) physics: Physics,
    pub(super) arena: Arena,
    pub(super) rng: Rng,
    pub(super) ticks: FixedRateSchedule,
    /// The tick that is running, or ran last.
    pub(super) tick: u64,
    pub(super) next_tick: u64,
    pub(super) state: MatchState,
    /// The player slots, by id. A slot keeps its count of lives, so a late shot cannot hit the next
    /// player in it.
    pub(super) players: Vec<Player>,
    clients: u32,
    /// The tick at which each pick-up is back.
    pub(super) pickups: Vec<u64>,
    /// The inputs for the next tick, in order of arrival.
    pub(super) inputs: Vec<(PlayerId, Input)>,
    pub(super) pending_shots: VecDeque<PendingShot>,
    pub(crate) hitboxes: HitboxHistory,
    /// The living players, as recorded in this tick, in order of id.
    pub(super) packed_players: Vec<PackedPlayer>,
    pub(super) events: Vec<MatchEvent>,
    /// The snapshots within the history.
    pub(super) sent: VecDeque<SentSnapshot>,
    pub(super) interest: InterestFilter,
    pub(super) encoded: [Vec<u8>; 2],
}

impl Match {
    /// The settings must be valid.
    pub(crate) fn new(settings: Arc<Settings>, arena: Arena, seed: u64, first_tick: Time) -> Self {
        let mut game = Self {
            physics: Physics::new(&settings.rules),
            rng: Rng::with_seed(seed),
            ticks: FixedRateSchedule::new(first_tick, settings.rules.tick_rate),
            tick: 0,
            next_tick: 0,
            state: MatchState {
                phase: MatchPhase::Waiting,
                since: first_tick,
            },
            players: Vec::new(),
            clients: 0,
            pickups: vec![0; arena.pickups().into()],
            inputs: Vec::new(),
            pending_shots: VecDeque::new(),
            hitboxes: HitboxHistory::new(&settings, &arena),
            packed_players: Vec::new(),
            events: Vec::new(),
            sent: VecDeque::new(),
            interest: InterestFilter::default(),
            encoded: Default::default(),
            arena,
            settings,
        };
        if game.settings.host_player {
            game.add_player(Weapon::Rifle, None);
        }
        game
    }

    pub(crate) fn has_room(&self) -> bool {
        self.clients < self.settings.clients_per_match()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.clients == 0
    }

    /// When a future tick is due. Pass 0 for the next tick.
    pub(crate) fn due(&self, ticks_later: u64) -> Time {
        self.ticks.time_of(self.next_tick + ticks_later)
    }

    /// The match must have room.
    pub(crate) fn join(&mut self, now: Time, connection: ConnectionId, join: &Join) -> Welcome {
        let seed = self.rng.u64(..);
        let player = self.add_player(
            join.weapon,
            Some(RemoteClient::new(now, connection, join, seed)),
        );
        self.clients += 1;
        let has_scored = |player: &&Player| player.kills + player.deaths > 0;
        let scored = self.players.iter().filter(has_scored);
        let away = (0..)
            .zip(&self.pickups)
            .filter(|&(_, &until)| until > self.tick);
        let taken = away.map(|(pickup, &until)| MatchEvent::Taken { pickup, until });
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

    fn add_player(&mut self, weapon: Weapon, client: Option<RemoteClient>) -> PlayerId {
        let free = self.players.iter().position(|player| !player.occupied);
        let index = free.unwrap_or(self.players.len());
        let life = self.players.get(index).map_or(0, |last| last.life);
        let rules = &self.settings.rules;
        let mut player = Player::new(index as PlayerId, life, weapon, client, rules);
        player.respawn(&self.arena, rules, &mut self.rng);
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

    /// Learns that a client's screen blends across missing snapshots.
    pub(crate) fn handle_gap(
        &mut self,
        id: PlayerId,
        gap: SnapshotGap,
    ) -> Result<(), DisconnectReason> {
        let client = self.players[usize::from(id)].client.as_mut();
        client
            .ok_or(DisconnectReason::Malformed)?
            .admit_gap(gap, &self.sent)
    }

    /// Queues a shot, or its refusal, to be judged once this tick's frame is recorded.
    pub(super) fn queue_shot(&mut self, shooter: PlayerId, number: u32, shot: ShotOrRefusal) {
        self.pending_shots.push_back(PendingShot {
            shooter,
            number,
            shot,
        });
    }

    /// Stores every living player's pose for this tick.
    pub(crate) fn record(&mut self) {
        let living = self.players.iter().filter(|player| player.is_alive());
        let pack = |player: &Player| player.snapshot(&self.physics).0;
        self.packed_players.clear();
        self.packed_players.extend(living.map(pack));
        self.hitboxes
            .record(self.ticks.time_of(self.tick), &self.packed_players);
    }
}

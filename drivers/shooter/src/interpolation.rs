//! What is on the bot's screen: the other players, interpolated between two snapshots.

use std::collections::VecDeque;

use glam::Vec3;
use lagswarm_shared::player_snapshot::{PackedPlayer, PlayerSnapshot};
use lagswarm_shared::pose::{BOUNDING_RADIUS, Pose, pose};
use lagswarm_shared::protocol::PlayerId;
use lagswarm_shared::screen_time::{ScreenTime, TickTime};

/// More than the longest interpolation needs at the highest rate.
const MAX_SNAPSHOTS: usize = 192;
/// A player whose first box moved further than this has teleported, and is not interpolated.
const TELEPORT_M: f32 = 3.0;
/// No blended box comes within a projectile's radius of a point this far from the older feet.
pub(crate) const FARTHEST_M: f32 = TELEPORT_M + BOUNDING_RADIUS + 3.0;

#[derive(Debug)]
pub(crate) struct Snapshot {
    tick: u64,
    pub(crate) players: Vec<PackedPlayer>,
}

/// The snapshots that may still be shown, in order of tick.
#[derive(Debug, Default)]
pub(crate) struct SnapshotBuffer {
    /// The bot's own player.
    pub(crate) viewer: PlayerId,
    pub(crate) held: VecDeque<Snapshot>,
    pub(crate) spare: Vec<PackedPlayer>,
}

impl SnapshotBuffer {
    /// `tick` must be after the newest.
    pub(crate) fn push(&mut self, tick: u64, records: &[PackedPlayer]) {
        if self.held.len() == MAX_SNAPSHOTS {
            self.drop_oldest();
        }
        let mut players = std::mem::take(&mut self.spare);
        players.clear();
        // The capacity is rounded up, or each respawn would reallocate the buffer.
        players.reserve_exact(records.len().next_multiple_of(16));
        players.extend_from_slice(records);
        self.held.push_back(Snapshot { tick, players });
    }

    /// The ticks of the oldest and the newest.
    pub(crate) fn span(&self) -> Option<(u64, u64)> {
        Some((self.held.front()?.tick, self.held.back()?.tick))
    }

    /// Drops those that neither `moment` nor any later one needs.
    pub(crate) fn forget_before(&mut self, moment: TickTime) {
        while let Some(next) = self.held.get(1)
            && TickTime::of_tick(next.tick) <= moment
        {
            self.drop_oldest();
        }
    }

    pub(crate) fn view(&self, moment: TickTime) -> Option<InterpolatedView<'_>> {
        let (screen, index) = ScreenTime::locate(moment, &self.held, |snapshot| snapshot.tick)?;
        Some(InterpolatedView {
            screen,
            viewer: self.viewer,
            older: &self.held[index].players,
            newer: &self.held[index + usize::from(screen.newer != screen.older)].players,
        })
    }

    fn drop_oldest(&mut self) {
        if let Some(oldest) = self.held.pop_front() {
            self.spare = oldest.players;
        }
    }
}

/// One moment on the screen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InterpolatedView<'a> {
    pub(crate) screen: ScreenTime,
    viewer: PlayerId,
    older: &'a [PackedPlayer],
    newer: &'a [PackedPlayer],
}

/// One player on the screen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InterpolatedPlayer {
    pub(crate) older: PlayerSnapshot,
    /// The newer snapshot, or the older one again if the two must not be interpolated.
    newer: PlayerSnapshot,
    weight: f32,
}

impl InterpolatedPlayer {
    pub(crate) fn id(&self) -> PlayerId {
        self.older.id()
    }

    pub(crate) fn feet(&self) -> Vec3 {
        self.older.feet().lerp(self.newer.feet(), self.weight)
    }

    pub(crate) fn boxes(&self) -> Pose {
        let (older, newer) = (pose(&self.older), pose(&self.newer));
        let moved = older[0].position.distance(newer[0].position) > TELEPORT_M;
        let weight = if moved { 0.0 } else { self.weight };
        std::array::from_fn(|index| older[index].blend(newer[index], weight))
    }

    /// A sphere around the boxes, blended or not.
    pub(crate) fn bounds(&self) -> (Vec3, f32) {
        let (older, newer) = (self.older.feet(), self.newer.feet());
        let travel = (newer - older).abs().element_sum();
        let center = (older + newer) / 2.0 + Vec3::Y;
        (center, BOUNDING_RADIUS + travel / 2.0)
    }
}

impl InterpolatedView<'_> {
    /// Everyone but the viewer, as in the older snapshot, in order of id.
    pub(crate) fn others(&self) -> impl Iterator<Item = PlayerSnapshot> {
        let older = self.older.iter().map(|&record| PlayerSnapshot(record));
        older.filter(|player| player.id() != self.viewer)
    }

    pub(crate) fn find(&self, id: PlayerId) -> Option<InterpolatedPlayer> {
        search(self.older, id).map(|older| self.shown(older))
    }

    pub(crate) fn shown(&self, older: PlayerSnapshot) -> InterpolatedPlayer {
        let newer = search(self.newer, older.id()).filter(|newer| newer.life() == older.life());
        InterpolatedPlayer {
            older,
            newer: newer.unwrap_or(older),
            weight: self.screen.weight(),
        }
    }
}

fn search(records: &[PackedPlayer], id: PlayerId) -> Option<PlayerSnapshot> {
    let index = records.binary_search_by_key(&id, |&record| PlayerSnapshot(record).id());
    Some(PlayerSnapshot(records[index.ok()?]))
}

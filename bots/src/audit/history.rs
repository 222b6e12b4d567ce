//! The snapshots that a bot keeps.

use std::collections::VecDeque;

use super::player::AuditedPlayer;
use super::screen::{Screen, search};
use crate::driver::{Hop, Prefetch};
use lagswarm_base::prefetch::prefetch_ends;

/// More than the longest interpolation needs at the highest rate.
const MAX_SNAPSHOTS: usize = 192;
const MAX_PLAYERS: usize = 4096;

#[derive(Debug)]
struct HeldSnapshot<P> {
    time: f64,
    /// They are in order of id.
    players: Vec<P>,
}

#[derive(Debug)]
pub(super) struct SnapshotHistory<P: AuditedPlayer> {
    pub(super) viewer: Option<P::Id>,
    /// In the game's unit.
    teleport: f32,
    /// They are in order of time.
    held: VecDeque<HeldSnapshot<P>>,
    spare: Vec<P>,
}

impl<P: AuditedPlayer> SnapshotHistory<P> {
    pub(super) fn new(teleport: f32) -> Self {
        Self {
            viewer: None,
            teleport,
            held: VecDeque::new(),
            spare: Vec::new(),
        }
    }

    /// `time` must be after the newest.
    pub(super) fn push(&mut self, time: f64, players: impl IntoIterator<Item = P>) {
        if self.held.len() == MAX_SNAPSHOTS {
            self.drop_oldest();
        }
        let given = players.into_iter().take(MAX_PLAYERS);
        let mut players = std::mem::take(&mut self.spare);
        players.clear();
        // The capacity is rounded up, or each respawn would reallocate the buffer.
        players.reserve_exact(given.size_hint().0.next_multiple_of(16));
        players.extend(given);
        if !players.is_sorted_by_key(P::id) {
            players.sort_by_key(P::id);
        }
        self.held.push_back(HeldSnapshot { time, players });
    }

    pub(super) fn clear(&mut self) {
        self.held.clear();
    }

    /// The times of the oldest and the newest.
    pub(super) fn span(&self) -> Option<(f64, f64)> {
        Some((self.held.front()?.time, self.held.back()?.time))
    }

    /// Drops those that neither `time` nor any later one needs.
    pub(super) fn forget_before(&mut self, time: f64) {
        while self.held.get(1).is_some_and(|next| next.time <= time) {
            self.drop_oldest();
        }
    }

    /// Returns `None` before the oldest snapshot and after the newest.
    #[inline]
    pub(super) fn screen(&self, time: f64) -> Option<Screen<'_, P>> {
        let after = self.held.partition_point(|held| held.time <= time);
        let older = &self.held[after.checked_sub(1)?];
        let (newer, weight) = if older.time == time {
            (older, 0.0)
        } else {
            let newer = self.held.get(after)?;
            (newer, (time - older.time) / (newer.time - older.time))
        };
        Some(Screen {
            time,
            between: (older.time, newer.time),
            weight: weight as f32,
            viewer: self.viewer.as_ref(),
            teleport: self.teleport,
            older: &older.players,
            newer: &newer.players,
        })
    }

    /// Whether a snapshot after `time` shows that this player has died, left or teleported.
    pub(super) fn has_lost(&self, player: &P, time: f64) -> bool {
        let (id, mut later) = (player.id(), None::<&P>);
        for held in self.held.iter().rev() {
            let found = search(&held.players, &id).filter(|it| it.life() == player.life());
            let jumps = |found: &P| {
                later.is_some_and(|it| it.position().distance(found.position()) > self.teleport)
            };
            if found.is_none_or(jumps) {
                return true;
            }
            if held.time <= time {
                break;
            }
            later = found;
        }
        false
    }

    #[inline]
    pub(super) fn prefetch(&self, ahead: Prefetch, shown: f64) {
        match ahead.hop {
            Hop::First => prefetch_ends(&self.held),
            Hop::Second if ahead.is_wake => {
                // The screen shows two of them, unless it moves on to the third.
                let first = self.held.partition_point(|held| held.time <= shown);
                for held in self.held.range(first.saturating_sub(1)..).take(3) {
                    ahead.fetch(&*held.players);
                }
            }
            Hop::Second => ahead.fetch(self.spare.as_slice()),
            _ => {}
        }
    }

    fn drop_oldest(&mut self) {
        if let Some(oldest) = self.held.pop_front() {
            self.spare = oldest.players;
        }
    }
}

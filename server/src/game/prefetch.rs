//! The memory that the next input, tick or round of snapshots will read.

use lagswarm_base::prefetch::{Hop, prefetch, prefetch_spare_capacity};
use lagswarm_net::Outbox;
use lagswarm_shared::protocol::PlayerId;

use super::state::Match;

/// Fetches a connection's slot, and in the next round its player and the room for its input.
#[inline]
pub(crate) fn input(slot: &Option<(usize, PlayerId)>, matches: &[Option<Match>], hop: Hop) {
    if hop == Hop::First {
        prefetch(slot);
    } else if let Some((index, player)) = *slot
        && let Some(game) = &matches[index]
    {
        prefetch(&game.players[usize::from(player)]);
        prefetch_spare_capacity(&game.inputs, 1);
    }
}

#[inline]
pub(super) fn tick(game: &Match) {
    prefetch(game);
    prefetch(game.players.as_slice());
    prefetch(game.inputs.as_slice());
    prefetch(game.arena.cells());
    prefetch(game.packed_players.as_slice());
}

#[inline]
pub(super) fn snapshots(game: &Match, outbox: &mut dyn Outbox) {
    for client in game.players.iter().flat_map(|player| &player.client) {
        outbox.prefetch(client.connection);
    }
}

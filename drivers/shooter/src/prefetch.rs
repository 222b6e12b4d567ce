//! The heap memory that a shooter's next call will read.

use lagswarm_base::prefetch::prefetch_ends;
use lagswarm_bots::driver::{Hop, Prefetch};

use crate::client_game::ClientGame;

#[inline]
pub(crate) fn next_call(game: &ClientGame, ahead: Prefetch) {
    let snapshots = &game.snapshots;
    match ahead.hop {
        Hop::First => {
            prefetch_ends(&snapshots.held);
            prefetch_ends(&game.prediction.pending);
            prefetch_ends(&game.prediction.commands);
            ahead.fetch(game.taken.as_slice());
            if ahead.is_wake {
                ahead.fetch(game.level.arena.cells());
                ahead.fetch(game.weapons.projectiles.0.as_slice());
            }
        }
        Hop::Second if ahead.is_wake => {
            // The screen shows the first two, unless it moves on to the third.
            for held in snapshots.held.iter().take(3) {
                ahead.fetch(&*held.players);
            }
        }
        Hop::Second => ahead.fetch(snapshots.spare.as_slice()),
        _ => {}
    }
}

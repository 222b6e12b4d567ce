//! The heap memory that a shooter's next call will read.

use lagswarm_base::prefetch::prefetch_ends;
use lagswarm_bots::driver::{Hop, Prefetch};

use crate::client_game::ClientGame;

#[inline]
pub(crate) fn next_call(game: &ClientGame, ahead: Prefetch) {
    game.weapons.audit.shots.prefetch(ahead);
    if matches!(ahead.hop, Hop::First) {
        prefetch_ends(&game.snapshots.0);
        prefetch_ends(&game.prediction.pending);
        prefetch_ends(&game.prediction.commands);
        ahead.fetch(game.taken.as_slice());
        if ahead.is_wake {
            ahead.fetch(game.level.arena.cells());
            ahead.fetch(game.weapons.projectiles.0.as_slice());
        }
    }
}

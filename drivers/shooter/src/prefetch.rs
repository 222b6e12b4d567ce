//! The heap memory that a shooter's next call will read.

use lagswarm_base::prefetch::prefetch_ends;
use lagswarm_bots::driver::{Hop, Prefetch};

use crate::play::Play;

#[inline]
pub(crate) fn next_call(play: &Play, ahead: Prefetch) {
    let snapshots = &play.snapshots;
    match ahead.hop {
        Hop::First => {
            prefetch_ends(&snapshots.held);
            prefetch_ends(&play.prediction.pending);
            prefetch_ends(&play.prediction.commands);
            ahead.fetch(play.taken.as_slice());
            if ahead.is_wake {
                ahead.fetch(play.level.arena.cells());
                ahead.fetch(play.gunner.projectiles.0.as_slice());
            }
        }
        Hop::Second if ahead.is_wake => {
            // The screen shows the first two, unless it moves on to the third.
            for held in snapshots.held.iter().take(3) {
                ahead.fetch(&*held.figures);
            }
        }
        Hop::Second => ahead.fetch(snapshots.spare.as_slice()),
        _ => {}
    }
}

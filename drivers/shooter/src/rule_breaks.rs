//! The rule-breaker's shots. Each breaks one rule, so that none may do damage.

use lagswarm_shared::protocol::ShotRequest;
use lagswarm_shared::screen_time::ScreenTime;

const WRONG_ORIGIN_M: f32 = 5.0;

/// Turns one honest shot into three dishonest ones, each with its action number: a backdated or
/// a wrong-origin shot, one that ignores the cooldown which that started, and a repeat.
///
/// `too_early` is a tick older than the server allows this connection, if the match is that old.
pub(crate) fn corrupt(
    honest: ShotRequest,
    number: u32,
    round: u32,
    too_early: Option<u64>,
) -> [(u32, ShotRequest); 3] {
    let mut first = honest.clone();
    match too_early.filter(|_| round.is_multiple_of(2)) {
        Some(tick) => first.screen = ScreenTime::new(tick, tick, 0),
        None => first.origin[1] += WRONG_ORIGIN_M,
    }
    [
        (number, first),
        (number + 1, honest.clone()),
        (number, honest),
    ]
}

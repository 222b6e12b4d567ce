//! The bounds on the shots that a run keeps. The engine applies them, and the report states them.

use crate::interval::{DrawnBox, ShotSample};

/// The kind of a hit that the shooter saw and the server counted.
pub const CONFIRMED: &str = "confirmed";
/// The kind of a hit that only the server saw.
pub const UNSEEN: &str = "unseen";
/// The cause of denial that points to a fault in the server.
pub const MISMATCH: &str = "mismatch";

/// A run keeps this many shots of each kind from its start.
pub const FIRST_SHOTS: usize = 2000;
/// After those, it keeps the first shot of the kind in each of this many periods of its length.
pub const PERIODS: usize = 1000;
/// Confirmed hits serve only as examples, so a run keeps just its first few.
pub const CONFIRMED_SHOTS: usize = 20;
/// Up to this many shards each keep as much as a whole run. More share what that many would keep.
pub const FULL_SHARDS: usize = 4;
/// The most causes of denial, besides [`MISMATCH`], whose shots are kept.
pub const MAX_CAUSES: usize = 16;

const MAX_SHAPES: usize = 32;
const MAX_TEXT_BYTES: usize = 128;

/// Returns the cause of the shot's denial, [`UNSEEN`] or [`CONFIRMED`].
pub fn kind(shot: &ShotSample) -> &str {
    let otherwise = if shot.is_unseen { UNSEEN } else { CONFIRMED };
    shot.denied.as_deref().unwrap_or(otherwise)
}

/// Returns as much of a name as a shot may hold.
pub fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

/// Returns the texts in a shot that come from a driver or a server.
pub fn texts(shot: &mut ShotSample) -> impl Iterator<Item = &mut String> {
    let optional = [
        &mut shot.denied,
        &mut shot.victim_seen,
        &mut shot.victim_judged,
        &mut shot.box_judged,
    ];
    let always = [&mut shot.weapon, &mut shot.box_seen];
    always.into_iter().chain(optional.into_iter().flatten())
}

/// Bounds a shot's size, and removes the numbers that JSON cannot hold. A shot that cannot be drawn
/// truly loses its whole geometry, and keeps its verdict.
pub fn make_storable(shot: &mut ShotSample) {
    for text in texts(shot) {
        text.truncate(shortened(text).len());
        text.shrink_to_fit();
    }
    shot.time_s.take_if(|time| !time.is_finite());
    shot.agrees_at_ms.take_if(|shift| !shift.is_finite());
    if !shot.depth_ms.is_finite() {
        shot.depth_ms = 0.0;
    }
    let is_finite = |numbers: &[f32]| numbers.iter().all(|number| number.is_finite());
    let is_valid = |shape: &DrawnBox| {
        let parts: [&[f32]; 4] = [&shape.center, &shape.rotation, &shape.half, &[shape.radius]];
        parts.into_iter().all(is_finite)
    };
    let poses = [&shot.seen, &shot.rewound, &shot.present];
    let can_be_drawn = is_finite(&shot.origin)
        && is_finite(&shot.impact)
        && poses.iter().all(|pose| pose.len() <= MAX_SHAPES)
        && poses.into_iter().flatten().all(is_valid);
    if !can_be_drawn {
        (shot.origin, shot.impact) = Default::default();
        (shot.seen, shot.rewound, shot.present) = Default::default();
    }
}

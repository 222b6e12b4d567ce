//! What a server says about a shot, and what the audit makes of it.

use lagswarm_metrics::ShotSample;

/// One pellet that hit a player. A shot of one ray is pellet 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PelletImpact<Id> {
    /// The index of the pellet's ray.
    pub pellet: u8,
    /// The player who was hit.
    pub victim: Id,
    /// The index of the hitbox, if it is known. It starts as `None`.
    pub hitbox: Option<u8>,
    /// Whether the victim had since died or left, so that it did no damage. It starts as false.
    pub is_stale: bool,
}

impl<Id> PelletImpact<Id> {
    /// A hit on any part of `victim`.
    pub fn new(pellet: u8, victim: Id) -> Self {
        Self {
            pellet,
            victim,
            hitbox: None,
            is_stale: false,
        }
    }
}

/// What the server decided about a shot, in as much detail as it gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerVerdict<Id> {
    pub(super) result: ServerResult<Id>,
    /// Set it if the server did not rewind, because of the player's ping.
    pub is_high_ping: bool,
    /// Set it if the shot reached back too far, and was judged at the limit.
    pub is_clamped: bool,
    /// Set it if the victim was behind a wall by the time of the verdict.
    pub is_behind_cover: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ServerResult<Id> {
    /// Some pellet hit this player, or someone unnamed.
    Hit(Option<Id>),
    Pellets(Vec<PelletImpact<Id>>),
    Refused(String),
}

impl<Id> ServerVerdict<Id> {
    /// The shot hit nobody.
    pub fn miss() -> Self {
        Self::pellets([])
    }

    /// The shot hit, and the server does not say whom.
    pub fn hit() -> Self {
        Self::of(ServerResult::Hit(None))
    }

    /// The shot hit this player, or nobody.
    pub fn victim(victim: Option<Id>) -> Self {
        victim.map_or_else(Self::miss, |id| Self::of(ServerResult::Hit(Some(id))))
    }

    /// These pellets hit, and all others missed. The first 256 count.
    pub fn pellets(hits: impl IntoIterator<Item = PelletImpact<Id>>) -> Self {
        Self::of(ServerResult::Pellets(hits.into_iter().take(256).collect()))
    }

    /// The server did not trace the shot. Declare `reason` with
    /// [`with_refusals`](super::AuditSettings::with_refusals).
    pub fn refused(reason: &str) -> Self {
        Self::of(ServerResult::Refused(reason.into()))
    }

    fn of(result: ServerResult<Id>) -> Self {
        Self {
            result,
            is_high_ping: false,
            is_clamped: false,
            is_behind_cover: false,
        }
    }
}

/// What [`HitAudit::judge`](super::HitAudit::judge) made of a verdict.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AuditedShot<Id> {
    /// It is false for a shot from [`fire_unchecked`](super::HitAudit::fire_unchecked), and
    /// for one that was fired while nothing was on the screen.
    pub is_checked: bool,
    /// The player whom the bot saw hit. Of several, it is the first that the server did not find.
    pub victim_seen: Option<Id>,
    /// Why a hit that the bot saw was denied, as in `shots_denied.CAUSE`.
    pub denied: Option<String>,
    /// The shot's drawing, if the run wants it. Add what you know, and pass it to
    /// [`Context::sample_shot`](crate::driver::Context::sample_shot).
    pub sample: Option<ShotSample>,
}

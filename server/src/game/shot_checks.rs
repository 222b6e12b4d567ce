//! What the server checks before it traces a shot.

use std::time::Duration;

use arrayvec::ArrayVec;
use glam::Vec3;
use lagswarm_base::time::{FixedRateSchedule, Time};
use lagswarm_shared::protocol::{Impact, PlayerId, Refusal};
use lagswarm_shared::rules::{MAX_PELLETS, Rules, Weapon};
use lagswarm_shared::screen_time::{ScreenTime, TickTime};
use lagswarm_shared::weapon_state::PelletSpread;

/// How far a shot may start from the server's own place for the shooter's eye.
const ORIGIN_TOLERANCE_M: f32 = 0.25;
/// The same, while the shooter does not know yet that a hit has pushed it.
const PUSHED_TOLERANCE_M: f32 = 2.0;

/// The times that an input's shots may name.
///
/// A shot before the `earliest` times contradicts a snapshot that its client had acknowledged, so
/// no network explains it. One before the `timely` times is older than the measured round trip
/// allows, which a stall does to honest clients too.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ShotTimeBounds {
    pub(super) earliest_trigger: Time,
    pub(super) earliest_screen: Time,
    pub(super) timely_trigger: Time,
    pub(super) timely_screen: Time,
    pub(super) newest_snapshot: Option<u64>,
    pub(super) unaware_of_push: bool,
}

impl ShotTimeBounds {
    /// Checks a moment that a shot names, and returns how overdue it is.
    fn check_moment(&self, shown: TickTime, ticks: FixedRateSchedule) -> Result<Duration, Refusal> {
        if Some(shown) > self.newest_snapshot.map(TickTime::of_tick) {
            Err(Refusal::Future)
        } else if shown.time(ticks) < self.earliest_screen {
            Err(Refusal::Backdated)
        } else {
            Ok(self.timely_screen - shown.time(ticks))
        }
    }

    /// How much older a shot is than the measured round trip allows.
    pub(super) fn overdue(
        &self,
        screen: ScreenTime,
        fired_at: Time,
        ticks: FixedRateSchedule,
    ) -> Duration {
        (self.timely_screen - screen.moment().time(ticks)).max(self.timely_trigger - fired_at)
    }
}

/// A shot, with the shooter's state at the time when it was fired.
#[derive(Clone, Copy, Debug)]
pub(super) struct FiredShot {
    pub(super) number: u32,
    pub(super) life: u16,
    pub(super) weapon: Weapon,
    pub(super) pellets: PelletSpread,
    pub(super) eye: Vec3,
    pub(super) screen: ScreenTime,
    pub(super) fired_at: Time,
    pub(super) bounds: ShotTimeBounds,
    /// Whether shots are arriving faster than the weapon can fire, although their commands allow
    /// it.
    pub(super) in_burst: bool,
    pub(super) refusal: Option<Refusal>,
}

impl FiredShot {
    /// Pairs the shot with its claimed hits, unless it has already been refused.
    pub(super) fn with(self, claimed: ClaimedHits) -> ShotOrRefusal {
        self.refusal.map_or(Ok((self, claimed)), Err)
    }
}

/// The hits that the shooter claims for a shot.
#[derive(Clone, Debug)]
pub(super) enum ClaimedHits {
    Victims(ArrayVec<PlayerId, MAX_PELLETS>),
    /// Projectile impacts, with the time bounds of the input that carried the claim.
    Impacts(ArrayVec<Impact, MAX_PELLETS>, ShotTimeBounds),
}

impl ClaimedHits {
    pub(super) fn victims(&self) -> ArrayVec<u32, MAX_PELLETS> {
        match self {
            Self::Victims(victims) => victims.iter().map(|&victim| victim.into()).collect(),
            Self::Impacts(impacts, _) => {
                impacts.iter().map(|impact| impact.victim.into()).collect()
            }
        }
    }

    /// How many steps after the trigger the last impact is. It is 0 for a hitscan shot.
    pub(super) fn last_step(&self) -> u32 {
        match self {
            Self::Victims(_) => 0,
            Self::Impacts(impacts, _) => impacts.iter().map(|it| it.step.into()).max().unwrap_or(0),
        }
    }

    /// The time on the shooter's screen at the trigger or, for projectiles, at the first impact.
    pub(super) fn first_shown(&self, fired: &FiredShot, ticks: FixedRateSchedule) -> Time {
        let steps = match self {
            Self::Victims(_) => None,
            Self::Impacts(impacts, _) => impacts.iter().map(|impact| impact.step).min(),
        };
        let fired_at = fired.screen.moment();
        fired_at.after_ticks(steps.unwrap_or(0).into()).time(ticks)
    }
}

pub(super) type ShotOrRefusal = Result<(FiredShot, ClaimedHits), Refusal>;

/// A shot that waits for this tick's frame.
#[derive(Clone, Debug)]
pub(super) struct PendingShot {
    pub(super) shooter: PlayerId,
    pub(super) number: u32,
    pub(super) shot: ShotOrRefusal,
}

/// Checks a client's shot, whichever method will trace it, and returns how overdue it is.
pub(super) fn check(
    fired: &FiredShot,
    claimed: &ClaimedHits,
    ticks: FixedRateSchedule,
    rules: &Rules,
) -> Result<Duration, Refusal> {
    let offset = fired.pellets.origin.distance(fired.eye);
    if fired.bounds.unaware_of_push && offset > PUSHED_TOLERANCE_M {
        return Err(Refusal::Displaced);
    } else if !fired.bounds.unaware_of_push && offset > ORIGIN_TOLERANCE_M {
        return Err(Refusal::WrongOrigin);
    }
    fired.bounds.check_moment(fired.screen.moment(), ticks)?;
    if fired.fired_at < fired.bounds.earliest_trigger {
        return Err(Refusal::Backdated);
    }
    if fired.in_burst {
        return Err(Refusal::Late);
    }
    let overdue = fired.bounds.overdue(fired.screen, fired.fired_at, ticks);
    let ClaimedHits::Impacts(impacts, bounds) = claimed else {
        return Ok(overdue);
    };
    let weapon = rules.weapon(fired.weapon);
    let possible = |impact: &Impact| {
        u32::from(impact.pellet) < weapon.pellets
            && (1..=rules.ticks(weapon.flight_ms)).contains(&impact.step.into())
    };
    let each_once = impacts.is_sorted_by(|first, next| first.pellet < next.pellet);
    if impacts.is_empty() || !each_once || !impacts.iter().all(possible) {
        return Err(Refusal::Impossible);
    }
    let landed = |impact: &Impact| fired.screen.moment().after_ticks(impact.step.into());
    impacts.iter().try_fold(overdue, |most, impact| {
        Ok(most.max(bounds.check_moment(landed(impact), ticks)?))
    })
}

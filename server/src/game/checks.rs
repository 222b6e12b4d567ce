//! What the server checks before it traces a shot, and the moment that it then traces it at.

use std::collections::VecDeque;
use std::time::Duration;

use arrayvec::ArrayVec;
use glam::Vec3;
use lagswarm_base::time::{Cadence, Time};
use lagswarm_shared::protocol::{Impact, PlayerId, Refusal};
use lagswarm_shared::rules::{MAX_PELLETS, Rules, Weapon};
use lagswarm_shared::screen::{Moment, Screen};
use lagswarm_shared::weapon_state::Volley;

use super::snapshot::SentSnapshot;
use lagswarm_rewind::View;

/// How far a shot may start from the server's own place for the shooter's eye.
const ORIGIN_TOLERANCE_M: f32 = 0.25;
/// The same, while the shooter has yet to hear that a hit pushed it.
const PUSHED_TOLERANCE_M: f32 = 2.0;

/// The times that an input's shots may name.
///
/// A shot before the `earliest` times contradicts a snapshot that its client had acknowledged, so
/// no network explains it. One before the `timely` times is older than the measured round trip
/// allows, which a stall does to honest clients too.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Horizon {
    pub(super) earliest_trigger: Time,
    pub(super) earliest_screen: Time,
    pub(super) timely_trigger: Time,
    pub(super) timely_screen: Time,
    pub(super) newest_snapshot: Option<u64>,
    pub(super) unaware_of_push: bool,
}

impl Horizon {
    /// Gives how overdue the moment is.
    fn admits(&self, shown: Moment, ticks: Cadence) -> Result<Duration, Refusal> {
        if self
            .newest_snapshot
            .is_none_or(|newest| shown > Moment::of_tick(newest))
        {
            Err(Refusal::Future)
        } else if shown.time(ticks) < self.earliest_screen {
            Err(Refusal::Backdated)
        } else {
            Ok(self.timely_screen - shown.time(ticks))
        }
    }

    /// How much older a shot is than the measured round trip allows.
    pub(super) fn overdue(&self, screen: Screen, fired_at: Time, ticks: Cadence) -> Duration {
        (self.timely_screen - screen.moment().time(ticks)).max(self.timely_trigger - fired_at)
    }
}

/// A shot, with all that held when it was fired.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fired {
    pub(super) number: u32,
    pub(super) life: u16,
    pub(super) weapon: Weapon,
    pub(super) volley: Volley,
    pub(super) eye: Vec3,
    pub(super) screen: Screen,
    pub(super) fired_at: Time,
    pub(super) horizon: Horizon,
    /// More shots have arrived of late than the weapon can fire, though their commands allow it.
    pub(super) in_burst: bool,
    pub(super) refusal: Option<Refusal>,
}

/// What the shooter says of a shot.
#[derive(Clone, Debug)]
pub(super) enum Evidence {
    Victims(ArrayVec<PlayerId, MAX_PELLETS>),
    /// With the horizon of the input that held the claim.
    Impacts(ArrayVec<Impact, MAX_PELLETS>, Horizon),
}

impl Evidence {
    pub(super) fn victims(&self) -> ArrayVec<u32, MAX_PELLETS> {
        match self {
            Self::Victims(victims) => victims.iter().map(|&victim| victim.into()).collect(),
            Self::Impacts(impacts, _) => {
                impacts.iter().map(|impact| impact.victim.into()).collect()
            }
        }
    }

    /// The time on the shooter's screen at the trigger or, for projectiles, at the first impact.
    pub(super) fn first_shown(&self, fired: &Fired, ticks: Cadence) -> Time {
        let steps = match self {
            Self::Victims(_) => None,
            Self::Impacts(impacts, _) => impacts.iter().map(|impact| impact.step).min(),
        };
        fired
            .screen
            .moment()
            .after_ticks(steps.unwrap_or(0).into())
            .time(ticks)
    }
}

/// A shot that waits for this tick's frame.
#[derive(Clone, Debug)]
pub(super) struct Case {
    pub(super) shooter: PlayerId,
    pub(super) number: u32,
    pub(super) shot: Result<(Fired, Evidence), Refusal>,
}

impl Case {
    pub(super) fn new(shooter: PlayerId, fired: Fired, evidence: Evidence) -> Self {
        let shot = fired.refusal.map_or(Ok((fired, evidence)), Err);
        Self {
            shooter,
            number: fired.number,
            shot,
        }
    }

    pub(super) fn refused(shooter: PlayerId, number: u32, refusal: Refusal) -> Self {
        Self {
            shooter,
            number,
            shot: Err(refusal),
        }
    }
}

/// Checks a client's shot, whichever method will trace it, and gives how overdue it is.
pub(super) fn check(
    fired: &Fired,
    evidence: &Evidence,
    ticks: Cadence,
    rules: &Rules,
) -> Result<Duration, Refusal> {
    let offset = fired.volley.origin.distance(fired.eye);
    if fired.horizon.unaware_of_push && offset > PUSHED_TOLERANCE_M {
        return Err(Refusal::Displaced);
    } else if !fired.horizon.unaware_of_push && offset > ORIGIN_TOLERANCE_M {
        return Err(Refusal::WrongOrigin);
    }
    fired.horizon.admits(fired.screen.moment(), ticks)?;
    if fired.fired_at < fired.horizon.earliest_trigger {
        return Err(Refusal::Backdated);
    }
    if fired.in_burst {
        return Err(Refusal::Late);
    }
    let overdue = fired.horizon.overdue(fired.screen, fired.fired_at, ticks);
    let Evidence::Impacts(impacts, horizon) = evidence else {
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
        Ok(most.max(horizon.admits(landed(impact), ticks)?))
    })
}

/// The moment at which a shot is traced, and from which its flight runs on.
#[derive(Clone, Copy, Debug)]
pub(super) enum Basis {
    Screen(Screen),
    Time(Time),
    Present,
}

/// A match's ticks and snapshots, against which a [`Basis`] is read.
#[derive(Clone, Copy)]
pub(super) struct Calendar<'a> {
    pub(super) ticks: Cadence,
    pub(super) present: Time,
    pub(super) sent: &'a VecDeque<SentSnapshot>,
}

impl Calendar<'_> {
    /// Refuses a pair of snapshots that no screen showed: a blend of two far apart would put
    /// players where they never were.
    pub(super) fn basis_of(&self, screen: Screen) -> Result<Basis, Refusal> {
        let found = Screen::locate(screen.moment(), self.sent, |sent| sent.tick);
        let real = found.is_none_or(|(found, _)| {
            found == screen || (screen.fraction == 0 && found.older == screen.older)
        });
        real.then_some(Basis::Screen(screen))
            .ok_or(Refusal::Impossible)
    }

    /// Moves an overdue shot up to the oldest moment that its connection may name.
    pub(super) fn clamped(&self, basis: Basis, overdue: Duration) -> Basis {
        match basis {
            _ if overdue.is_zero() => basis,
            Basis::Screen(screen) => Basis::Time(screen.moment().time(self.ticks) + overdue),
            Basis::Time(time) => Basis::Time(time + overdue),
            Basis::Present => basis,
        }
    }

    /// The view this many steps after the trigger.
    pub(super) fn view(&self, basis: Basis, steps: u32) -> View {
        match basis {
            Basis::Screen(screen) => {
                let moment = screen.moment().after_ticks(steps);
                match Screen::locate(moment, self.sent, |sent| sent.tick) {
                    Some((screen, _)) => View::Between {
                        older: self.ticks.time_of(screen.older),
                        newer: self.ticks.time_of(screen.newer),
                        fraction: screen.weight(),
                    },
                    None => View::At(moment.time(self.ticks)),
                }
            }
            Basis::Time(time) => {
                let flown = self.ticks.time_of(steps.into()) - self.ticks.time_of(0);
                View::At((time + flown).min(self.present))
            }
            Basis::Present => View::Present,
        }
    }
}

//! The moment to which a shot is rewound.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use lagswarm_base::time::{FixedRateSchedule, Time};
use lagswarm_rewind::View;
use lagswarm_shared::protocol::{Refusal, SnapshotGap};
use lagswarm_shared::screen_time::{ScreenTime, TickTime};
use lagswarm_shared::settings::Settings;

#[derive(Clone, Copy, Debug)]
pub(super) struct SentSnapshot {
    pub(super) tick: u64,
    pub(super) at: Time,
}

/// The moment at which a shot is traced, which is also where a projectile's flight starts.
#[derive(Clone, Copy, Debug)]
pub(super) enum RewindTarget {
    Screen(ScreenTime),
    Time(Time),
    Present,
}

/// A match's ticks and snapshots, which turn a [`RewindTarget`] into a view of the history.
#[derive(Clone, Copy)]
pub(super) struct MatchTimes<'a> {
    pub(super) ticks: FixedRateSchedule,
    pub(super) present: Time,
    pub(super) sent: &'a VecDeque<SentSnapshot>,
    /// The snapshots that never reached the shooter. The host has none.
    pub(super) gaps: Option<&'a VecDeque<SnapshotGap>>,
}

impl MatchTimes<'_> {
    /// Returns what the shooter's screen showed at a moment, if that is within the history.
    fn screen_at(&self, moment: TickTime) -> Option<ScreenTime> {
        let newest_first = self.gaps.into_iter().flatten().rev();
        let reached = newest_first.take_while(|gap| moment < TickTime::of_tick(gap.newer));
        match reached
            .last()
            .filter(|gap| TickTime::of_tick(gap.older) < moment)
        {
            Some(gap) => Some(ScreenTime::between(gap.older, gap.newer, moment)),
            None => Some(ScreenTime::locate(moment, self.sent, |sent| sent.tick)?.0),
        }
    }

    /// Whether a recent moment of `shown` is blended from a frame that is past the rewind's limit,
    /// or any from one that has left the history. A gap must not let a client reach further back.
    pub(super) fn blends_old_frame(&self, shown: Range<TickTime>, settings: &Settings) -> bool {
        let [limit, forgotten] = [settings.max_rewind_ms, settings.history_ms]
            .map(|millis| self.present - Duration::from_millis(millis.into()));
        self.gaps.into_iter().flatten().any(|gap| {
            let [older, newer] = [gap.older, gap.newer].map(|tick| self.ticks.time_of(tick));
            let is_shown = shown.start < TickTime::of_tick(gap.newer)
                && TickTime::of_tick(gap.older) < shown.end;
            is_shown && (older < forgotten || (older < limit && limit < newer))
        })
    }

    /// Refuses a pair of snapshots that no screen showed: a blend of two far apart would put
    /// players where they never were.
    pub(super) fn target_of(&self, screen: ScreenTime) -> Result<RewindTarget, Refusal> {
        let real = self.screen_at(screen.moment()).is_none_or(|found| {
            found == screen || (screen.fraction == 0 && found.older == screen.older)
        });
        real.then_some(RewindTarget::Screen(screen))
            .ok_or(Refusal::Impossible)
    }

    /// Moves an overdue shot up to the oldest moment that its connection may name.
    pub(super) fn clamped(&self, target: RewindTarget, overdue: Duration) -> RewindTarget {
        match target {
            _ if overdue.is_zero() => target,
            RewindTarget::Screen(screen) => {
                RewindTarget::Time(screen.moment().time(self.ticks) + overdue)
            }
            RewindTarget::Time(time) => RewindTarget::Time(time + overdue),
            RewindTarget::Present => target,
        }
    }

    /// The view this many steps after the trigger.
    pub(super) fn view(&self, target: RewindTarget, steps: u32) -> View {
        match target {
            RewindTarget::Screen(screen) => {
                let moment = screen.moment().after_ticks(steps);
                match self.screen_at(moment) {
                    Some(screen) => View::Between {
                        older: self.ticks.time_of(screen.older),
                        newer: self.ticks.time_of(screen.newer),
                        fraction: screen.weight(),
                    },
                    None => View::At(moment.time(self.ticks)),
                }
            }
            RewindTarget::Time(time) => {
                let flown = self.ticks.time_of(steps.into()) - self.ticks.time_of(0);
                View::At((time + flown).min(self.present))
            }
            RewindTarget::Present => View::Present,
        }
    }
}

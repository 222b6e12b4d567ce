//! A plan laid out in time: when each bot is wanted, and where intervals are cut.

use std::ops::Range;
use std::time::Duration;

use lagswarm_base::time::{Time, micros};
use lagswarm_metrics::{Interval, Phase};

use super::Plan;

/// Intervals are as near to this long as their phase and stage allow.
const INTERVAL: Duration = Duration::from_secs(1);

/// The ramp, or one stage.
struct Leg {
    span: Range<Time>,
    ramp: Duration,
    from: u32,
    to: u32,
}

pub(super) struct Timeline {
    /// The ramp, then the stages.
    legs: Vec<Leg>,
}

impl Timeline {
    pub(super) fn new(plan: &Plan) -> Self {
        let stages = plan
            .stages
            .iter()
            .map(|stage| (stage.duration, stage.ramp, stage.bots));
        let (mut start, mut from) = (Time::ZERO, 0);
        let leg = |(duration, ramp, to)| {
            let span = start..start + duration;
            start = span.end;
            let from = std::mem::replace(&mut from, to);
            Leg {
                span,
                ramp,
                from,
                to,
            }
        };
        let all = [(plan.ramp, plan.ramp, plan.bots)]
            .into_iter()
            .chain(stages);
        Self {
            legs: all.map(leg).collect(),
        }
    }

    pub(super) fn ramp_end(&self) -> Time {
        self.legs[0].span.end
    }

    pub(super) fn end(&self) -> Time {
        self.legs[self.legs.len() - 1].span.end
    }

    /// The first stretch in which the bot of this rank is wanted, of those that end after `time`.
    pub(super) fn stay(&self, rank: u32, time: Time) -> Option<Range<Time>> {
        let mut joined = None;
        for leg in &self.legs {
            if (leg.from..leg.to).contains(&rank) {
                joined = Some(leg.after(rank - leg.from));
            } else if (leg.to..leg.from).contains(&rank) {
                let stay = joined.take()?..leg.after(leg.from - rank);
                if stay.end > time {
                    return Some(stay);
                }
            }
        }
        Some(joined?..self.end()).filter(|stay| stay.end > time)
    }

    /// The empty interval that begins at `start`, where the one before it ended.
    pub(super) fn interval_from(&self, start: Time) -> Interval {
        let Some(index) = self.legs.iter().position(|leg| start < leg.span.end) else {
            return drain_from(start, self.legs.len() - 2);
        };
        let left = micros(self.legs[index].span.end - start);
        let parts = ((left + micros(INTERVAL) / 2) / micros(INTERVAL)).max(1);
        Interval {
            start,
            end: start + Duration::from_micros(left / parts),
            phase: if index == 0 {
                Phase::Ramp
            } else {
                Phase::Measured
            },
            stage: index.saturating_sub(1),
            ..Interval::default()
        }
    }

    /// The empty interval that follows `last`. After a stop, all are of the drain.
    pub(super) fn interval_after(&self, last: &Interval, stopped: bool) -> Interval {
        match stopped {
            true => drain_from(last.end, last.stage),
            false => self.interval_from(last.end),
        }
    }
}

fn drain_from(start: Time, stage: usize) -> Interval {
    Interval {
        start,
        end: start + INTERVAL,
        phase: Phase::Drain,
        stage,
        ..Interval::default()
    }
}

impl Leg {
    /// When so many bots have joined or left.
    fn after(&self, bots: u32) -> Time {
        let offset = self.ramp * bots / self.from.abs_diff(self.to);
        self.span.start + offset
    }
}

//! A plan laid out in time: when each bot is wanted, and where intervals are cut.

use std::iter::once;
use std::mem::replace;
use std::ops::Range;
use std::time::Duration;

use lagswarm_base::time::{Time, micros};
use lagswarm_metrics::{Interval, RunPhase};

use super::plan::{LoadStage, Plan};

const MIN_INTERVAL: Duration = Duration::from_millis(100);
/// The drain ends with its last answer, so its intervals need not be short.
const DRAIN_INTERVAL: Duration = Duration::from_secs(1);

/// The ramp, or one stage.
struct LoadSegment {
    span: Range<Time>,
    ramp: Duration,
    from: u32,
    to: u32,
}

pub(super) struct LoadSchedule {
    /// The ramp comes first, and then the stages.
    segments: Vec<LoadSegment>,
    interval: Duration,
}

impl LoadSchedule {
    pub(super) fn new(plan: &Plan) -> Self {
        let ramp = LoadStage {
            ramp: plan.ramp,
            ..LoadStage::hold(plan.bots, plan.ramp)
        };
        let (mut end, mut bots) = (Time::ZERO, 0);
        let mut advance = |duration| {
            let start = end;
            end += duration;
            start..end
        };
        let segment = |stage: &LoadStage| LoadSegment {
            span: advance(stage.duration),
            ramp: stage.ramp,
            from: replace(&mut bots, stage.bots),
            to: stage.bots,
        };
        let segments = once(&ramp).chain(&plan.stages).map(segment).collect();
        let interval = plan.interval.max(MIN_INTERVAL);
        Self { segments, interval }
    }

    pub(super) fn ramp_end(&self) -> Time {
        self.segments[0].span.end
    }

    pub(super) fn end(&self) -> Time {
        self.segments[self.segments.len() - 1].span.end
    }

    /// Returns the first period that ends after `time` in which the bot of this rank is to play.
    pub(super) fn active_period(&self, rank: u32, time: Time) -> Option<Range<Time>> {
        let mut joined = None;
        for segment in &self.segments {
            if (segment.from..segment.to).contains(&rank) {
                joined = Some(segment.after(rank - segment.from));
            } else if (segment.to..segment.from).contains(&rank) {
                let period = joined.take()?..segment.after(segment.from - rank);
                if period.end > time {
                    return Some(period);
                }
            }
        }
        Some(joined?..self.end()).filter(|period| period.end > time)
    }

    /// Returns the empty interval that begins at `start`, where the one before it ended.
    pub(super) fn interval_from(&self, start: Time) -> Interval {
        let Some(index) = self
            .segments
            .iter()
            .position(|segment| start < segment.span.end)
        else {
            return drain_from(start, self.segments.len() - 2);
        };
        let left = micros(self.segments[index].span.end - start);
        let count = ((left + micros(self.interval) / 2) / micros(self.interval)).max(1);
        Interval {
            start,
            end: start + Duration::from_micros(left / count),
            phase: if index == 0 {
                RunPhase::Ramp
            } else {
                RunPhase::Measured
            },
            stage: index.saturating_sub(1),
            ..Interval::default()
        }
    }

    /// Returns the empty interval that follows `last`. After a stop, it belongs to the drain.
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
        end: start + DRAIN_INTERVAL,
        phase: RunPhase::Drain,
        stage,
        ..Interval::default()
    }
}

impl LoadSegment {
    /// Returns when so many bots have joined or left.
    fn after(&self, bots: u32) -> Time {
        let offset = self.ramp * bots / self.from.abs_diff(self.to);
        self.span.start + offset
    }
}

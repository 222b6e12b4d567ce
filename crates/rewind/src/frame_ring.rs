//! The ring of frames, and which two of them a view means.
//!
//! A frame's *index* counts from the oldest. Its *place* is its row in every table.

use std::ops::Range;
use std::time::Duration;

use lagswarm_base::prefetch::prefetch_lines;
use lagswarm_base::time::{Time, micros};

use crate::config::Config;
use crate::grid::GridLayout;
use crate::verdict::Rejection;
use crate::view::View;

/// One, in fixed point.
const ONE_FRAME: u64 = 1 << 40;

/// What a frame has besides its rows in the tables.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(crate) struct Frame {
    pub(crate) time: Time,
    /// The sum, over all frames so far, of the furthest move in each. No anchor that blends between
    /// two frames moves further along the ground than the difference of their totals.
    pub(crate) total_movement: f64,
    /// How far any player's shapes reach from their anchor, along the ground.
    pub(crate) reach: f32,
    /// The slot table's counts when the frame was finished.
    pub(crate) evictions: u32,
    pub(crate) irregularities: u32,
    pub(crate) moving_walls: usize,
    pub(crate) grid: GridLayout,
}

#[derive(Clone, Copy)]
pub(crate) struct FrameRef<'a> {
    pub(crate) index: usize,
    pub(crate) place: usize,
    pub(crate) frame: &'a Frame,
}

/// Two frames, and the fraction between them.
pub(crate) type FramePair<'a> = (FrameRef<'a>, FrameRef<'a>, f32);

#[derive(Debug)]
pub(crate) struct FrameRing {
    /// By place.
    pub(crate) frames: Vec<Frame>,
    /// The place of the oldest.
    first: usize,
    len: usize,
    tick_us: u64,
    history_us: u64,
    max_rewind_us: u64,
    /// The mean rate of the kept frames, in units of [`ONE_FRAME`], for guessing where a time
    /// falls.
    frames_per_us: u64,
    oldest: Time,
    newest: Time,
}

impl FrameRing {
    pub(crate) fn new(config: &Config, frames: usize) -> Self {
        Self {
            frames: vec![Frame::default(); frames],
            first: 0,
            len: 0,
            tick_us: micros(config.tick),
            history_us: micros(config.history),
            max_rewind_us: micros(config.max_rewind.min(config.history)),
            frames_per_us: 0,
            oldest: Time::ZERO,
            newest: Time::ZERO,
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn place(&self, index: usize) -> usize {
        let place = self.first + index;
        place.checked_sub(self.frames.len()).unwrap_or(place)
    }

    #[inline(always)]
    fn at(&self, index: usize) -> FrameRef<'_> {
        let place = self.place(index);
        FrameRef {
            index,
            place,
            frame: &self.frames[place],
        }
    }

    #[inline(always)]
    pub(crate) fn present(&self) -> Option<Time> {
        (self.len > 0).then_some(self.newest)
    }

    /// Also drops the frames that the window can then do without.
    pub(crate) fn push(&mut self, frame: Frame) {
        while self.expire_oldest(frame.time) {}
        let place = self.place(self.len);
        self.frames[place] = frame;
        self.newest = frame.time;
        if self.len == 0 {
            self.oldest = frame.time;
        }
        let span_us = self.newest.as_micros() - self.oldest.as_micros();
        self.frames_per_us = self.len as u64 * ONE_FRAME / span_us.max(1);
        self.len += 1;
    }

    pub(crate) fn clear(&mut self) {
        (self.first, self.len) = (0, 0);
        (self.oldest, self.newest) = (Time::ZERO, Time::ZERO);
    }

    /// Starts fetching what `expire_oldest` and `push` will read and write.
    pub(crate) fn prefetch(&self) {
        for index in [1, 2, self.len] {
            prefetch_lines::<1>(self.frames.as_ptr().wrapping_add(self.place(index)).cast());
        }
    }

    /// Drops the oldest frame, if the window which ends at `now` can do without it.
    #[inline(always)]
    pub(crate) fn expire_oldest(&mut self, now: Time) -> bool {
        let has_expired = self.len > 1 && micros(now - self.at(1).frame.time) >= self.history_us;
        if has_expired {
            (self.oldest, self.first) = (self.at(1).frame.time, self.place(1));
            self.len -= 1;
        }
        has_expired
    }

    /// Adds places after the newest frame of a full ring, and gives them.
    #[cold]
    pub(crate) fn grow(&mut self, count: usize) -> Range<usize> {
        let at = if self.first == 0 {
            self.len
        } else {
            self.first
        };
        (self.frames).splice(at..at, std::iter::repeat_n(Frame::default(), count));
        if self.first > 0 {
            self.first += count;
        }
        at..at + count
    }

    /// The time that a view stands for.
    #[inline(always)]
    pub(crate) fn time_of(&self, view: View) -> Result<Time, Rejection> {
        match view {
            View::Present => Ok(self.newest),
            View::At(time) => Ok(time),
            View::Between {
                older,
                newer,
                fraction,
            } => {
                if older > newer || !(0.0..=1.0).contains(&fraction) {
                    return Err(Rejection::Invalid);
                }
                let span_us = newer.as_micros() - older.as_micros();
                // Signed numbers convert in one instruction, and no clock runs for 2^63 µs.
                let span = span_us.min(i64::MAX as u64) as i64 as f64;
                let part_us = (span * f64::from(fraction) + 0.5) as i64 as u64;
                Ok(Time::from_micros(older.as_micros() + part_us.min(span_us)))
            }
        }
    }

    /// How far `time` is behind the newest frame.
    #[inline(always)]
    pub(crate) fn depth_of(&self, time: Time) -> Duration {
        self.newest - time
    }

    /// The oldest time that a shot may reach.
    #[inline(always)]
    pub(crate) fn reach_limit(&self) -> Time {
        self.back_by(self.max_rewind_us)
    }

    /// The oldest time that history covers.
    #[inline(always)]
    pub(crate) fn history_limit(&self) -> Time {
        self.back_by(self.history_us)
    }

    #[inline(always)]
    fn back_by(&self, span_us: u64) -> Time {
        Time::from_micros(self.newest.as_micros().saturating_sub(span_us)).max(self.oldest)
    }

    /// The frames of a view that stands for `time`, which the caller has found to be within a
    /// limit.
    #[inline(always)]
    pub(crate) fn resolve(&self, view: View, time: Time) -> Result<FramePair<'_>, Rejection> {
        if self.len == 0 {
            return Err(Rejection::TooOld);
        }
        if time.as_micros() > self.newest.as_micros().saturating_add(self.tick_us) {
            return Err(Rejection::Future);
        }
        if let View::Between {
            older,
            newer,
            fraction,
        } = view
            && older >= self.oldest
            && let Some(from) = self.exactly_at(older)
            && let Some(to) = self.exactly_at(newer)
        {
            return Ok((if fraction == 1.0 { to } else { from }, to, fraction));
        }
        if time >= self.newest {
            let newest = self.at(self.len - 1);
            return Ok((newest, newest, 0.0));
        }
        let guess = self.guess(time).min(self.len.saturating_sub(2));
        let (mut from, mut to) = (self.at(guess), self.at(guess + 1));
        if !(from.frame.time..to.frame.time).contains(&time) {
            let index = self.search(time);
            (from, to) = (self.at(index), self.at(index + 1));
        }
        let (since, until) = (from.frame.time.as_micros(), to.frame.time.as_micros());
        Ok((from, to, ratio(time.as_micros() - since, until - since)))
    }

    /// Whether a view names two frames within the window, of which one was never recorded.
    #[cfg(feature = "trace")]
    pub(crate) fn lacks_frames_of(&self, view: View) -> bool {
        let View::Between { older, newer, .. } = view else {
            return false;
        };
        let is_missing = |time| self.exactly_at(time).is_none();
        self.len > 0 && older >= self.oldest && (is_missing(older) || is_missing(newer))
    }

    /// The frame at exactly `time`, which is not before the oldest.
    #[inline(always)]
    fn exactly_at(&self, time: Time) -> Option<FrameRef<'_>> {
        let guess = self.at(self.guess(time));
        if guess.frame.time == time {
            return Some(guess);
        }
        Some(self.at(self.search(time))).filter(|found| found.frame.time == time)
    }

    /// The last frame at or before `time`, if frames are evenly spaced.
    #[inline(always)]
    fn guess(&self, time: Time) -> usize {
        let age_us = self.newest.as_micros().saturating_sub(time.as_micros());
        // The bias makes the guess right for a time that is exactly on a frame.
        let back = (age_us.wrapping_mul(self.frames_per_us)).wrapping_add(ONE_FRAME / 1000 * 999);
        (self.len - 1).saturating_sub((back / ONE_FRAME) as usize)
    }

    /// The last frame at or before `time`, which is not before the oldest.
    #[cold]
    #[inline(never)]
    fn search(&self, time: Time) -> usize {
        let (wrapped, early) = self.frames.split_at(self.first);
        let early = &early[..self.len.min(early.len())];
        let parts = [early, &wrapped[..self.len - early.len()]];
        let passed = parts.map(|part| part.partition_point(|frame| frame.time <= time));
        (passed[0] + passed[1]).saturating_sub(1)
    }
}

#[inline(always)]
fn ratio(part: u64, whole: u64) -> f32 {
    // Signed numbers convert in one instruction; halving makes any span fit.
    let shift = whole >> 63;
    (part >> shift) as i64 as f32 / (whole >> shift) as i64 as f32
}

//! The ring of frames, and which two of them a view means.

use std::time::Duration;

use fearless_simd::Simd;
use glam::Vec3Swizzles;
use lagswarm_base::time::{Time, micros};

use crate::body::{Blend, BodyHeader, Rig};
use crate::config::Config;
use crate::frame::Frame;
use crate::verdict::Rejection;

/// A first box that moves further than this between two frames has teleported.
const TELEPORT_M: f32 = 3.0;
/// Frames up to this many apart get their bound on movement from `total_movement`.
const MOVEMENT_SPAN: usize = 16;
/// One, in fixed point.
const ONE_FRAME: u64 = 1 << 40;

/// The moment that a shooter saw.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum View {
    /// The newest frame.
    Present,
    /// A time, blended from the frames on each side of it.
    At(Time),
    /// A blend of two frames that need not be neighbours, as a client shows two snapshots. If
    /// either time is not that of a kept frame, the view is treated as [`View::At`] the time that
    /// lies `fraction` of the way from `older` to `newer`.
    ///
    /// The reach limit applies to that blended time, and `older` may lie anywhere in the history.
    /// If a client names the pair, check that they are snapshots which it was sent one after the
    /// other.
    Between {
        /// The time of the older frame.
        older: Time,
        /// The time of the newer frame.
        newer: Time,
        /// From 0 at the older frame to 1 at the newer.
        fraction: f32,
    },
}

/// The frames that a view refers to, and the fraction between them.
#[derive(Clone, Copy)]
pub(crate) struct ResolvedView<'a> {
    pub(crate) older: &'a Frame,
    newer: &'a Frame,
    present: &'a Frame,
    pub(crate) fraction: f32,
    /// How far from their anchor in the older frame a player's boxes may be, in the horizontal
    /// plane.
    pub(crate) reach: f32,
}

impl<'a> ResolvedView<'a> {
    /// What a player of the older frame blends into. With `None`, the older pose holds.
    #[inline(always)]
    pub(crate) fn successor(&self, header: &BodyHeader) -> Option<&'a BodyHeader> {
        self.newer.find_again(header).filter(|next| {
            next.life == header.life
                && next.anchor.distance_squared(header.anchor) <= TELEPORT_M * TELEPORT_M
        })
    }

    /// The boxes of a player of the older frame.
    #[inline(always)]
    pub(crate) fn blend(&self, rig: &Rig, header: &'a BodyHeader) -> Blend<'a> {
        self.blend_into(rig, header, self.successor(header))
    }

    /// The same, for a caller who has found the successor already.
    #[inline(always)]
    pub(crate) fn blend_into(
        &self,
        rig: &Rig,
        header: &'a BodyHeader,
        successor: Option<&'a BodyHeader>,
    ) -> Blend<'a> {
        let older = self.older.body(rig, header);
        let (newer, fraction) = match successor {
            Some(next) => (self.newer.body(rig, next), self.fraction),
            None => (older, 0.0),
        };
        Blend {
            older,
            newer,
            fraction,
        }
    }

    /// Whether a player of the older frame is living the same life in the present.
    #[inline(always)]
    pub(crate) fn is_same_life(&self, header: &BodyHeader) -> bool {
        self.present
            .find_again(header)
            .is_some_and(|now| now.life == header.life)
    }

    #[inline(always)]
    pub(crate) fn prefetch_headers<S: Simd>(&self, simd: S, slot: usize) {
        self.older.prefetch_header(simd, slot);
        self.newer.prefetch_header(simd, slot);
    }

    /// Prefetches all the memory that a test of this slot's boxes will read, even if it hits.
    #[inline(always)]
    pub(crate) fn prefetch_bodies<S: Simd>(&self, simd: S, rig: &Rig, slot: usize) {
        self.older.prefetch_rows(simd, rig, slot);
        self.newer.prefetch_rows(simd, rig, slot);
        self.present.prefetch_header(simd, slot);
    }
}

#[derive(Debug)]
pub(crate) struct FrameRing {
    /// Oldest first. The times are repeated here, so that finding a frame touches no other.
    /// Shifting these small entries once a frame costs less than wrapping indices in every shot.
    frames: Vec<(Time, Box<Frame>)>,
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
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            frames: Vec::with_capacity(config.frames()),
            tick_us: micros(config.tick),
            history_us: micros(config.history),
            max_rewind_us: micros(config.max_rewind.min(config.history)),
            frames_per_us: 0,
            oldest: Time::ZERO,
            newest: Time::ZERO,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.frames.len()
    }

    #[inline(always)]
    pub(crate) fn present(&self) -> Option<&Frame> {
        self.frames.last().map(|(_, frame)| &**frame)
    }

    pub(crate) fn push(&mut self, frame: Box<Frame>) {
        self.newest = frame.time;
        self.frames.push((frame.time, frame));
        self.oldest = self.frames[0].0;
        let span_us = self.newest.as_micros() - self.oldest.as_micros();
        self.frames_per_us = (self.frames.len() - 1) as u64 * ONE_FRAME / span_us.max(1);
    }

    /// Takes every frame.
    pub(crate) fn drain(&mut self) -> impl DoubleEndedIterator<Item = Box<Frame>> {
        (self.oldest, self.newest) = (Time::ZERO, Time::ZERO);
        self.frames.drain(..).map(|(_, frame)| frame)
    }

    /// Takes the oldest frame if the window that ends at `now` can do without it.
    pub(crate) fn pop_expired(&mut self, now: Time) -> Option<Box<Frame>> {
        let next = self.frames.get(1)?.0;
        if micros(now - next) < self.history_us {
            return None;
        }
        self.oldest = next;
        Some(self.frames.remove(0).1)
    }

    /// How far this player has moved horizontally since last recorded in the same life, up to the
    /// most that blends.
    #[inline(always)]
    pub(crate) fn moved(&self, header: &BodyHeader, previous: Option<&BodyHeader>) -> f32 {
        let previous = previous.filter(|previous| previous.life == header.life);
        let Some(last) = previous.or_else(|| self.last_in_life(header)) else {
            return 0.0;
        };
        (header.anchor - last.anchor).xz().length().min(TELEPORT_M)
    }

    #[cold]
    fn last_in_life(&self, header: &BodyHeader) -> Option<&BodyHeader> {
        let mut recent = self.frames.iter().rev().take(MOVEMENT_SPAN);
        recent.find_map(|(_, frame)| {
            frame
                .find(header.id)
                .filter(|last| last.life == header.life)
        })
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
                let part_us = (span_us as f64 * f64::from(fraction) + 0.5) as u64;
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
    pub(crate) fn resolve(&self, view: View, time: Time) -> Result<ResolvedView<'_>, Rejection> {
        if self.frames.is_empty() {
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
        {
            let (from, to) = (self.index_at(older), self.index_at(newer));
            if self.frames[from].0 == older && self.frames[to].0 == newer {
                let from = if fraction == 1.0 { to } else { from };
                return Ok(self.moment(from, to, fraction));
            }
        }
        let index = self.index_at(time);
        let since = self.frames[index].0.as_micros();
        Ok(match self.frames.get(index + 1) {
            Some(next) => {
                let fraction = ratio(time.as_micros() - since, next.0.as_micros() - since);
                self.moment(index, index + 1, fraction)
            }
            None => self.moment(index, index, 0.0),
        })
    }

    #[inline(always)]
    fn moment(&self, from: usize, to: usize, fraction: f32) -> ResolvedView<'_> {
        let (older, newer) = (&*self.frames[from].1, &*self.frames[to].1);
        let total_movement = (newer.total_movement - older.total_movement) as f32;
        let known = to - from <= MOVEMENT_SPAN && total_movement < TELEPORT_M;
        let moved = if known { total_movement } else { TELEPORT_M };
        let reach = if newer.reach > older.reach {
            newer.reach
        } else {
            older.reach
        };
        ResolvedView {
            older,
            newer,
            present: &self.frames[self.frames.len() - 1].1,
            fraction,
            reach: reach + moved * fraction,
        }
    }

    /// The last frame at or before `time`, which is not before the oldest.
    #[inline(always)]
    fn index_at(&self, time: Time) -> usize {
        let age_us = self.newest.as_micros().saturating_sub(time.as_micros());
        // The bias makes the guess right for a time that is exactly on a frame.
        let back = (age_us
            .wrapping_mul(self.frames_per_us)
            .wrapping_add(ONE_FRAME / 1000 * 999)
            / ONE_FRAME) as usize;
        let guess = (self.frames.len() - 1).saturating_sub(back);
        let ends_later = self.frames.get(guess + 1).is_none_or(|next| next.0 > time);
        if self.frames[guess].0 <= time && ends_later {
            return guess;
        }
        self.search(time)
    }

    #[inline(never)]
    fn search(&self, time: Time) -> usize {
        (self.frames.partition_point(|&(at, _)| at <= time)).saturating_sub(1)
    }
}

#[inline(always)]
fn ratio(part: u64, whole: u64) -> f32 {
    // Signed numbers convert in one instruction; halving makes any span fit.
    let shift = whole >> 63;
    (part >> shift) as i64 as f32 / (whole >> shift) as i64 as f32
}

//! The history itself, and recording into it.

use fearless_simd::Simd;
use glam::{Quat, Vec4};
use lagswarm_base::geometry::Transform;
use lagswarm_base::time::Time;

use crate::body::{Rig, Rows};
use crate::config::{Config, ConfigError, MAX_BOXES, MAX_COORDINATE, MAX_FRAMES, MAX_PLAYERS};
use crate::frame::{Frame, SlotAllocator};
use crate::frame_ring::FrameRing;
use crate::grid::Places;
use crate::lanes::{SimdBackend, prefetch_lines, with_simd};
use crate::pack::{measure, pack};
use crate::walls::Walls;

/// The recent past of one match's hitboxes.
#[derive(Debug)]
pub struct History {
    pub(crate) backend: SimdBackend,
    pub(crate) rig: Rig,
    pub(crate) walls: Walls,
    pub(crate) ring: FrameRing,
    /// Frames waiting to be used.
    #[expect(
        clippy::vec_box,
        reason = "they move to the timeline and back, and are large"
    )]
    spare: Vec<Box<Frame>>,
    places: Places,
    rows: Box<Rows>,
    players: usize,
}

/// Why a frame, or a player in it, was not recorded. The history is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The frame is not later than the newest, whose time this is.
    #[error("a frame must be later than the one before it, which is at {} µs", .0.as_micros())]
    NotLater(Time),
    /// The window already holds as many frames as it may.
    #[error("more than {MAX_FRAMES} frames fall within the history's window")]
    TooManyFrames,
    /// The frame already holds as many players as it may.
    #[error("a frame holds at most {MAX_PLAYERS} players")]
    TooManyPlayers,
    /// The frame already holds the player with this id.
    #[error("player {0} is in the frame twice")]
    Repeated(u32),
    /// The pose does not fit the rig.
    #[error("player {id} has {given} boxes, but the rig has {rig}")]
    #[non_exhaustive]
    BoxCount {
        /// The player.
        id: u32,
        /// The boxes in the pose.
        given: usize,
        /// The boxes in the rig.
        rig: usize,
    },
    /// This player has a position that is not finite or is too far out.
    #[error("player {0} has a box that is not within {MAX_COORDINATE} m of the origin")]
    Position(u32),
    /// This player has a rotation that is zero or not finite.
    #[error("player {0} has a box whose quaternion is zero or not finite")]
    Rotation(u32),
}

impl History {
    /// An empty history, with all the memory that `config` calls for.
    ///
    /// # Errors
    /// Names what in `config` is out of range.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        config.validate()?;
        let rig = Rig::new(&config.rig);
        let spare = (0..config.frames()).map(|_| Frame::with_room(&rig, config.players));
        Ok(Self {
            backend: SimdBackend::choose(config.code_path),
            spare: spare.collect(),
            rig,
            walls: Walls::new(&config.walls),
            ring: FrameRing::new(config),
            places: Places::with_room(config.players),
            rows: Box::new(Rows::ZERO),
            players: config.players,
        })
    }

    /// The instructions in use: `avx2` or `portable`.
    #[doc(hidden)]
    pub fn code_path(&self) -> &'static str {
        self.backend.name()
    }

    /// The time of the newest frame.
    #[inline]
    pub fn present(&self) -> Option<Time> {
        self.ring.present().map(|frame| frame.time)
    }

    /// Forgets every frame and keeps the memory, for a new match or a clock that starts again.
    pub fn clear(&mut self) {
        self.spare.extend(self.ring.drain().rev());
    }

    /// Clears it so that recording the same frames again allocates nothing. Frames are reused in
    /// no fixed order, so each gets the room for wide poses that any has needed.
    #[doc(hidden)]
    pub fn clear_for_repeat(&mut self) {
        self.clear();
        let most = self.spare.iter().map(|frame| frame.wide_room()).max();
        for frame in &mut self.spare {
            frame.set_wide_room(most.unwrap_or(0));
        }
    }

    /// Starts the frame at `time`, and forgets what falls out of the window. Frames need not be
    /// evenly spaced. Leave out of it the players who are dead or gone.
    ///
    /// # Errors
    /// If `time` is not after the newest frame, or frames come too densely.
    pub fn begin_frame(&mut self, time: Time) -> Result<FrameWriter<'_>, RecordError> {
        if let Some(newest) = self.present().filter(|&newest| newest >= time) {
            return Err(RecordError::NotLater(newest));
        }
        while let Some(frame) = self.ring.pop_expired(time) {
            self.spare.push(frame);
        }
        if self.ring.len() == MAX_FRAMES {
            return Err(RecordError::TooManyFrames);
        }
        let spare = self.spare.pop();
        let mut frame = spare.unwrap_or_else(|| Frame::with_room(&self.rig, self.players));
        frame.clear(time);
        with_simd!(self.backend, simd => frame.grid.prefetch(simd));
        if let Some(before) = self.ring.present() {
            frame.prefetch_to_follow(before, &self.rig);
        }
        self.places.clear();
        Ok(FrameWriter {
            history: self,
            frame: Some(frame),
            slots: SlotAllocator::default(),
            moved: 0.0,
        })
    }
}

/// A frame being recorded. It joins the history when it is finished or dropped.
#[derive(Debug)]
pub struct FrameWriter<'a> {
    history: &'a mut History,
    /// Taken when the writer is dropped.
    frame: Option<Box<Frame>>,
    slots: SlotAllocator,
    /// The furthest that any player has moved.
    moved: f32,
}

impl FrameWriter<'_> {
    /// Records one player: a transform for each box of the rig. `life` must change at each respawn.
    ///
    /// Positions are kept to 0.13 mm or better. Those on a grid of 2⁻¹² m, and near-unit
    /// quaternions on a grid of 2⁻¹⁴, are kept exactly.
    ///
    /// # Errors
    /// If the pose is unusable or the player is already there. The rest of the frame is kept.
    pub fn add(&mut self, id: u32, life: u32, boxes: &[Transform]) -> Result<(), RecordError> {
        match self.add_as_given(id, life, boxes) {
            Err(RecordError::Rotation(_)) => self.add_normalised(id, life, boxes),
            done => done,
        }
    }

    /// Makes this frame the present.
    pub fn finish(self) {}

    fn add_as_given(&mut self, id: u32, life: u32, boxes: &[Transform]) -> Result<(), RecordError> {
        with_simd!(self.history.backend, simd => self.store(simd, id, life, boxes))
    }

    #[cold]
    fn add_normalised(
        &mut self,
        id: u32,
        life: u32,
        boxes: &[Transform],
    ) -> Result<(), RecordError> {
        let mut normalised = [Transform::default(); MAX_BOXES];
        for (normalised, place) in normalised.iter_mut().zip(boxes) {
            if !place.position.is_finite() {
                return Err(RecordError::Position(id));
            }
            let rotation = Vec4::from(place.rotation).try_normalize();
            let rotation = rotation.ok_or(RecordError::Rotation(id))?;
            *normalised = Transform::new(place.position, Quat::from_vec4(rotation));
        }
        self.add_as_given(id, life, &normalised[..boxes.len()])
    }

    #[inline(always)]
    fn store<S: Simd>(
        &mut self,
        simd: S,
        id: u32,
        life: u32,
        boxes: &[Transform],
    ) -> Result<(), RecordError> {
        let History {
            rig,
            ring,
            places,
            rows,
            ..
        } = &mut *self.history;
        let frame = self.frame.as_mut().expect("only drop takes the frame");
        if boxes.len() != rig.len() {
            let (given, rig) = (boxes.len(), rig.len());
            return Err(RecordError::BoxCount { id, given, rig });
        }
        if frame.find(id).is_some() {
            return Err(RecordError::Repeated(id));
        }
        if frame.players() == MAX_PLAYERS {
            return Err(RecordError::TooManyPlayers);
        }
        // The caller's boxes are often out of the cache.
        prefetch_lines::<S, 9>(simd, boxes.as_ptr().cast());
        let previous = ring.present().and_then(|before| before.find(id));
        let slot = self.slots.pick(frame, ring.present(), previous);
        frame.prefetch_rows(simd, rig, slot as usize + 1);
        let mut header = measure(rig, id, life, boxes).ok_or(RecordError::Position(id))?;
        let reach = pack(simd, rig, &header, boxes, rows).ok_or(RecordError::Rotation(id))?;
        header.slot = slot;
        frame.insert(rig, header, rows);
        frame.reach = frame.reach.max(reach);
        places.push(header.anchor, slot as u16);
        self.moved = self.moved.max(ring.moved(&header, previous));
        Ok(())
    }
}

impl Drop for FrameWriter<'_> {
    fn drop(&mut self) {
        let Some(mut frame) = self.frame.take() else {
            return;
        };
        let History {
            backend,
            ring,
            places,
            ..
        } = &mut *self.history;
        with_simd!(*backend, simd => frame.grid.build(simd, places));
        let total_movement = ring.present().map_or(0.0, |last| last.total_movement);
        frame.total_movement = total_movement + f64::from(self.moved);
        ring.push(frame);
    }
}

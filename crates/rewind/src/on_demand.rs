//! A history that keeps each player's state, and asks the game for a pose only when a shot is near.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use lagswarm_base::geometry::{Transform, Wall};
use lagswarm_base::prefetch::{prefetch, prefetch_lines};
use lagswarm_base::time::Time;

use crate::body::PackedBounds;
use crate::config::{Config, ConfigError};
use crate::frame_player::FramePlayer;
use crate::frame_table::FrameTable;
use crate::frame_writer::{FrameWriter, SLOTS_AHEAD};
use crate::history::History;
use crate::pose_source::PoseSource;
use crate::record_error::RecordError;
use crate::shape::Cylinder;

/// A history that stores a small state `S` for each player, in place of a pose.
///
/// Most poses are never read, so this spares the game most of its animation, and most of the
/// memory. It dereferences to a [`History`] for queries, and gives the same verdicts.
///
/// ```
/// use lagswarm_rewind::{Config, Cylinder, FramePlayer, OnDemandHistory, Options, Quat, Time};
/// use lagswarm_rewind::{Transform, Vec3, Verdict, View};
///
/// // Here the state is just the feet. A game would add its angles and its animation's time.
/// let config = Config::new(vec![Vec3::splat(0.1), Vec3::new(0.25, 0.7, 0.15)]);
/// let mut history = OnDemandHistory::new(&config, |feet: &Vec3, shapes| {
///     shapes[0] = Transform::new(feet + Vec3::Y * 1.6, Quat::IDENTITY);
///     shapes[1] = Transform::new(feet + Vec3::Y * 0.7, Quat::IDENTITY);
/// })?;
///
/// let feet = Vec3::new(0.0, 0.0, 10.0);
/// let mut frame = history.begin_frame(Time::ZERO)?;
/// frame.add(&FramePlayer::new(7, 0), Cylinder::new(feet + Vec3::Y, 0.1, 0.7), feet)?;
/// frame.finish();
///
/// let shot = history.ray(View::Present, Vec3::Y * 1.6, Vec3::Z, 200.0, &Options::default());
/// assert!(matches!(shot.verdict, Verdict::Hit(contact) if contact.box_index == 0));
/// assert_eq!(shot.reach.bad_pose, None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct OnDemandHistory<S> {
    history: History,
    state: PhantomData<S>,
}

type PoseFunction<S> = dyn Fn(&S, &mut [Transform]) + Send + Sync;

struct States<S> {
    table: FrameTable<S>,
    pose: Box<PoseFunction<S>>,
}

impl<S> fmt::Debug for States<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("States").finish_non_exhaustive()
    }
}

impl<S: Copy + Send + Sync + 'static> PoseSource for States<S> {
    fn pose(&self, cell: usize, shapes: &mut [Transform]) {
        (self.pose)(&self.table.items[cell], shapes);
    }
}

impl<S: Copy + Default + Send + Sync + 'static> OnDemandHistory<S> {
    /// An empty history. `pose` writes a transform for each shape of the player's rig, and must
    /// depend on nothing that changes but the state.
    ///
    /// # Errors
    /// Names what in `config` is out of range.
    pub fn new(
        config: &Config,
        pose: impl Fn(&S, &mut [Transform]) + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        let mut history = History::create(config, false)?;
        let mut table = FrameTable::new(history.storage.ring.frames.len(), 0, S::default());
        table.widen(history.storage.room());
        let pose = Box::new(pose);
        *history.poses = Some(Box::new(States { table, pose }));
        Ok(Self {
            history,
            state: PhantomData,
        })
    }

    /// Like [`History::clear`].
    pub fn clear(&mut self) {
        self.history.clear();
    }

    /// Like [`History::begin_frame`].
    ///
    /// # Errors
    /// If `time` is not after the newest frame, or frames come too densely.
    #[inline]
    pub fn begin_frame(&mut self, time: Time) -> Result<StateWriter<'_, S>, RecordError> {
        let source = self
            .history
            .poses
            .as_deref_mut()
            .map(|it| it as &mut dyn Any);
        let states = source.and_then(<dyn Any>::downcast_mut::<States<S>>);
        let states = &mut states.expect("`new` gave it these states").table;
        prefetch(states);
        let (mut frame, added) = FrameWriter::begin(&mut self.history.storage, time)?;
        if !added.is_empty() {
            states.insert_frames(&added);
        }
        frame.note_states(states.address(0), size_of::<S>());
        Ok(StateWriter {
            frame,
            states,
            last_size: None,
            last_bounds: PackedBounds::default(),
        })
    }
}

impl<S> Deref for OnDemandHistory<S> {
    type Target = History;

    #[inline]
    fn deref(&self) -> &History {
        &self.history
    }
}

/// A frame of an [`OnDemandHistory`] being recorded. It joins the history when it is finished or
/// dropped.
#[derive(Debug)]
pub struct StateWriter<'a, S> {
    frame: FrameWriter<'a>,
    states: &'a mut FrameTable<S>,
    /// Players are mostly alike, so the last one's packed bounds are kept, with all that they came
    /// from.
    last_size: Option<(usize, bool, [u32; 3])>,
    last_bounds: PackedBounds,
}

impl<S: Copy> StateWriter<'_, S> {
    /// Records one player. The closer that `bounds` fit the state's pose, the fewer poses are asked
    /// for. The limit on teleports applies to their centre.
    ///
    /// # Errors
    /// If the player is unusable or is already there. The rest of the frame is kept.
    #[inline(always)]
    pub fn add(
        &mut self,
        player: &FramePlayer,
        bounds: Cylinder,
        state: S,
    ) -> Result<(), RecordError> {
        let Cylinder {
            center,
            radius,
            half_height,
        } = bounds;
        let size = Some((
            player.rig,
            player.teleported,
            [player.scale, radius, half_height].map(f32::to_bits),
        ));
        if size != self.last_size {
            self.last_bounds = self.frame.pack_bounds(player, radius, half_height)?;
            self.last_size = size;
        }
        let cell = self
            .frame
            .add_bounds(player, center.into(), self.last_bounds)?;
        self.states.widen(self.frame.room());
        prefetch_lines::<1>(self.states.address(cell + SLOTS_AHEAD));
        self.states.items[cell] = state;
        Ok(())
    }

    /// Like [`FrameWriter::add_wall`].
    ///
    /// # Errors
    /// If the wall is unusable or is already there. The rest of the frame is kept.
    pub fn add_wall(&mut self, id: u32, wall: Wall) -> Result<(), RecordError> {
        self.frame.add_wall(id, wall)
    }

    /// Makes this frame the present.
    pub fn finish(self) {}
}

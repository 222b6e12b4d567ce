//! A history that keeps each player's state, and asks the game for a pose only when a shot is near.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use lagswarm_base::geometry::{Transform, Wall};
use lagswarm_base::prefetch::prefetch;
use lagswarm_base::time::Time;

use crate::config::{Config, ConfigError};
use crate::frame_player::FramePlayer;
use crate::frame_table::FrameTable;
use crate::frame_writer::FrameWriter;
use crate::history::History;
use crate::packed_size::{PackedSize, size_key};
use crate::pose_source::PoseSource;
use crate::record_error::RecordError;
use crate::shape::Cylinder;
use crate::slot_table::prefetch_ahead;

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
    last_size: PackedSize,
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
        let mut history = History::create(config, Some(size_of::<S>()))?;
        let mut table = FrameTable::new(history.storage.ring.frames.len(), 0, S::default());
        table.widen(history.storage.room());
        let pose = Box::new(pose);
        *history.poses = Some(Box::new(States { table, pose }));
        Ok(Self {
            history,
            last_size: PackedSize::NONE,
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
    #[inline(always)]
    pub fn begin_frame(&mut self, time: Time) -> Result<StateWriter<'_, S>, RecordError> {
        let source = self
            .history
            .poses
            .as_deref_mut()
            .map(|it| it as &mut dyn Any);
        let states = source.and_then(<dyn Any>::downcast_mut::<States<S>>);
        let states = &mut states.expect("`new` gave it these states").table;
        prefetch(states);
        let storage = &mut self.history.storage;
        let added = storage.begin_frame(time)?;
        if !added.is_empty() {
            states.insert_frames(&added);
        }
        storage.states.0 = states.address(0).addr();
        Ok(StateWriter {
            frame: FrameWriter::new(storage, time),
            states,
            last_size: &mut self.last_size,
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
    last_size: &'a mut PackedSize,
}

impl<S: Copy> StateWriter<'_, S> {
    /// Records one player. The closer that `bounds` fit the state's pose, the fewer poses are asked
    /// for. The limit on teleports applies to their centre.
    ///
    /// # Errors
    /// If the player is unusable or is already there. The rest of the frame is kept.
    pub fn add(
        &mut self,
        player: &FramePlayer,
        bounds: Cylinder,
        state: S,
    ) -> Result<(), RecordError> {
        if self.last_size.key != size_key(player, &bounds) {
            *self.last_size = PackedSize::new(self.frame.storage, player, &bounds)?;
        }
        let (center, size) = (bounds.center.into(), &*self.last_size);
        if !self.frame.storage.space.holds(center) {
            return Err(RecordError::Bounds(player.id));
        }
        let cell = self
            .frame
            .cell_for(player.id, |room| self.states.widen(room))?;
        self.frame.insert(player, center, (size.bounds, size.reach));
        prefetch_ahead(&self.states.items[cell]);
        self.states.items[cell] = state;
        Ok(())
    }

    /// Like [`add`](Self::add) for each of `players`, and faster.
    ///
    /// # Errors
    /// Gives the first. Every player who has none is recorded.
    #[inline(always)]
    pub fn add_all(
        &mut self,
        players: impl IntoIterator<Item = (FramePlayer, Cylinder, S)>,
    ) -> Result<(), RecordError> {
        let (mut players, mut outcome) = (players.into_iter(), Ok(()));
        while let Some((player, bounds, state)) =
            self.frame
                .insert_usual(*self.last_size, &mut self.states.items, &mut players)
        {
            outcome = outcome.and(self.add(&player, bounds, state));
        }
        outcome
    }

    /// Like [`FrameWriter::add_wall`].
    ///
    /// # Errors
    /// If the wall is unusable or is already there. The rest of the frame is kept.
    #[inline]
    pub fn add_wall(&mut self, id: u32, wall: Wall) -> Result<(), RecordError> {
        self.frame.add_wall(id, wall)
    }

    /// Makes this frame the present.
    pub fn finish(self) {}
}

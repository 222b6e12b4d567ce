//! What a trace holds, in memory.

use lagswarm_base::geometry::{Transform, Wall};
use lagswarm_base::time::Time;
use serde_json::Value;

use super::outcome::StatedVerdict;
use super::path::ShotPath;
use crate::frame_player::FramePlayer;
use crate::frame_writer::FrameWriter;
use crate::history::History;
use crate::options::Options;
use crate::record_error::RecordError;
use crate::verdict::{Reach, Verdict};

/// A line after the header.
#[derive(Clone, Debug, PartialEq)]
pub enum TraceEvent {
    /// The next frame.
    Frame(TraceFrame),
    /// A shot, to be judged against the frames so far.
    Shot(Box<TraceShot>),
}

/// Every player at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceFrame {
    /// The frame's time.
    pub time: Time,
    /// Each player, with the number of their shapes.
    pub players: Vec<(FramePlayer, usize)>,
    /// The shapes of each player in turn.
    pub boxes: Vec<Transform>,
    /// The walls that move, with their ids.
    pub walls: Vec<(u32, Wall)>,
}

impl TraceFrame {
    /// A frame with nobody in it.
    pub fn new(time: Time) -> Self {
        Self {
            time,
            ..Self::default()
        }
    }

    /// Adds a player.
    pub fn add(&mut self, player: FramePlayer, shapes: impl IntoIterator<Item = Transform>) {
        let before = self.boxes.len();
        self.boxes.extend(shapes);
        self.players.push((player, self.boxes.len() - before));
    }

    /// Each player, with their shapes.
    #[inline]
    pub fn poses(&self) -> impl Iterator<Item = (&FramePlayer, &[Transform])> {
        let mut rest = &self.boxes[..];
        (self.players.iter())
            .map_while(move |(player, count)| Some((player, rest.split_off(..*count)?)))
    }

    /// Records every player and wall. The frame joins `history` when the writer is dropped.
    pub fn record<'a>(&self, history: &'a mut History) -> Result<FrameWriter<'a>, RecordError> {
        let mut writer = history.begin_frame(self.time)?;
        for (player, shapes) in self.poses() {
            writer.add_player(player, shapes)?;
        }
        for &(id, wall) in &self.walls {
            writer.add_wall(id, wall)?;
        }
        Ok(writer)
    }
}

/// One query.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceShot {
    /// The id that the recording server gave the shot.
    pub id: Value,
    /// The player who fired. The shot passes through their boxes.
    pub shooter: u32,
    /// Where it goes.
    pub path: ShotPath,
    /// See [`Options::claimed`].
    pub claimed: Option<Vec<u32>>,
    /// See [`Options::head_first_by_rig`]. In a trace, these shapes all have one name.
    pub head_first: Vec<Option<usize>>,
    /// See [`Options::clamp`].
    pub clamp: bool,
    /// The verdict that the recording server gave the shot.
    pub stated: StatedVerdict,
}

impl TraceShot {
    /// A shot with the default options, and no verdict of its own.
    pub fn new(id: u64, shooter: u32, path: ShotPath) -> Self {
        Self {
            id: id.into(),
            shooter,
            path,
            claimed: None,
            head_first: Vec::new(),
            clamp: false,
            stated: StatedVerdict::default(),
        }
    }

    /// How many verdicts it gets.
    #[inline]
    pub fn verdict_count(&self) -> usize {
        match &self.path {
            ShotPath::Pellets { directions, .. } => directions.len(),
            _ => 1,
        }
    }

    /// Fills `verdicts`, whose length must be [`verdict_count`](Self::verdict_count).
    #[inline]
    pub fn judge(&self, history: &History, verdicts: &mut [Verdict]) -> Reach {
        let options = Options {
            shooter: Some(self.shooter),
            claimed: self.claimed.as_deref(),
            head_first: None,
            head_first_by_rig: &self.head_first,
            clamp: self.clamp,
        };
        let judgement = match self.path {
            ShotPath::Ray {
                view,
                origin,
                direction,
                range,
            } => history.ray(view, origin, direction, range, &options),
            ShotPath::Pellets {
                view,
                origin,
                ref directions,
                range,
            } => {
                return history.pellets(view, origin, directions, range, &options, verdicts);
            }
            ShotPath::Projectile {
                flight,
                step_seconds,
                ref views,
            } => {
                let view_of = |step| views[step as usize];
                history.projectile(flight, step_seconds, views.len() as u32, view_of, &options)
            }
        };
        verdicts[0] = judgement.verdict;
        judgement.reach
    }
}

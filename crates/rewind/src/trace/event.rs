//! What a trace holds, in memory.

use lagswarm_base::geometry::Transform;
use lagswarm_base::time::Time;
use serde_json::Value;

use super::outcome::StatedVerdict;
use super::path::ShotPath;
use crate::config::Config;
use crate::history::{FrameWriter, History, RecordError};
use crate::options::Options;
use crate::verdict::{Reach, Verdict};

/// What the frames and shots of a trace have in common.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceHeader {
    /// The history to judge them with.
    pub config: Config,
    /// The name of each box of the rig.
    pub names: Vec<String>,
}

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
    /// Each player's id and life.
    pub players: Vec<(u32, u32)>,
    /// The boxes of each player in turn.
    pub boxes: Vec<Transform>,
}

impl TraceFrame {
    /// Each player's id, life and boxes.
    #[inline]
    pub fn poses(&self) -> impl Iterator<Item = (u32, u32, &[Transform])> {
        let each = self.boxes.len().checked_div(self.players.len());
        let poses = self.boxes.chunks(each.unwrap_or(1).max(1));
        (self.players.iter().zip(poses)).map(|(&(id, life), boxes)| (id, life, boxes))
    }

    /// Records every player. The frame joins `history` when the writer is dropped.
    pub fn record<'a>(&self, history: &'a mut History) -> Result<FrameWriter<'a>, RecordError> {
        let mut writer = history.begin_frame(self.time)?;
        for (id, life, boxes) in self.poses() {
            writer.add(id, life, boxes)?;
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
    /// See [`Options::head_first`].
    pub head_first: Option<usize>,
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
            head_first: None,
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
            head_first: self.head_first,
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

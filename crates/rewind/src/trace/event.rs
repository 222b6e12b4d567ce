//! What a trace holds, in memory.

use serde_json::Value;

use super::Stated;
use crate::{
    Config, Flight, FrameWriter, History, Options, Reach, RecordError, Time, Transform, Vec3,
    Verdict, View,
};

/// What the frames and shots of a trace have in common.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    /// The history to judge them with.
    pub config: Config,
    /// The name of each box of the rig.
    pub names: Vec<String>,
}

/// A line after the header.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The next frame.
    Frame(Frame),
    /// A shot, to be judged against the frames so far.
    Shot(Box<Shot>),
}

/// Every player at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    /// When.
    pub time: Time,
    /// Each player's id and life.
    pub players: Vec<(u32, u32)>,
    /// The boxes of each player in turn.
    pub boxes: Vec<Transform>,
}

impl Frame {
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

/// Where a shot goes, and when.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are the arguments of the queries")]
pub enum Path {
    /// For [`History::ray`].
    Ray {
        view: View,
        origin: Vec3,
        direction: Vec3,
        range: f32,
    },
    /// For [`History::pellets`].
    Pellets {
        view: View,
        origin: Vec3,
        directions: Vec<Vec3>,
        range: f32,
    },
    /// For [`History::projectile`], with a view for each step.
    Projectile {
        flight: Flight,
        step_seconds: f32,
        views: Vec<View>,
    },
}

/// One query.
#[derive(Clone, Debug, PartialEq)]
pub struct Shot {
    /// Whatever its server called it.
    pub id: Value,
    /// Whose own boxes it passes through.
    pub shooter: u32,
    /// Where it goes.
    pub path: Path,
    /// See [`Options::claimed`].
    pub claimed: Option<Vec<u32>>,
    /// See [`Options::head_first`].
    pub head_first: Option<usize>,
    /// See [`Options::clamp`].
    pub clamp: bool,
    /// What its own server made of it.
    pub stated: Stated,
}

impl Shot {
    /// A shot with the default options, and no verdict of its own.
    pub fn new(id: u64, shooter: u32, path: Path) -> Self {
        Self {
            id: id.into(),
            shooter,
            path,
            claimed: None,
            head_first: None,
            clamp: false,
            stated: Stated::default(),
        }
    }

    /// How many verdicts it gets.
    #[inline]
    pub fn verdict_count(&self) -> usize {
        match &self.path {
            Path::Pellets { directions, .. } => directions.len(),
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
            Path::Ray {
                view,
                origin,
                direction,
                range,
            } => history.ray(view, origin, direction, range, &options),
            Path::Pellets {
                view,
                origin,
                ref directions,
                range,
            } => {
                return history.pellets(view, origin, directions, range, &options, verdicts);
            }
            Path::Projectile {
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

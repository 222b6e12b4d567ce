//! Writes a trace. Every number reads back as the same bits.

use std::io::{self, Write};

use serde::Serialize;

use super::fields::{
    FrameLine, HeaderLine, Kind, Micros, Player, Present, Projectile, RigBox, ShotLine, ViewField,
    WallBox, Whole,
};
use super::{Event, FORMAT, Frame, Header, Path, Shot, Stated};
use crate::{Time, Transform, View, Wall};

/// A trace being written.
pub(super) struct Writer<W> {
    output: W,
    names: Vec<String>,
    line: Vec<u8>,
}

#[derive(Serialize)]
struct Line<'a, T> {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(flatten)]
    fields: T,
    #[serde(flatten)]
    stated: Option<&'a Stated>,
}

impl<W: Write> Writer<W> {
    /// Writes the header.
    pub(super) fn new(output: W, Header { config, names }: &Header) -> io::Result<Self> {
        let part = |(name, half): (&String, &glam::Vec3)| RigBox {
            name: name.clone(),
            half: half.to_array(),
        };
        let wall = |wall: &Wall| WallBox {
            center: wall.center.into(),
            half: wall.half.into(),
        };
        let tick_us = config.tick.as_micros() as f64;
        let (exact_rate, whole_rate) = (1e6 / tick_us, (1e6 / tick_us).round());
        let fields = HeaderLine {
            format: Whole(FORMAT),
            tick_rate: if (1e6 / whole_rate).ceil() == tick_us {
                whole_rate
            } else {
                exact_rate
            },
            history_ms: config.history.as_micros() as f64 / 1e3,
            max_rewind_ms: config.max_rewind.as_micros() as f64 / 1e3,
            rig: names.iter().zip(&config.rig).map(part).collect(),
            walls: Some(config.walls.iter().map(wall).collect()),
        };
        let mut writer = Self {
            output,
            names: names.clone(),
            line: Vec::new(),
        };
        writer.put(Kind::Header, fields, None)?;
        Ok(writer)
    }

    /// Writes one line, in one piece.
    pub(super) fn write(&mut self, event: &Event) -> io::Result<()> {
        match event {
            Event::Frame(frame) => self.put(Kind::Frame, frame_line(frame), None),
            Event::Shot(shot) => {
                self.put(Kind::Shot, shot_line(shot, &self.names), Some(&shot.stated))
            }
        }
    }

    fn put(
        &mut self,
        kind: Kind,
        fields: impl Serialize,
        stated: Option<&Stated>,
    ) -> io::Result<()> {
        self.line.clear();
        serde_json::to_writer(
            &mut self.line,
            &Line {
                kind,
                fields,
                stated,
            },
        )?;
        self.line.push(b'\n');
        self.output.write_all(&self.line)
    }
}

fn micros(time: Time) -> Micros {
    Micros(time.as_micros().min(Micros::BOUND as u64 - 1) as i64)
}

fn frame_line(frame: &Frame) -> FrameLine {
    let players = frame.poses().map(|(id, life, boxes)| Player {
        id: Whole(id),
        life: Whole(life),
        boxes: boxes.iter().map(Transform::to_array).collect(),
    });
    FrameLine {
        time_us: micros(frame.time),
        players: players.collect(),
    }
}

fn view_field(view: &View) -> ViewField {
    match *view {
        View::Present => ViewField::Named(Present::Present),
        View::At(time) => ViewField::At(micros(time)),
        View::Between {
            older,
            newer,
            fraction,
        } => ViewField::Between {
            older_us: micros(older),
            newer_us: micros(newer),
            fraction,
        },
    }
}

fn shot_line(shot: &Shot, names: &[String]) -> ShotLine {
    let mut line = ShotLine {
        id: shot.id.clone(),
        shooter: Whole(shot.shooter),
        view_us: None,
        view: None,
        origin: [0.0; 3],
        dir: None,
        dirs: None,
        range: None,
        projectile: None,
        claimed: (shot.claimed.as_ref()).map(|ids| ids.iter().copied().map(Whole).collect()),
        head_first: shot.head_first.and_then(|index| names.get(index)).cloned(),
        clamp: shot.clamp.then_some(true),
    };
    match &shot.path {
        Path::Ray {
            view,
            origin,
            range,
            ..
        }
        | Path::Pellets {
            view,
            origin,
            range,
            ..
        } => {
            (line.origin, line.range) = (origin.to_array(), Some(*range));
            match view_field(view) {
                ViewField::At(micros) => line.view_us = Some(micros),
                other => line.view = Some(other),
            }
        }
        Path::Projectile {
            flight,
            step_seconds,
            views,
        } => {
            line.origin = flight.position.into();
            line.projectile = Some(Projectile {
                velocity: flight.velocity.into(),
                gravity: flight.gravity,
                radius: flight.radius,
                step_s: *step_seconds,
                steps: None,
                views: Some(views.iter().map(view_field).collect()),
            });
        }
    }
    match &shot.path {
        Path::Ray { direction, .. } => line.dir = Some(direction.to_array()),
        Path::Pellets { directions, .. } => {
            line.dirs = Some(directions.iter().map(|&dir| dir.into()).collect())
        }
        Path::Projectile { .. } => {}
    }
    line
}

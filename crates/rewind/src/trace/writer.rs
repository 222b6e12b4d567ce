//! Writes a trace. Every number reads back as the same bits.

use std::io::{self, Write};

use lagswarm_base::geometry::{Transform, Wall};
use lagswarm_base::time::Time;
use serde::Serialize;

use super::event::{TraceEvent, TraceFrame, TraceHeader, TraceShot};
use super::fields::{
    FORMAT, FrameLine, HeaderLine, LineKind, Micros, PlayerFields, Present, Projectile, RigBox,
    ShotLine, ViewField, WallBox, WholeNumber,
};
use super::outcome::StatedVerdict;
use super::path::ShotPath;
use crate::frame_ring::View;

/// A trace being written.
pub(super) struct Writer<W> {
    output: W,
    names: Vec<String>,
    line: Vec<u8>,
}

#[derive(Serialize)]
struct TaggedLine<'a, T> {
    #[serde(rename = "type")]
    kind: LineKind,
    #[serde(flatten)]
    fields: T,
    #[serde(flatten)]
    stated: Option<&'a StatedVerdict>,
}

impl<W: Write> Writer<W> {
    /// Writes the header.
    pub(super) fn new(output: W, TraceHeader { config, names }: &TraceHeader) -> io::Result<Self> {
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
            format: WholeNumber(FORMAT),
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
        writer.put(LineKind::Header, fields, None)?;
        Ok(writer)
    }

    /// Writes one line, in one piece.
    pub(super) fn write(&mut self, event: &TraceEvent) -> io::Result<()> {
        match event {
            TraceEvent::Frame(frame) => self.put(LineKind::Frame, frame_line(frame), None),
            TraceEvent::Shot(shot) => self.put(
                LineKind::Shot,
                shot_line(shot, &self.names),
                Some(&shot.stated),
            ),
        }
    }

    fn put(
        &mut self,
        kind: LineKind,
        fields: impl Serialize,
        stated: Option<&StatedVerdict>,
    ) -> io::Result<()> {
        self.line.clear();
        serde_json::to_writer(
            &mut self.line,
            &TaggedLine {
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

fn frame_line(frame: &TraceFrame) -> FrameLine {
    let players = frame.poses().map(|(id, life, boxes)| PlayerFields {
        id: WholeNumber(id),
        life: WholeNumber(life),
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

fn shot_line(shot: &TraceShot, names: &[String]) -> ShotLine {
    let mut line = ShotLine {
        id: shot.id.clone(),
        shooter: WholeNumber(shot.shooter),
        view_us: None,
        view: None,
        origin: [0.0; 3],
        dir: None,
        dirs: None,
        range: None,
        projectile: None,
        claimed: (shot.claimed.as_ref()).map(|ids| ids.iter().copied().map(WholeNumber).collect()),
        head_first: shot.head_first.and_then(|index| names.get(index)).cloned(),
        clamp: shot.clamp.then_some(true),
    };
    match &shot.path {
        ShotPath::Ray {
            view,
            origin,
            range,
            ..
        }
        | ShotPath::Pellets {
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
        ShotPath::Projectile {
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
        ShotPath::Ray { direction, .. } => line.dir = Some(direction.to_array()),
        ShotPath::Pellets { directions, .. } => {
            line.dirs = Some(directions.iter().map(|&dir| dir.into()).collect())
        }
        ShotPath::Projectile { .. } => {}
    }
    line
}

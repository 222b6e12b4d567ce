//! Writes a trace. Every number reads back as the same bits.

use std::io::{self, Write};

use lagswarm_base::geometry::Transform;
use lagswarm_base::time::Time;
use serde::Serialize;

use super::event::{TraceEvent, TraceFrame, TraceShot};
use super::fields::{
    FrameLine, LineKind, Micros, MovingWallFields, PlayerFields, Present, Projectile, ShotLine,
    ViewField, WholeNumber, since_format_2,
};
use super::header::{RigNames, TraceHeader};
use super::outcome::StatedVerdict;
use super::path::{ShotPath, read_path};
use crate::view::View;

/// A trace being written.
pub(super) struct Writer<W> {
    output: W,
    names: Vec<RigNames>,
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
    pub(super) fn new(output: W, header: TraceHeader) -> io::Result<Self> {
        let fields = header.to_line();
        let mut writer = Self {
            output,
            names: header.names,
            line: Vec::new(),
        };
        writer.put(LineKind::Header, fields, None)?;
        Ok(writer)
    }

    /// Writes one line, in one piece.
    pub(super) fn write(&mut self, event: &TraceEvent) -> io::Result<()> {
        match event {
            TraceEvent::Frame(frame) => {
                self.put(LineKind::Frame, frame_line(frame, &self.names), None)
            }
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

impl TraceShot {
    /// Whether a reader would accept it. One with a NaN or no direction would end the replay.
    pub fn is_readable(&self, header: &TraceHeader) -> bool {
        let line = serde_json::to_vec(&shot_line(self, &header.names));
        let line = line.and_then(|text| serde_json::from_slice(&text));
        line.is_ok_and(|line| read_path(&line, header.config.max_coordinate()).is_ok())
    }
}

fn micros(time: Time) -> Micros {
    Micros(time.as_micros().min(Micros::BOUND as u64 - 1) as i64)
}

fn frame_line(frame: &TraceFrame, names: &[RigNames]) -> FrameLine {
    let players = frame.poses().map(|(player, boxes)| PlayerFields {
        id: WholeNumber(player.id),
        life: WholeNumber(player.life),
        rig: since_format_2(
            names
                .get(player.rig)
                .filter(|_| names.len() > 1)
                .map(|names| &names.rig),
        ),
        scale: since_format_2((player.scale != 1.0).then_some(player.scale)),
        teleported: player.teleported.then_some(true.into()),
        boxes: boxes.iter().map(Transform::to_array).collect(),
    });
    let walls = frame.walls.iter().map(|(id, wall)| MovingWallFields {
        id: WholeNumber(*id),
        center: wall.center.into(),
        half: wall.half.into(),
        rotation: Some(wall.rotation.to_array()),
    });
    FrameLine {
        time_us: micros(frame.time),
        players: players.collect(),
        walls: since_format_2((!frame.walls.is_empty()).then(|| walls.collect::<Vec<_>>())),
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

fn shot_line(shot: &TraceShot, names: &[RigNames]) -> ShotLine {
    let mut heads = shot.head_first.iter().zip(names);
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
        head_first: heads.find_map(|(index, names)| names.shapes.get((*index)?).cloned()),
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
            (line.origin, line.range) = (origin.to_array(), Some(range.clamp(f32::MIN, f32::MAX)));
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

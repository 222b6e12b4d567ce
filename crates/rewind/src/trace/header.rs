//! A trace's header, and its line.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use glam::Quat;
use lagswarm_base::geometry::Wall;

use super::fields::{
    AxisField, CapsuleFields, HeaderLine, ShapeFields, WallFields, WholeNumber, since_format_2,
};
use super::notes::TraceNotes;
use crate::config::Config;
use crate::shape::{Axis, Shape};

const MAX_HISTORY_MS: f64 = 600_000.0;
/// A largest shape outside this range of radii suggests a wrong unit.
const USUAL_RADII_M: RangeInclusive<f32> = 0.02..=5.0;

/// What the frames and shots of a trace have in common.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceHeader {
    /// Format 1 holds one rig of boxes, in metres with Y up.
    pub format: u32,
    /// The history to judge them with.
    pub config: Config,
    /// The names for each rig.
    pub names: Vec<RigNames>,
}

/// The names of a rig and of its shapes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RigNames {
    /// It is empty for a trace's one unnamed rig.
    pub rig: String,
    /// In the rig's order.
    pub shapes: Vec<String>,
}

impl TraceHeader {
    /// A header of format 1, for a configuration with one rig of boxes.
    pub fn of_boxes(config: Config, shapes: Vec<String>) -> Self {
        let rig = String::new();
        Self {
            format: 1,
            config,
            names: vec![RigNames { rig, shapes }],
        }
    }

    /// The index, in each rig, of the first shape with this name.
    pub fn shapes_named(&self, name: &str) -> Vec<Option<usize>> {
        let index = |names: &RigNames| names.shapes.iter().position(|known| known == name);
        self.names.iter().map(index).collect()
    }

    /// Says why a trace with this header could not be read, if it could not.
    pub fn check(&self) -> Result<(), String> {
        let read = Self::from_line(self.to_line(), &mut TraceNotes::default())?;
        match read.names.len() == self.names.len() {
            true => Ok(()),
            false => Err("two rigs have the same name".into()),
        }
    }

    pub(super) fn from_line(line: HeaderLine, notes: &mut TraceNotes) -> Result<Self, String> {
        notes.format = line.format.0;
        if !(0.1..=10_000.0).contains(&line.tick_rate) {
            return Err(format!(
                "tick_rate is {}, but must be from 0.1 to 10000",
                line.tick_rate
            ));
        }
        let rigs: BTreeMap<String, Vec<ShapeFields>> =
            match (line.rig, notes.since_format_2("header.rigs", line.rigs)?) {
                (Some(rig), None) => [(String::new(), rig)].into(),
                (None, Some(rigs)) => rigs,
                (None, None) if notes.format == 1 => {
                    return Err("missing field `rig`; `rigs` needs format 2".into());
                }
                _ => return Err("a header needs exactly one of `rig` and `rigs`".into()),
            };
        let (mut config, mut names) = (Config::with_rigs(Vec::new()), Vec::new());
        for (rig, parts) in rigs {
            let shapes = parts.iter().map(|part| part.name.clone()).collect();
            names.push(RigNames { rig, shapes });
            let shapes = parts.into_iter().map(|part| read_shape(part, notes));
            config.rigs.push(shapes.collect::<Result<_, _>>()?);
        }
        // Round up, but allow a tiny margin for rates that were themselves computed from whole
        // microseconds.
        config.tick = Duration::from_micros((1e6 / line.tick_rate - 1e-6).ceil() as u64);
        config.history = span("history_ms", line.history_ms)?;
        config.max_rewind = span("max_rewind_ms", line.max_rewind_ms)?;
        config.unit_m = notes
            .since_format_2("header.unit_m", line.unit_m)?
            .unwrap_or(1.0);
        config.up = notes
            .since_format_2("header.up", line.up)?
            .map_or(Axis::Y, axis_of);
        config.teleport = notes.since_format_2("header.teleport", line.teleport)?;
        config.teleport_per_view = line.teleport_per_view == Some(true);
        for wall in line.walls.into_iter().flatten() {
            let rotation = notes.since_format_2("header.walls.rotation", wall.rotation)?;
            config
                .walls
                .push(turned_wall(wall.center, wall.half, rotation));
        }
        config.players = 0;
        note_unusual_size(&config, notes);
        if config.max_rewind > config.history {
            notes.add("`max_rewind_ms` is over `history_ms`, which is then the limit".into());
        }
        Ok(Self {
            format: line.format.0,
            config,
            names,
        })
    }

    pub(super) fn to_line(&self) -> HeaderLine {
        let (config, is_format_2) = (&self.config, self.format >= 2);
        let mut rigs = config.all_rigs().zip(&self.names).map(|(shapes, names)| {
            let parts = names.shapes.iter().zip(shapes).map(shape_fields);
            (&names.rig, parts.collect::<Vec<_>>())
        });
        let wall = |wall: &Wall| WallFields {
            center: wall.center.into(),
            half: wall.half.into(),
            rotation: since_format_2(
                (wall.rotation != Quat::IDENTITY).then(|| wall.rotation.to_array()),
            ),
        };
        let tick_us = config.tick.as_micros() as f64;
        let (exact_rate, whole_rate) = (1e6 / tick_us, (1e6 / tick_us).round());
        let (rig, rigs) = match is_format_2 {
            true => (None, Some(rigs.collect::<BTreeMap<_, _>>())),
            false => (rigs.next().map(|(_, parts)| parts), None),
        };
        HeaderLine {
            format: WholeNumber(self.format),
            tick_rate: if (1e6 / whole_rate).ceil() == tick_us {
                whole_rate
            } else {
                exact_rate
            },
            history_ms: config.history.as_micros() as f64 / 1e3,
            max_rewind_ms: config.max_rewind.as_micros() as f64 / 1e3,
            unit_m: since_format_2(is_format_2.then_some(config.unit_m)),
            up: since_format_2(is_format_2.then_some(name_of(config.up))),
            teleport: since_format_2(config.teleport.map(|limit| limit.min(f32::MAX))),
            teleport_per_view: config.teleport_per_view.then_some(true),
            rig,
            rigs: since_format_2(rigs),
            walls: Some(config.walls.iter().map(wall).collect()),
        }
    }
}

pub(super) fn turned_wall(center: [f32; 3], half: [f32; 3], rotation: Option<[f32; 4]>) -> Wall {
    let mut wall = Wall::new(center.into(), half.into());
    wall.rotation = rotation.map_or(Quat::IDENTITY, Quat::from_array);
    wall
}

fn read_shape(part: ShapeFields, notes: &mut TraceNotes) -> Result<Shape, String> {
    let sphere = notes.since_format_2("header.rig.sphere", part.sphere)?;
    let capsule: Option<CapsuleFields> =
        notes.since_format_2("header.rig.capsule", part.capsule)?;
    let name = part.name;
    match (part.half, sphere, capsule) {
        (Some(half), None, None) => Ok(Shape::Box { half: half.into() }),
        (None, Some(radius), None) => Ok(Shape::Sphere { radius }),
        (None, None, Some(capsule)) => Ok(Shape::Capsule {
            radius: capsule.radius,
            half_length: capsule.half_length,
            axis: axis_of(capsule.axis),
        }),
        _ if notes.format == 1 => Err(format!("{name:?} needs `half`; other shapes need format 2")),
        _ => Err(format!(
            "{name:?} needs exactly one of `half`, `sphere` and `capsule`"
        )),
    }
}

fn shape_fields((name, shape): (&String, Shape)) -> ShapeFields {
    let mut part = ShapeFields {
        name: name.clone(),
        half: None,
        sphere: None,
        capsule: None,
    };
    match shape {
        Shape::Box { half } => part.half = Some(half.into()),
        Shape::Sphere { radius } => part.sphere = since_format_2(radius),
        Shape::Capsule {
            radius,
            half_length,
            axis,
        } => {
            let axis = name_of(axis);
            part.capsule = since_format_2(CapsuleFields {
                radius,
                half_length,
                axis,
            });
        }
    }
    part
}

fn axis_of(name: AxisField) -> Axis {
    [Axis::X, Axis::Y, Axis::Z][name as usize]
}

fn name_of(axis: Axis) -> AxisField {
    [AxisField::X, AxisField::Y, AxisField::Z][axis as usize]
}

fn note_unusual_size(config: &Config, notes: &mut TraceNotes) {
    let radii = config.rigs.iter().flatten().map(Shape::bounding_radius);
    let radius_m = radii.fold(0.0, f32::max) * config.unit_m;
    if !USUAL_RADII_M.contains(&radius_m) {
        notes.add(format!(
            "the rig's size is unusual: its largest shape is {:.3} m across; if the trace has another unit, give `unit_m` in format 2",
            2.0 * radius_m
        ));
    }
}

fn span(field: &str, millis: f64) -> Result<Duration, String> {
    if !(0.0..=MAX_HISTORY_MS).contains(&millis) {
        return Err(format!(
            "{field} is {millis}, but must be from 0 to {MAX_HISTORY_MS}"
        ));
    }
    Ok(Duration::from_micros((millis * 1e3).round() as u64))
}

//! A shot's path, and how it is read from the shot's line.

use std::time::Duration;

use glam::Vec3;
use lagswarm_base::geometry::Flight;

use super::fields::{Projectile, ShotLine, ViewField};
use crate::config::MAX_COORDINATE;
use crate::view::View;

/// The most pellets in one shot of a trace.
pub const MAX_PELLETS: usize = 1024;
/// The most steps of one projectile in a trace.
pub const MAX_STEPS: usize = 10_000;

/// Where a shot goes, and when.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are the arguments of the queries")]
pub enum ShotPath {
    /// For [`History::ray`](crate::History::ray).
    Ray {
        view: View,
        origin: Vec3,
        direction: Vec3,
        range: f32,
    },
    /// For [`History::pellets`](crate::History::pellets).
    Pellets {
        view: View,
        origin: Vec3,
        directions: Vec<Vec3>,
        range: f32,
    },
    /// For [`History::projectile`](crate::History::projectile), with a view for each step.
    Projectile {
        flight: Flight,
        step_seconds: f32,
        views: Vec<View>,
    },
}

impl ShotPath {
    pub(super) fn views(&self) -> &[View] {
        match self {
            Self::Ray { view, .. } | Self::Pellets { view, .. } => std::slice::from_ref(view),
            Self::Projectile { views, .. } => views,
        }
    }

    pub(super) fn origin_mut(&mut self) -> &mut Vec3 {
        match self {
            Self::Ray { origin, .. } | Self::Pellets { origin, .. } => origin,
            Self::Projectile { flight, .. } => &mut flight.position,
        }
    }
}

/// The view of a projectile's step, if the first step's is a time and each is `step_s` later.
pub fn view_of_step(first: View, step_s: f32, step: u32) -> View {
    let later = Duration::from_micros((f64::from(step_s) * 1e6 * f64::from(step)).round() as u64);
    match first {
        View::At(start) => View::At(start + later),
        _ => first,
    }
}

pub(super) fn read_path(line: &ShotLine, max_coordinate: f32) -> Result<ShotPath, String> {
    let origin = Vec3::from(line.origin);
    if origin.abs().max_element() > max_coordinate {
        return Err(format!(
            "origin is not within {MAX_COORDINATE} m of the world's"
        ));
    }
    let range = match line.range {
        Some(range) if range >= 0.0 => Ok(range),
        Some(range) => Err(format!("range is {range}, but cannot be negative")),
        None => Err("missing field `range`".to_owned()),
    };
    match (line.dir, &line.dirs, &line.projectile) {
        (Some(dir), None, None) => Ok(ShotPath::Ray {
            view: shot_view(line)?,
            origin,
            direction: direction(dir)?,
            range: range?,
        }),
        (None, Some(dirs), None) if (1..=MAX_PELLETS).contains(&dirs.len()) => {
            let directions = dirs
                .iter()
                .map(|&dir| direction(dir))
                .collect::<Result<_, _>>()?;
            Ok(ShotPath::Pellets {
                view: shot_view(line)?,
                origin,
                directions,
                range: range?,
            })
        }
        (None, Some(_), None) => Err(format!(
            "`dirs` must hold from 1 to {MAX_PELLETS} directions"
        )),
        (None, None, Some(projectile)) => flight(line, projectile),
        _ => Err("a shot needs exactly one of `dir`, `dirs` and `projectile`".into()),
    }
}

fn direction(dir: [f32; 3]) -> Result<Vec3, String> {
    match Vec3::from(dir) {
        Vec3::ZERO => Err("the direction is zero".into()),
        direction if direction.is_finite() => Ok(direction),
        _ => Err("the direction is too long to be measured".into()),
    }
}

fn flight(line: &ShotLine, projectile: &Projectile) -> Result<ShotPath, String> {
    let &Projectile {
        velocity,
        gravity,
        radius,
        step_s,
        ..
    } = projectile;
    if !(step_s > 0.0 && step_s <= 10.0 && radius >= 0.0) {
        return Err(
            "a projectile needs a step_s above 0 and up to 10, and a radius of 0 or more".into(),
        );
    }
    let steps = match (&projectile.views, projectile.steps) {
        (Some(views), None) => views.len(),
        (None, Some(steps)) => steps.0 as usize,
        _ => return Err("a projectile needs exactly one of `steps` and `views`".into()),
    };
    if !(1..=MAX_STEPS).contains(&steps) {
        return Err(format!(
            "the projectile has {steps} steps, but must have from 1 to {MAX_STEPS}"
        ));
    }
    let views = match &projectile.views {
        Some(views) => views.iter().map(view).collect::<Result<_, _>>()?,
        None => evenly_spaced(shot_view(line)?, step_s, steps)?,
    };
    let (position, velocity) = (line.origin.into(), velocity.into());
    let flight = Flight::new(position, velocity, gravity, radius);
    Ok(ShotPath::Projectile {
        flight,
        step_seconds: step_s,
        views,
    })
}

fn evenly_spaced(first: View, step_s: f32, steps: usize) -> Result<Vec<View>, String> {
    match first {
        View::Between { .. } => Err("a projectile seen between snapshots needs `views`".into()),
        _ => Ok((0..steps as u32)
            .map(|step| view_of_step(first, step_s, step))
            .collect()),
    }
}

fn shot_view(line: &ShotLine) -> Result<View, String> {
    match (line.view_us, &line.view) {
        (Some(micros), None) => Ok(View::At(micros.time())),
        (None, Some(field)) => view(field),
        _ => Err("a shot needs exactly one of `view_us` and `view`".into()),
    }
}

fn view(field: &ViewField) -> Result<View, String> {
    match *field {
        ViewField::At(micros) => Ok(View::At(micros.time())),
        ViewField::Named(_) => Ok(View::Present),
        ViewField::Between {
            older_us,
            newer_us,
            fraction,
        } => {
            if older_us.0 > newer_us.0 || !(0.0..=1.0).contains(&fraction) {
                return Err(
                    "a view needs older_us up to newer_us, and a fraction from 0 to 1".into(),
                );
            }
            Ok(View::Between {
                older: older_us.time(),
                newer: newer_us.time(),
                fraction,
            })
        }
    }
}

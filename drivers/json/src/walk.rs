//! A random walk: the bot goes from one point of a disc to the next, and looks where it goes.

use std::f64::consts::TAU;

use fastrand::Rng;
use glam::{DVec2, DVec3};
use lagswarm_bots::driver::Time;

use crate::config::WalkTable;
use crate::error::{AtKey, JsonConfigError, require};

const DEFAULT_SPEED: f64 = 5.0;
const DEFAULT_RADIUS: f64 = 50.0;
const MAX_EXTENT: f64 = 1e9;
/// Bounds the work of one step, in case a fast bot is given a tiny disc.
const SHORTEST_LEG_S: f64 = 0.1;
/// How far the aim sways from the heading, in radians.
const SWAY: f64 = 0.3;

#[derive(Clone, Copy)]
pub(crate) struct WalkArea {
    speed: f64,
    radius: f64,
    center: DVec3,
}

impl WalkArea {
    pub(crate) fn new(table: &WalkTable) -> Result<Self, JsonConfigError> {
        let within = |key, value: f64, least: f64| {
            let range = format!("{value} is out of range; it must be from {least} to {MAX_EXTENT}");
            require((least..=MAX_EXTENT).contains(&value), &range).at(key)?;
            Ok::<_, JsonConfigError>(value)
        };
        let center = table.center.unwrap_or_default();
        for coordinate in center {
            within("center", coordinate, -MAX_EXTENT)?;
        }
        Ok(Self {
            speed: within("speed", table.speed.unwrap_or(DEFAULT_SPEED), 0.0)?,
            radius: within("radius", table.radius.unwrap_or(DEFAULT_RADIUS), 0.001)?,
            center: center.into(),
        })
    }

    fn random_point(&self, rng: &mut Rng) -> DVec2 {
        DVec2::from_angle(rng.f64() * TAU) * self.radius * rng.f64().sqrt()
    }
}

/// Where a bot is and where it looks. Yaw 0 is along +z, and turns towards +x.
pub(crate) struct WalkPose {
    pub(crate) position: DVec3,
    pub(crate) yaw: f64,
    pub(crate) pitch: f64,
}

impl WalkPose {
    pub(crate) fn aim(&self) -> DVec3 {
        let (level, pitch) = (DVec2::from_angle(self.yaw), DVec2::from_angle(self.pitch));
        DVec3::new(level.y * pitch.x, pitch.y, level.x * pitch.x)
    }
}

pub(crate) struct RandomWalk {
    area: WalkArea,
    rng: Rng,
    from: DVec2,
    to: DVec2,
    /// When it left `from`.
    left_s: Option<f64>,
}

impl RandomWalk {
    pub(crate) fn new(area: WalkArea, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            from: area.random_point(&mut rng),
            to: area.random_point(&mut rng),
            area,
            rng,
            left_s: None,
        }
    }

    pub(crate) fn pose_at(&mut self, time: Time) -> WalkPose {
        let now_s = time.as_micros() as f64 / 1e6;
        let left_s = self.left_s.get_or_insert(now_s);
        let progress = loop {
            let leg_s = (self.from.distance(self.to) / self.area.speed).max(SHORTEST_LEG_S);
            if now_s - *left_s < leg_s {
                break (now_s - *left_s).max(0.0) / leg_s;
            }
            *left_s += leg_s;
            (self.from, self.to) = (self.to, self.area.random_point(&mut self.rng));
        };
        let (here, heading) = (self.from.lerp(self.to, progress), self.to - self.from);
        let sway = SWAY * (progress * TAU).sin();
        let yaw = heading.x.atan2(heading.y) + sway;
        WalkPose {
            position: self.area.center + DVec3::new(here.x, 0.0, here.y),
            yaw: yaw - TAU * (yaw / TAU).round(),
            pitch: sway / 2.0,
        }
    }
}

//! Where a bot runs between its shots.

use std::f32::consts::TAU;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_bots::driver::Time;
use lagswarm_bots::driver::audit::{Obstacles, Ray, Vec3};

use crate::map::KnownWalls;

/// How many milliseconds a bot keeps its heading.
const LEG_MS: std::ops::Range<u64> = 400..1000;
const HEADINGS_TRIED: usize = 8;
/// A heading needs this much room, and a floor within this depth at the end of it.
const ROOM: f32 = 200.0;
const DEEPEST_DROP: f32 = 200.0;

pub(crate) struct Wanderer {
    rng: Rng,
    /// In radians.
    heading: f32,
    turns_at: Time,
}

impl Wanderer {
    pub(crate) fn new(rng: Rng) -> Self {
        Self {
            rng,
            heading: 0.0,
            turns_at: Time::ZERO,
        }
    }

    /// Returns the yaw to run along.
    pub(crate) fn steer(&mut self, position: Vec3, walls: KnownWalls<'_>, now: Time) -> f32 {
        if now >= self.turns_at {
            self.turns_at = now + Duration::from_millis(self.rng.u64(LEG_MS));
            for _ in 0..HEADINGS_TRIED {
                self.heading = self.rng.f32() * TAU;
                let way = Vec3::new(self.heading.cos(), self.heading.sin(), 0.0);
                let down = Ray::new(position + way * ROOM, Vec3::NEG_Z, DEEPEST_DROP);
                if walls.distance(&Ray::new(position, way, ROOM)).is_none()
                    && walls.distance(&down).is_some()
                {
                    break;
                }
            }
        }
        self.heading
    }
}

//! Fingerprints of workloads and verdicts. Baselines hold them, so their values never change:
//! what trace format 1 lacks counts only where it is not the default.

use lagswarm_base::seed;
use lagswarm_rewind::trace::{ShotPath, TraceFrame, TraceHeader, TraceShot};
use lagswarm_rewind::{Axis, FramePlayer, Quat, Rejection, Shape, Vec3, Verdict, View, Wall};

#[derive(Clone, Copy, Default)]
pub(crate) struct Digest(u64);

impl Digest {
    pub(crate) fn hex(self) -> String {
        format!("{:016x}", self.0)
    }

    pub(crate) fn word(&mut self, word: u64) {
        self.0 = seed::derive(self.0, word);
    }

    fn words(&mut self, words: impl IntoIterator<Item = u64>) {
        words.into_iter().for_each(|word| self.word(word));
    }

    fn floats<const N: usize>(&mut self, floats: [f32; N]) {
        self.words(floats.map(|float| float.to_bits().into()));
    }

    fn vector(&mut self, vector: Vec3) {
        self.floats(vector.to_array());
    }

    /// Distances are left out: a change in their last bits is not a change of verdict.
    pub(crate) fn verdict(&mut self, verdict: Verdict) {
        self.words(match verdict {
            Verdict::Hit(contact) => [0, contact.victim.into(), contact.box_index as u64],
            Verdict::Stale(contact) => [1, contact.victim.into(), contact.box_index as u64],
            Verdict::Blocked { .. } => [2, 0, 0],
            Verdict::Miss => [3, 0, 0],
            Verdict::Rejected(Rejection::TooOld) => [4, 0, 0],
            Verdict::Rejected(Rejection::Future) => [5, 0, 0],
            Verdict::Rejected(Rejection::Invalid) => [6, 0, 0],
            _ => unreachable!("{verdict:?} has no fingerprint"),
        });
    }

    pub(crate) fn header(&mut self, TraceHeader { config, .. }: &TraceHeader) {
        let spans = [config.tick, config.history, config.max_rewind];
        self.words(spans.map(|span| span.as_micros() as u64));
        for shape in config.all_rigs().flatten() {
            match shape {
                Shape::Box { half } => self.vector(half),
                Shape::Sphere { radius } => self.floats([radius]),
                Shape::Capsule {
                    radius,
                    half_length,
                    axis,
                } => {
                    self.floats([radius, half_length]);
                    self.word(axis as u64);
                }
                _ => unreachable!("{shape:?} has no fingerprint"),
            }
        }
        config.walls.iter().for_each(|wall| self.wall(wall));
        self.words(config.teleport_per_view.then_some(1));
        if (config.unit_m, config.up, config.teleport) != (1.0, Axis::Y, None) {
            self.floats([config.unit_m, config.teleport.unwrap_or(-1.0)]);
            self.word(config.up as u64);
        }
    }

    fn wall(&mut self, wall: &Wall) {
        self.vector(wall.center);
        self.vector(wall.half);
        if wall.rotation != Quat::IDENTITY {
            self.floats(wall.rotation.to_array());
        }
    }

    pub(crate) fn frame(&mut self, frame: &TraceFrame) {
        self.word(frame.time.as_micros());
        for (player, _) in &frame.players {
            self.words([player.id.into(), player.life.into()]);
            if *player != FramePlayer::new(player.id, player.life) {
                self.words([player.rig as u64, player.teleported.into()]);
                self.floats([player.scale]);
            }
        }
        for (id, wall) in &frame.walls {
            self.word((*id).into());
            self.wall(wall);
        }
        for place in &frame.boxes {
            self.floats(place.to_array());
        }
    }

    pub(crate) fn shot(&mut self, shot: &TraceShot) {
        let heads = shot.head_first.iter().flatten();
        let head = heads.map(|&index| index as u64 + 1).sum();
        self.words([shot.shooter.into(), head, shot.clamp.into()]);
        self.word(shot.claimed.is_some().into());
        self.words(shot.claimed.iter().flatten().map(|&id| id.into()));
        match &shot.path {
            ShotPath::Ray {
                view,
                origin,
                direction,
                range,
            } => self.rays(view, *origin, &[*direction], *range),
            ShotPath::Pellets {
                view,
                origin,
                directions,
                range,
            } => self.rays(view, *origin, directions, *range),
            ShotPath::Projectile {
                flight,
                step_seconds,
                views,
            } => {
                self.vector(flight.position);
                self.vector(flight.velocity);
                self.floats([flight.gravity, flight.radius, *step_seconds]);
                views.iter().for_each(|view| self.view(view));
            }
        }
    }

    fn rays(&mut self, view: &View, origin: Vec3, directions: &[Vec3], range: f32) {
        self.view(view);
        self.vector(origin);
        directions.iter().for_each(|&ray| self.vector(ray));
        self.floats([range]);
    }

    fn view(&mut self, view: &View) {
        match *view {
            View::Present => self.word(0),
            View::At(time) => self.words([1, time.as_micros()]),
            View::Between {
                older,
                newer,
                fraction,
            } => {
                self.words([2, older.as_micros(), newer.as_micros()]);
                self.floats([fraction]);
            }
            _ => unreachable!("{view:?} has no fingerprint"),
        }
    }
}

//! Fingerprints of workloads and verdicts. Baselines hold them, so their values never change.

use lagswarm_base::seed;
use lagswarm_rewind::trace::{ShotPath, TraceFrame, TraceHeader, TraceShot};
use lagswarm_rewind::{Rejection, Vec3, Verdict, View};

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
        config.rig.iter().for_each(|&half| self.vector(half));
        for wall in &config.walls {
            self.vector(wall.center);
            self.vector(wall.half);
        }
    }

    pub(crate) fn frame(&mut self, frame: &TraceFrame) {
        self.word(frame.time.as_micros());
        for &(id, life) in &frame.players {
            self.words([id.into(), life.into()]);
        }
        for place in &frame.boxes {
            self.floats(place.to_array());
        }
    }

    pub(crate) fn shot(&mut self, shot: &TraceShot) {
        let head = shot.head_first.map_or(0, |index| index as u64 + 1);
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

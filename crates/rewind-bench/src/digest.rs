//! Fingerprints of workloads and verdicts. Baselines hold them, so their values never change.

use lagswarm_base::seed;

use lagswarm_rewind::trace::{Frame, Header, Path, Shot};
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

    fn words<const N: usize>(&mut self, words: [u64; N]) {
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

    pub(crate) fn header(&mut self, Header { config, .. }: &Header) {
        self.words(
            [config.tick, config.history, config.max_rewind].map(|span| span.as_micros() as u64),
        );
        config.rig.iter().for_each(|&half| self.vector(half));
        for wall in &config.walls {
            self.vector(wall.center);
            self.vector(wall.half);
        }
    }

    pub(crate) fn frame(&mut self, frame: &Frame) {
        self.word(frame.time.as_micros());
        for &(id, life) in &frame.players {
            self.words([id.into(), life.into()]);
        }
        for place in &frame.boxes {
            self.vector(place.position);
            self.floats(place.rotation.to_array());
        }
    }

    pub(crate) fn shot(&mut self, shot: &Shot) {
        let head = shot.head_first.map_or(0, |index| index as u64 + 1);
        self.words([
            shot.shooter.into(),
            head,
            shot.clamp.into(),
            shot.claimed.is_some().into(),
        ]);
        shot.claimed
            .iter()
            .flatten()
            .for_each(|&id| self.word(id.into()));
        match &shot.path {
            Path::Ray {
                view,
                origin,
                direction,
                range,
            } => self.rays(view, *origin, &[*direction], *range),
            Path::Pellets {
                view,
                origin,
                directions,
                range,
            } => self.rays(view, *origin, directions, *range),
            Path::Projectile {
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
        directions
            .iter()
            .for_each(|&direction| self.vector(direction));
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
                self.words([
                    2,
                    older.as_micros(),
                    newer.as_micros(),
                    fraction.to_bits().into(),
                ]);
            }
            _ => unreachable!("{view:?} has no fingerprint"),
        }
    }
}

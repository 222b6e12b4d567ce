//! The hit audit: what the bot saw of each shot, against what the server says.

use std::collections::VecDeque;

use lagswarm_base::time::Time;
use lagswarm_bots::driver::{DrawnBox, ShotSample};
use lagswarm_shared::pose::RIG;
use lagswarm_shared::protocol::{Inspect, Inspection, Outcome, PelletHit, Refusal, Trace, Verdict};
use lagswarm_shared::rules::Weapon;

use crate::picture::Sighting;
use crate::tally::{self, Denial, Tally};
use lagswarm_bots::driver::{BotInfo, Context};

/// A shot that awaits its verdict.
#[derive(Debug)]
pub(crate) struct OpenShot {
    pub(crate) number: u32,
    pub(crate) weapon: Weapon,
    /// The trigger or, for a projectile, the impact.
    pub(crate) since: Time,
    pub(crate) seen: Vec<Sighting>,
    pub(crate) breaks_rules: bool,
}

#[derive(Debug)]
pub(crate) struct Audit {
    open: VecDeque<OpenShot>,
    profile: String,
    /// Whether this bot still owes the inspector a mismatch, another denial, a confirmed hit.
    samples_wanted: [bool; 3],
    inspecting: Vec<(u32, ShotSample)>,
}

impl Audit {
    pub(crate) fn new(info: &BotInfo) -> Self {
        Self {
            open: VecDeque::new(),
            profile: info.profile.clone(),
            // Mismatches are rare and telling; of the rest a few bots' worth is plenty.
            samples_wanted: [true, info.id % 8 == 1, info.id.is_multiple_of(16)],
            inspecting: Vec::new(),
        }
    }

    pub(crate) fn expect(&mut self, shot: OpenShot) {
        self.open.push_back(shot);
    }

    pub(crate) fn unanswered(&self) -> impl ExactSizeIterator<Item = &OpenShot> {
        self.open.iter()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.open.is_empty() && self.inspecting.is_empty()
    }

    /// Counts a verdict, and gives a request to send if the shot is wanted for the inspector.
    pub(crate) fn handle_verdict(
        &mut self,
        verdict: &Verdict,
        cx: &mut Context<'_>,
    ) -> Option<Inspect> {
        let index = self
            .open
            .iter()
            .position(|shot| shot.number == verdict.shot)?;
        let shot = self.open.remove(index)?;
        cx.record("shot_latency", cx.now() - shot.since);
        Tally::Answered.count(shot.weapon, cx);
        match (&verdict.outcome, shot.breaks_rules) {
            (Outcome::Refused(refusal), true) => cx.count(&tally::refused_rule_break(*refusal), 1),
            (Outcome::Traced(_), true) => cx.count("rule_breaks_accepted", 1),
            (outcome, false) => return self.compare(&shot, outcome, cx),
        }
        None
    }

    fn compare(
        &mut self,
        shot: &OpenShot,
        outcome: &Outcome,
        cx: &mut Context<'_>,
    ) -> Option<Inspect> {
        let hits = match outcome {
            Outcome::Traced(trace) => trace.hits.as_slice(),
            Outcome::Refused(refusal) => {
                cx.count("honest_refused", refusal.is_rule_break().into());
                &[]
            }
        };
        let was_seen = |hit: &PelletHit| {
            shot.seen
                .iter()
                .any(|seen| seen.victim.older.id() == hit.victim)
        };
        if hits.iter().any(|hit| !hit.stale && !was_seen(hit)) {
            Tally::UnseenHit.count(shot.weapon, cx);
        }
        let first = shot.seen.first()?;
        Tally::SeenHit.count(shot.weapon, cx);
        let (denial, telling) = match outcome {
            Outcome::Refused(refusal) => (Some(Denial::Refused(*refusal)), None),
            Outcome::Traced(trace) => deny(&shot.seen, trace),
        };
        denial
            .map_or(Tally::Confirmed, Tally::Denied)
            .count(shot.weapon, cx);
        if denial.is_none() && matches!(outcome, Outcome::Traced(trace) if trace.behind_cover) {
            Tally::BehindCover.count(shot.weapon, cx);
        }
        self.sample(shot, telling.unwrap_or(first), denial, hits)
    }

    fn sample(
        &mut self,
        shot: &OpenShot,
        seen: &Sighting,
        denial: Option<Denial>,
        hits: &[PelletHit],
    ) -> Option<Inspect> {
        let kind = match denial {
            Some(Denial::Mismatch) => 0,
            Some(_) => 1,
            None => 2,
        };
        if !std::mem::take(&mut self.samples_wanted[kind]) {
            return None;
        }
        let name = |hitbox: u8| {
            RIG.get(usize::from(hitbox))
                .map(|(name, _)| name.to_string())
        };
        let boxes = seen.victim.boxes().map(|place| place.to_array());
        let mut sample = ShotSample::default();
        sample.profile = self.profile.clone();
        sample.weapon = shot.weapon.as_ref().into();
        sample.denied = denial.map(|denial| denial.name().into());
        sample.box_seen = name(seen.hitbox)?;
        sample.box_judged = counterpart(seen, hits).and_then(|hit| name(hit.hitbox));
        sample.origin = seen.origin.to_array();
        sample.impact = seen.impact.to_array();
        sample.seen = drawn(&boxes);
        self.inspecting.push((shot.number, sample));
        Some(Inspect {
            shot: shot.number,
            victim: seen.victim.older.id(),
        })
    }

    pub(crate) fn handle_inspection(&mut self, inspection: &Inspection, cx: &mut Context<'_>) {
        let asked = self
            .inspecting
            .iter()
            .position(|(shot, _)| *shot == inspection.shot);
        let sample = asked.map(|index| self.inspecting.remove(index).1);
        // Without a depth the server no longer knew the shot, and there is nothing true to draw.
        if let Some((mut sample, depth_us)) = sample.zip(inspection.depth_us) {
            sample.depth_ms = depth_us as f64 / 1000.0;
            sample.rewound = drawn(&inspection.rewound);
            sample.present = drawn(&inspection.present);
            cx.sample_shot(sample);
        }
    }
}

/// The server's word on the same pellet, if that met the same victim.
fn counterpart<'a>(seen: &Sighting, hits: &'a [PelletHit]) -> Option<&'a PelletHit> {
    hits.iter()
        .find(|hit| (hit.pellet, hit.victim) == (seen.pellet, seen.victim.older.id()))
}

/// A shot is confirmed only when every pellet seen to hit was found in the same box. Gives the
/// cause of a denial, and the first pellet that was not found.
fn deny<'a>(seen: &'a [Sighting], trace: &Trace) -> (Option<Denial>, Option<&'a Sighting>) {
    let found = |seen: &Sighting| counterpart(seen, &trace.hits);
    let missing = seen
        .iter()
        .find(|seen| found(seen).is_none_or(|hit| hit.hitbox != seen.hitbox));
    let denial = match missing {
        Some(_) if trace.high_ping => Some(Denial::HighPing),
        Some(_) if trace.clamped => Some(Denial::Refused(Refusal::TooOld)),
        Some(_) => Some(Denial::Mismatch),
        None => seen
            .iter()
            .filter_map(found)
            .all(|hit| hit.stale)
            .then_some(Denial::Stale),
    };
    (denial, missing)
}

fn drawn(boxes: &[[f32; 7]]) -> Vec<DrawnBox> {
    let draw = |(&[x, y, z, i, j, k, w], (_, half)): (&[f32; 7], (&str, glam::Vec3))| {
        DrawnBox::new([x, y, z], [i, j, k, w], half.to_array())
    };
    boxes.iter().zip(RIG).map(draw).collect()
}

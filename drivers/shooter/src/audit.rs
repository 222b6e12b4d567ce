//! The hit audit: what the bot saw of each shot, against what the server says.

use std::collections::VecDeque;

use lagswarm_base::time::Time;
use lagswarm_bots::driver::{BotInfo, Context, DrawnBox, ShotSample};
use lagswarm_metrics::names;
use lagswarm_shared::pose::RIG;
use lagswarm_shared::protocol::{
    Inspect, Inspection, PelletHit, Refusal, ShotOutcome, ShotResult, TracedShot,
};
use lagswarm_shared::rules::Weapon;

use crate::counters::{self, Denial, count_denial, count_shot};
use crate::pellet_trace::{PelletOutcome, SeenHit, SeenShot};

/// A shot that awaits its verdict.
#[derive(Debug)]
pub(crate) struct UnansweredShot {
    pub(crate) number: u32,
    pub(crate) weapon: Weapon,
    /// The time of the trigger or, for a projectile, the impact.
    pub(crate) since: Time,
    pub(crate) seen: SeenShot,
    pub(crate) breaks_rules: bool,
}

impl UnansweredShot {
    pub(crate) fn new(number: u32, weapon: Weapon, since: Time, seen: SeenShot) -> Self {
        Self {
            number,
            weapon,
            since,
            seen,
            breaks_rules: false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct HitAuditor {
    pub(crate) open: VecDeque<UnansweredShot>,

    /// Whether the shot inspector still wants a sample from this bot of each kind: a mismatch,
    /// another denial, and a confirmed hit.
    samples_wanted: [bool; 3],
    inspecting: Vec<(u32, ShotSample)>,
}

impl HitAuditor {
    pub(crate) fn new(info: &BotInfo) -> Self {
        Self {
            open: VecDeque::new(),

            // Mismatches are rare and show most, so every bot samples one. A few bots sample the
            // rest.
            samples_wanted: [true, info.id % 8 == 1, info.id.is_multiple_of(16)],
            inspecting: Vec::new(),
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.open.is_empty() && self.inspecting.is_empty()
    }

    /// Counts a verdict, and returns a request to send if the shot inspector wants this shot.
    pub(crate) fn handle_verdict(
        &mut self,
        verdict: &ShotResult,
        cx: &mut Context<'_>,
    ) -> Option<Inspect> {
        let is_answered = |shot: &UnansweredShot| shot.number == verdict.shot;
        let index = self.open.iter().position(is_answered)?;
        let shot = self.open.remove(index)?;
        cx.record(names::SHOT_LATENCY, cx.now() - shot.since);
        count_shot(names::SHOTS_ANSWERED, shot.weapon, cx);
        match (&verdict.outcome, shot.breaks_rules) {
            (ShotOutcome::Refused(refusal), true) => {
                cx.count(&counters::refused_rule_break(*refusal), 1)
            }
            (ShotOutcome::Traced(_), true) => cx.count(names::RULE_BREAKS_ACCEPTED, 1),
            (outcome, false) => return self.compare(&shot, outcome, cx),
        }
        None
    }

    fn compare(
        &mut self,
        shot: &UnansweredShot,
        outcome: &ShotOutcome,
        cx: &mut Context<'_>,
    ) -> Option<Inspect> {
        let hits = match outcome {
            ShotOutcome::Traced(trace) => trace.hits.as_slice(),
            ShotOutcome::Refused(refusal) => {
                cx.count(names::HONEST_REFUSED, refusal.is_rule_break().into());
                &[]
            }
        };
        let differences = Differences::between(&shot.seen, hits);
        let is_traced = matches!(outcome, ShotOutcome::Traced(_));
        if differences.has_unseen_hit {
            count_shot(names::SHOTS_UNSEEN_HIT, shot.weapon, cx);
        }
        if differences.has_tie && is_traced {
            count_shot(names::SHOTS_TIED, shot.weapon, cx);
        }
        let first = shot.seen.hits.first()?;
        count_shot(names::SHOTS_SEEN_HIT, shot.weapon, cx);
        let denial = match outcome {
            ShotOutcome::Refused(refusal) => Some(Denial::Refused(*refusal)),
            ShotOutcome::Traced(trace) => differences.denial(trace),
        };
        if denial == Some(Denial::Mismatch) {
            let part = match differences.other_victim {
                Some(_) => names::SHOTS_MISMATCHED_VICTIM,
                None => names::SHOTS_MISMATCHED_BOX,
            };
            count_shot(part, shot.weapon, cx);
        }
        match denial {
            Some(denial) => count_denial(denial, shot.weapon, cx),
            None => count_shot(names::SHOTS_CONFIRMED, shot.weapon, cx),
        }
        if denial.is_none() && matches!(outcome, ShotOutcome::Traced(trace) if trace.behind_cover) {
            count_shot(names::HITS_BEHIND_COVER, shot.weapon, cx);
        }
        self.sample(shot, differences.missing().unwrap_or(first), denial, hits)
    }

    fn sample(
        &mut self,
        shot: &UnansweredShot,
        seen: &SeenHit,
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
        let name = |hitbox: u8| Some(RIG.get(usize::from(hitbox))?.0.to_string());
        let boxes = seen.victim.boxes().map(|place| place.to_array());
        let mut sample = ShotSample::default();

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
            victim: seen.victim.id(),
        })
    }

    pub(crate) fn handle_inspection(&mut self, inspection: &Inspection, cx: &mut Context<'_>) {
        let is_answered = |(shot, _): &mut (u32, _)| *shot == inspection.shot;
        let asked = self.inspecting.extract_if(.., is_answered).next();
        // Without a depth the server no longer knew the shot, and there is nothing true to draw.
        if let Some(((_, mut sample), depth_us)) = asked.zip(inspection.depth_us) {
            sample.depth_ms = depth_us as f64 / 1000.0;
            sample.rewound = drawn(&inspection.rewound);
            sample.present = drawn(&inspection.present);
            cx.sample_shot(sample);
        }
    }
}

/// The server's hit for the same pellet, if it hit the same victim.
fn counterpart<'a>(seen: &SeenHit, hits: &'a [PelletHit]) -> Option<&'a PelletHit> {
    hits.iter()
        .find(|hit| (hit.pellet, hit.victim) == (seen.pellet, seen.victim.id()))
}

/// How the server's hits differ from those that the bot saw.
#[derive(Debug, Default)]
struct Differences<'a> {
    /// The first pellet that hit another player, or nobody.
    other_victim: Option<&'a SeenHit>,
    /// The first pellet that hit its victim in another box.
    other_box: Option<&'a SeenHit>,
    /// Some pellet differs only by rounding.
    has_tie: bool,
    has_unseen_hit: bool,
    /// The server found some of the pellets that were seen to hit, and none of them did damage.
    is_stale: bool,
}

impl<'a> Differences<'a> {
    fn between(shot: &'a SeenShot, hits: &[PelletHit]) -> Self {
        let mut differences = Self::default();
        let outcome = |hit: &PelletHit| -> PelletOutcome { Some((hit.victim, hit.hitbox)) };
        let hit_of = |seen: &SeenHit| hits.iter().find(|hit| hit.pellet == seen.pellet);
        for seen in &shot.hits {
            match hit_of(seen).and_then(outcome) {
                found if found == seen.outcome() => {}
                found if shot.allows(seen.pellet, found) => differences.has_tie = true,
                Some((victim, _)) if victim == seen.victim.id() => {
                    differences.other_box.get_or_insert(seen);
                }
                _ => _ = differences.other_victim.get_or_insert(seen),
            }
        }
        let was_seen = |victim| shot.hits.iter().any(|seen| seen.victim.id() == victim);
        for hit in hits.iter().filter(|hit| !was_seen(hit.victim)) {
            if shot.allows(hit.pellet, outcome(hit)) {
                differences.has_tie = true;
            } else {
                differences.has_unseen_hit |= !hit.stale;
            }
        }
        let mut found = shot.hits.iter().filter_map(hit_of).peekable();
        differences.is_stale = found.peek().is_some() && found.all(|hit| hit.stale);
        differences
    }

    fn missing(&self) -> Option<&'a SeenHit> {
        self.other_victim.or(self.other_box)
    }

    /// A shot is confirmed only when every pellet seen to hit was found in the same box.
    fn denial(&self, trace: &TracedShot) -> Option<Denial> {
        match self.missing() {
            Some(_) if trace.high_ping => Some(Denial::HighPing),
            Some(_) if trace.clamped => Some(Denial::Refused(Refusal::TooOld)),
            Some(_) => Some(Denial::Mismatch),
            None => self.is_stale.then_some(Denial::Stale),
        }
    }
}

fn drawn(boxes: &[[f32; 7]]) -> Vec<DrawnBox> {
    let draw = |(&[x, y, z, i, j, k, w], (_, half)): (&[f32; 7], (&str, glam::Vec3))| {
        DrawnBox::new([x, y, z], [i, j, k, w], half.to_array())
    };
    boxes.iter().zip(RIG).map(draw).collect()
}

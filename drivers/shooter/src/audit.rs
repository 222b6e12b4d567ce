//! Gives the server's verdicts to the hit audit, and asks the server how it rewound a few shots.

use std::time::Duration;

use lagswarm_bots::driver::audit::{HitAudit, PelletImpact, ServerVerdict};
use lagswarm_bots::driver::{BotInfo, Context, DrawnBox, ShotSample};
use lagswarm_metrics::names;
use lagswarm_shared::pose::RIG;
use lagswarm_shared::protocol::{
    Inspect, Inspection, PelletHit, PlayerId, ShotOutcome, ShotResult, Welcome,
};

use crate::counters::{self, AUDIT};
use crate::interpolation::PlayerRecord;

#[derive(Debug)]
pub(crate) struct HitAuditor {
    pub(crate) shots: HitAudit<PlayerRecord>,
    /// Whether this bot may still inspect a shot of each kind: a mismatch, another denial, and a
    /// confirmed hit.
    may_inspect: [bool; 3],
    inspecting: Vec<(u32, Option<Box<ShotSample>>)>,
}

impl HitAuditor {
    pub(crate) fn new(info: &BotInfo, welcome: &Welcome, delay: Duration) -> Self {
        let mut settings = AUDIT.clone();
        settings.interpolation = delay;
        settings.time_unit = Duration::from_secs(1) / welcome.rules.tick_rate.max(1);
        let mut shots = HitAudit::new(&settings, info);
        shots.set_own_id(welcome.player);
        // The bot moves the screen by its own clock, from the very first snapshot.
        shots.show(0.0);
        Self {
            shots,
            // Mismatches are rare and show most, so every bot inspects one. A few bots inspect the
            // rest.
            may_inspect: [true, info.id % 8 == 1, info.id.is_multiple_of(16)],
            inspecting: Vec::new(),
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.shots.unanswered() == 0 && self.inspecting.is_empty()
    }

    /// Counts a verdict, and returns a request to send if the bot inspects this shot.
    pub(crate) fn handle_verdict(
        &mut self,
        ShotResult { shot, outcome }: &ShotResult,
        cx: &mut Context<'_>,
    ) -> Option<Inspect> {
        let audited = self.shots.judge((*shot).into(), verdict(outcome), cx)?;
        match (outcome, audited.is_checked) {
            (ShotOutcome::Refused(refusal), false) => {
                cx.count(&counters::refused_rule_break(*refusal), 1)
            }
            (ShotOutcome::Traced(_), false) => cx.count(names::RULE_BREAKS_ACCEPTED, 1),
            (ShotOutcome::Refused(refusal), true) => {
                cx.count(names::HONEST_REFUSED, refusal.is_rule_break().into())
            }
            (ShotOutcome::Traced(_), true) => {}
        }
        let kind = match audited.denied.as_deref() {
            Some("mismatch") => 0,
            Some(_) => 1,
            None => 2,
        };
        let inspected =
            (audited.victim_seen).filter(|_| std::mem::take(&mut self.may_inspect[kind]));
        let mut sample = audited.sample;
        if inspected.is_some() {
            // A sample of an unseen hit shows another player than the one inspected.
            let waiting = sample.take_if(|sample| sample.victim_seen.is_some());
            self.inspecting.push((*shot, waiting.map(Box::new)));
        }
        sample.into_iter().for_each(|sample| cx.sample_shot(sample));
        inspected.map(|victim| Inspect {
            shot: *shot,
            victim,
        })
    }

    pub(crate) fn handle_inspection(&mut self, inspection: &Inspection, cx: &mut Context<'_>) {
        let is_answered = |(shot, _): &mut (u32, _)| *shot == inspection.shot;
        if let Some((_, Some(mut sample))) = self.inspecting.extract_if(.., is_answered).next() {
            // Without a depth the server no longer knew the shot, and has nothing true to add.
            if let Some(depth_us) = inspection.depth_us {
                sample.depth_ms = depth_us as f64 / 1000.0;
                sample.rewound = drawn(&inspection.rewound);
                sample.present = drawn(&inspection.present);
            }
            cx.sample_shot(*sample);
        }
    }

    /// Offers the samples whose inspection never came.
    pub(crate) fn flush_samples(&mut self, cx: &mut Context<'_>) {
        let samples = self.inspecting.drain(..).filter_map(|(_, sample)| sample);
        samples.for_each(|sample| cx.sample_shot(*sample));
    }
}

fn verdict(outcome: &ShotOutcome) -> ServerVerdict<PlayerId> {
    let impact = |hit: &PelletHit| {
        let mut impact = PelletImpact::new(hit.pellet, hit.victim);
        (impact.hitbox, impact.is_stale) = (Some(hit.hitbox), hit.stale);
        impact
    };
    match outcome {
        ShotOutcome::Refused(refusal) => ServerVerdict::refused(refusal.as_ref()),
        ShotOutcome::Traced(trace) => {
            let mut verdict = ServerVerdict::pellets(trace.hits.iter().map(impact));
            verdict.is_high_ping = trace.high_ping;
            verdict.is_clamped = trace.clamped;
            verdict.is_behind_cover = trace.behind_cover;
            verdict
        }
    }
}

fn drawn(boxes: &[[f32; 7]]) -> Vec<DrawnBox> {
    let draw = |(&[x, y, z, i, j, k, w], (_, half)): (&[f32; 7], (&str, glam::Vec3))| {
        DrawnBox::new([x, y, z], [i, j, k, w], half.to_array())
    };
    boxes.iter().zip(RIG).map(draw).collect()
}

#[cfg(test)]
mod tests;

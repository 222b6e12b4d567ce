//! What the audit does with a verdict: it counts it, draws the shot, and retraces it.

use lagswarm_base::time::Time;
use lagswarm_metrics::shifts::{FIRST_SHIFT_MS, LAST_SHIFT_MS, RetracedShot};
use lagswarm_metrics::{ShotSample, names};

use super::open_shot::{OpenShot, take};
use super::{HitAudit, MAX_WAITING};
use crate::audit::comparison::Differences;
use crate::audit::counters::{MISMATCH, STALE};
use crate::audit::player::AuditedPlayer;
use crate::audit::retrace::JudgedRay;
use crate::audit::sample;
use crate::audit::trace::SeenHit;
use crate::audit::verdict::{AuditedShot, ServerResult, ServerVerdict};
use crate::driver::Context;

/// How many tests of a hitbox a bot may spend on retracing at first, and then in each second.
const RETRACE_BUDGET: (f64, f64) = (24_000.0, 800.0);

impl<P: AuditedPlayer> HitAudit<P> {
    pub(super) fn answer(&mut self, number: u64, cx: &mut Context<'_>) -> Option<OpenShot<P>> {
        let mut shot = take(&mut self.open, number)?;
        shot.answered = (
            cx.due(),
            self.history.span().map_or(shot.time, |span| span.1),
        );
        cx.record(names::SHOT_LATENCY, cx.now() - shot.since);
        self.count(names::SHOTS_ANSWERED, shot.weapon, cx);
        Some(shot)
    }

    pub(super) fn settle_disputes(&mut self, cx: &mut Context<'_>) {
        for (shot, verdict) in std::mem::take(&mut self.disputed) {
            self.settle(&shot, &verdict, cx);
        }
    }

    pub(super) fn settle(
        &mut self,
        shot: &OpenShot<P>,
        verdict: &ServerVerdict<P::Id>,
        cx: &mut Context<'_>,
    ) {
        if let Some(sample) = self.compare(shot, verdict, cx).sample {
            cx.sample_shot(sample);
        }
    }

    pub(super) fn compare(
        &mut self,
        shot: &OpenShot<P>,
        verdict: &ServerVerdict<P::Id>,
        cx: &mut Context<'_>,
    ) -> AuditedShot<P::Id> {
        let mut audited = AuditedShot {
            is_checked: shot.is_checked,
            victim_seen: None,
            denied: None,
            sample: None,
        };
        if !shot.is_checked {
            return audited;
        }
        let differences = Differences::between(&shot.seen, &verdict.result);
        let hit = differences.missing().or(shot.seen.hits.first());
        let denial = hit.and(match &verdict.result {
            ServerResult::Refused(reason) => Some(self.settings.counters.refusal(reason)),
            _ => differences.denial(
                verdict,
                shot.is_victim_gone,
                self.settings.has_unknown_walls,
            ),
        });
        let is_confirmed = hit.is_some() && denial.is_none();
        let (is_mismatch, is_unseen) = (denial == Some(MISMATCH), differences.has_unseen_hit);
        let has_other_victim = differences.other_victim.is_some();
        for (counter, counts) in [
            (names::SHOTS_UNSEEN_HIT, is_unseen),
            (names::SHOTS_TIED, differences.has_tie),
            (names::SHOTS_SEEN_HIT, hit.is_some()),
            (names::SHOTS_CONFIRMED, is_confirmed),
            (
                names::HITS_BEHIND_COVER,
                is_confirmed && verdict.is_behind_cover,
            ),
            (
                names::HITS_COVER_CHECKED,
                is_confirmed && self.settings.knows_cover,
            ),
            (
                names::SHOTS_MISMATCHED_VICTIM,
                is_mismatch && has_other_victim,
            ),
            (
                names::SHOTS_MISMATCHED_BOX,
                is_mismatch && !has_other_victim,
            ),
        ] {
            if counts {
                self.count(counter, shot.weapon, cx);
            }
        }
        if let Some(cause) = denial {
            self.settings.counters.count_denial(cause, shot.weapon, cx);
        }

        let ray = (self.retraces && denial != Some(STALE)).then(|| shot.judged_ray(verdict));
        // A driver may ask its server about these, and offer them later. So whether they are drawn
        // must not depend on what the thread wants now.
        let class = denial.map(|cause| usize::from(cause != MISMATCH));
        let class = class.or((is_confirmed && !is_unseen).then_some(2));
        let is_first = class.is_some_and(|class| std::mem::take(&mut self.first_samples[class]));
        let (kind, ray) = (denial.or(is_unseen.then_some("unseen")), ray.flatten());
        if is_first || kind.is_some_and(|kind| cx.wants_shot(kind)) {
            let drawn = hit.filter(|_| denial.is_some() || !is_unseen);
            let mut sample = self.draw(shot, drawn, verdict, ray.as_ref());
            (sample.denied, sample.is_unseen) = (denial.map(String::from), is_unseen);
            audited.sample = Some(sample);
        }
        let is_evidence = |ray: &JudgedRay<P::Id>| {
            let may_be_wall = self.settings.has_unknown_walls && !ray.is_hit();
            !(verdict.is_high_ping || verdict.is_clamped || may_be_wall)
        };
        if self.judged.len() < MAX_WAITING {
            self.judged.extend(ray.filter(is_evidence));
        }
        audited.victim_seen = hit.map(SeenHit::victim_id);
        audited.denied = denial.map(String::from);
        audited
    }

    fn draw(
        &self,
        shot: &OpenShot<P>,
        hit: Option<&SeenHit<P>>,
        verdict: &ServerVerdict<P::Id>,
        ray: Option<&JudgedRay<P::Id>>,
    ) -> ShotSample {
        let (screen, units_per_s) = (self.history.screen(shot.time), self.settings.units_per_s());
        let mut sample = sample::draw((&shot.seen, hit), &verdict.result, screen, &self.settings);
        if hit.is_none() && shot.rays != 1 {
            // The audit keeps only the first pellet's path, which may not be the one that hit.
            sample.impact = sample.origin;
        }
        sample.number = Some(shot.number);
        sample.weapon = self.settings.counters.weapon_name(shot.weapon).into();
        let (answered, newest) = shot.answered;
        sample.time_s = Some((answered - Time::ZERO).as_secs_f64());
        // The newest snapshot left the server at about the time of the verdict.
        sample.depth_ms = ((newest - shot.time) / units_per_s * 1e3).max(0.0);
        // A retrace follows one ray, and does not ask which box comes first. A miss is right at
        // nearly any shift, so only a hit points to one.
        let is_about_ray = shot.rays == 1 && sample.victim_seen != sample.victim_judged;
        sample.agrees_at_ms = ray
            .filter(|ray| is_about_ray && ray.is_hit())
            .and_then(|ray| {
                let (agreeing, _) = ray.retrace(&self.history, units_per_s, self.tolerance());
                let (oldest, newest) = self.history.span()?;
                let held_ms = (shot.time - oldest).min(newest - shot.time) / units_per_s * 1e3;
                agreeing.least_ms().filter(|shift| shift.abs() <= held_ms)
            });
        sample
    }

    /// Retraces the rays whose latest shift the snapshots have reached, as far as the budget goes.
    pub(super) fn retrace(&mut self, cx: &mut Context<'_>) {
        let Some((oldest, newest)) = self.history.span() else {
            return;
        };
        let units_per_s = self.settings.units_per_s();
        let shifted = |ray: &JudgedRay<P::Id>, ms: f64| ray.time + ms / 1e3 * units_per_s;
        let elapsed = cx.now() - *self.first_retrace.get_or_insert(cx.now());
        let budget = RETRACE_BUDGET.0 + RETRACE_BUDGET.1 * elapsed.as_secs_f64();
        // Denials wait a snapshot longer, so the budget goes by the order of firing and not by
        // what the server said.
        self.judged
            .make_contiguous()
            .sort_by(|a, b| a.time.total_cmp(&b.time));
        while let Some(ray) = (self.judged).pop_front_if(|it| shifted(it, LAST_SHIFT_MS) <= newest)
        {
            if self.retrace_cost > budget || shifted(&ray, FIRST_SHIFT_MS) < oldest {
                continue;
            }
            let (agreeing, cost) = ray.retrace(&self.history, units_per_s, self.tolerance());
            self.retrace_cost += cost as f64;
            cx.count_shifts(&RetracedShot {
                was_seen_to_hit: ray.was_seen_to_hit,
                is_hit: ray.is_hit(),
                agreeing,
                interpolation: self.settings.interpolation,
            });
        }
    }
}

//! The third phase of a tick: each shot is judged, and takes effect.

use glam::Vec3;
use lagswarm_base::geometry::Transform;
use lagswarm_base::time::Time;
use lagswarm_rewind::View;
use lagswarm_shared::angle;
use lagswarm_shared::pose::{FIRST_LIMB, HEAD};
use lagswarm_shared::protocol::{
    Inspect, Inspection, MatchEvent, Notice, PelletHit, PlayerId, Refusal, ShotOutcome, ShotResult,
    TracedShot,
};

use super::hit_detection::{PelletContact, TraceResult};
use super::player::{JudgedShot, MAX_JUDGED_SHOTS};
use super::state::Match;

/// A shot that has been judged, but has not yet taken effect.
pub(crate) struct ShotEvaluation {
    shooter: PlayerId,
    number: u32,
    /// When it was on the shooter's screen.
    shown: Option<Time>,
    pub(crate) by_host: bool,
    pub(crate) result: Result<TraceResult, Refusal>,
}

impl Match {
    /// Checks and traces the next shot. Pass the result to [`apply_shot`](Self::apply_shot).
    pub(crate) fn judge_next(&mut self) -> Option<ShotEvaluation> {
        let pending = self.pending_shots.pop_front()?;
        let shown = pending.shot.as_ref().ok();
        let shown = shown.map(|(fired, claimed)| claimed.first_shown(fired, self.ticks));
        let result = pending
            .shot
            .and_then(|(fired, claimed)| self.trace(pending.shooter, &fired, &claimed));
        Some(ShotEvaluation {
            shooter: pending.shooter,
            number: pending.number,
            shown,
            by_host: self.players[usize::from(pending.shooter)].client.is_none(),
            result,
        })
    }

    /// Deals a shot's damage and tells the shooter. Returns the number of kills.
    pub(crate) fn apply_shot(&mut self, evaluation: &ShotEvaluation) -> u32 {
        let kills_before = self.players[usize::from(evaluation.shooter)].kills;
        let outcome = match &evaluation.result {
            Ok(result) => ShotOutcome::Traced(self.apply_hits(evaluation.shooter, result)),
            Err(refusal) => ShotOutcome::Refused(*refusal),
        };
        let (shot, present) = (evaluation.number, self.ticks.time_of(self.tick));
        let shooter = &mut self.players[usize::from(evaluation.shooter)];
        shooter.notify(Notice::Verdict(ShotResult { shot, outcome }));
        if let Some((client, shown)) = shooter.client.as_mut().zip(evaluation.shown) {
            let view = match &evaluation.result {
                Ok(result) if result.clamped => Some(View::At(present - result.depth)),
                Ok(result) if result.view == View::Present => Some(View::At(present)),
                Ok(result) => Some(result.view),
                Err(_) => None,
            };
            client.judged_shots.truncate(MAX_JUDGED_SHOTS - 1);
            client.judged_shots.push_front(JudgedShot {
                shot,
                view,
                present,
                depth: present - shown,
            });
        }
        shooter.kills - kills_before
    }

    fn apply_hits(&mut self, shooter: PlayerId, result: &TraceResult) -> TracedShot {
        let mut trace = TracedShot {
            high_ping: result.high_ping,
            clamped: result.clamped,
            ..TracedShot::default()
        };
        // An earlier shot of this tick may have killed the victim, so check who is alive now. Do so
        // before any damage, so that all of a shot's pellets land together.
        let is_damaging = |PelletContact { contact, .. }: &PelletContact| {
            self.players[contact.victim as usize].is_living(contact.life as u16)
        };
        trace
            .hits
            .extend(result.contacts.iter().map(|hit| PelletHit {
                pellet: hit.pellet,
                victim: hit.contact.victim as PlayerId,
                hitbox: hit.contact.box_index as u8,
                stale: !is_damaging(hit),
            }));
        let first = result.contacts.iter().find(|hit| is_damaging(hit));
        trace.behind_cover = first.is_some_and(|hit| self.has_reached_cover(hit, result));
        for hit in trace.hits.iter().filter(|hit| !hit.stale) {
            self.deal_damage(shooter, hit, result);
        }
        trace
    }

    /// Whether a wall now hides the spot that was hit and the centre of every box.
    fn has_reached_cover(&self, hit: &PelletContact, result: &TraceResult) -> bool {
        let victim = hit.contact.victim as PlayerId;
        let hidden = |point: Vec3| !self.arena.is_clear(result.origin, point);
        if hidden(self.players[usize::from(victim)].body.eye())
            && let Some(then) = self.hitboxes.pose(result.view, victim)
            && let Some(now) = self.hitboxes.pose(View::Present, victim)
        {
            let hitbox = hit.contact.box_index;
            let moved = now[hitbox].position - then[hitbox].position;
            return hidden(hit.point + moved) && now.iter().all(|place| hidden(place.position));
        }
        false
    }

    fn deal_damage(&mut self, killer: PlayerId, hit: &PelletHit, result: &TraceResult) {
        let rules = &self.settings.rules;
        let weapon = rules.weapon(result.weapon);
        let victim = &mut self.players[usize::from(hit.victim)];
        if !victim.is_alive() {
            return;
        }
        let percent = match usize::from(hit.hitbox) {
            HEAD => weapon.head_percent,
            FIRST_LIMB.. => weapon.limb_percent,
            _ => 100,
        };
        victim.health = victim.health.saturating_sub(weapon.damage * percent / 100);
        if weapon.push > 0.0 {
            let velocity = angle::direction(result.yaw, 0) * weapon.push;
            victim.body.push(velocity, &self.physics);
            victim.pushed_tick = Some(self.tick);
        }
        if !victim.is_alive() {
            victim.respawn_tick = self.tick + u64::from(rules.ticks(rules.respawn_ms));
            victim.deaths += 1;
            let (score, victim) = (victim.score(), hit.victim);
            self.events
                .extend([MatchEvent::Kill { killer, victim }, score]);
            self.players[usize::from(killer)].kills += 1;
            self.events.push(self.players[usize::from(killer)].score());
        }
    }

    /// Answers with empty lists if the shot is forgotten, or the client has no inspections left.
    pub(crate) fn inspect(&mut self, id: PlayerId, request: Inspect) -> Inspection {
        self.try_inspect(id, request).unwrap_or(Inspection {
            shot: request.shot,
            ..Inspection::default()
        })
    }

    fn try_inspect(&mut self, id: PlayerId, request: Inspect) -> Option<Inspection> {
        let Inspect { shot, victim } = request;
        let client = self.players[usize::from(id)].client.as_mut()?;
        client.inspections_left = client.inspections_left.checked_sub(1)?;
        let judged = *client.judged_shots.iter().find(|old| old.shot == shot)?;
        let boxes = |view| {
            let pose = self.hitboxes.pose(view, victim);
            pose.iter().flatten().map(Transform::to_array).collect()
        };
        // A frame that has left the history must not read as a victim who was gone.
        let age = self.ticks.time_of(self.tick) - judged.present + judged.depth;
        (age.as_millis() < self.settings.history_ms.into()).then(|| Inspection {
            shot,
            depth_us: judged.depth.as_micros().try_into().ok(),
            rewound: judged.view.map(boxes).unwrap_or_default(),
            present: boxes(View::At(judged.present)),
        })
    }
}

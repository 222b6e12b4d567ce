//! The third phase of a tick: each shot is judged, and takes effect.

use std::time::Duration;

use glam::Vec3;
use lagswarm_base::geometry::Transform;
use lagswarm_base::time::Time;
use lagswarm_shared::angle;
use lagswarm_shared::pose::{FIRST_LIMB, HEAD, Pose};
use lagswarm_shared::protocol::{
    self, Event, Inspect, Inspection, Notice, Outcome, PelletHit, PlayerId, Refusal, Trace,
};

use super::Match;

use super::player::PRECEDENTS;
use super::tracing::{Finding, Struck};
use lagswarm_rewind::View;

/// A shot that has been judged, but has not yet taken effect.
pub(crate) struct Ruling {
    shooter: PlayerId,
    number: u32,
    /// When it was on the shooter's screen.
    shown: Option<Time>,
    pub(crate) by_host: bool,
    pub(crate) finding: Result<Finding, Refusal>,
}

/// What is kept of a judged shot, for the inspector.
#[derive(Clone, Copy, Debug)]
pub(super) struct Precedent {
    shot: u32,
    view: Option<View>,
    present: Time,
    depth: Duration,
}

impl Match {
    /// Checks and traces the next shot. [`settle`](Self::settle) must follow.
    pub(crate) fn judge_next(&mut self) -> Option<Ruling> {
        let case = self.cases.pop_front()?;
        let shown = case.shot.as_ref().ok();
        let shown = shown.map(|(fired, evidence)| evidence.first_shown(fired, self.ticks));
        let finding = case
            .shot
            .and_then(|(fired, evidence)| self.trace(case.shooter, &fired, &evidence));
        Some(Ruling {
            shooter: case.shooter,
            number: case.number,
            shown,
            by_host: self.players[usize::from(case.shooter)].client.is_none(),
            finding,
        })
    }

    /// Deals a ruling's damage and tells the shooter. Gives how many it killed.
    pub(crate) fn settle(&mut self, ruling: &Ruling) -> u32 {
        let kills_before = self.players[usize::from(ruling.shooter)].kills;
        let outcome = match &ruling.finding {
            Ok(finding) => Outcome::Traced(self.inflict(ruling.shooter, finding)),
            Err(refusal) => Outcome::Refused(*refusal),
        };
        let (shot, present) = (ruling.number, self.ticks.time_of(self.tick));
        let shooter = &mut self.players[usize::from(ruling.shooter)];
        shooter.notify(Notice::Verdict(protocol::Verdict { shot, outcome }));
        if let Some((client, shown)) = shooter.client.as_mut().zip(ruling.shown) {
            let view = ruling
                .finding
                .as_ref()
                .ok()
                .map(|finding| match finding.view {
                    _ if finding.clamped => View::At(present - finding.depth),
                    View::Present => View::At(present),
                    view => view,
                });
            client.precedents.truncate(PRECEDENTS - 1);
            client.precedents.push_front(Precedent {
                shot,
                view,
                present,
                depth: present - shown,
            });
        }
        shooter.kills - kills_before
    }

    fn inflict(&mut self, shooter: PlayerId, finding: &Finding) -> Trace {
        let mut trace = Trace {
            high_ping: finding.high_ping,
            clamped: finding.clamped,
            ..Trace::default()
        };
        // Against the players as they are now, since an earlier shot of this tick may have killed;
        // and before any damage, so that a shot's pellets all land together.
        let harms = |Struck { contact, .. }: &Struck| {
            self.players[contact.victim as usize].is_living(contact.life as u16)
        };
        trace
            .hits
            .extend(finding.contacts.iter().map(|struck| PelletHit {
                pellet: struck.pellet,
                victim: struck.contact.victim as PlayerId,
                hitbox: struck.contact.box_index as u8,
                stale: !harms(struck),
            }));
        let first = finding.contacts.iter().find(|struck| harms(struck));
        trace.behind_cover = first.is_some_and(|struck| self.has_reached_cover(struck, finding));
        for hit in trace.hits.iter().filter(|hit| !hit.stale) {
            self.harm(shooter, hit, finding);
        }
        trace
    }

    /// Whether a wall now hides the spot that was hit and the centre of every box.
    fn has_reached_cover(&self, struck: &Struck, finding: &Finding) -> bool {
        let victim = struck.contact.victim as PlayerId;
        let hidden = |point: Vec3| !self.arena.is_clear(finding.origin, point);
        let poses = hidden(self.players[usize::from(victim)].body.eye()).then(|| {
            self.judge
                .pose(finding.view, victim)
                .zip(self.judge.pose(View::Present, victim))
        });
        poses.flatten().is_some_and(|(then, now)| {
            let moved =
                now[struck.contact.box_index].position - then[struck.contact.box_index].position;
            hidden(struck.point + moved) && now.iter().all(|place| hidden(place.position))
        })
    }

    fn harm(&mut self, killer: PlayerId, hit: &PelletHit, finding: &Finding) {
        let rules = &self.settings.rules;
        let (weapon, victim) = (
            rules.weapon(finding.weapon),
            &mut self.players[usize::from(hit.victim)],
        );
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
            victim.body.push(
                angle::direction(finding.yaw, 0) * weapon.push,
                &self.physics,
            );
            victim.pushed_tick = Some(self.tick);
        }
        if !victim.is_alive() {
            victim.respawn_tick = self.tick + u64::from(rules.ticks(rules.respawn_ms));
            victim.deaths += 1;
            self.events.extend([
                Event::Kill {
                    killer,
                    victim: hit.victim,
                },
                victim.score(),
            ]);
            self.players[usize::from(killer)].kills += 1;
            self.events.push(self.players[usize::from(killer)].score());
        }
    }

    /// The answer is empty for a shot that is not remembered, or once the client's share is used.
    pub(crate) fn inspect(
        &mut self,
        id: PlayerId,
        Inspect { shot, victim }: Inspect,
    ) -> Inspection {
        let precedent = self.players[usize::from(id)]
            .client
            .as_mut()
            .and_then(|client| {
                client.inspections_left = client.inspections_left.checked_sub(1)?;
                client
                    .precedents
                    .iter()
                    .find(|precedent| precedent.shot == shot)
                    .copied()
            });
        let boxes = |view: Option<View>| {
            view.and_then(|view| self.judge.pose(view, victim))
                .map(flatten)
        };
        let answer = precedent.and_then(|precedent| {
            // A frame that has left the history must not read as a victim who was gone.
            let age = self.ticks.time_of(self.tick) - precedent.present + precedent.depth;
            (age.as_millis() < self.settings.history_ms.into()).then(|| Inspection {
                shot,
                depth_us: precedent.depth.as_micros().try_into().ok(),
                rewound: boxes(precedent.view).unwrap_or_default(),
                present: boxes(Some(View::At(precedent.present))).unwrap_or_default(),
            })
        });
        answer.unwrap_or(Inspection {
            shot,
            ..Inspection::default()
        })
    }
}

fn flatten(boxes: Pose) -> Vec<[f32; 7]> {
    boxes.iter().map(Transform::to_array).collect()
}

//! Traces one shot by the server's chosen method.

use std::time::Duration;

use arrayvec::ArrayVec;
use glam::Vec3;
use lagswarm_rewind::{Contact, Options, Reach, Rejection, Verdict, View};
use lagswarm_shared::pose::HEAD;
use lagswarm_shared::protocol::{PlayerId, Refusal};
use lagswarm_shared::rules::{MAX_PELLETS, Weapon};
use lagswarm_shared::settings::{BoxChoice, RewindMode, Settings, TargetSet, TooOldPolicy};

use super::player::RemoteClient;
use super::rewind_target::{MatchTimes, RewindTarget};
use super::shot_checks::{ClaimedHits, FiredShot, check};
use super::state::Match;

/// What tracing a shot found.
pub(crate) struct TraceResult {
    pub(crate) weapon: Weapon,
    pub(crate) depth: Duration,
    pub(crate) clamped: bool,
    pub(crate) high_ping: bool,
    pub(super) origin: Vec3,
    pub(super) yaw: u16,
    /// The moment of its first impact, or the one that it was traced at.
    pub(super) view: View,
    pub(super) contacts: ArrayVec<PelletContact, MAX_PELLETS>,
}

pub(super) struct PelletContact {
    pub(super) pellet: u8,
    pub(super) contact: Contact,
    pub(super) point: Vec3,
}

impl TraceResult {
    fn add_verdict(
        &mut self,
        pellet: u8,
        verdict: Verdict,
        reach: Reach,
        direction: Vec3,
    ) -> Result<(), Refusal> {
        self.depth = self.depth.max(reach.depth);
        self.clamped |= reach.clamped;
        match verdict {
            Verdict::Hit(contact) | Verdict::Stale(contact) => {
                let point = self.origin + direction * contact.distance;
                self.contacts.push(PelletContact {
                    pellet,
                    contact,
                    point,
                });
                Ok(())
            }
            Verdict::Blocked { .. } | Verdict::Miss => Ok(()),
            Verdict::Rejected(Rejection::TooOld) => Err(Refusal::TooOld),
            Verdict::Rejected(Rejection::Future) => Err(Refusal::Future),
            _ => Err(Refusal::Impossible),
        }
    }
}

/// Checks a client's shot. Returns the moment to trace it at, and whether that had to be clamped.
fn admit(
    client: &RemoteClient,
    (fired, claimed): (&FiredShot, &ClaimedHits),
    times: MatchTimes<'_>,
    settings: &Settings,
) -> Result<(RewindTarget, bool), Refusal> {
    let overdue = check(fired, claimed, times.ticks, &settings.rules)?;
    let mode = if client.round_trip.too_high {
        RewindMode::Off
    } else {
        settings.rewind
    };
    if !overdue.is_zero() && settings.too_old == TooOldPolicy::Reject {
        let age = times.present - claimed.first_shown(fired, times.ticks);
        let past_reach = mode != RewindMode::Off && age.as_millis() > settings.max_rewind_ms.into();
        if past_reach {
            return Err(Refusal::TooOld);
        }
        return Err(Refusal::Late);
    }
    let shown = fired.screen.moment();
    let flight = shown..shown.after_ticks(claimed.last_step());
    let is_out_of_reach = mode == RewindMode::View && times.blends_old_frame(flight, settings);
    let target = match mode {
        _ if is_out_of_reach && settings.too_old == TooOldPolicy::Reject => {
            return Err(Refusal::TooOld);
        }
        _ if is_out_of_reach => {
            return Ok((RewindTarget::Time(shown.time(times.ticks) + overdue), true));
        }
        RewindMode::View => times.target_of(fired.screen)?,
        RewindMode::HalfRtt => {
            RewindTarget::Time(fired.fired_at - client.round_trip.estimate() / 2)
        }
        RewindMode::Off => return Ok((RewindTarget::Present, false)),
    };
    Ok((times.clamped(target, overdue), !overdue.is_zero()))
}

impl Match {
    pub(super) fn trace(
        &mut self,
        shooter: PlayerId,
        fired: &FiredShot,
        claimed: &ClaimedHits,
    ) -> Result<TraceResult, Refusal> {
        let (settings, rules) = (&*self.settings, &self.settings.rules);
        let client = self.players[usize::from(shooter)].client.as_ref();
        let times = MatchTimes {
            ticks: self.ticks,
            present: self.ticks.time_of(self.tick),
            sent: &self.sent,
            gaps: client.map(|client| &client.gaps),
        };
        let (target, clamped) = match client {
            Some(client) => admit(client, (fired, claimed), times, settings)?,
            None => (RewindTarget::Present, false),
        };
        let named = claimed.victims();
        let mut options = Options::by(shooter.into());
        options.claimed =
            (settings.whom == TargetSet::Claimed && client.is_some()).then_some(&named);
        options.head_first = (settings.which_box == BoxChoice::HeadFirst).then_some(HEAD);
        options.clamp = settings.too_old == TooOldPolicy::Clamp;

        let (weapon, origin) = (rules.weapon(fired.weapon), fired.pellets.origin);
        let directions: ArrayVec<_, MAX_PELLETS> = fired.pellets.directions(weapon).collect();
        let mut result = TraceResult {
            weapon: fired.weapon,
            depth: Duration::ZERO,
            clamped,
            high_ping: settings.rewind != RewindMode::Off
                && client.is_some_and(|client| client.round_trip.too_high),
            origin,
            yaw: fired.pellets.yaw,
            view: times.view(target, 0),
            contacts: ArrayVec::new(),
        };
        let ClaimedHits::Impacts(impacts, bounds) = claimed else {
            let (verdicts, reach) =
                self.hitboxes
                    .hitscan(result.view, (origin, weapon.range), &directions, &options);
            for (pellet, (verdict, direction)) in (0..).zip(verdicts.into_iter().zip(directions)) {
                result.add_verdict(pellet, verdict, reach, direction)?;
            }
            return Ok(result);
        };
        // If the shot is not traced at the moment that the shooter saw, the victim may stand a step
        // further on.
        let extra_step = u32::from(!matches!(target, RewindTarget::Screen(_)));
        let view_of = |step| times.view(target, step + 1);
        let mut first_step = u32::MAX;
        for impact in impacts.iter().rev() {
            let direction = directions[usize::from(impact.pellet)];
            let flight = fired.pellets.launch(direction, weapon, rules);
            let steps = u32::from(impact.step) + extra_step;
            let mut judged = self.hitboxes.projectile(flight, steps, view_of, &options);
            let met_body = matches!(judged.verdict, Verdict::Hit(_) | Verdict::Stale(_));
            if client.is_some() && met_body && judged.step + 1 < impact.step.into() {
                // Apply the limits to the true impact. Otherwise a client could avoid them by
                // naming a later step.
                let steps = judged.step + 1;
                let landed = fired.screen.moment().after_ticks(steps);
                if landed.time(self.ticks) < bounds.timely_screen && !options.clamp {
                    return Err(Refusal::Late);
                }
                judged = self.hitboxes.projectile(flight, steps, view_of, &options);
            }
            result.add_verdict(impact.pellet, judged.verdict, judged.reach, direction)?;
            first_step = first_step.min(judged.step);
            result.view = view_of(first_step);
        }
        result.contacts.reverse();
        Ok(result)
    }
}

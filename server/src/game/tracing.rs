//! Traces one shot by the server's chosen method.

use std::time::Duration;

use arrayvec::ArrayVec;
use glam::Vec3;
use lagswarm_shared::pose::HEAD;
use lagswarm_shared::protocol::{PlayerId, Refusal};
use lagswarm_shared::rules::{MAX_PELLETS, Weapon};
use lagswarm_shared::settings::{BoxChoice, RewindMode, Settings, TargetSet, TooOldPolicy};

use super::Match;
use super::checks::{Basis, Calendar, Evidence, Fired, check};
use super::player::Client;
use lagswarm_rewind::{Contact, Options, Reach, Rejection, Verdict, View};

/// What tracing a shot found.
pub(crate) struct Finding {
    pub(crate) weapon: Weapon,
    pub(crate) depth: Duration,
    pub(crate) clamped: bool,
    pub(crate) high_ping: bool,
    pub(super) origin: Vec3,
    pub(super) yaw: u16,
    /// The moment of its first impact, or the one that it was traced at.
    pub(super) view: View,
    pub(super) contacts: ArrayVec<Struck, MAX_PELLETS>,
}

pub(super) struct Struck {
    pub(super) pellet: u8,
    pub(super) contact: Contact,
    pub(super) point: Vec3,
}

impl Finding {
    fn note(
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
                self.contacts.push(Struck {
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

/// Checks a client's shot. Gives the moment to trace it at, and whether that had to be clamped.
fn admit(
    client: &Client,
    (fired, evidence): (&Fired, &Evidence),
    calendar: Calendar<'_>,
    settings: &Settings,
) -> Result<(Basis, bool), Refusal> {
    let overdue = check(fired, evidence, calendar.ticks, &settings.rules)?;
    let when = if client.round_trip.too_high {
        RewindMode::Off
    } else {
        settings.rewind
    };
    if !overdue.is_zero() && settings.too_old == TooOldPolicy::Reject {
        let age = calendar.present - evidence.first_shown(fired, calendar.ticks);
        let past_reach = when != RewindMode::Off && age.as_millis() > settings.max_rewind_ms.into();
        return Err(if past_reach {
            Refusal::TooOld
        } else {
            Refusal::Late
        });
    }
    let basis = match when {
        RewindMode::View => calendar.basis_of(fired.screen)?,
        RewindMode::HalfRtt => Basis::Time(fired.fired_at - client.round_trip.estimate() / 2),
        RewindMode::Off => return Ok((Basis::Present, false)),
    };
    Ok((calendar.clamped(basis, overdue), !overdue.is_zero()))
}

impl Match {
    pub(super) fn trace(
        &mut self,
        shooter: PlayerId,
        fired: &Fired,
        evidence: &Evidence,
    ) -> Result<Finding, Refusal> {
        let (settings, rules) = (&*self.settings, &self.settings.rules);
        let calendar = Calendar {
            ticks: self.ticks,
            present: self.ticks.time_of(self.tick),
            sent: &self.sent,
        };
        let client = self.players[usize::from(shooter)].client.as_ref();
        let (basis, clamped) = match client {
            Some(client) => admit(client, (fired, evidence), calendar, settings)?,
            None => (Basis::Present, false),
        };
        let named = evidence.victims();
        let mut options = Options::by(shooter.into());
        options.claimed =
            (settings.whom == TargetSet::Claimed && client.is_some()).then_some(&named);
        options.head_first = (settings.which_box == BoxChoice::HeadFirst).then_some(HEAD);
        options.clamp = settings.too_old == TooOldPolicy::Clamp;

        let (weapon, origin) = (rules.weapon(fired.weapon), fired.volley.origin);
        let directions: ArrayVec<_, MAX_PELLETS> = fired.volley.directions(weapon).collect();
        let mut finding = Finding {
            weapon: fired.weapon,
            depth: Duration::ZERO,
            clamped,
            high_ping: settings.rewind != RewindMode::Off
                && client.is_some_and(|client| client.round_trip.too_high),
            origin,
            yaw: fired.volley.yaw,
            view: calendar.view(basis, 0),
            contacts: ArrayVec::new(),
        };
        let Evidence::Impacts(impacts, horizon) = evidence else {
            let (verdicts, reach) =
                self.judge
                    .hitscan(finding.view, (origin, weapon.range), &directions, &options);
            for (pellet, (verdict, direction)) in (0..).zip(verdicts.into_iter().zip(directions)) {
                finding.note(pellet, verdict, reach, direction)?;
            }
            return Ok(finding);
        };
        // At any moment but the one seen, the victim may stand a step further on.
        let extra_step = u32::from(!matches!(basis, Basis::Screen(_)));
        let view_of = |step| calendar.view(basis, step + 1);
        let mut first_step = u32::MAX;
        for impact in impacts.iter().rev() {
            let direction = directions[usize::from(impact.pellet)];
            let flight = fired.volley.launch(direction, weapon, rules);
            let mut judged = self.judge.projectile(
                flight,
                u32::from(impact.step) + extra_step,
                view_of,
                &options,
            );
            let met_body = matches!(judged.verdict, Verdict::Hit(_) | Verdict::Stale(_));
            if client.is_some() && met_body && judged.step + 1 < impact.step.into() {
                // The limits hold for the true impact, or naming a late step would get round them.
                let landed = fired.screen.moment().after_ticks(judged.step + 1);
                if landed.time(self.ticks) < horizon.timely_screen && !options.clamp {
                    return Err(Refusal::Late);
                }
                judged = self
                    .judge
                    .projectile(flight, judged.step + 1, view_of, &options);
            }
            finding.note(impact.pellet, judged.verdict, judged.reach, direction)?;
            first_step = first_step.min(judged.step);
            finding.view = view_of(first_step);
        }
        finding.contacts.reverse();
        Ok(finding)
    }
}

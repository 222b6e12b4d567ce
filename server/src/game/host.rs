//! The host player, who lives inside the server: no link, no rewind.

use arrayvec::ArrayVec;
use glam::Vec3;
use lagswarm_shared::angle;
use lagswarm_shared::movement::Command;
use lagswarm_shared::protocol::{Impact, Period, PlayerId};
use lagswarm_shared::screen::Screen;
use lagswarm_shared::weapon_state::{Volley, WeaponState};

use super::Match;
use super::checks::{Case, Evidence, Fired, Horizon};

const HOST: PlayerId = 0;
/// Its aim strays by up to this many angle units: about two degrees.
const AIM_ERROR: i16 = 400;

impl Match {
    /// Strafes, and shoots at the nearest player while it can see it.
    pub(super) fn play_host(&mut self) {
        let rules = &self.settings.rules;
        let Some((host, others)) = self
            .players
            .split_first_mut()
            .filter(|(host, _)| host.is_alive())
        else {
            return;
        };
        let eye = host.body.eye();
        let chests = others
            .iter()
            .filter(|other| other.is_alive())
            .map(|other| other.body.eye() - Vec3::Y * 0.3);
        let mark =
            chests.min_by(|a, b| a.distance_squared(eye).total_cmp(&b.distance_squared(eye)));
        let (yaw, pitch) = angle::aim_along(mark.unwrap_or(Vec3::ZERO) - eye);
        let command = Command {
            left: if (self.tick / u64::from(rules.tick_rate)).is_multiple_of(2) {
                1
            } else {
                -1
            },
            yaw: yaw.wrapping_add_signed(self.rng.i16(-AIM_ERROR..=AIM_ERROR)),
            pitch: pitch + self.rng.i16(-AIM_ERROR..=AIM_ERROR),
            ..Command::default()
        };
        host.body.step(command, &self.physics, &self.arena);
        host.arms.step(rules);
        match (host.arms.magazine, host.arms.reserve) {
            (0, 0) => host.arms = WeaponState::new(host.arms.weapon, rules),
            (0, _) => _ = host.arms.reload(rules),
            _ => {}
        }
        let wants = self.state.period == Period::InProgress
            && mark.is_some_and(|mark| self.arena.is_clear(eye, mark));
        let Some(number) = wants.then(|| host.arms.fire(rules).ok()).flatten() else {
            return;
        };
        let (origin, weapon) = (host.body.eye(), rules.weapon(host.arms.weapon));
        let fired = Fired {
            number,
            life: host.life,
            weapon: host.arms.weapon,
            volley: Volley {
                origin,
                yaw: host.body.yaw,
                pitch: host.body.pitch,
                seed: self.rng.u64(..),
            },
            eye: origin,
            screen: Screen::default(),
            fired_at: self.ticks.time_of(self.tick),
            horizon: Horizon::default(),
            in_burst: false,
            refusal: None,
        };
        let evidence = if weapon.is_projectile() {
            let step = rules.ticks(weapon.flight_ms) as u16;
            let impacts = (0..weapon.pellets as u8).map(|pellet| Impact {
                pellet,
                step,
                victim: HOST,
            });
            Evidence::Impacts(impacts.collect(), fired.horizon)
        } else {
            Evidence::Victims(ArrayVec::new())
        };
        self.cases.push_back(Case::new(HOST, fired, evidence));
    }
}

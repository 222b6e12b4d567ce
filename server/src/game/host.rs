//! The host player, who runs inside the server and so has no network link and no rewind.

use arrayvec::ArrayVec;
use glam::Vec3;
use lagswarm_shared::angle;
use lagswarm_shared::movement::UserCommand;
use lagswarm_shared::protocol::{Impact, MatchPhase, PlayerId};
use lagswarm_shared::screen_time::ScreenTime;
use lagswarm_shared::weapon_state::{PelletSpread, WeaponState};

use super::shot_checks::{ClaimedHits, FiredShot, ShotTimeBounds};
use super::state::Match;

const HOST: PlayerId = 0;
/// Its aim strays by up to this many angle units: about two degrees.
const AIM_ERROR: i16 = 400;

impl Match {
    /// Strafes, and shoots at the nearest player while it can see it.
    pub(super) fn play_host(&mut self) {
        let rules = &self.settings.rules;
        let (host, others) = match &mut self.players[..] {
            [host, others @ ..] if host.is_alive() => (host, others),
            _ => return,
        };
        let eye = host.body.eye();
        let chests = others
            .iter()
            .filter(|other| other.is_alive())
            .map(|other| other.body.eye() - Vec3::Y * 0.3);
        let target =
            chests.min_by(|a, b| a.distance_squared(eye).total_cmp(&b.distance_squared(eye)));
        let (yaw, pitch) = angle::aim_along(target.unwrap_or(Vec3::ZERO) - eye);
        let second = self.tick / u64::from(rules.tick_rate);
        let command = UserCommand {
            left: if second.is_multiple_of(2) { 1 } else { -1 },
            yaw: yaw.wrapping_add_signed(self.rng.i16(-AIM_ERROR..=AIM_ERROR)),
            pitch: pitch + self.rng.i16(-AIM_ERROR..=AIM_ERROR),
            ..UserCommand::default()
        };
        host.body.step(command, &self.physics, &self.arena);
        host.weapon_state.step(rules);
        match (host.weapon_state.magazine, host.weapon_state.reserve) {
            (0, 0) => host.weapon_state = WeaponState::new(host.weapon_state.weapon, rules),
            (0, _) => _ = host.weapon_state.reload(rules),
            _ => {}
        }
        let wants = self.state.phase == MatchPhase::InProgress
            && target.is_some_and(|target| self.arena.is_clear(eye, target));
        let Some(number) = wants.then(|| host.weapon_state.fire(rules).ok()).flatten() else {
            return;
        };
        let (origin, weapon) = (host.body.eye(), rules.weapon(host.weapon_state.weapon));
        let fired = FiredShot {
            number,
            life: host.life,
            weapon: host.weapon_state.weapon,
            pellets: PelletSpread {
                origin,
                yaw: host.body.yaw,
                pitch: host.body.pitch,
                seed: self.rng.u64(..),
            },
            eye: origin,
            screen: ScreenTime::default(),
            fired_at: self.ticks.time_of(self.tick),
            bounds: ShotTimeBounds::default(),
            in_burst: false,
            refusal: None,
        };
        let claimed = if weapon.is_projectile() {
            let step = rules.ticks(weapon.flight_ms) as u16;
            let impacts = (0..weapon.pellets as u8).map(|pellet| Impact {
                pellet,
                step,
                victim: HOST,
            });
            ClaimedHits::Impacts(impacts.collect(), fired.bounds)
        } else {
            ClaimedHits::Victims(ArrayVec::new())
        };
        self.queue_shot(HOST, number, fired.with(claimed));
    }
}

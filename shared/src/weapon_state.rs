//! The weapon in a player's hands. The client predicts it with the code that the server runs.

use glam::Vec3;
use lagswarm_base::geometry::Flight;
use lagswarm_base::seed;
use serde::{Deserialize, Serialize};

use crate::angle;
use crate::refusal::Refusal;
use crate::rules::{Rules, Weapon, WeaponRules};

/// Ammo and timers. Timers count commands, not server time, so the network cannot shift them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WeaponState {
    /// The weapon in the player's hands.
    pub weapon: Weapon,
    /// Rounds ready to fire.
    pub magazine: u32,
    /// Spare rounds.
    pub reserve: u32,
    /// Commands until it can fire again.
    pub cooldown: u32,
    /// Commands until the reload ends; 0 when there is none.
    pub reloading: u32,
    /// Rounds spent in this life. The count goes into the seed of each shot's pellets.
    pub spent: u32,
}

impl WeaponState {
    /// A fully loaded weapon.
    pub fn new(weapon: Weapon, rules: &Rules) -> Self {
        Self {
            weapon,
            magazine: rules.weapon(weapon).magazine,
            reserve: rules.weapon(weapon).reserve,
            cooldown: 0,
            reloading: 0,
            spent: 0,
        }
    }

    /// Advances the timers by one command.
    #[inline]
    pub fn step(&mut self, rules: &Rules) {
        self.cooldown = self.cooldown.saturating_sub(1);
        if self.reloading == 1 {
            let capacity = rules.weapon(self.weapon).magazine;
            let moved = capacity.saturating_sub(self.magazine).min(self.reserve);
            self.magazine += moved;
            self.reserve -= moved;
        }
        self.reloading = self.reloading.saturating_sub(1);
    }

    /// The reason why the weapon cannot fire now, or `None` if it can.
    #[inline]
    pub fn fire_refusal(&self) -> Option<Refusal> {
        if self.cooldown > 0 {
            Some(Refusal::TooFast)
        } else if self.magazine == 0 || self.reloading > 0 {
            Some(Refusal::NoAmmo)
        } else {
            None
        }
    }

    /// Spends a round, and gives its number in this life.
    ///
    /// # Errors
    /// Returns the [`fire_refusal`](Self::fire_refusal), and spends nothing.
    pub fn fire(&mut self, rules: &Rules) -> Result<u32, Refusal> {
        self.fire_refusal().map_or(Ok(()), Err)?;
        self.magazine -= 1;
        self.cooldown = rules.ticks(rules.weapon(self.weapon).cooldown_ms);
        self.spent = self.spent.wrapping_add(1);
        Ok(self.spent)
    }

    /// Starts a reload, if there is room and a spare round, and says whether it did.
    pub fn reload(&mut self, rules: &Rules) -> bool {
        let weapon = rules.weapon(self.weapon);
        let starts = self.reloading == 0 && self.reserve > 0 && self.magazine < weapon.magazine;
        if starts {
            self.reloading = rules.ticks(weapon.reload_ms);
        }
        starts
    }

    /// Replaces the weapon with a fully loaded `weapon`.
    pub fn swap(&mut self, weapon: Weapon, rules: &Rules) {
        *self = Self {
            cooldown: self.cooldown,
            spent: self.spent,
            ..Self::new(weapon, rules)
        };
    }
}

/// One pull of the trigger, from which both ends derive the same pellets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PelletSpread {
    /// Where the pellets start.
    pub origin: Vec3,
    /// See [`angle::direction`].
    pub yaw: u16,
    /// See [`angle::direction`].
    pub pitch: i16,
    /// From [`PelletSpread::seed`].
    pub seed: u64,
}

impl PelletSpread {
    /// The seed of one shot. The server decides all three arguments, so a client cannot choose it.
    pub fn seed(connection_seed: u64, life: u16, round: u32) -> u64 {
        seed::derive(connection_seed, u64::from(life) << 32 | u64::from(round))
    }

    /// The unit direction of each pellet, spread evenly over a disc.
    pub fn directions(&self, weapon: &WeaponRules) -> impl Iterator<Item = Vec3> + use<> {
        let forward = angle::direction(self.yaw, self.pitch);
        let left = angle::direction(self.yaw.wrapping_add(angle::QUARTER as u16), 0);
        let (up, seed, spread) = (forward.cross(left), self.seed, weapon.spread);
        (0..weapon.pellets).map(move |pellet| {
            let bits = seed::derive(seed, pellet.into());
            let (sin, cos) = angle::sin_cos(i32::from(bits as u16));
            let stray = spread * (f32::from((bits >> 16) as u16) / 65_536.0).sqrt();
            (forward + left * (cos * stray) + up * (sin * stray)).normalize()
        })
    }

    /// The start of one pellet's flight.
    pub fn launch(&self, direction: Vec3, weapon: &WeaponRules, rules: &Rules) -> Flight {
        let velocity = direction * weapon.speed;
        Flight::new(self.origin, velocity, rules.gravity, weapon.radius)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_trigger_spends_every_round_once_across_reloads() {
        let rules = Rules::default();
        let mut weapon_state = WeaponState::new(Weapon::Shotgun, &rules);
        let mut fired = 0;
        for _ in 0..10_000 {
            weapon_state.step(&rules);
            match weapon_state.fire(&rules) {
                Ok(_) => fired += 1,
                Err(_) if weapon_state.magazine == 0 => drop(weapon_state.reload(&rules)),
                Err(_) => {}
            }
            assert_eq!(fired + weapon_state.magazine + weapon_state.reserve, 8 + 96);
        }
        assert_eq!((fired, weapon_state.spent), (104, 104));
    }

    #[test]
    fn pellets_follow_the_seed_and_stay_in_the_cone() {
        let shotgun = *Rules::default().weapon(Weapon::Shotgun);
        let pellets = |round| -> Vec<Vec3> {
            let pellets = PelletSpread {
                origin: Vec3::ZERO,
                yaw: 9000,
                pitch: -700,
                seed: PelletSpread::seed(42, 3, round),
            };
            pellets.directions(&shotgun).collect()
        };
        assert_eq!(pellets(1).len(), 8);
        assert_eq!(pellets(1), pellets(1));
        assert_ne!(pellets(1), pellets(2));
        let aim = angle::direction(9000, -700);
        assert!(pellets(1).iter().all(|pellet| pellet.distance(aim) <= 0.05));
    }
}

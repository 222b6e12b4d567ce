//! The weapon in a player's hands. The client predicts it with the code that the server runs.

use glam::Vec3;
use serde::{Deserialize, Serialize};

use crate::angle;
use crate::protocol::Refusal;
use crate::rules::{Rules, Weapon, WeaponRules};
use lagswarm_base::geometry::Flight;
use lagswarm_base::seed;

/// Ammo and timers. Timers count commands, not server time, so the network cannot shift them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WeaponState {
    /// What is held.
    pub weapon: Weapon,
    /// Rounds ready to fire.
    pub magazine: u32,
    /// Spare rounds.
    pub reserve: u32,
    /// Commands until it can fire again.
    pub cooldown: u32,
    /// Commands until the reload ends; 0 when there is none.
    pub reloading: u32,
    /// Rounds spent in this life. It numbers the pellets' seeds.
    pub spent: u32,
}

impl WeaponState {
    /// Fully loaded.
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

    /// Lets one command's time pass.
    #[inline]
    pub fn step(&mut self, rules: &Rules) {
        self.cooldown = self.cooldown.saturating_sub(1);
        if self.reloading == 1 {
            let room = rules
                .weapon(self.weapon)
                .magazine
                .saturating_sub(self.magazine);
            let moved = room.min(self.reserve);
            self.magazine += moved;
            self.reserve -= moved;
        }
        self.reloading = self.reloading.saturating_sub(1);
    }

    /// Why it cannot fire now, if it cannot.
    #[inline]
    pub fn hindrance(&self) -> Option<Refusal> {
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
    /// The [`hindrance`](Self::hindrance); nothing is spent.
    pub fn fire(&mut self, rules: &Rules) -> Result<u32, Refusal> {
        self.hindrance().map_or(Ok(()), Err)?;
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

    /// Takes a fully loaded `weapon` in exchange.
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
pub struct Volley {
    /// Where the pellets start.
    pub origin: Vec3,
    /// See [`angle::direction`].
    pub yaw: u16,
    /// See [`angle::direction`].
    pub pitch: i16,
    /// From [`Volley::seed`].
    pub seed: u64,
}

impl Volley {
    /// The client has no say in any of the three.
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
        let mut arms = WeaponState::new(Weapon::Shotgun, &rules);
        let mut fired = 0;
        for _ in 0..10_000 {
            arms.step(&rules);
            match arms.fire(&rules) {
                Ok(_) => fired += 1,
                Err(_) if arms.magazine == 0 => drop(arms.reload(&rules)),
                Err(_) => {}
            }
            assert_eq!(fired + arms.magazine + arms.reserve, 8 + 96);
        }
        assert_eq!((fired, arms.spent), (104, 104));
    }

    #[test]
    fn pellets_follow_the_seed_and_stay_in_the_cone() {
        let shotgun = *Rules::default().weapon(Weapon::Shotgun);
        let pellets = |round| -> Vec<Vec3> {
            let volley = Volley {
                origin: Vec3::ZERO,
                yaw: 9000,
                pitch: -700,
                seed: Volley::seed(42, 3, round),
            };
            volley.directions(&shotgun).collect()
        };
        assert_eq!(pellets(1).len(), 8);
        assert_eq!(pellets(1), pellets(1));
        assert_ne!(pellets(1), pellets(2));
        let aim = angle::direction(9000, -700);
        assert!(pellets(1).iter().all(|pellet| pellet.distance(aim) <= 0.05));
    }
}

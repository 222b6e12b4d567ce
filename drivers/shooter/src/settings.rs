//! How the shooters play.

use std::time::Duration;

use lagswarm_shared::protocol::MAX_INTERPOLATION_MS;
use lagswarm_shared::rules::Weapon;
use strum::{AsRefStr, VariantArray};

/// A way of playing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Behaviour {
    /// Dodges from side to side, with a jump or a crouch now and then.
    Strafer,
    /// Sprints at its target.
    Rusher,
    /// Holds a spot, and crouches to reload.
    Camper,
    /// Sends its inputs and does nothing.
    Idle,
    /// Costs the most to rewind: it crowds the centre with a shotgun, at the deepest reach.
    WorstCase,
    /// Fires only backdated, repeated, too-fast and wrong-origin shots.
    RuleBreaker,
    /// Steps out from behind a high wall to shoot, and sprints back.
    Cover,
}

/// What a scenario can say about the shooters.
#[derive(Clone, Debug, PartialEq)]
pub struct ShooterSettings {
    /// The behaviours, each with its weight in the mix.
    pub behaviours: Vec<(Behaviour, u32)>,
    /// The weapons that bots start each life with, each with its weight. Bots pick up only these.
    pub weapons: Vec<(Weapon, u32)>,
    /// How far behind the arriving snapshots they show others.
    pub interpolation: Duration,
    /// Input packets a second; at most one a tick is sent.
    pub input_rate: u32,
    /// Pings a second; at most one an input is sent.
    pub ping_rate: u32,
    /// The standard deviation of their aim.
    pub aim_error_degrees: f32,
    /// The server's clock is this machine's time of day, so `clock_error` can be measured.
    pub server_shares_clock: bool,
}

impl Default for ShooterSettings {
    fn default() -> Self {
        Self {
            behaviours: vec![
                (Behaviour::Strafer, 5),
                (Behaviour::Rusher, 3),
                (Behaviour::Camper, 2),
            ],
            weapons: vec![
                (Weapon::Rifle, 3),
                (Weapon::Shotgun, 1),
                (Weapon::Launcher, 1),
                (Weapon::Scatter, 1),
            ],
            interpolation: Duration::from_millis(100),
            input_rate: 30,
            ping_rate: 1,
            aim_error_degrees: 1.5,
            server_shares_clock: false,
        }
    }
}

/// A shooter setting that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{setting} must {allowed}")]
pub struct InvalidShooterSettings {
    /// The field's name.
    pub setting: &'static str,
    /// What it may be.
    pub allowed: &'static str,
}

impl ShooterSettings {
    /// Checks every setting.
    ///
    /// # Errors
    /// Names the first that cannot be used.
    pub fn validate(&self) -> Result<(), InvalidShooterSettings> {
        let longest = Duration::from_millis(MAX_INTERPOLATION_MS.into());
        let aim_error = (0.0..=45.0).contains(&self.aim_error_degrees);
        let require = |holds: bool, setting, allowed| {
            holds
                .then_some(())
                .ok_or(InvalidShooterSettings { setting, allowed })
        };
        let interpolation = self.interpolation <= longest;
        let input_rate = (5..=128).contains(&self.input_rate);
        let ping_rate = (1..=30).contains(&self.ping_rate);
        let behaviours = total(&self.behaviours) > 0;
        require(behaviours, "behaviours", "have a weight above 0")?;
        require(total(&self.weapons) > 0, "weapons", "have a weight above 0")?;
        require(interpolation, "interpolation", "be at most 1s")?;
        require(input_rate, "input_rate", "be from 5 to 128")?;
        require(ping_rate, "ping_rate", "be from 1 to 30")?;
        require(aim_error, "aim_error_degrees", "be from 0 to 45")
    }

    /// What bot `id` does and starts with. Steps of √2 and √3 through the weights keep every
    /// match near the asked shares, and the two choices independent of each other.
    pub(crate) fn role(&self, id: u32) -> (Behaviour, Weapon) {
        let behaviour = share(&self.behaviours, id.wrapping_mul(0x6A09_E667));
        let weapon = share(&self.weapons, id.wrapping_mul(0xBB67_AE85));
        match behaviour.unwrap_or(Behaviour::Idle) {
            Behaviour::WorstCase => (Behaviour::WorstCase, Weapon::Shotgun),
            other => (other, weapon.unwrap_or(Weapon::Rifle)),
        }
    }

    pub(crate) fn uses(&self, weapon: Weapon) -> bool {
        self.weapons
            .iter()
            .any(|&(used, weight)| used == weapon && weight > 0)
    }
}

fn total<T>(mix: &[(T, u32)]) -> u128 {
    mix.iter().map(|&(_, weight)| u128::from(weight)).sum()
}

/// The entry at `position`, in 2^32nds of the total weight.
fn share<T: Copy>(mix: &[(T, u32)], position: u32) -> Option<T> {
    let wanted = (total(mix) * u128::from(position)) >> 32;
    let mut passed = 0;
    let found = mix.iter().find(|&&(_, weight)| {
        passed += u128::from(weight);
        passed > wanted
    });
    found.map(|&(choice, _)| choice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roles_follow_the_weights() {
        let settings = ShooterSettings::default();
        let count = |wanted: fn((Behaviour, Weapon)) -> bool| {
            (0..600).filter(|&id| wanted(settings.role(id))).count()
        };
        assert!(count(|role| role.0 == Behaviour::Camper).abs_diff(120) <= 3);
        assert!(count(|role| role.1 == Weapon::Scatter).abs_diff(100) <= 3);
        assert!(count(|role| role == (Behaviour::Strafer, Weapon::Rifle)).abs_diff(150) <= 8);
    }

    #[test]
    fn a_mix_of_no_weight_is_refused_by_name() {
        let settings = ShooterSettings {
            weapons: vec![(Weapon::Rifle, 0)],
            ..ShooterSettings::default()
        };
        assert_eq!(settings.validate().unwrap_err().setting, "weapons");
    }
}

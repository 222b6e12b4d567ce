//! The game's rules. The server sends them to each client that joins.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use strum::{AsRefStr, VariantArray};

/// What a player shoots with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Weapon {
    /// One ray.
    Rifle,
    /// A ray for each pellet.
    Shotgun,
    /// One projectile, which also pushes its victim.
    Launcher,
    /// A projectile for each pellet.
    Scatter,
}

/// The most pellets in one shot.
pub const MAX_PELLETS: usize = 16;
/// The most players in one match.
pub const MAX_MATCH_SIZE: u32 = 1024;

/// One weapon's rules.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeaponRules {
    /// The damage of one pellet to the torso.
    pub damage: u32,
    /// Damage to the head, in percent of `damage`.
    pub head_percent: u32,
    /// Damage to an arm or a leg, in percent of `damage`.
    pub limb_percent: u32,
    /// Rays or projectiles in one shot.
    pub pellets: u32,
    /// Pellets stray at most this many metres per metre of range.
    pub spread: f32,
    /// The least time between two shots.
    pub cooldown_ms: u32,
    /// The time that a reload takes.
    pub reload_ms: u32,
    /// Rounds in a full magazine.
    pub magazine: u32,
    /// Spare rounds that come with the weapon.
    pub reserve: u32,
    /// How far a ray goes, in metres. Projectiles ignore it.
    pub range: f32,
    /// In metres a second; 0 makes the weapon hitscan.
    pub speed: f32,
    /// A projectile's radius, in metres.
    pub radius: f32,
    /// How long a projectile flies.
    pub flight_ms: u32,
    /// The speed, in metres a second, that a hit gives its victim.
    pub push: f32,
}

/// The values that client and server must share for their simulations to agree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// Ticks, and commands from each client, a second.
    pub tick_rate: u32,
    /// Snapshots a second.
    pub snapshot_rate: u32,
    /// The most players in a match, including the host.
    pub match_size: u32,
    /// The most other players in a snapshot. The nearest are chosen.
    pub snapshot_players: u32,
    /// The wait before a match.
    pub warmup_ms: u32,
    /// The time in which shots count.
    pub play_ms: u32,
    /// The pause after a match.
    pub post_match_ms: u32,
    /// The time from a death to the next life.
    pub respawn_ms: u32,
    /// Health at the start of a life.
    pub health: u32,
    /// In metres a second.
    pub walk_speed: f32,
    /// In metres a second.
    pub sprint_speed: f32,
    /// In metres a second.
    pub crouch_speed: f32,
    /// Upward, in metres a second.
    pub jump_speed: f32,
    /// On players and projectiles, in metres a second squared.
    pub gravity: f32,
    /// In the order of [`Weapon::VARIANTS`].
    pub weapons: [WeaponRules; 4],
}

impl Default for Rules {
    fn default() -> Self {
        let rifle = WeaponRules {
            damage: 8,
            head_percent: 200,
            limb_percent: 75,
            pellets: 1,
            spread: 0.0,
            cooldown_ms: 125,
            reload_ms: 1500,
            magazine: 30,
            reserve: 300,
            range: 200.0,
            speed: 0.0,
            radius: 0.0,
            flight_ms: 0,
            push: 0.0,
        };
        let shotgun = WeaponRules {
            damage: 4,
            head_percent: 150,
            pellets: 8,
            spread: 0.05,
            cooldown_ms: 400,
            magazine: 8,
            reserve: 96,
            range: 50.0,
            ..rifle
        };
        let launcher = WeaponRules {
            damage: 30,
            head_percent: 100,
            limb_percent: 100,
            cooldown_ms: 500,
            magazine: 6,
            reserve: 72,
            speed: 150.0,
            radius: 0.05,
            flight_ms: 4000,
            push: 3.0,
            ..rifle
        };
        let scatter = WeaponRules {
            damage: 5,
            pellets: 6,
            spread: 0.04,
            speed: 150.0,
            radius: 0.01,
            flight_ms: 400,
            ..shotgun
        };
        Self {
            tick_rate: 60,
            snapshot_rate: 20,
            match_size: 32,
            snapshot_players: 64,
            warmup_ms: 2000,
            play_ms: 120_000,
            post_match_ms: 2000,
            respawn_ms: 1000,
            health: 100,
            walk_speed: 4.0,
            sprint_speed: 7.0,
            crouch_speed: 2.0,
            jump_speed: 4.0,
            gravity: 9.8,
            weapons: [rifle, shotgun, launcher, scatter],
        }
    }
}

/// A setting outside its range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{setting} is {value}, but must be from {least} to {most}")]
pub struct OutOfRange {
    /// The field's name; a weapon's is prefixed, as in `rifle.damage`.
    pub setting: String,
    /// The value that was given.
    pub value: String,
    /// The least that it may be.
    pub least: String,
    /// The most that it may be.
    pub most: String,
}

pub(crate) fn within<T: PartialOrd + ToString>(
    setting: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), OutOfRange> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(OutOfRange {
        setting: setting.into(),
        value: value.to_string(),
        least: range.start().to_string(),
        most: range.end().to_string(),
    })
}

const DAY_MS: u32 = 86_400_000;

impl Rules {
    /// How many snapshots have fallen due by a tick. One is sent whenever this changes.
    #[inline]
    pub fn snapshot_turn(&self, tick: u64) -> u64 {
        tick.saturating_mul(self.snapshot_rate.into()) / u64::from(self.tick_rate)
    }

    /// One weapon's rules.
    #[inline]
    pub fn weapon(&self, weapon: Weapon) -> &WeaponRules {
        &self.weapons[weapon as usize]
    }

    /// The ticks that cover `millis`, rounded up.
    #[inline]
    pub fn ticks(&self, millis: u32) -> u32 {
        (u64::from(millis) * u64::from(self.tick_rate)).div_ceil(1000) as u32
    }

    /// Checks every number.
    ///
    /// # Errors
    /// Names the first that is out of range.
    pub fn validate(&self) -> Result<(), OutOfRange> {
        within("tick_rate", self.tick_rate, 20..=128)?;
        within("snapshot_rate", self.snapshot_rate, 5..=self.tick_rate)?;
        within("match_size", self.match_size, 2..=MAX_MATCH_SIZE)?;
        within("snapshot_players", self.snapshot_players, 1..=1023)?;
        within("warmup_ms", self.warmup_ms, 0..=DAY_MS)?;
        within("play_ms", self.play_ms, 1000..=DAY_MS)?;
        within("post_match_ms", self.post_match_ms, 0..=DAY_MS)?;
        within("respawn_ms", self.respawn_ms, 0..=60_000)?;
        within("health", self.health, 1..=1_000_000)?;
        within("walk_speed", self.walk_speed, 0.0..=12.0)?;
        within("sprint_speed", self.sprint_speed, 0.0..=12.0)?;
        within("crouch_speed", self.crouch_speed, 0.0..=12.0)?;
        within("jump_speed", self.jump_speed, 0.0..=8.0)?;
        within("gravity", self.gravity, 1.0..=30.0)?;
        Weapon::VARIANTS.iter().try_for_each(|&weapon| {
            self.weapon(weapon).validate().map_err(|error| OutOfRange {
                setting: format!("{}.{}", weapon.as_ref(), error.setting),
                ..error
            })
        })
    }
}

impl WeaponRules {
    /// Whether its shots take time to arrive.
    #[inline]
    pub fn is_projectile(&self) -> bool {
        self.speed > 0.0
    }

    fn validate(&self) -> Result<(), OutOfRange> {
        within("damage", self.damage, 0..=10_000)?;
        within("head_percent", self.head_percent, 0..=1000)?;
        within("limb_percent", self.limb_percent, 0..=1000)?;
        within("pellets", self.pellets, 1..=MAX_PELLETS as u32)?;
        within("spread", self.spread, 0.0..=0.5)?;
        within("cooldown_ms", self.cooldown_ms, 10..=60_000)?;
        within("reload_ms", self.reload_ms, 1..=60_000)?;
        within("magazine", self.magazine, 1..=10_000)?;
        within("reserve", self.reserve, 0..=1_000_000)?;
        within("range", self.range, 1.0..=1000.0)?;
        within("speed", self.speed, 0.0..=2000.0)?;
        within("radius", self.radius, 0.0..=0.5)?;
        within("push", self.push, 0.0..=10.0)?;
        let least_ms = u32::from(self.is_projectile());
        within("flight_ms", self.flight_ms, least_ms..=10_000)
    }
}

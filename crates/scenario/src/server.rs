//! The `[server]` table: the reference server's settings, laid over a preset.

use std::time::Duration;

use lagswarm_shared::rules::{OutOfRange, Weapon, WeaponRules};
use lagswarm_shared::settings::{
    BoxChoice, HistoryKind, RewindMode, Settings, TargetSet, TooOldPolicy,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{AsRefStr, VariantArray};

use crate::error::KeyError;
use crate::values::{HistoryKey, Millis, Named, WholePercent};

/// All that is needed to start a reference server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReferenceServerConfig {
    /// The game's rules and the rewind's settings.
    pub settings: Settings,
    /// The seed of its matches.
    pub seed: u64,
    /// The number of threads.
    pub workers: u32,
    /// The most connections at once, if the scenario limits them.
    pub max_connections: Option<u32>,
    /// The most bots that the scenario has at once.
    pub expected_bots: u32,
    /// Whether it takes the game's datagrams, besides WebSockets.
    pub takes_udp: bool,
}

impl ReferenceServerConfig {
    /// The time between two ticks.
    pub fn tick_budget(&self) -> Duration {
        Duration::from_secs(1) / self.settings.rules.tick_rate
    }
}

/// A set of defaults for the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ServerPreset {
    Default,
    Classic,
}

/// Declares a table whose keys each stand for one field of `$target`.
macro_rules! overlay {
    ($(#[$meta:meta])* $table:ident over $target:ty {
        $($(#[$doc:meta])* $key:ident: $kind:ty => $($field:ident).+,)+
    } and { $($rest:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a table")]
        pub(crate) struct $table {
            $($(#[$doc])* pub(crate) $key: Option<$kind>,)+
            $($rest)*
        }

        impl $table {
            /// Writes the keys that are set into `target`, and sets the others from it.
            fn apply_and_fill(&mut self, target: &mut $target) {
                $(target.$($field).+ = (*self.$key.get_or_insert(target.$($field).+.into())).into();)+
            }
        }
    };
}

overlay! {
    /// The reference server.
    ServerTable over Settings {
        /// Which moment a shot is judged at.
        rewind: Named<RewindMode> => rewind,
        /// Which players a shot is tested against.
        whom: Named<TargetSet> => whom,
        /// Which box of the player hit counts.
        which_box: Named<BoxChoice> => which_box,
        /// What becomes of a shot that reaches back too far.
        too_old: Named<TooOldPolicy> => too_old,
        /// How long frames are kept.
        history_window: Millis => history_ms,
        /// How far back a shot may reach.
        max_rewind: Millis => max_rewind_ms,
        /// Above this round trip, a connection's shots are judged in the present.
        high_ping: Millis => high_ping_ms,
        /// The time between two checks of the round trip.
        ping_check: Millis => ping_check_ms,
        /// How much older a shot's view may be than its connection's round trip explains.
        slack: Millis => slack_ms,
        /// Whether each match has a player who lives inside the server.
        host_player: bool => host_player,
        /// Ticks a second.
        tick_rate: u32 => rules.tick_rate,
        /// Snapshots a second.
        snapshot_rate: u32 => rules.snapshot_rate,
        /// The most players in a match.
        match_size: u32 => rules.match_size,
        /// The most other players in a snapshot: the nearest.
        snapshot_players: u32 => rules.snapshot_players,
        /// The wait before a match.
        warmup: Millis => rules.warmup_ms,
        /// The length of a match.
        play: Millis => rules.play_ms,
        /// The pause after a match.
        post_match: Millis => rules.post_match_ms,
        /// The time from a death to the next life.
        respawn: Millis => rules.respawn_ms,
        /// Health at the start of a life.
        health: u32 => rules.health,
        /// In metres a second.
        walk_speed: f32 => rules.walk_speed,
        /// In metres a second.
        sprint_speed: f32 => rules.sprint_speed,
        /// In metres a second.
        crouch_speed: f32 => rules.crouch_speed,
        /// Upward, in metres a second.
        jump_speed: f32 => rules.jump_speed,
        /// In metres a second squared.
        gravity: f32 => rules.gravity,
    } and {
        /// The defaults for the other keys. `classic` is the common Unreal Engine recipe.
        pub(crate) preset: Option<Named<ServerPreset>>,
        /// What each frame holds: `boxes`, or `on-demand` for states that are posed when a shot
        /// comes near. A duration here stands for `history_window`.
        history: Option<HistoryKey>,
        /// Threads. The default is one for each core.
        pub(crate) workers: Option<u32>,
        /// The most connections at once.
        pub(crate) max_connections: Option<u32>,
        #[serde(default)]
        rifle: WeaponTable,
        #[serde(default)]
        shotgun: WeaponTable,
        #[serde(default)]
        launcher: WeaponTable,
        #[serde(default)]
        scatter: WeaponTable,
    }
}

overlay! {
    /// One weapon's numbers.
    WeaponTable over WeaponRules {
        /// Per pellet, on the trunk.
        damage: u32 => damage,
        /// Damage to the head, as a share of `damage`.
        head_damage: WholePercent => head_percent,
        /// Damage to an arm or a leg, as a share of `damage`.
        limb_damage: WholePercent => limb_percent,
        /// Rays or projectiles in one shot.
        pellets: u32 => pellets,
        /// Pellets stray at most this many metres per metre of range.
        spread: f32 => spread,
        /// The least time between two shots.
        cooldown: Millis => cooldown_ms,
        /// The time that a reload takes.
        reload: Millis => reload_ms,
        /// Rounds in a full magazine.
        magazine: u32 => magazine,
        /// Spare rounds that come with the weapon.
        reserve: u32 => reserve,
        /// How far a ray goes, in metres.
        range: f32 => range,
        /// In metres a second; 0 makes the weapon hitscan.
        speed: f32 => speed,
        /// A projectile's radius, in metres.
        radius: f32 => radius,
        /// How long a projectile flies.
        flight: Millis => flight_ms,
        /// The speed, in metres a second, that a hit gives its victim.
        push: f32 => push,
    } and {}
}

impl ServerTable {
    /// The settings that this table stands for. Keys that were left out get their values.
    pub(crate) fn resolve(&mut self) -> Result<Settings, KeyError> {
        let mut settings = match self.preset {
            Some(Named(ServerPreset::Classic)) => Settings::classic(),
            Some(Named(ServerPreset::Default)) | None => Settings::default(),
        };
        let has_window_in_history = matches!(self.history, Some(HistoryKey::Window(_)));
        match self.history {
            Some(HistoryKey::Kind(Named(kind))) => settings.history_kind = kind,
            Some(HistoryKey::Window(_)) if self.history_window.is_some() => {
                let problem = "a duration here stands for `history_window`, which is set too";
                return Err(KeyError::new("server.history", problem));
            }
            Some(HistoryKey::Window(window)) => self.history_window = Some(window),
            None => {}
        }
        self.apply_and_fill(&mut settings);
        if settings.history_kind == HistoryKind::Boxes {
            // Stored runs have this spelling, and `compare` must find no difference from them.
            self.history = self.history_window.take().map(HistoryKey::Window);
        }
        for &weapon in Weapon::VARIANTS {
            let table = match weapon {
                Weapon::Rifle => &mut self.rifle,
                Weapon::Shotgun => &mut self.shotgun,
                Weapon::Launcher => &mut self.launcher,
                Weapon::Scatter => &mut self.scatter,
            };
            table.apply_and_fill(&mut settings.rules.weapons[weapon as usize]);
        }
        settings.validate().map_err(|mut error| {
            if error.setting == "history_ms" && !has_window_in_history {
                error.setting = "history_window_ms".into();
            }
            out_of_range(error)
        })?;
        Ok(settings)
    }
}

/// Restates an error about a field, whose name ends in its unit, as one about a key.
fn out_of_range(error: OutOfRange) -> KeyError {
    let (key, unit) = if let Some(key) = error.setting.strip_suffix("_ms") {
        (key.into(), "ms")
    } else if let Some(part) = error.setting.strip_suffix("_percent") {
        (format!("{part}_damage"), "%")
    } else {
        (error.setting, "")
    };
    let (value, least, most) = (error.value, error.least, error.most);
    KeyError::new(
        format!("server.{key}"),
        format!("{value}{unit} is out of range; it must be from {least}{unit} to {most}{unit}"),
    )
}

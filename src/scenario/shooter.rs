//! The `[shooter]` table: how the reference bots play.

use lagswarm_shooter::ShooterSettings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problem;
use super::values::{Choice, List, Named, Span};

const MAX_WEIGHT: u32 = 1_000_000;

/// How the reference bots play.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ShooterTable {
    /// With weights, as `strafer:3`: strafer, rusher, camper, idle, worst-case, rule-breaker.
    #[serde(alias = "behaviors")]
    pub(super) behaviours: Option<List>,
    /// With weights, as `rifle:3`: rifle, shotgun, launcher, scatter.
    pub(super) weapons: Option<List>,
    /// How far in the past a bot shows the others.
    pub(super) interpolation: Option<Span>,
    /// Input packets a second.
    input_rate: Option<u32>,
    /// Pings a second.
    ping_rate: Option<u32>,
    /// The error of a bot's aim, in degrees.
    aim_error_degrees: Option<f32>,
}

impl ShooterTable {
    /// The settings that this table stands for. Keys that were left out get their values.
    pub(super) fn resolve(
        &mut self,
        server_shares_clock: bool,
    ) -> Result<ShooterSettings, Problem> {
        let default = ShooterSettings::default();
        let settings = ShooterSettings {
            behaviours: mix(&mut self.behaviours, &default.behaviours, "behaviours")?,
            weapons: mix(&mut self.weapons, &default.weapons, "weapons")?,
            interpolation: self
                .interpolation
                .get_or_insert(Span(default.interpolation))
                .0,
            input_rate: *self.input_rate.get_or_insert(default.input_rate),
            ping_rate: *self.ping_rate.get_or_insert(default.ping_rate),
            aim_error_degrees: *self
                .aim_error_degrees
                .get_or_insert(default.aim_error_degrees),
            server_shares_clock,
        };
        settings.validate().map_err(|error| {
            let key = format!("shooter.{}", error.setting);
            Problem::new(key, format!("it must {}", error.allowed))
        })?;
        Ok(settings)
    }
}

fn mix<T: Choice>(
    list: &mut Option<List>,
    default: &[(T, u32)],
    key: &str,
) -> Result<Vec<(T, u32)>, Problem> {
    let spec = |&(choice, weight): &(T, u32)| format!("{}:{weight}", choice.as_ref());
    let List(specs) = list.get_or_insert_with(|| List(default.iter().map(spec).collect()));
    let mut mix = Vec::new();
    for (index, specs) in specs.iter().enumerate() {
        for spec in specs.split(',') {
            let in_list = |message| Problem::new(format!("shooter.{key}.{index}"), message);
            mix.push(weighted(spec).map_err(in_list)?);
        }
    }
    mix.retain(|&(_, weight)| weight > 0);
    Ok(mix)
}

fn weighted<T: Choice>(spec: &str) -> Result<(T, u32), String> {
    let (name, weight) = spec.split_once(':').unwrap_or((spec, "1"));
    let Named(choice) = name.parse()?;
    match weight.trim().trim_end_matches('%').parse() {
        Ok(weight) if weight <= MAX_WEIGHT => Ok((choice, weight)),
        _ => Err(format!(
            "the weight `{weight}` is not a whole number from 0 to {MAX_WEIGHT}"
        )),
    }
}

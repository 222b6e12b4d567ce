//! The `[shooter]` table: how the reference bots play.

use lagswarm_bots::engine::Plan;
use lagswarm_shooter::{ShooterSettings, Shooters};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{KeyError, require};
use crate::server::ReferenceServerConfig;
use crate::values::{Choice, HumanDuration, Named, StringList};

const MAX_WEIGHT: u32 = 1_000_000;

/// How the reference bots play.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct ShooterTable {
    /// With weights, as `strafer:3`: strafer, rusher, camper, cover, idle, worst-case, rule-breaker.
    #[serde(alias = "behaviors")]
    pub(crate) behaviours: Option<StringList>,
    /// With weights, as `rifle:3`: rifle, shotgun, launcher, scatter.
    pub(crate) weapons: Option<StringList>,
    /// How far in the past a bot shows the others.
    pub(crate) interpolation: Option<HumanDuration>,
    /// Input packets a second.
    input_rate: Option<u32>,
    /// Pings a second.
    ping_rate: Option<u32>,
    /// The error of a bot's aim, in degrees.
    aim_error_degrees: Option<f32>,
}

impl ShooterTable {
    /// Makes the driver, and fills in the keys that were left out.
    pub(crate) fn resolve(
        &mut self,
        plan: &Plan,
        server: Option<&ReferenceServerConfig>,
    ) -> Result<Shooters, KeyError> {
        let default = ShooterSettings::default();
        let interpolation = HumanDuration(default.interpolation);
        let aim_error = default.aim_error_degrees;
        let settings = ShooterSettings {
            behaviours: mix(&mut self.behaviours, &default.behaviours, "behaviours")?,
            weapons: mix(&mut self.weapons, &default.weapons, "weapons")?,
            interpolation: self.interpolation.get_or_insert(interpolation).0,
            input_rate: *self.input_rate.get_or_insert(default.input_rate),
            ping_rate: *self.ping_rate.get_or_insert(default.ping_rate),
            aim_error_degrees: *self.aim_error_degrees.get_or_insert(aim_error),
            server_shares_clock: server.is_some(),
        };
        settings.validate().map_err(|error| {
            let key = format!("shooter.{}", error.setting);
            KeyError::new(key, format!("it must {}", error.allowed))
        })?;
        let shooters = Shooters::new(settings);
        let tick_rate = server.map_or(u32::MAX, |server| server.settings.rules.tick_rate);
        for profile in &plan.profiles {
            let message = format!(
                "the link of `{}` may hold over 4,096 inputs at this rate; lower the rate, or \
                 shorten its delays and outages",
                profile.name
            );
            let fits = !shooters.is_too_slow(plan.allowance(profile), tick_rate);
            require(fits, "shooter.input_rate", message)?;
        }
        Ok(shooters)
    }
}

fn mix<T: Choice>(
    list: &mut Option<StringList>,
    default: &[(T, u32)],
    key: &str,
) -> Result<Vec<(T, u32)>, KeyError> {
    let spec = |&(choice, weight): &(T, u32)| format!("{}:{weight}", choice.as_ref());
    let StringList(specs) =
        list.get_or_insert_with(|| StringList(default.iter().map(spec).collect()));
    let mut mix = Vec::new();
    for (index, specs) in specs.iter().enumerate() {
        for spec in specs.split(',') {
            mix.push(weighted(spec).map_err(KeyError::at(&format!("shooter.{key}.{index}")))?);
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

//! Checks `[driver.shooter]` and compiles it.

use std::ops::RangeInclusive;
use std::time::Duration;

use glam::DVec3;
use lagswarm_base::units::{format_duration, parse_duration};
use lagswarm_bots::driver::audit::{AuditSettings, UpAxis, Vec3};
use lagswarm_metrics::names::SHOT_LATENCY;

use super::mapping::{SEND_NAME, ShooterMapping, WEAPON};
use super::players::{Coordinate, PlayerMapping, PlayerPath, PlayerPosition, PlayerShape};
use super::verdicts::VerdictMapping;
use crate::compiled::PeriodicSend;
use crate::config::{JsonConfig, SendTable};
use crate::error::{AtKey, JsonConfigError, require};
use crate::field::{Field, Scope};
use crate::select::{Condition, PathSet};
use crate::shooter_table::{AxisName, AxisSource, HitboxTable, PositionSource, ShooterTable};
use crate::template::{Syntax, Template};

const SIZES: RangeInclusive<f64> = 1e-6..=1e9;
const COORDINATES: RangeInclusive<f64> = -1e9..=1e9;
const TIME_UNITS: RangeInclusive<Duration> = Duration::from_nanos(1)..=Duration::from_secs(1);
const INTERPOLATIONS: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_secs(1);
/// These defaults go by the hitbox, so that they fit a game in any unit.
const RANGE_IN_REACHES: f32 = 2000.0;
const TELEPORT_IN_REACHES: f32 = 6.0;
const MAX_REFUSALS: usize = 16;

impl ShooterTable {
    /// The shots, as a message that is sent at a fixed rate.
    pub(crate) fn to_send(&self) -> SendTable {
        SendTable {
            name: SEND_NAME.into(),
            rate: self.rate,
            text: self.text.clone(),
            raw: self.raw,
            channel: self.channel,
            reliability: self.reliability,
            prefix: self.prefix.clone(),
            id: self.shot_id.clone(),
            ack: self.ack,
            reply: self.reply.clone(),
            expect: self.expect.clone(),
            timeout: self.timeout.clone(),
            ..SendTable::default()
        }
    }
}

/// `shots` is the compiled form of [`ShooterTable::to_send`], and follows the config's own sends.
pub(crate) fn compile_shooter(
    (table, config): (&ShooterTable, &JsonConfig),
    shots: &PeriodicSend,
    paths: &mut PathSet,
    scope: &mut Scope<'_>,
) -> Result<ShooterMapping, JsonConfigError> {
    check_shots(table, config, shots)?;
    let me = Template::parse(table.me.trim(), Syntax::Plain, scope).at("me")?;
    let advice = "it is a template for the bot's own id, as \"{{captured.id}}\" or \"{{bot}}\"";
    let is_own = !me.parts.is_empty() && me.fields().all(Field::is_stable);
    require(is_own, advice).at("me")?;
    let shape = shape(&table.hitbox, table.up.unwrap_or_default()).at("hitbox")?;
    let position = position(&table.position).at("position")?;
    let eye = vector(table.eye.unwrap_or_default(), &COORDINATES).at("eye")?;
    let is_flat = |axis: usize| position.is_constant(axis) && eye[axis] == 0.0;
    let range = optional(table.range, &SIZES).at("range")?;
    let aim_error = optional(table.aim_error_degrees, &(0.0..=45.0)).at("aim_error_degrees")?;
    let dead = table.dead.as_ref().map(|text| {
        let mut paths = PathSet::new(config.encoding);
        Condition::parse(text, &mut paths, scope).map(|condition| (condition, paths))
    });
    let id = table.id.as_deref().map(PlayerPath::parse);
    Ok(ShooterMapping {
        send: config.send.len(),
        audit: audit_settings(table, shape.reach())?,
        me,
        time: paths.add(&table.time, scope).at("time")?,
        implies_snapshot: config.snapshot.is_none(),
        verdicts: verdicts(table, paths, scope)?,
        eye,
        range: range.unwrap_or(RANGE_IN_REACHES * shape.reach()),
        aim_error: aim_error.unwrap_or(0.0).to_radians().tan(),
        aim_axes: [0, 1, 2].map(|axis| f32::from(!is_flat(axis))).into(),
        players: PlayerMapping {
            path: paths.add(&table.players, scope).at("players")?,
            id: id.transpose().at("id")?,
            dead: dead.transpose().at("dead")?,
            position,
            shape,
        },
    })
}

fn check_shots(
    table: &ShooterTable,
    config: &JsonConfig,
    shots: &PeriodicSend,
) -> Result<(), JsonConfigError> {
    let has_aim = (shots.message.template.fields()).any(|it| matches!(it, Field::Shot(_)));
    let advice = "it does not send the aim; write {{shot.origin}} and {{shot.dir}} in it";
    require(has_aim, advice).at("text")?;
    let advice = "the verdict must be known by `reply`, `expect` or `ack`";
    require(shots.reply.is_some(), advice).at("reply")?;
    let is_by_order = table.reply.is_none() && table.ack != Some(true);
    for send in &config.send {
        let clash = if send.name == SEND_NAME {
            "has the name that the shots go by; rename it"
        } else if send.metric.as_deref() == Some(SHOT_LATENCY) {
            "records shot_latency, as the shots do; remove its `metric`"
        } else if is_by_order && send.reply.is_none() && send.expect == table.expect {
            "expects the same as the shots; add `reply`"
        } else {
            continue;
        };
        return Err(format!("the send `{}` {clash}", send.name).into());
    }
    Ok(())
}

fn audit_settings(table: &ShooterTable, reach: f32) -> Result<AuditSettings, JsonConfigError> {
    let is_name = |name: &String| {
        (1..=48).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let are_names = table.refusals.len() <= MAX_REFUSALS && table.refusals.iter().all(is_name);
    let advice = format!("it takes up to {MAX_REFUSALS} names of letters, digits and underscores");
    require(are_names, &advice).at("refusals")?;
    let is_read = table.refusal.is_some() || table.refusals.is_empty();
    require(is_read, "it needs `refusal`").at("refusals")?;
    let refusals = table.refusals.iter().map(String::as_str);
    let refusals: Vec<_> = refusals.chain(["refused"]).collect();
    let interpolation = duration(&table.interpolation, &INTERPOLATIONS).at("interpolation")?;
    let mut settings = AuditSettings::new(&[WEAPON], interpolation).with_refusals(&refusals);
    if let Some(unit) = &table.time_unit {
        settings.time_unit = duration(unit, &TIME_UNITS).at("time_unit")?;
    }
    let unit_m = optional(table.unit_m, &SIZES).at("unit_m")?.unwrap_or(1.0);
    let teleport = optional(table.teleport, &SIZES).at("teleport")?;
    let rounding = optional(table.rounding, &(0.0..=reach.into())).at("rounding")?;
    settings.unit_m = unit_m;
    settings.teleport_m = teleport.unwrap_or(TELEPORT_IN_REACHES * reach) * unit_m;
    settings.rounding_m = rounding.unwrap_or(0.0) * unit_m;
    settings.has_unknown_walls = table.unknown_walls == Some(true);
    settings.up = [UpAxis::X, UpAxis::Y, UpAxis::Z][table.up.unwrap_or_default() as usize];
    Ok(settings)
}

fn verdicts(
    table: &ShooterTable,
    paths: &mut PathSet,
    scope: &mut Scope<'_>,
) -> Result<VerdictMapping, JsonConfigError> {
    let advice = "say how to read a verdict, with victim = \"/victim\" or hit = \"/hit == true\"";
    require(table.victim.is_some() || table.hit.is_some(), advice).at("victim")?;
    let hit = (table.hit.as_ref()).map(|text| Condition::parse(text, paths, scope));
    let mut add = |key, path: &Option<String>| {
        let path = path.as_ref().map(|path| paths.add(path, scope));
        path.transpose().at(key)
    };
    Ok(VerdictMapping {
        list: add("verdicts", &table.verdicts)?,
        victim: add("victim", &table.victim)?,
        refusal: add("refusal", &table.refusal)?,
        hit: hit.transpose().at("hit")?,
    })
}

fn shape(table: &HitboxTable, up: AxisName) -> Result<PlayerShape, JsonConfigError> {
    match (table.sphere, table.half, &table.capsule) {
        (Some(radius), None, None) => Ok(PlayerShape::Round {
            to_end: Vec3::ZERO,
            radius: number(radius, &SIZES).at("sphere")?,
        }),
        (None, Some(half), None) => Ok(PlayerShape::Box(vector(half, &SIZES).at("half")?)),
        (None, None, Some(capsule)) => {
            let half_length = number(capsule.half_length, &(0.0..=*SIZES.end()));
            let axis = Vec3::AXES[capsule.axis.unwrap_or(up) as usize];
            Ok(PlayerShape::Round {
                to_end: axis * half_length.at("capsule.half_length")?,
                radius: number(capsule.radius, &SIZES).at("capsule.radius")?,
            })
        }
        _ => Err("give exactly one of `sphere`, `half` and `capsule`".into()),
    }
}

fn position(source: &PositionSource) -> Result<PlayerPosition, String> {
    let coordinate = |axis: &AxisSource| match axis {
        AxisSource::Path(path) => PlayerPath::parse(path).map(Coordinate::At),
        AxisSource::Constant(value) => number(*value, &COORDINATES).map(Coordinate::Constant),
    };
    let position = match source {
        PositionSource::Whole(path) => PlayerPosition::Whole(PlayerPath::parse(path)?),
        PositionSource::ByAxis([x, y, z]) => {
            PlayerPosition::ByAxis([coordinate(x)?, coordinate(y)?, coordinate(z)?])
        }
    };
    let is_read = !(0..3).all(|axis| position.is_constant(axis));
    require(is_read, "some axis must be a pointer, as \"/x\" is")?;
    Ok(position)
}

fn number(value: f64, range: &RangeInclusive<f64>) -> Result<f32, String> {
    let (least, most) = (range.start(), range.end());
    let refusal = || format!("{value} is out of range; it must be from {least} to {most}");
    (range.contains(&value).then_some(value as f32)).ok_or_else(refusal)
}

fn optional(value: Option<f64>, range: &RangeInclusive<f64>) -> Result<Option<f32>, String> {
    value.map(|value| number(value, range)).transpose()
}

fn vector(values: [f64; 3], range: &RangeInclusive<f64>) -> Result<Vec3, String> {
    for value in values {
        number(value, range)?;
    }
    Ok(DVec3::from(values).as_vec3())
}

fn duration(text: &str, range: &RangeInclusive<Duration>) -> Result<Duration, String> {
    let value = parse_duration(text).map_err(|error| error.to_string())?;
    let [least, most] = [*range.start(), *range.end()].map(format_duration);
    let refusal = || format!("{text} is out of range; it must be from {least} to {most}");
    (range.contains(&value).then_some(value)).ok_or_else(refusal)
}

//! The lines of a trace, as JSON.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, Value};

use lagswarm_base::time::Time;

/// The newest version of the format.
pub(super) const FORMAT: u32 = 2;

/// A number with no fraction, however it is written: `7`, `7.0` or `7e0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) struct WholeNumber(pub(super) u32);

impl<'de> Deserialize<'de> for WholeNumber {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = Number::deserialize(deserializer)?;
        let whole = number.as_f64().filter(|&n| f64::from(n as u32) == n);
        whole.map(|n| Self(n as u32)).ok_or_else(|| {
            D::Error::custom(format!(
                "{number} is not a whole number from 0 to {}",
                u32::MAX
            ))
        })
    }
}

/// A time in microseconds. It may be negative; a fraction is rounded.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Micros(pub(super) i64);

impl Micros {
    /// Every time is nearer to zero than this.
    pub(super) const BOUND: i64 = 1 << 62;

    /// Every time is moved forward alike, so that none is negative.
    pub(super) fn time(self) -> Time {
        Time::from_micros((self.0 + Self::BOUND) as u64)
    }
}

impl<'de> Deserialize<'de> for Micros {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = Number::deserialize(deserializer)?;
        let micros = (number.as_i64()).or(number.as_f64().map(|n| n.round() as i64));
        let micros = micros.filter(|n| (-Self::BOUND..Self::BOUND).contains(n));
        (micros.map(Self))
            .ok_or_else(|| D::Error::custom(format!("{number} is too large for a time in µs")))
    }
}

/// A line's type, which is read first and decides how the rest is read.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
pub(super) struct Tag {
    #[serde(rename = "type")]
    pub(super) kind: LineKind,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum LineKind {
    Header,
    Frame,
    Shot,
}

#[derive(Deserialize)]
pub(super) struct TraceVersion {
    pub(super) format: WholeNumber,
}

/// A key that came with format 2. Format 1 lets it hold anything, so it is parsed only once it is
/// known to count.
pub(super) type SinceFormat2 = Option<Value>;

#[derive(Deserialize, Serialize)]
pub(super) struct HeaderLine {
    pub(super) format: WholeNumber,
    pub(super) tick_rate: f64,
    pub(super) history_ms: f64,
    pub(super) max_rewind_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unit_m: SinceFormat2,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) up: SinceFormat2,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) teleport: SinceFormat2,
    /// It counts in format 1 too, where a reader that does not know it behaves as if it were true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) teleport_per_view: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rig: Option<Vec<ShapeFields>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rigs: SinceFormat2,
    pub(super) walls: Option<Vec<WallFields>>,
}

/// How many entries a header's `rigs` has. Reading it as a map would keep only the last of a name.
#[derive(Deserialize)]
pub(super) struct RigCount {
    #[serde(default, deserialize_with = "count_keys")]
    pub(super) rigs: usize,
}

fn count_keys<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    #[derive(Deserialize)]
    struct NoKeys {}
    let mut count = 0;
    let _: Option<NoKeys> = serde_ignored::deserialize(deserializer, |_| count += 1)?;
    Ok(count)
}

#[derive(Deserialize, Serialize)]
pub(super) struct ShapeFields {
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) half: Option<[f32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sphere: SinceFormat2,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) capsule: SinceFormat2,
}

#[derive(Deserialize, Serialize)]
pub(super) struct CapsuleFields {
    pub(super) radius: f32,
    pub(super) half_length: f32,
    pub(super) axis: AxisField,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum AxisField {
    #[serde(alias = "X")]
    X,
    #[serde(alias = "Y")]
    Y,
    #[serde(alias = "Z")]
    Z,
}

#[derive(Deserialize, Serialize)]
pub(super) struct WallFields {
    pub(super) center: [f32; 3],
    pub(super) half: [f32; 3],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rotation: SinceFormat2,
}

#[derive(Deserialize, Serialize)]
pub(super) struct MovingWallFields {
    pub(super) id: WholeNumber,
    pub(super) center: [f32; 3],
    pub(super) half: [f32; 3],
    pub(super) rotation: Option<[f32; 4]>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct FrameLine {
    pub(super) time_us: Micros,
    pub(super) players: Vec<PlayerFields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) walls: SinceFormat2,
}

#[derive(Deserialize, Serialize)]
pub(super) struct PlayerFields {
    pub(super) id: WholeNumber,
    pub(super) life: WholeNumber,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rig: SinceFormat2,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) scale: SinceFormat2,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) teleported: SinceFormat2,
    pub(super) boxes: Vec<[f32; 7]>,
}

/// The value of a key of format 2. Going through text keeps the short form of each `f32`.
pub(super) fn since_format_2(value: impl Serialize) -> SinceFormat2 {
    serde_json::from_str(&serde_json::to_string(&value).ok()?).ok()?
}

#[derive(Deserialize, Serialize)]
#[serde(
    untagged,
    expecting = r#"a view must be a time in µs, "present", or {"older_us", "newer_us", "fraction"}"#
)]
pub(super) enum ViewField {
    At(Micros),
    Named(Present),
    Between {
        older_us: Micros,
        newer_us: Micros,
        fraction: f32,
    },
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Present {
    Present,
}

#[derive(Deserialize, Serialize)]
pub(super) struct ShotLine {
    pub(super) id: Value,
    pub(super) shooter: WholeNumber,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) view_us: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) view: Option<ViewField>,
    pub(super) origin: [f32; 3],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) dir: Option<[f32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) dirs: Option<Vec<[f32; 3]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) range: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) projectile: Option<Projectile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) claimed: Option<Vec<WholeNumber>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) head_first: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) clamp: Option<bool>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Projectile {
    pub(super) velocity: [f32; 3],
    pub(super) gravity: f32,
    pub(super) radius: f32,
    pub(super) step_s: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) steps: Option<WholeNumber>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) views: Option<Vec<ViewField>>,
}

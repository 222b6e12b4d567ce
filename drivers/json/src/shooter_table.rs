//! What a scenario says in `[driver.shooter]`. The comments become its schema.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reliability::ReliabilityName;

/// Bots that aim at what their screen shows, and audit the server's answer.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct ShooterTable {
    /// The id of the bot's own player, as `{{captured.id}}`.
    pub me: String,
    /// A JSON pointer or JSONPath to the server's time in a snapshot.
    pub time: String,
    /// What 1 of that time is, such as a tick's length. The default is 1ms.
    pub time_unit: Option<String>,
    /// Where a snapshot has its players: an array, or an object keyed by id.
    pub players: String,
    /// Where a player has its id. The default is its key.
    pub id: Option<String>,
    /// Where a player has its position.
    pub position: PositionSource,
    /// What holds of a player who cannot shoot or be hit, as `/alive == false`.
    pub dead: Option<String>,
    /// A player's shape, about its position.
    pub hitbox: HitboxTable,
    /// Where shots start, from the bot's own position. The default is [0, 0, 0].
    pub eye: Option<[f64; 3]>,
    /// How far your game's client draws other players behind the arriving snapshots.
    pub interpolation: String,
    /// Shots per bot per second.
    #[schemars(range(min = 0.001, max = 1000))]
    pub rate: f64,
    /// The shot's message, with values such as `{{shot.origin}}`, `{{shot.dir}}` and `{{shot.view_time}}`.
    pub text: String,
    /// Whether `text` goes out as text that need not be JSON.
    pub raw: Option<bool>,
    /// Over ENet, its channel, in place of `connection.channel`.
    pub channel: Option<u8>,
    /// Over ENet, how it travels, in place of `connection.reliability`.
    pub reliability: Option<ReliabilityName>,
    /// Its binary header, in place of `driver.prefix`.
    pub prefix: Option<Vec<String>>,
    /// The form of the shot's `{{id}}`, which the verdict echoes. The default is `{{seq}}`.
    pub shot_id: Option<String>,
    /// Whether the verdict is the shot's Socket.IO acknowledgement.
    pub ack: Option<bool>,
    /// Where a message has a list of verdicts. `reply`, `expect`, `victim`, `hit` and `refusal` then read each.
    pub verdicts: Option<String>,
    /// Where the verdict echoes the shot's `{{id}}`.
    pub reply: Option<String>,
    /// What holds of a verdict, as `/op == verdict`. Without `reply`, verdicts count in order.
    pub expect: Option<String>,
    /// Where the verdict names the victim. It is null or absent for a miss.
    pub victim: Option<String>,
    /// What holds of the verdict on a hit, as `/hit == true`.
    pub hit: Option<String>,
    /// Where the verdict gives a reason for refusing the shot. It is null or absent otherwise.
    pub refusal: Option<String>,
    /// The reasons that get a counter `shots_denied.REASON` of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<String>,
    /// How long the verdict may take.
    pub timeout: Option<String>,
    /// How far a shot goes. The default is 2,000 times the hitbox's reach from its centre.
    pub range: Option<f64>,
    /// The most by which a shot strays, on top of the aim's spread over the hitbox. The default is 0.
    pub aim_error_degrees: Option<f64>,
    /// A player who moves further between two snapshots is not blended. The default is 6 times the hitbox's reach.
    pub teleport: Option<f64>,
    /// How far a position in a snapshot may be from the true one. The default is 0.
    pub rounding: Option<f64>,
    /// Whether walls may stop a shot, so that a denied hit is `unverified` and no mismatch.
    pub unknown_walls: Option<bool>,
    /// What 1 of the game's lengths is, in metres. The default is 1.
    pub unit_m: Option<f64>,
    /// The axis against gravity. The default is y.
    pub up: Option<AxisName>,
}

/// Where a player has its position.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a pointer such as \"/pos\", or three axes such as [\"/x\", 0.9, \"/z\"]"
)]
pub enum PositionSource {
    /// A list of three numbers, or an object with x, y and z.
    Whole(String),
    /// x, y and z.
    ByAxis([AxisSource; 3]),
}

/// One coordinate of a position.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum AxisSource {
    /// Where a player has it.
    Path(String),
    /// The same for every player.
    Constant(f64),
}

/// One of `sphere`, `half` and `capsule`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { sphere = 0.5 }")]
pub struct HitboxTable {
    /// A sphere's radius.
    pub sphere: Option<f64>,
    /// Half the size of a box along x, y and z.
    pub half: Option<[f64; 3]>,
    /// A cylinder with round ends.
    pub capsule: Option<CapsuleTable>,
}

/// A cylinder with round ends.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct CapsuleTable {
    /// The radius of the cylinder and its ends.
    pub radius: f64,
    /// Half the distance between the centres of its ends.
    pub half_length: f64,
    /// The axis along which it lies. The default is `up`.
    pub axis: Option<AxisName>,
}

/// An axis of the game's coordinates.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AxisName {
    /// The first.
    #[serde(alias = "X")]
    X,
    /// The second.
    #[default]
    #[serde(alias = "Y")]
    Y,
    /// The third.
    #[serde(alias = "Z")]
    Z,
}

//! What a scenario says to the JSON driver. The comments on the tables become its schema.

use std::collections::BTreeMap;
use std::time::Duration;

use lagswarm_bots::driver::{EnetOptions, Transport};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reliability::ReliabilityName;
use crate::shooter_table::ShooterTable;

/// What bots send, and how they match the replies.
#[derive(Clone, Default)]
#[cfg_attr(test, derive(Deserialize), serde(default, deny_unknown_fields))]
pub struct JsonConfig {
    /// How messages travel.
    pub encoding: Encoding,
    /// What the protocol wraps around its values.
    pub framing: Option<MessageFraming>,
    /// The numbers of the binary header before each message that bots send.
    pub prefix: Vec<String>,
    /// The length of the header before each message that they receive.
    pub skip: u16,
    /// The Socket.IO namespace.
    pub namespace: Option<String>,
    /// What Socket.IO's connect packet carries.
    pub auth: Option<String>,
    /// How long a reply may take, where a message does not say.
    pub timeout: Option<Duration>,
    /// The text of the CSV file of accounts.
    pub accounts: Option<String>,
    /// Whether bots may outnumber the accounts.
    pub share_accounts: bool,
    /// The condition that marks a snapshot.
    pub snapshot: Option<String>,
    /// The last message of a bot that leaves in good order.
    pub leave: Option<String>,
    /// The HTTP step.
    pub login: Option<LoginTable>,
    /// How bots walk.
    pub walk: WalkTable,
    /// The steps of joining, in order.
    pub join: Vec<JoinTable>,
    /// The messages sent at fixed rates.
    pub send: Vec<SendTable>,
    /// The pushed messages that matter.
    pub receive: Vec<ReceiveTable>,
    /// How bots aim, and read the verdicts.
    pub shooter: Option<ShooterTable>,
}

impl JsonConfig {
    /// Whether its messages are bare values, with no protocol of their own around them.
    pub(crate) fn has_plain_framing(&self) -> bool {
        matches!(self.framing, None | Some(MessageFraming::Lines))
    }
}

/// The run's settings outside `[driver]` that the driver depends on.
pub struct RunParameters<'a> {
    /// What carries the messages.
    pub transport: Transport,
    /// The connection's settings, if that is ENet.
    pub enet: EnetOptions,
    /// ENet's connect data, if it is a template.
    pub connect_data: Option<&'a str>,
    /// The URLs to connect to, which may hold templates.
    pub targets: &'a [String],
    /// The handshake's headers, whose values may hold templates.
    pub headers: &'a [(String, String)],
    /// The subprotocols to offer, which may hold templates.
    pub subprotocols: &'a [String],
    /// The most bots that the run has at once, over all shards.
    pub bots: u32,
    /// Reads an environment variable, or says why it cannot.
    pub variable: &'a mut dyn FnMut(&str) -> Result<String, String>,
}

/// How messages travel.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// As text.
    #[default]
    Json,
    /// As MessagePack. Templates are still written in JSON.
    #[serde(alias = "messagepack")]
    Msgpack,
}

/// What the protocol wraps around its JSON. Without it, each message is one value.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MessageFraming {
    /// Socket.IO 3 or 4. A value is an event's array.
    #[serde(rename = "socket.io")]
    SocketIo,
    /// ASP.NET Core SignalR. A value is a hub message.
    SignalR,
    /// A value on each line.
    Lines,
}

/// An HTTP request that each bot makes before it connects: a login, or matchmaking.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct LoginTable {
    /// An http:// or https:// URL, or a path on the bot's target.
    pub url: String,
    /// The default is POST with a body, and GET without.
    pub method: Option<String>,
    /// JSON if it starts with a brace or a bracket, and otherwise a form.
    pub body: Option<String>,
    /// The URL to go to in place of the target, as `{{captured.url}}`.
    pub connect: Option<String>,
    /// Sent with the request.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// Names for parts of the answer: a JSON pointer or JSONPath, `body`, `header:NAME` or `cookie:NAME`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capture: BTreeMap<String, String>,
}

/// One step of joining: a message to send, a message to wait for, or both.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct JoinTable {
    /// The message to send.
    pub text: Option<String>,
    /// Whether `text` goes out as text that need not be JSON.
    pub raw: Option<bool>,
    /// Over ENet, its channel, in place of `connection.channel`.
    pub channel: Option<u8>,
    /// Over ENet, how it travels, in place of `connection.reliability`.
    pub reliability: Option<ReliabilityName>,
    /// Its binary header, in place of `driver.prefix`.
    pub prefix: Option<Vec<String>>,
    /// The form of `{{id}}`, which the reply echoes, as `req-{{bot}}-{{seq}}`. The default is `{{seq}}`.
    pub id: Option<String>,
    /// Whether it asks for a Socket.IO acknowledgement, which is then its reply.
    pub ack: Option<bool>,
    /// A JSON pointer or JSONPath to the echoed `{{id}}` in the message to wait for.
    pub reply: Option<String>,
    /// What holds of the message to wait for, as `/op == welcome`.
    pub expect: Option<String>,
    /// How often to send again until that message comes. The default is 100ms if it may be lost; `0s` sends once.
    pub resend: Option<String>,
    /// Names for parts of that message, each with its JSON pointer or JSONPath.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capture: BTreeMap<String, String>,
}

/// A message that every bot sends at a fixed rate once it has joined.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct SendTable {
    /// Gives the metric `reply.NAME`, and counters such as `requests_sent.NAME`.
    pub name: String,
    /// Messages per bot per second.
    #[schemars(range(min = 0.001, max = 1000))]
    pub rate: f64,
    /// The message.
    pub text: String,
    /// Whether `text` goes out as text that need not be JSON.
    pub raw: Option<bool>,
    /// Over ENet, its channel, in place of `connection.channel`.
    pub channel: Option<u8>,
    /// Over ENet, how it travels, in place of `connection.reliability`.
    pub reliability: Option<ReliabilityName>,
    /// Its binary header, in place of `driver.prefix`.
    pub prefix: Option<Vec<String>>,
    /// The form of `{{id}}`, which the reply echoes, as `req-{{bot}}-{{seq}}`. The default is `{{seq}}`.
    pub id: Option<String>,
    /// Whether it asks for a Socket.IO acknowledgement, which is then its reply.
    pub ack: Option<bool>,
    /// A JSON pointer or JSONPath to the echoed `{{id}}` in the reply.
    pub reply: Option<String>,
    /// What holds of the reply, as `/op == pong`. Without `reply`, replies count in order.
    pub expect: Option<String>,
    /// Whether a reply also answers all earlier messages, as a snapshot's last input does.
    pub cumulative: Option<bool>,
    /// How long the reply may take.
    pub timeout: Option<String>,
    /// A built-in metric to feed as well: `rtt`, `input_latency` or `shot_latency`.
    pub metric: Option<String>,
    /// Names for parts of the reply, each with its JSON pointer or JSONPath.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capture: BTreeMap<String, String>,
}

/// A kind of message that the server pushes.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct ReceiveTable {
    /// Gives the counter `received.NAME`.
    pub name: String,
    /// What holds of such a message, as `/op == ping`.
    pub when: String,
    /// A message to send in answer.
    pub text: Option<String>,
    /// Over ENet, its channel, in place of `connection.channel`.
    pub channel: Option<u8>,
    /// Over ENet, how it travels, in place of `connection.reliability`.
    pub reliability: Option<ReliabilityName>,
    /// Its binary header, in place of `driver.prefix`.
    pub prefix: Option<Vec<String>>,
    /// Whether `text` is the array of arguments for the event's Socket.IO acknowledgement.
    pub ack: Option<bool>,
    /// Whether it means that the server has thrown the bot out, which fails the run.
    pub fail: Option<bool>,
    /// Names for its parts, each with its JSON pointer or JSONPath.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capture: BTreeMap<String, String>,
}

/// The walk behind `{{pos}}` and `{{aim}}`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct WalkTable {
    /// Units a second. The default is 5.
    pub speed: Option<f64>,
    /// How far from the centre a bot may go. The default is 50.
    pub radius: Option<f64>,
    /// x, y and z, where y is up. The default is the origin.
    pub center: Option<[f64; 3]>,
}

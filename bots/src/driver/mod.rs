//! The interface for a game's client. Implement [`Bot`] for one player, and [`Driver`] to make
//! them.
//!
//! The engine owns the sockets and the clock. It calls a bot when something happens, and the bot
//! acts through a [`Context`]. Every message crosses the bot's own emulated network.

mod connect;
mod context;
mod message;

use std::time::SystemTime;

pub use connect::{EnetOptions, Handshake, HttpRequest, HttpResponse, Transport};
pub use context::Context;
#[doc(hidden)]
pub use context::{Host, TranscriptLine};
pub use lagswarm_base::prefetch::Hop;
pub use lagswarm_base::time::Time;
pub use lagswarm_metrics::{DrawnBox, ShotSample};
pub use message::{Delivery, Message, MessageFate, Reliability};

/// The hit audit, which checks a server's verdicts against what each bot saw.
pub mod audit {
    pub use crate::audit::{
        Aim, AuditSettings, AuditedPlayer, AuditedShot, HitAudit, Hitbox, NoObstacles, Obstacles,
        PelletImpact, Quat, Ray, Screen, ServerVerdict, ShownPlayer, SimplePlayer, UpAxis, Vec3,
    };
}

/// Makes the bots of one game. All worker threads share one driver.
pub trait Driver: Send + Sync + 'static {
    /// One player's client.
    type Bot: Bot;

    /// Makes the client for one connection. It is called again when a bot reconnects.
    fn bot(&self, info: &BotInfo) -> Self::Bot;

    /// Called before each connection to `target`, for a server that limits how fast clients may
    /// come. Return a later time to keep the bot waiting, and to be asked again then. The wait counts
    /// in no metric and no time-out.
    fn defer(&self, _info: &BotInfo, _target: &str, _now: Time) -> Option<Time> {
        None
    }

    /// Lists the metrics that the bots pass to [`Context::record`], so that thresholds can use
    /// them. A name consists of letters, digits, `_` and `.`. If you use a built-in name, such as
    /// `rtt`, the report shows your samples in that metric's usual place.
    fn metrics(&self) -> Vec<String> {
        Vec::new()
    }

    /// Lists the counters that the bots pass to [`Context::count`]. Include `disconnects.REASON`
    /// for each reason that they give to [`Context::fail`]. A listed counter is reported even at 0.
    fn counters(&self) -> Vec<String> {
        Vec::new()
    }
}

/// One client, from before its connection opens to its end.
///
/// A bot must not block, do I/O or read a clock, because it shares its thread with many others. The
/// engine calls `login`, `on_login`, `on_connect` and `on_open`; then `on_message` and `on_wake` as
/// often as needed; then `on_stop`, `on_leave` and `on_close`. If the login or the handshake fails,
/// the bot is dropped with no further call.
///
/// Later releases may add methods to this trait and to [`Driver`], always with a default.
pub trait Bot: 'static {
    /// Returns the HTTP request to make before connecting, if any, such as a login or matchmaking.
    /// `target` is the URL that this bot will connect to.
    fn login(&mut self, _target: &str) -> Option<HttpRequest> {
        None
    }

    /// Receives the response to [`login`](Self::login). Keep what you need later, such as a token.
    ///
    /// # Errors
    /// Return an error if the response is unusable. It counts as `connect_failures.login_answer`,
    /// and its text is stored with the run, so it should quote no secret.
    fn on_login(&mut self, _response: &HttpResponse) -> Result<(), String> {
        Ok(())
    }

    /// Called just before connecting. The bot may change its URL, headers and subprotocols, and
    /// ENet's settings.
    fn on_connect(&mut self, _handshake: &mut Handshake) {}

    /// Called when the connection is open. Send your first message here.
    fn on_open(&mut self, cx: &mut Context<'_>);

    /// Called for each message from the server, once it has crossed the emulated network.
    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>);

    /// Called over UDP, in place of `on_message`, for a datagram that the emulated network has
    /// dropped. A bot must not act on it, but may note that the server did answer. Over ENet it is
    /// called for each unreliable message that the network dropped or that ENet discarded.
    fn on_dropped(&mut self, _message: Message<'_>, _cx: &mut Context<'_>) {}

    /// Called over ENet for an unreliable message of the bot's that crossed the emulated network,
    /// but out of order, so that the server's ENet has discarded it. The server owes no answer.
    /// `tag` is that of the message's [`Delivery`].
    fn on_discarded(&mut self, _tag: u64, _cx: &mut Context<'_>) {}

    /// Called at the time that the bot asked for with [`Context::wake_at`].
    fn on_wake(&mut self, _cx: &mut Context<'_>) {}

    /// Called when a bot that has joined is to leave. It should start nothing new, and call
    /// [`Context::close`] once its last answers are in. Otherwise the engine closes it after the
    /// scenario's `connection.drain`. Messages and wakes go on until then.
    fn on_stop(&mut self, cx: &mut Context<'_>) {
        cx.close();
    }

    /// Called once as the bot leaves in good order, after [`Context::close`] or when its time to
    /// drain is up. What it sends here still crosses its network, so this is the place for a
    /// goodbye. No message or wake follows.
    fn on_leave(&mut self, _cx: &mut Context<'_>) {}

    /// Returns the bot's passwords and tokens. When its connection fails, the engine redacts them
    /// from the explanation that it stores.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// Called last, if the connection was ever open. Count unanswered requests here. Nothing can be
    /// sent any more.
    fn on_close(&mut self, _ending: Ending, _cx: &mut Context<'_>) {}

    /// An optional speed-up that changes no result. Among thousands of live bots, each one's memory
    /// leaves the cache between calls. The engine fetches the bot's own fields shortly before a
    /// call, and here you can pass what it keeps on the heap to [`Prefetch::fetch`].
    fn prefetch(&self, _ahead: Prefetch) {}

    /// For the engine's own layers: the counter and the text of a local failure that would explain
    /// why this connection has failed or fallen silent.
    #[doc(hidden)]
    fn local_cause(&self) -> Option<(String, String)> {
        None
    }
}

/// One round of [`Bot::prefetch`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Prefetch {
    /// How many pointers away from the bot this round should fetch.
    pub hop: Hop,
    /// Whether the coming call is [`Bot::on_wake`], rather than [`Bot::on_message`].
    pub is_wake: bool,
}

impl Prefetch {
    /// Asks the processor to start loading `value`, and returns at once.
    #[inline]
    pub fn fetch<T: ?Sized>(self, value: &T) {
        lagswarm_base::prefetch::prefetch(value);
    }
}

/// Tells a [`Driver`] which bot to make.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BotInfo {
    /// Ids count from 0, are unique across all shards, and stay the same when a bot reconnects.
    pub id: u32,
    /// How many times this bot has connected before.
    pub session: u32,
    /// Seed the bot's randomness with this. It follows from the run's seed, `id` and `session`.
    pub seed: u64,
    /// The name of its network profile.
    pub profile: String,
    /// The time of day at [`Time::ZERO`]. In a virtual run it is a constant.
    pub epoch: SystemTime,
    /// What carries its messages.
    pub transport: Transport,
    /// How many processes share the run, each with a driver of its own.
    pub shards: u32,
    /// Whether its hit audit traces shots again at other moments.
    pub(crate) retraces: bool,
}

impl BotInfo {
    #[doc(hidden)]
    pub fn new(id: u32, session: u32, seed: u64, profile: String, epoch: SystemTime) -> Self {
        Self {
            id,
            session,
            seed,
            profile,
            epoch,
            transport: Transport::default(),
            shards: 1,
            retraces: true,
        }
    }
}

/// How a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The bot left, or its time and its grace period were up.
    Finished,
    /// Any other end: the connection broke or a storm cut it, the server closed it or never let
    /// the bot in, or the bot gave it up with [`Context::fail`].
    Lost,
}

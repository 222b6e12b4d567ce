//! What the engine asks of a game's client: a [`Driver`] that makes [`Bot`]s.
//!
//! The engine calls a bot, and it answers through a [`Context`]. Every message that it sends or
//! receives crosses its own emulated network.

mod connect;
mod context;

use std::time::SystemTime;

pub use connect::{Handshake, HttpRequest, HttpResponse};
pub use context::Context;
#[doc(hidden)]
pub use context::Host;
pub use lagswarm_base::prefetch::Hop;
pub use lagswarm_base::time::Time;
pub use lagswarm_metrics::{DrawnBox, ShotSample};

/// Makes the bots of one game. One value serves every worker thread.
pub trait Driver: Send + Sync + 'static {
    /// One player's client.
    type Bot: Bot;

    /// Makes the client for one connection. A bot that reconnects is made anew.
    fn bot(&self, info: &BotInfo) -> Self::Bot;

    /// The metrics that its bots record, so that thresholds can name them. Make a name of letters,
    /// digits, `_` and `.`. A built-in one, such as `rtt`, gets its place in the report.
    fn metrics(&self) -> Vec<String> {
        Vec::new()
    }

    /// The counters that its bots add to, likewise, with `disconnects.REASON` for each reason that
    /// they give to [`Context::fail`]. They are reported even at 0.
    fn counters(&self) -> Vec<String> {
        Vec::new()
    }
}

/// One client, from before its connection opens to its end.
///
/// It does no I/O and reads no clock, and it must not block: it shares its thread with many others.
/// The engine calls the methods in the order in which they stand here, with messages and wakes as
/// they come. If the login or the handshake fails, the bot is dropped with no further call.
///
/// Later releases may add methods to this trait and to [`Driver`], always with a default.
pub trait Bot: 'static {
    /// The HTTP request to make before connecting, if any: a login, or matchmaking. `target` is
    /// the URL that the run has for this bot.
    fn login(&mut self, _target: &str) -> Option<HttpRequest> {
        None
    }

    /// The answer to [`login`](Self::login) has come. Keep what the URL and the messages need.
    ///
    /// # Errors
    /// Says why the answer is of no use; it counts as `connect_failures.login_answer`. The text
    /// is stored with the run, so it should quote no secret.
    fn on_login(&mut self, _response: &HttpResponse) -> Result<(), String> {
        Ok(())
    }

    /// The bot is about to connect, and may change the run's URL, headers and subprotocols.
    fn on_connect(&mut self, _handshake: &mut Handshake) {}

    /// The connection is open.
    fn on_open(&mut self, cx: &mut Context<'_>);

    /// A message has come out of the emulated network.
    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>);

    /// The time asked for with [`Context::wake_at`] has come.
    fn on_wake(&mut self, _cx: &mut Context<'_>) {}

    /// The time is up for a bot that has joined. It should start nothing new, and call
    /// [`Context::close`] once its last answers are in; the engine closes it after the scenario's
    /// `connection.drain` otherwise. Messages and wakes go on until then.
    fn on_stop(&mut self, cx: &mut Context<'_>) {
        cx.close();
    }

    /// Its passwords and tokens, asked for when its connection has failed. They are blotted out of
    /// the reason that the server or the bot gave.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// The last call, for a bot that was opened: the time to account for what is unanswered.
    /// Nothing can be sent any more.
    fn on_close(&mut self, _ending: Ending, _cx: &mut Context<'_>) {}

    /// A call is about to come. Among thousands of live bots, each one's memory has left the cache
    /// by then. The engine fetches the bot itself; pass what it keeps on the heap to
    /// [`Prefetch::fetch`] to save more time. This changes no result.
    fn prefetch(&self, _ahead: Prefetch) {}
}

/// One round of [`Bot::prefetch`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Prefetch {
    /// How far from the bot this round reaches.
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

/// Who a bot is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BotInfo {
    /// From 0, and unique across all shards. It stays the same when the bot reconnects.
    pub id: u32,
    /// How many times this bot has connected before.
    pub session: u32,
    /// For all of the bot's randomness. It follows from the run's seed, `id` and `session`.
    pub seed: u64,
    /// The name of its network profile.
    pub profile: String,
    /// The time of day at [`Time::ZERO`]. In a virtual run it is a constant.
    pub epoch: SystemTime,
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
        }
    }
}

/// One whole message. Other transports may add kinds; [`as_bytes`](Self::as_bytes) reads any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Message<'a> {
    /// A text message.
    Text(&'a str),
    /// A binary message.
    Binary(&'a [u8]),
}

impl<'a> Message<'a> {
    /// Its bytes, whichever kind it is.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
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

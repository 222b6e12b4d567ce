//! What can go wrong for a bot, and the counter that each thing goes into.

use std::time::Duration;

use lagswarm_base::units::format_duration;
use lagswarm_metrics::DisconnectReason;
use lagswarm_metrics::catalogue::{member, member_of};
use lagswarm_metrics::names::{CONNECT_FAILURES, DISCONNECTS, LOCAL_FAILURES};
use lagswarm_net::Cause;
use strum::{AsRefStr, VariantArray};

const MAX_REASON_CHARS: usize = 64;

/// The failures that the engine finds itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Fault {
    LoginRefused,
    LoginAnswer,
    Closed,
    ClosedWithError,
    Reset,
    TimedOut,
    ServerOversized,
    ServerMalformed,
    ServerNotReading,
    ServerFlood,
    LinkOverflow,
    LinkOutage,
    LinkLoss,
    KernelDrops,
    DriverStuck,
    FellBehind,
    Stalled,
    VirtualLogin,
    /// The server compresses its datagrams in a way that the bots were not set to read.
    Compression,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct BotFailure {
    pub(super) counter: String,
    pub(super) detail: String,
}

impl Fault {
    pub(super) fn counter(self) -> String {
        use Fault::*;
        let family = match self {
            LoginRefused | LoginAnswer => CONNECT_FAILURES,
            Closed | ClosedWithError | Reset | TimedOut => DISCONNECTS,
            ServerOversized | ServerMalformed | ServerNotReading | ServerFlood => DISCONNECTS,
            LinkOverflow | LinkOutage | DriverStuck | VirtualLogin => LOCAL_FAILURES,
            LinkLoss | KernelDrops | FellBehind | Stalled | Compression => LOCAL_FAILURES,
        };
        member(family, self.as_ref())
    }

    pub(super) fn because(self, detail: impl Into<String>) -> BotFailure {
        let (counter, detail) = (self.counter(), detail.into());
        BotFailure { counter, detail }
    }
}

impl BotFailure {
    pub(super) fn to_connect(cause: Cause, detail: String) -> Self {
        let counter = connect_counter(cause);
        Self { counter, detail }
    }

    /// Describes the end of an open connection, for a reason that the server or a driver gave.
    pub(super) fn disconnect(reason: &str, detail: String) -> Self {
        let counter = member(DISCONNECTS, reason);
        Self { counter, detail }
    }

    /// Describes what a driver passed to `Context::fail`.
    pub(super) fn of_driver(reason: &str, detail: &str) -> Self {
        // It becomes part of a counter's name, which thresholds must be able to spell.
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let reason: String = reason.chars().take(MAX_REASON_CHARS).map(plain).collect();
        Self::disconnect(&reason, detail.into())
    }

    pub(super) fn is(&self, fault: Fault) -> bool {
        self.counter == fault.counter()
    }

    /// Whether the swarm or its machine is at fault, so that it never counts against the server.
    pub(super) fn is_local(&self) -> bool {
        member_of(LOCAL_FAILURES, &self.counter).is_some()
    }

    /// Whether nothing ever came from the server. Over UDP that shows only after a session began.
    pub(super) fn is_failure_to_connect(&self) -> bool {
        member_of(CONNECT_FAILURES, &self.counter).is_some()
    }

    /// Whether the server was reached, and refused the bot.
    pub(super) fn is_refusal(&self) -> bool {
        self.is(Fault::LoginRefused)
            || self.is(Fault::LoginAnswer)
            || self.counter == connect_counter(Cause::Rejected)
    }

    /// Whether a pause in a bot's traffic, or the burst after one, could have provoked it.
    pub(super) fn may_follow_pause(&self) -> bool {
        use DisconnectReason::*;
        let reasons = [
            Malformed,
            Oversized,
            NonFinite,
            WrongVersion,
            ServerFull,
            Shutdown,
        ];
        let is_given =
            |reason: &DisconnectReason| self.counter == member(DISCONNECTS, reason.as_ref());
        !(self.is_local()
            || self.is_failure_to_connect()
            || self.is(Fault::ServerOversized)
            || self.is(Fault::ServerMalformed)
            || reasons.iter().any(is_given))
    }

    /// Lists every counter of failures, except for the reasons that drivers define.
    pub(super) fn counters() -> impl Iterator<Item = String> {
        let faults = Fault::VARIANTS.iter().map(|fault| fault.counter());
        let causes = Cause::VARIANTS.iter().copied().map(connect_counter);
        let reasons = DisconnectReason::VARIANTS.iter();
        let reasons = reasons.map(|reason| member(DISCONNECTS, reason.as_ref()));
        faults.chain(causes).chain(reasons)
    }
}

fn connect_counter(cause: Cause) -> String {
    match cause.is_local() {
        true => member(LOCAL_FAILURES, cause.as_ref()),
        false => member(CONNECT_FAILURES, cause.as_ref()),
    }
}

/// Writes a span for an explanation, to a tenth of a second.
pub(super) fn rounded(span: Duration) -> String {
    let millis = span.as_millis() as u64;
    let step = if millis < 50 { 1 } else { 100 };
    format_duration(Duration::from_millis((millis + step / 2) / step * step))
}

/// Explains an ENet handshake that nothing has answered.
pub(super) fn unanswered_handshake(wait: Duration) -> String {
    format!(
        "nothing had answered ENet's handshake after {}; a server ignores it when it is full, \
         or when its checksum or compression differs from the bots'",
        rounded(wait)
    )
}

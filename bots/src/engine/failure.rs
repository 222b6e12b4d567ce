//! What can go wrong for a bot, and the counter that each thing goes into.

use lagswarm_metrics::DisconnectReason;
use lagswarm_net::Cause;
use strum::{AsRefStr, VariantArray};

/// The failures that the engine finds itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray)]
pub(super) enum Fault {
    #[strum(serialize = "connect_failures.login_refused")]
    LoginRefused,
    #[strum(serialize = "connect_failures.login_answer")]
    LoginAnswer,
    #[strum(serialize = "disconnects.closed")]
    Closed,
    #[strum(serialize = "disconnects.closed_with_error")]
    ClosedWithError,
    #[strum(serialize = "disconnects.reset")]
    Reset,
    #[strum(serialize = "disconnects.server_oversized")]
    ServerOversized,
    #[strum(serialize = "disconnects.server_malformed")]
    ServerMalformed,
    #[strum(serialize = "disconnects.server_not_reading")]
    ServerNotReading,
    #[strum(serialize = "disconnects.server_flood")]
    ServerFlood,
    #[strum(serialize = "local_failures.link_overflow")]
    LinkOverflow,
    #[strum(serialize = "local_failures.link_outage")]
    LinkOutage,
    #[strum(serialize = "local_failures.driver_stuck")]
    DriverStuck,
    #[strum(serialize = "local_failures.fell_behind")]
    FellBehind,
    #[strum(serialize = "local_failures.virtual_login")]
    VirtualLogin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Failure {
    pub(super) counter: String,
    pub(super) detail: String,
}

impl Fault {
    pub(super) fn because(self, detail: impl Into<String>) -> Failure {
        Failure {
            counter: self.as_ref().into(),
            detail: detail.into(),
        }
    }
}

impl Failure {
    pub(super) fn to_connect(cause: Cause, detail: String) -> Self {
        let counter = connect_counter(cause);
        Self { counter, detail }
    }

    /// An open connection's end, for a reason that the server or a driver gave.
    pub(super) fn disconnect(reason: &str, detail: String) -> Self {
        let counter = disconnect_counter(reason);
        Self { counter, detail }
    }

    pub(super) fn is(&self, fault: Fault) -> bool {
        self.counter == fault.as_ref()
    }

    /// Whether it is ours, and so never held against the server.
    pub(super) fn is_local(&self) -> bool {
        self.counter.starts_with("local_failures.")
    }

    /// Whether the server was reached, and said no.
    pub(super) fn is_refusal(&self) -> bool {
        self.is(Fault::LoginRefused)
            || self.is(Fault::LoginAnswer)
            || self.counter == connect_counter(Cause::Rejected)
    }

    /// Whether a server might end a connection so because the client has said nothing.
    pub(super) fn may_be_impatience(&self) -> bool {
        let hang_ups = [Fault::Closed, Fault::ClosedWithError, Fault::Reset];
        hang_ups.into_iter().any(|fault| self.is(fault))
            || self.counter == disconnect_counter(DisconnectReason::HandshakeTimeout.as_ref())
    }

    /// Every counter of failures, but for the reasons that a driver makes up.
    pub(super) fn counters() -> impl Iterator<Item = String> {
        let faults = Fault::VARIANTS.iter().map(|fault| fault.as_ref().into());
        let causes = Cause::VARIANTS.iter().copied().map(connect_counter);
        let reasons = DisconnectReason::VARIANTS
            .iter()
            .map(|reason| disconnect_counter(reason.as_ref()));
        faults.chain(causes).chain(reasons)
    }
}

fn connect_counter(cause: Cause) -> String {
    let family = if cause.is_local() {
        "local_failures"
    } else {
        "connect_failures"
    };
    format!("{family}.{}", cause.as_ref())
}

fn disconnect_counter(reason: &str) -> String {
    format!("disconnects.{reason}")
}

//! What can go wrong for a bot, and the counter that each thing goes into.

use lagswarm_shared::endpoint::DisconnectReason;
use lagswarm_shared::named_enum;
use lagswarm_socket::Cause;

named_enum! {
    /// The failures that the engine finds itself.
    pub(super) enum Fault {
        LoginRefused = "connect_failures.login_refused",
        LoginAnswer = "connect_failures.login_answer",
        Closed = "disconnects.closed",
        ClosedWithError = "disconnects.closed_with_error",
        Reset = "disconnects.reset",
        ServerOversized = "disconnects.server_oversized",
        ServerMalformed = "disconnects.server_malformed",
        ServerNotReading = "disconnects.server_not_reading",
        ServerFlood = "disconnects.server_flood",
        LinkOverflow = "local_failures.link_overflow",
        LinkOutage = "local_failures.link_outage",
        DriverStuck = "local_failures.driver_stuck",
        FellBehind = "local_failures.fell_behind",
        VirtualLogin = "local_failures.virtual_login",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Failure {
    pub(super) counter: String,
    pub(super) detail: String,
}

impl Fault {
    pub(super) fn because(self, detail: impl Into<String>) -> Failure {
        Failure {
            counter: self.name().into(),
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
        self.counter == fault.name()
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
            || self.counter == disconnect_counter(DisconnectReason::HandshakeTimeout.name())
    }

    /// Every counter of failures, but for the reasons that a driver makes up.
    pub(super) fn counters() -> impl Iterator<Item = String> {
        let faults = Fault::ALL.iter().map(|fault| fault.name().into());
        let causes = Cause::ALL.iter().copied().map(connect_counter);
        let reasons = DisconnectReason::ALL
            .iter()
            .map(|reason| disconnect_counter(reason.name()));
        faults.chain(causes).chain(reasons)
    }
}

fn connect_counter(cause: Cause) -> String {
    let family = if cause.is_local() {
        "local_failures"
    } else {
        "connect_failures"
    };
    format!("{family}.{}", cause.name())
}

fn disconnect_counter(reason: &str) -> String {
    format!("disconnects.{reason}")
}

//! The seam between a server's logic and what carries its messages: sockets or a virtual clock.

use crate::measure::Measurements;
use crate::time::Time;

/// Names a connection to one [`ServerCore`]. Numbers are small, and reused after a disconnect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u32);

/// Where a server puts what it sends.
pub trait Outbox {
    /// Queues one binary message, made of `parts` end to end.
    fn send(&mut self, connection: ConnectionId, parts: &[&[u8]]);

    /// Starts fetching what a `send` touches.
    fn prefetch(&self, _connection: ConnectionId) {}
}

/// One worker's share of a server, free of I/O.
pub trait ServerCore {
    /// Takes one message. A connection exists from its first message.
    ///
    /// # Errors
    /// The caller must close the connection for that reason, and call `handle_disconnect`.
    fn handle_message(
        &mut self,
        now: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason>;

    /// Starts fetching what a message on this connection touches, at depth 0 or 1.
    fn prefetch(&self, _connection: ConnectionId, _depth: u8) {}

    /// Forgets a connection, whether or not it ever spoke.
    fn handle_disconnect(&mut self, connection: ConnectionId);

    /// When the next tick of any match is due.
    fn next_deadline(&self) -> Option<Time>;

    /// Runs one tick of one match, if one is due at `now`.
    fn handle_deadline(&mut self, now: Time, outbox: &mut dyn Outbox);

    /// What was measured since the last call.
    fn take_measurements(&mut self) -> Measurements;
}

/// Declares an enum of plain reasons, each with the name that users see.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $vis:vis enum $enum:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $name:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $vis enum $enum {
            $($(#[$variant_meta])* $variant,)+
        }

        impl $enum {
            /// Every variant, in order of declaration.
            $vis const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that users see.
            $vis const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// The variant with exactly this name.
            #[allow(dead_code)]
            $vis fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }
    };
}

named_enum! {
    /// Why the server ended a connection. The name travels as the reason of the Close frame.
    pub enum DisconnectReason {
        /// A message did not decode, or made no sense where it stood.
        Malformed = "malformed",
        /// A message was over the size limit.
        Oversized = "oversized",
        /// A message held a NaN or an infinity.
        NonFinite = "non_finite",
        /// The client speaks another version of the protocol.
        WrongVersion = "wrong_version",
        /// The client sent messages or commands faster than the game allows.
        Flood = "flood",
        /// The client did not read what it was sent.
        SlowReader = "slow_reader",
        /// The client did not finish its handshake, or did not join, in time.
        HandshakeTimeout = "handshake_timeout",
        /// The client fell silent.
        Idle = "idle",
        /// The server holds as many connections as it may.
        ServerFull = "server_full",
        /// The server is stopping.
        Shutdown = "shutdown",
    }
}

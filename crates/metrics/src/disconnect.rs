//! The reasons that a server can give for ending a connection. Both ends count them by name.

use strum::{AsRefStr, EnumString, VariantArray};

/// Why the server ended a connection. The name travels as the reason of the Close frame, and
/// over UDP its place in this list does, so add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum DisconnectReason {
    /// A message did not decode, or made no sense where it stood.
    Malformed,
    /// A message was over the size limit.
    Oversized,
    /// A message held a NaN or an infinity.
    NonFinite,
    /// The client speaks another version of the protocol.
    WrongVersion,
    /// The client sent messages or commands faster than the game allows.
    Flood,
    /// The client did not read what it was sent.
    SlowReader,
    /// The client did not finish its handshake, or did not join, in time.
    HandshakeTimeout,
    /// The client fell silent.
    Idle,
    /// The server holds as many connections as it may.
    ServerFull,
    /// The server is stopping.
    Shutdown,
}

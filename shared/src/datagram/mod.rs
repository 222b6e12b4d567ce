//! Carries the game's messages over UDP. `docs/protocol-udp.md` gives the bytes.
//!
//! A [`Channel`] is one end of an open connection. It delivers reliable messages once and in order,
//! by repeating the newest in every datagram, and any that the peer reports missing. An unreliable
//! message is sent once. [`DatagramClient`] adds the client's side of the handshake.

mod channel;
mod client;
mod fragments;
mod packet;
mod reliable;
#[cfg(test)]
mod tests;

pub use channel::{Channel, Messages};
pub use client::{ClientEvent, DatagramClient};
pub use packet::{
    DATAGRAM_VERSION, DataPacket, Discard, HandshakePacket, HandshakeStep, KEEP_ALIVE_BYTES,
    MAX_DATAGRAM_BYTES, Packet, Route, Session,
};
pub use reliable::BacklogFull;

//! A client's side of a connection, from its handshake to its goodbye.

use lagswarm_metrics::DisconnectReason;

use super::channel::{Channel, Messages};
use super::packet::{
    DATAGRAM_VERSION, Discard, HandshakePacket, HandshakeStep, Packet, Route, Session, reason_of,
};

/// A goodbye is not acknowledged, so it is sent this many times.
const GOODBYES: usize = 3;

/// One attempt to connect, and the connection that it gives.
#[derive(Debug)]
pub struct DatagramClient {
    /// Messages that are queued during the handshake leave with the first flush after it.
    pub channel: Channel,
    /// The packet that the client repeats until the handshake is over.
    request: HandshakePacket,
    session: Option<Session>,
}

/// What a datagram meant to a client.
#[derive(Debug)]
pub enum ClientEvent<'a> {
    /// The handshake has come a step further, so flush now.
    Advanced,
    /// Messages from the server, which may be none.
    Received(Messages<'a>),
    /// The server has refused or ended the connection.
    Closed(DisconnectReason),
}

impl DatagramClient {
    /// `nonce` must differ between the attempts from one address.
    pub fn new(nonce: u64) -> Self {
        let request = HandshakePacket {
            step: HandshakeStep::Hello,
            route: Route::default(),
            nonce,
            value: DATAGRAM_VERSION,
        };
        Self {
            channel: Channel::default(),
            request,
            session: None,
        }
    }

    /// Repeats the handshake's latest packet, or else [flushes the channel](Channel::flush).
    #[inline]
    pub fn flush(&mut self, unreliable: &[u8], buffer: &mut Vec<u8>, mut send: impl FnMut(&[u8])) {
        match self.session {
            Some(session) => self.channel.flush(session, unreliable, buffer, send),
            None => send(self.request.encode(buffer)),
        }
    }

    /// Tells the server that the client leaves, if it was let in.
    pub fn say_goodbye(&self, buffer: &mut Vec<u8>, mut send: impl FnMut(&[u8])) {
        if let Some(session) = self.session {
            let goodbye = session.encode_close(None, buffer);
            (0..GOODBYES).for_each(|_| send(goodbye));
        }
    }

    /// Takes a datagram from the server's address. The messages may lie in `buffer`.
    ///
    /// # Errors
    /// The datagram was dropped, and has changed nothing.
    #[inline]
    pub fn receive<'a>(
        &mut self,
        datagram: &'a [u8],
        buffer: &'a mut Vec<u8>,
    ) -> Result<ClientEvent<'a>, Discard> {
        if Route::of_connected(datagram).is_none() {
            return self.handle_answer(HandshakePacket::decode(datagram)?);
        }
        match self.session.ok_or(Discard::Foreign)?.decode(datagram)? {
            Packet::Data(data) => self
                .channel
                .receive(data, buffer)
                .map(ClientEvent::Received),
            Packet::Close(reason) => reason.map(ClientEvent::Closed).ok_or(Discard::Malformed),
        }
    }

    fn handle_answer(&mut self, answer: HandshakePacket) -> Result<ClientEvent<'static>, Discard> {
        use HandshakeStep::*;
        // The client repeats its requests, so it must expect answers that it no longer needs.
        let nothing_new = Ok(ClientEvent::Received(Messages::default()));
        match (self.request.step, answer.step) {
            (_, Hello | Connect) => return Err(Discard::Foreign),
            _ if answer.nonce != self.request.nonce => return Err(Discard::Foreign),
            _ if self.session.is_some() => return nothing_new,
            (Hello, Challenge) => (self.request.step, self.request.value) = (Connect, answer.value),
            // The server challenges again if the cookie has expired.
            (_, Challenge) if answer.value != self.request.value => {
                self.request.value = answer.value
            }
            (Connect, Accept) => {
                let (route, key) = (answer.route, answer.value as u32);
                self.session = Some(Session { route, key });
            }
            (_, Refuse) => {
                return reason_of(answer.value)
                    .map(ClientEvent::Closed)
                    .ok_or(Discard::Malformed);
            }
            _ => return nothing_new,
        }
        Ok(ClientEvent::Advanced)
    }
}

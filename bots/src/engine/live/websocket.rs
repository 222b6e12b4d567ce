//! The WebSocket connections of one worker's bots.

use std::io;
use std::time::{Duration, Instant};

use lagswarm_base::prefetch::{Hop, prefetch};
use lagswarm_metrics::DisconnectReason;
use lagswarm_net::{
    Cause, CloseCode, ConnectionEnd, ConnectionId, PollPacing, SocketEvent, SocketSet, Waker,
};

use super::connect::{Destination, MAX_MESSAGE_BYTES};
use super::sockets::{BotSockets, Incoming};
use crate::driver::Message;
use crate::engine::failure::{BotFailure, Fault};

/// At the end of a run, the server has this long to answer the last Close frames.
const CLOSE_WAIT: Duration = Duration::from_millis(250);

pub(super) struct WebSockets {
    sockets: SocketSet,
    keys: Vec<Option<ConnectionId>>,
    /// For each socket's key, the index of its bot and whether that is confidential.
    by_key: Vec<(u32, bool)>,
    last_event: SocketEvent,
}

impl WebSockets {
    pub(super) fn new(bots: usize) -> io::Result<Self> {
        Ok(Self {
            sockets: SocketSet::new(PollPacing::for_connections(bots))?,
            keys: vec![None; bots],
            by_key: Vec::new(),
            last_event: SocketEvent::Control,
        })
    }
}

impl BotSockets for WebSockets {
    fn waker(&self) -> Waker {
        self.sockets.waker()
    }

    fn open(
        &mut self,
        index: usize,
        to: Destination,
        is_confidential: bool,
    ) -> Result<(), BotFailure> {
        let Destination::WebSocket(connection) = to else {
            unreachable!("a run has one transport");
        };
        let key = self.sockets.insert(*connection).map_err(|error| {
            let detail = format!("cannot watch another socket: {error}");
            BotFailure::to_connect(Cause::Memory, detail)
        })?;
        self.keys[index] = Some(key);
        let keys = self.by_key.len().max(key.0 as usize + 1);
        self.by_key.resize(keys, (0, true));
        self.by_key[key.0 as usize] = (index as u32, is_confidential);
        Ok(())
    }

    fn send(&mut self, index: usize, message: Message<'_>) {
        match (self.keys[index], message) {
            (Some(key), Message::Text(text)) => self.sockets.send_text(key, text),
            (Some(key), Message::Binary(bytes)) => self.sockets.send_binary(key, &[bytes]),
            (None, _) => {}
        }
    }

    /// A bot's messages share a write, and none waits unmeasured behind other bots' work.
    fn end_bots_turn(&mut self) {
        self.sockets.flush();
    }

    fn flush(&mut self) {
        self.sockets.flush();
    }

    fn close(&mut self, index: usize) -> bool {
        let key = self.keys[index].take();
        key.inspect(|&key| self.sockets.close(key, CloseCode::Normal, ""))
            .is_some()
    }

    fn abort(&mut self, index: usize) {
        if let Some(key) = self.keys[index].take() {
            self.sockets.reset(key);
        }
    }

    fn wait(&mut self, deadline: Instant) -> io::Result<()> {
        self.sockets.wait(Some(deadline))
    }

    fn read(&mut self) -> Option<Incoming> {
        // The last message's buffer is used again only if nothing else holds it.
        self.last_event = SocketEvent::Control;
        let (key, event) = self.sockets.next_event()?;
        let (index, is_confidential) = self.by_key[key.0 as usize];
        let index = index as usize;
        Some(match event {
            SocketEvent::Control => Incoming::Control(index),
            SocketEvent::Ended(end) => {
                self.keys[index] = None;
                match end.close_code() {
                    Some(code) => self.sockets.close(key, code, ""),
                    None => self.sockets.reset(key),
                }
                let causes = (failure(&end, !is_confidential), failure(&end, true).detail);
                Incoming::Ended(index, causes.into())
            }
            message => {
                self.last_event = message;
                Incoming::Message(index)
            }
        })
    }

    fn message(&self) -> Message<'_> {
        match &self.last_event {
            SocketEvent::Text(text) => Message::Text(text),
            SocketEvent::Binary(bytes) => Message::Binary(bytes),
            _ => unreachable!("it is called only after a message was read"),
        }
    }

    fn next_to_read(&self, indices: &mut Vec<usize>) {
        let keys = self.sockets.next_to_read();
        indices.extend(keys.map(|key| self.by_key[key.0 as usize].0 as usize));
    }

    fn prefetch_send(&self, index: usize, hop: Hop) {
        if hop == Hop::First {
            prefetch(&self.keys[index]);
        } else if let Some(key) = self.keys[index] {
            self.sockets.prefetch(key);
        }
    }

    fn shut_down(&mut self) -> io::Result<()> {
        let deadline = Instant::now() + CLOSE_WAIT;
        while !self.sockets.is_empty() && Instant::now() < deadline {
            self.sockets.wait(Some(deadline))?;
            while self.sockets.next_event().is_some() {}
        }
        Ok(())
    }
}

/// A server may quote a credential in its Close frame, so its text is kept only if `may_quote`.
fn failure(end: &ConnectionEnd, may_quote: bool) -> BotFailure {
    match end {
        ConnectionEnd::Closed { code, reason } => {
            let known = reason.parse::<DisconnectReason>().ok();
            let mut detail = String::from("the server closed the connection");
            detail.extend(code.map(|code| format!(" with code {code}")));
            if !reason.is_empty() && (may_quote || known.is_some()) {
                detail = format!("{detail}: {reason}");
            }
            match (known, code) {
                (Some(reason), _) => BotFailure::disconnect(reason.as_ref(), detail),
                (None, None | Some(1000)) => Fault::Closed.because(detail),
                (None, Some(_)) => Fault::ClosedWithError.because(detail),
            }
        }
        ConnectionEnd::Lost(why) => Fault::Reset.because(format!("the connection broke: {why}")),
        ConnectionEnd::Oversized => Fault::ServerOversized.because(format!(
            "the server announced a message of over {MAX_MESSAGE_BYTES} bytes"
        )),
        ConnectionEnd::Malformed { why, .. } => {
            Fault::ServerMalformed.because(format!("the server sent no valid frame: {why}"))
        }
        ConnectionEnd::Backlog => {
            Fault::ServerNotReading.because("the server does not read what a bot sends")
        }
    }
}

//! A worker's sockets, as its swarm sees them.

use std::io;
use std::time::Duration;

use lagswarm_base::prefetch::{Hop, prefetch};
use lagswarm_base::time::Time;
use lagswarm_net::{CloseCode, Connection, Key, Sockets};
use tokio::task::AbortHandle;

use super::conductor::Run;
use super::dial::{Dial, Dialed};
use super::transcript::Transcript;
use super::worker::{Mail, Mailbox};
use crate::driver::{Handshake, HttpRequest, Message};
use crate::engine::roster::Seat;
use crate::engine::wire::Wire;

pub(super) struct SocketWire<'a> {
    run: &'a Run<'a>,
    pub(super) sockets: Sockets,
    mailbox: Mailbox,
    pub(super) lines: Vec<Line>,
    /// By key.
    slots: Vec<usize>,
}

/// One slot's connection, or its attempt at one.
pub(super) struct Line {
    pub(super) seat: Seat,
    key: Option<Key>,
    attempt: Option<AbortHandle>,
    /// Whether its handshake or a login may have given the server a credential.
    pub(super) is_confidential: bool,
}

impl<'a> SocketWire<'a> {
    pub(super) fn new(
        run: &'a Run<'a>,
        seats: &[Seat],
        sockets: Sockets,
        mailbox: Mailbox,
    ) -> Self {
        let line = |&seat| Line {
            seat,
            key: None,
            attempt: None,
            is_confidential: false,
        };
        Self {
            run,
            sockets,
            mailbox,
            lines: seats.iter().map(line).collect(),
            slots: Vec::new(),
        }
    }

    /// Ends a slot's attempt. False if it was aborted while its answer was in the mail.
    pub(super) fn settle(&mut self, slot: usize) -> bool {
        self.lines[slot].attempt.take().is_some()
    }

    pub(super) fn insert(&mut self, slot: usize, connection: Connection) -> io::Result<()> {
        let key = self.sockets.insert(connection)?;
        self.lines[slot].key = Some(key);
        self.slots
            .resize(self.slots.len().max(key.0 as usize + 1), 0);
        self.slots[key.0 as usize] = slot;
        Ok(())
    }

    #[inline]
    pub(super) fn slot_of(&self, key: Key) -> usize {
        self.slots[key.0 as usize]
    }

    /// Adds a line to a dry run's transcript.
    pub(super) fn note(&self, mark: &str, text: impl FnOnce() -> String) {
        if let Some(transcript) = self.run.transcript {
            transcript.note(self.run.clock.now(), mark, &text());
        }
    }

    fn dial<F>(&mut self, slot: usize, deadline: Time, attempt: impl FnOnce(Dial) -> F)
    where
        F: Future<Output = Dialed> + Send + 'static,
    {
        let line = &mut self.lines[slot];
        let sources = &self.run.script.plan.network.source_addresses;
        // To the nearest 10 ms, since a message will quote it.
        let centiseconds = ((deadline - self.run.clock.now()).as_millis() as u64).div_ceil(10);
        let attempt = attempt(Dial {
            connector: self.run.connector.clone(),
            source: sources
                .get(line.seat.id as usize % sources.len().max(1))
                .copied(),
            timeout: Duration::from_millis(10 * centiseconds),
        });
        let (mailbox, clock) = (self.mailbox.clone(), self.run.clock);
        let asked = clock.now();
        let task = async move {
            let waited = clock.now() - asked;
            let dialed = attempt.await;
            let due = clock.now() - waited;
            mailbox.post(Mail::Dialed { slot, dialed, due });
        };
        line.attempt = Some(self.run.dialer.spawn(task).abort_handle());
    }
}

impl Wire for SocketWire<'_> {
    fn login(&mut self, slot: usize, request: HttpRequest, deadline: Time) {
        let HttpRequest {
            method, url, body, ..
        } = &request;
        self.note(Transcript::SENT, || {
            format!("{method} {url} {}", String::from_utf8_lossy(body))
        });
        self.lines[slot].is_confidential = true;
        self.dial(slot, deadline, |dial| dial.log_in(request));
    }

    fn connect(&mut self, slot: usize, handshake: Handshake, deadline: Time) {
        self.note(Transcript::EVENT, || {
            format!("connecting to {}", handshake.url)
        });
        self.lines[slot].is_confidential |=
            !handshake.headers.is_empty() || handshake.url.contains('?');
        self.dial(slot, deadline, |dial| dial.connect(handshake));
    }

    #[inline]
    fn send(&mut self, slot: usize, message: Message<'_>) {
        if let Some(transcript) = self.run.transcript {
            transcript.message(self.run.clock.now(), Transcript::SENT, message);
        }
        match (self.lines[slot].key, message) {
            (Some(key), Message::Text(text)) => self.sockets.send_text(key, text),
            (Some(key), Message::Binary(bytes)) => self.sockets.send_binary(key, &[bytes]),
            (None, _) => {}
        }
    }

    #[inline]
    fn prefetch(&self, slot: usize, hop: Hop) {
        let key = &self.lines[slot].key;
        match hop {
            Hop::First => prefetch(key),
            Hop::Second => key.iter().for_each(|&key| self.sockets.prefetch(key)),
            _ => {}
        }
    }

    fn close(&mut self, slot: usize) {
        if let Some(key) = self.lines[slot].key.take() {
            self.note(Transcript::EVENT, || "closing".into());
            self.sockets.dismiss(key, CloseCode::Normal, "");
        }
    }

    fn abort(&mut self, slot: usize) {
        let line = &mut self.lines[slot];
        if let Some(attempt) = line.attempt.take() {
            attempt.abort();
        }
        if let Some(key) = line.key.take() {
            self.sockets.remove(key);
        }
    }
}

//! Carries the messages of one worker's bots over WebSocket connections.

use std::io;
use std::time::{Duration, Instant};

use lagswarm_base::time::Time;
use lagswarm_metrics::DisconnectReason;
use lagswarm_net::{Cause, CloseCode, Connection, ConnectionEnd, ConnectionId, SocketSet};
use tokio::task::AbortHandle;

use super::connect::{AttemptResult, ConnectAttempt, MAX_MESSAGE_BYTES};
use super::context::RunContext;
use super::inbox::{WorkerCommand, WorkerInbox};
use super::transcript::Transcript;
use crate::driver::{Handshake, HttpRequest, Message};
use crate::engine::assignment::BotSlot;
use crate::engine::failure::{BotFailure, Fault};
use crate::engine::transport::BotTransport;

/// At the end of a run, the server has this long to answer the last Close frames.
const CLOSE_WAIT: Duration = Duration::from_millis(250);

pub(super) struct WebSocketTransport<'a> {
    run: &'a RunContext<'a>,
    pub(super) sockets: SocketSet,
    inbox: WorkerInbox,
    pub(super) bots: Vec<BotSocket>,
    /// Maps each socket's key to the index of its bot.
    pub(super) index_by_key: Vec<usize>,
}

/// One bot's connection, or its attempt at one.
pub(super) struct BotSocket {
    pub(super) slot: BotSlot,
    pub(super) key: Option<ConnectionId>,
    pub(super) attempt: Option<AbortHandle>,
    /// Its place among the bots of its target, which picks its source and its target's address.
    turn: u32,
    /// Whether its handshake or a login may have given the server a credential.
    is_confidential: bool,
}

impl<'a> WebSocketTransport<'a> {
    pub(super) fn new(
        run: &'a RunContext<'a>,
        slots: &[BotSlot],
        sockets: SocketSet,
        inbox: WorkerInbox,
    ) -> Self {
        // Each target counts its own bots, so that it is reached from every source address.
        let first_turn = slots.first().map_or(0, |slot| slot.id);
        let mut turns = vec![first_turn..; run.planner.plan.network.targets.len()];
        let unconnected = |&slot: &BotSlot| BotSocket {
            slot,
            key: None,
            attempt: None,
            turn: turns[slot.target].next().unwrap_or_default(),
            is_confidential: false,
        };
        Self {
            run,
            sockets,
            inbox,
            bots: slots.iter().map(unconnected).collect(),
            index_by_key: Vec::new(),
        }
    }

    pub(super) fn insert(&mut self, index: usize, open: Connection) -> Result<(), BotFailure> {
        let key = self.sockets.insert(open).map_err(|error| {
            let detail = format!("cannot watch another socket: {error}");
            BotFailure::to_connect(Cause::Memory, detail)
        })?;
        self.bots[index].key = Some(key);
        let keys = self.index_by_key.len().max(key.0 as usize + 1);
        self.index_by_key.resize(keys, 0);
        self.index_by_key[key.0 as usize] = index;
        Ok(())
    }

    /// Returns the indices of the bots whose sockets will be read next.
    pub(super) fn next_to_read(&self) -> impl Iterator<Item = usize> {
        let keys = self.sockets.next_to_read();
        keys.map(|key| self.index_by_key[key.0 as usize])
    }

    /// Removes a connection that has ended, and returns the failure that it counts as.
    pub(super) fn remove_ended(&mut self, index: usize, end: &ConnectionEnd) -> BotFailure {
        self.run
            .note(Transcript::EVENT, || failure(end, true).detail);
        if let Some(code) = end.close_code()
            && let Some(key) = self.bots[index].key.take()
        {
            self.sockets.close(key, code, "");
        }
        self.abort(index);
        failure(end, !self.bots[index].is_confidential)
    }

    /// Waits briefly for the connections that are still closing.
    pub(super) fn shut_down(&mut self) -> io::Result<()> {
        let deadline = Instant::now() + CLOSE_WAIT;
        while !self.sockets.is_empty() && Instant::now() < deadline {
            self.sockets.wait(Some(deadline))?;
            while self.sockets.next_event().is_some() {}
        }
        Ok(())
    }

    fn spawn<F>(&mut self, index: usize, deadline: Time, start: impl FnOnce(ConnectAttempt) -> F)
    where
        F: Future<Output = AttemptResult> + Send + 'static,
    {
        let (bot, inbox, clock) = (&mut self.bots[index], self.inbox.clone(), self.run.clock);
        let sources = &self.run.planner.plan.network.source_addresses;
        let (turn, count) = (bot.turn as usize, sources.len().max(1));
        // The time-out is rounded up to 10 ms, since an error message will quote it.
        let centiseconds = ((deadline - clock.now()).as_millis() as u64).div_ceil(10);
        let attempt = start(ConnectAttempt {
            connector: self.run.connector.clone(),
            source: sources.get(turn % count).copied(),
            // Each source starts at another address, and goes through them all.
            address_turn: turn % count + turn / count,
            timeout: Duration::from_millis(10 * centiseconds),
        });
        let asked = clock.now();
        let task = async move {
            let waited = clock.now() - asked;
            let result = attempt.await;
            let due = clock.now() - waited;
            inbox.send(WorkerCommand::Attempted(index, result, due));
        };
        bot.attempt = Some(self.run.connect_runtime.spawn(task).abort_handle());
    }
}

impl BotTransport for WebSocketTransport<'_> {
    fn login(&mut self, index: usize, request: HttpRequest, deadline: Time) {
        self.run.note(Transcript::SENT, || {
            let body = String::from_utf8_lossy(&request.body);
            format!("{} {} {body}", request.method, request.url)
        });
        self.bots[index].is_confidential = true;
        self.spawn(index, deadline, |attempt| attempt.log_in(request));
    }

    fn connect(&mut self, index: usize, handshake: Handshake, deadline: Time) {
        let text = || format!("connecting to {}", handshake.url);
        self.run.note(Transcript::EVENT, text);
        self.bots[index].is_confidential |=
            !handshake.headers.is_empty() || handshake.url.contains('?');
        self.spawn(index, deadline, |attempt| attempt.connect(handshake));
    }

    #[inline]
    fn send(&mut self, index: usize, message: Message<'_>) {
        if let Some(transcript) = self.run.transcript {
            transcript.message(self.run.clock.now(), Transcript::SENT, message);
        }
        match (self.bots[index].key, message) {
            (Some(key), Message::Text(text)) => self.sockets.send_text(key, text),
            (Some(key), Message::Binary(bytes)) => self.sockets.send_binary(key, &[bytes]),
            (None, _) => {}
        }
    }

    fn close(&mut self, index: usize) {
        if let Some(key) = self.bots[index].key.take() {
            self.run.note(Transcript::EVENT, || "closing".into());
            self.sockets.close(key, CloseCode::Normal, "");
        }
    }

    fn abort(&mut self, index: usize) {
        if let Some(attempt) = self.bots[index].attempt.take() {
            attempt.abort();
        }
        if let Some(key) = self.bots[index].key.take() {
            self.sockets.reset(key);
        }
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

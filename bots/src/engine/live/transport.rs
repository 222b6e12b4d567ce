//! Carries the messages of one worker's bots over real sockets.

use std::io;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_net::Cause;
use tokio::task::AbortHandle;

use super::connect::{AttemptResult, ConnectAttempt};
use super::context::RunContext;
use super::inbox::{WorkerCommand, WorkerInbox};
use super::sockets::BotSockets;
use super::transcript::Transcript;
use super::udp::UdpSockets;
use super::websocket::WebSockets;
use crate::driver::{Handshake, HttpRequest, Message, Transport};
use crate::engine::assignment::BotSlot;
use crate::engine::failure::{BotFailure, Fault};
use crate::engine::transport::BotTransport;

pub(super) struct LiveTransport<'a> {
    run: &'a RunContext<'a>,
    pub(super) sockets: Box<dyn BotSockets>,
    inbox: WorkerInbox,
    pub(super) bots: Vec<LiveBot>,
}

/// What a bot keeps from one attempt to connect to the next.
pub(super) struct LiveBot {
    pub(super) slot: BotSlot,
    pub(super) attempt: Option<AbortHandle>,
    /// Its place among the bots of its target, which picks its source and its target's address.
    turn: u32,
    /// Whether its handshake or a login may have given the server a credential.
    pub(super) is_confidential: bool,
}

pub(super) fn sockets_for(
    transport: Transport,
    slots: &[BotSlot],
) -> io::Result<Box<dyn BotSockets>> {
    Ok(match transport {
        Transport::WebSocket => Box::new(WebSockets::new(slots.len())?),
        Transport::Udp => Box::new(UdpSockets::new(slots, "udp")?),
        Transport::Enet => Box::new(UdpSockets::new(slots, "enet")?),
    })
}

impl<'a> LiveTransport<'a> {
    pub(super) fn new(
        run: &'a RunContext<'a>,
        slots: &[BotSlot],
        sockets: Box<dyn BotSockets>,
        inbox: WorkerInbox,
    ) -> Self {
        // Each target counts its own bots, so that it is reached from every source address.
        let first_turn = slots.first().map_or(0, |slot| slot.id);
        let mut turns = vec![first_turn..; run.planner.plan.network.targets.len()];
        let unconnected = |&slot: &BotSlot| LiveBot {
            slot,
            attempt: None,
            turn: turns[slot.target].next().unwrap_or_default(),
            is_confidential: false,
        };
        Self {
            run,
            sockets,
            inbox,
            bots: slots.iter().map(unconnected).collect(),
        }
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

impl BotTransport for LiveTransport<'_> {
    fn login(&mut self, index: usize, request: HttpRequest, deadline: Time) {
        self.run.note(self.bots[index].slot, Transcript::SENT, || {
            let body = String::from_utf8_lossy(&request.body);
            format!("{} {} {body}", request.method, request.url)
        });
        self.bots[index].is_confidential = true;
        self.spawn(index, deadline, |attempt| attempt.log_in(request));
    }

    fn connect(&mut self, index: usize, handshake: Handshake, deadline: Time) {
        let text = || format!("connecting to {}", handshake.url);
        self.run
            .note(self.bots[index].slot, Transcript::EVENT, text);
        self.bots[index].is_confidential |=
            !handshake.headers.is_empty() || handshake.url.contains('?');
        if let Some(error) = handshake.error {
            let failure = BotFailure::to_connect(Cause::BadRequest, error);
            return self.spawn(index, deadline, |_| async { Err(failure) });
        }
        match self.run.planner.plan.transport {
            Transport::WebSocket => self.spawn(index, deadline, |it| it.connect(handshake)),
            transport => self.spawn(index, deadline, |it| it.resolve(handshake, transport)),
        }
    }

    #[inline]
    fn send(&mut self, index: usize, message: Message<'_>) {
        if let Some(transcript) = self.run.transcript
            && self.bots[index].slot.is_first()
        {
            transcript.message(self.run.clock.now(), Transcript::SENT, message);
        }
        self.sockets.send(index, message);
    }

    fn close(&mut self, index: usize) {
        if self.sockets.close(index) {
            self.run.note(self.bots[index].slot, Transcript::EVENT, || {
                "closing".into()
            });
        }
    }

    fn abort(&mut self, index: usize) {
        if let Some(attempt) = self.bots[index].attempt.take() {
            attempt.abort();
        }
        self.sockets.abort(index);
    }

    fn note_failure(&mut self, index: usize, now: Time, failure: &BotFailure) {
        if failure.is_failure_to_connect() || failure.is(Fault::Compression) {
            (self.run.reachability).failed(self.bots[index].slot.target, now, failure);
        }
    }
}

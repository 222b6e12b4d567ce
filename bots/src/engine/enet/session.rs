//! The course of one ENet connection, from its handshake to its goodbye, and the calls that the
//! driver's bot gets on the way.

use std::mem::{replace, take};
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;
use lagswarm_metrics::names::{CONNECT_TIME, ENET_DISCARDED};
use lagswarm_net::Cause;
use rusty_enet::EventNoRef;

use super::client::EnetClient;
use super::host::{LayerHost, LayerRequests};
use super::wire::{EnetDatagram, HANDSHAKE, Unreadable};
use crate::driver::{Bot, Context, Ending, EnetOptions, Message, MessageFate, TranscriptLine};
use crate::engine::failure::{BotFailure, Fault, rounded, unanswered_handshake};
use crate::engine::plan::Timeouts;
use crate::engine::session::OWN_STALL;

#[derive(Clone, Copy, PartialEq, Eq)]
enum EnetPhase {
    Connecting,
    Open,
    /// The driver's bot has gone, and ENet has until this time to deliver the goodbye.
    Leaving(Time),
    /// The session ends when its last datagram has crossed the link.
    Over,
}

pub(super) struct EnetSession {
    client: EnetClient,
    requests: LayerRequests,
    phase: EnetPhase,
    timeouts: Timeouts,
    opened: Time,
    last_step: Time,
    /// No wait for the server begins before this, the end of the swarm's latest stall.
    resumed: Time,
    has_connected: bool,
    is_stopping: bool,
    is_transcribed: bool,
}

/// What a bot may ask about the message that it is given.
type MessageInfo = (MessageFate, u8);
const NO_MESSAGE: MessageInfo = (MessageFate::Delivered, 0);

impl EnetSession {
    pub(super) fn new(
        options: EnetOptions,
        seed: u32,
        timeouts: Timeouts,
        cx: &mut Context<'_>,
    ) -> Self {
        Self {
            client: EnetClient::connect(options, seed, cx.now()),
            requests: LayerRequests::default(),
            phase: EnetPhase::Connecting,
            timeouts,
            opened: cx.now(),
            last_step: cx.now(),
            resumed: cx.now(),
            has_connected: false,
            is_stopping: false,
            is_transcribed: cx.host().is_transcribed(),
        }
    }

    /// Whether the driver's bot still takes messages and wakes.
    fn is_bot_active(&self) -> bool {
        self.phase == EnetPhase::Open && !self.requests.close && self.requests.failure.is_none()
    }

    fn call(
        &mut self,
        (fate, channel): MessageInfo,
        cx: &mut Context<'_>,
        method: impl FnOnce(&mut Context<'_>),
    ) {
        let (now, due) = (cx.now(), cx.due());
        let mut host = LayerHost {
            engine: cx,
            client: (self.phase == EnetPhase::Open).then_some(&mut self.client),
            requests: &mut self.requests,
            fate,
            channel,
            is_transcribed: self.is_transcribed,
        };
        method(&mut Context::new(now, due, &mut host));
    }

    fn fail(&mut self, failure: BotFailure) {
        // A bot that has left in good order has nothing to hold against the server.
        if matches!(self.phase, EnetPhase::Connecting | EnetPhase::Open) {
            self.requests.failure.get_or_insert(failure);
        } else {
            self.phase = EnetPhase::Over;
        }
    }

    pub(super) fn begin_step(&mut self, bot: &mut dyn Bot, cx: &mut Context<'_>) {
        // A bot may ask for a wake in the past, which is no stall.
        let idle_since = cx.due().max(replace(&mut self.last_step, cx.now()));
        if cx.now() - idle_since > OWN_STALL {
            self.resumed = cx.now();
            self.client.evidence.note_stall(idle_since..cx.now());
        }
        self.client.advance(cx);
        for tag in take(&mut self.client.uplink.discarded) {
            cx.count(ENET_DISCARDED, 1);
            self.client.evidence.lost_messages += 1;
            if self.is_bot_active() {
                self.call(NO_MESSAGE, cx, |cx| bot.on_discarded(tag, cx));
            }
        }
    }

    /// Takes a datagram from the server, whatever the link did to it.
    pub(super) fn receive(
        &mut self,
        bytes: &[u8],
        fate: MessageFate,
        bot: &mut dyn Bot,
        cx: &mut Context<'_>,
    ) {
        let is_dropped = fate == MessageFate::Dropped;
        let datagram = match EnetDatagram::read(bytes, &self.client.options) {
            _ if self.phase == EnetPhase::Over => return,
            Ok(datagram) => datagram,
            Err(_) if is_dropped => return,
            Err(why) => return self.reject(why, cx),
        };
        let mut event = None;
        if !is_dropped {
            // What is due comes first, so that only this datagram can change the count.
            self.service(MessageFate::Delivered, bot, cx);
            if self.phase == EnetPhase::Over {
                return;
            }
            let endpoint = &mut self.client.endpoint;
            let before = endpoint.accepted_bytes();
            endpoint.put_incoming(bytes);
            event = endpoint.service();
            if event.is_none() && endpoint.accepted_bytes() == before {
                return self.reject(Unreadable::Malformed, cx);
            }
        }
        if fate != MessageFate::Duplicate
            && let Err(failure) = self.client.observe(&datagram, is_dropped, cx.now())
        {
            return self.fail(failure);
        }
        if let Some(event) = event {
            // Only what is sent once can be given out of order.
            let is_overtaken =
                fate == MessageFate::Overtaken && datagram.commands().any(|it| it.is_sent_once());
            let fate = if is_overtaken {
                fate
            } else {
                MessageFate::Delivered
            };
            self.handle_event(event, fate, bot, cx);
            self.service(fate, bot, cx);
        }
        for lost in self.client.downlink.take_lost() {
            cx.count(ENET_DISCARDED, (!lost.is_dropped).into());
            self.client.endpoint.forget_waiting(lost.bytes.len());
            self.client.evidence.lost_messages += 1;
            self.deliver(&lost.bytes, (MessageFate::Dropped, lost.place.0), bot, cx);
        }
    }

    fn reject(&mut self, why: Unreadable, cx: &mut Context<'_>) {
        self.client.count_unreadable(why, cx);
        // With a checksum, damage must do no harm, and it may look like compression.
        let may_be_damage = self.has_connected && self.client.options.checksum;
        if why != Unreadable::Malformed && !may_be_damage {
            self.fail(Fault::Compression.because(why.explain()));
        }
    }

    fn service(&mut self, fate: MessageFate, bot: &mut dyn Bot, cx: &mut Context<'_>) {
        while self.phase != EnetPhase::Over
            && let Some(event) = self.client.endpoint.service()
        {
            self.handle_event(event, fate, bot, cx);
        }
        self.client.flush(None, cx);
    }

    fn handle_event(
        &mut self,
        event: EventNoRef,
        fate: MessageFate,
        bot: &mut dyn Bot,
        cx: &mut Context<'_>,
    ) {
        match event {
            EventNoRef::Connect { .. } => self.open(bot, cx),
            EventNoRef::Receive {
                channel_id, packet, ..
            } => {
                self.client.downlink.confirm(channel_id, packet.data());
                self.deliver(packet.data(), (fate, channel_id), bot, cx);
            }
            EventNoRef::Disconnect { data, .. } => {
                if self.client.is_dismissed && self.is_stopping && data == 0 {
                    // A server may well send away a bot that has stopped playing.
                    self.transcribe(cx, TranscriptLine::Event("the server disconnected"));
                } else {
                    self.fail(self.explain_disconnect(data, cx.now()));
                }
                self.phase = EnetPhase::Over;
            }
        }
    }

    fn open(&mut self, bot: &mut dyn Bot, cx: &mut Context<'_>) {
        (self.phase, self.has_connected) = (EnetPhase::Open, true);
        self.client.uplink.acknowledge(HANDSHAKE, cx.now());
        self.client.endpoint.disable_throttle();
        cx.record(CONNECT_TIME, cx.now() - self.opened);
        self.transcribe(cx, TranscriptLine::Event("connected"));
        self.call(NO_MESSAGE, cx, |cx| bot.on_open(cx));
    }

    fn deliver(
        &mut self,
        bytes: &[u8],
        info: MessageInfo,
        bot: &mut dyn Bot,
        cx: &mut Context<'_>,
    ) {
        if !self.is_bot_active() {
            return;
        }
        self.client.evidence.messages += 1;
        let (message, is_lost) = (Message::Binary(bytes), info.0 == MessageFate::Dropped);
        if self.is_transcribed {
            let how = format!("{}{}", info.1, if is_lost { ", lost" } else { "" });
            self.transcribe(cx, TranscriptLine::Received(&how, message));
        }
        self.call(info, cx, |cx| match is_lost {
            true => bot.on_dropped(message, cx),
            false => bot.on_message(message, cx),
        });
    }

    fn transcribe(&self, cx: &mut Context<'_>, line: TranscriptLine<'_>) {
        if self.is_transcribed {
            let now = cx.now();
            cx.host().transcribe(now, line);
        }
    }

    fn explain_disconnect(&self, data: u32, now: Time) -> BotFailure {
        let detail = format!("the server disconnected a bot, with the data {data}");
        match (self.has_connected, self.client.is_dismissed) {
            (false, true) => BotFailure::to_connect(Cause::Rejected, detail),
            (false, false) => self.explain_handshake(now),
            (true, true) if data == 0 => Fault::Closed.because(detail),
            (true, true) => Fault::ClosedWithError.because(detail),
            (true, false) => Fault::TimedOut.because(format!(
                "ENet gave up after {} without an acknowledgement; the server has crashed, hangs, \
                 or dropped the bot without a goodbye",
                rounded(now - self.client.uplink.last_ack)
            )),
        }
    }

    fn explain_handshake(&self, now: Time) -> BotFailure {
        let detail = unanswered_handshake(now - self.opened);
        match (self.client.unreadable, self.local_cause()) {
            (Some(why), _) => BotFailure::to_connect(Cause::Handshake, why.explain().into()),
            (None, Some(local)) => local,
            (None, None) => BotFailure::to_connect(Cause::Timeout, detail),
        }
    }

    pub(super) fn local_cause(&self) -> Option<BotFailure> {
        let client = &self.client;
        if self.has_connected {
            return client.evidence.cause(self.requests.joined);
        }
        let is_lost = client.first_arrival.is_none() || client.has_heard;
        let detail = "the emulated link dropped ENet's handshake each time";
        (is_lost && client.unreadable.is_none()).then(|| Fault::LinkLoss.because(detail))
    }

    pub(super) fn wake(&mut self, bot: &mut dyn Bot, cx: &mut Context<'_>) {
        if self.is_bot_active() && (self.requests.wake_at.take_if(|it| *it <= cx.due())).is_some() {
            self.call(NO_MESSAGE, cx, |cx| bot.on_wake(cx));
        }
    }

    pub(super) fn stop(&mut self, bot: &mut dyn Bot, cx: &mut Context<'_>) {
        self.is_stopping = true;
        if self.is_bot_active() {
            self.call(NO_MESSAGE, cx, |cx| bot.on_stop(cx));
        }
    }

    /// Lets ENet do what is due, follows the bot's requests, and sets the engine's timer.
    pub(super) fn end_step(&mut self, bot: &mut dyn Bot, cx: &mut Context<'_>) {
        if self.phase == EnetPhase::Open && self.requests.close && self.requests.failure.is_none() {
            self.call(NO_MESSAGE, cx, |cx| bot.on_leave(cx));
            self.client.endpoint.disconnect_later();
            self.phase = EnetPhase::Leaving(cx.now() + self.timeouts.drain + cx.link_allowance());
        }
        self.service(MessageFate::Delivered, bot, cx);
        let limit = self.check_limit(cx);
        let has_left = matches!(self.phase, EnetPhase::Leaving(_)) && self.client.has_said_goodbye;
        if has_left || self.requests.failure.is_some() {
            self.hang_up(cx);
        }
        if self.phase != EnetPhase::Over {
            let own = self.client.uplink.next_deadline(cx.now()).min(limit);
            let wanted = self.requests.wake_at.filter(|_| self.is_bot_active());
            cx.wake_at(wanted.map_or(own, |wanted| wanted.min(own)));
        } else if self.requests.failure.is_none() {
            cx.close();
        } else if cx.due() < self.client.last_arrival {
            // A failure ends the session at once, and the server should get its seat back first.
            cx.wake_at(self.client.last_arrival);
        } else {
            self.report_failure(cx);
        }
    }

    /// Acts if the wait for the server is over, and returns when it will be.
    fn check_limit(&mut self, cx: &mut Context<'_>) -> Time {
        let (since, wait) = match self.phase {
            // An answer that the link dropped will come again.
            EnetPhase::Connecting if !self.client.has_heard => {
                (self.client.first_arrival, Some(self.timeouts.connect))
            }
            EnetPhase::Open if self.requests.joined => {
                (self.client.unanswered_since, self.timeouts.silence)
            }
            EnetPhase::Leaving(until) => (Some(until), Some(Duration::ZERO)),
            _ => return NEVER,
        };
        let Some((since, wait)) = since.zip(wait) else {
            return NEVER;
        };
        let mut limit = since.max(self.resumed) + wait;
        if cx.due() >= limit && self.phase == EnetPhase::Open {
            limit += cx.link_allowance();
        }
        if cx.due() < limit {
            return limit;
        }
        match self.phase {
            EnetPhase::Connecting => self.fail(self.explain_handshake(cx.now())),
            // The connection stays, so that a server that wakes up shows its stall.
            EnetPhase::Open => self.report_silence(since, cx),
            _ => self.hang_up(cx),
        }
        NEVER
    }

    fn report_silence(&mut self, since: Time, cx: &mut Context<'_>) {
        let wait = rounded(cx.now() - since);
        cx.ignored(format!(
            "the server sent no message for {wait} after a bot's message"
        ));
        self.timeouts.silence = None;
    }

    fn hang_up(&mut self, cx: &mut Context<'_>) {
        if self.phase != EnetPhase::Over && !self.client.has_said_goodbye {
            self.client.endpoint.disconnect_now();
        }
        self.client.flush(None, cx);
        self.phase = EnetPhase::Over;
    }

    fn report_failure(&self, cx: &mut Context<'_>) {
        if let Some(failure) = &self.requests.failure {
            self.transcribe(cx, TranscriptLine::Event(&failure.detail));
            cx.host().fail_as(&failure.counter, &failure.detail);
        }
    }

    /// The engine makes no further call but the last.
    pub(super) fn leave_now(&mut self, bot: &mut dyn Bot, cx: &mut Context<'_>) {
        self.begin_step(bot, cx);
        if self.is_bot_active() {
            // The bot has waited in vain for all its time to drain.
            self.check_last_wait(self.client.evidence.lost_messages == 0, cx);
            self.call(NO_MESSAGE, cx, |cx| bot.on_leave(cx));
        } else {
            self.check_last_wait(false, cx);
        }
        self.hang_up(cx);
        self.report_failure(cx);
    }

    /// A short run may end before the silence time-out does.
    fn check_last_wait(&mut self, is_answer_owed: bool, cx: &mut Context<'_>) {
        if let Some(since) = self.client.unanswered_since
            && (is_answer_owed || !self.client.has_had_message)
            && self.requests.joined
            && self.timeouts.silence.is_some()
            && cx.now() - since.max(self.resumed) >= (self.timeouts.drain + cx.link_allowance()) / 2
        {
            self.report_silence(since, cx);
        }
    }

    pub(super) fn close(&mut self, ending: Ending, bot: &mut dyn Bot, cx: &mut Context<'_>) {
        self.phase = EnetPhase::Over;
        if self.has_connected {
            // The bot must not take a connection that the link has broken for a silent server.
            let ending = self.local_cause().map_or(ending, |_| Ending::Lost);
            self.call(NO_MESSAGE, cx, |cx| bot.on_close(ending, cx));
        }
    }
}

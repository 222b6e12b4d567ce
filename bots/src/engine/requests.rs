//! Collects what a bot asks of the engine while it is being called.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::{MetricsRecorder, ShotSample, names};
use lagswarm_net::redact;

use super::assignment::BotSlot;
use super::delay_queue::DelayQueue;
use super::failure::{BotFailure, Fault};
use super::stats::ThreadStats;
use super::timer_queue::NEVER;
use crate::driver::{Bot, Delivery, Host, Message, MessageFate, TranscriptLine};

/// What a bot has asked of the engine.
pub(super) struct Requests {
    /// The uplink, which holds what the bot has sent.
    pub(super) up: DelayQueue,
    /// The time that it asked to be woken at.
    pub(super) wake_due: Time,
    /// That time, or the time of asking if later, since the swarm is not late for a wake in the
    /// past.
    pub(super) wake_at: Time,
    /// How many inputs it has sent since it joined.
    pub(super) inputs: u64,
    /// What became of the latest message that it sent or was given.
    pub(super) fate: MessageFate,
    pub(super) joined: bool,
    pub(super) close: bool,
    pub(super) failure: Option<BotFailure>,
    /// The bot's explanation, if it says that the server has ignored it.
    pub(super) ignored: Option<String>,
    /// Counters and their examples. They wait for the call to end, when the bot can be asked for its
    /// secrets.
    explanations: Vec<(String, String)>,
}

impl Requests {
    pub(super) fn new(up: DelayQueue) -> Self {
        Self {
            up,
            wake_due: NEVER,
            wake_at: NEVER,
            inputs: 0,
            fate: MessageFate::Delivered,
            joined: false,
            close: false,
            failure: None,
            ignored: None,
            explanations: Vec::new(),
        }
    }

    /// Stores the examples that the bot gave in its last call.
    #[inline]
    pub(super) fn store_explanations(
        &mut self,
        bot: &impl Bot,
        slot: BotSlot,
        now: Time,
        stats: &mut ThreadStats<'_>,
    ) {
        while let Some((counter, detail)) = self.explanations.pop() {
            stats.explain(slot, now, &counter, &redact(&detail, &bot.secrets()));
        }
    }

    /// Only the first failure is kept.
    pub(super) fn fail(&mut self, failure: impl FnOnce() -> BotFailure) {
        self.failure.get_or_insert_with(failure);
    }

    #[inline]
    pub(super) fn host<'a, 'plan>(
        &'a mut self,
        slot: &'a BotSlot,
        at: Time,
        stats: &'a mut ThreadStats<'plan>,
    ) -> SessionHost<'a, 'plan> {
        SessionHost {
            slot,
            requests: self,
            stats,
            at,
        }
    }
}

pub(super) struct SessionHost<'a, 'plan> {
    slot: &'a BotSlot,
    requests: &'a mut Requests,
    stats: &'a mut ThreadStats<'plan>,
    /// When a punctual swarm would have made the call. Link delays run from here, so that the
    /// lateness of one timer is not added to that of the next.
    at: Time,
}

impl SessionHost<'_, '_> {
    /// Returns when the message will have crossed the link, if ever.
    #[inline(always)]
    fn push(&mut self, message: Message<'_>, is_input: bool) -> Option<Time> {
        let traffic = &mut self.stats.profiles[self.slot.profile].traffic;
        traffic.inputs_scheduled += u64::from(is_input);
        self.requests.inputs += u64::from(is_input);
        let Ok(fate) = self.requests.up.push(self.at, message, is_input) else {
            self.recorder().count(names::INPUTS_LOST, is_input.into());
            let detail = "a bot sends more than its emulated uplink carries";
            self.requests.fail(|| Fault::LinkOverflow.because(detail));
            return None;
        };
        traffic.count_fate(fate);
        self.requests.fate = fate.map_or(MessageFate::Dropped, |_| MessageFate::Delivered);
        if fate.is_none() {
            // The bot has done its part, so the swarm is not behind.
            traffic.count_sent(message.as_bytes().len(), is_input);
        }
        fate.map(|arrival| arrival.time)
    }
}

impl Host for SessionHost<'_, '_> {
    fn recorder(&mut self) -> &mut MetricsRecorder {
        &mut self.stats.profiles[self.slot.profile].recorder
    }

    fn send(&mut self, message: Message<'_>, is_input: bool) {
        self.push(message, is_input);
    }

    fn send_with(&mut self, message: Message<'_>, is_input: bool, _: Delivery) {
        self.push(message, is_input);
    }

    fn send_datagram(&mut self, datagram: &[u8], is_input: bool) -> Option<Time> {
        self.push(Message::Binary(datagram), is_input)
    }

    fn wake_at(&mut self, time: Time) {
        self.requests.wake_due = time;
        self.requests.wake_at = time.max(self.at);
    }

    fn joined(&mut self) {
        self.requests.joined = true;
    }

    fn close(&mut self) {
        self.requests.close = true;
    }

    fn fail(&mut self, reason: &str, detail: &str) {
        self.requests.fail(|| BotFailure::of_driver(reason, detail));
    }

    fn fail_as(&mut self, counter: &str, detail: &str) {
        let (counter, detail) = (counter.into(), detail.into());
        self.requests.fail(|| BotFailure { counter, detail });
    }

    fn ignored(&mut self, why: String) {
        self.requests.ignored = Some(why);
    }

    fn explain(&mut self, counter: &str, detail: String) {
        self.requests.explanations.push((counter.into(), detail));
    }

    fn link_allowance(&self) -> Duration {
        let plan = self.stats.plan;
        plan.allowance(&plan.profiles[self.slot.profile])
    }

    fn is_transcribed(&self) -> bool {
        self.stats.on_note.is_some() && self.slot.is_first()
    }

    fn note(&mut self, now: Time, text: &str) {
        self.transcribe(now, TranscriptLine::Understood(text));
    }

    fn transcribe(&mut self, now: Time, line: TranscriptLine<'_>) {
        if let Some(on_note) = &self.stats.on_note {
            on_note(now, line);
        }
    }

    fn fate(&self) -> MessageFate {
        self.requests.fate
    }

    fn wants_shot(&self, kind: &str) -> bool {
        self.stats.wants_shot(*self.slot, self.at, kind)
    }

    fn sample_shot(&mut self, sample: ShotSample) {
        self.stats.sample_shot(*self.slot, self.at, sample);
    }
}

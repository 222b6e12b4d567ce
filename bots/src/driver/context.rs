//! A bot's handle on the engine, for the length of one call.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::shifts::RetracedShot;
use lagswarm_metrics::{MetricsRecorder, ShotSample, catalogue, names};

use super::message::{Delivery, Message, MessageFate};

/// What the engine does on a bot's behalf. Tests of a driver stand in for the engine with it.
#[doc(hidden)]
pub trait Host {
    fn recorder(&mut self) -> &mut MetricsRecorder;
    fn send(&mut self, message: Message<'_>, is_input: bool);
    fn wake_at(&mut self, time: Time);
    fn joined(&mut self);
    fn close(&mut self);
    fn fail(&mut self, reason: &str, detail: &str);
    fn ignored(&mut self, why: String);
    fn explain(&mut self, counter: &str, detail: String);
    fn link_allowance(&self) -> Duration;
    fn sample_shot(&mut self, sample: ShotSample);
    fn wants_shot(&self, _kind: &str) -> bool {
        true
    }
    fn is_transcribed(&self) -> bool {
        false
    }
    fn note(&mut self, _now: Time, _text: &str) {}
    fn fate(&self) -> MessageFate {
        MessageFate::Delivered
    }
    fn send_with(&mut self, message: Message<'_>, is_input: bool, _delivery: Delivery) {
        self.send(message, is_input);
    }
    fn channel(&self) -> u8 {
        0
    }
    /// Returns when the datagram will have crossed the link, or `None` if it never will.
    fn send_datagram(&mut self, _datagram: &[u8], _is_input: bool) -> Option<Time> {
        None
    }
    /// As `fail`, with the whole name of the counter.
    fn fail_as(&mut self, _counter: &str, _detail: &str) {}
    fn transcribe(&mut self, _now: Time, _line: TranscriptLine<'_>) {}
}

/// A line of a dry run. The text before a message says how it travelled.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub enum TranscriptLine<'a> {
    Sent(&'a str, Message<'a>),
    Received(&'a str, Message<'a>),
    Event(&'a str),
    Understood(&'a str),
}

/// Gives a bot the time, and lets it send messages, set its timer and record measurements.
pub struct Context<'a> {
    now: Time,
    due: Time,
    host: &'a mut dyn Host,
}

impl<'a> Context<'a> {
    #[doc(hidden)]
    #[inline]
    pub fn new(now: Time, due: Time, host: &'a mut dyn Host) -> Self {
        Self { now, due, host }
    }

    pub(crate) fn host(&mut self) -> &mut dyn Host {
        self.host
    }

    /// Returns the time now, counted from the start of the run.
    pub fn now(&self) -> Time {
        self.now
    }

    /// Returns when this call was scheduled, which is before [`now`](Self::now) if the swarm is
    /// late. Measure a latency from the `due` of its request to the `now` of its answer, and plan
    /// the next wake from `due` too. A late swarm then neither hides a delay nor slows its
    /// schedule.
    pub fn due(&self) -> Time {
        self.due
    }

    /// Sends a message.
    pub fn send(&mut self, message: Message<'_>) {
        self.host.send(message, false);
    }

    /// Sends a message that counts in `inputs_scheduled`, and in `inputs_sent` once written.
    pub fn send_input(&mut self, message: Message<'_>) {
        self.host.send(message, true);
    }

    /// As [`send`](Self::send), on a channel of ENet. Other transports ignore `delivery`.
    pub fn send_with(&mut self, message: Message<'_>, delivery: Delivery) {
        self.host.send_with(message, false, delivery);
    }

    /// As [`send_input`](Self::send_input), on a channel of ENet. Other transports ignore
    /// `delivery`.
    pub fn send_input_with(&mut self, message: Message<'_>, delivery: Delivery) {
        self.host.send_with(message, true, delivery);
    }

    /// Returns the ENet channel of the message that the bot has been given, and otherwise 0.
    pub fn channel(&self) -> u8 {
        self.host.channel()
    }

    /// Returns what the emulated network did to the bot's latest message: the one that it has just
    /// sent, or else the one that it has been given.
    pub fn fate(&self) -> MessageFate {
        self.host.fate()
    }

    /// Sets the bot's one timer, which calls [`Bot::on_wake`](super::Bot::on_wake) once. A time in
    /// the past fires at once, and [`due`](Self::due) then returns that time.
    pub fn wake_at(&mut self, time: Time) {
        self.host.wake_at(time);
    }

    /// Says that the server has let this bot in. A bot that never says so fails the run.
    pub fn joined(&mut self) {
        self.host.joined();
    }

    /// Adds a sample to a metric. The run's results leave out samples from the ramp.
    pub fn record(&mut self, metric: &str, value: Duration) {
        self.host.recorder().record(metric, value);
    }

    /// Adds to a counter.
    pub fn count(&mut self, counter: &str, gain: u64) {
        self.host.recorder().count(counter, gain);
    }

    pub(crate) fn count_shifts(&mut self, shot: &RetracedShot) {
        self.host.recorder().count_shifts(shot);
    }

    /// Gives an example of what a counter counts, such as a message that could not be read. The run
    /// stores the first one for each counter, without the bot's [`secrets`](super::Bot::secrets),
    /// and shows it in its findings. It is slow, so call it about once for each bot and counter.
    pub fn explain(&mut self, counter: &str, detail: impl Into<String>) {
        self.host.explain(counter, detail.into());
    }

    /// Adds a line to what `--dry-run` prints, such as what the bot made of a message. In any other
    /// run, `text` is not called.
    pub fn note(&mut self, text: impl FnOnce() -> String) {
        if self.host.is_transcribed() {
            self.host.note(self.now, &text());
        }
    }

    /// Counts requests whose answer never came, and whose latency is therefore missing from
    /// `metric`. A threshold on that metric takes them as slower than any limit.
    pub fn unanswered(&mut self, metric: &str, requests: u64) {
        if requests > 0 {
            self.count(&catalogue::member(names::UNANSWERED, metric), requests);
        }
    }

    /// Closes the connection once all that was sent has left. No further message or wake comes.
    pub fn close(&mut self) {
        self.host.close();
    }

    /// Ends the connection and fails the run. It counts as `disconnects.REASON`, where `_` replaces
    /// all but ASCII letters and digits. `detail` tells the user why, and is stored with the run.
    pub fn fail(&mut self, reason: &str, detail: &str) {
        self.host.fail(reason, detail);
    }

    /// Says that the server keeps the connection open but does not answer, which fails the run.
    /// The bot counts once in `bots_ignored`, when its session ends. `detail` tells the user what
    /// went unanswered, and is stored with the run.
    pub fn ignored(&mut self, detail: impl Into<String>) {
        self.host.ignored(detail.into());
    }

    /// Returns how long the bot's emulated network may hold a request and its answer, with outages
    /// and resends. Over UDP it assumes that the request is repeated every 50 ms. Wait at least this long before you blame the server for a missing answer.
    pub fn link_allowance(&self) -> Duration {
        self.host.link_allowance()
    }

    /// Returns whether a shot of this kind could still be kept, so that none is drawn in vain. The
    /// kind is the cause of its denial, `unseen` or `confirmed`. The answer depends on which bots
    /// share the thread, so it must not change what a bot sends or counts.
    pub(crate) fn wants_shot(&self, kind: &str) -> bool {
        self.host.wants_shot(kind)
    }

    /// Offers a shot for `lagswarm shots` and the report to draw. A run keeps a bounded number of
    /// each kind.
    pub fn sample_shot(&mut self, sample: ShotSample) {
        self.host.sample_shot(sample);
    }
}

//! One bot: it joins step by step, then sends on schedule and matches what comes back.

use std::cell::RefCell;
use std::mem::replace;
use std::sync::Arc;
use std::time::Duration;

use lagswarm_bots::driver::{
    Bot, BotInfo, Context, Ending, Handshake, HttpRequest, HttpResponse, Message, Time,
};
use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names::{
    JOIN_TIME, MESSAGES_SKIPPED, MESSAGES_UNREADABLE, SESSIONS_SILENT, SESSIONS_UNMATCHED,
    SNAPSHOT_GAP,
};

use crate::compiled::{Capture, CompiledConfig, JOIN_ANSWER, MessageTemplate, ReplyTo};
use crate::config::Encoding;
use crate::requests::RequestTracker;
use crate::sample::sample;
use crate::selector::{SelectedValue, SelectedValues};
use crate::snapshots::SnapshotTracker;
use crate::values::FieldValues;
use JsonBotPhase::{Done, Joining, Playing, Stopping};

/// A leaving bot wakes this often, so that it knows for how long the swarm was really listening.
const DRAIN_POLL: Duration = Duration::from_millis(100);
/// A wake that is later than this shows a stall of the swarm.
const STALL: Duration = Duration::from_millis(50);

// One set of buffers for all of a worker's bots stays in the cache.
thread_local! {
    static OUTGOING: RefCell<(String, Vec<u8>)> = RefCell::default();
    static FOUND: RefCell<Vec<SelectedValue>> = RefCell::default();
}

/// A bot of the JSON driver.
pub struct JsonBot {
    config: Arc<CompiledConfig>,
    state: JsonBotState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum JsonBotPhase {
    /// Holds the index of the join step, and the seq whose reply the bot waits for.
    Joining(usize, u64),
    Playing,
    Stopping,
    Done,
}

/// The schedule of one periodic send. Times count from `first`, so that rounding never adds up.
struct SendSchedule {
    first: Time,
    count: u64,
    next: Time,
    requests: RequestTracker,
    /// A reply that passed over an earlier request.
    skipping_reply: Option<String>,
    has_had_early_reply: bool,
}

struct JsonBotState {
    values: FieldValues,
    bot_texts: Vec<Option<String>>,
    phase: JsonBotPhase,
    schedules: Vec<SendSchedule>,
    snapshots: SnapshotTracker,
    joined_at: Time,
    stopped_at: Option<Time>,
    last_wake: Time,
    /// How many messages matched nothing while the bot still waited for the first of some kind, and
    /// one of them.
    unmatched: u64,
    unmatched_sample: Option<String>,
    has_had_unreadable: bool,
}

impl JsonBot {
    pub(crate) fn new(config: Arc<CompiledConfig>, info: &BotInfo) -> Self {
        let state = JsonBotState {
            values: FieldValues::new(info, &config.accounts, config.area, config.captures),
            bot_texts: Vec::new(),
            phase: Joining(0, 0),
            schedules: Vec::new(),
            snapshots: SnapshotTracker::default(),
            joined_at: Time::ZERO,
            stopped_at: None,
            last_wake: Time::ZERO,
            unmatched: 0,
            unmatched_sample: None,
            has_had_unreadable: false,
        };
        Self { config, state }
    }
}

impl Bot for JsonBot {
    fn login(&mut self, target: &str) -> Option<HttpRequest> {
        let login = self.config.login.as_ref()?;
        login.request(target, &mut self.state.values)
    }

    fn on_login(&mut self, response: &HttpResponse) -> Result<(), String> {
        let login = self.config.login.as_ref();
        login.map_or(Ok(()), |login| login.read(response, &mut self.state.values))
    }

    fn on_connect(&mut self, handshake: &mut Handshake) {
        let Self { config, state } = self;
        config.handshake.fill(handshake, &mut state.values);
    }

    fn secrets(&self) -> Vec<String> {
        self.state.values.secrets()
    }

    fn on_open(&mut self, cx: &mut Context<'_>) {
        self.state.refresh_bot_texts(&self.config);
        self.state.join_from(0, &self.config, cx);
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let Self { config, state } = self;
        FOUND.with_borrow_mut(|found| {
            match (config.selector).decode(message, &state.bot_texts, found, None) {
                Ok(decoded) => state.receive(decoded, config, cx),
                Err(reason) => {
                    cx.count(MESSAGES_UNREADABLE, 1);
                    if !replace(&mut state.has_had_unreadable, true) {
                        let sample = sample(message, config.selector.encoding);
                        cx.explain(MESSAGES_UNREADABLE, format!("{reason}, in {sample}"));
                    }
                }
            }
        });
        if state.phase == Stopping {
            state.note_wake(cx);
            state.leave_if_drained(config, cx);
        }
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        let Self { config, state } = self;
        state.note_wake(cx);
        for (index, send) in config.sends.iter().enumerate() {
            let SendSchedule { next, requests, .. } = &mut state.schedules[index];
            if let Some(reply) = &send.reply {
                requests.expire(reply, cx);
            }
            if *next <= cx.due() && state.phase == Playing {
                state.send_periodic(index, config, cx);
            }
        }
        state.plan_wake(config, cx);
        state.leave_if_drained(config, cx);
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.state.note_wake(cx);
        (self.state.phase, self.state.stopped_at) = (Stopping, Some(cx.due()));
        self.state.plan_wake(&self.config, cx);
        self.state.leave_if_drained(&self.config, cx);
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        let Self { config, state } = self;
        if let Joining(step, _) = state.phase {
            if let Some(sample) = &state.unmatched_sample {
                let detail = format!("at step {} the server sent {sample}", step + 1);
                count_session(SESSIONS_UNMATCHED, JOIN_TIME, Some(detail), cx);
            }
            return;
        }
        // A bot that has left hears nothing while its link empties.
        let until = match ending {
            Ending::Finished => state.last_wake,
            _ => cx.now(),
        };
        let unmatched = || {
            Some(format!(
                "the server sent {}",
                state.unmatched_sample.as_ref()?
            ))
        };
        let stopped = state.stopped_at.unwrap_or(until);
        // A session that was cut cannot tell silence from a stall, and counts elsewhere.
        let is_finished = ending == Ending::Finished;
        for (schedule, send) in state.schedules.iter_mut().zip(&config.sends) {
            let Some(reply) = &send.reply else { continue };
            let silence = schedule.requests.close(until, reply, cx);
            if let Some(sample) = schedule.skipping_reply.take()
                && schedule.requests.has_skipped()
            {
                cx.explain(&reply.counters.timed_out, sample);
            }
            if let Some(silence) = silence.filter(|_| is_finished) {
                cx.count(&reply.counters.in_silence, silence.requests);
                count_silence(&reply.metrics[0], silence.since, cx);
                if !schedule.requests.has_had_reply() {
                    count_session(SESSIONS_UNMATCHED, &reply.metrics[0], unmatched(), cx);
                }
            }
        }
        if config.snapshot.is_some()
            && is_finished
            && let Some(since) = state
                .snapshots
                .silent_since([state.joined_at, stopped, until], cx)
        {
            count_silence(SNAPSHOT_GAP, since, cx);
            match state.snapshots.count {
                0 | 1 => count_session(SESSIONS_UNMATCHED, SNAPSHOT_GAP, unmatched(), cx),
                _ => cx.unanswered(SNAPSHOT_GAP, 1),
            }
        }
    }
}

impl JsonBotState {
    fn note_wake(&mut self, cx: &Context<'_>) {
        if cx.now() - cx.due() > STALL {
            // The wakes that piled up in one stall all come late, and it counts once.
            let stall = cx.now() - cx.due().max(self.last_wake);
            self.snapshots.limit.excuse(stall);
            for schedule in &mut self.schedules {
                schedule.requests.limit.excuse(stall);
            }
        }
        self.last_wake = cx.now();
    }

    /// Sends a message under the next seq, which it returns.
    fn send(
        &mut self,
        message: &MessageTemplate,
        is_input: bool,
        cx: &mut Context<'_>,
    ) -> Option<u64> {
        self.values.seq += 1;
        let sent = OUTGOING.with_borrow_mut(|(text, bytes)| {
            self.values.fill(&message.template, cx.due(), text)?;
            let message = match message.encoding {
                Encoding::Json => Message::Text(text),
                Encoding::Msgpack => Message::Binary(to_msgpack(text, bytes)?),
            };
            match is_input {
                true => cx.send_input(message),
                false => cx.send(message),
            }
            Some(self.values.seq)
        });
        if sent.is_none() {
            self.values.seq -= 1;
            cx.count(MESSAGES_SKIPPED, 1);
        }
        sent
    }

    /// Takes the steps of joining from `first` on, until one has to wait for a reply.
    fn join_from(&mut self, first: usize, config: &CompiledConfig, cx: &mut Context<'_>) {
        (self.unmatched, self.unmatched_sample) = (0, None);
        for (index, step) in config.join.iter().enumerate().skip(first) {
            let seq = (step.message.as_ref()).and_then(|message| self.send(message, false, cx));
            if step.matcher.is_some() {
                self.phase = Joining(index, seq.unwrap_or(0));
                return;
            }
        }
        cx.joined();
        (self.phase, self.joined_at) = (Playing, cx.due());
        for send in &config.sends {
            // Bots that join together must not send together.
            let first = cx.due() + micros(self.values.rng.f64() * send.period_us);
            self.schedules.push(SendSchedule {
                first,
                count: 0,
                next: first,
                requests: RequestTracker::default(),
                skipping_reply: None,
                has_had_early_reply: false,
            });
        }
        self.plan_wake(config, cx);
    }

    fn send_periodic(&mut self, index: usize, config: &CompiledConfig, cx: &mut Context<'_>) {
        let send = &config.sends[index];
        let seq = self.send(&send.message, true, cx);
        let schedule = &mut self.schedules[index];
        if let (Some(seq), Some(reply)) = (seq, &send.reply) {
            schedule.requests.add(seq, schedule.next, reply, cx);
        }
        schedule.count += 1;
        schedule.next = schedule.first + micros(schedule.count as f64 * send.period_us);
    }

    fn plan_wake(&self, config: &CompiledConfig, cx: &mut Context<'_>) {
        let schedules = self.schedules.iter().zip(&config.sends);
        let times = schedules.flat_map(|(schedule, send)| {
            let timeout = (send.reply.as_ref()).and_then(|it| schedule.requests.next_timeout(it));
            [timeout, (self.phase == Playing).then_some(schedule.next)]
        });
        let poll = (self.phase == Stopping).then(|| cx.now() + DRAIN_POLL);
        if let Some(time) = times.flatten().chain(poll).min() {
            cx.wake_at(time);
        }
    }

    fn receive(
        &mut self,
        decoded: SelectedValues<'_>,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) {
        let mut has_matched = false;
        for rule in &config.receives {
            if rule.condition.holds(decoded.found, &self.bot_texts) {
                has_matched = true;
                cx.count(&rule.counter, 1);
                if let Some(failure) = &rule.failure {
                    return cx.fail(&rule.name, failure);
                }
                self.capture(&rule.captures, decoded, config);
                if let Some(response) = &rule.response {
                    self.send(response, false, cx);
                }
            }
        }
        if (config.snapshot.as_ref()).is_some_and(|it| it.holds(decoded.found, &self.bot_texts)) {
            has_matched = true;
            self.snapshots.add(cx);
        }
        if let Joining(step, seq) = self.phase {
            if let Some(matcher) = &config.join[step].matcher
                && let Some(request) = matcher.reply_to(decoded.found, &self.bot_texts)
                && [ReplyTo::Oldest, ReplyTo::Seq(seq)].contains(&request)
            {
                let step = step + 1;
                let Some(missing) = self.capture(&matcher.captures, decoded, config) else {
                    return self.join_from(step, config, cx);
                };
                let detail = format!("the answer to join step {step} has nothing at {missing}");
                cx.fail(JOIN_ANSWER, &detail);
            } else if !has_matched {
                self.note_unmatched(decoded.message, config);
            }
            return;
        }
        let mut awaits_first = config.snapshot.is_some() && self.snapshots.count == 0;
        for (index, send) in config.sends.iter().enumerate() {
            let Some(reply) = &send.reply else { continue };
            let schedule = &mut self.schedules[index];
            awaits_first |= !schedule.requests.has_had_reply();
            let Some(request) = reply.matcher.reply_to(decoded.found, &self.bot_texts) else {
                continue;
            };
            let sample = || sample(decoded.message, config.selector.encoding);
            if matches!(request, ReplyTo::Seq(seq) if seq > self.values.seq) {
                cx.count(&reply.counters.early, 1);
                if !replace(&mut schedule.has_had_early_reply, true) {
                    cx.explain(&reply.counters.early, sample());
                }
            }
            if schedule.requests.resolve(request, reply, cx) {
                has_matched = true;
                if schedule.skipping_reply.is_none() && schedule.requests.has_skipped() {
                    schedule.skipping_reply = Some(sample());
                }
                self.capture(&reply.matcher.captures, decoded, config);
            }
        }
        if awaits_first && !has_matched {
            self.note_unmatched(decoded.message, config);
        }
    }

    /// Samples ever more rarely, which costs little and passes over a server's opening messages.
    fn note_unmatched(&mut self, message: Message<'_>, config: &CompiledConfig) {
        self.unmatched += 1;
        if self.unmatched.is_power_of_two() {
            self.unmatched_sample = Some(sample(message, config.selector.encoding));
        }
    }

    /// Stores the captured values. Returns a pointer at which the message has nothing, if any.
    fn capture<'a>(
        &mut self,
        captures: &'a [Capture],
        decoded: SelectedValues<'_>,
        config: &CompiledConfig,
    ) -> Option<&'a str> {
        let mut missing = None;
        for capture in captures {
            match (config.selector).capture(capture.node, decoded, &self.bot_texts) {
                Some(value) => self.values.captured[capture.index] = Some(value),
                None => missing = Some(capture.pointer.as_str()),
            }
        }
        if !captures.is_empty() {
            self.refresh_bot_texts(config);
        }
        missing
    }

    fn refresh_bot_texts(&mut self, config: &CompiledConfig) {
        let texts = config.bot_texts.iter().map(|text| self.values.text(text));
        self.bot_texts = texts.collect();
    }

    fn leave_if_drained(&mut self, config: &CompiledConfig, cx: &mut Context<'_>) {
        if let (Stopping, Some(stopped)) = (self.phase, self.stopped_at)
            && (self.schedules.iter()).all(|it| it.requests.is_drained(stopped, cx))
            && (config.snapshot.is_none() || self.snapshots.is_drained(stopped, cx))
        {
            self.phase = Done;
            if let Some(message) = &config.leave {
                self.send(message, false, cx);
            }
            cx.close();
        }
    }
}

/// Counts a session that ended while the server had long sent nothing for `metric`.
fn count_silence(metric: &str, since: Time, cx: &mut Context<'_>) {
    let seconds = (since - Time::ZERO).as_secs_f64();
    count_session(
        SESSIONS_SILENT,
        metric,
        Some(format!("after {seconds:.0} s")),
        cx,
    );
}

fn count_session(family: &str, metric: &str, detail: Option<String>, cx: &mut Context<'_>) {
    let counter = member(family, metric);
    cx.count(&counter, 1);
    if let Some(detail) = detail {
        cx.explain(&counter, detail);
    }
}

fn micros(count: f64) -> Duration {
    Duration::from_micros(count as u64)
}

fn to_msgpack<'a>(json: &str, bytes: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    bytes.clear();
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_transcode::transcode(&mut reader, &mut rmp_serde::Serializer::new(&mut *bytes)).ok()?;
    Some(bytes)
}

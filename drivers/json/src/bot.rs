//! One bot: it joins step by step, then sends on schedule and matches what comes back.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use lagswarm_bots::driver::{
    Bot, BotInfo, Context, Ending, Handshake, HttpRequest, HttpResponse, Message, Time,
};
use lagswarm_metrics::names::{MESSAGES_SKIPPED, MESSAGES_UNREADABLE, SNAPSHOT_GAP, SNAPSHOTS};

use crate::compiled::{Capture, CompiledConfig, JOIN_ANSWER, MessageTemplate, ReplyTo};
use crate::config::Encoding;
use crate::requests::RequestTracker;
use crate::selector::{SelectedValue, SelectedValues};
use crate::values::FieldValues;
use JsonBotPhase::{Done, Joining, Playing, Stopping};

/// A bot counts as ignored if it has waited this long, beyond its link's allowance, for its first
/// reply or snapshot.
const IGNORED_AFTER: Duration = Duration::from_secs(1);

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
}

struct JsonBotState {
    values: FieldValues,
    bot_texts: Vec<Option<String>>,
    phase: JsonBotPhase,
    schedules: Vec<SendSchedule>,
    joined_at: Option<Time>,
    last_snapshot: Option<Time>,
    has_had_reply: bool,
    has_received: bool,
}

impl JsonBot {
    pub(crate) fn new(config: Arc<CompiledConfig>, info: &BotInfo) -> Self {
        let state = JsonBotState {
            values: FieldValues::new(info, &config.accounts, config.area, config.captures),
            bot_texts: Vec::new(),
            phase: Joining(0, 0),
            schedules: Vec::new(),
            joined_at: None,
            last_snapshot: None,
            has_had_reply: false,
            has_received: false,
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
        state.has_received = true;
        FOUND.with_borrow_mut(|found| {
            match (config.selector).decode(message, &state.bot_texts, found, None) {
                Some(decoded) => state.receive(decoded, config, cx),
                None => cx.count(MESSAGES_UNREADABLE, 1),
            }
        });
        state.leave_if_drained(config, cx);
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        let Self { config, state } = self;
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
        self.state.phase = Stopping;
        self.state.plan_wake(&self.config, cx);
        self.state.leave_if_drained(&self.config, cx);
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        let Self { config, state } = self;
        for (schedule, send) in state.schedules.iter_mut().zip(&config.sends) {
            if let Some(reply) = &send.reply {
                schedule.requests.close(reply, cx);
            }
        }
        if ending == Ending::Finished
            && let Some(why) = state.ignored_reason(config, cx.now() - cx.link_allowance())
        {
            cx.ignored(why);
        }
    }
}

impl JsonBotState {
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
        for (index, step) in config.join.iter().enumerate().skip(first) {
            let seq = (step.message.as_ref()).and_then(|message| self.send(message, false, cx));
            if step.matcher.is_some() {
                self.phase = Joining(index, seq.unwrap_or(0));
                return;
            }
        }
        cx.joined();
        (self.phase, self.joined_at) = (Playing, Some(cx.due()));
        for send in &config.sends {
            // Bots that join together must not send together.
            let first = cx.due() + micros(self.values.rng.f64() * send.period_us);
            self.schedules.push(SendSchedule {
                first,
                count: 0,
                next: first,
                requests: RequestTracker::default(),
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
        if let Some(time) = times.flatten().min() {
            cx.wake_at(time);
        }
    }

    fn receive(
        &mut self,
        decoded: SelectedValues<'_>,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) {
        for rule in &config.receives {
            if rule.condition.holds(decoded.found, &self.bot_texts) {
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
            cx.count(SNAPSHOTS, 1);
            if let Some(last) = self.last_snapshot.replace(cx.now()) {
                cx.record(SNAPSHOT_GAP, cx.now() - last);
            }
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
            }
            return;
        }
        for (index, send) in config.sends.iter().enumerate() {
            if let Some(reply) = &send.reply
                && let Some(request) = reply.matcher.reply_to(decoded.found, &self.bot_texts)
                && self.schedules[index].requests.resolve(request, reply, cx)
            {
                self.has_had_reply = true;
                self.capture(&reply.matcher.captures, decoded, config);
            }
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
        let is_drained = |schedule: &SendSchedule| schedule.requests.in_flight() == 0;
        if self.phase == Stopping && self.schedules.iter().all(is_drained) {
            self.phase = Done;
            if let Some(message) = &config.leave {
                self.send(message, false, cx);
            }
            cx.close();
        }
    }

    /// Says how the server ignored this bot, if it did. Other traffic hides that from the engine.
    fn ignored_reason(&self, config: &CompiledConfig, now: Time) -> Option<String> {
        let is_long_ago = |time: Option<Time>| time.is_some_and(|it| now - it >= IGNORED_AFTER);
        let mut schedules = self.schedules.iter().zip(&config.sends);
        let unanswered = schedules.find(|(it, _)| is_long_ago(it.requests.waiting_since()));
        let awaited = match unanswered {
            Some((_, send)) if !self.has_had_reply => format!("a reply to `{}`", send.name),
            _ if !is_long_ago(self.joined_at) || self.last_snapshot.is_some() => return None,
            _ => config.snapshot.as_ref().map(|_| "a snapshot".into())?,
        };
        Some(match self.has_received {
            true => format!("none of its messages was {awaited}; --dry-run shows them"),
            false => format!("it sent nothing at all, where a bot waited for {awaited}"),
        })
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

//! One bot: it joins step by step, then sends on schedule and matches what comes back.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use lagswarm_base::time::Time;

use crate::config::Encoding;
use crate::ledger::Ledger;
use crate::script::{
    Capture, Echo, JOIN_ANSWER, Outgoing, SKIPPED, SNAPSHOT_GAP, SNAPSHOTS, Script, UNREADABLE,
};
use crate::select::{Found, Reading};
use crate::values::Values;
use lagswarm_bots::driver::{
    Bot, BotInfo, Context, Ending, Handshake, HttpRequest, HttpResponse, Message,
};

/// A bot that has waited this long beyond its link's allowance, and never had what it waits for,
/// was ignored.
const PATIENCE: Duration = Duration::from_secs(1);

// One set of buffers for all of a worker's bots stays in the cache.
thread_local! {
    static OUTGOING: RefCell<(String, Vec<u8>)> = RefCell::default();
    static FOUND: RefCell<Vec<Found>> = RefCell::default();
}

/// A bot of the JSON driver.
pub struct Client {
    script: Arc<Script>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// At this step of the script's, waiting for the answer to this seq.
    Joining(usize, u64),
    Playing,
    Stopping,
    Done,
}

/// One stream's schedule. Beats count from `first`, so that rounding never adds up.
struct Beat {
    first: Time,
    count: u64,
    next: Time,
    ledger: Ledger,
}

struct State {
    values: Values,
    own_words: Vec<Option<String>>,
    phase: Phase,
    beats: Vec<Beat>,
    joined_at: Option<Time>,
    last_snapshot: Option<Time>,
    has_had_reply: bool,
    has_heard: bool,
}

impl Client {
    pub(crate) fn new(script: Arc<Script>, info: &BotInfo) -> Self {
        let state = State {
            values: Values::new(&script, info),
            own_words: Vec::new(),
            phase: Phase::Joining(0, 0),
            beats: Vec::new(),
            joined_at: None,
            last_snapshot: None,
            has_had_reply: false,
            has_heard: false,
        };
        Self { script, state }
    }
}

impl Bot for Client {
    fn login(&mut self, target: &str) -> Option<HttpRequest> {
        let login = self.script.login.as_ref()?;
        login.request(target, &mut self.state.values)
    }

    fn on_login(&mut self, response: &HttpResponse) -> Result<(), String> {
        let login = self.script.login.as_ref();
        login.map_or(Ok(()), |login| login.read(response, &mut self.state.values))
    }

    fn on_connect(&mut self, handshake: &mut Handshake) {
        self.script.door.fill(handshake, &mut self.state.values);
    }

    fn secrets(&self) -> Vec<String> {
        self.state.values.private_texts()
    }

    fn on_open(&mut self, cx: &mut Context<'_>) {
        self.state.refresh_own_words(&self.script);
        self.state.join_from(0, &self.script, cx);
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let Self { script, state } = self;
        state.has_heard = true;
        FOUND.with_borrow_mut(|found| {
            match (script.selector).read(message, script.encoding, &state.own_words, found) {
                Some(reading) => state.receive(reading, script, cx),
                None => cx.count(UNREADABLE, 1),
            }
        });
        state.leave_if_settled(script, cx);
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        let Self { script, state } = self;
        for (index, stream) in script.streams.iter().enumerate() {
            let Beat { next, ledger, .. } = &mut state.beats[index];
            if let Some(reply) = &stream.reply {
                ledger.expire(reply, cx);
            }
            if *next <= cx.due() && state.phase == Phase::Playing {
                state.send_beat(index, script, cx);
            }
        }
        state.plan_wake(script, cx);
        state.leave_if_settled(script, cx);
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.state.phase = Phase::Stopping;
        self.state.plan_wake(&self.script, cx);
        self.state.leave_if_settled(&self.script, cx);
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        let Self { script, state } = self;
        for (beat, stream) in state.beats.iter_mut().zip(&script.streams) {
            if let Some(reply) = &stream.reply {
                beat.ledger.close(reply, cx);
            }
        }
        if ending == Ending::Finished
            && let Some(why) = state.complaint(script, cx.now() - cx.link_allowance())
        {
            cx.ignored(why);
        }
    }
}

impl State {
    /// Sends a message under the next seq, which it returns.
    fn send(&mut self, message: &Outgoing, is_input: bool, cx: &mut Context<'_>) -> Option<u64> {
        self.values.seq += 1;
        let sent = OUTGOING.with_borrow_mut(|(text, bytes)| {
            self.values.fill(&message.template, cx.due(), text)?;
            let message = match message.encoding {
                Encoding::Json => Message::Text(text),
                Encoding::Msgpack => Message::Binary(pack(text, bytes)?),
            };
            match is_input {
                true => cx.send_input(message),
                false => cx.send(message),
            }
            Some(self.values.seq)
        });
        if sent.is_none() {
            self.values.seq -= 1;
            cx.count(SKIPPED, 1);
        }
        sent
    }

    /// Takes the steps of joining from `first` on, as far as one that must wait.
    fn join_from(&mut self, first: usize, script: &Script, cx: &mut Context<'_>) {
        for (index, step) in script.join.iter().enumerate().skip(first) {
            let seq = (step.message.as_ref()).and_then(|message| self.send(message, false, cx));
            if step.answer.is_some() {
                self.phase = Phase::Joining(index, seq.unwrap_or(0));
                return;
            }
        }
        cx.joined();
        (self.phase, self.joined_at) = (Phase::Playing, Some(cx.due()));
        for stream in &script.streams {
            // Bots that join together must not send together.
            let first = cx.due() + micros(self.values.rng.f64() * stream.period_us);
            self.beats.push(Beat {
                first,
                count: 0,
                next: first,
                ledger: Ledger::default(),
            });
        }
        self.plan_wake(script, cx);
    }

    fn send_beat(&mut self, index: usize, script: &Script, cx: &mut Context<'_>) {
        let stream = &script.streams[index];
        let seq = self.send(&stream.message, true, cx);
        let beat = &mut self.beats[index];
        if let (Some(seq), Some(reply)) = (seq, &stream.reply) {
            beat.ledger.add(seq, beat.next, reply, cx);
        }
        beat.count += 1;
        beat.next = beat.first + micros(beat.count as f64 * stream.period_us);
    }

    fn plan_wake(&self, script: &Script, cx: &mut Context<'_>) {
        let beats = self.beats.iter().zip(&script.streams);
        let times = beats.flat_map(|(beat, stream)| {
            let timeout = (stream.reply.as_ref()).and_then(|reply| beat.ledger.next_timeout(reply));
            [timeout, (self.phase == Phase::Playing).then_some(beat.next)]
        });
        if let Some(time) = times.flatten().min() {
            cx.wake_at(time);
        }
    }

    fn receive(&mut self, reading: Reading<'_>, script: &Script, cx: &mut Context<'_>) {
        for push in &script.pushes {
            if push.condition.holds(reading.found, &self.own_words) {
                cx.count(&push.counter, 1);
                if let Some(failure) = &push.failure {
                    return cx.fail(&push.name, failure);
                }
                self.capture(&push.captures, reading, script);
                if let Some(response) = &push.response {
                    self.send(response, false, cx);
                }
            }
        }
        if (script.snapshot.as_ref()).is_some_and(|it| it.holds(reading.found, &self.own_words)) {
            cx.count(SNAPSHOTS, 1);
            if let Some(last) = self.last_snapshot.replace(cx.now()) {
                cx.record(SNAPSHOT_GAP, cx.now() - last);
            }
        }
        match self.phase {
            Phase::Joining(step, seq) => self.match_join(step, seq, reading, script, cx),
            _ => self.match_replies(reading, script, cx),
        }
    }

    fn match_join(
        &mut self,
        step: usize,
        seq: u64,
        reading: Reading<'_>,
        script: &Script,
        cx: &mut Context<'_>,
    ) {
        let Some(answer) = &script.join[step].answer else {
            return;
        };
        let echo = answer.echo(reading.found, &self.own_words);
        if echo != Some(Echo::Oldest) && echo != Some(Echo::Seq(seq)) {
            return;
        }
        match self.capture(&answer.captures, reading, script) {
            Some(Capture { pointer, .. }) => {
                let step = step + 1;
                let detail = format!("the answer to join step {step} has nothing at {pointer}");
                cx.fail(JOIN_ANSWER, &detail);
            }
            None => self.join_from(step + 1, script, cx),
        }
    }

    fn match_replies(&mut self, reading: Reading<'_>, script: &Script, cx: &mut Context<'_>) {
        for (index, stream) in script.streams.iter().enumerate() {
            if let Some(reply) = &stream.reply
                && let Some(echo) = reply.answer.echo(reading.found, &self.own_words)
                && self.beats[index].ledger.settle(echo, reply, cx)
            {
                self.has_had_reply = true;
                self.capture(&reply.answer.captures, reading, script);
            }
        }
    }

    /// Keeps what the message has, and returns a capture that it has nothing for.
    fn capture<'a>(
        &mut self,
        captures: &'a [Capture],
        reading: Reading<'_>,
        script: &Script,
    ) -> Option<&'a Capture> {
        let mut missing = None;
        for capture in captures {
            match (script.selector).capture(capture.slot, reading, &self.own_words) {
                Some(value) => self.values.captured[capture.index] = Some(value),
                None => missing = Some(capture),
            }
        }
        if !captures.is_empty() {
            self.refresh_own_words(script);
        }
        missing
    }

    fn refresh_own_words(&mut self, script: &Script) {
        let words = script.own_words.iter().map(|word| self.values.text(word));
        self.own_words = words.collect();
    }

    fn leave_if_settled(&mut self, script: &Script, cx: &mut Context<'_>) {
        let is_settled = |beat: &Beat| beat.ledger.in_flight() == 0;
        if self.phase == Phase::Stopping && self.beats.iter().all(is_settled) {
            self.phase = Phase::Done;
            if let Some(message) = &script.leave {
                self.send(message, false, cx);
            }
            cx.close();
        }
    }

    /// Why the server has ignored this bot, if it has. Other traffic hides that from the engine.
    fn complaint(&self, script: &Script, now: Time) -> Option<String> {
        let is_long_ago = |since: Option<Time>| since.is_some_and(|since| now - since >= PATIENCE);
        let mut beats = self.beats.iter().zip(&script.streams);
        let unanswered = beats.find(|(beat, _)| is_long_ago(beat.ledger.waiting_since()));
        let awaited = match unanswered {
            Some((_, stream)) if !self.has_had_reply => format!("a reply to `{}`", stream.name),
            _ if !is_long_ago(self.joined_at) || self.last_snapshot.is_some() => return None,
            _ => script.snapshot.as_ref().map(|_| "a snapshot".into())?,
        };
        Some(match self.has_heard {
            true => format!("none of its messages was {awaited}; --dry-run shows them"),
            false => format!("it sent nothing at all, where a bot waited for {awaited}"),
        })
    }
}

fn micros(count: f64) -> Duration {
    Duration::from_micros(count as u64)
}

fn pack<'a>(json: &str, bytes: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    bytes.clear();
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_transcode::transcode(&mut reader, &mut rmp_serde::Serializer::new(&mut *bytes)).ok()?;
    Some(bytes)
}

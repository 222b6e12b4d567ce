//! One bot: it joins step by step, then sends on schedule and matches what comes back.

mod datagrams;
mod leaving;
mod receiving;
mod shooting;

use std::sync::Arc;
use std::time::Duration;

use lagswarm_bots::driver::{
    Bot, BotInfo, Context, Ending, Handshake, HttpRequest, HttpResponse, Message, MessageFate, Time,
};

use crate::compiled::CompiledConfig;
use crate::diagnosis::{MessageProblems, UnmatchedSample};
use crate::framing::FrameReader;
use crate::sample::sample;
use crate::schedule::SendSchedule;
use crate::select::BotPaths;
use crate::sender::{MessageSender, RequestKey, SendPurpose};
use crate::shooter::{MappedSession, ShooterMapping};
use crate::snapshots::SnapshotTracker;
use crate::values::FieldValues;
use JsonBotPhase::{Connecting, Joining, Playing, Stopping};

/// A leaving bot wakes this often, so that it knows for how long the swarm was really listening.
const DRAIN_POLL: Duration = Duration::from_millis(100);
/// A wake that is later than this shows a stall of the swarm.
const STALL: Duration = Duration::from_millis(50);

/// A bot of the JSON driver.
pub struct JsonBot {
    config: Arc<CompiledConfig>,
    reader: FrameReader,
    state: JsonBotState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum JsonBotPhase {
    /// The framing's own handshake is under way.
    Connecting,
    /// Holds the index of the join step whose reply the bot waits for.
    Joining(usize),
    Playing,
    Stopping,
    Done,
}

struct JsonBotState {
    sender: MessageSender,
    paths: BotPaths,
    phase: JsonBotPhase,
    /// The message of the current join step.
    join_request: Option<RequestKey>,
    /// The last seq that joining used.
    join_seq: u64,
    schedules: Vec<SendSchedule>,
    snapshots: SnapshotTracker,
    joined_at: Time,
    stopped_at: Option<Time>,
    last_wake: Time,
    unmatched: UnmatchedSample,
    problems: MessageProblems,
    shooter: Option<(Arc<ShooterMapping>, Box<MappedSession>)>,
}

impl JsonBot {
    pub(crate) fn new(
        config: Arc<CompiledConfig>,
        shooter: Option<Arc<ShooterMapping>>,
        info: &BotInfo,
    ) -> Self {
        let values = FieldValues::new(info, &config.accounts, config.area, config.captures);
        let state = JsonBotState {
            sender: MessageSender::new(values),
            paths: BotPaths::default(),
            phase: Connecting,
            join_request: None,
            join_seq: 0,
            schedules: Vec::new(),
            snapshots: SnapshotTracker::default(),
            joined_at: Time::ZERO,
            stopped_at: None,
            last_wake: Time::ZERO,
            unmatched: UnmatchedSample::default(),
            problems: MessageProblems::default(),
            shooter: shooter.map(|it| (it.clone(), Box::new(MappedSession::new(&it, info)))),
        };
        let reader = FrameReader::Whole;
        Self {
            config,
            reader,
            state,
        }
    }
}

impl Bot for JsonBot {
    fn login(&mut self, target: &str) -> Option<HttpRequest> {
        let login = self.config.login.as_ref()?;
        login.request(target, &mut self.state.sender.values)
    }

    fn on_login(&mut self, response: &HttpResponse) -> Result<(), String> {
        let login = self.config.login.as_ref();
        login.map_or(Ok(()), |login| {
            login.read(response, &mut self.state.sender.values)
        })
    }

    fn on_connect(&mut self, handshake: &mut Handshake) {
        let Self { config, state, .. } = self;
        config.handshake.fill(handshake, &mut state.sender.values);
        config.framing.complete_url(handshake);
    }

    fn secrets(&self) -> Vec<String> {
        self.state.sender.values.secrets()
    }

    fn on_open(&mut self, cx: &mut Context<'_>) {
        let Self {
            config,
            reader,
            state,
        } = self;
        state.fill_paths(config);
        let sender = &mut state.sender;
        (*reader, sender.writer) = config.framing.open(&mut sender.values);
        if let Some(opening) = sender.writer.opening() {
            sender.send_control(opening, cx);
        }
        if !config.framing.has_handshake() {
            state.join_from(0, config, cx);
        }
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let Self {
            config,
            reader,
            state,
        } = self;
        let Some(message) = config.without_header(message) else {
            return;
        };
        if state.phase == Connecting {
            (state.unmatched).note(|| sample(message, config.paths.encoding()));
        }
        state.excuse_late_shots(cx);
        match cx.fate() {
            MessageFate::Duplicate => return,
            fate if config.has_datagrams => {
                reader.read_datagram(message, |it| state.receive(it, fate, config, cx));
            }
            fate => reader.read(message, |it| state.receive(it, fate, config, cx)),
        }
        if state.phase == Stopping {
            state.note_wake(cx);
            state.leave_if_drained(config, cx);
        }
    }

    fn on_dropped(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let Self {
            config,
            reader,
            state,
        } = self;
        if let Some(message) = config.without_header(message) {
            reader.read_datagram(message, |it| state.note_dropped(it, config, cx));
        }
    }

    fn on_discarded(&mut self, seq: u64, cx: &mut Context<'_>) {
        for (schedule, send) in self.state.schedules.iter_mut().zip(&self.config.sends) {
            if let Some(rule) = &send.reply {
                schedule.requests.withdraw(seq, rule, cx);
            }
        }
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        let Self { config, state, .. } = self;
        if let Joining(step) = state.phase
            && config.has_datagrams
        {
            state.sender.resend(cx);
            return state.plan_resend(step, config, cx);
        }
        state.note_wake(cx);
        state.excuse_late_shots(cx);
        for (index, (schedule, send)) in state.schedules.iter_mut().zip(&config.sends).enumerate() {
            if let Some(reply) = &send.reply {
                schedule.requests.expire(reply, cx);
            }
            if schedule.next <= cx.due() && state.phase == Playing {
                match &mut state.shooter {
                    Some((mapping, shooter)) if mapping.send == index => {
                        shooter.shoot(mapping, (schedule, send), &mut state.sender, cx);
                    }
                    _ => _ = schedule.send(send, &mut state.sender, cx),
                }
            }
        }
        state.sender.keep_alive(cx);
        state.plan_wake(config, cx);
        state.leave_if_drained(config, cx);
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.state.note_wake(cx);
        (self.state.phase, self.state.stopped_at) = (Stopping, Some(cx.due()));
        self.state.plan_wake(&self.config, cx);
        self.state.leave_if_drained(&self.config, cx);
    }

    fn on_leave(&mut self, cx: &mut Context<'_>) {
        // Nothing else tells a UDP server that the bot has gone, even if answers are still due.
        if self.config.has_datagrams {
            self.state.say_goodbye(&self.config, cx);
        }
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        self.state.settle(ending, &self.config, cx);
    }
}

impl JsonBotState {
    /// Call it before the first message, and after each capture.
    fn fill_paths(&mut self, config: &CompiledConfig) {
        config.paths.fill(&mut self.sender.values, &mut self.paths);
        if let Some((mapping, shooter)) = &mut self.shooter {
            shooter.fill(mapping, &mut self.sender.values);
        }
    }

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

    /// Takes the steps of joining from `first` on, until one has to wait for a reply.
    fn join_from(&mut self, first: usize, config: &CompiledConfig, cx: &mut Context<'_>) {
        self.unmatched = UnmatchedSample::default();
        self.sender.unconfirmed = Vec::new();
        let purpose = match config.has_datagrams {
            true => SendPurpose::Repeatable,
            false => SendPurpose::Other,
        };
        for (index, step) in config.join.iter().enumerate().skip(first) {
            let message = step.message.as_ref();
            self.join_request = message.and_then(|it| self.sender.send(it, purpose, cx));
            self.join_seq = self.sender.values.seq;
            if step.matcher.is_some() {
                self.phase = Joining(index);
                return self.plan_resend(index, config, cx);
            }
        }
        cx.joined();
        (self.phase, self.joined_at) = (Playing, cx.due());
        for send in &config.sends {
            // Bots that join together must not send together.
            let phase = self.sender.values.rng.f64();
            self.schedules
                .push(SendSchedule::new(send, cx.due(), phase));
        }
        self.plan_wake(config, cx);
    }

    fn plan_wake(&self, config: &CompiledConfig, cx: &mut Context<'_>) {
        let schedules = self.schedules.iter().zip(&config.sends);
        let times = schedules.flat_map(|(schedule, send)| {
            let timeout = (send.reply.as_ref()).and_then(|it| schedule.requests.next_timeout(it));
            [timeout, (self.phase == Playing).then_some(schedule.next)]
        });
        let other = match self.phase {
            Stopping => Some(cx.now() + DRAIN_POLL),
            _ => self.sender.next_keep_alive(),
        };
        if let Some(time) = times.flatten().chain(other).min() {
            cx.wake_at(time);
        }
    }
}

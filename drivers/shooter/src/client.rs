//! One connection of a shooter: joining, the send schedule, pings, and leaving.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use lagswarm_base::time::{FixedRateSchedule, Time};
use lagswarm_bots::driver::{Bot, BotInfo, Context, Ending, Message, Prefetch};
use lagswarm_metrics::{DisconnectReason, names};
use lagswarm_shared::codec::{self, DecodeError, DecodedMessage};
use lagswarm_shared::protocol::{
    ClientMessage, Join, MAX_INTERPOLATION_MS, Notice, ServerMessage, VERSION, Welcome,
};

use crate::ai::BotAi;
use crate::audit::HitAuditor;
use crate::client_game::ClientGame;
use crate::clock::{BURST, ServerClock};
use crate::counters;
use crate::input_schedule::InputSchedule;
use crate::settings::{Behaviour, ShooterSettings};
use crate::silence::{PATIENCE, WAKE_EVERY};

/// A bot gives up on a server that leaves this many inputs, pings or shots unanswered.
pub(crate) const MAX_UNANSWERED: usize = 4096;

thread_local! {
    /// One buffer for all of a worker's bots stays in the cache.
    static ENCODED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// One reference bot.
#[derive(Debug)]
pub struct Shooter {
    settings: Arc<ShooterSettings>,
    info: BotInfo,
    behaviour: Behaviour,
    join: Join,
    session: Option<ShooterSession>,
    stopping: bool,
}

#[derive(Debug)]
struct ShooterSession {
    game: ClientGame,
    clock: ServerClock,
    sends: InputSchedule,
    /// The number of the next input.
    sequence: u32,
    pings: VecDeque<Time>,
    /// When snapshots should come, and how many of those have been counted.
    promised: FixedRateSchedule,
    snapshots_expected: u64,
    /// The snapshots that have come, and are not counted yet.
    snapshots_received: u64,
}

impl Shooter {
    pub(crate) fn new(settings: &Arc<ShooterSettings>, info: &BotInfo) -> Self {
        let (behaviour, weapon) = settings.role(info.id);
        let delay_ms = match behaviour {
            Behaviour::WorstCase => u128::MAX,
            _ => settings.interpolation.as_millis(),
        };
        let interpolation_ms = delay_ms.min(MAX_INTERPOLATION_MS.into()) as u16;
        Self {
            settings: Arc::clone(settings),
            info: info.clone(),
            behaviour,
            join: Join {
                version: VERSION,
                interpolation_ms,
                weapon,
            },
            session: None,
            stopping: false,
        }
    }

    fn begin(&mut self, welcome: Welcome, cx: &mut Context<'_>) {
        let input_rate = self.settings.input_rate.clamp(5, welcome.rules.tick_rate);
        // Each bot has its own phase, which spreads the swarm's sends evenly.
        let phase = Duration::from_micros(self.info.seed % (1_000_000 / u64::from(input_rate)));
        let mut sends = InputSchedule::new(cx.due() + phase, input_rate, welcome.rules.tick_rate);
        let first_send = sends.plan(None);
        let promised = FixedRateSchedule::new(cx.due(), welcome.rules.snapshot_rate);
        let aim_error = self.settings.aim_error_degrees;
        let ai = BotAi::new(self.behaviour, self.info.seed, aim_error, input_rate);
        let delay = Duration::from_millis(self.join.interpolation_ms.into());
        let settings = Arc::clone(&self.settings);
        let audit = HitAuditor::new(&self.info, &welcome, delay);
        self.session = Some(ShooterSession {
            game: ClientGame::new(welcome, settings, ai, audit, delay, cx.link_allowance()),
            clock: ServerClock::default(),
            sends,
            sequence: 1,
            pings: VecDeque::new(),
            promised,
            snapshots_expected: 0,
            snapshots_received: 0,
        });
        cx.joined();
        if !self.stopping {
            cx.wake_at(first_send);
        }
    }

    fn handle(
        &mut self,
        DecodedMessage { message, world }: DecodedMessage<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), &'static str> {
        match (message, world, &mut self.session) {
            (ServerMessage::Welcome(welcome), _, None) => self.begin(*welcome, cx),
            (ServerMessage::Snapshot(own), Some((world, players)), Some(session)) => {
                session.game.handle_snapshot(&own, &world, players, cx)?;
                session.snapshots_received += 1;
                for notice in own.notices.iter() {
                    if let Notice::Verdict(verdict) = notice
                        && let Some(inspect) =
                            session.game.weapons.audit.handle_verdict(verdict, cx)
                    {
                        send(&ClientMessage::Inspect(inspect), cx);
                    }
                }
            }
            (
                ServerMessage::Pong {
                    client_time,
                    server_time,
                },
                _,
                Some(session),
            ) => {
                if session.pings.pop_front() != Some(client_time) {
                    return Err("a pong does not answer the oldest ping");
                }
                cx.record(names::RTT, cx.now() - client_time);
                session.game.silence.handle_answer(client_time, cx.now());
                session
                    .clock
                    .handle_pong(client_time, server_time, cx.now());
                self.record_clock_error(cx);
            }
            (ServerMessage::Inspection(inspection), _, Some(session)) => {
                session
                    .game
                    .weapons
                    .audit
                    .handle_inspection(&inspection, cx);
            }
            _ => return Err("the welcome must come first, and once"),
        }
        Ok(())
    }

    fn record_clock_error(&self, cx: &mut Context<'_>) {
        if self.settings.server_shares_clock
            && let Some(session) = &self.session
            && let Some((synced, _)) = session.clock.read(cx.now())
            && let Ok(epoch) = self.info.epoch.duration_since(UNIX_EPOCH)
        {
            let actual = cx.now() + epoch;
            cx.record(names::CLOCK_ERROR, (synced - actual).max(actual - synced));
        }
    }

    fn close_if_done(&mut self, cx: &mut Context<'_>) {
        if self.stopping
            && let Some(session) = self.session.as_mut().filter(|session| session.is_idle())
        {
            session.count_snapshots(cx);
            cx.close();
        }
    }
}

impl ShooterSession {
    fn is_idle(&self) -> bool {
        self.unanswered() == 0 && self.game.weapons.audit.is_idle()
    }

    fn unanswered(&self) -> usize {
        let inputs = self.game.prediction.unacknowledged().len();
        inputs
            .max(self.pings.len())
            .max(self.game.weapons.audit.shots.unanswered())
    }

    /// Both counters move together, and not for each message, so any interval can compare them.
    fn count_snapshots(&mut self, cx: &mut Context<'_>) {
        let expected = self
            .promised
            .index_at(cx.due())
            .max(self.snapshots_expected);
        let earlier = std::mem::replace(&mut self.snapshots_expected, expected);
        cx.count(names::SNAPSHOTS_EXPECTED, expected - earlier);
        let received = std::mem::take(&mut self.snapshots_received);
        cx.count(names::SNAPSHOTS_RECEIVED, received);
    }

    /// Counts what never came back.
    fn count_unanswered(&mut self, ending: Ending, cx: &mut Context<'_>) {
        let (audit, silence) = (&mut self.game.weapons.audit, &self.game.silence);
        audit.flush_samples(cx);
        let overdue_shot = (audit.shots).close_with(ending, |due| silence.is_overdue(due), cx);
        let (game, now) = (&self.game, cx.now());
        let inputs: Vec<_> = game.prediction.unacknowledged().collect();
        cx.count(names::INPUTS_UNANSWERED, inputs.len() as u64);
        let gap = game.last_heard().map(|heard| silence.waited(heard));
        if let Some(gap) = gap.filter(|&gap| gap > PATIENCE) {
            cx.record(names::SNAPSHOT_GAP, gap);
        }
        let mut ignored = Vec::new();
        for (what, metric, mut dues) in [
            ("an input", names::INPUT_LATENCY, inputs),
            ("a ping", names::RTT, self.pings.iter().copied().collect()),
        ] {
            let Some(&oldest) = dues.first().filter(|&&due| silence.is_overdue(due)) else {
                continue;
            };
            if ending == Ending::Lost {
                // The answers might still have come, so each wait so far is a lower bound.
                dues.iter().for_each(|&due| cx.record(metric, now - due));
                continue;
            }
            dues.retain(|&due| silence.is_overdue(due));
            cx.unanswered(metric, dues.len() as u64);
            if silence.is_ignored(oldest, game.last_heard(), now) {
                ignored.push(what);
            }
        }
        let shot = overdue_shot.filter(|&due| silence.is_ignored(due, game.last_heard(), now));
        ignored.extend(shot.filter(|_| ending != Ending::Lost).map(|_| "a shot"));
        if !ignored.is_empty() {
            let what = ignored.join(" or ");
            cx.ignored(format!(
                "the server went on sending, but never answered {what}"
            ));
        }
    }
}

impl Bot for Shooter {
    fn on_open(&mut self, cx: &mut Context<'_>) {
        send(&ClientMessage::Join(self.join), cx);
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let decoded = match message {
            Message::Binary(bytes) => codec::decode_server(bytes),
            _ => Err(DecodeError::Malformed),
        };
        match decoded.map(|message| self.handle(message, cx)) {
            Ok(Ok(())) => self.close_if_done(cx),
            Ok(Err(problem)) => cx.fail(DisconnectReason::Malformed.as_ref(), problem),
            Err(error) => {
                let detail = error.to_string();
                cx.fail(DisconnectReason::from(error).as_ref(), &detail);
            }
        }
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        let Some(session) = &mut self.session else {
            return;
        };
        session.game.silence.handle_wake(cx.due(), cx.now());
        if self.stopping {
            session.count_snapshots(cx);
            return cx.wake_at(cx.now() + WAKE_EVERY);
        }
        if session.unanswered() >= MAX_UNANSWERED {
            return cx.fail(
                counters::UNANSWERED,
                "the server left 4,096 inputs, pings or shots unanswered",
            );
        }
        let (commands, has_ping) = session.sends.take(self.settings.ping_rate);
        if has_ping {
            session.count_snapshots(cx);
        }
        if has_ping || session.sequence as usize <= BURST {
            session.pings.push_back(cx.due());
            send(&ClientMessage::Ping(cx.due()), cx);
        }
        let (sequence, clock) = (session.sequence, session.clock.read(cx.due()));
        let input = session.game.next_input(sequence, commands, clock, cx);
        send(&ClientMessage::Input(input), cx);
        session.sequence += 1;
        let limit = session.game.command_limit(session.sends.period());
        cx.wake_at(session.sends.plan(limit));
    }

    #[inline]
    fn prefetch(&self, ahead: Prefetch) {
        if let Some(session) = &self.session {
            crate::prefetch::next_call(&session.game, ahead);
        }
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.stopping = true;
        self.close_if_done(cx);
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        if let Some(mut session) = self.session.take() {
            // A bot that leaves has counted them already, and hears nothing while it closes.
            if !self.stopping {
                session.count_snapshots(cx);
            }
            session.count_unanswered(ending, cx);
        }
    }
}

fn send(message: &ClientMessage, cx: &mut Context<'_>) {
    ENCODED.with_borrow_mut(|buffer| {
        let encoded = Message::Binary(codec::encode(message, buffer));
        match message {
            ClientMessage::Input(_) => cx.send_input(encoded),
            _ => cx.send(encoded),
        }
    });
}

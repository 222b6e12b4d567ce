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
use crate::counters::{self, count_shot};
use crate::settings::{Behaviour, ShooterSettings};

/// A bot gives up on a server that leaves this many inputs, pings or shots unanswered.
pub(crate) const MAX_UNANSWERED: usize = 4096;
/// At the end, an input that is unanswered for this long beyond a round trip counts as stalled.
const STALL: Duration = Duration::from_secs(1);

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
    sends: FixedRateSchedule,
    input_rate: u32,
    /// The number of the next input, which is also its index in the send schedule.
    sequence: u32,
    pings: VecDeque<Time>,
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
        let sends = FixedRateSchedule::new(cx.due() + phase, input_rate);
        let aim_error = self.settings.aim_error_degrees;
        let ai = BotAi::new(self.behaviour, self.info.seed, aim_error, input_rate);
        let delay = Duration::from_millis(self.join.interpolation_ms.into());
        let (settings, audit) = (Arc::clone(&self.settings), HitAuditor::new(&self.info));
        self.session = Some(ShooterSession {
            game: ClientGame::new(welcome, settings, ai, audit, delay),
            clock: ServerClock::default(),
            sends,
            input_rate,
            sequence: 1,
            pings: VecDeque::new(),
        });
        cx.joined();
        if !self.stopping {
            cx.wake_at(sends.time_of(1));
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

    fn close_if_done(&self, cx: &mut Context<'_>) {
        if self.stopping && self.session.as_ref().is_some_and(ShooterSession::is_idle) {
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
            .max(self.game.weapons.audit.open.len())
    }

    /// How many events of the given rate are due with the next input.
    fn events_due(&self, per_second: u32) -> usize {
        let by = |sequence: u32| {
            u64::from(sequence) * u64::from(per_second) / u64::from(self.input_rate)
        };
        (by(self.sequence) - by(self.sequence - 1)) as usize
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
        let Some(session) = self.session.as_mut().filter(|_| !self.stopping) else {
            return;
        };
        if session.unanswered() >= MAX_UNANSWERED {
            return cx.fail(
                counters::UNANSWERED,
                "the server left 4,096 inputs, pings or shots unanswered",
            );
        }
        if session.sequence as usize <= BURST || session.events_due(self.settings.ping_rate) > 0 {
            session.pings.push_back(cx.due());
            send(&ClientMessage::Ping(cx.due()), cx);
        }
        let commands = session.events_due(session.game.level.rules.tick_rate);
        let (sequence, clock) = (session.sequence, session.clock.read(cx.due()));
        let input = session.game.next_input(sequence, commands, clock, cx);
        send(&ClientMessage::Input(input), cx);
        session.sequence += 1;
        cx.wake_at(session.sends.time_of(session.sequence.into()));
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
        let Some(session) = self.session.take() else {
            return;
        };
        let game = &session.game;
        let shots = || game.weapons.audit.open.iter();
        let counter = if ending == Ending::Lost {
            names::SHOTS_LOST
        } else {
            names::SHOTS_IN_FLIGHT
        };
        let unanswered = shots().map(|shot| shot.weapon);
        for weapon in unanswered.chain(game.weapons.projectiles.weapons()) {
            count_shot(counter, weapon, cx);
        }
        let inputs = || game.prediction.unacknowledged();
        cx.count(names::INPUTS_UNANSWERED, inputs().len() as u64);

        // A stall that outlasts the run must still show: record each wait so far, a lower bound.
        let now = cx.now();
        let round_trip = session.clock.read(now).unwrap_or_default().1;
        let is_stalled = (inputs().next()).is_some_and(|oldest| now - oldest > round_trip + STALL);
        if is_stalled {
            inputs().for_each(|due| cx.record(names::INPUT_LATENCY, now - due));
            let silence = game.last_heard().map(|heard| now - heard);
            if let Some(gap) = silence.filter(|&gap| gap > STALL) {
                cx.record(names::SNAPSHOT_GAP, gap);
            }
        }
        let triggers = shots().map(|shot| shot.since).collect();
        for (what, metric, dues) in [
            ("ping", names::RTT, session.pings),
            ("shot", names::SHOT_LATENCY, triggers),
        ] {
            // The network keeps messages in order, so only the server can have skipped these.
            let is_passed_over = dues.iter().any(|&due| game.last_acknowledged - due > STALL);
            if is_stalled || is_passed_over {
                dues.iter().for_each(|&due| cx.record(metric, now - due));
            }
            if is_passed_over && ending == Ending::Finished {
                cx.ignored(format!(
                    "the server took later inputs, but never answered a {what}"
                ));
            }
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

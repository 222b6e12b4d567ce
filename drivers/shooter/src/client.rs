//! One connection of a shooter: joining, the send schedule, pings, and leaving.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use lagswarm_bots::driver::{Bot, BotInfo, Context, Ending, Hop, Message, Prefetch};
use lagswarm_metrics::{DisconnectReason, names};
use lagswarm_shared::codec::{self, DecodeError, DecodedMessage};
use lagswarm_shared::protocol::{
    ClientMessage, Join, MAX_INTERPOLATION_MS, Notice, ServerMessage, SnapshotGap, VERSION, Welcome,
};

use crate::ai::BotAi;
use crate::audit::HitAuditor;
use crate::client_game::ClientGame;
use crate::clock::ServerClock;
use crate::connection::{GameConnection, REPEAT_EVERY};
use crate::counters;
use crate::input_schedule::InputSchedule;
use crate::pings::Pings;
use crate::settings::{Behaviour, ShooterSettings};
use crate::silence::{PATIENCE, WAKE_EVERY};
use crate::snapshot_counts::SnapshotCounts;

/// A bot gives up on a server that leaves this many inputs, pings or shots unanswered.
pub(crate) const MAX_UNANSWERED: usize = 4096;

thread_local! {
    /// One buffer for all of a worker's bots stays in the cache.
    static RECEIVED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// One reference bot.
#[derive(Debug)]
pub struct Shooter {
    settings: Arc<ShooterSettings>,
    info: BotInfo,
    behaviour: Behaviour,
    join: Join,
    connection: GameConnection,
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
    pings: Pings,
    snapshots: SnapshotCounts,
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
            connection: GameConnection::new(info),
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
        let snapshots = SnapshotCounts::new(
            cx.due(),
            welcome.rules.snapshot_rate,
            self.connection.is_lossy(),
        );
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
            pings: Pings::new(self.connection.is_lossy()),
            snapshots,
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
                if self.connection.is_lossy()
                    && let Some(older) = session.game.newest_tick()
                {
                    let (rules, newer) = (&session.game.level.rules, world.tick);
                    if newer <= older {
                        return Ok(());
                    }
                    let turns = rules.snapshot_turn(newer) - rules.snapshot_turn(older);
                    if session.snapshots.handle_step(turns, cx.due()) {
                        self.connection
                            .send(&ClientMessage::Missed(SnapshotGap { older, newer }), cx);
                    }
                } else if self.connection.is_lossy() {
                    session.snapshots.handle_first(cx.due());
                }
                session.game.handle_snapshot(&own, &world, players, cx)?;
                session.snapshots.received += 1;
                session.handle_notices(&own.notices, &mut self.connection, cx);
            }
            // It has overtaken the welcome.
            (ServerMessage::Snapshot(_), _, None) if self.connection.is_lossy() => {}
            (ServerMessage::Events { notices, events }, _, Some(session)) => {
                session.game.handle_events(&events);
                session.handle_notices(&notices, &mut self.connection, cx);
            }
            (
                ServerMessage::Pong {
                    client_time,
                    server_time,
                },
                _,
                Some(session),
            ) => {
                session.pings.handle_pong(client_time, cx.now())?;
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

    fn handle_bytes(&mut self, bytes: &[u8], cx: &mut Context<'_>) {
        match codec::decode_server(bytes).map(|message| self.handle(message, cx)) {
            Ok(Ok(())) => {}
            Ok(Err(problem)) => cx.fail(DisconnectReason::Malformed.as_ref(), problem),
            Err(error) => fail_to_decode(error, cx),
        }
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

    #[inline]
    fn note_datagram(&mut self, bytes: &[u8]) {
        if let Some(session) = self.session.as_mut().filter(|_| self.connection.is_lossy()) {
            session.game.silence.handle_datagram(bytes.len());
        }
    }

    fn close_if_done(&mut self, cx: &mut Context<'_>) {
        if self.stopping
            && let Some(session) = self.session.as_mut().filter(|session| session.is_idle())
        {
            session.snapshots.count(cx);
            cx.close();
        }
    }
}

impl ShooterSession {
    fn is_idle(&self) -> bool {
        self.unanswered() == 0 && self.game.weapons.audit.is_idle()
    }

    #[inline]
    fn handle_notices(
        &mut self,
        notices: &[Notice],
        connection: &mut GameConnection,
        cx: &mut Context<'_>,
    ) {
        for notice in notices {
            if let Notice::Verdict(verdict) = notice
                && let Some(inspect) = self.game.weapons.audit.handle_verdict(verdict, cx)
            {
                connection.send(&ClientMessage::Inspect(inspect), cx);
            }
        }
    }

    fn unanswered(&self) -> usize {
        let inputs = self.game.prediction.unacknowledged().len();
        inputs
            .max(self.pings.owed().len())
            .max(self.game.weapons.audit.shots.unanswered())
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
            ("a ping", names::RTT, self.pings.owed().collect()),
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
        self.connection.send(&ClientMessage::Join(self.join), cx);
        self.on_wake(cx);
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let Message::Binary(bytes) = message else {
            return fail_to_decode(DecodeError::Malformed, cx);
        };
        self.note_datagram(bytes);
        RECEIVED.with_borrow_mut(|buffer| {
            let messages = self.connection.receive(bytes, buffer, cx);
            if let Some(session) = &mut self.session {
                session.snapshots.missed_messages += u64::from(messages.missed);
            }
            messages.for_each(|bytes| self.handle_bytes(bytes, cx));
        });
        self.close_if_done(cx);
    }

    fn on_dropped(&mut self, message: Message<'_>, _: &mut Context<'_>) {
        self.note_datagram(message.as_bytes());
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        let Some(session) = &mut self.session else {
            if self.connection.is_lossy() {
                self.connection.flush(cx);
                cx.wake_at(cx.now() + REPEAT_EVERY);
            }
            return;
        };
        session.game.silence.handle_wake(cx.due(), cx.now());
        if self.stopping {
            session.snapshots.count(cx);
            self.connection.flush(cx);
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
            session.snapshots.count(cx);
        }
        let ping = session.pings.next(has_ping, cx.due());
        let (sequence, clock) = (session.sequence, session.clock.read(cx.due()));
        let input = session.game.next_input(sequence, commands, clock, cx);
        self.connection
            .send_input(&ClientMessage::Input(input), ping, cx);
        session.sequence += 1;
        let limit = session.game.command_limit(session.sends.period());
        cx.wake_at(session.sends.plan(limit));
    }

    #[inline]
    fn prefetch(&self, ahead: Prefetch) {
        if ahead.hop == Hop::First {
            self.connection.prefetch(ahead);
        }
        if let Some(session) = &self.session {
            crate::prefetch::next_call(&session.game, ahead);
        }
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.stopping = true;
        self.close_if_done(cx);
    }

    fn on_leave(&mut self, cx: &mut Context<'_>) {
        self.connection.say_goodbye(cx);
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        if let Some(mut session) = self.session.take() {
            // A bot that leaves has counted them already, and hears nothing while it closes.
            if !self.stopping {
                session.snapshots.count(cx);
            }
            session.count_unanswered(ending, cx);
        }
    }
}

fn fail_to_decode(error: DecodeError, cx: &mut Context<'_>) {
    let detail = error.to_string();
    cx.fail(DisconnectReason::from(error).as_ref(), &detail);
}

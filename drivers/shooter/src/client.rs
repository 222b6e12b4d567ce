//! One connection of a shooter: joining, the send schedule, pings, and leaving.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use lagswarm_base::time::{Cadence, Time};
use lagswarm_metrics::DisconnectReason;
use lagswarm_shared::codec::{self, DecodeError, FromServer};
use lagswarm_shared::protocol::{
    ClientMessage, Join, MAX_INTERPOLATION_MS, Notice, ServerMessage, VERSION, Welcome,
};

use crate::audit::Audit;
use crate::brain::Brain;
use crate::clock::{BURST, Clock};
use crate::play::Play;
use crate::settings::{Behaviour, ShooterSettings};
use crate::tally::Tally;
use lagswarm_bots::driver::{Bot, BotInfo, Context, Ending, Message, Prefetch};

/// A bot gives up on a server that leaves this many inputs, pings or shots unanswered.
pub(crate) const MAX_UNANSWERED: usize = 4096;
/// What is unanswered at the end for this long beyond a round trip was stalled, not on its way.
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
    session: Option<Session>,
    stopping: bool,
}

#[derive(Debug)]
struct Session {
    play: Play,
    clock: Clock,
    sends: Cadence,
    input_rate: u32,
    /// The number of the next input, and its beat.
    sequence: u32,
    pings: VecDeque<Time>,
}

impl Shooter {
    pub(crate) fn new(settings: &Arc<ShooterSettings>, info: &BotInfo) -> Self {
        let (behaviour, weapon) = settings.role(info.id);
        let interpolation_ms = match behaviour {
            Behaviour::WorstCase => MAX_INTERPOLATION_MS,
            _ => settings
                .interpolation
                .as_millis()
                .min(MAX_INTERPOLATION_MS.into()) as u16,
        };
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
        // A phase of its own spreads the swarm's sends evenly.
        let phase = Duration::from_micros(self.info.seed % (1_000_000 / u64::from(input_rate)));
        let sends = Cadence::new(cx.due() + phase, input_rate);
        let brain = Brain::new(
            self.behaviour,
            self.info.seed,
            self.settings.aim_error_degrees,
            input_rate,
        );
        let delay = Duration::from_millis(self.join.interpolation_ms.into());
        self.session = Some(Session {
            play: Play::new(
                welcome,
                Arc::clone(&self.settings),
                brain,
                Audit::new(&self.info),
                delay,
            ),
            clock: Clock::default(),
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
        FromServer { message, world }: FromServer<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), &'static str> {
        match (message, world, &mut self.session) {
            (ServerMessage::Welcome(welcome), _, None) => self.begin(*welcome, cx),
            (ServerMessage::Snapshot(own), Some((world, figures)), Some(session)) => {
                session.play.handle_snapshot(&own, &world, figures, cx)?;
                for notice in own.notices.iter() {
                    if let Notice::Verdict(verdict) = notice
                        && let Some(inspect) = session.play.gunner.audit.handle_verdict(verdict, cx)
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
                let sent = session
                    .pings
                    .pop_front()
                    .filter(|&sent| sent == client_time);
                let sent = sent.ok_or("a pong does not answer the oldest ping")?;
                cx.record("rtt", cx.now() - sent);
                session.clock.handle_pong(sent, server_time, cx.now());
                self.record_clock_error(cx);
            }
            (ServerMessage::Inspection(inspection), _, Some(session)) => {
                session.play.gunner.audit.handle_inspection(&inspection, cx);
            }
            _ => return Err("the welcome must come first, and once"),
        }
        Ok(())
    }

    fn record_clock_error(&self, cx: &mut Context<'_>) {
        if self.settings.server_shares_clock
            && let Some((synced, _)) = self
                .session
                .as_ref()
                .and_then(|session| session.clock.read(cx.now()))
            && let Ok(epoch) = self.info.epoch.duration_since(UNIX_EPOCH)
        {
            let truth = cx.now() + epoch;
            cx.record("clock_error", (synced - truth).max(truth - synced));
        }
    }

    fn close_if_done(&self, cx: &mut Context<'_>) {
        if self.stopping && self.session.as_ref().is_some_and(Session::is_idle) {
            cx.close();
        }
    }
}

impl Session {
    fn is_idle(&self) -> bool {
        self.unanswered() == 0 && self.play.gunner.audit.is_idle()
    }

    fn unanswered(&self) -> usize {
        let inputs = self.play.prediction.unacknowledged().len();
        inputs
            .max(self.pings.len())
            .max(self.play.gunner.audit.unanswered().len())
    }

    /// How many beats of a rate fall to the next input.
    fn beats(&self, per_second: u32) -> usize {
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
                "unanswered",
                "the server left 4,096 inputs, pings or shots unanswered",
            );
        }
        if session.sequence as usize <= BURST || session.beats(self.settings.ping_rate) > 0 {
            session.pings.push_back(cx.due());
            send(&ClientMessage::Ping(cx.due()), cx);
        }
        let (commands, clock) = (
            session.beats(session.play.level.rules.tick_rate),
            session.clock.read(cx.due()),
        );
        let input = session
            .play
            .next_input(session.sequence, commands, clock, cx);
        send(&ClientMessage::Input(input), cx);
        session.sequence += 1;
        cx.wake_at(session.sends.time_of(session.sequence.into()));
    }

    #[inline]
    fn prefetch(&self, ahead: Prefetch) {
        if let Some(session) = &self.session {
            crate::prefetch::next_call(&session.play, ahead);
        }
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.stopping = true;
        self.close_if_done(cx);
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        let Some(Session {
            play, pings, clock, ..
        }) = self.session.take()
        else {
            return;
        };
        let shots = || play.gunner.audit.unanswered();
        let fate = if ending == Ending::Lost {
            Tally::Lost
        } else {
            Tally::InFlight
        };
        for weapon in shots()
            .map(|shot| shot.weapon)
            .chain(play.gunner.projectiles.weapons())
        {
            fate.count(weapon, cx);
        }
        let inputs = || play.prediction.unacknowledged();
        cx.count("inputs_unanswered", inputs().len() as u64);

        // A stall that outlasts the run must still show: record each wait so far, a lower bound.
        let now = cx.now();
        let round_trip = clock.read(now).unwrap_or_default().1;
        let is_stalled = (inputs().next()).is_some_and(|oldest| now - oldest > round_trip + STALL);
        if is_stalled {
            inputs().for_each(|due| cx.record("input_latency", now - due));
            let silence = play.last_heard().map(|heard| now - heard);
            if let Some(gap) = silence.filter(|&gap| gap > STALL) {
                cx.record("snapshot_gap", gap);
            }
        }
        let triggers = shots().map(|shot| shot.since).collect();
        for (what, metric, dues) in [("ping", "rtt", pings), ("shot", "shot_latency", triggers)] {
            // No network does this, since it keeps messages in order.
            let is_passed_over = dues.iter().any(|&due| play.last_acknowledged - due > STALL);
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

//! One client, from its handshake to its goodbye.

use std::sync::Arc;
use std::time::Duration;

use lagswarm_bots::driver::{Bot, BotInfo, Context, Ending, Handshake, Message, Time};
use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names;

use crate::connection::{GameState, Quake3Connection, ServerEvent};
use crate::game::{CommandLog, Game};
use crate::handshake::{OUT_OF_BAND, Quake3Handshake, Quake3HandshakeStep};
use crate::pacing::{ChallengePacer, ChallengeRequest, JoinLimits};
use crate::refusal::{GAME_TYPE, PURE_SERVER, SERVER_MALFORMED, ServerRefusal, quoted};
use crate::settings::Quake3Settings;
use crate::wire::Malformed;
use crate::wire::channel::HeaderKind;
use crate::wire::command::Quake3Command;

/// A step of the handshake is sent again after this long.
const RESEND: Duration = Duration::from_secs(1);
/// The server keeps the slot of a client whose goodbye is lost for minutes.
const GOODBYES: usize = 3;
/// A bot gives up after so many packets in a row that it cannot read.
const MAX_MALFORMED: u8 = 10;
pub(crate) const MALFORMED: &str = "malformed";

enum BotPhase {
    Handshake(Quake3Handshake),
    Connected(Box<Quake3Connection>),
    /// It cannot play here, and fails once its goodbye has crossed the link.
    Refused(ServerRefusal),
}

/// One OpenArena client.
pub struct Quake3Bot {
    settings: Arc<Quake3Settings>,
    pacer: Arc<ChallengePacer>,
    info: BotInfo,
    target: String,
    phase: BotPhase,
    game: Option<Box<Game>>,
    log: CommandLog,
    has_joined: bool,
    malformed_in_a_row: u8,
}

impl Quake3Bot {
    pub(crate) fn new(
        settings: Arc<Quake3Settings>,
        pacer: Arc<ChallengePacer>,
        info: &BotInfo,
    ) -> Self {
        Self {
            phase: BotPhase::Handshake(Quake3Handshake::new(info, &settings)),
            settings,
            pacer,
            info: info.clone(),
            target: String::new(),
            game: None,
            log: CommandLog::default(),
            has_joined: false,
            malformed_in_a_row: 0,
        }
    }

    fn send_request(&self, cx: &mut Context<'_>) {
        if let BotPhase::Handshake(handshake) = &self.phase {
            cx.send(Message::Binary(&handshake.request()));
            cx.wake_at(cx.now() + RESEND);
        }
    }

    fn admit_repeat(&self, now: Time) -> Result<(), Time> {
        let request = ChallengeRequest {
            target: &self.target,
            limits: JoinLimits::of(&self.target, self.settings.has_source_addresses),
            shards: self.info.shards,
            is_repeat: true,
        };
        self.pacer.admit(request, now)
    }

    fn send_commands(&mut self, cx: &mut Context<'_>) {
        let BotPhase::Connected(connection) = &mut self.phase else {
            return;
        };
        cx.wake_at(cx.due() + Duration::from_secs(1) / self.settings.input_rate);
        let (Some(game), Some(state)) = (&mut self.game, &connection.state) else {
            // A command puts the bot in the game. Any time but 0 might be that of the last map.
            let entry = connection.state.as_ref().map(|_| Quake3Command::default());
            if let Some(packet) = connection.packet(entry.as_slice()) {
                cx.send(Message::Binary(&packet));
            }
            return;
        };
        let count = game.think(state, &mut self.log, cx);
        let commands = self.log.commands.make_contiguous();
        let commands = &commands[commands.len() - count..];
        if let Some(packet) = connection.packet(commands) {
            cx.send_input(Message::Binary(&packet));
            game.handle_sent(commands[0].time, cx);
        }
    }

    fn receive(&mut self, packet: &[u8], cx: &mut Context<'_>) {
        let BotPhase::Connected(connection) = &mut self.phase else {
            return;
        };
        let (mut events, last_sequence) = (Vec::new(), connection.sequence());
        match connection.receive(packet, &mut events) {
            Ok(()) if events.is_empty() => {}
            Ok(()) => self.malformed_in_a_row = 0,
            Err(error) => count_malformed(error, &mut self.malformed_in_a_row, cx),
        }
        let sequence = connection.sequence();
        if self.game.is_some() && sequence - last_sequence > 1 {
            cx.count(names::SNAPSHOTS_LOST, (sequence - last_sequence - 1).into());
        }
        for event in events {
            match (event, &connection.state) {
                (ServerEvent::Disconnect(text), _) => {
                    let refusal = ServerRefusal::of_disconnect(&text);
                    return cx.fail(refusal.reason, &refusal.detail);
                }
                (ServerEvent::GameState, Some(state)) => {
                    cx.note(|| describe(state, connection.header_kind()));
                    if let Some(refusal) = refusal_of(state) {
                        return self.refuse(refusal, cx);
                    }
                    self.log.commands.clear();
                    end_match(&mut self.game, &mut self.log, names::MAP_CHANGES, cx);
                }
                (ServerEvent::Restart, _) => {
                    cx.note(|| "the match restarts".into());
                    end_match(&mut self.game, &mut self.log, names::MAP_RESTARTS, cx);
                }
                (ServerEvent::Snapshot(snapshot), Some(state)) if snapshot.is_in_game => {
                    let bot = (&self.settings, &self.info);
                    let start = || Box::new(Game::new(bot, state, &snapshot, cx));
                    let game = self.game.get_or_insert_with(start);
                    game.handle_snapshot((&snapshot, sequence), state, &mut self.log, cx);
                    if !std::mem::replace(&mut self.has_joined, true) {
                        cx.joined();
                    }
                }
                _ => {}
            }
        }
        self.close_if_settled(cx);
    }

    fn refuse(&mut self, refusal: ServerRefusal, cx: &mut Context<'_>) {
        self.on_leave(cx);
        self.phase = BotPhase::Refused(refusal);
        cx.wake_at(cx.due() + cx.link_allowance().min(RESEND));
    }

    fn close_if_settled(&self, cx: &mut Context<'_>) {
        let is_settled = self.game.as_ref().is_none_or(|game| game.is_settled());
        if self.log.is_leaving && is_settled && self.log.latencies.is_idle() {
            cx.close();
        }
    }
}

fn end_match(game: &mut Option<Box<Game>>, log: &mut CommandLog, why: &str, cx: &mut Context<'_>) {
    log.latencies.forget_commands();
    if let Some(game) = game.take() {
        cx.count(why, 1);
        game.end(cx);
    }
}

fn count_malformed(error: Malformed, in_a_row: &mut u8, cx: &mut Context<'_>) {
    let why = format!("a packet from the server cannot be read: {error}");
    cx.count(&member(names::DATAGRAMS_DISCARDED, MALFORMED), 1);
    cx.note(|| why.clone());
    *in_a_row = in_a_row.saturating_add(1);
    if *in_a_row >= MAX_MALFORMED {
        cx.fail(SERVER_MALFORMED, &why);
    }
}

fn refusal_of(state: &GameState) -> Option<ServerRefusal> {
    let is_set = |name| state.variable(name).filter(|&value| value != "0");
    if is_set("sv_pure").is_some() {
        let detail = "a pure server admits only the game's own client; start yours with \
                      `+set sv_pure 0`";
        return Some(ServerRefusal::new(PURE_SERVER, detail));
    }
    let kind = quoted(is_set("g_gametype")?);
    let detail = format!("`g_gametype` is {kind}, and bots play only 0, free for all");
    Some(ServerRefusal::new(GAME_TYPE, detail))
}

fn describe(state: &GameState, header: Option<HeaderKind>) -> String {
    let header = match header {
        Some(HeaderKind::Legacy) => "legacy",
        _ => "modern",
    };
    let mut text = format!(
        "game state, under the {header} header: client {}",
        state.client
    );
    for name in ["mapname", "sv_fps", "g_delagHitscan", "g_instantgib"] {
        text.extend((state.variable(name)).map(|value| format!(", {name} {}", quoted(value))));
    }
    text
}

impl Bot for Quake3Bot {
    fn on_connect(&mut self, handshake: &mut Handshake) {
        self.target.clone_from(&handshake.url);
    }

    fn on_open(&mut self, cx: &mut Context<'_>) {
        self.send_request(cx);
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let datagram = message.as_bytes();
        let BotPhase::Handshake(handshake) = &mut self.phase else {
            if !datagram.starts_with(OUT_OF_BAND) {
                self.receive(datagram, cx);
            }
            return;
        };
        match handshake.receive(datagram) {
            Ok(Quake3HandshakeStep::Wait) => {}
            Ok(Quake3HandshakeStep::Send) => self.send_request(cx),
            Ok(Quake3HandshakeStep::Connected(channel)) => {
                self.phase = BotPhase::Connected(Box::new(Quake3Connection::new(channel)));
                cx.wake_at(cx.due());
            }
            Err(refusal) => cx.fail(refusal.reason, &refusal.detail),
        }
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        match &self.phase {
            BotPhase::Handshake(handshake) if handshake.has_challenge() => self.send_request(cx),
            BotPhase::Handshake(_) => match self.admit_repeat(cx.now()) {
                Ok(()) => self.send_request(cx),
                Err(later) => cx.wake_at(later),
            },
            BotPhase::Connected(_) => self.send_commands(cx),
            BotPhase::Refused(refusal) => cx.fail(refusal.reason, &refusal.detail),
        }
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.log.is_leaving = true;
        self.close_if_settled(cx);
    }

    fn on_leave(&mut self, cx: &mut Context<'_>) {
        if let BotPhase::Connected(connection) = &mut self.phase {
            for packet in std::iter::from_fn(|| connection.goodbye()).take(GOODBYES) {
                cx.send(Message::Binary(&packet));
            }
        }
    }

    fn secrets(&self) -> Vec<String> {
        self.settings.password.iter().cloned().collect()
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        if let Some(game) = &mut self.game {
            game.close(ending, &self.log, cx);
        }
        self.log.latencies.close(ending, cx);
    }
}

//! A driver for the Colyseus 0.16 room in server.js. It uses only lagswarm's public API.

mod state;

use std::collections::VecDeque;
use std::process::ExitCode;
use std::time::Duration;

use lagswarm::{
    Bot, BotInfo, Context, Driver, Ending, Handshake, HttpRequest, HttpResponse, Message, Time,
};
use serde::Deserialize;
use serde_json::{Value, json};
use state::{Reader, State};

// The first byte of every message.
const JOIN_ROOM: u8 = 10;
const ERROR: u8 = 11;
const ROOM_DATA: u8 = 13;
const ROOM_STATE: u8 = 14;
const ROOM_STATE_PATCH: u8 = 15;

const INPUT_PERIOD: Duration = Duration::from_millis(100);
const INPUTS_PER_SECOND: u32 = 10;
/// A room that leaves this many messages unanswered has stopped working.
const MAX_UNANSWERED: usize = 600;
/// An answer is overdue after this long, on top of what the bot's emulated network may take.
const OVERDUE: Duration = Duration::from_millis(1500);

fn main() -> ExitCode {
    let key = std::env::var("ARENA_KEY").ok();
    lagswarm::main_with(Colyseus { key })
}

struct Colyseus {
    key: Option<String>,
}

impl Driver for Colyseus {
    type Bot = Player;

    fn bot(&self, info: &BotInfo) -> Player {
        Player {
            key: self.key.clone(),
            seed: info.seed,
            ..Player::default()
        }
    }

    // The first three are built in, so the report draws them. The last is this driver's own.
    fn metrics(&self) -> Vec<String> {
        let names = ["rtt", "input_latency", "snapshot_gap", "chat"];
        names.map(String::from).into()
    }

    fn counters(&self) -> Vec<String> {
        let names = [
            "patches",
            "patch_bytes",
            "inputs_unanswered",
            "unanswered.input_latency",
            "unanswered.rtt",
            "unanswered.chat",
        ];
        names.map(String::from).into()
    }
}

/// Matchmaking's answer. A refusal comes with HTTP 200 too.
#[derive(Deserialize)]
#[serde(untagged)]
enum Matched {
    Seat(Seat),
    Refusal { code: Option<u32>, error: String },
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Seat {
    room: Room,
    session_id: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Room {
    process_id: String,
    room_id: String,
}

#[derive(Default)]
struct Player {
    key: Option<String>,
    seed: u64,
    seat: Seat,
    state: State,
    seq: u32,
    /// What is unanswered, oldest first, with the time at which each was due to be sent.
    inputs: VecDeque<(u32, Time)>,
    pings: VecDeque<Time>,
    chats: VecDeque<Time>,
    last_patch: Option<Time>,
    /// When an input, a ping and a chat were last answered.
    last_answers: [Time; 3],
    /// When the swarm last caught up after a stall of its own.
    resumed: Time,
    is_leaving: bool,
}

impl Bot for Player {
    fn login(&mut self, target: &str) -> Option<HttpRequest> {
        let base = target.trim_end_matches('/').replacen("ws", "http", 1);
        let request = HttpRequest::new("POST", base + "/matchmake/joinOrCreate/arena")
            .header("Content-Type", "application/json")
            .body("{}");
        Some(match &self.key {
            Some(key) => request.header("Authorization", format!("Bearer {key}")),
            None => request,
        })
    }

    fn on_login(&mut self, response: &HttpResponse) -> Result<(), String> {
        match serde_json::from_slice(&response.body).map_err(|_| "this is not Colyseus")? {
            Matched::Seat(seat) => self.seat = seat,
            Matched::Refusal { code, error } => {
                let code = code.map_or(String::new(), |code| format!(" (code {code})"));
                return Err(format!("matchmaking refused: {error}{code}"));
            }
        }
        Ok(())
    }

    fn on_connect(&mut self, handshake: &mut Handshake) {
        let Seat { room, session_id } = &self.seat;
        let (base, process, id) = (
            handshake.url.trim_end_matches('/'),
            &room.process_id,
            &room.room_id,
        );
        handshake.url = format!("{base}/{process}/{id}?sessionId={session_id}");
    }

    fn secrets(&self) -> Vec<String> {
        Vec::from_iter(self.key.clone())
    }

    // The server speaks first.
    fn on_open(&mut self, _cx: &mut Context<'_>) {}

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        if self.read(message.as_bytes(), cx).is_none() {
            cx.fail("malformed", "a message does not fit the room's schema");
        }
        self.leave_if_answered(cx);
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        if cx.now() - cx.due() > INPUT_PERIOD {
            self.resumed = cx.now();
        }
        if self.is_leaving {
            return cx.wake_at(cx.now() + INPUT_PERIOD);
        }
        if self.unanswered() >= MAX_UNANSWERED {
            return cx.fail("unanswered", "the room has stopped answering");
        }
        if self.seq.is_multiple_of(INPUTS_PER_SECOND) {
            cx.send(Message::Binary(&room_data("ping", &Value::Null)));
            self.pings.push_back(cx.due());
            cx.send(Message::Binary(&room_data("chat", &json!("good game"))));
            self.chats.push_back(cx.due());
        }
        self.seq += 1;
        // Every bot walks a circle, from a heading of its own.
        let heading = (self.seed % 360) as f64 + f64::from(self.seq) / 10.0;
        let input = json!({"seq": self.seq, "heading": heading});
        cx.send_input(Message::Binary(&room_data("input", &input)));
        self.inputs.push_back((self.seq, cx.due()));
        cx.wake_at(cx.due() + INPUT_PERIOD);
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.is_leaving = true;
        self.leave_if_answered(cx);
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        cx.count("inputs_unanswered", self.inputs.len() as u64);
        let overdue_before = cx.now() - (OVERDUE + cx.link_allowance());
        let oldest = [
            (
                "input_latency",
                self.inputs.front().map(|input| input.1),
                self.inputs.len(),
            ),
            ("rtt", self.pings.front().copied(), self.pings.len()),
            ("chat", self.chats.front().copied(), self.chats.len()),
        ];
        for ((metric, sent, waiting), last_answer) in oldest.into_iter().zip(self.last_answers) {
            // A room that is only slow goes on answering, so its last answer is recent.
            if sent.is_some_and(|sent| sent.max(last_answer).max(self.resumed) < overdue_before) {
                cx.unanswered(metric, waiting as u64);
                if ending == Ending::Finished {
                    cx.ignored(format!(
                        "the room stopped giving the answers that `{metric}` times"
                    ));
                }
            }
        }
    }
}

impl Player {
    fn read(&mut self, message: &[u8], cx: &mut Context<'_>) -> Option<()> {
        let (&code, body) = message.split_first()?;
        match code {
            // The room sends its state once this is confirmed.
            JOIN_ROOM => cx.send(Message::Binary(&[JOIN_ROOM])),
            ROOM_STATE => {
                self.state.apply(body, &self.seat.session_id)?;
                self.begin_playing(cx);
            }
            ROOM_STATE_PATCH => {
                self.state.apply(body, &self.seat.session_id)?;
                cx.count("patches", 1);
                cx.count("patch_bytes", body.len() as u64);
                self.time_patch(cx);
            }
            ROOM_DATA => match Reader(body).string()? {
                "pong" => {
                    cx.record("rtt", cx.now() - self.pings.pop_front()?);
                    self.last_answers[1] = cx.now();
                }
                "chat_taken" => {
                    cx.record("chat", cx.now() - self.chats.pop_front()?);
                    self.last_answers[2] = cx.now();
                }
                _ => {}
            },
            ERROR => {
                let mut reader = Reader(body);
                let (code, text) = (reader.number()?, reader.string()?);
                cx.fail("room_error", &format!("{text} (code {code})"));
            }
            _ => {}
        }
        Some(())
    }

    fn begin_playing(&self, cx: &mut Context<'_>) {
        cx.joined();
        // Bots that join together must not send together.
        let offset = Duration::from_micros(self.seed % INPUT_PERIOD.as_micros() as u64);
        cx.wake_at(cx.due() + offset);
    }

    fn time_patch(&mut self, cx: &mut Context<'_>) {
        if let Some(last) = self.last_patch.replace(cx.now()) {
            cx.record("snapshot_gap", cx.now() - last);
        }
        let applied = self.state.last_input;
        while let Some((_, sent)) = self.inputs.pop_front_if(|(seq, _)| *seq <= applied) {
            cx.record("input_latency", cx.now() - sent);
            self.last_answers[0] = cx.now();
        }
    }

    fn unanswered(&self) -> usize {
        self.inputs.len() + self.pings.len() + self.chats.len()
    }

    fn leave_if_answered(&self, cx: &mut Context<'_>) {
        if self.is_leaving && self.unanswered() == 0 {
            cx.close();
        }
    }
}

/// A message for one of the room's `onMessage` handlers, whose name has under 32 bytes.
fn room_data(handler: &str, payload: &Value) -> Vec<u8> {
    let mut bytes = vec![ROOM_DATA];
    rmp_serde::encode::write(&mut bytes, handler).expect("a Vec takes any string");
    rmp_serde::encode::write(&mut bytes, payload).expect("a Vec takes any JSON value");
    bytes
}

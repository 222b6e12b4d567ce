//! One bot, with the test as its engine and its server.

mod config_errors;
mod datagrams;
mod enet;
mod framings;
mod paths;
mod replies;
mod shooter;
mod silence;
mod templates;

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use lagswarm_bots::driver::{
    Bot, BotInfo, Context, Delivery, Driver, Ending, EnetOptions, Host, Message, MessageFate, Time,
    Transport,
};
use lagswarm_metrics::{Measurements, MetricsRecorder, ShotSample};
use serde_json::Value;

use super::*;

const BOT: u32 = 7;
/// This text needs escaping in JSON, URLs, forms and headers alike.
const UNESCAPED: &str = "a\"b\\c&d/é\r\n{{bot}}";

/// `toml` may also hold a `target`, a `header` and `connect_data`. Its `accounts` is the file's text, not a path.
fn driver(toml: &str) -> Result<JsonDriver, JsonConfigError> {
    let mut table: toml::Table = toml.parse().unwrap();
    let mut take = |key| table.remove(key).map(|it| it.try_into::<String>().unwrap());
    let (target, header) = (take("target"), take("header"));
    let (connect_data, mut enet) = (take("connect_data"), EnetOptions::default());
    enet.channels = 3;
    let run = RunParameters {
        transport: match &target {
            Some(url) if url.starts_with("udp") => Transport::Udp,
            Some(url) if url.starts_with("enet") => Transport::Enet,
            _ => Transport::WebSocket,
        },
        enet,
        connect_data: connect_data.as_deref(),
        targets: target.as_slice(),
        headers: &Vec::from_iter(header.map(|value| ("X".into(), value))),
        subprotocols: &[],
        bots: 2,
        variable: &mut |_| Ok(UNESCAPED.into()),
    };
    JsonDriver::new(&table.try_into().unwrap(), run)
}

fn new_bot(toml: &str, seed: u64) -> JsonBot {
    let epoch = UNIX_EPOCH + Duration::from_secs(1000);
    let info = BotInfo::new(BOT, 0, seed, "4g".into(), epoch);
    driver(toml).unwrap().bot(&info)
}

#[derive(Default)]
struct MockHost {
    recorder: MetricsRecorder,
    sent: Vec<Vec<u8>>,
    deliveries: Vec<Delivery>,
    wake: Option<Time>,
    joined: bool,
    closed: bool,
    failure: Option<String>,
    causes: BTreeMap<String, String>,
    allowance: Duration,
    fate: MessageFate,
}

impl Host for MockHost {
    fn link_allowance(&self) -> Duration {
        self.allowance
    }

    fn recorder(&mut self) -> &mut MetricsRecorder {
        &mut self.recorder
    }
    fn send(&mut self, message: Message<'_>, _: bool) {
        self.sent.push(message.as_bytes().into());
    }
    fn send_with(&mut self, message: Message<'_>, is_input: bool, delivery: Delivery) {
        self.deliveries.push(delivery);
        self.send(message, is_input);
    }
    fn wake_at(&mut self, time: Time) {
        self.wake = Some(time);
    }
    fn joined(&mut self) {
        self.joined = true;
    }
    fn close(&mut self) {
        self.closed = true;
    }
    fn fail(&mut self, reason: &str, detail: &str) {
        self.failure = Some(format!("{reason}: {detail}"));
    }
    fn ignored(&mut self, why: String) {
        panic!("only the report can tell silence from loss: {why}");
    }
    fn explain(&mut self, counter: &str, detail: String) {
        self.causes.entry(counter.into()).or_insert(detail);
    }
    fn fate(&self) -> MessageFate {
        self.fate
    }
    fn sample_shot(&mut self, _: ShotSample) {}
}

struct Harness {
    bot: JsonBot,
    host: MockHost,
    now: Time,
}

impl Harness {
    fn open(toml: &str) -> Self {
        Self::of(new_bot(toml, 1))
    }

    fn of(bot: JsonBot) -> Self {
        let (host, now) = (MockHost::default(), Time::ZERO);
        let mut harness = Self { bot, host, now };
        harness.call(JsonBot::on_open);
        harness
    }

    fn call(&mut self, method: impl FnOnce(&mut JsonBot, &mut Context<'_>)) {
        let (now, due, host) = (self.now, self.now, &mut self.host);
        method(&mut self.bot, &mut Context::new(now, due, host));
    }

    fn wait(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(wake) = self.host.wake.take_if(|wake| *wake <= end) {
            self.now = wake;
            self.call(JsonBot::on_wake);
        }
        self.now = end;
    }

    /// Runs up to the next message, and returns it.
    fn next_bytes(&mut self) -> Vec<u8> {
        while self.host.sent.is_empty() {
            self.now = self.host.wake.take().expect("it has more to send");
            self.call(JsonBot::on_wake);
        }
        self.host.sent.remove(0)
    }

    fn next(&mut self) -> Value {
        serde_json::from_slice(&self.next_bytes()).unwrap()
    }

    fn receive(&mut self, text: &str) {
        self.call(|bot, cx| bot.on_message(Message::Text(text), cx));
    }

    fn finish(&mut self) -> Measurements {
        self.call(|bot, cx| bot.on_close(Ending::Finished, cx));
        self.host.recorder.take()
    }
}

/// A metric's samples in whole milliseconds, in rising order.
fn millis(measured: &Measurements, metric: &str) -> Vec<u64> {
    let pairs = measured.metrics.get(metric).map(|it| it.pairs());
    let repeated = |&(nanos, count)| vec![(nanos + 500_000) / 1_000_000; count as usize];
    pairs.into_iter().flatten().flat_map(repeated).collect()
}

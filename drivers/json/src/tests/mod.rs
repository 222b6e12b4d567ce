//! One bot, with the test as its engine and its server.

mod mistakes;
mod replies;
mod templates;

use std::time::{Duration, UNIX_EPOCH};

use lagswarm_metrics::{Measurements, Recorder, ShotSample};
use serde::Deserialize;
use serde_json::Value;

use super::*;
use lagswarm_bots::driver::{Bot, Context, Ending, Host, Message, Time};

const BOT: u32 = 7;
/// Trouble for JSON, URLs, forms and headers alike.
const AWKWARD: &str = "a\"b\\c&d/é\r\n{{bot}}";

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Written {
    target: Option<String>,
    header: Option<String>,
    encoding: Encoding,
    accounts: Option<String>,
    snapshot: Option<String>,
    leave: Option<String>,
    login: Option<LoginTable>,
    walk: WalkTable,
    join: Vec<JoinTable>,
    send: Vec<SendTable>,
    receive: Vec<ReceiveTable>,
}

/// `accounts` is the file's text here.
fn driver(toml: &str) -> Result<JsonDriver, Mistake> {
    let written: Written = toml::from_str(toml).unwrap();
    let config = Config {
        encoding: written.encoding,
        accounts: written.accounts,
        snapshot: written.snapshot,
        leave: written.leave,
        login: written.login,
        walk: written.walk,
        join: written.join,
        send: written.send,
        receive: written.receive,
        ..Config::default()
    };
    let surroundings = Surroundings {
        targets: written.target.as_slice(),
        headers: &Vec::from_iter(written.header.map(|value| ("X".into(), value))),
        subprotocols: &[],
        bots: 2,
        variable: &mut |_| Ok(AWKWARD.into()),
    };
    JsonDriver::new(&config, surroundings)
}

fn client(toml: &str, seed: u64) -> Client {
    let epoch = UNIX_EPOCH + Duration::from_secs(1000);
    let info = BotInfo::new(BOT, 0, seed, "4g".into(), epoch);
    driver(toml).unwrap().bot(&info)
}

#[derive(Default)]
struct Log {
    recorder: Recorder,
    sent: Vec<Vec<u8>>,
    wake: Option<Time>,
    joined: bool,
    closed: bool,
    failure: Option<String>,
    ignored: Option<String>,
}

impl Host for Log {
    fn link_allowance(&self) -> Duration {
        Duration::ZERO
    }

    fn recorder(&mut self) -> &mut Recorder {
        &mut self.recorder
    }
    fn send(&mut self, message: Message<'_>, _: bool) {
        self.sent.push(message.as_bytes().into());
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
        self.ignored = Some(why);
    }
    fn sample_shot(&mut self, _: ShotSample) {}
}

struct Bench {
    bot: Client,
    log: Log,
    now: Time,
}

impl Bench {
    fn open(toml: &str) -> Self {
        Self::of(client(toml, 1))
    }

    fn of(bot: Client) -> Self {
        let (log, now) = (Log::default(), Time::ZERO);
        let mut bench = Self { bot, log, now };
        bench.call(Client::on_open);
        bench
    }

    fn call(&mut self, method: impl FnOnce(&mut Client, &mut Context<'_>)) {
        let (now, due, host) = (self.now, self.now, &mut self.log);
        method(&mut self.bot, &mut Context::new(now, due, host));
    }

    fn wait(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(wake) = self.log.wake.take_if(|wake| *wake <= end) {
            self.now = wake;
            self.call(Client::on_wake);
        }
        self.now = end;
    }

    /// Runs up to the next message, and returns it.
    fn next_bytes(&mut self) -> Vec<u8> {
        while self.log.sent.is_empty() {
            self.now = self.log.wake.take().expect("it has more to send");
            self.call(Client::on_wake);
        }
        self.log.sent.remove(0)
    }

    fn next(&mut self) -> Value {
        serde_json::from_slice(&self.next_bytes()).unwrap()
    }

    fn hear(&mut self, text: &str) {
        self.call(|bot, cx| bot.on_message(Message::Text(text), cx));
    }

    fn finish(&mut self) -> Measurements {
        self.call(|bot, cx| bot.on_close(Ending::Finished, cx));
        self.log.recorder.take()
    }
}

/// A metric's samples in whole milliseconds, in rising order.
fn millis(measured: &Measurements, metric: &str) -> Vec<u64> {
    let pairs = measured
        .metrics
        .get(metric)
        .map_or(&[][..], |it| it.pairs());
    let repeated = |&(nanos, count)| vec![(nanos + 500_000) / 1_000_000; count as usize];
    pairs.iter().flat_map(repeated).collect()
}

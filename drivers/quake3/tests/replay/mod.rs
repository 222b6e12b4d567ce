//! Gives one bot a recording of what a server sent. The fuzzer uses it too.

use std::time::{Duration, UNIX_EPOCH};

use lagswarm_bots::driver::{Bot, BotInfo, Context, Driver, Ending, Host, Message, Time};
use lagswarm_metrics::{MetricsRecorder, ShotSample};
use lagswarm_quake3::{BspMap, Quake3Driver, Quake3Settings};

/// It stands between two datagrams.
const SEPARATOR: &[u8] = b"\n--\n";
/// It stands for the number in the bot's `getchallenge`.
const NUMBER: &[u8] = b"NUMBER";
const FRAME: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct ReplayHost {
    pub(crate) recorder: MetricsRecorder,
    /// What `--dry-run` would print, and why the bot failed.
    pub(crate) notes: Vec<String>,
    number: Option<Vec<u8>>,
    wake: Option<Time>,
    has_ended: bool,
}

impl Host for ReplayHost {
    fn recorder(&mut self) -> &mut MetricsRecorder {
        &mut self.recorder
    }
    fn send(&mut self, message: Message<'_>, _: bool) {
        let bytes = message.as_bytes();
        assert!(bytes.len() <= 1200);
        if self.number.is_none() {
            self.number = bytes.split(|&it| it == b' ').nth(1).map(Vec::from);
        }
    }
    fn wake_at(&mut self, time: Time) {
        self.wake = Some(time);
    }
    fn joined(&mut self) {
        self.notes.push("joined".into());
    }
    fn close(&mut self) {
        self.has_ended = true;
    }
    fn fail(&mut self, reason: &str, detail: &str) {
        assert!(!detail.contains(char::is_control));
        self.notes.push(format!("{reason}: {detail}"));
        self.has_ended = true;
    }
    fn ignored(&mut self, _: String) {}
    fn explain(&mut self, _: &str, _: String) {}
    fn link_allowance(&self) -> Duration {
        Duration::ZERO
    }
    fn sample_shot(&mut self, _: ShotSample) {}
    fn is_transcribed(&self) -> bool {
        true
    }
    fn note(&mut self, _: Time, text: &str) {
        self.notes.push(text.into());
    }
}

fn split<'a>(bytes: &'a [u8], at: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let index = bytes.windows(at.len()).position(|it| it == at)?;
    Some((&bytes[..index], &bytes[index + at.len()..]))
}

/// The bot gets a datagram in each frame, and knows the map `room`.
pub(crate) fn replay(mut recording: &[u8]) -> ReplayHost {
    let map = BspMap::parse(include_bytes!("../fixtures/room.bsp")).unwrap();
    let driver = Quake3Driver::new(Quake3Settings {
        map: Some(("room".into(), map)),
        ..Quake3Settings::default()
    });
    let mut bot = driver.bot(&BotInfo::new(0, 0, 1, "lan".into(), UNIX_EPOCH));
    let (mut host, mut now) = (ReplayHost::default(), Time::ZERO);
    bot.on_open(&mut Context::new(now, now, &mut host));
    while !(recording.is_empty() || host.has_ended) {
        let datagram;
        (datagram, recording) = split(recording, SEPARATOR).unwrap_or((recording, &[]));
        let datagram = match split(datagram, NUMBER).zip(host.number.as_ref()) {
            Some(((before, after), number)) => [before, number, after].concat(),
            None => datagram.into(),
        };
        let message = Message::Binary(&datagram);
        bot.on_message(message, &mut Context::new(now, now, &mut host));
        now += FRAME;
        while let Some(due) = host.wake.take_if(|it| *it <= now && !host.has_ended) {
            bot.on_wake(&mut Context::new(due, due, &mut host));
        }
    }
    bot.on_leave(&mut Context::new(now, now, &mut host));
    bot.on_close(Ending::Finished, &mut Context::new(now, now, &mut host));
    host
}

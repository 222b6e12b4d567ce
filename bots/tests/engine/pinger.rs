//! A driver that sends its time at a fixed rate and expects it back.

use std::time::Duration;

use lagswarm_bots::driver::{
    Bot, BotInfo, Context, Driver, Ending, Handshake, HttpRequest, HttpResponse, Message, Time,
};

#[derive(Clone)]
pub(crate) struct Pingers {
    pub(crate) every: Duration,
    pub(crate) bytes: usize,
    /// Whether a bot is in as soon as it is connected, or only with its first answer.
    pub(crate) joins_on_open: bool,
    /// Where to log in. The answer's body becomes the query of the URL.
    pub(crate) login: Option<String>,
    /// This runs on every wake, after the ping.
    pub(crate) after_ping: fn(&mut Context<'_>),
}

impl Default for Pingers {
    fn default() -> Self {
        Self {
            every: Duration::from_millis(50),
            bytes: 8,
            joins_on_open: false,
            login: None,
            after_ping: |_| {},
        }
    }
}

impl Pingers {
    pub(crate) fn joining_on_open(bytes: usize) -> Self {
        Self {
            bytes,
            joins_on_open: true,
            ..Self::default()
        }
    }

    pub(crate) fn logging_in_at(url: String) -> Self {
        Self {
            login: Some(url),
            ..Self::default()
        }
    }
}

pub(crate) struct Pinger {
    settings: Pingers,
    ticket: Option<String>,
    unanswered: u64,
    stopping: bool,
}

impl Driver for Pingers {
    type Bot = Pinger;

    fn bot(&self, _: &BotInfo) -> Pinger {
        Pinger {
            settings: self.clone(),
            ticket: None,
            unanswered: 0,
            stopping: false,
        }
    }
}

impl Bot for Pinger {
    fn login(&mut self, _: &str) -> Option<HttpRequest> {
        Some(HttpRequest::new("POST", self.settings.login.as_ref()?).body("password=hunter22"))
    }

    fn on_login(&mut self, response: &HttpResponse) -> Result<(), String> {
        let ticket = String::from_utf8_lossy(&response.body);
        self.ticket = Some(ticket.strip_prefix("ticket ").ok_or("no ticket")?.into());
        Ok(())
    }

    fn on_connect(&mut self, handshake: &mut Handshake) {
        handshake
            .url
            .extend(self.ticket.as_ref().map(|ticket| format!("?{ticket}")));
    }

    fn on_open(&mut self, cx: &mut Context<'_>) {
        if self.settings.joins_on_open {
            cx.joined();
        }
        cx.wake_at(cx.due());
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        if !self.stopping {
            let mut ping = cx.due().as_micros().to_le_bytes().to_vec();
            ping.resize(self.settings.bytes, 0);
            cx.send_input(Message::Binary(&ping));
            self.unanswered += 1;
            cx.wake_at(cx.due() + self.settings.every);
            (self.settings.after_ping)(cx);
        }
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let Some(&sent) = message.as_bytes().first_chunk() else {
            return;
        };
        cx.joined();
        cx.record(
            "rtt",
            cx.now() - Time::from_micros(u64::from_le_bytes(sent)),
        );
        self.unanswered -= 1;
        if self.stopping && self.unanswered == 0 {
            cx.close();
        }
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.stopping = true;
        if self.unanswered == 0 {
            cx.close();
        }
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        cx.count("unanswered", self.unanswered);
        cx.count(&format!("ended.{ending:?}"), 1);
    }
}

//! What the engine sees of a bot behind ENet.

use lagswarm_base::seed::derive;

use super::session::EnetSession;
use crate::driver::{
    Bot, Context, Ending, EnetOptions, Handshake, HttpRequest, HttpResponse, Message, Prefetch,
};
use crate::engine::plan::Timeouts;

/// Keeps ENet's randomness apart from the driver's, which has the same seed.
const SEED_STREAM: u64 = u64::MAX;

pub(in crate::engine) struct EnetBot {
    bot: Box<dyn Bot>,
    seed: u32,
    timeouts: Timeouts,
    options: EnetOptions,
    /// It begins when the socket is open.
    session: Option<EnetSession>,
}

impl EnetBot {
    pub(super) fn new(bot: Box<dyn Bot>, seed: u64, timeouts: Timeouts) -> Self {
        Self {
            bot,
            seed: derive(seed, SEED_STREAM) as u32,
            timeouts,
            options: EnetOptions::default(),
            session: None,
        }
    }

    fn step(
        &mut self,
        cx: &mut Context<'_>,
        event: impl FnOnce(&mut EnetSession, &mut dyn Bot, &mut Context<'_>),
    ) {
        if let Some(session) = &mut self.session {
            session.begin_step(&mut *self.bot, cx);
            event(session, &mut *self.bot, cx);
            session.end_step(&mut *self.bot, cx);
        }
    }
}

impl Bot for EnetBot {
    fn login(&mut self, target: &str) -> Option<HttpRequest> {
        self.bot.login(target)
    }

    fn on_login(&mut self, response: &HttpResponse) -> Result<(), String> {
        self.bot.on_login(response)
    }

    fn on_connect(&mut self, handshake: &mut Handshake) {
        self.bot.on_connect(handshake);
        self.options = handshake.enet;
    }

    fn on_open(&mut self, cx: &mut Context<'_>) {
        self.session = Some(EnetSession::new(self.options, self.seed, self.timeouts, cx));
        self.step(cx, |_, _, _| {});
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let (bytes, fate) = (message.as_bytes(), cx.fate());
        self.step(cx, |session, bot, cx| session.receive(bytes, fate, bot, cx));
    }

    fn on_dropped(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        self.on_message(message, cx);
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        self.step(cx, EnetSession::wake);
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.step(cx, EnetSession::stop);
    }

    fn on_leave(&mut self, cx: &mut Context<'_>) {
        if let Some(session) = &mut self.session {
            session.leave_now(&mut *self.bot, cx);
        }
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        if let Some(session) = &mut self.session {
            session.close(ending, &mut *self.bot, cx);
        }
    }

    fn secrets(&self) -> Vec<String> {
        self.bot.secrets()
    }

    fn prefetch(&self, ahead: Prefetch) {
        ahead.fetch(&*self.bot);
    }

    fn local_cause(&self) -> Option<(String, String)> {
        let cause = self.session.as_ref()?.local_cause()?;
        Some((cause.counter, cause.detail))
    }
}

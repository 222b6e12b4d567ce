//! Stands in for the engine while a driver's bot is being called, so that it sends through ENet.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::{MetricsRecorder, ShotSample};

use super::client::EnetClient;
use crate::driver::{Context, Delivery, Host, Message, MessageFate, Reliability, TranscriptLine};
use crate::engine::failure::BotFailure;

/// What the driver's bot has asked for, which ENet's layer must follow in its own way.
#[derive(Default)]
pub(super) struct LayerRequests {
    pub(super) wake_at: Option<Time>,
    pub(super) joined: bool,
    pub(super) close: bool,
    pub(super) failure: Option<BotFailure>,
}

pub(super) struct LayerHost<'a, 'engine> {
    pub(super) engine: &'a mut Context<'engine>,
    /// It is `None` once nothing can be sent.
    pub(super) client: Option<&'a mut EnetClient>,
    pub(super) requests: &'a mut LayerRequests,
    pub(super) fate: MessageFate,
    pub(super) channel: u8,
    pub(super) is_transcribed: bool,
}

impl Host for LayerHost<'_, '_> {
    fn send(&mut self, message: Message<'_>, is_input: bool) {
        if let Some(delivery) = self.client.as_ref().map(|it| it.options.delivery) {
            self.send_with(message, is_input, delivery);
        }
    }

    fn send_with(&mut self, message: Message<'_>, is_input: bool, delivery: Delivery) {
        let Some(client) = &mut self.client else {
            return;
        };
        match client.send(message.as_bytes(), (delivery, is_input), self.engine) {
            Ok(fate) => self.fate = fate,
            Err(failure) => {
                self.requests.failure.get_or_insert(failure);
                self.client = None;
            }
        }
        if self.is_transcribed {
            let reliability = match delivery.reliability {
                Reliability::Reliable => "reliable",
                Reliability::Unreliable => "unreliable",
                Reliability::Unsequenced => "unsequenced",
            };
            let lost = (self.fate == MessageFate::Dropped).then_some(", lost");
            let how = format!(
                "{} {reliability}{}",
                delivery.channel,
                lost.unwrap_or_default()
            );
            let now = self.engine.now();
            (self.engine.host()).transcribe(now, TranscriptLine::Sent(&how, message));
        }
    }

    fn fate(&self) -> MessageFate {
        self.fate
    }

    fn channel(&self) -> u8 {
        self.channel
    }

    fn wake_at(&mut self, time: Time) {
        self.requests.wake_at = Some(time);
    }

    fn joined(&mut self) {
        self.requests.joined = true;
        self.engine.joined();
    }

    fn close(&mut self) {
        self.requests.close = true;
    }

    fn fail(&mut self, reason: &str, detail: &str) {
        let failure = || BotFailure::of_driver(reason, detail);
        self.requests.failure.get_or_insert_with(failure);
    }

    fn recorder(&mut self) -> &mut MetricsRecorder {
        self.engine.host().recorder()
    }

    fn ignored(&mut self, why: String) {
        self.engine.ignored(why);
    }

    fn explain(&mut self, counter: &str, detail: String) {
        self.engine.explain(counter, detail);
    }

    fn link_allowance(&self) -> Duration {
        self.engine.link_allowance()
    }

    fn sample_shot(&mut self, sample: ShotSample) {
        self.engine.sample_shot(sample);
    }

    fn wants_shot(&self, kind: &str) -> bool {
        self.engine.wants_shot(kind)
    }

    fn is_transcribed(&self) -> bool {
        self.is_transcribed
    }

    fn note(&mut self, now: Time, text: &str) {
        self.engine.host().note(now, text);
    }
}

//! One call into a bot, and what it asks for meanwhile.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::{Recorder, ShotSample};

use super::agenda::NEVER;
use super::failure::{Failure, Fault};
use super::pipe::Pipe;
use super::roster::Seat;
use super::tally::Tally;
use crate::driver::{Context, Host, Message};

const MAX_REASON_CHARS: usize = 64;

/// What a bot has asked of the engine.
pub(super) struct Requests {
    /// What it has sent.
    pub(super) up: Pipe,
    /// The time that it asked to be woken at.
    pub(super) wake_due: Time,
    /// The same, but not before it asked: the swarm is not late for a wake in the past.
    pub(super) wake_at: Time,
    pub(super) joined: bool,
    pub(super) close: bool,
    pub(super) failure: Option<Failure>,
    /// Why it holds that the server has ignored it.
    pub(super) ignored: Option<String>,
}

impl Requests {
    pub(super) fn new(up: Pipe) -> Self {
        Self {
            up,
            wake_due: NEVER,
            wake_at: NEVER,
            joined: false,
            close: false,
            failure: None,
            ignored: None,
        }
    }

    #[inline]
    pub(super) fn call<'a, 'plan>(
        &'a mut self,
        seat: &'a Seat,
        at: Time,
        tally: &'a mut Tally<'plan>,
    ) -> Call<'a, 'plan> {
        Call {
            seat,
            requests: self,
            tally,
            at,
        }
    }
}

pub(super) struct Call<'a, 'plan> {
    seat: &'a Seat,
    requests: &'a mut Requests,
    tally: &'a mut Tally<'plan>,
    /// When a punctual swarm would have made the call. Link delays run from here, so that the
    /// lateness of one timer is not added to that of the next.
    at: Time,
}

impl Call<'_, '_> {
    #[inline]
    pub(super) fn context(&mut self, now: Time, due: Time) -> Context<'_> {
        Context::new(now, due, self)
    }
}

impl Host for Call<'_, '_> {
    fn recorder(&mut self) -> &mut Recorder {
        &mut self.tally.sheets[self.seat.profile].recorder
    }

    fn send(&mut self, message: Message<'_>, is_input: bool) {
        self.tally.sheets[self.seat.profile]
            .traffic
            .inputs_scheduled += u64::from(is_input);
        if self.requests.up.push(self.at, message, is_input).is_err() {
            self.recorder().count("inputs_lost", is_input.into());
            let detail = "a bot sends more than its emulated uplink carries";
            let overflow = || Fault::LinkOverflow.because(detail);
            self.requests.failure.get_or_insert_with(overflow);
        }
    }

    fn wake_at(&mut self, time: Time) {
        self.requests.wake_due = time;
        self.requests.wake_at = time.max(self.at);
    }

    fn joined(&mut self) {
        self.requests.joined = true;
    }

    fn close(&mut self) {
        self.requests.close = true;
    }

    fn fail(&mut self, reason: &str, detail: &str) {
        // It becomes part of a counter's name, which thresholds must be able to spell.
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let reason: String = reason.chars().take(MAX_REASON_CHARS).map(plain).collect();
        let failure = || Failure::disconnect(&reason, detail.into());
        self.requests.failure.get_or_insert_with(failure);
    }

    fn ignored(&mut self, why: String) {
        self.requests.ignored = Some(why);
    }

    fn link_allowance(&self) -> Duration {
        self.tally.plan.profiles[self.seat.profile].allowance()
    }

    fn sample_shot(&mut self, sample: ShotSample) {
        self.tally
            .sample_shot(self.seat.profile, (self.at, self.seat.id), sample);
    }
}

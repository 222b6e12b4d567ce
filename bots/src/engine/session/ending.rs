//! How a session ends, and who is to blame.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_base::units::format_duration;
use lagswarm_metrics::names;

use super::{BotSession, OWN_STALL, STOP_GRACE, SessionEnd, SessionPhase};
use crate::driver::{Bot, Context, Ending};
use crate::engine::failure::{BotFailure, Fault};
use crate::engine::redact::redact;
use crate::engine::stats::ThreadStats;
use crate::engine::timer_queue::NEVER;

impl<B: Bot> BotSession<B> {
    pub(super) fn exit(&mut self) -> SessionEnd {
        let loss = self.loss.take().map(|(_, failure)| failure);
        let expected = |loss: &BotFailure| match self.phase {
            SessionPhase::Closing => self.requests.joined,
            SessionPhase::Stopping => loss.is(Fault::Closed),
            SessionPhase::Joining | SessionPhase::Playing => false,
        };
        let loss = loss.filter(|loss| !expected(loss));
        match self.requests.failure.take().or(loss) {
            Some(failure) => SessionEnd::Failed(failure),
            None => SessionEnd::Left,
        }
    }

    pub(super) fn expire(&mut self, now: Time, stats: &mut ThreadStats<'_>) -> Option<SessionEnd> {
        let due = self.deadline;
        match self.phase {
            SessionPhase::Joining | SessionPhase::Stopping
                if now - due > OWN_STALL && !self.is_run_stopped =>
            {
                self.deadline = now + OWN_STALL;
            }
            SessionPhase::Joining | SessionPhase::Closing if self.loss.is_some() => {
                return Some(self.exit());
            }
            SessionPhase::Joining => return Some(SessionEnd::Unanswered),
            SessionPhase::Playing => {
                self.phase = SessionPhase::Stopping;
                self.deadline = due + self.deadlines.grace;
                self.call(now, due, stats, B::on_stop);
            }
            SessionPhase::Stopping if self.loss.is_some() => return Some(self.exit()),
            SessionPhase::Stopping => {
                // The server is silent if it sent nothing for most of the grace period.
                let link_is_empty = self.down.is_empty() && self.requests.up.is_empty();
                if link_is_empty && due - self.unanswered_since >= self.deadlines.grace / 2 {
                    self.count_silence(now, stats);
                }
                self.begin_closing();
            }
            SessionPhase::Closing => return Some(SessionEnd::Left),
        }
        None
    }

    pub(super) fn notice_silence(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        if now - self.silent_at > OWN_STALL {
            self.silent_at = now + OWN_STALL;
        } else {
            // The connection stays, so that a server that wakes up shows its stall in the
            // latencies.
            self.silent_at = NEVER;
            self.count_silence(now, stats);
        }
    }

    fn count_silence(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        // A bot that has not joined yet is covered by the join time-out.
        if self.deadlines.silence.is_some() && self.requests.joined {
            let wait = rounded(now - self.unanswered_since);
            let why = format!("the server sent nothing for {wait} after a bot's message");
            self.count_ignored(now, stats, &why);
        }
    }

    fn count_ignored(&mut self, now: Time, stats: &mut ThreadStats<'_>, why: &str) {
        if !self.is_run_stopped && !std::mem::replace(&mut self.history.was_ignored, true) {
            stats.count_with_cause(self.slot, now, names::BOTS_IGNORED, why);
        }
    }

    /// The run is being cut short: the bot leaves soon, and nothing more is held against the
    /// server.
    pub(in crate::engine) fn stop(&mut self, now: Time) {
        self.is_run_stopped = true;
        self.deadlines.grace = self.deadlines.grace.min(STOP_GRACE);
        self.deadlines.leave_at = self.deadlines.leave_at.min(now);
        self.deadline = self.deadline.min(match self.phase {
            SessionPhase::Joining | SessionPhase::Playing => now,
            SessionPhase::Stopping | SessionPhase::Closing => now + STOP_GRACE,
        });
    }

    /// Makes the bot's last call and counts what became of it.
    pub(in crate::engine) fn finish(
        &mut self,
        exit: &SessionEnd,
        now: Time,
        stats: &mut ThreadStats<'_>,
    ) {
        let (joined, slot) = (self.has_joined(), self.slot);
        match exit {
            _ if self.is_run_stopped => {}
            SessionEnd::CutByStorm => stats.count(slot.profile, names::STORM_CUTS),
            SessionEnd::Unanswered => {
                let wait = rounded(now - self.opened);
                let why = format!("the server had not let a bot in {wait} after it connected");
                self.count_ignored(now, stats, &why);
            }
            SessionEnd::Left if !joined => {
                self.count_ignored(now, stats, "a bot left before the server let it in")
            }
            SessionEnd::Left => {
                if !self.has_heard && now - self.unanswered_since >= self.deadlines.grace / 2 {
                    self.count_silence(now, stats);
                }
            }
            SessionEnd::Failed(failure) => {
                // A server may quote a bot's token as it throws the bot out.
                let detail = redact(&failure.detail, &self.bot.secrets());
                stats.count_with_cause(slot, now, &failure.counter, &detail);
                match (failure.is_local(), joined) {
                    (true, _) => {}
                    (false, true) => {
                        stats.count_with_cause(slot, now, names::BOTS_DROPPED, &detail)
                    }
                    (false, false) => self.count_ignored(now, stats, &detail),
                }
            }
        }
        let ending = match exit {
            SessionEnd::Left => Ending::Finished,
            _ => Ending::Lost,
        };
        let mut host = self.requests.host(&slot, now, stats);
        let mut context = Context::new(now, now, &mut host);
        self.bot.on_close(ending, &mut context);
        self.requests
            .store_explanations(&self.bot, slot, now, stats);
        if let Some(why) = self.requests.ignored.take() {
            self.count_ignored(now, stats, &why);
        }
        let recorder = &mut stats.profiles[slot.profile].recorder;
        recorder.count(names::INPUTS_LOST, self.requests.up.clear());
    }
}

fn rounded(span: Duration) -> String {
    let tenths = (span.as_millis() as u64 + 50) / 100;
    format_duration(Duration::from_millis(100 * tenths))
}

//! How a session ends, and who is to blame.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_base::units::format_duration;

use super::{Session, Step};
use crate::driver::{Bot, Ending};
use crate::engine::agenda::NEVER;
use crate::engine::failure::{Failure, Fault};
use crate::engine::tally::{Tally, blot_out};

/// A swarm this late may not have read the server's answer yet, so it waits as long again before
/// it calls the server silent.
pub(in crate::engine) const OWN_STALL: Duration = Duration::from_millis(250);
/// After a stop, how long a bot waits for its last answers, and again for its link to empty.
pub(in crate::engine) const STOP_GRACE: Duration = Duration::from_millis(500);

/// How a session ended.
pub(in crate::engine) enum Exit {
    Left,
    /// By a storm.
    Cut,
    /// The server did not let the bot in.
    Unanswered,
    Failed(Failure),
}

impl<B: Bot> Session<B> {
    pub(super) fn exit(&mut self) -> Exit {
        let loss = self.loss.take().map(|(_, failure)| failure);
        let expected = |loss: &Failure| match self.step {
            Step::Closing => self.requests.joined,
            Step::Stopping => loss.is(Fault::Closed),
            Step::Joining | Step::Playing => false,
        };
        let loss = loss.filter(|loss| !expected(loss));
        match self.requests.failure.take().or(loss) {
            Some(failure) => Exit::Failed(failure),
            None => Exit::Left,
        }
    }

    pub(super) fn expire(&mut self, now: Time, tally: &mut Tally<'_>) -> Option<Exit> {
        let due = self.deadline;
        match self.step {
            Step::Joining | Step::Stopping if now - due > OWN_STALL && !self.hurried => {
                self.deadline = now + OWN_STALL;
            }
            Step::Joining | Step::Closing if self.loss.is_some() => return Some(self.exit()),
            Step::Joining => return Some(Exit::Unanswered),
            Step::Playing => {
                self.step = Step::Stopping;
                self.deadline = due + self.terms.grace;
                self.call(now, due, tally, B::on_stop);
            }
            Step::Stopping if self.loss.is_some() => return Some(self.exit()),
            Step::Stopping => {
                // It waited out its grace, and for most of that the server said nothing at all.
                let link_is_empty = self.down.is_empty() && self.requests.up.is_empty();
                if link_is_empty && due - self.unanswered_since >= self.terms.grace / 2 {
                    self.count_silence(now, tally);
                }
                self.begin_closing();
            }
            Step::Closing => return Some(Exit::Left),
        }
        None
    }

    pub(super) fn notice_silence(&mut self, now: Time, tally: &mut Tally<'_>) {
        if now - self.silent_at > OWN_STALL {
            self.silent_at = now + OWN_STALL;
        } else {
            // The connection stays, so that a server that wakes up shows its stall in the latencies.
            self.silent_at = NEVER;
            self.count_silence(now, tally);
        }
    }

    fn count_silence(&mut self, now: Time, tally: &mut Tally<'_>) {
        // One that is not in yet is judged by its time to join.
        if self.terms.silence.is_some() && self.requests.joined {
            let wait = rounded(now - self.unanswered_since);
            self.count_ignored(
                now,
                tally,
                &format!("the server sent nothing for {wait} after a bot's message"),
            );
        }
    }

    fn count_ignored(&mut self, now: Time, tally: &mut Tally<'_>, why: &str) {
        if !self.hurried && !std::mem::replace(&mut self.was_ignored, true) {
            tally.explain(self.seat.profile, "bots_ignored", (now, self.seat.id), why);
        }
    }

    /// The run is being cut short: the bot leaves soon, and nothing more is held against the server.
    pub(in crate::engine) fn hurry(&mut self, now: Time) {
        self.hurried = true;
        self.terms.grace = self.terms.grace.min(STOP_GRACE);
        self.terms.leave_at = self.terms.leave_at.min(now);
        self.deadline = self.deadline.min(match self.step {
            Step::Joining | Step::Playing => now,
            Step::Stopping | Step::Closing => now + STOP_GRACE,
        });
    }

    /// Makes the bot's last call and counts what became of it.
    pub(in crate::engine) fn finish(
        &mut self,
        exit: &Exit,
        now: Time,
        stopped: bool,
        tally: &mut Tally<'_>,
    ) {
        let (joined, profile, stamp) = (self.has_joined(), self.seat.profile, (now, self.seat.id));
        match exit {
            _ if stopped => {}
            Exit::Cut => tally.count(profile, "storm_cuts"),
            Exit::Unanswered => {
                let wait = rounded(now - self.opened);
                self.count_ignored(
                    now,
                    tally,
                    &format!("the server had not let a bot in {wait} after it connected"),
                );
            }
            Exit::Left if !joined => {
                self.count_ignored(now, tally, "a bot left before the server let it in")
            }
            Exit::Left => {
                if !self.has_heard && now - self.unanswered_since >= self.terms.grace / 2 {
                    self.count_silence(now, tally);
                }
            }
            Exit::Failed(failure) => {
                // A server may quote a bot's token as it throws the bot out.
                let detail = blot_out(&failure.detail, &self.bot.secrets());
                tally.explain(profile, &failure.counter, stamp, &detail);
                match (failure.is_local(), joined) {
                    (true, _) => {}
                    (false, true) => tally.explain(profile, "bots_dropped", stamp, &detail),
                    (false, false) => self.count_ignored(now, tally, &detail),
                }
            }
        }
        let ending = if matches!(exit, Exit::Left) {
            Ending::Finished
        } else {
            Ending::Lost
        };
        let mut call = self.requests.call(&self.seat, now, tally);
        self.bot.on_close(ending, &mut call.context(now, now));
        if let Some(why) = self.requests.ignored.take() {
            self.count_ignored(now, tally, &why);
        }
        tally.sheets[profile]
            .recorder
            .count("inputs_lost", self.requests.up.clear());
    }
}

fn rounded(span: Duration) -> String {
    format_duration(Duration::from_millis(
        (span.as_millis() as u64 + 50) / 100 * 100,
    ))
}

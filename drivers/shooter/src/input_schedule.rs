//! When a bot sends each input, and how many commands it holds.
//!
//! An input's actions follow all of its commands, so a weapon fires on time only if an input ends
//! with the command that makes it ready. The next regular input is therefore sent early. Only a
//! weapon that is faster than the input rate needs extra inputs.

use lagswarm_base::time::{FixedRateSchedule, Time};
use lagswarm_shared::protocol::MAX_COMMANDS;

#[derive(Debug)]
pub(crate) struct InputSchedule {
    start: Time,
    input_rate: u32,
    tick_rate: u32,
    /// The regular inputs so far.
    regular: u64,
    /// The commands so far, and with the input that is planned.
    sent: u64,
    planned: u64,
}

impl InputSchedule {
    /// `input_rate` must not exceed `tick_rate`.
    pub(crate) fn new(start: Time, input_rate: u32, tick_rate: u32) -> Self {
        Self {
            start,
            input_rate,
            tick_rate,
            regular: 0,
            sent: 0,
            planned: 0,
        }
    }

    /// The most commands between two regular inputs.
    pub(crate) fn period(&self) -> u32 {
        self.tick_rate.div_ceil(self.input_rate)
    }

    /// Plans an input of at most `limit` commands, and returns when it is due.
    pub(crate) fn plan(&mut self, limit: Option<u32>) -> Time {
        let most = limit.unwrap_or(u32::MAX).clamp(1, MAX_COMMANDS as u32);
        let regular = self.events_by(self.regular + 1, self.tick_rate);
        self.planned = regular.min(self.sent + u64::from(most));
        if self.planned == regular {
            FixedRateSchedule::new(self.start, self.input_rate).time_of(self.regular + 1)
        } else {
            FixedRateSchedule::new(self.start, self.tick_rate).time_of(self.planned)
        }
    }

    /// Takes the planned input. Returns its commands, and whether a ping goes with it.
    pub(crate) fn take(&mut self, ping_rate: u32) -> (usize, bool) {
        let pings = self.events_by(self.regular, ping_rate);
        self.regular += u64::from(self.planned > self.events_by(self.regular, self.tick_rate));
        let commands = self.planned - std::mem::replace(&mut self.sent, self.planned);
        let has_ping = self.events_by(self.regular, ping_rate) > pings;
        (commands as usize, has_ping)
    }

    fn events_by(&self, input: u64, per_second: u32) -> u64 {
        input * u64::from(per_second) / u64::from(self.input_rate)
    }
}

//! What other processes take of the machine.

use std::time::Instant;

use lagswarm_metrics::MachineLoad;

use crate::CoreTimes;
use crate::figures::{core_times, process_usage};

/// The system counts in hundredths of a second, so a shorter time says too little.
const MIN_SPAN_S: f64 = 0.25;

/// Measures what processes other than this one and a server take of the machine.
#[derive(Debug)]
pub struct MachineMeter {
    start: Instant,
    last: Option<CpuReading>,
}

#[derive(Clone, Copy, Debug, Default)]
struct CpuReading {
    at_s: f64,
    own_s: f64,
    server_s: Option<f64>,
    machine: CoreTimes,
}

impl MachineMeter {
    /// Starts to measure. The server's CPU time counts from now.
    pub fn start() -> Self {
        let mut meter = Self {
            start: Instant::now(),
            last: None,
        };
        meter.measure(Some(0.0));
        meter
    }

    /// The load since the last result, given the server's CPU time so far if that is known.
    /// Returns `None` after too short a time, and on macOS.
    pub fn measure(&mut self, server_s: Option<f64>) -> Option<MachineLoad> {
        let at_s = self.start.elapsed().as_secs_f64();
        if self.last.is_some_and(|last| at_s - last.at_s < MIN_SPAN_S) {
            return None;
        }
        let now = CpuReading {
            at_s,
            machine: core_times()?,
            own_s: process_usage()?.cpu_s,
            server_s,
        };
        now.load_since(&self.last.replace(now)?)
    }
}

impl CpuReading {
    fn load_since(&self, last: &Self) -> Option<MachineLoad> {
        let (now, then) = (self.machine, last.machine);
        let (all, span_s) = (now.all - then.all, self.at_s - last.at_s);
        let in_cores = |gain: f64| (gain / all * f64::from(now.cores)).max(0.0);
        // Without a fresh figure from the server, what looks like others' work may be its own.
        let server_s = self
            .server_s
            .zip(last.server_s)
            .map(|(now, last)| now - last);
        let others = server_s.filter(|&used| used > 0.0).map(|server_s| {
            let ours = (self.own_s - last.own_s + server_s) / span_s;
            (in_cores(now.processes - then.processes) - ours).max(0.0)
        });
        (all > 0.0 && now.cores == then.cores).then(|| MachineLoad {
            cores: now.cores,
            others: others.unwrap_or(0.0),
            stolen: in_cores(now.stolen - then.stolen),
            idle: in_cores(now.idle - then.idle),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_are_what_neither_the_swarm_nor_a_known_server_used() {
        let mut start = CpuReading::default();
        (start.machine.cores, start.server_s) = (2, Some(0.0));
        let machine = CoreTimes {
            cores: 2,
            processes: 150.0,
            stolen: 25.0,
            idle: 25.0,
            all: 200.0,
        };
        for (server_s, others) in [(Some(0.25), 1.0), (Some(0.0), 0.0), (None, 0.0)] {
            let now = CpuReading {
                at_s: 1.0,
                own_s: 0.25,
                server_s,
                machine,
            };
            let expected = MachineLoad {
                cores: 2,
                others,
                stolen: 0.25,
                idle: 0.25,
            };
            assert_eq!(now.load_since(&start), Some(expected));
        }
    }
}

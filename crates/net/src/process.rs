//! What this process and the others have used of the machine.

use std::time::Instant;

use lagswarm_metrics::{MachineLoad, ProcessUsage};
use rustix::time::{ClockId, clock_gettime};

/// CPU time and memory since the process started; `None` on a system without `/proc`.
pub fn process_usage() -> Option<ProcessUsage> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let bytes = |field: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(field))?;
        let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
        Some(kibibytes * 1024)
    };
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    Some(ProcessUsage {
        cpu_s: cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
        rss_bytes: bytes("VmRSS:")?,
        peak_rss_bytes: bytes("VmHWM:")?,
    })
}

/// The system counts in hundredths of a second, so a shorter time says too little.
const MIN_SPAN_S: f64 = 0.25;

/// Measures what processes other than this one and a server take of the machine.
#[derive(Debug)]
pub struct MachineMeter {
    start: Instant,
    last: Option<CpuReading>,
}

/// Running totals over the cores that this process may use.
#[derive(Clone, Copy, Debug, Default)]
struct CpuReading {
    at_s: f64,
    cores: u32,
    own_s: f64,
    server_s: Option<f64>,
    /// These four are in the system's own unit. The time of interrupts belongs to no process.
    processes: f64,
    stolen: f64,
    idle: f64,
    all: f64,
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
    /// Returns `None` after too short a time, and on a system without `/proc`.
    pub fn measure(&mut self, server_s: Option<f64>) -> Option<MachineLoad> {
        let at_s = self.start.elapsed().as_secs_f64();
        if self.last.is_some_and(|last| at_s - last.at_s < MIN_SPAN_S) {
            return None;
        }
        let stat = std::fs::read_to_string("/proc/stat").ok()?;
        let now = CpuReading {
            at_s,
            own_s: process_usage()?.cpu_s,
            server_s,
            ..CpuReading::parse(&stat, usable_cores()?)
        };
        now.load_since(&self.last.replace(now)?)
    }
}

#[cfg(target_os = "linux")]
fn usable_cores() -> Option<impl Fn(usize) -> bool> {
    use rustix::thread::{CpuSet, sched_getaffinity};
    let allowed = sched_getaffinity(None).ok()?;
    Some(move |core| core < CpuSet::MAX_CPU && allowed.is_set(core))
}

#[cfg(not(target_os = "linux"))]
fn usable_cores() -> Option<fn(usize) -> bool> {
    None
}

impl CpuReading {
    fn parse(stat: &str, is_usable: impl Fn(usize) -> bool) -> Self {
        let mut sum = Self::default();
        for line in stat.lines() {
            let mut words = line.split_whitespace();
            let core = words
                .next()
                .and_then(|name| name.strip_prefix("cpu")?.parse().ok());
            if !core.is_some_and(&is_usable) {
                continue;
            }
            let times: Vec<f64> = words.map_while(|word| word.parse().ok()).collect();
            if let [user, nice, system, idle, iowait, _, _, stolen, ..] = times[..] {
                sum.cores += 1;
                sum.processes += user + nice + system;
                sum.stolen += stolen;
                sum.idle += idle + iowait;
                sum.all += times[..8].iter().sum::<f64>();
            }
        }
        sum
    }

    fn load_since(&self, last: &Self) -> Option<MachineLoad> {
        let (all, span_s) = (self.all - last.all, self.at_s - last.at_s);
        let in_cores = |gain: f64| (gain / all * f64::from(self.cores)).max(0.0);
        // Without a fresh figure from the server, what looks like others' work may be its own.
        let server_s = self
            .server_s
            .zip(last.server_s)
            .map(|(now, last)| now - last);
        let others = server_s.filter(|&used| used > 0.0).map(|server_s| {
            let ours = (self.own_s - last.own_s + server_s) / span_s;
            (in_cores(self.processes - last.processes) - ours).max(0.0)
        });
        (all > 0.0 && self.cores == last.cores).then(|| MachineLoad {
            cores: self.cores,
            others: others.unwrap_or(0.0),
            stolen: in_cores(self.stolen - last.stolen),
            idle: in_cores(self.idle - last.idle),
        })
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::{CpuReading, MachineLoad};

    #[test]
    fn others_are_what_neither_the_swarm_nor_a_known_server_used() {
        let stat = "cpu  9 9 9 9 9 9 9 9\ncpu0 50 0 25 0 0 0 0 25 0 0\ncpu1 50 25 0 20 5 0 0 0 0 0\n\
                    cpu2 100 0 0 0 0 0 0 0 0 0\nintr 1 2 3 4 5 6 7 8 9";
        let start = CpuReading {
            cores: 2,
            server_s: Some(0.0),
            ..CpuReading::default()
        };
        for (server_s, others) in [(Some(0.25), 1.0), (Some(0.0), 0.0), (None, 0.0)] {
            let now = CpuReading {
                at_s: 1.0,
                own_s: 0.25,
                server_s,
                ..CpuReading::parse(stat, |core| core < 2)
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

    #[test]
    fn sees_memory_and_time_being_used() {
        let before = super::process_usage().unwrap();
        let ballast = std::hint::black_box(vec![1_u8; 64 << 20]);
        let after = super::process_usage().unwrap();
        drop(ballast);
        assert!(after.cpu_s > before.cpu_s);
        assert!((48 << 20..128 << 20).contains(&(after.rss_bytes - before.rss_bytes)));
        assert!(after.peak_rss_bytes >= 64 << 20);
    }
}

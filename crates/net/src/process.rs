//! What this process has used of the machine.

use lagswarm_metrics::ProcessUsage;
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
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

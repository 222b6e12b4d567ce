//! The figures of this process and this machine, where there is no `/proc`.

use std::process::{self, Command};
use std::sync::atomic::{AtomicU64, Ordering};

use lagswarm_metrics::ProcessUsage;
use sysinfo::{MemoryRefreshKind, Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::ProcessFigures;
#[cfg(windows)]
pub(crate) use crate::os::core_times;

/// The highest reading so far. The system's own peak could not be forgotten.
static PEAK_RSS_BYTES: AtomicU64 = AtomicU64::new(0);

/// CPU time and memory since the process started.
pub fn process_usage() -> Option<ProcessUsage> {
    let ProcessFigures {
        cpu_s, rss_bytes, ..
    } = process_figures(&[process::id()]).pop()?;
    Some(ProcessUsage {
        cpu_s,
        rss_bytes,
        peak_rss_bytes: rss_bytes.max(PEAK_RSS_BYTES.fetch_max(rss_bytes, Ordering::Relaxed)),
    })
}

/// Makes the peak of this process's memory count from now.
pub fn forget_peak_memory() {
    PEAK_RSS_BYTES.store(0, Ordering::Relaxed);
}

/// The machine's free memory, in bytes.
pub fn available_memory() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    Some(system.available_memory()).filter(|&bytes| bytes > 0)
}

/// How many ports the system has for outgoing connections, which only Linux tells.
pub fn local_ports() -> Option<u64> {
    None
}

/// Whether a socket of this machine has this UDP port, on any address. It binds nothing to find out.
pub fn is_udp_port_bound(port: u16) -> Option<bool> {
    let netstat = Command::new("netstat").args(["-a", "-n"]).output().ok()?;
    // A line reads `UDP 0.0.0.0:53 *:*` on Windows, and `udp4 0 0 *.53 *.*` on macOS.
    let table = String::from_utf8_lossy(&netstat.stdout).to_lowercase();
    let mut ports = table.lines().filter_map(|line| {
        let mut words = line.trim_start().strip_prefix("udp")?.split_whitespace();
        words
            .find_map(|word| word.rsplit_once([':', '.']))?
            .1
            .parse()
            .ok()
    });
    netstat
        .status
        .success()
        .then(|| ports.any(|it: u16| it == port))
}

/// Reads those of the processes that still exist.
pub(crate) fn process_figures(ids: &[u32]) -> Vec<ProcessFigures> {
    let Ok(mut system) = System::new() else {
        return Vec::new();
    };
    let ids: Vec<Pid> = ids.iter().copied().map(Pid::from_u32).collect();
    let wanted = ProcessRefreshKind::nothing().with_cpu().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&ids), false, wanted);
    let figures = system.processes().values().map(|process| ProcessFigures {
        id: process.pid().as_u32(),
        cpu_s: process.accumulated_cpu_time() as f64 / 1e3,
        #[cfg(unix)]
        ended_cpu_s: 0.0,
        rss_bytes: process.memory(),
    });
    figures.collect()
}

/// The id of each process, with its parent's. The leader of its group stands in for a lost parent.
#[cfg(unix)]
pub(crate) fn process_parents() -> Option<Vec<(u32, u32)>> {
    use rustix::process::{Pid as UnixPid, getpgid};
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        false,
        ProcessRefreshKind::nothing(),
    );
    let with_parent = |process: &sysinfo::Process| {
        let id = process.pid().as_u32();
        match process.parent()?.as_u32() {
            1 => Some((
                id,
                getpgid(UnixPid::from_raw(id as i32)).ok()?.as_raw_pid() as u32,
            )),
            parent => Some((id, parent)),
        }
    };
    Some(
        system
            .processes()
            .values()
            .filter_map(with_parent)
            .collect(),
    )
}

#[cfg(unix)]
pub(crate) fn core_times() -> Option<crate::CoreTimes> {
    None
}

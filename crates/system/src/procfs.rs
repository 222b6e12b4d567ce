//! The figures of this process and this machine, from Linux's `/proc`.

use std::fs;

use lagswarm_metrics::ProcessUsage;
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::thread::{CpuSet, sched_getaffinity};
use rustix::time::{ClockId, clock_gettime};

use crate::{CoreTimes, ProcessFigures};

/// CPU time and memory since the process started.
pub fn process_usage() -> Option<ProcessUsage> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    Some(ProcessUsage {
        cpu_s: cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
        rss_bytes: bytes_of(&status, "VmRSS:")?,
        peak_rss_bytes: bytes_of(&status, "VmHWM:")?,
    })
}

/// Makes the peak of this process's memory count from now.
pub fn forget_peak_memory() {
    let _ = fs::write("/proc/self/clear_refs", "5");
}

/// The least of the machine's free memory and a container's limit, in bytes.
pub fn available_memory() -> Option<u64> {
    let free = bytes_of(&fs::read_to_string("/proc/meminfo").ok()?, "MemAvailable:")?;
    let container_limits = [
        "/sys/fs/cgroup/memory.max",
        "/sys/fs/cgroup/memory/memory.limit_in_bytes",
    ];
    let limits = container_limits.into_iter().flat_map(numbers_in);
    limits.chain([free]).min()
}

/// How many ports the system has for outgoing connections.
pub fn local_ports() -> Option<u64> {
    match numbers_in("/proc/sys/net/ipv4/ip_local_port_range")[..] {
        [first, last] => Some(last.checked_sub(first)? + 1),
        _ => None,
    }
}

/// Whether a socket of this machine has this UDP port, on any address. It binds nothing to find out.
pub fn is_udp_port_bound(port: u16) -> Option<bool> {
    let ipv4 = fs::read_to_string("/proc/net/udp").ok()?;
    let ipv6 = fs::read_to_string("/proc/net/udp6").unwrap_or_default();
    let suffix = format!(":{port:04X}");
    let lines = ipv4.lines().chain(ipv6.lines());
    let mut addresses = lines.filter_map(|line| line.split_whitespace().nth(1));
    Some(addresses.any(|address| address.ends_with(&suffix)))
}

/// The id of each process, with its parent's.
pub(crate) fn process_parents() -> Option<Vec<(u32, u32)>> {
    let entries = fs::read_dir("/proc").ok()?.flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let with_parent = |id| Some((id, stat_fields(id, [4])?[0] as u32));
    Some(ids.filter_map(with_parent).collect())
}

/// Reads those of the processes that still exist, in order.
pub(crate) fn process_figures(ids: &[u32]) -> Vec<ProcessFigures> {
    let seconds = |ticks: u64| ticks as f64 / clock_ticks_per_second() as f64;
    let read = |&id| {
        let [user, system, ended_user, ended_system, pages] =
            stat_fields(id, [14, 15, 16, 17, 24])?;
        Some(ProcessFigures {
            id,
            cpu_s: seconds(user + system),
            ended_cpu_s: seconds(ended_user + ended_system),
            rss_bytes: pages * page_size() as u64,
        })
    };
    ids.iter().filter_map(read).collect()
}

/// Fields of `/proc/ID/stat`, by their numbers in its manual.
fn stat_fields<const N: usize>(id: u32, numbers: [usize; N]) -> Option<[u64; N]> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    // The second field is a name in brackets, which may hold any bytes.
    let rest = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let field = |number: usize| rest.split_whitespace().nth(number - 3)?.parse().ok();
    let fields: Option<Vec<u64>> = numbers.into_iter().map(field).collect();
    fields?.try_into().ok()
}

pub(crate) fn core_times() -> Option<CoreTimes> {
    let stat = fs::read_to_string("/proc/stat").ok()?;
    let allowed = sched_getaffinity(None).ok()?;
    let is_usable = |core| core < CpuSet::MAX_CPU && allowed.is_set(core);
    Some(parse_stat(&stat, is_usable))
}

fn parse_stat(stat: &str, is_usable: impl Fn(usize) -> bool) -> CoreTimes {
    let mut sum = CoreTimes::default();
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

/// Reads a line such as `VmRSS: 120 kB`.
fn bytes_of(text: &str, field: &str) -> Option<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(field))?;
    let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024)
}

fn numbers_in(path: &str) -> Vec<u64> {
    let text = fs::read_to_string(path).unwrap_or_default();
    let words = text.split_whitespace();
    words.filter_map(|word| word.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_usable_cores_are_summed() {
        let stat = "cpu  9 9 9 9 9 9 9 9\ncpu0 50 0 25 0 0 0 0 25 0 0\ncpu1 50 25 0 20 5 0 0 0 0 0\n\
                    cpu2 100 0 0 0 0 0 0 0 0 0\nintr 1 2 3 4 5 6 7 8 9";
        let expected = CoreTimes {
            cores: 2,
            processes: 150.0,
            stolen: 25.0,
            idle: 25.0,
            all: 200.0,
        };
        assert_eq!(parse_stat(stat, |core| core < 2), expected);
    }
}

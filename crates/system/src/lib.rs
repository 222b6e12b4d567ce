//! What lagswarm does differently on Linux, macOS and Windows, but for sockets.
//!
//! `unix` and `windows` offer the same items, and so do the two sources of `figures`.
//!
//! This crate is internal: its items may change in any release.

#[cfg_attr(target_os = "linux", path = "procfs.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable_figures.rs")]
mod figures;
mod machine_meter;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
mod process_tree;
#[cfg(test)]
mod tests;

pub use figures::{
    available_memory, forget_peak_memory, is_udp_port_bound, local_ports, process_usage,
};
pub use machine_meter::MachineMeter;
pub use os::{
    claim_file, command_line, end_with_parent, ending_signal, exit_at_once, is_file_claimed,
    longest_poll, sharpen_timers, shield_from_ctrl_c, thread_cpu_time, watch_signals,
};
pub use process_tree::ProcessTree;

/// The signal of Ctrl-C.
pub const SIGINT: i32 = 2;
/// The signal of any other request to stop.
pub const SIGTERM: i32 = 15;

/// Running totals over the cores that this process may use, in the system's own unit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct CoreTimes {
    cores: u32,
    /// On Linux, the time of interrupts belongs to no process.
    processes: f64,
    stolen: f64,
    idle: f64,
    all: f64,
}

/// One reading of one process.
#[derive(Clone, Copy, Debug, Default)]
struct ProcessFigures {
    id: u32,
    cpu_s: f64,
    /// The CPU time of the children that it has waited for, where the system tells.
    #[cfg(unix)]
    ended_cpu_s: f64,
    rss_bytes: u64,
}

//! Refuses a run that this machine cannot hold, before it can be mistaken for a failing server.

use std::collections::BTreeSet;
use std::net::TcpListener;

use anyhow::{Context, Result, bail};
use lagswarm_bots::driver::Transport;
use lagswarm_net::{Url, origin};
use lagswarm_scenario::{ResolvedScenario, available_cores};
use lagswarm_shared::settings::{HistoryKind, Settings};
use lagswarm_system::{available_memory, local_ports};

/// Descriptors for results and telemetry, and for the pollers of 16 threads.
const SPARE_FILES: u64 = 64;
/// Ports left for telemetry and for other programs.
const SPARE_PORTS: u64 = 16;
/// What a shared UDP socket takes if the kernel grants its whole buffer.
const MOST_BOTS_PER_SOCKET: usize = 2048;
/// Memory is estimated from below, so that no run is refused that would have fitted.
const SWARM_BYTES_PER_BOT: u64 = 8 << 10;
/// The two windows of permessage-deflate, and their tables.
const COMPRESSION_BYTES_PER_BOT: u64 = 210_000;
/// An ENet host, which is mostly its two buffers for a datagram.
const ENET_BYTES_PER_BOT: u64 = 11_000;
const MIB: u64 = 1 << 20;

/// What a run asks of this machine.
struct ResourceNeeds<'a> {
    /// The most bots at once in this process.
    bots: u32,
    /// The sockets that they need at least.
    sockets: u32,
    /// The most workers of the swarm or of its server.
    threads: u64,
    /// How many sockets can have the same local port; 0 in a virtual run.
    routes: u64,
    /// What the transport takes for each bot, beyond the least.
    transport_bytes: u64,
    /// The reference server's settings, if it runs here.
    server: Option<&'a Settings>,
}

/// What this machine offers; `None` where it does not say.
#[derive(Default)]
struct MachineLimits {
    files: Option<u64>,
    ports: Option<u64>,
    memory_bytes: Option<u64>,
}

/// Raises the soft limit on open files as far as it goes, and returns it.
pub(crate) fn raise_file_limit() -> Option<u64> {
    rlimit::increase_nofile_limit(u64::MAX).ok()
}

pub(crate) fn check(run: &ResolvedScenario) -> Result<()> {
    let (network, is_live) = (&run.plan.network, !run.info.is_virtual);
    let servers: BTreeSet<_> = network.targets.iter().map(|url| server_of(url)).collect();
    let sources: BTreeSet<_> = network.source_addresses.iter().collect();
    let addresses = sources.len().max(1);
    let (bots_per_socket, routes) = match run.plan.transport.has_datagrams() {
        true if !cfg!(target_os = "linux") => (1, addresses),
        // Loopback has an address for every bot.
        true if sources.is_empty() && run.shares_machine() => (MOST_BOTS_PER_SOCKET, 1),
        true => (addresses.min(MOST_BOTS_PER_SOCKET), 1),
        false => (1, servers.len().max(1) * addresses),
    };
    let swarm_threads = match run.plan.workers {
        0 => available_cores(),
        wanted => wanted as u32,
    };
    let server_threads = run.server.as_ref().map_or(0, |server| server.workers);
    let needs = ResourceNeeds {
        bots: run.plan.shard_bots(),
        sockets: run.plan.shard_bots().div_ceil(bots_per_socket as u32),
        threads: swarm_threads.max(server_threads).into(),
        routes: if is_live { routes as u64 } else { 0 },
        transport_bytes: match run.plan.transport {
            Transport::Enet => ENET_BYTES_PER_BOT,
            _ => u64::from(is_live && network.compression) * COMPRESSION_BYTES_PER_BOT,
        },
        server: run.server.as_ref().map(|server| &server.settings),
    };
    for &source in sources.into_iter().filter(|_| is_live) {
        TcpListener::bind((source, 0)).with_context(|| {
            format!("cannot connect from {source}; use an address of this machine")
        })?;
    }
    let limits = MachineLimits {
        files: raise_file_limit(),
        ports: local_ports(),
        memory_bytes: available_memory(),
    };
    compare(&needs, &limits)
}

/// Targets with the same host and port draw on the same local ports, however they are spelled.
fn server_of(target: &str) -> Option<(String, u16)> {
    let url = Url::parse(origin(target)).ok()?;
    Some((url.host().to_lowercase(), url.port))
}

fn compare(needs: &ResourceNeeds<'_>, limits: &MachineLimits) -> Result<()> {
    let (bots, sockets) = (u64::from(needs.bots), u64::from(needs.sockets));
    let is_live = needs.routes > 0;
    let files = sockets + SPARE_FILES + 2 * needs.threads.saturating_sub(16);
    if let Some(limit) = limits.files.filter(|&limit| is_live && limit < files) {
        bail!(
            "{bots} bots need {files} open files, but the hard limit is {limit}; raise it with \
             `ulimit -n {files}` as root (LimitNOFILE in systemd, --ulimit nofile in Docker), or \
             split the run with --shard"
        );
    }
    let ports = sockets.div_ceil(needs.routes.max(1)) + SPARE_PORTS;
    if let Some(limit) = limits.ports.filter(|&limit| is_live && limit < ports) {
        bail!(
            "{bots} bots need {ports} local ports on each source address, but the range has \
             {limit}; widen net.ipv4.ip_local_port_range, add addresses with --source, or split \
             the run with --shard"
        );
    }
    let bytes = bots
        * (SWARM_BYTES_PER_BOT + needs.transport_bytes + needs.server.map_or(0, history_bytes));
    if let Some(limit) = limits.memory_bytes.filter(|&limit| limit < bytes) {
        bail!(
            "{bots} bots need at least {} MiB of memory, but {} MiB is available; use fewer bots, \
             or split the run over machines with --shard",
            bytes / MIB,
            limit / MIB
        );
    }
    Ok(())
}

pub(crate) fn history_bytes(settings: &Settings) -> u64 {
    let each_frame = match settings.history_kind {
        HistoryKind::Boxes => 256,
        HistoryKind::OnDemand => 56,
    };
    u64::from(settings.rules.ticks(settings.history_ms)) * each_frame
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(bots: u32, routes: u64, limits: &MachineLimits) -> String {
        let settings = Settings::default();
        let needs = ResourceNeeds {
            bots,
            sockets: bots,
            threads: 2,
            routes,
            transport_bytes: 0,
            server: Some(&settings),
        };
        let error = compare(&needs, limits).err();
        error.map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn open_files_bind_only_a_live_run() {
        let limits = MachineLimits {
            files: Some(1024),
            ..MachineLimits::default()
        };
        assert_eq!(refusal(960, 1, &limits), "");
        assert!(refusal(961, 1, &limits).contains("1025 open files, but the hard limit is 1024"));
        assert_eq!(refusal(961, 0, &limits), "");
    }

    #[test]
    fn more_source_addresses_give_more_ports() {
        let limits = MachineLimits {
            ports: Some(28_232),
            ..MachineLimits::default()
        };
        assert!(refusal(50_000, 1, &limits).contains("--source"));
        assert_eq!(refusal(50_000, 2, &limits), "");
    }

    #[test]
    fn another_spelling_of_a_target_gives_no_more_ports() {
        assert_eq!(
            server_of("ws://localhost/a"),
            server_of("WS://LocalHost:80/b")
        );
        assert_ne!(server_of("ws://localhost"), server_of("wss://localhost"));
    }

    #[test]
    fn compression_takes_memory() {
        let limits = MachineLimits {
            memory_bytes: Some(512 * MIB),
            ..MachineLimits::default()
        };
        let needs = |transport_bytes| ResourceNeeds {
            bots: 5000,
            sockets: 5000,
            threads: 2,
            routes: 1,
            transport_bytes,
            server: None,
        };
        assert!(compare(&needs(0), &limits).is_ok());
        let refusal = compare(&needs(COMPRESSION_BYTES_PER_BOT), &limits)
            .unwrap_err()
            .to_string();
        assert!(refusal.contains("at least 1040 MiB"), "{refusal}");
    }

    #[test]
    fn memory_binds_a_virtual_run_too() {
        let limits = MachineLimits {
            memory_bytes: Some(512 * MIB),
            ..MachineLimits::default()
        };
        assert_eq!(refusal(1000, 0, &limits), "");
        assert!(refusal(100_000, 0, &limits).contains("but 512 MiB is available"));
    }
}

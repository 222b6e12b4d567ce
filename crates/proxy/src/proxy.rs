//! The proxy's loop, which joins the sockets and the clock to the links.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use lagswarm_base::time::{Time, micros};
use lagswarm_base::timer_queue::NEVER;
use lagswarm_metrics::{Interval, RunPhase};
use lagswarm_net::PollPacing;
use lagswarm_system::process_usage;

use crate::client::ClientActivity;
use crate::config::ProxyConfig;
use crate::link_table::LinkTable;
use crate::relay::{Backlog, Relay};
use crate::route::{ProxyProtocol, ProxyRoute};
use crate::tcp::TcpRelay;
use crate::udp::UdpRelay;

const INTERVAL: Duration = Duration::from_secs(1);
/// The longest wait. It bounds how late a stop is seen, and how long a stall can go unnoticed.
const MAX_WAIT: Duration = Duration::from_millis(5);
/// The packets that one round sends, so that reading goes on while a backlog is worked off.
const SENDS_PER_ROUND: usize = 512;
/// A packet this late is sent before any more are read. A proxy that cannot keep up then leaves the
/// excess to the kernel, and its own queues do not grow.
const MAX_LATENESS: Duration = Duration::from_millis(20);
/// The intervals that may wait for a slow disk or terminal before the loop waits too.
const QUEUED_INTERVALS: usize = 60;

type IntervalReport = (Interval, Vec<ClientActivity>);

/// A proxy that has its port. What comes before it runs waits in the kernel.
pub struct Proxy {
    relay: Box<dyn Relay>,
    config: ProxyConfig,
    address: SocketAddr,
}

impl Proxy {
    /// Starts listening.
    ///
    /// # Errors
    /// The address is taken, or is not this machine's.
    pub fn bind(route: ProxyRoute, config: ProxyConfig) -> io::Result<Self> {
        fn boxed(
            (relay, address): (impl Relay + 'static, SocketAddr),
        ) -> (Box<dyn Relay>, SocketAddr) {
            (Box::new(relay), address)
        }
        let most = config.max_clients as usize;
        let (relay, address) = match route.protocol {
            ProxyProtocol::Udp => boxed(UdpRelay::bind(route, most)?),
            ProxyProtocol::Tcp => boxed(TcpRelay::bind(route, most)?),
        };
        Ok(Self {
            relay,
            config,
            address,
        })
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        format!("{}://{}", self.config.protocol, self.address)
    }

    /// Relays until its time is up or `stop` is set. `observe` gets each interval with its clients
    /// in order of arrival. It runs on the calling thread, and so delays no packet.
    ///
    /// # Errors
    /// The system could not start a thread or wait for sockets.
    pub fn run(
        self,
        stop: &AtomicBool,
        observe: &mut dyn FnMut(Interval, &[ClientActivity]),
    ) -> io::Result<()> {
        let (sender, reports) = sync_channel(QUEUED_INTERVALS);
        thread::scope(|scope| {
            let relaying = thread::Builder::new().name("proxy".into());
            let relaying = relaying.spawn_scoped(scope, move || self.relay(stop, &sender))?;
            for (mut interval, mut clients) in reports {
                interval.swarm_process = process_usage();
                clients.sort_unstable_by_key(|client| client.number);
                observe(interval, &clients);
            }
            let panicked = |_| Err(io::Error::other("its thread panicked"));
            relaying.join().unwrap_or_else(panicked)
        })
    }

    fn relay(mut self, stop: &AtomicBool, reports: &SyncSender<IntervalReport>) -> io::Result<()> {
        let (relay, config, start) = (&mut *self.relay, &self.config, Instant::now());
        let clock = || Time::from_micros(micros(start.elapsed()));
        let mut links = LinkTable::new(config);
        let end = (config.duration).map_or(NEVER, |duration| Time::ZERO + config.ramp + duration);
        let mut interval = interval_from(Time::ZERO, config.ramp, end);
        let (mut read_at, mut backlog) = (Time::ZERO, Backlog::None);
        loop {
            let rested_at = clock();
            let (pace, deadline) = match backlog {
                Backlog::None => (pace_for(links.client_count()), rested_at + MAX_WAIT),
                Backlog::Own | Backlog::Shared => (Duration::ZERO, rested_at),
            };
            let deadline = (deadline.min(links.first_due().0).min(interval.end)).max(rested_at);
            let pacing = PollPacing {
                reads: pace,
                deadlines: pace,
            };
            relay.wait(start + (deadline - Time::ZERO), pacing)?;

            // No socket was watched during the last round, the pause after it, or an overslept wait.
            let now = clock();
            let unwatched = (rested_at - read_at + pace + (now - deadline)).min(now - read_at);
            if backlog != Backlog::Shared {
                links.unread_since = now - unwatched;
            }
            (read_at, backlog) = (now, relay.read(&clock, &mut links));
            send_due(relay, &mut links, clock);

            let is_stopped = stop.load(Ordering::Relaxed);
            if now < interval.end && !is_stopped {
                continue;
            }
            links.expire(now).into_iter().for_each(|it| relay.close(it));
            interval.end = interval.end.min(now);
            let is_last = is_stopped || interval.end >= end;
            let (clients, next) = (links.take(&mut interval, is_last), interval.end);
            reports
                .send((interval, clients))
                .map_err(io::Error::other)?;
            if is_last {
                // A run's record ends with a drain, which here holds only the last telemetry.
                return (reports.send((drain_at(next), Vec::new()))).map_err(io::Error::other);
            }
            interval = interval_from(next, config.ramp, end);
        }
    }
}

pub(crate) fn send_due(relay: &mut dyn Relay, links: &mut LinkTable<'_>, clock: impl Fn() -> Time) {
    let now = clock();
    for sent in 0.. {
        let (due, index, flow) = links.first_due();
        if due > now || sent >= SENDS_PER_ROUND && now - due < MAX_LATENESS {
            break;
        }
        relay.deliver(now, index, flow, links);
    }
    relay.flush();
    links.record_lags(clock());
}

/// The least time between two rounds. Many clients share a round's system calls.
fn pace_for(clients: usize) -> Duration {
    Duration::from_micros((2 * clients as u64).clamp(50, 250))
}

fn interval_from(start: Time, ramp: Duration, end: Time) -> Interval {
    let (phase, limit) = match start < Time::ZERO + ramp {
        true => (RunPhase::Ramp, Time::ZERO + ramp),
        false => (RunPhase::Measured, end),
    };
    Interval {
        start,
        end: (start + INTERVAL).min(limit),
        phase,
        ..Interval::default()
    }
}

fn drain_at(end: Time) -> Interval {
    Interval {
        start: end,
        end,
        phase: RunPhase::Drain,
        ..Interval::default()
    }
}

//! Measures `lagswarm proxy` from outside, beside a relay with the same sockets and no link.
//!
//! `scripts/bench-proxy load` runs it on Linux. Its argument is the seconds of each case, and `CASE`
//! may hold a part of the names of those to run.
//! One thread plays both the clients and the server, and stamps each datagram. So a figure also
//! holds this program's own sending and reading, which the case without a relay shows.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, UdpSocket};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use lagswarm_metrics::Samples;
use lagswarm_net::{
    AddressPair, DatagramEvent, LocalAddress, PollPacing, ReceiveBatch, RelaySockets,
};
#[cfg(target_os = "linux")]
use nix::sys::socket::{setsockopt, sockopt::UdpGsoSegment};

const CLIENTS: usize = 500;
const PACKETS_PER_SECOND: f64 = 60.0 * CLIENTS as f64;
const UP_BYTES: usize = 100;
const DOWN_BYTES: usize = 600;
const ONE_WAY: Duration = Duration::from_millis(25);
const FLOOD_PER_SECOND: f64 = 100_000.0;
/// The kernel splits each send into so many. Single sends would leave this program no time for its
/// clients, and its lateness would pass for the relay's.
const FLOOD_PER_SEND: usize = 10;
/// Several times as many as the proxy admits.
const STRANGERS: usize = 10_000;
const WARM_UP: Duration = Duration::from_secs(1);
const DRAIN: Duration = Duration::from_millis(300);
const PAUSE: Duration = Duration::from_micros(20);
const PACE: PollPacing = PollPacing {
    reads: PAUSE,
    deadlines: PAUSE,
};

#[derive(Clone, Copy, PartialEq)]
enum BenchCase {
    NoRelay,
    PlainRelay,
    Proxy,
    /// Over IPv6, the proxy has a socket for each client, as it does toward another machine.
    SocketEach,
    Flood,
    FloodOfAddresses,
    DeadTarget,
}

/// Passes each datagram on at once, until it is killed.
fn plain_relay(target: SocketAddr) {
    let mut sockets = RelaySockets::bind(any_port(), CLIENTS).unwrap();
    eprintln!("Relaying udp://{} ", sockets.local_addr().unwrap());
    let (mut batch, mut clients) = (ReceiveBatch::new(DOWN_BYTES), [None; CLIENTS]);
    loop {
        (sockets.wait(Instant::now() + DRAIN, PACE)).unwrap();
        while sockets.receive(&mut batch) {
            for (from, datagram) in batch.iter() {
                let client = read_stamp(datagram).0;
                if clients[client].replace(from).is_none() {
                    let local = LocalAddress::numbered(target, client as u64);
                    sockets.upstream.open(client, target, local).unwrap();
                }
                sockets.upstream.send(client, datagram);
            }
        }
        while let Some(event) = sockets.upstream.next_event() {
            if let DatagramEvent::Received(client) = event {
                let datagram = sockets.upstream.datagram().to_vec();
                sockets.send(clients[client].unwrap(), &datagram);
            }
        }
        sockets.flush();
    }
}

fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

fn flooder(relay: SocketAddr) -> UdpSocket {
    let socket = UdpSocket::bind(any_port()).unwrap();
    socket.connect(relay).unwrap();
    #[cfg(target_os = "linux")]
    setsockopt(&socket, UdpGsoSegment, &(UP_BYTES as i32)).unwrap();
    socket
}

fn stamped(client: usize, at: Duration) -> [u8; DOWN_BYTES] {
    let mut datagram = [0; DOWN_BYTES];
    datagram[..8].copy_from_slice(&(client as u64).to_le_bytes());
    datagram[8..16].copy_from_slice(&(at.as_nanos() as u64).to_le_bytes());
    datagram
}

fn read_stamp(datagram: &[u8]) -> (usize, Duration) {
    let word = |at: usize| u64::from_le_bytes(datagram[at..at + 8].try_into().unwrap());
    (word(0) as usize, Duration::from_nanos(word(8)))
}

/// Returns the relay, and the address at which it listens.
fn start(case: BenchCase, target: SocketAddr, length: Duration, out: &str) -> (Child, SocketAddr) {
    let mut command = Command::new("taskset");
    command.args(["-c", &env::var("RELAY_CORES").unwrap()]);
    if case == BenchCase::PlainRelay {
        command.arg(env::current_exe().unwrap());
        command.env("RELAY_TO", target.to_string());
    } else {
        let flags = format!(
            "proxy -q --json --listen udp://127.0.0.1:0 --target udp://{target} --profile rtt={:?} \
             --ramp {WARM_UP:?} --duration {:?}",
            2 * ONE_WAY,
            length + 2 * DRAIN,
        );
        command.arg(env!("CARGO_BIN_EXE_lagswarm"));
        command.args(flags.split(' ')).args(["--out", out]);
    }
    let spawned = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let (mut relay, mut line) = (spawned.unwrap(), String::new());
    (BufReader::new(relay.stderr.as_mut().unwrap()).read_line(&mut line)).unwrap();
    let address = line
        .split(' ')
        .nth(1)
        .and_then(|url| url.strip_prefix("udp://"));
    (relay, address.expect(&line).parse().unwrap())
}

/// A process's seconds of CPU and its resident MiB.
fn usage(process: &Child) -> [f64; 2] {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let field = |index| stat.split(' ').nth(index).unwrap().parse::<f64>().unwrap();
    [(field(13) + field(14)) / 100.0, field(23) / 256.0]
}

/// The clients and the server.
struct BothEnds {
    sockets: RelaySockets,
    batch: ReceiveBatch,
    start: Instant,
    /// Whom the server sees for each client.
    senders: [Option<AddressPair>; CLIENTS],
    flooders: Vec<UdpSocket>,
    ticks: usize,
    flooded: usize,
    /// Without the warm-up: the clients' datagrams in both directions, and how long each took.
    sent: usize,
    times: Vec<Duration>,
}

impl BothEnds {
    fn play(&mut self, until: Duration, is_sending: bool) {
        while self.start.elapsed() < until {
            self.sockets.wait(Instant::now() + PAUSE, PACE).unwrap();
            self.receive();
            if is_sending {
                self.send();
            }
        }
    }

    fn send(&mut self) {
        let now = self.start.elapsed();
        while (self.ticks as f64) < now.as_secs_f64() * PACKETS_PER_SECOND {
            let (client, at) = (self.ticks % CLIENTS, self.start.elapsed());
            let datagram = stamped(client, at);
            self.sockets.upstream.send(client, &datagram[..UP_BYTES]);
            if let Some(sender) = self.senders[client] {
                self.sockets.send(sender, &datagram);
            }
            self.sent += if at >= WARM_UP { 2 } else { 0 };
            self.ticks += 1;
        }
        self.sockets.flush();
        self.sockets.upstream.flush();
        // The flood begins once the clients are in.
        let flood_s = now.saturating_sub(WARM_UP / 2).as_secs_f64();
        while !self.flooders.is_empty() && (self.flooded as f64) < flood_s * FLOOD_PER_SECOND {
            let flooder = &self.flooders[self.flooded / FLOOD_PER_SEND % self.flooders.len()];
            flooder.send(&[0xFF; FLOOD_PER_SEND * UP_BYTES]).unwrap();
            self.flooded += FLOOD_PER_SEND;
        }
    }

    fn receive(&mut self) {
        let mut note = |datagram: &[u8]| {
            let (client, at) = read_stamp(datagram);
            if client < CLIENTS && at >= WARM_UP {
                self.times.push(self.start.elapsed() - at);
            }
            client
        };
        while self.sockets.receive(&mut self.batch) {
            for (from, datagram) in self.batch.iter() {
                if let Some(sender) = self.senders.get_mut(note(datagram)) {
                    *sender = Some(from);
                }
            }
        }
        while let Some(event) = self.sockets.upstream.next_event() {
            if let DatagramEvent::Received(_) = event {
                note(self.sockets.upstream.datagram());
            }
        }
    }
}

/// Returns the cells of one row.
fn measure(case: BenchCase, length: Duration) -> [String; 7] {
    let server = match case {
        BenchCase::SocketEach => "[::1]:0".parse().unwrap(),
        _ => any_port(),
    };
    let flooders = match case {
        BenchCase::Flood => 1,
        BenchCase::FloodOfAddresses => STRANGERS,
        _ => 0,
    };
    let mut sockets = RelaySockets::bind(server, CLIENTS).unwrap();
    let mut target = sockets.local_addr().unwrap();
    // A socket that is connected elsewhere keeps its port, but the kernel refuses others there.
    let closed = UdpSocket::bind(any_port()).unwrap();
    if case == BenchCase::DeadTarget {
        closed.connect(target).unwrap();
        target = closed.local_addr().unwrap();
    }
    let out = tempfile::tempdir().unwrap();
    let started = (case != BenchCase::NoRelay)
        .then(|| start(case, target, length, out.path().to_str().unwrap()));
    let (relay, entrance) = started.map_or((None, target), |it| (Some(it.0), it.1));
    for client in 0..CLIENTS {
        let local = LocalAddress::numbered(entrance, (1 << 16) + client as u64);
        sockets.upstream.open(client, entrance, local).unwrap();
    }
    let mut ends = BothEnds {
        sockets,
        batch: ReceiveBatch::new(DOWN_BYTES),
        start: Instant::now(),
        senders: [None; CLIENTS],
        flooders: (0..flooders).map(|_| flooder(entrance)).collect(),
        ticks: 0,
        flooded: 0,
        sent: 0,
        times: Vec::with_capacity((2.0 * PACKETS_PER_SECOND * length.as_secs_f64()) as usize),
    };
    let [half, whole] = [length / 2, length].map(|part| {
        ends.play(WARM_UP + part, true);
        relay.as_ref().map(usage)
    });
    ends.play(WARM_UP + length + DRAIN, false);

    let (mut delay, mut own_lag) = (Duration::ZERO, None);
    if let Some(mut relay) = relay {
        if case == BenchCase::PlainRelay {
            relay.kill().unwrap();
        }
        let printed = relay.wait_with_output().unwrap().stdout;
        if let Ok(summary) = serde_json::from_slice::<serde_json::Value>(&printed) {
            (delay, own_lag) = (ONE_WAY, summary["metrics"]["generator_lag"]["p99"].as_f64());
        }
    }
    let late = |time: &Duration| time.checked_sub(delay).expect("nothing comes early");
    let lateness = ends.times.iter().map(|it| (late(it).as_nanos() as u64, 1));
    let lateness = Samples::from_pairs(lateness.collect());
    let millis = |value: Option<f64>| value.map_or(String::new(), |it| format!("{it:.2} ms"));
    let at = |percent| millis(lateness.percentile(percent).map(|nanos| nanos / 1e6));
    let [cpu, memory] = half
        .zip(whole)
        .map_or_else(Default::default, |(half, whole)| {
            let cores = (whole[0] - half[0]) / (length / 2).as_secs_f64();
            [
                format!("{:.0}%", 100.0 * cores),
                format!("{:.1}, {:.1}", half[1], whole[1]),
            ]
        });
    let lost = (case != BenchCase::DeadTarget).then(|| (ends.sent - ends.times.len()).to_string());
    [
        at(50.0),
        at(99.0),
        at(99.9),
        millis(own_lag),
        lost.unwrap_or_default(),
        cpu,
        memory,
    ]
}

fn main() {
    if let Ok(target) = env::var("RELAY_TO") {
        return plain_relay(target.parse().unwrap());
    }
    rlimit::increase_nofile_limit(2 * STRANGERS as u64).unwrap();
    let seconds = env::args().find_map(|it| it.parse().ok()).unwrap_or(20);
    println!(
        "| Case | Late, p50 | p99 | p99.9 | `generator_lag` p99 | Lost | CPU | MiB halfway, at the end |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (name, case) in [
        ("No relay", BenchCase::NoRelay),
        ("A relay with no link", BenchCase::PlainRelay),
        ("The proxy", BenchCase::Proxy),
        ("… with a socket for each client", BenchCase::SocketEach),
        ("… while one more client floods it", BenchCase::Flood),
        (
            "… while 10,000 addresses flood it",
            BenchCase::FloodOfAddresses,
        ),
        ("… with a dead target", BenchCase::DeadTarget),
    ] {
        if name.contains(&env::var("CASE").unwrap_or_default()) {
            let cells = measure(case, Duration::from_secs(seconds));
            println!("| {name} | {} |", cells.join(" | "));
        }
    }
}

//! What a swarm's datagrams cost with no game and no emulated network. `scripts/bench-live udp`
//! runs it with a real run's traffic.
//!
//! The arguments are the clients, then the datagrams a second and their bytes upward and downward,
//! and `own` to give each client a socket. It prints the CPU of both ends for each datagram, in µs.

use std::net::{SocketAddr, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use lagswarm_net::{
    DatagramEvent, DatagramListener, DatagramSet, LocalAddress, ReceiveBatch, SendBatch,
};
use lagswarm_system::process_usage;

const LENGTH: Duration = Duration::from_secs(8);

/// One direction of one thread's traffic, sent evenly.
#[derive(Clone, Copy)]
struct Flow {
    per_second: f64,
    bytes: usize,
    start: Instant,
    sent: usize,
}

impl Flow {
    /// Returns the numbers of the datagrams that have fallen due, and when the next one will.
    fn take_due(&mut self) -> (std::ops::Range<usize>, Instant) {
        let due = (self.start.elapsed().as_secs_f64() * self.per_second) as usize;
        let next = Duration::from_secs_f64((due + 1) as f64 / self.per_second);
        (
            std::mem::replace(&mut self.sent, due)..due,
            self.start + next,
        )
    }
}

/// Returns how many datagrams it received.
fn play(server: SocketAddr, thread: u8, clients: usize, has_own: bool, mut up: Flow) -> usize {
    let mut set = DatagramSet::new(clients).unwrap();
    for client in 0..clients {
        let numbered = LocalAddress::numbered(server, client as u64);
        let local = if has_own {
            LocalAddress::Own(None)
        } else {
            numbered
        };
        set.open(client, server, local).unwrap();
    }
    let (datagram, mut received) = (vec![thread; up.bytes], 0);
    while up.start.elapsed() < LENGTH {
        let (due, next) = up.take_due();
        due.for_each(|number| set.send(number % clients, &datagram));
        set.wait(next).unwrap();
        while let Some(event) = set.next_event() {
            received += usize::from(matches!(event, DatagramEvent::Received(_)));
        }
    }
    received
}

/// Returns how many datagrams it received.
fn serve(mut listener: DatagramListener, clients: usize, mut down: Flow) -> usize {
    let (mut incoming, mut outgoing) = (ReceiveBatch::new(1200), SendBatch::default());
    let (datagram, mut addresses, mut received) = (vec![0; down.bytes], Vec::new(), 0);
    while down.start.elapsed() < LENGTH {
        let (due, next) = down.take_due();
        for &to in due.filter_map(|number| addresses.get(number % clients)) {
            outgoing.push(to, &datagram);
        }
        listener.send(&mut outgoing);
        listener.wait(next, clients).unwrap();
        while listener.receive(&mut incoming) {
            // The clients send in turn, so the first datagrams name each one once.
            let senders = incoming.iter().map(|(from, _)| from);
            addresses.extend(senders.take(clients - addresses.len()));
            received += incoming.iter().count();
        }
    }
    received
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let mut numbers = arguments.iter().filter_map(|it| it.parse::<f64>().ok());
    let [clients, up_rate, up_bytes, down_rate, down_bytes] =
        [1000.0, 30.0, 100.0, 20.0, 600.0].map(|default| numbers.next().unwrap_or(default));
    let has_own = arguments.iter().any(|it| it == "own");
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = cores.min((clients as usize).div_ceil(500));
    let address = UdpSocket::bind("127.0.0.1:0")
        .and_then(|it| it.local_addr())
        .unwrap();
    let listeners = DatagramListener::bind(address, threads as u32, 0).unwrap();
    let (clients, start) = (clients as usize / listeners.len(), Instant::now());
    let flow = |rate: f64, bytes: f64| Flow {
        per_second: rate * clients as f64,
        bytes: bytes as usize,
        start,
        sent: 0,
    };
    let (up, down) = (flow(up_rate, up_bytes), flow(down_rate, down_bytes));
    let mut ends = Vec::new();
    for (listener, index) in listeners.into_iter().zip(0..) {
        ends.push(thread::spawn(move || serve(listener, clients, down)));
        ends.push(thread::spawn(move || {
            play(address, index, clients, has_own, up)
        }));
    }
    let received: usize = ends.into_iter().map(|end| end.join().unwrap()).sum();
    let cpu_s = process_usage().expect("this system reports CPU time").cpu_s;
    println!("{:.3}", cpu_s * 1e6 / received as f64);
}

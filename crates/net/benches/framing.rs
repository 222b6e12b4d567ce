//! Compares our WebSocket framing with tungstenite's, in memory and with a cold cache.
//!
//! On each connection in turn, the client sends 32 bytes and the server answers with 200. The time
//! is for writing and parsing one message. The memory is what one end keeps resident.

use std::hint::black_box;
use std::time::Instant;

use bytes::BytesMut;
use lagswarm_net::tungstenite::Message;
use lagswarm_net::tungstenite::protocol::frame::coding::{Data, OpCode};
use lagswarm_net::tungstenite::protocol::{Role, WebSocketConfig, WebSocketContext};
use lagswarm_net::{ConnectionLimits, Framing, MemoryStream, SocketEvent};
use lagswarm_system::process_usage;

const CONNECTIONS: usize = 5000;
const ROUNDS: usize = 100;

/// Opens the connections. Returns a function that times one round, and the bytes for each end.
fn prepare<E>(
    open: impl Fn(Role) -> E,
    mut transfer: impl FnMut(&mut E, &mut E, &[u8]) -> usize,
) -> (impl FnMut() -> f64, f64) {
    let resident = || {
        process_usage()
            .expect("this system reports memory")
            .rss_bytes as f64
    };
    let before = resident();
    let pair = |_| (open(Role::Client), open(Role::Server));
    let mut pairs: Vec<_> = (0..CONNECTIONS).map(pair).collect();
    // Real connections do not become ready in the order of their addresses.
    let mut order: Vec<_> = (0..CONNECTIONS).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let mut round = move || {
        let start = Instant::now();
        for &index in &order {
            let (client, server) = &mut pairs[index];
            assert_eq!(transfer(client, server, black_box(&[1; 32])), 32);
            assert_eq!(transfer(server, client, black_box(&[2; 200])), 200);
        }
        start.elapsed().as_nanos() as f64 / (2 * CONNECTIONS) as f64
    };
    round();
    (round, (resident() - before) / (2 * CONNECTIONS) as f64)
}

fn main() {
    let mut wire = Vec::new();
    let open = |role| Framing::new(role, ConnectionLimits::default());
    let (mut ours, our_bytes) = prepare(open, |from, to, payload| {
        wire.clear();
        from.write(OpCode::Data(Data::Binary), &[payload], &mut wire);
        match to.parse(&mut &wire[..], &mut Vec::new()) {
            Some(SocketEvent::Binary(bytes)) => black_box(bytes).len(),
            other => panic!("{other:?} is not the message"),
        }
    });

    // tungstenite gets the smallest buffers that fit, and its payloads reuse one allocation.
    let config = WebSocketConfig::default().read_buffer_size(256);
    let (mut wire, mut pool) = (Vec::new(), BytesMut::with_capacity(4096));
    let open = |role| WebSocketContext::new(role, Some(config.write_buffer_size(0)));
    let (mut theirs, their_bytes) = prepare(open, |from, to, payload| {
        wire.clear();
        pool.extend_from_slice(payload);
        let message = Message::Binary(pool.split().freeze());
        let (incoming, outgoing) = (&[][..], &mut wire);
        (from.write(&mut MemoryStream { incoming, outgoing }, message)).unwrap();
        let (incoming, outgoing) = (&wire[..], &mut Vec::new());
        black_box(to.read(&mut MemoryStream { incoming, outgoing }).unwrap()).len()
    });

    // In a live run, the kernel and the game evict a connection's state between its messages.
    let mut eviction = vec![0_u8; 128 << 20];
    let mut best = [f64::MAX; 2];
    for side in [0, 1].repeat(ROUNDS) {
        (black_box(&mut eviction).iter_mut().step_by(64)).for_each(|byte| *byte ^= 1);
        best[side] = best[side].min(if side == 0 { ours() } else { theirs() });
    }
    for (what, [ours, theirs]) in [
        ("ns per message", best),
        ("bytes per connection", [our_bytes, their_bytes]),
    ] {
        let ratio = theirs / ours;
        println!("{what}: ours {ours:.0}, tungstenite {theirs:.0}, ratio {ratio:.2}");
    }
}

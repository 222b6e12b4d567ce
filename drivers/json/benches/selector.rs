//! Measures the selector against `serde_json::Value` and `pointer`, by turns in one run.

use std::hint::black_box;
use std::time::Instant;

use lagswarm_bots::driver::Message;
use lagswarm_json::Encoding;
use lagswarm_json::selector::{JsonSelector, MatchText};
use serde_json::{Value, json};

/// The fastest round counts, because other processes can only slow a round down.
const ROUNDS: usize = 25;
const MESSAGES_PER_ROUND: u32 = 2000;
const SEQ: u64 = 1234;

fn main() {
    let reply = json!({"ack": SEQ, "state": "x".repeat(177)});
    compare("reply", &reply.to_string(), "/ack");
    let player = json!({"seq": SEQ, "pos": [12.5, 0.0, -40.25], "yaw": 1.571, "hp": 100});
    let players = Value::from_iter((0..32).map(|id| (id.to_string(), player.clone())));
    let snapshot = json!({"op": "state", "players": players});
    compare("32 players", &snapshot.to_string(), "/players/7/seq");
}

fn compare(name: &str, text: &str, pointer: &str) {
    let (mut selector, mut found) = (JsonSelector::new(Encoding::Json), Vec::new());
    let keys = pointer.split('/').skip(1);
    let node = selector.add(&Vec::from_iter(keys.map(|k| MatchText::Fixed(k.into()))));
    let (mut ours, mut theirs) = (f64::MAX, f64::MAX);
    for _ in 0..ROUNDS {
        ours = ours.min(nanos_per_message(|| {
            let message = Message::Text(black_box(text));
            let decoded = selector.decode(message, &[], &mut found, None).ok()?;
            decoded.found[node].scalar()?.parse().ok()
        }));
        theirs = theirs.min(nanos_per_message(|| {
            let value: Value = serde_json::from_str(black_box(text)).ok()?;
            value.pointer(pointer)?.as_u64()
        }));
    }
    let (bytes, ratio) = (text.len(), theirs / ours);
    println!("{name}, {bytes} bytes: selector {ours:.0} ns, Value {theirs:.0} ns, {ratio:.2}x");
}

fn nanos_per_message(mut read_seq: impl FnMut() -> Option<u64>) -> f64 {
    let start = Instant::now();
    for _ in 0..MESSAGES_PER_ROUND {
        assert_eq!(read_seq(), Some(SEQ));
    }
    start.elapsed().as_nanos() as f64 / f64::from(MESSAGES_PER_ROUND)
}

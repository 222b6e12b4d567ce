//! Measures the engine's timer queue against the indexed heaps of `orx-priority-queue`.
//!
//! Run it with `cargo bench -p lagswarm-bots --bench timer_queue`.

use std::time::Instant;

use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::TimerQueue;
use orx_priority_queue::{DaryHeapOfIndices, PriorityQueue, PriorityQueueDecKey};

const BOTS: usize = 2000;
const OPERATIONS: usize = 1_000_000;
const ROUNDS: usize = 15;

/// `set` changes one bot's time and returns the earliest time with its bot. The results are the
/// nanoseconds for each call, and a digest of the order in which the timers fired.
fn run(mut set: impl FnMut(usize, u64) -> (u64, usize)) -> (f64, u64) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut times = [0; BOTS];
    let (mut now, mut due, mut digest) = (0, 0, 0_u64);
    let start = Instant::now();
    for operation in 0..OPERATIONS {
        // A shooter has about 80 timers a second, and 20 messages, which may bring one forward.
        let later = now + rng.u64(1..25_000);
        let (bot, time) = if operation % 5 == 4 {
            let bot = rng.usize(..BOTS);
            (bot, later.min(times[bot]))
        } else {
            (due, later)
        };
        times[bot] = time;
        (now, due) = set(bot, time);
        digest = digest.wrapping_mul(31).wrapping_add(due as u64);
    }
    (
        start.elapsed().as_nanos() as f64 / OPERATIONS as f64,
        digest,
    )
}

fn tournament_tree() -> (f64, u64) {
    let mut queue = TimerQueue::new(BOTS);
    (0..BOTS).for_each(|bot| queue.set(bot, Time::ZERO));
    run(|bot, time| {
        queue.set(bot, Time::from_micros(time));
        let (time, bot) = queue.first();
        (time.as_micros(), bot)
    })
}

/// As in the tree, the key holds the time and the bot, so one comparison also breaks ties.
fn heap<const ARITY: usize>() -> (f64, u64) {
    let mut heap = DaryHeapOfIndices::<usize, u64, ARITY>::with_index_bound(BOTS);
    (0..BOTS).for_each(|bot| heap.push(bot, bot as u64));
    run(|bot, time| {
        heap.update_key(&bot, time << 20 | bot as u64);
        let &(bot, key) = heap.peek().expect("nothing is ever removed");
        (key >> 20, bot)
    })
}

fn main() {
    let mut least = [f64::MAX; 4];
    for _ in 0..ROUNDS {
        let round = [tournament_tree(), heap::<2>(), heap::<4>(), heap::<8>()];
        for (least, (nanos, digest)) in least.iter_mut().zip(round) {
            assert_eq!(digest, round[0].1, "the timers fired in another order");
            *least = least.min(nanos);
        }
    }
    let names = ["TimerQueue", "2-ary heap", "4-ary heap", "8-ary heap"];
    for (name, nanos) in names.into_iter().zip(least) {
        let ratio = nanos / least[0];
        println!("{name}: {nanos:.1} ns an operation, {ratio:.2} times TimerQueue");
    }
}

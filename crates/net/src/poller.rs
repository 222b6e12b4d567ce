//! Waits for sockets and deadlines, precisely and with few wake-ups.
//!
//! The portable poll call counts in milliseconds, so the last part of a wait is a plain sleep. A
//! busy loop sleeps that way too: a thread that is not parked in the poll call need not be woken
//! by each packet, and that wake-up costs its sender more than the packet does.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lagswarm_system::{longest_poll, sharpen_timers};
use mio::{Events, Poll, Registry, Token};

const WAKER: Token = Token(usize::MAX);
const EVENTS_PER_POLL: usize = 4096;
/// The longest plain sleep, during which no socket is polled, if the pace asks for less.
const MIN_SLEEP: Duration = Duration::from_micros(50);
/// The kernel lets a poll overrun by a thousandth of its length, so long waits are split.
const MAX_POLL_MS: u64 = 100;

/// How much delay a loop trades for fewer wake-ups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollPacing {
    /// The time from one poll of the sockets to the next. A message waits at most this long to be
    /// read, and an idle loop reads it at once.
    pub reads: Duration,
    /// The least time from one wake-up to the next deadline. An earlier deadline is postponed.
    pub deadlines: Duration,
}

impl PollPacing {
    /// From 0.25 ms for a few connections to 1 ms for 1,000. A sleep can cost as much as several
    /// messages, so a busy loop takes fewer.
    pub fn for_connections(count: usize) -> Self {
        let quantum = Duration::from_micros((count as u64).clamp(250, 1000));
        Self {
            reads: quantum,
            deadlines: quantum,
        }
    }

    /// The same range, reached at half the clients, because a datagram costs half as much.
    pub fn for_datagram_clients(count: usize) -> Self {
        Self::for_connections(2 * count)
    }
}

impl Default for PollPacing {
    fn default() -> Self {
        Self::for_connections(0)
    }
}

/// Ends a [`SocketSet::wait`](crate::SocketSet::wait) from another thread.
#[derive(Clone, Debug)]
pub struct Waker(Arc<mio::Waker>);

impl Waker {
    /// Ends the wait under way, or else the next one.
    pub fn wake(&self) {
        // It fails only when the loop is gone, and then there is nobody to wake.
        let _ = self.0.wake();
    }
}

/// The wait of one loop.
pub struct Poller {
    poll: Poll,
    events: Events,
    pub(crate) waker: Waker,
    /// It may be changed between waits.
    pub pace: PollPacing,
    last_wake: Instant,
}

impl Poller {
    /// Makes one that watches nothing yet.
    ///
    /// # Errors
    /// The process has no file descriptor left.
    pub fn new(pace: PollPacing) -> io::Result<Self> {
        sharpen_timers();
        let poll = Poll::new()?;
        let waker = Waker(Arc::new(mio::Waker::new(poll.registry(), WAKER)?));
        Ok(Self {
            poll,
            events: Events::with_capacity(EVENTS_PER_POLL),
            waker,
            pace,
            last_wake: Instant::now(),
        })
    }

    /// Where sockets are registered. The token `usize::MAX` is taken.
    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// Returns once there are events or the deadline has come, and gives the time.
    ///
    /// # Errors
    /// The kernel's poll call failed.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<Instant> {
        let mut now = Instant::now();
        let deadline = deadline.map(|at| at.max(self.last_wake + self.pace.deadlines));
        let mut sleep = (self.last_wake + self.pace.reads).saturating_duration_since(now);
        loop {
            let left = deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(now));
            let timeout = if sleep.is_zero() {
                poll_timeout(left)
            } else {
                std::thread::sleep(sleep.min(left));
                Duration::ZERO
            };
            self.poll(timeout)?;
            now = Instant::now();
            if !self.events.is_empty() || deadline.is_some_and(|at| at <= now) {
                self.last_wake = now;
                return Ok(now);
            }
            let near = deadline.is_some_and(|at| poll_timeout(at - now).is_zero());
            sleep = if near {
                self.pace.reads.max(MIN_SLEEP)
            } else {
                Duration::ZERO
            };
        }
    }

    /// Sleeps until the next read is due, for a loop so busy that there is always something to read.
    pub(crate) fn sleep(&mut self) {
        let next = self.last_wake + self.pace.reads;
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
        self.last_wake = Instant::now();
        self.events.clear();
    }

    /// Gathers events, waiting at most `timeout` for the first.
    pub(crate) fn poll(&mut self, timeout: Duration) -> io::Result<()> {
        loop {
            // Polling again after a signal lets a process that was stopped see what has arrived.
            match self.poll.poll(&mut self.events, Some(timeout)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => return outcome,
            }
        }
    }

    /// What the last wait found.
    pub fn events(&self) -> impl Iterator<Item = &mio::event::Event> {
        self.events.iter().filter(|event| event.token() != WAKER)
    }
}

/// The longest poll that ends within `left`.
fn poll_timeout(left: Duration) -> Duration {
    let whole_ms = longest_poll(left).as_millis();
    Duration::from_millis(whole_ms.min(MAX_POLL_MS.into()) as u64)
}

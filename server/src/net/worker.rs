//! One thread's loop: its sockets in, its core's ticks on time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, UNIX_EPOCH};

use lagswarm_base::prefetch::{HOPS, prefetch};
use lagswarm_base::time::Time;
use lagswarm_metrics::DisconnectReason;
use lagswarm_metrics::{Measurements, Recorder};
use lagswarm_net::{CloseCode, Connection, End, Event, Key, Pace, Sockets, Waker};
use lagswarm_net::{ConnectionId, Outbox, ServerCore};
use tokio::sync::oneshot;

use super::{Options, drop_counter};

/// Frames of any kind that one connection may send in a second; no honest setting needs half.
const FRAMES_PER_SECOND: u64 = 400;
/// Unused allowance is kept for the burst that follows a stall, up to this much.
const MAX_SAVED: Duration = Duration::from_secs(60);
const FIRST_ALLOWANCE: Duration = Duration::from_secs(2);
/// How long reading may keep a due tick waiting, unless the last ticks took longer themselves.
const READ_SLICE: Duration = Duration::from_millis(1);
const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(1);

/// The time of day when the server started, moved on by a clock that never steps.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    start: Instant,
    unix: Time,
}

impl Clock {
    pub(super) fn start() -> Self {
        let unix = Time::ZERO + UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            start: Instant::now(),
            unix,
        }
    }

    fn now(self) -> Time {
        self.unix + self.start.elapsed()
    }

    fn instant(self, time: Time) -> Instant {
        self.start + (time - self.unix)
    }
}

/// The queue is bounded by the limit on connections, and by one report at a time.
enum Order {
    Admit(Box<Connection>),
    Report(oneshot::Sender<Measurements>),
}

/// The door's side of a worker. The worker stops when this is dropped.
pub(super) struct Handle {
    // Before `wake`, so that the worker wakes to a closed channel.
    orders: Sender<Order>,
    wake: WakeOnDrop,
    connections: Arc<AtomicU32>,
}

struct WakeOnDrop(Waker);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.wake();
    }
}

/// Counts a connection for as long as its socket is open.
struct Ticket(Arc<AtomicU32>);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Handle {
    pub(super) fn connections(&self) -> u32 {
        self.connections.load(Ordering::Relaxed)
    }

    pub(super) fn admit(&self, connection: Connection) {
        self.connections.fetch_add(1, Ordering::Relaxed);
        let ticket = Ticket(Arc::clone(&self.connections));
        self.order(Order::Admit(Box::new(connection.holding(ticket))));
    }

    /// Asks for what was measured since the last time.
    pub(super) fn report(&self) -> oneshot::Receiver<Measurements> {
        let (answer, answered) = oneshot::channel();
        self.order(Order::Report(answer));
        answered
    }

    fn order(&self, order: Order) {
        // A worker that has failed drops the order, and `Server::is_running` tells.
        let _ = self.orders.send(order);
        self.wake.0.wake();
    }
}

pub(super) fn start(
    core: impl ServerCore + Send + 'static,
    clock: Clock,
    options: &Options,
) -> io::Result<(Handle, JoinHandle<io::Result<()>>)> {
    let sockets = Sockets::new(Pace::default())?;
    let (orders, inbox) = mpsc::channel();
    let handle = Handle {
        orders,
        wake: WakeOnDrop(sockets.waker()),
        connections: Arc::default(),
    };
    let worker = Worker {
        core,
        wire: Wire(sockets),
        guests: Vec::new(),
        recorder: Recorder::default(),
        clock,
        handshake_timeout: options.handshake_timeout,
        idle_timeout: options.idle_timeout,
    };
    let thread = thread::Builder::new()
        .name("match".into())
        .spawn(move || worker.run(&inbox))?;
    Ok((handle, thread))
}

struct Wire(Sockets);

impl Outbox for Wire {
    fn send(&mut self, connection: ConnectionId, parts: &[&[u8]]) {
        self.0.send_binary(Key(connection.0), parts);
    }

    fn prefetch(&self, connection: ConnectionId) {
        self.0.prefetch(Key(connection.0));
    }
}

struct Guest {
    has_spoken: bool,
    /// Counted in sweeps, so that time in which the server was frozen is held against nobody.
    silent: Duration,
    /// Its frames so far have used up the allowance until then.
    spent_until: Time,
}

impl Guest {
    fn spend(&mut self, now: Time) -> Result<(), DisconnectReason> {
        let cost = Duration::from_micros(1_000_000 / FRAMES_PER_SECOND);
        self.spent_until = self.spent_until.max(now - MAX_SAVED) + cost;
        (self.spent_until <= now)
            .then_some(())
            .ok_or(DisconnectReason::Flood)
    }
}

struct Worker<S> {
    core: S,
    wire: Wire,
    /// By key.
    guests: Vec<Option<Guest>>,
    recorder: Recorder,
    clock: Clock,
    handshake_timeout: Duration,
    idle_timeout: Duration,
}

impl<S: ServerCore> Worker<S> {
    fn run(mut self, inbox: &Receiver<Order>) -> io::Result<()> {
        let sweep_pause =
            (self.handshake_timeout.min(self.idle_timeout) / 4).min(LONGEST_SWEEP_PAUSE);
        let (mut next_sweep, mut ticking) = (self.clock.now(), Duration::ZERO);
        loop {
            let deadline = self
                .core
                .next_deadline()
                .map_or(next_sweep, |tick| tick.min(next_sweep));
            self.wire.0.wait(Some(self.clock.instant(deadline)))?;
            let now = self.read(deadline, ticking.max(READ_SLICE));
            ticking = self.tick(now);
            if now >= next_sweep {
                self.sweep(sweep_pause);
                next_sweep = now + sweep_pause;
            }
            if !self.obey(inbox) {
                return self.shut_down();
            }
        }
    }

    /// Handles what has come. It stops early for `deadline`, but not before `slice` has passed, so
    /// that neither reading nor ticking starves the other under overload.
    fn read(&mut self, deadline: Time, slice: Duration) -> Time {
        let mut now = self.clock.now();
        let until = deadline.max(now + slice);
        for hop in HOPS {
            for Key(index) in self.wire.0.next_to_read() {
                prefetch(&self.guests[index as usize]);
                self.core.prefetch(ConnectionId(index), hop);
            }
        }
        while now < until
            && let Some((key, event)) = self.wire.0.next_event()
        {
            now = self.clock.now();
            if let Err(reason) = self.handle(now, key, event) {
                self.expel(key, reason);
            }
        }
        self.clock.now()
    }

    fn handle(&mut self, now: Time, key: Key, event: Event) -> Result<(), DisconnectReason> {
        let Some(guest) = self.guests.get_mut(key.0 as usize).and_then(Option::as_mut) else {
            return Ok(());
        };
        match event {
            Event::Binary(bytes) => {
                guest.spend(now)?;
                (guest.has_spoken, guest.silent) = (true, Duration::ZERO);
                self.core
                    .handle_message(now, ConnectionId(key.0), &bytes, &mut self.wire)
            }
            Event::Control => guest.spend(now),
            Event::Text(_) | Event::Ended(End::Malformed(_)) => Err(DisconnectReason::Malformed),
            Event::Ended(End::Oversized) => Err(DisconnectReason::Oversized),
            Event::Ended(End::Backlog) => Err(DisconnectReason::SlowReader),
            Event::Ended(End::Closed { .. } | End::Lost(_)) => {
                self.forget(key);
                self.wire.0.remove(key);
                Ok(())
            }
        }
    }

    /// Runs every tick that was due at `due_by`, and gives how long that took.
    fn tick(&mut self, due_by: Time) -> Duration {
        // Answers to pings go out first: behind a tick they would read as a slower network.
        self.wire.0.flush();
        let mut now = None;
        while self.core.next_deadline().is_some_and(|due| due <= due_by) {
            self.core
                .handle_deadline(now.unwrap_or_else(|| self.clock.now()), &mut self.wire);
            self.wire.0.flush();
            now = Some(self.clock.now());
        }
        now.map_or(Duration::ZERO, |now| now - due_by)
    }

    fn sweep(&mut self, pause: Duration) {
        let connections = self.guests.iter().flatten().count();
        self.wire.0.set_pace(Pace::for_connections(connections));
        for index in 0..self.guests.len() {
            let Some(guest) = &mut self.guests[index] else {
                continue;
            };
            let (limit, reason) = match guest.has_spoken {
                true => (self.idle_timeout, DisconnectReason::Idle),
                false => (self.handshake_timeout, DisconnectReason::HandshakeTimeout),
            };
            guest.silent += pause;
            if guest.silent > limit {
                self.expel(Key(index as u32), reason);
            }
        }
    }

    /// False once the door has gone.
    fn obey(&mut self, inbox: &Receiver<Order>) -> bool {
        loop {
            match inbox.try_recv() {
                Ok(Order::Admit(connection)) => self.admit(*connection),
                Ok(Order::Report(answer)) => {
                    let mut measured = self.core.take_measurements();
                    measured.merge(&self.recorder.take());
                    // Nobody waits for it only while the server stops.
                    let _ = answer.send(measured);
                }
                Err(error) => return error == TryRecvError::Empty,
            }
        }
    }

    fn admit(&mut self, connection: Connection) {
        let Ok(Key(index)) = self.wire.0.insert(connection) else {
            return self.recorder.count("server_accept_errors", 1);
        };
        let (index, spent_until) = (index as usize, self.clock.now() - FIRST_ALLOWANCE);
        self.guests
            .resize_with(self.guests.len().max(index + 1), || None);
        self.guests[index] = Some(Guest {
            has_spoken: false,
            silent: Duration::ZERO,
            spent_until,
        });
        self.recorder.count("server_connections", 1);
    }

    fn forget(&mut self, key: Key) {
        self.guests[key.0 as usize] = None;
        self.core.handle_disconnect(ConnectionId(key.0));
    }

    fn expel(&mut self, key: Key, reason: DisconnectReason) {
        self.forget(key);
        self.recorder.count(&drop_counter(reason), 1);
        self.wire
            .0
            .dismiss(key, close_code(reason), reason.as_ref());
    }

    fn shut_down(mut self) -> io::Result<()> {
        let reason = DisconnectReason::Shutdown;
        for (key, _) in (0..).zip(&self.guests).filter(|(_, guest)| guest.is_some()) {
            self.wire
                .0
                .dismiss(Key(key), close_code(reason), reason.as_ref());
        }
        // Each dismissed socket goes when its peer answers, or when its linger is over.
        while !self.wire.0.is_empty() {
            self.wire
                .0
                .wait(Some(Instant::now() + LONGEST_SWEEP_PAUSE))?;
            while self.wire.0.next_event().is_some() {}
        }
        Ok(())
    }
}

pub(super) fn close_code(reason: DisconnectReason) -> CloseCode {
    match reason {
        DisconnectReason::Shutdown => CloseCode::Away,
        DisconnectReason::ServerFull => CloseCode::Again,
        DisconnectReason::Oversized => CloseCode::Size,
        _ => CloseCode::Policy,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_burst_after_a_stall_is_allowed_and_a_flood_is_not() {
        let start = Time::ZERO + Duration::from_secs(1000);
        let burst_after = |seconds| {
            let mut guest = Guest {
                has_spoken: true,
                silent: Duration::ZERO,
                spent_until: start,
            };
            let now = start + Duration::from_secs(seconds);
            std::iter::from_fn(|| guest.spend(now).ok()).count()
        };
        assert_eq!([1, 30, 600].map(burst_after), [400, 12_000, 24_000]);
    }
}

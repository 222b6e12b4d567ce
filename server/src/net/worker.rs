//! One worker thread: it reads its sockets, and runs its core's ticks on time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, UNIX_EPOCH};

use lagswarm_base::time::Time;
use lagswarm_metrics::{DisconnectReason, Measurements, MetricsRecorder, names};
use lagswarm_net::{
    CloseCode, Connection, ConnectionId, PollPacing, ServerCore, SocketEvent, SocketSet, Waker,
};
use tokio::sync::oneshot;

use super::disconnect::{close_code, disconnect_counter, offence};
use super::options::ServeOptions;
use super::prefetch;

/// The frames of any kind that one connection may send in a second. Honest clients need under half.
const FRAMES_PER_SECOND: u64 = 400;
/// Unused allowance is kept for the burst that follows a stall, up to this much.
const MAX_SAVED_ALLOWANCE: Duration = Duration::from_secs(60);
const FIRST_ALLOWANCE: Duration = Duration::from_secs(2);
/// How long reading may keep a due tick waiting, unless the last ticks took longer themselves.
const READ_SLICE: Duration = Duration::from_millis(1);
const MAX_SWEEP_PAUSE: Duration = Duration::from_secs(1);

/// Unix time that never steps: the time of day at the start, plus monotonic time since then.
#[derive(Clone, Copy)]
pub(super) struct UnixClock {
    start: Instant,
    unix: Time,
}

impl UnixClock {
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
enum ServerWorkerCommand {
    Admit(Box<Connection>),
    Report(oneshot::Sender<Measurements>),
}

/// The listener's handle to a worker. The worker stops when this is dropped.
pub(super) struct ServerWorkerHandle {
    // This is dropped before `wake`, so that the worker wakes to a closed channel.
    commands: Sender<ServerWorkerCommand>,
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
struct ConnectionGuard(Arc<AtomicU32>);

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl ServerWorkerHandle {
    pub(super) fn connections(&self) -> u32 {
        self.connections.load(Ordering::Relaxed)
    }

    pub(super) fn admit(&self, connection: Connection) {
        self.connections.fetch_add(1, Ordering::Relaxed);
        let guard = ConnectionGuard(Arc::clone(&self.connections));
        self.send(ServerWorkerCommand::Admit(Box::new(
            connection.holding(guard),
        )));
    }

    /// Asks for what was measured since the last time.
    pub(super) fn report(&self) -> oneshot::Receiver<Measurements> {
        let (answer, answered) = oneshot::channel();
        self.send(ServerWorkerCommand::Report(answer));
        answered
    }

    fn send(&self, command: ServerWorkerCommand) {
        // A worker that has failed drops the command, and `Server::is_running` reports the failure.
        let _ = self.commands.send(command);
        self.wake.0.wake();
    }
}

pub(super) fn start(
    core: impl ServerCore + Send + 'static,
    clock: UnixClock,
    options: &ServeOptions,
) -> io::Result<(ServerWorkerHandle, JoinHandle<io::Result<()>>)> {
    let sockets = SocketSet::new(PollPacing::default())?;
    let (commands, inbox) = mpsc::channel();
    let handle = ServerWorkerHandle {
        commands,
        wake: WakeOnDrop(sockets.waker()),
        connections: Arc::default(),
    };
    let worker = MatchWorker {
        core,
        sockets,
        states: Vec::new(),
        recorder: MetricsRecorder::default(),
        clock,
        handshake_timeout: options.handshake_timeout,
        idle_timeout: options.idle_timeout,
    };
    let thread = thread::Builder::new()
        .name("match".into())
        .spawn(move || worker.run(&inbox))?;
    Ok((handle, thread))
}

struct ConnectionState {
    has_sent: bool,
    /// It grows only in sweeps, so that a pause of the whole server times no client out.
    idle_for: Duration,
    /// The frames so far have used up the rate limit's allowance until this time.
    spent_until: Time,
}

impl ConnectionState {
    fn spend(&mut self, now: Time) -> Result<(), DisconnectReason> {
        let cost = Duration::from_micros(1_000_000 / FRAMES_PER_SECOND);
        self.spent_until = self.spent_until.max(now - MAX_SAVED_ALLOWANCE) + cost;
        (self.spent_until <= now)
            .then_some(())
            .ok_or(DisconnectReason::Flood)
    }
}

struct MatchWorker<S> {
    core: S,
    sockets: SocketSet,
    /// Indexed by connection id.
    states: Vec<Option<ConnectionState>>,
    recorder: MetricsRecorder,
    clock: UnixClock,
    handshake_timeout: Duration,
    idle_timeout: Duration,
}

impl<S: ServerCore> MatchWorker<S> {
    fn run(mut self, inbox: &Receiver<ServerWorkerCommand>) -> io::Result<()> {
        let sweep_pause = (self.handshake_timeout.min(self.idle_timeout) / 4).min(MAX_SWEEP_PAUSE);
        let (mut next_sweep, mut ticking) = (self.clock.now(), Duration::ZERO);
        loop {
            let deadline = self
                .core
                .next_deadline()
                .map_or(next_sweep, |tick| tick.min(next_sweep));
            self.sockets.wait(Some(self.clock.instant(deadline)))?;
            let now = self.read(deadline, ticking.max(READ_SLICE));
            ticking = self.tick(now);
            if now >= next_sweep {
                self.sweep(sweep_pause);
                next_sweep = now + sweep_pause;
            }
            if !self.run_commands(inbox) {
                return self.shut_down();
            }
        }
    }

    /// Handles the messages that have arrived. It stops early for `deadline`, but not before
    /// `slice` has passed, so that neither reading nor ticking starves the other under overload.
    fn read(&mut self, deadline: Time, slice: Duration) -> Time {
        let mut now = self.clock.now();
        let until = deadline.max(now + slice);
        prefetch::next_reads(&self.sockets, &self.states, &self.core);
        while now < until
            && let Some((id, event)) = self.sockets.next_event()
        {
            now = self.clock.now();
            if let Err(reason) = self.handle(now, id, event) {
                self.disconnect(id, close_code(reason), reason);
            }
        }
        self.clock.now()
    }

    fn handle(
        &mut self,
        now: Time,
        id: ConnectionId,
        event: SocketEvent,
    ) -> Result<(), DisconnectReason> {
        let Some(state) = self.states.get_mut(id.0 as usize).and_then(Option::as_mut) else {
            return Ok(());
        };
        match event {
            SocketEvent::Binary(bytes) => {
                state.spend(now)?;
                (state.has_sent, state.idle_for) = (true, Duration::ZERO);
                self.core.handle_message(now, id, &bytes, &mut self.sockets)
            }
            SocketEvent::Control => state.spend(now),
            SocketEvent::Text(_) => Err(DisconnectReason::Malformed),
            SocketEvent::Ended(end) => {
                if let Some((code, reason)) = offence(&end) {
                    self.disconnect(id, code, reason);
                } else {
                    self.forget(id);
                    self.sockets.remove(id);
                }
                Ok(())
            }
        }
    }

    /// Runs every tick that was due at `due_by`, and gives how long that took.
    fn tick(&mut self, due_by: Time) -> Duration {
        // Answers to pings go out first: behind a tick they would read as a slower network.
        self.sockets.flush();
        let mut now = None;
        while self.core.next_deadline().is_some_and(|due| due <= due_by) {
            self.core
                .handle_deadline(now.unwrap_or_else(|| self.clock.now()), &mut self.sockets);
            self.sockets.flush();
            now = Some(self.clock.now());
        }
        now.map_or(Duration::ZERO, |now| now - due_by)
    }

    fn sweep(&mut self, pause: Duration) {
        let connections = self.states.iter().flatten().count();
        self.sockets
            .set_pace(PollPacing::for_connections(connections));
        for index in 0..self.states.len() {
            let Some(state) = &mut self.states[index] else {
                continue;
            };
            let (limit, reason) = match state.has_sent {
                true => (self.idle_timeout, DisconnectReason::Idle),
                false => (self.handshake_timeout, DisconnectReason::HandshakeTimeout),
            };
            state.idle_for += pause;
            if state.idle_for > limit {
                self.disconnect(ConnectionId(index as u32), close_code(reason), reason);
            }
        }
    }

    /// Returns false when the listener has shut down.
    fn run_commands(&mut self, inbox: &Receiver<ServerWorkerCommand>) -> bool {
        loop {
            match inbox.try_recv() {
                Ok(ServerWorkerCommand::Admit(connection)) => self.admit(*connection),
                Ok(ServerWorkerCommand::Report(answer)) => {
                    let mut measured = self.core.take_measurements();
                    measured.merge(&self.recorder.take());
                    // The receiver is gone only when the server is stopping.
                    let _ = answer.send(measured);
                }
                Err(error) => return error == TryRecvError::Empty,
            }
        }
    }

    fn admit(&mut self, connection: Connection) {
        let Ok(ConnectionId(index)) = self.sockets.insert(connection) else {
            return self.recorder.count(names::SERVER_ACCEPT_ERRORS, 1);
        };
        let (index, spent_until) = (index as usize, self.clock.now() - FIRST_ALLOWANCE);
        self.states
            .resize_with(self.states.len().max(index + 1), || None);
        self.states[index] = Some(ConnectionState {
            has_sent: false,
            idle_for: Duration::ZERO,
            spent_until,
        });
        self.recorder.count(names::SERVER_CONNECTIONS, 1);
    }

    fn forget(&mut self, id: ConnectionId) {
        self.states[id.0 as usize] = None;
        self.core.handle_disconnect(id);
    }

    fn disconnect(&mut self, id: ConnectionId, code: CloseCode, reason: DisconnectReason) {
        self.forget(id);
        self.recorder.count(&disconnect_counter(reason), 1);
        self.sockets.close(id, code, reason.as_ref());
    }

    fn shut_down(mut self) -> io::Result<()> {
        let reason = DisconnectReason::Shutdown;
        for (id, _) in (0..).zip(&self.states).filter(|(_, state)| state.is_some()) {
            self.sockets
                .close(ConnectionId(id), close_code(reason), reason.as_ref());
        }
        // Each socket is closed when its peer answers, or after `LINGER`.
        while !self.sockets.is_empty() {
            self.sockets.wait(Some(Instant::now() + MAX_SWEEP_PAUSE))?;
            while self.sockets.next_event().is_some() {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_burst_after_a_stall_is_allowed_and_a_flood_is_not() {
        let start = Time::ZERO + Duration::from_secs(1000);
        let burst_after = |seconds| {
            let mut state = ConnectionState {
                has_sent: true,
                idle_for: Duration::ZERO,
                spent_until: start,
            };
            let now = start + Duration::from_secs(seconds);
            std::iter::from_fn(|| state.spend(now).ok()).count()
        };
        assert_eq!([1, 30, 600].map(burst_after), [400, 12_000, 24_000]);
    }
}

//! One worker thread: it reads its WebSockets, and runs its core's ticks on time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lagswarm_base::time::Time;
use lagswarm_metrics::{DisconnectReason, MetricsRecorder, names};
use lagswarm_net::{
    CloseCode, Connection, ConnectionId, PollPacing, ServerCore, SocketEvent, SocketSet,
};

use super::clock::UnixClock;
use super::disconnect::{close_code, offence};
use super::handle::{ServerWorkerCommand, ServerWorkerHandle};
use super::options::ServeOptions;
use super::prefetch;
use crate::connection_limits::{ConnectionState, disconnect_counter};

/// How long reading may keep a due tick waiting, unless the last ticks took longer themselves.
pub(super) const READ_SLICE: Duration = Duration::from_millis(1);
const MAX_SWEEP_PAUSE: Duration = Duration::from_secs(1);

pub(super) fn start(
    core: impl ServerCore + Send + 'static,
    clock: UnixClock,
    options: &ServeOptions,
    connections: Arc<AtomicU32>,
) -> io::Result<(ServerWorkerHandle, JoinHandle<io::Result<()>>)> {
    let sockets = SocketSet::new(PollPacing::default())?;
    let (handle, inbox) = ServerWorkerHandle::new(sockets.waker(), connections);
    let worker = WebSocketWorker {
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

struct WebSocketWorker<S> {
    core: S,
    sockets: SocketSet,
    /// Indexed by connection id.
    states: Vec<Option<ConnectionState>>,
    recorder: MetricsRecorder,
    clock: UnixClock,
    handshake_timeout: Duration,
    idle_timeout: Duration,
}

impl<S: ServerCore> WebSocketWorker<S> {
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
                state.handle_message(now)?;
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
            if let Err(reason) = state.sweep(pause, self.handshake_timeout, self.idle_timeout) {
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
        let index = index as usize;
        self.states
            .resize_with(self.states.len().max(index + 1), || None);
        self.states[index] = Some(ConnectionState::new(self.clock.now()));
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

//! How the listener's thread speaks to a worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use lagswarm_metrics::Measurements;
use lagswarm_net::{Connection, Waker};
use tokio::sync::oneshot;

/// The queue is bounded by the limit on connections, and by one report at a time.
pub(super) enum ServerWorkerCommand {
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
    /// Returns the handle and the worker's inbox.
    pub(super) fn new(
        waker: Waker,
        connections: Arc<AtomicU32>,
    ) -> (Self, Receiver<ServerWorkerCommand>) {
        let (commands, inbox) = mpsc::channel();
        let wake = WakeOnDrop(waker);
        (
            Self {
                commands,
                wake,
                connections,
            },
            inbox,
        )
    }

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

//! One worker thread: it reads its share of the UDP port, and runs its core's ticks on time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lagswarm_base::prefetch::HOPS;
use lagswarm_base::time::Time;
use lagswarm_metrics::names;
use lagswarm_net::{DatagramListener, ReceiveBatch, SendBatch, ServerCore};
use lagswarm_shared::datagram::MAX_DATAGRAM_BYTES;

use super::clock::UnixClock;
use super::handle::{ServerWorkerCommand, ServerWorkerHandle};
use super::websocket_worker::READ_SLICE;
use crate::datagram::DatagramEndpoint;

struct UdpWorker<S> {
    endpoint: DatagramEndpoint<S>,
    listener: DatagramListener,
    received: ReceiveBatch,
    unsent: SendBatch,
    clock: UnixClock,
}

pub(super) fn start(
    endpoint: DatagramEndpoint<impl ServerCore + Send + 'static>,
    listener: DatagramListener,
    clock: UnixClock,
    connections: Arc<AtomicU32>,
) -> io::Result<(ServerWorkerHandle, JoinHandle<io::Result<()>>)> {
    let (handle, inbox) = ServerWorkerHandle::new(listener.waker(), connections);
    let worker = UdpWorker {
        endpoint,
        listener,
        received: ReceiveBatch::new(MAX_DATAGRAM_BYTES),
        unsent: SendBatch::default(),
        clock,
    };
    let thread = thread::Builder::new().name("match".into());
    Ok((handle, thread.spawn(move || worker.run(&inbox))?))
}

impl<S: ServerCore> UdpWorker<S> {
    fn run(mut self, inbox: &Receiver<ServerWorkerCommand>) -> io::Result<()> {
        let mut ticking = Duration::ZERO;
        while self.run_commands(inbox) {
            let deadline = self.endpoint.next_deadline();
            self.listener
                .wait(self.clock.instant(deadline), self.endpoint.connections())?;
            let now = self.read(deadline, ticking.max(READ_SLICE));
            ticking = self.tick(now);
        }
        self.endpoint.shut_down(&mut self.unsent);
        self.listener.send(&mut self.unsent);
        Ok(())
    }

    /// Handles the datagrams that have arrived. It stops early for `deadline`, but not before
    /// `slice` has passed, so that neither reading nor ticking starves the other under overload.
    fn read(&mut self, deadline: Time, slice: Duration) -> Time {
        let mut now = self.clock.now();
        let until = deadline.max(now + slice);
        while now < until && self.listener.receive(&mut self.received) {
            for hop in HOPS {
                for (_, datagram) in self.received.iter() {
                    self.endpoint.prefetch(datagram, hop);
                }
            }
            now = self.clock.now();
            for (addresses, datagram) in self.received.iter() {
                self.endpoint
                    .handle_datagram(now, addresses, datagram, &mut self.unsent);
            }
            // Answers to pings go out first: behind a tick they would read as a slower network.
            self.listener.send(&mut self.unsent);
            now = self.clock.now();
        }
        now
    }

    /// Runs every tick that was due at `due_by`, and gives how long that took.
    fn tick(&mut self, due_by: Time) -> Duration {
        let mut now = due_by;
        while self.endpoint.next_deadline() <= due_by {
            self.endpoint.handle_deadline(now, &mut self.unsent);
            self.listener.send(&mut self.unsent);
            now = self.clock.now();
        }
        now - due_by
    }

    /// Returns false when the listener has shut down.
    fn run_commands(&mut self, inbox: &Receiver<ServerWorkerCommand>) -> bool {
        loop {
            match inbox.try_recv() {
                Ok(ServerWorkerCommand::Admit(_)) => unreachable!("WebSockets go to other workers"),
                Ok(ServerWorkerCommand::Report(answer)) => {
                    let drops = self.listener.take_kernel_drops();
                    self.endpoint
                        .recorder
                        .count(names::SERVER_KERNEL_DROPPED, drops);
                    // The receiver is gone only when the server is stopping.
                    let _ = answer.send(self.endpoint.take_measurements());
                }
                Err(error) => return error == TryRecvError::Empty,
            }
        }
    }
}

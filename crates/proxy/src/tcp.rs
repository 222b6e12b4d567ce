//! The relay for TCP. A client is a connection.

use std::io::{self, ErrorKind};
use std::mem::{replace, take};
use std::net::{Shutdown, SocketAddr};
use std::time::{Duration, Instant};

use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;
use lagswarm_net::{PollPacing, Poller, listening_socket};
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Token};
use socket2::SockRef;

use crate::client::Flow;
use crate::connection::{HalfClosable, RelayedConnection};
use crate::link_table::LinkTable;
use crate::relay::{Backlog, Relay};
use crate::route::ProxyRoute;
use crate::series::ClientEnd;

/// A connection's tokens are twice its index, plus the flow that the socket sends.
const LISTENER: Token = Token(usize::MAX - 1);
const ACCEPTS_PER_ROUND: usize = 8;

impl HalfClosable for TcpStream {
    fn close_writing(&mut self) -> io::Result<()> {
        self.shutdown(Shutdown::Write)
    }
}

struct TcpClient {
    connection: RelayedConnection<TcpStream>,
    is_connected: bool,
    /// Whether it is in the list of those to read.
    is_listed: bool,
}

pub(crate) struct TcpRelay {
    poller: Poller,
    listener: TcpListener,
    may_accept: bool,
    has_accept_failed: bool,
    target: SocketAddr,
    clients: Vec<Option<TcpClient>>,
    /// The clients whose sockets have not been drained. No further event comes for those.
    readable: Vec<usize>,
}

impl TcpRelay {
    /// Also returns the address that it listens on.
    pub(crate) fn bind(route: ProxyRoute, max_clients: usize) -> io::Result<(Self, SocketAddr)> {
        let poller = Poller::new(PollPacing::default())?;
        let mut listener = TcpListener::from_std(listening_socket(route.listen)?.into());
        (poller.registry()).register(&mut listener, LISTENER, Interest::READABLE)?;
        let address = listener.local_addr()?;
        let relay = Self {
            poller,
            listener,
            may_accept: false,
            has_accept_failed: false,
            target: route.target,
            clients: (0..max_clients).map(|_| None).collect(),
            readable: Vec::new(),
        };
        Ok((relay, address))
    }

    /// Returns whether another connection may be waiting.
    fn accept(&mut self, now: Time, links: &mut LinkTable<'_>) -> bool {
        let (socket, address) = match self.listener.accept() {
            Ok(accepted) => accepted,
            Err(error) => {
                use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted, WouldBlock};
                match error.kind() {
                    WouldBlock => self.may_accept = false,
                    ConnectionAborted | ConnectionReset | Interrupted => return true,
                    _ if replace(&mut self.has_accept_failed, true) => {}
                    _ => links.count_failure(0, error.into()),
                }
                return false;
            }
        };
        self.has_accept_failed = false;
        let Some((index, _)) = links.admit(now, address) else {
            reset(&socket);
            return true;
        };
        let upstream = TcpStream::connect(self.target).inspect_err(|_| reset(&socket));
        match upstream.and_then(|upstream| self.watch(index, [socket, upstream])) {
            Ok(()) => links.hold_until(index, Flow::Up, NEVER),
            Err(error) => {
                links.note_failure(index, error);
                links.remove(index, ClientEnd::Unconnected);
            }
        }
        true
    }

    fn watch(&mut self, index: usize, mut senders: [TcpStream; 2]) -> io::Result<()> {
        for (flow, socket) in senders.iter_mut().enumerate() {
            let interest = Interest::READABLE | Interest::WRITABLE;
            (self.poller.registry()).register(socket, Token(2 * index + flow), interest)?;
        }
        self.clients[index] = Some(TcpClient {
            connection: RelayedConnection::new(index, senders),
            is_connected: false,
            is_listed: false,
        });
        Ok(())
    }

    fn handle_events(&mut self, now: Time, links: &mut LinkTable<'_>) {
        for event in self.poller.events() {
            self.may_accept |= event.token() == LISTENER;
            let (index, flow) = (event.token().0 / 2, Flow::BOTH[event.token().0 % 2]);
            let Some(Some(client)) = self.clients.get_mut(index) else {
                continue;
            };
            if flow == Flow::Down && !client.is_connected {
                match has_connected(&mut client.connection) {
                    Ok(false) => continue,
                    Ok(true) => {
                        client.is_connected = true;
                        links.note_answer(index);
                        links.hold_until(index, Flow::Up, now);
                    }
                    Err(error) => {
                        links.note_failure(index, error);
                        links.remove(index, ClientEnd::Unconnected);
                        abort(&mut self.clients[index]);
                        continue;
                    }
                }
            }
            if event.is_readable() || event.is_read_closed() || event.is_error() {
                client.connection.mark_readable(flow);
            }
            client.connection.resume(now, flow.reverse(), links);
            client.list(index, &mut self.readable);
        }
    }
}

impl TcpClient {
    fn list(&mut self, index: usize, readable: &mut Vec<usize>) {
        if self.connection.is_readable() && !replace(&mut self.is_listed, true) {
            readable.push(index);
        }
    }
}

fn has_connected(connection: &mut RelayedConnection<TcpStream>) -> io::Result<bool> {
    let [client, upstream] = &connection.senders;
    if let Some(error) = upstream.take_error()? {
        let (ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) = error.kind() else {
            return Err(error);
        };
        // The target accepted it, and may have said something before it hung up.
        connection.break_flow(Flow::Up);
        return Ok(true);
    }
    match upstream.peer_addr() {
        // When nothing listens on a local port, TCP may pick that very port and connect to itself.
        Ok(peer) if peer == upstream.local_addr()? => Err(ErrorKind::ConnectionRefused.into()),
        Ok(_) => {
            // It fails only for a socket that has been reset, which the next read finds.
            let _ = [client, upstream].map(|socket| socket.set_nodelay(true));
            Ok(true)
        }
        Err(error) if error.kind() == ErrorKind::NotConnected => Ok(false),
        Err(error) => Err(error),
    }
}

/// Makes closing the socket a reset, so that a stream that was cut does not pass for a whole one.
fn reset(socket: &TcpStream) {
    // It fails only for a socket that has been reset already.
    let _ = SockRef::from(socket).set_linger(Some(Duration::ZERO));
}

fn abort(client: &mut Option<TcpClient>) {
    if let Some(client) = client.take() {
        client.connection.senders.iter().for_each(reset);
    }
}

impl Relay for TcpRelay {
    fn wait(&mut self, deadline: Instant, pace: PollPacing) -> io::Result<()> {
        self.poller.pace = pace;
        self.poller.wait(Some(deadline)).map(drop)
    }

    fn read(&mut self, clock: &dyn Fn() -> Time, links: &mut LinkTable<'_>) -> Backlog {
        let now = clock();
        self.handle_events(now, links);
        let mut has_more =
            self.may_accept && (0..ACCEPTS_PER_ROUND).all(|_| self.accept(now, links));
        for index in take(&mut self.readable) {
            // An index may be listed for an earlier client.
            if let Some(client) = self.clients[index].as_mut().filter(|it| it.is_listed) {
                has_more |= client.connection.read(clock(), links);
                client.is_listed = false;
                client.list(index, &mut self.readable);
            }
        }
        match has_more {
            true => Backlog::Own,
            false => Backlog::None,
        }
    }

    fn deliver(&mut self, now: Time, index: usize, flow: Flow, links: &mut LinkTable<'_>) {
        let Some(client) = &mut self.clients[index] else {
            return;
        };
        let Some(end) = client.connection.deliver(now, flow, links) else {
            return client.list(index, &mut self.readable);
        };
        links.remove(index, end);
        match end {
            ClientEnd::Closed => self.clients[index] = None,
            _ => self.close(index),
        }
    }

    fn flush(&mut self) {}

    fn close(&mut self, index: usize) {
        abort(&mut self.clients[index]);
    }
}

impl Drop for TcpRelay {
    fn drop(&mut self) {
        self.clients.iter_mut().for_each(abort);
    }
}

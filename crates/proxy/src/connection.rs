//! TCP's rules above a client's link: back-pressure, half-closes and resets.

use std::io::{self, ErrorKind, Read, Write};

use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;

use crate::client::{Flow, PacketKind};
use crate::link_table::LinkTable;
use crate::series::ClientEnd;

/// A read crosses the link as a whole, so it is kept to four packets.
const READ_BYTES: usize = 4 * 1448;
/// One flow's reads in one round, so that a bulk transfer does not hold up other clients.
const READS_PER_TURN: usize = 8;

/// One end of a TCP connection that never blocks.
pub(crate) trait HalfClosable: Read + Write {
    fn close_writing(&mut self) -> io::Result<()>;
}

/// One flow between the two sockets.
#[derive(Default)]
struct StreamFlow {
    /// Whether its sender may have more.
    is_readable: bool,
    /// Whether its end has entered the link.
    is_read: bool,
    /// What has crossed the link, but did not fit into the receiver's socket.
    unsent: Vec<u8>,
    /// Whether its end has been passed on.
    is_closed: bool,
    /// Whether its receiver has failed, so that what crosses is thrown away.
    is_broken: bool,
}

/// A client's connection, and the one to the target that goes with it.
pub(crate) struct RelayedConnection<S> {
    index: usize,
    /// The sender of each flow: the client, and then the target.
    pub(crate) senders: [S; 2],
    flows: [StreamFlow; 2],
}

impl<S: HalfClosable> RelayedConnection<S> {
    pub(crate) fn new(index: usize, senders: [S; 2]) -> Self {
        Self {
            index,
            senders,
            flows: Default::default(),
        }
    }

    pub(crate) fn mark_readable(&mut self, flow: Flow) {
        let state = &mut self.flows[flow as usize];
        state.is_readable = !state.is_read;
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.flows.iter().any(|state| state.is_readable)
    }

    /// Moves bytes from the sockets into the link. Returns whether more could be moved at once.
    pub(crate) fn read(&mut self, now: Time, links: &mut LinkTable<'_>) -> bool {
        let mut buffer = [0; READ_BYTES];
        let [up, down] = Flow::BOTH
            .map(|flow| (0..READS_PER_TURN).all(|_| self.read_once(now, flow, &mut buffer, links)));
        up || down
    }

    fn read_once(
        &mut self,
        now: Time,
        flow: Flow,
        buffer: &mut [u8],
        links: &mut LinkTable<'_>,
    ) -> bool {
        // A failed write has taken the socket's error, so that its reads now end as if all was well.
        let has_failed = self.flows[flow.reverse() as usize].is_broken;
        let state = &mut self.flows[flow as usize];
        if !state.is_readable || !links.takes_more(now, self.index, flow) {
            return false;
        }
        let (kind, length) = match self.senders[flow as usize].read(buffer) {
            Ok(length @ 1..) => (PacketKind::Data, length),
            Ok(0) if !has_failed => (PacketKind::Fin, 0),
            Err(error) if error.kind() == ErrorKind::Interrupted => return true,
            Err(error) if error.kind() == ErrorKind::WouldBlock && !has_failed => {
                state.is_readable = false;
                return false;
            }
            _ => (PacketKind::Reset, 0),
        };
        links.push(now, self.index, flow, kind, &buffer[..length]);
        state.is_read = kind != PacketKind::Data;
        state.is_readable = !state.is_read;
        state.is_readable
    }

    /// Passes on a flow's first packet. Returns how the connection has ended, if it has.
    pub(crate) fn deliver(
        &mut self,
        now: Time,
        flow: Flow,
        links: &mut LinkTable<'_>,
    ) -> Option<ClientEnd> {
        let state = &mut self.flows[flow as usize];
        let kind = links.pop(now, self.index, flow, |kind, bytes| {
            state.unsent.extend_from_slice(bytes);
            kind
        })?;
        match (kind, flow) {
            (PacketKind::Data, _) if self.write_unsent(flow) => {}
            (PacketKind::Data, _) => links.hold_until(self.index, flow, NEVER),
            (PacketKind::Fin, _) => match self.senders[flow.reverse() as usize].close_writing() {
                Ok(()) => self.flows[flow as usize].is_closed = true,
                Err(_) => self.break_flow(flow),
            },
            (PacketKind::Reset, Flow::Up) => return Some(ClientEnd::ClientReset),
            (PacketKind::Reset, Flow::Down) => return Some(ClientEnd::TargetReset),
        }
        let is_closed = self.flows.iter().all(|state| state.is_closed);
        is_closed.then_some(ClientEnd::Closed)
    }

    /// Goes on with a flow whose receiver may have room again.
    pub(crate) fn resume(&mut self, now: Time, flow: Flow, links: &mut LinkTable<'_>) {
        if !self.flows[flow as usize].unsent.is_empty() && self.write_unsent(flow) {
            links.hold_until(self.index, flow, now);
        }
    }

    /// Returns whether nothing is left.
    fn write_unsent(&mut self, flow: Flow) -> bool {
        loop {
            let state = &mut self.flows[flow as usize];
            if state.is_broken || state.unsent.is_empty() {
                state.unsent.clear();
                return true;
            }
            match self.senders[flow.reverse() as usize].write(&state.unsent) {
                Ok(written @ 1..) => drop(state.unsent.drain(..written)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => self.break_flow(flow),
            }
        }
    }

    /// What the failed receiver had sent is still read, and a reset follows it across the link.
    pub(crate) fn break_flow(&mut self, flow: Flow) {
        self.flows[flow as usize].is_broken = true;
        let reverse = &mut self.flows[flow.reverse() as usize];
        (reverse.is_read, reverse.is_readable) = (false, true);
    }
}

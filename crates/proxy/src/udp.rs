//! The relay for datagrams. A client is an address and a port.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use lagswarm_base::time::Time;
use lagswarm_net::{
    AddressPair, DatagramEvent, LocalAddress, PollPacing, ReceiveBatch, RelaySockets,
};
use rustc_hash::FxHashMap;

use crate::client::Flow;
use crate::link_table::LinkTable;
use crate::relay::{Backlog, Relay};
use crate::route::ProxyRoute;
use crate::series::ClientEnd;

/// The batches that one round takes from the port, so that a flood does not hold up what is due.
const READS_PER_ROUND: usize = 8;
/// On loopback, clients get addresses from 127.128.0.1 on, clear of those that bots begin with.
const FIRST_ADDRESS: u64 = 0x7E_FFFF;

pub(crate) struct UdpRelay {
    sockets: RelaySockets,
    target: SocketAddr,
    batch: ReceiveBatch,
    indices: FxHashMap<AddressPair, usize>,
    addresses: Vec<Option<AddressPair>>,
}

impl UdpRelay {
    /// Also returns the address that it listens on.
    pub(crate) fn bind(route: ProxyRoute, max_clients: usize) -> io::Result<(Self, SocketAddr)> {
        let sockets = RelaySockets::bind(route.listen, max_clients)?;
        let address = sockets.local_addr()?;
        let relay = Self {
            sockets,
            target: route.target,
            batch: ReceiveBatch::new(u16::MAX.into()),
            indices: FxHashMap::default(),
            addresses: vec![None; max_clients],
        };
        Ok((relay, address))
    }

    fn read_batch(&mut self, now: Time, links: &mut LinkTable<'_>) {
        for (from, datagram) in self.batch.iter() {
            let index = self.indices.get(&from).copied().or_else(|| {
                let (index, number) = links.admit(now, from.peer)?;
                let local = LocalAddress::numbered(self.target, FIRST_ADDRESS + number);
                if let Err(error) = self.sockets.upstream.open(index, self.target, local) {
                    links.note_failure(index, error);
                    links.remove(index, ClientEnd::Unconnected);
                    return None;
                }
                self.indices.insert(from, index);
                self.addresses[index] = Some(from);
                Some(index)
            });
            if let Some(index) = index {
                links.push_datagram(now, index, Flow::Up, datagram);
            }
        }
    }
}

impl Relay for UdpRelay {
    fn wait(&mut self, deadline: Instant, pace: PollPacing) -> io::Result<()> {
        self.sockets.wait(deadline, pace)
    }

    fn read(&mut self, clock: &dyn Fn() -> Time, links: &mut LinkTable<'_>) -> Backlog {
        let mut reads = 0;
        while reads < READS_PER_ROUND && self.sockets.receive(&mut self.batch) {
            self.read_batch(clock(), links);
            reads += 1;
        }
        while let Some(event) = self.sockets.upstream.next_event() {
            match event {
                DatagramEvent::Received(index) => {
                    let datagram = self.sockets.upstream.datagram();
                    links.push_datagram(clock(), index, Flow::Down, datagram);
                }
                // The client keeps its link and its port, in case the server comes back.
                DatagramEvent::Failed(index, error) => links.note_failure(index, error),
                DatagramEvent::Batch => {}
            }
        }
        links.count_kernel_drops(self.sockets.take_kernel_drops());
        match reads {
            READS_PER_ROUND => Backlog::Shared,
            _ => Backlog::None,
        }
    }

    fn deliver(&mut self, now: Time, index: usize, flow: Flow, links: &mut LinkTable<'_>) {
        links.pop(now, index, flow, |_, datagram| {
            match (flow, self.addresses[index]) {
                (Flow::Down, Some(to)) => self.sockets.send(to, datagram),
                _ => self.sockets.upstream.send(index, datagram),
            }
        });
    }

    fn flush(&mut self) {
        self.sockets.flush();
        self.sockets.upstream.flush();
    }

    fn close(&mut self, index: usize) {
        self.sockets.upstream.close(index);
        if let Some(address) = self.addresses[index].take() {
            self.indices.remove(&address);
        }
    }
}

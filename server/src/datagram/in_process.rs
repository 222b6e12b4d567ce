//! The UDP protocol for a virtual run, whose bots have numbers in place of addresses.

use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;

use lagswarm_base::time::Time;
use lagswarm_metrics::{DisconnectReason, Measurements};
use lagswarm_net::{AddressPair, ConnectionId, Outbox, ServerCore};

use super::admissions::Admissions;
use super::connections::DatagramSink;
use super::endpoint::DatagramEndpoint;

/// A core whose messages are the datagrams of the UDP protocol around another core.
pub struct InProcessUdp<S> {
    endpoint: DatagramEndpoint<S>,
    /// For each connection id, how often it has been used before. Each use gets a new address.
    uses: Vec<u32>,
}

struct InProcessOutbox<'a>(&'a [u32], &'a mut dyn Outbox);

impl<S: ServerCore> InProcessUdp<S> {
    /// Wraps a core.
    pub fn new(core: S) -> Self {
        let admissions = Admissions::new(vec![Arc::default()], 1, 1, u32::MAX);
        Self {
            endpoint: DatagramEndpoint::new(core, 0, admissions.into()),
            uses: Vec::new(),
        }
    }

    fn uses_of(&mut self, connection: ConnectionId) -> &mut u32 {
        let index = connection.0 as usize;
        self.uses.resize(self.uses.len().max(index + 1), 0);
        &mut self.uses[index]
    }
}

impl DatagramSink for InProcessOutbox<'_> {
    #[inline]
    fn push(&mut self, addresses: AddressPair, datagram: &[u8]) {
        if let SocketAddr::V6(peer) = addresses.peer {
            let bits = peer.ip().to_bits();
            let (id, uses) = (bits as u32, (bits >> 32) as u32);
            if self.0[id as usize] == uses {
                self.1.send(ConnectionId(id), &[datagram]);
            }
        }
    }
}

impl<S: ServerCore> ServerCore for InProcessUdp<S> {
    fn handle_message(
        &mut self,
        now: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        let bits = u128::from(*self.uses_of(connection)) << 32 | u128::from(connection.0);
        let peer = (Ipv6Addr::from_bits(bits), 1).into();
        let addresses = AddressPair { peer, local: None };
        self.endpoint.handle_datagram(
            now,
            addresses,
            bytes,
            &mut InProcessOutbox(&self.uses, outbox),
        );
        Ok(())
    }

    /// Nothing tells a UDP server that a socket has closed, so its address only stops answering.
    fn handle_disconnect(&mut self, connection: ConnectionId) {
        *self.uses_of(connection) += 1;
    }

    fn next_deadline(&self) -> Option<Time> {
        Some(self.endpoint.next_deadline())
    }

    fn handle_deadline(&mut self, now: Time, outbox: &mut dyn Outbox) {
        self.endpoint
            .handle_deadline(now, &mut InProcessOutbox(&self.uses, outbox));
    }

    fn take_measurements(&mut self) -> Measurements {
        self.endpoint.take_measurements()
    }
}

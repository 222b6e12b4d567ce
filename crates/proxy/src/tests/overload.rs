use std::io;
use std::time::Instant;

use lagswarm_net::PollPacing;

use super::*;
use crate::client::Flow;
use crate::proxy::send_due;
use crate::relay::{Backlog, Relay};

/// Each round brings a datagram from each of so many clients.
struct BusyRelay(usize);

impl Relay for BusyRelay {
    fn wait(&mut self, _: Instant, _: PollPacing) -> io::Result<()> {
        Ok(())
    }

    fn read(&mut self, clock: &dyn Fn() -> Time, links: &mut LinkTable<'_>) -> Backlog {
        (0..self.0).for_each(|index| links.push_datagram(clock(), index, Flow::Up, b"!"));
        Backlog::Shared
    }

    fn deliver(&mut self, now: Time, index: usize, flow: Flow, links: &mut LinkTable<'_>) {
        links.pop(now, index, flow, |_, _| ());
    }

    fn flush(&mut self) {}

    fn close(&mut self, _: usize) {}
}

#[test]
fn reading_more_than_a_round_sends_does_not_fill_the_queues() {
    let config = config(ProxyProtocol::Udp, &["rtt=20ms"]);
    let (mut links, mut relay) = (LinkTable::new(&config), BusyRelay(1000));
    for _ in 0..relay.0 {
        admit(&mut links, ms(0)).unwrap();
    }
    for round in 0..100 {
        let clock = || ms(5 * round);
        relay.read(&clock, &mut links);
        send_due(&mut relay, &mut links, clock);
    }
    assert_eq!(max_ms(&totals(&mut links), "generator_lag"), 20.0);
}

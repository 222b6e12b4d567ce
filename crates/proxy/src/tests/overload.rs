use std::io;
use std::time::Instant;

use lagswarm_net::PollPacing;

use super::*;
use crate::client::Flow;
use crate::proxy::send_due;
use crate::relay::{Backlog, Relay};

/// Each round brings a datagram from each of so many clients.
struct BusyRelay(usize);

impl BusyRelay {
    fn with_clients(count: usize, links: &mut LinkTable<'_>) -> Self {
        for _ in 0..count {
            admit(links, ms(0)).unwrap();
        }
        Self(count)
    }
}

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
    let mut links = LinkTable::new(&config);
    let mut relay = BusyRelay::with_clients(1000, &mut links);
    for round in 0..100 {
        let clock = || ms(5 * round);
        relay.read(&clock, &mut links);
        send_due(&mut relay, &mut links, clock);
    }
    assert_eq!(max_ms(&totals(&mut links), "generator_lag"), 20.0);
}

#[test]
fn clients_that_the_target_never_answers_share_one_rate() {
    let config = config(ProxyProtocol::Udp, &["rtt=0ms"]);
    let mut links = LinkTable::new(&config);
    let mut relay = BusyRelay::with_clients(500, &mut links);
    links.note_answer(499);
    let mut relayed_at = |millis| {
        relay.read(&|| ms(millis), &mut links);
        send_due(&mut relay, &mut links, || ms(millis + 1));
        let clients = links.take(&mut Interval::default(), false);
        assert_eq!(clients[499].packets, [1, 0]);
        clients.iter().map(|it| it.packets[0]).sum::<u64>()
    };
    assert_eq!(
        [0, 250, 251, 261].map(&mut relayed_at),
        [500, 500, 201, 101]
    );
}

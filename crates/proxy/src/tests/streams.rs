use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};

use super::*;
use crate::client::Flow;
use crate::connection::{HalfClosable, RelayedConnection};
use crate::series::ClientEnd;

/// The far end of one of the proxy's sockets.
#[derive(Default)]
struct MockPeer {
    unsent: VecDeque<u8>,
    has_closed: bool,
    has_reset: bool,
    /// How many more bytes it takes.
    room: usize,
    received: Vec<u8>,
    saw_end: bool,
}

impl Read for MockPeer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.unsent.read(buffer)? {
            0 if !self.has_closed => Err(ErrorKind::WouldBlock.into()),
            length => Ok(length),
        }
    }
}

impl Write for MockPeer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        assert!(!self.saw_end, "bytes came after the end");
        match bytes.len().min(self.room) {
            _ if self.has_reset => Err(ErrorKind::ConnectionReset.into()),
            0 => Err(ErrorKind::WouldBlock.into()),
            length => {
                self.room -= length;
                self.received.write(&bytes[..length])
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl HalfClosable for MockPeer {
    fn close_writing(&mut self) -> io::Result<()> {
        self.saw_end = true;
        Ok(())
    }
}

struct StreamTest<'a> {
    links: LinkTable<'a>,
    connection: RelayedConnection<MockPeer>,
    now_ms: u64,
}

const CLIENT: usize = Flow::Up as usize;
const TARGET: usize = Flow::Down as usize;

impl<'a> StreamTest<'a> {
    fn new(config: &'a ProxyConfig) -> Self {
        let mut links = LinkTable::new(config);
        let index = admit(&mut links, ms(0)).unwrap();
        let peers = [0, 1].map(|_| MockPeer {
            room: usize::MAX,
            ..MockPeer::default()
        });
        Self {
            links,
            connection: RelayedConnection::new(index, peers),
            now_ms: 0,
        }
    }

    fn peer(&mut self, side: usize) -> &mut MockPeer {
        &mut self.connection.senders[side]
    }

    fn play(&mut self, millis: u64) -> Option<ClientEnd> {
        for _ in 0..millis {
            let now = ms(self.now_ms);
            for flow in Flow::BOTH {
                self.connection.mark_readable(flow);
                self.connection.resume(now, flow, &mut self.links);
            }
            while self.connection.read(now, &mut self.links) {}
            while let (due, _, flow) = self.links.first_due()
                && due <= now
            {
                let end = self.connection.deliver(now, flow, &mut self.links);
                self.links.record_lags(now);
                if end.is_some() {
                    return end;
                }
            }
            self.now_ms += 1;
        }
        None
    }
}

fn tcp(spec: &str) -> ProxyConfig {
    config(ProxyProtocol::Tcp, &[spec])
}

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

#[test]
fn bytes_cross_a_bad_link_whole_and_each_half_closes_on_its_own() {
    let config = tcp("bad");
    let (mut test, bytes) = (StreamTest::new(&config), pattern(300_000));
    (test.peer(CLIENT).unsent, test.peer(CLIENT).has_closed) = (bytes.clone().into(), true);
    assert_eq!(test.play(30_000), None);
    assert!(test.peer(TARGET).received == bytes && test.peer(TARGET).saw_end);
    assert!(!test.peer(CLIENT).saw_end);
    (test.peer(TARGET).unsent, test.peer(TARGET).has_closed) = (bytes.clone().into(), true);
    assert_eq!(test.play(30_000), Some(ClientEnd::Closed));
    assert!(test.peer(CLIENT).received == bytes && test.peer(CLIENT).saw_end);
    assert!(totals(&mut test.links).counter("link_retransmissions") > 0);
}

#[test]
fn a_bottleneck_is_kept_full_and_makes_the_sender_wait() {
    let config = tcp("rtt=600ms,bandwidth=8Mbit");
    let mut test = StreamTest::new(&config);
    test.peer(TARGET).unsent = pattern(5_000_000).into();
    test.play(3300);
    let received = test.peer(CLIENT).received.len();
    assert!((2_850_000..2_900_000).contains(&received), "{received}");
    assert!(test.peer(TARGET).unsent.len() > 1_500_000);
    assert_eq!(totals(&mut test.links).counter("link_retransmissions"), 0);
}

#[test]
fn a_receiver_that_does_not_read_bounds_the_queue_and_is_not_lag() {
    let config = tcp("rtt=10ms");
    let (mut test, bytes) = (StreamTest::new(&config), pattern(4 << 20));
    test.peer(CLIENT).room = 1000;
    (test.peer(TARGET).unsent, test.peer(TARGET).has_closed) = (bytes.clone().into(), true);
    test.play(2000);
    assert!(test.peer(TARGET).unsent.len() > (3 << 20) - 20_000);
    test.peer(CLIENT).room = usize::MAX;
    test.play(100);
    assert!(test.peer(CLIENT).received == bytes && test.peer(CLIENT).saw_end);
    let all = totals(&mut test.links);
    assert_eq!(max_ms(&all, "generator_lag"), 0.0);
    assert_eq!(max_ms(&all, "server_packet_gap"), 0.0);
}

#[test]
fn a_reset_crosses_the_link_behind_the_last_bytes() {
    let config = tcp("rtt=100ms");
    let mut test = StreamTest::new(&config);
    test.peer(CLIENT).unsent = b"input".to_vec().into();
    test.play(40);
    let target = test.peer(TARGET);
    (target.unsent, target.has_closed, target.has_reset) = (b"bye".to_vec().into(), true, true);
    assert_eq!(test.play(100), Some(ClientEnd::TargetReset));
    assert_eq!(test.now_ms, 101);
    assert_eq!(test.peer(CLIENT).received, b"bye");
}

#[test]
fn a_connection_that_the_target_never_accepts_times_out() {
    let config = tcp("lan");
    let mut links = LinkTable::new(&config);
    let [waiting, accepted] = [0, 1].map(|_| admit(&mut links, ms(0)).unwrap());
    links.note_answer(accepted);
    assert!(links.expire(ms(9999)).is_empty());
    assert_eq!(links.expire(ms(10_000)), [waiting]);
    assert_eq!(totals(&mut links).counter("target_lost.timeout"), 1);
}

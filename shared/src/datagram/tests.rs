//! Two channels over a network that drops, duplicates and reorders.

use proptest::prelude::*;

use super::*;

const SESSION: Session = Session {
    route: Route(0x0102),
    key: 0xDEAD_BEEF,
};

fn flush(channel: &mut Channel, unreliable: &[u8]) -> Vec<Vec<u8>> {
    let mut datagrams = Vec::new();
    channel.flush(SESSION, unreliable, &mut Vec::new(), |it| {
        datagrams.push(it.to_vec())
    });
    assert!(datagrams.iter().all(|it| it.len() <= MAX_DATAGRAM_BYTES));
    datagrams
}

fn receive(channel: &mut Channel, datagram: &[u8]) -> Result<Vec<Vec<u8>>, Discard> {
    let Packet::Data(data) = SESSION.decode(datagram)? else {
        panic!("only data is sent");
    };
    Ok(channel
        .receive(data, &mut Vec::new())?
        .map(<[u8]>::to_vec)
        .collect())
}

/// A message that starts with `mark`, and whose other bytes depend on their place.
fn message(mark: u8, number: usize, length: usize) -> Vec<u8> {
    let body = (0..length).map(|index| (index * 7 + number) as u8);
    [mark].into_iter().chain(body).collect()
}

proptest! {
    #[test]
    fn reliable_messages_arrive_once_and_in_order(
        steps in prop::collection::vec((0..3000_usize, 0..4000_usize, any::<bool>()), 1..60),
        fates in prop::collection::vec(0..10_u8, 97),
    ) {
        let (mut sender, mut receiver) = (Channel::default(), Channel::default());
        let (mut sent, mut unreliable, mut received) = (Vec::new(), Vec::new(), Vec::new());
        let (mut fates, mut held) = (fates.iter().cycle(), Vec::new());
        for (number, &(reliable_bytes, unreliable_bytes, is_acknowledged)) in steps.iter().enumerate() {
            sent.push(message(0, number, reliable_bytes));
            unreliable.push(message(1, number, unreliable_bytes));
            sender.queue(&[&sent[number]]).unwrap();
            let mut arriving = Vec::new();
            for datagram in flush(&mut sender, &unreliable[number]) {
                match fates.next().unwrap() {
                    0..3 => {}
                    3 => held.push(datagram),
                    4 => arriving.extend([datagram.clone(), datagram]),
                    _ => arriving.extend([datagram].into_iter().chain(held.pop())),
                }
            }
            for datagram in arriving {
                received.extend(receive(&mut receiver, &datagram).unwrap_or_default());
            }
            if is_acknowledged {
                receive(&mut sender, &flush(&mut receiver, &[])[0]).unwrap();
            }
        }
        for _ in 0..200 {
            for datagram in flush(&mut sender, &[]) {
                received.extend(receive(&mut receiver, &datagram).unwrap());
            }
            receive(&mut sender, &flush(&mut receiver, &[])[0]).unwrap();
        }
        prop_assert!(sender.backlog().is_empty());
        let (reliable, others): (Vec<_>, Vec<_>) = received.into_iter().partition(|it| it[0] == 0);
        prop_assert_eq!(reliable, sent);
        for other in others {
            let index = unreliable.iter().position(|it| *it == other);
            unreliable.swap_remove(index.expect("it is whole, and has come only once"));
        }
    }
}

#[test]
fn the_next_datagram_makes_up_for_lost_ones() {
    let (mut sender, mut receiver) = (Channel::default(), Channel::default());
    let mut last = Vec::new();
    for number in 0..5 {
        sender.queue(&[&[number]]).unwrap();
        last = flush(&mut sender, &[]);
    }
    assert_eq!(
        receive(&mut receiver, &last[0]).unwrap(),
        [[0], [1], [2], [3], [4]]
    );
    assert_eq!(receive(&mut receiver, &last[0]), Err(Discard::Replayed));
}

#[test]
fn a_silent_peer_causes_no_more_traffic_until_the_backlog_is_full() {
    let mut sender = Channel::default();
    let mut messages = 0;
    while sender.queue(&[&[0; 62]]).is_ok() {
        assert!(flush(&mut sender, &[]).concat().len() <= 25 + 64 + 128);
        messages += 1;
    }
    assert_eq!(messages, 4096);
}

#[test]
fn a_snapshot_of_the_largest_match_is_joined_in_any_order() {
    let snapshot = message(1, 0, 1024 * 18 + 100);
    let mut receiver = Channel::default();
    let datagrams = flush(&mut Channel::default(), &snapshot);
    let received = datagrams
        .iter()
        .rev()
        .flat_map(|it| receive(&mut receiver, it).unwrap());
    assert_eq!(received.collect::<Vec<_>>(), [snapshot]);
}

#[test]
fn missing_unreliable_messages_are_counted() {
    let (mut sender, mut receiver) = (Channel::default(), Channel::default());
    let datagrams: Vec<_> = (0..5).flat_map(|_| flush(&mut sender, &[9])).collect();
    let missed = [0, 3, 1, 4].map(|index| {
        let Ok(Packet::Data(data)) = SESSION.decode(&datagrams[index]) else {
            panic!("it is whole");
        };
        receiver.receive(data, &mut Vec::new()).unwrap().missed
    });
    assert_eq!(missed, [0, 2, 0, 0]);
}

#[test]
fn every_cut_and_every_flipped_bit_is_noticed() {
    let mut sender = Channel::default();
    sender.queue(&[b"reliable"]).unwrap();
    let whole = flush(&mut sender, b"unreliable").remove(0);
    for bit in 0..whole.len() * 8 {
        let mut changed = whole.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert!(SESSION.decode(&changed).is_err() && SESSION.decode(&whole[..bit / 8]).is_err());
    }
}

#[test]
fn counts_go_on_past_32_bits() {
    assert_eq!(reliable::widen(2, u64::from(u32::MAX) - 3), (1 << 32) + 2);
    assert_eq!(
        reliable::widen(u32::MAX, (1 << 32) + 2),
        u64::from(u32::MAX)
    );
}

use std::io::{Error, ErrorKind};

use super::*;
use crate::client::Flow;

fn udp(specs: &[&str]) -> ProxyConfig {
    config(ProxyProtocol::Udp, specs)
}

/// Runs until `end` with a target that echoes, or not. Returns what reached each client, and when.
fn play(links: &mut LinkTable<'_>, end: Time, echoes: bool) -> Vec<(Time, usize, Vec<u8>)> {
    let mut arrivals = Vec::new();
    while let (now, index, flow) = links.first_due()
        && now <= end
    {
        let bytes = links.pop(now, index, flow, |_, it| it.to_vec()).unwrap();
        links.record_lags(now);
        match flow {
            Flow::Up if echoes => links.push_datagram(now, index, Flow::Down, &bytes),
            Flow::Up => {}
            Flow::Down => arrivals.push((now, index, bytes)),
        }
    }
    arrivals
}

#[test]
fn each_client_gets_its_profile_by_weight_and_its_bytes_unchanged() {
    let config = udp(&["name=near,rtt=20ms,weight=3", "name=far,rtt=100ms"]);
    let mut links = LinkTable::new(&config);
    for size in [0, 32, 33, 1472, 1473, 65_507, 5, 6] {
        let index = admit(&mut links, ms(0)).unwrap();
        links.push_datagram(ms(0), index, Flow::Up, &vec![index as u8; size]);
    }
    let arrivals = play(&mut links, ms(200), true);
    let at = |time| arrivals.iter().filter(|it| it.0 == ms(time)).count();
    assert_eq!((at(20), at(100)), (6, 2));
    for (_, index, bytes) in arrivals {
        assert!(bytes.iter().all(|&byte| usize::from(byte) == index));
    }
    let all = totals(&mut links);
    assert_eq!(all.counter("bytes_received"), 68_528);
    let sizes = ["to_32", "to_64", "to_1472", "over_1472"];
    assert_eq!(
        sizes.map(|it| all.counter(&format!("sizes_sent.{it}"))),
        [4, 1, 1, 2]
    );
    assert_eq!(max_ms(&all, "link_delay"), 100.0);
}

#[test]
fn the_seed_decides_which_datagrams_are_lost_whatever_their_timing() {
    let survivors = |seed, sent_together: u32| {
        let config = ProxyConfig {
            seed,
            ..udp(&["rtt=40ms,jitter=5ms,loss=10%"])
        };
        let (mut links, mut arrivals) = (LinkTable::new(&config), Vec::new());
        let index = admit(&mut links, ms(0)).unwrap();
        for number in 0..5000_u32 {
            let now = ms((1 + number / sent_together).into());
            arrivals.extend(play(&mut links, now, true));
            links.push_datagram(now, index, Flow::Up, &number.to_le_bytes());
        }
        arrivals.extend(play(&mut links, ms(9000), true));
        let dropped = totals(&mut links).counter("link_dropped");
        assert_eq!(dropped as usize + arrivals.len(), 5000);
        assert!((850..1050).contains(&dropped), "{dropped}");
        arrivals.into_iter().map(|it| it.2).collect::<Vec<_>>()
    };
    assert_eq!(survivors(1, 1), survivors(1, 3));
    assert_ne!(survivors(1, 1), survivors(2, 1));
}

#[test]
fn a_flood_is_cut_to_its_rate_or_its_queue_and_spares_other_clients() {
    for (size, passed) in [(10, 2000), (60_000, 18)] {
        let config = udp(&["rtt=20ms"]);
        let mut links = LinkTable::new(&config);
        let [flooder, other] = [0, 1].map(|_| admit(&mut links, ms(0)).unwrap());
        let datagram = vec![0; size];
        (0..50_000).for_each(|_| links.push_datagram(ms(0), flooder, Flow::Up, &datagram));
        links.push_datagram(ms(0), other, Flow::Up, b"hello");
        let arrivals = play(&mut links, ms(100), true);
        assert!(arrivals.contains(&(ms(20), other, b"hello".to_vec())));
        assert_eq!(arrivals.len(), passed + 1);
        let all = totals(&mut links);
        assert_eq!(all.counter("flood_dropped"), 50_000 - passed as u64);
        assert_eq!(all.counter("link_dropped"), 0);
    }
}

#[test]
fn a_full_table_turns_clients_away_until_one_has_been_idle() {
    let config = ProxyConfig {
        max_clients: 2,
        idle_timeout: Duration::from_secs(5),
        ..udp(&["rtt=20s"])
    };
    let mut links = LinkTable::new(&config);
    let [silent, waiting] = [0, 1].map(|_| admit(&mut links, ms(0)).unwrap());
    links.push_datagram(ms(0), waiting, Flow::Up, b"slow");
    assert_eq!(admit(&mut links, ms(0)), None);
    assert!(links.expire(ms(4999)).is_empty());
    assert_eq!(links.expire(ms(5000)), [silent]);
    assert_eq!(admit(&mut links, ms(5000)), Some(silent));
    let all = totals(&mut links);
    assert_eq!(all.counter("over_client_limit"), 1);
    assert_eq!(all.counter("clients_ended.idle"), 1);
}

#[test]
fn a_target_that_never_answered_is_told_from_one_that_went_away() {
    let config = udp(&["lan"]);
    let mut links = LinkTable::new(&config);
    let index = admit(&mut links, ms(0)).unwrap();
    for _ in 0..3 {
        (0..10).for_each(|_| links.note_failure(index, Error::from(ErrorKind::ConnectionRefused)));
        links.push_datagram(ms(0), index, Flow::Down, b"back");
    }
    let all = totals(&mut links);
    let names = ["target_unreached", "target_lost", "clients_answered"];
    assert_eq!(names.map(|it| all.total(it)), [1, 2, 1]);
}

#[test]
fn a_server_that_hangs_for_good_shows_in_the_gaps() {
    for (hangs_at, longest_gap, ignored) in [(9000, 50.0, 0), (5000, 1000.0, 0), (1000, 5000.0, 1)]
    {
        let config = udp(&["rtt=20ms"]);
        let mut links = LinkTable::new(&config);
        let index = admit(&mut links, ms(0)).unwrap();
        for now in (0..=6000).step_by(50) {
            links.push_datagram(ms(now), index, Flow::Up, b"input");
            play(&mut links, ms(now + 49), now <= hangs_at);
        }
        let all = totals(&mut links);
        assert!((max_ms(&all, "server_packet_gap") - longest_gap).abs() < 5.0);
        assert_eq!(all.counter("clients_ignored"), ignored);
        assert!((6000..=6010).contains(&all.counter("client_time_ms")));
    }
}

#[test]
fn lag_is_the_wait_to_be_read_and_the_wait_to_be_sent() {
    let config = udp(&["rtt=200ms"]);
    let mut links = LinkTable::new(&config);
    let index = admit(&mut links, ms(50)).unwrap();
    links.unread_since = ms(20);
    links.push_datagram(ms(50), index, Flow::Up, b"late");
    links.pop(ms(155), index, Flow::Up, |_, _| ());
    links.record_lags(ms(157));
    assert_eq!(max_ms(&totals(&mut links), "generator_lag"), 37.0);
}

#[test]
fn link_delay_has_the_mean_that_a_client_sees_through_jitter() {
    let config = udp(&["rtt=60ms,jitter=12ms"]);
    let (mut links, mut round_trips) = (LinkTable::new(&config), Vec::new());
    let index = admit(&mut links, ms(0)).unwrap();
    for sent in (0..80_000_u64).step_by(16) {
        for (at, _, bytes) in play(&mut links, ms(sent), true) {
            round_trips.push(at - ms(u64::from_le_bytes(bytes.try_into().unwrap())));
        }
        links.push_datagram(ms(sent), index, Flow::Up, &sent.to_le_bytes());
    }
    let seen = round_trips.iter().sum::<Duration>() / round_trips.len() as u32;
    let recorded_ns = totals(&mut links).metrics["link_delay"].mean().unwrap();
    assert!(
        (recorded_ns - seen.as_nanos() as f64).abs() < 0.5e6,
        "{recorded_ns} {seen:?}"
    );
}

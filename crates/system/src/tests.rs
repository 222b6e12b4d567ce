use std::fs::{self, File};
use std::hint::black_box;
use std::io::Write;
use std::net::UdpSocket;

use super::*;

#[test]
fn sees_memory_and_time_being_used() {
    let before = process_usage().unwrap();
    let ballast = black_box(vec![1_u8; 64 << 20]);
    // Some systems count CPU time in whole ticks.
    let mut readings = (0..100_000).map(|_| process_usage().unwrap());
    let after = readings.find(|usage| usage.cpu_s > before.cpu_s).unwrap();
    drop(ballast);
    assert!((48 << 20..128 << 20).contains(&(after.rss_bytes - before.rss_bytes)));
    assert!(process_usage().unwrap().peak_rss_bytes >= 64 << 20);
    assert!(available_memory().unwrap() > 0);
}

#[test]
fn a_claimed_file_can_be_read_and_is_free_once_closed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("journal");
    assert!(!is_file_claimed(&path));
    let mut file = File::create(&path).unwrap();
    assert!(claim_file(&file));
    file.write_all(b"line").unwrap();
    assert!(is_file_claimed(&path));
    assert_eq!(fs::read(&path).unwrap(), b"line");
    drop(file);
    assert!(!is_file_claimed(&path));
}

#[test]
fn a_udp_port_is_seen_while_it_is_bound() {
    // A machine may lack IPv6.
    let sockets = [UdpSocket::bind("127.0.0.1:0").unwrap()].into_iter();
    for socket in sockets.chain(UdpSocket::bind("[::1]:0")) {
        let port = socket.local_addr().unwrap().port();
        assert_eq!(is_udp_port_bound(port), Some(true));
        drop(socket);
        // A child of another test holds a copy of the socket until it has started.
        assert!((0..1000).any(|_| is_udp_port_bound(port) == Some(false)));
    }
}

//! Swarms over ENet, on virtual time.

use std::sync::atomic::AtomicBool;

use lagswarm_bots::driver::Reliability::{Reliable, Unreliable, Unsequenced};
use lagswarm_bots::driver::{Delivery, Reliability, Time, Transport};
use lagswarm_bots::engine::{Churn, Plan, run_virtual};

use crate::enet_peers::{EchoSettings, EnetEcho, Requesters};
use crate::results::{Results, ms, plan};

const LOSSY: &str = "rtt=100ms,jitter=2ms,loss=5%";
const CLEAN: &str = "rtt=100ms";
const FOREVER: u64 = u64::MAX;

fn enet(bots: u32, duration_ms: u64, profile: &str) -> Plan {
    let mut plan = plan(bots, duration_ms, profile);
    (plan.transport, plan.reconnect) = (Transport::Enet, None);
    plan
}

fn sending(deliveries: &[(u8, Reliability)]) -> Requesters {
    let deliveries = deliveries.iter().map(|it| Delivery::new(it.0, it.1));
    Requesters {
        deliveries: deliveries.collect(),
        period: ms(20),
        request_bytes: 40,
    }
}

fn reliable() -> Requesters {
    sending(&[(0, Reliable)])
}

/// The server's counters are added to the bots'.
fn run(plan: &Plan, driver: &Requesters, server: EchoSettings) -> Results {
    let (stop, mut intervals) = (AtomicBool::new(false), Vec::new());
    let make_server = |_| EnetEcho::new(server.clone());
    let ended = run_virtual(
        plan,
        driver,
        &stop,
        |it| intervals.push(it),
        make_server,
        64,
    );
    let mut results = Results::new(ended, intervals);
    for measured in results.intervals.iter().flat_map(|it| &it.server) {
        results.total.merge(measured);
    }
    results
}

#[track_caller]
fn assert_all_settled(results: &Results) {
    let counts = results.counters(["unsettled", "settled_twice", "wrong_channel"]);
    assert_eq!(
        (counts, results.failures()),
        ([0; 3], vec![]),
        "{:?}",
        results.total.counters
    );
}

#[track_caller]
fn assert_cause(results: &Results, counter: &str, words: &str) {
    let cause = results.cause(counter);
    assert!(cause.contains(words), "{cause}");
}

#[test]
fn without_loss_nothing_is_resent_and_the_handshake_takes_one_round_trip() {
    let results = run(&enet(4, 5000, CLEAN), &reliable(), EchoSettings::default());
    assert_all_settled(&results);
    let counts = results.counters(["enet_resends", "connect_data", "last_words"]);
    assert_eq!(counts, [0, 1 + 2 + 3 + 4, 4]);
    assert_eq!(results.millis("connect_time", 0.0).round(), 100.0);
    assert_eq!(results.millis("rtt", 1.0).round(), 100.0);
}

#[test]
fn under_loss_every_reliable_request_is_answered_and_the_tail_shows_the_resends() {
    for (compression, checksum) in [(false, false), (true, false), (true, true)] {
        let mut plan = enet(20, 10_000, LOSSY);
        (plan.network.enet.compression, plan.network.enet.checksum) = (compression, checksum);
        let server = EchoSettings {
            compression,
            checksum,
            ..EchoSettings::default()
        };
        let driver = Requesters {
            period: ms(200),
            ..reliable()
        };
        let results = run(&plan, &driver, server);
        assert_all_settled(&results);
        let [requests, answered, resends] =
            results.counters(["requests", "answered", "enet_resends"]);
        assert_eq!(answered, requests);
        // A request is sent again if it or its acknowledgement is lost.
        assert!(
            (0.07..0.16).contains(&(resends as f64 / requests as f64)),
            "{resends}"
        );
        assert!(results.millis("rtt", 0.5) < 110.0);
        assert!((200.0..330.0).contains(&results.millis("rtt", 0.95)));
    }
}

#[test]
fn unreliable_requests_are_lost_at_the_profile_s_rate_however_the_round_trip_varies() {
    let spiky = "rtt=100ms,loss=5%,spike=300ms,spike_for=2s,spike_every=7s";
    for (kind, profile) in [
        (Unreliable, LOSSY),
        (Unsequenced, LOSSY),
        (Unsequenced, spiky),
    ] {
        let driver = sending(&[(1, kind), (2, kind), (1, kind), (0, Reliable)]);
        let results = run(&enet(20, 30_000, profile), &driver, EchoSettings::default());
        assert_all_settled(&results);
        let [requests, dropped, replies] = results.counters(["requests", "dropped", "reply_lost"]);
        let [dropped, replies] = [dropped, replies].map(|it| it as f64 / (0.75 * requests as f64));
        assert!((0.045..0.055).contains(&dropped), "{dropped}");
        assert!((0.042..0.053).contains(&replies), "{replies}");
    }
}

#[test]
fn every_message_that_enet_discards_is_reported_and_no_other() {
    let profile = "rtt=80ms,jitter=15ms,loss=5%,reorder=15%,duplicate=10%";
    let mixed = [
        (0, Reliable),
        (0, Unreliable),
        (0, Unreliable),
        (0, Unsequenced),
        (3, Unreliable),
    ];
    // The larger sizes go in fragments.
    for (seed, request_bytes, answer_bytes) in [(1, 40, 0), (2, 40, 3000), (3, 2000, 0)] {
        let mut plan = Plan {
            seed,
            ..enet(10, 30_000, profile)
        };
        plan.timeouts.drain = ms(20_000);
        let server = EchoSettings {
            answer_bytes,
            ..EchoSettings::default()
        };
        let driver = Requesters {
            request_bytes,
            ..sending(&mixed)
        };
        let results = run(&plan, &driver, server);
        assert_all_settled(&results);
        let [up, both] = results.counters(["discarded", "enet_discarded"]);
        assert!(
            both > up + 100 && (up > 100 || request_bytes > 40),
            "{up} {both}"
        );
    }
}

#[test]
fn a_long_session_outlasts_the_sequence_numbers_and_many_lost_fragments() {
    let plan = enet(1, 220_000, "rtt=20ms,loss=2%,reorder=5%");
    let driver = Requesters {
        period: ms(1),
        ..sending(&[(0, Reliable), (0, Unreliable), (1, Unsequenced)])
    };
    assert_all_settled(&run(&plan, &driver, EchoSettings::default()));
    let server = EchoSettings {
        answer_bytes: 20_000,
        ..EchoSettings::default()
    };
    let results = run(
        &enet(1, 40_000, LOSSY),
        &sending(&[(0, Unreliable)]),
        server,
    );
    assert_all_settled(&results);
    assert!(results.total.counter("reply_lost") * 20_000 > 8 << 20);
}

#[test]
fn a_server_s_bandwidth_limit_throttles_the_bot_and_that_is_counted() {
    let server = EchoSettings {
        incoming_bandwidth: Some(1000),
        ..EchoSettings::default()
    };
    let results = run(
        &enet(1, 10_000, CLEAN),
        &sending(&[(0, Unreliable)]),
        server,
    );
    assert_all_settled(&results);
    let [dropped, discarded] = results.counters(["dropped", "enet_discarded"]);
    // The server lifts the limit after a second, since the bot has declared no bandwidth of its own.
    assert!(
        dropped > 20 && dropped == discarded,
        "{dropped} {discarded}"
    );
}

#[test]
fn goodbyes_cross_a_lossy_link_so_that_a_small_server_never_fills_up() {
    let mut plan = enet(8, 60_000, LOSSY);
    plan.churn = Some(Churn {
        session: ms(1000),
        pause: ms(100),
    });
    let server = EchoSettings {
        peers: Some(8),
        ..EchoSettings::default()
    };
    let results = run(&plan, &reliable(), server);
    assert_all_settled(&results);
    let [rejoins, last_words, goodbyes] = results.counters(["rejoins", "last_words", "goodbyes"]);
    assert!(rejoins > 200);
    assert_eq!([last_words, goodbyes], [rejoins + 8; 2]);
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let [first, second] =
        [(); 2].map(|()| run(&enet(8, 3000, LOSSY), &reliable(), EchoSettings::default()));
    assert_eq!(first.total, second.total);
}

#[test]
fn a_handshake_that_fails_names_its_likely_cause() {
    for (bots_have, server_has, counter, words) in [
        (
            (false, false),
            (true, false),
            "local_failures.compression",
            "set compression = true",
        ),
        (
            (true, false),
            (false, false),
            "connect_failures.timeout",
            "compression differs",
        ),
        (
            (false, true),
            (false, false),
            "connect_failures.timeout",
            "checksum",
        ),
        (
            (false, false),
            (false, true),
            "connect_failures.timeout",
            "checksum",
        ),
    ] {
        let mut plan = enet(4, 10_000, LOSSY);
        (plan.network.enet.compression, plan.network.enet.checksum) = bots_have;
        let (compression, checksum) = server_has;
        let server = EchoSettings {
            compression,
            checksum,
            ..EchoSettings::default()
        };
        let results = run(&plan, &reliable(), server);
        assert_eq!(results.failures(), [counter]);
        assert_cause(&results, counter, words);
    }
}

#[test]
fn a_full_server_is_to_blame_even_on_a_lossy_link_and_in_a_short_run() {
    for (duration, profile, counter) in [
        (10_000, LOSSY, "connect_failures.timeout"),
        (200, LOSSY, "connect_failures.timeout"),
        (200, CLEAN, "bots_ignored"),
    ] {
        let server = EchoSettings {
            peers: Some(10),
            ..EchoSettings::default()
        };
        let results = run(&enet(60, duration, profile), &reliable(), server);
        assert_eq!(results.failures(), [counter]);
        // In a short run, some get the seats of those that have left.
        assert!(results.total.counter(counter) >= 20);
        assert_cause(&results, counter, "when it is full");
    }
}

#[test]
fn a_server_that_ends_or_ignores_its_bots_is_to_blame() {
    let echo = EchoSettings::default;
    for (server, counter, words) in [
        (
            EchoSettings {
                kick: Some((3000, 42)),
                ..echo()
            },
            "disconnects.closed_with_error",
            "the data 42",
        ),
        (
            EchoSettings {
                kick: Some((3000, 0)),
                ..echo()
            },
            "disconnects.closed",
            "the data 0",
        ),
        (
            EchoSettings {
                frozen: 3000..FOREVER,
                ..echo()
            },
            "disconnects.timed_out",
            "has crashed, hangs",
        ),
        (
            EchoSettings {
                mute: 3000..FOREVER,
                ..echo()
            },
            "bots_ignored",
            "sent no message",
        ),
        (
            EchoSettings {
                answer_bytes: 1 << 20 | 1,
                ..echo()
            },
            "disconnects.server_oversized",
            "1 MiB",
        ),
    ] {
        let results = run(&enet(8, 40_000, LOSSY), &reliable(), server);
        assert_eq!(
            results.total.counter(counter),
            8,
            "{:?}",
            results.total.counters
        );
        assert!(!results.failures().concat().contains("local_failures"));
        assert_cause(&results, counter, words);
    }
    let mute = EchoSettings {
        mute: 0..FOREVER,
        ..echo()
    };
    assert_eq!(
        run(&enet(8, 1000, CLEAN), &reliable(), mute)
            .total
            .counter("bots_ignored"),
        8
    );
}

#[test]
fn a_connection_that_the_link_or_a_stall_breaks_is_not_the_server_s_fault() {
    let mut stalled = enet(16, 60_000, CLEAN);
    stalled.faults.swarm_stall = Time::ZERO + ms(5000)..Time::ZERO + ms(25_000);
    let broken = [
        "rtt=30ms,outage=7s,outage_every=20s",
        "rtt=30ms,up.outage=7s,up.outage_every=20s",
        "rtt=30ms,down.outage=7s,down.outage_every=20s",
        "rtt=200ms,loss=45%",
    ];
    for plan in broken
        .map(|it| enet(16, 60_000, it))
        .into_iter()
        .chain([stalled])
    {
        for kind in [Reliable, Unreliable] {
            let results = run(&plan, &sending(&[(0, kind)]), EchoSettings::default());
            let failures = results.failures();
            let are_local = failures.iter().all(|it| it.starts_with("local_failures"));
            assert!(
                are_local && !failures.is_empty(),
                "{} {kind:?}: {failures:?}",
                plan.profiles[0].describe()
            );
        }
    }
}

#[test]
fn what_a_bot_cannot_send_is_its_own_failure() {
    let narrow = EchoSettings {
        channels: Some(2),
        ..EchoSettings::default()
    };
    let sized = |request_bytes| Requesters {
        request_bytes,
        ..reliable()
    };
    for (driver, counter, words) in [
        (
            sending(&[(3, Reliable)]),
            "local_failures.bad_request",
            "grants only 2",
        ),
        (
            sized(1 << 20 | 1),
            "local_failures.bad_request",
            "over 1 MiB",
        ),
        (sized(50_000), "local_failures.link_overflow", "window"),
    ] {
        let results = run(&enet(1, 10_000, CLEAN), &driver, narrow.clone());
        assert_eq!(results.failures(), [counter]);
        assert_cause(&results, counter, words);
        assert_eq!(results.total.counter("goodbyes"), 1);
    }
}

#[test]
fn damaged_datagrams_cause_no_panic_and_a_checksum_keeps_them_out() {
    for (compression, checksum) in [(false, false), (true, false), (false, true)] {
        let mut plan = Plan {
            reconnect: Some(ms(10)),
            ..enet(16, 20_000, CLEAN)
        };
        (plan.network.enet.compression, plan.network.enet.checksum) = (compression, checksum);
        let server = EchoSettings {
            compression,
            checksum,
            damages: true,
            answer_bytes: 1500,
            ..EchoSettings::default()
        };
        let results = run(
            &plan,
            &sending(&[(0, Reliable), (1, Unreliable), (2, Unsequenced)]),
            server,
        );
        assert_eq!(results.ended.as_ref().err(), None);
        assert!(results.total.counter("enet_unreadable") > 100);
        if checksum {
            assert_all_settled(&results);
        }
    }
}

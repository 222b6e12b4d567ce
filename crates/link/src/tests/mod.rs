//! What each setting of a link does, on virtual time, and how specs are read.

use std::io;
use std::time::Duration;

use lagswarm_base::time::Time;
use proptest::prelude::*;

use crate::stream::HEADER_BYTES;
use crate::*;

mod datagrams;

impl LinkDirection {
    fn arrival(&mut self, sent: Time, bytes: usize) -> Time {
        self.send(sent, bytes).expect("a stream loses nothing").time
    }
}

fn parse(spec: &str) -> Result<Profile, ProfileError> {
    Profile::parse_with(spec, &|path| match path {
        "12mbit" => Ok("1\n".into()),
        "gaps" => Ok("\u{feff}100\r\n100\r\n\r\n 1000 \r\n".into()),
        "backwards" => Ok("5\n4\n".into()),
        "words" => Ok("5\nfast\n".into()),
        "dated" => Ok("1700000000000\n".into()),
        "asleep" => Ok("1\n4000000000\n".into()),
        "tunnel" => Ok((7800..=10_000).map(|it| format!("{it}0\n")).collect()),
        "empty" => Ok("\n".into()),
        _ => Err(io::ErrorKind::NotFound.into()),
    })
}

/// When messages sent up a link, one every `every_ms`, arrive. In milliseconds.
fn arrivals(spec: &str, count: u64, every_ms: u64, bytes: usize) -> Vec<f64> {
    let (mut up, _) = LinkDirection::stream_pair(&parse(spec).unwrap(), 7);
    let arrival = |index| up.arrival(Time::from_micros(index * every_ms * 1000), bytes);
    (0..count)
        .map(arrival)
        .map(|time| time.as_micros() as f64 / 1e3)
        .collect()
}

fn delays(spec: &str, count: u64, every_ms: u64) -> Vec<f64> {
    let arrivals = arrivals(spec, count, every_ms, 100).into_iter().zip(0..);
    arrivals
        .map(|(arrival, index)| arrival - (index * every_ms) as f64)
        .collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn share(values: &[f64], which: impl Fn(f64) -> bool) -> f64 {
    values.iter().filter(|&&value| which(value)).count() as f64 / values.len() as f64
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!(
        (value - expected).abs() <= tolerance,
        "{value} is not {expected} ± {tolerance}"
    );
}

#[test]
fn delay_never_limits_throughput() {
    assert_eq!(delays("up.delay=100ms", 600, 16), [100.0; 600]);
}

#[test]
fn jitter_is_the_deviation_of_the_round_trip() {
    let (mut up, mut down) =
        LinkDirection::stream_pair(&parse("rtt=140ms,jitter=15ms").unwrap(), 1);
    let round_trip = |second: u64| {
        let sent = Time::from_micros(second * 1_000_000);
        (down.arrival(up.arrival(sent, 50), 50) - sent).as_secs_f64() * 1e3
    };
    let rtts: Vec<_> = (1..20_000).map(round_trip).collect();
    let squares: Vec<_> = rtts.iter().map(|rtt| (rtt - 140.0).powi(2)).collect();
    assert_near(mean(&rtts), 140.0, 0.4);
    assert_near(mean(&squares).sqrt(), 15.0, 0.3);
}

#[test]
fn jitter_leaves_half_of_the_delay() {
    let delays = delays("rtt=20ms,jitter=20ms", 1000, 1000);
    assert_eq!(delays.into_iter().fold(f64::MAX, f64::min), 5.0);
}

#[test]
fn nothing_is_ever_reordered() {
    for spec in ["rtt=50ms,jitter=80ms", "bad", "wifi", "trace=gaps,loss=20%"] {
        assert!(arrivals(spec, 50_000, 1, 60).is_sorted(), "{spec}");
    }
}

#[test]
fn a_loss_is_a_stall_and_then_a_burst() {
    let delays = delays("rtt=100ms,loss=0.5%", 2000, 20);
    let lost = (100..).find(|&index| delays[index] > 50.0).unwrap();
    // Late by a round trip and three send intervals; those behind it all arrive with it.
    let expected = [
        210.0, 190.0, 170.0, 150.0, 130.0, 110.0, 90.0, 70.0, 50.0, 50.0,
    ];
    assert_eq!(delays[lost..][..10], expected);
}

#[test]
fn repeated_loss_waits_for_a_doubling_timer() {
    let delays = delays("rtt=100ms,loss=20%", 100_000, 60_000);
    for (delay, chance) in [(50.0, 0.8), (350.0, 0.16), (650.0, 0.032), (1250.0, 0.0064)] {
        assert_near(
            share(&delays, |other| other == delay),
            chance,
            chance / 10.0,
        );
    }
}

#[test]
fn bursts_keep_the_rate_and_have_their_length() {
    let delays = delays("rtt=10ms,loss=2%,burst=4", 400_000, 60_000);
    let runs = delays
        .split(|&delay| delay == 5.0)
        .filter(|run| !run.is_empty());
    let lengths: Vec<_> = runs.map(|run| run.len() as f64).collect();
    assert_near(share(&delays, |delay| delay > 5.0), 0.02, 0.002);
    assert_near(mean(&lengths), 4.0, 0.3);
}

#[test]
fn the_cap_spaces_messages_out() {
    let bytes = 1000 - HEADER_BYTES as usize;
    // 1,000 bytes take 8 ms; below the cap nothing queues.
    assert_eq!(arrivals("bandwidth=1Mbit", 3, 10, bytes), [8.0, 18.0, 28.0]);
    assert_eq!(arrivals("bandwidth=1Mbit", 3, 1, bytes), [8.0, 16.0, 24.0]);
    assert_near(
        arrivals("bandwidth=3Mbit,queue=60s", 9000, 1, bytes)[8999],
        24_000.0,
        0.01,
    );
}

#[test]
fn a_full_queue_costs_a_retransmission() {
    let bytes = 1000 - HEADER_BYTES as usize;
    let arrivals = arrivals("rtt=100ms,bandwidth=1Mbit,queue=20ms", 4, 0, bytes);
    assert_eq!(arrivals[..3], [58.0, 66.0, 74.0]);
    assert!(arrivals[3] >= 82.0 + 100.0, "{arrivals:?}");
}

#[test]
fn a_trace_carries_what_it_recorded() {
    let bytes = 1500 - HEADER_BYTES as usize;
    assert_near(
        arrivals("trace=12mbit,queue=60s", 5000, 0, bytes)[4999],
        5000.0,
        1.0,
    );
    // Three packets a second: two together, and one 100 ms before them.
    let arrivals = arrivals("trace=gaps,queue=60s", 31, 0, bytes);
    let mut gaps: Vec<_> = (1..4)
        .map(|index| (arrivals[index + 1] - arrivals[index]).round())
        .collect();
    gaps.sort_by(f64::total_cmp);
    assert_eq!(gaps, [0.0, 100.0, 900.0]);
    assert_near(arrivals[30] - arrivals[0], 10_000.0, 0.01);
}

#[test]
fn the_server_is_not_blamed_for_a_gap_in_a_trace() {
    let allowance = |spec| parse(spec).unwrap().allowance().as_secs_f64() * 1e3;
    let spec = "rtt=20ms,up.trace=gaps";
    let slowest = delays(spec, 100, 1010).into_iter().fold(0.0, f64::max);
    assert!((900.0..=allowance(spec)).contains(&slowest), "{slowest}");
    assert_eq!(allowance("down.trace=tunnel"), 78_000.0);
    assert_eq!(allowance("down.trace=asleep"), 120_000.0);
}

#[test]
fn a_link_knows_the_outage_that_holds_a_message() {
    for (spec, length_ms) in [
        ("trace=tunnel", 78_000),
        ("outage=2s,outage_every=9s", 2000),
        ("spike=1s,spike_for=3s,spike_every=20s", 1000),
    ] {
        let (profile, mut held) = (parse(spec).unwrap(), 0);
        for seed in 0..500 {
            let (mut up, _) = LinkDirection::stream_pair(&profile, seed);
            let sent = Time::from_micros(seed * 1_000_000);
            let arrival = up.arrival(sent, 1);
            let outage = up.longest_outage(sent..arrival);
            if arrival - sent > Duration::from_millis(100) {
                assert_eq!(outage.as_millis(), length_ms, "{spec}, seed {seed}");
            }
            held += u32::from(outage.as_millis() == length_ms);
        }
        assert!((50..450).contains(&held), "{spec}: {held}");
    }
}

#[test]
fn spikes_and_outages_take_their_share_of_the_time() {
    let spiky = delays(
        "rtt=20ms,spike=100ms,spike_for=1s,spike_every=10s",
        10_000,
        10,
    );
    assert_near(share(&spiky, |delay| delay == 110.0), 0.1, 0.001);
    let broken = delays("rtt=20ms,outage=2s,outage_every=10s", 10_000, 10);
    assert_near(share(&broken, |delay| delay > 10.0), 0.2, 0.001);
    assert_near(broken.into_iter().fold(0.0, f64::max), 2005.0, 5.0);
}

#[test]
fn a_link_follows_its_seed_and_its_directions_differ() {
    let times = |seed| {
        let (mut up, mut down) =
            LinkDirection::stream_pair(&parse("rtt=80ms,jitter=9ms").unwrap(), seed);
        let sent = Time::from_micros(1);
        (up.arrival(sent, 10), down.arrival(sent, 10))
    };
    assert_eq!(times(1), times(1));
    assert_ne!(times(1), times(2));
    assert_ne!(times(1).0, times(1).1);
}

#[test]
fn reads_each_form_of_spec() {
    let cases = [
        (" 4G : 30 ", "4g", 30, preset("4g").unwrap().describe()),
        (
            "Fiber,weight=2,loss=1%",
            "fibre",
            2,
            "rtt=15ms,jitter=1ms,loss=1%,bandwidth=100Mbit".into(),
        ),
        (
            "name=far, rtt = 120 ms,jitter=10ms,",
            "far",
            1,
            "rtt=120ms,jitter=10ms".into(),
        ),
        (
            "down_delay=5ms,rtt=40ms",
            "custom",
            1,
            "up.delay=20ms,down.delay=5ms".into(),
        ),
        ("name=perfect", "perfect", 1, "rtt=0s".into()),
    ];
    for (spec, name, weight, description) in cases {
        let profile = parse(spec).unwrap();
        assert_eq!(
            (&*profile.name, profile.weight, profile.describe()),
            (name, weight, description)
        );
    }
    for ProfilePreset { name, spec, .. } in presets() {
        assert_eq!(preset(name).unwrap().describe(), *spec);
    }
    assert_eq!(parse("geo").unwrap().rtt(), Duration::from_millis(630));
}

#[test]
fn a_refusal_names_the_fault_and_what_is_allowed() {
    let cases = [
        (
            "5g",
            "unknown profile `5g` (did you mean `4g`?); use one of lan, fibre,",
        ),
        ("", "unknown profile ``"),
        ("4g:many", "weight: `many` is not a whole number"),
        ("4g,3g", "`3g` is not KEY=VALUE"),
        ("loss=0,5%", "decimals with a point"),
        ("rtt=120", "rtt: `120` needs a unit"),
        ("rtt=2h", "rtt: at most 1m"),
        ("jiter=1ms", "`jiter` (did you mean `jitter`?)"),
        ("up.rtt=1ms", "the keys are delay,"),
        ("rtt=1ms,delay=2ms", "delay: already set by `rtt`"),
        ("loss=100%", "use outage"),
        ("loss=80%,burst=2", "longer than `burst`"),
        ("burst=NaN", "from 1 to 1000"),
        ("spike=5ms", "go together"),
        ("outage=2s,outage_every=1s", "outage_every must be longer"),
        ("trace=missing", "trace: missing: entity not found"),
        ("trace=backwards", "line 2: time goes backwards"),
        ("trace=words", "line 2: `fast`"),
        ("trace=dated", "count from the trace's start"),
        ("trace=empty", "at least one time"),
        ("name=a\u{1b}b", "no comma or control"),
    ];
    for (spec, expected) in cases {
        let message = parse(spec).unwrap_err().message;
        assert!(message.contains(expected), "{spec}: {message}");
    }
}

#[test]
fn a_mix_has_distinct_names() {
    let mixed = |specs: &[&str]| mix(specs.iter().map(|spec| parse(spec).unwrap()).collect());
    let names: Vec<_> = mixed(&["rtt=1ms", "4g:0", "rtt=2ms"])
        .unwrap()
        .into_iter()
        .map(|p| p.name)
        .collect();
    assert_eq!(names, ["custom", "custom2"]);
    assert!(
        mixed(&["4g", "4g,loss=1%"])
            .unwrap_err()
            .message
            .contains("two profiles")
    );
    assert!(
        mixed(&["4g:0"])
            .unwrap_err()
            .message
            .contains("weight above 0")
    );
}

fn likely_spec() -> impl Strategy<Value = String> {
    let part = prop_oneof![
        "(up\\.|down\\.)?(rtt|delay|jitter|queue)=[0-9]{1,4}(\\.[0-9]{1,3})?(us|ms|s)",
        "(up\\.|down\\.)?(loss=[0-9]{1,2}(\\.[0-9])?%|burst=[0-9]{1,3}|trace=gaps)",
        "(up\\.|down\\.)?bandwidth=[0-9]{1,4}[kMG]?bit",
        "outage=[0-9]{1,3}ms,outage_every=[0-9]{1,2}s",
        "base=(bad|leo|wifi)",
    ];
    proptest::collection::vec(part, 1..5).prop_map(|parts| parts.join(","))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_spec_is_read_or_refused_in_one_line(spec in likely_spec(), at: usize, noise in "(?s).{1,4}") {
        let (head, tail) = spec.split_at(at % spec.len());
        match parse(&format!("{head}{noise}{tail}")) {
            Ok(profile) => prop_assert!(profile.rtt() <= Duration::from_secs(120)),
            Err(error) => prop_assert!(!error.message.contains(char::is_control), "{error}"),
        }
    }

    #[test]
    fn any_profile_describes_itself_and_keeps_order(spec in likely_spec(), seed: u64) {
        let Ok(profile) = parse(&spec) else { return Ok(()) };
        prop_assert_eq!(parse(&profile.describe()).unwrap().describe(), profile.describe());
        let (mut up, _) = LinkDirection::stream_pair(&profile, seed);
        let mut last = Time::ZERO;
        for step in 0..50 {
            let sent = Time::from_micros(step * step * 1000);
            let arrival = up.arrival(sent, (step * 100) as usize);
            prop_assert!(arrival > sent && arrival >= last);
            last = arrival;
        }
    }
}

//! What each setting does to datagrams.

use super::*;

const EVERY_MS: u64 = 33;

fn fates(spec: &str, count: u64, bytes: usize) -> Vec<Option<Arrival>> {
    let (mut up, _) = LinkDirection::datagram_pair(&parse(spec).unwrap(), 7);
    let send = |index| up.send(Time::from_micros(index * EVERY_MS * 1000), bytes);
    (0..count).map(send).collect()
}

fn delays_ms(fates: &[Option<Arrival>]) -> Vec<f64> {
    let delay = |(fate, index): (&Option<Arrival>, u64)| {
        Some(fate.as_ref()?.time.as_micros() as f64 / 1e3 - (index * EVERY_MS) as f64)
    };
    fates.iter().zip(0..).filter_map(delay).collect()
}

fn lost_share(fates: &[Option<Arrival>]) -> f64 {
    fates.iter().filter(|fate| fate.is_none()).count() as f64 / fates.len() as f64
}

#[test]
fn a_lost_datagram_holds_up_no_other() {
    let fates = fates("rtt=80ms,loss=10%", 50_000, 100);
    assert!((lost_share(&fates) - 0.1).abs() < 0.005);
    assert!(delays_ms(&fates).iter().all(|&delay| delay == 40.0));
}

#[test]
fn losses_come_in_runs_of_the_given_length() {
    let fates = fates("loss=5%,burst=4", 200_000, 100);
    let runs = fates.split(Option::is_some).filter(|run| !run.is_empty());
    let lengths: Vec<_> = runs.map(|run| run.len() as f64).collect();
    assert!((lost_share(&fates) - 0.05).abs() < 0.005);
    assert!((mean(&lengths) - 4.0).abs() < 0.3);
}

#[test]
fn a_split_datagram_is_lost_with_any_of_its_packets() {
    assert!((lost_share(&fates("loss=10%", 50_000, 3000)) - 0.271).abs() < 0.01);
}

#[test]
fn the_given_shares_are_duplicated_and_really_overtaken() {
    let arrivals = fates("rtt=90ms,jitter=20ms,reorder=3%,duplicate=2%", 100_000, 100);
    let arrivals: Vec<_> = arrivals.into_iter().flatten().collect();
    let percent = |count: usize| count as f64 / 1000.0;
    let duplicated = arrivals.iter().filter(|it| it.is_duplicated).count();
    let held = arrivals.iter().filter(|it| it.is_reordered).count();
    let is_overtaken = |run: &&[Arrival]| run[1..].iter().any(|later| later.time < run[0].time);
    let overtaken = arrivals.windows(4).filter(is_overtaken).count();
    assert!((percent(duplicated) - 2.0).abs() < 0.2);
    assert!((percent(held) - 3.0).abs() < 0.2);
    assert!(
        (percent(overtaken) - 3.0).abs() < 0.2,
        "{overtaken} of {held}"
    );
}

#[test]
fn jitter_alone_changes_no_order() {
    let arrivals = fates("rtt=200ms,jitter=80ms", 10_000, 100);
    assert!(arrivals.iter().flatten().is_sorted_by_key(|it| it.time));
}

#[test]
fn a_full_queue_drops_what_the_bandwidth_cannot_carry() {
    // With its headers a datagram has 8,000 bits, so they come at 242 kbit/s.
    let fates = fates("bandwidth=121kbit,queue=200ms", 3000, 972);
    assert!((lost_share(&fates) - 0.5).abs() < 0.01);
    let longest = delays_ms(&fates).into_iter().fold(0.0, f64::max);
    assert!((233.0..=267.0).contains(&longest), "{longest}");
}

#[test]
fn a_trace_carries_its_bandwidth_and_drops_the_rest() {
    // The trace carries 4,500 bytes a second, of the 15,150 that come.
    let fates = fates("trace=gaps", 3000, 472);
    assert!(
        (lost_share(&fates) - 0.703).abs() < 0.01,
        "{}",
        lost_share(&fates)
    );
}

#[test]
fn an_outage_drops_and_delays_nothing() {
    let fates = fates("rtt=20ms,outage=1s,outage_every=10s", 30_303, 100);
    assert!((lost_share(&fates) - 0.1).abs() < 0.002);
    assert!(delays_ms(&fates).iter().all(|&delay| delay == 10.0));
}

#[test]
fn the_allowance_covers_long_runs_of_losses() {
    let extra_ms = |spec| {
        let profile = parse(spec).unwrap();
        (profile.datagram_allowance() - profile.allowance()).as_millis()
    };
    assert_eq!(extra_ms("rtt=50ms"), 0);
    assert_eq!(extra_ms("up.loss=20%"), 8 * 50);
    assert_eq!(extra_ms("down.loss=3%,down.burst=3"), 26 * 50);
}

#[test]
fn the_shares_are_checked_and_written_back() {
    let spec = "rtt=0s,duplicate=2%,up.reorder=3%";
    assert_eq!(parse(spec).unwrap().describe(), spec);
    assert_eq!(
        parse("reorder=51%").unwrap_err().message,
        "reorder: at most 50% is allowed"
    );
}

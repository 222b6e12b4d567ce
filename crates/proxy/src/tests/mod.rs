//! The core, on virtual time.

mod datagrams;
mod overload;
mod streams;

use std::net::SocketAddr;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_link::Profile;
use lagswarm_metrics::{Interval, Measurements};

use crate::link_table::LinkTable;
use crate::{ProxyConfig, ProxyProtocol};

fn config(protocol: ProxyProtocol, specs: &[&str]) -> ProxyConfig {
    let profiles = specs.iter().map(|spec| Profile::parse(spec).unwrap());
    ProxyConfig::new(protocol, profiles.collect())
}

fn ms(millis: u64) -> Time {
    Time::ZERO + Duration::from_millis(millis)
}

fn admit(links: &mut LinkTable<'_>, now: Time) -> Option<usize> {
    let address = SocketAddr::from(([127, 0, 0, 1], 1));
    links.admit(now, address).map(|(index, _)| index)
}

/// Ends the run, and sums its profiles. Every name in it must have been declared.
fn totals(links: &mut LinkTable<'_>) -> Measurements {
    let (mut interval, mut all) = (Interval::default(), Measurements::default());
    links.take(&mut interval, true);
    interval.profiles.values().for_each(|own| all.merge(own));
    assert!(all.counters.keys().all(|it| crate::counters().contains(it)));
    assert!(all.metrics.keys().all(|it| crate::metrics().contains(it)));
    all
}

fn max_ms(all: &Measurements, metric: &str) -> f64 {
    (all.metrics[metric].max().unwrap() / 1e6).round()
}

//! Writes a profile as the spec that gives it.

use std::f64::consts::FRAC_1_SQRT_2;
use std::time::Duration;

use lagswarm_base::units::{self, format_duration};

use crate::profile::{Bandwidth, Direction, Profile};
use crate::spec::whole_micros;

impl Profile {
    /// Returns the network as an inline spec, without name and weight.
    pub fn describe(&self) -> String {
        let mut parts = Vec::new();
        let (mut up, mut down) = (self.up.clone(), self.down.clone());
        if up.delay == whole_micros(self.rtt() / 2) {
            parts.push(format!("rtt={}", format_duration(self.rtt())));
            (up.delay, down.delay) = Default::default();
        }
        if up.jitter == down.jitter && !up.jitter.is_zero() {
            let both = up.jitter.div_f64(FRAC_1_SQRT_2) + Duration::from_nanos(500);
            parts.push(format!("jitter={}", format_duration(both)));
            (up.jitter, down.jitter) = Default::default();
        }
        for ((key, up), (_, down)) in values(&up).into_iter().zip(values(&down)) {
            if up == down {
                parts.extend(up.map(|value| format!("{key}={value}")));
            } else {
                parts.extend(up.map(|value| format!("up.{key}={value}")));
                parts.extend(down.map(|value| format!("down.{key}={value}")));
            }
        }
        parts.join(",")
    }
}

/// Returns each key with its value, or with `None` if it has the default.
fn values(of: &Direction) -> [(&'static str, Option<String>); 14] {
    let span = |span: Duration| (!span.is_zero()).then(|| format_duration(span));
    let (rate, trace) = match &of.bandwidth {
        Bandwidth::Unlimited => (None, None),
        Bandwidth::Rate(rate) => (Some(units::format_bit_rate(*rate)), None),
        Bandwidth::Trace(trace) => (None, Some(trace.path.clone())),
    };
    let share = |share: f64| (share > 0.0).then(|| units::format_percent(share));
    [
        ("delay", span(of.delay)),
        ("jitter", span(of.jitter)),
        ("loss", share(of.loss)),
        ("burst", of.burst.map(|burst| burst.to_string())),
        ("duplicate", share(of.duplicate)),
        ("reorder", share(of.reorder)),
        ("bandwidth", rate),
        ("trace", trace),
        ("queue", of.queue.map(format_duration)),
        ("spike", span(of.spike)),
        ("spike_for", span(of.spikes.length)),
        ("spike_every", span(of.spikes.every)),
        ("outage", span(of.outages.length)),
        ("outage_every", span(of.outages.every)),
    ]
}

//! Profiles as text: `4g`, `4g:30`, `4g,loss=2%` or `name=far,rtt=120ms,down.bandwidth=2Mbit`.

use std::f64::consts::FRAC_1_SQRT_2;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lagswarm_base::spelling::nearest;
use lagswarm_base::units::{self, format_duration};

use crate::mahimahi::{BandwidthTrace, read_trace_file};
use crate::presets::presets;
use crate::profile::{Bandwidth, Direction, MAX_DELAY, Profile, ProfileError, UNNAMED};

/// Returns the text of the Mahimahi trace at a path.
pub type ReadTrace<'a> = &'a dyn Fn(&str) -> io::Result<String>;

/// The keys of a profile. All after `rtt` may be given for one direction, as `up.KEY` or
/// `down.KEY`.
const KEYS: &[&str] = &[
    "name",
    "weight",
    "base",
    "rtt",
    "delay",
    "jitter",
    "loss",
    "burst",
    "duplicate",
    "reorder",
    "bandwidth",
    "trace",
    "queue",
    "spike",
    "spike_for",
    "spike_every",
    "outage",
    "outage_every",
];

const MAX_NAME_CHARS: usize = 64;
const MAX_WEIGHT: u32 = 1_000_000;
const MAX_LOSS: f64 = 0.9;
/// A datagram that is held back needs another one to pass it.
const MAX_REORDER: f64 = 0.5;
const MAX_BURST: f64 = 1000.0;

/// Settings apply in this order, so that one for a single direction wins over one for both.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Both,
    Up,
    Down,
}

struct Setting<'a> {
    side: Side,
    key: &'static str,
    /// The key as the user wrote it.
    written: &'a str,
    value: &'a str,
}

impl Profile {
    /// Reads a spec. The paths of traces are relative to the current directory.
    ///
    /// # Errors
    /// Names the part at fault and what is allowed there.
    pub fn parse(spec: &str) -> Result<Self, ProfileError> {
        Self::parse_with(spec, &|path| read_trace_file(Path::new(path)))
    }

    /// Reads a spec, getting its traces from `read_trace`.
    ///
    /// # Errors
    /// As for [`parse`](Self::parse).
    pub fn parse_with(spec: &str, read_trace: ReadTrace<'_>) -> Result<Self, ProfileError> {
        let mut pairs = Vec::new();
        for part in spec.split(',').filter(|part| !part.trim().is_empty()) {
            match (part.split_once('='), part.split_once(':')) {
                (Some(pair), _) => pairs.push(pair),
                (None, _) if !pairs.is_empty() => {
                    let part = part.trim().escape_debug();
                    return Err(ProfileError::new(format!(
                        "`{part}` is not KEY=VALUE; give each profile separately, \
                         and write decimals with a point"
                    )));
                }
                (None, Some((base, weight))) => pairs.extend([("base", base), ("weight", weight)]),
                (None, None) => pairs.push(("base", part)),
            }
        }
        if pairs.is_empty() {
            return Err(ProfileError::new(unknown_preset("")));
        }
        Self::from_pairs(&pairs, read_trace)
    }

    /// Builds a profile from keys and their values, in any order. What is not named is zero,
    /// or as in the preset that `base` names.
    ///
    /// # Errors
    /// As for [`parse`](Self::parse).
    pub fn from_pairs(
        pairs: &[(&str, &str)],
        read_trace: ReadTrace<'_>,
    ) -> Result<Self, ProfileError> {
        let settings = pairs.iter().map(|&(key, value)| Setting::new(key, value));
        let mut settings = settings.collect::<Result<Vec<_>, _>>()?;
        settings.sort_by_key(|setting| (setting.key != "base", setting.side));
        let mut profile = Self {
            name: UNNAMED.into(),
            weight: 1,
            up: Direction::default(),
            down: Direction::default(),
        };
        for (index, setting) in settings.iter().enumerate() {
            if let Some(earlier) = settings[..index]
                .iter()
                .find(|other| other.clashes(setting))
            {
                return Err(setting.error(&format!("already set by `{}`", earlier.written)));
            }
            let applied = profile.apply(setting, read_trace);
            applied.map_err(|problem| setting.error(&problem))?;
        }
        check(&profile.up)
            .and(check(&profile.down))
            .map_err(ProfileError::new)?;
        Ok(profile)
    }

    fn apply(&mut self, setting: &Setting<'_>, read_trace: ReadTrace<'_>) -> Result<(), String> {
        let Setting { key, value, .. } = *setting;
        match (key, setting.side) {
            ("base", _) => *self = preset(value).ok_or_else(|| unknown_preset(value))?,
            ("name", _) => self.name = name(value)?,
            ("weight", _) => self.weight = weight(value)?,
            ("rtt", _) => {
                let rtt = delay(value)?;
                self.up.delay = whole_micros(rtt / 2);
                self.down.delay = rtt - self.up.delay;
            }
            ("jitter", Side::Both) => {
                // The variances of two independent directions add up.
                self.up.jitter = delay(value)?.mul_f64(FRAC_1_SQRT_2);
                self.down.jitter = self.up.jitter;
            }
            (_, Side::Both) => {
                set(&mut self.up, key, value, read_trace)?;
                set(&mut self.down, key, value, read_trace)?;
            }
            (_, Side::Up) => set(&mut self.up, key, value, read_trace)?,
            (_, Side::Down) => set(&mut self.down, key, value, read_trace)?,
        }
        Ok(())
    }
}

/// Returns the preset of this name, in upper or lower case, with weight 1.
pub fn preset(name: &str) -> Option<Profile> {
    let name = name.trim().to_lowercase().replace("fiber", "fibre");
    let name = name.replace("wi-fi", "wifi");
    let preset = presets().iter().find(|preset| preset.name == name)?;
    let profile = Profile::parse(preset.spec).expect("the presets are valid, as a test shows");
    Some(Profile { name, ..profile })
}

/// Returns the mix of a run that names no profile.
pub fn default_mix() -> Vec<Profile> {
    let specs = "fibre:30 cable:25 wifi:20 4g:15 intercontinental:10";
    let parse = |spec| Profile::parse(spec).expect("each names a preset");
    specs.split(' ').map(parse).collect()
}

impl<'a> Setting<'a> {
    fn new(written: &'a str, value: &'a str) -> Result<Self, ProfileError> {
        let written = written.trim();
        let plain = written.to_lowercase().replace(['-', '.'], "_");
        let (side, key) = match plain.split_once('_') {
            Some(("up", key)) => (Side::Up, key),
            Some(("down", key)) => (Side::Down, key),
            _ => (Side::Both, plain.as_str()),
        };
        let known = match side {
            Side::Both => KEYS,
            Side::Up | Side::Down => &KEYS[4..],
        };
        match known.iter().find(|&&known| known == key) {
            Some(key) => Ok(Self {
                side,
                key,
                written,
                value: value.trim(),
            }),
            None => Err(ProfileError {
                key: Some(written.into()),
                message: format!(
                    "unknown profile key `{}`{}; the keys are {}",
                    written.escape_debug(),
                    suggestion(key, known),
                    known.join(", ")
                ),
            }),
        }
    }

    fn clashes(&self, other: &Self) -> bool {
        let meaning = |key| match key {
            "rtt" => "delay",
            "trace" => "bandwidth",
            key => key,
        };
        self.side == other.side && meaning(self.key) == meaning(other.key)
    }

    fn error(&self, problem: &str) -> ProfileError {
        let message = match self.key {
            "base" => problem.into(),
            _ => format!("{}: {problem}", self.written),
        };
        let key = Some(self.written.into());
        ProfileError { key, message }
    }
}

fn set(to: &mut Direction, key: &str, value: &str, read: ReadTrace<'_>) -> Result<(), String> {
    match key {
        "delay" => to.delay = at_most(value, MAX_DELAY / 2)?,
        "jitter" => to.jitter = at_most(value, MAX_DELAY / 2)?,
        "loss" => to.loss = loss(value)?,
        "burst" => to.burst = burst(value)?,
        "duplicate" => to.duplicate = share(value, 1.0)?,
        "reorder" => to.reorder = share(value, MAX_REORDER)?,
        "bandwidth" => {
            let rate = units::parse_bit_rate(value).map_err(|error| error.to_string())?;
            to.bandwidth = Bandwidth::Rate(rate);
        }
        "trace" => {
            let in_file = |problem: String| format!("{}: {problem}", value.escape_debug());
            let text = read(value).map_err(|error| in_file(error.to_string()))?;
            to.bandwidth = Bandwidth::Trace(Arc::new(
                BandwidthTrace::parse(value, &text).map_err(in_file)?,
            ));
        }
        "queue" => to.queue = Some(delay(value)?),
        "spike" => to.spike = delay(value)?,
        "spike_for" => to.spikes.length = delay(value)?,
        "spike_every" => to.spikes.every = at_most(value, units::MAX_DURATION)?,
        "outage" => to.outages.length = delay(value)?,
        "outage_every" => to.outages.every = at_most(value, units::MAX_DURATION)?,
        _ => unreachable!("`{key}` is among the keys, but not among those of a direction"),
    }
    Ok(())
}

/// Refuses settings that make no sense together.
fn check(direction: &Direction) -> Result<(), String> {
    let (spikes, outages) = (direction.spikes, direction.outages);
    let spike_parts = [direction.spike, spikes.length, spikes.every].map(|span| span.is_zero());
    if spike_parts.contains(&true) && spike_parts.contains(&false) {
        return Err("spike, spike_for and spike_every go together, \
                    as in spike=100ms,spike_for=1s,spike_every=10s"
            .into());
    }
    if outages.length.is_zero() != outages.every.is_zero() {
        return Err("outage and outage_every go together, as in outage=1s,outage_every=30s".into());
    }
    for (key, period) in [("spike", spikes), ("outage", outages)] {
        if !period.length.is_zero() && period.every <= period.length {
            return Err(format!("{key}_every must be longer than one {key} lasts"));
        }
    }
    let is_too_short = |burst| direction.loss > burst / (burst + 1.0);
    if direction.burst.is_some_and(is_too_short) {
        return Err("with so much loss, runs of losses are longer than `burst`; raise it".into());
    }
    Ok(())
}

pub(crate) fn whole_micros(span: Duration) -> Duration {
    Duration::from_micros(lagswarm_base::time::micros(span))
}

fn delay(value: &str) -> Result<Duration, String> {
    at_most(value, MAX_DELAY)
}

fn at_most(value: &str, limit: Duration) -> Result<Duration, String> {
    match units::parse_duration(value).map_err(|error| error.to_string())? {
        span if span > limit => Err(format!("at most {} is allowed", format_duration(limit))),
        span => Ok(whole_micros(span)),
    }
}

fn loss(value: &str) -> Result<f64, String> {
    match units::parse_percent(value).map_err(|error| error.to_string())? {
        loss if loss > MAX_LOSS => Err("at most 90% is allowed; for a dead link use outage".into()),
        loss => Ok(loss),
    }
}

fn share(value: &str, most: f64) -> Result<f64, String> {
    match units::parse_percent(value).map_err(|error| error.to_string())? {
        share if share > most => Err(format!(
            "at most {} is allowed",
            units::format_percent(most)
        )),
        share => Ok(share),
    }
}

fn burst(value: &str) -> Result<Option<f64>, String> {
    match value.parse() {
        Ok(0.0 | 1.0) => Ok(None),
        Ok(burst) if (1.0..=MAX_BURST).contains(&burst) => Ok(Some(burst)),
        _ => Err(format!(
            "`{}` is not a number of packets from 1 to {MAX_BURST}",
            value.escape_debug()
        )),
    }
}

fn weight(value: &str) -> Result<u32, String> {
    let weight = value.trim_end_matches('%').trim().parse().ok();
    weight
        .filter(|&weight| weight <= MAX_WEIGHT)
        .ok_or_else(|| {
            let value = value.escape_debug();
            format!("`{value}` is not a whole number from 0 to {MAX_WEIGHT}")
        })
}

fn name(value: &str) -> Result<String, String> {
    let fits = (1..=MAX_NAME_CHARS).contains(&value.chars().count());
    if !fits || value.contains(|c: char| c == ',' || c.is_control()) {
        return Err(format!(
            "a name has 1 to {MAX_NAME_CHARS} characters, and no comma or control character"
        ));
    }
    Ok(value.into())
}

fn unknown_preset(name: &str) -> String {
    let names: Vec<_> = presets().iter().map(|preset| preset.name).collect();
    format!(
        "unknown profile `{}`{}; use one of {}, or settings such as rtt=120ms,jitter=10ms",
        name.escape_debug(),
        suggestion(name, &names),
        names.join(", ")
    )
}

fn suggestion(word: &str, known: &[&str]) -> String {
    nearest(word, known).map_or(String::new(), |name| format!(" (did you mean `{name}`?)"))
}

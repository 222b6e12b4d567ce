//! What a kind of network is like.

use std::sync::Arc;
use std::time::Duration;

use crate::mahimahi::BandwidthTrace;

/// The most profiles in one run. Each has histograms of its own on every worker.
const MAX_PROFILES: usize = 64;
/// The longest that any one setting holds a message up.
pub(crate) const MAX_DELAY: Duration = Duration::from_secs(60);
/// The most that the gaps in a profile's traces add to its allowance.
const MAX_ALLOWED_GAPS: Duration = Duration::from_secs(120);
/// The time that an allowance gives each attempt to get a datagram through.
const REPEAT_INTERVAL: Duration = Duration::from_millis(50);
/// The name of a profile that was given none.
pub(crate) const UNNAMED: &str = "custom";

/// A kind of network, and its share of a swarm.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// What results call it.
    pub name: String,
    /// Its share of the bots, against the other profiles' weights.
    pub weight: u32,
    /// From the bot to the server.
    pub up: Direction,
    /// From the server to the bot.
    pub down: Direction,
}

/// One direction of a network. The default is a perfect one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Direction {
    /// The one-way delay.
    pub delay: Duration,
    /// The standard deviation of the one-way delay.
    pub jitter: Duration,
    /// The fraction of packets lost.
    pub loss: f64,
    /// The mean number of packets in a run of losses; `None` for independent losses.
    pub burst: Option<f64>,
    /// The fraction of the datagrams that get through which arrive twice.
    pub duplicate: f64,
    /// The fraction of the datagrams that get through which are held back behind later ones.
    pub reorder: f64,
    /// What the bottleneck carries.
    pub bandwidth: Bandwidth,
    /// The longest wait that the bottleneck's queue holds; `None` for the default.
    pub queue: Option<Duration>,
    /// The delay that a spike adds.
    pub spike: Duration,
    /// When spikes come.
    pub spikes: Recurrence,
    /// When nothing gets through.
    pub outages: Recurrence,
}

/// What a bottleneck carries.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Bandwidth {
    /// There is no limit.
    #[default]
    Unlimited,
    /// A fixed rate, in bits a second.
    Rate(u64),
    /// What a recording of a real link carried.
    Trace(Arc<BandwidthTrace>),
}

/// An event that repeats at even intervals. If its length is zero, it never happens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Recurrence {
    /// From one start to the next.
    pub every: Duration,
    /// How long it lasts.
    pub length: Duration,
}

/// A profile that cannot be used. The message is one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ProfileError {
    /// The key at fault, as it was written, if there is one.
    pub key: Option<String>,
    /// What is wrong, and what is allowed.
    pub message: String,
}

impl ProfileError {
    pub(crate) fn new(message: String) -> Self {
        Self { key: None, message }
    }
}

impl Profile {
    /// The round trip without jitter, loss, queues or spikes.
    pub fn rtt(&self) -> Duration {
        self.up.delay + self.down.delay
    }

    /// How long an answer can be expected to take at worst. Time-outs are longer by this much,
    /// so that the server is not blamed for the emulated network.
    pub fn allowance(&self) -> Duration {
        let gap = |d: &Direction| match &d.bandwidth {
            Bandwidth::Trace(trace) => trace.longest_gap,
            Bandwidth::Unlimited | Bandwidth::Rate(_) => Duration::ZERO,
        };
        let one_way = |d: &Direction| 2 * d.delay + 3 * d.jitter + d.spike;
        let gaps = (gap(&self.up) + gap(&self.down)).min(MAX_ALLOWED_GAPS);
        let outage = self.up.outages.length.max(self.down.outages.length);
        one_way(&self.up) + one_way(&self.down) + outage + gaps
    }

    /// The [`allowance`](Self::allowance) of a sender that repeats its datagrams until they are
    /// answered. It covers all runs of losses but one in a million.
    pub fn datagram_allowance(&self) -> Duration {
        let longest_run = |d: &Direction| {
            let stays_lost = d.burst.map_or(d.loss, |burst| 1.0 - 1.0 / burst);
            let packets = 1.0 + (1e-6 / d.loss).ln() / stays_lost.ln();
            // Without loss this is not a number, and the cast gives 0.
            (REPEAT_INTERVAL * packets as u32).min(MAX_DELAY)
        };
        self.allowance() + longest_run(&self.up) + longest_run(&self.down)
    }

    /// The allowance of a sender that doubles its wait for each resend, as ENet does. It covers all
    /// but one message in 100,000, up to the 5 s after which ENet may give up.
    pub fn backoff_allowance(&self) -> Duration {
        let (up, down) = (&self.up, &self.down);
        let first_wait = up.delay + down.delay + 4 * (up.jitter + down.jitter) + REPEAT_INTERVAL;
        let loss = (up.loss + down.loss).min(0.5);
        // Without loss this is 0.
        let resends = (1e-5_f64.ln() / loss.ln()) as u32;
        let backoff = first_wait * (2_u32.pow(resends) - 1);
        self.datagram_allowance() + backoff.min(Duration::from_secs(5))
    }

    /// Whether it has a setting that only datagrams feel.
    pub fn shuffles_datagrams(&self) -> bool {
        [&self.up, &self.down]
            .iter()
            .any(|d| d.duplicate + d.reorder > 0.0)
    }
}

/// Prepares the profiles of one run: it numbers the unnamed ones, and drops those of weight 0.
///
/// # Errors
/// Two have the same name, none is left, or there are too many.
pub fn mix(mut profiles: Vec<Profile>) -> Result<Vec<Profile>, ProfileError> {
    profiles.retain(|profile| profile.weight > 0);
    if !(1..=MAX_PROFILES).contains(&profiles.len()) {
        return Err(ProfileError::new(format!(
            "a run takes 1 to {MAX_PROFILES} profiles with a weight above 0, not {}",
            profiles.len()
        )));
    }
    let unnamed = profiles
        .iter_mut()
        .filter(|profile| profile.name == UNNAMED);
    for (index, profile) in unnamed.enumerate().skip(1) {
        profile.name = format!("{UNNAMED}{}", index + 1);
    }
    for (index, profile) in profiles.iter().enumerate() {
        if profiles[..index]
            .iter()
            .any(|other| other.name == profile.name)
        {
            return Err(ProfileError::new(format!(
                "two profiles are called `{}`; give one another name with name=",
                profile.name
            )));
        }
    }
    Ok(profiles)
}

/// Deals out the profiles' indices without end. It is a smooth weighted round robin, so every
/// stretch of the sequence is close to the weights.
pub fn interleave(profiles: &[Profile]) -> impl Iterator<Item = usize> {
    let weights = move || profiles.iter().map(|profile| i64::from(profile.weight));
    let total: i64 = weights().sum();
    let mut credits = vec![0_i64; profiles.len()];
    std::iter::from_fn(move || {
        for (credit, weight) in credits.iter_mut().zip(weights()) {
            *credit += weight;
        }
        let chosen = (0..credits.len())
            .rev()
            .max_by_key(|&index| credits[index])?;
        credits[chosen] -= total;
        Some(chosen)
    })
}

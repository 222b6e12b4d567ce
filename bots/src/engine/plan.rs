//! What a swarm is asked to do.

use std::net::IpAddr;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use lagswarm_base::time::Time;
use lagswarm_base::units::MAX_DURATION;
use lagswarm_link::{self as link, Profile};
use lagswarm_telemetry::TelemetryConfig;

use super::outcome::EngineError;
use crate::driver::{EnetOptions, Transport};

/// The most bots in a run, over all its shards.
pub const MAX_BOTS: u32 = 1_000_000;
/// The most stages, and the most storms, in a run.
pub const MAX_STAGES: usize = 1000;
/// The most worker threads.
pub const MAX_WORKERS: usize = 256;

/// A run. Every count of bots is the total of all shards.
#[derive(Clone)]
pub struct Plan {
    /// The bots that join during the ramp.
    pub bots: u32,
    /// The time over which they join, evenly. It is not measured.
    pub ramp: Duration,
    /// The measured time, in order. A plain run has one [`LoadStage::hold`].
    pub stages: Vec<LoadStage>,
    /// Bots that leave and come back all through the measured time.
    pub churn: Option<Churn>,
    /// Moments at which many connections break at once.
    pub storms: Vec<Storm>,
    /// About how long a bot waits to try again after a failure; `None` to stay away.
    pub reconnect: Option<Duration>,
    /// The networks, as [`link::mix`] gives them.
    pub profiles: Vec<Profile>,
    /// What carries the messages. A live run's targets must have its scheme.
    pub transport: Transport,
    /// All randomness follows from it.
    pub seed: u64,
    /// This process's part of the run.
    pub shard: PlanShard,
    /// When a live run begins; `None` for at once.
    pub start_at: Option<SystemTime>,
    /// The number of threads; 0 to choose by the cores and the bots.
    pub workers: usize,
    /// How long bots wait for the server.
    pub timeouts: Timeouts,
    /// The server's time for one tick, for when no telemetry reports it, as in a virtual run.
    pub tick_budget: Option<Duration>,
    /// How a live run reaches its servers.
    pub network: Network,
    /// Texts that are redacted from every explanation that the run stores.
    pub secrets: Vec<String>,
    /// What goes wrong in a virtual run. Only tests set it.
    pub faults: VirtualFaults,
}

/// The faults of a live run that a server's core cannot imitate.
#[derive(Clone, Debug, Default)]
pub struct VirtualFaults {
    /// The swarm stands still for this span, while the server goes on.
    pub swarm_stall: Range<Time>,
    /// The server's process dies: its connections are reset, and new ones are refused.
    pub server_crash: Option<Time>,
}

/// How a live run reaches its servers.
#[derive(Clone, Default)]
pub struct Network {
    /// The servers' URLs. Each gets an even share of every profile's bots.
    pub targets: Vec<String>,
    /// These are sent in every bot's handshake.
    pub headers: Vec<(String, String)>,
    /// These are offered in every bot's handshake.
    pub subprotocols: Vec<String>,
    /// Whether bots offer permessage-deflate.
    pub compression: bool,
    /// What bots start from over ENet.
    pub enet: EnetOptions,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Local addresses to connect from, in turn; empty to let the system choose.
    pub source_addresses: Vec<IpAddr>,
    /// Where the servers' own figures come from.
    pub telemetry: TelemetryConfig,
}

/// A stretch of the measured time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadStage {
    /// How long it lasts, its ramp included.
    pub duration: Duration,
    /// How many bots it brings the swarm to, up or down. The last to join are the first to leave.
    pub bots: u32,
    /// How long that takes: all of `duration` for a steady ramp, little or nothing for a spike.
    pub ramp: Duration,
}

impl LoadStage {
    /// A stage that has `bots` from start to end.
    pub fn hold(bots: u32, duration: Duration) -> Self {
        let ramp = Duration::ZERO;
        Self {
            duration,
            bots,
            ramp,
        }
    }
}

/// Bots leave in good order at random times, and come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Churn {
    /// The mean time that a bot stays. The times are spread exponentially.
    pub session: Duration,
    /// How long it stays away.
    pub pause: Duration,
}

/// Connections break without a Close frame, and their bots all come back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Storm {
    /// When, counted from the end of the ramp.
    pub at: Duration,
    /// The fraction of the bots that it hits.
    pub share: f64,
    /// The time over which they come back; zero for all at once.
    pub over: Duration,
}

/// One of several processes that share a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlanShard {
    /// It counts from 0.
    pub index: u32,
    /// The number of shards.
    pub count: u32,
}

impl PlanShard {
    /// The shard of a run that is not split.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// How many of `bots` fall to this shard.
    pub fn share(self, bots: u32) -> u32 {
        bots.saturating_sub(self.index).div_ceil(self.count.max(1))
    }
}

/// How long bots wait. `join` and `drain` grow by what a bot's own network may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// The wait for a login's answer, and again for a connection to open.
    pub connect: Duration,
    /// The wait for the server to let a connected bot in.
    pub join: Duration,
    /// The wait for any message after one was sent; `None` if the server need not answer.
    pub silence: Option<Duration>,
    /// The wait for a leaving bot's last answers.
    pub drain: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            connect: Duration::from_secs(5),
            join: Duration::from_secs(10),
            silence: Some(Duration::from_secs(5)),
            drain: Duration::from_secs(2),
        }
    }
}

impl Plan {
    /// So many bots on the default mix of networks, joining over `ramp` and held for `duration`.
    pub fn new(bots: u32, ramp: Duration, duration: Duration) -> Self {
        Self {
            bots,
            ramp,
            stages: vec![LoadStage::hold(bots, duration)],
            churn: None,
            storms: Vec::new(),
            reconnect: Some(Duration::from_secs(1)),
            profiles: link::default_mix(),
            transport: Transport::default(),
            seed: 0,
            shard: PlanShard::WHOLE,
            start_at: None,
            workers: 0,
            timeouts: Timeouts::default(),
            tick_budget: None,
            network: Network::default(),
            secrets: Vec::new(),
            faults: VirtualFaults::default(),
        }
    }

    /// The most bots at any time, over all shards.
    pub fn peak_bots(&self) -> u32 {
        let bots = self.stages.iter().map(|stage| stage.bots);
        bots.fold(self.bots, u32::max)
    }

    /// The bots that this shard starts. `bots_joined` reaches it in a run that goes well.
    pub fn shard_bots(&self) -> u32 {
        self.shard.share(self.peak_bots())
    }

    /// How long a profile's link may hold a request and its answer.
    pub fn allowance(&self, profile: &Profile) -> Duration {
        match self.transport {
            Transport::WebSocket => profile.allowance(),
            Transport::Udp => profile.datagram_allowance(),
            Transport::Enet => profile.backoff_allowance(),
        }
    }

    /// The measured time.
    pub fn duration(&self) -> Duration {
        let durations = self.stages.iter().map(|stage| stage.duration);
        durations.fold(Duration::ZERO, Duration::saturating_add)
    }

    /// Checks all that can be checked without a server. Each run does so first.
    ///
    /// # Errors
    /// [`EngineError::Plan`], for the first thing that is impossible.
    pub fn validate(&self) -> Result<(), EngineError> {
        let problem = self.size_problem().or_else(|| self.profile_problem());
        let problem = problem.or_else(|| self.stage_problem());
        let problem = problem.or_else(|| self.wait_problem());
        problem.map(EngineError::Plan).map_or(Ok(()), Err)
    }

    fn size_problem(&self) -> Option<String> {
        let (peak, PlanShard { index, count }) = (self.peak_bots(), self.shard);
        Some(if !(1..=MAX_BOTS).contains(&peak) {
            format!("a run takes 1 to {MAX_BOTS} bots, not {peak}")
        } else if index >= count {
            format!("there is no shard {index}/{count}: I counts from 0 to N-1")
        } else if count > peak {
            format!("{count} shards are too many for {peak} bots")
        } else if self.workers > MAX_WORKERS {
            format!("a run takes at most {MAX_WORKERS} workers")
        } else {
            return None;
        })
    }

    fn profile_problem(&self) -> Option<String> {
        match link::mix(self.profiles.clone()) {
            Ok(mixed) if mixed == self.profiles => None,
            Ok(_) => Some("each profile needs its own name and a weight above 0".into()),
            Err(error) => Some(error.message),
        }
    }

    fn stage_problem(&self) -> Option<String> {
        if !(1..=MAX_STAGES).contains(&self.stages.len()) || self.storms.len() > MAX_STAGES {
            return Some(format!(
                "a run takes 1 to {MAX_STAGES} stages, and at most as many storms"
            ));
        } else if self.duration().saturating_add(self.ramp) > MAX_DURATION {
            return Some("a run lasts at most 100 days".into());
        }
        for (stage, number) in self.stages.iter().zip(1..) {
            if stage.duration < Duration::from_millis(1) {
                return Some(format!(
                    "the duration of stage {number} must be at least 1ms"
                ));
            } else if stage.ramp > stage.duration {
                return Some(format!(
                    "the ramp of stage {number} is longer than its duration"
                ));
            }
        }
        for storm in &self.storms {
            if storm.at >= self.duration() {
                return Some("a storm must come before the run ends".into());
            } else if !(0.0..=1.0).contains(&storm.share) {
                return Some("a storm hits 0% to 100% of the bots".into());
            }
        }
        None
    }

    fn wait_problem(&self) -> Option<String> {
        let session = self.churn.map(|churn| churn.session);
        let waits = [
            ("the connect time-out", Some(self.timeouts.connect)),
            ("the join time-out", Some(self.timeouts.join)),
            ("the silence time-out", self.timeouts.silence),
            ("the drain time", Some(self.timeouts.drain)),
            ("the wait before reconnecting", self.reconnect),
            ("the mean session under churn", session),
        ];
        let allowed = Duration::from_millis(10)..=MAX_DURATION;
        waits.into_iter().find_map(|(name, wait)| {
            (!allowed.contains(&wait?)).then(|| format!("{name} must be from 10ms to 100 days"))
        })
    }
}

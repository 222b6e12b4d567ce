//! One interval of a run, as the swarm hands it to the report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::measurements::Measurements;
use lagswarm_base::time::Time;

/// Everything measured in about a second of a run. It lies within one phase and one stage.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interval {
    /// Counted from the start of the run.
    pub start: Time,
    /// Counted from the start of the run.
    pub end: Time,
    /// Which part of the run this is.
    pub phase: RunPhase,
    /// The index of the stage in force. The drain belongs to the last one that began.
    pub stage: usize,
    /// Bots in the game at the end of the interval.
    pub bots: u32,
    /// The most bots in the game at any one time in the interval.
    pub peak_bots: u32,
    /// What bots measured, by profile.
    pub profiles: BTreeMap<String, Measurements>,
    /// What the server reported; `None` when no telemetry came.
    pub server: Option<Measurements>,
    /// The latest reading of each of the server's gauges, if one was taken in this interval.
    pub server_gauges: BTreeMap<String, f64>,
    /// The time that the server has for one tick, if it reported that.
    pub tick_budget_ns: Option<u64>,
    /// The swarm's use of the machine so far in this run.
    pub swarm_process: Option<ProcessUsage>,
    /// The server's use of its machine so far in this run, if it reported that.
    pub server_process: Option<ProcessUsage>,
    /// What else ran on this machine in the interval, if the server shares it with the swarm.
    pub machine: Option<MachineLoad>,
    /// The shots that the run keeps, in order of time.
    pub shots: Vec<ShotSample>,
    /// The first explanation seen in this interval for a counted failure, by counter name.
    pub causes: BTreeMap<String, String>,
}

/// The parts of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunPhase {
    /// Bots are joining. Metrics other than connect and join times leave it out.
    Ramp,
    /// The measured time.
    #[default]
    Measured,
    /// Bots have stopped sending and wait for their last answers, which count as measured.
    Drain,
}

/// What a process has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcessUsage {
    /// User and system time.
    pub cpu_s: f64,
    /// Resident memory now.
    pub rss_bytes: u64,
    /// The most resident memory at any time.
    pub peak_rss_bytes: u64,
}

/// How the cores that the swarm may use were spent. Each figure is a mean number of cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineLoad {
    /// How many cores there are.
    pub cores: u32,
    /// What processes other than the swarm and the server used. It is 0 if the server's use is unknown.
    pub others: f64,
    /// What the hypervisor gave to other virtual machines.
    pub stolen: f64,
    /// What nobody used.
    pub idle: f64,
}

impl MachineLoad {
    /// The one that lost the larger share of its cores.
    pub fn busier(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        let lost = |load: &Self| (load.others + load.stolen) / f64::from(load.cores);
        (first.into_iter().chain(second)).max_by(|a, b| lost(a).total_cmp(&lost(b)))
    }
}

/// One shot with its victim's boxes at three moments. Lengths are in metres, and Y is up.
/// Start from `default()` and set the fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShotSample {
    /// The shooter's network profile. The engine fills it in.
    pub profile: String,
    /// The shooter's id. The engine fills it in.
    #[serde(default)]
    pub bot: Option<u32>,
    /// When the verdict came, in seconds from the start of the run. The default is now.
    #[serde(default)]
    pub time_s: Option<f64>,
    /// The number that the driver gave the shot.
    #[serde(default)]
    pub number: Option<u64>,
    /// The weapon's name.
    pub weapon: String,
    /// Why the hit was denied; `None` when it was confirmed.
    pub denied: Option<String>,
    /// Whether the server found a hit that the shooter did not see.
    #[serde(default)]
    pub is_unseen: bool,
    /// The player whom the shooter saw hit, if any.
    #[serde(default)]
    pub victim_seen: Option<String>,
    /// The player whom the server found, if it named one.
    #[serde(default)]
    pub victim_judged: Option<String>,
    /// The least shift of the shooter's screen at which the verdict is right, if one was found.
    #[serde(default)]
    pub agrees_at_ms: Option<f64>,
    /// The name of the box that the shooter saw hit.
    pub box_seen: String,
    /// The box that the server found on that victim, if any.
    pub box_judged: Option<String>,
    /// How far behind the server's present the shooter's screen was; 0 if that is unknown.
    pub depth_ms: f64,
    /// Where the shot, or the last step of its flight, began.
    pub origin: [f32; 3],
    /// Where the shooter saw it land or, for an unseen hit, where it passed nearest to the victim.
    pub impact: [f32; 3],
    /// The victim on the shooter's screen.
    pub seen: Vec<DrawnBox>,
    /// The victim as the server rewound it; empty if it did not, or did not tell.
    pub rewound: Vec<DrawnBox>,
    /// The victim when the shot was judged; empty if it was dead or gone, or the server did not tell.
    pub present: Vec<DrawnBox>,
}

/// An oriented box.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DrawnBox {
    /// Its centre.
    pub center: [f32; 3],
    /// A unit quaternion: x, y, z, w.
    pub rotation: [f32; 4],
    /// Half its size along its own axes.
    pub half: [f32; 3],
    /// How far it is grown on every side. A sphere is a grown point, and a capsule a grown line.
    #[serde(default)]
    pub radius: f32,
}

impl DrawnBox {
    /// A box that reaches `half` to each side of `center`, along the axes that `rotation` gives it.
    pub fn new(center: [f32; 3], rotation: [f32; 4], half: [f32; 3]) -> Self {
        Self {
            center,
            rotation,
            half,
            radius: 0.0,
        }
    }
}

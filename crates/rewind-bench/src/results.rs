//! A benchmark's results, which are also a later one's baseline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The newest version of the format.
pub(crate) const FORMAT: u32 = 1;
pub(crate) const COMPILER: &str = env!("LAGSWARM_COMPILER");
/// The keys of [`WorkloadResults::work_per_shot`], in the order of the search's stages.
pub(crate) const COUNTERS: [&str; 4] = ["players", "bounds", "bodies", "wall_nodes"];

/// What `lagswarm bench --save` writes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct BenchResults {
    pub(crate) format: u32,
    /// The compiler's version, target and settings.
    #[serde(default)]
    pub compiler: String,
    /// `avx2`, `neon` or `portable`.
    #[serde(default)]
    pub code_path: String,
    /// How many built-in workloads there were, whether or not they were run.
    #[serde(default = "first_workloads")]
    pub(crate) known_workloads: usize,
    /// Each workload's results, by its name.
    pub workloads: BTreeMap<String, WorkloadResults>,
}

/// The number in a baseline that does not say.
fn first_workloads() -> usize {
    13
}

/// One workload's results. In one that measures recording, a "shot" is one player in one frame.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct WorkloadResults {
    /// The instructions that one shot takes, or `None` if valgrind was not run.
    pub instructions_per_shot: Option<f64>,
    /// A hash of every verdict's kind, victim and box.
    pub verdict_hash: String,
    /// A hash of the frames and shots.
    pub workload_hash: String,
    /// The shots, or players recorded, that the totals were divided by.
    pub count: u64,
    /// Rays, pellets and projectiles that hit.
    pub hits: u64,
    /// The time for one shot. It is only for information, because time is too noisy to gate on.
    pub ns_per_shot: f64,
    /// The allocations in the whole workload, or `None` if the program does not count them.
    pub allocations: Option<u64>,
    /// What the search did, by counter.
    pub work_per_shot: BTreeMap<String, f64>,
}

/// Why a file cannot be used as a baseline.
#[derive(Debug, thiserror::Error)]
pub enum BaselineError {
    /// It is not what `--save` writes.
    #[error("it is not what `lagswarm bench --save` writes")]
    Malformed(#[from] serde_json::Error),
    /// It has this version, which is not known.
    #[error("it has format {0}; this lagswarm reads format {FORMAT}")]
    Format(u32),
}

impl BenchResults {
    /// Reads a saved file.
    pub fn from_json(text: &str) -> Result<Self, BaselineError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let text = text.trim_start_matches('\u{FEFF}');
        match serde_json::from_str(text)? {
            Version { format: 1..=FORMAT } => Ok(serde_json::from_str(text)?),
            Version { format } => Err(BaselineError::Format(format)),
        }
    }

    /// The file to save.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }
}

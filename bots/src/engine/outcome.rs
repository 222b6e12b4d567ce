//! How a run ends.

/// A run that came to an orderly end. Its results were handed over as intervals.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EngineOutcome {
    /// Whether `stop` cut it short.
    pub stopped: bool,
    /// Things that no counter tells the user, such as why there is no telemetry.
    pub warnings: Vec<String>,
}

/// Why a run could not be made or finished. Intervals handed over before it are valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EngineError {
    /// The plan is impossible; nothing was started.
    #[error("{0}")]
    Plan(String),
    /// No bot could reach a target.
    #[error("cannot reach {target}: {cause}")]
    Unreachable {
        /// Its scheme, host and port.
        target: String,
        /// Why the first attempt failed.
        cause: String,
    },
    /// The swarm itself failed: it got no thread or timer, or a driver panicked.
    #[error("the swarm failed: {0}")]
    Swarm(String),
}

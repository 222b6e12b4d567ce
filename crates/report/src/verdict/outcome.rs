//! The outcomes that a run can have, and where their causes can lie.

use strum::IntoStaticStr;

/// How a run went: the `verdict` of `summary.json`. A later variant outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum RunOutcome {
    /// Nothing was found wrong.
    Passed,
    /// A threshold was breached or had no data, or the server failed its bots.
    Failed,
    /// Nothing can be concluded.
    Invalid,
    /// It was stopped from outside; the results are those so far.
    Interrupted,
}

impl RunOutcome {
    /// The word that `summary.json` uses.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What the program exits with. An interrupted run adds the number of its signal.
    pub(crate) fn exit_code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::Invalid => 3,
            Self::Interrupted => 128,
        }
    }
}

/// Where the cause of a verdict lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureSource {
    /// A threshold was breached or had no data.
    Threshold,
    /// The server dropped, ignored or turned away bots.
    Server,
    /// The driver could not read or match what the server sent.
    Scenario,
    /// The swarm or its machine could not keep up.
    Swarm,
    /// The target could not be reached, the disk failed, or a shard is missing.
    Setup,
    /// The run was stopped from outside.
    Signal,
}

impl FailureSource {
    pub(crate) fn verdict(self) -> RunOutcome {
        match self {
            Self::Threshold | Self::Server | Self::Scenario => RunOutcome::Failed,
            Self::Swarm | Self::Setup => RunOutcome::Invalid,
            Self::Signal => RunOutcome::Interrupted,
        }
    }
}

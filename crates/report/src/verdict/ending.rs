//! How a run came to its end.

use serde::{Deserialize, Serialize};

use super::{Blame, Reason, SIGTERM};

/// What a run's measurements cannot tell of its end. It is stored with them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// As planned, or as its recording asked.
    Completed,
    /// By a signal.
    Interrupted {
        /// Its number.
        signal: i32,
    },
    /// Through the server's fault, for this reason.
    Failed(String),
    /// So that nothing can be concluded, for this reason.
    Invalid(String),
    /// At a threshold's `abort`, for this reason.
    Aborted(String),
    /// Without a word: it was killed, lost its disk, or is still going.
    Unclosed,
    /// With something to tell the user that does not change the verdict.
    Warning(String),
}

impl Ending {
    pub(super) fn reason(&self, elapsed: &str) -> Option<Reason> {
        let (blame, text) = match self {
            Self::Completed | Self::Warning(_) => return None,
            Self::Interrupted { signal } => {
                let name = if *signal == SIGTERM {
                    "SIGTERM"
                } else {
                    "Ctrl-C"
                };
                (
                    Blame::Signal,
                    format!("interrupted by {name} after {elapsed}"),
                )
            }
            Self::Unclosed => (
                Blame::Signal,
                format!(
                    "the run was killed, ran out of disk or is still going; {elapsed} were recovered"
                ),
            ),
            Self::Failed(why) => (Blame::Server, why.clone()),
            Self::Invalid(why) => (Blame::Setup, why.clone()),
            Self::Aborted(why) => (Blame::Threshold, format!("stopped early: {why}")),
        };
        Some(Reason { blame, text })
    }
}

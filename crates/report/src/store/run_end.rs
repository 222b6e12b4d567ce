//! How a run came to its end.

use serde::{Deserialize, Serialize};

/// How a run ended, which its measurements do not show. It is stored with them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunEnd {
    /// It ran as planned, or until the writer asked it to stop.
    Completed,
    /// A signal stopped it.
    Interrupted {
        /// The signal's number.
        signal: i32,
    },
    /// It failed through the server's fault, for this reason.
    Failed(String),
    /// Nothing can be concluded from it, for this reason.
    Invalid(String),
    /// A threshold marked `abort` stopped it, for this reason.
    Aborted(String),
    /// The journal has no last line: the run was killed, ran out of disk, or is still going.
    Unclosed,
    /// A warning for the user, which does not change the outcome.
    Warning(String),
}

//! How a command ends.

/// The documented exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CliExit {
    Passed,
    /// A threshold or the gate was breached, or the server dropped, ignored or refused bots.
    Failed,
    /// Bad usage or input, or a local limit; nothing was started.
    Usage,
    /// Nothing can be concluded.
    Invalid,
    /// Stopped by this signal.
    Interrupted(i32),
}

impl CliExit {
    /// The reverse of [`code`](Self::code).
    pub(crate) fn from_code(code: u8) -> Self {
        match code {
            0 => Self::Passed,
            1 => Self::Failed,
            2 => Self::Usage,
            129.. => Self::Interrupted(i32::from(code) - 128),
            _ => Self::Invalid,
        }
    }

    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Invalid => 3,
            Self::Interrupted(signal) => 128 + signal as u8,
        }
    }
}

/// Why a command could not do its job. `?` treats any error as bad usage or input.
#[derive(Debug)]
pub(crate) struct CliError {
    pub(crate) exit: CliExit,
    pub(crate) error: anyhow::Error,
}

impl CliError {
    pub(crate) fn new(exit: CliExit, error: impl Into<anyhow::Error>) -> Self {
        let error = error.into();
        Self { exit, error }
    }

    /// A failure to write, read or merge a run's folder.
    pub(crate) fn of_results(error: lagswarm_report::ReportError) -> Self {
        Self::new(CliExit::from_code(error.exit_code()), error)
    }

    /// A failure after which nothing can be concluded.
    pub(crate) fn invalid(error: impl Into<anyhow::Error>) -> Self {
        Self::new(CliExit::Invalid, error)
    }
}

impl<E: Into<anyhow::Error>> From<E> for CliError {
    fn from(error: E) -> Self {
        Self::new(CliExit::Usage, error)
    }
}

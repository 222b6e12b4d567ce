//! How a command ends.

use std::io::{self, Write};
use std::process::ExitCode;

/// The documented exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Passed,
    /// A threshold or the gate was breached, or the server let bots down.
    Failed,
    /// Bad usage or input, or a local limit; nothing was started.
    Usage,
    /// Nothing can be concluded.
    Invalid,
    /// Stopped by this signal.
    Interrupted(i32),
}

impl Exit {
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

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}

/// Why a command could not do its job. `?` takes any error for bad usage or input.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) error: anyhow::Error,
}

impl Failure {
    /// A failure to write, read or merge a run's folder.
    pub(crate) fn of_results(error: lagswarm_report::Error) -> Self {
        Self {
            exit: Exit::from_code(error.exit_code()),
            error: error.into(),
        }
    }

    /// A failure after which nothing can be concluded.
    pub(crate) fn invalid(error: impl Into<anyhow::Error>) -> Self {
        Self {
            exit: Exit::Invalid,
            error: error.into(),
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self {
            exit: Exit::Usage,
            error: error.into(),
        }
    }
}

/// Writes results to standard output. A reader that has gone, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes());
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::invalid(
            anyhow::Error::new(error).context("cannot write to standard output"),
        )),
        _ => Ok(()),
    }
}

/// Writes one line to standard error. Unlike `eprintln!`, it survives a closed pipe.
pub(crate) fn note(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

//! Writes to standard output and standard error.

use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::Context;

use crate::exit::CliError;

/// A writer that carries on when its reader has gone, as `head` does.
pub(crate) struct IgnoreBrokenPipe<W>(pub(crate) W);

impl<W: Write> Write for IgnoreBrokenPipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

fn unless_closed<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(instead),
        other => other,
    }
}

/// Writes results to standard output.
pub(crate) fn print(text: &str) -> Result<(), CliError> {
    let mut stdout = IgnoreBrokenPipe(io::stdout().lock());
    let written = write!(stdout, "{text}").and_then(|()| stdout.flush());
    let written = written.context("cannot write to standard output");
    written.map_err(CliError::invalid)
}

/// Writes one line to standard error. Unlike `eprintln!`, it survives a closed pipe.
pub(crate) fn print_stderr(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(crate) fn warn(warning: impl Display) {
    print_stderr(format_args!("warning: {warning}"));
}

pub(crate) fn uses_colour(stream: &impl IsTerminal) -> bool {
    understands_escapes(stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub(crate) fn understands_escapes(stream: &impl IsTerminal) -> bool {
    let is_capable = stream.is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb");
    // A console heeds them only once it has been asked to, which this does.
    #[cfg(windows)]
    let is_capable = is_capable && ratatui::crossterm::ansi_support::supports_ansi();
    is_capable
}

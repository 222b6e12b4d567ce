//! `lagswarm replay`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Context;
use lagswarm_rewind::trace::{ReplayError, replay};

use crate::exit::{Exit, Failure, note};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The trace, in JSON Lines; `-` or nothing reads standard input
    #[arg(default_value = "-", hide_default_value = true)]
    trace: PathBuf,
}

pub(super) fn run(Args { trace }: Args) -> Result<Exit, Failure> {
    let (name, input): (_, Box<dyn BufRead>) = if trace.as_os_str() == "-" {
        ("standard input".into(), Box::new(io::stdin().lock()))
    } else {
        let name = trace.display().to_string();
        let file = File::open(&trace).with_context(|| format!("cannot open {name}"))?;
        (name, Box::new(BufReader::new(file)))
    };
    let output = BufWriter::new(Unheard(io::stdout().lock()));
    match replay(input, output, |disagreement| note(disagreement)) {
        Ok(summary) => {
            note(&summary);
            Ok(if summary.disagreements == 0 {
                Exit::Passed
            } else {
                Exit::Failed
            })
        }
        Err(ReplayError::Trace(error)) => Err(anyhow::Error::new(error).context(name).into()),
        Err(error @ ReplayError::Output(_)) => Err(Failure::invalid(error)),
    }
}

/// Carries on when its reader has gone, such as `head`, so that the exit code covers every shot.
struct Unheard<W>(W);

fn unless_closed<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(instead),
        other => other,
    }
}

impl<W: Write> Write for Unheard<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

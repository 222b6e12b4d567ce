//! `lagswarm replay`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter};
use std::path::PathBuf;

use anyhow::Context;
use lagswarm_rewind::trace::{ReplayError, replay};

use crate::exit::{CliError, CliExit};
use crate::output::{IgnoreBrokenPipe, print_stderr};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The trace, in JSON Lines; `-` or nothing reads standard input
    #[arg(default_value = "-", hide_default_value = true)]
    trace: PathBuf,
}

pub(super) fn run(Args { trace }: Args) -> Result<CliExit, CliError> {
    let (name, input): (_, Box<dyn BufRead>) = if trace.as_os_str() == "-" {
        ("standard input".into(), Box::new(io::stdin().lock()))
    } else {
        let name = trace.display().to_string();
        let file = File::open(&trace).with_context(|| format!("cannot open {name}"))?;
        (name, Box::new(BufReader::new(file)))
    };
    // The exit code must cover every shot, even if nobody reads the verdicts to the end.
    let output = BufWriter::new(IgnoreBrokenPipe(io::stdout().lock()));
    match replay(input, output, |disagreement| print_stderr(disagreement)) {
        Ok(summary) => {
            print_stderr(&summary);
            let agrees = summary.disagreements == 0;
            Ok(if agrees {
                CliExit::Passed
            } else {
                CliExit::Failed
            })
        }
        Err(ReplayError::Trace(error)) => Err(anyhow::Error::new(error).context(name).into()),
        Err(error @ ReplayError::Output(_)) => Err(CliError::invalid(error)),
    }
}

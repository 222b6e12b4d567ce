//! `lagswarm report`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use lagswarm_report::{FailureSource, Report, StoredRun, SummaryStyle};

use crate::exit::{CliError, CliExit};
use crate::output::{print, print_stderr, uses_colour};
use crate::preflight::raise_file_limit;
use crate::runner::RUNS_FOLDER;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A run's folder, or the folder of each of its shards
    #[arg(value_name = "RUN_DIR", required = true)]
    runs: Vec<PathBuf>,
    /// Where to write [default: the run's own folder; for shards, a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Show what is there though shards are missing; the verdict is then invalid
    #[arg(long)]
    partial: bool,
    /// Print every finding and every table, not only the short summary
    #[arg(long)]
    details: bool,
}

pub(super) fn run(args: Args) -> Result<CliExit, CliError> {
    // A merge holds a file open for each shard.
    raise_file_limit();
    let stored = StoredRun::open(&args.runs, args.partial).map_err(CliError::of_results)?;
    let report = stored.render(args.out.as_deref(), Path::new(RUNS_FOLDER));
    let report = report.map_err(CliError::of_results)?;
    print(&summary(&report, args.details))?;
    Ok(CliExit::from_code(report.exit_code()))
}

/// The summary for people, as suits standard output.
fn summary(report: &Report, details: bool) -> String {
    report.terminal(SummaryStyle {
        colour: uses_colour(&io::stdout()),
        wraps: io::stdout().is_terminal(),
        details,
    })
}

/// Prints how a run ended. What kept it from being made goes to standard error too.
pub(super) fn print_result(report: &Report, json: bool, details: bool) -> Result<(), CliError> {
    print(&match json {
        true => report.summary_json(),
        false => summary(report, details),
    })?;
    let reasons = report.reasons().iter();
    for reason in reasons.filter(|reason| reason.source() == Some(FailureSource::Setup)) {
        print_stderr(format_args!("error: {}", reason.text));
    }
    Ok(())
}

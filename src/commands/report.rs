//! `lagswarm report`.

use std::io;
use std::path::{Path, PathBuf};

use lagswarm_report::StoredRun;

use crate::exit::{CliError, CliExit};
use crate::output::{print, uses_colour};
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
}

pub(super) fn run(args: Args) -> Result<CliExit, CliError> {
    // A merge holds a file open for each shard.
    raise_file_limit();
    let stored = StoredRun::open(&args.runs, args.partial).map_err(CliError::of_results)?;
    let report = stored.render(args.out.as_deref(), Path::new(RUNS_FOLDER));
    let report = report.map_err(CliError::of_results)?;
    print(&report.terminal(uses_colour(&io::stdout())))?;
    Ok(CliExit::from_code(report.exit_code()))
}

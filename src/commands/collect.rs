//! `lagswarm collect`.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, anyhow};

use crate::exit::{CliError, CliExit};
use crate::log_archive;
use crate::output::{print, print_stderr};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where the shards' folders go
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(super) fn run(args: Args) -> Result<CliExit, CliError> {
    let archives = log_archive::read(io::stdin().lock()).map_err(CliError::invalid)?;
    if archives.is_empty() {
        return Err(CliError::invalid(anyhow!(
            "standard input holds no results; pipe in `kubectl logs --tail=-1` of finished shards"
        )));
    }
    let mut dirs = archives.keys().map(|folder| args.out.join(folder));
    if let Some(dir) = dirs.find(|dir| dir.exists()) {
        return Err(anyhow!("{} already exists; choose another --out", dir.display()).into());
    }
    let unwritable = || format!("cannot write to {}", args.out.display());
    let created = fs::create_dir_all(&args.out);
    created
        .with_context(unwritable)
        .map_err(CliError::invalid)?;
    let mut exit = CliExit::Passed;
    for (folder, archive) in &archives {
        if let Err(error) = archive.verify() {
            print_stderr(format_args!(
                "error: {folder}: {error:#}; for a long run use `lagswarm k8s --results-claim`"
            ));
            exit = CliExit::Invalid;
            continue;
        }
        let dir = archive.unpack(args.out.join(folder));
        let dir = dir.with_context(unwritable).map_err(CliError::invalid)?;
        print(&format!("{}\n", dir.display()))?;
    }
    Ok(exit)
}

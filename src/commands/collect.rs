//! `lagswarm collect`.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, anyhow};

use crate::exit::{Exit, Failure, note, print};
use crate::parcel;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where the shards' folders go
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(super) fn run(args: Args) -> Result<Exit, Failure> {
    let parcels = parcel::read(io::stdin().lock()).map_err(Failure::invalid)?;
    if parcels.is_empty() {
        return Err(Failure::invalid(anyhow!(
            "standard input holds no results; pipe in `kubectl logs --tail=-1` of finished shards"
        )));
    }
    let mut dirs = parcels.keys().map(|folder| args.out.join(folder));
    if let Some(dir) = dirs.find(|dir| dir.exists()) {
        return Err(anyhow!("{} already exists; choose another --out", dir.display()).into());
    }
    let unwritable = || format!("cannot write to {}", args.out.display());
    let created = fs::create_dir_all(&args.out);
    created.with_context(unwritable).map_err(Failure::invalid)?;
    let mut exit = Exit::Passed;
    for (folder, parcel) in &parcels {
        if let Err(error) = parcel.verify() {
            note(format_args!(
                "error: {folder}: {error:#}; for a long run use `lagswarm k8s --results-claim`"
            ));
            exit = Exit::Invalid;
            continue;
        }
        let dir = parcel.unpack(args.out.join(folder));
        let dir = dir.with_context(unwritable).map_err(Failure::invalid)?;
        print(&format!("{}\n", dir.display()))?;
    }
    Ok(exit)
}

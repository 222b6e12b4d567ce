//! `lagswarm compare`.

use std::path::PathBuf;
use std::{fs, io, slice};

use anyhow::Context;
use lagswarm_report::{RunComparison, StoredRun, replace_file};

use crate::exit::{CliError, CliExit};
use crate::output::{print, uses_colour};
use crate::runner::RUNS_FOLDER;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder of the run before the change
    before: PathBuf,
    /// The folder of the run after it
    after: PathBuf,
    /// Exit with 1 on a larger change than this: 'tick.p99 +10%', 'rtt.p50 +5ms', 'hit_agreement -1%'. Repeatable
    #[arg(long, value_name = "CHANGE")]
    fail_on: Vec<String>,
    /// Where to write the page: a folder, or a name that ends in .html
    #[arg(long, value_name = "PATH", default_value = RUNS_FOLDER)]
    out: PathBuf,
}

pub(super) fn run(args: Args) -> Result<CliExit, CliError> {
    let load = |dir| StoredRun::open(slice::from_ref(dir), false)?.load();
    let [before, after] =
        [&args.before, &args.after].map(|dir| load(dir).map_err(CliError::of_results));
    let mut comparison = RunComparison::new(before?, after?, &args.fail_on).context("--fail-on")?;
    comparison.measure_noise().map_err(CliError::of_results)?;
    print(&comparison.terminal(uses_colour(&io::stdout())))?;

    let page = page_path(&args);
    if let Some(folder) = page.parent() {
        let made = fs::create_dir_all(folder);
        made.with_context(|| format!("cannot write {}", folder.display()))
            .map_err(CliError::invalid)?;
    }
    replace_file(&page, &comparison.page()).map_err(CliError::of_results)?;
    print(&format!("Report: {}\n", page.display()))?;
    Ok(CliExit::from_code(comparison.exit_code()))
}

fn page_path(args: &Args) -> PathBuf {
    if args.out.extension() == Some("html".as_ref()) {
        return args.out.clone();
    }
    let [before, after] = [&args.before, &args.after].map(|dir| {
        let dir = dir.canonicalize().unwrap_or_else(|_| dir.into());
        dir.file_name().unwrap_or_default().display().to_string()
    });
    args.out.join(format!("compare-{before}-{after}.html"))
}

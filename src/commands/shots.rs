//! `lagswarm shots`.

use std::path::PathBuf;
use std::{io, slice};

use lagswarm_report::{ShotFilter, StoredRun};

use crate::exit::{CliError, CliExit};
use crate::output::{print, uses_colour};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A run's folder, or that of one shard
    #[arg(value_name = "RUN_DIR")]
    run: PathBuf,
    /// Only the shots that the server denied or refused
    #[arg(long)]
    denied: bool,
    /// Only this bot's shots
    #[arg(long, value_name = "N")]
    bot: Option<u32>,
    /// Explain the shot that has this id in the list, and draw it in a page
    #[arg(long)]
    id: Option<String>,
    /// Where to write that page: a folder, or a name that ends in .html [default: the run's folder]
    #[arg(long, value_name = "PATH", requires = "id")]
    out: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<CliExit, CliError> {
    let filter = ShotFilter {
        is_denied_only: args.denied,
        bot: args.bot,
        id: args.id.clone(),
    };
    let shots = StoredRun::open(slice::from_ref(&args.run), true).and_then(|run| run.shots(filter));
    let shots = shots.map_err(CliError::of_results)?;
    let colour = uses_colour(&io::stdout());
    if args.id.is_none() {
        print(&shots.list(colour))?;
        return Ok(CliExit::Passed);
    }
    let story = shots.into_story().map_err(CliError::of_results)?;
    print(&story.terminal(colour))?;
    let page = match args.out {
        Some(out) if out.extension() == Some("html".as_ref()) => out,
        folder => folder.unwrap_or(args.run).join(story.file_name()),
    };
    story.write_page(&page).map_err(CliError::of_results)?;
    print(&format!("\nPage: {}\n", page.display()))?;
    Ok(CliExit::Passed)
}

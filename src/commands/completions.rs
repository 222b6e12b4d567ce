//! `lagswarm completions`.

use clap_complete::Shell;

use crate::exit::{CliError, CliExit};
use crate::output::print;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub(super) fn run(args: Args, mut command: clap::Command) -> Result<CliExit, CliError> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "lagswarm", &mut script);
    print(&String::from_utf8_lossy(&script))?;
    Ok(CliExit::Passed)
}

//! The command line: one module a command, each with its `Args` and its `run`.

mod completions;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::exit::{Exit, Failure, note};

/// Load-test a shooter's server with thousands of bots behind emulated networks.
#[derive(Parser)]
#[command(name = "lagswarm", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a completion script for a shell
    Completions(completions::Args),
}

fn dispatch(command: Command) -> Result<Exit, Failure> {
    match command {
        Command::Completions(args) => completions::run(args),
    }
}

pub(crate) fn main() -> ExitCode {
    match dispatch(Cli::parse().command) {
        Ok(exit) => exit.into(),
        Err(Failure { exit, error }) => {
            note(format_args!("error: {error:#}"));
            exit.into()
        }
    }
}

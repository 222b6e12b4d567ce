//! The command line: one module a command, each with its `Args` and its `run`.

mod bench;
mod capacity;
mod collect;
mod compare;
mod completions;
mod init;
mod k8s;
mod profiles;
mod replay;
mod report;
mod run;
mod serve;

use std::process::ExitCode;
use std::sync::Arc;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use crate::exit::{Exit, Failure, note};
use crate::swarm::Swarm;

/// The driver of a user's own binary.
type Own<'a> = Option<&'a Arc<dyn Swarm>>;

/// Load-test a shooter's server with thousands of bots behind emulated networks.
#[derive(Parser)]
#[command(name = "lagswarm", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str =
    "Exit codes: 0 passed, 1 failed, 2 bad usage, 3 invalid, 130 and 143 interrupted.";

#[derive(Subcommand)]
enum Command {
    /// Run a swarm; with no scenario and no flags, a short demo
    Run(run::Args),
    /// Search for the most bots that still meet the thresholds
    Capacity(capacity::Args),
    /// Run the reference server alone
    Serve(serve::Args),
    /// Render a stored run again, or merge shards into one report
    Report(report::Args),
    /// Set two stored runs side by side, and fail on a stated regression
    Compare(compare::Args),
    /// Print Kubernetes manifests that run a scenario in shards
    K8s(k8s::Args),
    /// Unpack the shards' folders from their pods' logs, given on standard input
    Collect(collect::Args),
    /// Write a commented scenario
    Init(init::Args),
    /// List the network presets
    Profiles,
    /// Judge the shots of a trace, and print a verdict for each
    Replay(replay::Args),
    /// Measure the rewind, and gate on a baseline
    Bench(bench::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

fn dispatch(command: Command, own: Own<'_>) -> Result<Exit, Failure> {
    match command {
        Command::Run(args) => run::run(args, own),
        Command::Capacity(args) => capacity::run(args, own),
        Command::Serve(args) => serve::run(args),
        Command::Report(args) => report::run(args),
        Command::Compare(args) => compare::run(args),
        Command::K8s(args) => k8s::run(args, own),
        Command::Collect(args) => collect::run(args),
        Command::Init(args) => init::run(args),
        Command::Profiles => profiles::run(),
        Command::Replay(args) => replay::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Completions(args) => completions::run(args),
    }
}

pub(crate) fn main(own: Own<'_>) -> ExitCode {
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) => return usage(&error).into(),
    };
    match dispatch(command, own) {
        Ok(exit) => exit.into(),
        Err(Failure { exit, error }) => {
            note(format_args!("error: {}", printable(&format!("{error:#}"))));
            exit.into()
        }
    }
}

/// Prints the help that was asked for, or else what is wrong, on one line.
fn usage(error: &clap::Error) -> Exit {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = error.print();
        return Exit::from_code(error.exit_code() as u8);
    }
    let text = error.to_string();
    let paragraphs = text.split("\n\n");
    let paragraphs = paragraphs
        .take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"))
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|part| !part.starts_with("tip: to pass"));
    let mut line = paragraphs
        .collect::<Vec<_>>()
        .join("; ")
        .replace("tip: ", "");
    if matches!(
        error.kind(),
        ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand
    ) {
        line += "; --help lists what is allowed";
    }
    note(printable(&line));
    Exit::Usage
}

/// Errors quote files, and a file's control characters must not reach a terminal.
fn printable(text: &str) -> String {
    let escape = |c: char| match c.is_control() && c != '\n' {
        true => c.escape_debug().to_string(),
        false => c.into(),
    };
    text.chars().map(escape).collect()
}

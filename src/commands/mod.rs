//! The command line: one module for each command, each with its `Args` and its `run`.

mod bench;
mod capacity;
mod collect;
mod compare;
mod completions;
mod gate;
mod init;
mod k8s;
mod profiles;
mod replay;
mod report;
mod run;
mod serve;
mod shots;
mod sweep;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use crate::erased_driver::CustomDriver;
use crate::exit::{CliError, CliExit};
use crate::output::print_stderr;

/// Load-test a shooter's server with thousands of bots behind emulated networks.
#[derive(Parser)]
#[command(name = "lagswarm", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

const EXIT_CODES: &str =
    "Exit codes: 0 passed, 1 failed, 2 bad usage, 3 invalid, 130 and 143 interrupted.";

#[derive(Subcommand)]
enum CliCommand {
    /// Run a swarm; with no scenario and no flags, a short demo
    Run(run::Args),
    /// Search for the most bots that still meet the thresholds
    Capacity(capacity::Args),
    /// Run every combination of some keys' values, and chart the results
    Sweep(sweep::Args),
    /// Run the reference server alone
    Serve(serve::Args),
    /// Render a stored run again, or merge shards into one report
    Report(report::Args),
    /// List the denied and unseen shots that a run kept, or draw one
    Shots(shots::Args),
    /// Set two stored runs side by side, and fail on a stated regression
    Compare(compare::Args),
    /// Run two builds of a server under the same swarm, and fail on a stated regression
    Gate(gate::Args),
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

fn dispatch(command: CliCommand, custom: CustomDriver<'_>) -> Result<CliExit, CliError> {
    match command {
        CliCommand::Run(args) => run::run(args, custom),
        CliCommand::Capacity(args) => capacity::run(args, custom),
        CliCommand::Sweep(args) => sweep::run(args, custom),
        CliCommand::Serve(args) => serve::run(args),
        CliCommand::Report(args) => report::run(args),
        CliCommand::Shots(args) => shots::run(args),
        CliCommand::Compare(args) => compare::run(args),
        CliCommand::Gate(args) => gate::run(args, custom),
        CliCommand::K8s(args) => k8s::run(args, custom),
        CliCommand::Collect(args) => collect::run(args),
        CliCommand::Init(args) => init::run(args),
        CliCommand::Profiles => profiles::run(),
        CliCommand::Replay(args) => replay::run(args),
        CliCommand::Bench(args) => bench::run(args),
        CliCommand::Completions(args) => completions::run(args, Cli::command()),
    }
}

pub(crate) fn main(custom: CustomDriver<'_>) -> ExitCode {
    let cli = Cli::try_parse_from(lagswarm_system::command_line());
    let exit = match cli.map(|cli| dispatch(cli.command, custom)) {
        Ok(Ok(exit)) => exit,
        Ok(Err(CliError { exit, error })) => {
            print_stderr(format_args!("error: {}", printable(&format!("{error:#}"))));
            exit
        }
        Err(error) => usage(&error),
    };
    exit.code().into()
}

/// Prints the help that was asked for, or else what is wrong, on one line.
fn usage(error: &clap::Error) -> CliExit {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = error.print();
        return CliExit::from_code(error.exit_code() as u8);
    }
    let text = error.to_string();
    let paragraphs = text.split("\n\n");
    let paragraphs = paragraphs
        .take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"))
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|part| !part.starts_with("tip: to pass"));
    let line = paragraphs.collect::<Vec<_>>().join("; ");
    let mut line = line.replace("tip: ", "");
    if let ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand = error.kind() {
        line += "; --help lists what is allowed";
    }
    print_stderr(printable(&line));
    CliExit::Usage
}

/// Errors quote files, and a file's control characters must not reach a terminal.
fn printable(text: &str) -> String {
    let escape = |c: char| match c.is_control() && c != '\n' {
        true => c.escape_debug().to_string(),
        false => c.into(),
    };
    text.chars().map(escape).collect()
}

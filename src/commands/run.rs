//! `lagswarm run`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use lagswarm_base::units::format_duration;
use lagswarm_bots::engine::PlanShard;
use lagswarm_scenario::{ResolvedScenario, ScenarioFlags};

use super::report::print_result;
use crate::erased_driver::CustomDriver;
use crate::exit::{CliError, CliExit};
use crate::output::{print, print_stderr, warn};
use crate::runner::{self, RunOptions};
use crate::signals::Signals;
use crate::{log_archive, preflight, scenarios, start_time};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A TOML file, or smoke, mixed-networks, worst-case-rewind, huge-match, spike, soak or classic
    scenario: Option<PathBuf>,
    /// The run's folder; results are never overwritten [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write the first match's frames and shots to this new file, for `lagswarm replay`
    #[arg(long, value_name = "TRACE.jsonl")]
    record: Option<PathBuf>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    /// Print every finding and every table, not only the short summary
    #[arg(long, conflicts_with = "json")]
    details: bool,
    /// Print summary.json in place of the summary for people
    #[arg(long, conflicts_with = "dry_run")]
    json: bool,
    /// Run one bot for a few seconds, and print each message both ways
    #[arg(long, conflicts_with_all = ["shard", "is_virtual", "bots"])]
    dry_run: bool,
    /// Run only part I of N, counted from 0; `lagswarm report` merges the parts
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<PlanShard>,
    /// When to begin, as Unix seconds or as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = start_time::parse)]
    start_at: Option<SystemTime>,
    /// Also print the run's folder, for `lagswarm collect` to read from a log
    #[arg(long, conflicts_with = "json")]
    print_folder: bool,
    #[command(flatten)]
    flags: ScenarioFlags,
}

fn parse_shard(text: &str) -> Result<PlanShard, String> {
    let number = |part: &str| part.trim().parse().ok();
    let parts = text.split_once('/');
    match parts.and_then(|(index, count)| number(index).zip(number(count))) {
        Some((index, count)) if index < count => Ok(PlanShard { index, count }),
        _ => Err("write I/N with I from 0 to N-1, as in 0/4".into()),
    }
}

pub(super) fn run(args: Args, custom: CustomDriver<'_>) -> Result<CliExit, CliError> {
    let signals = Signals::watch()?;
    let run = prepare(&args, custom)?;
    let folder = format!("shard-{}", run.plan.shard.index);
    let options = RunOptions {
        out: args.out,
        record: args.record,
        quiet: args.quiet,
        is_dry: args.dry_run,
        ..RunOptions::default()
    };
    let report = runner::run(run, custom, &options, &signals, &mut |_| {})?;
    print_result(&report, args.json, args.details)?;
    if args.print_folder {
        let lines = log_archive::pack(report.dir(), &folder);
        let lines = lines.context("cannot read the run's folder");
        print(&lines.map_err(CliError::invalid)?)?;
    }
    Ok(CliExit::from_code(report.exit_code()))
}

fn prepare(args: &Args, custom: CustomDriver<'_>) -> anyhow::Result<ResolvedScenario> {
    let mut loaded = scenarios::load(args.scenario.as_deref())?;
    args.flags.clone().apply(&mut loaded)?;
    if args.dry_run {
        loaded.reduce_to_dry_run();
    }
    let mut run = scenarios::resolve(&loaded, custom)?;
    run.warnings.iter().for_each(warn);
    run.plan.shard = args.shard.unwrap_or(PlanShard::WHOLE);
    anyhow::ensure!(
        run.launch.is_none() || run.plan.shard.count == 1,
        "--shard: each shard would start a server of its own; start one yourself, and remove [launch]"
    );
    run.plan.start_at = args.start_at;
    run.plan.validate()?;
    preflight::check(&run)?;
    if let Some(start) = args.start_at {
        let wait = Duration::from_secs(start_time::wait_until(start)?.as_secs());
        if !args.quiet && !run.info.is_virtual && !wait.is_zero() {
            print_stderr(format_args!("Starting in {}", format_duration(wait)));
        }
    }
    Ok(run)
}

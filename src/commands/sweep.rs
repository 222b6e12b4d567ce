//! `lagswarm sweep`.

use std::io;
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use lagswarm_report::format::{counted, seconds};
use lagswarm_report::{RunOutcome, SweepResults};
use lagswarm_scenario::ScenarioFlags;

use super::capacity::create_folder;
use crate::erased_driver::CustomDriver;
use crate::exit::{CliError, CliExit};
use crate::output::{print, print_stderr, uses_colour, warn};
use crate::scenarios;
use crate::signals::Signals;
use crate::sweep::{MAX_RUNS, SweepPlan, SweepPool};

const MAX_SHOWN: usize = 24;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A TOML file or a built-in scenario, which each run changes in the varied keys
    scenario: Option<PathBuf>,
    /// Any scenario key and its values, as server.max_rewind=100ms,200ms; repeatable. The first
    /// key is the charts' axis, the second their lines, and the rest get a chart for each value
    #[arg(long, value_name = "KEY=A,B,C", required = true)]
    vary: Vec<String>,
    /// The runs of each setting, each with its own seed; 2 or more give error bars
    #[arg(long, value_name = "N", default_value_t = 1,
          value_parser = clap::value_parser!(u16).range(1..=MAX_RUNS as i64))]
    repeat: u16,
    /// A figure to chart, named as in a threshold; repeatable [default: the headline figures]
    #[arg(long, value_name = "FIGURE")]
    show: Vec<String>,
    /// A new or empty folder for the page, the CSV and the runs [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    flags: ScenarioFlags,
}

pub(super) fn run(args: Args, custom: CustomDriver<'_>) -> Result<CliExit, CliError> {
    let signals = Signals::watch()?;
    let loaded = scenarios::load(args.scenario.as_deref())?;
    let plan = SweepPlan::new(
        loaded,
        args.flags,
        custom,
        (&args.vary, &args.show),
        args.repeat.into(),
    )?;
    let mut results = prepare_results(&plan, &args.show)?;
    plan.warnings.iter().for_each(warn);
    let pool = SweepPool {
        plan: &plan,
        dir: &create_folder(args.out, "sweep")?,
        quiet: args.quiet,
        signals: &signals,
    };
    if !args.quiet {
        print_stderr(announcement(&plan));
    }
    let page = pool.run(&mut results);
    print(&results.terminal(uses_colour(&io::stdout())))?;
    print(&format!("\nReport:  {}\n", page?.display()))?;
    Ok(match (signals.received(), results.outcome()) {
        (Some(signal), _) => CliExit::Interrupted(signal),
        (None, RunOutcome::Passed) => CliExit::Passed,
        (None, RunOutcome::Failed) => CliExit::Failed,
        (None, RunOutcome::Invalid | RunOutcome::Interrupted) => CliExit::Invalid,
    })
}

fn prepare_results(plan: &SweepPlan<'_>, shown: &[String]) -> anyhow::Result<SweepResults> {
    ensure!(
        shown.len() <= MAX_SHOWN,
        "--show: give at most {MAX_SHOWN} figures"
    );
    let results = SweepResults::new(plan.grid.clone(), plan.repeats, &plan.infos, shown);
    results.map_err(|error| anyhow!("--show: {}", error.problem))
}

fn announcement(plan: &SweepPlan<'_>) -> String {
    let runs = counted(plan.runs() as u64, "run");
    let live = plan.infos.iter().filter(|info| !info.is_virtual);
    match live
        .map(|info| info.planned.as_secs_f64())
        .reduce(|a, b| a + b)
    {
        Some(once) => {
            let least = seconds(once * plan.repeats as f64);
            format!("{runs}, one at a time, which will take over {least}")
        }
        None => format!("{runs}, {} at a time", plan.parallel_runs),
    }
}

//! `lagswarm capacity`.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::{fs, io};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use lagswarm_bots::engine::MAX_BOTS;
use lagswarm_metrics::names::{BOTS_DROPPED, INPUT_LATENCY, TICK, TICK_OVERRUNS};
use lagswarm_report::format::printable;
use lagswarm_report::{FailureSource, Report, capacity_page, replace_file};
use lagswarm_scenario::{
    LoadedScenario, Percentage, ResolvedScenario, ScenarioFlags, available_cores,
};

use crate::capacity::{
    CapacityReport, CapacitySearch, CapacityStep, CpuMeter, HEADING, StepResult,
};
use crate::erased_driver::{self, CustomDriver};
use crate::exit::{CliError, CliExit};
use crate::output::{print, print_stderr, warn};
use crate::runner::{self, RUNS_FOLDER, RunOptions};
use crate::signals::Signals;
use crate::{preflight, scenarios};

const FIRST_BOTS: u32 = 100;
const FEW_OVERRUNS: &str = "tick_overrun_rate < 1%";

#[derive(clap::Args)]
#[command(mut_arg("bots", |arg| arg.help("The bots of the first step [default: 100]")))]
pub(super) struct Args {
    /// A TOML file or a built-in scenario, which each step runs with its own number of bots
    scenario: Option<PathBuf>,
    /// The most bots to try
    #[arg(long, value_name = "N", default_value_t = MAX_BOTS,
          value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_BOTS)))]
    max: u32,
    /// Stop when the answer is known this closely
    #[arg(long, value_name = "PERCENT", default_value = "5%")]
    precision: Percentage,
    /// A new or empty folder for the steps and the curve [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    flags: ScenarioFlags,
}

/// What all steps share.
struct StepRunner<'a> {
    loaded: LoadedScenario,
    custom: CustomDriver<'a>,
    dir: PathBuf,
    quiet: bool,
    signals: Signals,
}

pub(super) fn run(mut args: Args, custom: CustomDriver<'_>) -> Result<CliExit, CliError> {
    let signals = Signals::watch()?;
    let first = args.flags.bots.take().unwrap_or(FIRST_BOTS).min(args.max);
    let mut loaded = scenarios::load(args.scenario.as_deref())?;
    args.flags.apply(&mut loaded)?;
    if let Some(flag) = loaded.flag_for("bots") {
        let advice = "the search chooses the bots; give --bots for its first step";
        return Err(anyhow!("{flag}: {advice}").into());
    }
    if let Some(thresholds) = default_thresholds(&resolve(&loaded, first, custom)?)? {
        loaded.scenario.set_thresholds(thresholds);
    }
    let run = resolve(&loaded, first, custom)?;
    run.warnings.iter().for_each(warn);
    let info = run.info;
    let steps = StepRunner {
        loaded,
        custom,
        dir: create_folder(args.out, "capacity")?,
        quiet: args.quiet,
        signals,
    };
    let thresholds = info.thresholds.join(", ");
    let question = format!("The most bots with {thresholds}");
    steps.show_progress(&format!("{question}\n\n{HEADING}"));
    let mut capacity = CapacityReport {
        search: CapacitySearch::new(first, args.max, args.precision.0),
        steps: Vec::new(),
        is_interrupted: false,
    };
    let searched = steps.search(&mut capacity);
    capacity.is_interrupted = searched.is_err() || steps.signals.received().is_some();
    let (curve, answer) = (capacity.curve_text(), capacity.answer());
    steps.show_progress("");
    let saved = save(&capacity, &info.name, &steps.dir);
    print(&format!(
        "{answer}\n\n{question}:\n{curve}\nResults: {}\n",
        steps.dir.display()
    ))?;
    searched.and(saved)?;
    if let Some(reason) = capacity.fault().and_then(|step| step.reasons.first()) {
        print_stderr(format_args!("error: {}", printable(reason)));
    }
    let signal = steps.signals.received();
    Ok(signal.map_or(capacity.exit(), CliExit::Interrupted))
}

fn resolve(
    loaded: &LoadedScenario,
    bots: u32,
    custom: CustomDriver<'_>,
) -> anyhow::Result<ResolvedScenario> {
    let mut loaded = loaded.clone();
    loaded.scenario.scale_bots(bots);
    scenarios::resolve(&loaded, custom)
}

/// The thresholds for a scenario that has none.
fn default_thresholds(run: &ResolvedScenario) -> anyhow::Result<Option<Vec<String>>> {
    if !run.info.thresholds.is_empty() {
        return Ok(None);
    }
    ensure!(
        !run.info.is_virtual,
        "a virtual clock waits for the server, so the default thresholds would say nothing; \
         give a --threshold, or leave --virtual out"
    );
    let no_drops = format!("{BOTS_DROPPED} == 0");
    let telemetry = &run.plan.network.telemetry;
    let gives = |wanted| telemetry.names().any(|name| name == wanted);
    let has_budget = gives(TICK) && telemetry.tick_budget.is_some();
    if run.server.is_some() || telemetry.has_records() || has_budget || gives(TICK_OVERRUNS) {
        return Ok(Some(vec![FEW_OVERRUNS.into(), no_drops]));
    }
    warn(
        "without --telemetry that gives ticks and their rate, only drops are judged; add a --threshold on latency",
    );
    Ok(Some(vec![no_drops]))
}

/// The folder for all the runs of a command. It must be new or empty.
pub(super) fn create_folder(out: Option<PathBuf>, command: &str) -> Result<PathBuf, CliError> {
    let dir = out.unwrap_or_else(|| {
        let stamp = Timestamp::now().strftime("%Y%m%d-%H%M%S");
        Path::new(RUNS_FOLDER).join(format!("{stamp}-{command}-{}", std::process::id()))
    });
    let entries = fs::create_dir_all(&dir).and_then(|()| fs::read_dir(&dir));
    let entries: io::Result<_> = entries.map(Iterator::count);
    let unwritable = || format!("cannot write {}", dir.display());
    match entries
        .with_context(unwritable)
        .map_err(CliError::invalid)?
    {
        0 => Ok(dir),
        _ => Err(anyhow!("{} is not empty; choose another --out", dir.display()).into()),
    }
}

impl StepRunner<'_> {
    /// Progress goes to standard error, so that the output begins with the answer.
    fn show_progress(&self, line: &str) {
        if !self.quiet {
            print_stderr(line.trim_end());
        }
    }

    fn search(&self, capacity: &mut CapacityReport) -> Result<(), CliError> {
        while let Some(bots) = capacity.search.next_bots() {
            // The step before may have stopped itself early.
            self.signals.stop.store(false, Ordering::SeqCst);
            if self.signals.received().is_some() {
                break;
            }
            let step = self.step(bots, &capacity.steps)?;
            if self.signals.received().is_some() {
                break;
            }
            if let Some(report) = step.report.as_ref().filter(|_| capacity.steps.is_empty()) {
                check_has_data(report)?;
            }
            let reason = step.reasons.first().map_or("", String::as_str);
            self.show_progress(&format!("{}  {}", step.row(), printable(reason)));
            capacity.search.record(bots, step.result);
            capacity.steps.push(step);
        }
        Ok(())
    }

    fn step(&self, bots: u32, earlier: &[CapacityStep]) -> Result<CapacityStep, CliError> {
        // The first step resolved, so only the size can fail now, as with too few accounts.
        let mut run = match resolve(&self.loaded, bots, self.custom) {
            Ok(run) => run,
            Err(refusal) => return Ok(CapacityStep::refused(bots, StepResult::Swarm, &refusal)),
        };
        if let Err(refusal) = preflight::check(&run) {
            return Ok(CapacityStep::refused(bots, StepResult::Machine, &refusal));
        }
        let passed = earlier
            .iter()
            .filter(|step| step.result == StepResult::Passed);
        let samples = passed.filter_map(|step| step.report.as_ref()?.load_sample());
        run.info.load_samples = samples.collect();
        let number = earlier.len() + 1;
        let options = RunOptions {
            out: Some(self.dir.join(format!("step-{number:02}-{bots}-bots"))),
            // Progress lines would get between the rows. A panel erases itself, so it may show.
            quiet: self.quiet || !io::IsTerminal::is_terminal(&io::stderr()),
            ..RunOptions::default()
        };
        let latency = latency_metric(
            erased_driver::chosen(&run.driver, self.custom)
                .names()
                .metrics,
        );
        let shared_cores = run.shares_machine().then(available_cores);
        // Steps share one process, and none should report the peak of an earlier one.
        lagswarm_system::forget_peak_memory();
        let mut cpu = CpuMeter::default();
        let observe = &mut |interval: &_| cpu.observe(interval);
        let report = runner::run(run, self.custom, &options, &self.signals, observe)?;
        Ok(CapacityStep::judge(
            bots,
            report,
            &latency,
            &cpu,
            shared_cores,
        ))
    }
}

fn latency_metric(driver_metrics: Vec<String>) -> String {
    let names = driver_metrics.into_iter();
    let preferred = names.min_by_key(|name| name != INPUT_LATENCY);
    preferred.unwrap_or_default()
}

/// Ends the search if its first step failed only for want of data.
fn check_has_data(report: &Report) -> Result<(), CliError> {
    let mut blames = report.reasons().iter().filter_map(|reason| reason.source());
    let only_thresholds = blames.all(|blame| blame == FailureSource::Threshold);
    let mut thresholds = report.thresholds().iter();
    match thresholds.find(|judged| judged.value.is_none() && judged.range.is_none()) {
        Some(judged) if only_thresholds => Err(CliError::invalid(anyhow!(
            "`{}` has no data; give another --threshold, more --bots, \
                 or --telemetry for a server's own figures",
            judged.text
        ))),
        _ => Ok(()),
    }
}

fn save(capacity: &CapacityReport, name: &str, dir: &Path) -> Result<(), CliError> {
    let steps = capacity.curve().into_iter();
    let reports: Vec<_> = steps
        .filter_map(|step| Some((step.bots, step.report.as_ref()?)))
        .collect();
    let page = capacity_page(name, &capacity.answer().replace('\n', " "), &reports);
    replace_file(&dir.join("capacity.json"), &capacity.json())
        .and_then(|()| replace_file(&dir.join("capacity.html"), &page))
        .map_err(CliError::invalid)
}

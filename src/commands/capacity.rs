//! `lagswarm capacity`.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::SystemTime;
use std::{fs, io};

use anyhow::{Context, anyhow, ensure};
use lagswarm_bots::engine::MAX_BOTS;
use lagswarm_report::{Blame, Report, capacity_page, replace_file};

use super::Own;
use crate::capacity::{Capacity, CpuMeter, Finding, HEADING, Search, Step};
use crate::exit::{Exit, Failure, note, print};
use crate::scenario::{Draft, Flags, Resolved, Share, cores};
use crate::session::{self, Options, RUNS_FOLDER};
use crate::signals::Signals;

const FIRST_BOTS: u32 = 100;
const NO_DROPS: &str = "bots_dropped == 0";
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
    precision: Share,
    /// A new or empty folder for the steps and the curve [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    flags: Flags,
}

/// What all steps share.
struct Bench<'a> {
    draft: Draft,
    own: Own<'a>,
    dir: PathBuf,
    quiet: bool,
    signals: Signals,
}

pub(super) fn run(mut args: Args, own: Own<'_>) -> Result<Exit, Failure> {
    let signals = Signals::watch()?;
    let first = args.flags.bots.take().unwrap_or(FIRST_BOTS).min(args.max);
    let mut draft = Draft::open(args.scenario.as_deref())?.with(args.flags)?;
    if let Some(thresholds) = default_thresholds(&resolve(&draft, first, own)?)? {
        draft.scenario.set_thresholds(thresholds);
    }
    let run = resolve(&draft, first, own)?;
    draft.warn_of_unused_flags(&run);
    let info = run.info;
    let bench = Bench {
        draft,
        own,
        dir: create_folder(args.out)?,
        quiet: args.quiet,
        signals,
    };
    let thresholds = info.thresholds.join(", ");
    print(&format!("The most bots with {thresholds}\n\n{HEADING}\n"))?;
    let mut capacity = Capacity {
        search: Search::new(first, args.max, args.precision.0),
        steps: Vec::new(),
        is_interrupted: false,
    };
    let searched = bench.search(&mut capacity);
    capacity.is_interrupted = searched.is_err() || bench.signals.received().is_some();
    let (curve, conclusion) = (capacity.curve_text(), capacity.conclusion());
    let saved = save(&capacity, &info.name, &bench.dir);
    print(&format!(
        "\n{curve}\n{conclusion}\nResults: {}\n",
        bench.dir.display()
    ))?;
    searched.and(saved)?;
    let signal = bench.signals.received();
    Ok(signal.map_or(capacity.exit(), Exit::Interrupted))
}

fn resolve(draft: &Draft, bots: u32, own: Own<'_>) -> anyhow::Result<Resolved> {
    let mut draft = draft.clone();
    draft.scenario.scale_bots(bots);
    draft.resolve(own)
}

/// The thresholds for a scenario that has none.
fn default_thresholds(run: &Resolved) -> anyhow::Result<Option<&'static [&'static str]>> {
    if !run.info.thresholds.is_empty() {
        return Ok(None);
    }
    ensure!(
        !run.info.is_virtual,
        "a virtual clock waits for the server, so the default thresholds would say nothing; \
         give a --threshold, or leave --virtual out"
    );
    if run.server.is_some() || !run.plan.network.telemetry.is_empty() {
        return Ok(Some(&[FEW_OVERRUNS, NO_DROPS]));
    }
    note("warning: without --telemetry only drops are judged; add a --threshold on latency");
    Ok(Some(&[NO_DROPS]))
}

fn create_folder(out: Option<PathBuf>) -> Result<PathBuf, Failure> {
    let dir = out.unwrap_or_else(|| {
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let stamp = now.replace([':', '-', 'Z'], "").replace('T', "-");
        Path::new(RUNS_FOLDER).join(format!("{stamp}-capacity-{}", std::process::id()))
    });
    let entries = fs::create_dir_all(&dir).and_then(|()| fs::read_dir(&dir));
    let entries: io::Result<_> = entries.map(Iterator::count);
    let unwritable = || format!("cannot write {}", dir.display());
    match entries.with_context(unwritable).map_err(Failure::invalid)? {
        0 => Ok(dir),
        _ => Err(anyhow!("{} is not empty; choose another --out", dir.display()).into()),
    }
}

impl Bench<'_> {
    fn search(&self, capacity: &mut Capacity) -> Result<(), Failure> {
        while let Some(bots) = capacity.search.next_bots() {
            // The step before may have stopped itself early.
            self.signals.stop.store(false, Ordering::SeqCst);
            if self.signals.received().is_some() {
                break;
            }
            let step = self.step(bots, capacity.steps.len() + 1)?;
            if self.signals.received().is_some() {
                break;
            }
            if let Some(report) = &step.report {
                check_conclusive(report, capacity.steps.is_empty())?;
            }
            let reason = step.reasons.first().map_or("", String::as_str);
            print(&(format!("{}  {reason}", step.row()).trim_end().to_owned() + "\n"))?;
            capacity.search.record(bots, step.finding);
            capacity.steps.push(step);
        }
        Ok(())
    }

    fn step(&self, bots: u32, number: usize) -> Result<Step, Failure> {
        // The scenario held at the first step, so only its size can fail it now: too few accounts.
        let run = match resolve(&self.draft, bots, self.own) {
            Ok(run) => run,
            Err(refusal) => return Ok(Step::refused(bots, Finding::Swarm, &refusal)),
        };
        if let Err(refusal) = session::check_machine(&run) {
            return Ok(Step::refused(bots, Finding::Machine, &refusal));
        }
        let options = Options {
            out: Some(self.dir.join(format!("step-{number:02}-{bots}-bots"))),
            // The rows are the progress, unless a live view can come and go between them.
            quiet: self.quiet || !io::IsTerminal::is_terminal(&io::stderr()),
            ..Options::default()
        };
        let (latency, shared_cores) = (latency_metric(&run), run.shares_machine().then(cores));
        forget_peak_memory();
        let mut cpu = CpuMeter::default();
        let report = session::run(run, &options, &self.signals, &mut |interval| {
            cpu.observe(interval)
        })?;
        Ok(Step::judge(bots, report, &latency, &cpu, shared_cores))
    }
}

/// Steps share one process, and none should report the peak of an earlier one. Linux only.
fn forget_peak_memory() {
    let _ = fs::write("/proc/self/clear_refs", "5");
}

fn latency_metric(run: &Resolved) -> String {
    let metrics = run.swarm.metrics();
    let input_latency = metrics.iter().find(|name| *name == "input_latency");
    input_latency
        .or(metrics.first())
        .cloned()
        .unwrap_or_default()
}

/// Ends the search on a step that fewer bots would not mend.
fn check_conclusive(report: &Report, is_first: bool) -> Result<(), Failure> {
    let reasons = report.reasons();
    if let Some(reason) = reasons.iter().find(|reason| reason.blame == Blame::Setup) {
        return Err(Failure::invalid(anyhow!("{}", reason.text)));
    }
    let only_thresholds = reasons
        .iter()
        .all(|reason| reason.blame == Blame::Threshold);
    let mut thresholds = report.thresholds().iter();
    match thresholds.find(|judged| judged.value.is_none()) {
        Some(judged) if only_thresholds && is_first => Err(Failure::invalid(anyhow!(
            "`{}` has no data; give another --threshold, more --bots, \
                 or --telemetry for a server's own figures",
            judged.text
        ))),
        _ => Ok(()),
    }
}

fn save(capacity: &Capacity, name: &str, dir: &Path) -> Result<(), Failure> {
    let steps = capacity.curve().into_iter();
    let reports: Vec<_> = steps
        .filter_map(|step| Some((step.bots, step.report.as_ref()?)))
        .collect();
    let page = capacity_page(name, &capacity.conclusion(), &reports);
    replace_file(&dir.join("capacity.json"), &capacity.json())
        .and_then(|()| replace_file(&dir.join("capacity.html"), &page))
        .map_err(Failure::invalid)
}

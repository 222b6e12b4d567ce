//! One run, from the checks before it to its report.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, anyhow};
use lagswarm_bots::engine::{self, PlanShard};
use lagswarm_metrics::Interval;
use lagswarm_net::MachineMeter;
use lagswarm_report::{Report, RunControl, RunEnd, RunWriter};
use lagswarm_rewind::trace;
use lagswarm_scenario::{ResolvedScenario, TELEMETRY_PATH};

use crate::child_server::ChildServer;
use crate::erased_driver::{self, CustomDriver, RunMode};
use crate::exit::CliError;
use crate::live::ProgressView;
use crate::record;
use crate::signals::Signals;

/// Where runs go that were given no folder.
pub(crate) const RUNS_FOLDER: &str = "runs";

/// What a run takes besides its scenario.
#[derive(Default)]
pub(crate) struct RunOptions {
    /// The run's folder; `None` for a new one under [`RUNS_FOLDER`].
    pub(crate) out: Option<PathBuf>,
    /// Where the first match's trace goes.
    pub(crate) record: Option<PathBuf>,
    pub(crate) quiet: bool,
    /// Print each message.
    pub(crate) is_dry: bool,
    /// Other runs go on in this process, so its CPU time and memory are not this run's.
    pub(crate) shares_process: bool,
    /// The most shots to keep of each interval, which are most of a folder's size.
    pub(crate) max_shots: Option<usize>,
}

/// Runs a scenario and writes its folder. `observe` sees every interval.
pub(crate) fn run(
    mut run: ResolvedScenario,
    custom: CustomDriver<'_>,
    options: &RunOptions,
    signals: &Signals,
    observe: &mut dyn FnMut(&Interval),
) -> Result<Report, CliError> {
    complete_info(&mut run);
    let recording = match &options.out {
        Some(dir) => RunWriter::create(dir, run.info.clone()),
        None => RunWriter::create_under(Path::new(RUNS_FOLDER), run.info.clone()),
    };
    let mut recording = recording.map_err(CliError::of_results)?;
    let (_lock, trace, mut child) = match start_server(&mut run, options.record.as_deref()) {
        Ok(started) => started,
        Err(error) => {
            recording.discard();
            return Err(error);
        }
    };
    let (trace, recorder) = trace.unzip();
    let mode = match &run.server {
        Some(server) if run.info.is_virtual => RunMode::Virtual(server, &recorder),
        _ if options.is_dry => RunMode::Dry,
        _ => RunMode::Live,
    };
    let mut view = ProgressView::new(&run.info, options.quiet || options.is_dry);
    let driver = erased_driver::chosen(&run.driver, custom);
    let mut meter = run.shares_machine().then(MachineMeter::start);
    let outcome = driver.run(&run.plan, mode, &signals.stop, &mut |mut interval| {
        let server_s = interval.server_process.map(|usage| usage.cpu_s);
        interval.machine = meter.as_mut().and_then(|meter| meter.measure(server_s));
        interval.swarm_process.take_if(|_| options.shares_process);
        (interval.shots).truncate(options.max_shots.unwrap_or(usize::MAX));
        let has_no_server = child.as_mut().and_then(ChildServer::exit_status).is_some();
        if recording.append(&interval) == RunControl::Stop || has_no_server {
            signals.stop.store(true, Ordering::SeqCst);
        }
        view.update(&interval);
        observe(&interval);
    });
    drop(view);
    if let Err(engine::EngineError::Plan(message)) = outcome {
        recording.discard();
        return Err(anyhow!(message).into());
    }
    for warning in outcome.iter().flat_map(|outcome| &outcome.warnings) {
        recording.warn(warning.clone());
    }
    let server_exit = child.as_mut().and_then(ChildServer::exit_status);
    let mut ending = match (signals.received(), outcome, server_exit) {
        (Some(signal), ..) => RunEnd::Interrupted { signal },
        (None, Err(error), _) => RunEnd::Invalid(error.to_string()),
        (None, Ok(_), Some(status)) => RunEnd::Failed(format!(
            "the reference server ended during the run ({status})"
        )),
        (None, Ok(_), None) => RunEnd::Completed,
    };
    let traced = match &mut child {
        Some(child) if options.record.is_some() => child.finish_trace(),
        _ => record::finish(trace),
    };
    match (traced, &ending) {
        (Ok(()), _) => {}
        (Err(error), RunEnd::Completed) => ending = RunEnd::Invalid(format!("{error:#}")),
        (Err(error), _) => recording.warn(format!("{error:#}")),
    }
    drop(child);
    Ok(recording.finish(ending))
}

/// For runs that follow each other in one process, so that none reports the peak of an earlier
/// one. Linux only.
pub(crate) fn forget_peak_memory() {
    let _ = std::fs::write("/proc/self/clear_refs", "5");
}

fn complete_info(run: &mut ResolvedScenario) {
    let (plan, info) = (&run.plan, &mut run.info);
    let start = plan.start_at.unwrap_or_else(SystemTime::now);
    let since_epoch = start.duration_since(UNIX_EPOCH).unwrap_or_default();
    let PlanShard { index, count } = plan.shard;
    info.started_unix_ms = since_epoch.as_millis() as u64;
    info.has_start_at = plan.start_at.is_some();
    info.shard = (count > 1).then_some(lagswarm_report::ShardInfo { index, count });
    info.bots = plan.shard_bots();
}

/// The trace file's lock, the trace of a virtual run, and the server of a live run.
type StartedServer = (
    Option<File>,
    Option<(trace::TraceRecording, trace::TraceRecorder)>,
    Option<ChildServer>,
);

/// Starts the trace, and the reference server if the run is live and has no target.
fn start_server(
    run: &mut ResolvedScenario,
    trace: Option<&Path>,
) -> Result<StartedServer, CliError> {
    if trace.is_some() && run.server.is_none() {
        return Err(anyhow!("--record needs the run's own reference server, not a target").into());
    }
    let lock = trace.map(record::lock).transpose()?;
    let Some(config) = run.server.as_ref().filter(|_| !run.info.is_virtual) else {
        return Ok((lock, record::start(trace)?, None));
    };
    let child = ChildServer::start(config, trace).context("cannot start the reference server");
    let child = child.map_err(CliError::invalid)?;
    let network = &mut run.plan.network;
    network.targets = vec![match config.takes_udp {
        true => child.url.replacen("ws", "udp", 1),
        false => child.url.clone(),
    }];
    network.telemetry = vec![format!("{}{TELEMETRY_PATH}", child.url)];
    Ok((lock, None, Some(child)))
}

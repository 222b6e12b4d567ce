//! One run, from the checks before it to its report.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, anyhow};
use lagswarm_bots::engine::{self, PlanShard};
use lagswarm_metrics::Interval;
use lagswarm_report::{Report, RunControl, RunEnd, RunInfo, RunWriter};
use lagswarm_rewind::trace;
use lagswarm_scenario::{ResolvedScenario, TELEMETRY_PATH};
use lagswarm_system::MachineMeter;

use crate::child_server::ChildServer;
use crate::erased_driver::{self, CustomDriver, RunMode};
use crate::exit::CliError;
use crate::launch::LaunchedServer;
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

/// A run whose folder exists and whose server is ready.
pub(crate) struct StartedRun {
    run: ResolvedScenario,
    recording: RunWriter,
    server: StartedServer,
}

/// Runs a scenario and writes its folder. `observe` sees every interval.
pub(crate) fn run(
    run: ResolvedScenario,
    custom: CustomDriver<'_>,
    options: &RunOptions,
    signals: &Signals,
    observe: &mut dyn FnMut(&Interval),
) -> Result<Report, CliError> {
    StartedRun::new(run, options, signals)?.play(custom, options, signals, observe)
}

impl StartedRun {
    pub(crate) fn new(
        mut run: ResolvedScenario,
        options: &RunOptions,
        signals: &Signals,
    ) -> Result<Self, CliError> {
        complete_info(&mut run);
        let recording = create_writer(options.out.as_deref(), &run.info)?;
        match start_server(
            &mut run,
            options.record.as_deref(),
            recording.dir(),
            signals,
        ) {
            Ok(server) => Ok(Self {
                run,
                recording,
                server,
            }),
            Err(error) => {
                recording.discard();
                Err(error)
            }
        }
    }

    /// Removes the files of a run that will not be played, and ends its server.
    pub(crate) fn discard(self) {
        self.recording.discard();
    }

    /// Lets the bots play, and then ends the server.
    pub(crate) fn play(
        self,
        custom: CustomDriver<'_>,
        options: &RunOptions,
        signals: &Signals,
        observe: &mut dyn FnMut(&Interval),
    ) -> Result<Report, CliError> {
        let Self {
            run,
            mut recording,
            mut server,
        } = self;
        let (trace, recorder) = server.trace.take().unzip();
        let mode = match &run.server {
            Some(server) if run.info.is_virtual => RunMode::Virtual(server, &recorder),
            _ if options.is_dry => RunMode::Dry,
            _ => RunMode::Live,
        };
        let mut view = ProgressView::new(&run.info, options.quiet || options.is_dry);
        let driver = erased_driver::chosen(&run.driver, custom);
        let mut meter = run.shares_machine().then(MachineMeter::start);
        (server.launched.iter_mut()).for_each(LaunchedServer::start_measuring);
        let outcome = driver.run(&run.plan, mode, &signals.stop, &mut |mut interval| {
            (server.launched.iter_mut()).for_each(|server| server.measure(&mut interval));
            let server_s = interval.server_process.map(|usage| usage.cpu_s);
            interval.machine = meter.as_mut().and_then(|meter| meter.measure(server_s));
            interval.swarm_process.take_if(|_| options.shares_process);
            (interval.shots).truncate(options.max_shots.unwrap_or(usize::MAX));
            if recording.append(&interval) == RunControl::Stop || server.has_ended() {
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
        let server_exit = match server.launched.take() {
            Some(launched) => launched.finish(&mut recording),
            None => (server.child.as_mut().and_then(ChildServer::exit_status))
                .map(|status| format!("the reference server ended during the run ({status})")),
        };
        let mut ending = match (signals.received(), outcome, server_exit) {
            (Some(signal), ..) => RunEnd::Interrupted { signal },
            (None, _, Some(exit)) => RunEnd::Failed(exit),
            (None, Err(error), None) => RunEnd::Invalid(error.to_string()),
            (None, Ok(_), None) => RunEnd::Completed,
        };
        let traced = match &mut server.child {
            Some(child) if options.record.is_some() => child.finish_trace(),
            _ => record::finish(trace),
        };
        match (traced, &ending) {
            (Ok(()), _) => {}
            (Err(error), RunEnd::Completed) => ending = RunEnd::Invalid(format!("{error:#}")),
            (Err(error), _) => recording.warn(format!("{error:#}")),
        }
        drop(server);
        Ok(recording.finish(ending))
    }
}

/// Starts a run's files in `out`, or else in a new folder under [`RUNS_FOLDER`].
pub(crate) fn create_writer(out: Option<&Path>, info: &RunInfo) -> Result<RunWriter, CliError> {
    let writer = match out {
        Some(dir) => RunWriter::create(dir, info.clone()),
        None => RunWriter::create_under(Path::new(RUNS_FOLDER), info.clone()),
    };
    writer.map_err(CliError::of_results)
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

/// What was started for a run. It ends when this is dropped.
#[derive(Default)]
struct StartedServer {
    /// The trace of a virtual run.
    trace: Option<(trace::TraceRecording, trace::TraceRecorder)>,
    /// The reference server of a live run.
    child: Option<ChildServer>,
    launched: Option<LaunchedServer>,
    _trace_lock: Option<File>,
}

impl StartedServer {
    fn has_ended(&mut self) -> bool {
        let of_child = self.child.as_mut().and_then(ChildServer::exit_status);
        of_child
            .or_else(|| self.launched.as_mut()?.exit_status())
            .is_some()
    }
}

/// Starts the user's server, or else the trace and, for a live run without a target, the reference server.
fn start_server(
    run: &mut ResolvedScenario,
    trace: Option<&Path>,
    dir: &Path,
    signals: &Signals,
) -> Result<StartedServer, CliError> {
    if trace.is_some() && run.server.is_none() {
        return Err(anyhow!("--record needs the run's own reference server, not a target").into());
    }
    let mut started = StartedServer {
        _trace_lock: trace.map(record::lock).transpose()?,
        ..StartedServer::default()
    };
    let network = &mut run.plan.network;
    if let Some(config) = &run.launch {
        let launched =
            LaunchedServer::start(config, network, (dir, &run.plan.secrets), &signals.stop);
        started.launched = Some(launched.map_err(CliError::invalid)?);
    } else if let Some(config) = run.server.as_ref().filter(|_| !run.info.is_virtual) {
        let child = ChildServer::start(config, trace).context("cannot start the reference server");
        let child = started.child.insert(child.map_err(CliError::invalid)?);
        network.targets = vec![match config.takes_udp {
            true => child.url.replacen("ws", "udp", 1),
            false => child.url.clone(),
        }];
        network.telemetry.urls = vec![format!("{}{TELEMETRY_PATH}", child.url)];
    } else {
        started.trace = record::start(trace)?;
    }
    Ok(started)
}

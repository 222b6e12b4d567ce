//! One run, from the checks before it to its report.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Context;
use lagswarm_bots::engine::{self, Outcome, Shard};
use lagswarm_metrics::Interval;
use lagswarm_net::origin;
use lagswarm_report::{Ending, Flow, Recording, Report};

use crate::child::ChildServer;
use crate::exit::Failure;
use crate::live;
use crate::preflight::{self, Needs};
use crate::record;
use crate::scenario::{Resolved, TELEMETRY_PATH, cores};
use crate::signals::Signals;
use crate::swarm::Mode;

/// Where runs go that were given no folder.
pub(crate) const RUNS_FOLDER: &str = "runs";

/// What a run takes besides its scenario.
#[derive(Default)]
pub(crate) struct Options {
    /// The run's folder; `None` for a new one under [`RUNS_FOLDER`].
    pub(crate) out: Option<PathBuf>,
    /// Where the first match's trace goes.
    pub(crate) record: Option<PathBuf>,
    pub(crate) quiet: bool,
    /// Print each message.
    pub(crate) is_dry: bool,
}

/// Refuses a run that this machine cannot hold.
pub(crate) fn check_machine(run: &Resolved) -> anyhow::Result<()> {
    let network = &run.plan.network;
    let servers: BTreeSet<_> = network.targets.iter().map(|url| origin(url)).collect();
    let routes = servers.len().max(1) * network.source_addresses.len().max(1);
    let swarm_threads = match run.plan.workers {
        0 => cores(),
        wanted => wanted as u32,
    };
    let server_threads = run.server.as_ref().map_or(0, |setup| setup.workers);
    preflight::check(&Needs {
        bots: run.plan.shard_bots(),
        threads: swarm_threads.max(server_threads).into(),
        routes: if run.info.is_virtual {
            0
        } else {
            routes as u64
        },
        sources: &network.source_addresses,
        server: run.server.as_ref().map(|setup| &setup.settings),
    })
}

/// Runs a scenario and writes its folder. `observe` sees every interval.
pub(crate) fn run(
    mut run: Resolved,
    options: &Options,
    signals: &Signals,
    observe: &mut dyn FnMut(&Interval),
) -> Result<Report, Failure> {
    complete_info(&mut run);
    let recording = match &options.out {
        Some(dir) => Recording::create(dir, run.info.clone()),
        None => Recording::create_under(Path::new(RUNS_FOLDER), run.info.clone()),
    };
    let mut recording = recording.map_err(Failure::of_results)?;
    let (_claim, trace) = match start_trace(&mut run, options) {
        Ok(trace) => trace,
        Err(error) => {
            recording.discard();
            return Err(error.into());
        }
    };
    let mut child = match start_server(&mut run) {
        Ok(child) => child,
        Err(error) => {
            recording.discard();
            return Err(Failure::invalid(error));
        }
    };
    let mode = match &run.server {
        Some(setup) if run.info.is_virtual => Mode::Virtual(setup),
        _ if options.is_dry => Mode::Dry,
        _ => Mode::Live,
    };
    let mut view = live::View::new(&run.info, options.quiet || options.is_dry);
    let outcome = run
        .swarm
        .run(&run.plan, mode, &signals.stop, &mut |interval| {
            let has_no_server = child.as_mut().and_then(ChildServer::exit_status).is_some();
            if recording.append(&interval) == Flow::Stop || has_no_server {
                signals.stop.store(true, Ordering::SeqCst);
            }
            view.update(&interval);
            observe(&interval);
        });
    drop(view);
    if let Err(engine::Error::Plan(message)) = outcome {
        recording.discard();
        return Err(anyhow::anyhow!(message).into());
    }
    for warning in outcome.iter().flat_map(|outcome| &outcome.warnings) {
        recording.warn(warning.clone());
    }
    let mut ending = ending(outcome, child.as_mut(), signals);
    let traced = match &mut child {
        Some(child) if options.record.is_some() => child.finish_trace(),
        _ => record::finish(trace),
    };
    match (traced, &ending) {
        (Ok(()), _) => {}
        (Err(error), Ending::Completed) => ending = Ending::Invalid(format!("{error:#}")),
        (Err(error), _) => recording.warn(format!("{error:#}")),
    }
    drop(child);
    Ok(recording.finish(ending))
}

fn complete_info(run: &mut Resolved) {
    let (plan, info) = (&run.plan, &mut run.info);
    let start = plan.start_at.unwrap_or_else(SystemTime::now);
    let since_epoch = start.duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO);
    let Shard { index, count } = plan.shard;
    info.started_unix_ms = since_epoch.as_millis() as u64;
    info.has_start_at = plan.start_at.is_some();
    info.shard = (count > 1).then_some(lagswarm_report::Shard { index, count });
    info.bots = plan.shard_bots();
}

/// Arranges for the trace that was asked for. A live run's is written by the child.
fn start_trace(
    run: &mut Resolved,
    options: &Options,
) -> anyhow::Result<(Option<File>, Option<lagswarm_rewind::trace::Recording>)> {
    let Some(path) = &options.record else {
        return Ok((None, None));
    };
    let claim = record::claim(run.server.as_mut(), path)?;
    let here = run.server.as_mut().filter(|_| run.info.is_virtual);
    Ok((Some(claim), here.map_or(Ok(None), record::start)?))
}

/// Starts the reference server if the run is live and has no target, and aims the bots at it.
fn start_server(run: &mut Resolved) -> anyhow::Result<Option<ChildServer>> {
    let Some(setup) = run.server.as_ref().filter(|_| !run.info.is_virtual) else {
        return Ok(None);
    };
    let child = ChildServer::start(setup).context("cannot start the reference server")?;
    let network = &mut run.plan.network;
    network.targets = vec![child.url.clone()];
    network.telemetry = vec![format!("{}{TELEMETRY_PATH}", child.url)];
    Ok(Some(child))
}

fn ending(
    outcome: Result<Outcome, engine::Error>,
    child: Option<&mut ChildServer>,
    signals: &Signals,
) -> Ending {
    match (
        signals.received(),
        outcome,
        child.and_then(ChildServer::exit_status),
    ) {
        (Some(signal), ..) => Ending::Interrupted { signal },
        (None, Err(error), _) => Ending::Invalid(error.to_string()),
        (None, Ok(_), Some(status)) => Ending::Failed(format!(
            "the reference server ended during the run ({status})"
        )),
        (None, Ok(_), None) => Ending::Completed,
    }
}

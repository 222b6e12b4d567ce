//! `lagswarm proxy`.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, anyhow, ensure};
use clap::value_parser;
use lagswarm_metrics::{Interval, RunPhase};
use lagswarm_net::Connector;
use lagswarm_proxy::{MAX_CLIENTS, Proxy, ProxyConfig, ProxyProtocol, ProxyRoute};
use lagswarm_report::{RunControl, RunEnd};
use lagswarm_scenario::{DeclaredNames, HumanDuration, ProxyFlags, ProxyScenario};
use lagswarm_system::MachineMeter;
use lagswarm_telemetry::Telemetry;

use super::report::print_result;
use crate::exit::{CliError, CliExit};
use crate::launch::LaunchedServer;
use crate::live::ClientView;
use crate::output::{print_stderr, warn};
use crate::signals::Signals;
use crate::{preflight, runner, scenarios};

/// Clients are checked once in this time.
const MIN_IDLE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct Args {
    /// A TOML file, for its target, profiles, telemetry, [launch] and thresholds
    scenario: Option<PathBuf>,
    /// Where clients connect, as udp://HOST:PORT or tcp://HOST:PORT; port 0 picks a free one
    #[arg(long, value_name = "URL")]
    listen: String,
    #[command(flatten)]
    flags: ProxyFlags,
    /// The most clients at once; further ones are turned away [default: 2000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_CLIENTS)))]
    max_clients: Option<u32>,
    /// Forget a client after this long without a packet [default: 2m for UDP, 1h for TCP]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    idle_timeout: Option<HumanDuration>,
    /// The run's folder; results are never overwritten [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Show no clients
    #[arg(long, short)]
    quiet: bool,
    /// Print every finding and every table, not only the short summary
    #[arg(long, conflicts_with = "json")]
    details: bool,
    /// Print summary.json in place of the summary for people
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<CliExit, CliError> {
    let signals = Signals::watch()?;
    let (mut run, route, config) = prepare(&args)?;
    preflight::raise_file_limit();
    let proxy = Proxy::bind(route, config);
    let proxy = proxy.with_context(|| format!("cannot listen on {}", route.listen))?;
    let mut writer = runner::create_writer(args.out.as_deref(), &run.info)?;
    let (mut server, telemetry) = match start_server(&mut run, writer.dir(), &signals) {
        Ok(started) => started,
        Err(error) => {
            writer.discard();
            return Err(error);
        }
    };
    let way = format!("{} to {}://{}", proxy.url(), route.protocol, route.target);
    let until = run.duration.map_or(" until Ctrl-C", |_| "");
    print_stderr(format_args!("Relaying {way}{until}"));
    if route.is_exposed() {
        warn(format_args!(
            "{} is not loopback: whoever reaches it reaches the server, which sees this machine as the sender",
            route.listen.ip()
        ));
    }

    let mut view = ClientView::new(&run.info, way, args.quiet);
    let mut meter = route.is_target_local().then(MachineMeter::start);
    let outcome = proxy.run(&signals.stop, &mut |mut interval, clients| {
        collect(&telemetry, &mut interval);
        server.iter_mut().for_each(|it| it.measure(&mut interval));
        let server_s = interval.server_process.map(|usage| usage.cpu_s);
        interval.machine = meter.as_mut().and_then(|meter| meter.measure(server_s));
        let has_exited = server
            .as_mut()
            .and_then(LaunchedServer::exit_status)
            .is_some();
        if writer.append(&interval) == RunControl::Stop || has_exited {
            signals.stop.store(true, Ordering::SeqCst);
        }
        view.update(&interval, clients);
    });
    drop(view);
    let warnings = telemetry.warnings(&run.secrets);
    warnings.into_iter().for_each(|it| writer.warn(it));
    let exit = server.and_then(|server| server.finish(&mut writer));
    // Without a duration, a signal is the planned end.
    let report = writer.finish(
        match (run.duration.and(signals.received()), exit, outcome) {
            (Some(signal), ..) => RunEnd::Interrupted { signal },
            (None, Some(exit), _) => RunEnd::Failed(exit),
            (None, None, Err(error)) => RunEnd::Invalid(format!("the proxy failed: {error}")),
            (None, None, Ok(())) => RunEnd::Completed,
        },
    );
    print_result(&report, args.json, args.details)?;
    Ok(CliExit::from_code(report.exit_code()))
}

fn prepare(args: &Args) -> anyhow::Result<(ProxyScenario, ProxyRoute, ProxyConfig)> {
    let mut loaded = scenarios::load(args.scenario.as_deref())?;
    args.flags.clone().apply(&mut loaded)?;
    let names = DeclaredNames {
        metrics: lagswarm_proxy::metrics(),
        counters: lagswarm_proxy::counters(),
    };
    let (scheme, _) = args.listen.trim().split_once("://").unwrap_or_default();
    let mut run = loaded.resolve_proxy(scheme, names, &scenarios::server_names())?;
    let route = ProxyRoute::resolve(&args.listen, &run.target)?;
    run.warnings.iter().for_each(warn);
    run.info.is_udp = route.protocol == ProxyProtocol::Udp;
    let shuffling = run.profiles.iter().filter(|it| it.shuffles_datagrams());
    for name in shuffling.map(|it| &it.name).filter(|_| !run.info.is_udp) {
        warn(format_args!(
            "`duplicate` and `reorder` in profile `{name}` have no effect over TCP"
        ));
    }
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    run.info.started_unix_ms = since_epoch.unwrap_or_default().as_millis() as u64;

    let default = ProxyConfig::new(route.protocol, run.profiles.clone());
    let config = ProxyConfig {
        seed: run.info.seed,
        ramp: run.ramp,
        duration: run.duration,
        max_clients: args.max_clients.unwrap_or(default.max_clients),
        idle_timeout: args.idle_timeout.map_or(default.idle_timeout, |it| it.0),
        ..default
    };
    ensure!(
        config.idle_timeout >= MIN_IDLE_TIMEOUT,
        "--idle-timeout: it must be at least 1s"
    );
    Ok((run, route, config))
}

/// Starts the server if the scenario says how, and connects to its telemetry.
fn start_server(
    run: &mut ProxyScenario,
    dir: &Path,
    signals: &Signals,
) -> Result<(Option<LaunchedServer>, Telemetry), CliError> {
    let (network, secrets) = (&mut run.network, &run.secrets);
    let start = |config| LaunchedServer::start(config, network, (dir, secrets), &signals.stop);
    let server = run.launch.as_ref().map(start).transpose();
    let mut server = server.map_err(CliError::invalid)?;
    let mut telemetry = Telemetry::new(&network.telemetry).map_err(|it| anyhow!(it))?;
    let connector = Connector::new(network.ca_file.as_deref()).map_err(|it| anyhow!(it.detail))?;
    let connected = telemetry.connect(&connector);
    connected.map_err(|it| CliError::invalid(anyhow!(it)))?;
    server.iter_mut().for_each(LaunchedServer::start_measuring);
    Ok((server, telemetry))
}

fn collect(telemetry: &Telemetry, interval: &mut Interval) {
    let limit = (interval.phase != RunPhase::Drain).then_some(Duration::MAX);
    let reports = telemetry.collect(interval, limit);
    for report in reports.current.iter().chain(&reports.overdue) {
        interval.server.get_or_insert_default().merge(report);
    }
}

//! `lagswarm serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use lagswarm_scenario::{ReferenceServerConfig, ServerFlags, SetFlags, TOKEN_VARIABLE};
use lagswarm_server::net::{ServeOptions, Server};

use crate::child_server::{attach_to_parent, match_manager};
use crate::exit::{CliError, CliExit};
use crate::output::{print, print_stderr, warn};
use crate::signals::Signals;
use crate::{preflight, scenarios};

const STOP_POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(super) struct Args {
    /// A TOML file or a built-in scenario, for its [server] table and its seed
    scenario: Option<PathBuf>,
    /// Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9000", value_parser = address)]
    listen: SocketAddr,
    /// Guards /telemetry and /metrics; a server that listens beyond loopback serves them only with one
    #[arg(long, env = TOKEN_VARIABLE, hide_env_values = true)]
    token: Option<String>,
    /// Take the settings from a parent process, and end with it
    #[arg(long, hide = true)]
    child: bool,
    #[command(flatten)]
    set: SetFlags,
    #[command(flatten)]
    flags: ServerFlags,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().into_iter().flatten().next();
    found.ok_or_else(|| "write an address and a port, as in 127.0.0.1:9000".into())
}

pub(super) fn run(args: Args) -> Result<CliExit, CliError> {
    let signals = Signals::watch()?;
    let (config, recorder) = if args.child {
        attach_to_parent()?
    } else {
        let mut loaded = scenarios::load(args.scenario.as_deref())?;
        args.flags.apply(&mut loaded);
        args.set.apply(&mut loaded)?;
        loaded.unused_by_server().for_each(warn);
        (loaded.resolve_server()?, None)
    };
    preflight::raise_file_limit();
    let options = options(&config, args.listen, args.token);
    let is_shut = options.token.is_none() && !args.listen.ip().is_loopback();
    let server = Server::start(options, |worker| match_manager(&config, &recorder, worker))?;
    let mut url = format!("ws://{}", server.address());
    let mut urls = format!("{url}\n");
    if config.takes_udp {
        url = format!("udp://{}", server.address());
        urls = format!("{url}\n{urls}");
    }
    print(&urls)?;
    if !args.child {
        print_stderr(format_args!(
            "Serving until Ctrl-C. Try: lagswarm run --target {url}"
        ));
    }
    if is_shut {
        warn("off loopback, /telemetry and /metrics stay shut without --token");
    }
    // On Windows, what stops a run also reaches its server, which must give its last figures.
    let ignores_signals = cfg!(windows) && args.child;
    while (ignores_signals || signals.received().is_none()) && server.is_running() {
        thread::sleep(STOP_POLL);
    }
    server.stop().map_err(CliError::invalid)?;
    Ok(CliExit::Passed)
}

fn options(
    config: &ReferenceServerConfig,
    listen: SocketAddr,
    token: Option<String>,
) -> ServeOptions {
    let per_match = config.settings.clients_per_match();
    let default = ServeOptions::new(listen, per_match, config.tick_budget());
    // In a storm a bot may be back before its old connection is seen to have gone.
    let room = config.expected_bots.saturating_mul(2);
    let room = room.max(default.max_connections);
    ServeOptions {
        workers: config.workers,
        takes_udp: config.takes_udp,
        max_connections: config.max_connections.unwrap_or(room),
        token: token.filter(|token| !token.is_empty()),
        ..default
    }
}

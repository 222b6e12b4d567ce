//! `lagswarm serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use lagswarm_server::net::{Options, Server};

use crate::child::{self, Setup, TOKEN_VARIABLE};
use crate::exit::{Exit, Failure, note, print};
use crate::preflight;
use crate::scenario::{Draft, ServerFlags};
use crate::signals::Signals;

const STOP_POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(super) struct Args {
    /// A TOML file or a built-in scenario, for its [server] table and its seed
    scenario: Option<PathBuf>,
    /// Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9000", value_parser = address)]
    listen: SocketAddr,
    /// Guards /telemetry and /metrics, which off loopback are shut without one
    #[arg(long, env = TOKEN_VARIABLE, hide_env_values = true)]
    token: Option<String>,
    /// Take the settings from a parent process, and end with it
    #[arg(long, hide = true)]
    child: bool,
    #[command(flatten)]
    flags: ServerFlags,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text
        .to_socket_addrs()
        .ok()
        .and_then(|mut addresses| addresses.next());
    found.ok_or_else(|| "write an address and a port, as in 127.0.0.1:9000".into())
}

pub(super) fn run(args: Args) -> Result<Exit, Failure> {
    let signals = Signals::watch()?;
    let setup = if args.child {
        child::attach_to_parent()?
    } else {
        let mut draft = Draft::open(args.scenario.as_deref())?;
        args.flags.apply(&mut draft);
        draft.resolve_server()?
    };
    preflight::raise_file_limit();
    let options = options(&setup, args.listen, args.token);
    let is_shut = options.token.is_none() && !args.listen.ip().is_loopback();
    let server = Server::start(options, |worker| setup.hall(worker))?;
    let url = format!("ws://{}", server.address());
    print(&format!("{url}\n"))?;
    if !args.child {
        note(format_args!(
            "Serving until Ctrl-C. Try: lagswarm run --target {url}"
        ));
    }
    if is_shut {
        note("warning: off loopback, /telemetry and /metrics stay shut without --token");
    }
    while signals.received().is_none() && server.is_running() {
        thread::sleep(STOP_POLL);
    }
    server.stop().map_err(Failure::invalid)?;
    Ok(Exit::Passed)
}

fn options(setup: &Setup, listen: SocketAddr, token: Option<String>) -> Options {
    let per_match = setup.settings.clients_per_match();
    let default = Options::new(listen, per_match, setup.tick_budget());
    // In a storm a bot may be back before its old connection is seen to have gone.
    let room = default
        .max_connections
        .max(setup.expected_bots.saturating_mul(2));
    Options {
        workers: setup.workers,
        max_connections: setup.max_connections.unwrap_or(room),
        token: token.filter(|token| !token.is_empty()),
        ..default
    }
}

//! The engine's entry points for one driver, with the driver's type erased.

use std::sync::atomic::AtomicBool;

use lagswarm_bots::driver::Driver;
use lagswarm_bots::engine::{self, EngineError, EngineOutcome, Plan};
use lagswarm_metrics::Interval;
use lagswarm_rewind::trace::TraceRecorder;
use lagswarm_scenario::{DeclaredNames, DriverChoice, ReferenceServerConfig};
use lagswarm_server::datagram::InProcessUdp;

use crate::child_server::match_manager;
use crate::output::print;

/// The driver of a user's binary, if this is one.
pub(crate) type CustomDriver<'a> = Option<&'a dyn ErasedDriver>;

/// How the bots reach their server.
#[derive(Clone, Copy)]
pub(crate) enum RunMode<'a> {
    Live,
    /// Live, with each message printed.
    Dry,
    /// On a virtual clock, with this server and the recorder for its first match.
    Virtual(&'a ReferenceServerConfig, &'a Option<TraceRecorder>),
}

pub(crate) trait ErasedDriver: Sync {
    fn names(&self) -> DeclaredNames;

    fn run(
        &self,
        plan: &Plan,
        mode: RunMode<'_>,
        stop: &AtomicBool,
        on_interval: &mut dyn FnMut(Interval),
    ) -> Result<EngineOutcome, EngineError>;
}

impl<D: Driver> ErasedDriver for D {
    fn names(&self) -> DeclaredNames {
        DeclaredNames::of(self)
    }

    fn run(
        &self,
        plan: &Plan,
        mode: RunMode<'_>,
        stop: &AtomicBool,
        on_interval: &mut dyn FnMut(Interval),
    ) -> Result<EngineOutcome, EngineError> {
        match mode {
            RunMode::Live => engine::run_live(plan, self, stop, on_interval),
            RunMode::Dry => engine::dry_run(plan, self, stop, on_interval, |line: &str| {
                let _ = print(&format!("{line}\n"));
            }),
            RunMode::Virtual(server, recorder) => {
                let per_match = server.settings.clients_per_match();
                let matches = |world| match_manager(server, recorder, world).with_cpu_time();
                if server.takes_udp {
                    let matches = |world| InProcessUdp::new(matches(world));
                    return engine::run_virtual(plan, self, stop, on_interval, matches, per_match);
                }
                engine::run_virtual(plan, self, stop, on_interval, matches, per_match)
            }
        }
    }
}

pub(crate) fn chosen<'a>(
    choice: &'a DriverChoice,
    custom: CustomDriver<'a>,
) -> &'a dyn ErasedDriver {
    match choice {
        DriverChoice::Shooter(driver) => driver,
        DriverChoice::Json(driver) => driver,
        DriverChoice::Quake3(driver) => driver,
        DriverChoice::Custom => custom.expect("a scenario chooses it only if it was offered"),
    }
}

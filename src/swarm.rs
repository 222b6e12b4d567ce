//! The engine's entry points for one driver, with the driver's type erased.

use std::sync::atomic::AtomicBool;

use lagswarm_bots::driver::Driver;
use lagswarm_bots::engine::{self, Error, Outcome, Plan};
use lagswarm_metrics::Interval;

use crate::child::Setup;
use crate::exit::print;

/// How the bots reach their server.
#[derive(Clone, Copy)]
pub(crate) enum Mode<'a> {
    Live,
    /// Live, with each message printed.
    Dry,
    Virtual(&'a Setup),
}

pub(crate) trait Swarm {
    fn metrics(&self) -> Vec<String>;

    fn counters(&self) -> Vec<String>;

    fn run(
        &self,
        plan: &Plan,
        mode: Mode<'_>,
        stop: &AtomicBool,
        on_interval: &mut dyn FnMut(Interval),
    ) -> Result<Outcome, Error>;
}

impl<D: Driver> Swarm for D {
    fn metrics(&self) -> Vec<String> {
        Driver::metrics(self)
    }

    fn counters(&self) -> Vec<String> {
        Driver::counters(self)
    }

    fn run(
        &self,
        plan: &Plan,
        mode: Mode<'_>,
        stop: &AtomicBool,
        on_interval: &mut dyn FnMut(Interval),
    ) -> Result<Outcome, Error> {
        match mode {
            Mode::Live => engine::run_live(plan, self, stop, on_interval),
            Mode::Dry => engine::dry_run(plan, self, stop, on_interval, |line: &str| {
                let _ = print(&format!("{line}\n"));
            }),
            Mode::Virtual(server) => {
                let per_match = server.settings.clients_per_match();
                let hall = |world| server.hall(world);
                engine::run_virtual(plan, self, stop, on_interval, hall, per_match)
            }
        }
    }
}

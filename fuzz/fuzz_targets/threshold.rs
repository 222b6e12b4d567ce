//! Any text as a threshold.
#![no_main]

use std::sync::LazyLock;

use lagswarm_bots::driver::Driver;
use lagswarm_bots::engine;
use lagswarm_report::{ProfileInfo, RunInfo};
use lagswarm_server::match_manager;
use lagswarm_shooter::{ShooterSettings, Shooters};

static INFO: LazyLock<RunInfo> = LazyLock::new(|| {
    let shooters = Shooters::new(ShooterSettings::default());
    RunInfo {
        metrics: [engine::metrics(), shooters.metrics()].concat(),
        counters: [engine::counters(), shooters.counters()].concat(),
        server_metrics: match_manager::metrics(),
        server_counters: match_manager::counters(),
        profiles: vec![ProfileInfo {
            name: "4g".into(),
            ..ProfileInfo::default()
        }],
        stages: vec!["hold".into()],
        ..RunInfo::default()
    }
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = INFO.check_threshold(text) {
        assert!(!error.to_string().contains('\n'), "{error}");
    }
});

//! Any text as a profile and, after a NUL, the bandwidth trace that it names. What parses is run.
#![no_main]

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lagswarm_bots::engine::{Plan, run_virtual};
use lagswarm_link::Profile;
use lagswarm_server::match_manager::MatchManager;
use lagswarm_shared::settings::Settings;
use lagswarm_shooter::{ShooterSettings, Shooters};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (spec, trace) = text.split_once('\0').unwrap_or((text, ""));
    let profile = match Profile::parse_with(spec, &|_| Ok(trace.into())) {
        Ok(profile) => profile,
        Err(error) => return assert!(!error.to_string().contains('\n'), "{error}"),
    };
    assert!(!profile.describe().is_empty());
    let mut plan = Plan::new(1, Duration::ZERO, Duration::from_millis(300));
    (plan.profiles, plan.workers) = (vec![profile], 1);
    let mut settings = Settings {
        history_ms: 500,
        ..Settings::default()
    };
    (settings.rules.match_size, settings.rules.tick_rate) = (2, 20);
    let shooters = Shooters::new(ShooterSettings::default());
    let matches = |world| MatchManager::new(settings.clone(), 1, world);
    let _ = run_virtual(&plan, &shooters, &AtomicBool::new(false), drop, matches, 2);
});

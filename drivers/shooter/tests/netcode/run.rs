//! Plays a swarm, and checks what must hold in any run.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lagswarm_bots::driver::Transport;
use lagswarm_bots::engine::{Plan, run_virtual};
use lagswarm_link::{self as link, Profile};
use lagswarm_metrics::{Interval, Measurements};
use lagswarm_server::datagram::InProcessUdp;
use lagswarm_server::match_manager::MatchManager;
use lagswarm_shared::rules::Weapon;
use lagswarm_shared::settings::Settings;
use lagswarm_shooter::{ShooterSettings, Shooters};
use strum::VariantArray;

pub(crate) struct Run {
    pub(crate) plan: Plan,
    pub(crate) shooters: ShooterSettings,
    pub(crate) server: Settings,
}

pub(crate) struct Results {
    pub(crate) bots: Measurements,
    pub(crate) server: Measurements,
}

impl Run {
    pub(crate) fn new(bots: u32, seconds: u64, profiles: &[&str]) -> Self {
        let mut plan = Plan::new(bots, Duration::from_secs(1), Duration::from_secs(seconds));
        let profiles = profiles.iter().map(|spec| Profile::parse(spec).unwrap());
        plan.profiles = link::mix(profiles.collect()).unwrap();
        let shooters = ShooterSettings {
            server_shares_clock: true,
            ..ShooterSettings::default()
        };
        Self {
            plan,
            shooters,
            server: Settings::default(),
        }
    }

    pub(crate) fn on_every_preset(seconds: u64) -> Self {
        let names: Vec<_> = link::presets().iter().map(|preset| preset.name).collect();
        Self::new(6 * names.len() as u32, seconds, &names)
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Plays it, and checks what must hold in any run.
    pub(crate) fn play(&self) -> Results {
        self.server.validate().unwrap();
        self.shooters.validate().unwrap();
        let (mut bots, mut server) = (Measurements::default(), Measurements::default());
        let add = |interval: Interval| {
            interval
                .profiles
                .values()
                .for_each(|profile| bots.merge(profile));
            server.merge(&interval.server.unwrap_or_default());
        };
        let (plan, driver, stop) = (
            &self.plan,
            Shooters::new(self.shooters.clone()),
            AtomicBool::new(false),
        );
        let matches = |world| MatchManager::new(self.server.clone(), plan.seed, world);
        let per_match = self.server.clients_per_match();
        match plan.transport {
            Transport::Udp => run_virtual(
                plan,
                &driver,
                &stop,
                add,
                |it| InProcessUdp::new(matches(it)),
                per_match,
            ),
            _ => run_virtual(plan, &driver, &stop, add, matches, per_match),
        }
        .unwrap();
        let results = Results { bots, server };
        results.check_accounts();
        results
    }
}

impl Results {
    pub(crate) fn count(&self, counter: &str) -> u64 {
        self.bots.counter(counter)
    }

    pub(crate) fn sum(&self, prefix: &str) -> u64 {
        let named = self
            .bots
            .counters
            .iter()
            .filter(|(name, _)| name.starts_with(prefix));
        named.map(|(_, count)| count).sum()
    }

    pub(crate) fn mismatch_percent(&self, prefix: &str) -> f64 {
        let seen = self.count(&format!("{prefix}shots_seen_hit"));
        assert!(seen >= 100, "{prefix}: only {seen} shots were seen to hit");
        100.0 * self.count(&format!("{prefix}shots_denied.mismatch")) as f64 / seen as f64
    }

    pub(crate) fn check_accounts(&self) {
        let counters = &self.bots.counters;
        let by_weapon = Weapon::VARIANTS
            .iter()
            .map(|weapon| format!("weapon.{}.", weapon.as_ref()));
        for prefix in by_weapon.chain([String::new()]) {
            let count = |name: &str| self.count(&format!("{prefix}shots_{name}"));
            let fates = ["answered", "no_claim", "lost", "in_flight"].map(count);
            assert_eq!(count("fired"), fates.iter().sum::<u64>(), "{counters:#?}");
            let mismatched = count("mismatched.victim") + count("mismatched.box");
            assert_eq!(count("denied.mismatch"), mismatched, "{counters:#?}");
            let denied = self.sum(&format!("{prefix}shots_denied."));
            assert_eq!(
                count("seen_hit"),
                count("confirmed") + denied,
                "{counters:#?}"
            );
        }
        for never in [
            "honest_refused",
            "rule_breaks_accepted",
            "ammo_corrections",
            "bots_dropped",
            "bots_ignored",
        ] {
            assert_eq!(self.count(never), 0, "{never}: {counters:#?}");
        }
    }
}

pub(crate) fn median_ms(measurements: &Measurements, metric: &str) -> f64 {
    measurements.metrics[metric].quantile(0.5).unwrap() as f64 / 1e6
}

//! A sweep's settings, all checked before the first one runs.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use lagswarm_report::format::count;
use lagswarm_report::{RunInfo, SweepGrid, VariedKey};
use lagswarm_scenario::{
    KeyValue, LoadedScenario, ResolvedScenario, ScenarioFlags, available_cores, is_within,
};

use crate::erased_driver::CustomDriver;
use crate::{preflight, scenarios};

pub(crate) const MAX_RUNS: usize = 10_000;
const FLAG: &str = "--vary";
/// The keys that describe the players. The least cost among them would be the best network.
const CONDITIONS: [&str; 8] = [
    "profiles",
    "profile",
    "seed",
    "bots",
    "stage",
    "churn",
    "storm",
    "shooter.behaviours",
];

pub(crate) struct SweepPlan<'a> {
    loaded: LoadedScenario,
    flags: ScenarioFlags,
    pub(super) custom: CustomDriver<'a>,
    /// Each key's values.
    varied: Vec<Vec<KeyValue>>,
    /// The figures to show, whose names may be the server's own.
    shown: &'a [String],
    pub(crate) grid: SweepGrid,
    pub(crate) repeats: usize,
    /// One for each setting.
    pub(crate) infos: Vec<RunInfo>,
    pub(crate) warnings: BTreeSet<String>,
    /// How many runs go on at a time.
    pub(crate) parallel_runs: usize,
}

impl<'a> SweepPlan<'a> {
    /// `vary` holds each `KEY=A,B,C`.
    pub(crate) fn new(
        loaded: LoadedScenario,
        flags: ScenarioFlags,
        custom: CustomDriver<'a>,
        (vary, shown): (&[String], &'a [String]),
        repeats: usize,
    ) -> Result<Self> {
        let varied = vary.iter().map(|text| KeyValue::parse(FLAG, text)?.split());
        let varied: Vec<_> = varied.collect::<Result<_>>()?;
        let key = |values: &Vec<KeyValue>| VariedKey {
            name: values[0].key().into(),
            values: values.iter().map(KeyValue::label).collect(),
            is_condition: CONDITIONS.iter().any(|it| is_within(values[0].key(), it)),
        };
        let grid = SweepGrid(varied.iter().map(key).collect());
        let runs = grid.settings().saturating_mul(repeats);
        ensure!(
            runs <= MAX_RUNS,
            "that makes {} runs, and a sweep may have {}; give fewer values or repeats",
            count(runs as u64),
            count(MAX_RUNS as u64)
        );
        ensure!(
            repeats == 1 || grid.0.iter().all(|key| key.name != "seed"),
            "{FLAG}: repeats count on from each seed, so settings would share runs; leave out --repeat"
        );
        let mut plan = Self {
            loaded,
            flags,
            custom,
            varied,
            shown,
            grid,
            repeats,
            infos: Vec::new(),
            warnings: BTreeSet::new(),
            parallel_runs: runs,
        };
        plan.check_settings()?;
        Ok(plan)
    }

    pub(crate) fn runs(&self) -> usize {
        self.grid.settings() * self.repeats
    }

    /// Every setting gets the same seeds. Repeats are counted from 1.
    pub(super) fn resolve(&self, setting: usize, repeat: usize) -> Result<ResolvedScenario> {
        let keys = self.varied.iter().enumerate();
        let values = keys.map(|(key, values)| values[self.grid.choice(setting, key)].clone());
        let mut loaded = self.loaded.clone();
        (self.flags.clone()).apply_with(&mut loaded, values.collect())?;
        if repeat > 1 {
            let seed = self.infos[setting].seed.wrapping_add(repeat as u64 - 1);
            loaded.scenario.set_seed(seed);
        }
        let mut run = scenarios::resolve(&loaded, self.custom)?;
        self.shown.iter().for_each(|figure| run.watch(figure));
        Ok(run)
    }

    fn check_settings(&mut self) -> Result<()> {
        let mut seen = HashMap::new();
        for setting in 0..self.grid.settings() {
            let checked = (self.resolve(setting, 1)).and_then(|run| {
                self.hide_secrets(setting, &run);
                preflight::check(&run).map(|()| run)
            });
            let run = checked.with_context(|| format!("with {}", self.grid.describe(setting)))?;
            // Its chart would be a flat line, which says that the key does not matter.
            if let Some(unused) = run.warnings.iter().find(|it| it.starts_with(FLAG)) {
                bail!("{unused}");
            }
            self.parallel_runs = self.parallel_runs.min(runs_to_fill_the_cores(&run));
            let whole = (run.info.scenario.clone(), run.secrets.moved);
            if let Some(other) = seen.insert(whole, setting) {
                let [one, other] = [other, setting].map(|it| self.grid.describe(it));
                bail!("{FLAG}: `{one}` and `{other}` make the same scenario");
            }
            self.warnings.extend(run.warnings);
            self.infos.push(run.info);
        }
        Ok(())
    }

    /// What a run's folder does not store, the sweep's files must not show.
    fn hide_secrets(&mut self, setting: usize, run: &ResolvedScenario) {
        let secrets = run.plan.secrets.iter();
        let secrets = Vec::from_iter(secrets.filter(|&it| !run.info.scenario.contains(it)));
        for key in 0..self.varied.len() {
            let choice = self.grid.choice(setting, key);
            let label = &mut self.grid.0[key].values[choice];
            if secrets.iter().any(|&secret| label.contains(secret)) {
                *label = format!("value {}", choice + 1);
            }
        }
    }
}

/// A live run needs the machine to itself. A virtual run takes a thread for each match.
fn runs_to_fill_the_cores(run: &ResolvedScenario) -> usize {
    let Some(server) = run.server.as_ref().filter(|_| run.info.is_virtual) else {
        return 1;
    };
    let matches = run
        .plan
        .shard_bots()
        .div_ceil(server.settings.clients_per_match());
    let threads = match run.plan.workers {
        0 => matches,
        workers => matches.min(workers as u32),
    };
    available_cores().div_ceil(threads.max(1)) as usize
}

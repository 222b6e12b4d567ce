//! What one thread has measured since the last cut, and how such parts become an interval.
//!
//! The result never depends on which thread ran which bot.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::{Interval, Measurements, Phase, Recorder, Samples, ShotSample};

use super::Plan;
use super::failure::Failure;

/// How many denied shots, and how many confirmed ones, an interval keeps for the inspector.
const MAX_SHOTS_OF_A_KIND: usize = 3;
const SHORT_LAGS: usize = 2048;
const MAX_CAUSES: usize = 64;
/// Blotting out anything shorter would give it away by the gaps that it leaves in words.
const MIN_SECRET_BYTES: usize = 4;

/// The metrics that the engine records, whatever the driver.
pub fn metrics() -> Vec<String> {
    let names = [
        "generator_lag",
        "login_time",
        "connect_time",
        "join_time",
        "link_delay",
    ];
    names.map(String::from).into()
}

/// The counters that the engine adds to, whatever the driver.
pub fn counters() -> Vec<String> {
    let rare = [
        "inputs_lost",
        "bots_started",
        "bots_joined",
        "rejoins",
        "bots_dropped",
        "bots_ignored",
        "storm_cuts",
    ];
    let traffic = Traffic::default().named().map(|(name, _)| name);
    let plain = traffic.into_iter().chain(rare).map(String::from);
    plain.chain(Failure::counters()).collect()
}

/// When something happened, and to which bot. Of two things, the earlier is kept.
pub(super) type Stamp = (Time, u32);

/// Counters that change with every message, and so are not looked up by name.
#[derive(Default)]
pub(super) struct Traffic {
    pub(super) inputs_scheduled: u64,
    pub(super) inputs_sent: u64,
    pub(super) messages_sent: u64,
    pub(super) messages_received: u64,
    pub(super) bytes_sent: u64,
    pub(super) bytes_received: u64,
    pub(super) link_retransmissions: u64,
}

impl Traffic {
    fn named(self) -> [(&'static str, u64); 7] {
        [
            ("inputs_scheduled", self.inputs_scheduled),
            ("inputs_sent", self.inputs_sent),
            ("messages_sent", self.messages_sent),
            ("messages_received", self.messages_received),
            ("bytes_sent", self.bytes_sent),
            ("bytes_received", self.bytes_received),
            ("link_retransmissions", self.link_retransmissions),
        ]
    }
}

/// One profile's figures.
pub(super) struct Sheet {
    pub(super) recorder: Recorder,
    pub(super) traffic: Traffic,
    /// How many lags there were of each whole number of microseconds, up to [`SHORT_LAGS`].
    /// There is one for every event, too many to look up by name.
    short_lags: Vec<u32>,
}

impl Sheet {
    fn new() -> Self {
        Self {
            recorder: Recorder::default(),
            traffic: Traffic::default(),
            short_lags: vec![0; SHORT_LAGS],
        }
    }

    #[inline]
    pub(super) fn record_lag(&mut self, due: Time, now: Time) {
        let micros = now.as_micros().saturating_sub(due.as_micros());
        match self.short_lags.get_mut(micros as usize) {
            Some(count) => *count += 1,
            None => self.recorder.record("generator_lag", now - due),
        }
    }

    fn take(&mut self) -> Measurements {
        for (name, gain) in take(&mut self.traffic).named() {
            self.recorder.count(name, gain);
        }
        let mut taken = self.recorder.take();
        let counts = self.short_lags.iter_mut().map(|count| take(count).into());
        let lags = Samples::from_pairs((0..).step_by(1000).zip(counts).collect());
        if lags.count() > 0 {
            taken
                .metrics
                .entry("generator_lag".into())
                .or_default()
                .merge(&lags);
        }
        taken
    }
}

pub(super) struct Tally<'a> {
    pub(super) plan: &'a Plan,
    /// By profile.
    pub(super) sheets: Vec<Sheet>,
    notes: Notes,
}

#[derive(Default)]
struct Notes {
    causes: BTreeMap<String, (Stamp, String)>,
    /// Denied, then confirmed.
    shots: [Vec<(Stamp, ShotSample)>; 2],
}

/// One thread's share of an interval, or several merged.
#[derive(Default)]
pub(super) struct Part {
    profiles: Vec<Measurements>,
    notes: Notes,
    pub(super) bots: u32,
    /// What servers have reported.
    pub(super) servers: Vec<Measurements>,
    /// What they have reported in the drain, of the time before it.
    pub(super) overdue: Vec<Measurements>,
    /// Swarms that still have something to do.
    pub(super) busy: u32,
    /// When the last swarm that has finished did so.
    pub(super) finished_at: Time,
}

impl<'a> Tally<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            sheets: plan.profiles.iter().map(|_| Sheet::new()).collect(),
            notes: Notes::default(),
        }
    }

    pub(super) fn count(&mut self, profile: usize, counter: &str) {
        self.sheets[profile].recorder.count(counter, 1);
    }

    pub(super) fn record(&mut self, profile: usize, metric: &str, value: Duration) {
        self.sheets[profile].recorder.record(metric, value);
    }

    /// Counts something that went wrong, and keeps the first explanation of it.
    pub(super) fn explain(&mut self, profile: usize, counter: &str, stamp: Stamp, why: &str) {
        self.count(profile, counter);
        if self.notes.wants_cause(counter, stamp) {
            let why = presentable(why, &self.plan.secrets);
            self.notes.add_cause(counter.into(), stamp, why);
        }
    }

    pub(super) fn fail(&mut self, profile: usize, stamp: Stamp, failure: &Failure) {
        self.explain(profile, &failure.counter, stamp, &failure.detail);
    }

    pub(super) fn sample_shot(&mut self, profile: usize, stamp: Stamp, mut shot: ShotSample) {
        shot.profile.clone_from(&self.plan.profiles[profile].name);
        self.notes.add_shot(stamp, shot);
    }

    pub(super) fn take(&mut self) -> Part {
        Part {
            profiles: self.sheets.iter_mut().map(Sheet::take).collect(),
            notes: take(&mut self.notes),
            ..Part::default()
        }
    }
}

/// One short line without secrets, which is safe to store and to print on a terminal.
pub(super) fn presentable(text: &str, secrets: &[String]) -> String {
    lagswarm_net::printable(&blot_out(text, secrets))
}

pub(super) fn blot_out(text: &str, secrets: &[String]) -> String {
    let mut found: Vec<_> = secrets.iter().collect();
    found.retain(|secret| secret.len() >= MIN_SECRET_BYTES && text.contains(*secret));
    // A secret may be part of a longer one.
    found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    found
        .iter()
        .fold(text.to_owned(), |text, secret| text.replace(*secret, "***"))
}

impl Notes {
    fn wants_cause(&self, counter: &str, stamp: Stamp) -> bool {
        self.causes
            .get(counter)
            .is_none_or(|(kept, _)| stamp < *kept)
    }

    fn add_cause(&mut self, counter: String, stamp: Stamp, why: String) {
        if self.wants_cause(&counter, stamp) {
            self.causes.insert(counter, (stamp, why));
        }
        if self.causes.len() > MAX_CAUSES {
            self.causes.pop_last();
        }
    }

    fn add_shot(&mut self, stamp: Stamp, shot: ShotSample) {
        let shots = &mut self.shots[usize::from(shot.denied.is_none())];
        shots.insert(
            shots.partition_point(|(kept, _)| *kept <= stamp),
            (stamp, shot),
        );
        shots.truncate(MAX_SHOTS_OF_A_KIND);
    }
}

impl Part {
    pub(super) fn merge(&mut self, other: Self) {
        let profiles = self.profiles.len().max(other.profiles.len());
        self.profiles.resize_with(profiles, Measurements::default);
        for (ours, theirs) in self.profiles.iter_mut().zip(&other.profiles) {
            ours.merge(theirs);
        }
        for (counter, (stamp, why)) in other.notes.causes {
            self.notes.add_cause(counter, stamp, why);
        }
        for (stamp, shot) in other.notes.shots.into_iter().flatten() {
            self.notes.add_shot(stamp, shot);
        }
        self.servers.extend(other.servers);
        self.bots += other.bots;
        self.busy += other.busy;
        self.finished_at = self.finished_at.max(other.finished_at);
    }

    /// Fills an empty interval.
    pub(super) fn fill(self, mut interval: Interval, plan: &Plan) -> Interval {
        let mut server = sum(self.servers);
        if interval.phase == Phase::Drain {
            if self.busy == 0 {
                interval.end = self.finished_at.clamp(interval.start, interval.end);
            }
            // The ticks of emptying matches are cheap, and would flatter the server.
            let is_tick =
                |name: &str| matches!(name, "tick" | "tick_late") || name.starts_with("tick.");
            if let Some(server) = &mut server {
                server.metrics.retain(|name, _| !is_tick(name));
            }
        }
        let names = plan.profiles.iter().map(|profile| profile.name.clone());
        let planned_budget = plan.tick_budget.map(|budget| budget.as_nanos() as u64);
        let causes = self.notes.causes.into_iter();
        Interval {
            bots: self.bots,
            profiles: names.zip(self.profiles).collect(),
            server: sum(server.into_iter().chain(self.overdue).collect()),
            tick_budget_ns: interval.tick_budget_ns.or(planned_budget),
            shots: self
                .notes
                .shots
                .into_iter()
                .flatten()
                .map(|(_, shot)| shot)
                .collect(),
            causes: causes.map(|(counter, (_, why))| (counter, why)).collect(),
            ..interval
        }
    }
}

/// Merges in halves, so that hundreds of worlds do not each pass over the growing total.
fn sum(mut all: Vec<Measurements>) -> Option<Measurements> {
    while all.len() > 1 {
        let upper = all.split_off(all.len().div_ceil(2));
        for (into, from) in all.iter_mut().zip(&upper) {
            into.merge(from);
        }
    }
    all.pop()
}

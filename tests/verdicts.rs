//! Plays small virtual runs with random faults of known origin, and checks whom each verdict blames.
//!
//! A run follows from its seed alone. `VERDICT_SEED=N cargo test --test verdicts` plays one again.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{env, fs, thread};

use fastrand::Rng;
use lagswarm_base::time::Time;
use lagswarm_bots::driver::Driver;
use lagswarm_bots::engine::{VIRTUAL_EPOCH, run_virtual};
use lagswarm_link::{Profile, presets};
use lagswarm_metrics::{DisconnectReason, Measurements};
use lagswarm_net::{ConnectionId, Outbox, ServerCore};
use lagswarm_report::{FailureSource, Report, RunEnd, RunOutcome, RunWriter};
use lagswarm_scenario::{
    DeclaredNames, DriverChoice, ExternalNames, LoadedScenario, ResolvedScenario,
};
use lagswarm_server::match_manager::{self, MatchManager};

const RUNS: u64 = 1050;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum InjectedFault {
    None,
    SwarmStalls,
    LinkOutage,
    ServerStalls,
    ServerGoesQuiet,
    /// It keeps sending, but no longer answers what the bots say.
    ServerAnswersOtherThings,
    ServerDies,
}

const FAULTS: [InjectedFault; 7] = [
    InjectedFault::None,
    InjectedFault::SwarmStalls,
    InjectedFault::LinkOutage,
    InjectedFault::ServerStalls,
    InjectedFault::ServerGoesQuiet,
    InjectedFault::ServerAnswersOtherThings,
    InjectedFault::ServerDies,
];

#[derive(Debug)]
struct Case {
    fault: InjectedFault,
    is_shooter: bool,
    /// When the fault begins, and when a stall ends.
    span: Range<Time>,
    /// When the measured time ends.
    end: Time,
    /// Whether the server throws out bots that are idle or that send a burst.
    has_guards: bool,
    scenario: String,
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let fault = FAULTS[seed as usize % FAULTS.len()];
        let is_shooter = rng.u32(..3) == 0;
        let (bots, ramp, duration) = (rng.u32(2..=5), rng.u64(0..2000), rng.u64(2000..5000));
        // A fault begins in time to meet a few of each bot's messages.
        let (end, latest) = (ramp + duration, ramp + duration - 250);
        let start = match rng.u32(..4) {
            0 => rng.u64(1..=ramp.max(1)),
            1 => rng.u64(end - 1000..latest),
            _ => rng.u64(1..latest),
        };
        let longest = rng.choice([1000, 4000, 12_000]).unwrap();
        let length = rng.u64(longest / 10..longest);

        let preset = rng.choice(presets()).unwrap().name;
        let mut profile = preset.to_owned();
        if fault == InjectedFault::LinkOutage {
            let side = rng.choice(["", "", "up.", "down."]).unwrap();
            let every = length + rng.u64(1000..8000);
            profile += &format!(",{side}outage={length}ms,{side}outage_every={every}ms");
        }
        // The limit leaves a healthy link room to send a packet again a few times.
        let limit = (3 * Profile::parse(preset).unwrap().allowance() + ms(700)).as_millis();
        let metric = match is_shooter {
            true => rng.choice(["rtt", "input_latency"]).unwrap(),
            false => "reply.move",
        };
        let mut thresholds = vec![
            format!("{metric}.p99 < {limit}ms"),
            format!("{metric}.max < {limit}ms"),
            format!("{metric}.p90{{window=1s}} < {limit}ms"),
            format!("join_time.max < {limit}ms"),
        ];
        thresholds.retain(|_| rng.bool());

        let mut scenario = format!(
            "seed = {seed}\nworkers = 1\nbots = {bots}\nramp = '{ramp}ms'\n\
             duration = '{duration}ms'\nprofiles = ['{profile}']\nthresholds = {thresholds:?}\n"
        );
        if is_shooter {
            scenario += "server = { warmup = '0s', tick_rate = 30, snapshot_rate = 15 }\n";
        } else {
            scenario += &format!(
                "target = 'ws://127.0.0.1:1'\n[driver]\nkind = 'json'\n[[driver.send]]\n\
                 name = 'move'\nrate = {}\ntext = '{{\"n\":{{{{seq}}}}}}'\nreply = '/n'\n",
                rng.u32(10..=30)
            );
            if rng.bool() {
                scenario += "[[driver.join]]\ntext = '{\"hello\":{{seq}}}'\nreply = '/hello'\n";
            }
        }
        Self {
            fault,
            is_shooter,
            span: Time::ZERO + ms(start)..Time::ZERO + ms(start + length),
            end: Time::ZERO + ms(end),
            has_guards: rng.bool(),
            scenario,
        }
    }

    fn play(&self, folder: &Path) -> Report {
        let path = folder.join("scenario.toml");
        fs::write(&path, &self.scenario).unwrap();
        let names = ExternalNames {
            server: DeclaredNames {
                metrics: match_manager::metrics(),
                counters: match_manager::counters(),
            },
            custom_driver: None,
        };
        let loaded = LoadedScenario::open(Some(&path), &[]).unwrap();
        let mut run = loaded.resolve(&names).unwrap();
        run.info.bots = run.plan.shard_bots();
        match self.fault {
            InjectedFault::SwarmStalls => run.plan.faults.swarm_stall = self.span.clone(),
            InjectedFault::ServerDies => run.plan.faults.server_crash = Some(self.span.start),
            _ => {}
        }
        match (&run.driver, &run.server) {
            (DriverChoice::Shooter(driver), Some(server)) => {
                let core = || MatchManager::new(server.settings.clone(), server.seed, 0);
                self.judge(&run, driver, core, folder)
            }
            (DriverChoice::Json(driver), None) => self.judge(&run, driver, || Echo, folder),
            _ => unreachable!("the scenario has one of those two drivers"),
        }
    }

    /// The scenario is that of a live run, so the report judges it as one.
    fn judge<S: ServerCore>(
        &self,
        run: &ResolvedScenario,
        driver: &impl Driver,
        core: impl Fn() -> S + Sync,
        folder: &Path,
    ) -> Report {
        let mut writer = RunWriter::create(&folder.join("run"), run.info.clone()).unwrap();
        let server = |_| FaultyServer {
            core: core(),
            case: self,
            held: VecDeque::new(),
            arrivals: BTreeMap::new(),
        };
        let (stop, store) = (AtomicBool::new(false), |it| _ = writer.append(&it));
        run_virtual(&run.plan, driver, &stop, store, server, run.plan.bots).unwrap();
        writer.finish(RunEnd::Completed)
    }

    /// Returns the rule that the verdict breaks, if any.
    fn broken_rule(&self, report: &Report) -> Option<&'static str> {
        use InjectedFault::*;
        let blames = |source| {
            report
                .reasons()
                .iter()
                .any(|it| it.source() == Some(source))
        };
        let (verdict, is_server_s) = (report.verdict(), self.fault >= ServerStalls);
        let is_dead = match self.fault {
            ServerGoesQuiet | ServerDies => true,
            // A few last messages without an answer look like ordinary losses.
            ServerAnswersOtherThings => self.end - self.span.start >= ms(1000),
            _ => false,
        };
        let blames_server = blames(FailureSource::Server) || blames(FailureSource::Scenario);
        let fails_limit = blames(FailureSource::Threshold) || verdict == RunOutcome::Failed;
        let has_passed = verdict == RunOutcome::Passed;
        let rules = [
            (blames_server && !is_server_s, "a healthy server is blamed"),
            (
                fails_limit && self.fault == SwarmStalls,
                "the swarm's stall fails a threshold",
            ),
            (
                verdict == RunOutcome::Invalid && is_server_s,
                "the server's fault is invalid",
            ),
            (
                !has_passed && self.fault == None,
                "a healthy run does not pass",
            ),
            (has_passed && is_dead, "a dead server passes"),
        ];
        rules
            .into_iter()
            .find_map(|(is_broken, rule)| is_broken.then_some(rule))
    }
}

struct Echo;

impl ServerCore for Echo {
    fn handle_message(
        &mut self,
        _: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        outbox.send(connection, &[bytes]);
        Ok(())
    }

    fn handle_disconnect(&mut self, _: ConnectionId) {}

    fn next_deadline(&self) -> Option<Time> {
        None
    }

    fn handle_deadline(&mut self, _: Time, _: &mut dyn Outbox) {}

    fn take_measurements(&mut self) -> Measurements {
        Measurements::default()
    }
}

struct FaultyServer<'a, S> {
    core: S,
    case: &'a Case,
    /// What has arrived during a stall.
    held: VecDeque<(ConnectionId, Vec<u8>)>,
    /// When each connection last spoke, and how many messages its latest burst has.
    arrivals: BTreeMap<ConnectionId, (Time, u32)>,
}

impl<S> FaultyServer<'_, S> {
    fn fault_at(&self, now: Time) -> InjectedFault {
        let (Case { fault, span, .. }, now) = (self.case, now - VIRTUAL_EPOCH);
        let is_over = *fault == InjectedFault::ServerStalls && now >= span.end;
        match now < span.start || is_over {
            true => InjectedFault::None,
            false => *fault,
        }
    }

    fn guard(&mut self, now: Time, connection: ConnectionId) -> Result<(), DisconnectReason> {
        let (last, burst) = self.arrivals.entry(connection).or_insert((now, 0));
        let pause = now - std::mem::replace(last, now);
        *burst = if pause < ms(5) { *burst + 1 } else { 0 };
        match (pause > ms(4000), *burst > 70) {
            (true, _) => Err(DisconnectReason::Idle),
            (_, true) => Err(DisconnectReason::Flood),
            _ => Ok(()),
        }
    }
}

impl<S: ServerCore> ServerCore for FaultyServer<'_, S> {
    fn handle_message(
        &mut self,
        now: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        if self.case.has_guards {
            self.guard(now, connection)?;
        }
        match self.fault_at(now) {
            InjectedFault::ServerStalls => self.held.push_back((connection, bytes.into())),
            InjectedFault::ServerGoesQuiet => {}
            // The reference server goes on sending snapshots.
            InjectedFault::ServerAnswersOtherThings if self.case.is_shooter => {}
            InjectedFault::ServerAnswersOtherThings => {
                outbox.send(connection, &[br#"{"weather":"fine"}"#]);
            }
            _ => return self.core.handle_message(now, connection, bytes, outbox),
        }
        Ok(())
    }

    fn handle_disconnect(&mut self, connection: ConnectionId) {
        self.held.retain(|held| held.0 != connection);
        self.arrivals.remove(&connection);
        self.core.handle_disconnect(connection);
    }

    fn next_deadline(&self) -> Option<Time> {
        let stall_end = self.case.span.end + VIRTUAL_EPOCH;
        if !self.held.is_empty() {
            return Some(stall_end);
        }
        let tick = self.core.next_deadline()?;
        match self.fault_at(tick) {
            InjectedFault::ServerStalls => Some(stall_end),
            InjectedFault::ServerGoesQuiet => None,
            _ => Some(tick),
        }
    }

    fn handle_deadline(&mut self, now: Time, outbox: &mut dyn Outbox) {
        for (connection, bytes) in take(&mut self.held) {
            let handled = self.core.handle_message(now, connection, &bytes, outbox);
            handled.expect("the server takes what arrived during its own stall");
        }
        self.core.handle_deadline(now, outbox);
    }

    fn take_measurements(&mut self) -> Measurements {
        self.core.take_measurements()
    }
}

/// Plays a seed. Returns its case, whether it passed, and what is wrong with its verdict.
fn check(seed: u64) -> (Case, bool, Option<String>) {
    let (case, folder) = (Case::new(seed), tempfile::tempdir().unwrap());
    let report = thread::scope(|scope| scope.spawn(|| case.play(folder.path())).join());
    let report = report.unwrap_or_else(|_| panic!("seed {seed} panicked: {case:?}"));
    let complaint = case
        .broken_rule(&report)
        .map(|rule| format!("seed {seed}: {rule}\n  {case:?}\n  {:?}", report.reasons()));
    (case, report.verdict() == RunOutcome::Passed, complaint)
}

#[test]
fn no_verdict_blames_the_wrong_side_or_passes_a_dead_server() {
    if let Ok(seed) = env::var("VERDICT_SEED") {
        let complaint = check(seed.parse().unwrap()).2;
        return assert!(complaint.is_none(), "{}", complaint.unwrap_or_default());
    }
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let results: Vec<_> = thread::scope(|scope| {
        let share = |first| {
            (first as u64..RUNS)
                .step_by(threads)
                .map(check)
                .collect::<Vec<_>>()
        };
        let spawn = |first| scope.spawn(move || share(first));
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        handles
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    let complaints: Vec<_> = results.iter().filter_map(|it| it.2.as_deref()).collect();
    let count = complaints.len();
    assert!(
        count == 0,
        "{}\n{count} wrong verdicts",
        complaints.join("\n")
    );

    // A fault that never showed would keep every rule.
    for &fault in &FAULTS[1..] {
        for is_shooter in [true, false] {
            let is_ours = |case: &Case| (case.fault, case.is_shooter) == (fault, is_shooter);
            let noticed = results.iter().filter(|it| is_ours(&it.0) && !it.1).count();
            assert!(noticed >= 10, "{fault:?}, shooter {is_shooter}: {noticed}");
        }
    }
}

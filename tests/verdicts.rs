//! Plays small virtual runs with random faults of known origin, and checks whom each verdict blames.
//!
//! A run follows from its seed alone. `VERDICT_SEED=N cargo test --test verdicts` plays one again,
//! and `VERDICT_SEED=A..B` plays others than the usual ones.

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
use lagswarm_report::{FailureSource, Report, RunEnd, RunOutcome, RunWriter, Severity};
use lagswarm_scenario::{
    DeclaredNames, DriverChoice, ExternalNames, LoadedScenario, ResolvedScenario,
};
use lagswarm_server::datagram::InProcessUdp;
use lagswarm_server::match_manager::{self, MatchManager};

const RUNS: u64 = 1260;
/// What a case over UDP adds to its preset.
const DATAGRAM_FAULTS: [&str; 5] = [
    "",
    ",loss=10%",
    ",loss=10%,reorder=3%,duplicate=2%",
    ",loss=5%,burst=4",
    ",reorder=20%,duplicate=20%",
];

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
    is_udp: bool,
    /// Whether the fault spares the reference server's UDP layer, which then keeps acknowledging.
    spares_transport: bool,
    /// Whether the JSON server ignores every fourth message.
    is_forgetful: bool,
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
        let is_udp = seed / FAULTS.len() as u64 % 2 == 1;
        let mut profile = preset.to_owned();
        let mut allowance = 3 * Profile::parse(preset).unwrap().allowance();
        if is_udp {
            profile += rng.choice(DATAGRAM_FAULTS).unwrap();
            allowance += Profile::parse(&profile).unwrap().datagram_allowance();
        }
        if fault == InjectedFault::LinkOutage {
            let side = rng.choice(["", "", "up.", "down."]).unwrap();
            let every = length + rng.u64(1000..8000);
            profile += &format!(",{side}outage={length}ms,{side}outage_every={every}ms");
        }
        // The limit leaves a healthy link room to send a packet again a few times.
        let limit = (allowance + ms(700)).as_millis();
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
        let scheme = if is_udp { "udp" } else { "ws" };
        if is_udp {
            scenario += "transport = 'udp'\n";
        }
        if is_shooter {
            scenario += "server = { warmup = '0s', tick_rate = 30, snapshot_rate = 15 }\n";
        } else {
            scenario += &format!(
                "target = '{scheme}://127.0.0.1:1'\n[driver]\nkind = 'json'\n[[driver.send]]\n\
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
            is_udp,
            is_forgetful: false,
            span: Time::ZERO + ms(start)..Time::ZERO + ms(start + length),
            end: Time::ZERO + ms(end),
            has_guards: rng.bool(),
            spares_transport: rng.bool(),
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
                match (self.is_udp, self.spares_transport) {
                    (false, _) => self.judge(&run, driver, || self.inject(core()), folder),
                    (true, true) => self.judge(
                        &run,
                        driver,
                        || InProcessUdp::new(self.inject(core())),
                        folder,
                    ),
                    (true, false) => self.judge(
                        &run,
                        driver,
                        || self.inject(InProcessUdp::new(core())),
                        folder,
                    ),
                }
            }
            (DriverChoice::Json(driver), None) => {
                let echo = || Echo(self.is_forgetful.then_some(0));
                self.judge(&run, driver, || self.inject(echo()), folder)
            }
            _ => unreachable!("the scenario has one of those two drivers"),
        }
    }

    fn inject<S>(&self, core: S) -> FaultyServer<'_, S> {
        FaultyServer {
            core,
            case: self,
            held: VecDeque::new(),
            arrivals: BTreeMap::new(),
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
        let server = |_| core();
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
        let warns = (report.findings().iter()).any(|it| {
            let is_of_answers = ["unanswered", "faster than", "were lost", "time-out"]
                .iter()
                .any(|words| it.text.contains(words));
            it.severity == Severity::Warning && is_of_answers
        });
        let fails_reply_limit = (report.thresholds().iter()).any(|it| {
            !it.passed && it.text.starts_with("reply") && !it.finding.starts_with("no data")
        });
        let is_link_s = self.is_udp && matches!(self.fault, None | LinkOutage);
        let rules = [
            (
                is_link_s && self.fault == None && warns,
                "the link's loss is a warning",
            ),
            (
                is_link_s && fails_reply_limit && !self.has_guards,
                "the link's loss fails a threshold",
            ),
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

/// If it counts its messages, it ignores every fourth.
struct Echo(Option<u32>);

impl ServerCore for Echo {
    fn handle_message(
        &mut self,
        _: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        self.0 = self.0.map(|count| (count + 1) % 4);
        if self.0 != Some(0) {
            outbox.send(connection, &[bytes]);
        }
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

/// Plays a seed. Returns its case, whether its fault left no mark, and what is wrong with its verdict.
fn check(seed: u64) -> (Case, bool, Option<String>) {
    let (case, folder) = (Case::new(seed), tempfile::tempdir().unwrap());
    let report = thread::scope(|scope| scope.spawn(|| case.play(folder.path())).join());
    let report = report.unwrap_or_else(|_| panic!("seed {seed} panicked: {case:?}"));
    let complaint = case
        .broken_rule(&report)
        .map(|rule| format!("seed {seed}: {rule}\n  {case:?}\n  {:?}", report.reasons()));
    // Over UDP an outage should fail nothing. It shows as far more loss than any profile has.
    let count = |name| report.value(name).unwrap_or(0.0);
    let is_cut = case.fault == InjectedFault::LinkOutage
        && count("link_dropped") > 0.2 * (count("messages_sent") + count("messages_received"));
    (
        case,
        report.verdict() == RunOutcome::Passed && !is_cut,
        complaint,
    )
}

#[test]
fn no_verdict_blames_the_wrong_side_or_passes_a_dead_server() {
    let seeds = env::var("VERDICT_SEED").map_or(0..RUNS, |text| {
        let number = |text: &str| text.parse::<u64>().unwrap();
        match text.split_once("..") {
            Some((first, end)) => number(first)..number(end),
            None => number(&text)..number(&text) + 1,
        }
    });
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let results: Vec<_> = thread::scope(|scope| {
        let share = |first| {
            (seeds.start + first as u64..seeds.end)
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
    if seeds != (0..RUNS) {
        return;
    }

    // A fault that never showed would keep every rule.
    for &fault in &FAULTS[1..] {
        for kind in [(true, true), (true, false), (false, true), (false, false)] {
            let is_ours =
                |case: &Case| case.fault == fault && (case.is_shooter, case.is_udp) == kind;
            let noticed = results.iter().filter(|it| is_ours(&it.0) && !it.1).count();
            assert!(
                noticed >= 10,
                "{fault:?}, (shooter, UDP) {kind:?}: {noticed}"
            );
        }
    }
}

#[test]
fn a_server_that_ignores_requests_is_told_from_a_link_that_drops_them() {
    for profile in [
        "rtt=40ms,loss=10%",
        "bad",
        "4g,loss=30%,burst=5",
        "lan,outage=2s,outage_every=5s",
    ] {
        for is_forgetful in [false, true] {
            let case = Case {
                is_shooter: false,
                is_udp: true,
                is_forgetful,
                has_guards: false,
                scenario: format!(
                    "workers = 1\nbots = 5\nramp = '1s'\nduration = '10s'\nprofiles = ['{profile}']\n\
                     thresholds = ['reply.move.p90 < 1s', 'requests_timed_out == 0']\n\
                     target = 'udp://127.0.0.1:1'\n[driver]\nkind = 'json'\n[[driver.send]]\n\
                     name = 'move'\nrate = 20\ntext = '{{\"n\":{{{{seq}}}}}}'\nreply = '/n'\n"
                ),
                ..Case::new(0)
            };
            let report = case.play(tempfile::tempdir().unwrap().path());
            let (found, count) = (report.findings(), |name| report.value(name).unwrap());
            let has_passed = report.thresholds().iter().map(|it| it.passed);
            assert!(has_passed.eq([!is_forgetful; 2]), "{profile}: {found:?}");
            assert_eq!(
                found.iter().any(|it| it.severity > Severity::Note),
                is_forgetful
            );
            let arrived = count("requests_sent") - count("requests_dropped");
            let ends = [
                "requests_answered",
                "replies_dropped",
                "requests_timed_out",
                "requests_in_flight",
            ];
            assert_eq!(ends.map(count).iter().sum::<f64>(), arrived);
            let (ignored, planted) = (
                count("requests_timed_out") / arrived,
                if is_forgetful { 0.25 } else { 0.0 },
            );
            assert!((ignored - planted).abs() < 0.02, "{profile}: {ignored}");
        }
    }
}

#[test]
fn rare_cases_get_the_right_verdict() {
    // Three servers go quiet within a round trip of the end, an outage takes a bot's first
    // snapshots, and a stall comes before the first sample.
    for seed in [2489, 2545, 4162, 4349, 5524] {
        assert_eq!(check(seed).2, None);
    }
}

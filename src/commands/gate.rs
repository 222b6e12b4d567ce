//! `lagswarm gate`.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anyhow::{Context, anyhow, ensure};
use lagswarm_base::units::format_duration;
use lagswarm_report::{FailureSource, Gate, Report, as_threshold, replace_file};
use lagswarm_scenario::{HumanDuration, LoadedScenario, ResolvedScenario, ScenarioFlags};

use crate::erased_driver::CustomDriver;
use crate::exit::{CliError, CliExit};
use crate::output::{print, print_stderr, uses_colour, warn};
use crate::runner::{RunOptions, StartedRun};
use crate::signals::Signals;
use crate::{preflight, scenarios};

const SIDE_FLAGS: [&str; 2] = ["--before", "--after"];
const MAX_ROUNDS: usize = 1000;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A TOML file or a built-in scenario. Each round plays all of it, so keep it short
    scenario: PathBuf,
    /// The shell command that runs the server before the change, on {{port}}
    #[arg(long, value_name = "COMMAND")]
    before: String,
    /// The command that runs it after the change
    #[arg(long, value_name = "COMMAND")]
    after: String,
    /// Exit with 1 on a larger change than this: 'rewind.mean +10%', 'rtt.p50 +5ms'. Repeatable
    #[arg(long, value_name = "CHANGE", required = true)]
    fail_on: Vec<String>,
    /// Begin no round that would end after this time
    #[arg(long, value_name = "TIME", default_value = "5m")]
    max_time: HumanDuration,
    /// A new or empty folder for the verdict and the rounds [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    flags: ScenarioFlags,
}

/// What all rounds share.
struct RoundRunner<'a> {
    args: &'a Args,
    loaded: LoadedScenario,
    custom: CustomDriver<'a>,
    dir: PathBuf,
    signals: Signals,
}

pub(super) fn run(args: Args, custom: CustomDriver<'_>) -> Result<CliExit, CliError> {
    let start = Instant::now();
    let mut rounds = RoundRunner {
        signals: Signals::watch()?,
        loaded: scenarios::load(Some(&args.scenario))?,
        args: &args,
        custom,
        dir: PathBuf::new(),
    };
    args.flags.clone().apply(&mut rounds.loaded)?;
    if rounds.loaded.scenario.take_thresholds() && !args.quiet {
        warn("a gate judges only --fail-on, so the thresholds are left out");
    }
    let sides = [rounds.resolve(0, None)?, rounds.resolve(1, None)?];
    check_apart(&sides)?;
    let [first, _] = sides;
    first.warnings.iter().for_each(warn);
    preflight::check(&first)?;
    let mut gate = Gate::new(&first.info, &args.fail_on).context("--fail-on")?;
    rounds.dir = super::capacity::create_folder(args.out.clone(), "gate")?;

    let played = rounds.play_all(&mut gate, &first, start);
    let signal = rounds.signals.received();
    match (&played, signal) {
        (_, Some(_)) => gate.abandon("the gate was interrupted".into()),
        (Err(CliError { error, .. }), None) => {
            let text = format!("{error:#}");
            gate.abandon(text.lines().next().unwrap_or_default().into());
        }
        (Ok(()), None) => {}
    }
    gate.elapsed = start.elapsed();
    let saved = rounds.save(&gate);
    let page = rounds.dir.join("gate.html");
    let summary = gate.terminal(uses_colour(&io::stdout()));
    print(&format!("{summary}\nReport: {}\n", page.display()))?;
    match signal {
        Some(signal) => saved.map(|()| CliExit::Interrupted(signal)),
        None => (played.and(saved)).map(|()| CliExit::from_code(gate.verdict().exit_code())),
    }
}

/// Both servers run at once, so they can share no port and no log.
fn check_apart([before, after]: &[ResolvedScenario; 2]) -> anyhow::Result<()> {
    let places = |run: &ResolvedScenario| -> Vec<String> {
        let network = &run.plan.network;
        let urls = network.targets.iter().chain(&network.telemetry.urls);
        let files = network.telemetry.logs.iter().flat_map(|log| &log.file);
        let files = files.map(|file| file.display().to_string());
        urls.map(|url| lagswarm_net::origin(url).into())
            .chain(files)
            .collect()
    };
    match places(before)
        .into_iter()
        .find(|it| places(after).contains(it))
    {
        Some(shared) => Err(anyhow!(
            "both servers run at once, so they cannot share {shared}; \
             write {{{{port}}}} there, or {{{{port.NAME}}}} for a second port"
        )),
        None => Ok(()),
    }
}

impl RoundRunner<'_> {
    fn resolve(&self, side: usize, seed: Option<u64>) -> anyhow::Result<ResolvedScenario> {
        let (flag, command) = (
            SIDE_FLAGS[side],
            [&self.args.before, &self.args.after][side],
        );
        ensure!(
            command.replace(' ', "").contains("{{port"),
            "{flag}: both servers run at once, so the command must take its port as {{{{port}}}}"
        );
        let mut loaded = self.loaded.clone();
        let here = env::current_dir().context("cannot find the current folder")?;
        (loaded.scenario).set_launch(command.clone(), here.display().to_string());
        seed.inspect(|&seed| loaded.scenario.set_seed(seed));
        let mut run = scenarios::resolve(&loaded, self.custom)?;
        for fail_on in &self.args.fail_on {
            run.watch(&as_threshold(fail_on));
        }
        Ok(run)
    }

    fn play_all(
        &self,
        gate: &mut Gate,
        first: &ResolvedScenario,
        start: Instant,
    ) -> Result<(), CliError> {
        let (max_time, mut longest) = (self.args.max_time.0, first.info.planned);
        if longest * Gate::MIN_ROUNDS as u32 > max_time {
            gate.abandon(format!(
                "a verdict takes {} rounds of {}, which do not fit in {}; \
                 give a shorter --duration or a longer --max-time",
                Gate::MIN_ROUNDS,
                format_duration(longest),
                format_duration(max_time)
            ));
            return Ok(());
        }
        // Rounds are judged in pairs.
        let fits = |round: usize, longest: Duration| {
            start.elapsed() + longest * (2 - round as u32 % 2) <= max_time && round < MAX_ROUNDS
        };
        while gate.needs_rounds() && fits(gate.rounds(), longest) {
            let (round, began) = (gate.rounds(), Instant::now());
            let runs = self.play(round, first.info.seed.wrapping_add(round as u64))?;
            gate.add_round(&runs).map_err(CliError::of_results)?;
            (longest, gate.elapsed) = (longest.max(began.elapsed()), start.elapsed());
            if !self.args.quiet {
                print_stderr(gate.progress());
            }
        }
        Ok(())
    }

    /// Starts both servers afresh, and then plays both at once. The sides take turns to be first.
    fn play(&self, round: usize, seed: u64) -> Result<[Report; 2], CliError> {
        let options = |side| RunOptions {
            out: Some(self.dir.join(Gate::folder_of(round, side))),
            quiet: true,
            shares_process: true,
            ..RunOptions::default()
        };
        let blame = |side: usize| {
            move |CliError { exit, error }| CliError::new(exit, error.context(SIDE_FLAGS[side]))
        };
        let start = |side| {
            let run = self.resolve(side, Some(seed))?;
            StartedRun::new(run, &options(side), &self.signals).map_err(blame(side))
        };
        let sides = [round % 2, 1 - round % 2];
        let started = match start(sides[0]).map(|first| (first, start(sides[1])))? {
            (first, Ok(second)) => [(sides[0], first), (sides[1], second)],
            (first, Err(error)) => {
                first.discard();
                return Err(error);
            }
        };
        let [first, second] = thread::scope(|scope| {
            let threads = started.map(|(side, run)| {
                scope.spawn(move || {
                    run.play(self.custom, &options(side), &self.signals, &mut |_| {})
                })
            });
            threads.map(|it| {
                it.join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        });
        let mut runs = [first?, second?];
        runs.rotate_left(round % 2);
        self.check_whole(&runs)?;
        Ok(runs)
    }

    /// A round that did not run its course ends the gate. A server that dies stops both runs.
    fn check_whole(&self, runs: &[Report; 2]) -> Result<(), CliError> {
        let sides = || SIDE_FLAGS.iter().zip(runs);
        let cut_short = sides().find_map(|(flag, run)| Some((flag, run.cut_short_by()?)));
        let unplayed = sides().find_map(|(flag, run)| {
            let mut reasons = run.reasons().iter();
            let reason = reasons.find(|it| it.source() == Some(FailureSource::Setup))?;
            Some((flag, reason.text.as_str()))
        });
        match cut_short.or(unplayed) {
            Some((flag, why)) => Err(CliError::invalid(anyhow!("{flag}: {why}"))),
            None => Ok(()),
        }
    }

    fn save(&self, gate: &Gate) -> Result<(), CliError> {
        let files = [
            ("gate.html", gate.page()),
            ("junit.xml", gate.junit()),
            ("summary.md", gate.markdown()),
            ("gate.json", gate.json()),
        ];
        let write = |(name, text): &(_, String)| replace_file(&self.dir.join(name), text);
        files.iter().try_for_each(write).map_err(CliError::invalid)
    }
}

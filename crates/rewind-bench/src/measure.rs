//! Runs workloads.

use std::hint::black_box;
use std::time::{Duration, Instant};

use lagswarm_rewind::trace::TraceShot;
use lagswarm_rewind::{AnyHistory, CodePath, History, Verdict, Work};

use crate::allocations::Allocated;
use crate::digest::Digest;
use crate::player_model::RunnerState;
use crate::results::{BenchResults, COMPILER, COUNTERS, FORMAT, WorkloadResults};
use crate::workload::{Counted, KNOWN_WORKLOADS, Workload};

/// The reported time is the lowest of this many passes.
const PASSES: usize = 5;
/// Callgrind counts inside the function of this name.
pub(crate) const COUNTED_FUNCTION: &str = "lagswarm_rewind_bench::measure::counted";
/// Callgrind writes its count out after the function of this name.
pub(crate) const END_FUNCTION: &str = "lagswarm_rewind_bench::measure::end_of_workload";

/// One workload, ready to be played again and again.
struct WorkloadRunner<'a> {
    workload: &'a Workload,
    history: AnyHistory<RunnerState>,
    verdicts: Vec<Verdict>,
    work: Work,
    spent: Duration,
}

impl<'a> WorkloadRunner<'a> {
    fn new(workload: &'a Workload, code_path: CodePath) -> Self {
        let mut config = workload.scene.header.config.clone();
        config.code_path = code_path;
        let history = AnyHistory::new(
            &config,
            workload.is_on_demand().then_some(RunnerState::pose),
        );
        let mut runner = Self {
            workload,
            history: history.expect("a workload's header has been tried"),
            verdicts: vec![Verdict::Miss; workload.shots().map(TraceShot::verdict_count).sum()],
            work: Work::default(),
            spent: Duration::ZERO,
        };
        if workload.may_grow {
            runner.play(None);
        }
        runner
    }

    /// Plays it through from the start, timing and counting either the shots or the frames.
    fn play(&mut self, part: Option<Counted>) {
        let (workload, history) = (self.workload, &mut self.history);
        history.clear();
        (self.work, self.spent) = (Work::default(), Duration::ZERO);
        let mut run = |this_part, job: &mut dyn FnMut()| {
            if part != Some(this_part) {
                return job();
            }
            let start = Instant::now();
            counted(job);
            self.spent += start.elapsed();
        };
        let (frames, mut recorded, mut judged) = (&workload.scene.frames, 0, 0);
        let batches = workload
            .batches
            .iter()
            .map(|(after, shots)| (*after, &shots[..]));
        for (after, shots) in batches.chain([(frames.len(), &[][..])]) {
            run(Counted::Frames, &mut || {
                for (index, frame) in (recorded..).zip(&frames[recorded..after]) {
                    let recorded = match history {
                        AnyHistory::Stored(history) => frame.record(history).map(drop),
                        AnyHistory::OnDemand(history) => {
                            workload.scene.record_states(index, history)
                        }
                    };
                    recorded.expect("a workload's frames have been tried");
                }
            });
            recorded = after;
            let history: &History = history;
            run(Counted::Shots, &mut || {
                for shot in shots {
                    let verdicts = &mut self.verdicts[judged..][..shot.verdict_count()];
                    self.work += shot.judge(history, verdicts).work;
                    judged += verdicts.len();
                }
            });
        }
    }

    fn verdict_hash(&self) -> String {
        let mut digest = Digest::default();
        self.verdicts
            .iter()
            .for_each(|&verdict| digest.verdict(verdict));
        digest.hex()
    }

    fn results(&mut self) -> WorkloadResults {
        let (part, units) = (self.workload.counted, self.workload.units());
        let ((), allocated) = Allocated::by(|| self.play(Some(part)));
        let times = (0..PASSES).map(|_| {
            self.play(Some(part));
            self.spent
        });
        let best = times.min().unwrap_or_default();
        let each = |total: f64| (total / units as f64 * 100.0).round() / 100.0;
        let work = self.work;
        let totals = [work.players, work.bounds, work.bodies, work.wall_nodes];
        let counters = COUNTERS
            .into_iter()
            .zip(totals)
            .filter(|_| part == Counted::Shots);
        let is_hit = |verdict: &&Verdict| matches!(verdict, Verdict::Hit(_));
        WorkloadResults {
            instructions_per_shot: None,
            verdict_hash: self.verdict_hash(),
            workload_hash: self.workload.digest().hex(),
            count: units,
            hits: self.verdicts.iter().filter(is_hit).count() as u64,
            ns_per_shot: each(best.as_nanos() as f64),
            allocations: allocated.map(|allocated| allocated.calls),
            work_per_shot: counters
                .map(|(name, total)| (name.into(), each(total.into())))
                .collect(),
        }
    }
}

#[inline(never)]
fn counted(job: &mut dyn FnMut()) {
    black_box(job)();
    // Stops a tail call, which would leave this function before the job is done.
    black_box(COUNTED_FUNCTION);
}

#[inline(never)]
fn end_of_workload() {
    black_box(END_FUNCTION);
}

/// Measures everything but the instruction counts.
pub fn measure(workloads: &[Workload], code_path: CodePath) -> BenchResults {
    let mut results = BenchResults {
        format: FORMAT,
        compiler: COMPILER.into(),
        known_workloads: KNOWN_WORKLOADS,
        ..BenchResults::default()
    };
    for workload in workloads {
        let mut runner = WorkloadRunner::new(workload, code_path);
        results.code_path = runner.history.code_path().into();
        results
            .workloads
            .insert(workload.name.into(), runner.results());
    }
    results
}

/// Plays each workload once, in a process that runs under callgrind. Gives a line for each, for
/// the process to print: its name, the code path and the verdicts' hash.
pub fn play_for_callgrind(workloads: &[Workload], code_path: CodePath) -> String {
    let lines = workloads.iter().map(|workload| {
        let mut runner = WorkloadRunner::new(workload, code_path);
        runner.play(Some(workload.counted));
        end_of_workload();
        let (code_path, hash) = (runner.history.code_path(), runner.verdict_hash());
        format!("{} {code_path} {hash}\n", workload.name)
    });
    lines.collect()
}

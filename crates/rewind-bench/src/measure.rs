//! Runs workloads.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::digest::Digest;
use crate::results::{COMPILER, COUNTERS, FORMAT};
use crate::workload::Counted;
use crate::{Allocated, Figures, Results, Workload};
use lagswarm_rewind::trace::Shot;
use lagswarm_rewind::{CodePath, History, Verdict, Work};

/// Time is the least of this many passes.
const PASSES: usize = 5;
/// Callgrind counts inside the function of this name.
pub(crate) const COUNTED_FUNCTION: &str = "lagswarm_rewind_bench::measure::counted";
/// Callgrind writes its count out after the function of this name.
pub(crate) const END_FUNCTION: &str = "lagswarm_rewind_bench::measure::end_of_workload";

/// One workload, ready to be played again and again.
struct Player<'a> {
    workload: &'a Workload,
    history: History,
    verdicts: Vec<Verdict>,
    work: Work,
    spent: Duration,
}

impl<'a> Player<'a> {
    fn new(workload: &'a Workload, code_path: CodePath) -> Self {
        let mut config = workload.scene.header.config.clone();
        config.code_path = code_path;
        let mut player = Self {
            workload,
            history: History::new(&config).expect("a workload's header has been tried"),
            verdicts: vec![Verdict::Miss; workload.shots().map(Shot::verdict_count).sum()],
            work: Work::default(),
            spent: Duration::ZERO,
        };
        if workload.may_grow {
            player.play(None);
            player.history.clear_for_repeat();
        }
        player
    }

    /// Plays it through from the start, timing and counting one half of the job.
    fn play(&mut self, half: Option<Counted>) {
        let Self {
            workload,
            history,
            verdicts,
            work,
            spent,
        } = self;
        history.clear();
        (*work, *spent) = (Work::default(), Duration::ZERO);
        let mut run = |this_half, job: &mut dyn FnMut()| {
            if half != Some(this_half) {
                return job();
            }
            let start = Instant::now();
            counted(job);
            *spent += start.elapsed();
        };
        let (frames, mut recorded, mut judged) = (&workload.scene.frames, 0, 0);
        let volleys = workload
            .volleys
            .iter()
            .map(|(after, shots)| (*after, &shots[..]));
        for (after, shots) in volleys.chain([(frames.len(), &[][..])]) {
            run(Counted::Frames, &mut || {
                for frame in &frames[recorded..after] {
                    frame
                        .record(history)
                        .expect("a workload's frames have been tried");
                }
            });
            recorded = after;
            run(Counted::Shots, &mut || {
                for shot in shots {
                    let verdicts = &mut verdicts[judged..][..shot.verdict_count()];
                    *work += shot.judge(history, verdicts).work;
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

    fn figures(&mut self) -> Figures {
        let (half, units) = (self.workload.counted, self.workload.units());
        let ((), allocated) = Allocated::by(|| self.play(Some(half)));
        let times = (0..PASSES).map(|_| {
            self.play(Some(half));
            self.spent
        });
        let best = times.min().unwrap_or_default();
        let each = |total: f64| (total / units as f64 * 100.0).round() / 100.0;
        let Work {
            players,
            bounds,
            bodies,
            wall_nodes,
        } = self.work;
        let counters = COUNTERS
            .into_iter()
            .zip([players, bounds, bodies, wall_nodes]);
        let hits = self
            .verdicts
            .iter()
            .filter(|verdict| matches!(verdict, Verdict::Hit(_)));
        Figures {
            instructions_per_shot: None,
            verdict_hash: self.verdict_hash(),
            workload_hash: self.workload.digest().hex(),
            count: units,
            hits: hits.count() as u64,
            ns_per_shot: each(best.as_nanos() as f64),
            allocations: allocated.map(|allocated| allocated.calls),
            work_per_shot: match half {
                Counted::Shots => counters
                    .map(|(name, total)| (name.into(), each(total.into())))
                    .collect(),
                Counted::Frames => BTreeMap::new(),
            },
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

/// Everything but the instruction counts.
pub fn measure(workloads: &[Workload], code_path: CodePath) -> Results {
    let mut results = Results {
        format: FORMAT,
        compiler: COMPILER.into(),
        ..Results::default()
    };
    for workload in workloads {
        let mut player = Player::new(workload, code_path);
        results.code_path = player.history.code_path().into();
        results
            .workloads
            .insert(workload.name.into(), player.figures());
    }
    results
}

/// Plays each workload once, in a process that runs under callgrind. Gives a line for each, for
/// the process to print: its name, the code path and the verdicts' hash.
pub fn play_for_callgrind(workloads: &[Workload], code_path: CodePath) -> String {
    let lines = workloads.iter().map(|workload| {
        let mut player = Player::new(workload, code_path);
        player.play(Some(workload.counted));
        end_of_workload();
        format!(
            "{} {} {}\n",
            workload.name,
            player.history.code_path(),
            player.verdict_hash()
        )
    });
    lines.collect()
}

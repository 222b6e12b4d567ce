use lagswarm_metrics::{SampleRange, Samples};

use super::*;
use crate::compare::gate_figure::RoundFigure;
use crate::testing::{SERVER, Second, assert_has, info, record, second};

const REWIND: &str = "rewind.mean +10%";

/// Plays rounds of five seconds until the gate needs no more. `fill` gets the round, the side and
/// the second.
fn play(fail_on: &str, most: usize, fill: impl Fn(usize, usize, u64, Second) -> Second) -> Gate {
    let folder = tempfile::tempdir().unwrap();
    let mut gate = Gate::new(&info(&[]), &[fail_on.into()]).unwrap();
    while gate.needs_rounds() && gate.rounds() < most {
        let round = gate.rounds();
        let runs = [0, 1].map(|side| {
            let seconds = (0..5).map(|index| fill(round, side, index, second(index)));
            record(
                &folder.path().join(Gate::folder_of(round, side)),
                info(&[]),
                seconds,
            )
        });
        gate.add_round(&runs).unwrap();
    }
    gate
}

fn with_rewinds(most: usize, millis: impl Fn(usize, usize, u64) -> f64) -> Gate {
    play(REWIND, most, |round, side, index, second| {
        second.sample(SERVER, "rewind", millis(round, side, index), 100)
    })
}

fn outcome(gate: &Gate) -> (GateVerdict, usize) {
    (gate.verdict(), gate.rounds())
}

#[test]
fn noise_that_both_sides_share_cancels() {
    let machine = |round: usize, index: u64| 1.0 + (round as f64 * 0.7 + index as f64 * 0.3) % 1.0;
    let same = with_rewinds(20, |round, _, index| machine(round, index));
    assert_eq!(outcome(&same), (GateVerdict::Passed, 4));
    let dearer = with_rewinds(20, |round, side, index| {
        machine(round, index) * [1.0, 1.2][side]
    });
    assert_eq!(outcome(&dearer), (GateVerdict::Failed, 4));

    let json: serde_json::Value = serde_json::from_str(&dearer.json()).unwrap();
    let figure = &json["figures"][0];
    assert_eq!(
        (&json["verdict"], &figure["figure"]),
        (&"failed".into(), &"rewind.mean".into())
    );
    for key in ["low", "change", "high"] {
        assert!(
            (figure[key].as_f64().unwrap() - 0.2).abs() < 0.003,
            "{figure}"
        );
    }
    assert_has(&dearer.junit(), "failures=\"1\" errors=\"0\"");
    assert_has(&dearer.markdown(), "| **FAILED** |");
    assert_has(&dearer.page(), "href=\"round-04/after/report.html\"");
}

#[test]
fn a_change_near_the_limit_is_inconclusive() {
    let gate = with_rewinds(8, |round, side, _| [1.0, [1.05, 1.15][round % 2]][side]);
    assert_eq!(outcome(&gate), (GateVerdict::Inconclusive, 8));
    assert!(gate.verdict().exit_code() == 3 && gate.is_out_of_time());
    assert_has(
        &gate.terminal(false),
        "8 rounds cannot tell `rewind.mean +10%`",
    );
    assert_has(&gate.junit(), "failures=\"0\" errors=\"1\"");
}

#[test]
fn a_bad_second_delays_no_verdict_unless_one_side_always_has_it() {
    let spiked = |side_of: fn(usize) -> usize| {
        with_rewinds(20, |round, side, index| {
            match (side == side_of(round), index) {
                (true, 2) => 4.0,
                _ => 1.0,
            }
        })
    };
    assert_eq!(
        outcome(&spiked(|round| round % 2)),
        (GateVerdict::Passed, 4)
    );
    assert_eq!(outcome(&spiked(|_| 1)), (GateVerdict::Failed, 4));
}

#[test]
fn what_no_round_can_tell_ends_the_gate_early() {
    let silent = play(REWIND, 20, |_, side, _, second| {
        second.sample(SERVER, ["rewind", "tick"][side], 1.0, 100)
    });
    assert_eq!(outcome(&silent), (GateVerdict::Inconclusive, 2));
    assert_has(&silent.terminal(false), "has no data after");
    assert!(!silent.is_out_of_time());

    let bucketed = |ends: [[u64; 2]; 2]| {
        play("rewind.p99 +10%", 20, |_, side, _, second| {
            let [low, high] = ends[side];
            let samples = Samples::from_ranges(vec![(SampleRange::new(low, Some(high)), 1)], high);
            let add = |it: &mut lagswarm_metrics::Interval| {
                (it.server.get_or_insert_default().metrics).insert("rewind".into(), samples);
            };
            second.with(add)
        })
    };
    let coarse = bucketed([[1000, 2000]; 2]);
    assert_eq!(outcome(&coarse), (GateVerdict::Inconclusive, 2));
    assert_has(&coarse.terminal(false), "too coarse");
    let apart = bucketed([[1000, 2000], [4000, 8000]]);
    assert_eq!(outcome(&apart), (GateVerdict::Failed, 4));
}

#[test]
fn a_build_that_loses_its_bots_does_not_pass_for_being_fast() {
    for counters in [
        &["bots_dropped", "disconnects.reset"][..],
        &["local_failures.link_overflow"],
    ] {
        let gate = play(REWIND, 20, |_, side, index, second| {
            let lost = if (side, index) == (1, 1) { 9 } else { 0 };
            let second = (counters.iter()).fold(second, |it, name| it.count("lan", name, lost));
            second.sample(SERVER, "rewind", [1.0, 0.5][side], 100)
        });
        assert_eq!(outcome(&gate), (GateVerdict::Inconclusive, 4));
        assert_has(&gate.terminal(false), "failure: after, in 4 of 4 rounds");
    }
}

/// The true change is exactly the limit, so every verdict is wrong by a hair.
#[test]
fn looking_after_every_pair_of_rounds_keeps_the_error_near_five_percent() {
    const GATES: usize = 3000;
    let mut random = fastrand::Rng::with_seed(1);
    let mut noisy = |value: f64| {
        let normal = std::iter::repeat_with(|| random.f64())
            .take(12)
            .sum::<f64>()
            - 6.0;
        [value * (0.1 * normal).exp(); 2]
    };
    let empty = Gate::new(&info(&[]), &[REWIND.into()]).unwrap();
    let decided = (0..GATES).filter(|_| {
        let mut gate = empty.clone();
        while gate.needs_rounds() && gate.rounds() < 40 {
            gate.rounds.push(Default::default());
            gate.figures[0].rounds.push(Some(RoundFigure {
                values: [noisy(1.0), noisy(1.1)],
                trimmed: None,
                went_unanswered: false,
            }));
        }
        gate.verdict() != GateVerdict::Inconclusive
    });
    let share = decided.count() as f64 / GATES as f64;
    assert!((0.02..0.055).contains(&share), "{share}");
}

#[test]
fn an_interrupted_sample_is_taken_out_of_a_bucketed_mean() {
    // 1,000 samples lie in a bucket that is far wider than the change. A few took 3 ms.
    let gate = play(REWIND, 20, |round, side, index, second| {
        let stalls = (round + side + index as usize % 2) as u64 % 2 * (round as u64 % 3);
        let ranges = [(0, 50_000, 1000), (2_000_000, 4_000_000, stalls)];
        let ranges = ranges.map(|(low, high, count)| (SampleRange::new(low, Some(high)), count));
        let total_ns = [20_000_000, 24_000_000][side] + stalls * 3_000_000;
        let samples = Samples::from_ranges(ranges.into(), total_ns);
        second.with(|interval| {
            (interval.server.get_or_insert_default().metrics).insert("rewind".into(), samples);
        })
    });
    assert_eq!(outcome(&gate), (GateVerdict::Failed, 4));
    let [low, high] = gate.figures[0].estimate(4).interval.unwrap();
    assert!(low > 0.19 && high < 0.21, "{low} {high}");
}

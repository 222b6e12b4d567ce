use lagswarm_base::time::Time;
use lagswarm_metrics::{DrawnBox, ShotSample};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{capacity_page, run_page};
use crate::testing::{DETAILS, SERVER, Second, assert_has, info, judge, second, seeded};
use crate::{RunComparison, RunInfo};

const MARKUP: &str = "<img/src=x>\"'";

fn shot(denied: Option<&str>, name: &str, place: f32) -> ShotSample {
    let pose = vec![DrawnBox::new(
        [place, 1.0, 0.0],
        [0.0, 0.0, 0.0, 1.0],
        [0.2; 3],
    )];
    let mut shot = ShotSample::default();
    (shot.profile, shot.weapon, shot.box_seen) = (name.into(), name.into(), name.into());
    (shot.denied, shot.box_judged) = (denied.map(String::from), Some(name.into()));
    (shot.seen, shot.rewound) = (pose.clone(), pose);
    shot
}

fn busy(index: u64, millis: f64) -> Second {
    let of_bots =
        ["rtt", "input_latency", "link_delay", "generator_lag"].map(|metric| ("lan", metric));
    let of_server =
        ["tick", "tick.rewind", "rewind", "rewind.rifle"].map(|metric| (SERVER, metric));
    let metrics = of_bots.into_iter().chain(of_server);
    let second = metrics.fold(second(index), |second, (who, metric)| {
        second.sample(who, metric, millis, 100)
    });
    second.count("lan", "bytes_sent", 1000)
}

#[test]
fn names_stay_text_on_every_page() {
    let info = RunInfo {
        name: MARKUP.into(),
        stages: vec![MARKUP.into(); 2],
        scenario: MARKUP.into(),
        ..info(&[])
    };
    let seconds = (0..2).map(|index| {
        busy(index, 1.0)
            .sample(MARKUP, MARKUP, 1.0, 1)
            .sample(SERVER, &format!("rewind.{MARKUP}"), 1.0, 1)
            .count(MARKUP, "shots_seen_hit", 1)
            .count(MARKUP, &format!("shots_denied.{MARKUP}"), 1)
            .count(MARKUP, &format!("local_failures.{MARKUP}"), 1)
            .with(|i| (i.stage, i.shots) = (index as usize, vec![shot(Some(MARKUP), MARKUP, 0.0)]))
    });
    let report = judge(info, seconds);
    let comparison =
        RunComparison::new(judge(self::info(&[]), [busy(0, 1.0)]), report.clone(), &[]).unwrap();
    for page in [
        run_page(&report),
        comparison.page(),
        capacity_page(MARKUP, MARKUP, &[(1, &report)]),
    ] {
        assert_has(&page, "&lt;img/src=x&gt;");
        assert!(!page.contains("<img"));
    }
}

#[test]
fn denied_shots_come_first_and_mismatches_before_them_all() {
    let shots = [None, Some("stale"), Some("stale"), Some("mismatch")]
        .map(|denied| shot(denied, "rifle", 0.0));
    let page = run_page(&judge(
        info(&[]),
        [second(0).with(|i| i.shots = shots.into())],
    ));
    let places =
        ["denied: mismatch", "denied: stale", ">confirmed<"].map(|text| page.find(text).unwrap());
    assert!(places.is_sorted());
}

#[test]
fn a_late_mismatch_is_drawn_though_other_shots_came_first() {
    let stale = (0..100).map(|weapon| shot(Some("stale"), &weapon.to_string(), 0.0));
    let shots = stale.chain([shot(Some("mismatch"), "rifle", 0.0)]);
    let report = judge(info(&[]), [second(0).with(|i| i.shots = shots.collect())]);
    assert_has(&run_page(&report), "denied: mismatch");
}

#[test]
fn a_long_run_makes_a_page_no_larger_and_keeps_its_one_bad_second() {
    let run = |seconds| {
        judge(
            info(&[]),
            (0..seconds).map(|index| busy(index, if index == 77 { 900.0 } else { 1.0 })),
        )
    };
    let (short, long) = (run(400), run(2 * 3600));
    assert!(run_page(&long).len() < run_page(&short).len() * 11 / 10);
    let worst = long
        .time_series
        .points
        .iter()
        .filter_map(|point| long.time_series.metric(point, "tick"));
    assert_eq!(worst.filter(|tick| tick.p99_ns > 899e6).count(), 1);
}

#[test]
fn without_telemetry_the_page_says_so() {
    let page = run_page(&judge(info(&[]), [second(0).sample("lan", "rtt", 1.0, 1)]));
    assert_has(&page, "Tick and rewind times are unavailable");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn any_figures_can_be_drawn(
        seconds in vec((prop_oneof![Just(0.0), 0.0..1e-5, 0.0..1e9], any::<u64>(), 0..64_u32, any::<f32>()), 0..4),
    ) {
        let seconds = seconds.into_iter().zip(0..).map(|((millis, large, shift, place), index)| {
            busy(index, millis)
                .sample(SERVER, "tick", millis, large >> shift)
                .count("lan", "bytes_received", large >> shift)
                .with(|i| (i.end, i.shots) = (Time::from_micros(large >> shift), vec![shot(None, "rifle", place)]))
        });
        let report = judge(info(&[]), seconds);
        let page = run_page(&report) + &report.terminal(DETAILS);
        prop_assert!(!page.contains("NaN") && !page.contains("could not be drawn"));
    }
}

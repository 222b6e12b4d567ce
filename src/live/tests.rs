use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::{Interval, MetricsRecorder};
use lagswarm_report::{ProfileInfo, RunInfo};
use ratatui::layout::Size;

use super::live_stats::LiveStats;
use super::{panel, terminal};

const PROFILE: &str = "遠い\x1b[2J";

fn stats(with_telemetry: bool) -> LiveStats {
    let mut stats = LiveStats::new(&RunInfo {
        bots: 10,
        planned: Duration::from_secs(4),
        profiles: vec![ProfileInfo {
            name: PROFILE.into(),
            description: String::new(),
        }],
        metrics: vec!["generator_lag".into(), "rtt".into()],
        ..RunInfo::default()
    });
    let mut recorder = MetricsRecorder::default();
    recorder.record("rtt", Duration::from_millis(120));
    recorder.record("generator_lag", Duration::from_millis(30));
    recorder.count("inputs_sent", 150);
    recorder.count("shots_seen_hit", 4);
    recorder.count("shots_confirmed", 3);
    let profiles = [(PROFILE.into(), recorder.take())].into();
    recorder.record("tick", Duration::from_millis(4));
    stats.update(&Interval {
        end: Time::from_micros(500_000),
        bots: 9,
        profiles,
        server: with_telemetry.then(|| recorder.take()),
        tick_budget_ns: with_telemetry.then_some(16_666_667),
        ..Interval::default()
    });
    stats
}

fn panel_text(stats: &LiveStats, room: Size, colour: bool) -> String {
    let buffer = panel::draw(stats, room);
    let rows = buffer.content.chunks(buffer.area.width.max(1).into());
    rows.map(|row| terminal::row_text(row, colour).0).collect()
}

#[test]
fn the_panel_shows_each_figure_and_no_escape_without_colour() {
    let text = panel_text(&stats(true), Size::new(99, 30), false);
    for expected in [
        "0.5 s of 4 s",
        "9 of 10",
        "300 inputs/s",
        "p99 4.00 ms of 16.7 ms",
        "OVERLOADED",
        "遠い",
        "120 ms",
        "75.0%",
    ] {
        assert!(text.contains(expected), "no {expected} in\n{text}");
    }
    assert!(!text.contains('\x1b'));
}

#[test]
fn without_telemetry_the_tick_is_unavailable() {
    assert!(panel_text(&stats(false), Size::new(80, 30), false).contains("unavailable"));
    assert!(!stats(false).line().contains("tick"));
}

#[test]
fn the_panel_keeps_within_any_terminal() {
    for (width, height) in [(0, 0), (1, 1), (5, 40), (30, 4), (500, 200)] {
        let text = panel_text(&stats(true), Size::new(width, height), false);
        assert!(text.lines().count() <= height.into());
        assert!(
            text.lines()
                .all(|line| line.chars().count() <= width.into())
        );
    }
}

#[test]
fn the_plain_line_tells_the_same() {
    assert_eq!(
        stats(true).line(),
        "[0.5 s of 4 s] measuring: 9 bots, 300 inputs/s, rtt p50 120 ms p99 120 ms, \
         tick p99 4.00 ms, hit agreement 75.0%, swarm lag p99 30.0 ms"
    );
}

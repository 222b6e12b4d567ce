//! The same game over datagrams.

use std::time::Duration;

use lagswarm_bots::driver::Transport;
use lagswarm_bots::engine::{Churn, Storm};
use lagswarm_shared::rules::Weapon;
use lagswarm_shooter::Behaviour;
use strum::VariantArray;

use crate::run::{Results, Run, median_ms};

const ROUGH: &str = "rtt=90ms,jitter=20ms,loss=10%,reorder=3%,duplicate=2%";

fn over_udp(run: &mut Run) {
    run.plan.transport = Transport::Udp;
}

fn assert_agreement(results: &Results) {
    for weapon in Weapon::VARIANTS {
        assert_eq!(
            results.mismatch_percent(&format!("weapon.{}.", weapon.as_ref())),
            0.0
        );
    }
    for never in ["shots_lost", "shots_unseen_hit", "inputs_unanswered"] {
        assert_eq!(results.count(never), 0, "{never}");
    }
    assert_eq!(
        results.count("inputs_sent"),
        results.count("inputs_scheduled")
    );
    assert_eq!(results.sum("local_failures."), 0);
}

#[test]
fn every_shot_agrees_through_loss_and_the_link_does_what_its_profile_says() {
    let results = Run::new(64, 40, &[ROUGH]).with(over_udp).play();
    assert_agreement(&results);
    let given = results.count("messages_sent") + results.count("messages_received");
    let passed = given - results.count("link_dropped");
    let is_near = |counter, whole: u64, percent: f64| {
        (100.0 * results.count(counter) as f64 / whole as f64 / percent - 1.0).abs() < 0.06
    };
    assert!(is_near("link_dropped", given, 10.0));
    assert!(is_near("link_reordered", passed, 3.0) && is_near("link_duplicated", passed, 2.0));
    // A snapshot that is overtaken is lost too.
    assert!(is_near(
        "snapshots_lost",
        results.count("snapshots_expected"),
        12.4
    ));
    let accounted = results.count("snapshots_received") + results.count("snapshots_lost");
    assert!(accounted.abs_diff(results.count("snapshots_expected")) <= 3 * 64);
    let replayed = results.count("datagrams_discarded.replayed")
        + results
            .server
            .counter("server_datagrams_discarded.replayed");
    assert!(is_near("link_duplicated", replayed, 100.0));
    assert_eq!(results.count("link_retransmissions"), 0);
}

#[test]
fn every_shot_agrees_on_a_link_that_cuts_out() {
    assert_agreement(&Run::new(64, 60, &["bad"]).with(over_udp).play());
}

#[test]
fn long_gaps_and_heavy_loss_never_look_like_cheating() {
    let profiles = [
        "rtt=40ms,outage=5s,outage_every=12s",
        "rtt=40ms,down.outage=1s,down.outage_every=3s",
        "rtt=40ms,up.outage=3s,up.outage_every=8s",
        "rtt=40ms,loss=50%",
        "rtt=40ms,loss=10%,burst=20",
        "rtt=40ms,reorder=50%,duplicate=100%",
        "rtt=40ms,up.bandwidth=48kbit,down.bandwidth=80kbit",
        "rtt=2s",
    ];
    let results = Run::new(64, 40, &profiles).with(over_udp).play();
    assert_eq!(results.mismatch_percent(""), 0.0);
    assert_eq!(
        (results.count("bots_joined"), results.count("shots_lost")),
        (64, 0)
    );
}

#[test]
fn no_preset_lets_a_rule_breaker_through() {
    let results = Run::on_every_preset(10).with(over_udp).with(|run| {
        run.shooters.behaviours = vec![(Behaviour::Strafer, 2), (Behaviour::RuleBreaker, 1)];
    });
    let results = results.play();
    assert!(results.count("rule_breaks_sent") > 100);
    assert_eq!(results.mismatch_percent(""), 0.0);
}

#[test]
fn loss_costs_udp_a_packet_and_tcp_a_stall() {
    let tail_ms = |run: Run| {
        let results = run.play();
        let latency = &results.bots.metrics["input_latency"];
        latency.quantile(0.99).unwrap() as f64 / 1e6 - median_ms(&results.bots, "input_latency")
    };
    let lossy = || Run::new(16, 30, &["rtt=80ms,loss=3%"]);
    let (udp, tcp) = (tail_ms(lossy().with(over_udp)), tail_ms(lossy()));
    assert!(udp < 100.0 && tcp > 2.0 * udp, "{udp} and {tcp}");
}

#[test]
fn snapshots_of_several_datagrams_keep_the_agreement() {
    let run = Run::new(150, 6, &["rtt=60ms,loss=3%,reorder=3%"])
        .with(over_udp)
        .with(|run| {
            (
                run.server.rules.match_size,
                run.server.rules.snapshot_players,
            ) = (150, 149);
        });
    let results = run.play();
    assert_eq!(results.mismatch_percent(""), 0.0);
    assert!(results.count("messages_received") > 2 * results.count("snapshots_received"));
}

#[test]
fn a_goodbye_frees_a_place_at_once_and_a_storm_s_ghosts_time_out() {
    let dropped_as_idle = |change: fn(&mut Run)| {
        let results = Run::new(16, 20, &["cable"])
            .with(over_udp)
            .with(change)
            .play();
        assert!(results.count("rejoins") >= 16);
        assert_eq!(results.sum("datagrams_discarded."), 0);
        results.server.counter("server_disconnects.idle")
    };
    let churn = |run: &mut Run| {
        let (session, pause) = (Duration::from_secs(3), Duration::from_millis(100));
        run.plan.churn = Some(Churn { session, pause });
    };
    let storm = |run: &mut Run| {
        let (at, over) = (Duration::from_secs(2), Duration::ZERO);
        run.plan.storms = vec![Storm {
            at,
            share: 1.0,
            over,
        }];
    };
    assert_eq!((dropped_as_idle(churn), dropped_as_idle(storm)), (0, 16));
}

#[test]
fn an_outage_that_outlasts_the_server_s_patience_is_the_link_s_fault() {
    let results = Run::new(4, 60, &["rtt=40ms,outage=15s,outage_every=30s"])
        .with(over_udp)
        .play();
    assert!(results.count("local_failures.link_outage") >= 4);
    assert_eq!(results.sum("disconnects."), 0);
}

#[test]
fn so_is_a_run_of_losses_that_long() {
    let results = Run::new(30, 40, &["rtt=50ms,loss=10%,burst=200"])
        .with(over_udp)
        .play();
    assert!(results.count("local_failures.link_outage") > 0);
    assert_eq!(results.sum("disconnects."), 0);
}

#[test]
fn repeats_do_not_keep_a_narrow_uplink_full_after_an_outage() {
    let narrow = "rtt=80ms,up.bandwidth=64kbit,outage=2s,outage_every=20s";
    let results = Run::new(16, 40, &[narrow]).with(over_udp).play();
    let usual_ms = results.bots.metrics["rtt"].quantile(0.7).unwrap() as f64 / 1e6;
    assert!(usual_ms < 150.0, "{usual_ms}");
}

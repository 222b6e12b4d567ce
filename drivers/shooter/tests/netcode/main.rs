//! Whole swarms against the reference server, on virtual time.

mod run;
mod udp;

use std::time::Duration;

use lagswarm_bots::driver::Transport;
use lagswarm_bots::engine::{Churn, Storm};
use lagswarm_shared::rules::Weapon;
use lagswarm_shared::settings::{RewindMode, Settings, TooOldPolicy};
use lagswarm_shooter::Behaviour;
use strum::VariantArray;

use run::{Results, Run, median_ms};

const FAR: &str = "rtt=140ms,jitter=15ms";

#[test]
fn only_the_view_method_agrees_with_the_screen() {
    let play = |mode| {
        Run::new(64, 30, &[FAR])
            .with(|run| run.server.rewind = mode)
            .play()
    };
    let [view, half_rtt, off] = [RewindMode::View, RewindMode::HalfRtt, RewindMode::Off].map(play);
    for weapon in Weapon::VARIANTS {
        let prefix = format!("weapon.{}.", weapon.as_ref());
        assert_eq!(view.mismatch_percent(&prefix), 0.0);
        for kind in ["victim", "box"] {
            assert!(half_rtt.count(&format!("{prefix}shots_mismatched.{kind}")) > 0);
        }
        assert!(half_rtt.mismatch_percent(&prefix) > 20.0);
    }
    assert!(half_rtt.count("shots_tied") * 100 < half_rtt.count("shots_denied.mismatch"));
    assert!(off.mismatch_percent("") > half_rtt.mismatch_percent(""));
    assert!(
        view.count("shots_fired") > 2 * 64 * 30,
        "{:#?}",
        view.bots.counters
    );
    for exercised in [
        "corrections",
        "hits_behind_cover",
        "shots_denied.stale",
        "shots_no_claim",
    ] {
        assert!(view.count(exercised) > 0, "{exercised}");
    }
    assert!(median_ms(&view.bots, "clock_error") < 8.0);
}

#[test]
fn short_and_long_interpolation_both_hit_a_fast_strafer() {
    let depth_ms = |millis| {
        let results = Run::new(16, 15, &["rtt=60ms"]).with(|run| {
            run.shooters.interpolation = Duration::from_millis(millis);
            run.shooters.behaviours = vec![(Behaviour::Strafer, 1)];
            run.shooters.weapons = vec![(Weapon::Rifle, 1)];
            run.server.rules.walk_speed = 10.0;
            run.server.rules.sprint_speed = 12.0;
        });
        let results = results.play();
        assert_eq!(results.mismatch_percent(""), 0.0);
        median_ms(&results.server, "rewind_depth")
    };
    // The round trip, the delay, and up to a tick's wait; a short delay also waits for snapshots.
    assert!((160.0..177.0).contains(&depth_ms(100)));
    assert!((90.0..120.0).contains(&depth_ms(30)));
}

#[test]
fn the_view_is_frozen_for_what_the_delay_lacks_of_each_gap() {
    let frozen_percent = |profile, millis| {
        let run = Run::new(4, 40, &[profile]).with(|run| {
            run.plan.transport = Transport::Udp;
            run.shooters.interpolation = Duration::from_millis(millis);
        });
        let results = run.play();
        100.0 * results.count("view_frozen_us") as f64 / results.count("view_us") as f64
    };
    // Snapshots are 50 ms apart. An outage of 500 ms loses ten, which makes a gap of 550 ms.
    let outages = "rtt=40ms,outage=500ms,outage_every=4s";
    for (profile, millis, expected) in [
        ("rtt=40ms", 0, 100.0),
        ("rtt=40ms", 30, 40.0),
        ("rtt=40ms", 60, 0.0),
        (outages, 150, 10.0),
    ] {
        let found = frozen_percent(profile, millis);
        assert!(
            (found - expected).abs() < 0.5,
            "{profile}, {millis} ms: {found}"
        );
    }
}

#[test]
fn bots_that_run_for_cover_are_hit_there_more_the_deeper_the_rewind() {
    let percent = |behaviour, millis| {
        let run = Run::new(32, 30, &["rtt=60ms"]).with(|run| {
            run.shooters.behaviours = vec![(behaviour, 1)];
            run.shooters.interpolation = Duration::from_millis(millis);
        });
        let results = run.play();
        let confirmed = results.count("shots_confirmed");
        assert_eq!(results.count("hits_cover_checked"), confirmed);
        100.0 * results.count("hits_behind_cover") as f64 / confirmed as f64
    };
    let [shallow, deep] = [50, 250].map(|millis| percent(Behaviour::Cover, millis));
    let strafing = percent(Behaviour::Strafer, 250);
    assert!(
        deep > 2.0 * shallow.max(strafing),
        "{shallow}, {deep}, {strafing}"
    );
}

#[test]
fn uneven_rates_and_large_matches_keep_the_agreement() {
    for (tick_rate, snapshot_rate, input_rate, bots) in [
        (128, 30, 50, 32),
        (20, 20, 30, 32),
        (60, 7, 5, 48),
        (60, 20, 30, 150),
    ] {
        let run = Run::new(bots, 8, &[FAR]).with(|run| {
            (run.server.rules.tick_rate, run.server.rules.snapshot_rate) =
                (tick_rate, snapshot_rate);
            (run.server.rules.match_size, run.shooters.input_rate) = (bots, input_rate);
        });
        assert!(
            run.play().mismatch_percent("") <= 0.2,
            "{tick_rate} Hz, {bots} bots"
        );
    }
}

#[test]
fn no_honest_bot_is_taken_for_a_rule_breaker_on_any_network() {
    for server in [Settings::default(), Settings::classic()] {
        let results = Run::on_every_preset(40).with(|run| {
            run.server = server;
            run.server.rules.play_ms = 12_000;
            run.server.host_player = true;
            run.shooters
                .behaviours
                .extend([(Behaviour::WorstCase, 2), (Behaviour::Idle, 1)]);
        });
        let results = results.play();
        assert!(results.count("shots_answered") > 1000);
        assert!(results.count("shots_denied.high_ping") > 0);
    }
}

#[test]
fn rule_breakers_do_no_damage_by_any_method() {
    for server in [
        Settings::default(),
        Settings::classic(),
        Settings {
            rewind: RewindMode::Off,
            ..Settings::default()
        },
    ] {
        let results = Run::on_every_preset(14).with(|run| {
            run.server = server;
            run.shooters.behaviours = vec![(Behaviour::RuleBreaker, 1)];
        });
        let results = results.play();
        assert_eq!(results.server.counter("shots_judged"), 0);
        assert_eq!(
            results.sum("rule_breaks_refused."),
            results.count("shots_answered")
        );
        for cause in ["backdated", "repeated", "too_fast", "wrong_origin"] {
            assert!(
                results.count(&format!("rule_breaks_refused.{cause}")) > 100,
                "{cause}"
            );
        }
    }
}

#[test]
fn the_worst_case_reaches_nearly_to_the_limit_with_shotguns() {
    let run = Run::new(32, 10, &["rtt=50ms"])
        .with(|run| run.shooters.behaviours = vec![(Behaviour::WorstCase, 1)]);
    let results = run.play();
    assert!((430.0..500.0).contains(&median_ms(&results.server, "rewind_depth")));
    assert_eq!(
        results.count("shots_fired"),
        results.count("weapon.shotgun.shots_fired")
    );
    assert_eq!(results.count("shots_denied.too_old"), 0);
}

#[test]
fn shots_past_the_limit_are_rejected_or_clamped_by_setting() {
    let play = |too_old| {
        let run = Run::new(16, 8, &[FAR]);
        run.with(|run| (run.server.max_rewind_ms, run.server.too_old) = (150, too_old))
            .play()
    };
    let (rejected, clamped) = (play(TooOldPolicy::Reject), play(TooOldPolicy::Clamp));
    assert_eq!(rejected.count("shots_confirmed"), 0);
    assert_eq!(
        clamped.server.counter("shots_clamped"),
        clamped.server.counter("shots_judged")
    );
    for results in [rejected, clamped] {
        assert!(results.count("shots_denied.too_old") > 50);
        assert_eq!(results.count("shots_denied.mismatch"), 0);
    }
}

#[test]
fn bots_that_come_back_are_in_sync_at_once_and_lose_no_shot_uncounted() {
    let run = Run::new(32, 20, &[FAR]).with(|run| {
        run.plan.churn = Some(Churn {
            session: Duration::from_secs(4),
            pause: Duration::from_millis(200),
        });
        run.plan.storms = vec![Storm {
            at: Duration::from_secs(10),
            share: 1.0,
            over: Duration::ZERO,
        }];
    });
    let results = run.play();
    assert!(
        results.count("rejoins") > 80 && results.count("shots_lost") > 0,
        "{:#?}",
        results.bots.counters
    );
    assert!(results.mismatch_percent("") <= 0.2);
    assert!(results.bots.metrics["clock_error"].quantile(1.0).unwrap() < 40_000_000);
}

#[test]
fn a_seed_decides_all_that_the_bots_measure() {
    let play = |seed, workers| {
        let run =
            Run::on_every_preset(5).with(|run| (run.plan.seed, run.plan.workers) = (seed, workers));
        run.play().bots
    };
    let first = play(7, 1);
    assert!(first == play(7, 2));
    assert!(first.counters != play(8, 1).counters);
}

#[test]
fn honest_shots_on_every_preset_give_no_mismatch() {
    let results = Run::on_every_preset(200).play();
    assert!(results.count("shots_fired") > 30_000);
    assert_eq!(results.mismatch_percent(""), 0.0);
    assert_eq!(results.sum("unanswered."), 0);
}

/// Four campers who cannot die hold the trigger of a 70 ms weapon for 20 s.
fn autofire(weapon: Weapon, tick_rate: u32, input_rate: u32, magazine: u32) -> Results {
    let run = Run::new(4, 22, &["lan"]).with(|run| {
        run.plan.ramp = Duration::ZERO;
        run.shooters.behaviours = vec![(Behaviour::Camper, 1)];
        (run.shooters.weapons, run.shooters.input_rate) = (vec![(weapon, 1)], input_rate);
        let rules = &mut run.server.rules;
        (rules.tick_rate, rules.health) = (tick_rate, 1_000_000);
        let weapon = &mut rules.weapons[weapon as usize];
        (weapon.cooldown_ms, weapon.reload_ms, weapon.push) = (70, 250, 0.0);
        (weapon.magazine, weapon.reserve) = (magazine, 10_000);
    });
    run.play()
}

#[test]
fn a_held_trigger_fires_at_the_weapons_rate_whatever_the_input_rate() {
    // The protocol rounds each timer up to whole ticks. Projectiles get the higher input rates,
    // since a claim waits for the next input, and at 7 Hz some would come too late.
    for (tick_rate, cooldown, reload) in [(100, 7, 25), (60, 5, 15), (128, 9, 32)] {
        for (&weapon, input_rate) in Weapon::VARIANTS.iter().cycle().zip([5, 7, 30, 11, 60, 17]) {
            for (magazine, ticks) in [(10_000, 5 * cooldown), (5, 4 * cooldown + reload)] {
                let results = autofire(weapon, tick_rate, input_rate, magazine);
                let case = format!("{weapon:?} of {magazine} at {input_rate} of {tick_rate} Hz");
                let expected = u64::from(4 * 20 * tick_rate * 5 / ticks);
                let fired = results.count("shots_fired");
                assert!(fired.abs_diff(expected) <= expected / 50, "{case}: {fired}");
                assert_eq!(results.server.total("shots_refused"), 0, "{case}");
                if input_rate >= 17 && !matches!(weapon, Weapon::Launcher | Weapon::Scatter) {
                    let inputs = results.count("inputs_sent");
                    assert!(
                        inputs.abs_diff(u64::from(4 * 22 * input_rate)) <= 8,
                        "{case}"
                    );
                }
            }
        }
    }
}

#[test]
fn snapshots_come_as_promised_on_any_network() {
    let results = Run::on_every_preset(10).with(|run| run.server.rules.snapshot_rate = 12);
    let results = results.play();
    let [expected, received] =
        ["expected", "received"].map(|it| results.count(&format!("snapshots_{it}")));
    assert!(
        (66 * 12 * 10..66 * 12 * 11).contains(&expected),
        "{expected}"
    );
    assert!(
        expected.abs_diff(received) <= 66,
        "{received} of {expected}"
    );
}

#[test]
fn a_link_that_holds_answers_is_not_the_servers_silence() {
    for link in [
        "rtt=40ms,outage=6s,outage_every=8s",
        "rtt=40ms,up.bandwidth=12kbit",
        "rtt=40ms,down.bandwidth=32kbit",
    ] {
        let results = Run::new(16, 12, &[link]).play();
        assert!(
            results.bots.metrics["input_latency"].max() > Some(3e9),
            "{link}"
        );
        assert_eq!(results.count("bots_ignored"), 0, "{link}");
        // An outage is within the link's allowance. A queue that only grows is not.
        assert_eq!(
            results.sum("unanswered.") == 0,
            link.contains("outage"),
            "{link}"
        );
    }
}

//! The server's checks.

use std::time::Duration;

use lagswarm_metrics::DisconnectReason;
use lagswarm_shared::pose::{CHEST, HEAD};
use lagswarm_shared::protocol::Refusal;
use lagswarm_shared::settings::TooOldPolicy;

use super::*;

type Tamper = fn(&mut TestMatch, &mut Input);

#[test]
fn each_false_or_late_shot_is_refused_for_its_own_reason() {
    let cases: [(Refusal, Tamper); 14] = [
        (Refusal::WrongOrigin, |_, input| {
            shot_of(input).origin[2] += 0.3
        }),
        (Refusal::Displaced, |test, input| {
            test.player(SHOOTER).pushed_tick = Some(test.game.tick + 1);
            shot_of(input).origin[2] += 3.0;
        }),
        (Refusal::Backdated, |_, input| {
            shot_of(input).screen = ScreenTime::new(42, 42, 0)
        }),
        (Refusal::Backdated, |test, input| {
            shot_of(input).fired_at = test.now - Duration::from_millis(260)
        }),
        (Refusal::Future, |_, input| {
            shot_of(input).screen = ScreenTime::new(u64::MAX, 0, 9)
        }),
        (Refusal::Impossible, |_, input| {
            shot_of(input).screen = ScreenTime::new(3, 63, 60_000)
        }),
        (Refusal::Repeated, |_, input| input.actions[0].number = 0),
        (Refusal::TooFast, |test, _| {
            test.player(SHOOTER).weapon_state.cooldown = 2
        }),
        (Refusal::NoAmmo, |test, _| {
            test.player(SHOOTER).weapon_state.magazine = 0
        }),
        (Refusal::WrongWeapon, |test, _| {
            test.player(SHOOTER).weapon_state.weapon = Weapon::Shotgun
        }),
        (Refusal::ShooterDead, |test, _| {
            test.player(SHOOTER).health = 0
        }),
        (Refusal::Late, |test, _| test.wait(20)),
        (Refusal::TooOld, |test, _| test.wait(31)),
        (Refusal::NotInProgress, |test, _| {
            test.game.state.since = Time::ZERO
        }),
    ];
    for (refusal, tamper) in cases {
        let mut test = TestMatch::duel(Weapon::Rifle, |settings| {
            (settings.slack_ms, settings.rules.post_match_ms) = (200, 86_400_000)
        });
        test.hold(SHOOTER, STAND, 6);
        let mut shot = test.aim(test.seen(HEAD));
        tamper(&mut test, &mut shot);
        assert_eq!(test.deliver(shot), [ShotOutcome::Refused(refusal)]);
        assert_eq!(test.player(VICTIM).health, 100);
    }
}

#[test]
fn the_reach_limit_is_not_blamed_when_nothing_is_rewound() {
    let mut test = TestMatch::duel(Weapon::Rifle, |settings| {
        (settings.slack_ms, settings.rewind) = (200, lagswarm_shared::settings::RewindMode::Off)
    });
    test.hold(SHOOTER, STAND, 6);
    let shot = test.aim(test.seen(HEAD));
    test.wait(31);
    assert_eq!(test.deliver(shot), [ShotOutcome::Refused(Refusal::Late)]);
}

#[test]
fn a_claim_cannot_count_a_pellet_twice_or_invent_one() {
    for impacts in [&[(0, 4), (0, 4)][..], &[(6, 4)], &[(0, 0)], &[(0, 25)], &[]] {
        let mut test = TestMatch::duel(Weapon::Scatter, |_| {});
        let shot = test.aim(test.seen(CHEST));
        test.send(SHOOTER, shot);
        test.wait(27);
        let input = test.claim(SHOOTER, impacts);
        assert_eq!(
            test.deliver(input),
            [ShotOutcome::Refused(Refusal::Impossible)]
        );
    }
}

#[test]
fn fire_held_through_a_reload_spends_one_round_a_shot_refused_or_not() {
    let mut test = TestMatch::duel(Weapon::Rifle, |settings| settings.rules.health = 10_000);
    let rules = test.game.settings.rules.clone();
    let mut predicted = test.player(SHOOTER).weapon_state;
    for _ in 0..450 {
        predicted.step(&rules);
        let input = if predicted.magazine == 0 && predicted.reload(&rules) {
            test.input(SHOOTER, STAND, [ActionKind::Reload])
        } else {
            // The trigger is pulled on every tick, and every third round is sent from nowhere.
            let mut shot = test.aim(test.seen(HEAD));
            if predicted.fire(&rules).is_ok_and(|round| round % 3 == 0) {
                shot_of(&mut shot).origin[0] += 9.0;
            }
            shot
        };
        test.send(SHOOTER, input);
        test.wait(1);
        assert_eq!(test.player(SHOOTER).weapon_state, predicted);
    }
    let own = test.clients.0[SHOOTER].own.clone().unwrap();
    assert_eq!((own.weapon_state, own.action), (predicted, 450));
    assert_eq!(
        (predicted.spent, predicted.magazine + predicted.reserve),
        (46, 330 - 46)
    );
    assert_eq!(test.player(VICTIM).health, 10_000 - (46 - 15) * 16);
}

#[test]
fn inputs_out_of_order_or_faster_than_time_end_the_connection() {
    let cases: [(DisconnectReason, Tamper); 3] = [
        (DisconnectReason::Malformed, |_, input| input.sequence += 1),
        (DisconnectReason::Malformed, |_, input| {
            input.snapshot = Some(999)
        }),
        (DisconnectReason::Flood, |test, input| {
            input.commands.extend([STAND; 31]);
            for _ in 0..2 {
                test.send(SHOOTER, input.clone());
                input.sequence += 1;
            }
        }),
    ];
    for (reason, tamper) in cases {
        let mut test = TestMatch::duel(Weapon::Rifle, |_| {});
        let mut input = test.input(SHOOTER, STAND, []);
        tamper(&mut test, &mut input);
        assert_eq!(test.game.handle_input(test.now, 0, input), Err(reason));
    }
}

#[test]
fn inputs_without_commands_are_no_flood_until_they_fill_the_queue() {
    let mut test = TestMatch::duel(Weapon::Rifle, |_| {});
    let send_empty = |test: &mut TestMatch| {
        let mut input = test.input(SHOOTER, STAND, []);
        input.commands.clear();
        test.game.handle_input(test.now, 0, input)
    };
    // Counted as one command each, these would run at four times the tick rate.
    for _ in 0..120 {
        for _ in 0..3 {
            assert_eq!(send_empty(&mut test), Ok(()));
        }
        test.hold(SHOOTER, STAND, 1);
    }
    for _ in 0..4096 {
        assert_eq!(send_empty(&mut test), Ok(()));
    }
    assert_eq!(send_empty(&mut test), Err(DisconnectReason::Flood));
}

#[test]
fn a_slow_connection_is_told_that_rewind_is_off_and_is_judged_in_the_present() {
    let mut test = TestMatch::duel(Weapon::Rifle, |_| {});
    for _ in 0..6 {
        let input = test.input(SHOOTER, STAND, []);
        test.wait(21);
        test.send(SHOOTER, input);
    }
    assert_eq!(test.clients.0[SHOOTER].notices, [Notice::Rewind(false)]);
    let shot = test.aim(test.seen(HEAD));
    test.hold(VICTIM, STRAFE, 21);
    assert_eq!(
        test.trace(shot),
        TracedShot {
            high_ping: true,
            ..TracedShot::default()
        }
    );
}

#[test]
fn repeating_an_old_acknowledgement_buys_no_reach() {
    for too_old in [TooOldPolicy::Reject, TooOldPolicy::Clamp] {
        let mut test = TestMatch::duel(Weapon::Rifle, |settings| {
            (settings.slack_ms, settings.max_rewind_ms, settings.too_old) = (200, 4000, too_old);
        });
        test.hold(SHOOTER, STAND, 6);
        let mut shot = test.aim(test.seen(HEAD));
        shot.snapshot = Some(63);
        shot_of(&mut shot).screen = ScreenTime::new(63, 63, 0);
        test.hold(VICTIM, STRAFE, 180);
        shot_of(&mut shot).fired_at = test.now;
        let expected = match too_old {
            TooOldPolicy::Reject => ShotOutcome::Refused(Refusal::Late),
            TooOldPolicy::Clamp => ShotOutcome::Traced(TracedShot {
                clamped: true,
                ..TracedShot::default()
            }),
        };
        assert_eq!(test.deliver(shot), [expected]);
    }
}

#[test]
fn commands_saved_up_cannot_empty_a_magazine_in_one_tick() {
    let mut test = TestMatch::duel(Weapon::Rifle, |settings| {
        (settings.slack_ms, settings.rules.health) = (200, 1000)
    });
    test.wait(300);
    for _ in 0..30 {
        let mut shot = test.aim(test.seen(HEAD));
        shot.commands.extend([shot.commands[0]; 7]);
        test.send(SHOOTER, shot);
    }
    test.wait(1);
    assert_eq!(test.player(SHOOTER).weapon_state.magazine, 0);
    assert_eq!(test.player(VICTIM).health, 1000 - 2 * 16);
}

#[test]
fn naming_a_late_step_does_not_revive_an_old_impact() {
    let mut test = TestMatch::duel(Weapon::Launcher, |_| {});
    let shot = test.aim(test.seen(CHEST));
    test.send(SHOOTER, shot);
    test.wait(183);
    let input = test.claim(SHOOTER, &[(0, 180)]);
    assert_eq!(test.deliver(input), [ShotOutcome::Refused(Refusal::Late)]);
}

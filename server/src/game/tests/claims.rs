//! The server's checks.

use std::time::Duration;

use lagswarm_metrics::DisconnectReason;
use lagswarm_shared::pose::{CHEST, HEAD};
use lagswarm_shared::protocol::{Claim, Impact, Refusal};
use lagswarm_shared::settings::TooOldPolicy;

use super::*;

type Tamper = fn(&mut Table, &mut Input);

#[test]
fn each_false_or_late_shot_is_refused_for_its_own_reason() {
    let cases: [(Refusal, Tamper); 14] = [
        (Refusal::WrongOrigin, |_, input| {
            shot_of(input).origin[2] += 0.3
        }),
        (Refusal::Displaced, |table, input| {
            table.player(SHOOTER).pushed_tick = Some(table.game.tick + 1);
            shot_of(input).origin[2] += 3.0;
        }),
        (Refusal::Backdated, |_, input| {
            shot_of(input).screen = Screen {
                older: 42,
                newer: 42,
                fraction: 0,
            }
        }),
        (Refusal::Backdated, |table, input| {
            shot_of(input).fired_at = table.now - Duration::from_millis(260)
        }),
        (Refusal::Future, |_, input| {
            shot_of(input).screen = Screen {
                older: u64::MAX,
                newer: 0,
                fraction: 9,
            }
        }),
        (Refusal::Impossible, |_, input| {
            shot_of(input).screen = Screen {
                older: 3,
                newer: 63,
                fraction: 60_000,
            }
        }),
        (Refusal::Repeated, |_, input| input.actions[0].number = 0),
        (Refusal::TooFast, |table, _| {
            table.player(SHOOTER).arms.cooldown = 2
        }),
        (Refusal::NoAmmo, |table, _| {
            table.player(SHOOTER).arms.magazine = 0
        }),
        (Refusal::WrongWeapon, |table, _| {
            table.player(SHOOTER).arms.weapon = Weapon::Shotgun
        }),
        (Refusal::ShooterDead, |table, _| {
            table.player(SHOOTER).health = 0
        }),
        (Refusal::Late, |table, _| table.wait(20)),
        (Refusal::TooOld, |table, _| table.wait(31)),
        (Refusal::NotInProgress, |table, _| {
            table.game.state.since = Time::ZERO
        }),
    ];
    for (refusal, tamper) in cases {
        let mut table = Table::duel(Weapon::Rifle, |settings| {
            (settings.slack_ms, settings.rules.post_match_ms) = (200, 86_400_000)
        });
        table.hold(SHOOTER, STAND, 6);
        let mut shot = table.aim(table.seen(HEAD));
        tamper(&mut table, &mut shot);
        assert_eq!(table.deliver(shot), [Outcome::Refused(refusal)]);
        assert_eq!(table.player(VICTIM).health, 100);
    }
}

#[test]
fn the_reach_limit_is_not_blamed_when_nothing_is_rewound() {
    let mut table = Table::duel(Weapon::Rifle, |settings| {
        (settings.slack_ms, settings.rewind) = (200, lagswarm_shared::settings::RewindMode::Off)
    });
    table.hold(SHOOTER, STAND, 6);
    let shot = table.aim(table.seen(HEAD));
    table.wait(31);
    assert_eq!(table.deliver(shot), [Outcome::Refused(Refusal::Late)]);
}

#[test]
fn a_claim_cannot_count_a_pellet_twice_or_invent_one() {
    for impacts in [&[(0, 4), (0, 4)][..], &[(6, 4)], &[(0, 0)], &[(0, 25)], &[]] {
        let mut table = Table::duel(Weapon::Scatter, |_| {});
        let shot = table.aim(table.seen(CHEST));
        table.send(SHOOTER, shot);
        table.wait(27);
        let impacts = impacts.iter().map(|&(pellet, step)| Impact {
            pellet,
            step,
            victim: 1,
        });
        let claims = vec![Claim {
            shot: 1,
            impacts: impacts.collect(),
        }];
        let input = Input {
            claims,
            ..table.input(SHOOTER, STAND, [])
        };
        assert_eq!(
            table.deliver(input),
            [Outcome::Refused(Refusal::Impossible)]
        );
    }
}

#[test]
fn fire_held_through_a_reload_spends_one_round_a_shot_refused_or_not() {
    let mut table = Table::duel(Weapon::Rifle, |settings| settings.rules.health = 10_000);
    let rules = table.game.settings.rules.clone();
    let mut predicted = table.player(SHOOTER).arms;
    for _ in 0..450 {
        predicted.step(&rules);
        let input = if predicted.magazine == 0 && predicted.reload(&rules) {
            table.input(SHOOTER, STAND, [ActionKind::Reload])
        } else {
            // The trigger is pulled on every tick, and every third round is sent from nowhere.
            let mut shot = table.aim(table.seen(HEAD));
            if predicted.fire(&rules).is_ok_and(|round| round % 3 == 0) {
                shot_of(&mut shot).origin[0] += 9.0;
            }
            shot
        };
        table.send(SHOOTER, input);
        table.wait(1);
        assert_eq!(table.player(SHOOTER).arms, predicted);
    }
    let own = table.clients.0[SHOOTER].own.clone().unwrap();
    assert_eq!((own.arms, own.action), (predicted, 450));
    assert_eq!(
        (predicted.spent, predicted.magazine + predicted.reserve),
        (46, 330 - 46)
    );
    assert_eq!(table.player(VICTIM).health, 10_000 - (46 - 15) * 16);
}

#[test]
fn inputs_out_of_order_or_faster_than_time_end_the_connection() {
    let cases: [(DisconnectReason, Tamper); 3] = [
        (DisconnectReason::Malformed, |_, input| input.sequence += 1),
        (DisconnectReason::Malformed, |_, input| {
            input.snapshot = Some(999)
        }),
        (DisconnectReason::Flood, |table, input| {
            input.commands.extend([STAND; 31]);
            for _ in 0..2 {
                table.send(SHOOTER, input.clone());
                input.sequence += 1;
            }
        }),
    ];
    for (reason, tamper) in cases {
        let mut table = Table::duel(Weapon::Rifle, |_| {});
        let mut input = table.input(SHOOTER, STAND, []);
        tamper(&mut table, &mut input);
        assert_eq!(table.game.handle_input(table.now, 0, input), Err(reason));
    }
}

#[test]
fn inputs_without_commands_are_no_flood_until_they_fill_the_queue() {
    let mut table = Table::duel(Weapon::Rifle, |_| {});
    let send_empty = |table: &mut Table| {
        let mut input = table.input(SHOOTER, STAND, []);
        input.commands.clear();
        table.game.handle_input(table.now, 0, input)
    };
    // Counted as one command each, these would run at four times the tick rate.
    for _ in 0..120 {
        for _ in 0..3 {
            assert_eq!(send_empty(&mut table), Ok(()));
        }
        table.hold(SHOOTER, STAND, 1);
    }
    for _ in 0..4096 {
        assert_eq!(send_empty(&mut table), Ok(()));
    }
    assert_eq!(send_empty(&mut table), Err(DisconnectReason::Flood));
}

#[test]
fn a_slow_connection_is_told_that_rewind_is_off_and_is_judged_in_the_present() {
    let mut table = Table::duel(Weapon::Rifle, |_| {});
    for _ in 0..6 {
        let input = table.input(SHOOTER, STAND, []);
        table.wait(21);
        table.send(SHOOTER, input);
    }
    assert_eq!(table.clients.0[SHOOTER].notices, [Notice::Rewind(false)]);
    let shot = table.aim(table.seen(HEAD));
    table.hold(VICTIM, STRAFE, 21);
    assert_eq!(
        table.trace(shot),
        Trace {
            high_ping: true,
            ..Trace::default()
        }
    );
}

#[test]
fn repeating_an_old_acknowledgement_buys_no_reach() {
    for too_old in [TooOldPolicy::Reject, TooOldPolicy::Clamp] {
        let mut table = Table::duel(Weapon::Rifle, |settings| {
            (settings.slack_ms, settings.max_rewind_ms, settings.too_old) = (200, 4000, too_old);
        });
        table.hold(SHOOTER, STAND, 6);
        let mut shot = table.aim(table.seen(HEAD));
        shot.snapshot = Some(63);
        shot_of(&mut shot).screen = Screen {
            older: 63,
            newer: 63,
            fraction: 0,
        };
        table.hold(VICTIM, STRAFE, 180);
        shot_of(&mut shot).fired_at = table.now;
        let expected = match too_old {
            TooOldPolicy::Reject => Outcome::Refused(Refusal::Late),
            TooOldPolicy::Clamp => Outcome::Traced(Trace {
                clamped: true,
                ..Trace::default()
            }),
        };
        assert_eq!(table.deliver(shot), [expected]);
    }
}

#[test]
fn commands_saved_up_cannot_empty_a_magazine_in_one_tick() {
    let mut table = Table::duel(Weapon::Rifle, |settings| {
        (settings.slack_ms, settings.rules.health) = (200, 1000)
    });
    table.wait(300);
    for _ in 0..30 {
        let mut shot = table.aim(table.seen(HEAD));
        shot.commands.extend([shot.commands[0]; 7]);
        table.send(SHOOTER, shot);
    }
    table.wait(1);
    assert_eq!(table.player(SHOOTER).arms.magazine, 0);
    assert_eq!(table.player(VICTIM).health, 1000 - 2 * 16);
}

#[test]
fn naming_a_late_step_does_not_revive_an_old_impact() {
    let mut table = Table::duel(Weapon::Launcher, |_| {});
    let shot = table.aim(table.seen(CHEST));
    table.send(SHOOTER, shot);
    table.wait(183);
    let impacts = [Impact {
        pellet: 0,
        step: 180,
        victim: 1,
    }]
    .into_iter()
    .collect();
    let input = Input {
        claims: vec![Claim { shot: 1, impacts }],
        ..table.input(SHOOTER, STAND, [])
    };
    assert_eq!(table.deliver(input), [Outcome::Refused(Refusal::Late)]);
}

//! Shots that real games have judged wrongly.

use lagswarm_base::geometry::Sweep;
use lagswarm_shared::pose::{CHEST, HEAD, RIG};
use lagswarm_shared::protocol::{Claim, Impact, Inspect, Refusal};
use lagswarm_shared::settings::{BoxChoice, RewindMode, TargetSet};
use lagswarm_shared::weapon_state::Volley;

use super::*;

#[test]
fn a_late_shot_does_not_harm_whoever_comes_after_its_victim() {
    let respawn: fn(&mut Table) -> usize = |table| {
        table.player(VICTIM).health = 0;
        table.wait(1);
        table.player(VICTIM).body = Body::standing_at(Vec3::Z * 10.0);
        VICTIM
    };
    let replace: fn(&mut Table) -> usize = |table| {
        table.game.leave(table.id(VICTIM));
        table.join(Weapon::Rifle, Vec3::Z * 10.0)
    };
    for succeed in [respawn, replace] {
        let mut table = Table::duel(Weapon::Rifle, |_| {});
        let shot = table.aim(table.seen(HEAD));
        let successor = succeed(&mut table);
        table.wait(6);
        assert_eq!(table.id(successor), table.id(VICTIM));
        assert!(matches!(&table.trace(shot).hits[..], [hit] if hit.stale));
        assert_eq!(table.player(successor).health, 100);
    }
}

#[test]
fn the_pose_that_was_seen_decides_after_a_crouch_or_a_landing() {
    let (crouch, jump) = (
        Command {
            buttons: Command::CROUCH,
            ..STAND
        },
        Command {
            buttons: Command::JUMP,
            ..STAND
        },
    );
    for (before, after) in [(STAND, crouch), (jump, STAND)] {
        for (rewind, expected) in [(RewindMode::View, vec![HEAD]), (RewindMode::Off, vec![])] {
            let mut table = Table::duel(Weapon::Rifle, |settings| settings.rewind = rewind);
            table.hold(VICTIM, before, 27);
            let shot = table.aim(table.seen(HEAD));
            table.hold(VICTIM, after, 24);
            assert_eq!(table.player(VICTIM).body.position[1], 0);
            assert_eq!(table.boxes_hit(shot), expected, "{rewind:?}");
        }
    }
}

#[test]
fn the_rewind_is_not_a_tick_off_between_snapshots() {
    // At 7 m/s a tick is 12 cm, and the head reaches 10 cm to each side.
    for (aimed_at, expected) in [(0.0, vec![]), (1.0, vec![HEAD]), (2.0, vec![])] {
        let mut table = Table::duel(Weapon::Rifle, |_| {});
        table.player(SHOOTER).body = Body::standing_at(Vec3::X * 3.0);
        table.hold(VICTIM, STRAFE, 30);
        let (older, from) = (table.game.tick, table.seen(HEAD));
        table.hold(VICTIM, STRAFE, 3);
        let mut shot = table.aim(from.lerp(table.seen(HEAD), aimed_at / 3.0) + Vec3::Y * 0.05);
        shot_of(&mut shot).screen = Screen {
            older,
            newer: older + 3,
            fraction: 21_845,
        };
        table.hold(VICTIM, STRAFE, 9);
        assert_eq!(table.boxes_hit(shot), expected, "aimed at tick {aimed_at}");
    }
}

#[test]
fn a_pellet_through_chest_and_head_counts_once_by_the_chosen_box() {
    for (which_box, hitbox, damage) in [(BoxChoice::Nearest, 1, 4), (BoxChoice::HeadFirst, HEAD, 6)]
    {
        let mut table = Table::duel(Weapon::Shotgun, |settings| {
            settings.which_box = which_box;
            settings.rules.weapons[Weapon::Shotgun as usize].spread = 0.0;
        });
        // From below, the ray runs up through the whole trunk.
        table.player(VICTIM).body = Body::standing_at(Vec3::new(0.0, 1.0, 0.0));
        table.wait(3);
        let mut shot = table.aim(table.seen(HEAD));
        shot.commands[0].pitch = 16_000;
        assert_eq!(table.boxes_hit(shot), [hitbox; 8]);
        assert_eq!(table.player(VICTIM).health, 100 - 8 * damage);
    }
}

#[test]
fn both_ends_derive_the_same_pellets() {
    let mut table = Table::duel(Weapon::Shotgun, |settings| settings.rules.health = 1000);
    let weapon = *table.game.settings.rules.weapon(Weapon::Shotgun);
    let mut patterns = Vec::new();
    for round in 1..=4 {
        let (shot, client) = (table.aim(table.seen(CHEST)), &table.clients.0[SHOOTER]);
        let Command { yaw, pitch, .. } = shot.commands[0];
        let seed = Volley::seed(client.welcome.seed, shot.life, round);
        let (origin, boxes) = (Vec3::Y * 1.65, pose(&client.figures[VICTIM]));
        let first_box = |direction| {
            let ray = Sweep {
                origin,
                direction,
                length: 50.0,
                radius: 0.0,
            };
            let met = (0..).zip(RIG).filter_map(|(index, (_, half))| {
                Some((index, ray.against_box(boxes[index], half)?))
            });
            met.min_by(|a, b| a.1.total_cmp(&b.1))
                .map(|(index, _)| index)
        };
        let seen: Vec<_> = Volley {
            origin,
            yaw,
            pitch,
            seed,
        }
        .directions(&weapon)
        .filter_map(first_box)
        .collect();
        assert_eq!(table.boxes_hit(shot), seen);
        patterns.push(seen);
        table.hold(SHOOTER, STAND, 24);
    }
    assert_ne!(patterns[0], patterns[1]);
}

fn slow_rocket(settings: &mut Settings) {
    settings.rules.gravity = 1.0;
    settings.rules.weapons[Weapon::Launcher as usize].speed = 10.0;
}

fn claim(table: &mut Table, client: usize, step: u16) -> Input {
    let impacts = [Impact {
        pellet: 0,
        step,
        victim: table.id(VICTIM),
    }]
    .into_iter()
    .collect();
    Input {
        claims: vec![Claim { shot: 1, impacts }],
        ..table.input(client, STAND, [])
    }
}

#[test]
fn a_rocket_meets_its_target_where_it_was_at_that_moment_of_the_flight() {
    // The victim crosses the path only while the rocket is there, or only well before.
    for (start_x, hits) in [(-6.2, true), (-3.0, false)] {
        let mut table = Table::duel(Weapon::Launcher, slow_rocket);
        table.player(VICTIM).body = Body::standing_at(Vec3::new(start_x, 0.0, 10.0));
        table.wait(3);
        let shot = table.aim(Vec3::new(0.0, 1.8, 10.0));
        table.send(SHOOTER, shot);
        table.hold(VICTIM, STRAFE, 75);
        assert!(table.player(VICTIM).body.feet().x > 1.5);
        let claim = claim(&mut table, SHOOTER, 62);
        assert_eq!(table.boxes_hit(claim).len(), usize::from(hits));
        assert_eq!(table.player(VICTIM).health, if hits { 70 } else { 100 });
    }
}

#[test]
fn the_reach_limit_applies_to_a_rockets_impact_and_only_its_owner_can_claim_it_once() {
    for (wait, harms) in [(66, true), (100, false)] {
        let mut table = Table::duel(Weapon::Launcher, slow_rocket);
        let shot = table.aim(Vec3::new(0.0, 1.8, 10.0));
        table.send(SHOOTER, shot);
        table.wait(wait);
        assert_eq!(table.clients.0[VICTIM].figures[SHOOTER].shots(), 1);
        let copy = claim(&mut table, VICTIM, 62);
        table.send(VICTIM, copy);
        let (first, again) = (
            claim(&mut table, SHOOTER, 62),
            claim(&mut table, SHOOTER, 62),
        );
        assert_eq!(
            table.deliver(first)[0] == Outcome::Refused(Refusal::TooOld),
            !harms
        );
        assert_eq!(table.deliver(again), [Outcome::Refused(Refusal::Repeated)]);
        assert_eq!(table.player(VICTIM).health, if harms { 70 } else { 100 });
    }
}

#[test]
fn a_claimed_shot_passes_through_those_it_does_not_name() {
    for (whom, expected) in [(TargetSet::All, 2), (TargetSet::Claimed, 1)] {
        let mut table = Table::duel(Weapon::Rifle, |settings| settings.whom = whom);
        table.join(Weapon::Rifle, Vec3::Z * 5.0);
        table.wait(3);
        let shot = table.aim(table.seen(HEAD));
        assert_eq!(table.trace(shot).hits[0].victim, expected);
    }
}

#[test]
fn a_hit_on_one_who_has_reached_cover_is_marked_and_can_be_inspected() {
    for (ticks, behind_cover) in [(0, false), (24, true)] {
        let mut table = Table::duel(Weapon::Rifle, |_| {});
        table.player(SHOOTER).body = Body::standing_at(Vec3::new(-10.5, 0.0, -8.0));
        table.player(VICTIM).body = Body::standing_at(Vec3::new(-10.5, 0.0, 1.0));
        table.wait(3);
        let head = table.seen(HEAD);
        let shot = table.aim(head);
        table.hold(VICTIM, STRAFE, ticks);
        assert_eq!(table.trace(shot).behind_cover, behind_cover);
        let inspection = table.game.inspect(0, Inspect { shot: 1, victim: 1 });
        assert_eq!(inspection.rewound[HEAD][..3], head.to_array());
        assert_eq!(inspection.present[HEAD][0] > head.x + 1.0, behind_cover);
    }
}

//! Shots that real games have judged wrongly.

use lagswarm_base::geometry::Sweep;
use lagswarm_shared::pose::{CHEST, HEAD, RIG};
use lagswarm_shared::protocol::{Inspect, Refusal};
use lagswarm_shared::settings::{BoxChoice, RewindMode, TargetSet};
use lagswarm_shared::weapon_state::PelletSpread;

use super::*;

#[test]
fn a_late_shot_does_not_harm_whoever_comes_after_its_victim() {
    let respawn: fn(&mut TestMatch) -> usize = |test| {
        test.player(VICTIM).health = 0;
        test.wait(1);
        test.player(VICTIM).body = PlayerBody::standing_at(Vec3::Z * 10.0);
        VICTIM
    };
    let replace: fn(&mut TestMatch) -> usize = |test| {
        test.game.leave(test.id(VICTIM));
        test.join(Weapon::Rifle, Vec3::Z * 10.0)
    };
    for succeed in [respawn, replace] {
        let mut test = TestMatch::duel(Weapon::Rifle, |_| {});
        let shot = test.aim(test.seen(HEAD));
        let successor = succeed(&mut test);
        test.wait(6);
        assert_eq!(test.id(successor), test.id(VICTIM));
        assert!(matches!(&test.trace(shot).hits[..], [hit] if hit.stale));
        assert_eq!(test.player(successor).health, 100);
    }
}

#[test]
fn the_pose_that_was_seen_decides_after_a_crouch_or_a_landing() {
    let [crouch, jump] =
        [UserCommand::CROUCH, UserCommand::JUMP].map(|buttons| UserCommand { buttons, ..STAND });
    for (before, after) in [(STAND, crouch), (jump, STAND)] {
        for (rewind, expected) in [(RewindMode::View, vec![HEAD]), (RewindMode::Off, vec![])] {
            let mut test = TestMatch::duel(Weapon::Rifle, |settings| settings.rewind = rewind);
            test.hold(VICTIM, before, 27);
            let shot = test.aim(test.seen(HEAD));
            test.hold(VICTIM, after, 24);
            assert_eq!(test.player(VICTIM).body.position[1], 0);
            assert_eq!(test.boxes_hit(shot), expected, "{rewind:?}");
        }
    }
}

#[test]
fn the_rewind_is_not_a_tick_off_between_snapshots() {
    // At 7 m/s a tick is 12 cm, and the head reaches 10 cm to each side.
    for (aimed_at, expected) in [(0.0, vec![]), (1.0, vec![HEAD]), (2.0, vec![])] {
        let mut test = TestMatch::duel(Weapon::Rifle, |_| {});
        test.player(SHOOTER).body = PlayerBody::standing_at(Vec3::X * 3.0);
        test.hold(VICTIM, STRAFE, 30);
        let (older, from) = (test.game.tick, test.seen(HEAD));
        test.hold(VICTIM, STRAFE, 3);
        let mut shot = test.aim(from.lerp(test.seen(HEAD), aimed_at / 3.0) + Vec3::Y * 0.05);
        shot_of(&mut shot).screen = ScreenTime::new(older, older + 3, 21_845);
        test.hold(VICTIM, STRAFE, 9);
        assert_eq!(test.boxes_hit(shot), expected, "aimed at tick {aimed_at}");
    }
}

#[test]
fn a_pellet_through_chest_and_head_counts_once_by_the_chosen_box() {
    for (which_box, hitbox, damage) in [(BoxChoice::Nearest, 1, 4), (BoxChoice::HeadFirst, HEAD, 6)]
    {
        let mut test = TestMatch::duel(Weapon::Shotgun, |settings| {
            settings.which_box = which_box;
            settings.rules.weapons[Weapon::Shotgun as usize].spread = 0.0;
        });
        // From below, the ray runs up through the whole trunk.
        test.player(VICTIM).body = PlayerBody::standing_at(Vec3::new(0.0, 1.0, 0.0));
        test.wait(3);
        let mut shot = test.aim(test.seen(HEAD));
        shot.commands[0].pitch = 16_000;
        assert_eq!(test.boxes_hit(shot), [hitbox; 8]);
        assert_eq!(test.player(VICTIM).health, 100 - 8 * damage);
    }
}

#[test]
fn both_ends_derive_the_same_pellets() {
    let mut test = TestMatch::duel(Weapon::Shotgun, |settings| settings.rules.health = 1000);
    let weapon = *test.game.settings.rules.weapon(Weapon::Shotgun);
    let mut patterns = Vec::new();
    for round in 1..=4 {
        let (shot, client) = (test.aim(test.seen(CHEST)), &test.clients.0[SHOOTER]);
        let UserCommand { yaw, pitch, .. } = shot.commands[0];
        let seed = PelletSpread::seed(client.welcome.seed, shot.life, round);
        let (origin, boxes) = (Vec3::Y * 1.65, pose(&client.packed_players[VICTIM]));
        let first_box = |direction| {
            let ray = Sweep {
                origin,
                direction,
                length: 50.0,
                radius: 0.0,
            };
            let hits = (0..).zip(RIG).filter_map(|(index, (_, half))| {
                Some((index, ray.against_box(boxes[index], half)?))
            });
            hits.min_by(|a, b| a.1.total_cmp(&b.1))
                .map(|(index, _)| index)
        };
        let seen: Vec<_> = PelletSpread {
            origin,
            yaw,
            pitch,
            seed,
        }
        .directions(&weapon)
        .filter_map(first_box)
        .collect();
        assert_eq!(test.boxes_hit(shot), seen);
        patterns.push(seen);
        test.hold(SHOOTER, STAND, 24);
    }
    assert_ne!(patterns[0], patterns[1]);
}

fn slow_rocket(settings: &mut Settings) {
    settings.rules.gravity = 1.0;
    settings.rules.weapons[Weapon::Launcher as usize].speed = 10.0;
}

#[test]
fn a_rocket_meets_its_target_where_it_was_at_that_moment_of_the_flight() {
    // The victim crosses the path only while the rocket is there, or only well before.
    for (start_x, hits) in [(-6.2, true), (-3.0, false)] {
        let mut test = TestMatch::duel(Weapon::Launcher, slow_rocket);
        test.player(VICTIM).body = PlayerBody::standing_at(Vec3::new(start_x, 0.0, 10.0));
        test.wait(3);
        let shot = test.aim(Vec3::new(0.0, 1.8, 10.0));
        test.send(SHOOTER, shot);
        test.hold(VICTIM, STRAFE, 75);
        assert!(test.player(VICTIM).body.feet().x > 1.5);
        let claim = test.claim(SHOOTER, &[(0, 62)]);
        assert_eq!(test.boxes_hit(claim).len(), usize::from(hits));
        assert_eq!(test.player(VICTIM).health, if hits { 70 } else { 100 });
    }
}

#[test]
fn the_reach_limit_applies_to_a_rockets_impact_and_only_its_owner_can_claim_it_once() {
    for (wait, is_damaging) in [(66, true), (100, false)] {
        let mut test = TestMatch::duel(Weapon::Launcher, slow_rocket);
        let shot = test.aim(Vec3::new(0.0, 1.8, 10.0));
        test.send(SHOOTER, shot);
        test.wait(wait);
        assert_eq!(test.clients.0[VICTIM].packed_players[SHOOTER].shots(), 1);
        let copy = test.claim(VICTIM, &[(0, 62)]);
        test.send(VICTIM, copy);
        let first = test.claim(SHOOTER, &[(0, 62)]);
        let again = test.claim(SHOOTER, &[(0, 62)]);
        assert_eq!(
            test.deliver(first)[0] == ShotOutcome::Refused(Refusal::TooOld),
            !is_damaging
        );
        assert_eq!(
            test.deliver(again),
            [ShotOutcome::Refused(Refusal::Repeated)]
        );
        assert_eq!(
            test.player(VICTIM).health,
            if is_damaging { 70 } else { 100 }
        );
    }
}

#[test]
fn a_claimed_shot_passes_through_those_it_does_not_name() {
    for (whom, expected) in [(TargetSet::All, 2), (TargetSet::Claimed, 1)] {
        let mut test = TestMatch::duel(Weapon::Rifle, |settings| settings.whom = whom);
        test.join(Weapon::Rifle, Vec3::Z * 5.0);
        test.wait(3);
        let shot = test.aim(test.seen(HEAD));
        assert_eq!(test.trace(shot).hits[0].victim, expected);
    }
}

#[test]
fn a_hit_on_one_who_has_reached_cover_is_marked_and_can_be_inspected() {
    for (ticks, behind_cover) in [(0, false), (24, true)] {
        let mut test = TestMatch::duel(Weapon::Rifle, |_| {});
        test.player(SHOOTER).body = PlayerBody::standing_at(Vec3::new(-10.5, 0.0, -8.0));
        test.player(VICTIM).body = PlayerBody::standing_at(Vec3::new(-10.5, 0.0, 1.0));
        test.wait(3);
        let head = test.seen(HEAD);
        let shot = test.aim(head);
        test.hold(VICTIM, STRAFE, ticks);
        assert_eq!(test.trace(shot).behind_cover, behind_cover);
        let inspection = test.game.inspect(0, Inspect { shot: 1, victim: 1 });
        assert_eq!(inspection.rewound[HEAD][..3], head.to_array());
        assert_eq!(inspection.present[HEAD][0] > head.x + 1.0, behind_cover);
    }
}

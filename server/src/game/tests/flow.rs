//! Match states, scores, pick-ups and snapshots.

use std::time::Duration;

use lagswarm_shared::pose::{CHEST, HEAD};
use lagswarm_shared::protocol::MatchPhase;

use super::*;

#[test]
fn damage_depends_on_the_part() {
    for (hitbox, damage) in [(HEAD, 16), (1, 8), (14, 6)] {
        let mut test = TestMatch::duel(Weapon::Rifle, |_| {});
        test.player(VICTIM).body.yaw = 32_768;
        test.wait(3);
        let shot = test.aim(test.seen(hitbox));
        assert_eq!(test.boxes_hit(shot), [hitbox]);
        assert_eq!(test.player(VICTIM).health, 100 - damage);
    }
}

#[test]
fn scores_outlive_a_respawn_and_reach_one_who_joins_later() {
    let mut test = TestMatch::duel(Weapon::Rifle, |settings| settings.rules.health = 5);
    let shot = test.aim(test.seen(CHEST));
    test.trace(shot);
    assert!(test.clients.0[VICTIM].events.contains(&MatchEvent::Kill {
        killer: 0,
        victim: 1
    }));
    assert!(
        test.clients.0[VICTIM].notices.is_empty(),
        "verdicts are for the owner only"
    );
    test.wait(3);
    assert_eq!(test.clients.0[SHOOTER].packed_players.len(), 1);
    test.wait(60);
    assert_eq!(
        (test.player(VICTIM).life, test.player(VICTIM).health),
        (2, 5)
    );
    let late = test.join(Weapon::Rifle, Vec3::X);
    let score = |player, kills, deaths| MatchEvent::Score {
        player,
        kills,
        deaths,
    };
    assert_eq!(
        test.clients.0[late].welcome.events,
        [score(0, 1, 0), score(1, 0, 1)]
    );
}

#[test]
fn one_who_joins_midway_counts_down_with_the_rest_and_the_match_starts_again() {
    let mut test = TestMatch::duel(Weapon::Rifle, |settings| {
        (settings.rules.warmup_ms, settings.rules.play_ms) = (2000, 3000);
    });
    test.wait(120);
    let late = test.join(Weapon::Rifle, Vec3::X);
    let Welcome { state, rules, .. } = test.clients.0[late].welcome.clone();
    assert_eq!(test.clients.0[SHOOTER].events, [MatchEvent::State(state)]);
    assert_eq!(state.countdown(&rules, test.now), Duration::from_secs(2));
    test.player(SHOOTER).kills = 3;
    test.wait(243);
    assert_eq!(state.countdown(&rules, test.now), Duration::ZERO);
    let phase = |event: &MatchEvent| match event {
        MatchEvent::State(state) => Some(state.phase),
        _ => None,
    };
    let phases: Vec<_> = test.clients.0[late]
        .events
        .iter()
        .filter_map(phase)
        .collect();
    assert_eq!(phases, [MatchPhase::PostMatch, MatchPhase::Waiting]);
    assert_eq!(
        (test.player(SHOOTER).kills, test.player(SHOOTER).life),
        (0, 2)
    );
}

#[test]
fn of_two_who_ask_for_a_weapon_in_one_tick_the_first_in_reach_gets_it() {
    let mut test = TestMatch::empty(|_| {});
    let (place, weapon) = test.game.arena.pickup(1).unwrap();
    let askers = [3.0, 1.0, 0.0].map(|away| test.join(Weapon::Rifle, place + Vec3::X * away));
    test.wait(1);
    for client in askers {
        let input = test.input(client, STAND, [ActionKind::PickUp(1)]);
        test.send(client, input);
    }
    test.wait(3);
    assert_eq!(
        askers.map(|client| test.player(client).weapon_state.weapon),
        [Weapon::Rifle, weapon, Weapon::Rifle]
    );
    let declined = |client: usize| test.clients.0[client].notices == [Notice::Declined(1)];
    assert_eq!(askers.map(declined), [true, false, true]);
    assert!(test.clients.0[0].events.contains(&MatchEvent::Taken {
        pickup: 1,
        until: 301
    }));
}

#[test]
fn a_snapshot_of_a_full_match_holds_the_nearest_64() {
    let mut test = TestMatch::empty(|settings| settings.rules.match_size = 1024);
    let mut rng = fastrand::Rng::with_seed(3);
    while test.game.has_room() {
        test.join(
            Weapon::Rifle,
            Vec3::new(rng.f32() - 0.5, 0.0, rng.f32() - 0.5) * 70.0,
        );
    }
    test.wait(1);
    assert_eq!(test.clients.0.len(), 1024);
    for client in (0..1024).step_by(37) {
        let feet = test.player(client).body.feet();
        let mut expected: Vec<_> = test
            .game
            .packed_players
            .iter()
            .copied()
            .map(PlayerSnapshot)
            .collect();
        expected.sort_by(|a, b| a.feet().distance(feet).total_cmp(&b.feet().distance(feet)));
        expected.truncate(65);
        expected.sort_by_key(PlayerSnapshot::id);
        assert_eq!(test.clients.0[client].packed_players, expected);
    }
}

#[test]
fn the_host_takes_a_place_and_kills_without_a_connection() {
    let mut test =
        TestMatch::empty(|settings| (settings.host_player, settings.rules.match_size) = (true, 2));
    test.game.players[0].body = PlayerBody::standing_at(Vec3::X * 10.0);
    let client = test.join(Weapon::Rifle, Vec3::new(12.0, 0.0, 5.0));
    assert!(!test.game.has_room());
    test.wait(300);
    assert!(test.clients.0[client].events.contains(&MatchEvent::Kill {
        killer: 0,
        victim: 1
    }));
}

#[test]
fn after_a_stall_the_match_skips_to_the_present_and_still_rewinds_across_the_gap() {
    let mut test = TestMatch::duel(Weapon::Rifle, |_| {});
    let shot = test.aim(test.seen(HEAD));
    assert_eq!(test.game.simulate(test.game.due(15)), 15);
    test.game.record();
    assert_eq!(test.boxes_hit(shot), [HEAD]);
}

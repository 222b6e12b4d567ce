//! Match states, scores, pick-ups and snapshots.

use std::time::Duration;

use lagswarm_shared::pose::{CHEST, HEAD};
use lagswarm_shared::protocol::Period;

use super::*;

#[test]
fn damage_depends_on_the_part() {
    for (hitbox, damage) in [(HEAD, 16), (1, 8), (14, 6)] {
        let mut table = Table::duel(Weapon::Rifle, |_| {});
        table.player(VICTIM).body.yaw = 32_768;
        table.wait(3);
        let shot = table.aim(table.seen(hitbox));
        assert_eq!(table.boxes_hit(shot), [hitbox]);
        assert_eq!(table.player(VICTIM).health, 100 - damage);
    }
}

#[test]
fn scores_outlive_a_respawn_and_reach_one_who_joins_later() {
    let mut table = Table::duel(Weapon::Rifle, |settings| settings.rules.health = 5);
    let shot = table.aim(table.seen(CHEST));
    table.trace(shot);
    assert!(table.clients.0[VICTIM].events.contains(&Event::Kill {
        killer: 0,
        victim: 1
    }));
    assert!(
        table.clients.0[VICTIM].notices.is_empty(),
        "verdicts are for the owner only"
    );
    table.wait(3);
    assert_eq!(table.clients.0[SHOOTER].figures.len(), 1);
    table.wait(60);
    assert_eq!(
        (table.player(VICTIM).life, table.player(VICTIM).health),
        (2, 5)
    );
    let late = table.join(Weapon::Rifle, Vec3::X);
    let score = |player, kills, deaths| Event::Score {
        player,
        kills,
        deaths,
    };
    assert_eq!(
        table.clients.0[late].welcome.events,
        [score(0, 1, 0), score(1, 0, 1)]
    );
}

#[test]
fn one_who_joins_midway_counts_down_with_the_rest_and_the_match_starts_again() {
    let mut table = Table::duel(Weapon::Rifle, |settings| {
        (settings.rules.warmup_ms, settings.rules.play_ms) = (2000, 3000);
    });
    table.wait(120);
    let late = table.join(Weapon::Rifle, Vec3::X);
    let Welcome { state, rules, .. } = table.clients.0[late].welcome.clone();
    assert_eq!(table.clients.0[SHOOTER].events, [Event::State(state)]);
    assert_eq!(state.countdown(&rules, table.now), Duration::from_secs(2));
    table.player(SHOOTER).kills = 3;
    table.wait(243);
    assert_eq!(state.countdown(&rules, table.now), Duration::ZERO);
    let period = |event: &Event| match event {
        Event::State(state) => Some(state.period),
        _ => None,
    };
    let periods: Vec<_> = table.clients.0[late]
        .events
        .iter()
        .filter_map(period)
        .collect();
    assert_eq!(periods, [Period::PostMatch, Period::Waiting]);
    assert_eq!(
        (table.player(SHOOTER).kills, table.player(SHOOTER).life),
        (0, 2)
    );
}

#[test]
fn of_two_who_ask_for_a_weapon_in_one_tick_the_first_in_reach_gets_it() {
    let mut table = Table::empty(|_| {});
    let (place, weapon) = table.game.arena.pickup(1).unwrap();
    let askers = [3.0, 1.0, 0.0].map(|away| table.join(Weapon::Rifle, place + Vec3::X * away));
    table.wait(1);
    for client in askers {
        let input = table.input(client, STAND, [ActionKind::PickUp(1)]);
        table.send(client, input);
    }
    table.wait(3);
    assert_eq!(
        askers.map(|client| table.player(client).arms.weapon),
        [Weapon::Rifle, weapon, Weapon::Rifle]
    );
    let declined = |client: usize| table.clients.0[client].notices == [Notice::Declined(1)];
    assert_eq!(askers.map(declined), [true, false, true]);
    assert!(table.clients.0[0].events.contains(&Event::Taken {
        pickup: 1,
        until: 301
    }));
}

#[test]
fn a_snapshot_of_a_full_match_holds_the_nearest_64() {
    let mut table = Table::empty(|settings| settings.rules.match_size = 1024);
    let mut rng = fastrand::Rng::with_seed(3);
    while table.game.has_room() {
        table.join(
            Weapon::Rifle,
            Vec3::new(rng.f32() - 0.5, 0.0, rng.f32() - 0.5) * 70.0,
        );
    }
    table.wait(1);
    assert_eq!(table.clients.0.len(), 1024);
    for client in (0..1024).step_by(37) {
        let feet = table.player(client).body.feet();
        let mut expected: Vec<_> = table
            .game
            .figures
            .iter()
            .copied()
            .map(PlayerSnapshot)
            .collect();
        expected.sort_by(|a, b| a.feet().distance(feet).total_cmp(&b.feet().distance(feet)));
        expected.truncate(65);
        expected.sort_by_key(PlayerSnapshot::id);
        assert_eq!(table.clients.0[client].figures, expected);
    }
}

#[test]
fn the_host_takes_a_place_and_kills_without_a_connection() {
    let mut table =
        Table::empty(|settings| (settings.host_player, settings.rules.match_size) = (true, 2));
    table.game.players[0].body = Body::standing_at(Vec3::X * 10.0);
    let client = table.join(Weapon::Rifle, Vec3::new(12.0, 0.0, 5.0));
    assert!(!table.game.has_room());
    table.wait(300);
    assert!(table.clients.0[client].events.contains(&Event::Kill {
        killer: 0,
        victim: 1
    }));
}

#[test]
fn after_a_stall_the_match_skips_to_the_present_and_still_rewinds_across_the_gap() {
    let mut table = Table::duel(Weapon::Rifle, |_| {});
    let shot = table.aim(table.seen(HEAD));
    assert_eq!(table.game.simulate(table.game.due(15)), 15);
    table.game.record();
    assert_eq!(table.boxes_hit(shot), [HEAD]);
}

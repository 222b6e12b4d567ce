//! What Debian's OpenArena 0.8.8 sent to one bot, under each kind of header. In each recording
//! another bot plays too, the match restarts, the map is loaded again, and the server quits.

mod replay;

const RECORDINGS: [(&str, &[u8]); 2] = [
    ("modern", include_bytes!("fixtures/modern.packets")),
    ("legacy", include_bytes!("fixtures/legacy.packets")),
];

#[test]
fn a_real_server_is_understood() {
    for (header, recording) in RECORDINGS {
        let mut host = replay::replay(recording);
        let mut notes = host.notes.iter();
        for expected in [
            &format!("game state, under the {header} header"),
            "joined",
            "the match restarts",
            r#"mapname "room""#,
            r#"shutdown: the server said "Server quit""#,
        ] {
            let is_next = notes.any(|it| it.contains(expected));
            assert!(is_next, "{expected}: {:#?}", host.notes);
        }
        let measured = host.recorder.take();
        for (counter, total) in [
            ("map_restarts", 1),
            ("map_changes", 1),
            ("maps_unknown", 0),
            ("datagrams_discarded.malformed", 0),
        ] {
            assert_eq!(measured.counter(counter), total, "{header}: {counter}");
        }
    }
}

#[test]
fn no_changed_byte_causes_a_panic() {
    let (mut rng, mut malformed) = (fastrand::Rng::with_seed(1), 0);
    for (_, recording) in RECORDINGS.iter().cycle().take(300) {
        let mut changed = recording.to_vec();
        for _ in 0..rng.u32(1..20) {
            changed[rng.usize(..recording.len())] = rng.u8(..);
        }
        let measured = replay::replay(&changed).recorder.take();
        malformed += measured.counter("datagrams_discarded.malformed");
    }
    assert!(malformed > 100, "{malformed}");
}

//! Trace format 2, and the notes on traces that may not mean what they say.

use fastrand::Rng;
use serde_json::json;

use crate::traces::{FORMAT_2, assert_verdicts, run, values};

/// Each shot's verdict and distance, and the notes.
fn judged(trace: &str) -> (String, String) {
    let replayed = run(trace);
    let summary = replayed.end.unwrap();
    let words = values(&replayed.output)
        .into_iter()
        .map(|line| match line["distance"].as_f64() {
            Some(distance) => format!("hit at {distance:.2}"),
            None => line["verdict"].as_str().unwrap().into(),
        });
    (Vec::from_iter(words).join(", "), summary.notes.to_string())
}

fn in_format_2(trace: &str, header_keys: &str) -> String {
    trace.replace(r#""format":1"#, &format!(r#""format":2{header_keys}"#))
}

#[test]
fn format_2_is_still_read() {
    let replayed = run(FORMAT_2);
    let summary = replayed.end.unwrap();
    assert_eq!(replayed.disagreements, [""; 0]);
    assert_eq!((summary.compared, &*summary.notes.to_string()), (8, ""));
}

#[test]
fn an_engines_trace_gets_its_verdicts() {
    let output = run(include_str!("../fixtures/engine.jsonl")).output;
    assert_verdicts(
        &output,
        include_str!("../fixtures/engine.verdicts.jsonl"),
        0.2,
    );
}

#[test]
fn a_fast_player_blends_between_distant_frames() {
    let trace = include_str!("../fixtures/misread/fast-between.jsonl");
    assert_eq!(
        judged(trace),
        ("hit at 9.75, hit at 9.75".into(), String::new())
    );
}

#[test]
fn a_limit_for_each_view_holds_that_player() {
    let trace = include_str!("../fixtures/misread/fast-between.jsonl");
    let strict = trace.replace(r#""format":1"#, r#""format":1,"teleport_per_view":true"#);
    assert_eq!(judged(&strict), ("miss, hit at 9.75".into(), String::new()));
}

#[test]
fn a_held_pose_gets_a_note_until_the_limit_is_raised() {
    let trace = include_str!("../fixtures/misread/fast.jsonl");
    let (verdicts, notes) = judged(trace);
    assert_eq!(verdicts, "miss, hit at 9.75");
    assert!(
        notes.starts_with("note: line 3: player 1 moved 3.5 ") && notes.contains("held"),
        "{notes}"
    );
    let raised = in_format_2(trace, r#","teleport":4"#);
    assert_eq!(judged(&raised), ("hit at 9.75, miss".into(), String::new()));
}

#[test]
fn centimetres_get_a_note_until_the_unit_is_given() {
    let trace = include_str!("../fixtures/misread/centimetres.jsonl");
    let (verdicts, notes) = judged(trace);
    assert_eq!(verdicts, "miss, hit at 975.00");
    for part in [
        "the rig's size",
        "`header.units` was ignored: it is unknown",
        "`header.up` was ignored: it needs format 2",
    ] {
        assert!(notes.contains(part), "{notes}");
    }
    let mended = in_format_2(trace, "").replace(r#""units":"cm""#, r#""unit_m":0.01"#);
    assert_eq!(
        judged(&mended),
        ("hit at 975.00, miss".into(), String::new())
    );
}

#[test]
fn each_ignored_key_is_named_once_and_counts_in_format_2() {
    let turned = include_str!("../fixtures/misread/wall-rotated.jsonl");
    let door = include_str!("../fixtures/misread/door.jsonl");
    let capsule = include_str!("../fixtures/misread/capsule.jsonl");
    let moving_door = (door.replacen(r#","walls":[{"center":[0,1,5],"half":[1,1,0.1]}]"#, "", 1))
        .replace(r#"{"center""#, r#"{"id":1,"center""#);
    let true_capsule = capsule.replace(
        r#""shape":"capsule","radius":0.25,"half":[0.25,0.9,0.25]"#,
        r#""capsule":{"radius":0.25,"half_length":0.65,"axis":"y"}"#,
    );
    for (trace, keys, mended, verdicts) in [
        (
            turned,
            &["header.walls.rotation"][..],
            turned,
            "hit at 9.75",
        ),
        (door, &["frame.walls"], &moving_door, "blocked, hit at 9.75"),
        (
            capsule,
            &["header.rig.radius", "header.rig.shape"],
            &true_capsule,
            "miss, hit at 9.85",
        ),
    ] {
        let notes = judged(trace).1;
        assert_eq!(
            Vec::from_iter(notes.lines().filter_map(|note| note.split('`').nth(1))),
            keys
        );
        assert_eq!(
            judged(&in_format_2(mended, "")),
            (verdicts.into(), String::new())
        );
    }
}

#[test]
fn format_1_lets_the_keys_of_format_2_hold_anything() {
    let trace = include_str!("../fixtures/misread/fast-between.jsonl");
    let odd = (trace.replace(
        r#""life""#,
        r#""rig":5,"scale":"big","teleported":[],"life""#,
    ))
    .replace(
        r#""format":1"#,
        r#""format":1,"up":3,"rigs":"none","\u001b":0"#,
    );
    let (verdicts, notes) = judged(&odd);
    assert_eq!((verdicts, notes.lines().count()), (judged(trace).0, 6));
    assert!(!notes.contains('\u{1b}'));
}

#[test]
fn a_fault_in_format_2_is_named() {
    for (from, to, expected) in [
        (
            r#""unit_m":0.01"#,
            r#""unit_m":0"#,
            "line 1: unit_m must be from",
        ),
        (
            r#""up":"z""#,
            r#""up":"-z""#,
            "line 1: header.up: unknown variant `-z`",
        ),
        (
            r#""teleport":500"#,
            r#""teleport":-1"#,
            "line 1: teleport must be",
        ),
        (
            r#""sphere":12"#,
            r#""sphere":12,"half":[1,1,1]"#,
            "\"head\" needs exactly one of",
        ),
        (
            r#""sphere":30"#,
            r#""sphere":-30"#,
            "line 1: shape 0 of rig 0 needs sizes",
        ),
        (
            r#""rigs""#,
            r#""rig":[],"rigs""#,
            "exactly one of `rig` and `rigs`",
        ),
        ("0.707107,0.707107", "0,0", "line 1: wall 0 needs"),
        (r#""rig":"drone","#, "", "line 2: player 8 needs `rig`"),
        (
            r#""rig":"drone""#,
            r#""rig":"tank""#,
            "line 2: player 8 has the rig \"tank\"",
        ),
        (
            r#""scale":1.5"#,
            r#""scale":0"#,
            "line 2: player 7 needs a scale",
        ),
        (r#""id":1,"#, "", "line 2: frame.walls: missing field `id`"),
    ] {
        let error = run(FORMAT_2.replace(from, to)).end.unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn exact_shots_far_from_the_origin_agree_and_wrong_ones_do_not() {
    for (far, error, disagreements) in [
        (33e3, 0.0, 0),
        (90e3, 0.0, 0),
        (33e3, 0.1, 300),
        (0.0, 0.005, 300),
    ] {
        let rng = &mut Rng::with_seed(1);
        let mut trace = json!({
            "type": "header", "format": 1, "tick_rate": 60, "history_ms": 100, "max_rewind_ms": 100,
            "rig": [{"name": "body", "half": [0.25, 0.9, 0.25]}],
        })
        .to_string();
        for id in 0..300 {
            let [x, z, back, aside] = [(); 4].map(|()| rng.f64() * 10.0);
            let (x, z, back) = (far + x, far + z, back + 5.0);
            let player = json!({"id": 7, "life": id, "boxes": [[x, 1, z, 0, 0, 0, 1]]});
            let frame = json!({"type": "frame", "time_us": id * 16_667, "players": [player]});
            // It is aimed at the middle of the near face.
            let shot = json!({
                "type": "shot", "id": id, "shooter": 3, "view": "present", "range": 99,
                "origin": [x + aside, 1, z - 0.25 - back], "dir": [-aside, 0, back],
                "verdict": "hit", "victim": 7, "distance": aside.hypot(back) + error,
            });
            trace += &format!("\n{frame}\n{shot}");
        }
        assert_eq!(
            run(trace).end.unwrap().disagreements,
            disagreements,
            "{far} m out"
        );
    }
}

#[test]
fn what_changes_a_verdict_unasked_gets_a_note() {
    let trace = r#"{"type":"header","format":2,"tick_rate":60,"history_ms":500,"max_rewind_ms":500,"rigs":{"a":[{"name":"head","sphere":0.5}]}}
{"type":"frame","time_us":0,"players":[],"walls":[{"id":4,"center":[0,0,9],"half":[1,1,1]}]}
{"type":"frame","time_us":16667,"players":[],"walls":[{"id":4,"center":[1,0,9],"half":[1,1,1]}]}
{"type":"shot","id":1,"shooter":3,"origin":[0,0,0],"projectile":{"velocity":[0,0,1],"gravity":0,"radius":0,"step_s":1,"views":[{"older_us":0,"newer_us":16667,"fraction":0.5}]}}"#;
    assert_eq!(judged(trace).1, "");
    for (old, new, note) in [
        (
            r#""history_ms":500"#,
            r#""history_ms":99"#,
            "is then the limit",
        ),
        ("[1,0,9]", "[4,0,9]", "line 3: wall 4 moved 4 "),
        (r#""newer_us":16667"#, r#""newer_us":16666"#, "of no frame"),
        (
            r#""id":1"#,
            r#""id":1,"range":5"#,
            "`shot.range` was ignored",
        ),
        (
            r#""id":1"#,
            r#""id":1,"view_us":5"#,
            "`shot.view_us` was ignored",
        ),
        (
            r#""id":1"#,
            r#""id":1,"victim":5"#,
            "`shot.victim` was ignored",
        ),
    ] {
        let notes = judged(&trace.replace(old, new)).1;
        assert!(notes.contains(note), "{new}: {notes}");
    }
    let twice = trace.replace(r#""rigs":{"#, r#""rigs":{"a":[{"name":"x","sphere":1}],"#);
    let error = run(&twice).end.unwrap_err().to_string();
    assert!(error.contains("two rigs have the same name"), "{error}");
}

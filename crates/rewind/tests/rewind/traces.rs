//! Reading, writing and replaying traces.

use lagswarm_rewind::trace::{ReplaySummary, StatedVerdict, TraceEvent, TraceRecording, replay};
use lagswarm_rewind::{Axis, History};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::random::verdicts;
use crate::random_match::{ENGINE, Game, Kind, SKIRMISH};

const SKIRMISH_TRACE: &str = include_str!("../fixtures/skirmish.jsonl");
const SKIRMISH_VERDICTS: &str = include_str!("../fixtures/skirmish.verdicts.jsonl");
/// Every kind of shot and view, each with its verdict. Every later release must read it.
const FORMAT_1: &str = include_str!("../fixtures/trace-format-1.jsonl");

/// The same for all that format 2 adds.
pub(crate) const FORMAT_2: &str = include_str!("../fixtures/trace-format-2.jsonl");

const HEADER: &str = r#"{"type":"header","format":1,"tick_rate":60,"history_ms":4000,"max_rewind_ms":500,"rig":[{"name":"head","half":[0.5,0.5,0.5]}],"walls":[]}"#;
const FRAME: &str =
    r#"{"type":"frame","time_us":0,"players":[{"id":7,"life":0,"boxes":[[0,0,5,0,0,0,1]]}]}"#;
const SHOT: &str =
    r#"{"type":"shot","id":1,"shooter":3,"view_us":0,"origin":[0,0,0],"dir":[0,0,2],"range":200}"#;
const HIT: &str = "{\"id\":1,\"verdict\":\"hit\",\"victim\":7,\"box\":\"head\",\"distance\":4.5}\n";

pub(crate) struct Replayed {
    pub(crate) output: String,
    pub(crate) disagreements: Vec<String>,
    pub(crate) end: Result<ReplaySummary, String>,
}

pub(crate) fn run(trace: impl AsRef<[u8]>) -> Replayed {
    let (mut output, mut disagreements) = (Vec::new(), Vec::new());
    let end = replay(trace.as_ref(), &mut output, |one| {
        disagreements.push(one.to_string())
    });
    Replayed {
        output: String::from_utf8(output).unwrap(),
        disagreements,
        end: end.map_err(|error| error.to_string()),
    }
}

fn small() -> String {
    [HEADER, FRAME, SHOT].join("\n")
}

pub(crate) fn values(lines: &str) -> Vec<Value> {
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub(crate) fn assert_verdicts(output: &str, expected: &str, tolerance: f64) {
    let (ours, expected) = (values(output), values(expected));
    assert_eq!(ours.len(), expected.len());
    for (mut ours, mut expected) in ours.into_iter().zip(expected) {
        let [a, b] =
            [&mut ours, &mut expected].map(|line| line["distance"].take().as_f64().unwrap_or(0.0));
        assert_eq!(ours, expected);
        assert!((a - b).abs() <= tolerance, "{ours}: {a}, not {b}");
    }
}

fn assert_skirmish_verdicts(output: &str) {
    assert_verdicts(output, SKIRMISH_VERDICTS, 0.002);
}

#[test]
fn the_skirmish_gets_its_verdicts() {
    assert_skirmish_verdicts(&run(SKIRMISH_TRACE).output);
}

#[test]
fn the_skirmish_gets_them_a_kilometre_out_after_ten_days() {
    fn shift(point: &mut Value) {
        for axis in 0..3 {
            point[axis] = (point[axis].as_f64().unwrap() + 1000.0).into();
        }
    }
    fn moved(value: &mut Value) {
        for (key, field) in value.as_object_mut().unwrap() {
            match (key.as_str(), field) {
                ("time_us" | "view_us", time) => {
                    *time = (time.as_i64().unwrap() + 864_000_000_000).into()
                }
                ("origin" | "center", point) => shift(point),
                ("boxes", Value::Array(boxes)) => boxes.iter_mut().for_each(shift),
                ("players" | "walls", Value::Array(items)) => items.iter_mut().for_each(moved),
                _ => {}
            }
        }
    }
    let mut lines = values(SKIRMISH_TRACE);
    lines.iter_mut().for_each(moved);
    let trace: Vec<_> = lines.iter().map(Value::to_string).collect();
    assert_skirmish_verdicts(&run(trace.join("\n")).output);
}

#[test]
fn format_1_is_still_read() {
    let replayed = run(FORMAT_1);
    let summary = replayed.end.unwrap();
    assert_eq!(replayed.disagreements, [""; 0]);
    assert_eq!(
        (summary.frames, summary.shots, summary.compared),
        (3, 11, 11)
    );
}

#[test]
fn files_are_taken_as_other_programs_write_them() {
    let reordered = r#"{"range":2e2,"dir":[0.0,0.0,1],"origin":[0,0,0],"view_us":0.0,"shooter":3.0,"id":1.0,"type":"shot"}"#;
    for (what, trace) in [
        ("a byte-order mark", format!("\u{FEFF}{}", small())),
        ("CRLF", small().replace('\n', "\r\n") + "\r\n"),
        (
            "blank lines",
            format!("\n{}\n\n", small().replace('\n', "\n \t\r\n\n")),
        ),
        (
            "unknown fields",
            small().replace("{\"", r#"{"note":{"type":[1]},""#),
        ),
        (
            "a shot's field on a frame",
            small().replace(r#""time_us""#, r#""dir":"n","time_us""#),
        ),
        (
            "any order and spelling",
            [HEADER, FRAME, reordered].join("\n"),
        ),
        ("negative times", small().replace("_us\":0", "_us\":-50")),
        (
            "nulls",
            small()
                .replace(r#""walls":[]"#, r#""walls":null"#)
                .replace(r#""range""#, r#""verdict":null,"range""#),
        ),
    ] {
        let replayed = run(trace);
        assert_eq!(
            (&*replayed.output, replayed.end.err()),
            (HIT, None),
            "{what}"
        );
    }
}

#[test]
fn a_fault_is_named_with_its_line_and_earlier_verdicts_are_kept() {
    let later = FRAME.replace("\"time_us\":0", "\"time_us\":9");
    for (line, expected) in [
        (later[..60].to_owned(), "is cut off"),
        (FRAME.replace("us\":0", "us\":-1"), "time goes backwards"),
        (FRAME.to_owned(), "time stands still"),
        (
            later.replace("[[0,0,5,0,0,0,1]]", "[]"),
            "player 7 has 0 boxes, but the rig has 1",
        ),
        (
            later.replace("0,0,0,1]", "0,0,0]"),
            "expected an array of length 7",
        ),
        (later.replace("0,0,0,1]", "0,0,0,0]"), "quaternion is zero"),
        (
            later.replace("\"id\":7", "\"id\":7.5"),
            "7.5 is not a whole number",
        ),
        (
            SHOT.replace("[0,0,2]", "[0,-0.0,0]"),
            "the direction is zero",
        ),
        (SHOT.replace("view_us", "viewUs"), "`view_us`"),
        (SHOT.replace("200", "-1"), "range is -1"),
        (
            SHOT.replace("200", r#"200,"verdict":"kill""#),
            "unknown variant `kill`",
        ),
        (
            SHOT.replace("\"shot\"", "\"sh\\u001bot\""),
            "unknown variant `sh\u{FFFD}ot`",
        ),
        (
            later.replace("0,0,5,", "0,NaN,5,"),
            r#"near `:0,"boxes":[[0,NaN,5,"#,
        ),
        (
            SHOT.replace("200", &format!(r#"200,"claimed":{:?}"#, [7; 16_385])),
            "`claimed` must hold at most 16384 ids",
        ),
        (HEADER.to_owned(), "a second header"),
        ("[1]".to_owned(), "is not a JSON object"),
    ] {
        let replayed = run(format!("{}\n\n{line}\n{SHOT}", small()));
        let error = replayed.end.unwrap_err();
        assert!(
            error.starts_with("line 5: ") && error.contains(expected),
            "{error}"
        );
        assert_eq!(replayed.output, HIT);
    }
}

#[test]
fn a_trace_needs_a_header_that_this_version_knows() {
    for (trace, expected) in [
        (String::new(), "line 1: the trace is empty"),
        (FRAME.into(), "line 1: a trace must begin with its header"),
        (
            r#"{"type":"header","format":3}"#.into(),
            "line 1: the trace has format 3; this lagswarm reads formats 1 to 2",
        ),
        (
            HEADER.replace(":60", ":0"),
            "line 1: tick_rate is 0, but must be from 0.1 to 10000",
        ),
    ] {
        assert_eq!(run(trace).end.unwrap_err(), expected);
    }
}

#[test]
fn only_the_fields_that_a_server_states_are_compared() {
    for (stated, agrees) in [
        (r#""verdict":"hit""#, true),
        (
            r#""verdict":"hit","victim":7,"box":"head","distance":4.501"#,
            true,
        ),
        (r#""verdict":{"verdict":"hit","victim":7}"#, true),
        (r#""verdict":"miss""#, false),
        (r#""verdict":{"verdict":"hit","victim":8}"#, false),
        (r#""verdict":"hit","box":"hand""#, false),
        (r#""verdict":"hit","distance":4.503"#, false),
    ] {
        let replayed = run(small().replace("\"range\"", &format!("{stated},\"range\"")));
        assert_eq!(
            replayed.end.unwrap().disagreements,
            u64::from(!agrees),
            "{stated}"
        );
        assert!(
            replayed
                .disagreements
                .iter()
                .all(|line| line.starts_with("line 3: shot 1: "))
        );
    }
    let one_pellet_off = FORMAT_1.replace(r#"{"verdict":"miss"}]"#, r#"{"verdict":"blocked"}]"#);
    assert_eq!(run(one_pellet_off).disagreements.len(), 1);
    for (whole, disagreements) in [("hit", 0), ("miss", 1)] {
        let both = format!(r#""verdict":"{whole}","pellets""#);
        let replayed = run(FORMAT_1.replace(r#""pellets""#, &both));
        assert_eq!(
            replayed.end.unwrap().disagreements,
            disagreements,
            "{whole}"
        );
    }
}

#[test]
fn a_recording_replays_to_its_own_verdicts() {
    let centimetres = Kind {
        unit_m: 0.01,
        up: Axis::Z,
        ..ENGINE
    };
    for (seed, kind) in (0..6).zip([SKIRMISH, ENGINE, centimetres].into_iter().cycle()) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (recording, recorder) = TraceRecording::start(file.reopen().unwrap()).unwrap();
        let mut game = Game::new(kind, seed);
        let mut history = History::new(&game.config).unwrap();
        let header = game.header();
        assert_eq!(header.check(), Ok(()));
        recorder.begin(header.clone());
        for id in 0..100 {
            let frame = game.advance().clone();
            frame.record(&mut history).unwrap().finish();
            let mut shot = game.shot(id);
            shot.clamp = id % 2 == 0;
            shot.head_first = header.shapes_named(if id % 3 == 0 { "box \"3\"" } else { "" });
            shot.stated = StatedVerdict::of(&shot.path, &verdicts(&shot, &history), &header);
            recorder.add(vec![
                TraceEvent::Frame(frame),
                TraceEvent::Shot(Box::new(shot)),
            ]);
        }
        assert_eq!(recording.finish().unwrap(), 100);
        let replayed = run(std::fs::read(file.path()).unwrap());
        assert_eq!(replayed.disagreements, [""; 0], "seed {seed}");
        let summary = replayed.end.unwrap();
        assert_eq!(summary.compared, 100);
        assert!(!summary.notes.to_string().contains("ignored"), "{summary}");
    }
}

#[test]
fn a_recording_that_cannot_be_written_says_so_and_holds_nothing_up() {
    let (recording, recorder) = TraceRecording::start(std::io::Cursor::new([0_u8; 2000])).unwrap();
    let mut game = Game::new(SKIRMISH, 0);
    recorder.begin(game.header());
    for _ in 0..1000 {
        recorder.add(vec![TraceEvent::Frame(game.advance().clone())]);
    }
    assert_eq!(
        recording.finish().unwrap_err().kind(),
        std::io::ErrorKind::WriteZero
    );
}

pub(crate) fn seeded() -> Config {
    Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// `text` with some of its numbers swapped for awkward ones, and then perhaps some bytes changed.
pub(crate) fn damaged(text: &'static str) -> impl Strategy<Value = Vec<u8>> {
    const AWKWARD: [&str; 14] = [
        "0",
        "-1",
        "1e-44",
        "0.5",
        "33",
        "99999",
        "3e38",
        "-3e38",
        "1e300",
        "4294967295",
        "4611686018427387903",
        "-4611686018427387904",
        "null",
        "[]",
    ];
    let swaps = prop::collection::vec(
        (
            any::<prop::sample::Index>(),
            prop::sample::select(&AWKWARD[..]),
        ),
        0..4,
    );
    let bytes = prop::option::weighted(
        0.2,
        (any::<prop::sample::Index>(), any::<u8>(), any::<bool>()),
    );
    (swaps, bytes).prop_map(move |(swaps, bytes)| {
        let in_number = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b'-');
        let mut pieces: Vec<_> = text
            .as_bytes()
            .chunk_by(|a, b| in_number(a) == in_number(b))
            .collect();
        for (index, number) in swaps {
            let at = 2 * index.index(pieces.len() / 2) + 1;
            pieces[at] = number.as_bytes();
        }
        let mut damaged = pieces.concat();
        if let Some((index, byte, cut)) = bytes {
            let at = index.index(damaged.len());
            damaged[at] = byte;
            damaged.truncate(if cut { at } else { usize::MAX });
        }
        damaged
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_trace_gives_verdicts_or_a_line_number(trace in prop_oneof![damaged(FORMAT_1), damaged(FORMAT_2)]) {
        let replayed = run(&trace);
        let printed = values(&replayed.output);
        prop_assert!(printed.iter().all(|line| line["verdict"].is_string()));
        prop_assert!(!replayed.output.contains("\"distance\":null"));
        match replayed.end {
            Ok(summary) => prop_assert_eq!(summary.shots, printed.len() as u64),
            Err(error) => prop_assert!(error.starts_with("line "), "{}", error),
        }
    }
}

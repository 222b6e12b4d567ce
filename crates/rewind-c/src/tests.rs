//! What the examples do not show: bad arguments, structs of other versions, and the header.

use std::ffi::{CStr, CString};
use std::io::BufReader;
use std::mem::zeroed;
use std::ptr::{null, null_mut};

use crate::memory::Growable;
use crate::*;

fn blank<T: Growable>() -> T {
    // SAFETY: any bytes are a `T`, which begins with its size.
    unsafe {
        let mut value: T = zeroed();
        (&raw mut value).cast::<u32>().write(size_of::<T>() as u32);
        value
    }
}

#[track_caller]
fn assert_error(status: LagswarmStatus, expected: LagswarmStatus, part: &str) {
    // SAFETY: the message lasts until the next error.
    let message = unsafe { CStr::from_ptr(lagswarm_last_error()) }.to_string_lossy();
    assert!(
        status == expected && message.contains(part),
        "{status}: {message}"
    );
}

const AHEAD: LagswarmVec3 = LagswarmVec3 {
    x: 0.0,
    y: 0.0,
    z: 10.0,
};
const PLACE: LagswarmTransform = LagswarmTransform {
    position: AHEAD,
    rotation: LagswarmQuat {
        x: 0.0,
        y: 0.0,
        z: 0.0,
        w: 1.0,
    },
};

/// Makes a history whose players are one sphere, after `change` has had its way.
fn make(
    change: impl FnOnce(&mut LagswarmConfig, &mut LagswarmShape),
) -> (LagswarmStatus, *mut LagswarmHistory) {
    let mut shape = LagswarmShape {
        kind: LAGSWARM_SHAPE_SPHERE,
        radius: 1.0,
        ..blank()
    };
    let (mut config, mut history) = (
        LagswarmConfig {
            rig_count: 1,
            ..blank()
        },
        null_mut(),
    );
    change(&mut config, &mut shape);
    let rig = LagswarmRig {
        shape_count: 1,
        shapes: &shape,
        ..blank()
    };
    config.rigs = &rig;
    // SAFETY: every pointer is to a local.
    (
        unsafe { lagswarm_history_new(&config, &mut history) },
        history,
    )
}

fn player(id: u32) -> LagswarmPlayer {
    LagswarmPlayer {
        id,
        shapes: &PLACE,
        shape_count: 1,
        ..blank()
    }
}

fn shot() -> LagswarmShot {
    LagswarmShot {
        view: LAGSWARM_VIEW_PRESENT,
        range: f32::INFINITY,
        ..blank()
    }
}

#[test]
fn the_header_is_current() {
    let mut header = Vec::new();
    let folder = env!("CARGO_MANIFEST_DIR");
    let builder =
        cbindgen::Builder::new().with_config(cbindgen::Config::from_root_or_default(folder));
    (builder
        .with_src(format!("{folder}/src/lib.rs"))
        .generate()
        .unwrap())
    .write(&mut header);
    expect_test::expect_file!["../include/lagswarm_rewind.h"]
        .assert_eq(&String::from_utf8(header).unwrap());
}

#[test]
fn a_bad_configuration_gets_a_code_and_a_message() {
    type Change = fn(&mut LagswarmConfig, &mut LagswarmShape);
    let cases: [(Change, _, _); 9] = [
        (
            |config, _| (config.players, config.tick_us) = (16_384, 62),
            LAGSWARM_ERROR_CONFIG,
            "the history would take 71 GiB",
        ),
        (
            |config, _| config.size = 0,
            LAGSWARM_ERROR_ARGUMENT,
            "a LagswarmConfig has the size 0",
        ),
        (
            |config, _| config.up = 3,
            LAGSWARM_ERROR_ARGUMENT,
            "LAGSWARM_AXIS_",
        ),
        (
            |config, _| config.flags = 8,
            LAGSWARM_ERROR_ARGUMENT,
            "the configuration's `flags` has the bits 0x8",
        ),
        (
            |config, _| config.wall_count = 1,
            LAGSWARM_ERROR_ARGUMENT,
            "LagswarmWall is null",
        ),
        (
            |_, shape| shape.kind = 9,
            LAGSWARM_ERROR_ARGUMENT,
            "LAGSWARM_SHAPE_",
        ),
        (
            |_, shape| shape.name = c"\xff".as_ptr(),
            LAGSWARM_ERROR_ARGUMENT,
            "not UTF-8",
        ),
        (
            |_, shape| shape.radius = -1.0,
            LAGSWARM_ERROR_CONFIG,
            "shape 0 of rig 0",
        ),
        (
            |config, _| config.head = c"skull".as_ptr(),
            LAGSWARM_ERROR_CONFIG,
            "no shape has that name",
        ),
    ];
    for (change, status, part) in cases {
        let made = make(change);
        assert_error(made.0, status, part);
        assert!(made.1.is_null());
    }
}

#[test]
fn structs_of_a_later_version_work_unless_they_use_its_fields() {
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Later<T>(T, u64);
    let history = make(|_, _| ()).1;
    let size = size_of::<Later<LagswarmPlayer>>() as u32;
    let mut players = [7, 8].map(|id| Later(LagswarmPlayer { size, ..player(id) }, 0));
    players[0].1 = 1;
    let frame = LagswarmFrame {
        players: players.as_ptr().cast(),
        player_count: 2,
        ..blank()
    };
    let mut verdicts = [Later(LagswarmVerdict::default(), 9); 17];
    verdicts[0].0.size = size_of_val(&verdicts[0]) as u32;
    // SAFETY: every pointer is to a local, or to the history.
    unsafe {
        assert_error(
            lagswarm_record(history, &frame),
            LAGSWARM_ERROR_ARGUMENT,
            "this version of the library lacks",
        );
        let judged = lagswarm_judge_pellets(
            history,
            &shot(),
            [AHEAD; 17].as_ptr(),
            17,
            verdicts.as_mut_ptr().cast(),
        );
        assert_eq!(
            (judged, lagswarm_history_free(history)),
            (LAGSWARM_OK, LAGSWARM_OK)
        );
    }
    for Later(verdict, unknown) in verdicts {
        assert_eq!(
            (verdict.kind, verdict.victim, verdict.distance, unknown),
            (LAGSWARM_HIT, 8, 9.0, 0)
        );
    }
}

#[test]
fn what_is_refused_stays_out_of_the_trace() {
    let (folder, history) = (tempfile::tempdir().unwrap(), make(|_, _| ()).1);
    let file = folder.path().join("match.jsonl");
    let path = CString::new(file.to_str().unwrap()).unwrap();
    let players = [
        player(7),
        player(7),
        LagswarmPlayer {
            scale: f32::NAN,
            ..player(8)
        },
    ];
    let frame = LagswarmFrame {
        players: players.as_ptr(),
        player_count: 3,
        ..blank()
    };
    let mut verdict = blank();
    // SAFETY: every pointer is null, or is to a local or to the history.
    unsafe {
        assert_eq!(lagswarm_trace_begin(history, path.as_ptr()), LAGSWARM_OK);
        assert_error(
            lagswarm_record(history, &frame),
            LAGSWARM_ERROR_RECORD,
            "player 7 is in the frame twice",
        );
        assert_error(
            lagswarm_record(history, &frame),
            LAGSWARM_ERROR_RECORD,
            "must be later",
        );
        assert_error(
            lagswarm_record(history, null()),
            LAGSWARM_ERROR_ARGUMENT,
            "is null",
        );
        assert_error(
            lagswarm_judge_ray(null(), &shot(), &AHEAD, &mut verdict),
            LAGSWARM_ERROR_ARGUMENT,
            "is null",
        );
        for (z, range, kind) in [
            (f32::NAN, 99.0, LAGSWARM_INVALID),
            (0.0, 99.0, LAGSWARM_INVALID),
            (1.0, f32::NAN, LAGSWARM_INVALID),
            (1.0, f32::INFINITY, LAGSWARM_HIT),
        ] {
            let status = lagswarm_judge_ray(
                history,
                &LagswarmShot { range, ..shot() },
                &LagswarmVec3 { z, ..AHEAD },
                &mut verdict,
            );
            assert_eq!((status, verdict.kind), (LAGSWARM_OK, kind));
        }
        assert_eq!(lagswarm_history_free(history), LAGSWARM_OK);
        let second = make(|_, _| ()).1;
        assert_error(
            lagswarm_trace_begin(second, path.as_ptr()),
            LAGSWARM_ERROR_TRACE,
            "cannot create",
        );
        lagswarm_history_free(second);
    }
    let input = BufReader::new(std::fs::File::open(file).unwrap());
    let summary = lagswarm_rewind::trace::replay(input, std::io::sink(), |_| ()).unwrap();
    assert_eq!(
        (summary.frames, summary.compared, summary.disagreements),
        (1, 1, 0)
    );
}

#[test]
fn a_panic_becomes_a_code() {
    assert_error(
        crate::error::call(|| panic!("the {} cause", "true")),
        LAGSWARM_ERROR_INTERNAL,
        "the true cause",
    );
}

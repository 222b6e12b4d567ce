//! Making a history, recording into it, and tracing it.

use std::ffi::c_char;
use std::fs::File;
use std::io::BufWriter;

use lagswarm_rewind::trace::{TraceEvent, TraceFrame, TraceHeader, TraceRecorder, TraceRecording};
use lagswarm_rewind::{FramePlayer, History, RecordError, Time, Transform};

use crate::config::LagswarmConfig;
use crate::error::{
    CallError, LAGSWARM_ERROR_CONFIG, LAGSWARM_ERROR_RECORD, LAGSWARM_ERROR_TRACE, LagswarmStatus,
    call,
};
use crate::memory::{growable, items, null_error, read, read_each, text};
use crate::types::{LagswarmTransform, LagswarmWall, known_bits};

/// This pose is not to be blended with any before it.
pub const LAGSWARM_PLAYER_TELEPORTED: u32 = 1;

/// One match's history. Many threads may judge shots at once; any other call needs it alone.
pub struct LagswarmHistory {
    pub(crate) history: History,
    pub(crate) header: TraceHeader,
    /// The head's index in each rig.
    pub(crate) heads: Vec<Option<usize>>,
    pub(crate) trace: Option<(TraceRecording, TraceRecorder)>,
    /// One player's shapes, on their way into the history.
    shapes: Vec<Transform>,
}

/// One living player in a frame.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LagswarmPlayer {
    /// The size of this struct.
    pub size: u32,
    /// Any number that no other player in the frame has.
    pub id: u32,
    /// It must change at each respawn.
    pub life: u32,
    /// The index of the player's rig.
    pub rig: u32,
    /// Multiplies the sizes of the shapes, but not their positions. The default is 1.
    pub scale: f32,
    /// Any of the `LAGSWARM_PLAYER_` flags.
    pub flags: u32,
    /// A transform for each shape of the rig.
    pub shapes: *const LagswarmTransform,
    /// How many there are.
    pub shape_count: u32,
    /// It must be 0.
    pub reserved: u32,
}

/// Everything that can be hit at one moment.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LagswarmFrame {
    /// The size of this struct.
    pub size: u32,
    /// The number of players.
    pub player_count: u32,
    /// Later than the frame before, and below 2^62.
    pub time_us: u64,
    /// Leave out those who are dead or gone.
    pub players: *const LagswarmPlayer,
    /// The walls that move, such as doors.
    pub walls: *const LagswarmWall,
    /// How many there are.
    pub wall_count: u32,
    /// It must be 0.
    pub flags: u32,
}

growable!(LagswarmPlayer: 32 + 1, LagswarmFrame: 24 + 2);

pub(crate) fn time(micros: u64) -> Result<Time, CallError> {
    match micros < 1 << 62 {
        true => Ok(Time::from_micros(micros)),
        false => Err(CallError::argument(format!(
            "the time {micros} is not below 2^62; is it negative?"
        ))),
    }
}

impl From<RecordError> for CallError {
    fn from(error: RecordError) -> Self {
        Self(LAGSWARM_ERROR_RECORD, error.to_string())
    }
}

fn trace_error(message: impl ToString) -> CallError {
    CallError(LAGSWARM_ERROR_TRACE, message.to_string())
}

/// Makes a history, and stores it in `history`. On an error it stores null.
///
/// # Safety
/// Each pointer is null or valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lagswarm_history_new(
    config: *const LagswarmConfig,
    history: *mut *mut LagswarmHistory,
) -> LagswarmStatus {
    call(|| {
        // SAFETY: the caller vouches for the pointers.
        let (made, header, head) = unsafe {
            let made = history.as_mut().ok_or_else(null_error::<LagswarmHistory>)?;
            *made = std::ptr::null_mut();
            let config = read(config)?;
            (made, config.to_header()?, text(config.head)?)
        };
        let config_error = |message| CallError(LAGSWARM_ERROR_CONFIG, message);
        let heads = head
            .map(|name| header.shapes_named(name))
            .unwrap_or_default();
        if let Some(name) = head.filter(|_| heads.iter().all(Option::is_none)) {
            return Err(config_error(format!(
                "`head` is {name:?}, but no shape has that name"
            )));
        }
        *made = Box::into_raw(Box::new(LagswarmHistory {
            history: History::new(&header.config)
                .map_err(|error| config_error(error.to_string()))?,
            header,
            heads,
            trace: None,
            shapes: Vec::with_capacity(lagswarm_rewind::MAX_SHAPES),
        }));
        Ok(())
    })
}

/// Frees a history. It ends a trace as `lagswarm_trace_end` does, and frees even if that fails.
///
/// # Safety
/// `history` is null, or came from `lagswarm_history_new` and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lagswarm_history_free(history: *mut LagswarmHistory) -> LagswarmStatus {
    // SAFETY: it came from `Box::into_raw`, and the caller gives it up.
    let owned = (!history.is_null()).then(|| unsafe { Box::from_raw(history) });
    call(|| owned.map_or(Ok(()), |mut owned| owned.end_trace()))
}

/// Records a frame. If a player or a wall is refused, the rest is kept, and the error is the first.
///
/// # Safety
/// Each pointer is null or valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lagswarm_record(
    history: *mut LagswarmHistory,
    frame: *const LagswarmFrame,
) -> LagswarmStatus {
    // SAFETY: the caller vouches for the pointers.
    call(|| unsafe {
        (history.as_mut().ok_or_else(null_error::<LagswarmHistory>)?).record(read(frame)?)
    })
}

/// Starts writing every frame and shot to a trace, for `lagswarm replay`. Call it before the first
/// frame. `path` is in UTF-8, and no file may be there yet. Another thread does the writing.
///
/// # Safety
/// Each pointer is null or valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lagswarm_trace_begin(
    history: *mut LagswarmHistory,
    path: *const c_char,
) -> LagswarmStatus {
    call(|| {
        // SAFETY: the caller vouches for the pointers.
        let (history, path) = unsafe { (history.as_mut(), text(path)?) };
        let history = history.ok_or_else(null_error::<LagswarmHistory>)?;
        let path = path.ok_or_else(|| CallError::argument("the path is null"))?;
        if history.trace.is_some() || history.history.present().is_some() {
            return Err(trace_error(
                "a history has one trace, which must begin before its first frame",
            ));
        }
        history.header.check().map_err(trace_error)?;
        let started =
            File::create_new(path).and_then(|file| TraceRecording::start(BufWriter::new(file)));
        let (recording, recorder) =
            started.map_err(|error| trace_error(format!("cannot create {path}: {error}")))?;
        recorder.begin(history.header.clone());
        history.trace = Some((recording, recorder));
        Ok(())
    })
}

/// Writes the rest of the trace, if there is one, and says whether all of it was written.
///
/// # Safety
/// `history` is null or valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lagswarm_trace_end(history: *mut LagswarmHistory) -> LagswarmStatus {
    // SAFETY: the caller vouches for the pointer.
    call(|| (unsafe { history.as_mut() }.ok_or_else(null_error::<LagswarmHistory>)?).end_trace())
}

impl LagswarmHistory {
    fn end_trace(&mut self) -> Result<(), CallError> {
        let finished = self
            .trace
            .take()
            .map(|(recording, _)| recording.finish())
            .transpose();
        finished
            .map(drop)
            .map_err(|error| trace_error(format!("cannot write the trace: {error}")))
    }

    /// # Safety
    /// The frame's pointers, and those of its players, are null or valid.
    unsafe fn record(&mut self, frame: LagswarmFrame) -> Result<(), CallError> {
        known_bits("the frame's `flags`", frame.flags, 0)?;
        // SAFETY: the caller vouches for the pointers.
        let (players, walls) = unsafe {
            (
                read_each(frame.players, frame.player_count)?,
                read_each(frame.walls, frame.wall_count)?,
            )
        };
        let time = time(frame.time_us)?;
        let mut writer = self.history.begin_frame(time)?;
        let (mut traced, mut outcome) =
            (self.trace.as_ref().map(|_| TraceFrame::new(time)), Ok(()));
        for given in players {
            outcome = outcome.and(given.and_then(|given| {
                let mut player = FramePlayer::new(given.id, given.life);
                player.rig = given.rig as usize;
                player.scale = if given.scale == 0.0 { 1.0 } else { given.scale };
                let id = given.id;
                player.teleported = known_bits(
                    format_args!("player {id}'s `flags`"),
                    given.flags,
                    LAGSWARM_PLAYER_TELEPORTED,
                )? != 0;
                known_bits(format_args!("player {id}'s `reserved`"), given.reserved, 0)?;
                // SAFETY: the caller vouches for the pointers.
                let shapes = unsafe { items(given.shapes, given.shape_count) }?;
                self.shapes.clear();
                self.shapes
                    .extend(shapes.iter().map(|&place| Transform::from(place)));
                writer.add_player(&player, &self.shapes)?;
                traced
                    .iter_mut()
                    .for_each(|frame| frame.add(player, self.shapes.iter().copied()));
                Ok(())
            }));
        }
        for given in walls {
            outcome = outcome.and(given.and_then(|wall| {
                writer.add_wall(wall.id, wall.into())?;
                traced
                    .iter_mut()
                    .for_each(|frame| frame.walls.push((wall.id, wall.into())));
                Ok(())
            }));
        }
        if let (Some((_, recorder)), Some(frame)) = (&self.trace, traced) {
            recorder.add(vec![TraceEvent::Frame(frame)]);
        }
        outcome
    }
}

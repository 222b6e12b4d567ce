//! Reads a trace line by line, and checks what it says.

use std::io::BufRead;

use glam::{Quat, Vec3};
use lagswarm_base::geometry::Transform;
use serde_json::Value;

use super::event::{TraceEvent, TraceFrame, TraceShot};
use super::fields::{
    FORMAT, FrameLine, LineKind, MovingWallFields, PlayerFields, RigCount, ShotLine, TraceVersion,
};
use super::header::{TraceHeader, turned_wall};
use super::lines::{Lines, TraceError};
use super::notes::TraceNotes;
use super::outcome::{StatedFields, StatedVerdict};
use super::path::{ShotPath, read_path};
use crate::config::MAX_PLAYERS;
use crate::frame_player::FramePlayer;

/// The keys of a shot's line that [`ShotLine`] leaves to other types.
const STATED_KEYS: [&str; 8] = [
    "type", "verdict", "victim", "box", "distance", "reason", "pellets", "clamped",
];

/// A trace being read.
pub struct TraceReader<R> {
    lines: Lines<R>,
    header: TraceHeader,
    newest_us: Option<i64>,
    notes: TraceNotes,
}

impl<R: BufRead> TraceReader<R> {
    /// Reads as far as the header.
    pub fn new(input: R) -> Result<Self, TraceError> {
        let (mut lines, mut notes) = (Lines::new(input), TraceNotes::default());
        let header = read_header(&mut lines, &mut notes).map_err(|problem| lines.error(problem))?;
        Ok(Self {
            lines,
            header,
            newest_us: None,
            notes,
        })
    }

    /// The trace's header.
    pub fn header(&self) -> &TraceHeader {
        &self.header
    }

    /// The notes on what has been read.
    pub fn into_notes(self) -> TraceNotes {
        self.notes
    }

    /// The number of the line last read.
    pub fn line(&self) -> u64 {
        self.lines.number
    }

    /// Makes an error about the line that was read last.
    pub fn error(&self, problem: impl ToString) -> TraceError {
        self.lines.error(problem.to_string())
    }

    /// The next frame or shot, or `None` at the end.
    pub fn next_event(&mut self) -> Result<Option<TraceEvent>, TraceError> {
        self.read_event().map_err(|problem| self.error(problem))
    }

    fn read_event(&mut self) -> Result<Option<TraceEvent>, String> {
        Ok(match self.lines.advance()? {
            None => None,
            Some(LineKind::Header) => {
                return Err("a second header; replay each trace by itself".into());
            }
            Some(LineKind::Frame) => Some(TraceEvent::Frame(self.frame()?)),
            Some(LineKind::Shot) => Some(TraceEvent::Shot(Box::new(self.shot()?))),
        })
    }

    fn frame(&mut self) -> Result<TraceFrame, String> {
        let FrameLine {
            time_us,
            players,
            walls,
        } = self
            .lines
            .parse_noting("frame", &["type"], &mut self.notes)?;
        if let Some(newest) = self.newest_us.filter(|&newest| newest >= time_us.0) {
            let fault = if newest == time_us.0 {
                "stands still"
            } else {
                "goes backwards"
            };
            return Err(format!(
                "time {fault}: time_us is {}, after a frame at {newest}",
                time_us.0
            ));
        }
        self.newest_us = Some(time_us.0);
        let mut frame = TraceFrame::new(time_us.time());
        for fields in players {
            self.add_player(fields, &mut frame)?;
        }
        let walls: Option<Vec<MovingWallFields>> =
            self.notes.since_format_2("frame.walls", walls)?;
        let walls = walls.into_iter().flatten();
        (frame.walls)
            .extend(walls.map(|it| (it.id.0, turned_wall(it.center, it.half, it.rotation))));
        Ok(frame)
    }

    fn add_player(&mut self, fields: PlayerFields, frame: &mut TraceFrame) -> Result<(), String> {
        let (notes, rigs, id) = (&mut self.notes, &self.header.names, fields.id.0);
        let mut player = FramePlayer::new(id, fields.life.0);
        player.scale = notes
            .since_format_2("frame.players.scale", fields.scale)?
            .unwrap_or(1.0);
        player.teleported =
            notes.since_format_2("frame.players.teleported", fields.teleported)? == Some(true);
        player.rig = match notes.since_format_2::<String>("frame.players.rig", fields.rig)? {
            None if rigs.len() == 1 => 0,
            None => {
                return Err(format!(
                    "player {id} needs `rig`, because the header has several"
                ));
            }
            Some(name) => (rigs.iter().position(|names| names.rig == name)).ok_or_else(|| {
                format!("player {id} has the rig {name:?}, which is not in the header's `rigs`")
            })?,
        };
        let (given, rig) = (fields.boxes.len(), rigs[player.rig].shapes.len());
        if given != rig {
            return Err(format!(
                "player {id} has {given} boxes, but the rig has {rig}"
            ));
        }
        let place = |numbers: &[f32; 7]| {
            Transform::new(Vec3::from_slice(numbers), Quat::from_slice(&numbers[3..]))
        };
        frame.add(player, fields.boxes.iter().map(place));
        Ok(())
    }

    fn shot(&mut self) -> Result<TraceShot, String> {
        let line: ShotLine = self
            .lines
            .parse_noting("shot", &STATED_KEYS, &mut self.notes)?;
        if line.claimed.as_ref().map_or(0, Vec::len) > MAX_PLAYERS {
            return Err(format!("`claimed` must hold at most {MAX_PLAYERS} ids"));
        }
        self.note_unused_keys(&line);
        let head_first = line.head_first.as_ref().map(|name| {
            let heads = Some(self.header.shapes_named(name))
                .filter(|heads| heads.iter().any(Option::is_some));
            heads.ok_or_else(|| format!("head_first is {name:?}, which is not a box of the rig"))
        });
        let shot = TraceShot {
            path: read_path(&line, self.header.config.max_coordinate())?,
            id: whole_if_possible(line.id),
            shooter: line.shooter.0,
            claimed: (line.claimed).map(|ids| ids.iter().map(|id| id.0).collect()),
            head_first: head_first.transpose()?.unwrap_or_default(),
            clamp: line.clamp.unwrap_or(false),
            stated: self.stated()?,
        };
        match (&shot.stated.pellets, &shot.path) {
            (None, _) => Ok(shot),
            (Some(stated), ShotPath::Pellets { directions, .. })
                if stated.len() == directions.len() =>
            {
                Ok(shot)
            }
            _ => Err("`pellets` must hold one verdict for each of `dirs`".into()),
        }
    }

    fn note_unused_keys(&mut self, line: &ShotLine) {
        let Some(projectile) = &line.projectile else {
            return;
        };
        if line.range.is_some() {
            (self.notes).ignore_key("shot.range", "a projectile flies all its steps");
        }
        let views = [
            ("shot.view", line.view.is_some()),
            ("shot.view_us", line.view_us.is_some()),
        ];
        for (key, is_given) in views {
            if is_given && projectile.views.is_some() {
                (self.notes).ignore_key(key, "the projectile has `views`");
            }
        }
    }

    fn stated(&mut self) -> Result<StatedVerdict, String> {
        let fields: StatedFields = self.lines.parse()?;
        for key in fields.unused_keys() {
            (self.notes).ignore_key(key, "it needs a `verdict` beside it that is a word");
        }
        let whole = match fields.verdict {
            None => None,
            Some(Value::String(_)) => Some(self.lines.parse()?),
            Some(nested) => self.notes.parse("shot.verdict", nested)?,
        };
        let pellets = (fields.pellets).map(|pellets| self.notes.parse("shot.pellets", pellets));
        Ok(StatedVerdict {
            whole,
            pellets: pellets.transpose()?,
        })
    }
}

fn read_header<R: BufRead>(
    lines: &mut Lines<R>,
    notes: &mut TraceNotes,
) -> Result<TraceHeader, String> {
    match lines.advance()? {
        Some(LineKind::Header) => {}
        Some(_) => return Err("a trace must begin with its header".into()),
        None => return Err("the trace is empty".into()),
    }
    let TraceVersion { format } = lines.parse()?;
    if !(1..=FORMAT).contains(&format.0) {
        return Err(format!(
            "the trace has format {}; this lagswarm reads formats 1 to {FORMAT}",
            format.0
        ));
    }
    let header = TraceHeader::from_line(lines.parse_noting("header", &["type"], notes)?, notes)?;
    if header.format >= 2 && lines.parse::<RigCount>()?.rigs > header.names.len() {
        return Err("two rigs have the same name".into());
    }
    Ok(header)
}

/// Makes an id of `7.0` into `7`.
fn whole_if_possible(id: Value) -> Value {
    match id.as_f64() {
        Some(number) if id.is_f64() && f64::from(number as u32) == number => (number as u32).into(),
        _ => id,
    }
}

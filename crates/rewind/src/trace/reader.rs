//! Reads a trace line by line, and checks what it says.

use std::io::BufRead;
use std::time::Duration;

use glam::{Quat, Vec3};
use lagswarm_base::geometry::{Transform, Wall};
use serde_json::Value;

use super::event::{TraceEvent, TraceFrame, TraceHeader, TraceShot};
use super::fields::{FORMAT, FrameLine, HeaderLine, LineKind, ShotLine, TraceVersion};
use super::lines::{Lines, TraceError};
use super::outcome::{StatedFields, StatedVerdict};
use super::path::{ShotPath, read_path};
use crate::config::{Config, MAX_PLAYERS};

const MAX_HISTORY_MS: f64 = 600_000.0;

/// A trace being read.
pub struct TraceReader<R> {
    lines: Lines<R>,
    header: TraceHeader,
    newest_us: Option<i64>,
}

impl<R: BufRead> TraceReader<R> {
    /// Reads as far as the header.
    pub fn new(input: R) -> Result<Self, TraceError> {
        let mut lines = Lines::new(input);
        let header = read_header(&mut lines).map_err(|problem| lines.error(problem))?;
        Ok(Self {
            lines,
            header,
            newest_us: None,
        })
    }

    /// The trace's header.
    pub fn header(&self) -> &TraceHeader {
        &self.header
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
        let FrameLine { time_us, players } = self.lines.parse()?;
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
        let mut frame = TraceFrame {
            time: time_us.time(),
            ..TraceFrame::default()
        };
        for player in players {
            let (id, given, rig) = (player.id.0, player.boxes.len(), self.header.names.len());
            if given != rig {
                return Err(format!(
                    "player {id} has {given} boxes, but the rig has {rig}"
                ));
            }
            frame.players.push((id, player.life.0));
            frame.boxes.extend(player.boxes.iter().map(|numbers| {
                Transform::new(Vec3::from_slice(numbers), Quat::from_slice(&numbers[3..]))
            }));
        }
        Ok(frame)
    }

    fn shot(&self) -> Result<TraceShot, String> {
        let line: ShotLine = self.lines.parse()?;
        if line.claimed.as_ref().map_or(0, Vec::len) > MAX_PLAYERS {
            return Err(format!("`claimed` must hold at most {MAX_PLAYERS} ids"));
        }
        let head_first = line.head_first.as_ref().map(|name| {
            let index = self.header.names.iter().position(|known| known == name);
            index.ok_or_else(|| format!("head_first is {name:?}, which is not a box of the rig"))
        });
        let shot = TraceShot {
            path: read_path(&line)?,
            id: whole_if_possible(line.id),
            shooter: line.shooter.0,
            claimed: (line.claimed).map(|ids| ids.iter().map(|id| id.0).collect()),
            head_first: head_first.transpose()?,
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

    fn stated(&self) -> Result<StatedVerdict, String> {
        let StatedFields { verdict, pellets } = self.lines.parse()?;
        let whole = match verdict {
            None => None,
            Some(Value::String(_)) => Some(self.lines.parse()?),
            Some(nested) => {
                serde_json::from_value(nested).map_err(|error| format!("verdict: {error}"))?
            }
        };
        Ok(StatedVerdict { whole, pellets })
    }
}

fn read_header<R: BufRead>(lines: &mut Lines<R>) -> Result<TraceHeader, String> {
    match lines.advance()? {
        Some(LineKind::Header) => {}
        Some(_) => return Err("a trace must begin with its header".into()),
        None => return Err("the trace is empty".into()),
    }
    let TraceVersion { format } = lines.parse()?;
    if !(1..=FORMAT).contains(&format.0) {
        return Err(format!(
            "the trace has format {}; this lagswarm reads format {FORMAT}",
            format.0
        ));
    }
    let line: HeaderLine = lines.parse()?;
    if !(0.1..=10_000.0).contains(&line.tick_rate) {
        return Err(format!(
            "tick_rate is {}, but must be from 0.1 to 10000",
            line.tick_rate
        ));
    }
    let mut config = Config::new(line.rig.iter().map(|part| part.half.into()).collect());
    // Round up, but allow a tiny margin for rates that were themselves computed from whole
    // microseconds.
    config.tick = Duration::from_micros((1e6 / line.tick_rate - 1e-6).ceil() as u64);
    config.history = span("history_ms", line.history_ms)?;
    config.max_rewind = span("max_rewind_ms", line.max_rewind_ms)?;
    let walls = line.walls.iter().flatten();
    config.walls = walls
        .map(|wall| Wall::new(wall.center.into(), wall.half.into()))
        .collect();
    config.players = 0;
    let names = line.rig.into_iter().map(|part| part.name).collect();
    Ok(TraceHeader { config, names })
}

fn span(field: &str, millis: f64) -> Result<Duration, String> {
    if !(0.0..=MAX_HISTORY_MS).contains(&millis) {
        return Err(format!(
            "{field} is {millis}, but must be from 0 to {MAX_HISTORY_MS}"
        ));
    }
    Ok(Duration::from_micros((millis * 1e3).round() as u64))
}

/// Makes an id of `7.0` into `7`.
fn whole_if_possible(id: Value) -> Value {
    match id.as_f64() {
        Some(number) if id.is_f64() && f64::from(number as u32) == number => (number as u32).into(),
        _ => id,
    }
}
